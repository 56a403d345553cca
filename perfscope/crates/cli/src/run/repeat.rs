//! Runs the program several times, and keeps the totals of each run beside their sum.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::process::ExitStatus;
use std::time::{SystemTime, UNIX_EPOCH};

use perfscope_profile::profile::{Aggregate, Profile, Row, Run, RunRow};

use super::launch::{FinishedRun, LaunchFailure, Launcher};
use crate::run::child;

/// Stops at the first run that fails or is interrupted, whose status is then the result's.
pub(super) fn run(launcher: &mut Launcher, times: u32) -> Result<FinishedRun, LaunchFailure> {
    let input: Option<(File, u64)> = rewindable_input();
    let mut parts: Vec<Profile> = Vec::new();
    let mut status: Result<ExitStatus, LaunchFailure> = Ok(ExitStatus::default());
    let mut stop: Option<String> = None;
    for number in 1..=times {
        if let Some((file, start)) = &input {
            let _ = (&*file).seek(SeekFrom::Start(*start));
        }
        let started: SystemTime = SystemTime::now();
        let mut profile: Profile;
        FinishedRun { status, profile } = match launcher.run() {
            Err(failure) if number > 1 => FinishedRun {
                status: Err(failure),
                profile: Profile::default(),
            },
            outcome => outcome?,
        };
        let trouble: Option<String> = match (&status, launcher.supervisor.ending()) {
            (Err(_), _) => Some("could not be made".to_owned()),
            (Ok(own), Some(signal)) => {
                // The runs that were asked for have not been made, however well this one ended.
                if own.success() && times > 1 {
                    status = Ok(child::killed_by(signal));
                }
                Some("was interrupted".to_owned())
            }
            (Ok(own), None) => (!own.success()).then(|| format!("failed ({own})")),
        };
        // A run that was cut short would pass for a fast one, but it is better than no report.
        if trouble.is_none() || number == 1 {
            profile.runs = Vec::from([totals(&profile, started)]);
            parts.push(profile);
        }
        if let Some(trouble) = trouble {
            stop = Some(match number {
                1 => format!("run 1 of {times} {trouble}, and is the only one"),
                _ => format!("run {number} of {times} {trouble}, so only those before it are kept"),
            });
            break;
        }
    }
    let mut profile: Profile = Profile::merge(parts).map_err(LaunchFailure::Other)?;
    profile.warnings.extend(stop);
    Ok(FinishedRun { status, profile })
}

/// Standard input and its position, if it is a file that every run can read from the same place.
fn rewindable_input() -> Option<(File, u64)> {
    let mut file: File = child::standard_input()?;
    let start: u64 = file.stream_position().ok()?;
    file.metadata().ok()?.is_file().then_some((file, start))
}

fn totals(profile: &Profile, started: SystemTime) -> Run {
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
