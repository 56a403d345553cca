//! Delivers the report: at exit, and if asked, at an interval and before a signal ends the process.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use perfscope_os::files::Stream;
use perfscope_profile::output::{self, Destination, notice, pattern};
use perfscope_profile::profile::Profile;

use super::{Generation, Session, Startup};
use crate::record::this_thread;
use crate::sys::panics::contain;
use crate::sys::rehearsal::{self, RehearsalResult};
use crate::sys::sampling::own_thread;
use crate::sys::threads;
use crate::sys::{descriptors, signal};

/// How often the thread looks whether the program's own threads have all ended.
const LAST_THREAD_CHECK: Duration = Duration::from_millis(500);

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
enum Occasion {
    Interval,
    End,
    /// An exit from a signal handler or from inside the library, on a thread that may hold locks.
    InterruptedEnd,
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
}

pub(super) extern "C" fn at_exit() {
    let occasion: Occasion = match this_thread::is_busy() || signal::may_be_in_handler() {
        true => Occasion::InterruptedEnd,
        false => Occasion::End,
    };
    contain(|| this_thread::uncharged(|| super::session().map(|session| session.report(occasion))));
    signal::end_if_caught();
}

impl Session {
    fn report(&self, occasion: Occasion) {
        if self.startup.own_destinations().next().is_none() {
            return;
        }
        let is_interrupted: bool = occasion == Occasion::InterruptedEnd;
        let patience: Duration = match is_interrupted {
            true => INTERRUPTED_PATIENCE,
            false => PATIENCE,
        };
        if !self.turns.take(patience) {
            if occasion != Occasion::Interval {
                say(UNDER_WAY);
            }
            return;
        }
        if !(self.turns.has_ended).fetch_or(occasion != Occasion::Interval, SeqCst) {
            let is_memory_short: bool = rehearsal::is_memory_short();
            contain(|| match is_memory_short || is_interrupted {
                true => self.deliver_what_is_safe(is_memory_short),
                false => self.deliver(),
            });
            self.has_been_copied.fetch_or(is_memory_short, SeqCst);
        }
        self.turns.holder.store(0, SeqCst);
    }

    fn deliver(&self) {
        let mut destinations: Vec<Destination> = self.startup.own_destinations().cloned().collect();
        let profile: Profile = self.profile();
        // A program that only calls `measure` has no table to show.
        if profile.rows.is_empty() {
            destinations.retain(|destination| *destination != Destination::Stderr);
        }
        output::deliver(&profile, &destinations, &self.files);
    }

    /// Delivers the files and then the table, each only once a copy of the process has made it.
    fn deliver_what_is_safe(&self, is_memory_short: bool) {
        let hazard = |work: &dyn Fn(), no_room: &'static str| match rehearsal::rehearse(work) {
            RehearsalResult::Finished => None,
            RehearsalResult::Died | RehearsalResult::NotTried if is_memory_short => Some(no_room),
            RehearsalResult::NotTried => None,
            RehearsalResult::Died | RehearsalResult::Stuck => Some(LOCKED),
        };
        let destinations = || self.startup.own_destinations();
        let files = || destinations().filter_map(Destination::file);
        let mut wants_table: bool = destinations().any(|it| *it == Destination::Stderr);
        if files().next().is_some() {
            let render = || output::render_files(&self.profile(), files());
            match hazard(&render, NO_ROOM_FOR_FILES) {
                None => wants_table |= !output::save_files(&self.profile(), files(), &self.files),
                Some(LOCKED) => return say(LOCKED),
                Some(message) => {
                    say(message);
                    wants_table = true;
                }
            }
        }
        let table = || {
            let profile: Profile = self.profile();
            (!profile.rows.is_empty()).then(|| output::short_table(&profile))
        };
        if wants_table {
            match hazard(&|| drop(table()), NO_ROOM_FOR_TABLE) {
                None => say(&table().unwrap_or_default()),
                Some(message) => say(message),
            }
        }
    }
}

fn say(text: &str) {
    let _ = Stream::Err.write(text.as_bytes());
}

impl Startup {
    /// A forked child writes only the files that have its own id in their names.
    pub(super) fn own_destinations(&self) -> impl Iterator<Item = &Destination> {
        self.destinations.iter().filter(|destination| {
            descriptors::generation() == 0
                || destination
                    .file()
                    .is_some_and(|name| pattern::has_field(name, 'p'))
        })
    }
}

pub(super) fn start_thread_if_wanted(startup: &'static Startup) {
    if (!startup.reports_on_signals && startup.interval.is_none())
        || startup.own_destinations().next().is_none()
    {
        return;
    }
    match own_thread::start(|| watch(startup)) {
        Ok(()) if startup.reports_on_signals => signal::catch_termination(this_thread::is_busy),
        Ok(()) => {}
        Err(error) => notice(&format!(
            "there will be a report only at exit: no thread could be started: {error}"
        )),
    }
}

/// Returns once the program has no thread of its own left. The C library then calls `exit`.
fn watch(startup: &Startup) {
    this_thread::install(|| None);
    let Some(session) = Generation::current().session.wait() else {
        return;
    };
    let interval: Duration = startup.interval.unwrap_or(Duration::MAX);
    let mut last = Instant::now();
    while !own_thread::is_program_gone() {
        let timeout: Duration = interval.saturating_sub(last.elapsed());
        if let Some(signal) = signal::wait(timeout.min(LAST_THREAD_CHECK)) {
            session.report(Occasion::End);
            signal::pass_on(signal);
            // The process has outlived the signal, so that report was not its last.
            session.turns.has_ended.store(false, SeqCst);
        } else if last.elapsed() >= interval {
            session.report(Occasion::Interval);
            last = Instant::now();
        }
    }
}
