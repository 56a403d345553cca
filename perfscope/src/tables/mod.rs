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

pub(crate) use file::{Entry, TableFile};
pub(crate) use metric_events::MachineEvents;
pub(crate) use metric_file::MetricFile;
pub(crate) use metrics::{
    KnownMetric, catalog, known_metrics, select_for_keys, select_for_saved, summarize,
};
pub(crate) use resolver::{KnownEvent, Resolver};
