//! Where counts come from.
//!
//! A source keeps its own previous reading, and offers three things:
//!
//! 1. a check, cheap enough for every edge, of whether its counts can have changed;
//! 2. `read`, which asks the kernel;
//! 3. `charge`, which adds what it has read since the last charge to the interval's amounts.
//!
//! Reading and charging are separate steps because the readings of all sources together decide on
//! which CPU a count belongs. A new source is a file here, a field of `Sources`, and a variant of
//! [`crate::plan::Source`]. Whatever the program itself adds up needs only a field of
//! [`crate::sys::totals`].

mod groups;
mod lone_group;
mod multiplexing;
mod readings;
mod registers;
mod simulator;
mod software;
mod totals;
mod usage;
mod waits;

pub(super) use groups::GroupSource;
pub(super) use lone_group::LateExit;
pub(super) use registers::Progress;
pub(super) use simulator::SimulatorSource;
pub(super) use software::SoftwareSource;
pub(super) use totals::TotalsSource;
pub(super) use usage::UsageSource;
pub(super) use waits::WaitSource;

use super::placement::Location;
use super::thread::{CounterSet, RemoteReading, ThreadCounters};
use crate::plan::Plan;
use crate::sys::clock::Clock;

/// What the sources know of an interval that is being ended by a reading.
pub(super) struct Interval<'a> {
    pub(super) plan: &'static Plan,
    pub(super) counters: &'a ThreadCounters,
    pub(super) clock: Clock,
    /// Answers in the kernel's place, when the interval ended at a reset on another thread.
    pub(super) remote: Option<&'a RemoteReading>,
    /// Where the interval began.
    pub(super) origin: Location,
    /// The CPU on which it began, if anything depends on that.
    pub(super) origin_cpu: Option<u32>,
    /// Known once the software events have been read.
    pub(super) wall_ticks: u64,
    /// How long the thread had been running, since the kernel's clocks were last read, when the
    /// interval began. That much of their advance belongs to earlier intervals.
    pub(super) earlier_ticks: u64,
    /// False if the thread may have been switched out in `earlier_ticks` after all.
    pub(super) earlier_are_certain: bool,
    /// The part of `wall_ticks` that the groups have been charged from their registers already.
    pub(super) register_ticks: u64,
    pub(super) change: ThreadChange,
    /// If false, only the origin's own counters are read. True does not prove that the thread
    /// moved.
    pub(super) reads_every_cpu: bool,
    /// The clocks must be the kernel's own at every edge, with no estimate and no limit.
    pub(super) needs_exact_clocks: bool,
}

/// What happened to the thread in an interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ThreadChange {
    /// It ran throughout, and the ring shows this many page faults. The kernel was not asked.
    OnlyFaults(u64),
    /// It ran throughout, as its resource usage shows.
    NotSwitched,
    /// It may have been switched out.
    MaybeSwitched,
}

impl Interval<'_> {
    /// The counters of the CPU on which the interval began, if that has its own.
    pub(super) fn origin_set(&self) -> Option<&CounterSet> {
        let mut sets = self.counters.per_cpu.iter();
        sets.find(|set| set.cpu == self.origin_cpu)
    }

    pub(super) fn may_be_switched(&self) -> bool {
        self.change == ThreadChange::MaybeSwitched
    }

    /// The part of a kernel clock's advance, `ns`, that falls in this interval.
    ///
    /// The earlier intervals took their CPU time from the CPU's clock, and are all on the origin.
    /// The two clocks drift a little, so the rest is kept from being negative, and from being more
    /// than the interval's wall time.
    pub(super) fn own_share(&self, ns: u64, counts_on_origin: bool) -> u64 {
        if self.needs_exact_clocks {
            return ns;
        }
        let earlier_ns: u64 = self.clock.to_ns(self.earlier_ticks) * u64::from(counts_on_origin);
        ns.saturating_sub(earlier_ns)
            .min(self.clock.to_ns(self.wall_ticks))
    }
}
