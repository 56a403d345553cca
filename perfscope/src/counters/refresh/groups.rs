//! Reads and charges the planned groups, with the times by which their counts are scaled.

use std::sync::atomic::Ordering;

use super::{Change, Interval};
use crate::counters::group::{OpenGroup, word};
use crate::counters::meter::{Edge, Location, Meter};
use crate::counters::thread::CounterSet;
use crate::plan::{Group, slot};

/// Two clocks that are read by separate system calls differ by about this much for no reason.
const READ_SKEW_NS: u64 = 50_000;

impl Meter {
    /// Reads the groups that `wanted` picks, by whether they count where the interval began.
    #[inline]
    pub(super) fn read_groups(
        &mut self,
        interval: &Interval,
        edge: Edge,
        wanted: impl Fn(bool) -> bool,
    ) {
        let sets = std::iter::once(&interval.counters.anywhere).chain(&interval.counters.per_cpu);
        for set in sets.filter(|set| {
            set.cpu.is_none() || set.cpu == interval.origin || interval.reads_every_cpu
        }) {
            let count: usize = set.groups.len();
            for step in 0..count {
                // Reversed on exit, so that each group lies wholly inside those read before it.
                let position = if edge == Edge::Entry {
                    step
                } else {
                    count - 1 - step
                };
                if let Some((index, group)) = set.groups.get(position)
                    && wanted(self.counts_on(set, *index, interval.origin))
                {
                    self.readings.read(group, interval.mark);
                }
            }
        }
    }

    fn counts_on(&self, set: &CounterSet, group: usize, cpu: Option<u32>) -> bool {
        match (
            set.cpu,
            self.plan
                .groups
                .get(group)
                .and_then(|group| group.core_kind),
        ) {
            (Some(_), _) => set.cpu == cpu,
            (None, None) => true,
            (None, Some(kind)) => self.kind_of(cpu).is_none_or(|here| here == kind),
        }
    }

    /// On a hybrid, `None` for a CPU that was offline when the plan was made.
    fn kind_of(&self, cpu: Option<u32>) -> Option<usize> {
        self.plan.core_kind_of(cpu?)
    }

    /// `lapped` registers have had their counts charged already, up to the true end of the interval.
    pub(super) fn charge_groups(&mut self, interval: &Interval, location: Location, lapped: usize) {
        for (index, register) in self.registers.list.iter().enumerate() {
            self.billed.add_to(
                register.slot,
                register.last_count().wrapping_sub(register.first_count),
            );
            self.readings
                .charged_up_to(register.word, register.last_count());
            if index < lapped {
                self.readings.settle_word(register.word);
            }
        }
        self.billed
            .add_to(self.registers.ticks_slot, self.registers.ticks());

        let sets =
            || std::iter::once(&interval.counters.anywhere).chain(&interval.counters.per_cpu);
        for set in sets() {
            for (index, group) in &set.groups {
                if let Some(planned) = self.plan.groups.get(*index) {
                    let at_origin: bool = self.counts_on(set, *index, interval.origin);
                    let time_there = self.time_there(interval, set, planned, at_origin, location);
                    let location: Location = set.cpu.map_or(location, Location::Cpu);
                    if time_there == Some(0) && self.readings.pending(group, word::RUNNING) == 0 {
                        continue;
                    }
                    if self.is_reading_usable(group) {
                        let missed: u64 =
                            self.time_missed(interval, set, planned, group, at_origin, time_there);
                        self.charge_group(planned, group, at_origin, missed, location);
                    } else {
                        self.charge_unread(planned, group, lapped, time_there, location);
                    }
                }
            }
        }
        sets()
            .flat_map(|set| &set.groups)
            .for_each(|(_, group)| self.readings.settle(group));
        self.settle_each_cpu(interval);
    }

