//! The call trees that threads build, and the snapshot that merges them.
//!
//! Each thread charges every interval to the one node that is current, so a node holds only its
//! *self* figures. Totals are summed at a snapshot. That is why recursion counts nothing twice,
//! and why self values add up to the root's total.

mod budget;
mod call_times;
mod caveats;
mod children;
mod collect;
mod history;
mod hot;
pub(crate) mod lock;
#[cfg(all(test, loom))]
mod loom_tests;
mod names;
mod node;
mod observed;
mod owned;
mod polls;
mod recorder;
mod recording;
mod registry;
mod reset;
mod sampled;
mod selective;
pub(crate) mod shortcuts;
mod site;
mod slowest;
#[cfg(feature = "tracing")]
mod spans;
mod stack;
mod store;
mod task;
#[cfg(test)]
mod tests;
pub(crate) mod this_thread;
mod timeline;
mod tree;
mod wide;

pub(crate) use history::Label;
pub(crate) use names::Path;
pub(crate) use owned::OwnedRecorder;
pub(crate) use recorder::Recorder;
pub(crate) use recording::{Recording, Setup};
pub(crate) use site::Mark;
pub use site::Site;
#[cfg(feature = "tracing")]
pub(crate) use spans::{Parent, SpanRegion};
pub(crate) use stack::Token;
pub(crate) use task::{Outcome, Task};
