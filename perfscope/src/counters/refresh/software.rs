//! Reads and charges the software events, and decides on which CPUs they happened.

use std::sync::atomic::Ordering;

use super::readings::Pair;
use super::{Change, Interval};
use crate::counters::group::{OpenGroup, word};
use crate::counters::meter::{Location, Meter, Signal};
use crate::counters::thread::CounterSet;
use crate::plan::{UsageField, slot};
use crate::sys::page::EMPTY_SAMPLE_BYTES;
use crate::sys::usage;

/// For how long a thread with no software group may take its CPU time from the cheap clock.
///
/// The thread's CPU clock leaves out time that a hypervisor took, and the cheap clock does not.
/// Whatever the two differ by comes off the interval in which the former is next read.
const LONGEST_ESTIMATE_NS: u64 = 80_000;

impl Interval<'_> {
    /// The counters of the CPU on which the interval began, if it has its own.
    pub(super) fn origin_set(&self) -> Option<&CounterSet> {
        self.counters
            .per_cpu
            .iter()
            .find(|set| set.cpu == self.origin)
    }

    fn origin_software(&self) -> Option<&OpenGroup> {
        self.origin_set()?.software.as_ref()
    }
}

impl Meter {
    pub(super) fn read_software(&mut self, interval: &mut Interval) {
        match &interval.counters.anywhere.software {
            Some(group) => self.read_software_group(group, interval),
            None if self.plan.usage_events.is_empty() => {}
            None => self.read_stand_ins(interval),
        }
        if interval.change == Change::Unknown {
            self.locate();
        }
    }

    fn read_software_group(&mut self, group: &OpenGroup, interval: &mut Interval) {
        // SAFETY: the meter holds the group that owns the page, never leaves its thread, and is
        // abandoned in a forked child.
        let page = group.pages.first().map(|page| unsafe { page.view() });
        let signal: Option<Signal> = page
            .filter(|_| !self.readings.must_be_exact && interval.mark.is_none())
            .map(Signal::read);
        let seen: Signal = std::mem::replace(&mut self.signal, Signal::always_moved());
        if let Some(signal) = signal {
            let faults: u64 = signal.head.wrapping_sub(seen.head) / EMPTY_SAMPLE_BYTES;
            let is_enough: bool = signal.page == seen.page
                && signal.lock == seen.lock
                && self.readings.head_matches
                && (faults == 0 || self.plan.software.leader_counts_all_faults);
            self.signal = signal;
            if is_enough {
                interval.change = Change::Faults(faults);
                return;
            }
        }

        let mut succeeded: bool = self.readings.read(group, interval.mark);
        if !interval.counters.per_cpu.is_empty() {
            let lock: Option<u32> = page.map(|page| page.lock());
            succeeded &= self.read_each_cpu(interval);
            self.readings.cpus_are_torn = page.map(|page| page.lock()) != lock;
        }
        if interval.counters.needs_usage {
            succeeded &= self.read_usage(interval);
            self.read_locks(interval);
        }
        self.readings.head_matches = self.signal.page.head() == self.signal.head;
        self.note_outcome(succeeded && !self.was_disabled(group, interval));
    }

    /// Whether the kernel has seen much less CPU time than was charged from the cheap clock.
    /// `prctl(PR_TASK_PERF_EVENTS_DISABLE)` stops the events, and moves no signal.
    fn was_disabled(&self, group: &OpenGroup, interval: &Interval) -> bool {
        const SLACK_NS: u64 = 1_000_000;
        let steady: u64 = self.last_tick.saturating_sub(self.readings.running_since);
        let running: u64 = self.readings.pending(group, word::RUNNING);
        !self.readings.is_first
            && self.last_tick > self.readings.resumed_at
            && interval.mark.is_none()
            && running + SLACK_NS < self.clock.to_ns(steady) / 10 * 9
    }

    /// An event bound to a CPU stays enabled elsewhere but runs only there, so its one reading shows
    /// whether the thread has been away.
    fn ran_throughout(&self, group: &OpenGroup) -> bool {
        self.readings.time_stopped(group) == 0
    }

    /// Reads the origin, and the other CPUs too unless they cannot have counted anything.
    fn read_each_cpu(&mut self, interval: &mut Interval) -> bool {
        let stayed: bool = interval
            .origin_software()
            .filter(|_| !self.readings.cpus_are_torn)
            .is_some_and(|group| {
                self.readings.read(group, interval.mark) && self.ran_throughout(group)
            });
        interval.reads_every_cpu = !stayed;
        let mut groups = interval
            .counters
            .per_cpu
            .iter()
            .filter_map(|set| set.software.as_ref());
        stayed || groups.all(|group| self.readings.read(group, interval.mark))
    }

