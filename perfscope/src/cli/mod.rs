//! The `perfscope` command. Not part of the library's interface.

mod diff;
mod diff_table;
mod report;
mod select;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::error::Error;
use crate::output::notice;
use crate::sys::files::Stream;

/// The same as clap's for a bad command line. 1 is kept for a budget that was exceeded.
const BAD_INPUT: u8 = 2;

/// Reads, merges and compares the profiles that perfscope saves.
///
/// To save one, run a program that uses perfscope with PERFSCOPE_OUTPUT=profile.json.
#[derive(Parser)]
#[command(name = "perfscope", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Render saved profiles, adding up several
    Report(report::Arguments),
    /// Show what changed for each call, and check budgets
    #[command(after_help = "Exit status: 0 within every budget, 1 over one, 2 for bad input.")]
    Diff(diff::Arguments),
}

/// Runs the command. The first argument is the program's name.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let outcome = match Arguments::parse_from(arguments).command {
        Command::Report(arguments) => report::run(&arguments),
        Command::Diff(arguments) => diff::run(&arguments),
    };
    outcome.unwrap_or_else(|error| {
        notice(&error.to_string());
        ExitCode::from(BAD_INPUT)
    })
}

/// An empty variable counts as unset, as it does for the library.
fn path_from_environment(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

/// Writes to standard output. A reader that has seen enough, as `head` does, is no failure.
fn print(text: &str) -> Result<(), Error> {
    match Stream::Out.write(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Error::new(format!(
            "cannot write to standard output: {error}"
        ))),
        _ => Ok(()),
    }
}
