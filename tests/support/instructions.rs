//! A loop of a known number of instructions. The `scheduling` example uses it too.

/// Runs `count` instructions, which must be even and not 0.
#[inline(always)]
pub fn run_instructions(count: u64) {
    // SAFETY: the loop touches only its own register and the flags.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("2: subs {0}, {0}, 2", "b.ne 2b", inout(reg) count => _, options(nostack));
    }
    // SAFETY: the loop touches only its own register and the flags.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("2: sub {0}, 2", "jnz 2b", inout(reg) count => _, options(nostack));
    }
    #[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
    panic!("there is no loop of {count} instructions for this architecture");
}
