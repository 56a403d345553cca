//! `perfscope attach`

use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use perfscope_profile::error::Error;
use perfscope_profile::profile::Profile;
use perfscope_record::config::parse_duration;

use super::process::{Process, Window};
use crate::report::{self, ReportArguments};

const USUAL_SAMPLING: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct AttachArguments {
    /// A process that has PERFSCOPE_LISTEN on
    pid: u32,
    /// Report only what happens in a window of this length, such as 10s, from now on
    #[arg(long = "for", value_name = "TIME", value_parser = parse_duration)]
    window: Option<Duration>,
    /// Sample this event, such as task-clock, during the window alone [default window: 5s]
    #[arg(long, value_name = "EVENT")]
    sample: Option<String>,
    #[command(flatten)]
    report: ReportArguments,
}

pub(crate) fn run(arguments: &AttachArguments) -> Result<ExitCode, Error> {
    arguments.report.check()?;
    let process = Process::find(arguments.pid)?;
    let event: Option<&str> = arguments.sample.as_deref();
    let mut profile: Profile = match arguments.window.or(event.map(|_| USUAL_SAMPLING)) {
        None => process.totals(usize::MAX)?.sum()?,
        Some(length) => {
            let window: Window = process.begin_window(length, event)?;
            std::thread::sleep(length);
            process.end_window(window)?
        }
    };
    process.name_samples(&mut profile, &arguments.report.symbols);
    if let Some(mode) = arguments.report.aggregate {
        profile = profile.coarsen(mode)?;
    }
    report::write(&arguments.report, profile, Some(SystemTime::now()))
}
