//! Vendor event and metric tables, from files or from the installed perf.

mod definition;
mod directory;
mod file;
mod metric_events;
mod metric_file;
mod metrics;
mod perf_command;
mod perf_list;
mod resolver;
#[cfg(any(test, feature = "test-support"))]
pub mod test_support;
#[cfg(test)]
mod tests;

pub use file::without_position;
#[cfg(test)]
use file::{TableEntry, TableFile};
pub use metric_events::MachineEvents;
pub use metric_file::MetricFile;
pub use metrics::{
    KnownMetric, catalog, known_metrics, select_for_keys, select_for_saved, summarize,
};
pub use resolver::{KnownEvent, Resolver};
