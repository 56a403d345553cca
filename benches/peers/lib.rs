//! The work that each tool counts: pulldown-cmark renders a page of the manual.

use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pulldown_cmark::{Parser, html};

const PAGE: &str = include_str!("page.md");

/// Kept out of line, so that Callgrind has a function to name.
#[inline(never)]
pub fn render_100_times() {
    for _ in 0..100 {
        let mut page: String = String::new();
        html::push_html(&mut page, Parser::new(black_box(PAGE)));
        black_box(page);
    }
}

#[global_allocator]
static ALLOCATOR: Bump = Bump;

/// An allocator whose work does not depend on what was allocated before.
///
/// glibc's `realloc` copies a block or not by what lies after it, and each tool leaves other things
/// on the heap. That alone moves this work by 4%.
struct Bump;

const PAGE_BYTES: usize = 4096;
const ARENA_BYTES: usize = 1 << 29;

#[repr(align(4096))]
struct Arena(#[allow(dead_code, reason = "it is used through a pointer")] [u8; ARENA_BYTES]);

static mut ARENA: Arena = Arena([0; ARENA_BYTES]);
static USED: AtomicUsize = AtomicUsize::new(0);

// SAFETY: each block is whole pages of the arena, and no page is given out twice.
unsafe impl GlobalAlloc for Bump {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let size: usize = layout.size().next_multiple_of(PAGE_BYTES);
        let start: usize = USED.fetch_add(size, Relaxed);
        if layout.align() > PAGE_BYTES || start + size > ARENA_BYTES {
            return std::ptr::null_mut();
        }
        (&raw mut ARENA).cast::<u8>().wrapping_add(start)
    }

    unsafe fn dealloc(&self, _block: *mut u8, _layout: Layout) {}
}
