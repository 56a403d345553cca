//! The kernel's latest readings of some groups, and how much of each has been charged.

use crate::counters::checkpoint::Checkpoint;
use crate::counters::group::{OpenGroup, word};
use crate::counters::thread::{RemoteReading, ThreadCounters};

/// A running total as it was last read, and as far as it has been charged.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Total<T> {
    pub(super) read: T,
    pub(super) charged: T,
}

/// Every word of the groups' readings, each group at its offset.
#[derive(Debug)]
pub(super) struct GroupReadings {
    read: Box<[u64]>,
    charged: Box<[u64]>,
}

impl GroupReadings {
    pub(super) fn new(counters: &ThreadCounters) -> GroupReadings {
        let zeros = || vec![0; counters.word_count].into();
        GroupReadings {
            read: zeros(),
            charged: zeros(),
        }
    }

    /// Reads a group, or takes its reading from `remote`. False if there is none.
    #[inline]
    pub(super) fn read(&mut self, group: &OpenGroup, remote: Option<&RemoteReading>) -> bool {
        match remote.and_then(|remote| remote.words.get(group.words())) {
            Some(theirs) => {
                let ours = self.read.iter_mut().skip(group.offset);
                ours.zip(theirs).for_each(|(ours, theirs)| *ours = *theirs);
            }
            None => group.read(&mut self.read),
        }
        self.succeeded(group)
    }

    pub(super) fn succeeded(&self, group: &OpenGroup) -> bool {
        self.read.get(group.offset + word::SIZE) != Some(&0)
    }

    /// How far one of a group's words has been read past what was charged.
    pub(super) fn pending(&self, group: &OpenGroup, word: usize) -> u64 {
        let at = |words: &[u64]| words.get(group.offset + word).copied().unwrap_or(0);
        at(&self.read).saturating_sub(at(&self.charged))
    }

    /// The pending time for which a group was enabled but not running.
    pub(super) fn time_stopped(&self, group: &OpenGroup) -> u64 {
        let pending = |word: usize| self.pending(group, word);
        pending(word::ENABLED).saturating_sub(pending(word::RUNNING))
    }

    /// Takes everything pending in a group as charged.
    pub(super) fn clear_pending(&mut self, group: &OpenGroup) {
        group.words().for_each(|word| self.clear_pending_word(word));
        // After a failure the next reading has its size pending, which marks it as a new start.
        if !self.succeeded(group)
            && let Some(size) = self.charged.get_mut(group.offset + word::SIZE)
        {
            *size = 0;
        }
    }

    pub(super) fn clear_pending_word(&mut self, word: usize) {
        if let Some(&read) = self.read.get(word) {
            self.note_charged_up_to(word, read);
        }
    }

    pub(super) fn save_to(&self, group: &OpenGroup, checkpoint: &Checkpoint) {
        let words = checkpoint.words.iter().zip(&self.charged);
        (words.take(group.words().end).skip(group.offset))
            .for_each(|(saved, &charged)| saved.set(charged));
    }

    /// Records a charge that was made without reading the group.
    pub(super) fn note_charged_up_to(&mut self, word: usize, count: u64) {
        if let Some(charged) = self.charged.get_mut(word) {
            *charged = count.max(*charged);
        }
    }

    /// As [`GroupReadings::note_charged_up_to`], where only the growth is known.
    pub(super) fn note_charged(&mut self, word: usize, amount: u64) {
        if let Some(charged) = self.charged.get_mut(word) {
            *charged = charged.wrapping_add(amount);
        }
    }
}
