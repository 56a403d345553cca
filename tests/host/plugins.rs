//! A C program that loads counted plug-ins.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use perfscope::Profile;
use tempfile::TempDir;

use crate::support::*;

/// The program and the plug-in. `cc` is there, since Rust links with it.
static BUILT: LazyLock<[PathBuf; 2]> = LazyLock::new(|| {
    let run = |command: &mut Command| {
        let output = command.current_dir(env!("CARGO_MANIFEST_DIR")).output();
        let output = output.unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{errors}");
        String::from_utf8(output.stdout).unwrap()
    };
    // Another process that runs these tests may be using the program.
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let draft = scratch.path().join("host");
    run(Command::new("cc")
        .args(["tests/host/plugin/host.c", "-pthread", "-ldl", "-o"])
        .arg(&draft));
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("plugin-host");
    std::fs::rename(draft, &program).unwrap();

    let build = "build --offline --example plugin --message-format json";
    let messages = run(Command::new(env!("CARGO")).args(build.split(' ')));
    let mut messages = messages
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let artifact = messages.rfind(|message| message["target"]["name"] == "plugin");
    let plugin = artifact.unwrap()["filenames"][0].as_str().unwrap().into();
    [program, plugin]
});

struct Host {
    process: std::process::Child,
    directory: TempDir,
}

