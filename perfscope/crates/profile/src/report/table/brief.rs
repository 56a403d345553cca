//! What the table leaves out at a first look. The full table and the files have all of it.

use perfscope_events::event::{defaults, wait};

use super::Shown;
use crate::profile::{CPU_TIME, EventInfo, Profile, Row};

/// Of the default events, those that get a column. The others are behind a bar or a metric.
const KEY_EVENTS: [&str; 5] = [
    CPU_TIME,
    "page-faults",
    "instructions",
    "allocations",
    "allocated-bytes",
];

/// If no metrics were chosen, only this one gets a column beside the default events. Beside
/// chosen events, all of the next list do.
const KEY_METRIC: &str = "IPC";
const TELLING_METRICS: [&str; 5] = [
    KEY_METRIC,
    "branch_miss",
    "cache_miss",
    "l1d_miss",
    "llc_miss",
];

/// With fewer calls than this, percentiles say little that the mean does not.
const CALLS_FOR_PERCENTILES: u64 = 100;

fn has_default_events(profile: &Profile) -> bool {
    let begins_with = |keys: &[&str]| profile.events().take(keys.len()).eq(keys.iter().copied());
    begins_with(&[defaults::SOFTWARE, defaults::HARDWARE].concat())
}

impl Shown<'_> {
    /// Keeps what the user asked for, and the few other figures that lead to most answers.
    pub(super) fn keep_what_matters(&mut self, profile: &Profile) {
        let is_default: bool = has_default_events(profile);
        let has_bar: bool = profile.time_events().iter().all(Option::is_some);
        let is_wanted = |event: &EventInfo| {
            let key: &str = &event.key;
            let is_implied: bool = is_default
                && [&defaults::SOFTWARE[..], &defaults::HARDWARE, &wait::ALL]
                    .concat()
                    .contains(&key);
            KEY_EVENTS.contains(&key) || !(is_implied && (has_bar || !wait::ALL.contains(&key)))
        };
        let is_zero =
            |row: &Row, index: usize| row.total(index).is_some() && !row.may_have_counted(index);
        self.events.retain(|(_, event)| is_wanted(event));
        let zeros = (self.events).extract_if(.., |(index, _)| {
            profile.rows.iter().all(|row| is_zero(row, *index))
        });
        self.zeros = zeros.map(|(_, event)| event.key.as_str()).collect();

        let is_telling = |index: &usize| {
            let name: &str = profile.metrics().nth(*index).unwrap_or_default();
            name == KEY_METRIC || (!is_default && TELLING_METRICS.contains(&name))
        };
        self.metrics
            .retain(|index| !profile.metrics.is_automatic || is_telling(index));
    }
}

/// Whether the spread of the row's calls is worth lines of its own.
pub(super) fn has_telling_calls(row: &Row) -> bool {
    row.is_async || row.call_time.calls() >= CALLS_FOR_PERCENTILES || row.slowest.len() > 1
}
