//! Signals' masks and actions. All of it is safe in a handler.

pub(crate) use platform::*;

#[cfg(all(target_os = "linux", not(miri)))]
mod platform {
    use std::ffi::c_void;
    use std::{mem, ptr};

    pub(crate) type Handler = extern "C" fn(i32, *mut libc::siginfo_t, *mut c_void);

    /// If a thread raises one of these while it is blocked, the kernel kills the process instead of
    /// running its handler. Some sandboxes answer system calls from a handler of SIGSYS.
    const FAULTS: [i32; 6] = [
        libc::SIGSEGV,
        libc::SIGBUS,
        libc::SIGILL,
        libc::SIGFPE,
        libc::SIGTRAP,
        libc::SIGSYS,
    ];

    /// Runs `work` where no handler interrupts it. A thread that it starts inherits the mask, and so
    /// never takes a signal that the program means for its own threads.
    pub(crate) fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
        // SAFETY: a signal set holds only integers.
        let (mut most, mut before): (libc::sigset_t, libc::sigset_t) = unsafe { mem::zeroed() };
        // SAFETY: the pointers are valid for the calls.
        unsafe {
            libc::sigfillset(&mut most);
            for fault in FAULTS {
                libc::sigdelset(&mut most, fault);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &most, &mut before);
        }
        let result: T = work();
        // SAFETY: the pointer is valid for the call.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut()) };
        result
    }

    /// Whether the calling thread blocks a signal that has a handler, as it does while that runs.
    pub(crate) fn may_be_in_handler() -> bool {
        // SAFETY: a signal set holds only integers, and with no new set the call only reads.
        let blocked: libc::sigset_t = unsafe {
            let mut blocked: libc::sigset_t = mem::zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut blocked);
            blocked
        };
        (1..=libc::SIGRTMAX())
            // SAFETY: the set is initialised.
            .filter(|&signal| unsafe { libc::sigismember(&blocked, signal) } == 1)
            .map(action)
            // A handler with `SA_NODEFER`, such as the library's, does not block its signal. If
            // that is blocked even so, the program did it, as for `sigwait`.
            .filter(|action| action.sa_flags & libc::SA_NODEFER == 0)
            .any(|action| ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction))
    }

    /// Takes `signal` on the calling thread, since every other may be stopped or have it blocked.
    pub(crate) fn raise_with(signal: i32, disposition: libc::sighandler_t) {
        set_action(signal, &action_for(disposition));
        // SAFETY: a signal set holds only integers, and the calls are allowed in a signal handler.
        unsafe {
            let (mut one, mut before): (libc::sigset_t, libc::sigset_t) = mem::zeroed();
            libc::sigaddset(&mut one, signal);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &one, &mut before);
            libc::raise(signal);
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        }
    }

    pub(crate) fn action(signal: i32) -> libc::sigaction {
        // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only reads.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            action
        }
    }

    /// For the default, or one of the library's handlers.
    pub(crate) fn action_for(disposition: libc::sighandler_t) -> libc::sigaction {
        // SAFETY: all zeros is a valid `sigaction`.
        let mut action: libc::sigaction = unsafe { mem::zeroed() };
        action.sa_sigaction = disposition;
        // A thread that is stopped in the handler must still be able to take a second signal.
        action.sa_flags = libc::SA_RESTART | libc::SA_SIGINFO | libc::SA_NODEFER;
        action
    }

    /// Does nothing lasting if another thread has just put something in place of `expected`.
    pub(crate) fn replace_action(signal: i32, expected: libc::sighandler_t, new: &libc::sigaction) {
        let found: libc::sigaction = set_action(signal, new);
        if found.sa_sigaction != expected {
            set_action(signal, &found);
        }
    }

    /// Returns the old one.
    fn set_action(signal: i32, new: &libc::sigaction) -> libc::sigaction {
        // SAFETY: all zeros is a valid `sigaction`. The new one is the default, the program's own or
        // one of the library's handlers.
        unsafe {
            let mut old: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, new, &mut old);
            old
        }
    }

    /// Calls a handler as the kernel does, with three arguments however many it takes.
    ///
    /// # Safety
    /// `handler` must be the default, which is not called, or a handler that is still loaded.
    pub(crate) unsafe fn call(
        handler: libc::sighandler_t,
        signal: i32,
        info: *mut libc::siginfo_t,
        context: *mut c_void,
    ) {
        // SAFETY: the default is null, which is `None`.
        if let Some(handler) = unsafe { mem::transmute::<usize, Option<Handler>>(handler) } {
            handler(signal, info, context);
        }
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
mod platform {
    pub(crate) fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    pub(crate) fn may_be_in_handler() -> bool {
        false
    }
}
