//! The metrics that need no file: formulas of the generic events.

use super::definition::Definition;

/// Name, formula, `ScaleUnit`, threshold, groups and description.
#[rustfmt::skip]
const GENERIC: [[&str; 6]; 18] = [
    ["IPC", "instructions / cycles", "", "IPC < 1",
     "Summary;CPU", "Instructions per cycle"],
    ["CPI", "cycles / instructions", "", "",
     "CPU", "Cycles per instruction"],
    ["GHz", r"cycles / task\-clock", "", "",
     "Summary;CPU", "Counted cycles per nanosecond of CPU time"],
    ["cpu_util", r"task\-clock / (duration_time * 1e9)", "100%", "",
     "Summary;CPU;OS", "CPU time as a share of wall time"],
    ["branch_miss", r"branch\-misses / branches", "100%", "branch_miss > 0.05",
     "Summary;Branch", "Share of branches that were mispredicted"],
    ["branch_mpki", r"1000 * branch\-misses / instructions", "", "",
     "Branch;MPKI", "Mispredicted branches per thousand instructions"],
    ["cache_miss", r"cache\-misses / cache\-references", "100%", "cache_miss > 0.3",
     "Cache", "Share of cache references that missed; the CPU decides which cache"],
    ["cache_mpki", r"1000 * cache\-misses / instructions", "", "",
     "Cache;MPKI", "Cache misses per thousand instructions; the CPU decides which cache"],
    ["l1d_miss", r"L1\-dcache\-load\-misses / L1\-dcache\-loads", "100%", "l1d_miss > 0.05",
     "Cache", "Share of loads that missed the level 1 data cache"],
    ["l1d_mpki", r"1000 * L1\-dcache\-load\-misses / instructions", "", "",
     "Cache;MPKI", "Level 1 data cache load misses per thousand instructions"],
    ["llc_miss", r"LLC\-load\-misses / LLC\-loads", "100%", "llc_miss > 0.3",
     "Cache", "Share of last-level cache loads that missed"],
    ["llc_mpki", r"1000 * LLC\-load\-misses / instructions", "", "",
     "Cache;MPKI", "Last-level cache load misses per thousand instructions"],
    ["fault_rate", r"1e9 * page\-faults / task\-clock", "1/s", "",
     "OS", "Page faults per second of CPU time"],
    ["switch_rate", r"1e9 * context\-switches / task\-clock", "1/s", "",
     "OS", "Context switches per second of CPU time"],
    ["migration_rate", r"1e9 * cpu\-migrations / task\-clock", "1/s", "",
     "OS", "Moves to another CPU per second of CPU time"],
    ["allocation_size", r"allocated\-bytes / allocations", "1bytes", "",
     "Memory", "Mean size of an allocation"],
    ["net_bytes", r"allocated\-bytes - freed\-bytes", "1bytes", "",
     "Frees", "Bytes that it allocated less those that it freed, whoever allocated them"],
    ["retained_bytes", r"live\-bytes", "1bytes", "",
     "Memory", "Bytes that it allocated, and that nobody has freed"],
];

pub(super) fn definitions() -> impl Iterator<Item = Definition> {
    GENERIC.iter().map(
        |[name, formula, scale_unit, threshold, groups, description]| Definition {
            name: name.to_string(),
            formula: formula.to_string(),
            scale_unit: scale_unit.to_string(),
            threshold: threshold.to_string(),
            groups: groups.split(';').map(str::to_owned).collect(),
            description: description.to_string(),
            ..Definition::default()
        },
    )
}
