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
mod edge;
mod frameless;
mod function_name;
mod general;
pub(crate) mod heap;
mod history;
mod hot;
mod in_flight;
mod listing;
pub mod lock;
#[cfg(all(test, loom))]
mod loom_tests;
mod moment;
mod names;
mod node;
mod observed;
mod owned;
mod peaks;
mod polls;
mod recorder;
mod recording;
mod registry;
mod reset;
mod sampled;
pub mod sampling;
mod site;
mod skipped;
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
pub(crate) mod unfinished;
pub(crate) mod wakes;
mod wide;

pub(crate) use budget::Detail;
pub(crate) use edge::Way;
pub(crate) use general::General;
pub use history::Label;
pub(crate) use hot::{
    ClockAlone, HotWay, LoneGroup, Nothing, Reader, Simulator, SoftwareEvents, WayCode,
};
pub use names::Path;
pub use owned::OwnedRecorder;
pub use recorder::Recorder;
pub use recording::{Recording, Setup};
pub use site::Site;
#[cfg(feature = "tracing")]
pub use spans::{Parent, RecordedSpan};
pub use stack::Token;
pub(crate) use task::Route;
pub use task::{PollOutcome, Task};
pub use wide::WholeProgram;
