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
mod function_name;
mod history;
mod hot;
pub mod lock;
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
pub mod sampling;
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
mod text;
pub mod this_thread;
mod timeline;
mod tree;
mod wide;

pub use history::Label;
pub use names::Path;
pub use owned::OwnedRecorder;
pub use recorder::Recorder;
pub use recording::{Recording, Setup};
pub(crate) use site::Mark;
pub use site::Site;
#[cfg(feature = "tracing")]
pub use spans::{Parent, SpanRegion};
pub use stack::Token;
pub use task::{PollOutcome, Task};
