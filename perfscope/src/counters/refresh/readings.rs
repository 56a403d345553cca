//! The kernel's latest readings, and how much of each has been charged.

use super::Change;
use crate::counters::group::{OpenGroup, word};
use crate::counters::thread::{Mark, ThreadCounters};
use crate::sys::usage::Usage;

/// A value as it was last read, and as it was last charged.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pair<T> {
    pub(super) read: T,
    pub(super) charged: T,
}

#[derive(Debug)]
pub(in crate::counters) struct Readings {
    /// Every group's words, each at its offset.
    words: Pair<Vec<u64>>,
    pub(super) usage: Pair<Usage>,
    /// The thread's CPU clock, for a thread with no software group.
    pub(super) cpu_ns: Pair<u64>,
    /// The lock of each CPU's page, if that is mapped. It moves as the thread is scheduled there.
    pub(super) locks: Vec<Pair<u32>>,
    /// The CPU that the thread was on just after the last reading, if that matters.
    pub(super) cpu: Option<u32>,
    /// From here until the current interval began the thread ran without a break, so that much of
    /// the kernel's CPU time has been charged, or dropped, already.
    pub(super) running_since: u64,
    /// When the last refresh ended. Until a lap follows, the thread may have been switched out in it.
    pub(super) resumed_at: u64,
    /// Whether the signal's head was read at the same count of faults as the group.
    pub(super) head_matches: bool,
    /// Whether the events were rescheduled while the CPUs were read. One that was read early may
    /// then have counted more, which the next reading of the origin alone would not show.
    pub(super) cpus_are_torn: bool,
    /// How many of the latest readings were slow.
    pub(super) slow_in_a_row: u8,
    /// Whether nothing has been read yet.
    pub(super) is_first: bool,
    /// The clocks must be the kernel's own at every edge, with no estimate and no limit.
    pub(in crate::counters) must_be_exact: bool,
}

impl Readings {
    pub(in crate::counters) fn new(counters: &ThreadCounters, must_be_exact: bool) -> Readings {
        Readings {
            words: Pair {
                read: vec![0; counters.word_count],
                charged: vec![0; counters.word_count],
            },
            usage: Pair::default(),
            cpu_ns: Pair::default(),
            locks: vec![Pair::default(); counters.per_cpu.len()],
            cpu: None,
            running_since: 0,
            resumed_at: 0,
            head_matches: false,
            cpus_are_torn: false,
            slow_in_a_row: 0,
            is_first: true,
            must_be_exact,
        }
    }

    /// Reads a group, or takes its reading from `mark`. False if there is none.
    #[inline]
    pub(super) fn read(&mut self, group: &OpenGroup, mark: Option<&Mark>) -> bool {
        match mark.and_then(|mark| mark.readings.get(group.words())) {
            Some(marked) => {
                let words = self.words.read.iter_mut().skip(group.offset);
                words.zip(marked).for_each(|(word, marked)| *word = *marked);
            }
            None => group.read(&mut self.words.read),
        }
        self.succeeded(group)
    }

    pub(super) fn succeeded(&self, group: &OpenGroup) -> bool {
        self.words.read.get(group.offset + word::SIZE) != Some(&0)
    }

    /// How far one of a group's words has been read past what was charged.
    pub(super) fn pending(&self, group: &OpenGroup, word: usize) -> u64 {
        let at = |words: &[u64]| words.get(group.offset + word).copied().unwrap_or(0);
        at(&self.words.read).saturating_sub(at(&self.words.charged))
    }

    /// The pending time for which a group was enabled but not running.
    pub(super) fn time_stopped(&self, group: &OpenGroup) -> u64 {
        let pending = |word: usize| self.pending(group, word);
        pending(word::ENABLED).saturating_sub(pending(word::RUNNING))
    }

    /// Takes everything pending in a group as charged.
    pub(super) fn settle(&mut self, group: &OpenGroup) {
        group.words().for_each(|word| self.settle_word(word));
        // After a failure the next reading has its size pending, which marks it as a new start.
        if !self.succeeded(group)
            && let Some(size) = self.words.charged.get_mut(group.offset + word::SIZE)
        {
            *size = 0;
        }
    }

    pub(super) fn settle_word(&mut self, word: usize) {
        if let Some(&read) = self.words.read.get(word) {
            self.charged_up_to(word, read);
        }
    }

    /// Records a charge that was made without reading the group.
    pub(super) fn charged_up_to(&mut self, word: usize, count: u64) {
        if let Some(charged) = self.words.charged.get_mut(word) {
            *charged = count.max(*charged);
        }
    }

    pub(super) fn charged_more(&mut self, word: usize, amount: u64) {
        if let Some(charged) = self.words.charged.get_mut(word) {
            *charged = charged.wrapping_add(amount);
        }
    }

    /// One slow reading may only have found the caches cold, and a second may have met a pause.
    /// Three mean that all are slow, as in some sandboxes, and that another would not help.
    pub(super) fn is_to_be_repeated(&self) -> bool {
        (1..=2).contains(&self.slow_in_a_row)
    }

    pub(super) fn note_resumption(&mut self, change: Change, tick: u64) {
        self.is_first = false;
        self.resumed_at = tick;
        if change == Change::Unknown {
            self.running_since = tick;
        }
    }
}
