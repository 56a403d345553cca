//! Vendor event and metric tables, from files or from the installed perf.

mod definition;
mod directory;
mod file;
mod perf_command;
mod perf_list;
mod resolver;
#[cfg(test)]
mod tests;

pub(crate) use file::{Entry, TableFile};
pub(crate) use resolver::{KnownEvent, Resolver};
