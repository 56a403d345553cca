//! The system interface.

pub(crate) mod sysfs;
