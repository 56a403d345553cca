//! What the command inherited and has since changed, which the program must get as it was.
//!
//! Before `main`, Rust's runtime ignores SIGPIPE and opens `/dev/null` on closed standard streams.
//! So the state is read earlier still, by a function that the loader calls.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{mem, ptr};

static WAS_IGNORED: [(i32, AtomicBool); 2] = [
    (libc::SIGPIPE, AtomicBool::new(false)),
    (libc::SIGCHLD, AtomicBool::new(false)),
];

/// By descriptor.
static WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

#[used]
#[cfg_attr(
    target_vendor = "apple",
    unsafe(link_section = "__DATA,__mod_init_func")
)]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static AT_LOAD: extern "C" fn() = remember;

extern "C" fn remember() {
    for (signal, was_ignored) in &WAS_IGNORED {
        was_ignored.store(is_ignored(*signal), Relaxed);
    }
    for (descriptor, was_closed) in (0..).zip(&WAS_CLOSED) {
        // SAFETY: the call takes only integers, and changes nothing.
        was_closed.store(
            unsafe { libc::fcntl(descriptor, libc::F_GETFD) } < 0,
            Relaxed,
        );
    }
}

/// # Safety
///
/// It closes standard streams, so it is only for a child between `fork` and `exec`.
pub(super) unsafe fn restore() {
    for (signal, _) in WAS_IGNORED.iter().filter(|(_, was)| was.load(Relaxed)) {
        // SAFETY: ignoring a signal installs no code.
        unsafe { libc::signal(*signal, libc::SIG_IGN) };
    }
    for (descriptor, _) in (0..).zip(&WAS_CLOSED).filter(|(_, was)| was.load(Relaxed)) {
        // SAFETY: nothing uses the stream before `exec`.
        unsafe { libc::close(descriptor) };
    }
}

pub(super) fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
