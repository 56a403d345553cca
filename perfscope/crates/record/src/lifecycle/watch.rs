//! The thread that reports while the program runs: at an interval, and when a signal comes.

use std::time::{Duration, Instant};

use perfscope_profile::output::notice;

use super::reporter::Occasion;
use super::{Generation, Session, Startup};
use crate::record::this_thread;
use crate::sys::sampling::own_thread;
use crate::sys::termination::{self, Arrival, Relays, Reporter};
use crate::sys::{rehearsal, threads, usage};

/// The thread wakes after a quarter of the time so far, within these bounds. It then looks for new
/// handlers and whether the program's threads have all ended, and may write an autosave.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Autosaves take no more than one part in this many of one CPU.
const AUTOSAVE_SHARE: u32 = 50;

/// What is done about the signals that end a process.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Signals {
    Untouched,
    /// With no thread beforehand, and only where the program has no handler.
    OnDemand,
    Watched,
}

pub(super) fn begin(startup: &'static Startup) {
    if startup.destinations.is_empty() {
        return;
    }
    let wants_thread: bool = startup.signals == Signals::Watched || startup.interval.is_some();
    if wants_thread && let Err(error) = own_thread::start_reporter(watch) {
        return notice(&format!(
            "there will be a report only at exit: no thread could be started: {error}"
        ));
    }
    if startup.signals != Signals::Untouched {
        termination::catch(Reporter {
            needs_this_thread: this_thread::is_busy,
            on_demand: (!wants_thread).then_some(watch),
        });
    }
    // A signal may come before the thread has first run.
    cover_programs_handlers(startup);
}

/// Relays are needed only if the report goes to files. Under `perfscope run` there is a recent
/// autosave anyway.
fn cover_programs_handlers(startup: &Startup) -> Option<Relays> {
    let has_files: bool = startup.files().next().is_some() && !startup.is_under_run();
    (startup.signals == Signals::Watched && has_files).then(Relays::begin)?
}

/// Returns once the program has no thread of its own left. The C library then calls `exit`.
fn watch() {
    this_thread::install(|| None);
    let Some(session) = Generation::current().session.wait() else {
        return;
    };
    let startup: &Startup = session.startup;
    let interval: Duration = startup.interval.unwrap_or(Duration::MAX);
    // The simulator's counts must be the same in every run, and this thread shares the allocator.
    let keeps_autosaves: bool = startup.is_under_run() && !startup.setup.plan.is_simulated();
    let mut relays: Option<Relays> = cover_programs_handlers(startup);
    let start = Instant::now();
    let (mut last_report, mut next_autosave): (Instant, Instant) = (start, start);
    while !own_thread::is_program_gone() {
        let pause: Duration = (start.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        match termination::wait(pause.min(interval.saturating_sub(last_report.elapsed()))) {
            Some(arrival) => session.answer(arrival),
            None if last_report.elapsed() >= interval => {
                session.report(Occasion::Interval);
                last_report = Instant::now();
            }
            // Where memory is short each would be tried in a copy of the process, which adds faults.
            None if keeps_autosaves
                && Instant::now() >= next_autosave
                && !rehearsal::is_memory_short() =>
            {
                let cost: Duration = cpu_time_of(|| session.report(Occasion::Autosave));
                next_autosave = Instant::now() + cost * AUTOSAVE_SHARE;
            }
            None => {}
        }
        relays.iter_mut().for_each(Relays::cover_new_handlers);
        own_thread::note_own_usage();
    }
}

impl Session {
    fn answer(&self, arrival: Arrival) {
        self.report(match arrival {
            Arrival::Fatal(_) => Occasion::End,
            Arrival::Handled => Occasion::Autosave,
            // SIGKILL usually follows, so this is the last chance for a table too.
            Arrival::Dropped => Occasion::Interval,
        });
        termination::pass_on(arrival);
        if let Arrival::Fatal(_) = arrival {
            // The process has outlived the signal, so that report was not its last.
            self.turns.reopen();
        }
    }
}

fn cpu_time_of(work: impl FnOnce()) -> Duration {
    let now_ns = || usage::thread_cpu_ns(threads::thread_id()).unwrap_or(0);
    let start_ns: u64 = now_ns();
    work();
    Duration::from_nanos(now_ns().saturating_sub(start_ns))
}
