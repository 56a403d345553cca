//! Delivers the report: at exit, and if asked, at an interval and before a signal ends the process.

use std::time::{Duration, Instant};

use super::{Generation, Session, Startup, contain};
use crate::output::{Destination, deliver, notice};
use crate::profile::Profile;
use crate::record::this_thread;
use crate::sys::{descriptors, signal};

/// How long the final report waits for an earlier one, which may be stuck on a full pipe.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    Interval,
    End,
}

pub(super) extern "C" fn at_exit() {
    contain(|| {
        this_thread::unbilled(|| super::session().map(|session| session.report(Occasion::End)))
    });
}

impl Session {
    fn report(&self, occasion: Occasion) {
        let has_ended = self.has_ended.try_lock_for(LOCK_PATIENCE);
        let Some(mut has_ended) = has_ended.filter(|has_ended| !**has_ended) else {
            return;
        };
        *has_ended = occasion == Occasion::End;
        let mut destinations: Vec<Destination> = own_destinations(self.startup);
        if destinations.is_empty() {
            return;
        }
        let profile: Profile = self.profile();
        // A program that only calls `measure` has no table to show.
        if profile.rows.is_empty() {
            destinations.retain(|destination| *destination != Destination::Stderr);
        }
        deliver(&profile, &destinations);
    }
}

/// A forked child writes only the files that have its own id in their names.
fn own_destinations(startup: &Startup) -> Vec<Destination> {
    let is_own = |destination: &&Destination| {
        descriptors::generation() == 0
            || matches!(destination, Destination::File(name) if name.contains("%p"))
    };
    startup
        .destinations
        .iter()
        .filter(is_own)
        .cloned()
        .collect()
}

pub(super) fn start_thread_if_wanted(startup: &'static Startup) {
    if (!startup.reports_on_signals && startup.interval.is_none())
        || own_destinations(startup).is_empty()
    {
        return;
    }
    let thread = std::thread::Builder::new().name("perfscope".to_owned());
    match signal::with_signals_blocked(|| thread.spawn(|| watch(startup))) {
        Ok(_) if startup.reports_on_signals => signal::catch_termination(),
        Ok(_) => {}
        Err(error) => notice(&format!(
            "there will be a report only at exit: no thread could be started: {error}"
        )),
    }
}

fn watch(startup: &Startup) {
    this_thread::install(|| None);
    let report = |occasion: Occasion| {
        let session: Option<&Session> = Generation::current().session.wait().as_ref();
        contain(|| session.map(|session| session.report(occasion)));
    };
    let interval: Duration = startup.interval.unwrap_or(Duration::MAX);
    let mut last = Instant::now();
    loop {
        if let Some(signal) = signal::wait(interval.saturating_sub(last.elapsed())) {
            report(Occasion::End);
            return signal::terminate(signal);
        }
        if last.elapsed() >= interval {
            report(Occasion::Interval);
            last = Instant::now();
        }
    }
}
