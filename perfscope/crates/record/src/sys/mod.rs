//! The system interface. Most of the crate's `unsafe` code is here.

mod abi;
pub mod allocations;
pub mod callgrind;
pub mod clock;
pub mod descriptors;
pub(crate) mod embassy;
pub(crate) mod forks;
mod hibernation;
pub mod jiffies;
pub mod kernel;
pub(crate) mod launch;
pub(crate) mod mappings;
pub mod page;
pub mod panics;
pub mod perf;
pub(crate) mod plugin;
pub mod program_counts;
mod raw_fd;
pub mod register;
pub(crate) mod rehearsal;
pub mod sampling;
pub(crate) mod schedstat;
pub(crate) mod signal;
#[cfg(target_os = "linux")]
pub mod socket;
pub mod stack;
pub(crate) mod termination;
pub mod threads;
pub(crate) mod totals;
pub(crate) mod unwind;
pub mod usage;
pub mod workload;
