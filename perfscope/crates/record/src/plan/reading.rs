//! Chooses between counter registers and `read()`, by trying both.

use perfscope_events::reason::{Cause, Reason};

use super::fit::Fitter;
use super::planned::{Group, PlannedCounter};
use super::probe::ReadTrial;
use crate::sys::perf::Attributes;

/// A processor reads a counter in tens of nanoseconds. A trip to the hypervisor, such as KVM's
/// `kvm_emulate_rdpmc`, takes about a microsecond or more.
const TRAPPED_REGISTER_NS: u64 = 500;

/// For each counter, beyond the bare system call. The kernel's own work on it is included.
const TRAPPED_CALL_NS: u64 = 1_000;

impl Fitter<'_> {
    pub(super) fn choose_how_to_read(&mut self, may_use_registers: bool) {
        let mut groups = self.plan.groups.iter();
        let trial: Option<(ReadTrial, usize)> = (may_use_registers
            && groups.clone().all(|group| self.has_registers(group)))
        .then(|| {
            groups.find_map(|it| Some((self.probe.try_reading(&it.members)?, it.members.len())))
        })
        .flatten();
        let by_register: bool = trial.is_some_and(|(trial, _)| trial.favours_registers());
        for group in &mut self.plan.groups {
            group.by_register = by_register;
        }
        self.plan.register_trouble = trial.and_then(|(trial, size)| trial.trouble(size as u64));
        let warning: Option<String> = self.plan.register_trouble.as_ref().map(Reason::to_string);
        self.plan.warnings.extend(warning);
    }

    fn has_registers(&self, group: &Group) -> bool {
        let must_ask: bool = (group.members.iter()).any(|member| member.register_request != 0);
        if !group.by_register || !must_ask {
            return group.by_register;
        }
        // On Arm's hybrids a thread that is moved just before it reads a register can fault: the
        // other core may lack the register, or have user access off.
        // Elsewhere asking rules out chained counters and the one for instructions alone.
        let asking: Vec<Attributes> = group.members.iter().map(PlannedCounter::asking).collect();
        !self.machine.is_hybrid() && self.probe.opens(&asking).is_ok()
    }
}

impl ReadTrial {
    fn favours_registers(&self) -> bool {
        !self.disagrees && self.by_register_ns.is_some_and(|ns| ns <= self.by_call_ns)
    }

    fn trouble(&self, counters: u64) -> Option<Reason> {
        if self.disagrees {
            let explanation =
                "a counter's register disagreed with read(), so the slower read() is used";
            return Some(
                Reason::new(Cause::Untrustworthy, explanation)
                    .with_remedy("`perfscope doctor --verify` checks its counts"),
            );
        }
        // The kernel reads the same registers for `read()`, so where they trap, both ways are slow.
        let (ns, limit): (u64, u64) = match self.by_register_ns {
            Some(ns) => (ns, TRAPPED_REGISTER_NS),
            None => (
                self.by_call_ns.saturating_sub(self.bare_call_ns),
                TRAPPED_CALL_NS,
            ),
        };
        let each_ns: u64 = ns.min(self.by_call_ns) / counters.max(1);
        (ns / counters.max(1) >= limit).then(|| {
            Reason::unsupported(format!(
                "each hardware counter takes {each_ns} ns to read, twice in every region, \
                 as under a hypervisor that traps the reads"
            ))
            .with_remedy(
                "mark only long regions, count only software events, as with \
                 PERFSCOPE_EVENTS=task-clock,page-faults, or use bare metal",
            )
        })
    }
}
