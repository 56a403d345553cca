//! Delivers a report, whatever state the process is in.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use perfscope_os::files::Stream;
use perfscope_profile::output::{self, Destination, handover, notice};
use perfscope_profile::profile::Profile;

use super::Session;
use crate::record::this_thread;
use crate::sys::panics::contain;
use crate::sys::rehearsal::{self, RehearsalResult};
use crate::sys::{signal, termination, threads};

/// How long a report waits for an earlier one, which may be stuck on a full pipe.
const PATIENCE: Duration = Duration::from_secs(12);

/// The same for an interrupted thread, which may itself be what the earlier one is waiting for.
const INTERRUPTED_PATIENCE: Duration = Duration::from_secs(2);

// These are written whole, since formatting them would allocate.
const NO_ROOM_FOR_FILES: &str = "perfscope: the report's files were not written: they might not \
    fit in the memory that is left; raise `ulimit -v` or `ulimit -d`\n";
const NO_ROOM_FOR_TABLE: &str = "perfscope: there is no table: it might not fit in the memory \
    that is left; raise `ulimit -v` or `ulimit -d`\n";
const LOCKED: &str = "perfscope: there is no report: it needs the allocator, or a lock, that was \
    in use; did the program exit from a signal handler or from its allocator?\n";
const UNDER_WAY: &str =
    "perfscope: there is no final report: the program ended in the middle of one\n";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    /// Only the files are written, silently, in case the process is killed.
    Autosave,
    Interval,
    End,
    /// The process is about to abort.
    Panic,
}

impl Occasion {
    fn is_final(self) -> bool {
        matches!(self, Occasion::End | Occasion::Panic)
    }

    /// Every report to `perfscope run` but the final one is written as an autosave, so that it
    /// cannot be taken for the final one.
    fn is_autosave_for(self, file: Option<&str>) -> bool {
        self == Occasion::Autosave || (!self.is_final() && file.is_some_and(handover::is_address))
    }
}

/// Lets one report be written at a time, and none after the final one.
#[derive(Default)]
pub(super) struct Turns {
    /// The id of the thread that is reporting, or 0. A mutex could not tell it to its own holder.
    holder: AtomicU32,
    has_ended: AtomicBool,
}

impl Turns {
    fn take(&self, patience: Duration) -> bool {
        let (this, start): (u32, Instant) = (threads::thread_id(), Instant::now());
        while let Err(holder) = self.holder.compare_exchange(0, this, SeqCst, SeqCst) {
            if holder == this || start.elapsed() > patience {
                return false;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        true
    }

    pub(super) fn reopen(&self) {
        self.has_ended.store(false, SeqCst);
    }
}

pub(super) extern "C" fn at_exit() {
    report_on_this_thread(Occasion::End);
    termination::end_if_caught();
}

pub(super) fn at_panic() {
    report_on_this_thread(Occasion::Panic);
}

fn report_on_this_thread(occasion: Occasion) {
    // In a signal handler, or inside the library, the thread may hold locks.
    let is_interrupted: bool = this_thread::is_busy() || signal::may_be_in_handler();
    let report = || super::session().map(|it| it.report_in_turn(occasion, is_interrupted));
    contain(|| this_thread::uncharged(report));
}

impl Session {
    /// For the library's own thread, which holds no lock.
    pub(super) fn report(&self, occasion: Occasion) {
        self.report_in_turn(occasion, false);
    }

    fn report_in_turn(&self, occasion: Occasion, is_interrupted: bool) {
        if self.startup.destinations.is_empty() {
            return;
        }
        let patience: Duration = match is_interrupted {
            true => INTERRUPTED_PATIENCE,
            false => PATIENCE,
        };
        if !self.turns.take(patience) {
            if occasion.is_final() {
                say(UNDER_WAY);
            }
            return;
        }
        if !(self.turns.has_ended).fetch_or(occasion.is_final(), SeqCst) {
            let is_memory_short: bool = rehearsal::is_memory_short();
            contain(|| match is_memory_short || is_interrupted {
                true => self.deliver_what_is_safe(occasion, is_memory_short),
                false => self.deliver(occasion),
            });
            self.has_been_copied.fetch_or(is_memory_short, SeqCst);
        }
        self.turns.holder.store(0, SeqCst);
    }

    fn profile_for(&self, occasion: Occasion) -> Profile {
        let mut profile: Profile = self.profile();
        if occasion != Occasion::End {
            profile.mark_as_part();
        }
        if occasion == Occasion::Panic {
            profile.warn("the program aborted at a panic".to_owned());
        }
        profile
    }

    /// Those that get the report proper, and not an autosave.
    fn destinations(&self, occasion: Occasion) -> impl Iterator<Item = &Destination> {
        (self.startup.destinations.iter()).filter(move |it| !occasion.is_autosave_for(it.file()))
    }

    fn save_autosave(&self, profile: &Profile, occasion: Occasion) {
        let files = (self.startup.files()).filter(|&name| occasion.is_autosave_for(Some(name)));
        output::save_autosave(profile, files, &self.files);
    }

    fn deliver(&self, occasion: Occasion) {
        let mut destinations: Vec<Destination> = self.destinations(occasion).cloned().collect();
        let profile: Profile = self.profile_for(occasion);
        // A program that only calls `measure` has no table to show.
        if profile.rows.is_empty() {
            destinations.retain(|destination| *destination != Destination::Stderr);
        } else if destinations.contains(&Destination::Stderr) {
            introduce_if_forked();
        }
        self.save_autosave(&profile, occasion);
        output::deliver(&profile, &destinations, &self.files);
    }

    /// Delivers the files and then the table, each only once a copy of the process has made it.
    fn deliver_what_is_safe(&self, occasion: Occasion, is_memory_short: bool) {
        let hazard = |work: &dyn Fn(), no_room: &'static str| match rehearsal::rehearse(work) {
            RehearsalResult::Finished => None,
            RehearsalResult::Died | RehearsalResult::NotTried if is_memory_short => Some(no_room),
            RehearsalResult::NotTried => None,
            RehearsalResult::Died | RehearsalResult::Stuck => Some(LOCKED),
        };
        let mut wants_table: bool = self
            .destinations(occasion)
            .any(|it| *it == Destination::Stderr);
        if self.startup.files().next().is_some() {
            let render = || output::render_files(&self.profile_for(occasion), self.startup.files());
            match hazard(&render, NO_ROOM_FOR_FILES) {
                None => {
                    let profile: Profile = self.profile_for(occasion);
                    self.save_autosave(&profile, occasion);
                    let files = self.destinations(occasion).filter_map(Destination::file);
                    wants_table |= !output::save_files(&profile, files, &self.files);
                }
                Some(_) if occasion == Occasion::Autosave => {}
                Some(LOCKED) => return say(LOCKED),
                Some(message) => {
                    say(message);
                    wants_table = true;
                }
            }
        }
        let table = || {
            let profile: Profile = self.profile_for(occasion);
            (!profile.rows.is_empty()).then(|| output::short_table(&profile))
        };
        if wants_table {
            match hazard(&|| drop(table()), NO_ROOM_FOR_TABLE) {
                None => say(&table()
                    .inspect(|_| introduce_if_forked())
                    .unwrap_or_default()),
                Some(message) => say(message),
            }
        }
    }
}

/// A child's table has the same title as its parent's.
fn introduce_if_forked() {
    if super::is_forked() {
        let id: u32 = std::process::id();
        notice(&format!(
            "the next table is that of the forked process {id}"
        ));
    }
}

fn say(text: &str) {
    let _ = Stream::Err.write(text.as_bytes());
}
