//! `perf stat` for a function.
//!
//! Mark functions with [`#[counted]`](counted) or blocks with [`scope!`], and run the program. At
//! exit it prints what each region cost in Linux perf_event counters, as a call tree merged over all
//! threads. No set-up is needed.
//!
//! ```
//! use perfscope::counted;
//!
//! #[counted]
//! fn squares(count: u64) -> Vec<u64> {
//!     (0..count).map(|number| number * number).collect()
//! }
//!
//! let mut guard = perfscope::scope!("sum");
//! let sum: u64 = squares(100_000).iter().sum();
//! guard.items(100_000);
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Mark a region | [`counted`], [`scope!`], [`scope_named`], [`scope_future!`] |
//! | Follow work to other threads and tasks | [`context`] |
//! | Count all threads, or all CPUs | [`process_scope`], [`system_scope`] |
//! | Get one reading in code | [`measure`] |
//! | Name a call, in case it is among the slowest | [`Guard::label`], [`label`] |
//! | Count allocations | [`Allocator`] |
//! | Hold a test to a budget | [`assert_budget`] |
//! | Get the report so far | [`snapshot`], [`reset`], [`Profile`] |
//! | Choose events, metrics, grouping and output | [`Config`], or the `PERFSCOPE_*` variables that it lists |
//!
//! What could not be counted is never 0: it has no value, and a reason. With no PMU, or where
//! perf_event is refused, there are still calls, wall time, CPU time, faults and context switches.
//! Off Linux there are calls, wall time and allocations, except on `wasm32-unknown-unknown`, which has no clock
//! and records nothing.
//!
//! # Features
//!
//! | Feature | Effect |
//! |---|---|
//! | `enabled` (default) | Without it every call and attribute compiles to nothing. A library should depend with `default-features = false`, or make the dependency optional, which also saves its build time |
//! | `criterion` | Criterion benchmarks measured in counters |
//! | `prometheus` | A collector for a `prometheus-client` registry |
//! | `tracing` | A `tracing-subscriber` layer that makes each span a region |
//! | `cli` | The `perfscope` command |

#![deny(missing_docs)]

// WebAssembly with no system has no C library, so `libc::EPERM` and the like are found in this crate.
#[cfg(all(target_family = "wasm", target_os = "unknown"))]
extern crate self as libc;
#[cfg(all(target_family = "wasm", target_os = "unknown"))]
use sys::errno::*;

mod assertion;
mod config;
mod counters;
mod error;
mod evaluate;
mod event;
mod function_name;
mod lifecycle;
mod machine;
mod metric;
mod output;
mod plan;
mod profile;
mod reason;
mod record;
mod regions;
mod report;
mod sampling;
mod suggest;
mod sys;
mod tables;
mod text;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "criterion")]
pub mod criterion;
#[cfg(feature = "prometheus")]
pub mod prometheus;
#[cfg(feature = "tracing")]
pub mod tracing;

pub use assertion::assert_budget;
pub use config::Config;
pub use error::{Error, ErrorKind};
pub use evaluate::{MetricReading, Metrics};
pub use perfscope_macros::counted;
pub use profile::{Aggregate, Profile, RowView, Scope};
pub use regions::{
    Allocator, Context, Counts, Guard, Reading, Wrapped, context, label, measure, process_scope,
    reset, scope_named, snapshot, system_scope,
};
pub use report::Format;

/// What the macros expand to. It is no part of the interface.
#[doc(hidden)]
pub mod __private {
    pub use crate::record::Site;
    pub use crate::regions::{Call, NotBoxed, Returned, call_once};
    pub use crate::regions::{count_future, enter};
    pub use pin_project_lite::pin_project;
}
