//! Sampling beside `perf record`: how far their shares agree, and what each costs.
//!
//! The program that is sampled is this one, started again with the name of a workload. It is the command too.

mod cost;
mod memory;
#[allow(dead_code)]
#[path = "../../tests/support/work.rs"]
mod support;
mod whole;
mod workloads;

use std::env;
use std::path::Path;
use std::process::{Command, ExitCode};

const WORKLOAD: &str = "PERFSCOPE_BENCH_WORKLOAD";

fn main() -> ExitCode {
    if env::args()
        .nth(1)
        .is_some_and(|word| word == "run" || word == "report")
    {
        return perfscope_cli::run(env::args_os());
    }
    if let Ok(name) = env::var(WORKLOAD) {
        workloads::run(&name);
        return ExitCode::SUCCESS;
    }
    if Command::new("perf").arg("--version").output().is_err() {
        eprintln!("skipped: perf is not on PATH");
        return ExitCode::SUCCESS;
    }
    let directory = tempfile::tempdir().unwrap();
    let filter: Option<String> = env::args().skip(1).find(|word| !word.starts_with('-'));
    for (name, part) in [
        ("whole", whole::run as fn(&Path)),
        ("memory", memory::run),
        ("cost", cost::run),
    ] {
        if filter.as_ref().is_none_or(|filter| filter == name) {
            part(directory.path());
        }
    }
    ExitCode::SUCCESS
}

/// This program with a workload, started by the `wrapper` if there is one.
fn workload(name: &str, wrapper: &[&str], directory: &Path) -> Command {
    let program = env::current_exe().unwrap();
    let mut words = wrapper.iter().map(Path::new).chain([&*program]);
    let mut command = Command::new(words.next().unwrap());
    (command.args(words).current_dir(directory))
        .env(WORKLOAD, name)
        .env("PERFSCOPE_OUTPUT", "none")
        .env_remove("PERFSCOPE_SAMPLE")
        // Whether glibc gives memory back after each parse depends on what else is on the heap. That
        // alone changes the parser's time by a third, in either direction.
        .env("MALLOC_TRIM_THRESHOLD_", "100000000")
        .env("MALLOC_MMAP_THRESHOLD_", "10000000");
    command
}

fn perfscope(words: &str, directory: &Path) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(words.split(' ')).current_dir(directory);
    command
}

fn under_perfscope(name: &str, options: &str, directory: &Path) -> Command {
    let command = env::current_exe().unwrap();
    let words = [command.to_str().unwrap(), "run"]
        .into_iter()
        .chain(options.split(' '));
    workload(name, &Vec::from_iter(words), directory)
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}
