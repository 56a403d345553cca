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
#[cfg(test)]
mod tests;

#[cfg(test)]
use file::{Entry, TableFile};
pub(crate) use metric_events::MachineEvents;
pub(crate) use metric_file::MetricFile;
pub(crate) use metrics::{catalog, select_for_keys, summarize};
pub(crate) use resolver::Resolver;
#[cfg_attr(not(feature = "cli"), allow(unused_imports))]
pub(crate) use {
    metrics::{KnownMetric, known_metrics, select_for_saved},
    resolver::KnownEvent,
};
