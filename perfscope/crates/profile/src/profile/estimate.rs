//! What a row says of the figures that the budget had estimated.
//!
//! An *error* is a margin that holds 95 times in 100, in the figure's own unit. It is 0 only for a
//! figure that is exact. A figure that is no larger than its error tells only that the truth is
//! below their sum.

use super::Split;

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
