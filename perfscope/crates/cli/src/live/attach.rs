//! `perfscope attach`

use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use perfscope_profile::error::Error;
use perfscope_profile::profile::Profile;
use perfscope_record::config::parse_duration;

use super::process::{Process, Totals};
use crate::report::{self, ReportArguments};

#[derive(clap::Args)]
pub(crate) struct AttachArguments {
    /// A process that has PERFSCOPE_LISTEN on
    pid: u32,
    /// Report only what happens in a window of this length, such as 10s, from now on
    #[arg(long = "for", value_name = "TIME", value_parser = parse_duration)]
    window: Option<Duration>,
    #[command(flatten)]
    report: ReportArguments,
}

pub(crate) fn run(arguments: &AttachArguments) -> Result<ExitCode, Error> {
    arguments.report.check()?;
    let process = Process::find(arguments.pid)?;
    let mut profile: Profile = match arguments.window {
        None => process.totals(usize::MAX)?.sum()?,
        Some(window) => {
            let before: Totals = process.totals(0)?;
            std::thread::sleep(window);
            process.totals(usize::MAX)?.since(&before)?
        }
    };
    if let Some(mode) = arguments.report.aggregate {
        profile = profile.coarsen(mode)?;
    }
    report::write(
        &arguments.report,
        profile,
        &arguments.report.symbols,
        Some(SystemTime::now()),
    )
}
