//! The public, read-only face of a row.

use std::fmt;

use super::{Profile, Row, Scope};

/// One call path within one aggregation group, from [`Profile::rows`].
///
/// *Total* figures include the regions nested in this one, and *self* figures do not. Events are
/// named as they were spelled when recording, or by an alias. A count is `None` if it was not counted.
///
/// ```
/// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
/// for row in profile.rows() {
///     println!("{}: {:?} cycles", row.name(), row.count("cycles"));
/// }
/// # Ok::<(), perfscope::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct RowView<'a> {
    pub(super) profile: &'a Profile,
    pub(super) row: &'a Row,
}

impl<'a> RowView<'a> {
    /// The names of the regions from the root down to this one.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let parse = profile.row(&["main", "parse"]).unwrap();
    /// assert_eq!(parse.path(), ["main", "parse"]);
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn path(&self) -> Vec<&'a str> {
        self.row.path.iter().map(|name| &**name).collect()
    }

    /// The last name of the path.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let parse = profile.row(&["main", "parse"]).unwrap();
    /// assert_eq!(parse.name(), "parse");
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn name(&self) -> &'a str {
        self.row.name()
    }

    /// perf's label for the group, such as `worker-4711` or `CPU1`. Global rows have none, and
    /// counts whose group is not known are under `unplaced`.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let main = profile.row(&["main"]).unwrap();
    /// assert_eq!(main.group().as_deref(), Some("app-7"));
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn group(&self) -> Option<String> {
        self.row.place.label()
    }

    /// Whether the row counts the threads inside the region, the process or the system.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let main = profile.row(&["main"]).unwrap();
    /// assert_eq!(main.scope(), perfscope::Scope::Thread);
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn scope(&self) -> Scope {
        self.row.scope
    }

    /// How often the region was entered.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let parse = profile.row(&["main", "parse"]).unwrap();
    /// assert_eq!(parse.calls(), 2);
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn calls(&self) -> u64 {
        self.row.calls
    }

    /// How many calls had not ended. If any, the row's figures are lower bounds.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let main = profile.row(&["main"]).unwrap();
    /// assert_eq!(main.open(), 1);
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn open(&self) -> u64 {
        self.row.open
    }

    /// How many of a future's calls were dropped before they were ready, as by a timeout. Their
    /// times until then are among the [call times](RowView::call_time_ns).
    ///
    /// `None` for any other region. That includes spans, since tracing does not tell how a future ended.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let main = profile.row(&["main"]).unwrap();
    /// assert_eq!(main.cancelled_calls(), None);
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn cancelled_calls(&self) -> Option<u64> {
        self.row.cancelled_futures()
    }

    /// The sum of the items that the region declared, if it declared any.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let parse = profile.row(&["main", "parse"]).unwrap();
    /// assert_eq!(parse.items(), Some(50));
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn items(&self) -> Option<u64> {
        self.row.items
    }

    /// Whether the row is from a profile that an earlier release saved, whose budget stopped
    /// measuring the region. A recorded row never is: see [`RowView::is_estimated`].
    ///
    /// Its calls are exact, and its work is part of its caller's self figures. It has no counts and
    /// no call times, and its wall times are 0 and mean nothing.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let measured = profile.rows().filter(|row| !row.is_stopped());
    /// assert_eq!(measured.count(), 2);
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn is_stopped(&self) -> bool {
        self.row.is_stopped
    }

    /// Total wall time in nanoseconds, summed over calls and threads.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let parse = profile.row(&["main", "parse"]).unwrap();
    /// let mean_ns = parse.wall_ns() / parse.calls();
    /// assert_eq!(mean_ns, 3000);
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn wall_ns(&self) -> u64 {
        self.row.wall_ns.total
    }

    /// Self wall time in nanoseconds.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let main = profile.row(&["main"]).unwrap();
    /// let in_callees = main.wall_ns() - main.self_wall_ns();
    /// assert_eq!(in_callees, 6000);
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn self_wall_ns(&self) -> u64 {
        self.row.wall_ns.own
    }

    /// The event's total count, scaled if it was multiplexed. Clocks are in nanoseconds.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let main = profile.row(&["main"]).unwrap();
    /// assert_eq!(main.count("cycles"), Some(4000));
    /// assert_eq!(main.count("branches"), None);
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn count(&self, event: &str) -> Option<u64> {
        self.row.total(self.profile.find_event(event)?)
    }

    /// The event's self count.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let main = profile.row(&["main"]).unwrap();
    /// assert_eq!(main.self_count("cycles"), Some(1000));
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn self_count(&self, event: &str) -> Option<u64> {
        self.row.own(self.profile.find_event(event)?)
    }

    /// Whether any call was not measured in full, to keep within `PERFSCOPE_BUDGET`, or any figure
    /// has an error. Calls, items, polls and allocations are exact even so.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let main = profile.row(&["main"]).unwrap();
    /// assert!(!main.is_estimated());
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn is_estimated(&self) -> bool {
        self.row.is_estimated()
    }

    /// How far off [`RowView::wall_ns`] may be, as a margin that holds 95 times in 100. It is 0 if
    /// the time is exact. A figure that is no larger than its error tells only that the truth is
    /// below their sum.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let main = profile.row(&["main"]).unwrap();
    /// assert_eq!(main.wall_error_ns(), 0);
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn wall_error_ns(&self) -> u64 {
        self.row.estimated.wall_error_ns.total
    }

    /// The same margin for [`RowView::self_wall_ns`].
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let main = profile.row(&["main"]).unwrap();
    /// assert_eq!(main.self_wall_error_ns(), 0);
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn self_wall_error_ns(&self) -> u64 {
        self.row.estimated.wall_error_ns.own
    }

    /// The same margin for [`RowView::count`], and `None` where that is. It leaves out multiplexing,
    /// for which there is [`RowView::coverage`].
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let main = profile.row(&["main"]).unwrap();
    /// assert_eq!(main.count_error("cycles"), Some(0));
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn count_error(&self, event: &str) -> Option<u64> {
        let event: usize = self.profile.find_event(event)?;
        self.row
            .total(event)
            .map(|_| self.row.count_error(event).total)
    }

    /// The same margin for [`RowView::self_count`].
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let main = profile.row(&["main"]).unwrap();
    /// assert_eq!(main.self_count_error("branches"), None);
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn self_count_error(&self, event: &str) -> Option<u64> {
        let event: usize = self.profile.find_event(event)?;
        self.row.own(event).map(|_| self.row.count_error(event).own)
    }

    /// The share of the region's time for which the event had a counter. Below 1, the count is an
    /// estimate.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let main = profile.row(&["main"]).unwrap();
    /// let is_exact = main.coverage("cycles") == Some(1.0);
    /// assert!(is_exact);
    /// # Ok::<(), perfscope::Error>(())
    /// ```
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
    /// poll until it completes or is dropped.
    ///
    /// `None` if no call has finished, or `quantile` is outside that range.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let parse = profile.row(&["main", "parse"]).unwrap();
    /// assert_eq!(parse.call_time_ns(1.0), Some(5000));
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn call_time_ns(&self, quantile: f64) -> Option<u64> {
        self.row.call_time.quantile(quantile)
    }

    /// How often a future was polled, or a span entered again. `None` for any other region.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let parse = profile.row(&["main", "parse"]).unwrap();
    /// assert_eq!(parse.polls(), Some(3));
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn polls(&self) -> Option<u64> {
        Some(self.row.polls?.count)
    }

    /// The longest of those polls in nanoseconds, for which the executor's thread could do nothing else.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let parse = profile.row(&["main", "parse"]).unwrap();
    /// assert_eq!(parse.longest_poll_ns(), Some(3000));
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn longest_poll_ns(&self) -> Option<u64> {
        self.row.polls?.longest_ns
    }

    /// The nanoseconds between the polls of a future, or the entries of a span.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let parse = profile.row(&["main", "parse"]).unwrap();
    /// assert_eq!(parse.suspended_ns(), Some(2000));
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn suspended_ns(&self) -> Option<u64> {
        self.row.suspended_ns()
    }

    /// One of the profile's metrics, over this row's totals. The name's case does not matter.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let main = profile.row(&["main"]).unwrap();
    /// assert_eq!(main.metric("IPC"), Some(1.5));
    /// # Ok::<(), perfscope::Error>(())
    /// ```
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
