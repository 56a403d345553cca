//! Where a handler leaves a signal for the reporting thread. All but [`wait`] is safe in a handler.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::Arrival;

/// [`EMPTY`], [`HANDLED`], [`DROPPED`] or a fatal signal. It is the futex that every wait sleeps on.
static POSTED: AtomicI32 = AtomicI32::new(EMPTY);
const EMPTY: i32 = 0;
const HANDLED: i32 = -1;
const DROPPED: i32 = -2;

/// The process that collects what is posted. A forked child inherits only the handlers.
static OWNER: AtomicU32 = AtomicU32::new(0);

static COULD_ALLOCATE: AtomicBool = AtomicBool::new(false);

fn code(arrival: Arrival) -> i32 {
    match arrival {
        Arrival::Fatal(signal) => signal,
        Arrival::Handled => HANDLED,
        Arrival::Dropped => DROPPED,
    }
}

pub(super) fn open() {
    POSTED.store(EMPTY, SeqCst);
    OWNER.store(std::process::id(), SeqCst);
}

pub(super) fn is_open() -> bool {
    OWNER.load(SeqCst) == std::process::id()
}

/// A fatal signal takes the place of any other arrival. Otherwise the earlier one stays.
pub(super) fn post(arrival: Arrival) {
    COULD_ALLOCATE.store(false, SeqCst);
    let new: i32 = code(arrival);
    let replace = |old: i32| (old == EMPTY || (old < 0 && new > 0)).then_some(new);
    let _ = POSTED.fetch_update(SeqCst, SeqCst, replace);
    wake_all();
}

pub(super) fn posted() -> Option<Arrival> {
    match POSTED.load(SeqCst) {
        EMPTY => None,
        _ if !is_open() => None,
        HANDLED => Some(Arrival::Handled),
        DROPPED => Some(Arrival::Dropped),
        signal => Some(Arrival::Fatal(signal)),
    }
}

/// Sleeps until something is posted, or until about `timeout`. It stays posted until it is passed on.
pub(crate) fn wait(timeout: Duration) -> Option<Arrival> {
    sleep_while_posted(EMPTY, timeout);
    let arrival: Arrival = posted()?;
    drop(black_box(Box::new(0_u8)));
    COULD_ALLOCATE.store(true, SeqCst);
    Some(arrival)
}

/// Whether the reporting thread has got past the allocator's lock since the last post.
pub(super) fn could_allocate() -> bool {
    COULD_ALLOCATE.load(SeqCst)
}

pub(super) fn clear(arrival: Arrival) {
    let _ = POSTED.compare_exchange(code(arrival), EMPTY, SeqCst, SeqCst);
    wake_all();
}

/// Whether it was cleared within `limit`.
pub(super) fn wait_until_cleared(arrival: Arrival, limit: Duration) -> bool {
    let start = Instant::now();
    while POSTED.load(SeqCst) == code(arrival) {
        match limit.checked_sub(start.elapsed()) {
            Some(left) => sleep_while_posted(code(arrival), left),
            None => return false,
        }
    }
    true
}

fn sleep_while_posted(value: i32, timeout: Duration) {
    let limit: [libc::c_long; 2] = super::reminder::timespec(timeout);
    let futex: *mut i32 = POSTED.as_ptr();
    // SAFETY: both pointers are valid for the call.
    unsafe { libc::syscall(libc::SYS_futex, futex, libc::FUTEX_WAIT, value, &limit) };
}

fn wake_all() {
    // SAFETY: the pointer is to a static.
    unsafe { libc::syscall(libc::SYS_futex, POSTED.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}
