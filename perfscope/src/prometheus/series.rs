//! A profile as Prometheus series. Metrics are left out, since ratios cannot be summed or rated.

use std::fmt;

use perfscope_profile::profile::{EventInfo, Histogram, Place, Profile, Row};
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

use super::labels::{self, Labels};
use super::monotonic::HighWater;

const NS_PER_SECOND: f64 = 1e9;

/// The same in every process, so that histograms can be summed.
const BUCKET_SECONDS: [f64; 23] = [
    1e-6,
    2.5e-6,
    5e-6,
    1e-5,
    2.5e-5,
    5e-5,
    1e-4,
    2.5e-4,
    5e-4,
    1e-3,
    2.5e-3,
    5e-3,
    0.01,
    0.025,
    0.05,
    0.1,
    0.25,
    0.5,
    1.0,
    2.5,
    5.0,
    10.0,
    f64::INFINITY,
];

/// Series of one name, for each `Subject` that has a value.
struct Family<Subject> {
    name: &'static str,
    help: &'static str,
    kind: MetricType,
    value: fn(&Subject) -> Option<f64>,
}

/// One event in one row.
struct RowEvent<'a> {
    row: &'a Row,
    index: usize,
    event: &'a EventInfo,
}

impl RowEvent<'_> {
    fn in_base_unit(&self, count: u64) -> f64 {
        let value = count as f64 * self.event.scale;
        if self.event.unit == "ns" {
            value / NS_PER_SECOND
        } else {
            value
        }
    }
}

/// The open call of a future or a span may yet move to the group in which it ends, and a counter must
/// not fall.
fn settled_calls(row: &Row) -> u64 {
    let is_span: bool = row.cancelled_calls.is_none();
    match row.place != Place::Global && (row.is_async || is_span) {
        true => row.calls.saturating_sub(row.open),
        false => row.calls,
    }
}

fn row_families<'a>() -> [Family<&'a Row>; 11] {
    [
        Family {
            name: "perfscope_calls",
            help: "Calls of the region.",
            kind: MetricType::Counter,
            value: |row| Some(settled_calls(row) as f64),
        },
        Family {
            name: "perfscope_cancelled_calls",
            help: "Calls whose future was dropped before it was ready.",
            kind: MetricType::Counter,
            value: |row| Some(row.cancelled_futures()? as f64),
        },
        Family {
            name: "perfscope_items",
            help: "Items that the region declared.",
            kind: MetricType::Counter,
            value: |row| Some(row.items? as f64),
        },
        Family {
            name: "perfscope_wall_seconds",
            help: "Wall time in the region and those nested in it.",
            kind: MetricType::Counter,
            value: |row| Some(row.wall()?.total as f64 / NS_PER_SECOND),
        },
        Family {
            name: "perfscope_self_wall_seconds",
            help: "Wall time in the region alone.",
            kind: MetricType::Counter,
            value: |row| Some(row.wall()?.own as f64 / NS_PER_SECOND),
        },
        Family {
            name: "perfscope_polls",
            help: "Polls of the future, or entries of the span after its first.",
            kind: MetricType::Counter,
            value: |row| Some(row.polls?.count as f64),
        },
        Family {
            name: "perfscope_longest_poll_seconds",
            help: "The longest of those so far.",
            kind: MetricType::Gauge,
            value: |row| Some(row.polls?.longest_ns? as f64 / NS_PER_SECOND),
        },
        Family {
            name: "perfscope_suspended_seconds",
            help: "Time between the polls.",
            kind: MetricType::Counter,
            value: |row| {
                row.wall()
                    .and(row.polls)
                    .map(|it| it.suspended_ns as f64 / NS_PER_SECOND)
            },
        },
        Family {
            name: "perfscope_open_calls",
            help: "Calls of the region that have not ended.",
            kind: MetricType::Gauge,
            value: |row| Some(row.open as f64),
        },
        Family {
            name: "perfscope_estimated",
            help: "A region with figures that are estimates, to keep within the budget.",
            kind: MetricType::Gauge,
            value: |row| row.is_estimated().then_some(1.0),
        },
        Family {
            name: "perfscope_simulated",
            help: "A region whose counts are the simulator's, and which has no times.",
            kind: MetricType::Gauge,
            value: |row| row.is_simulated.then_some(1.0),
        },
    ]
}

