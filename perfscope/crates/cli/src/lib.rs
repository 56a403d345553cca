//! The `perfscope` command. Not part of the library's interface.

mod compare;
mod diff;
mod doctor;
mod functions;
mod history;
mod list;
#[cfg(target_os = "linux")]
mod live;
mod parallel;
mod report;
mod run;
mod samples;
mod select;
mod surroundings;
mod valgrind;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use perfscope_os::files::Stream;
use perfscope_profile::error::Error;
use perfscope_profile::output::notice;
use perfscope_record::config::Config;

/// The same as clap's for a bad command line. 1 is kept for a check that failed.
const BAD_INPUT: u8 = 2;

/// Runs programs that use perfscope, renders and compares their profiles, and shows what can be
/// counted.
///
/// To begin: perfscope run -o profile.json -- PROGRAM
#[derive(Parser)]
#[command(name = "perfscope", version)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run any program, and report its regions, or its totals if it has no marks
    #[command(after_help = "The exit status is the program's, or 2 for bad input.")]
    Run(run::RunArguments),
    /// Render saved profiles, adding up several
    Report(report::SavedReport),
    /// Report on a running process: its totals so far, or those of a window
    #[cfg(target_os = "linux")]
    Attach(live::attach::AttachArguments),
    /// Watch a running process: its regions' rates and latencies, and its calls in flight
    #[cfg(target_os = "linux")]
    Top(live::top::TopArguments),
    /// Show what changed between two profiles, and check budgets
    #[command(after_help = diff::STATUSES)]
    Diff(diff::DiffArguments),
    /// Run two programs in turns, until it is clear whether the new one is faster or within budget
    #[command(after_help = diff::STATUSES)]
    Compare(compare::CompareArguments),
    /// Show the events and metrics that can be counted here
    List(list::ListArguments),
    /// Show what this machine can count, at what cost, and how to get what is missing
    Doctor(doctor::DoctorArguments),
}

/// Runs the command. The first argument is the program's name.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let outcome = match CommandLine::parse_from(arguments).command {
        Command::Run(arguments) => run::run(&arguments),
        Command::Report(arguments) => report::run(&arguments),
        #[cfg(target_os = "linux")]
        Command::Attach(arguments) => live::attach::run(&arguments),
        #[cfg(target_os = "linux")]
        Command::Top(arguments) => live::top::run(&arguments),
        Command::Diff(arguments) => diff::run(&arguments),
        Command::Compare(arguments) => compare::run(&arguments),
        Command::List(arguments) => list::run(&arguments),
        Command::Doctor(arguments) => doctor::run(&arguments),
    };
    outcome.unwrap_or_else(|error| {
        notice(&error.to_string());
        ExitCode::from(BAD_INPUT)
    })
}

/// The settings that a program would take from this environment, and the mistakes in them.
fn settings() -> (Config, Vec<String>) {
    let mut config = Config::new();
    let mistakes = config.apply_environment();
    (config, mistakes)
}

/// The status of a command that did what it could despite these problems.
fn status(problems: &[String]) -> ExitCode {
    match problems {
        [] => ExitCode::SUCCESS,
        _ => ExitCode::from(BAD_INPUT),
    }
}

/// Leaks the value, since the process is about to exit. Freeing a large profile takes a tenth as
/// long as reading it did.
fn leave_for_exit<T>(value: T) {
    std::mem::forget(value);
}

fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Writes to standard output. A reader that has seen enough, as `head` does, is no failure.
fn print(text: &(impl AsRef<[u8]> + ?Sized)) -> Result<(), Error> {
    match Stream::Out.write(text.as_ref()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Error::new(format!(
            "cannot write to standard output: {error}"
        ))),
        _ => Ok(()),
    }
}
