//! Memory and time at the sizes of a large service.
//!
//! ```sh
//! cargo bench --bench stress
//! cargo bench --bench stress -- threads   # only the steps with this in their names
//! ```

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/support/executor.rs"]
mod executor;

use std::alloc::{GlobalAlloc, Layout, System};
use std::pin::Pin;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use executor::{pause, poll_once};
use perfscope::{Config, Profile, counted, scope, scope_named};

const LIVE_THREADS: usize = 1_000;
const PATHS_PER_LIVE_THREAD: usize = 10;
const MANY_PATHS: usize = 500;
const SHORT_THREADS: usize = 100_000;
const FUTURES: usize = 100_000;

const STEPS: [(&str, fn()); 6] = [
    ("regions", many_regions),
    ("futures", futures),
    ("live-threads", live_threads),
    ("paths", many_paths),
    ("short-threads", short_threads),
    ("calls", calls_past_32_bits),
];

static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);

struct Tallying;

#[global_allocator]
static ALLOCATOR: Tallying = Tallying;

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Tallying {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size() as isize, Relaxed);
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn growth(work: impl FnOnce()) -> isize {
    let before: isize = LIVE_BYTES.load(Relaxed);
    work();
    LIVE_BYTES.load(Relaxed) - before
}

fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

fn calls(name: &str) -> u64 {
    perfscope::snapshot()
        .row(&[name])
        .map_or(0, |row| row.calls())
}

fn snapshot_time() -> Duration {
    (0..5)
        .map(|_| timed(|| drop::<Profile>(perfscope::snapshot())))
        .min()
        .unwrap_or_default()
}

fn short_threads() {
    let first_region = || {
        thread::spawn(|| timed(|| drop(scope!("short"))))
            .join()
            .expect("it does not panic")
    };
    let mut times: Vec<Duration> = Vec::with_capacity(SHORT_THREADS);
    times.extend((0..1000).map(|_| first_region()));
    let bytes: isize = growth(|| times.extend((1000..SHORT_THREADS).map(|_| first_region())));
    assert_eq!(calls("short"), SHORT_THREADS as u64);
    times.sort_unstable();
    println!(
        "a thread's first region: median {:.0?}",
        times[SHORT_THREADS / 2]
    );
    println!(
        "{SHORT_THREADS} short threads: {bytes} bytes more after the last than after the 1000th"
    );
}

fn live_threads() {
    let barrier = Arc::new(Barrier::new(LIVE_THREADS + 1));
    let worker = |barrier: Arc<Barrier>| {
        for paths in [0..0, 0..1, 1..PATHS_PER_LIVE_THREAD] {
            for path in paths {
                drop(scope_named(&format!("live {path}")));
            }
            barrier.wait();
            barrier.wait();
        }
    };
    let start = |barrier: Arc<Barrier>| thread::spawn(move || worker(barrier));
    let threads: Vec<JoinHandle<()>> = (0..LIVE_THREADS)
        .map(|_| start(Arc::clone(&barrier)))
        .collect();
    barrier.wait();
    let next_step = || growth(|| _ = (barrier.wait(), barrier.wait())) / LIVE_THREADS as isize;
    let (first, further): (isize, isize) = (next_step(), next_step());
    println!(
        "{LIVE_THREADS} live threads: {first} bytes each with one call path, and {} for each further path; \
         a snapshot of their {} paths takes {:.1?}",
        further / (PATHS_PER_LIVE_THREAD as isize - 1),
        LIVE_THREADS * PATHS_PER_LIVE_THREAD,
        snapshot_time()
    );
    barrier.wait();
    threads
        .into_iter()
        .for_each(|thread| thread.join().expect("it does not panic"));
    assert_eq!(calls("live 0"), LIVE_THREADS as u64);
}

/// A path's memory grows with the spread of its call times, and so with its calls.
fn many_paths() {
    let names: Vec<String> = (0..MANY_PATHS).map(|path| format!("path {path}")).collect();
    let (barrier, steps) = (Barrier::new(LIVE_THREADS + 1), [0..1, 1..10, 10..100]);
    let worker = || {
        for calls in steps.clone() {
            barrier.wait();
            calls.for_each(|_| names.iter().for_each(|name| drop(scope_named(name))));
            barrier.wait();
        }
        barrier.wait();
    };
    thread::scope(|threads| {
        (0..LIVE_THREADS).for_each(|_| _ = threads.spawn(worker));
        let mut bytes: isize = 0;
        for calls in steps.clone() {
            bytes += growth(|| _ = (barrier.wait(), barrier.wait()));
            println!(
                "{LIVE_THREADS} live threads with {MANY_PATHS} paths each, after {} calls of each: {} MB",
                calls.end,
                bytes / 1_000_000
            );
        }
        barrier.wait();
    });
    assert_eq!(calls("path 0"), 100 * LIVE_THREADS as u64);
}

#[counted(name = "future")]
async fn waits_once() {
    pause().await
}

fn futures() {
    let mut futures: Vec<Pin<Box<_>>> = (0..FUTURES).map(|_| Box::pin(waits_once())).collect();
    let mut poll_all = || {
        futures
            .iter_mut()
            .for_each(|future| _ = poll_once(future.as_mut()));
    };
    let bytes: isize = growth(&mut poll_all);
    assert_eq!(
        perfscope::snapshot().row(&["future"]).map(|row| row.open()),
        Some(FUTURES as u64)
    );
    poll_all();
    assert_eq!(calls("future"), FUTURES as u64);
    println!(
        "{FUTURES} concurrent futures: {bytes} bytes in all, beside {} in each future",
        size_of_val(&waits_once())
    );
}

fn many_regions() {
    let mut known: usize = 0;
    for regions in [100, 1_000, 10_000] {
        let bytes: isize = growth(|| {
            (known..regions).for_each(|number| drop(scope_named(&format!("region {number}"))))
        });
        let time: Duration = snapshot_time();
        println!(
            "{regions} regions: {} bytes for each new one; a snapshot takes {time:.1?}, or {:.1?} a row",
            bytes / (regions - known) as isize,
            time / regions as u32
        );
        known = regions;
    }
}

/// Takes two minutes or so.
fn calls_past_32_bits() {
    let count: u64 = (1 << 32) + 1000;
    let call = || scope!("hot").items(1);
    call();
    let bytes: isize = growth(|| (1..count).for_each(|_| call()));
    let profile: Profile = perfscope::snapshot();
    assert_eq!(
        profile.row(&["hot"]).map(|row| (row.calls(), row.items())),
        Some((count, Some(count)))
    );
    println!("{count} calls, all counted: {bytes} bytes more after the last than after the first");
}

fn main() {
    Config::new()
        .output("none")
        .install()
        .expect("recording has not begun");
    println!(
        "the process's first region: {:.1?}",
        timed(|| drop(scope!("first")))
    );
    // Cargo passes `--bench`.
    let filter: String = (std::env::args().skip(1))
        .find(|argument| !argument.starts_with('-'))
        .unwrap_or_default();
    for (_, step) in STEPS.iter().filter(|(name, _)| name.contains(&filter)) {
        perfscope::reset();
        step();
    }
}
