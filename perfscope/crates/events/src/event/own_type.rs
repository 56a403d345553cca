//! Generic events by a PMU's own type and code, for kernels that cannot map them.
//!
//! On a hybrid, a generic event names its PMU in the high half of `config`. `perf_init_event`
//! answers ENOENT unless that PMU has `PERF_PMU_CAP_EXTENDED_HW_TYPE`, as Arm's do from Linux 6.6.
//!
//! A lone Arm PMU needs this too. Until 2023 its driver mapped `branches` only to
//! `PC_WRITE_RETIRED`, which many cores lack although they have `BR_RETIRED`.

use super::{Encoding, encode, generic_code};
use crate::machine::Machine;

/// The names in sysfs of the events that Arm's PMUv3 driver counts for the generic ones.
const ARM_NAMES: [(&str, &str); 21] = [
    ("cycles", "cpu_cycles"),
    ("instructions", "inst_retired"),
    ("cache-references", "l1d_cache"),
    ("cache-misses", "l1d_cache_refill"),
    ("branches", "br_retired"),
    ("branch-misses", "br_mis_pred"),
    ("bus-cycles", "bus_cycles"),
    ("stalled-cycles-frontend", "stall_frontend"),
    ("stalled-cycles-backend", "stall_backend"),
    ("L1-dcache-loads", "l1d_cache"),
    ("L1-dcache-load-misses", "l1d_cache_refill"),
    ("L1-icache-loads", "l1i_cache"),
    ("L1-icache-load-misses", "l1i_cache_refill"),
    ("dTLB-loads", "l1d_tlb"),
    ("dTLB-load-misses", "l1d_tlb_refill"),
    ("iTLB-loads", "l1i_tlb"),
    ("iTLB-load-misses", "l1i_tlb_refill"),
    ("LLC-loads", "ll_cache_rd"),
    ("LLC-load-misses", "ll_cache_miss_rd"),
    ("branch-loads", "br_pred"),
    ("branch-load-misses", "br_mis_pred"),
];

/// Encodes a generic event with its PMU's own type and code, if sysfs lists it there. With only
/// one core PMU, `config` need not name it.
pub fn by_own_type(machine: &Machine, kind: u32, config: u64) -> Option<Encoding> {
    let (pmu_kind, code) = encode::split_extended_type(config);
    let pmu = match (machine.core_pmus(), pmu_kind) {
        ([only], 0) => only,
        (pmus, _) => pmus.iter().find(|pmu| pmu.kind == pmu_kind)?,
    };
    let mut names = ARM_NAMES.into_iter();
    let (generic, arm) = names.find(|(name, _)| generic_code(name) == Some((kind, code)))?;
    // Apple's PMUs list their events under the generic names.
    let alias = pmu.alias(arm).or_else(|| pmu.alias(generic))?;
    Some(encode::part(machine, pmu, Some(&alias), &[]).ok()?.encoding)
}
