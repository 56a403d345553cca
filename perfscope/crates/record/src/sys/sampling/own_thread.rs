//! The threads that the library starts for itself.

use std::io;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use crate::sys::threads;
use crate::sys::{allocations, signal};

const NAME: &str = "perfscope";

/// Rust's default, which the environment could otherwise change.
const STACK_BYTES: usize = 2 << 20;

/// The id of the thread that collects samples, or 0 if there is none, or [`STARTING`].
static COLLECTOR: AtomicU32 = AtomicU32::new(0);
const STARTING: u32 = u32::MAX;

/// The thread takes none of the program's signals, and its allocations are not counted. It must
/// return once [`is_program_gone`], or it would keep the process alive.
pub fn start(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let thread = (std::thread::Builder::new().name(NAME.to_owned())).stack_size(STACK_BYTES);
    signal::with_signals_blocked(|| thread.spawn(|| allocations::uncounted(work))).map(drop)
}

/// [`start`], for the thread that collects samples.
pub(crate) fn start_collector(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    COLLECTOR.store(STARTING, SeqCst);
    let started: io::Result<()> = start(|| {
        COLLECTOR.store(threads::thread_id(), SeqCst);
        work();
    });
    started.inspect_err(|_| COLLECTOR.store(0, SeqCst))
}

/// The ids of the live threads but the collector's, whose work is no part of the program's.
pub(crate) fn ids_without_collector() -> io::Result<Vec<u32>> {
    // The wait is limited, since no thread can start while the caller is in a library's constructor.
    for _ in (0..1000).take_while(|_| COLLECTOR.load(SeqCst) == STARTING) {
        std::thread::sleep(Duration::from_millis(1));
    }
    let mut ids: Vec<u32> = threads::thread_ids()?;
    ids.retain(|&id| id != COLLECTOR.load(SeqCst));
    Ok(ids)
}

/// Whether all of the program's own threads have ended.
pub(crate) fn is_program_gone() -> bool {
    threads::has_only_threads_named(NAME)
}
