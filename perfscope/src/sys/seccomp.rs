//! Finds out whether a seccomp filter would kill the program for calling perf_event_open(2).
//!
//! A process cannot read its own filter, so the call is made by a child that may die of it.

use std::io;

/// Whether the calling thread would be killed, or sent SIGSYS, by a call of perf_event_open(2).
/// An error means that it has a filter, and that the call could not be tried.
pub(crate) use platform::kills_on_perf_event_open;

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
mod platform {
    use std::ffi::{c_int, c_ulong, c_void};
    use std::ptr;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use super::io;

    const CHILD_STACK_BYTES: usize = 64 << 10;

    pub(crate) fn kills_on_perf_event_open() -> io::Result<bool> {
        // No filter is ever removed, and each death leaves a line in the audit log.
        static HAS_KILLED: AtomicBool = AtomicBool::new(false);
        if !HAS_KILLED.load(Relaxed) && has_filter() {
            let status: c_int = with_signals_blocked(|| without_core_dumps(run_child))?;
            HAS_KILLED.fetch_or(libc::WIFSIGNALED(status), Relaxed);
        }
        Ok(HAS_KILLED.load(Relaxed))
    }

    /// Procfs comes first, because a filter may forbid `prctl` too.
    fn has_filter() -> bool {
        let Ok(status) = std::fs::read("/proc/thread-self/status") else {
            return prctl(libc::PR_GET_SECCOMP, 0) > 0;
        };
        let status = String::from_utf8_lossy(&status);
        let mode = status
            .lines()
            .find_map(|line| line.strip_prefix("Seccomp:"));
        mode.is_some_and(|mode| mode.trim() != "0")
    }

    /// The child must run none of the program's handlers. SECCOMP_RET_TRAP then kills it too.
    fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
        // SAFETY: a signal set is plain integers, and the pointers are valid for the calls.
        unsafe {
            let [mut all, mut before]: [libc::sigset_t; 2] = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
            let result: T = work();
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
            result
        }
    }

    /// The child's death must not start a core dump. A piped `core_pattern` ignores a limit of 0,
    /// and before Linux 5.16 a dump kills all who share the memory. The flag that prevents it
    /// belongs to that memory, so for this moment the program is not dumpable either.
    fn without_core_dumps(work: impl FnOnce() -> io::Result<c_int>) -> io::Result<c_int> {
        match prctl(libc::PR_GET_DUMPABLE, 0) {
            0 => work(),
            1 if prctl(libc::PR_SET_DUMPABLE, 0) == 0 => {
                let result: io::Result<c_int> = work();
                prctl(libc::PR_SET_DUMPABLE, 1);
                result
            }
            // `fs.suid_dumpable` can make it 2, which a program cannot set again.
            _ => Err(io::Error::other("core dumps could not be suspended")),
        }
    }

    /// Returns the child's wait status.
    ///
    /// The child shares the program's memory, since after a `fork` the program would take a fault
    /// at its next write to every page. It has no exit signal, so there is no SIGCHLD, and `wait`
    /// does not see it. `clone` runs no `pthread_atfork` handlers.
    fn run_child() -> io::Result<c_int> {
        extern "C" fn call(_: *mut c_void) -> c_int {
            const CLOSE_ON_EXEC: c_ulong = 8;
            // SAFETY: with no attributes the call opens nothing. A filter sees only the pointer.
            unsafe {
                let attributes: *const c_void = ptr::null();
                libc::syscall(
                    libc::SYS_perf_event_open,
                    attributes,
                    0,
                    -1,
                    -1,
                    CLOSE_ON_EXEC,
                );
            }
            0
        }
        let mut stack: Vec<u128> = Vec::with_capacity(CHILD_STACK_BYTES / size_of::<u128>());
        let top: *mut c_void = stack.spare_capacity_mut().as_mut_ptr_range().end.cast();
        let mut status: c_int = 0;
        // SAFETY: the child has a stack of its own, and writes no other memory but this thread's
        // errno. With CLONE_VFORK this thread is suspended until the child has ended.
        let has_ended: bool = unsafe {
            let flags: c_int = libc::CLONE_VM | libc::CLONE_VFORK;
            let child: c_int = libc::clone(call, top, flags, ptr::null_mut());
            child > 0 && libc::waitpid(child, &mut status, libc::__WCLONE) == child
        };
        has_ended
            .then_some(status)
            .ok_or_else(io::Error::last_os_error)
    }

    fn prctl(option: c_int, value: c_ulong) -> c_int {
        const UNUSED: c_ulong = 0;
        // SAFETY: the options that are used here take only integers.
        unsafe { libc::prctl(option, value, UNUSED, UNUSED, UNUSED) }
    }
}

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
mod platform {
    pub(crate) fn kills_on_perf_event_open() -> super::io::Result<bool> {
        Ok(false)
    }
}
