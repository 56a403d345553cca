//! All that needs a program's files to make sense of its samples. Only the command and the feature
//! `pprof` use it, so other programs carry no reader of debug information.

mod binary;
mod chains;
mod inlined;
mod naming;
mod plt;
pub mod pprof;
mod symbols;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod unwind;

pub use naming::{name, name_with, name_with_open_files};
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub use unwind::{CallFrames, Step, Unwinder, Walk};
