//! What formulas may ask about a machine.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::machine::{CpuId, Machine};

/// The `#literals`. Each is also a tool event when written without the `#`.
pub(super) const LITERALS: [&str; 11] = [
    "smt_on",
    "core_wide",
    "target_cpu",
    "num_cpus",
    "num_cpus_online",
    "num_cores",
    "num_dies",
    "num_packages",
    "has_pmem",
    "system_tsc_freq",
    "slots",
];

/// The kernel's names for the four kinds of pipeline slot on Intel's cores.
pub(super) const TOPDOWN_EVENTS: [&str; 4] = [
    "topdown-fe-bound",
    "topdown-be-bound",
    "topdown-bad-spec",
    "topdown-retiring",
];

pub(super) fn literal_named(name: &str) -> Option<&'static str> {
    LITERALS
        .into_iter()
        .find(|known| known.eq_ignore_ascii_case(name))
}

/// Saved with the profile, so that a metric chosen later sees the machine that did the counting.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MachineFacts {
    pub cpu_id: Option<String>,
    pub(super) core_pmus: Vec<String>,
    /// The core PMUs for which the kernel lists all of [`TOPDOWN_EVENTS`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) topdown_pmus: Vec<String>,
    /// Those that the machine states.
    pub(super) literals: BTreeMap<String, f64>,
    pub(super) nmi_watchdog: bool,
}

impl MachineFacts {
    pub fn of(machine: &Machine, system_wide: bool) -> Self {
        let count = |count: Option<usize>| count.map(|count| count as f64);
        let flag = |is_set: bool| Some(f64::from(is_set));
        let is_other_x86 =
            matches!(machine.cpu_id(), Some(CpuId::X86 { vendor, .. }) if vendor != "GenuineIntel");
        let tsc_frequency = machine.tsc_frequency().or(is_other_x86.then_some(0.0));
        let literals = [
            ("smt_on", flag(machine.smt_on())),
            // System-wide counting here always covers every CPU, so no core is partly selected.
            ("core_wide", flag(system_wide)),
            ("target_cpu", flag(system_wide)),
            ("num_cpus", count(machine.num_cpus())),
            ("num_cpus_online", count(machine.num_cpus_online())),
            ("num_cores", count(machine.num_cores())),
            ("num_dies", count(machine.num_dies())),
            ("num_packages", count(machine.num_packages())),
            ("has_pmem", flag(machine.has_pmem())),
            ("system_tsc_freq", tsc_frequency),
            ("slots", machine.slots().map(|width| width as f64)),
        ];
        Self {
            cpu_id: machine.cpu_id().map(CpuId::to_string),
            core_pmus: (machine.core_pmus().iter())
                .map(|pmu| pmu.name.clone())
                .collect(),
            topdown_pmus: (machine.core_pmus().iter())
                .filter(|pmu| TOPDOWN_EVENTS.iter().all(|event| pmu.has_alias(event)))
                .map(|pmu| pmu.name.clone())
                .collect(),
            literals: (literals.into_iter())
                .filter_map(|(name, value)| Some((name.to_owned(), value?)))
                .collect(),
            nmi_watchdog: machine.nmi_watchdog(),
        }
    }

    pub fn is_hybrid(&self) -> bool {
        self.core_pmus.len() > 1
    }

    pub fn literal(&self, name: &str) -> Option<f64> {
        self.literals.get(name).copied()
    }

    pub(super) fn cpu(&self) -> Option<CpuId> {
        self.cpu_id.as_ref()?.parse().ok()
    }

    /// Whether a metric's `Unit` confines it to one kind of core. Others name uncore PMUs, which
    /// the metric's events select by themselves.
    pub(super) fn is_one_core_type(&self, unit: &str) -> bool {
        matches!(unit, "cpu_core" | "cpu_atom")
            || (self.is_hybrid() && self.core_pmus.iter().any(|pmu| pmu == unit))
    }
}
