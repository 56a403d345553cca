//! The installed Valgrind, as the simulator of `perfscope run --simulate`.

mod dump;
mod messages;
mod system_calls;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::OnceLock;

use dump::CallGraph;
use perfscope_events::reason::{Cause, Reason};
use perfscope_profile::output::notice;
use perfscope_profile::profile::{
    CountSource, EventInfo, Place, Profile, Row, Scope, Split, Tally, WHOLE_PROGRAM,
};
use perfscope_record::plan::{Wanted, simulated};
use perfscope_record::sys::callgrind::{self, LOG_ENDING};

use crate::surroundings;

/// Any later version is accepted, since each process checks its counts on a loop of known length.
const OLDEST_VERSION: [u32; 2] = [3, 18];

const FIRST_TO_WAIT_FOR_IO_URING: [u32; 2] = [3, 23];

/// Valgrind sets aside memory for so many at its start.
const MOST_THREADS: usize = 2048;

/// Follows the process's id in the name of each file of counts by function.
const DUMP_MARK: &str = ".callgrind";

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
    "--sigill-diagnostics=yes",
    // Otherwise a forked child's functions would have its parent's counts too.
    "--dump-before=fork",
    // What follows only saves work.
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
    number: [u32; 2],
    simulates_caches: bool,
    /// The key of each event that is wanted, and the columns that add up to it.
    events: Vec<(String, &'static [&'static str])>,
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
        let number: Option<[u32; 2]> = version.strip_prefix("valgrind-").and_then(|rest| {
            let mut parts = rest.split('.').map(str::parse);
            Some([parts.next()?.ok()?, parts.next()?.ok()?])
        });
        let Some(number) = number.filter(|&it| it >= OLDEST_VERSION) else {
            let [major, minor] = OLDEST_VERSION;
            let explanation = format!(
                "Valgrind's version is `{version}`, and the simulator needs {major}.{minor} or later"
            );
            return Err(Reason::new(Cause::Untrustworthy, explanation).with_remedy(HOW_TO_INSTALL));
        };
        Ok(Valgrind {
            version,
            number,
            simulates_caches: false,
            events: Vec::new(),
        })
    }

    pub(super) fn counting(self, wanted: &Wanted) -> Valgrind {
        let events =
            || (wanted.events.iter()).filter_map(|it| Some((&it.key, it.event.as_ref().ok()?)));
        Valgrind {
            simulates_caches: events().any(|(_, event)| simulated::needs_caches(event)),
            events: events()
                .filter_map(|(key, event)| Some((key.clone(), simulated::columns_of(event)?)))
                .collect(),
            ..self
        }
    }

    /// Valgrind's command line, to which the program and its arguments are added. Its files go in
    /// `directory`. Call it on the thread that will spawn it, which gets the seccomp filter, and
    /// after that has blocked its signals, since this may start a thread.
    pub(super) fn command(&self, directory: &Path) -> Command {
        self.why_seeds_vary();
        let pattern: String = directory.to_string_lossy().replace('%', "%%");
        let mut command = Command::new("valgrind");
        command.args(OPTIONS);
        command.args(CACHE_OPTIONS.iter().filter(|_| self.simulates_caches));
        command.args([
            format!("--max-threads={}", MOST_THREADS + 1),
            format!("--log-file={pattern}/%p{LOG_ENDING}"),
            format!("--callgrind-out-file={pattern}/%p{DUMP_MARK}"),
            "--".to_owned(),
        ]);
        command.env(callgrind::VARIABLE, surroundings::padded(directory));
        command
    }

    /// Why the seeds of `HashMap` could not be fixed, if so. The first call installs the seccomp
    /// filter that fixes them.
    fn why_seeds_vary(&self) -> Option<&'static String> {
        static FAILURE: OnceLock<Option<String>> = OnceLock::new();
        let fix = || system_calls::intercept(self.number < FIRST_TO_WAIT_FOR_IO_URING).err();
        (FAILURE.get_or_init(|| fix().as_ref().map(system_calls::not_fixed))).as_ref()
    }

    /// Adds Valgrind's messages and its counts by function, from `directory`, to the merged
    /// profile. `marked` has the ids of the processes that entered a region. If none did, the
    /// whole program becomes the one row.
    pub(super) fn complete(&self, profile: &mut Profile, directory: &Path, marked: &BTreeSet<u32>) {
        profile.host.simulator.clone_from(&self.version);
        profile.warnings.extend(self.why_seeds_vary().cloned());
        (profile.warnings).extend(messages::explanations(&logs(directory)));

        let mut graph = CallGraph::default();
        for (process, file) in files(directory, DUMP_MARK) {
            let is_wanted: bool = marked.is_empty() || marked.contains(&process);
            // It is empty until its process ends, and stays so if that was killed or not followed.
            let text: Option<String> = read(&file).filter(|it| is_wanted && !it.is_empty());
            if text.is_some_and(|it| !it.contains("\ntotals:") || graph.add_dump(&it).is_none()) {
                let cause: &str = "there are no counts by function: Callgrind's file is not whole; \
                                   TMPDIR needs room, and every process must end";
                return profile.warn(cause.to_owned());
            }
        }
        if graph.is_empty() {
            return;
        }
        profile.counted_functions = Vec::from_iter(
            self.events
                .iter()
                .map(|(key, columns)| graph.table(key, columns)),
        );
        if profile.rows.is_empty() && marked.is_empty() {
            profile.events = Vec::from_iter(self.events.iter().map(|(key, _)| EventInfo {
                user_only: true,
                simulated: true,
                source: Some(CountSource::Simulator),
                ..EventInfo::named(key)
            }));
            profile.rows.extend(whole_program(profile));
        }
    }
}

/// A row for all of a simulated program's work, from its counts by function.
pub(super) fn whole_program(profile: &Profile) -> Option<Row> {
    let count = |key: &str| {
        let table = (profile.counted_functions.iter()).find(|it| it.subject == key)?;
        let total = Tally::scale(table.whole.weight, 0, 0);
        Some(Split { total, own: total })
    };
    let runs: u64 = profile.runs.len().max(1) as u64;
    (!profile.counted_functions.is_empty()).then(|| Row {
        calls: runs,
        untimed_calls: runs,
        is_simulated: true,
        counts: profile.events().map(count).collect(),
        ..Row::empty(vec![WHOLE_PROGRAM.into()], Scope::Process, Place::Global, 0)
    })
}

/// Shows what Valgrind has said, such as that it does not know an instruction.
pub(super) fn show_complaints(directory: &Path) {
    messages::complaints(&logs(directory)).for_each(notice);
}

fn logs(directory: &Path) -> Vec<String> {
    Vec::from_iter(files(directory, LOG_ENDING).filter_map(|(_, file)| read(&file)))
}

/// Those whose names are a process's id and then `mark`, each with that id.
fn files(directory: &Path, mark: &str) -> impl Iterator<Item = (u32, PathBuf)> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(move |entry| {
        let process: u32 = entry
            .file_name()
            .to_str()?
            .split_once(mark)?
            .0
            .parse()
            .ok()?;
        Some((process, entry.path()))
    })
}

fn read(file: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).into_owned())
}
