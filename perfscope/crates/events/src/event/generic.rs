//! The events that have the same name and number on every machine (`linux/perf_event.h`).

use super::{EventError, kind};

/// Each event's `config`, its names with the usual one first, and what it counts.
type GenericEvents = &'static [(u64, &'static [&'static str], &'static str)];

#[rustfmt::skip]
const SOFTWARE: GenericEvents = &[
    (0, &["cpu-clock"], "Time on a CPU, by that CPU's timer"),
    (1, &["task-clock"], "Time that the thread ran"),
    (2, &["page-faults", "faults"], "Page faults"),
    (3, &["context-switches", "cs"], "Context switches"),
    (4, &["cpu-migrations", "migrations"], "Moves to another CPU"),
    (5, &["minor-faults"], "Page faults that needed no I/O"),
    (6, &["major-faults"], "Page faults that needed I/O"),
    (7, &["alignment-faults"], "Unaligned accesses that the kernel fixed up"),
    (8, &["emulation-faults"], "Instructions that the kernel emulated"),
    (11, &["cgroup-switches"], "Context switches to a task in another cgroup"),
];

#[rustfmt::skip]
const HARDWARE: GenericEvents = &[
    (0, &["cycles", "cpu-cycles"], "Core clock cycles"),
    (1, &["instructions"], "Instructions retired"),
    (2, &["cache-references"], "Cache accesses, usually to the last level"),
    (3, &["cache-misses"], "Cache misses, usually in the last level"),
    (4, &["branches", "branch-instructions"], "Branches retired"),
    (5, &["branch-misses"], "Branches mispredicted"),
    (6, &["bus-cycles"], "Bus cycles"),
    (7, &["stalled-cycles-frontend", "idle-cycles-frontend"], "Cycles stalled in the front end"),
    (8, &["stalled-cycles-backend", "idle-cycles-backend"], "Cycles stalled in the back end"),
    (9, &["ref-cycles"], "Cycles at a rate that frequency scaling does not change"),
];

/// The events of [`kind::ALLOCATION`] that tell what holds memory.
pub mod memory {
    pub const ALLOCATED: &str = "allocated-bytes";
    pub const PEAK: &str = "peak-bytes";
    pub const LIVE: &str = "live-bytes";
    pub const AT_PEAK: &str = "bytes-at-peak";
    /// Those that samples of the heap divide among functions.
    pub const SAMPLED: [&str; 3] = [LIVE, AT_PEAK, ALLOCATED];

    pub const PEAK_CONFIG: u64 = 4;
    pub const LIVE_CONFIG: u64 = 5;
    pub const AT_PEAK_CONFIG: u64 = 6;
}

/// The library's own events, not the kernel's. Configs 0 to 3 index a thread's totals.
#[rustfmt::skip]
const ALLOCATION: GenericEvents = &[
    (0, &["allocations"], "Successful requests to the global allocator"),
    (2, &[memory::ALLOCATED], "Bytes that those asked for"),
    (1, &["frees"], "Blocks given back to the global allocator"),
    (3, &["freed-bytes"], "Bytes in those"),
    (memory::PEAK_CONFIG, &[memory::PEAK], "The most bytes that one call held at once"),
    (memory::LIVE_CONFIG, &[memory::LIVE], "Bytes that were allocated here, and that nobody has freed"),
    (memory::AT_PEAK_CONFIG, &[memory::AT_PEAK], "The same, when the process held most"),
];

/// The names of the events of [`kind::SCHEDULER`].
pub mod wait {
    pub const RUN_QUEUE_TIME: &str = "run-queue-time";
    pub const BLOCKED_TIME: &str = "blocked-time";
    pub const EXECUTOR_QUEUE_TIME: &str = "executor-queue-time";
    pub const EXECUTOR_QUEUE_CONFIG: u64 = 4;
    pub(crate) const VOLUNTARY: &str = "voluntary-switches";
    pub(crate) const INVOLUNTARY: &str = "involuntary-switches";
    /// In the order of their numbers.
    pub const ALL: [&str; 5] = [
        RUN_QUEUE_TIME,
        BLOCKED_TIME,
        VOLUNTARY,
        INVOLUNTARY,
        EXECUTOR_QUEUE_TIME,
    ];
}

#[rustfmt::skip]
const SCHEDULER: GenericEvents = &[
    (0, &[wait::RUN_QUEUE_TIME], "Time that the thread was ready to run, and had no CPU"),
    (1, &[wait::BLOCKED_TIME], "Time that the thread slept or waited"),
    (2, &[wait::VOLUNTARY], "Context switches at which the thread blocked"),
    (3, &[wait::INVOLUNTARY], "Context switches at which it was preempted"),
    (wait::EXECUTOR_QUEUE_CONFIG, &[wait::EXECUTOR_QUEUE_TIME], "Time from a future's waking to its next poll"),
];

const TABLES: [(u32, GenericEvents); 4] = [
    (kind::SOFTWARE, SOFTWARE),
    (kind::HARDWARE, HARDWARE),
    (kind::ALLOCATION, ALLOCATION),
    (kind::SCHEDULER, SCHEDULER),
];

