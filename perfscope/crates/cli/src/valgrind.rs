//! The installed Valgrind, as the simulator of `perfscope run --simulate`.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use perfscope_events::reason::{Cause, Reason};
use perfscope_record::sys::callgrind::{self, LOG_ENDING, StatusLayout, column};

/// The minor versions of Valgrind 3 whose log is known to have the layout that the library reads.
const KNOWN_VERSIONS: RangeInclusive<u32> = 18..=27;

const HOW_TO_INSTALL: &str =
    "install it with `apt install valgrind` or `conda install -c conda-forge valgrind`";

const OPTIONS: [&str; 11] = [
    // A .valgrindrc or VALGRIND_OPTS could change what is counted.
    "--command-line-only=yes",
    "--tool=callgrind",
    "--quiet",
    "--branch-sim=yes",
    "--trace-children=yes",
    // So that `cargo test` can build at full speed.
    "--trace-children-skip=*/rustc,*/build-script-*,*/sccache",
    // Otherwise a thread that spins can starve the one that it waits for.
    "--fair-sched=yes",
    // What follows only saves work: Callgrind's own profile is not used.
    "--callgrind-out-file=/dev/null",
    "--dump-line=no",
    "--read-inline-info=no",
    "--vgdb=no",
];

/// Size, ways and line of each cache. They are fixed so that all hosts give the same counts.
const CACHE_OPTIONS: [&str; 4] = [
    "--cache-sim=yes",
    "--I1=32768,8,64",
    "--D1=32768,8,64",
    "--LL=8388608,16,64",
];

pub(super) struct Valgrind {
    /// Such as `valgrind-3.19.0`.
    pub(super) version: String,
    pub(super) simulates_caches: bool,
}

impl Valgrind {
    pub(super) fn find() -> Result<Valgrind, Reason> {
        if !cfg!(all(
            target_os = "linux",
            any(target_arch = "x86_64", target_arch = "aarch64")
        )) {
            return Err(Reason::unsupported(
                "the simulator needs Linux on x86-64 or arm64",
            ));
        }
        let mut command = Command::new("valgrind");
        command.args([OPTIONS[0], "--version"]).stdin(Stdio::null());
        let output: Output = command.output().map_err(|cause| {
            Reason::unsupported(format!(
                "the simulator is Valgrind, which cannot be run: {cause}"
            ))
            .with_remedy(HOW_TO_INSTALL)
        })?;
        let version: String = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        let minor: Option<u32> = (version.strip_prefix("valgrind-3."))
            .and_then(|rest| rest.split('.').next()?.parse().ok());
        if !minor.is_some_and(|minor| KNOWN_VERSIONS.contains(&minor)) {
            let (oldest, newest) = KNOWN_VERSIONS.into_inner();
            let explanation = format!(
                "Valgrind's version is `{version}`, and only the counts of 3.{oldest} to 3.{newest} \
                 are known to be read rightly"
            );
            return Err(Reason::new(Cause::Untrustworthy, explanation).with_remedy(HOW_TO_INSTALL));
        }
        Ok(Valgrind {
            version,
            simulates_caches: false,
        })
    }

    /// What runs the program that is given as its next arguments, with its logs in `directory`.
    pub(super) fn command(&self, directory: &Path) -> Command {
        let pattern: String = directory.to_string_lossy().replace('%', "%%");
        let mut command = Command::new("valgrind");
        command.args(OPTIONS);
        command.args(CACHE_OPTIONS.iter().filter(|_| self.simulates_caches));
        command
            .arg(format!("--log-file={pattern}/%p{LOG_ENDING}"))
            .arg("--");
        command.env(callgrind::VARIABLE, directory);
        command
    }
}

/// The instructions of every process, up to the last edge of each.
pub(super) fn instructions_so_far(directory: &Path) -> u64 {
    let of_log = |log: String| StatusLayout::of(log.as_bytes())?.process(log.as_bytes());
    logs(directory)
        .filter_map(of_log)
        .map(|costs| costs[column::INSTRUCTIONS])
        .sum()
}

/// What Valgrind itself has said, such as that it does not know an instruction.
pub(super) fn complaints(directory: &Path) -> Vec<String> {
    let is_valgrinds = |line: &&str| {
        ["==", "vex", "valgrind:"]
            .iter()
            .any(|it| line.starts_with(it))
    };
    let of_log = |log: String| Vec::from_iter(log.lines().filter(is_valgrinds).map(str::to_owned));
    logs(directory).flat_map(of_log).collect()
}

fn logs(directory: &Path) -> impl Iterator<Item = String> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let is_log = |name: OsString| name.to_string_lossy().ends_with(LOG_ENDING);
    (entries.filter(move |entry| is_log(entry.file_name())))
        .filter_map(|entry| std::fs::read(entry.path()).ok())
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}
