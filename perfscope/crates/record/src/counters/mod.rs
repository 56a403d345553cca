//! Open counters, and the cheapest correct way to read them.
//!
//! The edges of its regions cut a thread's life into intervals. At each edge its [`Meter`] ends one
//! interval, and charges it with what each [`source`] has counted. While the kernel's mapped pages
//! stand still that takes a clock reading and one addition, however many software events there are.

mod amounts;
mod availability;
mod checkpoint;
mod group;
mod meter;
mod placement;
mod probe;
mod process;
mod source;
mod sources;
mod stopwatch;
mod tallies;
#[cfg(test)]
mod tests;
mod thread;
mod thread_time;

pub use amounts::Amounts;
pub(crate) use amounts::{EdgeCounts, Gaps, SharedAmounts, Word};
pub(crate) use availability::Availability;
pub use availability::ReadFailure;
pub(crate) use meter::{Delivery, Edge, Meter};
pub use placement::Location;
pub(crate) use probe::KernelProbe;
pub(crate) use process::Extent;
pub use process::WideCounters;
pub use stopwatch::Stopwatch;
pub use tallies::EdgeCost;
pub(crate) use tallies::{Calibration, Cost, Sums};
pub(crate) use thread::RemoteReading;
pub use thread::ThreadCounters;
