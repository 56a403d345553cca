//! The difference between two snapshots of one run.

use super::{Place, ProcessCpu, Profile, Row, Split, Tally};
use crate::error::{Error, ErrorKind};

impl Profile {
    /// What was recorded between an `earlier` snapshot of the same process and this one.
    ///
    /// Nothing falls between two such differences, so they add up to the whole run. That is not so
    /// for a `snapshot` followed by a `reset`, which loses what
    /// other threads do between the two calls.
    ///
    /// A call counts in the period in which it began, and its time enters the percentiles in the one
    /// in which it ended. The fastest and the slowest call may be as approximate as the percentiles.
    /// A period has those of the whole run's slowest calls that ended in it, and no timeline.
    ///
    /// ```
    /// let mut last = perfscope::snapshot();
    /// for _ in 0..3 {
    ///     drop(perfscope::scope!("request"));
    ///     let now = perfscope::snapshot();
    ///     let period = now.since(&last)?;
    ///     assert_eq!(period.row(&["request"]).map(|row| row.calls()), Some(1));
    ///     last = now;
    /// }
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `earlier` has something that this profile lacks: it is of another run, or the later of the
    /// two, or there was a reset between them.
    pub fn since(&self, earlier: &Profile) -> Result<Profile, Error> {
        let refusal = |cause: &str| {
            Error::of(
                ErrorKind::Incompatible,
                format!("cannot subtract the earlier profile: {cause}"),
            )
        };
        let mut period: Profile = self.clone();
        if earlier.rows.is_empty() {
            return Ok(period);
        }
        if earlier.host != self.host
            || !earlier
                .events()
                .eq(self.events().take(earlier.events.len()))
        {
            return Err(refusal("it is of another run"));
        }
        if earlier.aggregate != self.aggregate {
            return Err(refusal("it is grouped in another way"));
        }
        for before in &earlier.stopped_as_in(self).rows {
            let row: Option<&mut Row> =
                position_of(before, &period.rows).map(|at| &mut period.rows[at]);
            let Some(row) = row.filter(|row| row.calls >= before.calls) else {
                return Err(refusal(&format!(
                    "it has more calls of {}, so it is the later of the two, or there was a reset between them",
                    before.name()
                )));
            };
            subtract(row, before);
        }
        if let (Some(samples), Some(earlier)) = (&mut period.samples, &earlier.samples) {
            samples.subtract(earlier);
        }
        period.runs.clear();
        period.timelines.clear();
        period.process_cpu =
            ProcessCpu::combine(self.process_cpu, earlier.process_cpu, u64::saturating_sub);
        period.rows.retain(|row| !is_idle(row));
        period.regroup(self.aggregate)
    }
}

/// A thread is known by its id, since it may have been renamed.
pub(super) fn position_of(wanted: &Row, rows: &[Row]) -> Option<usize> {
    let is_same_thread = |row: &Row| match (&row.place, &wanted.place) {
        (Place::Thread { id, .. }, Place::Thread { id: wanted_id, .. }) => {
            (id, row.scope, &row.path) == (wanted_id, wanted.scope, &wanted.path)
        }
        _ => false,
    };
    (rows
        .binary_search_by(|row| row.key().cmp(&wanted.key()))
        .ok())
    .or_else(|| rows.iter().position(is_same_thread))
}

fn subtract(row: &mut Row, before: &Row) {
    row.calls -= before.calls;
    row.open = row.open.min(row.calls);
    row.items = (row.items).map(|items| items.saturating_sub(before.items.unwrap_or(0)));
    row.wall_ns.total = row.wall_ns.total.saturating_sub(before.wall_ns.total);
    row.wall_ns.own = row.wall_ns.own.saturating_sub(before.wall_ns.own);
    row.untimed_calls = row.untimed_calls.saturating_sub(before.untimed_calls);
    row.call_time.subtract(&before.call_time);
    row.slowest.retain(|call| !before.slowest.contains(call));
    if let (Some(polls), Some(before)) = (&mut row.polls, &before.polls) {
        polls.subtract(before);
    }
    // An event that only the later profile lists had not been opened before.
    for (count, before) in row.counts.iter_mut().zip(&before.counts) {
        *count = count.zip(*before).map(|(now, before)| Split {
            total: difference(now.total, before.total),
            own: difference(now.own, before.own),
        });
    }
}

/// Scaled afresh, since an estimate for the whole run can shrink as the run goes on.
fn difference(now: Tally, before: Tally) -> Tally {
    let growth = |field: fn(&Tally) -> u64| field(&now).saturating_sub(field(&before));
    Tally {
        overhead: growth(|tally| tally.overhead),
        ..Tally::scale(
            growth(|tally| tally.raw),
            growth(|tally| tally.enabled),
            growth(|tally| tally.running),
        )
    }
}

fn is_idle(row: &Row) -> bool {
    let mut totals = row.counts.iter().flatten().map(|count| count.total);
    (
        row.calls,
        row.wall_ns.total,
        row.items.unwrap_or(0),
        row.call_time.calls(),
    ) == (0, 0, 0, 0)
        && totals.all(|total| (total.raw, total.enabled) == (0, 0))
}
