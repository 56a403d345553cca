//! A counted plug-in, for `host.c` to load.

use std::ffi::{CStr, c_char};

/// Makes one call of a region.
///
/// # Safety
/// `name` must be a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn work(name: *const c_char) {
    // SAFETY: the caller's contract.
    let name = unsafe { CStr::from_ptr(name) };
    drop(perfscope::scope_named(&name.to_string_lossy()));
}
