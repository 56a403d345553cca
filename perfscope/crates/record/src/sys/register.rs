//! The one step that only a real processor can take: reading a counter register.

/// Whether [`read`] exists on this architecture.
pub const CAN_READ: bool = cfg!(all(
    any(target_arch = "x86_64", target_arch = "aarch64"),
    target_endian = "little"
));

const LAST_ARM_COUNTER: u32 = 32;

/// Whether counter `number` exists on whichever core the thread may be moved to.
///
/// The thread can be moved between seeing a number and reading it, and reading a counter that the
/// new core lacks is a fault. Arm's hybrids have no safe numbers, so the plan reads none there.
#[inline(always)]
pub(super) fn every_core_has(number: u32) -> bool {
    if cfg!(target_arch = "aarch64") {
        return number <= LAST_ARM_COUNTER;
    }
    is_on_both_intel_cores(number) || !perfscope_events::machine::cpuid::is_intel_hybrid()
}

/// Efficiency cores have had at least six general counters and the first three fixed ones.
#[inline(always)]
pub(super) fn is_on_both_intel_cores(number: u32) -> bool {
    const FIXED: u32 = 1 << 30;
    number < 6 || number.wrapping_sub(FIXED) < 3
}

/// Keeps the register reads that follow from being done before what precedes them.
#[inline(always)]
pub(crate) fn order_reads() {
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a barrier has no operands and no other effect.
    unsafe {
        std::arch::asm!("isb", options(nostack, preserves_flags));
    }
    order_work_after_reads();
}

/// Keeps what follows from beginning before the registers have been read, as x86 would allow.
#[inline(always)]
pub(crate) fn order_work_after_reads() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it has no operands.
    unsafe {
        std::arch::x86_64::_mm_lfence();
    }
}

/// Reads hardware counter `number`.
///
/// # Safety
/// The kernel must have offered this counter to the calling thread; otherwise the read faults.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(super) unsafe fn read(number: u32) -> u64 {
    let (low, high): (u32, u32);
    // SAFETY: the caller's contract.
    unsafe {
        std::arch::asm!(
            "rdpmc",
            in("ecx") number, out("eax") low, out("edx") high,
            options(nostack, preserves_flags),
        );
    }
    u64::from(high) << 32 | u64::from(low)
}

/// Reads hardware counter `number`.
///
/// # Safety
/// The kernel must have offered this counter to the calling thread, and [`every_core_has`] it.
#[cfg(target_arch = "aarch64")]
#[inline(always)]
pub(super) unsafe fn read(number: u32) -> u64 {
    let value: u64;
    // A register's name is part of the instruction, hence a table with 16 bytes for each: the 31
    // general counters, the cycle counter, and Armv9.4's PMICNTR_EL0, which older assemblers know
    // only by its encoding. `hint 36` is `bti j`. Every entry takes the same number of instructions.
    // SAFETY: the caller's contract, by which the number is at most `LAST_ARM_COUNTER`.
    unsafe {
        std::arch::asm!(
            "adr {value}, 2f",
            "add {value}, {value}, {number:w}, uxtw #4",
            "br {value}",
            "2:",
            ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30",
            "hint 36", "mrs {value}, pmevcntr\\n\\()_el0", "b 3f", "nop",
            ".endr",
            "hint 36", "mrs {value}, pmccntr_el0", "b 3f", "nop",
            "hint 36", "mrs {value}, s3_3_c9_c4_0", "b 3f",
            "3:",
            number = in(reg) number, value = out(reg) value,
            options(nostack, preserves_flags),
        );
    }
    value
}

/// # Safety
/// Never called: [`CAN_READ`] is false here.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) unsafe fn read(_number: u32) -> u64 {
    0
}
