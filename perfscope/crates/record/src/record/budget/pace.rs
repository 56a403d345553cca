//! How much is read at the edges of a node's calls.

use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

/// What was read as a call or a poll began, which decides how it ends.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
pub(crate) enum Detail {
    /// Nothing. A call's time is unknown.
    Clockless,
    ClockOnly,
    /// The clock and every counter.
    Full,
    /// As `Full`, for a call that was drawn to stand for others that were not.
    Drawn,
    /// As `Clockless`, but the clock has been read since, so its time is known roughly.
    Stamped,
}

impl Detail {
    /// The two cheaper details that the budget can choose. Arrays of figures for them are in this
    /// order.
    pub(crate) const SAVING: [Detail; 2] = [Detail::Clockless, Detail::ClockOnly];

    #[inline(always)]
    pub(crate) fn reads_counters(self) -> bool {
        matches!(self, Detail::Full | Detail::Drawn)
    }

    #[inline(always)]
    pub(crate) fn reads_clock(self) -> bool {
        !matches!(self, Detail::Clockless | Detail::Stamped)
    }

    /// Its position in [`Detail::SAVING`].
    #[inline(always)]
    pub(crate) fn index(self) -> usize {
        usize::from(self.reads_clock())
    }
}

/// The budget's choice for one kind of entry to a node. Only the node's thread writes it.
#[derive(Debug)]
#[repr(C)]
pub(in crate::record) struct Pace {
    /// How many more entries may be made with each of [`Detail::SAVING`] before one is drawn.
    left: [AtomicU32; 2],
    detail: AtomicU8,
    /// The low bits of the count of entries at the last review.
    reviewed_entries: AtomicU32,
    /// Entries in a nanosecond of the thread's work, as the bits of an `f32`.
    rate: AtomicU32,
}

impl Default for Pace {
    fn default() -> Pace {
        Pace {
            left: Default::default(),
            detail: AtomicU8::new(Detail::Full as u8),
            reviewed_entries: AtomicU32::new(0),
            rate: AtomicU32::new(0),
        }
    }
}

impl Pace {
    /// One of [`Detail::SAVING`], or [`Detail::Full`].
    #[inline(always)]
    pub(in crate::record) fn detail(&self) -> Detail {
        let code: usize = self.detail.load(Relaxed).into();
        Detail::SAVING.get(code).copied().unwrap_or(Detail::Full)
    }

    /// Whether the next entry is to be made with this detail, and not drawn.
    #[inline(always)]
    pub(in crate::record) fn allows(&self, detail: Detail) -> bool {
        match detail.reads_counters() {
            true => self.detail.load(Relaxed) == Detail::Full as u8,
            false => self.left(detail) > 0,
        }
    }

    /// Notes an entry that [`Pace::allows`].
    #[inline(always)]
    pub(in crate::record) fn take(&self, detail: Detail) {
        if !detail.reads_counters() {
            self.try_take(detail);
        }
    }

    /// Notes an entry with one of [`Detail::SAVING`], if any is left.
    #[inline(always)]
    pub(in crate::record) fn try_take(&self, detail: Detail) -> bool {
        let left: Option<u32> = self.left(detail).checked_sub(1);
        left.map(|left| self.set_left(detail, left)).is_some()
    }

    #[inline(always)]
    pub(super) fn left(&self, detail: Detail) -> u32 {
        self.left[detail.index()].load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn set_left(&self, detail: Detail, entries: u32) {
        self.left[detail.index()].store(entries, Relaxed);
    }

    pub(super) fn set_detail(&self, detail: Detail) {
        self.detail.store(detail as u8, Relaxed);
    }

    pub(super) fn rate(&self) -> f64 {
        f32::from_bits(self.rate.load(Relaxed)).into()
    }

    /// Learns the rate from the count of `entries` after a period of `work_ns`. A higher rate from
    /// before is remembered, shrunk by `decay`, since work comes in bursts.
    pub(super) fn note_period(&self, entries: u64, work_ns: f64, decay: f64) {
        let earlier: u32 = self.reviewed_entries.load(Relaxed);
        self.reviewed_entries.store(entries as u32, Relaxed);
        let rate: f64 = f64::from((entries as u32).wrapping_sub(earlier)) / work_ns;
        let rate: f32 = rate.max(self.rate() * decay) as f32;
        self.rate.store(rate.to_bits(), Relaxed);
    }

    /// For a reset, after which entries are counted from 0.
    pub(in crate::record) fn forget_entries(&self) {
        self.reviewed_entries.store(0, Relaxed);
    }
}
