//! The saved profile. docs/profile-format.md describes it.
//!
//! Every later version must open what this one writes: add fields, with defaults for files that
//! lack them, but never rename one or change its meaning without raising `FORMAT`.

mod assemble;
mod one_pass;
mod read;
mod refusals;
mod saved;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use read::check_start;
pub use read::parse;
pub use write::{render, write};

const FORMAT: u64 = 1;
