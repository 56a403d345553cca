//! What a region reports, beside what the same work takes unmarked.

#[path = "../../tests/support/latency.rs"]
mod latency;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/support/work.rs"]
pub mod work;

use std::time::Instant;

use latency::Workload;
use perfscope::{Profile, scope};

const NAME: &str = "unmarked";
const CALLS: u64 = 1000;
const ROUNDS: usize = 100;

/// Prints one call's time unmarked, the region's, and its parent's self time, each at its best.
fn compare(name: &str, workload: &mut Workload, work: impl Fn(&mut Workload)) {
    let mut best = [f64::INFINITY; 3];
    for _ in 0..ROUNDS {
        let start = Instant::now();
        (0..CALLS).for_each(|_| work(workload));
        let unmarked = start.elapsed().as_nanos() as u64;
        perfscope::reset();
        let parent = scope!("parent");
        for _ in 0..CALLS {
            let _guard = scope!("region");
            work(workload);
        }
        drop(parent);
        let profile: Profile = perfscope::snapshot();
        let own = |path: &[&str]| profile.row(path).expect("it was entered").self_wall_ns();
        let round: [u64; 3] = [unmarked, own(&["parent", "region"]), own(&["parent"])];
        best = std::array::from_fn(|at| best[at].min(round[at] as f64 / CALLS as f64));
    }
    best.iter().for_each(|ns| println!("{ns} {name}"));
}

pub fn run_if_named(name: &str) -> bool {
    if name == NAME {
        let workload: &mut Workload = &mut Workload::new();
        compare("nothing", workload, |_| ());
        compare("12 dependent loads", workload, Workload::dependent_loads);
        compare(
            "64 dependent divisions",
            workload,
            Workload::arithmetic_chain,
        );
        compare("12 scattered stores", workload, |it| {
            it.scattered_stores(12)
        });
        compare("500 scattered stores", workload, |it| {
            it.scattered_stores(500)
        });
    }
    name == NAME
}

pub fn print_table() {
    println!(
        "\n{:<64}{:>9}{:>12}{:>13}",
        "ns for one call of", "unmarked", "region", "its parent"
    );
    for figures in crate::times_in_child(NAME, &[crate::NO_BUDGET]).chunks(3) {
        let (name, [unmarked, region, parent]) = (&figures[0].0, [0, 1, 2].map(|at| figures[at].1));
        println!("{name:<64}{unmarked:>9.0}{region:>12.0}{parent:>13.0}");
    }
}
