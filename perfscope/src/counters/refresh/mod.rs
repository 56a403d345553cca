//! Charges an interval in which something changed. This half of the meter asks the kernel.

mod groups;
mod readings;
mod software;

use std::sync::Arc;

use super::ledger::Amounts;
use super::meter::{Edge, Location, Meter, Stale};
use super::thread::{Mark, ThreadCounters};
use crate::plan::Plan;
use crate::sys::kernel;
use crate::sys::process::SavedErrno;

pub(super) use readings::Readings;

/// The most time that a reading may leave in doubt: whether the kernel's clocks have counted it.
const SLOW_READING_NS: u64 = 20_000;

/// What the last refresh found, by location. It has room for all, so a refresh never allocates.
#[derive(Debug)]
pub(super) struct Charges {
    entries: Vec<(Location, Amounts)>,
    used: usize,
}

impl Charges {
    pub(super) fn new(plan: &Plan, counters: &ThreadCounters) -> Charges {
        // Beside the CPUs with counters: where the interval began, where it ended, and unknown.
        let locations: usize = counters.per_cpu.len() + 3;
        let mut blank = Amounts::zero(plan.slot_count);
        // Written out, so that no page of it is first touched inside a region.
        blank.slots.fill(std::hint::black_box(1));
        Charges {
            entries: vec![(Location::Unknown, blank); locations],
            used: 0,
        }
    }

    fn at(&mut self, location: Location) -> &mut Amounts {
        let known = self.entries[..self.used]
            .iter()
            .position(|(at, _)| *at == location);
        let index: usize = known.unwrap_or(self.used.min(self.entries.len() - 1));
        let (at, amounts) = &mut self.entries[index];
        if index == self.used {
            self.used += 1;
            *at = location;
            (amounts.steady_ticks, amounts.other_ticks) = (0, 0);
            amounts.slots.fill(0);
        }
        amounts
    }

    fn list(&self) -> &[(Location, Amounts)] {
        &self.entries[..self.used]
    }
}

/// The facts of one refresh.
struct Interval<'a> {
    counters: &'a ThreadCounters,
    /// Stands in for the kernel, when the interval ended at a reset on another thread.
    mark: Option<&'a Mark>,
    /// The CPU on which it began.
    origin: Option<u32>,
    wall_ticks: u64,
    change: Change,
    /// Otherwise only the origin's own counters are read. It does not follow that the thread moved.
    reads_every_cpu: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Change {
    /// The thread ran throughout, and the signal showed this many faults.
    Faults(u64),
    /// The thread ran throughout, and its counters were read.
    NotSwitched,
    /// The thread may have been switched out.
    Unknown,
}

impl Meter {
    /// Ends the interval that [`Meter::lap`] could not, and leaves its cost in [`Meter::charges`],
    /// or with nobody if it is not `billed`.
    ///
    /// Software events are read first on entry and last on exit, so that they enclose the groups.
    #[inline(never)]
    pub(crate) fn refresh(&mut self, edge: Edge, stale: Stale, billed: bool) {
        self.refresh_from(None, edge, stale, billed);
    }

    /// Ends the interval at a reading that another thread took, unless that is older.
    pub(crate) fn refresh_at(&mut self, mark: &Mark, billed: bool) {
        if mark.tick > self.last_tick {
            self.refresh_from(Some(mark), Edge::Entry, Stale::default(), billed);
        }
    }

    /// Starts the groups that need `read()` afresh, as the last step of an entry.
    ///
    /// What a refresh does after its own reading varies, and so could not be subtracted.
    #[inline(always)]
    pub(crate) fn restart_groups(&mut self) {
        if self.restarts_groups && !self.registers.are_complete {
            self.read_and_discard_groups();
        }
    }

    #[inline(never)]
    fn read_and_discard_groups(&mut self) {
        let _errno = SavedErrno::save();
        let own = self
            .counters
            .per_cpu
            .iter()
            .find(|set| set.cpu == self.readings.cpu);
        for (_, group) in own
            .into_iter()
            .chain([&self.counters.anywhere])
            .flat_map(|set| &set.groups)
        {
            self.readings.read(group, None);
            self.readings.settle(group);
        }
    }

    pub(crate) fn charges(&self) -> &[(Location, Amounts)] {
        self.charges.list()
    }

