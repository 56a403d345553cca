//! What a thread was doing when a signal came.
//!
//! `pthread_create` takes the C library's locks and calls its `calloc`, so a handler may call it only
//! if it has not interrupted either. The address of the next instruction tells.

use std::ops::Range;

use once_cell::race::OnceBox;

use crate::sys::sampling::loaded;

/// The code of the C library, the dynamic linker and whatever replaces `calloc`. In a static program
/// that is all the code there is.
static C_LIBRARY: OnceBox<Vec<Range<u64>>> = OnceBox::new();

/// The functions of one allocator lie together, within about this distance.
const ALLOCATOR_BYTES: u64 = 32 << 10;

/// The C library makes these calls with its locks held, or its heap half changed.
const CALLS_UNDER_LOCKS: &[libc::c_long] = &[
    libc::SYS_brk,
    libc::SYS_clone,
    libc::SYS_clone3,
    libc::SYS_madvise,
    #[cfg(target_pointer_width = "64")]
    libc::SYS_mmap,
    libc::SYS_mprotect,
    libc::SYS_mremap,
    libc::SYS_munmap,
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Interrupted {
    /// If it went on, it would know of the signal: its own process sent that, or a call has failed with
    /// EINTR, as `poll` does in spite of `SA_RESTART`.
    Noticeably,
    /// Outside the C library, or waiting in a system call that will be made again.
    Safely,
    /// Somewhere in the C library, or in an unknown place.
    Doubtfully,
    NearTheAllocator,
}

/// Looks up what [`Interrupted::of`] needs, which a handler could not.
pub(super) fn find_c_library() {
    C_LIBRARY.get_or_init(|| {
        // SAFETY: the call has no preconditions.
        let linker: u64 = unsafe { libc::getauxval(libc::AT_BASE) } as _;
        let functions: [u64; 2] = [calloc(), libc::pthread_create as *const () as u64];
        let is_wanted = |object: &loaded::Object| {
            let has = |address: &u64| object.code.iter().any(|code| code.contains(address));
            functions.iter().any(has) || (linker != 0 && object.bias == linker)
        };
        let objects = loaded::objects().into_iter().filter(is_wanted);
        Box::new(objects.flat_map(|object| object.code).collect())
    });
}

fn calloc() -> u64 {
    libc::calloc as *const () as u64
}

impl Interrupted {
    pub(super) fn of(info: &libc::siginfo_t, context: &libc::ucontext_t) -> Interrupted {
        let has_sender: bool =
            [libc::SI_TKILL, libc::SI_USER, libc::SI_QUEUE].contains(&info.si_code);
        // SAFETY: the field is set for those codes.
        let is_raised: bool = has_sender && unsafe { info.si_pid() } as u32 == std::process::id();
        let Some(Registers { next, result, call }) = Registers::of(context) else {
            return if is_raised {
                Interrupted::Noticeably
            } else {
                Interrupted::Doubtfully
            };
        };
        let c_library: &[Range<u64>] = C_LIBRARY.get().map_or(&[], Vec::as_slice);
        let is_call_at = |start: u64| {
            let end: u64 = start.wrapping_add(CALL_INSTRUCTION.len() as u64);
            (c_library.iter()).any(|code| code.contains(&start) && code.contains(&end))
                // SAFETY: the bytes are in code that stays loaded.
                && unsafe { std::slice::from_raw_parts(start as *const u8, CALL_INSTRUCTION.len()) }
                    == CALL_INSTRUCTION
        };
        let is_in_c_library: bool = c_library.iter().any(|code| code.contains(&next));
        let may_follow_a_call =
            || !is_in_c_library || is_call_at(next - CALL_INSTRUCTION.len() as u64);
        // A signal that a handler raises stays blocked until that handler returns, and then finds
        // the thread anywhere. So it has to be just after a system call, or outside the C library.
        if (is_raised || result == -i64::from(libc::EINTR)) && may_follow_a_call() {
            Interrupted::Noticeably
        } else if c_library.is_empty() {
            Interrupted::Doubtfully
        } else if !is_in_c_library
            // The kernel steps back to the instruction of a call that is to be made again.
            || (is_call_at(next) && !CALLS_UNDER_LOCKS.contains(&call))
        {
            Interrupted::Safely
        } else if next.abs_diff(calloc()) < ALLOCATOR_BYTES {
            Interrupted::NearTheAllocator
        } else {
            Interrupted::Doubtfully
        }
    }

    pub(super) fn may_start_a_thread(self) -> bool {
        matches!(self, Interrupted::Noticeably | Interrupted::Safely)
    }
}

/// `svc #0`, or `syscall`.
const CALL_INSTRUCTION: &[u8] = match cfg!(target_arch = "aarch64") {
    true => &[0x01, 0x00, 0x00, 0xd4],
    false => &[0x0f, 0x05],
};

struct Registers {
    /// The address of the next instruction.
    next: u64,
    /// Of a system call that has just ended.
    result: i64,
    /// The number of one that is about to be made.
    call: libc::c_long,
}

impl Registers {
    #[cfg(target_arch = "x86_64")]
    fn of(context: &libc::ucontext_t) -> Option<Registers> {
        let register = |name: libc::c_int| context.uc_mcontext.gregs[name as usize];
        Some(Registers {
            next: register(libc::REG_RIP) as u64,
            result: register(libc::REG_RAX),
            call: register(libc::REG_RAX) as _,
        })
    }

    #[cfg(target_arch = "aarch64")]
    fn of(context: &libc::ucontext_t) -> Option<Registers> {
        Some(Registers {
            next: context.uc_mcontext.pc,
            result: context.uc_mcontext.regs[0] as i64,
            call: context.uc_mcontext.regs[8] as _,
        })
    }

    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    fn of(_context: &libc::ucontext_t) -> Option<Registers> {
        None
    }
}
