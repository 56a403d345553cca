//! What a row says of the figures that the budget had estimated.
//!
//! An *error* is a margin that holds 95 times in 100, in the figure's own unit. It is 0 only for a
//! figure that is exact. A figure that is no larger than its error tells only that the truth is
//! below their sum.

use super::{Profile, Row, Split, Tally};

/// How much of a row was not measured in full, and what that means for its wall time. The errors
/// of its counts are in their tallies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Estimated {
    /// Calls, polls and contexts at whose edges only the clock was read.
    pub clock_only: u64,
    /// Those at whose edges nothing was read. With any, the percentiles, the longest poll and the
    /// suspended time are estimates, and the extremes are those that were seen.
    pub clockless: u64,
    pub wall_error_ns: Split<u64>,
}

impl Estimated {
    pub fn add(&mut self, other: &Estimated) {
        self.clock_only = self.clock_only.saturating_add(other.clock_only);
        self.clockless = self.clockless.saturating_add(other.clockless);
        let (ours, theirs) = (&mut self.wall_error_ns, other.wall_error_ns);
        ours.total = error_of_sum(ours.total, theirs.total);
        ours.own = error_of_sum(ours.own, theirs.own);
    }
}

/// The error of the sum of two independent estimates.
pub fn error_of_sum(first: u64, second: u64) -> u64 {
    match (first, second) {
        (0, error) | (error, 0) => error,
        _ => (first as f64).hypot(second as f64).round() as u64,
    }
}

/// What the truth is below, if `value` is no larger than its error and so tells nothing more.
pub fn upper_bound(value: f64, error: f64) -> Option<f64> {
    (error > 0.0 && error.is_finite() && value.abs() <= error).then_some(value + error)
}

impl Row {
    /// Whether any of its calls was not measured in full, or any of its figures has an error.
    pub fn is_estimated(&self) -> bool {
        let has_error = |count: &Split<Tally>| count.total.error > 0 || count.own.error > 0;
        self.estimated != Estimated::default() || self.counts.iter().flatten().any(has_error)
    }

    /// Whether the times of single calls and polls, and between polls, are from only some of them.
    pub fn has_estimated_durations(&self) -> bool {
        self.estimated.clockless > 0
    }

    /// Whether the `event`th event was counted, and is not known to be 0.
    pub(crate) fn may_have_counted(&self, event: usize) -> bool {
        self.total(event)
            .is_some_and(|total| total > 0 || self.count_error(event).total > 0)
    }

    /// The errors of the profile's `event`th event. They are 0 if it was not counted.
    pub fn count_error(&self, event: usize) -> Split<u64> {
        self.count(event)
            .map_or_else(Split::default, |count| Split {
                total: count.total.error,
                own: count.own.error,
            })
    }
}

impl Profile {
    /// As [`Row::is_estimated`], but ignoring the figures that come from samples of the heap.
    pub(crate) fn is_estimated_by_budget(&self, row: &Row) -> bool {
        let mut counted = (0..self.events.len()).filter(|&event| !self.events[event].is_level());
        row.estimated != Estimated::default()
            || counted.any(|event| row.count_error(event) != Split::default())
    }

    /// The errors of [`Profile::weight`].
    pub(crate) fn weight_error(&self, row: &Row) -> Split<u64> {
        match self.simulated_instructions() {
            Some(event) => row.count_error(event),
            None => row.estimated.wall_error_ns,
        }
    }
}
