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
//! | Series | Type | Meaning |
//! |---|---|---|
//! | `perfscope_calls_total` | counter | Calls of the region |
//! | `perfscope_items_total` | counter | Items that it declared |
//! | `perfscope_wall_seconds_total`, `perfscope_self_wall_seconds_total` | counter | Wall time with and without nested regions |
//! | `perfscope_events_total`, `perfscope_self_events_total` | counter | Each `event`, likewise. What was not counted has no series |
//! | `perfscope_call_duration_seconds` | histogram | The time of one call |
//! | `perfscope_open_calls` | gauge | Calls that have not ended |
//! | `perfscope_estimated` | gauge | 1 for each region with figures that are estimates, to keep within the budget |
//! | `perfscope_event_coverage_ratio` | gauge | Below 1, the event's count is an estimate |
//! | `perfscope_event_unavailable` | gauge | 1 for each `event` that is not counted, with the `reason` |

mod labels;
mod monotonic;
mod series;
#[cfg(test)]
mod tests;

use std::fmt;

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
}

impl prometheus_client::collector::Collector for Collector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        // Locked first, so that simultaneous scrapes see their snapshots in order.
        let mut exported = self.exported.lock();
        series::encode(&crate::snapshot(), &mut exported, &mut encoder)
    }
}
