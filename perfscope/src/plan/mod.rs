//! From events and metrics to the groups to open.

mod layout;
mod wanted;

pub(crate) use wanted::{Problem, Request, Wanted, WantedEvent, WantedGroup, wanted};
