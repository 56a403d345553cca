//! A histogram of call times that takes a handful of instructions to add to.

use crate::counters::Word;
use crate::profile::Histogram;
use crate::sys::clock::Clock;

/// Eight buckets an octave put every time within 5.9% of its bucket's middle.
const STEP_BITS: u32 = 3;
/// 2^47 ticks are 13 hours at 3 GHz. Longer calls share the last bucket; the maximum stays exact.
const BUCKETS: usize = 47 << STEP_BITS;

/// A float's exponent and leading mantissa bits are just such a bucket number.
const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - 1 - STEP_BITS;
const BUCKET_OF_ONE: u64 = 1f64.to_bits() >> DROPPED_BITS;

#[derive(Debug)]
#[repr(C)]
pub(super) struct CallTimes {
    shortest: Word,
    longest: Word,
    buckets: Box<[Word]>,
}

impl CallTimes {
    /// A node that is never itself called needs no buckets.
    pub(super) fn new(with_buckets: bool) -> CallTimes {
        let times = CallTimes {
            shortest: Word::default(),
            longest: Word::default(),
            buckets: Word::zeros(if with_buckets { BUCKETS } else { 0 }),
        };
        times.shortest.set(u64::MAX);
        times
    }

    #[inline(always)]
    pub(super) fn record(&self, ticks: u64) {
        self.shortest.set(self.shortest.get().min(ticks));
        self.longest.set(self.longest.get().max(ticks));
        // Only what is off either end of the scale needs the steps that `bucket_of` adds.
        match self.buckets.get(unbounded_bucket_of(ticks) as usize) {
            Some(bucket) => bucket.add(1),
            None => self
                .buckets
                .get(bucket_of(ticks))
                .into_iter()
                .for_each(|bucket| bucket.add(1)),
        }
    }

    pub(super) fn clear(&self) {
        if self.range().is_some() {
            self.shortest.set(u64::MAX);
            self.longest.set(0);
            self.buckets.iter().for_each(|bucket| bucket.set(0));
        }
    }

    pub(super) fn range(&self) -> Option<(u64, u64)> {
        Some((self.shortest.get(), self.longest.get()))
            .filter(|(shortest, longest)| shortest <= longest)
    }

    /// The buckets are too many to read between two writes of a busy thread. Each only grows, so
    /// they are read as they come, and may include calls that ended after `range` was taken.
    pub(super) fn read(&self, (shortest, longest): (u64, u64), clock: Clock) -> Histogram {
        let mut histogram = Histogram::default();
        for index in bucket_of(shortest)..=bucket_of(longest) {
            let calls: u64 = self.buckets.get(index).map_or(0, Word::get);
            if calls > 0 {
                histogram.record(
                    clock.to_ns(middle_of(index).clamp(shortest, longest)),
                    calls,
                );
            }
        }
        histogram.set_range(clock.to_ns(shortest), clock.to_ns(longest));
        histogram
    }
}

#[inline(always)]
fn unbounded_bucket_of(ticks: u64) -> u64 {
    // The signed conversion is a single instruction.
    ((ticks as i64 as f64).to_bits() >> DROPPED_BITS).wrapping_sub(BUCKET_OF_ONE)
}

#[inline(always)]
fn bucket_of(ticks: u64) -> usize {
    if ticks == 0 {
        0
    } else {
        unbounded_bucket_of(ticks).min(BUCKETS as u64 - 1) as usize
    }
}

/// The harmonic mean of a bucket's ends, which is equally far from both in relative terms.
fn middle_of(bucket: usize) -> u64 {
    let start = |bucket: usize| f64::from_bits((bucket as u64 + BUCKET_OF_ONE) << DROPPED_BITS);
    let (low, high): (f64, f64) = (start(bucket), start(bucket + 1));
    (2.0 * low * high / (low + high)) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_percentile_is_within_seven_percent() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            let mut ticks: Vec<u64> = (0..101)
                .map(|_| random.u64(1..1 << 46) >> random.u32(0..46))
                .collect();
            let times = CallTimes::new(true);
            ticks.iter().for_each(|&ticks| times.record(ticks));
            let histogram = times.read(times.range().unwrap(), Clock::portable());
            ticks.sort_unstable();
            assert_eq!(
                (histogram.min(), histogram.max()),
                (Some(ticks[0]), Some(ticks[100]))
            );
            for (quantile, exact) in [(0.25, ticks[25]), (0.5, ticks[50]), (0.99, ticks[99])] {
                let estimate = histogram.quantile(quantile).unwrap();
                assert!(
                    estimate.abs_diff(exact) as f64 <= 0.07 * exact as f64 + 1.0,
                    "{estimate} for {exact}"
                );
            }
        }
    }

    #[test]
    fn a_bucket_counts_past_32_bits() {
        let times = CallTimes::new(true);
        times.buckets[bucket_of(1000)].set(u32::MAX.into());
        times.record(1000);
        assert_eq!(times.read((1000, 1000), Clock::portable()).calls(), 1 << 32);
    }
}
