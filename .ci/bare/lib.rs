//! Uses every mark with no standard library and no global allocator. A static library is linked
//! as a whole, so the build fails if anything in it needs either.

#![no_std]

use core::alloc::{GlobalAlloc, Layout};
use core::pin::pin;
use core::task::{Context, Waker};

use perfscope::{Allocator, counted, scope, scope_future};

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

struct Exhausted;

// SAFETY: it grants nothing.
unsafe impl GlobalAlloc for Exhausted {
    unsafe fn alloc(&self, _: Layout) -> *mut u8 {
        core::ptr::null_mut()
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

static ALLOCATOR: Allocator<Exhausted> = Allocator::new(Exhausted);

#[counted]
fn double(value: u32) -> u32 {
    perfscope::label(value);
    perfscope::count!("doubled", value);
    value * 2
}

#[counted]
fn returned(value: u32) -> impl Future<Output = u32> {
    core::future::ready(double(value))
}

#[counted]
async fn task(value: u32) -> u32 {
    scope_future!("scoped", returned(value)).await
}

#[unsafe(no_mangle)]
pub extern "C" fn run() -> bool {
    let mut guard = scope!("guard");
    guard.items(1);
    guard.label(format_args!("id={}", 7));
    let parent = perfscope::context();
    let _guards = (
        perfscope::scope_named("named"),
        parent.enter(),
        perfscope::process_scope("process"),
        perfscope::system_scope("system"),
    );
    let polled = pin!(parent.wrap(task(21))).poll(&mut Context::from_waker(Waker::noop()));
    // SAFETY: the layout is not empty.
    let block = unsafe { ALLOCATOR.alloc(Layout::new::<u32>()) };
    polled.is_ready() && block.is_null()
}
