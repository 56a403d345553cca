//! `perfscope run`
//!
//! A program with marks does its own counting. This sets the variables that steer it, and gathers the
//! profiles that it and the processes beneath it write. It also watches them from outside.

mod advice;
mod child;
mod flags;
mod inbox;
#[cfg(unix)]
mod inherited;
mod launch;
mod listener;
mod outputs;
mod program_counts;
mod progress;
mod repeat;
mod settings;
mod spent;
#[cfg(unix)]
mod start;
mod turns;
#[cfg_attr(
    not(all(target_os = "linux", target_pointer_width = "64", not(miri))),
    path = "watch/absent.rs"
)]
mod watch;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

pub(super) use flags::SettingFlags;
use launch::{FinishedRun, LaunchFailure, Launcher};
use outputs::Outputs;
use perfscope_profile::error::Error;
use perfscope_profile::output::notice;
use perfscope_profile::profile::{Profile, WHOLE_PROGRAM};
use perfscope_record::config::Config;
use settings::Settings;
pub(super) use turns::{Interruption, Turns};
use watch::Watcher;

use super::BAD_INPUT;

#[derive(clap::Args, Default)]
pub(super) struct RunArguments {
    #[command(flatten)]
    settings: SettingFlags,
    /// Also write this file, in the format of its extension; `none` for no table; may be repeated
    #[arg(short, long, value_name = "FILE")]
    output: Vec<PathBuf>,
    /// Run the program this many times, and keep each run's totals to show their spread
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeat: Option<u32>,
    /// Count instructions, branches and cache events under Valgrind, on a machine with no counters
    #[arg(long)]
    simulate: bool,
    /// Print the full table, and not the brief one
    #[arg(long)]
    all: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    program: Vec<OsString>,
}

pub(super) fn run(arguments: &RunArguments) -> Result<ExitCode, Error> {
    let settings = Settings::new(arguments)?;
    let outputs = Outputs::new(&arguments.output, settings.config.output.as_deref())?;
    if let Some(planned) = &settings.planned {
        outputs.check_weights(planned)?;
    }

    let mut launcher = Launcher::new(&arguments.program, &settings);
    let outcome: Result<FinishedRun, LaunchFailure> = match arguments.repeat {
        Some(times) => repeat::run(&mut launcher, times),
        None => launcher.run(),
    };
    // From here on Ctrl-C ends the command, in case an output is a pipe that nobody reads.
    let watcher: Option<Watcher> = launcher.into_watcher();
    let fail = |failure: LaunchFailure| -> ExitCode {
        let (message, status) = failure.explain(&arguments.program[0]);
        notice(&message);
        ExitCode::from(status)
    };
    let FinishedRun {
        status,
        mut profile,
    } = match outcome {
        Ok(ended) => ended,
        Err(failure) => return Ok(fail(failure)),
    };

    name_samples(watcher.as_ref(), &mut profile);
    let is_saved: bool = outputs.deliver(&profile, arguments.all);
    if profile.rows.is_empty() && outputs.is_outermost() {
        notice(&no_regions(
            arguments,
            &settings.config,
            !profile.warnings.is_empty(),
        ));
    }
    if profile.row(&[WHOLE_PROGRAM]).is_some() && outputs.has_table() {
        notice(&advice::where_to_mark(&profile));
    }
    super::leave_for_exit(profile);
    Ok(match status {
        Err(failure) => fail(failure),
        Ok(status) if status.success() && !is_saved => ExitCode::from(BAD_INPUT),
        Ok(status) => child::end_as(status),
    })
}

fn name_samples(watcher: Option<&Watcher>, profile: &mut Profile) {
    match watcher {
        Some(watcher) => watcher.name_samples(profile),
        None => super::samples::name(profile),
    }
}

/// `has_warnings` says that a cause may have been given already, such as a crash.
fn no_regions(arguments: &RunArguments, config: &Config, has_warnings: bool) -> String {
    let program = arguments.program[0].display();
    match (config.enabled, has_warnings) {
        (false, _) => {
            "no region was recorded: the variable PERFSCOPE turns counting off".to_owned()
        }
        (true, true) => format!("no region of `{program}` was recorded"),
        (true, false) => format!(
            "no region was entered by `{program}`; mark its code with #[perfscope::counted] or \
             perfscope::scope!, and build it with perfscope's `enabled` feature"
        ),
    }
}
