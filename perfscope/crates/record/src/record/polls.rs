//! What a node keeps of a future or a span, beyond what it keeps of any call.

use crate::counters::Word;

#[derive(Debug, Default)]
pub(super) struct NodePolls {
    pub(super) count: Word,
    pub(super) longest_ticks: Word,
    /// Between the polls of its outermost calls.
    pub(super) suspended_ticks: Word,
    pub(super) cancellations: Word,
}

impl NodePolls {
    #[inline(always)]
    pub(super) fn note(&self, is_counted: bool, ticks: Option<u64>) {
        self.count.add(is_counted.into());
        if let Some(ticks) = ticks {
            (self.longest_ticks).set(self.longest_ticks.get().max(ticks));
        }
    }

    pub(super) fn words(&self) -> [&Word; 4] {
        [
            &self.count,
            &self.longest_ticks,
            &self.suspended_ticks,
            &self.cancellations,
        ]
    }
}
