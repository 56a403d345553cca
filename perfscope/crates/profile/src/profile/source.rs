//! Where an event's counts came from. Sources differ in what they see: `getrusage` counts the
//! pages that `MAP_POPULATE` brings in as faults, and perf_event does not.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CountSource {
    PerfEvent,
    /// `getrusage` and the CPU clock.
    Getrusage,
    /// `perfscope::Allocator`.
    Allocator,
    /// `count!`.
    Program,
    /// Callgrind.
    Simulator,
    /// Some threads, scopes or merged runs had one source, and some another.
    Mixed,
    /// One that a later version wrote.
    #[serde(other)]
    Other,
}

impl CountSource {
    /// Whether a difference between two runs' counts could be due to their sources alone.
    pub fn is_unlike(self, other: CountSource) -> bool {
        self != other || self == CountSource::Mixed
    }

    /// The source of the sum of counts from these, unless some of them are of unknown source.
    pub(super) fn of_sum(
        mut sources: impl Iterator<Item = Option<CountSource>> + Clone,
    ) -> Option<CountSource> {
        let mut known = sources.clone().flatten();
        let first: CountSource = known.next()?;
        match known.any(|other| other.is_unlike(first)) || first == CountSource::Mixed {
            true => Some(CountSource::Mixed),
            false => sources.all(|source| source.is_some()).then_some(first),
        }
    }
}

impl fmt::Display for CountSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            CountSource::PerfEvent => "perf_event",
            CountSource::Getrusage => "getrusage",
            CountSource::Allocator => "the allocator",
            CountSource::Program => "the program",
            CountSource::Simulator => "the simulator",
            CountSource::Mixed => "several sources",
            CountSource::Other => "a source that this version does not know",
        })
    }
}
