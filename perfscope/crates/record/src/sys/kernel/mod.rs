//! The whole boundary with the kernel's perf_event interface, as a handful of plain functions.
//!
//! In this crate's own tests, a thread can put a fake kernel behind it.

#[cfg(test)]
pub mod fake;
#[cfg_attr(
    all(target_os = "linux", target_pointer_width = "64"),
    path = "linux.rs"
)]
#[cfg_attr(
    not(all(target_os = "linux", target_pointer_width = "64")),
    path = "absent.rs"
)]
mod real;

#[cfg(test)]
pub use fake::boundary::*;
#[cfg(not(test))]
pub use real::*;
