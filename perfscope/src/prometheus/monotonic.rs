//! Keeps counters from falling between scrapes.
//!
//! A total can fall slightly: a multiplexed event is scaled anew each time, and an open region's
//! lower bound depends on the thread that looks. Prometheus takes any fall for a restart from zero,
//! and `rate()` would then add the whole total again.

use std::collections::HashMap;

use super::labels::Labels;

#[derive(Debug, Default)]
pub(super) struct HighWater {
    /// Each row's calls at the last scrape.
    calls: HashMap<Labels, u64>,
    marks: HashMap<(&'static str, Labels), f64>,
}

impl HighWater {
    /// Starts a scrape. Calls fall only after `reset()`, and then every counter really restarts.
    pub(super) fn observe_calls(&mut self, calls: HashMap<Labels, u64>) {
        let fell =
            |(labels, before): (&Labels, &u64)| calls.get(labels).is_none_or(|now| now < before);
        if self.calls.iter().any(fell) {
            self.marks.clear();
        }
        self.calls = calls;
    }

    /// The largest value that the series has had.
    pub(super) fn raise(&mut self, family: &'static str, labels: &Labels, value: f64) -> f64 {
        let mark = self.marks.entry((family, labels.clone())).or_insert(value);
        *mark = mark.max(value);
        *mark
    }
}
