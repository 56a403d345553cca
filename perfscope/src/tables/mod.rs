//! Vendor event and metric tables, from files or from the installed perf.

mod file;

pub(crate) use file::{Entry, TableFile};
