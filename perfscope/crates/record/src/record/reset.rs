//! How a reset reaches threads that it cannot stop.
//!
//! Only its owner writes to a thread's nodes, so a reset does not clear them itself. It starts a
//! new *epoch*. Each thread clears its own nodes at its next edge, and until then snapshots take it
//! to have done so.

#[cfg(not(all(test, loom)))]
use std::sync::atomic::{AtomicU64, Ordering};

#[cfg(all(test, loom))]
use loom::sync::atomic::{AtomicU64, Ordering};

/// How many notices have been given in the process. Unlike a recording's own count, an edge can read it
/// with one instruction.
#[repr(align(128))]
struct NoticesGiven(std::sync::atomic::AtomicU32);

static NOTICES_GIVEN: NoticesGiven = NoticesGiven(std::sync::atomic::AtomicU32::new(0));

#[inline(always)]
pub(super) fn notices_given() -> u32 {
    NOTICES_GIVEN.0.load(std::sync::atomic::Ordering::Relaxed)
}

/// Every edge reads this, so it shares its cache lines with nothing that is written more often.
#[derive(Default)]
#[repr(C, align(128))]
pub(super) struct Resets {
    /// Grows at each reset, and at each *call for attention*, which says that sampling has been
    /// turned on or off. Either keeps a thread off the hot path until it has caught up.
    notices: AtomicU64,
    epoch: AtomicU64,
    calls_for_attention: AtomicU64,
    /// When the last reset was, in continuous ticks.
    tick: AtomicU64,
}

impl Resets {
    #[inline(always)]
    pub(super) fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Relaxed)
    }

    #[inline(always)]
    pub(super) fn notices(&self) -> u64 {
        self.notices.load(Ordering::Relaxed)
    }

    pub(super) fn calls_for_attention(&self) -> u64 {
        self.calls_for_attention.load(Ordering::Acquire)
    }

    /// As [`Resets::epoch`], and makes visible all that its reset prepared.
    pub(super) fn acquire_epoch(&self) -> u64 {
        self.epoch.load(Ordering::Acquire)
    }

    #[inline(always)]
    pub(super) fn tick(&self) -> u64 {
        self.tick.load(Ordering::Relaxed)
    }

    pub(super) fn begin_epoch(&self, tick: u64) {
        self.tick.store(tick, Ordering::Relaxed);
        self.epoch.fetch_add(1, Ordering::Release);
        self.give_notice();
    }

    where_sampling_works! {
    /// Has each thread look, at its next edge, whether sampling has been turned on or off.
    pub(super) fn call_attention(&self) {
        self.calls_for_attention.fetch_add(1, Ordering::Release);
        self.give_notice();
    }
    }

    fn give_notice(&self) {
        self.notices.fetch_add(1, Ordering::Release);
        (NOTICES_GIVEN.0).fetch_add(1, std::sync::atomic::Ordering::Release);
    }
}

/// The epoch to which one thread's nodes belong.
pub(super) struct NodesEpoch(AtomicU64);

impl NodesEpoch {
    pub(super) fn new(epoch: u64) -> NodesEpoch {
        NodesEpoch(AtomicU64::new(epoch))
    }

    /// For the owner. `clear` resets its nodes.
    pub(super) fn catch_up(&self, epoch: u64, clear: impl FnOnce()) {
        clear();
        self.0.store(epoch, Ordering::Release);
    }

    /// For a snapshot, before it reads the nodes. No reset may run until it has finished.
    pub(super) fn is_behind(&self, resets: &Resets) -> bool {
        self.0.load(Ordering::Acquire) != resets.epoch()
    }
}
