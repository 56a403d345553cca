//! Tries work in a copy of the process, to learn whether it would abort or hang the real one.
//!
//! Rust aborts when an allocation fails, and an allocator waits for ever for a lock that its own
//! thread holds. Neither can be caught, but a copy has the same heap, limits and locks, and so meets
//! the same end. Nothing here allocates.

pub(crate) use platform::*;

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub enum RehearsalResult {
    Finished,
    Died,
    Stuck,
    /// No copy could be made, or its end could not be seen.
    NotTried,
}

#[cfg(target_os = "linux")]
mod platform {
    use std::fs::File;
    use std::io::Read;
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::time::{Duration, Instant};

    use super::RehearsalResult;
    use crate::sys::signal;

    /// Memory that is withheld from the copy as a margin, since the program's other threads go on
    /// allocating.
    const MARGIN_BYTES: usize = 1 << 20;

    /// How long each copy in turn may be idle. A lock that another thread held when a copy was made
    /// is never released in it, but may well be free in the next.
    const IDLE_LIMITS_MS: [u64; 10] = [50, 50, 50, 50, 50, 100, 100, 200, 400, 1500];

    /// A copy is idle while it runs for less than one part in this many, as one that polls a lock.
    const IDLE_SHARE: u32 = 100;

    /// Ends a copy that waits for a lock by spinning.
    const TIME_LIMIT: Duration = Duration::from_secs(30);

    const POLL_INTERVAL: Duration = Duration::from_millis(2);

    /// Whether `ulimit -v` or `ulimit -d` is near enough that a report might reach it.
    pub(crate) fn is_memory_short() -> bool {
        // A report takes a few times the memory of the rows that it is made from.
        lacks_room(|used| used.saturating_mul(8).clamp(1 << 30, 16 << 30))
    }

    /// Whether either limit leaves fewer bytes than are `wanted`, given how many are in use.
    pub(crate) fn lacks_room(wanted: impl Fn(u64) -> u64) -> bool {
        // Each with its field in /proc/pid/statm.
        [(libc::RLIMIT_AS, 0), (libc::RLIMIT_DATA, 5)]
            .into_iter()
            .any(|(resource, field)| {
                let mut limit = libc::rlimit64 {
                    rlim_cur: libc::RLIM64_INFINITY,
                    rlim_max: 0,
                };
                // SAFETY: the pointer is valid for the call.
                unsafe { libc::getrlimit64(resource, &mut limit) };
                limit.rlim_cur != libc::RLIM64_INFINITY
                    && bytes_in_use(field)
                        .is_none_or(|used| limit.rlim_cur.saturating_sub(used) < wanted(used))
            })
    }

    fn bytes_in_use(field: usize) -> Option<u64> {
        let mut text = [0u8; 160];
        let mut file = File::open("/proc/thread-self/statm").ok()?;
        let length: usize = file.read(&mut text).ok()?;
        let mut fields = str::from_utf8(text.get(..length)?).ok()?.split(' ');
        let pages: u64 = fields.nth(field)?.parse().ok()?;
        // SAFETY: the call has no preconditions.
        Some(pages * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64)
    }

    /// `work` must change nothing outside the process's own memory.
    pub(crate) fn rehearse(work: &dyn Fn()) -> RehearsalResult {
        for idle_limit in IDLE_LIMITS_MS.map(Duration::from_millis) {
            let copy: libc::pid_t = signal::with_signals_blocked(|| match copy_process() {
                0 => perform(work),
                copy => copy,
            });
            if copy < 0 {
                return RehearsalResult::NotTried;
            }
            if let Some(outcome) = watch(copy, idle_limit) {
                return outcome;
            }
        }
        RehearsalResult::Stuck
    }

    /// Unlike `fork`, this takes no lock and runs no handler. The child's end raises no SIGCHLD, and
    /// the program's `wait` does not see it.
    #[cfg(target_env = "gnu")]
    fn copy_process() -> libc::pid_t {
        let none: libc::c_long = 0;
        // SAFETY: with no flags, the child shares no memory and goes on from here.
        unsafe { libc::syscall(libc::SYS_clone, none, none, none, none, none) as libc::pid_t }
    }

