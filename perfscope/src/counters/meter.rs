//! Charges a thread's counts to ledgers, one interval at a time. This half needs no system call.

use std::sync::Arc;

use super::ledger::{Amounts, Ledger};
use super::lone_group::Sample;
use super::refresh::{Charges, Readings};
use super::registers::{Lapped, Registers};
use super::thread::ThreadCounters;
use crate::plan::{Plan, slot};
use crate::sys::clock::{self, Clock};
use crate::sys::page::{Glimpse, PageView};

/// Where counts were made, as far as that is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Location {
    /// CPUs are not told apart.
    Anywhere,
    Cpu(u32),
    /// The thread may have moved, and had no counters for each CPU to show how.
    Unknown,
}

/// Which way a region's edge is crossed. Counters are read in opposite orders at the two.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Edge {
    Entry,
    Exit,
}

impl Edge {
    #[inline(always)]
    fn slot(self) -> usize {
        match self {
            Edge::Entry => slot::ENTRIES,
            Edge::Exit => slot::EXITS,
        }
    }
}

/// An interval that could not be charged in full without asking the kernel.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stale(pub(super) Lapped);

/// The software group's page, and what it showed just before the last reading.
///
/// The lock grows when the thread is scheduled back in, and the head at each page fault. While
/// both stand still so do faults, switches and migrations, and CPU time advances with the clock.
#[derive(Debug)]
#[repr(C)]
pub(super) struct Signal {
    pub(super) page: PageView,
    pub(super) head: u64,
    pub(super) lock: u32,
}

impl Signal {
    pub(super) fn read(page: PageView) -> Signal {
        Signal {
            page,
            lock: page.lock(),
            head: page.head(),
        }
    }

    /// For a thread that must ask the kernel every time.
    pub(super) fn always_moved() -> Signal {
        Signal {
            page: PageView::blank(),
            lock: 1,
            head: 1,
        }
    }

    #[inline(always)]
    pub(super) fn has_faulted(&self) -> bool {
        self.page.head() != self.head
    }

    #[inline(always)]
    pub(super) fn has_moved(&self) -> bool {
        u64::from(self.page.lock() ^ self.lock) | (self.page.head() ^ self.head) != 0
    }
}

/// One thread's counters, and how far they have been charged.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Meter {
    pub(super) signal: Signal,
    /// When the current interval began.
    pub(super) last_tick: u64,
    /// Takes the intervals that belong to the library itself. All its wall time is steady ticks.
    pub(super) unbilled: Ledger,
    pub(super) registers: Registers,
    pub(super) clock: Clock,
    pub(super) plan: &'static Plan,
    /// Owns the pages that `signal` and `registers` look at.
    pub(super) counters: Arc<ThreadCounters>,
    pub(super) location: Location,
    pub(super) readings: Readings,
    pub(super) charges: Charges,
    /// Everything that refreshes have billed, and that registers have up to the last refresh.
    pub(super) billed: Amounts,
    /// Whether [`Meter::restart_groups`] has any work.
    pub(super) restarts_groups: bool,
    pub(super) late_sample: Option<Sample>,
}

impl Meter {
    /// Starts the first interval. `counters` must be the calling thread's.
    pub(crate) fn new(
        plan: &'static Plan,
        clock: Clock,
        counters: Arc<ThreadCounters>,
        per_cpu: bool,
    ) -> Meter {
        let mut registers = Registers::default();
        registers.list.reserve(plan.slot_count);
        let mut meter = Meter {
            signal: Signal::always_moved(),
            last_tick: clock.now(),
            unbilled: Ledger::new(plan.slot_count),
            registers,
            clock,
            plan,
            location: if per_cpu {
                Location::Unknown
            } else {
                Location::Anywhere
            },
            readings: Readings::new(&counters, plan.compares_clocks()),
            charges: Charges::new(plan, &counters),
            counters,
            billed: Amounts::zero(plan.slot_count),
            restarts_groups: false,
            late_sample: None,
        };
        meter.refresh(Edge::Entry, Stale::default(), false);
        meter
    }

    /// Makes the next edge ask the kernel, which is the only way to learn that the events stopped.
    pub(crate) fn distrust_signal(&mut self) {
        self.signal = Signal::always_moved();
    }

    /// Whether [`Meter::quick_lap`] may be used.
    pub(crate) fn is_quick(&self) -> bool {
        self.has_signal() && self.clock.is_cpu_counter() && self.plan.groups.is_empty()
    }

    /// Has [`Meter::restart_groups`] keep the library's share of each region constant.
    pub(crate) fn keep_share_constant(&mut self) {
        self.restarts_groups =
            (self.plan.events.iter()).any(|event| event.is_repeatable && !event.parts.is_empty());
    }

