//! The work that the benchmarks time.

use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;

const LAYOUT: Layout = Layout::new::<[u64; 8]>();

/// Each half is a call with the parameters that the compiler gives a global allocator.
#[inline(always)]
pub fn allocate_and_free<A: GlobalAlloc>(allocator: &A) {
    #[inline(never)]
    fn allocate<A: GlobalAlloc>(size: usize, align: usize, allocator: &A) -> *mut u8 {
        // SAFETY: these are of a layout that is not empty.
        unsafe { allocator.alloc(Layout::from_size_align_unchecked(size, align)) }
    }
    #[inline(never)]
    fn free<A: GlobalAlloc>(block: *mut u8, size: usize, align: usize, allocator: &A) {
        // SAFETY: the caller has just got this block, with this layout.
        unsafe { allocator.dealloc(block, Layout::from_size_align_unchecked(size, align)) }
    }
    let (size, align): (usize, usize) = black_box((LAYOUT.size(), LAYOUT.align()));
    free(
        black_box(allocate(size, align, allocator)),
        size,
        align,
        allocator,
    );
}
