//! `getrusage` and the thread's CPU clock, which need no permission.
//!
//! They give every software count but migrations to a thread that has no software group. One that
//! may not count the kernel takes its context switches from them, and the faults in system calls.

use perfscope_profile::profile::SystemCall;

use super::readings::Total;
use super::{Interval, ThreadChange};
use crate::counters::amounts::{Amounts, Gaps};
use crate::counters::availability::ReadFailure;
use crate::counters::checkpoint::Checkpoint;
use crate::counters::thread::{RemoteReading, ThreadCounters};
use crate::plan::{Plan, UnseenFaults, UsageField, slot};
use crate::sys::clock::Clock;
use crate::sys::usage::{self, Usage};

/// An interval that is shorter than this holds no page fault and no context switch, so it needs no
/// system call to say so. The cheapest faults that have been measured take over four times as long.
const TOO_SHORT_TO_FAULT_NS: u64 = 120;

/// A fault that perf_event does not show takes a system call as well.
const TOO_SHORT_TO_FAULT_UNSEEN_NS: u64 = 2 * TOO_SHORT_TO_FAULT_NS;

/// For how long a thread that is not switched out may take its CPU time from ticks, without asking
/// the kernel.
///
/// The kernel's figure leaves out time that a hypervisor stole, and ticks do not. The difference
/// comes off the interval in which the kernel is next asked.
const LONGEST_ESTIMATE_NS: u64 = 80_000;

#[derive(Debug)]
#[repr(C)]
pub(in crate::counters) struct UsageSource {
    /// An interval of this many ticks or more must end with a reading.
    ticks_needing_reading: u64,
    usage: Total<Usage>,
    /// The thread's CPU clock, for a thread with no software group.
    cpu_ns: Total<u64>,
    /// A reset could not read this thread's usage, so some of what is pending may be from before it.
    spans_reset: bool,
}

impl UsageSource {
    pub(in crate::counters) fn new(plan: &Plan, counters: &ThreadCounters, clock: Clock) -> Self {
        // A count of CPU time is also what a thread's missing hardware counts are estimated from.
        let has_nothing_to_read: bool =
            plan.usage_events.is_empty() && !plan.is_read_at_every_edge();
        UsageSource {
            ticks_needing_reading: match counters.anywhere.software {
                Some(_) if !counters.has_unseen_faults => u64::MAX,
                Some(_) if !clock.is_cpu_counter() => 0,
                Some(_) => clock.to_ticks(TOO_SHORT_TO_FAULT_UNSEEN_NS),
                None if has_nothing_to_read => u64::MAX,
                // Another clock may be too coarse to tell a short interval from a long one.
                None if plan.usage_events.is_empty() || !clock.is_cpu_counter() => 0,
                None => clock.to_ticks(TOO_SHORT_TO_FAULT_NS),
            },
            usage: Total::default(),
            cpu_ns: Total::default(),
            spans_reset: false,
        }
    }

    /// Whether an interval of this length can hold a fault or a switch that nothing else would show.
    #[inline(always)]
    pub(in crate::counters) fn may_have_changed(&self, ticks: u64) -> bool {
        ticks >= self.ticks_needing_reading
    }

    /// `None` if short intervals cost as much as long ones, so that calibration has seen it all.
    pub(in crate::counters) fn time_system_call(&self, clock: Clock) -> Option<SystemCall> {
        let time_one = |_| {
            let start: u64 = clock.now();
            usage::of_this_thread();
            clock.to_ns(clock.now().saturating_sub(start))
        };
        (1..u64::MAX)
            .contains(&self.ticks_needing_reading)
            .then(|| SystemCall {
                after_ns: clock.to_ns(self.ticks_needing_reading) as f64,
                cost_ns: (0..5).map(time_one).min().unwrap_or(0) as f64,
            })
    }

    pub(in crate::counters) fn read(&mut self, interval: &Interval) -> Result<(), ReadFailure> {
        match interval.remote.map(|remote| remote.usage) {
            None => self.usage.read = usage::of_this_thread().ok_or(ReadFailure::UsageRefused)?,
            Some(Some(usage)) => self.usage.read = usage,
            // Another thread has only procfs to ask, which takes a descriptor and a mount. That
            // says nothing about whether this thread can go on counting.
            Some(None) => self.spans_reset = true,
        }
        Ok(())
    }

    /// For an interval with no switch. One that has come since is left for the reading that it causes.
    pub(in crate::counters) fn read_faults(&mut self) -> Result<(), ReadFailure> {
        let usage: Usage = usage::of_this_thread().ok_or(ReadFailure::UsageRefused)?;
        self.usage.read.minor_faults = usage.minor_faults;
        self.usage.read.major_faults = usage.major_faults;
        Ok(())
    }

