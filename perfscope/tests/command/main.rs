//! The `perfscope` command, run as a user runs it.

mod causes;
mod diff;
#[cfg(target_os = "linux")]
mod doctor;
mod estimates;
mod flat;
mod gate;
#[cfg(target_os = "linux")]
mod list;
#[cfg(all(target_os = "linux", feature = "enabled"))]
mod live;
mod notes;
mod parts;
mod repeated;
mod report;
#[cfg(target_os = "linux")]
mod restricted;
#[cfg(all(target_os = "linux", feature = "enabled"))]
mod running;
mod suites;

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

/// Writes past the harness's capture, which would hide the line of a test that passes.
fn skip(why: &str) {
    let test = std::thread::current();
    let line = format!("skipped: {}: {why}\n", test.name().unwrap_or("test"));
    std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()).unwrap();
}

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/command/format-1.json");

struct Outcome {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Outcome {
    /// Standard output, once the exit status has been checked.
    #[track_caller]
    fn exits(self, status: i32) -> String {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    fn is_refused(&self, cause: &str) {
        assert_eq!((self.status, &*self.stdout), (2, ""), "{}", self.stderr);
        assert!(
            self.stderr.contains(cause),
            "no `{cause}` in: {}",
            self.stderr
        );
    }
}

fn command(dir: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_perfscope"));
    command.current_dir(dir).args(arguments);
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"PERF") {
            command.env_remove(name);
        }
    }
    command
}

fn run(mut command: Command) -> Outcome {
    let output = command.output().unwrap();
    Outcome {
        status: output.status.code().expect("the command was killed"),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

fn perfscope(dir: &TempDir, arguments: &[&str]) -> Outcome {
    run(command(dir.path(), arguments))
}

/// A global profile from each row's path, with its names between slashes, calls and page faults.
fn profile(rows: &[(&str, u64, u64)]) -> Value {
    let rows = rows.iter().map(|&(path, calls, faults)| {
        json!({
            "path": path.split('/').collect::<Vec<_>>(),
            "group": null,
            "calls": calls,
            "wall_ns": {"total": 1000 * calls, "self": 1000 * calls},
            "counts": {"page-faults": {"total": faults, "self": faults, "coverage": 1.0}, "cycles": null},
        })
    });
    json!({"format": 1, "aggregate": "global", "rows": rows.collect::<Value>(), "unavailable": {"cycles": "no PMU"}})
}

/// A directory with `old.json` and `new.json`.
fn saved(old: &Value, new: &Value) -> TempDir {
    let dir = TempDir::new().unwrap();
    std::fs::write(dir.path().join("old.json"), old.to_string()).unwrap();
    std::fs::write(dir.path().join("new.json"), new.to_string()).unwrap();
    dir
}

/// The words of the first line that has `word` among them.
#[track_caller]
fn line<'a>(text: &'a str, word: &str) -> Vec<&'a str> {
    let mut lines = text
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>());
    lines
        .find(|words| words.contains(&word))
        .unwrap_or_else(|| panic!("no {word} in\n{text}"))
}
