//! The tests of allocations, over mimalloc.

#[path = "../../../tests/allocations/counts.rs"]
mod counts;
#[path = "../../../tests/allocations/heap.rs"]
mod heap;
#[path = "../../../tests/support/mod.rs"]
mod support;

use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: perfscope::Allocator<MiMalloc> = perfscope::Allocator::new(MiMalloc);