/// In the order of their numbers: each cache's names, and the numbers of its operations.
const CACHES: [(&[&str], &[u64]); 7] = [
    (&["L1-dcache", "l1-d", "l1d", "L1-data"], &[0, 1, 2]),
    (&["L1-icache", "l1-i", "l1i", "L1-instruction"], &[0, 2]),
    (&["LLC", "L2"], &[0, 1, 2]),
    (&["dTLB", "d-tlb", "Data-TLB"], &[0, 1, 2]),
    (&["iTLB", "i-tlb", "Instruction-TLB"], &[0]),
    (&["branch", "branches", "bpu", "btb", "bpc"], &[0]),
    (&["node"], &[0, 1, 2]),
];
#[rustfmt::skip]
const OPERATIONS: [&[&str]; 3] = [
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &["prefetch", "prefetches", "speculative-read", "speculative-load"],
];
const RESULTS: [&[&str]; 2] = [&["refs", "Reference", "ops", "access"], &["misses", "miss"]];

#[derive(Clone, Copy, Debug)]
pub(super) struct Generic {
    pub(super) kind: u32,
    pub(super) config: u64,
    /// Its other spellings, under one of which a PMU may list it in sysfs.
    pub(super) names: &'static [&'static str],
}

/// `Ok(None)` if the name is not a generic one.
pub(super) fn find(name: &str) -> Result<Option<Generic>, EventError> {
    for (kind, table) in TABLES {
        for &(config, names, _) in table {
            if names.iter().any(|known| known.eq_ignore_ascii_case(name)) {
                return Ok(Some(Generic {
                    kind,
                    config,
                    names,
                }));
            }
        }
    }
    let Some([cache, operation, result]) = parse_cache_event(name) else {
        return Ok(None);
    };
    let (_, operations) = CACHES.get(cache as usize).copied().unwrap_or_default();
    if !operations.contains(&operation) {
        return Err(EventError::invalid(
            "that cache has no such operation".to_owned(),
        ));
    }
    Ok(Some(Generic {
        kind: kind::HW_CACHE,
        config: cache | operation << 8 | result << 16,
        names: &[],
    }))
}

/// Whether these are `cpu-clock` or `task-clock`, which count nanoseconds.
pub(super) fn is_clock(kind: u32, config: u64) -> bool {
    kind == kind::SOFTWARE && config <= 1
}

pub(super) fn unit(kind: u32, config: u64) -> &'static str {
    match (kind, config) {
        _ if is_clock(kind, config) => "ns",
        (kind::SCHEDULER, 0 | 1 | wait::EXECUTOR_QUEUE_CONFIG) => "ns",
        (kind::ALLOCATION, 2..) => "bytes",
        _ => "",
    }
}

/// Every generic event as its usual name, its kind and a description.
pub fn all() -> Vec<(String, u32, &'static str)> {
    let mut events = Vec::new();
    for (kind, table) in TABLES {
        for &(_, names, description) in table {
            events.extend(
                names
                    .first()
                    .map(|name| (name.to_string(), kind, description)),
            );
        }
    }
    for (cache, operations) in CACHES {
        let verbs = (0..).zip(OPERATIONS);
        for (_, verb) in verbs.filter(|(number, _)| operations.contains(number)) {
            if let ([cache, ..], [singular, plural, ..]) = (cache, verb) {
                let misses = format!("{cache}-{singular}-misses");
                events.push((
                    format!("{cache}-{plural}"),
                    kind::HW_CACHE,
                    "Cache accesses",
                ));
                events.push((misses, kind::HW_CACHE, "Cache misses"));
            }
        }
    }
    events
}

/// The other spellings of the software and hardware events.
pub(super) fn aliases() -> impl Iterator<Item = &'static str> {
    let events = SOFTWARE.iter().chain(HARDWARE);
    events.flat_map(|(_, names, _)| names.iter().skip(1).copied())
}

/// Reads `cache[-operation][-result]`; a part that is left out is number 0.
fn parse_cache_event(name: &str) -> Option<[u64; 3]> {
    let (cache, rest) = take_word(name, &CACHES.map(|(names, _)| names))?;
    let (operation, rest) = take_word(rest, &OPERATIONS).unwrap_or((0, rest));
    let (result, rest) = take_word(rest, &RESULTS).unwrap_or((0, rest));
    (rest.is_empty() && !name.ends_with('-')).then_some([cache, operation, result])
}

/// Which set of spellings `text` begins with, and what follows the next dash.
fn take_word<'a>(text: &'a str, sets: &[&[&str]]) -> Option<(u64, &'a str)> {
    (0..).zip(sets).find_map(|(number, spellings)| {
        spellings.iter().find_map(|word| {
            let (head, rest) = text.split_at_checked(word.len())?;
            let rest = rest.strip_prefix('-').or(rest.is_empty().then_some(""))?;
            head.eq_ignore_ascii_case(word).then_some((number, rest))
        })
    })
}
