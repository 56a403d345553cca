//! Exports every region to the `prometheus-client` registry that an application already serves.
//!
//! perfscope opens no port. Each scrape takes a [`snapshot`](crate::snapshot).
//!
//! ```
//! use prometheus_client::{encoding::text::encode, registry::Registry};
//!
//! let mut registry = Registry::default();
//! registry.register_collector(Box::new(perfscope::prometheus::Collector::new()));
//!
//! drop(perfscope::scope!("load"));
//!
//! let mut response = String::new();
//! encode(&mut response, &registry)?;
//! # #[cfg(feature = "enabled")]
//! assert!(response.contains(r#"perfscope_calls_total{region="load",path="load",scope="thread"} 1"#));
//! # Ok::<(), std::fmt::Error>(())
//! ```
//!
//! By default every region has the first three kinds of [`Series`], and the outermost regions, such
//! as a service's routes, also have the next three.
//!
//! | Kind | Series, after `perfscope_` |
//! |---|---|
//! | [`Calls`](Series::Calls) | `calls_total`, `cancelled_calls_total`, `items_total` |
//! | [`Time`](Series::Time) | `wall_seconds_total`, `suspended_seconds_total` |
//! | [`CpuTime`](Series::CpuTime) | `events_total` and `self_events_total`, for `event="task-clock"` |
//! | [`Events`](Series::Events) | `events_total` for each `event`. What was not counted has no series |
//! | [`CallTimes`](Series::CallTimes) | The histogram `call_duration_seconds` |
//! | [`OpenCalls`](Series::OpenCalls) | `open_calls` |
//! | [`SelfFigures`](Series::SelfFigures) | `self_wall_seconds_total`, `self_memory_bytes`, and `self_events_total` for each `event` |
//! | [`Polls`](Series::Polls) | `polls_total`, `longest_poll_seconds` |
//! | Always | `process_cpu_seconds_total`, `outside_regions_cpu_seconds_total` |
//! | Whenever they apply | `memory_bytes`, `process_live_bytes`, `estimated`, `event_coverage_ratio`, `event_unavailable`, `simulated` |

mod choice;
mod labels;
mod monotonic;
mod series;
#[cfg(test)]
mod tests;

use std::fmt;

use choice::Choice;
pub use choice::Series;
use monotonic::HighWater;
use parking_lot::Mutex;
use prometheus_client::encoding::DescriptorEncoder;

/// Gives a registry the totals of every region, on each scrape.
///
/// Register one with `Registry::register_collector`. The [module](self) lists the series.
///
/// ```
/// let mut registry = prometheus_client::registry::Registry::default();
/// registry.register_collector(Box::new(perfscope::prometheus::Collector::new()));
///
/// drop(perfscope::scope!("work"));
/// let mut text = String::new();
/// prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
/// assert!(text.contains("perfscope_calls_total"));
/// ```
#[derive(Debug, Default)]
pub struct Collector {
    choice: Choice,
    exported: Mutex<HighWater>,
}

impl Collector {
    /// A collector that has exported nothing yet.
    ///
    /// ```
    /// let mut registry = prometheus_client::registry::Registry::default();
    /// registry.register_collector(Box::new(perfscope::prometheus::Collector::new()));
    /// ```
    pub fn new() -> Collector {
        Collector::default()
    }

    /// Gives every region these series, in place of the default ones.
    ///
    /// ```
    /// use perfscope::prometheus::{Collector, Series};
    ///
    /// let collector = Collector::new().series(&[Series::Calls, Series::CallTimes]);
    /// ```
    #[must_use]
    pub fn series(mut self, series: &[Series]) -> Collector {
        self.choice.of_every_region = series.into();
        self.choice.of_outermost_regions.clear();
        self
    }

    /// Adds these series for the regions with this name, on every path.
    ///
    /// ```
    /// use perfscope::prometheus::{Collector, Series};
    ///
    /// let collector = Collector::new().series_of("db::query", &[Series::CallTimes]);
    /// ```
    #[must_use]
    pub fn series_of(mut self, region: impl Into<String>, series: &[Series]) -> Collector {
        self.choice.by_name.push((region.into(), series.into()));
        self
    }

    /// The upper bounds of the histograms' buckets, in seconds and in any order. There is always a
    /// last one with no bound.
    ///
    /// ```
    /// let collector = perfscope::prometheus::Collector::new().buckets([0.01, 0.05, 0.25, 1.0]);
    /// ```
    #[must_use]
    pub fn buckets(mut self, seconds: impl IntoIterator<Item = f64>) -> Collector {
        let mut bounds: Vec<f64> = seconds.into_iter().filter(|it| it.is_finite()).collect();
        bounds.sort_by(f64::total_cmp);
        bounds.dedup();
        self.choice.bucket_seconds = bounds;
        self
    }
}

impl prometheus_client::collector::Collector for Collector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        // Locked first, so that simultaneous scrapes see their snapshots in order.
        let mut exported = self.exported.lock();
        series::encode(
            &crate::snapshot(),
            &self.choice,
            &mut exported,
            &mut encoder,
        )
    }
}
