//! perf's metric language: from definitions to values.

mod facts;
mod formula;
mod lexer;
mod parser;
mod set;
mod step;

pub(crate) use set::{Metric, MetricSet, MetricValue};
pub(crate) use step::{Count, Inputs};
