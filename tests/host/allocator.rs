//! This binary's allocator, which keeps totals and can call a counted function.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed};

use perfscope::{counted, scope};

use crate::support::*;

static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);
static IS_COUNTED: AtomicBool = AtomicBool::new(false);
static IS_LOCKED: AtomicBool = AtomicBool::new(false);
static EXITS: AtomicBool = AtomicBool::new(false);
thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

pub fn live_bytes() -> isize {
    LIVE_BYTES.load(Relaxed)
}

/// On this thread.
pub fn allocations() -> u64 {
    ALLOCATIONS.get()
}

/// Runs `work` as if it had interrupted an allocator that has one lock.
pub fn with_allocator_locked(work: impl FnOnce()) {
    IS_LOCKED.store(true, Relaxed);
    work();
    IS_LOCKED.store(false, Relaxed);
}

/// Has the next thread that allocates exit with status 3, as some do when memory runs out.
pub fn exit_at_next_allocation() {
    EXITS.store(true, Relaxed);
}

struct Observed;

#[global_allocator]
static ALLOCATOR: Observed = Observed;

#[counted(name = "allocator")]
fn note(bytes: isize) {
    LIVE_BYTES.fetch_add(bytes, Relaxed);
}

fn observe(bytes: isize) {
    if IS_COUNTED.load(Relaxed) {
        note(bytes);
    } else {
        LIVE_BYTES.fetch_add(bytes, Relaxed);
    }
}

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Observed {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        while IS_LOCKED.load(Relaxed) {
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
        if EXITS.load(Relaxed) && EXITS.swap(false, Relaxed) {
            // SAFETY: no other thread is exiting.
            unsafe { libc::exit(3) };
        }
        crate::interruptions::before_allocation();
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        observe(layout.size() as isize);
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        observe(-(layout.size() as isize));
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn the_allocator_can_be_counted() {
    child()
        .env("PERFSCOPE_OUTPUT", "stderr,out.json")
        .check_everywhere(|_| {
            IS_COUNTED.store(true, Relaxed);
            let work = || {
                let _guard = scope!("work");
                (0..100).for_each(|number| drop(std::hint::black_box(Box::new(number))));
            };
            let threads: Vec<_> = (0..4).map(|_| std::thread::spawn(work)).collect();
            threads
                .into_iter()
                .for_each(|thread| thread.join().unwrap());
            drop((
                perfscope::measure(|| vec![1]),
                perfscope::process_scope("all"),
            ));
            assert_eq!(row(&totals(), &["work", "allocator"]).calls(), 4 * 200);
            perfscope::reset();
            assert!(totals().row(&["work"]).is_none());
        });
}

#[test]
fn a_thread_locals_destructor_can_be_counted() {
    struct Noisy;
    impl Drop for Noisy {
        #[counted(name = "destructor")]
        fn drop(&mut self) {
            touch_pages(5);
        }
    }
    thread_local!(static NOISY: Noisy = const { Noisy });
    thread_local!(static HELD: Cell<Option<perfscope::Guard>> = const { Cell::new(None) });
    child().check_everywhere(|_| {
        let orders: [fn(); 4] = [
            || NOISY.with(|_| ()),
            || NOISY.with(|_| drop(scope!("after"))),
            || (drop(scope!("before")), NOISY.with(|_| ())).0,
            || HELD.set(Some(scope!("held"))),
        ];
        orders
            .into_iter()
            .for_each(|order| std::thread::spawn(order).join().unwrap());
        let profile = totals();
        assert_eq!(row(&profile, &["destructor"]).calls(), 3);
        assert_eq!((row(&profile, &["held"]).open(), open_events()), (0, 0));
    });
}
