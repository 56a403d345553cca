//! For how long a group should have been counting in an interval, and for how long it was not.
//!
//! A count is scaled by its enabled time over its running time. For a group that is bound to a CPU
//! or to a kind of core, the kernel's enabled time runs on while the thread is elsewhere, and
//! scaling by that would count the time there twice. This file finds the time to use in its place.

use super::Interval;
use super::readings::GroupReadings;
use super::software::SoftwareSource;
use crate::counters::availability::ReadFailure;
use crate::counters::group::{OpenGroup, word};
use crate::counters::thread::CounterSet;
use crate::plan::Group;

/// Two clocks that are read by separate system calls differ by about this much for no reason.
const READ_SKEW_NS: u64 = 50_000;

pub(super) struct Times<'a> {
    pub(super) interval: &'a Interval<'a>,
    pub(super) software: &'a SoftwareSource,
    /// Of the planned groups.
    pub(super) readings: &'a GroupReadings,
    /// The running time that the origin's groups have been charged since their last reading.
    pub(super) register_ns: u64,
    /// The thread's CPU time in the interval, as far as the groups have not been charged for it.
    pub(super) cpu_ns: u64,
}

impl Times<'_> {
    /// For a group that is bound to a CPU or a kind of core, the time that the thread spent there.
    /// `None` if that was all of it.
    pub(super) fn time_there(
        &self,
        set: &CounterSet,
        planned: &Group,
        at_origin: bool,
    ) -> Option<u64> {
        let interval: &Interval = self.interval;
        let if_it_stayed: Option<u64> = (!at_origin).then_some(0);
        let origin_is_known: bool = self.kind_of(interval.origin_cpu).is_some();
        match (set.cpu, planned.core_kind) {
            (None, None) => None,
            (None, Some(_)) if !interval.may_be_switched() && origin_is_known => if_it_stayed,
            (Some(_), _) if !interval.may_be_switched() || !interval.reads_every_cpu => {
                if_it_stayed
            }
            (Some(_), _) => Some(self.time_on(set)),
            (None, Some(kind)) => {
                let weights = (0..interval.plan.core_kinds.len()).map(|kind| self.weight(kind));
                let (here, all): (u64, u64) = (self.weight(kind), weights.sum());
                if all == 0 || (at_origin && here == all) {
                    return if_it_stayed;
                }
                Some((u128::from(self.cpu_ns) * u128::from(here) / u128::from(all)) as u64)
            }
        }
    }

    /// On a hybrid, `None` for a CPU that was offline when the plan was made.
    fn kind_of(&self, cpu: Option<u32>) -> Option<usize> {
        self.interval.plan.core_kind_of(cpu?)
    }

    /// The thread's time on one CPU, as far as the groups have not been charged for it.
    fn time_on(&self, set: &CounterSet) -> u64 {
        let interval: &Interval = self.interval;
        let at_origin: bool = set.cpu == interval.origin_cpu;
        let running: u64 =
            (set.software.as_ref()).map_or(0, |group| self.software.time_running(group));
        let charged: u64 = interval.clock.to_ns(interval.register_ticks) * u64::from(at_origin);
        interval
            .own_share(running, at_origin)
            .saturating_sub(charged)
    }

    /// A figure in proportion to the thread's time on one kind of core: from the clocks on its
    /// CPUs, or else from its groups, which the plan expects to run whenever the thread is there.
    fn weight(&self, kind: usize) -> u64 {
        let Interval {
            counters,
            plan,
            origin_cpu,
            ..
        } = *self.interval;
        let is_of_kind = |cpu: Option<u32>| self.kind_of(cpu) == Some(kind);
        let is_unaccounted = |set: &CounterSet| {
            self.kind_of(set.cpu).is_none() && (set.cpu == origin_cpu || self.time_on(set) > 0)
        };
        if !counters.per_cpu.is_empty() && !counters.per_cpu.iter().any(is_unaccounted) {
            let sets = counters.per_cpu.iter().filter(|set| is_of_kind(set.cpu));
            return sets.map(|set| self.time_on(set)).sum();
        }
        (counters.anywhere.groups.iter())
            .filter(|(index, _)| {
                plan.groups.get(*index).and_then(|group| group.core_kind) == Some(kind)
            })
            .map(|(_, group)| self.running(group, is_of_kind(origin_cpu)))
            .max()
            .unwrap_or(0)
    }

    /// A group's running time, less what it has been charged from its registers.
    pub(super) fn running(&self, group: &OpenGroup, at_origin: bool) -> u64 {
        (self.readings.pending(group, word::RUNNING))
            .saturating_sub(self.register_ns * u64::from(at_origin))
    }

    /// Whether the enabled time of a group on the origin stood still. Only
    /// `prctl(PR_TASK_PERF_EVENTS_DISABLE)` stops that time, and it stops every event.
    pub(super) fn is_disabled(&self, group: &OpenGroup) -> bool {
        self.interval.remote.is_none() && self.readings.pending(group, word::ENABLED) == 0
    }

    /// Whether to believe [`Times::is_disabled`]. In a short interval, a coarse clock might not have
    /// moved either.
    pub(super) fn check_disabled(&self) -> Result<(), ReadFailure> {
        match self.interval.clock.to_ns(self.interval.wall_ticks) {
            ..=READ_SKEW_NS => Ok(()),
            _ => Err(ReadFailure::Disabled),
        }
    }

    /// The time for which a group should have been counting and was not.
    pub(super) fn time_missed(
        &self,
        set: &CounterSet,
        planned: &Group,
        group: &OpenGroup,
        at_origin: bool,
        time_there: Option<u64>,
    ) -> u64 {
        if !planned.takes_counters {
            return 0;
        }
        let Some(there) = time_there else {
            return self.readings.time_stopped(group);
        };
        let running: u64 = self.running(group, at_origin);
        // The CPU's clock and the kernel's drift apart over the earlier intervals.
        let drift: u64 = self.interval.clock.to_ns(self.interval.earlier_ticks) / 1000;
        let is_noise: bool = self.readings.pending(group, word::RUNNING) > 0
            && (there < running + READ_SKEW_NS + drift || self.stopped_only_elsewhere(set, group));
        if is_noise {
            0
        } else {
            there.saturating_sub(running)
        }
    }

    /// Whether a CPU's group stood still for just as long as that CPU's software group did.
    ///
    /// A hypervisor may pause the thread between the readings of the two. That skews their running
    /// times or their stopped times, never both. So equal stopped times mean no multiplexing.
    fn stopped_only_elsewhere(&self, set: &CounterSet, group: &OpenGroup) -> bool {
        let is_alike = |software: &OpenGroup| {
            let stopped: u64 = self.software.time_stopped(software);
            stopped.abs_diff(self.readings.time_stopped(group)) < READ_SKEW_NS
        };
        set.cpu.is_some() && set.software.as_ref().is_some_and(is_alike)
    }
}
