//! `perf stat` for a function.
mod evaluate;
mod event;
mod machine;
mod metric;
mod output;
mod plan;
mod profile;
mod report;
mod suggest;
mod sys;
mod tables;

#[cfg(feature = "enabled")]
mod function_name;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod error;

pub use error::Error;
pub use evaluate::{MetricReading, Metrics};
pub use profile::{Aggregate, Profile, RowView, Scope};
pub use report::Format;
