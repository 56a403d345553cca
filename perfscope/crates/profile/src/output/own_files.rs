//! Chooses the file that a pattern stands for, so that no process replaces another's.
//!
//! A process id does not tell processes apart: ids come round again, and in containers each is 1.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use perfscope_os::{files, process};

use super::{copies, failures, handover, is_written_in_place, notice, pattern};
use crate::error::Error;

/// The files of one process. A forked child needs a new one.
pub struct OwnFiles {
    /// Since 1970.
    started: Duration,
    /// By pattern. Later reports replace the same file.
    chosen: Mutex<BTreeMap<String, String>>,
    /// Whether the last hand-over failed.
    has_failed: AtomicBool,
}

impl OwnFiles {
    pub fn starting_now() -> OwnFiles {
        let now = process::HAS_SYSTEM.then(|| SystemTime::now().duration_since(UNIX_EPOCH));
        OwnFiles {
            started: now.and_then(Result::ok).unwrap_or_default(),
            chosen: Mutex::default(),
            has_failed: AtomicBool::new(false),
        }
    }

    /// The name that the pattern has unless that is taken.
    pub fn expand(&self, pattern: &str) -> String {
        pattern::expand(pattern, self.started.as_secs())
    }

    /// If `name` leads to a `perfscope run`, tells that a profile is due there.
    pub fn announce(&self, name: &str) {
        if handover::is_address(name) && !self.chosen().contains_key(name) {
            let file: String = handover::announce(name, self.started);
            self.chosen().insert(name.to_owned(), file);
        }
    }

    /// Calls `write` with this process's file for the pattern `name`.
    pub fn write(
        &self,
        name: &str,
        write: impl FnOnce(&Path) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.announce(name);
        let chosen: Option<String> = self.chosen().get(name).cloned();
        if let Some(file) = chosen {
            let outcome: Result<(), Error> = write(Path::new(&file));
            if handover::is_address(name) {
                self.tell_command(&file, &outcome);
            }
            return outcome;
        }
        let wanted: String = self.expand(name);
        let path = Path::new(&wanted);
        let is_personal: bool = pattern::has_field(name, 'p') || pattern::has_field(name, 't');
        if !is_personal
            || path
                .metadata()
                .is_ok_and(|it| is_written_in_place(path, &it))
        {
            return write(path);
        }
        let (file, _reservation) = std::iter::once(wanted.clone())
            .chain((2..).map(|number| copies::numbered(&wanted, number)))
            .find_map(|file| Reservation::of(Path::new(&file)).map(|held| (file, held)))
            .expect("the numbers do not end");
        write(Path::new(&file))?;
        if file != wanted {
            notice(&format!(
                "{wanted} is another process's, so this one writes {file}"
            ));
        }
        self.chosen().insert(name.to_owned(), file);
        Ok(())
    }

    fn tell_command(&self, file: &str, outcome: &Result<(), Error>) {
        let had_failed: bool = self.has_failed.swap(outcome.is_err(), Relaxed);
        let cause: String = match outcome {
            // The command saves the cause, and the file's name has the key in it.
            Err(error) => error.to_string().replace(file, "its profile"),
            Ok(()) if had_failed => String::new(),
            Ok(()) => return,
        };
        failures::send(Path::new(file), &cause);
    }

    fn chosen(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.chosen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Keeps other processes off a name until its file exists. It is a hidden file beside that one,
/// since a reader would take an empty file of the name itself for a damaged report.
struct Reservation(Option<PathBuf>);

impl Reservation {
    /// `None` if the name is taken.
    fn of(file: &Path) -> Option<Reservation> {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let lock: PathBuf = file.with_file_name(format!(
            ".perfscope-{:016x}.lock",
            copies::fingerprint(&name)
        ));
        let held = match files::create(&lock, 0o600) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return None,
            // After any other failure the report cannot be written either, and that says why.
            created => Reservation(created.ok().map(|_| lock)),
        };
        file.symlink_metadata().is_err().then_some(held)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(lock) = &self.0 {
            let _ = fs::remove_file(lock);
        }
    }
}
