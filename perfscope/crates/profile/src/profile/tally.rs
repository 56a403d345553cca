//! One event's count over some stretch of execution, with what is needed to scale it.

/// An estimate from less running time than this says more about the scheduler than the code.
pub(crate) const MIN_RUNNING_NS: u64 = 1_000_000;

/// A count that can be added to others without being scaled twice.
///
/// Each thread's or CPU's share is scaled once, by [`Tally::scale`]. From then on tallies are only
/// added, so the result does not depend on the order or the steps of aggregation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// What the counter itself saw.
    pub raw: u64,
    /// Nanoseconds for which the event was wanted.
    pub enabled: u64,
    /// Nanoseconds for which it had a counter.
    pub running: u64,
    /// The sum of the estimates of those parts that ran.
    pub scaled: u64,
    /// The enabled time of those parts that never ran.
    pub unseen: u64,
    /// The library's own share of the count, to subtract.
    pub overhead: u64,
    /// Its 95% margin, if the budget or samples of the heap made it an estimate. Otherwise 0.
    pub error: u64,
    /// It is the largest of several and not their sum, and so is whatever it is added to.
    pub is_peak: bool,
}

impl Tally {
    /// Scales the sums of one call path on one thread or CPU.
    #[inline]
    pub fn scale(raw: u64, enabled: u64, running: u64) -> Tally {
        // The kernel updates the two times separately, so running can be slightly ahead.
        let enabled = enabled.max(running);
        let times = Tally {
            enabled,
            running,
            ..Tally::default()
        };
        if running == enabled {
            Tally {
                raw,
                scaled: raw,
                ..times
            }
        } else if running == 0 {
            Tally {
                unseen: enabled,
                ..times
            }
        } else {
            Tally {
                raw,
                scaled: extrapolate(raw, enabled, running),
                ..times
            }
        }
    }

    pub fn peak(bytes: u64) -> Tally {
        Tally {
            is_peak: true,
            ..Tally::scale(bytes, 0, 0)
        }
    }

    pub fn add(&mut self, other: &Tally) {
        if self.is_peak || other.is_peak {
            *self = Tally::peak(self.scaled.max(other.scaled));
            return;
        }
        self.raw = self.raw.saturating_add(other.raw);
        self.enabled = self.enabled.saturating_add(other.enabled);
        self.running = self.running.saturating_add(other.running);
        self.scaled = self.scaled.saturating_add(other.scaled);
        self.unseen = self.unseen.saturating_add(other.unseen);
        self.overhead = self.overhead.saturating_add(other.overhead);
        self.error = super::error_of_sum(self.error, other.error);
    }

    /// The count to report, or `None` if the event ran too briefly for an estimate.
    pub fn value(&self) -> Option<u64> {
        Some(self.uncompensated()?.saturating_sub(self.overhead))
    }

    /// The count, unless it is an estimate.
    pub fn exact(&self) -> Option<u64> {
        self.value().filter(|_| !self.is_inexact())
    }

    /// As [`Tally::value`], with the library's own share left in.
    pub fn uncompensated(&self) -> Option<u64> {
        if !self.is_estimate() {
            return Some(self.scaled);
        }
        (self.running >= MIN_RUNNING_NS).then(|| {
            let at_pooled_rate = extrapolate(self.raw, self.unseen, self.running);
            self.scaled.saturating_add(at_pooled_rate)
        })
    }

    /// Whether the count is an estimate for either cause: multiplexing, or the budget.
    pub fn is_inexact(&self) -> bool {
        self.is_estimate() || self.error > 0
    }

    /// Whether the event was multiplexed, and so without a counter for some of the time.
    pub fn is_estimate(&self) -> bool {
        self.running < self.enabled
    }

    /// The share of the time for which the event had a counter, from 0 to 1.
    pub fn coverage(&self) -> f64 {
        if self.is_estimate() {
            self.running as f64 / self.enabled as f64
        } else {
            1.0
        }
    }
}

/// `count * wanted_ns / seen_ns`, to the nearest integer.
fn extrapolate(count: u64, wanted_ns: u64, seen_ns: u64) -> u64 {
    let seen = u128::from(seen_ns.max(1));
    let estimate = (u128::from(count) * u128::from(wanted_ns) + seen / 2) / seen;
    u64::try_from(estimate).unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    fn sum(parts: &[(u64, u64, u64)]) -> Tally {
        let mut sum = Tally::default();
        for &(raw, enabled, running) in parts {
            sum.add(&Tally::scale(raw, enabled, running));
        }
        sum
    }

    #[test]
    fn full_coverage_is_exact_however_short() {
        assert_eq!(
            Tally::scale(1100 - 1000, 200 - 100, 110 - 10).value(),
            Some(100)
        );
        assert_eq!(Tally::scale(7, 0, 0).value(), Some(7));
    }

    #[test]
    fn running_ahead_of_enabled_is_unscaled() {
        let tally = Tally::scale(1000, 10, 11);
        assert_eq!((tally.value(), tally.coverage()), (Some(1000), 1.0));
    }

    #[test]
    fn an_event_that_never_ran_is_not_counted() {
        let tally = Tally::scale(0, 50 * MS, 0);
        assert_eq!((tally.value(), tally.coverage()), (None, 0.0));
    }

    #[test]
    fn an_estimate_needs_a_millisecond_of_running_time() {
        assert_eq!(Tally::scale(100, 4 * MS, MS - 1).value(), None);
        assert_eq!(Tally::scale(100, 4 * MS, MS).value(), Some(400));
        assert_eq!(
            sum(&[(50, MS, MS / 2), (50, MS, MS / 2)]).value(),
            Some(200)
        );
    }

    #[test]
    fn each_part_is_scaled_by_its_own_times() {
        // Scaling the pooled sums instead would give 1100 * 20 / 11 = 2000.
        let tally = sum(&[(1000, 10 * MS, MS), (100, 10 * MS, 10 * MS)]);
        assert_eq!((tally.value(), tally.coverage()), (Some(10_100), 0.55));
    }

    #[test]
    fn a_part_that_never_ran_is_estimated_at_the_pooled_rate() {
        let tally = sum(&[(300, 4 * MS, 2 * MS), (100, 2 * MS, 2 * MS), (0, 2 * MS, 0)]);
        assert_eq!(
            (tally.value(), tally.coverage()),
            (Some(600 + 100 + 200), 0.5)
        );
    }

    #[test]
    fn only_the_sum_is_clamped_by_compensation() {
        let part = |raw| Tally {
            overhead: 100,
            ..Tally::scale(raw, 1, 1)
        };
        let mut tally = part(90);
        assert_eq!(tally.value(), Some(0));
        tally.add(&part(130));
        assert_eq!(
            (tally.value(), tally.uncompensated()),
            (Some(20), Some(220))
        );
    }

    #[test]
    fn huge_counts_saturate() {
        assert_eq!(sum(&[(u64::MAX, u64::MAX, MS); 2]).value(), Some(u64::MAX));
    }
}
