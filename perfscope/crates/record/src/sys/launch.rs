//! When this program was loaded, and the CPU time that the process had used by then.
//!
//! The kernel's CPU clock runs on across `exec`, so it includes the work of a launcher such as
//! `cargo run`, which builds the program and then becomes it.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

static LOADED_IN_PROCESS: AtomicU32 = AtomicU32::new(0);
static CPU_NS_AT_LOAD: AtomicU64 = AtomicU64::new(0);
static UNIX_NS_AT_LOAD: AtomicU64 = AtomicU64::new(0);

/// The first region would be too late, since the program's own work before it has to count.
#[cfg(all(feature = "enabled", target_os = "linux", not(miri)))]
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn note_times() {
        let now: Duration = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        UNIX_NS_AT_LOAD.store(now.as_nanos() as u64, Relaxed);
        LOADED_IN_PROCESS.store(std::process::id(), Relaxed);
        CPU_NS_AT_LOAD.store(super::usage::process_cpu_ns().unwrap_or(0), Relaxed);
    }
    note_times
};

/// Since 1970. A forked child has its parent's.
pub(crate) fn time() -> Option<Duration> {
    Some(Duration::from_nanos(UNIX_NS_AT_LOAD.load(Relaxed))).filter(|time| !time.is_zero())
}

/// It is 0 in a forked child, whose clock starts again.
pub(crate) fn inherited_cpu_ns() -> u64 {
    match CPU_NS_AT_LOAD.load(Relaxed) {
        ns @ 1.. if LOADED_IN_PROCESS.load(Relaxed) == std::process::id() => ns,
        _ => 0,
    }
}
