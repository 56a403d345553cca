//! Whether code is running on its thread's own stack, or on a coroutine's.

use std::ops::Range;

/// The addresses of a thread's stack. Where they are not known, all of them.
pub(crate) struct OwnStack(Range<usize>);

impl OwnStack {
    pub fn of_this_thread() -> OwnStack {
        OwnStack(platform::addresses().unwrap_or(0..usize::MAX))
    }

    /// Whether the caller is on this stack, or on the one for the thread's signal handlers.
    pub(crate) fn is_in_use(&self) -> bool {
        let local: u8 = 0;
        let here: usize = std::hint::black_box(&raw const local).addr();
        self.0.contains(&here) || platform::is_on_signal_stack()
    }
}

// musl gives only as much of the main thread's stack as has been used so far.
#[cfg(all(target_os = "linux", target_env = "gnu", not(miri)))]
mod platform {
    use std::{mem, ptr};

    pub(super) fn addresses() -> Option<super::Range<usize>> {
        let (mut start, mut length) = (ptr::null_mut(), 0);
        // SAFETY: the attributes are read and destroyed only once they have been filled in.
        unsafe {
            let mut attributes: libc::pthread_attr_t = mem::zeroed();
            (libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0).then(|| {
                libc::pthread_attr_getstack(&attributes, &mut start, &mut length);
                libc::pthread_attr_destroy(&mut attributes);
                start.addr()..start.addr() + length
            })
        }
    }

    pub(super) fn is_on_signal_stack() -> bool {
        // SAFETY: all zeros is a valid `stack_t`, and with no new stack the call only reads.
        unsafe {
            let mut stack: libc::stack_t = mem::zeroed();
            libc::sigaltstack(ptr::null(), &mut stack);
            stack.ss_flags & libc::SS_ONSTACK != 0
        }
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu", not(miri))))]
mod platform {
    pub(super) fn addresses() -> Option<super::Range<usize>> {
        None
    }

    pub(super) fn is_on_signal_stack() -> bool {
        false
    }
}
