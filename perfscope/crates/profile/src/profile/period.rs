//! Which stretch of time a profile covers, and whether its run got to its end.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::Profile;

/// It is among the warnings too, so that releases which do not know the field still show it.
const PART: &str = "this is only a part of a run, written before a process had come to its end";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedPeriod {
    /// Since 1970.
    pub started_us: u64,
    pub duration_ns: u64,
}

impl RecordedPeriod {
    /// From the first start to the last end. Unknown if that of any profile with rows is.
    pub(super) fn spanning(profiles: &[Profile]) -> Option<RecordedPeriod> {
        if (profiles.iter()).any(|it| it.period.is_none() && !it.rows.is_empty()) {
            return None;
        }
        let periods = || profiles.iter().filter_map(|it| it.period);
        let started_us: u64 = periods().map(|it| it.started_us).min()?;
        let end_ns = |it: RecordedPeriod| {
            ((it.started_us - started_us).saturating_mul(1000)).saturating_add(it.duration_ns)
        };
        Some(RecordedPeriod {
            started_us,
            duration_ns: periods().map(end_ns).max()?,
        })
    }

    /// What is left of it once an `earlier` period with the same start has ended.
    pub(super) fn after(self, earlier: RecordedPeriod) -> RecordedPeriod {
        RecordedPeriod {
            started_us: (earlier.started_us).saturating_add(earlier.duration_ns / 1000),
            duration_ns: self.duration_ns.saturating_sub(earlier.duration_ns),
        }
    }
}

impl Profile {
    /// When recording began, or was last reset. `None` for a file of an earlier release.
    ///
    /// ```
    /// drop(perfscope::scope!("work"));
    /// assert!(perfscope::snapshot().started().unwrap() <= std::time::SystemTime::now());
    /// ```
    pub fn started(&self) -> Option<SystemTime> {
        UNIX_EPOCH.checked_add(Duration::from_micros(self.period?.started_us))
    }

    /// How long it covers from [its start](Profile::started). For a sum of profiles, that is until
    /// the last of them ended.
    ///
    /// ```
    /// # use std::time::Duration;
    /// drop(perfscope::scope!("work"));
    /// std::thread::sleep(Duration::from_millis(10));
    /// assert!(perfscope::snapshot().duration() >= Some(Duration::from_millis(10)));
    /// ```
    pub fn duration(&self) -> Option<Duration> {
        Some(Duration::from_nanos(self.period?.duration_ns))
    }

    /// Whether it stands in for a final report that was never made, as when the last report at an
    /// interval is all that a killed process left. A snapshot is not marked so.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// assert!(!profile.is_part());
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn is_part(&self) -> bool {
        self.is_part
    }

    #[doc(hidden)]
    pub fn mark_as_part(&mut self) {
        self.is_part = true;
        if !self.warnings.iter().any(|it| it == PART) {
            self.warnings.insert(0, PART.to_owned());
        }
    }
}