    /// For a group bound to a CPU or a kind of core, the time that the thread spent there, unless
    /// that was all of it. The kernel's "enabled" runs on while the thread is elsewhere, and
    /// scaling by that would count the time there twice.
    fn time_there(
        &mut self,
        interval: &Interval,
        set: &CounterSet,
        planned: &Group,
        at_origin: bool,
        location: Location,
    ) -> Option<u64> {
        let stayed: Option<u64> = (!at_origin).then_some(0);
        match (set.cpu, planned.core_kind) {
            (None, None) => None,
            (None, Some(_))
                if interval.change != Change::Unknown
                    && self.kind_of(interval.origin).is_some() =>
            {
                stayed
            }
            (Some(_), _) if interval.change != Change::Unknown || !interval.reads_every_cpu => {
                stayed
            }
            (Some(_), _) => Some(self.time_on(set, interval)),
            (None, Some(kind)) => {
                let weights =
                    (0..self.plan.core_kinds.len()).map(|kind| self.weight(kind, interval));
                let (here, all): (u64, u64) = (self.weight(kind, interval), weights.sum());
                if all == 0 || (at_origin && here == all) {
                    return stayed;
                }
                let cpu_ns: u64 = self.cpu_ns(location);
                Some((u128::from(cpu_ns) * u128::from(here) / u128::from(all)) as u64)
            }
        }
    }

    /// The CPU time that this refresh has charged to `location`, and no lap to the groups.
    fn cpu_ns(&mut self, location: Location) -> u64 {
        let amounts = self.charges.at(location);
        let cpu_ns: u64 = amounts.slot(slot::CPU_TIME) + self.clock.to_ns(amounts.steady_ticks);
        cpu_ns.saturating_sub(self.lapped_in_interval())
    }

    /// The thread's time on one CPU that no lap has charged to the groups.
    fn time_on(&self, set: &CounterSet, interval: &Interval) -> u64 {
        let at_origin: bool = set.cpu == interval.origin;
        let running = |group: &OpenGroup| self.readings.pending(group, word::RUNNING);
        let running: u64 = set.software.as_ref().map_or(0, running);
        self.in_interval(running, at_origin, interval)
            .saturating_sub(self.lapped_in_interval() * u64::from(at_origin))
    }

    /// A lap that found the signal moved and the registers undisturbed has charged their times.
    fn lapped_in_interval(&self) -> u64 {
        let start: u64 = self.last_tick.max(self.registers.first_tick);
        (self.clock).to_ns(self.registers.last_tick.saturating_sub(start))
    }

    /// A figure in proportion to the thread's time on one kind of core: from the clocks on its
    /// CPUs, or else from its groups, which the plan expects to run whenever the thread is there.
    fn weight(&self, kind: usize, interval: &Interval) -> u64 {
        let counters = interval.counters;
        let is_of_kind = |cpu: Option<u32>| self.kind_of(cpu) == Some(kind);
        let is_unaccounted = |set: &CounterSet| {
            self.kind_of(set.cpu).is_none()
                && (set.cpu == interval.origin || self.time_on(set, interval) > 0)
        };
        if !counters.per_cpu.is_empty() && !counters.per_cpu.iter().any(is_unaccounted) {
            let sets = counters.per_cpu.iter().filter(|set| is_of_kind(set.cpu));
            return sets.map(|set| self.time_on(set, interval)).sum();
        }
        (counters.anywhere.groups.iter())
            .filter(|(index, _)| {
                self.plan
                    .groups
                    .get(*index)
                    .and_then(|group| group.core_kind)
                    == Some(kind)
            })
            .map(|(_, group)| self.running(group, is_of_kind(interval.origin)))
            .max()
            .unwrap_or(0)
    }

    /// A group's running time, less what laps have charged for it.
    fn running(&self, group: &OpenGroup, at_origin: bool) -> u64 {
        let lapped_ns: u64 = self.clock.to_ns(self.registers.ticks()) * u64::from(at_origin);
        self.readings
            .pending(group, word::RUNNING)
            .saturating_sub(lapped_ns)
    }

    /// Whether a CPU's group stood still for just as long as that CPU's software group did.
    ///
    /// A hypervisor may pause the thread between the readings of the two. On that CPU this sets
    /// their running times apart, and elsewhere their stopped times, but never both.
    fn stopped_only_elsewhere(&self, set: &CounterSet, group: &OpenGroup) -> bool {
        let stopped = |group: &OpenGroup| self.readings.time_stopped(group);
        set.cpu.is_some()
            && (set.software.as_ref())
                .is_some_and(|software| stopped(software).abs_diff(stopped(group)) < READ_SKEW_NS)
    }

    /// A pinned group that has lost its counters gives no reading at all. The first reading after
    /// a failure holds the counts of earlier intervals too, so it serves only as a new start.
    fn is_reading_usable(&self, group: &OpenGroup) -> bool {
        self.readings.succeeded(group) && self.readings.pending(group, word::SIZE) == 0
    }

