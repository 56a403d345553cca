//! The commands that look inside a running process.

pub(super) mod attach;
mod namespaces;
mod process;
pub(super) mod top;
