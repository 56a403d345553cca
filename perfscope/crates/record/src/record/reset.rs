//! How a reset reaches threads that it cannot stop.
//!
//! Only its owner writes to a thread's nodes, so a reset does not clear them itself. It starts a
//! new *epoch*. Each thread clears its own nodes at its next edge, and until then snapshots take it
//! to have done so.

#[cfg(not(all(test, loom)))]
use std::sync::atomic::{AtomicU64, Ordering};

#[cfg(all(test, loom))]
use loom::sync::atomic::{AtomicU64, Ordering};

/// How many epochs have begun in the process. Unlike a recording's own count, an edge can read it
/// with one instruction.
#[repr(align(128))]
struct EpochsBegun(std::sync::atomic::AtomicU32);

static EPOCHS_BEGUN: EpochsBegun = EpochsBegun(std::sync::atomic::AtomicU32::new(0));

#[inline(always)]
pub(super) fn epochs_begun() -> u32 {
    EPOCHS_BEGUN.0.load(std::sync::atomic::Ordering::Relaxed)
}

/// Every edge reads this, so it shares its cache lines with nothing that is written more often.
#[derive(Default)]
#[repr(C, align(128))]
pub(super) struct Resets {
    epoch: AtomicU64,
    /// When the last one was, in continuous ticks.
    tick: AtomicU64,
}

impl Resets {
    #[inline(always)]
    pub(super) fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Relaxed)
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
        (EPOCHS_BEGUN.0).fetch_add(1, std::sync::atomic::Ordering::Release);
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
