//! What a program marks its code with: guards, futures, contexts, counts and the allocator.
//!
//! They have one interface in every build. Only `backend` differs: it is the recorder with the
//! `enabled` feature, and otherwise types that hold nothing and do nothing.

mod allocator;
#[cfg(feature = "enabled")]
mod boxed;
#[cfg(not(feature = "enabled"))]
mod compiled_out;
mod context;
mod count;
mod future;
mod guard;
mod returned;

pub use allocator::Allocator;
pub use backend::{CountSite, Site};
#[cfg(not(feature = "enabled"))]
use compiled_out as backend;
pub use context::{Context, context};
pub use count::count;
pub use future::{Wrapped, count_future, scope_future_named};
pub use guard::{Guard, enter, label, process_scope, scope_named, system_scope};
#[cfg(feature = "enabled")]
use perfscope_record::regions as backend;
pub use returned::{Call, NotBoxed, Returned, call_once};
#[cfg(feature = "tower")]
pub(crate) use {
    backend::{Polling, Task, call_named},
    future::Counted,
};
