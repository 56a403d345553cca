//! Panics in the library must not reach the program.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Keeps a fault in the library's slow paths from unwinding into the program.
pub fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}
