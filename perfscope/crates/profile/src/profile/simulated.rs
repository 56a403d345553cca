//! Profiles that were recorded under the simulator. They have no times: instructions take their place.

use perfscope_events::event::is_instructions;

use super::{Histogram, Profile, Row, Split};

impl Profile {
    /// Whether the counts are from `perfscope run --simulate`.
    ///
    /// Such a profile has no call times, and its wall times are 0 and mean nothing.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let key = if profile.is_simulated() { "instructions" } else { "cycles" };
    /// assert_eq!(profile.row(&["main"]).unwrap().count(key), Some(4000));
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn is_simulated(&self) -> bool {
        self.events.iter().any(|event| event.simulated)
    }

    /// The event that stands in for wall time, if the profile is simulated.
    pub(crate) fn simulated_instructions(&self) -> Option<usize> {
        (self.events.iter()).position(|event| event.simulated && is_instructions(&event.key))
    }

    /// What rows are ranked by: wall time, or simulated instructions.
    #[doc(hidden)]
    pub fn weight(&self, row: &Row) -> Option<Split<u64>> {
        if !row.is_simulated {
            return row.wall();
        }
        let event: usize = self.simulated_instructions()?;
        Some(Split {
            total: row.total(event)?,
            own: row.own(event)?,
        })
    }

    pub(crate) fn withhold_simulated_times(&mut self) {
        if !self.is_simulated() {
            return;
        }
        for row in &mut self.rows {
            let call_time: Histogram = std::mem::take(&mut row.call_time);
            row.untimed_calls = row.untimed_calls.saturating_add(call_time.calls());
            (row.polls.iter_mut()).for_each(|polls| polls.longest_ns = None);
            row.estimated.wall_error_ns = Split::default();
            (row.wall_ns, row.is_simulated) = (Split::default(), true);
        }
    }
}
