//! Keeps a fork from falling between a change to a descriptor and the library's note of it.
//!
//! The kernel copies a process's descriptors first and its memory later, so no order of the two
//! steps would do: a fork and a change have to take turns. This is no ordinary lock, because a
//! signal handler may fork, and because the program's own fork handlers take locks in an order that
//! the library cannot know. So no wait is endless, and at worst a child keeps a descriptor.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use super::signal;

/// Together, a wait of at least a second.
const PAUSE: Duration = Duration::from_micros(100);
const MOST_PAUSES: u32 = 10_000;

static CHANGES: AtomicU32 = AtomicU32::new(0);
static FORKS: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// The calling thread's part of [`FORKS`]. Other fork handlers may enter regions.
    static OWN_FORKS: Cell<u32> = const { Cell::new(0) };
}

/// Runs `change` while no thread forks, nor any signal handler on this one.
pub(super) fn excluded_from<T>(change: impl FnOnce() -> T) -> T {
    signal::with_signals_blocked(|| {
        CHANGES.fetch_add(1, SeqCst);
        for _ in (0..MOST_PAUSES).take_while(|_| FORKS.load(SeqCst) > 0 && OWN_FORKS.get() == 0) {
            CHANGES.fetch_sub(1, SeqCst);
            std::thread::sleep(PAUSE);
            CHANGES.fetch_add(1, SeqCst);
        }
        let result: T = change();
        CHANGES.fetch_sub(1, SeqCst);
        result
    })
}

/// Has every fork wait for its turn, and run `in_child` before it returns in the child.
pub(crate) fn watch(in_child: extern "C" fn()) {
    #[cfg(unix)]
    // SAFETY: the hooks are plain functions, which the C library forgets if they are unloaded.
    unsafe {
        libc::pthread_atfork(Some(before), Some(after), Some(after_in_child));
        libc::pthread_atfork(None, None, Some(in_child));
    }
    #[cfg(not(unix))]
    let _ = in_child;
}

#[cfg(unix)]
extern "C" fn before() {
    OWN_FORKS.set(OWN_FORKS.get() + 1);
    FORKS.fetch_add(1, SeqCst);
    for _ in (0..MOST_PAUSES).take_while(|_| CHANGES.load(SeqCst) > 0) {
        std::thread::sleep(PAUSE);
    }
}

#[cfg(unix)]
extern "C" fn after() {
    // Some C libraries run this for a fork that had begun before the hooks were added.
    if let Some(fewer) = OWN_FORKS.get().checked_sub(1) {
        FORKS.fetch_sub(1, SeqCst);
        OWN_FORKS.set(fewer);
    }
}

#[cfg(unix)]
extern "C" fn after_in_child() {
    after();
    FORKS.store(OWN_FORKS.get(), SeqCst);
    CHANGES.store(0, SeqCst);
}
