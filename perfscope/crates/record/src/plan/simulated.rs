//! The events that the simulator can count, as sums of Callgrind's columns.

use perfscope_events::event::{Encoding, Event, generic_code};
use perfscope_events::reason::{Cause, Reason};

/// Each event as the sum of some of Callgrind's columns.
const EVENTS: [(&str, &[&str]); 17] = [
    ("instructions", &["Ir"]),
    ("branches", &["Bc", "Bi"]),
    ("branch-misses", &["Bcm", "Bim"]),
    ("branch-loads", &["Bc", "Bi"]),
    ("branch-load-misses", &["Bcm", "Bim"]),
    ("L1-icache-loads", &["Ir"]),
    ("L1-icache-load-misses", &["I1mr"]),
    ("L1-dcache-loads", &["Dr"]),
    ("L1-dcache-load-misses", &["D1mr"]),
    ("L1-dcache-stores", &["Dw"]),
    ("L1-dcache-store-misses", &["D1mw"]),
    ("LLC-loads", &["D1mr"]),
    ("LLC-load-misses", &["DLmr"]),
    ("LLC-stores", &["D1mw"]),
    ("LLC-store-misses", &["DLmw"]),
    ("cache-references", &["I1mr", "D1mr", "D1mw"]),
    ("cache-misses", &["ILmr", "DLmr", "DLmw"]),
];

/// The columns that do not depend on what the caches and the predictor have seen before.
pub(super) const REPEATABLE: [&str; 5] = ["Ir", "Bc", "Bi", "Dr", "Dw"];

/// Why no counter is opened, and why most events have no value.
pub(super) fn not_simulated() -> Reason {
    Reason::unsupported(
        "the simulator counts only instructions, branches and cache events, in user space; \
         its times, faults and switches are not the program's",
    )
    .with_remedy("run without --simulate")
}

pub fn failed_check() -> Reason {
    let explanation = "the simulator failed its self-check: \
        Callgrind's counts could not be read, or did not show a loop of known length";
    Reason::new(Cause::Untrustworthy, explanation).with_remedy(
        "use Debian's or conda-forge's Valgrind, and let the program read TMPDIR and /proc",
    )
}

/// The names of Callgrind's columns that add up to `event`.
pub fn columns_of(event: &Event) -> Option<&'static [&'static str]> {
    let encoding: &Encoding = event.encodings.first().filter(|it| !it.exclude_user)?;
    // On a hybrid the upper half names the PMU.
    let code: (u32, u64) = (encoding.kind, encoding.config & 0xffff_ffff);
    let found = EVENTS
        .iter()
        .find(|(name, _)| generic_code(name) == Some(code));
    found.map(|&(_, columns)| columns)
}

/// Whether the simulator has to model the caches for `event`, which makes it twice as slow.
pub fn needs_caches(event: &Event) -> bool {
    let is_of_a_cache = |name: &&str| *name != "Ir" && !name.starts_with('B');
    columns_of(event).is_some_and(|names| names.iter().any(is_of_a_cache))
}
