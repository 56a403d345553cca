//! The planned groups: hardware events, tracepoints, breakpoints, and whatever is grouped with them.
//!
//! Nothing announces a change in these, so they are read at every edge: from their
//! [registers](super::registers) where all of them allow it, and otherwise by `read()`.

use super::Interval;
use super::multiplexing::Times;
use super::readings::GroupReadings;
use super::registers::{Progress, Registers};
use super::software::SoftwareSource;
use crate::counters::amounts::Amounts;
use crate::counters::availability::ReadFailure;
use crate::counters::group::word;
use crate::counters::meter::Edge;
use crate::counters::placement::{Charges, Location};
use crate::counters::thread::ThreadCounters;
use crate::plan::{Plan, slot};
use crate::sys::clock::Clock;

#[derive(Debug)]
#[repr(C)]
pub(in crate::counters) struct GroupSource {
    pub(in crate::counters) registers: Registers,
    readings: GroupReadings,
}

impl GroupSource {
    pub(in crate::counters) fn new(plan: &Plan, counters: &ThreadCounters) -> GroupSource {
        let mut registers = Registers::default();
        // Taking up the registers must not allocate.
        (registers.list).reserve(plan.groups.iter().map(|group| group.members.len()).sum());
        registers.are_complete = counters.sets().all(|set| set.groups.is_empty());
        GroupSource {
            registers,
            readings: GroupReadings::new(counters),
        }
    }

    /// Reads the groups that `wanted` picks, by whether they count where the interval began.
    #[inline]
    pub(in crate::counters) fn read(
        &mut self,
        interval: &Interval,
        edge: Edge,
        wanted: impl Fn(bool) -> bool,
    ) {
        for set in interval.counters.sets().filter(|set| {
            set.cpu.is_none() || set.cpu == interval.origin_cpu || interval.reads_every_cpu
        }) {
            let count: usize = set.groups.len();
            for step in 0..count {
                // Reversed on exit, so that each group lies wholly inside those read before it.
                let position: usize = match edge {
                    Edge::Entry => step,
                    Edge::Exit => count - 1 - step,
                };
                if let Some((index, group)) = set.groups.get(position)
                    && wanted(set.counts_on(interval.plan, *index, interval.origin_cpu))
                {
                    self.readings.read(group, interval.remote);
                }
            }
        }
    }

    /// Reads the groups that count on `cpu`, and charges nobody.
    #[inline(never)]
    pub(in crate::counters) fn restart(&mut self, counters: &ThreadCounters, cpu: Option<u32>) {
        let own = counters.per_cpu.iter().find(|set| set.cpu == cpu);
        let sets = own.into_iter().chain([&counters.anywhere]);
        for (_, group) in sets.flat_map(|set| &set.groups) {
            self.readings.read(group, None);
            self.readings.clear_pending(group);
            self.readings.save_to(group, &counters.checkpoint);
        }
    }

    pub(in crate::counters) fn save(&self, counters: &ThreadCounters) {
        for (_, group) in counters.sets().flat_map(|set| &set.groups) {
            self.readings.save_to(group, &counters.checkpoint);
        }
    }

