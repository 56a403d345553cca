//! The slowest calls of each row.

use super::Profile;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SlowCall {
    /// As in the percentiles: for a future, from its first poll until it completed or was dropped.
    pub call_ns: u64,
    /// The part of that in which a thread was inside it.
    pub wall_ns: u64,
    /// Since its process's first region.
    pub start_ns: u64,
    /// The same instant, since 1970.
    pub started_us: u64,
    /// On which it ended, as `worker-4711`.
    pub thread: String,
    pub label: Option<String>,
    /// Its totals, parallel to the profile's events. One that would be an estimate is `None`.
    pub counts: Vec<Option<u64>>,
}

impl SlowCall {
    pub fn count(&self, event: usize) -> Option<u64> {
        *self.counts.get(event)?
    }
}

impl Profile {
    /// Puts each row's slowest call first, and keeps as many as each part of the row did.
    pub(super) fn trim_slowest(&mut self) {
        for row in self.rows.iter_mut().filter(|row| !row.slowest.is_empty()) {
            row.slowest
                .sort_by_key(|call| (std::cmp::Reverse(call.call_ns), call.started_us));
            row.slowest.truncate(self.slowest_limit);
        }
    }
}
