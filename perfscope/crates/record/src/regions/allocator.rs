//! Counts what the global allocator does.

use std::alloc::{GlobalAlloc, Layout};

use crate::lifecycle::CAN_RECORD;
use crate::record::this_thread;
use crate::sys::allocations::{self, HeapChange};

/// Counts `count` changes of `bytes` in all, or with negative numbers takes them back.
fn note(change: HeapChange, count: i64, bytes: i64) {
    if allocations::add(change, count as u64, bytes as u64) {
        this_thread::note_allocation();
    }
}

/// [`note`] for one change, when no process scope needs it and the thread is doing the program's own work.
#[inline(always)]
fn note_quickly(change: HeapChange, bytes: usize) {
    if CAN_RECORD {
        allocations::add_to_thread(change, 1, bytes as u64);
        this_thread::note_allocation();
    }
}

// The rare ways are tail calls, so that the usual ones need keep nothing in registers across a call.

/// Counts an allocation unless `block` is null, and returns it.
#[inline(always)]
pub fn note_if_granted(block: *mut u8, bytes: usize) -> *mut u8 {
    #[cold]
    #[inline(never)]
    fn note_after_request(block: *mut u8, bytes: usize) -> *mut u8 {
        note(HeapChange::Allocation, 1, bytes as i64);
        // Otherwise the compiler sees that the caller has the result already, and keeps it there.
        std::hint::black_box(block)
    }
    if CAN_RECORD && !block.is_null() {
        if allocations::has_unseen_requests() {
            return note_after_request(block, bytes);
        }
        note_quickly(HeapChange::Allocation, bytes);
    }
    block
}

/// Its parameters are in the order in which the usual way has them in registers.
///
/// # Safety
/// As for [`GlobalAlloc::dealloc`].
#[cold]
#[inline(never)]
unsafe fn dealloc_after_request(
    block: *mut u8,
    size: usize,
    align: usize,
    inner: &impl GlobalAlloc,
) {
    note(HeapChange::Free, 1, size as i64);
    // SAFETY: the caller's promises are passed on, with the layout that it gave.
    unsafe { inner.dealloc(block, Layout::from_size_align_unchecked(size, align)) }
}

/// Counts a `realloc` unless it failed, and returns its `block`.
#[inline(always)]
pub fn note_if_moved(block: *mut u8, old_bytes: usize, bytes: usize) -> *mut u8 {
    match CAN_RECORD && !block.is_null() {
        true if allocations::has_unseen_requests() => note(HeapChange::Free, 1, old_bytes as i64),
        true => note_quickly(HeapChange::Free, old_bytes),
        false => {}
    }
    note_if_granted(block, bytes)
}

/// Counts a free, and has `inner` do it.
///
/// # Safety
/// As for [`GlobalAlloc::dealloc`].
#[inline(always)]
pub unsafe fn note_and_free(block: *mut u8, layout: Layout, inner: &impl GlobalAlloc) {
    if CAN_RECORD && allocations::has_unseen_requests() {
        // SAFETY: the caller's promises are passed on.
        return unsafe { dealloc_after_request(block, layout.size(), layout.align(), inner) };
    }
    note_quickly(HeapChange::Free, layout.size());
    // SAFETY: the caller's promises are passed on.
    unsafe { inner.dealloc(block, layout) }
}

/// Takes back, ahead of time, the free of a block that only counting has allocated.
pub fn refund_free(bytes: usize) {
    note(HeapChange::Free, -1, -(bytes as i64));
}
