//! The distribution of call times.

/// 64 buckets an octave: the middle of a bucket is within 0.8% of everything in it.
const PRECISION_BITS: u32 = 6;

/// Call times in nanoseconds, in logarithmic buckets of which only the occupied are kept.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    /// Each bucket's lowest time and its calls, in ascending order.
    buckets: Vec<(u64, u64)>,
    range: Option<(u64, u64)>,
}

impl Histogram {
    pub fn with_capacity(buckets: usize) -> Histogram {
        Histogram {
            buckets: Vec::with_capacity(buckets),
            range: None,
        }
    }

    /// Notes that `calls` calls took `ns` each.
    pub fn record(&mut self, ns: u64, calls: u64) {
        if calls > 0 {
            self.widen(ns, ns);
            self.count(ns & !slack(ns), calls);
        }
    }

    /// Replaces the extremes with exact ones, after approximate times were recorded.
    pub fn set_range(&mut self, min_ns: u64, max_ns: u64) {
        if !self.buckets.is_empty() {
            self.range = Some((min_ns.min(max_ns), max_ns));
        }
    }

    pub fn merge(&mut self, other: &Histogram) {
        if let Some((min, max)) = other.range {
            self.widen(min, max);
        }
        for &(low, calls) in &other.buckets {
            self.count(low, calls);
        }
    }

    /// Takes away the calls of an `earlier` state of the same histogram.
    pub fn subtract(&mut self, earlier: &Histogram) {
        // The recorder clamps its buckets' times to the minimum and maximum, so they move as
        // those do. The calls are therefore taken from the nearest bucket that has any.
        for &(low, mut calls) in &earlier.buckets {
            while calls > 0
                && let Some((_, held)) = (self.buckets.iter_mut())
                    .filter(|(_, held)| *held > 0)
                    .min_by_key(|(other, _)| other.abs_diff(low))
            {
                let taken: u64 = calls.min(*held);
                (*held, calls) = (*held - taken, calls - taken);
            }
        }
        self.buckets.retain(|&(_, calls)| calls > 0);
        let ends = self.buckets.first().zip(self.buckets.last());
        self.range = (self.range.zip(ends)).map(|((min, max), (&(first, _), &(last, _)))| {
            let min: u64 = if earlier.min() == Some(min) {
                first.max(min)
            } else {
                min
            };
            let max: u64 = if earlier.max() == Some(max) {
                (last | slack(last)).min(max)
            } else {
                max
            };
            (min.min(max), max)
        });
    }

    pub fn min(&self) -> Option<u64> {
        self.range.map(|(min, _)| min)
    }

    pub fn max(&self) -> Option<u64> {
        self.range.map(|(_, max)| max)
    }

    pub fn calls(&self) -> u64 {
        self.buckets
            .iter()
            .fold(0, |sum, &(_, calls)| sum.saturating_add(calls))
    }

    /// From the middles of the buckets.
    pub fn mean(&self) -> Option<f64> {
        let (min, max) = self.range?;
        let middle = |low: u64| (low + slack(low) / 2).clamp(min, max) as f64;
        let sum: f64 = (self
            .buckets
            .iter()
            .map(|&(low, calls)| middle(low) * calls as f64))
        .sum();
        Some(sum / self.calls().max(1) as f64)
    }

    /// The occupied buckets in ascending order: the times that each holds, and its calls.
    pub fn buckets(&self) -> impl Iterator<Item = (std::ops::RangeInclusive<u64>, u64)> {
        self.buckets
            .iter()
            .map(|&(low, calls)| (low..=low | slack(low), calls))
    }

    /// The time that a share `q` of the calls did not exceed, by nearest rank.
    pub fn quantile(&self, q: f64) -> Option<u64> {
        let (min, max) = self.range.filter(|_| (0.0..=1.0).contains(&q))?;
        let calls = self.calls();
        let rank = (q * calls as f64).ceil() as u64;
        if rank <= 1 {
            return Some(min);
        }
        if rank >= calls {
            return Some(max);
        }
        let mut seen = 0u64;
        let &(low, _) = self.buckets.iter().find(|&&(_, calls)| {
            seen = seen.saturating_add(calls);
            seen >= rank
        })?;
        Some((low + slack(low) / 2).clamp(min, max))
    }

    fn widen(&mut self, min: u64, max: u64) {
        let (old_min, old_max) = self.range.unwrap_or((min, max));
        self.range = Some((old_min.min(min), old_max.max(max)));
    }

    fn count(&mut self, low: u64, calls: u64) {
        let at = self.buckets.partition_point(|&(other, _)| other < low);
        match self.buckets.get_mut(at) {
            Some((other, sum)) if *other == low => *sum = sum.saturating_add(calls),
            _ => self.buckets.insert(at, (low, calls)),
        }
    }
}

/// A mask of the low bits in which the times in `ns`'s bucket differ.
fn slack(ns: u64) -> u64 {
    (1 << ns.max(1).ilog2().saturating_sub(PRECISION_BITS)) - 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_quantiles_are_within_one_percent_and_extremes_exact() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut times: Vec<u64> = (0..rng.usize(1..500))
                .map(|_| rng.u64(..) >> rng.u32(0..64))
                .collect();
            let (mut even, mut odd) = (Histogram::default(), Histogram::default());
            times.iter().step_by(2).for_each(|&ns| even.record(ns, 1));
            times
                .iter()
                .skip(1)
                .step_by(2)
                .for_each(|&ns| odd.record(ns, 1));
            even.merge(&odd);
            times.sort_unstable();
            assert_eq!(
                (even.min(), even.max()),
                (times.first().copied(), times.last().copied())
            );
            for percent in [25, 50, 75] {
                let exact = times[(times.len() * percent).div_ceil(100) - 1];
                let found = even.quantile(percent as f64 / 100.0).unwrap();
                assert!(found.abs_diff(exact) <= exact / 100, "{found} for {exact}");
            }
        }
    }

    #[test]
    fn no_calls_or_no_such_share_gives_no_quantile() {
        let mut histogram = Histogram::default();
        histogram.set_range(u64::MAX, 0);
        assert_eq!((histogram.quantile(0.5), histogram.min()), (None, None));
        histogram.record(5, 1);
        assert_eq!(
            (histogram.quantile(99.0), histogram.quantile(f64::NAN)),
            (None, None)
        );
    }
}