    /// Reads the CPU clock, unless [`UsageSource::read`] has shown that the thread kept running
    /// and `may_estimate`. In that case it sets the interval's `change`.
    pub(in crate::counters) fn read_cpu_clock(
        &mut self,
        interval: &mut Interval,
        may_estimate: bool,
    ) -> Result<(), ReadFailure> {
        let unread_ns: u64 = (interval.clock).to_ns(interval.earlier_ticks + interval.wall_ticks);
        let cpu_ns: Option<u64> = match interval.remote {
            None if may_estimate && unread_ns < LONGEST_ESTIMATE_NS && self.switches() == 0 => {
                interval.change = ThreadChange::NotSwitched;
                return Ok(());
            }
            None => usage::thread_cpu_ns(interval.counters.thread_id),
            Some(remote) => remote.cpu_ns,
        };
        self.cpu_ns.read = cpu_ns.ok_or(ReadFailure::UsageRefused)?;
        Ok(())
    }

    /// The context switches that have been read and not yet charged.
    pub(in crate::counters) fn switches(&self) -> u64 {
        self.pending(UsageField::ContextSwitches)
    }

    pub(super) fn pending(&self, field: UsageField) -> u64 {
        let total = |usage: Usage| field.of(usage, 0).unwrap_or(0);
        total(self.usage.read).saturating_sub(total(self.usage.charged))
    }

    /// Charges CPU time and faults. Switches may belong to another CPU, and are charged apart.
    pub(in crate::counters) fn charge(&self, interval: &Interval, amounts: &mut Amounts) {
        if interval.counters.anywhere.software.is_none() {
            amounts.add_to(slot::CPU_TIME, self.cpu_time(interval));
        }
        for event in interval.counters.usage_events(interval.plan) {
            match event.field {
                UsageField::ContextSwitches
                | UsageField::VoluntarySwitches
                | UsageField::InvoluntarySwitches => {}
                UsageField::CpuTime => amounts.add_to(event.slot, self.cpu_time(interval)),
                field => self.charge_field(field, event.slot, self.pending(field), amounts),
            }
        }
    }

    /// Charges the faults beyond the `seen` ones, which the software group has counted.
    pub(in crate::counters) fn charge_unseen_faults(
        &self,
        faults: &UnseenFaults,
        seen: u64,
        amounts: &mut Amounts,
    ) {
        let unseen: u64 = self.pending(faults.field).saturating_sub(seen);
        self.charge_field(faults.field, faults.slot, unseen, amounts);
        amounts.add_to(faults.unseen_slot, unseen);
    }

    /// Charges `switches` of those that are pending.
    pub(in crate::counters) fn charge_switches(
        &self,
        switches: u64,
        interval: &Interval,
        amounts: &mut Amounts,
    ) {
        let events = interval.counters.usage_events(interval.plan);
        for event in events.filter(|event| event.field == UsageField::ContextSwitches) {
            self.charge_field(event.field, event.slot, switches, amounts);
        }
    }

    /// Charges all the pending switches by their kinds, which no CPU's page tells apart.
    pub(in crate::counters) fn charge_kinds_of_switches(
        &self,
        interval: &Interval,
        amounts: &mut Amounts,
    ) {
        for event in &interval.plan.usage_events {
            if let UsageField::VoluntarySwitches | UsageField::InvoluntarySwitches = event.field {
                self.charge_field(event.field, event.slot, self.pending(event.field), amounts);
            }
        }
    }

    fn charge_field(&self, field: UsageField, slot: usize, amount: u64, amounts: &mut Amounts) {
        amounts.add_to(slot, amount);
        if self.spans_reset && amount > 0 {
            amounts.gaps.add(Gaps::of_usage(field));
        }
    }

    fn cpu_time(&self, interval: &Interval) -> u64 {
        interval.own_share(self.cpu_ns.read.saturating_sub(self.cpu_ns.charged), true)
    }

    pub(in crate::counters) fn save_to(&self, checkpoint: &Checkpoint) {
        checkpoint.set_usage(self.usage.charged);
        checkpoint.cpu_ns.set(self.cpu_ns.charged);
    }

    /// Takes every reading as charged.
    pub(in crate::counters) fn clear_pending(&mut self, remote: Option<&RemoteReading>) {
        self.usage.charged = self.usage.read;
        self.cpu_ns.charged = self.cpu_ns.read;
        self.spans_reset &= remote.is_some_and(|remote| remote.usage.is_none());
    }
}