    /// Charges each group's counts and times. A group that follows the thread everywhere is charged
    /// at `location`.
    ///
    /// The registers that `progress` names have been charged up to the true end of the interval,
    /// which is a little before the reading.
    pub(in crate::counters) fn charge(
        &mut self,
        interval: &Interval,
        software: &SoftwareSource,
        progress: Progress,
        location: Location,
        charges: &mut Charges,
    ) -> Result<(), ReadFailure> {
        for (index, register) in self.registers.list.iter().enumerate() {
            (self.readings).note_charged_up_to(register.word, register.last.count());
            if index < progress.counts {
                self.readings.clear_pending_word(register.word);
            }
        }
        let times = Times {
            interval,
            software,
            readings: &self.readings,
            register_ns: interval.clock.to_ns(self.registers.ticks()),
            cpu_ns: cpu_ns(interval, charges.get(location)),
        };
        let mut outcome: Result<(), ReadFailure> = Ok(());
        for set in interval.counters.sets() {
            for (index, group) in &set.groups {
                let Some(planned) = interval.plan.groups.get(*index) else {
                    continue;
                };
                let at_origin: bool = set.counts_on(interval.plan, *index, interval.origin_cpu);
                let time_there: Option<u64> = times.time_there(set, planned, at_origin);
                if time_there == Some(0) && self.readings.pending(group, word::RUNNING) == 0 {
                    continue;
                }
                let amounts: &mut Amounts = charges.at(set.cpu.map_or(location, Location::Cpu));
                // A pinned group that has lost its counters gives no reading at all. The first
                // reading after that holds earlier intervals' counts too, so it is only a new start.
                if !self.readings.succeeded(group) || self.readings.pending(group, word::SIZE) > 0 {
                    let wanted: u64 = time_there.unwrap_or_else(|| cpu_ns(interval, Some(amounts)));
                    let mut charged = self.registers.list.iter().take(progress.counts);
                    let has_counts = charged.any(|register| group.words().contains(&register.word));
                    amounts.add_to(planned.enabled_slot, wanted.max(1));
                    amounts.add_to(planned.running_slot, wanted.max(1) * u64::from(has_counts));
                    continue;
                }
                let missed: u64 = if at_origin && times.is_disabled(group) {
                    outcome = outcome.and(times.check_disabled());
                    interval.clock.to_ns(interval.wall_ticks).max(1)
                } else {
                    times.time_missed(set, planned, group, at_origin, time_there)
                };
                let running: u64 = times.running(group, at_origin);
                amounts.add_to(planned.running_slot, running);
                amounts.add_to(planned.enabled_slot, running.saturating_add(missed));
                for (index, member) in planned.members.iter().enumerate() {
                    let count: u64 = self.readings.pending(group, word::VALUES + index);
                    amounts.add_to(member.slot, count);
                }
            }
        }
        for (_, group) in interval.counters.sets().flat_map(|set| &set.groups) {
            self.readings.clear_pending(group);
        }
        outcome
    }

    /// Takes up the registers of the groups that count on `cpu`, if all of them can be had.
    pub(in crate::counters) fn follow_registers(&mut self, interval: &Interval, cpu: Option<u32>) {
        let (plan, registers): (&Plan, &mut Registers) = (interval.plan, &mut self.registers);
        let core_kind: Option<usize> = cpu.and_then(|cpu| plan.core_kind_of(cpu));
        registers.list.clear();
        // Counts since a remote reading are still to be read, and starting afresh would lose them.
        let mut are_complete: bool = interval.remote.is_none();
        for set in interval.counters.sets() {
            for (index, group) in &set.groups {
                let Some(planned) = plan.groups.get(*index) else {
                    continue;
                };
                if !are_complete || !set.counts_on(plan, *index, cpu) {
                    continue;
                }
                are_complete = !group.pages.is_empty()
                    && self.readings.succeeded(group)
                    && (planned.core_kind.is_none() || core_kind.is_some());
                let members = planned.members.iter().zip(&group.pages);
                for (word, (member, page)) in (group.offset + word::VALUES..).zip(members) {
                    // SAFETY: the meter holds the group that owns the page, never leaves its
                    // thread, and is abandoned in a forked child.
                    are_complete &= registers.follow(unsafe { page.view() }, member.slot, word);
                }
            }
        }
        if !are_complete {
            registers.list.clear();
        }
        registers.are_complete = are_complete;
        registers.ticks_slot = slot::REGISTER_TICKS + core_kind.unwrap_or(0);
        registers.first_tick = interval.clock.now();
        registers.last_tick = registers.first_tick;
    }
}

/// The CPU time in `amounts` for which the groups have not been charged from their registers.
fn cpu_ns(interval: &Interval, amounts: Option<&Amounts>) -> u64 {
    let clock: Clock = interval.clock;
    let all = |amounts: &Amounts| amounts.slot(slot::CPU_TIME) + clock.to_ns(amounts.running_ticks);
    (amounts.map_or(0, all)).saturating_sub(clock.to_ns(interval.register_ticks))
}
