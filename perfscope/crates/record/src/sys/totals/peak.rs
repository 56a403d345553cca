//! How high a thread's *level* has been: the bytes that it has allocated, less those that it has freed.
//!
//! The allocator raises one word. Regions and [`PeakWatch`]es each want the highest level since an
//! instant of their own, so whichever of them takes that word hands it on to the other.

use std::cell::Cell;
use std::hint::black_box;

use super::{THIS, ThisThread, at_last_reset, field};

pub(super) struct Highs {
    /// The word that the allocator raises: the highest level since either of the others took it.
    latest: Cell<i64>,
    of_regions: Cell<i64>,
    /// That of the innermost watch.
    of_watch: Cell<i64>,
}

impl Highs {
    pub(super) const fn new() -> Highs {
        Highs {
            latest: Cell::new(0),
            of_regions: Cell::new(0),
            of_watch: Cell::new(0),
        }
    }
}

impl ThisThread {
    /// It is negative on a thread that frees what others allocated.
    #[inline(always)]
    fn level(&self) -> i64 {
        let allocated: u64 = self.totals.get(field::ALLOCATED_BYTES);
        allocated.wrapping_sub(self.totals.get(field::FREED_BYTES)) as i64
    }

    /// Restarts `high` at the level now. Gives what it had reached, and that level.
    #[inline(always)]
    fn take(&self, high: fn(&Highs) -> &Cell<i64>) -> (i64, i64) {
        let (highs, level): (&Highs, i64) = (&self.highs, self.level());
        let latest: i64 = highs.latest.replace(level);
        highs.of_regions.update(|high| high.max(latest));
        highs.of_watch.update(|high| high.max(latest));
        (high(highs).replace(level), level)
    }

    pub(super) fn restart_high_of_regions(&self) {
        self.take(|highs| &highs.of_regions);
    }
}

/// Call after each allocation, once [`super::request_detail`] has been called.
#[inline(always)]
pub(crate) fn note_level() {
    THIS.with(|this| {
        // Most allocations set no record, and a store would make each wait for the one before.
        let level: i64 = this.level();
        if level > this.highs.latest.get() {
            this.highs.latest.set(level);
        }
    });
}

/// The highest level since this was last called or there was a reset, and the level now.
#[inline(always)]
pub(crate) fn take_high_of_regions() -> (i64, i64) {
    // As in `super::read`.
    THIS.with(|this| black_box(this).take(|highs| &highs.of_regions))
}

pub(crate) fn level_at_last_reset() -> i64 {
    at_last_reset(field::ALLOCATED_BYTES).wrapping_sub(at_last_reset(field::FREED_BYTES)) as i64
}

/// Finds the peak of a stretch of one thread's work. Watches may be nested, but must not overlap.
#[derive(Debug)]
pub(crate) struct PeakWatch {
    base: i64,
    /// What the watch around this one had reached.
    outer_high: i64,
}

impl PeakWatch {
    pub(crate) fn start() -> PeakWatch {
        let (outer_high, base) = THIS.with(|this| black_box(this).take(|highs| &highs.of_watch));
        PeakWatch { base, outer_high }
    }

    /// The most bytes that were held at once, above those at its start.
    pub(crate) fn end(self) -> u64 {
        let high: i64 = THIS.with(|this| {
            let highs: &Highs = &black_box(this).highs;
            highs.of_watch.get().max(highs.latest.get())
        });
        bytes_above(self.base, high)
    }
}

impl Drop for PeakWatch {
    fn drop(&mut self) {
        THIS.with(|this| this.highs.of_watch.update(|high| high.max(self.outer_high)));
    }
}

#[inline(always)]
pub(crate) fn bytes_above(base: i64, level: i64) -> u64 {
    level.wrapping_sub(base).max(0) as u64
}
