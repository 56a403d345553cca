//! What a node keeps of a future or a span, beyond what it keeps of any call.

use crate::counters::Word;

#[derive(Debug, Default)]
pub(super) struct NodePolls {
    pub(super) count: Word,
    pub(super) longest_ticks: Word,
    /// Between the polls of its outermost calls.
    pub(super) suspended_ticks: Word,
    pub(super) cancellations: Word,
    /// The two fields of [`Suspensions`].
    suspended_calls: Word,
    suspended_at: Word,
}

/// The calls of `#[counted]` futures that are suspended now. A call may be taken up again on another
/// thread, so these wrap around, and mean something only when summed over all the nodes of a path.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Suspensions {
    pub(super) calls: i64,
    /// The sum, over those calls, of the ticks from the last reset to their suspension.
    began: u64,
}

impl Suspensions {
    pub(super) fn add(&mut self, other: Suspensions) {
        self.calls = self.calls.wrapping_add(other.calls);
        self.began = self.began.wrapping_add(other.began);
    }

    pub(super) fn after_reset(self) -> Suspensions {
        Suspensions { began: 0, ..self }
    }

    /// Their time so far, this many ticks after the last reset.
    pub(super) fn ticks_at(self, now: u64) -> u64 {
        let ticks: u64 = (self.calls.cast_unsigned().wrapping_mul(now)).wrapping_sub(self.began);
        match self.calls {
            1.. => ticks.cast_signed().max(0).cast_unsigned(),
            _ => 0,
        }
    }
}

impl NodePolls {
    #[inline(always)]
    pub(super) fn note(&self, is_counted: bool, ticks: Option<u64>) {
        self.count.add(is_counted.into());
        if let Some(ticks) = ticks {
            (self.longest_ticks).set(self.longest_ticks.get().max(ticks));
        }
    }

    /// Adds so many `calls` that were suspended `at` this tick after the last reset, or takes them away.
    #[inline(always)]
    pub(super) fn note_suspension(&self, calls: i64, at: u64) {
        self.suspended_calls.add(calls.cast_unsigned());
        (self.suspended_at).add(at.wrapping_mul(calls.cast_unsigned()));
    }

    pub(super) fn suspensions(&self) -> Suspensions {
        Suspensions {
            calls: self.suspended_calls.get().cast_signed(),
            began: self.suspended_at.get(),
        }
    }

    pub(super) fn restart_from(&self, suspensions: Suspensions) {
        self.words().iter().for_each(|word| word.set(0));
        self.suspended_calls.set(suspensions.calls.cast_unsigned());
        self.suspended_at.set(suspensions.began);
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
