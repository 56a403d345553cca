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
//! | Mark a region | [`counted`], [`scope!`], [`scope_named`], [`scope_future!`], [`scope_future_named`] |
//! | Follow work to other threads and tasks | [`context`] |
//! | Count all threads, or all CPUs | [`process_scope`], [`system_scope`] |
//! | Get one reading in code | [`measure`] |
//! | Name a call, in case it is among the slowest | [`Guard::label`], [`label`] |
//! | Count allocations, and find what holds memory | [`Allocator`] |
//! | Count things of your own | [`count!`] |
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
//! | None | The marks alone: the attribute, scopes, labels, contexts, counts and the allocator. They compile to nothing, and the crate is `no_std`. A library should depend with `default-features = false` |
//! | `std` | The rest of the interface, such as [`Config`], [`measure`] and [`Profile`], with nothing counted. Every other feature implies it |
//! | `enabled` (default) | Counting |
//! | `criterion` | Criterion 0.8 benchmarks measured in counters |
//! | `criterion-0-5`, `criterion-0-6`, `criterion-0-7` | The same for those versions, as `criterion_0_5` and so on |
//! | `pprof` | Named profiles for Pyroscope and Parca, and call chains with no frame pointers |
//! | `prometheus` | A collector for a `prometheus-client` registry |
//! | `tracing` | A `tracing-subscriber` layer that makes each span a region |
//! | `tower`, `axum` | A layer that makes each method and route of an HTTP service a region |
//! | `cli` | The `perfscope` command |

#![cfg_attr(not(feature = "std"), no_std)]
// The marks' documentation links to the rest of the interface.
#![cfg_attr(not(feature = "std"), allow(rustdoc::broken_intra_doc_links))]
#![deny(missing_docs)]

#[cfg(feature = "std")]
mod assertion;
#[cfg(any(
    feature = "criterion",
    feature = "criterion-0-5",
    feature = "criterion-0-6",
    feature = "criterion-0-7"
))]
mod benchmarks;
mod marks;

#[cfg(feature = "criterion")]
pub mod criterion;
#[cfg(feature = "criterion-0-5")]
#[path = "criterion/v0_5.rs"]
pub mod criterion_0_5;
#[cfg(feature = "criterion-0-6")]
#[path = "criterion/v0_6.rs"]
pub mod criterion_0_6;
#[cfg(feature = "criterion-0-7")]
#[path = "criterion/v0_7.rs"]
pub mod criterion_0_7;
#[cfg(feature = "pprof")]
pub mod pprof;
#[cfg(feature = "prometheus")]
pub mod prometheus;
#[cfg(feature = "tower")]
pub mod tower;
#[cfg(feature = "tracing")]
pub mod tracing;

pub use marks::{
    Allocator, Context, Guard, Wrapped, context, label, process_scope, scope_future_named,
    scope_named, system_scope,
};
pub use perfscope_macros::counted;
#[cfg(feature = "std")]
pub use {
    assertion::assert_budget,
    perfscope_profile::error::{Error, ErrorKind},
    perfscope_profile::evaluate::{MetricReading, Metrics},
    perfscope_profile::profile::{Aggregate, CallInFlight, CallState, Profile, RowView, Scope},
    perfscope_profile::report::Format,
    perfscope_record::config::Config,
    perfscope_record::regions::{Counts, Reading, measure, reset, snapshot},
};

/// What the macros expand to. It is no part of the interface.
#[doc(hidden)]
pub mod __private {
    pub use pin_project_lite::pin_project;

    #[cfg(feature = "enabled")]
    pub use perfscope_record::sys::program_counts::{ListedCountSite, list_count_site};

    pub use crate::marks::{
        Call, CountSite, NotBoxed, Returned, Site, call_once, count, count_future, enter,
    };
}
