//! Starts the program, signals it, and reads what it leaves.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use perfscope::Profile;
use tempfile::TempDir;

use crate::program::STEPS;

pub struct Place(TempDir);

pub struct Process {
    child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Place {
    pub fn new() -> Place {
        let directory = tempfile::tempdir().unwrap();
        fs::set_permissions(&directory, PermissionsExt::from_mode(0o777)).unwrap();
        Place(directory)
    }

    pub fn start(&self, steps: &str, variables: &[(&str, &str)]) -> Process {
        self.start_with(
            Command::new(std::env::current_exe().unwrap()),
            steps,
            variables,
        )
    }

    pub fn start_with(
        &self,
        mut command: Command,
        steps: &str,
        variables: &[(&str, &str)],
    ) -> Process {
        command
            .env_clear()
            .envs([(STEPS, steps), ("PERFSCOPE_OUTPUT", "stderr,out.json")])
            .envs(variables.iter().copied())
            .current_dir(&self.0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        // SAFETY: the calls may be made after a fork, and the pointer is valid for its call.
        unsafe {
            command.pre_exec(|| {
                // A test runner in the background may have been started with some ignored.
                for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
                    libc::signal(signal, libc::SIG_DFL);
                }
                libc::setrlimit(libc::RLIMIT_CORE, &std::mem::zeroed());
                Ok(())
            })
        };
        let mut child = command.spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        Process { child, stdout }
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).unwrap();
        let mut names =
            Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }

    #[track_caller]
    pub fn profile(&self, name: &str) -> Profile {
        Profile::load(self.path().join(name)).unwrap()
    }

    /// How many calls of `work` the file has, and whether it is a part.
    #[track_caller]
    pub fn work(&self, name: &str) -> (u64, bool) {
        let profile = self.profile(name);
        let rows = profile.rows().filter(|row| row.name() == "work");
        (rows.map(|row| row.calls()).sum(), profile.is_part())
    }

    #[track_caller]
    pub fn await_file(&self, name: &str) {
        wait_until(|| self.path().join(name).exists());
    }
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    #[track_caller]
    pub fn ready(mut self) -> Process {
        assert_eq!(self.line(), "ready");
        self
    }

    pub fn send_line(&mut self) {
        self.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    pub fn signal(&self, signal: i32) {
        send(self.id(), signal);
    }

    /// Its status, and all that it and its children have written to standard error.
    #[track_caller]
    pub fn end(mut self) -> (ExitStatus, String) {
        wait_until(|| self.child.try_wait().unwrap().is_some());
        drop(self.child.stdin.take());
        let mut stderr = String::new();
        (self
            .child
            .stderr
            .take()
            .unwrap()
            .read_to_string(&mut stderr))
        .unwrap();
        (self.child.wait().unwrap(), stderr)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

pub fn send(process: u32, signal: i32) {
    // SAFETY: the call takes only integers.
    assert_eq!(unsafe { libc::kill(process as i32, signal) }, 0);
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(45),
            "it never happened"
        );
        std::thread::sleep(Duration::from_millis(2));
    }
}
