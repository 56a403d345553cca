//! Counts how often the kernel schedules the calling thread's events, without the library's help.
//!
//! It does so after each context switch, and also whenever any process starts a CPU-wide event on
//! the thread's CPU, as a test of `system_scope` running alongside does.

use std::os::fd::AsRawFd;

use perf_event::Builder;
use perf_event::events::Software;

/// Where `lock` lies in `perf_event_mmap_page`.
const LOCK_OFFSET: usize = 8;

pub struct Schedulings {
    lock: *const u32,
}

impl Schedulings {
    /// The mapping keeps the event alive until the process ends.
    pub fn watch() -> Schedulings {
        let event = Builder::new(Software::DUMMY).enabled(true).build().unwrap();
        // SAFETY: the kernel chooses the address, and the lock lies inside the page.
        unsafe {
            let (anywhere, fd) = (std::ptr::null_mut(), event.as_raw_fd());
            let page = libc::mmap(anywhere, 1, libc::PROT_READ, libc::MAP_SHARED, fd, 0);
            assert_ne!(page, libc::MAP_FAILED);
            Schedulings {
                lock: page.byte_add(LOCK_OFFSET).cast(),
            }
        }
    }

    /// Makes no system call.
    pub fn count(&self) -> u64 {
        // SAFETY: the page is never unmapped.
        let lock = unsafe { self.lock.read_volatile() };
        // The kernel moves the lock before and after it writes the page.
        u64::from(lock / 2)
    }

    /// Runs `work`, and says whether the events may have been scheduled other than at a switch.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> (T, bool) {
        let beyond_switches = || loop {
            let (before, switches) = (self.count(), super::switches());
            if self.count() == before {
                return before.wrapping_sub(switches);
            }
        };
        let before = beyond_switches();
        (work(), beyond_switches() != before)
    }

    /// Repeats `work` until the count stands still throughout, and returns that count.
    pub fn after_undisturbed(&self, work: impl Fn()) -> u64 {
        loop {
            let before = self.count();
            work();
            if self.count() == before {
                return before;
            }
        }
    }
}
