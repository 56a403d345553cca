//! A histogram of call times that takes a handful of instructions to add to.
//!
//! A table of every bucket takes 3 KB, which is ten times the rest of a node. So in a process with
//! very many nodes, each starts with a short list of the buckets that it has used, and gets a table
//! only when it outgrows that.

use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use once_cell::race::OnceBox;
use perfscope_profile::profile::Histogram;

use crate::counters::Word;
use crate::sys::clock::Clock;

/// Eight buckets an octave put every time within 5.9% of its bucket's middle.
const STEP_BITS: u32 = 3;
const STEPS: usize = 1 << STEP_BITS;
/// 2^47 ticks are 13 hours at 3 GHz. Longer calls share the last bucket; the maximum stays exact.
const BUCKETS: usize = (47 - STEP_BITS as usize + 1) * STEPS;

/// An entry of the list has a bucket's number, and then its calls in this many bits.
const CALLS_BITS: u32 = 7;
const MOST_CALLS: u16 = (1 << CALLS_BITS) - 1;

/// The calls in every bucket.
#[derive(Debug)]
pub(super) struct BucketCounts([Word; BUCKETS]);

#[derive(Debug)]
#[repr(C)]
pub(super) struct CallTimes {
    shortest: Word,
    longest: Word,
    table: OnceBox<BucketCounts>,
    /// The calls from before there was a table. Entries that are not in use are 0, and come last.
    list: [AtomicU16; 12],
}

impl CallTimes {
    pub(super) fn new() -> CallTimes {
        let times = CallTimes {
            shortest: Word::default(),
            longest: Word::default(),
            table: OnceBox::new(),
            list: Default::default(),
        };
        times.shortest.set(u64::MAX);
        times
    }

    #[inline(always)]
    pub(super) fn table(&self) -> Option<&BucketCounts> {
        self.table.get()
    }

    pub(super) fn add_table(&self) {
        self.table.get_or_init(|| {
            let table = Box::new(BucketCounts(std::array::from_fn(|_| Word::default())));
            Word::touch(&table.0);
            table
        });
    }

    /// Whether the next call might find no room.
    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.table().is_none() && self.list.last().is_some_and(|last| last.load(Relaxed) != 0)
    }

    /// `table` is this node's, if it has one. False if only the extremes had room for the `calls`.
    #[inline(always)]
    pub(super) fn record(&self, ticks: u64, calls: u64, table: Option<&BucketCounts>) -> bool {
        let (shortest, longest): (u64, u64) = (self.shortest.get(), self.longest.get());
        if !(shortest..=longest).contains(&ticks) {
            rarely();
            self.shortest.set(shortest.min(ticks));
            self.longest.set(longest.max(ticks));
        }
        let Some(BucketCounts(buckets)) = table else {
            return calls == 1 && self.add_to_list(bucket_of(ticks) as u16);
        };
        buckets[bucket_of(ticks)].add(calls);
        true
    }

    fn add_to_list(&self, bucket: u16) -> bool {
        let mut entries = self.list.iter().map(|entry| (entry, entry.load(Relaxed)));
        let has_room =
            |value: u16| value >> CALLS_BITS == bucket && value & MOST_CALLS < MOST_CALLS;
        let Some((entry, value)) = entries.find(|&(_, value)| value == 0 || has_room(value)) else {
            return false;
        };
        entry.store((bucket << CALLS_BITS | value) + 1, Relaxed);
        true
    }

    pub(super) fn clear(&self) {
        if self.range().is_some() {
            self.shortest.set(u64::MAX);
            self.longest.set(0);
            self.list.iter().for_each(|entry| entry.store(0, Relaxed));
            let buckets = self.table().into_iter().flat_map(|table| &table.0);
            buckets.for_each(|bucket| bucket.set(0));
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
        let mut add = |bucket: usize, calls: u64| {
            if calls > 0 {
                let ticks: u64 = middle_of(bucket).clamp(shortest, longest);
                histogram.record(clock.to_ns(ticks), calls);
            }
        };
        if let Some(BucketCounts(buckets)) = self.table() {
            (bucket_of(shortest)..=bucket_of(longest)).for_each(|at| add(at, buckets[at].get()));
        }
        for entry in self.list.iter().map(|entry| entry.load(Relaxed)) {
            add((entry >> CALLS_BITS).into(), (entry & MOST_CALLS).into());
        }
        histogram.set_range(clock.to_ns(shortest), clock.to_ns(longest));
        histogram
    }
}

/// Has the compiler lay out the caller's branch away from the usual way.
#[cold]
fn rarely() {}

/// A bucket is a time's power of two and its leading bits. Below 16 ticks, each tick has a bucket
/// of its own.
///
/// Converting to a float would give much the same, but the next edge waits for it twice as long.
#[inline(always)]
fn bucket_of(ticks: u64) -> usize {
    let shift: u32 = (ticks | STEPS as u64).ilog2() - STEP_BITS;
    (shift as usize * STEPS + (ticks >> shift) as usize).min(BUCKETS - 1)
}

/// The harmonic mean of a bucket's ends, which is equally far from both in relative terms.
fn middle_of(bucket: usize) -> u64 {
    let start = |bucket: usize| {
        let shift: usize = (bucket / STEPS).saturating_sub(1);
        (((bucket - shift * STEPS) as u64) << shift) as f64
    };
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
            let times = CallTimes::new();
            for &ticks in &ticks {
                if times.is_full() {
                    times.add_table();
                }
                assert!(times.record(ticks, 1, times.table()));
            }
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
    fn the_list_holds_many_calls_of_like_time_and_says_when_it_has_no_room() {
        let times = CallTimes::new();
        let kept = (0..2000).filter(|_| times.record(1000, 1, None)).count();
        assert_eq!(kept, 12 * 127);
        assert!(!times.record(7, 1, None));
        let histogram = times.read(times.range().unwrap(), Clock::portable());
        assert_eq!((histogram.calls(), histogram.min()), (12 * 127, Some(7)));
    }

    #[test]
    fn a_bucket_counts_past_32_bits() {
        let times = CallTimes::new();
        times.add_table();
        times.table().unwrap().0[bucket_of(1000)].set(u32::MAX.into());
        times.record(1000, 1, times.table());
        assert_eq!(times.read((1000, 1000), Clock::portable()).calls(), 1 << 32);
    }
}
