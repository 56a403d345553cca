//! `perf stat` for a function.
mod event;
mod machine;
mod metric;
mod suggest;
mod sys;
mod tables;

#[cfg(feature = "enabled")]
mod function_name;

mod error;

pub use error::Error;
