//! `perfscope compare`
//!
//! Stopping as soon as a test passes would make false alarms far likelier than the test says. So the
//! runs are judged only after numbers of turns that are fixed beforehand, and each of those looks
//! gets an equal share of the chance of a false alarm.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use perfscope_profile::error::Error;
use perfscope_profile::output::notice;
use perfscope_profile::profile::Profile;
use perfscope_record::config::interval;

use crate::diff::{DiffOptions, Inputs};
use crate::run::{Interruption, SettingFlags, Turns};

/// With fewer turns, nothing is known of the noise.
const FEWEST_TURNS: usize = 2;

/// A few measured runs can agree by chance. Simulated ones that agree are exact.
const FIRST_MEASURED_LOOK: usize = 10;

const PROGRESS_EVERY: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(super) struct CompareArguments {
    /// The baseline program
    old: PathBuf,
    /// The program to judge against it
    new: PathBuf,
    #[command(flatten)]
    options: DiffOptions,
    #[command(flatten)]
    settings: SettingFlags,
    /// Count instructions, branches and cache events under Valgrind, on a machine with no counters
    #[arg(long)]
    simulate: bool,
    /// Stop after so many turns, in each of which both programs run once
    #[arg(long, value_name = "N", default_value = "1000", value_parser = clap::value_parser!(u32).range(FEWEST_TURNS as i64..))]
    max_turns: u32,
    /// Stop after the turn in which this time has passed, such as 90s
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = parse_time)]
    max_time: Duration,
    /// Also save the two profiles in this directory, as old.json and new.json
    #[arg(long, value_name = "DIRECTORY")]
    save: Option<PathBuf>,
    /// The arguments of both programs
    #[arg(last = true, value_name = "ARGUMENT")]
    words: Vec<OsString>,
}

fn parse_time(typed: &str) -> Result<Duration, String> {
    Ok(interval(OsStr::new(typed))?.unwrap_or(Duration::MAX))
}

pub(super) fn run(arguments: &CompareArguments) -> Result<ExitCode, Error> {
    let files: [&Path; 2] = [&arguments.old, &arguments.new];
    arguments.options.check(files)?;
    if let Some(directory) = &arguments.save {
        std::fs::create_dir_all(directory)
            .map_err(|cause| Error::new(format!("--save: {}: {cause}", directory.display())))?;
    }
    let programs: [Vec<OsString>; 2] = files.map(|file| {
        // A bare name means the file in the current directory, if there is one, before `PATH`.
        let file: PathBuf = match file.is_file() {
            true => Path::new(".").join(file),
            false => file.to_owned(),
        };
        Vec::from_iter(
            [file.into()]
                .into_iter()
                .chain(arguments.words.iter().cloned()),
        )
    });
    let first: usize = if arguments.simulate {
        FEWEST_TURNS
    } else {
        FIRST_MEASURED_LOOK
    };
    let looks: Vec<usize> = looks(first, arguments.max_turns as usize);
    let (profiles, interruption): ([Profile; 2], Option<Interruption>) = Turns::with(
        &programs,
        &arguments.settings,
        arguments.simulate,
        |turns| take_turns(turns, arguments, &looks),
    )?;
    let mut status = ExitCode::FAILURE;
    if profiles[0].runs.len() >= FEWEST_TURNS {
        let saving: Result<(), Error> = arguments.save.iter().try_for_each(|directory| {
            profiles[0].save(directory.join("old.json"))?;
            profiles[1].save(directory.join("new.json"))
        });
        status =
            (arguments.options).present(files, Inputs::of_turns(profiles, looks.len()), true)?;
        saving?;
    }
    Ok(interruption.map_or(status, Interruption::end))
}

/// The numbers of turns after which the runs are judged. Running out of time brings one more
/// judgement, which replaces the later ones, so there are never more than these.
fn looks(first: usize, most_turns: usize) -> Vec<usize> {
    let growing = std::iter::successors(Some(first), |turns| Some(turns + turns / 2));
    Vec::from_iter(
        growing
            .take_while(|&it| it < most_turns)
            .chain([most_turns]),
    )
}

fn take_turns(
    turns: &mut Turns,
    arguments: &CompareArguments,
    looks: &[usize],
) -> Result<Option<Interruption>, Error> {
    let (start, most_turns): (Instant, u32) = (Instant::now(), arguments.max_turns);
    let undecided = |turns: &Turns| {
        (arguments.options).undecided(Inputs::of_turns(turns.profiles.clone(), looks.len()))
    };
    let (mut told, mut state): (Instant, String) = (start, String::new());
    // The first measured turn fills the page cache, and is thrown away.
    let mut is_warm: bool = arguments.simulate;
    loop {
        if let interruption @ Some(_) = turns.take()? {
            notice(&format!("interrupted after {} turns", turns.count()));
            return Ok(interruption);
        }
        if !std::mem::replace(&mut is_warm, true) {
            // A budget that cannot be checked should not take ten turns to be refused.
            undecided(turns)?;
            turns.profiles = Default::default();
        }
        let (count, elapsed): (usize, Duration) = (turns.count(), start.elapsed());
        let is_late: bool = elapsed >= arguments.max_time && count >= FEWEST_TURNS;
        if looks.contains(&count) || is_late {
            let left: usize = undecided(turns)?;
            let ending: Option<&str> = match left {
                0 => Some("which is enough to judge"),
                _ if looks.last() == Some(&count) => Some("at the limit of --max-turns"),
                _ => is_late.then_some("at the limit of --max-time"),
            };
            if let Some(why) = ending {
                notice(&format!(
                    "stopped after {count} turns in {elapsed:.1?}, {why}"
                ));
                return Ok(None);
            }
            state = format!("; {left} too close to call");
        }
        if told.elapsed() >= PROGRESS_EVERY || count == 1 {
            told = Instant::now();
            notice(&format!(
                "turn {count} of at most {most_turns}, after {elapsed:.1?} of at most {:?}{state}",
                arguments.max_time
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn looks_grow_further_apart_and_end_at_the_limit() {
        assert_eq!(looks(10, 50), [10, 15, 22, 33, 49, 50]);
        assert_eq!(looks(2, 6), [2, 3, 4, 6]);
        assert_eq!(looks(10, 3), [3]);
    }
}
