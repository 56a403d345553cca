//! Finds out whether a seccomp filter would kill the program for a system call.
//!
//! A process cannot read its own filter, so the call is made by a child that may die of it.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The library's calls that hardened services commonly forbid.
#[derive(Clone, Copy)]
pub enum RiskyCall {
    PerfEventOpen,
    /// systemd's manual advises forbidding it along with `MemoryDenyWriteExecute=`.
    MemfdCreate,
    /// It is in systemd's set `@privileged`.
    Fchown,
    /// Of the family `AF_UNIX`.
    Socket,
    TimerCreate,
    ProcessVmReadv,
    Ptrace,
}

static FORBIDS_TRIALS: AtomicBool = AtomicBool::new(false);

/// For a program whose filter may kill it for the trial itself.
pub fn forbid_trials() {
    FORBIDS_TRIALS.store(true, Relaxed);
}

/// Whether the calling thread would be killed, or sent SIGSYS, by a call of perf_event_open(2).
/// An error means that it has a filter, and that the call could not be tried.
pub fn kills_on_perf_event_open() -> io::Result<bool> {
    kills_on(RiskyCall::PerfEventOpen)
}

/// Whether the calling thread is known to be killed for making a Unix socket.
pub fn kills_on_socket() -> bool {
    !FORBIDS_TRIALS.load(Relaxed) && matches!(kills_on(RiskyCall::Socket), Ok(true))
}

/// Whether a call that the library can do without is known to leave the calling thread alive.
pub fn is_survivable(call: RiskyCall) -> bool {
    match FORBIDS_TRIALS.load(Relaxed) {
        true => !platform::has_filter(),
        false => matches!(kills_on(call), Ok(false)),
    }
}

fn kills_on(call: RiskyCall) -> io::Result<bool> {
    // A fatal call is remembered and not tried again: no filter is ever removed, and each killed
    // child leaves a line in the audit log.
    static HAS_KILLED: [AtomicBool; 7] = [const { AtomicBool::new(false) }; 7];
    let has_killed: &AtomicBool = &HAS_KILLED[call as usize];
    if !has_killed.load(Relaxed) && platform::has_filter() {
        has_killed.fetch_or(platform::kills_a_child(call)?, Relaxed);
    }
    Ok(has_killed.load(Relaxed))
}

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
mod platform {
    use std::ffi::{c_int, c_long, c_ulong, c_void};
    use std::ptr;

    use super::{RiskyCall, io};

    const CHILD_STACK_BYTES: usize = 64 << 10;

    pub(super) fn kills_a_child(call: RiskyCall) -> io::Result<bool> {
        let status: c_int = with_signals_blocked(|| without_core_dumps(|| run_child(call)))?;
        Ok(libc::WIFSIGNALED(status))
    }

    /// The call's number, and arguments with which it fails and does nothing. A filter cannot
    /// follow a pointer, but it may well look at the flags.
    fn harmless_form(call: RiskyCall) -> [c_long; 6] {
        const PERF_FLAG_FD_CLOEXEC: c_long = 8;
        match call {
            RiskyCall::PerfEventOpen => [
                libc::SYS_perf_event_open,
                0,
                0,
                -1,
                -1,
                PERF_FLAG_FD_CLOEXEC,
            ],
            RiskyCall::MemfdCreate => {
                [libc::SYS_memfd_create, 0, libc::MFD_CLOEXEC.into(), 0, 0, 0]
            }
            RiskyCall::Fchown => [libc::SYS_fchown, -1, -1, -1, 0, 0],
            RiskyCall::Socket => [
                libc::SYS_socket,
                libc::AF_UNIX.into(),
                (libc::SOCK_STREAM | libc::SOCK_CLOEXEC).into(),
                -1,
                0,
                0,
            ],
            RiskyCall::TimerCreate => [libc::SYS_timer_create, c_int::MAX.into(), 0, 0, 0, 0],
            RiskyCall::ProcessVmReadv => [libc::SYS_process_vm_readv, 0, 0, 0, 0, 0],
            RiskyCall::Ptrace => [libc::SYS_ptrace, libc::PTRACE_SEIZE as c_long, -1, 0, 0, 0],
        }
    }

    /// Procfs comes first, because a filter may forbid `prctl` too.
    pub(super) fn has_filter() -> bool {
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
    fn run_child(call: RiskyCall) -> io::Result<c_int> {
        extern "C" fn make_call(form: *mut c_void) -> c_int {
            // SAFETY: this is the parent's `form`, which outlives the child and is harmless.
            unsafe {
                let [number, first, second, third, fourth, fifth] = *form.cast::<[c_long; 6]>();
                libc::syscall(number, first, second, third, fourth, fifth);
            }
            0
        }
        let mut form: [c_long; 6] = harmless_form(call);
        let mut stack: Vec<u128> = Vec::with_capacity(CHILD_STACK_BYTES / size_of::<u128>());
        let top: *mut c_void = stack.spare_capacity_mut().as_mut_ptr_range().end.cast();
        let mut status: c_int = 0;
        // SAFETY: the child has a stack of its own, and writes no other memory but this thread's
        // errno. With CLONE_VFORK this thread waits until the child has ended.
        let has_ended: bool = unsafe {
            let flags: c_int = libc::CLONE_VM | libc::CLONE_VFORK;
            let child: c_int = libc::clone(make_call, top, flags, (&raw mut form).cast());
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
    pub(super) fn has_filter() -> bool {
        false
    }

    pub(super) fn kills_a_child(_call: super::RiskyCall) -> super::io::Result<bool> {
        Ok(false)
    }
}
