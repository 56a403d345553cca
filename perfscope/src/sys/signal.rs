//! Lets one thread finish its work before SIGINT or SIGTERM ends the process.

pub(crate) use platform::*;

#[cfg(target_os = "linux")]
mod platform {
    use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::SeqCst};
    use std::time::Duration;
    use std::{mem, ptr};

    use crate::sys::process::SavedErrno;

    /// The signal that arrived, or 0. It is also the futex that [`wait`] sleeps on.
    static CAUGHT: AtomicI32 = AtomicI32::new(0);

    /// The process that has a thread in [`wait`]. A forked child inherits only the handler.
    static WAITING_PROCESS: AtomicU32 = AtomicU32::new(0);

    /// Catches those of the two signals that would otherwise end the process on the spot.
    ///
    /// A program that handles or ignores one already decides for itself when to exit.
    pub(crate) fn catch_termination() {
        WAITING_PROCESS.store(std::process::id(), SeqCst);
        for signal in [libc::SIGINT, libc::SIGTERM] {
            if disposition(signal) == libc::SIG_DFL {
                set_disposition(signal, handler_address());
            }
        }
    }

    /// Sleeps until a signal is caught, and gives its number; or until about `timeout`.
    pub(crate) fn wait(timeout: Duration) -> Option<i32> {
        // SAFETY: the structure holds only integers.
        let mut limit: libc::timespec = unsafe { mem::zeroed() };
        limit.tv_sec = timeout.as_secs().min(i32::MAX as u64) as _;
        limit.tv_nsec = timeout.subsec_nanos() as _;
        // SAFETY: both pointers are valid for the call.
        unsafe {
            libc::syscall(
                libc::SYS_futex,
                CAUGHT.as_ptr(),
                libc::FUTEX_WAIT,
                0,
                &limit,
            )
        };
        Some(CAUGHT.load(SeqCst)).filter(|&signal| signal != 0)
    }

    /// Ends the process as `signal` would have.
    pub(crate) fn terminate(signal: i32) {
        set_disposition(signal, libc::SIG_DFL);
        // SAFETY: the calls have no preconditions, and are allowed in a signal handler.
        unsafe { libc::kill(libc::getpid(), signal) };
    }

    /// Runs `start` with every signal blocked, so that a thread it starts never takes one that the
    /// program means for its own threads.
    pub(crate) fn with_signals_blocked<T>(start: impl FnOnce() -> T) -> T {
        // SAFETY: a signal set holds only integers.
        let (mut all, mut before): (libc::sigset_t, libc::sigset_t) = unsafe { mem::zeroed() };
        // SAFETY: the pointers are valid for the calls.
        unsafe {
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        }
        let result: T = start();
        // SAFETY: as above.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut()) };
        result
    }

    extern "C" fn handler(signal: i32) {
        let _errno = SavedErrno::save();
        // A handler installed later may chain to this one. The signal is then the program's.
        if disposition(signal) != handler_address() {
            return;
        }
        // A second signal is the user's way out of a report that is stuck.
        if WAITING_PROCESS.load(SeqCst) != std::process::id() || CAUGHT.swap(signal, SeqCst) != 0 {
            return terminate(signal);
        }
        // SAFETY: the pointer is to a static.
        unsafe { libc::syscall(libc::SYS_futex, CAUGHT.as_ptr(), libc::FUTEX_WAKE, 1) };
    }

    fn handler_address() -> libc::sighandler_t {
        handler as extern "C" fn(i32) as libc::sighandler_t
    }

    fn disposition(signal: i32) -> libc::sighandler_t {
        // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only reads.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            action.sa_sigaction
        }
    }

    fn set_disposition(signal: i32, disposition: libc::sighandler_t) {
        // SAFETY: all zeros is a valid `sigaction`. The disposition is the default or `handler`,
        // which makes only calls that are allowed in a signal handler.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = disposition;
            action.sa_flags = libc::SA_RESTART;
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    pub(crate) fn catch_termination() {}

    pub(crate) fn wait(timeout: std::time::Duration) -> Option<i32> {
        std::thread::sleep(timeout);
        None
    }

    pub(crate) fn terminate(_signal: i32) {}

    pub(crate) fn with_signals_blocked<T>(start: impl FnOnce() -> T) -> T {
        start()
    }
}
