//! The whole boundary with the kernel's perf_event interface, as a handful of plain functions.
//!
//! In this crate's own tests, a thread can put a simulated kernel behind it.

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
pub mod simulated;

#[cfg(not(test))]
pub use real::*;
#[cfg(test)]
pub use simulated::boundary::*;
