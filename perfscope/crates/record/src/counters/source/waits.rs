//! Where a thread was while it had no CPU: on a run queue, or blocked.
//!
//! The scheduler keeps only the first. The second is what is left of the wall time.

use super::Interval;
use super::readings::Total;
use super::usage::UsageSource;
use crate::counters::amounts::Amounts;
use crate::counters::availability::ReadFailure;
use crate::counters::checkpoint::Checkpoint;
use crate::counters::thread::ThreadCounters;
use crate::plan::UsageField;
use crate::sys::schedstat::Schedstat;

#[derive(Debug)]
pub(in crate::counters) struct WaitSource {
    run_queue_ns: Total<u64>,
    /// The interval began at a reset on another thread, perhaps in the middle of a wait.
    began_remotely: bool,
}

impl WaitSource {
    /// `None` if the thread does not count these.
    pub(in crate::counters) fn new(counters: &ThreadCounters) -> Option<WaitSource> {
        let read: u64 = counters.schedstat.as_ref()?.run_queue_ns().unwrap_or(0);
        Some(WaitSource {
            run_queue_ns: Total {
                read,
                charged: read,
            },
            began_remotely: false,
        })
    }

    /// Asks the kernel only if `usage`, which has just been read, shows a context switch.
    pub(in crate::counters) fn read(
        &mut self,
        interval: &Interval,
        usage: &UsageSource,
    ) -> Result<(), ReadFailure> {
        let schedstat: Option<&Schedstat> = interval.counters.schedstat.as_ref();
        let ns: Option<u64> = match interval.remote {
            Some(remote) => remote.run_queue_ns,
            None if usage.switches() == 0 && !self.began_remotely => return Ok(()),
            None => schedstat.and_then(Schedstat::run_queue_ns),
        };
        self.run_queue_ns.read =
            ns.ok_or_else(|| match schedstat.is_some_and(Schedstat::is_open) {
                true => ReadFailure::ReadRefused,
                false => ReadFailure::Closed,
            })?;
        Ok(())
    }

    /// Divides the part of the interval that was not `cpu_ns`.
    pub(in crate::counters) fn charge(
        &mut self,
        interval: &Interval,
        usage: &UsageSource,
        cpu_ns: u64,
        amounts: &mut Amounts,
    ) {
        let Total { read, charged } = self.run_queue_ns;
        let away_ns: u64 = (interval.clock.to_ns(interval.wall_ticks)).saturating_sub(cpu_ns);
        let ready_ns: u64 = read.saturating_sub(charged).min(away_ns);
        // With no voluntary switch the thread did not block, and the remainder is only drift
        // between the kernel's clocks and the CPU's.
        let has_blocked: bool =
            self.began_remotely || usage.pending(UsageField::VoluntarySwitches) > 0;
        for event in &interval.plan.usage_events {
            match event.field {
                UsageField::RunQueueTime => amounts.add_to(event.slot, ready_ns),
                UsageField::BlockedTime if has_blocked => {
                    amounts.add_to(event.slot, away_ns - ready_ns)
                }
                _ => {}
            }
        }
        self.run_queue_ns.charged = read;
        self.began_remotely = interval.remote.is_some_and(|it| it.may_be_waiting);
    }

    pub(in crate::counters) fn save_to(&self, checkpoint: &Checkpoint) {
        checkpoint.run_queue_ns.set(self.run_queue_ns.charged);
    }
}
