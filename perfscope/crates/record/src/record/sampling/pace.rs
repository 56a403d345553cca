//! Shortens a clock's period for new threads while those are short-lived.
//!
//! A thread's first sample comes a whole period after its start, so its first half period is never
//! seen, and a thread that lives for less than a period has no sample at all. The kernel gives no way
//! to start it part of the way through. But a new thread takes the period that is set at the time.

use super::plan::SampleMethod;
use crate::sys::perf::Rate;
use crate::sys::sampling::record::{Record, now};

/// The share of the CPU time that may go unseen at the starts of threads.
const UNSEEN_SHARE: f64 = 0.02;

/// In ns. In a virtual machine, taking one sample can cost a tenth of this.
const SHORTEST_PERIOD: u64 = 100_000;

/// A ring must hold the samples of this long, in ns.
const RING_SPAN: u64 = 5_000_000;

/// Only the threads of about this much CPU time are remembered, in ns.
const MEMORY: f64 = 200e6;

/// The period is shortened only if this many threads have ended lately, because a long-lived thread
/// would keep a short period for good.
const FEWEST_ENDS: f64 = 8.0;

/// A change restarts the period of the threads that were there first, so it is not made more often, in ns.
const BETWEEN_CHANGES: u64 = 10_000_000;

pub(super) struct Pace {
    usual: u64,
    shortest: u64,
    period: u64,
    ends: f64,
    sampled_ns: f64,
    last_review: u64,
    random: fastrand::Rng,
}

impl Pace {
    /// `None` unless the event is a clock whose period the user has left open. A ring holds `capacity` samples.
    pub(super) fn new(method: &SampleMethod, capacity: u64) -> Option<Pace> {
        let Rate::Period(usual) = method.rate else {
            return None;
        };
        (method.is_clock && !method.has_given_period).then(|| Pace {
            usual,
            shortest: SHORTEST_PERIOD.max(RING_SPAN / capacity.max(1)),
            period: usual,
            ends: 0.0,
            sampled_ns: 0.0,
            last_review: now(),
            random: fastrand::Rng::with_seed(usual),
        })
    }

    pub(super) fn observe(&mut self, record: &Record) {
        match record {
            Record::Sample(sample) => self.sampled_ns += sample.weight as f64,
            // A script's many short commands say nothing of the program that it goes on to start.
            Record::Ended(thread) if thread.id != thread.process => self.ends += 1.0,
            _ => {}
        }
    }

    /// The period to set, if it is to change.
    pub(super) fn next_period(&mut self, now: u64) -> Option<u64> {
        (now >= self.last_review + BETWEEN_CHANGES).then_some(())?;
        let lifetime: f64 = self.sampled_ns / self.ends + self.period as f64 / 2.0;
        let wanted: u64 = ((2.0 * UNSEEN_SHARE * lifetime) as u64).max(self.shortest);
        let period: u64 = match self.ends >= FEWEST_ENDS && wanted < self.usual {
            // Threads that all do the same would otherwise all be sampled at the same points.
            true => self.random.u64(wanted * 2 / 3..wanted * 4 / 3),
            false => self.usual,
        };
        let kept: f64 =
            (MEMORY / (self.sampled_ns + self.ends * self.period as f64 / 2.0)).min(1.0);
        (self.ends, self.sampled_ns, self.last_review) =
            (self.ends * kept, self.sampled_ns * kept, now);
        (std::mem::replace(&mut self.period, period) != period).then_some(period)
    }
}
