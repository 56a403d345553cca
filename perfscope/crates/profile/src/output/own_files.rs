//! Chooses the file that a pattern stands for, so that no process replaces another's.
//!
//! A name with `%p` or `%t` replaces nothing, because a process id does not tell processes apart:
//! ids come round again, and in containers each is 1. Any other name replaces an earlier run's file,
//! but not one that was written during this run.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use perfscope_os::process;

use super::reservation::Reservation;
use super::{copies, failures, handover, is_written_in_place, notice, pattern};
use crate::error::Error;

/// The files of one process. A forked child needs a new one.
pub struct OwnFiles {
    /// When recording began, since 1970.
    started: Duration,
    /// When the program began, since 1970.
    launched: Duration,
    /// In a forked child, the program's first process. While that runs, names without `%p` or `%t`
    /// are left to it.
    ancestor: Option<u32>,
    /// By pattern. Later reports replace the same file.
    chosen: Mutex<BTreeMap<String, ChosenFile>>,
    /// Whether the last hand-over failed.
    has_failed: AtomicBool,
}

#[derive(Clone)]
struct ChosenFile {
    name: String,
    /// The file's modification time after this process last wrote it.
    modified: Option<Duration>,
}

impl OwnFiles {
    pub fn starting_now() -> OwnFiles {
        OwnFiles::of_program(None, None)
    }

    /// For a program that was `launched` earlier, if that is known.
    pub fn of_program(launched: Option<Duration>, ancestor: Option<u32>) -> OwnFiles {
        let started: Duration = now();
        OwnFiles {
            started,
            launched: launched.unwrap_or(started),
            ancestor,
            chosen: Mutex::default(),
            has_failed: AtomicBool::new(false),
        }
    }

    /// The name that the pattern has unless that is taken.
    pub fn expand(&self, pattern: &str) -> String {
        pattern::expand(pattern, self.started.as_secs())
    }

    /// If `name` leads to a `perfscope run`, returns this process's file there. The first call
    /// creates it empty, to show that a profile is due.
    pub fn announce(&self, name: &str) -> Option<String> {
        handover::is_address(name).then_some(())?;
        if let Some(chosen) = self.chosen().get(name) {
            return Some(chosen.name.clone());
        }
        let file: String = handover::announce(name, self.started);
        self.choose(name, &file);
        Some(file)
    }

    /// Calls `write` with this process's file for the pattern `name`.
    pub fn write(
        &self,
        name: &str,
        write: impl FnOnce(&Path) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if let Some(file) = self.announce(name) {
            let outcome: Result<(), Error> = write(Path::new(&file));
            self.tell_command(&file, &outcome);
            return outcome;
        }
        let wanted: String = self.expand(name);
        if is_stream(&wanted) {
            return write(Path::new(&wanted));
        }
        let earlier: Option<ChosenFile> = self.chosen().get(name).cloned();
        let is_personal: bool = pattern::has_field(name, 'p') || pattern::has_field(name, 't');
        let is_free = |file: &str| match &earlier {
            Some(own) if own.name == file && (is_personal || own.modified == modified(file)) => {
                true
            }
            _ if is_personal => fs::symlink_metadata(file).is_err(),
            _ => modified(file).is_none_or(|time| !(self.launched..=now()).contains(&time)),
        };
        // Checked before locking, so that a taken name is never locked against its owner, and again
        // afterwards, in case another process wrote it in between.
        let reserve = |file: String| {
            let held = is_free(&file).then(|| Reservation::of(Path::new(&file)))??;
            is_free(&file).then_some((file, held))
        };
        let (file, _reservation) = (earlier.iter().map(|own| own.name.clone()))
            .chain(
                (is_personal || !self.ancestor.is_some_and(process::may_be_running))
                    .then(|| wanted.clone()),
            )
            .chain((2..).map(|number| copies::numbered(&wanted, number)))
            .find_map(reserve)
            .expect("the numbers do not end");
        write(Path::new(&file))?;
        if file != earlier.map_or(wanted.clone(), |own| own.name) {
            notice(&format!(
                "{wanted} is another process's, so this one writes {file}"
            ));
        }
        self.choose(name, &file);
        Ok(())
    }

    /// As [`OwnFiles::write`], for what the final report will replace. A stream is left alone, since
    /// nothing can be taken back from it.
    pub(super) fn write_autosave(
        &self,
        name: &str,
        write: impl FnOnce(&Path) -> Result<(), Error>,
    ) -> Result<(), Error> {
        match self.announce(name) {
            Some(file) => write(&handover::part_beside(Path::new(&file))),
            None if is_stream(&self.expand(name)) => Ok(()),
            None => self.write(name, write),
        }
    }

    fn choose(&self, pattern: &str, file: &str) {
        let chosen = ChosenFile {
            name: file.to_owned(),
            modified: modified(file),
        };
        self.chosen().insert(pattern.to_owned(), chosen);
    }

    fn tell_command(&self, file: &str, outcome: &Result<(), Error>) {
        let had_failed: bool = self.has_failed.swap(outcome.is_err(), Relaxed);
        let cause: String = match outcome {
            // The file's name has the secret key in it, and the cause ends up in a saved profile.
            Err(error) => error.to_string().replace(file, "its profile"),
            Ok(()) if had_failed => String::new(),
            Ok(()) => return,
        };
        failures::send(Path::new(file), &cause);
    }

    fn chosen(&self) -> MutexGuard<'_, BTreeMap<String, ChosenFile>> {
        self.chosen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn now() -> Duration {
    let now = process::HAS_SYSTEM.then(|| SystemTime::now().duration_since(UNIX_EPOCH));
    now.and_then(Result::ok).unwrap_or_default()
}

/// When a report was put there, since 1970. An empty file, as from `mktemp`, is none.
fn modified(file: &str) -> Option<Duration> {
    let found: fs::Metadata = fs::metadata(file).ok().filter(|it| it.len() > 0)?;
    found.modified().ok()?.duration_since(UNIX_EPOCH).ok()
}

fn is_stream(file: &str) -> bool {
    fs::metadata(file).is_ok_and(|found| is_written_in_place(Path::new(file), &found))
}