    fn read_locks(&mut self, interval: &Interval) {
        for (set, lock) in interval
            .counters
            .per_cpu
            .iter()
            .zip(&mut self.readings.locks)
        {
            let page = set.software.as_ref().and_then(|group| group.pages.first());
            if let Some(page) = page.filter(|_| interval.mark.is_none()) {
                // SAFETY: the view ends here, on the thread that the event counts.
                lock.read = unsafe { page.view() }.lock();
            }
        }
    }

    fn read_stand_ins(&mut self, interval: &mut Interval) {
        let mut succeeded: bool = self.read_usage(interval);
        let estimated: u64 = self.clock.now().saturating_sub(self.readings.running_since);
        let is_recent: bool =
            self.clock.to_ns(estimated) < LONGEST_ESTIMATE_NS && !self.readings.is_to_be_repeated();
        if is_recent && self.switches() == 0 && !self.readings.is_first && interval.mark.is_none() {
            interval.change = Change::NotSwitched;
        } else {
            let id: u32 = interval.counters.thread_id;
            let cpu_ns = interval
                .mark
                .map_or_else(|| usage::thread_cpu_ns(id), |mark| mark.cpu_ns);
            succeeded &= cpu_ns.is_some();
            self.readings.cpu_ns.read = cpu_ns.unwrap_or(self.readings.cpu_ns.read);
        }
        self.note_outcome(succeeded);
    }

    fn read_usage(&mut self, interval: &Interval) -> bool {
        let usage = interval
            .mark
            .map_or_else(usage::of_this_thread, |mark| mark.usage);
        self.readings.usage.read = usage.unwrap_or(self.readings.usage.read);
        usage.is_some()
    }

    fn note_outcome(&self, succeeded: bool) {
        if !succeeded {
            self.counters
                .coverage
                .is_broken
                .store(true, Ordering::Relaxed);
        }
    }

    fn switches(&self) -> u64 {
        let usage = &self.readings.usage;
        usage
            .read
            .context_switches
            .saturating_sub(usage.charged.context_switches)
    }

    /// Returns where counts belong that come from a counter that follows the thread everywhere.
    pub(super) fn charge_software(&mut self, interval: &Interval) -> Location {
        let origin: Location = self.location;
        match interval.change {
            Change::Faults(faults) => self.charge_faults(interval, faults),
            Change::NotSwitched => self.charge_stand_ins(origin, Some(origin), 0),
            Change::Unknown => return self.charge_after_switch(interval),
        }
        self.charges.at(origin).steady_ticks = interval.wall_ticks;
        origin
    }

    fn charge_faults(&mut self, interval: &Interval, faults: u64) {
        if let Some(leader) = self.plan.software.members.first() {
            self.charges.at(self.location).add_to(leader.slot, faults);
        }
        let sets = [Some(&interval.counters.anywhere), interval.origin_set()];
        for group in sets.into_iter().filter_map(|set| set?.software.as_ref()) {
            self.readings
                .charged_more(group.offset + word::VALUES, faults);
        }
    }

    fn charge_after_switch(&mut self, interval: &Interval) -> Location {
        let counters = interval.counters;
        let origin: Location = self.location;
        let destination: Location = match origin {
            Location::Anywhere => origin,
            _ => self.readings.cpu.map_or(Location::Unknown, Location::Cpu),
        };
        let is_covered = |location: Location| counters.coverage.has_groups_at(location);
        let has_own_counters: bool =
            counters.is_per_cpu() && is_covered(origin) && is_covered(destination);
        let stayed: bool = origin == Location::Anywhere
            || self.switches() == 0
            || self.migrations(interval) == Some(0)
            || (has_own_counters
                && interval
                    .origin_software()
                    .is_some_and(|group| self.ran_throughout(group)));
        let location: Location = if stayed { origin } else { Location::Unknown };

        let mut wall_ticks: u64 = interval.wall_ticks;
        if has_own_counters {
            for set in &counters.per_cpu {
                let (Some(cpu), Some(group)) = (set.cpu, &set.software) else {
                    continue;
                };
                if self.readings.pending(group, word::RUNNING) > 0 {
                    let at = Location::Cpu(cpu);
                    let cpu_ns: u64 = self.charge_members(group, at, at == origin, interval);
                    let ticks: u64 = self.clock.to_ticks(cpu_ns).min(wall_ticks);
                    self.charges.at(at).other_ticks += ticks;
                    wall_ticks -= ticks;
                }
            }
        } else if let Some(group) = &counters.anywhere.software {
            self.charge_members(group, location, true, interval);
        }
        // A switch is counted on the CPU that is left, so a single one was on the origin.
        let switch_location: Option<Location> = match self.switches() {
            1 => Some(origin),
            _ if !stayed && self.place_switches(interval, destination) => None,
            _ => Some(location),
        };
        self.readings
            .locks
            .iter_mut()
            .for_each(|lock| lock.charged = lock.read);
        let cpu_ns = self.readings.cpu_ns;
        let cpu_ns: u64 =
            self.in_interval(cpu_ns.read.saturating_sub(cpu_ns.charged), true, interval);
        self.charge_stand_ins(location, switch_location, cpu_ns);
        self.charges.at(destination).other_ticks += wall_ticks;

        self.readings.cpu_ns.charged = self.readings.cpu_ns.read;
        counters
            .anywhere
            .software
            .iter()
            .for_each(|group| self.readings.settle(group));
        location
    }

