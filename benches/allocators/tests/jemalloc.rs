//! The tests of allocations, over jemalloc.

#[path = "../../../tests/allocations/counts.rs"]
mod counts;
#[path = "../../../tests/allocations/heap.rs"]
mod heap;
#[path = "../../../tests/support/mod.rs"]
mod support;

use tikv_jemallocator::Jemalloc;

#[global_allocator]
static ALLOCATOR: perfscope::Allocator<Jemalloc> = perfscope::Allocator::new(Jemalloc);
