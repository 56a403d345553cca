//! The whole boundary with the kernel's perf_event interface, as a handful of plain functions.

#[cfg_attr(
    all(target_os = "linux", target_pointer_width = "64"),
    path = "linux.rs"
)]
#[cfg_attr(
    not(all(target_os = "linux", target_pointer_width = "64")),
    path = "absent.rs"
)]
mod real;

pub(crate) use real::*;
