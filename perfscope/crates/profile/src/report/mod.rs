//! One renderer for each output format, all from a `Profile`. Nothing here touches the system.
//!
//! A renderer is a `fn render(&Profile, &Options) -> String`, listed in `format`. It orders rows
//! with `tree::trees`, and writes numbers for people with `units`.

mod csv;
pub mod folded;
pub mod format;
mod html;
pub mod json;
pub mod markdown;
#[cfg(test)]
mod matrix;
mod options;
mod perf_stat;
mod spread;
pub mod table;
pub mod text;
pub mod trace;
pub mod tree;
pub mod units;

pub use format::Format;
pub use options::{DEFAULT_WIDTH, Options, SortKey};
