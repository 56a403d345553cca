//! Which series each region has.

use perfscope_profile::profile::Row;

/// A kind of series that a region can have. [The module](super) has their names.
///
/// ```
/// use perfscope::prometheus::{Collector, Series};
///
/// let collector = Collector::new().series(&[Series::Calls, Series::CpuTime]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Series {
    /// Calls, cancelled calls and items.
    Calls,
    /// Wall time, and the suspended time of a future.
    Time,
    /// The event `task-clock`, with and without nested regions.
    CpuTime,
    /// Every event, with nested regions.
    Events,
    /// Wall time and every event, without nested regions.
    SelfFigures,
    /// The histogram of call times.
    CallTimes,
    /// The calls that have not ended.
    OpenCalls,
    /// A future's polls, and the longest of them.
    Polls,
}

impl Series {
    /// Every kind.
    ///
    /// ```
    /// use perfscope::prometheus::{Collector, Series};
    ///
    /// let collector = Collector::new().series(Series::ALL);
    /// ```
    pub const ALL: &[Series] = &[
        Series::Calls,
        Series::Time,
        Series::CpuTime,
        Series::Events,
        Series::SelfFigures,
        Series::CallTimes,
        Series::OpenCalls,
        Series::Polls,
    ];
}

const OF_EVERY_REGION: &[Series] = &[Series::Calls, Series::Time, Series::CpuTime];
const OF_OUTERMOST_REGIONS: &[Series] = &[Series::Events, Series::CallTimes, Series::OpenCalls];

/// They are the same in every process, so that histograms can be summed.
const BUCKET_SECONDS: [f64; 8] = [1e-4, 1e-3, 5e-3, 0.025, 0.1, 0.5, 2.5, 10.0];

/// The choice depends only on a row's path, so every process exports the same series, and a sum
/// over processes is whole.
#[derive(Debug)]
pub(super) struct Choice {
    pub(super) of_every_region: Vec<Series>,
    pub(super) of_outermost_regions: Vec<Series>,
    pub(super) by_name: Vec<(String, Vec<Series>)>,
    /// Finite, ascending and without repeats.
    pub(super) bucket_seconds: Vec<f64>,
}

impl Default for Choice {
    fn default() -> Choice {
        Choice {
            of_every_region: OF_EVERY_REGION.into(),
            of_outermost_regions: OF_OUTERMOST_REGIONS.into(),
            by_name: Vec::new(),
            bucket_seconds: BUCKET_SECONDS.into(),
        }
    }
}

impl Choice {
    pub(super) fn includes(&self, row: &Row, series: Series) -> bool {
        self.of_every_region.contains(&series)
            || (row.path.len() == 1 && self.of_outermost_regions.contains(&series))
            || (self.by_name.iter()).any(|(name, own)| name == row.name() && own.contains(&series))
    }
}
