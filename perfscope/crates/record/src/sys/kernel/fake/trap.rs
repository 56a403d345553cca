//! Answers the real `rdpmc` instruction from the fake kernel.
//!
//! In a process that has mapped no hardware event the instruction faults. The handler does what a
//! hypervisor does then: it fills in the result, and steps over the instruction.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr;

use super::with;
use crate::sys::register;

const RDPMC: [u8; 2] = [0x0f, 0x33];

thread_local! {
    static TRAPS: Cell<u64> = const { Cell::new(0) };
}

/// Handles SIGSEGV until it is dropped.
pub(crate) struct RdpmcTrap {
    before: libc::sigaction,
}

impl RdpmcTrap {
    /// `None` if the instruction does not fault here. Call it before installing a fake kernel.
    pub fn install() -> Option<RdpmcTrap> {
        // SAFETY: all zeros are a valid action, and the handler has the signature that the flag
        // asks for. If reading the register faults, that handler steps over it.
        let trap: RdpmcTrap = unsafe {
            let [mut action, mut before]: [libc::sigaction; 2] = std::mem::zeroed();
            action.sa_sigaction = answer as extern "C" fn(_, _, _) as usize;
            action.sa_flags = libc::SA_SIGINFO;
            assert_eq!(libc::sigaction(libc::SIGSEGV, &action, &mut before), 0);
            register::read(0);
            RdpmcTrap { before }
        };
        (TRAPS.replace(0) == 1).then_some(trap)
    }

    /// How many instructions have been answered on this thread.
    pub fn count(&self) -> u64 {
        TRAPS.get()
    }
}

impl Drop for RdpmcTrap {
    fn drop(&mut self) {
        // SAFETY: the action is the one that the kernel gave.
        unsafe { libc::sigaction(libc::SIGSEGV, &self.before, ptr::null_mut()) };
    }
}

extern "C" fn answer(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes the interrupted thread's state. After a protection fault, which has
    // the code SI_KERNEL, the instruction pointer is at readable code.
    let registers = unsafe {
        let registers = &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs;
        let code = ptr::with_exposed_provenance::<[u8; 2]>(registers[libc::REG_RIP as usize] as _);
        if (*info).si_code != libc::SI_KERNEL || code.read() != RDPMC {
            // The fault happens again on return, and then ends the process.
            libc::signal(libc::SIGSEGV, libc::SIG_DFL);
            return;
        }
        registers
    };
    let number = registers[libc::REG_RCX as usize] as u32;
    let value: u64 = with(|kernel| kernel.read_register(number)).unwrap_or(0);
    registers[libc::REG_RAX as usize] = i64::from(value as u32);
    registers[libc::REG_RDX as usize] = (value >> 32) as i64;
    registers[libc::REG_RIP as usize] += RDPMC.len() as i64;
    TRAPS.set(TRAPS.get() + 1);
}
