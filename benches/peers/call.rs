//! What a call of an empty function costs under each tool's attribute.

#[allow(dead_code, reason = "the main benchmark uses the rest")]
#[path = "../overhead/timing.rs"]
mod timing;

use std::hint::black_box;
use std::time::Instant;

use timing::{best_times, case};

#[perfscope::counted]
fn with_perfscope() {}

#[hotpath::measure]
fn with_hotpath() {}

#[hotpath::main]
fn main() {
    for (name, ns) in best_times(vec![
        case("perfscope", with_perfscope),
        case("hotpath", with_hotpath),
        case("two Instant::now()", || {
            black_box((Instant::now(), Instant::now()));
        }),
    ]) {
        println!("{name}: {ns:.1} ns");
    }
}
