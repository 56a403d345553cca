//! What formulas may ask about a machine.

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

pub(super) fn literal_named(name: &str) -> Option<&'static str> {
    LITERALS
        .into_iter()
        .find(|known| known.eq_ignore_ascii_case(name))
}
