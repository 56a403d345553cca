//! Valgrind's client requests: instructions that do nothing on a real processor.

use std::ffi::CStr;

const RUNNING_ON_VALGRIND: usize = 0x1001;
const MONITOR_COMMAND: usize = 0x1202;
/// The third of Callgrind's own, which begin with the letters `CT`.
const TOGGLE_COLLECT: usize = 0x4354_0002;

pub(super) fn is_under_valgrind() -> bool {
    !cfg!(miri) && request(RUNNING_ON_VALGRIND, 0) > 0
}

#[inline(always)]
pub(super) fn toggle_collection() {
    request(TOGGLE_COLLECT, 0);
}

/// Its output goes to the log.
pub(super) fn monitor_command(command: &CStr) {
    request(MONITOR_COMMAND, command.as_ptr().expose_provenance());
}

/// Valgrind's answer, or 0 with no Valgrind.
#[inline(always)]
fn request(code: usize, argument: usize) -> usize {
    let words: [usize; 6] = [code, argument, 0, 0, 0, 0];
    let answer: usize;
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    // SAFETY: the rotations add up to multiples of 64 bits, and the exchange is of a register with itself.
    // Valgrind only reads the words, and what they point to.
    unsafe {
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") words.as_ptr(), inout("rdx") 0_usize => answer, options(nostack),
        );
    }
    #[cfg(all(target_os = "linux", target_arch = "aarch64"))]
    // SAFETY: the rotations add up to multiples of 64 bits, and the last instruction changes nothing.
    // Valgrind only reads the words, and what they point to.
    unsafe {
        std::arch::asm!(
            "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61",
            "orr x10, x10, x10",
            in("x4") words.as_ptr(), inout("x3") 0_usize => answer, options(nostack),
        );
    }
    #[cfg(not(all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )))]
    {
        (_, answer) = (words, 0);
    }
    answer
}
