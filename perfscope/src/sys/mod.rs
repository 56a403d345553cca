//! The system interface. Nearly all of the crate's `unsafe` code is here.

pub(crate) mod allocations;
pub(crate) mod callgrind;
#[cfg(feature = "cli")]
pub(crate) mod child;
pub(crate) mod clock;
pub(crate) mod cpuid;
pub(crate) mod descriptors;
#[cfg(all(target_family = "wasm", target_os = "unknown"))]
pub(crate) mod errno;
pub(crate) mod files;
pub(crate) mod forks;
pub(crate) mod kernel;
pub(crate) mod mappings;
pub(crate) mod markers;
pub(crate) mod page;
pub(crate) mod panics;
pub(crate) mod perf;
pub(crate) mod plugin;
pub(crate) mod process;
pub(crate) mod register;
pub(crate) mod rehearsal;
pub(crate) mod sampling;
pub(crate) mod schedstat;
pub(crate) mod seccomp;
pub(crate) mod signal;
pub(crate) mod stack;
#[cfg(unix)]
mod streams;
mod suspend;
pub(crate) mod sysfs;
pub(crate) mod usage;
pub(crate) mod workload;
