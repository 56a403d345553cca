//! Counts what the global allocator does.
//!
//! There are three ways. The usual one only adds to the thread's totals. Once peaks or samples are
//! wanted, every allocation and free goes *in detail*. They go *slowly* after a reset, during a
//! process scope, and in the library's own work. Each way leaves to the next by a tail call, so
//! that none keeps anything in registers across a call.

use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;

use crate::lifecycle::CAN_RECORD;
use crate::record::{heap, this_thread};
use crate::sys::totals::{self, field, peak};

/// The totals of a kind of change: its count, and its bytes.
type Change = (usize, usize);
const ALLOCATION: Change = (field::ALLOCATIONS, field::ALLOCATED_BYTES);
const FREE: Change = (field::FREES, field::FREED_BYTES);

/// Counts `count` changes of `bytes` in all, or with negative numbers takes them back. False if they
/// were the library's own.
fn note(change: Change, count: i64, bytes: i64) -> bool {
    let is_counted: bool =
        totals::add(change.0, count as u64) && totals::add(change.1, bytes as u64);
    if is_counted {
        let is_allocation: bool = change == ALLOCATION;
        totals::note_level_of_process(if is_allocation { bytes } else { -bytes }, is_allocation);
        this_thread::note_new_totals();
    }
    is_counted
}

/// [`note`] for one change, on a thread whose totals are up to date.
#[inline(always)]
fn note_quickly(change: Change, bytes: usize) {
    if CAN_RECORD {
        totals::add_to_thread(change.0, 1);
        totals::add_to_thread(change.1, bytes as u64);
        this_thread::note_new_totals();
    }
}

/// Counts an allocation of `A`'s unless `block` is null, and returns it.
#[inline(always)]
pub fn note_if_granted<A>(block: *mut u8, bytes: usize) -> *mut u8 {
    if CAN_RECORD && !block.is_null() {
        if !totals::has_no_requests() {
            return note_in_detail::<A>(block, bytes);
        }
        note_quickly(ALLOCATION, bytes);
    }
    block
}

/// Being generic has it compiled into the program, which reaches thread-locals faster than a library can.
#[cold]
#[inline(never)]
#[expect(clippy::extra_unused_type_parameters, reason = "see above")]
fn note_in_detail<A>(block: *mut u8, bytes: usize) -> *mut u8 {
    if !totals::is_up_to_date() {
        return note_slowly(block, bytes);
    }
    note_quickly(ALLOCATION, bytes);
    follow(block, bytes)
}

/// What an allocation needs in detail, once it has been counted.
#[inline(always)]
fn follow(block: *mut u8, bytes: usize) -> *mut u8 {
    peak::note_level();
    match totals::is_sample_due() {
        true => heap::sample(block, bytes),
        false => block,
    }
}

#[cold]
#[inline(never)]
fn note_slowly(block: *mut u8, bytes: usize) -> *mut u8 {
    if note(ALLOCATION, 1, bytes as i64) {
        return follow(block, bytes);
    }
    // If the compiler saw that the result is the argument, the caller would keep that in a register
    // across this call, and lose its tail call.
    black_box(block)
}

/// Counts a free, and has `inner` do it.
///
/// # Safety
/// As for [`GlobalAlloc::dealloc`].
#[inline(always)]
pub unsafe fn note_and_free(block: *mut u8, layout: Layout, inner: &impl GlobalAlloc) {
    if CAN_RECORD && !totals::has_no_requests() {
        // SAFETY: the caller's promises are passed on.
        return unsafe { free_in_detail(block, layout.size(), layout.align(), inner) };
    }
    note_quickly(FREE, layout.size());
    // SAFETY: the caller's promises are passed on.
    unsafe { inner.dealloc(block, layout) }
}

/// Its parameters are in the order in which the usual way has them in registers.
///
/// # Safety
/// As for [`GlobalAlloc::dealloc`].
#[cold]
#[inline(never)]
unsafe fn free_in_detail(block: *mut u8, size: usize, align: usize, inner: &impl GlobalAlloc) {
    if !totals::is_up_to_date() || heap::may_be_sampled(block) {
        // SAFETY: the caller's promises are passed on.
        return unsafe { free_slowly(block, size, align, inner) };
    }
    note_quickly(FREE, size);
    // SAFETY: the caller's promises are passed on, with the layout that it gave.
    unsafe { inner.dealloc(block, Layout::from_size_align_unchecked(size, align)) }
}

/// # Safety
/// As for [`GlobalAlloc::dealloc`].
#[cold]
#[inline(never)]
unsafe fn free_slowly(block: *mut u8, size: usize, align: usize, inner: &impl GlobalAlloc) {
    // Even in the library's own work, which may be to drop something of the program's.
    if heap::may_be_sampled(block) {
        heap::note_free(block);
    }
    note(FREE, 1, size as i64);
    // SAFETY: the caller's promises are passed on, with the layout that it gave.
    unsafe { inner.dealloc(block, Layout::from_size_align_unchecked(size, align)) }
}

/// Has `inner` resize a block. Unless that fails, counts a free and then an allocation.
///
/// # Safety
/// As for [`GlobalAlloc::realloc`].
#[inline(always)]
pub unsafe fn resize_and_note<A: GlobalAlloc>(
    block: *mut u8,
    layout: Layout,
    bytes: usize,
    inner: &A,
) -> *mut u8 {
    if CAN_RECORD && !totals::has_no_requests() {
        // SAFETY: the caller's promises are passed on.
        return unsafe { resize_in_detail(block, layout, bytes, inner) };
    }
    // SAFETY: the caller's promises are passed on.
    let moved: *mut u8 = unsafe { inner.realloc(block, layout, bytes) };
    if !moved.is_null() {
        note_quickly(FREE, layout.size());
    }
    note_if_granted::<A>(moved, bytes)
}

/// # Safety
/// As for [`GlobalAlloc::realloc`].
#[cold]
#[inline(never)]
unsafe fn resize_in_detail<A: GlobalAlloc>(
    block: *mut u8,
    layout: Layout,
    bytes: usize,
    inner: &A,
) -> *mut u8 {
    let sampled = heap::may_be_sampled(block).then(|| heap::note_free(block));
    // SAFETY: the caller's promises are passed on.
    let moved: *mut u8 = unsafe { inner.realloc(block, layout, bytes) };
    match (moved.is_null(), sampled.flatten()) {
        (true, Some(sampled)) => heap::restore(block, sampled),
        (true, None) => {}
        (false, _) if totals::is_up_to_date() => note_quickly(FREE, layout.size()),
        (false, _) => _ = note(FREE, 1, layout.size() as i64),
    }
    note_if_granted::<A>(moved, bytes)
}

/// Takes back, ahead of time, the free of a block that only counting has allocated.
pub fn refund_free(bytes: usize) {
    note(FREE, -1, -(bytes as i64));
}
