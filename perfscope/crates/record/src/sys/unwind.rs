//! The calling thread's callers, by the unwinder that panics use. It reads the program's unwind
//! tables, and so needs no frame pointers.

pub(crate) use platform::callers;

#[cfg(all(target_os = "linux", target_pointer_width = "64", not(miri)))]
mod platform {
    use std::ffi::{c_int, c_void};

    use crate::sys::forks;

    const GO_ON: c_int = 0;
    const STOP: c_int = 5;

    type Step = unsafe extern "C" fn(context: *mut c_void, walk: *mut c_void) -> c_int;

    // The standard library links these.
    unsafe extern "C" {
        fn _Unwind_Backtrace(step: Step, walk: *mut c_void) -> c_int;
        fn _Unwind_GetIP(context: *mut c_void) -> usize;
        fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    }

    struct Walk<'a> {
        marker: usize,
        addresses: &'a mut [usize],
        count: usize,
    }

    /// Fills `addresses` with the last byte of each call, the innermost first, and gives how many
    /// there are. It begins with the caller of the function that has `marker` among its locals.
    pub(crate) fn callers(marker: &u8, addresses: &mut [usize]) -> usize {
        unsafe extern "C" fn step(context: *mut c_void, walk: *mut c_void) -> c_int {
            // SAFETY: `walk` is the one below, and the unwinder's context is valid for this call.
            let (walk, next, stack) = unsafe {
                let walk: &mut Walk = &mut *walk.cast();
                (walk, _Unwind_GetIP(context), _Unwind_GetCFA(context))
            };
            if walk.count == 0 && stack <= walk.marker {
                return GO_ON;
            }
            match walk.addresses.get_mut(walk.count).filter(|_| next != 0) {
                Some(address) => *address = next - 1,
                None => return STOP,
            }
            walk.count += 1;
            GO_ON
        }
        let mut walk = Walk {
            marker: std::ptr::from_ref(marker).addr(),
            addresses,
            count: 0,
        };
        // Before glibc 2.35 it takes a lock of the linker's, which a forked child would find held.
        // SAFETY: `walk` outlives the call.
        forks::excluded_from(|| unsafe { _Unwind_Backtrace(step, (&raw mut walk).cast()) });
        walk.count
    }
}

#[cfg(not(all(target_os = "linux", target_pointer_width = "64", not(miri))))]
mod platform {
    pub(crate) fn callers(_marker: &u8, _addresses: &mut [usize]) -> usize {
        0
    }
}
