//! Work whose cost is known.

use std::time::Duration;

/// Fresh memory, of which the first write to each page is exactly one fault.
pub struct Pages {
    start: *mut u8,
    length: usize,
    page_size: usize,
}

impl Pages {
    pub fn new(count: usize) -> Pages {
        // SAFETY: the kernel chooses the address, and the advice is for that mapping.
        unsafe {
            let page_size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let length = count.max(1) * page_size;
            let (protection, flags) = (
                libc::PROT_READ | libc::PROT_WRITE,
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
            );
            let start = libc::mmap(std::ptr::null_mut(), length, protection, flags, -1, 0);
            assert_ne!(start, libc::MAP_FAILED);
            libc::madvise(start, length, libc::MADV_NOHUGEPAGE);
            Pages {
                start: start.cast(),
                length,
                page_size,
            }
        }
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn touch(&self, page: usize) {
        assert!(page * self.page_size < self.length);
        // SAFETY: the address is inside the mapping.
        unsafe { self.start.add(page * self.page_size).write_volatile(1) };
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made.
        unsafe { libc::munmap(self.start.cast(), self.length) };
    }
}

/// Makes exactly `count` page faults, once its own code has been paged in.
#[inline(never)]
pub fn touch_pages(count: usize) {
    let pages = Pages::new(count);
    (0..count).for_each(|page| pages.touch(page));
}

/// Makes exactly `count` page faults inside one system call, which reads from `/dev/zero`.
#[inline(never)]
pub fn read_into_pages(count: usize) {
    let pages = Pages::new(count);
    // SAFETY: the path ends in a zero, and the buffer is the whole of the mapping.
    unsafe {
        let zeros = libc::open(c"/dev/zero".as_ptr(), libc::O_RDONLY);
        let length = libc::read(zeros, pages.start.cast(), pages.length);
        assert_eq!(length as usize, pages.length);
        libc::close(zeros);
    }
}

/// Has the kernel bring in `count` pages by itself, with no exception for perf_event to count.
#[inline(never)]
pub fn populate_pages(count: usize) {
    let pages = Pages::new(count);
    // SAFETY: the range is the whole of the mapping.
    assert_eq!(unsafe { libc::mlock(pages.start.cast(), pages.length) }, 0);
}

/// The CPU time that this thread has used.
pub fn cpu_time() -> Duration {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is valid for the call.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut now) };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// Runs until the thread has used this much CPU time.
pub fn spin(time: Duration) {
    let end = cpu_time() + time;
    while cpu_time() < end {
        (0..200).for_each(|turn| _ = std::hint::black_box(turn));
    }
}

pub fn allowed_cpus() -> Vec<usize> {
    // SAFETY: a CPU set is plain integers, and its size is given with it.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        assert_eq!(libc::sched_getaffinity(0, size_of_val(&set), &mut set), 0);
        (0..libc::CPU_SETSIZE as usize)
            .filter(|&cpu| libc::CPU_ISSET(cpu, &set))
            .collect()
    }
}

pub fn pin_to(cpu: usize) {
    // SAFETY: a CPU set is plain integers, and its size is given with it.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
    }
}
