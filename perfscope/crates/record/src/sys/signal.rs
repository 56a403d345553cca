//! Signal masks, and a way to let one thread finish its work before SIGINT or SIGTERM ends the
//! process.

pub use platform::*;

#[cfg(all(target_os = "linux", not(miri)))]
mod platform {
    use std::ffi::c_void;
    use std::sync::OnceLock;
    use std::sync::atomic::{AtomicI32, AtomicU32, AtomicUsize, Ordering::SeqCst};
    use std::time::{Duration, Instant};
    use std::{mem, ptr};

    use perfscope_os::markers;
    use perfscope_os::process::SavedErrno;

    const TERMINATIONS: [i32; 2] = [libc::SIGINT, libc::SIGTERM];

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

    /// How long a thread is stopped if it may hold a lock that the waiting thread needs.
    const BRIEF_STOP: Duration = Duration::from_secs(2);

    /// After this long, the signal takes effect whether or not the waiting thread has finished.
    const LONGEST_STOP: Duration = Duration::from_secs(60);

    /// The signal that arrived, or 0. It is also the futex that every wait here sleeps on.
    static CAUGHT: AtomicI32 = AtomicI32::new(0);

    /// The process that has a thread in [`wait`]. A forked child inherits only the handler.
    static WAITING_PROCESS: AtomicU32 = AtomicU32::new(0);

    /// What each of [`TERMINATIONS`] did before: the default, or another copy of this handler.
    static DISPLACED: [AtomicUsize; 2] = [const { AtomicUsize::new(libc::SIG_DFL) }; 2];

    static IS_NEEDED: OnceLock<fn() -> bool> = OnceLock::new();

    /// Catches those of the two signals that would otherwise end the process on the spot.
    ///
    /// A program that handles or ignores one already decides for itself when to exit. `is_needed`
    /// says whether the calling thread is in work that the waiting thread needs it to finish.
    pub(crate) fn catch_termination(is_needed: fn() -> bool) {
        IS_NEEDED.get_or_init(|| is_needed);
        CAUGHT.store(0, SeqCst);
        WAITING_PROCESS.store(std::process::id(), SeqCst);
        let marker = |handler: libc::sighandler_t| format!("handler-{handler:x}");
        markers::add(&marker(handler_address()));
        for (signal, displaced) in TERMINATIONS.into_iter().zip(&DISPLACED) {
            let present: libc::sighandler_t = action(signal).sa_sigaction;
            if present == libc::SIG_DFL
                || (present != handler_address() && markers::count(&marker(present)) > 0)
            {
                displaced.store(present, SeqCst);
                set_disposition(signal, handler_address());
            }
        }
    }

    /// Sleeps until a signal is caught, and gives its number; or until about `timeout`.
    pub fn wait(timeout: Duration) -> Option<i32> {
        sleep_while_caught_is(0, timeout);
        caught()
    }

    /// Lets a caught signal do what it would have done, which is nearly always to end the process.
    ///
    /// This returns in the first process of a container, for which the kernel drops the signal.
    pub(crate) fn pass_on(signal: i32) {
        let displaced: &AtomicUsize = &DISPLACED[usize::from(signal == TERMINATIONS[1])];
        raise_with(signal, displaced.swap(libc::SIG_DFL, SeqCst));
        CAUGHT.store(0, SeqCst);
        wake_all();
    }

