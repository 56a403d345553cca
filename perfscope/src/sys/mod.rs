//! The system interface.

pub(crate) mod files;
pub(crate) mod sysfs;
