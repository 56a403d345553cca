//! Work whose counts are known, for finding out whether a counter tells the truth.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};

/// Makes one page fault for each of `count` pages. False if they could not be mapped.
#[cfg(target_os = "linux")]
#[inline(never)]
pub fn touch_fresh_pages(count: usize) -> bool {
    // SAFETY: the kernel chooses the address, and all else is done to that mapping alone.
    unsafe {
        let page_size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let length: usize = count * page_size;
        let (protection, flags) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
        );
        let start = libc::mmap(std::ptr::null_mut(), length, protection, flags, -1, 0);
        if start == libc::MAP_FAILED {
            return false;
        }
        // One fault would bring in a whole huge page.
        libc::madvise(start, length, libc::MADV_NOHUGEPAGE);
        for page in 0..count {
            start.cast::<u8>().add(page * page_size).write_volatile(1);
        }
        libc::munmap(start, length);
    }
    true
}

#[cfg(not(target_os = "linux"))]
pub fn touch_fresh_pages(_count: usize) -> bool {
    false
}

/// Runs `count` instructions, which must be even and not 0. False if this architecture has no such
/// loop.
pub fn run_instructions(count: u64) -> bool {
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the loop touches only its own register and the flags.
    unsafe {
        std::arch::asm!("2: subs {0}, {0}, 2", "b.ne 2b", inout(reg) count => _, options(nostack));
    }
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the loop touches only its own register and the flags.
    unsafe {
        std::arch::asm!("2: sub {0}, 2", "jnz 2b", inout(reg) count => _, options(nostack));
    }
    count > 0 && cfg!(any(target_arch = "aarch64", target_arch = "x86_64"))
}

/// Whether [`mixed_work`] misses every cache.
pub(crate) const CAN_EVICT: bool = cfg!(any(target_arch = "aarch64", target_arch = "x86_64"));

/// Loads from memory, stores, and takes branches that no processor can predict. It takes some tens
/// of microseconds.
#[inline(never)]
pub(crate) fn mixed_work() {
    const TURNS: usize = 128;
    // A predictor could learn one sequence from the trials of earlier events.
    static SEED: AtomicU64 = AtomicU64::new(0);
    let mut random = fastrand::Rng::with_seed(SEED.fetch_add(1, Ordering::Relaxed));
    let mut words = [0_u64; 128];
    for _ in 0..TURNS {
        let word: &mut u64 = &mut words[random.usize(..128)];
        evict(word);
        // The loop's length keeps the compiler from choosing with no branch.
        for _ in 0..random.u8(..4) {
            *word = black_box(*black_box(&*word) + 1);
        }
    }
}

/// Takes the word's line out of every cache.
fn evict(_word: &u64) {
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the line is written back first, so no data changes. Linux lets programs do this.
    unsafe {
        std::arch::asm!("dc civac, {0}", "dsb sy", in(reg) _word, options(nostack));
    }
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the line is written back first, so no data changes.
    unsafe {
        std::arch::asm!("clflush [{0}]", "mfence", in(reg) _word, options(nostack));
    }
}