    /// Whether the next lap can succeed at all. If not, every edge takes a refresh.
    pub(crate) fn can_lap(&self) -> bool {
        self.has_signal() && self.registers.are_complete
    }

    /// Numbers the ways of reading that cost differently, the cheapest first.
    pub(crate) fn way(&self) -> usize {
        let reads_groups: bool = !self.plan.groups.is_empty() && !self.uses_registers();
        2 * usize::from(!self.has_signal()) + usize::from(reads_groups)
    }

    fn uses_registers(&self) -> bool {
        self.registers.are_complete && !self.registers.list.is_empty()
    }

    pub(super) fn has_signal(&self) -> bool {
        let software = self.counters.anywhere.software.as_ref();
        software.is_some_and(|group| !group.pages.is_empty())
    }

    /// How the counters are being read, in words for the report.
    pub(crate) fn read_path(&self) -> String {
        let software: &str = match self.counters.coverage.has_software {
            true if self.has_signal() && !self.readings.must_be_exact => "mapped memory",
            true => "read()",
            false if self.plan.usage_events.is_empty() => "the clock alone",
            false => "getrusage()",
        };
        match self.plan.groups.is_empty() {
            true => software.to_owned(),
            false if self.uses_registers() => format!("{software}, and counter registers"),
            false => format!("{software}, and read() for each group"),
        }
    }

    /// [`Meter::lap`] for software events alone. The interval's ticks are returned for the caller
    /// to add with [`Meter::charge_steady`].
    #[inline(always)]
    pub(crate) fn quick_lap(&mut self) -> Option<u64> {
        // The clock comes first: a switch after the signal is checked belongs to the next interval.
        let now: u64 = clock::cpu_ticks();
        if self.signal.has_moved() {
            return None;
        }
        Some(now.wrapping_sub(std::mem::replace(&mut self.last_tick, now)))
    }

    #[inline(always)]
    pub(crate) fn charge_steady(ledger: &Ledger, ticks: u64) {
        ledger.steady_ticks.add(ticks);
    }

    /// Ends the interval and charges it to `ledger`, or to nobody. On an error the caller must
    /// go on to [`Meter::refresh`].
    #[inline(always)]
    pub(crate) fn lap(&mut self, ledger: Option<&Ledger>) -> Result<(), Stale> {
        self.lap_at(ledger, self.clock.now(), &[])
    }

    #[inline(always)]
    pub(super) fn lap_at(
        &mut self,
        ledger: Option<&Ledger>,
        now: u64,
        glimpses: &[Glimpse],
    ) -> Result<(), Stale> {
        let ledger: &Ledger = ledger.unwrap_or(&self.unbilled);
        let has_moved: bool = self.signal.has_moved();
        let lapped: Lapped = self.registers.lap(ledger, now, glimpses);
        if has_moved || !lapped.is_whole {
            return Err(Stale(lapped));
        }
        ledger.steady_ticks.add(now.wrapping_sub(self.last_tick));
        self.last_tick = now;
        Ok(())
    }

    /// Notes that `ledger` pays for the library's instructions on one side of an edge.
    #[inline(always)]
    pub(crate) fn note_edge(ledger: &Ledger, edge: Edge) {
        ledger.add_to(edge.slot(), 1);
    }

    /// When the current interval began, on a clock that stops while the library works.
    #[inline(always)]
    pub(crate) fn billed_time(&self) -> u64 {
        self.last_tick
            .wrapping_sub(self.unbilled.steady_ticks.get())
    }

    /// When the current interval began, on the clock that all threads share.
    pub(crate) fn last_tick(&self) -> u64 {
        self.last_tick
    }

    /// Where the current interval began.
    pub(crate) fn location(&self) -> Location {
        self.location
    }

    pub(crate) fn counters(&self) -> &Arc<ThreadCounters> {
        &self.counters
    }

    /// Everything billed up to the current interval, plus a constant: only differences mean much.
    pub(crate) fn totals(&self) -> Amounts {
        let mut totals: Amounts = self.billed.clone();
        totals.steady_ticks = self.billed_time().wrapping_sub(totals.other_ticks);
        totals.add_to(self.registers.ticks_slot, self.registers.ticks());
        for register in &self.registers.list {
            totals.add_to(
                register.slot,
                register.last_count().wrapping_sub(register.first_count),
            );
        }
        for slot in 0..totals.slots.len() {
            totals.add_to(slot, self.unbilled.slot(slot).wrapping_neg());
        }
        totals
    }
}
