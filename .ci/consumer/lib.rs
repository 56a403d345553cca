//! Code that must compile to the same instructions with and without the `marked` feature.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

#[cfg_attr(feature = "marked", perfscope::counted)]
#[inline(never)]
pub fn function(value: u64) -> u64 {
    black_box(value) * 3
}

pub struct Total(pub u64);

#[cfg_attr(feature = "marked", perfscope::counted)]
impl Total {
    #[inline(never)]
    pub fn method(&mut self, value: u64) {
        self.0 += black_box(value);
    }
}

#[cfg_attr(feature = "marked", perfscope::counted(name = "task"))]
pub async fn task(value: u64) -> u64 {
    black_box(value) + 5
}

#[inline(never)]
pub fn poll_task(value: u64) -> Poll<u64> {
    let task = task(value);
    #[cfg(feature = "marked")]
    let task = perfscope::context().wrap(task);
    pin!(task).poll(&mut Context::from_waker(Waker::noop()))
}

#[cfg_attr(feature = "marked", perfscope::counted(crate = perfscope))]
pub mod module {
    use std::hint::black_box;

    #[inline(never)]
    pub fn consume(values: Vec<u64>) -> usize {
        black_box(&values).len()
    }

    #[inline(never)]
    pub fn returned(value: u64) -> impl Future<Output = u64> {
        std::future::ready(black_box(value) | 16)
    }
}

#[inline(never)]
pub fn poll_scoped(value: u64) -> Poll<u64> {
    let future = module::returned(value);
    #[cfg(feature = "marked")]
    let future = perfscope::scope_future!("scoped", future);
    #[cfg(feature = "marked")]
    let future = perfscope::scope_future_named("named", future);
    pin!(future).poll(&mut Context::from_waker(Waker::noop()))
}

#[inline(never)]
pub fn guards(name: &str) -> usize {
    #[cfg(feature = "marked")]
    let parent = perfscope::context();
    #[cfg(feature = "marked")]
    let _guards = {
        #[cfg(feature = "std")]
        perfscope::reset();
        let mut guard = perfscope::scope!("guards");
        guard.items(7);
        guard.label(name);
        perfscope::label(name);
        (
            guard,
            perfscope::scope_named(name),
            parent.enter(),
            perfscope::process_scope("process"),
            perfscope::system_scope("system"),
        )
    };
    black_box(name.len())
}

#[inline(never)]
pub fn measured(value: u64) -> u64 {
    let work = || black_box(value) ^ 9;
    #[cfg(feature = "marked")]
    let work = perfscope::context().wrap_fn(work);
    #[cfg(all(feature = "marked", feature = "std"))]
    let work = || perfscope::measure(work).0;
    work()
}

#[cfg(feature = "marked")]
static ALLOCATOR: perfscope::Allocator<System> = perfscope::Allocator::new(System);
#[cfg(not(feature = "marked"))]
static ALLOCATOR: System = System;

#[inline(never)]
pub fn allocating() {
    #[cfg(feature = "marked")]
    perfscope::count!("blocks", 2);
    let (first, second) = (Layout::new::<u64>(), Layout::new::<[u64; 2]>());
    // SAFETY: each block is given back with the layout that it has, and none is used.
    unsafe {
        let block = black_box(ALLOCATOR.realloc(ALLOCATOR.alloc(first), first, second.size()));
        ALLOCATOR.dealloc(block, second);
    }
}
