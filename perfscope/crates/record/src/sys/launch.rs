//! The CPU time that the process had used before this program was loaded into it.
//!
//! The kernel's CPU clock runs on across `exec`, so it includes the work of a launcher such as
//! `cargo run`, which builds the program and then becomes it.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

static LOADED_IN_PROCESS: AtomicU32 = AtomicU32::new(0);
static CPU_NS_AT_LOAD: AtomicU64 = AtomicU64::new(0);

/// The first region would be too late, since the program's own work before it has to count.
#[cfg(all(feature = "enabled", target_os = "linux", not(miri)))]
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn note_cpu_time() {
        LOADED_IN_PROCESS.store(std::process::id(), Relaxed);
        CPU_NS_AT_LOAD.store(super::usage::process_cpu_ns().unwrap_or(0), Relaxed);
    }
    note_cpu_time
};

/// It is 0 in a forked child, whose clock starts again.
pub(crate) fn inherited_cpu_ns() -> u64 {
    match CPU_NS_AT_LOAD.load(Relaxed) {
        ns @ 1.. if LOADED_IN_PROCESS.load(Relaxed) == std::process::id() => ns,
        _ => 0,
    }
}
