//! All that needs a program's files to make sense of its samples. Only the command and the feature
//! `pprof` use it, so other programs carry no reader of debug information.

mod binary;
mod chains;
mod naming;
pub mod pprof;
mod symbols;

pub use naming::{name, name_with};
