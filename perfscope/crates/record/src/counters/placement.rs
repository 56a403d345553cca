//! Decides which CPU an interval's counts belong to.

use super::amounts::{Amounts, Gaps};
use super::source::{Interval, SoftwareSource, ThreadChange, UsageSource};
use super::thread::ThreadCounters;
use crate::plan::Plan;
use crate::sys::kernel;

/// Where counts were made, as far as that is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Location {
    /// CPUs are not told apart.
    Anywhere,
    Cpu(u32),
    /// The thread may have moved, and had no counters for each CPU to show how.
    Unknown,
}

/// Where the thread was just after the last reading.
#[derive(Debug)]
pub(super) struct Position {
    /// Known only if something depends on it.
    cpu: Option<u32>,
    pub(super) tells_cpus_apart: bool,
    /// On a hybrid, the CPU decides which groups are counting.
    needs_cpu: bool,
}

impl Position {
    pub(super) fn new(plan: &Plan, tells_cpus_apart: bool) -> Position {
        Position {
            cpu: None,
            tells_cpus_apart,
            needs_cpu: tells_cpus_apart || !plan.core_kinds.is_empty(),
        }
    }

    /// For another thread, which was last seen on `cpu`.
    pub(super) fn fixed(cpu: Option<u32>, tells_cpus_apart: bool) -> Position {
        Position {
            cpu,
            tells_cpus_apart,
            needs_cpu: false,
        }
    }

    pub(super) fn update(&mut self) {
        if self.needs_cpu {
            self.cpu = kernel::current_cpu();
        }
    }

    pub(super) fn cpu(&self) -> Option<u32> {
        self.cpu
    }

    pub(super) fn location(&self) -> Location {
        match self.tells_cpus_apart {
            true => self.cpu.map_or(Location::Unknown, Location::Cpu),
            false => Location::Anywhere,
        }
    }
}

/// What one interval came to, by location. It has room for all, so a reading never allocates.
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

    pub(super) fn clear(&mut self) {
        self.used = 0;
    }

    pub(super) fn list(&self) -> &[(Location, Amounts)] {
        &self.entries[..self.used]
    }

    pub(super) fn get(&self, location: Location) -> Option<&Amounts> {
        let entry = self.list().iter().find(|(at, _)| *at == location);
        entry.map(|(_, amounts)| amounts)
    }

    pub(super) fn at(&mut self, location: Location) -> &mut Amounts {
        let known: Option<usize> = self.list().iter().position(|(at, _)| *at == location);
        let index: usize = known.unwrap_or(self.used.min(self.entries.len() - 1));
        let (at, amounts) = &mut self.entries[index];
        if index == self.used {
            self.used += 1;
            *at = location;
            (amounts.running_ticks, amounts.switched_ticks) = (0, 0);
            amounts.gaps = Gaps::NONE;
            amounts.slots.fill(0);
        }
        amounts
    }
}

/// The readings that show where the thread has been, and the charges that they are turned into.
pub(super) struct Placement<'a> {
    pub(super) interval: &'a Interval<'a>,
    pub(super) software: &'a mut SoftwareSource,
    pub(super) usage: &'a UsageSource,
    /// Where the interval ended.
    pub(super) destination: Location,
    pub(super) charges: &'a mut Charges,
}

impl Placement<'_> {
    /// Charges wall time and the software events. Returns where the counts belong that come from a
    /// counter which follows the thread everywhere.
    pub(super) fn charge(mut self) -> Location {
        let interval: &Interval = self.interval;
        if interval.may_be_switched() {
            return self.charge_after_switch();
        }
        let amounts: &mut Amounts = self.charges.at(interval.origin);
        amounts.running_ticks = interval.wall_ticks;
        match interval.change {
            ThreadChange::OnlyFaults(faults) => {
                self.software.charge_faults(faults, interval, amounts)
            }
            _ => self.usage.charge(interval, amounts),
        }
        interval.origin
    }

    fn charge_after_switch(&mut self) -> Location {
        let Interval {
            counters, origin, ..
        } = *self.interval;
        let is_counted_at = |location: Location| counters.availability.has_groups_at(location);
        let has_own_counters: bool =
            counters.is_per_cpu() && is_counted_at(origin) && is_counted_at(self.destination);
        let never_left_origin = || {
            let group = (self.interval.origin_set()).and_then(|set| set.software.as_ref());
            group.is_some_and(|group| self.software.time_stopped(group) == 0)
        };
        let stayed: bool = origin == Location::Anywhere
            || self.usage.switches() == 0
            || self.software.migrations(self.interval) == Some(0)
            || (has_own_counters && never_left_origin());
        let location: Location = if stayed { origin } else { Location::Unknown };

        let mut waiting_ticks: u64 = self.interval.wall_ticks;
        if has_own_counters {
            waiting_ticks = self.charge_each_cpu();
        } else if let Some(group) = &counters.anywhere.software {
            (self.software).charge(group, true, self.interval, self.charges.at(location));
        }
        self.usage.charge(self.interval, self.charges.at(location));
        match self.usage.switches() {
            // A switch is counted on the CPU that is left, so a single one was on the origin.
            1 => self.charge_switches(1, origin),
            switches if !stayed && self.software.arrivals().sum::<u64>() == switches => {
                self.charge_departures();
            }
            switches => self.charge_switches(switches, location),
        }
        let left: Location = if self.usage.switches() == 1 {
            origin
        } else {
            location
        };
        (self.usage).charge_kinds_of_switches(self.interval, self.charges.at(left));
        self.charges.at(self.destination).switched_ticks += waiting_ticks;
        location
    }

    /// Gives each CPU its own software counts, and as much wall time as it has CPU time. Returns
    /// the wall time that is left.
    fn charge_each_cpu(&mut self) -> u64 {
        let interval: &Interval = self.interval;
        let mut wall_ticks: u64 = interval.wall_ticks;
        for set in &interval.counters.per_cpu {
            if let (Some(cpu), Some(group)) = (set.cpu, &set.software)
                && self.software.time_running(group) > 0
            {
                let is_origin: bool = Location::Cpu(cpu) == interval.origin;
                let amounts: &mut Amounts = self.charges.at(Location::Cpu(cpu));
                let cpu_ns: u64 = self.software.charge(group, is_origin, interval, amounts);
                let ticks: u64 = interval.clock.to_ticks(cpu_ns).min(wall_ticks);
                amounts.switched_ticks += ticks;
                wall_ticks -= ticks;
            }
        }
        wall_ticks
    }

    fn charge_switches(&mut self, switches: u64, location: Location) {
        (self.usage).charge_switches(switches, self.interval, self.charges.at(location));
    }

    /// Charges each switch to the CPU that was left. Every stay on a CPU ends in one, but the last.
    fn charge_departures(&mut self) {
        let interval: &Interval = self.interval;
        for (set, arrivals) in (interval.counters.per_cpu.iter()).zip(self.software.arrivals()) {
            let at: Location = set.cpu.map_or(Location::Unknown, Location::Cpu);
            let stays: u64 = arrivals + u64::from(at == interval.origin);
            let departures: u64 = stays.saturating_sub(u64::from(at == self.destination));
            if departures > 0 {
                (self.usage).charge_switches(departures, interval, self.charges.at(at));
            }
        }
    }
}
