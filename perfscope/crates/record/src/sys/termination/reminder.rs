//! Has the kernel send a signal again a little later.
//!
//! The system calls are made directly, since the C library's `timer_create` may allocate.

use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::time::Duration;
use std::{mem, ptr};

/// The kernel's id for the timer, or [`NONE`].
static TIMER: AtomicI32 = AtomicI32::new(NONE);
const NONE: i32 = -1;

/// Takes the place of any earlier reminder. False if the process may have no timer.
pub(super) fn set(signal: i32, delay: Duration) -> bool {
    let (mut timer, once): (i32, [[libc::c_long; 2]; 2]) = (NONE, [[0; 2], timespec(delay)]);
    // SAFETY: all zeros is a valid `sigevent`, and the pointers are valid for the calls.
    unsafe {
        let mut event: libc::sigevent = mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, signal);
        libc::syscall(
            libc::SYS_timer_create,
            libc::CLOCK_MONOTONIC,
            &event,
            &mut timer,
        );
        replace(timer);
        libc::syscall(
            libc::SYS_timer_settime,
            timer,
            0,
            &once,
            ptr::null_mut::<u8>(),
        ) == 0
    }
}

pub(super) fn cancel() {
    replace(NONE);
}

/// A child inherits no timer, and its own may get the same id.
pub(super) fn forget_after_fork() {
    TIMER.store(NONE, SeqCst);
}

fn replace(timer: i32) {
    if let earlier @ 0.. = TIMER.swap(timer, SeqCst) {
        // SAFETY: the call takes only an integer.
        unsafe { libc::syscall(libc::SYS_timer_delete, earlier) };
    }
}

/// As the kernel takes it, whatever the C library's `time_t` is.
pub(super) fn timespec(time: Duration) -> [libc::c_long; 2] {
    [
        time.as_secs().min(i32::MAX as u64) as _,
        time.subsec_nanos() as _,
    ]
}
