//! What a program calls: guards, futures, contexts, `measure` and snapshots.
//!
//! Each item here starts with [`lifecycle::is_off`], which is a constant without the `enabled`
//! feature. Both builds therefore have one interface, and one of them compiles to nothing.

mod allocator;
mod calibration;
mod context;
mod counts;
pub(crate) mod edges;
mod future;
mod guard;
mod measure;
pub(crate) mod polling;
mod returned;
mod switched;
pub(crate) mod thread;

use crate::lifecycle;
use crate::profile::Profile;
use crate::record::this_thread;
use crate::sys::panics;

pub use allocator::Allocator;
pub use context::{Context, context};
pub use counts::{Counts, Reading};
pub use future::{Wrapped, count_future};
pub use guard::{Guard, enter, label, process_scope, scope_named, system_scope};
pub use measure::measure;
pub use returned::{Call, NotBoxed, Returned, call_once};

/// What every region has cost so far, on every thread. `Display` prints the table.
///
/// No recording thread waits for a snapshot. A region that is still open is marked so; its counts
/// are up to date if it is on the calling thread, and otherwise a lower bound.
///
/// ```
/// drop(perfscope::scope!("work"));
/// let profile = perfscope::snapshot();
/// assert_eq!(profile.row(&["work"]).map(|row| row.calls()), Some(1));
/// println!("{profile}");
/// ```
#[must_use]
#[inline(always)]
pub fn snapshot() -> Profile {
    if lifecycle::is_off() {
        return Profile::default();
    }
    this_thread::uncharged(|| {
        panics::contain(|| lifecycle::session().map(lifecycle::Session::profile))
            .flatten()
            .unwrap_or_default()
    })
}

/// Forgets what every thread has counted so far. Regions that are open start again from now.
///
/// For one report after another with nothing lost between them, use [`Profile::since`].
///
/// ```
/// drop(perfscope::scope!("warm-up"));
/// perfscope::reset();
/// assert!(perfscope::snapshot().row(&["warm-up"]).is_none());
/// ```
#[inline(always)]
pub fn reset() {
    if !lifecycle::is_off() {
        this_thread::uncharged(|| {
            lifecycle::session().map(|session| panics::contain(|| session.recording.reset()))
        });
    }
}
