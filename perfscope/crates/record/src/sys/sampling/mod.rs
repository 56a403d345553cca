//! The kernel's side of sampling: rings, their records, and the files that addresses lie in.

pub mod loaded;
pub(crate) mod own_thread;
mod record;
mod ring;
mod shared_ref;

pub use record::{Record, RingSample};
pub(crate) use ring::{Ring, wait_for_any};
pub(crate) use shared_ref::SharedRef;
