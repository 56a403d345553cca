//! Keeps counters from falling between scrapes.
//!
//! A total can fall slightly: an estimate is made anew each time, and an open region's hardware
//! counts may be one. Prometheus takes any fall for a restart from zero, and
//! `rate()` would then add the whole total again.

use std::collections::HashMap;

use super::labels::Labels;

#[derive(Debug, Default)]
pub(super) struct HighWater {
    /// Each row's calls at the last scrape.
    calls: HashMap<Labels, u64>,
    marks: HashMap<(&'static str, Labels), f64>,
    /// The calls up to each bound of a histogram, as Prometheus is given them.
    buckets: HashMap<Labels, Vec<u64>>,
}

impl HighWater {
    /// Starts a scrape. Calls fall only after `reset()`, and then every counter really restarts.
    pub(super) fn observe_calls(&mut self, calls: HashMap<Labels, u64>) {
        let fell = |(labels, before): (&Labels, &u64)| calls.get(labels).unwrap_or(&0) < before;
        if self.calls.iter().any(fell) {
            self.marks.clear();
            self.buckets.clear();
        }
        self.calls = calls;
    }

    /// The largest value that the series has had.
    pub(super) fn raise(&mut self, family: &'static str, labels: &Labels, value: f64) -> f64 {
        let mark = self.marks.entry((family, labels.clone())).or_insert(value);
        *mark = mark.max(value);
        *mark
    }

    /// Changes the calls in each bucket so that no running sum is below the largest that it has been.
    /// Returns the sum of all.
    pub(super) fn raise_buckets(&mut self, labels: &Labels, buckets: &mut [(f64, u64)]) -> u64 {
        let marks: &mut Vec<u64> = self.buckets.entry(labels.clone()).or_default();
        marks.resize(buckets.len(), 0);
        let (mut sum, mut exported): (u64, u64) = (0, 0);
        for ((_, calls), mark) in buckets.iter_mut().zip(marks) {
            sum = sum.saturating_add(*calls);
            *mark = sum.max(*mark);
            (*calls, exported) = (*mark - exported, *mark);
        }
        exported
    }
}
