//! What the marks call, and `measure` and snapshots.
//!
//! Without the `enabled` feature [`lifecycle::is_off`] is a constant, and nothing here records.

mod allocator;
mod calibration;
mod count;
mod counts;
pub mod edges;
mod guard;
mod measure;
mod polling;
pub mod thread;

pub use allocator::{note_and_free, note_if_granted, refund_free, resize_and_note};
pub use count::add_to_count;
pub use counts::{Counts, Reading};
pub use guard::{CarriedPath, OpenRegion, label_innermost};
pub use measure::measure;
use perfscope_profile::profile::Profile;
pub use polling::{Polling, call_named, poll_task};

use crate::lifecycle;
use crate::record::this_thread;
pub use crate::record::{Site, Task};
use crate::sys::panics;
pub use crate::sys::program_counts::CountSite;

/// What every region has cost so far, on every thread. `Display` prints the table.
///
/// No recording thread waits for a snapshot. A region that is still open is marked so, and has
/// what it has cost so far.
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
            lifecycle::session().map(|session| panics::contain(|| session.reset()))
        });
    }
}
