//! Files, streams and facts about the process, for code that runs inside someone else's program.
//!
//! Nothing here may kill, stall or change that program, whatever its descriptors, signals or
//! seccomp filter.

#[cfg(all(target_family = "wasm", target_os = "unknown"))]
mod errno;
pub mod files;
pub mod markers;
pub mod process;
pub mod seccomp;
#[cfg(unix)]
mod streams;

// WebAssembly with no system has no C library, so there the other crates take this one for `libc`.
#[cfg(all(target_family = "wasm", target_os = "unknown"))]
pub use errno::*;
