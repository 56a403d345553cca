//! One renderer for each output format, all from a `Profile`. Nothing here touches the system.
//!
//! A renderer is a `fn render(&Profile, &Options) -> String`, listed in `format`. It orders rows
//! with `tree::trees`, and writes numbers for people with `units`.

mod csv;
pub(crate) mod folded;
pub(crate) mod format;
mod html;
pub(crate) mod json;
pub(crate) mod markdown;
#[cfg(test)]
mod matrix;
mod options;
mod perf_stat;
mod spread;
pub(crate) mod table;
pub(crate) mod text;
pub(crate) mod trace;
pub(crate) mod tree;
pub(crate) mod units;

pub use format::Format;
pub(crate) use options::{DEFAULT_WIDTH, Options, SortKey};