fn event_families<'a>() -> [Family<RowEvent<'a>>; 3] {
    [
        Family {
            name: "perfscope_events",
            help: "Events in the region and those nested in it.",
            kind: MetricType::Counter,
            value: |at| Some(at.in_base_unit(at.row.total(at.index)?)),
        },
        Family {
            name: "perfscope_self_events",
            help: "Events in the region alone.",
            kind: MetricType::Counter,
            value: |at| Some(at.in_base_unit(at.row.own(at.index)?)),
        },
        Family {
            name: "perfscope_event_coverage_ratio",
            help: "Share of the time for which the event had a counter.",
            kind: MetricType::Gauge,
            value: |at| Some(at.row.count(at.index)?.total.coverage()),
        },
    ]
}

pub(super) fn encode(
    profile: &Profile,
    exported: &mut HighWater,
    encoder: &mut DescriptorEncoder,
) -> fmt::Result {
    let rows: Vec<(Labels, &Row)> = profile
        .rows
        .iter()
        .map(|row| (labels::of_row(row), row))
        .collect();
    let mut events = Vec::new();
    for &(ref row_labels, row) in &rows {
        for (index, event) in profile.events.iter().enumerate() {
            events.push((
                labels::with_event(row_labels, event),
                RowEvent { row, index, event },
            ));
        }
    }

    exported.observe_calls(
        rows.iter()
            .map(|(labels, row)| (labels.clone(), settled_calls(row)))
            .collect(),
    );
    for family in row_families() {
        family.encode(&rows, exported, encoder)?;
    }
    for family in event_families() {
        family.encode(&events, exported, encoder)?;
    }
    encode_call_times(&rows, exported, encoder)?;
    encode_unavailable(profile, encoder)
}

impl<Subject> Family<Subject> {
    fn encode(
        &self,
        subjects: &[(Labels, Subject)],
        exported: &mut HighWater,
        encoder: &mut DescriptorEncoder,
    ) -> fmt::Result {
        let mut family = encoder.encode_descriptor(self.name, self.help, None, self.kind)?;
        for (labels, subject) in subjects {
            let Some(value) = (self.value)(subject) else {
                continue;
            };
            let mut series = family.encode_family(labels)?;
            if matches!(self.kind, MetricType::Counter) {
                let value = exported.raise(self.name, labels, value);
                series.encode_counter::<NoLabelSet, f64, f64>(&value, None)?;
            } else {
                series.encode_gauge(&value)?;
            }
        }
        Ok(())
    }
}

fn encode_call_times(
    rows: &[(Labels, &Row)],
    exported: &mut HighWater,
    encoder: &mut DescriptorEncoder,
) -> fmt::Result {
    let (name, help) = (
        "perfscope_call_duration_seconds",
        "Time of one call that finished or was cancelled.",
    );
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Histogram)?;
    for (labels, row) in rows.iter().filter(|(_, row)| row.wall().is_some()) {
        let (sum, mut buckets) = rebucket(&row.call_time);
        let sum: f64 = exported.raise(name, labels, sum);
        let calls: u64 = exported.raise_buckets(labels, &mut buckets);
        let mut series = family.encode_family(labels)?;
        series.encode_histogram::<NoLabelSet>(sum, calls, &buckets, None)?;
    }
    Ok(())
}

/// The sum in seconds, and the calls in each bucket. Wall time would not do as the sum: it includes
/// open calls, and leaves out the time that a future waits.
fn rebucket(times: &Histogram) -> (f64, [(f64, u64); BUCKET_SECONDS.len()]) {
    let mut buckets = BUCKET_SECONDS.map(|bound| (bound, 0u64));
    let mut sum = 0.0;
    for (range, calls) in times.buckets() {
        let seconds = range.start().midpoint(*range.end()) as f64 / NS_PER_SECOND;
        sum += seconds * calls as f64;
        if let Some((_, count)) = buckets.iter_mut().find(|(bound, _)| seconds <= *bound) {
            *count = count.saturating_add(calls);
        }
    }
    (sum, buckets)
}

fn encode_unavailable(profile: &Profile, encoder: &mut DescriptorEncoder) -> fmt::Result {
    let (name, help) = (
        "perfscope_event_unavailable",
        "An event that was asked for but is not counted.",
    );
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
    for event in profile.events() {
        if let Some(reason) = profile.unavailable(event) {
            let labels = [
                ("event", labels::value(event)),
                ("reason", labels::value(reason)),
            ];
            family.encode_family(&labels)?.encode_gauge(&1.0)?;
        }
    }
    Ok(())
}
