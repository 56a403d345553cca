//! The global allocator that counts.

use std::alloc::{GlobalAlloc, Layout};

use crate::lifecycle::CAN_RECORD;
use crate::record::this_thread;
use crate::sys::allocations::{self, Change};

/// Wraps any global allocator, and makes its work countable as events.
///
/// | Event | Counts |
/// |---|---|
/// | `allocations`, `allocated-bytes` | Successful requests, and the bytes asked for. Both become default events |
/// | `frees`, `freed-bytes` | Blocks given back, in the region that gives them back |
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

/// Counts `count` changes of `bytes` in all, or with negative numbers takes them back.
pub(super) fn note(change: Change, count: i64, bytes: i64) {
    if allocations::add(change, count as u64, bytes as u64) {
        this_thread::note_allocation();
    }
}

/// [`note`] for one change, where there is no news.
#[inline(always)]
fn note_quickly(change: Change, bytes: usize) {
    if CAN_RECORD {
        allocations::add_to_thread(change, 1, bytes as u64);
        this_thread::note_allocation();
    }
}

// The rare ways are tail calls, so that the usual ones need keep nothing in registers across a call.

#[inline(always)]
fn note_if_granted(block: *mut u8, bytes: usize) -> *mut u8 {
    #[cold]
    #[inline(never)]
    fn with_news(block: *mut u8, bytes: usize) -> *mut u8 {
        note(Change::Allocation, 1, bytes as i64);
        // Otherwise the compiler sees that the caller has the result already, and keeps it there.
        std::hint::black_box(block)
    }
    if CAN_RECORD && !block.is_null() {
        if allocations::has_news() {
            return with_news(block, bytes);
        }
        note_quickly(Change::Allocation, bytes);
    }
    block
}

/// Its parameters are in the order in which the usual way has them in registers.
///
/// # Safety
/// As for [`GlobalAlloc::dealloc`].
#[cold]
#[inline(never)]
unsafe fn dealloc_with_news(block: *mut u8, size: usize, align: usize, inner: &impl GlobalAlloc) {
    note(Change::Free, 1, size as i64);
    // SAFETY: the caller's promises are passed on, with the layout that it gave.
    unsafe { inner.dealloc(block, Layout::from_size_align_unchecked(size, align)) }
}

// SAFETY: each method passes its arguments to the inner allocator and returns its result. Counting
// neither allocates nor unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Allocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        note_if_granted(unsafe { self.0.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        note_if_granted(unsafe { self.0.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if CAN_RECORD && allocations::has_news() {
            // SAFETY: the caller's promises are passed on.
            return unsafe { dealloc_with_news(block, layout.size(), layout.align(), &self.0) };
        }
        note_quickly(Change::Free, layout.size());
        // SAFETY: the caller's promises are passed on.
        unsafe { self.0.dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        let moved: *mut u8 = unsafe { self.0.realloc(block, layout, new_size) };
        match CAN_RECORD && !moved.is_null() {
            true if allocations::has_news() => note(Change::Free, 1, layout.size() as i64),
            true => note_quickly(Change::Free, layout.size()),
            false => {}
        }
        note_if_granted(moved, new_size)
    }
}
