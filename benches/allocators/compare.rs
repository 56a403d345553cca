//! What a 64-byte allocation and its free cost under perfscope and its peers, in one run.
//!
//! ```sh
//! cargo run --release --manifest-path benches/allocators/Cargo.toml --features peers
//! ```

mod pair;
#[path = "../overhead/timing.rs"]
mod timing;

use std::alloc::System;
use std::hint::black_box;
use std::time::Instant;

use pair::allocate_and_free;
use perfscope::{Allocator, Config, count, scope};
use timing::{Case, best_times, case};

#[global_allocator]
static PERFSCOPE: Allocator<System> = Allocator::new(System);
static HOTPATH: hotpath::CountingAllocator = hotpath::CountingAllocator::new();
static DIVAN: divan::AllocProfiler = divan::AllocProfiler::system();

/// hotpath keeps counts for the function that is being measured.
#[hotpath::measure]
fn in_hotpath_function(batch: &mut dyn FnMut()) {
    batch();
}

/// dhat records only while a profiler runs.
fn in_dhat_profiler(batch: &mut dyn FnMut()) {
    let _profiler = dhat::Profiler::builder().testing().build();
    batch();
}

fn main() {
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("HOTPATH_METRICS_SERVER_OFF", "true") };
    // It would print a report of its own when it was dropped.
    std::mem::forget(hotpath::HotpathGuardBuilder::new("compare").build());
    Config::new()
        .output("none")
        .install()
        .expect("no region has begun");

    let _parent = scope!("parent");
    let cases: Vec<Case> = vec![
        case("the system's allocator", || allocate_and_free(&System)),
        case("perfscope", || allocate_and_free(&PERFSCOPE)),
        case("hotpath", || allocate_and_free(&HOTPATH)).inside(in_hotpath_function),
        case("divan", || allocate_and_free(&DIVAN)),
        case("dhat", || allocate_and_free(&dhat::Alloc)).inside(in_dhat_profiler),
        case("two Instant::now()", || {
            _ = black_box((Instant::now(), Instant::now()))
        }),
        case("an empty region", || drop(scope!("empty"))),
        case("a region around the system's", || {
            let _guard = scope!("bare");
            allocate_and_free(&System);
        }),
        case("a region around perfscope's", || {
            let _guard = scope!("counted");
            allocate_and_free(&PERFSCOPE);
        }),
        case("an empty region", || drop(scope!("no count"))),
        case("count!", || count!("things", black_box(1_u64))),
        case("a region around count!", || {
            let _guard = scope!("count");
            count!("things", black_box(1_u64));
        }),
    ];
    let times: Vec<(&str, f64)> = best_times(cases);
    let print = |heading: &str, times: &[(&str, f64)]| {
        println!("\n{heading:<40}{:>9}{:>12}", "ns", "× the first");
        for (name, ns) in times {
            println!("{name:<40}{ns:>9.1}{:>12.2}", ns / times[0].1);
        }
    };
    print("64 bytes, allocated and freed", &times[..5]);
    print("with the allocator installed", &times[5..7]);
    print("edges with allocations to charge", &times[7..9]);
    print("the program's own events", &times[9..]);
}
