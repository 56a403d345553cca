//! Open counters, and the cheapest correct way to read them.
//!
//! A thread's life is cut into intervals by the edges of its regions. At each edge its [`Meter`]
//! charges the interval that has just ended to one [`Ledger`]. While the kernel's signals stand
//! still that takes a clock reading and one addition, however many software events there are.

mod group;
mod ledger;
mod lone_group;
mod meter;
mod probe;
mod process;
mod refresh;
mod registers;
mod tallies;
#[cfg(test)]
mod tests;
mod thread;

pub(crate) use ledger::{Amounts, Ledger, Word};
pub(crate) use meter::{Edge, Location, Meter, Stale};
pub(crate) use probe::KernelProbe;
pub(crate) use process::{Extent, WideCounters};
pub(crate) use tallies::{Calibration, Cost, Share, Sums};
pub(crate) use thread::{Coverage, Mark, ThreadCounters};
