//! The system interface. Nearly all of the crate's `unsafe` code is here.

pub(crate) mod clock;
pub(crate) mod descriptors;
pub(crate) mod files;
pub(crate) mod kernel;
pub(crate) mod page;
pub(crate) mod perf;
pub(crate) mod process;
pub(crate) mod register;
pub(crate) mod seccomp;
pub(crate) mod signal;
pub(crate) mod sysfs;
pub(crate) mod usage;
pub(crate) mod workload;