    /// musl remembers a thread's id, so after a bare `clone` its `abort` would signal the parent.
    #[cfg(not(target_env = "gnu"))]
    fn copy_process() -> libc::pid_t {
        // SAFETY: the child is ended if it waits for a lock.
        unsafe { libc::fork() }
    }

    fn perform(work: &dyn Fn()) -> ! {
        extern "C" fn fail() {
            // SAFETY: the process just ends.
            unsafe { libc::_exit(1) }
        }
        // SAFETY: the calls change only this copy, which never returns to the program's code.
        unsafe {
            // Its death must leave no message or core dump, and run none of the program's handlers.
            libc::close(libc::STDERR_FILENO);
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            for signal in [libc::SIGABRT, libc::SIGSEGV, libc::SIGBUS, libc::SIGILL] {
                libc::signal(signal, libc::SIG_DFL);
            }
            let margin: *mut libc::c_void = libc::mmap(
                std::ptr::null_mut(),
                MARGIN_BYTES,
                libc::PROT_READ | libc::PROT_WRITE,
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
                -1,
                0,
            );
            // An allocator may call `exit` when memory runs out, and the last hook added runs first.
            let has_finished: bool = margin != libc::MAP_FAILED
                && libc::atexit(fail) == 0
                && catch_unwind(AssertUnwindSafe(work)).is_ok();
            libc::_exit(i32::from(!has_finished))
        }
    }

    /// Waits for the copy's end. `None` if it fell idle, and was ended for that.
    fn watch(copy: libc::pid_t, idle_limit: Duration) -> Option<RehearsalResult> {
        let start = Instant::now();
        let (mut cpu_time, mut idle_since) = (Duration::ZERO, start);
        while idle_since.elapsed() < idle_limit && start.elapsed() < TIME_LIMIT {
            std::thread::sleep(POLL_INTERVAL);
            if let Some(outcome) = reap(copy, libc::WNOHANG) {
                return Some(outcome);
            }
            let now: Duration = cpu_time_of(copy).unwrap_or(cpu_time);
            if now > cpu_time + idle_limit / IDLE_SHARE {
                (cpu_time, idle_since) = (now, Instant::now());
            }
        }
        signal::with_signals_blocked(|| {
            // SAFETY: the call takes only integers. The id is the copy's until it is reaped.
            unsafe { libc::kill(copy, libc::SIGKILL) };
            reap(copy, 0);
        });
        (start.elapsed() >= TIME_LIMIT).then_some(RehearsalResult::Stuck)
    }

    fn reap(copy: libc::pid_t, flags: libc::c_int) -> Option<RehearsalResult> {
        let mut status: libc::c_int = 0;
        // SAFETY: the pointer is valid for the call.
        match unsafe { libc::waitpid(copy, &mut status, flags | libc::__WALL) } {
            0 => None,
            ..0 => Some(RehearsalResult::NotTried),
            _ if status == 0 => Some(RehearsalResult::Finished),
            _ => Some(RehearsalResult::Died),
        }
    }

    fn cpu_time_of(process: libc::pid_t) -> Option<Duration> {
        // SAFETY: both values are plain integers, and the pointers are valid for the calls.
        unsafe {
            let (mut clock, mut time): (libc::clockid_t, libc::timespec) = std::mem::zeroed();
            (libc::clock_getcpuclockid(process, &mut clock) == 0
                && libc::clock_gettime(clock, &mut time) == 0)
                .then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    pub(crate) fn is_memory_short() -> bool {
        false
    }

    pub(crate) fn lacks_room(_wanted: impl Fn(u64) -> u64) -> bool {
        false
    }

    pub(crate) fn rehearse(_work: &dyn Fn()) -> super::RehearsalResult {
        super::RehearsalResult::NotTried
    }
}
