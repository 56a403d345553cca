//! However a program ends, its profile survives or says that it is a part, and its status is its own.
//!
//! This has no harness, so that the program has only one thread, and its `main` is the one that returns.

#[path = "../support/mod.rs"]
#[cfg(target_os = "linux")]
mod support;

#[cfg(target_os = "linux")]
mod cases;
#[cfg(target_os = "linux")]
mod process;
#[cfg(target_os = "linux")]
mod program;

use std::process::ExitCode;

#[cfg(target_os = "linux")]
fn main() -> ExitCode {
    if let Ok(steps) = std::env::var(program::STEPS) {
        return program::play(&steps);
    }
    let trial = |&(name, test): &(&str, fn())| {
        libtest_mimic::Trial::test(name, move || {
            test();
            Ok(())
        })
    };
    let trials = cases::ALL.iter().map(trial).collect();
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials).exit_code()
}

#[cfg(not(target_os = "linux"))]
fn main() -> ExitCode {
    eprintln!("skipped: endings: they need Linux");
    ExitCode::SUCCESS
}
