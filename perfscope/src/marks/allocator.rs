//! The global allocator that counts.

use core::alloc::{GlobalAlloc, Layout};

use super::backend::{note_and_free, note_if_granted, resize_and_note};

/// Wraps any global allocator, and makes its work countable as events.
///
/// | Event | Counts |
/// |---|---|
/// | `allocations`, `allocated-bytes` | Successful requests, and the bytes asked for. Both become default events |
/// | `frees`, `freed-bytes` | Blocks given back, in the region that gives them back |
/// | `peak-bytes` | The most that one call held at once |
///
/// A `realloc` is one allocation of the new size and one free of the old. The counts are exact, need
/// no permission, and leave out perfscope's own allocations. Without the `enabled` feature this is
/// just the inner allocator.
///
/// ```
/// use std::alloc::System;
///
/// #[global_allocator]
/// static ALLOCATOR: perfscope::Allocator<System> = perfscope::Allocator::new(System);
///
/// fn main() {
///     let (_text, counts) = perfscope::measure(|| String::with_capacity(100));
///     assert_eq!(counts.get("allocations"), Some(1));
///     assert_eq!(counts.get("allocated-bytes"), Some(100));
/// }
/// ```
#[derive(Debug, Default)]
pub struct Allocator<A>(A);

impl<A> Allocator<A> {
    /// Counts what `inner` does.
    ///
    /// ```
    /// # use std::alloc::System;
    /// #[global_allocator]
    /// static ALLOCATOR: perfscope::Allocator<System> = perfscope::Allocator::new(System);
    /// # fn main() {}
    /// ```
    pub const fn new(inner: A) -> Allocator<A> {
        Allocator(inner)
    }
}

// SAFETY: each method passes its arguments to the inner allocator and returns its result. Counting
// never unwinds. Only a sample of the heap allocates, and those allocations are not sampled in
// turn.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Allocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        note_if_granted::<A>(unsafe { self.0.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        note_if_granted::<A>(unsafe { self.0.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { note_and_free(block, layout, &self.0) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { resize_and_note(block, layout, new_size, &self.0) }
    }
}
