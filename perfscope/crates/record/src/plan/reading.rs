//! Chooses between counter registers and `read()`, by trying both.

use perfscope_events::machine::Machine;
use perfscope_events::reason::{Cause, Reason};
use perfscope_profile::profile::Row;

use super::fit::Fitter;
use super::planned::{Group, Plan, PlannedCounter};
use super::probe::ReadTrial;
use super::refusal;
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
        // Where reads are trapped, turning the registers on would not make them cheap.
        self.plan.registers_off = trial
            .filter(|_| self.plan.register_trouble.is_none())
            .and_then(|(trial, _)| trial.forbidding_setting(self.machine));
    }

    fn has_registers(&self, group: &Group) -> bool {
        let must_ask: bool = (group.members.iter()).any(|member| member.register_request != 0);
        if !group.by_register || !must_ask {
            return group.by_register;
        }
        // On Arm's hybrids a thread that is moved just before it reads a register can fault: the
        // other core may lack the register, or have user access off. On other Arm machines, asking
        // for user access rules out chained counters and the fixed counter of instructions, so the
        // group may no longer open.
        let asking: Vec<Attributes> = group.members.iter().map(PlannedCounter::asking).collect();
        !self.machine.is_hybrid() && self.probe.opens(&asking).is_ok()
    }
}

impl Plan {
    /// Names the setting that makes edges dear, but only once that has cost some row its exactness.
    pub(crate) fn warning_of_dear_reads(&self, rows: &[Row]) -> Option<String> {
        let reason: &Reason = self.registers_off.as_ref()?;
        (rows.iter().any(Row::is_estimated)).then(|| {
            format!(
                "the budget allowed fewer calls to be measured, since hardware counters are read \
                 by system calls: {reason}"
            )
        })
    }
}

impl ReadTrial {
    fn forbidding_setting(&self, machine: &Machine) -> Option<Reason> {
        let switch = machine.register_switch()?;
        (self.by_register_ns.is_none() && switch.is_on == Some(false))
            .then(|| refusal::registers_off(&switch.turn_on))
    }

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

#[cfg(test)]
mod tests {
    use perfscope_events::machine::fake;
    use perfscope_events::tables::Resolver;
    use perfscope_profile::profile::{Place, Scope};

    use super::*;
    use crate::config::Config;
    use crate::counters::KernelProbe;
    use crate::plan::{Request, fit, wanted};
    use crate::sys::kernel::fake::{CorePmu, FakeHardware, FakeKernelGuard, RegisterStyle};

    fn plan_on_arm(user_access: &str, config: &Config) -> Plan {
        let machine: Machine =
            (fake::neoverse_n1().file("proc/sys/kernel/perf_user_access", user_access)).machine();
        let pmu = CorePmu {
            kind: 8,
            cpus: machine.present_cpus(),
            counters: 4,
            held: 0,
            speed: 2,
            has_slots: false,
        };
        let mut hardware = FakeHardware::new(RegisterStyle::Arm, 4, vec![pmu]);
        hardware.shows_index = user_access == "1";
        let _kernel = FakeKernelGuard::install(hardware);
        let resolver = Resolver::new(&machine, None);
        let wanted = wanted(&Request::of(config, false), &machine, &resolver);
        fit(&wanted, &machine, &KernelProbe, config)
    }

    #[test]
    fn the_sysctl_is_named_only_where_it_would_have_spared_an_estimate() {
        let exact = [Row::empty(
            vec!["a".into()],
            Scope::Thread,
            Place::Global,
            0,
        )];
        let mut estimated = exact.clone();
        estimated[0].estimated.clock_only = 1;
        let hardware = || Config::new().events("cycles,instructions");

        let plan: Plan = plan_on_arm("0", &hardware());
        let warning: String = plan.warning_of_dear_reads(&estimated).unwrap();
        assert!(
            warning.ends_with("run `sysctl kernel.perf_user_access=1`"),
            "{warning}"
        );
        assert_eq!(plan.warning_of_dear_reads(&exact), None);
        for (user_access, config) in [
            ("1", hardware()),
            ("0", hardware().registers(false)),
            ("0", Config::new().events("task-clock")),
        ] {
            let plan: Plan = plan_on_arm(user_access, &config);
            assert_eq!(plan.warning_of_dear_reads(&estimated), None);
        }
    }
}
