//! What one call has come to so far, kept while it is suspended or once it has a label.

use std::fmt::{self, Write};
use std::sync::Arc;

use super::text::start_within;
use crate::counters::Amounts;
use crate::sys::allocations;

/// A longer label is cut short, with an ellipsis within this length.
pub(crate) const MAX_LABEL_BYTES: usize = 120;

#[derive(Debug)]
pub(crate) struct History {
    /// The reset since which `amounts` were charged.
    pub(super) epoch: u64,
    /// Of its polls that have ended.
    pub(super) amounts: Amounts,
    /// The counters went unread at some edge, so `amounts` say nothing.
    pub(super) lacks_counts: bool,
    pub(super) polls: u64,
    /// Their length by the clock of call times, which runs on through the library's own work.
    pub(super) inside_ticks: u64,
    /// The continuous tick at which it was first entered.
    pub(super) began: u64,
    /// The thread that last left a span, which need not be the one that closes it.
    pub(super) thread: Option<Arc<str>>,
    pub label: Label,
}

impl History {
    pub(super) fn new(slot_count: usize) -> History {
        History {
            epoch: 0,
            amounts: Amounts::zero(slot_count),
            lacks_counts: false,
            polls: 0,
            inside_ticks: 0,
            began: 0,
            thread: None,
            label: Label::EMPTY,
        }
    }

    /// Forgets what came before the reset that began `epoch`, if that is new to it.
    pub(super) fn catch_up(&mut self, epoch: u64) {
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.forget_polls();
        }
    }

    pub(super) fn forget_polls(&mut self) {
        self.amounts.clear();
        (self.polls, self.inside_ticks, self.lacks_counts) = (0, 0, false);
    }
}

/// It may be dropped with the program's future, and that free must not be counted as the program's.
#[derive(Debug, Default)]
pub(crate) struct MaybeHistory(pub(super) Option<Box<History>>);

impl MaybeHistory {
    #[inline(always)]
    pub(super) fn take(&mut self) -> MaybeHistory {
        MaybeHistory(self.0.take())
    }
}

impl Drop for MaybeHistory {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn free(history: Box<History>) {
            allocations::uncounted(|| drop(history));
        }
        if let Some(history) = self.0.take() {
            free(history);
        }
    }
}

/// Text of a bounded length, which takes no allocation.
#[derive(Clone, Debug)]
pub struct Label {
    bytes: [u8; MAX_LABEL_BYTES],
    length: usize,
    is_cut: bool,
}

impl Label {
    pub const EMPTY: Label = Label {
        bytes: [0; MAX_LABEL_BYTES],
        length: 0,
        is_cut: false,
    };

    pub fn of(text: &dyn fmt::Display) -> Label {
        let mut label: Label = Label::EMPTY;
        _ = write!(label, "{text}");
        label
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..self.length]).unwrap_or_default()
    }

    pub(super) fn clear(&mut self) {
        (self.length, self.is_cut) = (0, false);
    }

    fn push(&mut self, text: &str) {
        self.bytes[self.length..][..text.len()].copy_from_slice(text.as_bytes());
        self.length += text.len();
    }
}

impl Write for Label {
    /// Never fails, since some implementations of `Display` panic if it does.
    fn write_str(&mut self, text: &str) -> fmt::Result {
        const ELLIPSIS: &str = "…";
        if !self.is_cut {
            let fitting: &str = start_within(text, MAX_LABEL_BYTES - self.length);
            self.push(fitting);
            if fitting.len() < text.len() {
                self.length = start_within(self.as_str(), MAX_LABEL_BYTES - ELLIPSIS.len()).len();
                self.push(ELLIPSIS);
                self.is_cut = true;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_label_is_cut_between_characters() {
        assert_eq!(Label::of(&"x".repeat(120)).as_str(), "x".repeat(120));
        assert_eq!(Label::of(&"x".repeat(121)).as_str(), "x".repeat(117) + "…");
        let in_parts = Label::of(&format_args!("{}{}{}", "é".repeat(59), "語", "x"));
        assert_eq!(in_parts.as_str(), "é".repeat(58) + "…");
    }
}
