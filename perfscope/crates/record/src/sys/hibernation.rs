//! Keeps the CPU's counter going across hibernation, after which it may start again from 0.
//!
//! The kernel mends its own clocks, in `timekeeping_resume`. So the counter is compared with the
//! monotonic clock now and then, and whatever it has lost is added to it from then on.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

/// The clocks drift apart, and NTP steers one of them. A counter that is reset loses the machine's
/// whole uptime, so a loss has to exceed this, plus a tenth of the time since the last look.
const LEAST_LOSS_NS: u64 = 200_000_000;

/// Shared by all threads, so that they agree on the correction.
#[derive(Debug)]
pub(super) struct Continuity {
    /// Where the monotonic clock is counted from.
    pub(super) zero: Instant,
    /// The ticks that the counter has lost.
    offset: AtomicU64,
    /// When the clocks were last compared, and how far ahead the corrected counter then was, both
    /// in nanoseconds. Threads may write these in any order, since both change slowly.
    compared_at: AtomicU64,
    lead: AtomicU64,
}

const NEVER: u64 = u64::MAX;

impl Continuity {
    pub(super) fn new() -> Continuity {
        Continuity {
            zero: Instant::now(),
            offset: AtomicU64::new(0),
            compared_at: AtomicU64::new(NEVER),
            lead: AtomicU64::new(0),
        }
    }

    /// The ticks that the counter has lost so far.
    ///
    /// `read` gives the monotonic clock's nanoseconds and then the counter. A pause between the two
    /// only puts the counter ahead, so it is never taken for a loss.
    pub(super) fn offset(&self, ns_per_tick: f64, read: impl Fn() -> (u64, u64)) -> u64 {
        let offset: u64 = self.offset.load(Relaxed);
        let compare = || {
            let (ns, ticks): (u64, u64) = read();
            let counter_ns = (ticks.wrapping_add(offset) as f64 * ns_per_tick) as u64;
            (ns, counter_ns.wrapping_sub(ns))
        };
        // A lead that a pause has inflated would make the next look like a loss.
        let ((_, first), (ns, second)) = (compare(), compare());
        let lead: u64 = if (second.wrapping_sub(first) as i64) < 0 {
            second
        } else {
            first
        };

        let last_ns: u64 = self.compared_at.load(Relaxed);
        let loss_ns = self.lead.load(Relaxed).wrapping_sub(lead) as i64;
        if last_ns != NEVER && loss_ns > (LEAST_LOSS_NS + ns.saturating_sub(last_ns) / 10) as i64 {
            let corrected: u64 = offset.wrapping_add((loss_ns as f64 / ns_per_tick) as u64);
            // All threads wake at once. The first one's figure serves them all.
            let outcome = self
                .offset
                .compare_exchange(offset, corrected, Relaxed, Relaxed);
            return outcome.map_or_else(|theirs| theirs, |_| corrected);
        }
        self.lead.store(lead, Relaxed);
        self.compared_at.store(ns, Relaxed);
        offset
    }
}