impl Host {
    /// Runs the steps beside two copies of the plug-in, `a.so` and `b.so`.
    fn start(steps: &str, variables: &[(&str, &str)]) -> Host {
        let [program, plugin] = &*BUILT;
        let directory = tempfile::tempdir().unwrap();
        for name in ["a.so", "b.so"] {
            std::fs::copy(plugin, directory.path().join(name)).unwrap();
        }
        let mut command = Command::new(program);
        command
            .args(steps.split(' '))
            .env_clear()
            .env("PERFSCOPE_OUTPUT", "out.json")
            .envs(variables.iter().copied())
            .current_dir(&directory)
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        // SAFETY: `signal` may be called after a fork.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGTERM, libc::SIG_DFL);
                Ok(())
            })
        };
        let process = command.spawn().unwrap();
        Host { process, directory }
    }

    /// Sends SIGTERM once the main thread is ready and in this state, as procfs spells it.
    fn terminate_in_state(&mut self, state: &str) {
        let mut line = String::new();
        let mut stdout = BufReader::new(self.process.stdout.as_mut().unwrap());
        stdout.read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n");
        let stat = format!("/proc/{}/stat", self.process.id());
        let state = format!(") {state} ");
        while !std::fs::read_to_string(&stat).unwrap().contains(&state) {
            std::thread::sleep(Duration::from_millis(1));
        }
        // SAFETY: the call takes only integers.
        unsafe { libc::kill(self.process.id() as i32, libc::SIGTERM) };
    }

    /// How it ended, and what more it printed.
    fn wait(&mut self) -> (ExitStatus, String) {
        let start = Instant::now();
        while self.process.try_wait().unwrap().is_none() {
            if start.elapsed() > Duration::from_secs(30) {
                self.process.kill().unwrap();
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        let mut printed = String::new();
        let stdout = self.process.stdout.as_mut().unwrap();
        stdout.read_to_string(&mut printed).unwrap();
        (self.process.wait().unwrap(), printed)
    }

    #[track_caller]
    fn profile(&self, name: &str) -> Profile {
        let name = name.replace("%p", &self.process.id().to_string());
        Profile::load(self.directory.path().join(name)).unwrap()
    }

    #[track_caller]
    fn regions(&self, name: &str) -> Vec<String> {
        let profile = self.profile(name);
        let mut names: Vec<String> = profile.rows().map(|row| row.name().into()).collect();
        names.sort();
        names
    }
}

const SIGNALS: (&str, &str) = ("PERFSCOPE_SIGNALS", "on");
const INTERVAL: (&str, &str) = ("PERFSCOPE_INTERVAL", "1h");

#[test]
fn a_program_that_is_stopped_in_poll_never_sees_it_fail() {
    for _ in 0..5 {
        let mut host = Host::start("load ./a.so work a poll", &[SIGNALS]);
        host.terminate_in_state("S");
        let (status, printed) = host.wait();
        assert_eq!((status.signal(), &*printed), (Some(libc::SIGTERM), ""));
        assert_eq!(host.regions("out.json"), ["a"]);
    }
}

#[test]
fn a_plug_in_installs_no_handler_unless_it_is_asked_to() {
    let mut host = Host::start("load ./a.so work a poll", &[]);
    host.terminate_in_state("S");
    assert_eq!(host.wait().0.signal(), Some(libc::SIGTERM));
    assert!(!host.directory.path().join("out.json").exists());
}

#[test]
fn a_program_ends_with_the_last_of_its_own_threads() {
    let steps = "load ./a.so work a load ./b.so work b work-late-on-a-thread late end-main-thread";
    for setting in [SIGNALS, INTERVAL] {
        let mut host = Host::start(steps, &[setting]);
        assert_eq!(host.wait().0.code(), Some(0));
        assert_eq!(host.regions("out.json"), ["a"]);
        assert_eq!(host.regions("out-2.json"), ["b", "late"]);
    }
}

#[test]
fn a_program_that_is_signalled_after_its_last_thread_still_ends() {
    for setting in [SIGNALS, INTERVAL] {
        let mut host = Host::start("load ./a.so work a end-main-thread", &[setting]);
        host.terminate_in_state("Z");
        // Without the library it would have been gone before the signal came.
        assert_eq!(host.wait().0.code(), Some(0));
        assert_eq!(host.regions("out.json"), ["a"]);
    }
}

#[test]
fn two_copies_keep_a_file_each() {
    let output = ("PERFSCOPE_OUTPUT", "out.json,run.%p.json");
    let mut host = Host::start("load ./a.so work a load ./b.so work b", &[output]);
    assert!(host.wait().0.success());
    for (name, region) in [
        ("out.json", "a"),
        ("out-2.json", "b"),
        ("run.%p.json", "a"),
        ("run-2.%p.json", "b"),
    ] {
        assert_eq!(host.regions(name), [region]);
    }
    let warnings = host.profile("out-2.json").warnings().join("\n");
    assert!(warnings.contains("another copy"), "{warnings}");
}

#[test]
fn two_copies_both_report_at_a_signal() {
    let mut host = Host::start("load ./a.so work a load ./b.so work b poll", &[SIGNALS]);
    host.terminate_in_state("S");
    let (status, printed) = host.wait();
    assert_eq!((status.signal(), &*printed), (Some(libc::SIGTERM), ""));
    assert_eq!(host.regions("out.json"), ["a"]);
    assert_eq!(host.regions("out-2.json"), ["b"]);
}

#[test]
fn the_report_says_when_a_plug_in_was_replaced_and_its_old_code_stayed() {
    for (steps, is_replaced) in [
        ("unload replace b.so a.so load ./a.so work new", true),
        ("unload load ./a.so work new", false),
    ] {
        let mut host = Host::start(&format!("load ./a.so work old {steps}"), &[]);
        assert!(host.wait().0.success());
        let profile = host.profile("out.json");
        assert_eq!(row(&profile, &["new"]).calls(), 1);
        let warnings = profile.warnings().join("\n");
        assert_eq!(warnings.contains("a.so was replaced"), is_replaced);
    }
}

#[test]
fn a_plug_in_under_a_new_name_is_loaded_afresh() {
    let mut host = Host::start("load ./a.so work old unload load ./b.so work new", &[]);
    assert!(host.wait().0.success());
    assert_eq!(host.regions("out.json"), ["old"]);
    assert_eq!(host.regions("out-2.json"), ["new"]);
}
