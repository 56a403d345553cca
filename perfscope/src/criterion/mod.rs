//! [Criterion](::criterion) 0.8 benchmarks, measured in counters.
//!
//! For an earlier criterion, the feature `criterion-0-5` gives the same as `perfscope::criterion_0_5`,
//! and likewise for 0.6 and 0.7.
//!
//! Change the `config =` line and the `Criterion<…>` type:
//!
//! ```no_run
//! use criterion::{Criterion, criterion_group, criterion_main};
//! use perfscope::criterion::Counter;
//!
//! fn squares(criterion: &mut Criterion<Counter>) {
//!     criterion.bench_function("squares", |bencher| {
//!         bencher.iter(|| (0..1000_u64).map(|n| n * n).collect::<Vec<_>>())
//!     });
//! }
//!
//! criterion_group! {
//!     name = benches;
//!     config = Counter::new("instructions").fallback("task-clock").into_criterion();
//!     targets = squares
//! }
//! criterion_main!(benches);
//! ```

#[allow(clippy::duplicate_mod, reason = "it is compiled for each version")]
mod counter;

use ::criterion as api;
use api::Throughput;
pub use counter::Counter;

pub use crate::benchmarks::Sample;

fn amount_of(throughput: &Throughput) -> (u64, &'static str) {
    match *throughput {
        Throughput::Bits(bits) => (bits, "bit"),
        Throughput::Bytes(bytes) | Throughput::BytesDecimal(bytes) => (bytes, "byte"),
        // For the pair, criterion asks about the bytes separately.
        Throughput::Elements(elements) | Throughput::ElementsAndBytes { elements, .. } => {
            (elements, "element")
        }
    }
}
