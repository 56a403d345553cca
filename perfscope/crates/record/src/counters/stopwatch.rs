//! Counts from a start to an end on one thread, with counters that are no part of the recording.

use std::io;
use std::sync::Arc;

use perfscope_profile::profile::Tally;

use super::amounts::{Amounts, SharedAmounts};
use super::availability::ReadFailure;
use super::meter::{Edge, Meter};
use super::placement::Location;
use super::tallies::Sums;
use super::thread::ThreadCounters;
use crate::plan::Plan;
use crate::sys::callgrind::Pause;
use crate::sys::clock::Clock;
use crate::sys::totals::{self, peak::PeakWatch};

pub struct Stopwatch {
    plan: &'static Plan,
    clock: Clock,
    meter: Meter,
    /// Holds the interval that has just ended, and is otherwise clear.
    interval: SharedAmounts,
    copy: Amounts,
    peak: Option<PeakWatch>,
}

impl Stopwatch {
    /// Opens counters for the calling thread. `cpus` are as for [`ThreadCounters::open`].
    pub fn open(plan: &'static Plan, clock: Clock, cpus: &[u32]) -> Stopwatch {
        let counters = Arc::new(ThreadCounters::open(plan, cpus, false));
        if plan.peak_slots.is_some() {
            totals::request_detail();
        }
        Stopwatch {
            plan,
            clock,
            meter: Meter::new(plan, clock, counters, false),
            interval: SharedAmounts::new(plan.slot_count),
            copy: Amounts::zero(plan.slot_count),
            peak: None,
        }
    }

    /// Why it has fewer counters than were planned.
    pub fn shortfall(&self) -> Option<&io::Error> {
        self.meter.counters().shortfall.as_ref()
    }

    /// Why its counters have stopped, if they have.
    pub fn failure(&self) -> Option<ReadFailure> {
        self.meter.counters().availability.failure()
    }

    #[inline(always)]
    pub fn start(&mut self) {
        let _pause: Option<Pause> = Pause::begin();
        if self.plan.peak_slots.is_some() {
            self.peak = None;
            self.peak = Some(PeakWatch::start());
        }
        self.meter.end_interval(Edge::Entry, None, |_| false);
    }

    #[inline(always)]
    pub fn end(&mut self) -> &Amounts {
        let _pause: Option<Pause> = Pause::begin();
        let interval: &SharedAmounts = &self.interval;
        (self.meter).end_interval(Edge::Exit, Some(interval), |delivery| {
            (delivery.charges.iter()).for_each(|(_, amounts)| interval.charge(amounts));
            false
        });
        interval.copy_to(&mut self.copy);
        interval.write(|| interval.clear());
        self.copy.set_peak(self.plan, self.peak.take());
        &self.copy
    }

    /// Asks the kernel, since events that were stopped look like a thread at rest.
    pub fn check_still_counting(&mut self) {
        self.meter.require_reading();
        self.start();
        self.peak = None;
    }

    /// Each event's scaled count in `amounts`, with the library's own share still in it.
    pub fn tallies(&self, amounts: &Amounts) -> Vec<Option<Tally>> {
        let sums = Sums::new(amounts, self.plan, self.clock);
        let availability = &self.meter.counters().availability;
        (self.plan.events.iter())
            .map(|event| sums.tally(self.plan, event, availability, Location::Anywhere))
            .collect()
    }
}
