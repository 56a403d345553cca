//! The one step that only a real processor can take: reading a counter register.

/// Whether [`read`] exists on this architecture.
pub(crate) const CAN_READ: bool = cfg!(all(
    any(target_arch = "x86_64", target_arch = "aarch64"),
    target_endian = "little"
));

/// Whether counter `number` exists on whichever core the thread may be moved to.
///
/// The thread can be moved between seeing a number and reading it, and reading a counter that the
/// new core lacks is a fault. Arm's hybrids have no safe numbers, so the plan reads none there.
#[inline(always)]
pub(super) fn every_core_has(number: u32) -> bool {
    !cfg!(target_arch = "x86_64") || is_on_both_intel_cores(number) || !is_intel_hybrid()
}

/// Efficiency cores have had at least six general counters and the first three fixed ones.
#[inline(always)]
pub(super) fn is_on_both_intel_cores(number: u32) -> bool {
    const FIXED: u32 = 1 << 30;
    number < 6 || number.wrapping_sub(FIXED) < 3
}

#[cfg(target_arch = "x86_64")]
fn is_intel_hybrid() -> bool {
    use std::arch::x86_64::{__cpuid, __cpuid_count};
    static IS_HYBRID: once_cell::race::OnceBool = once_cell::race::OnceBool::new();
    IS_HYBRID.get_or_init(|| __cpuid(0).eax >= 7 && __cpuid_count(7, 0).edx & (1 << 15) != 0)
}

#[cfg(not(target_arch = "x86_64"))]
fn is_intel_hybrid() -> bool {
    false
}

/// Reads hardware counter `number`, after everything before it has executed.
///
/// # Safety
/// The kernel must have offered this counter to the calling thread; otherwise the read faults.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(super) unsafe fn read(number: u32) -> u64 {
    let (low, high): (u32, u32);
    // RDPMC is not ordered by itself. The first fence keeps earlier instructions out of the next
    // region, and the second keeps later ones out of this one.
    // SAFETY: the caller's contract.
    unsafe {
        std::arch::asm!(
            "lfence", "rdpmc", "lfence",
            in("ecx") number, out("eax") low, out("edx") high,
            options(nostack, preserves_flags),
        );
    }
    u64::from(high) << 32 | u64::from(low)
}

/// Reads hardware counter `number`, after everything before it has executed.
///
/// # Safety
/// The kernel must have offered this counter to the calling thread; otherwise the read faults.
#[cfg(target_arch = "aarch64")]
#[inline(always)]
pub(super) unsafe fn read(number: u32) -> u64 {
    let value: u64;
    // A register's name is part of the instruction, hence an arm for each. The barrier keeps the
    // read from being done early.
    // SAFETY: the caller's contract.
    unsafe {
        macro_rules! register {
            ($name:expr) => {{
                let value: u64;
                std::arch::asm!(
                    "isb", concat!("mrs {}, ", $name), out(reg) value,
                    options(nostack, preserves_flags),
                );
                value
            }};
        }
        macro_rules! select {
            ($($counter:literal)*) => {
                match number {
                    $($counter => register!(concat!("pmevcntr", $counter, "_el0")),)*
                    31 => register!("pmccntr_el0"),
                    // PMICNTR_EL0, the instruction counter of Armv9.4, which older assemblers
                    // know only by its encoding.
                    32 => register!("s3_3_c9_c4_0"),
                    _ => 0,
                }
            };
        }
        value = select!(
            0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30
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
