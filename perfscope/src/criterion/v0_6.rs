//! Criterion 0.6 benchmarks, measured in counters. Where an example has `perfscope::criterion`,
//! write `perfscope::criterion_0_6`.

#[allow(clippy::duplicate_mod, reason = "it is compiled for each version")]
#[path = "counter.rs"]
mod counter;

use ::criterion_0_6 as api;
use api::Throughput;
pub use counter::Counter;

pub use crate::benchmarks::Sample;

fn amount_of(throughput: &Throughput) -> (u64, &'static str) {
    match *throughput {
        Throughput::Bytes(bytes) | Throughput::BytesDecimal(bytes) => (bytes, "byte"),
        Throughput::Elements(elements) => (elements, "element"),
    }
}
