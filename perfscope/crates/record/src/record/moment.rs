//! An instant at which a recording began, or began again.

use std::time::UNIX_EPOCH;

use perfscope_profile::profile::RecordedPeriod;

use crate::sys::clock::Clock;

/// In continuous ticks, and since 1970.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub(super) tick: u64,
    pub(super) unix_us: u64,
}

pub(super) fn unix_us() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

impl Moment {
    pub(super) fn now(clock: Clock) -> Moment {
        Moment {
            tick: clock.continuous_now(),
            unix_us: unix_us(),
        }
    }

    pub(super) fn period_until_now(self, clock: Clock) -> RecordedPeriod {
        RecordedPeriod {
            started_us: self.unix_us,
            duration_ns: clock.to_ns(clock.continuous_now().saturating_sub(self.tick)),
        }
    }
}
