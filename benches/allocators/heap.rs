//! What a 64-byte allocation and its free cost while the heap is sampled, beside dial9's profiler.
//!
//! ```sh
//! cargo run --release --manifest-path benches/allocators/Cargo.toml --features dial9 --bin heap
//! ```

mod pair;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Barrier;
use std::time::Instant;

use dial9_core::buffer::MemoryBuffer;
use dial9_perf_self_profile::memory_profiling::{
    Dial9Allocator, MemoryProfiler, MemoryProfilingConfig,
};
use pair::allocate_and_free;
use perfscope::{Allocator, Config, scope};

#[global_allocator]
static PERFSCOPE: Allocator<System> = Allocator::new(System);
static DIAL9: Dial9Allocator = Dial9Allocator::system();

const INTERVAL: u64 = 512 << 10;

/// About 120 samples fall in a batch, so the best batch does not leave out their cost.
const BATCH: u32 = 1 << 20;
const ROUNDS: usize = 60;

/// Gives a profiler 256 MiB of live blocks to tell the freed ones from. They are never touched.
fn hold_memory(allocator: &impl GlobalAlloc) {
    for _ in 0..1 << 12 {
        // SAFETY: the layout is not empty.
        std::hint::black_box(unsafe { allocator.alloc(Layout::new::<[u8; 64 << 10]>()) });
    }
}

/// Nanoseconds for each pair, on the slowest of so many threads that run at once.
fn time(threads: usize, allocator: &(impl GlobalAlloc + Sync)) -> f64 {
    let barrier = Barrier::new(threads);
    let batch = || {
        let _guard = scope!("batch");
        barrier.wait();
        let start = Instant::now();
        (0..BATCH).for_each(|_| allocate_and_free(allocator));
        start.elapsed().as_nanos() as f64 / f64::from(BATCH)
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..threads).map(|_| scope.spawn(batch)));
        let times = threads.into_iter().map(|it| it.join().unwrap());
        times.fold(0.0, f64::max)
    })
}

fn main() {
    let config = Config::new().heap_interval(INTERVAL).output("none");
    config.install().expect("no region has begun");
    drop(scope!("start-up"));

    let buffer = MemoryBuffer::new(64 << 20).expect("the size is allowed");
    let recorder = dial9_core::recorder::recorder(buffer).build();
    recorder.enable();
    // With no frame pointers its stacks are shorter, which can only make it faster.
    let config = MemoryProfilingConfig::builder()
        .sample_rate_bytes(INTERVAL)
        .track_liveset(true)
        .fail_on_missing_frame_pointers(false);
    let _profiler = (MemoryProfiler::from_config(config.build())
        .install(recorder.handle().clone()))
    .expect("it is the first");

    // perfscope takes more samples in the first 2 GiB, on its way to the interval.
    (0..48).for_each(|_| _ = time(1, &PERFSCOPE));
    hold_memory(&PERFSCOPE);
    hold_memory(&DIAL9);

    let names = [
        "the system's allocator",
        "perfscope",
        "dial9, with its live set",
    ];
    for threads in [1, 2] {
        let mut best: [f64; 3] = [f64::INFINITY; 3];
        for _ in 0..ROUNDS {
            let times = [
                time(threads, &System),
                time(threads, &PERFSCOPE),
                time(threads, &DIAL9),
            ];
            best = std::array::from_fn(|case| best[case].min(times[case]));
        }
        let heading = format!("64 bytes, on {threads} thread(s)");
        println!(
            "\n{heading:<32}{:>7}{:>9}{:>13}",
            "ns", "added", "× the first"
        );
        for (name, ns) in names.iter().zip(best) {
            println!(
                "{name:<32}{ns:>7.1}{:>9.1}{:>13.2}",
                ns - best[0],
                ns / best[0]
            );
        }
    }
}
