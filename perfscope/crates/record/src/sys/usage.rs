//! What the kernel counts for every thread anyway, and gives out with no permission needed.

/// Totals since a thread or process began.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub minor_faults: u64,
    pub major_faults: u64,
    pub voluntary_switches: u64,
    pub involuntary_switches: u64,
}

pub use platform::*;

#[cfg(target_os = "linux")]
mod platform {
    use super::Usage;

    pub fn of_this_thread() -> Option<Usage> {
        #[cfg(test)]
        if let Some(usage) = super::fake::of_this_thread() {
            return Some(usage);
        }
        resource_usage(libc::RUSAGE_THREAD)
    }

    /// Includes threads that have ended, and no child process.
    pub fn of_process() -> Option<Usage> {
        resource_usage(libc::RUSAGE_SELF)
    }

    /// Another thread's totals, which only procfs has. Slow.
    pub(crate) fn of_thread(id: u32) -> Option<Usage> {
        let read = |file: &str| std::fs::read(format!("/proc/self/task/{id}/{file}")).ok();
        let (stat, status) = (read("stat")?, read("status")?);
        // The thread's name comes first, in parentheses, and may itself hold any bytes.
        let stat = String::from_utf8_lossy(&stat);
        let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let status = String::from_utf8_lossy(&status);
        let switches = |key: &str| -> Option<u64> {
            (status
                .lines()
                .find_map(|line| line.strip_prefix(key))?
                .trim()
                .parse())
            .ok()
        };
        Some(Usage {
            minor_faults: fields.get(7)?.parse().ok()?,
            major_faults: fields.get(9)?.parse().ok()?,
            voluntary_switches: switches("voluntary_ctxt_switches:")?,
            involuntary_switches: switches("nonvoluntary_ctxt_switches:")?,
        })
    }

    pub fn thread_cpu_ns(id: u32) -> Option<u64> {
        #[cfg(test)]
        if let Some(ns) = super::fake::thread_cpu_ns() {
            return Some(ns);
        }
        clock_ns(clock_of(id))
    }

    /// The kernel's name for a thread's CPU clock, as pthread_getcpuclockid(3) makes it. 0 is the caller.
    pub fn clock_of(thread: u32) -> libc::clockid_t {
        !(thread as libc::clockid_t) << 3 | 6
    }

    pub(crate) fn process_cpu_ns() -> Option<u64> {
        clock_ns(libc::CLOCK_PROCESS_CPUTIME_ID)
    }

    /// With the CPU time, of the calling process or of all the children that it has waited for.
    pub fn with_cpu_time(of_children: bool) -> Option<(Usage, u64)> {
        let found: libc::rusage =
            getrusage([libc::RUSAGE_SELF, libc::RUSAGE_CHILDREN][usize::from(of_children)])?;
        let ns =
            |time: libc::timeval| time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000;
        Some((counts_in(found), ns(found.ru_utime) + ns(found.ru_stime)))
    }

    fn resource_usage(who: libc::c_int) -> Option<Usage> {
        getrusage(who).map(counts_in)
    }

    fn getrusage(who: libc::c_int) -> Option<libc::rusage> {
        // SAFETY: the structure holds only integers.
        let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
        // SAFETY: the pointer is valid for the call.
        (unsafe { libc::getrusage(who, &mut usage) } == 0).then_some(usage)
    }

    fn counts_in(usage: libc::rusage) -> Usage {
        Usage {
            minor_faults: usage.ru_minflt as u64,
            major_faults: usage.ru_majflt as u64,
            voluntary_switches: usage.ru_nvcsw as u64,
            involuntary_switches: usage.ru_nivcsw as u64,
        }
    }

    pub(crate) fn clock_ns(clock: libc::clockid_t) -> Option<u64> {
        // SAFETY: the structure holds only integers.
        let mut time: libc::timespec = unsafe { std::mem::zeroed() };
        // SAFETY: the pointer is valid for the call.
        (unsafe { libc::clock_gettime(clock, &mut time) } == 0)
            .then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use super::Usage;

    pub fn of_this_thread() -> Option<Usage> {
        None
    }

    pub fn of_process() -> Option<Usage> {
        None
    }

    pub fn with_cpu_time(_of_children: bool) -> Option<(Usage, u64)> {
        None
    }

    pub(crate) fn of_thread(_id: u32) -> Option<Usage> {
        None
    }

    pub fn thread_cpu_ns(_id: u32) -> Option<u64> {
        None
    }

    pub(crate) fn process_cpu_ns() -> Option<u64> {
        None
    }
}

/// The calling thread's figures, from its fake kernel.
#[cfg(test)]
pub mod fake {
    use std::cell::Cell;

    use super::Usage;
    use crate::sys::kernel::fake::{self, Truth};

    /// What each call takes, half of it before the kernel reads its figures.
    pub(crate) const CALL_NS: u64 = 200;

    #[derive(Clone, Copy, Debug, Default)]
    pub struct Calls {
        pub usage: u64,
        pub clock: u64,
    }

    thread_local! {
        /// The real kernel answers until a test sets this, since planning tries it with a real fault.
        pub static CALLS: Cell<Option<Calls>> = const { Cell::new(None) };
    }

    fn call(count: impl FnOnce(&mut Calls)) -> Option<Truth> {
        let mut calls: Calls = CALLS.get()?;
        count(&mut calls);
        CALLS.set(Some(calls));
        fake::with(|kernel| {
            kernel.pause(CALL_NS / 2);
            let truth: Truth = kernel.truth.clone();
            kernel.pause(CALL_NS / 2);
            truth
        })
    }

    pub(super) fn of_this_thread() -> Option<Usage> {
        call(|calls| calls.usage += 1).map(|truth| Usage {
            minor_faults: truth.faults,
            major_faults: 0,
            voluntary_switches: truth.switches,
            involuntary_switches: 0,
        })
    }

    pub(super) fn thread_cpu_ns() -> Option<u64> {
        call(|calls| calls.clock += 1).map(|truth| truth.cpu_ns)
    }
}
