//! perf's metric language: from definitions to values.
//!
//! A [`Catalog`] holds the [`Definition`]s. A [`MetricSelection`] picks some, folds their constants and
//! states the events that they need. Once those have keys, binding gives a [`MetricSet`], which
//! computes the values for any row.

mod absorb;
mod bind;
mod builtin;
mod catalog;
mod definition;
mod events;
mod facts;
mod formula;
mod graph;
mod lexer;
mod node;
mod parser;
mod selection;
mod set;
mod spelling;
mod step;
#[cfg(test)]
mod tests;
mod topdown;

pub(crate) use catalog::Catalog;
pub use catalog::DefinitionSource;
pub(crate) use definition::split_scale;
pub use definition::{Definition, FIELDS};
pub(crate) use events::EventFinder;
pub use events::{CountRequest, EventId, EventName, ExistingCounts, FoundEvent};
pub use facts::MachineFacts;
pub use selection::{Demand, MetricSelection, Mistake, UniqueKeys};
pub use set::{Metric, MetricSet, MetricValue};
pub(crate) use spelling::{Meaning, on_pmu};
pub use step::{CALLS, Count, ITEMS, Inputs};
