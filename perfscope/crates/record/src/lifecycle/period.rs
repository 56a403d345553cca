//! The time that a recording covers: since its first region, or its last reset.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Instant, UNIX_EPOCH};

use perfscope_profile::profile::RecordedPeriod;

pub(super) struct PeriodStart {
    first_region: Instant,
    /// Since `first_region`.
    reset_ns: AtomicU64,
    /// Since 1970.
    started_us: AtomicU64,
}

impl PeriodStart {
    pub(super) fn now() -> PeriodStart {
        let start = PeriodStart {
            first_region: Instant::now(),
            reset_ns: AtomicU64::new(0),
            started_us: AtomicU64::new(0),
        };
        start.restart();
        start
    }

    pub(super) fn restart(&self) {
        self.reset_ns.store(self.elapsed_ns(), Relaxed);
        let now_us: u128 = UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        self.started_us.store(now_us as u64, Relaxed);
    }

    pub(super) fn so_far(&self) -> RecordedPeriod {
        RecordedPeriod {
            started_us: self.started_us.load(Relaxed),
            duration_ns: self
                .elapsed_ns()
                .saturating_sub(self.reset_ns.load(Relaxed)),
        }
    }

    fn elapsed_ns(&self) -> u64 {
        self.first_region.elapsed().as_nanos() as u64
    }
}