    fn refresh_from(&mut self, mark: Option<&Mark>, edge: Edge, stale: Stale, billed: bool) {
        let counters: Arc<ThreadCounters> = Arc::clone(&self.counters);
        let mut interval = Interval {
            counters: &counters,
            mark,
            origin: self.readings.cpu,
            wall_ticks: 0,
            change: Change::Unknown,
            reads_every_cpu: false,
        };
        let reads_groups_first: bool = edge == Edge::Exit && !stale.0.is_whole;
        if reads_groups_first {
            self.read_groups(&interval, edge, |at_origin| at_origin);
        }
        let before: u64 = mark.map_or_else(|| self.clock.now(), |mark| mark.tick);
        self.read_software(&mut interval);
        let after: u64 = mark.map_or_else(|| self.clock.now(), |mark| mark.tick);
        let reads_groups: bool = !stale.0.is_whole || interval.change == Change::Unknown;
        if reads_groups {
            let may_have_moved: bool = interval.change == Change::Unknown;
            self.read_groups(&interval, edge, |at_origin| match at_origin {
                true => !reads_groups_first,
                false => may_have_moved,
            });
        }

        // Groups that are read at every edge count the reading too, so the wall time keeps it.
        let keeps_reading_time: bool = !self.registers.are_complete && !self.plan.groups.is_empty();
        // Steady time ends before the signal was seen, since a switch may have come just after.
        let may_be_switched: bool = interval.change == Change::Unknown;
        let end: u64 = if keeps_reading_time && edge == Edge::Exit && may_be_switched {
            after
        } else {
            before
        };
        interval.wall_ticks = end.saturating_sub(self.last_tick);
        self.charges.used = 0;
        let location: Location = self.charge_software(&interval);
        if reads_groups {
            self.charge_groups(&interval, location, stale.0.counts);
            self.follow_registers(&interval);
        }
        if self.location != Location::Anywhere {
            self.location = self.readings.cpu.map_or(Location::Unknown, Location::Cpu);
        }

        let mut billed_ticks: u64 = 0;
        self.charges.used *= usize::from(billed);
        for (_, amounts) in self.charges.list() {
            self.billed.add(amounts);
            billed_ticks += amounts.steady_ticks + amounts.other_ticks;
        }
        let resume: u64 = if keeps_reading_time || mark.is_some() {
            end
        } else {
            self.clock.now()
        };
        let elapsed: u64 = resume.wrapping_sub(self.last_tick);
        self.unbilled
            .steady_ticks
            .add(elapsed.wrapping_sub(billed_ticks));
        self.last_tick = resume;
        self.readings
            .note_resumption(interval.change, resume.max(after));
        // The kernel's clocks have run on since they were read, and that time is nobody's.
        if may_be_switched && !self.signal.has_moved() {
            self.readings.running_since = after;
        }
        // The laps for a lone group rely on its registers to show a switch, and those may have
        // been taken up after one.
        if self.signal.has_moved() && !self.signal.has_faulted() {
            self.distrust_signal();
        }
        let unsure_until: u64 = match interval.change {
            Change::Faults(_) => before,
            Change::NotSwitched => resume,
            Change::Unknown => self.readings.running_since,
        };
        self.repeat_if_slow(unsure_until.saturating_sub(before));
    }

    /// A hypervisor may pause the thread in a reading. If that was after the kernel's clocks were
    /// read, the next interval with a switch would be charged for it, in whatever region. Another
    /// reading puts it behind.
    fn repeat_if_slow(&mut self, ticks: u64) {
        let readings: &mut Readings = &mut self.readings;
        let is_slow: bool = !readings.must_be_exact && self.clock.to_ns(ticks) > SLOW_READING_NS;
        readings.slow_in_a_row = if is_slow {
            readings.slow_in_a_row.saturating_add(1)
        } else {
            0
        };
        if readings.is_to_be_repeated() {
            self.distrust_signal();
        }
    }

    /// Whether a lap should follow the last refresh at once, to keep its work out of the next interval.
    pub(crate) fn wants_lap(&self) -> bool {
        self.can_lap() || self.readings.is_to_be_repeated()
    }

    /// Notes where the thread is, if anything depends on that.
    fn locate(&mut self) {
        if self.location != Location::Anywhere || !self.plan.core_kinds.is_empty() {
            self.readings.cpu = kernel::current_cpu();
        }
    }
}
