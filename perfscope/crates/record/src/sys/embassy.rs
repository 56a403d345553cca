//! Whether the program has embassy's executor, whose timers panic on any waker but its own.
//!
//! Every port of that executor defines the function `__pender`. A weak reference to it is null in
//! other programs. Stable Rust can make one only in assembly.

/// `.weakref` is used and not `.weak`, which would clash with the definition under LTO.
#[inline(never)]
pub(crate) fn is_linked() -> bool {
    #[allow(unused_mut, unused_assignments)]
    let mut pender: usize = 0;
    // SAFETY: it only loads an address from the global offset table.
    #[cfg(all(target_os = "linux", target_arch = "x86_64", not(miri)))]
    unsafe {
        std::arch::asm!(
            ".weakref .Lembassy_pender, __pender",
            "mov {0}, qword ptr [rip + .Lembassy_pender@GOTPCREL]",
            out(reg) pender,
            options(pure, readonly, nostack, preserves_flags),
        );
    }
    // SAFETY: as above.
    #[cfg(all(target_os = "linux", target_arch = "aarch64", not(miri)))]
    unsafe {
        std::arch::asm!(
            ".weakref .Lembassy_pender, __pender",
            "adrp {0}, :got:.Lembassy_pender",
            "ldr {0}, [{0}, :got_lo12:.Lembassy_pender]",
            out(reg) pender,
            options(pure, readonly, nostack, preserves_flags),
        );
    }
    pender != 0
}
