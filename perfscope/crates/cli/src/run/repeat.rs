//! Runs the program several times, and keeps the totals of each run beside their sum.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::process::ExitStatus;
use std::time::{SystemTime, UNIX_EPOCH};

use perfscope_profile::profile::{Aggregate, PERCENTILES, Profile, Row, Run, RunRow};

use super::launch::{FinishedRun, LaunchFailure, Launcher};
use crate::run::child;

/// Stops at the first run that fails or is interrupted, whose status is then the result's.
pub(super) fn run(launcher: &mut Launcher, times: u32) -> Result<FinishedRun, LaunchFailure> {
    let input: Option<(File, u64)> = rewindable_input();
    let mut series = Series {
        launcher,
        times,
        input,
        status: Ok(ExitStatus::default()),
        stop: None,
    };
    let first: Option<Profile> = series.make_run(1)?;
    // Each is added as it comes: the more memory the command holds, the longer its forks take.
    let later = (2..=times).map_while(|number| series.make_run(number).ok().flatten());
    let mut profile: Profile =
        Profile::merge(first.into_iter().chain(later)).map_err(LaunchFailure::Other)?;
    profile.warnings.extend(series.stop);
    Ok(FinishedRun {
        status: series.status,
        profile,
    })
}

struct Series<'a, 'b> {
    launcher: &'a mut Launcher<'b>,
    times: u32,
    input: Option<(File, u64)>,
    /// Of the latest run.
    status: Result<ExitStatus, LaunchFailure>,
    /// Why no more runs are made.
    stop: Option<String>,
}

impl Series<'_, '_> {
    /// The run's profile, if it is made and kept. Only the first run's failure to start is an error.
    fn make_run(&mut self, number: u32) -> Result<Option<Profile>, LaunchFailure> {
        if self.stop.is_some() {
            return Ok(None);
        }
        if let Some((file, start)) = &self.input {
            let _ = (&*file).seek(SeekFrom::Start(*start));
        }
        let (started, times): (SystemTime, u32) = (SystemTime::now(), self.times);
        let outcome: Result<FinishedRun, LaunchFailure> = self.launcher.run();
        let was_made: bool = outcome.is_ok();
        let FinishedRun {
            mut status,
            mut profile,
        } = match outcome {
            Err(failure) if number > 1 => FinishedRun {
                status: Err(failure),
                profile: Profile::default(),
            },
            outcome => outcome?,
        };
        let trouble: Option<String> = match (&status, self.launcher.supervisor.ending()) {
            (Err(failure), _) => {
                let cause: String = match failure {
                    LaunchFailure::CannotStart(cause) => cause.to_string(),
                    LaunchFailure::Other(cause) => cause.to_string(),
                };
                let step: &str = if was_made { "counted" } else { "made" };
                Some(format!("could not be {step} ({cause})"))
            }
            (Ok(own), Some(signal)) => {
                // The runs that were asked for have not been made, however well this one ended.
                if own.success() && times > 1 {
                    status = Ok(child::killed_by(signal));
                }
                Some("was interrupted".to_owned())
            }
            (Ok(own), None) => (!own.success()).then(|| format!("failed ({own})")),
        };
        self.status = status;
        self.stop = trouble.map(|trouble| match number {
            1 => format!("run 1 of {times} {trouble}, and is the only one"),
            _ => format!("run {number} of {times} {trouble}, so only those before it are kept"),
        });
        // A run that was cut short would pass for a fast one, but it is better than no report.
        Ok((self.stop.is_none() || number == 1).then(|| {
            profile.runs = Vec::from([totals(&profile, started)]);
            profile
        }))
    }
}

/// Standard input and its position, if it is a file that every run can read from the same place.
pub(super) fn rewindable_input() -> Option<(File, u64)> {
    let mut file: File = child::standard_input()?;
    let start: u64 = file.stream_position().ok()?;
    file.metadata().ok()?.is_file().then_some((file, start))
}

pub(super) fn totals(profile: &Profile, started: SystemTime) -> Run {
    let global: Profile =
        (profile.aggregate(Aggregate::Global)).expect("any profile can be made global");
    let row = |row: &Row| RunRow {
        path: row.path.clone(),
        scope: row.scope,
        calls: row.calls,
        recursive_calls: row.calls - row.outermost_calls(),
        wall_ns: row.wall().map(|wall| wall.total),
        counts: (0..global.events.len())
            .map(|event| row.total(event))
            .collect(),
        items: row.items,
        call_ns: (row
            .call_time
            .mean()
            .map(|mean| mean.round() as u64)
            .into_iter())
        .chain(
            PERCENTILES
                .iter()
                .filter_map(|it| row.call_time.quantile(it.1)),
        )
        .collect(),
    };
    Run {
        started_us: started
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_micros() as u64,
        events: global.events().map(str::to_owned).collect(),
        rows: global.rows.iter().map(row).collect(),
    }
}