    /// Charges the time for which a group with no usable reading should have been counting.
    fn charge_unread(
        &mut self,
        planned: &Group,
        group: &OpenGroup,
        lapped: usize,
        time_there: Option<u64>,
        location: Location,
    ) {
        let wanted: u64 = time_there.unwrap_or_else(|| self.cpu_ns(location)).max(1);
        let mut charged = self.registers.list.iter().take(lapped);
        let has_counts: bool = charged.any(|register| group.words().contains(&register.word));
        let amounts = self.charges.at(location);
        amounts.add_to(planned.enabled_slot, wanted);
        amounts.add_to(planned.running_slot, wanted * u64::from(has_counts));
    }

    /// The time for which a group should have been counting and was not.
    fn time_missed(
        &self,
        interval: &Interval,
        set: &CounterSet,
        planned: &Group,
        group: &OpenGroup,
        at_origin: bool,
        time_there: Option<u64>,
    ) -> u64 {
        let pending = |word: usize| self.readings.pending(group, word);
        // Only `prctl(PR_TASK_PERF_EVENTS_DISABLE)` stops this time, and it stops every event.
        let is_disabled = at_origin && interval.mark.is_none() && pending(word::ENABLED) == 0;
        match time_there {
            _ if is_disabled => {
                let wall_ns: u64 = self.clock.to_ns(interval.wall_ticks);
                // In less time, a coarse clock might not have moved either.
                if wall_ns > READ_SKEW_NS {
                    (self.counters.coverage.is_broken).store(true, Ordering::Relaxed);
                }
                wall_ns.max(1)
            }
            _ if !planned.takes_counters => 0,
            None => self.readings.time_stopped(group),
            Some(there) => {
                let running: u64 = self.running(group, at_origin);
                let steady: u64 = self.last_tick.saturating_sub(self.readings.running_since);
                let noise: u64 = READ_SKEW_NS + self.clock.to_ns(steady) / 1000;
                let is_noise: bool = pending(word::RUNNING) > 0
                    && (there < running + noise || self.stopped_only_elsewhere(set, group));
                if is_noise {
                    0
                } else {
                    there.saturating_sub(running)
                }
            }
        }
    }

    fn charge_group(
        &mut self,
        planned: &Group,
        group: &OpenGroup,
        at_origin: bool,
        missed: u64,
        location: Location,
    ) {
        let running: u64 = self.running(group, at_origin);
        let amounts = self.charges.at(location);
        amounts.add_to(planned.running_slot, running);
        amounts.add_to(planned.enabled_slot, running.saturating_add(missed));
        for (index, member) in planned.members.iter().enumerate() {
            amounts.add_to(
                member.slot,
                self.readings.pending(group, word::VALUES + index),
            );
        }
    }

    /// Takes up the registers of the groups that count where the thread now is, if all can be had.
    pub(super) fn follow_registers(&mut self, interval: &Interval) {
        let cpu: Option<u32> = self.readings.cpu;
        let core_kind: Option<usize> = self.kind_of(cpu);
        self.registers.list.clear();
        // Counts since a mark are still to be read, and would be lost by starting afresh.
        let mut are_complete: bool = interval.mark.is_none();
        for set in std::iter::once(&interval.counters.anywhere).chain(&interval.counters.per_cpu) {
            for (index, group) in &set.groups {
                let Some(planned) = self.plan.groups.get(*index) else {
                    continue;
                };
                if !are_complete || !self.counts_on(set, *index, cpu) {
                    continue;
                }
                are_complete = !group.pages.is_empty()
                    && self.readings.succeeded(group)
                    && (planned.core_kind.is_none() || core_kind.is_some());
                for (position, (member, page)) in
                    planned.members.iter().zip(&group.pages).enumerate()
                {
                    let word: usize = group.offset + word::VALUES + position;
                    // SAFETY: the meter holds the group that owns the page, never leaves its
                    // thread, and is abandoned in a forked child.
                    are_complete &=
                        self.registers
                            .follow(unsafe { page.view() }, member.slot, word);
                }
            }
        }
        if !are_complete {
            self.registers.list.clear();
        }
        self.registers.are_complete = are_complete;
        self.registers.ticks_slot = slot::REGISTER_TICKS + core_kind.unwrap_or(0);
        self.registers.first_tick = self.clock.now();
        self.registers.last_tick = self.registers.first_tick;
    }
}
