//! Open counters, and the cheapest correct way to read them.
//!
//! The edges of its regions cut a thread's life into intervals. At each edge its [`Meter`] ends one
//! interval, and charges it with what each [`source`] has counted. While the kernel's mapped pages
//! stand still that takes a clock reading and one addition, however many software events there are.

mod amounts;
mod coverage;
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
mod timeline;

pub(crate) use amounts::{Amounts, Gaps, SharedAmounts, Unmeasured, Word};
pub(crate) use coverage::{Coverage, Failure};
pub(crate) use meter::{Delivery, Edge, Meter};
pub(crate) use placement::Location;
pub(crate) use probe::KernelProbe;
pub(crate) use process::{Extent, WideCounters};
pub(crate) use stopwatch::Stopwatch;
pub(crate) use tallies::{Calibration, Cost, Share, Sums};
pub(crate) use thread::{RemoteReading, ThreadCounters};
