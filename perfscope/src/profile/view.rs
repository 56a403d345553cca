//! The public, read-only face of a row.

use std::fmt;

use super::{Profile, Row, Scope};

/// One call path within one aggregation group, from [`Profile::rows`].
///
/// *Total* figures include the regions nested in this one, and *self* figures do not. Events are
/// named as they were spelled when recording, or by an alias. A count is `None` if it was not counted.
#[derive(Clone, Copy)]
pub struct RowView<'a> {
    pub(super) profile: &'a Profile,
    pub(super) row: &'a Row,
}

impl<'a> RowView<'a> {
    /// The names of the regions from the root down to this one.
    pub fn path(&self) -> Vec<&'a str> {
        self.row.path.iter().map(|name| &**name).collect()
    }

    /// The last name of the path.
    pub fn name(&self) -> &'a str {
        self.row.name()
    }

    /// perf's label for the group, such as `worker-4711` or `CPU1`. Global rows have none, and
    /// counts whose group is not known are under `unplaced`.
    pub fn group(&self) -> Option<String> {
        self.row.place.label()
    }

    /// Whether the row counts the threads inside the region, the process or the system.
    pub fn scope(&self) -> Scope {
        self.row.scope
    }

    /// How often the region was entered.
    pub fn calls(&self) -> u64 {
        self.row.calls
    }

    /// How many calls had not ended. If any, the row's figures are lower bounds.
    pub fn open(&self) -> u64 {
        self.row.open
    }

    /// The sum of the items that the region declared, if it declared any.
    pub fn items(&self) -> Option<u64> {
        self.row.items
    }

    /// Whether the region stopped being measured, to keep within `PERFSCOPE_BUDGET`.
    ///
    /// Its calls are exact, and its work is part of its caller's self figures. It has no counts and
    /// no call times, and its wall times are 0 and mean nothing.
    pub fn is_stopped(&self) -> bool {
        self.row.is_stopped
    }

    /// Total wall time in nanoseconds, summed over calls and threads.
    pub fn wall_ns(&self) -> u64 {
        self.row.wall_ns.total
    }

    /// Self wall time in nanoseconds.
    pub fn self_wall_ns(&self) -> u64 {
        self.row.wall_ns.own
    }

    /// The event's total count, scaled if it was multiplexed. Clocks are in nanoseconds.
    pub fn count(&self, event: &str) -> Option<u64> {
        self.row.total(self.profile.find_event(event)?)
    }

    /// The event's self count.
    pub fn self_count(&self, event: &str) -> Option<u64> {
        self.row.own(self.profile.find_event(event)?)
    }

    /// The share of the region's time for which the event had a counter. Below 1, the count is an
    /// estimate.
    pub fn coverage(&self, event: &str) -> Option<f64> {
        Some(
            self.row
                .count(self.profile.find_event(event)?)?
                .total
                .coverage(),
        )
    }

    /// The time in nanoseconds that a share `quantile` of the finished calls did not exceed: 0.0
    /// gives the fastest, 0.5 the median and 1.0 the slowest. A future's time runs from its first
    /// poll to its completion.
    ///
    /// `None` if no call has finished, or `quantile` is outside that range.
    pub fn call_time_ns(&self, quantile: f64) -> Option<u64> {
        self.row.call_time.quantile(quantile)
    }

    /// How often a future was polled, or a span entered. `None` for any other region.
    pub fn polls(&self) -> Option<u64> {
        Some(self.row.polls?.count)
    }

    /// The longest of those polls in nanoseconds, for which the executor's thread could do nothing else.
    pub fn longest_poll_ns(&self) -> Option<u64> {
        self.row.polls?.longest_ns
    }

    /// The nanoseconds between the polls of a future, or in which a span was not entered.
    pub fn suspended_ns(&self) -> Option<u64> {
        self.row.suspended_ns()
    }

    /// One of the profile's metrics, over this row's totals. The name's case does not matter.
    pub fn metric(&self, name: &str) -> Option<f64> {
        let index = self.profile.metric_index(name)?;
        Some(
            self.profile
                .metric_values(self.row)
                .get(index)?
                .as_ref()?
                .value,
        )
    }
}

impl fmt::Debug for RowView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.row.fmt(f)
    }
}
