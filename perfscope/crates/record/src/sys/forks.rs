//! Keeps a fork from falling between a change to a descriptor and the library's note of it.
//!
//! The kernel copies a process's descriptors first and its memory later, so no order of the two
//! steps would do: a fork and a change have to take turns. This is no ordinary lock, because a
//! signal handler may fork, and because the program's own fork handlers take locks in an order that
//! the library cannot know. So no wait is endless, and at worst a child keeps a descriptor.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use super::signal;

/// Together, a wait of at least a second.
const PAUSE: Duration = Duration::from_micros(100);
const MOST_PAUSES: u32 = 10_000;

static CHANGES: AtomicU32 = AtomicU32::new(0);
static FORKS: AtomicU32 = AtomicU32::new(0);

/// What [`watch`] was given. A `OnceLock` would not do, since a fork could catch it half set.
static IN_CHILD: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());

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

/// Has every fork wait for its turn, and run `in_child` before it returns in the child. Any number
/// of threads may call this at once, with the same function.
pub(crate) fn watch(in_child: extern "C" fn()) {
    IN_CHILD.store(in_child as *mut (), SeqCst);
    add_hooks();
}

/// Runs `in_child` in every child from now on, before its fork returns.
pub(crate) fn in_each_child(_in_child: extern "C" fn()) {
    #[cfg(unix)]
    // SAFETY: the hook is a plain function, which the C library forgets if it is unloaded.
    unsafe {
        libc::pthread_atfork(None, None, Some(_in_child))
    };
}

/// The hooks are added when the library is loaded, since the first region would be too late. A fork
/// that another thread had already begun would not run them, and its child would wait for ever for
/// start-up to finish.
#[cfg(all(feature = "enabled", target_os = "linux", not(miri)))]
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = add_hooks;

extern "C" fn add_hooks() {
    static HAS_HOOKS: AtomicBool = AtomicBool::new(false);
    if !HAS_HOOKS.swap(true, SeqCst) {
        #[cfg(unix)]
        // SAFETY: the hooks are plain functions, which the C library forgets if they are unloaded.
        unsafe {
            libc::pthread_atfork(Some(before), Some(after), Some(after_in_child))
        };
    }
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
    // SAFETY: the pointer is null, which is `None`, or else the function that `watch` was given.
    let in_child: Option<extern "C" fn()> = unsafe { std::mem::transmute(IN_CHILD.load(SeqCst)) };
    if let Some(in_child) = in_child {
        in_child();
    }
}