    /// Charges each switch to the CPU that was left, if the CPUs' pages account for all of them.
    fn place_switches(&mut self, interval: &Interval, destination: Location) -> bool {
        // The kernel moves the lock before and after it writes the page.
        let arrivals = |lock: &Pair<u32>| u64::from(lock.read.wrapping_sub(lock.charged) / 2);
        if self.readings.locks.iter().map(arrivals).sum::<u64>() != self.switches() {
            return false;
        }
        let stand_ins = self.plan.usage_events.iter();
        for event in stand_ins
            .filter(|event| event.is_only_source && event.field == UsageField::ContextSwitches)
        {
            for (set, lock) in interval.counters.per_cpu.iter().zip(&self.readings.locks) {
                let at: Location = set.cpu.map_or(Location::Unknown, Location::Cpu);
                let stays: u64 = arrivals(lock) + u64::from(at == self.location);
                let departures: u64 = stays.saturating_sub(u64::from(at == destination));
                if departures > 0 {
                    self.charges.at(at).add_to(event.slot, departures);
                }
            }
        }
        true
    }

    /// Takes every CPU's software readings as charged. The groups need them until then.
    pub(super) fn settle_each_cpu(&mut self, interval: &Interval) {
        let groups = interval
            .counters
            .per_cpu
            .iter()
            .filter_map(|set| set.software.as_ref());
        groups.for_each(|group| self.readings.settle(group));
    }

    fn migrations(&self, interval: &Interval) -> Option<u64> {
        let software = &self.plan.software;
        let slot: usize = software.migrations?;
        let index: usize = software
            .members
            .iter()
            .position(|member| member.slot == slot)?;
        let group: &OpenGroup = interval.counters.anywhere.software.as_ref()?;
        Some(self.readings.pending(group, word::VALUES + index))
    }

    /// Returns the CPU time that it charged.
    fn charge_members(
        &mut self,
        group: &OpenGroup,
        location: Location,
        ran_steadily: bool,
        interval: &Interval,
    ) -> u64 {
        for (index, member) in self.plan.software.members.iter().enumerate() {
            let mut amount: u64 = self.readings.pending(group, word::VALUES + index);
            if member.is_clock {
                amount = self.in_interval(amount, ran_steadily, interval);
            }
            self.charges.at(location).add_to(member.slot, amount);
        }
        let running: u64 = self.readings.pending(group, word::RUNNING);
        let cpu_ns: u64 = self.in_interval(running, ran_steadily, interval);
        self.charges.at(location).add_to(slot::CPU_TIME, cpu_ns);
        cpu_ns
    }

    /// There is no `switch_location` if the switches have been charged already.
    fn charge_stand_ins(
        &mut self,
        location: Location,
        switch_location: Option<Location>,
        cpu_ns: u64,
    ) {
        let has_software: bool = self.counters.coverage.has_software;
        let usage = self.readings.usage;
        if !has_software {
            self.charges.at(location).add_to(slot::CPU_TIME, cpu_ns);
        }
        for event in &self.plan.usage_events {
            let figure: UsageField = event.field;
            let amount = figure
                .of(usage.read, cpu_ns)
                .saturating_sub(figure.of(usage.charged, 0));
            let at = if figure == UsageField::ContextSwitches {
                switch_location
            } else {
                Some(location)
            };
            if let Some(at) = at.filter(|_| event.is_only_source || !has_software) {
                self.charges.at(at).add_to(event.slot, amount);
            }
        }
        self.readings.usage.charged = usage.read;
    }

    /// The part of a kernel clock's advance that falls in this interval.
    ///
    /// What went before was charged from the cheap clock, on the CPU where the thread
    /// `ran_steadily`. The two clocks drift a little, so the rest is kept from being negative, and
    /// from being more than the interval's wall time.
    pub(super) fn in_interval(&self, ns: u64, ran_steadily: bool, interval: &Interval) -> u64 {
        if self.readings.must_be_exact {
            return ns;
        }
        let earlier: u64 = self.last_tick.saturating_sub(self.readings.running_since);
        let earlier_ns: u64 = self.clock.to_ns(earlier) * u64::from(ran_steadily);
        ns.saturating_sub(earlier_ns)
            .min(self.clock.to_ns(interval.wall_ticks))
    }
}