    /// Keeps an exit that began after a signal was caught from deciding the process's status.
    pub(crate) fn end_if_caught() {
        if let Some(signal) = caught()
            && !stop_this_thread(signal, BRIEF_STOP)
        {
            raise_with(signal, libc::SIG_DFL);
        }
    }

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
            .any(|signal| ![libc::SIG_DFL, libc::SIG_IGN].contains(&action(signal).sa_sigaction))
    }

    extern "C" fn handler(signal: i32, info: *mut libc::siginfo_t, context: *mut c_void) {
        let _errno = SavedErrno::save();
        let installed: libc::sigaction = action(signal);
        // A handler installed later may chain to this one. The signal is then the program's.
        if installed.sa_sigaction != handler_address() {
            return;
        }
        if WAITING_PROCESS.load(SeqCst) != std::process::id() {
            return pass_on(signal);
        }
        // A second signal is the user's way out of a report that is stuck.
        if CAUGHT.swap(signal, SeqCst) != 0 {
            return raise_with(signal, libc::SIG_DFL);
        }
        wake_all();

        // The interrupted code may hold a lock, such as the allocator's, and so cannot always be
        // stopped for good. To let it go on is to deliver the signal a little later, which is
        // harmless unless it can tell that the signal has come.
        if IS_NEEDED.get().is_some_and(|is_needed| is_needed()) {
            return;
        }
        // A program that puts this handler back with `signal` drops the flag.
        let can_tell: bool = installed.sa_flags & libc::SA_SIGINFO != 0
            // SAFETY: with that flag, the kernel passes both structures.
            && unsafe { is_raised(&*info) || has_failed_a_call(&*context.cast()) };
        if !can_tell {
            stop_this_thread(signal, BRIEF_STOP);
        } else if !stop_this_thread(signal, LONGEST_STOP) {
            raise_with(signal, libc::SIG_DFL);
        }
    }

    /// Whether it is from `raise`, or otherwise from this process to one of its threads.
    fn is_raised(info: &libc::siginfo_t) -> bool {
        // SAFETY: a signal with this code has a sender.
        info.si_code == libc::SI_TKILL && unsafe { info.si_pid() } as u32 == std::process::id()
    }

    /// Whether the thread would go on with EINTR, which `poll` gives in spite of `SA_RESTART`.
    fn has_failed_a_call(_context: &libc::ucontext_t) -> bool {
        #[cfg(target_arch = "x86_64")]
        return _context.uc_mcontext.gregs[libc::REG_RAX as usize] == -i64::from(libc::EINTR);
        #[cfg(target_arch = "aarch64")]
        return _context.uc_mcontext.regs[0] as i64 == -i64::from(libc::EINTR);
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        false
    }

    fn caught() -> Option<i32> {
        Some(CAUGHT.load(SeqCst))
            .filter(|&signal| signal != 0 && WAITING_PROCESS.load(SeqCst) == std::process::id())
    }

    /// Whether the signal was passed on within `limit`, and left the process alive.
    fn stop_this_thread(signal: i32, limit: Duration) -> bool {
        let start = Instant::now();
        while CAUGHT.load(SeqCst) == signal {
            match limit.checked_sub(start.elapsed()) {
                Some(left) => sleep_while_caught_is(signal, left),
                None => return false,
            }
        }
        true
    }

    fn sleep_while_caught_is(value: i32, timeout: Duration) {
        // SAFETY: the structure holds only integers.
        let mut limit: libc::timespec = unsafe { mem::zeroed() };
        limit.tv_sec = timeout.as_secs().min(i32::MAX as u64) as _;
        limit.tv_nsec = timeout.subsec_nanos() as _;
        let futex: *mut i32 = CAUGHT.as_ptr();
        // SAFETY: both pointers are valid for the call.
        unsafe { libc::syscall(libc::SYS_futex, futex, libc::FUTEX_WAIT, value, &limit) };
    }

    fn wake_all() {
        // SAFETY: the pointer is to a static.
        unsafe { libc::syscall(libc::SYS_futex, CAUGHT.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
    }

    /// Takes `signal` on the calling thread, since every other may be stopped or have it blocked.
    fn raise_with(signal: i32, disposition: libc::sighandler_t) {
        set_disposition(signal, disposition);
        // SAFETY: a signal set holds only integers, and the calls are allowed in a signal handler.
        unsafe {
            let (mut one, mut before): (libc::sigset_t, libc::sigset_t) = mem::zeroed();
            libc::sigaddset(&mut one, signal);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &one, &mut before);
            libc::raise(signal);
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        }
    }

    fn handler_address() -> libc::sighandler_t {
        handler as extern "C" fn(_, _, _) as libc::sighandler_t
    }

    fn action(signal: i32) -> libc::sigaction {
        // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only reads.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            action
        }
    }

    fn set_disposition(signal: i32, disposition: libc::sighandler_t) {
        // SAFETY: all zeros is a valid `sigaction`. The disposition is the default or some copy's
        // `handler`, which makes only calls that are allowed in a signal handler.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = disposition;
            // A thread that is stopped in the handler must still be able to take a second signal.
            action.sa_flags = libc::SA_RESTART | libc::SA_SIGINFO | libc::SA_NODEFER;
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
mod platform {
    pub(crate) fn catch_termination(_is_needed: fn() -> bool) {}

    pub fn wait(timeout: std::time::Duration) -> Option<i32> {
        std::thread::sleep(timeout);
        None
    }

    pub(crate) fn pass_on(_signal: i32) {}

    pub(crate) fn end_if_caught() {}

    pub(crate) fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    pub(crate) fn may_be_in_handler() -> bool {
        false
    }
}
