//! What an x86 processor says about itself. Other architectures say nothing.

/// The registers that the CPUID instruction fills.
struct CpuidLeaf {
    eax: u32,
    ebx: u32,
    ecx: u32,
    edx: u32,
}

#[cfg(target_arch = "x86_64")]
#[allow(unused_unsafe, reason = "the oldest supported Rust needs it")]
fn leaf(number: u32) -> Option<CpuidLeaf> {
    // SAFETY: every x86-64 processor has the instruction.
    let ask = |number| unsafe { std::arch::x86_64::__cpuid_count(number, 0) };
    let highest = ask(0).eax;
    let registers = (number <= highest).then(|| ask(number))?;
    Some(CpuidLeaf {
        eax: registers.eax,
        ebx: registers.ebx,
        ecx: registers.ecx,
        edx: registers.edx,
    })
}

#[cfg(not(target_arch = "x86_64"))]
fn leaf(_number: u32) -> Option<CpuidLeaf> {
    None
}

static IS_HYBRID: once_cell::race::OnceBool = once_cell::race::OnceBool::new();

/// Whether the processor has both performance and efficiency cores.
#[inline]
pub fn is_intel_hybrid() -> bool {
    IS_HYBRID.get().unwrap_or_else(learn_whether_hybrid)
}

#[cold]
fn learn_whether_hybrid() -> bool {
    const EXTENDED_FEATURES: u32 = 7;
    const HYBRID: u32 = 1 << 15;
    IS_HYBRID.get_or_init(|| leaf(EXTENDED_FEATURES).is_some_and(|leaf| leaf.edx & HYBRID != 0))
}

/// The time-stamp counter's frequency in Hz, where the processor states it.
pub(crate) fn stated_tsc_frequency() -> Option<f64> {
    const TIME_STAMP_COUNTER: u32 = 0x15;
    let leaf = leaf(TIME_STAMP_COUNTER)?;
    let (denominator, numerator, crystal_hz) = (leaf.eax, leaf.ebx, leaf.ecx);
    (denominator != 0 && numerator != 0 && crystal_hz != 0)
        .then(|| f64::from(crystal_hz) * f64::from(numerator) / f64::from(denominator))
}
