//! A profile as Prometheus series. Metrics are left out, since ratios cannot be summed or rated.

use std::fmt;

use perfscope_events::event::memory;
use perfscope_profile::profile::{CPU_TIME, EventInfo, Histogram, Place, Profile, Row};
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

use super::choice::{Choice, Series};
use super::labels::{self, Labels};
use super::monotonic::HighWater;

const NS_PER_SECOND: f64 = 1e9;

/// Series of one name, for each `Subject` that has a value.
struct Family<Subject> {
    name: &'static str,
    help: &'static str,
    kind: MetricType,
    is_chosen: fn(&Choice, &Subject) -> bool,
    value: fn(&Subject) -> Option<f64>,
}

/// One event in one row.
struct RowEvent<'a> {
    row: &'a Row,
    index: usize,
    event: &'a EventInfo,
}

impl RowEvent<'_> {
    /// Whether the event is memory that is held, which is a gauge and not a counter. It is exported
    /// for every region, since it is counted only on request.
    fn is_held(&self) -> bool {
        !self.event.accumulation.is_sum()
    }

    fn has_total(&self, choice: &Choice) -> bool {
        self.is_held()
            || choice.includes(self.row, Series::Events)
            || self.is_chosen_as_cpu_time(choice)
    }

    fn has_own(&self, choice: &Choice) -> bool {
        choice.includes(self.row, Series::SelfFigures) || self.is_chosen_as_cpu_time(choice)
    }

    fn is_chosen_as_cpu_time(&self, choice: &Choice) -> bool {
        self.event.key == CPU_TIME && choice.includes(self.row, Series::CpuTime)
    }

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
            is_chosen: |choice, row| choice.includes(row, Series::Calls),
            value: |row| Some(settled_calls(row) as f64),
        },
        Family {
            name: "perfscope_cancelled_calls",
            help: "Calls whose future was dropped before it was ready.",
            kind: MetricType::Counter,
            is_chosen: |choice, row| choice.includes(row, Series::Calls),
            value: |row| Some(row.cancelled_futures()? as f64),
        },
        Family {
            name: "perfscope_items",
            help: "Items that the region declared.",
            kind: MetricType::Counter,
            is_chosen: |choice, row| choice.includes(row, Series::Calls),
            value: |row| Some(row.items? as f64),
        },
        Family {
            name: "perfscope_wall_seconds",
            help: "Wall time in the region and those nested in it.",
            kind: MetricType::Counter,
            is_chosen: |choice, row| choice.includes(row, Series::Time),
            value: |row| Some(row.wall()?.total as f64 / NS_PER_SECOND),
        },
        Family {
            name: "perfscope_self_wall_seconds",
            help: "Wall time in the region alone.",
            kind: MetricType::Counter,
            is_chosen: |choice, row| choice.includes(row, Series::SelfFigures),
            value: |row| Some(row.wall()?.own as f64 / NS_PER_SECOND),
        },
        Family {
            name: "perfscope_polls",
            help: "Polls of the future, or entries of the span after its first.",
            kind: MetricType::Counter,
            is_chosen: |choice, row| choice.includes(row, Series::Polls),
            value: |row| Some(row.polls?.count as f64),
        },
        Family {
            name: "perfscope_longest_poll_seconds",
            help: "The longest of those so far.",
            kind: MetricType::Gauge,
            is_chosen: |choice, row| choice.includes(row, Series::Polls),
            value: |row| Some(row.polls?.longest_ns? as f64 / NS_PER_SECOND),
        },
        Family {
            name: "perfscope_suspended_seconds",
            help: "Time between the polls.",
            kind: MetricType::Counter,
            is_chosen: |choice, row| choice.includes(row, Series::Time),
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
            is_chosen: |choice, row| choice.includes(row, Series::OpenCalls),
            value: |row| Some(row.open as f64),
        },
        Family {
            name: "perfscope_estimated",
            help: "A region with figures that are estimates, to keep within the budget.",
            kind: MetricType::Gauge,
            is_chosen: |_, _| true,
            value: |row| row.is_estimated().then_some(1.0),
        },
        Family {
            name: "perfscope_simulated",
            help: "A region whose counts are the simulator's, and which has no times.",
            kind: MetricType::Gauge,
            is_chosen: |_, _| true,
            value: |row| row.is_simulated.then_some(1.0),
        },
    ]
}

fn event_families<'a>() -> [Family<RowEvent<'a>>; 5] {
    [
        Family {
            name: "perfscope_memory_bytes",
            help: "Memory held by the region and those nested in it.",
            kind: MetricType::Gauge,
            is_chosen: |_, at| at.is_held(),
            value: |at| Some(at.row.total(at.index)? as f64),
        },
        Family {
            name: "perfscope_self_memory_bytes",
            help: "Memory held by the region alone.",
            kind: MetricType::Gauge,
            is_chosen: |choice, at| at.is_held() && at.has_own(choice),
            value: |at| Some(at.row.own(at.index)? as f64),
        },
        Family {
            name: "perfscope_events",
            help: "Events in the region and those nested in it.",
            kind: MetricType::Counter,
            is_chosen: |choice, at| !at.is_held() && at.has_total(choice),
            value: |at| Some(at.in_base_unit(at.row.total(at.index)?)),
        },
        Family {
            name: "perfscope_self_events",
            help: "Events in the region alone.",
            kind: MetricType::Counter,
            is_chosen: |choice, at| !at.is_held() && at.has_own(choice),
            value: |at| Some(at.in_base_unit(at.row.own(at.index)?)),
        },
        Family {
            name: "perfscope_event_coverage_ratio",
            help: "Share of the time for which the event had a counter, where that is not all.",
            kind: MetricType::Gauge,
            is_chosen: |_, _| true,
            value: |at| Some(at.row.count(at.index)?.total.coverage()).filter(|&share| share < 1.0),
        },
    ]
}

fn process_families<'a>() -> [Family<&'a Profile>; 3] {
    [
        Family {
            name: "perfscope_process_live_bytes",
            help: "Memory that the whole process has allocated and not freed.",
            kind: MetricType::Gauge,
            is_chosen: |_, _| true,
            value: |profile| {
                let live = profile.heap.iter().find(|it| it.event == memory::LIVE);
                Some(live?.whole().weight as f64)
            },
        },
        Family {
            name: "perfscope_process_cpu_seconds",
            help: "CPU time of the whole process.",
            kind: MetricType::Counter,
            is_chosen: |_, _| true,
            value: |profile| Some(profile.process_cpu?.total_ns as f64 / NS_PER_SECOND),
        },
        Family {
            name: "perfscope_outside_regions_cpu_seconds",
            help: "The part of that which no region has.",
            kind: MetricType::Counter,
            is_chosen: |_, _| true,
            value: |profile| Some(profile.process_cpu?.outside_ns as f64 / NS_PER_SECOND),
        },
    ]
}

pub(super) fn encode(
    profile: &Profile,
    choice: &Choice,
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
            let at = RowEvent { row, index, event };
            if at.has_total(choice) || at.has_own(choice) {
                events.push((labels::with_event(row_labels, event), at));
            }
        }
    }

    exported.observe_calls(
        rows.iter()
            .map(|(labels, row)| (labels.clone(), settled_calls(row)))
            .collect(),
    );
    for family in row_families() {
        family.encode(&rows, choice, exported, encoder)?;
    }
    for family in event_families() {
        family.encode(&events, choice, exported, encoder)?;
    }
    for family in process_families() {
        family.encode(&[(Labels::new(), profile)], choice, exported, encoder)?;
    }
    encode_call_times(&rows, choice, exported, encoder)?;
    encode_unavailable(profile, encoder)
}

impl<Subject> Family<Subject> {
    fn encode(
        &self,
        subjects: &[(Labels, Subject)],
        choice: &Choice,
        exported: &mut HighWater,
        encoder: &mut DescriptorEncoder,
    ) -> fmt::Result {
        let mut family = encoder.encode_descriptor(self.name, self.help, None, self.kind)?;
        for (labels, subject) in subjects {
            let Some(value) = (self.value)(subject).filter(|_| (self.is_chosen)(choice, subject))
            else {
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
    choice: &Choice,
    exported: &mut HighWater,
    encoder: &mut DescriptorEncoder,
) -> fmt::Result {
    let (name, help) = (
        "perfscope_call_duration_seconds",
        "Time of one call that finished or was cancelled.",
    );
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Histogram)?;
    let has_times = |row: &Row| row.wall().is_some() && choice.includes(row, Series::CallTimes);
    for (labels, row) in rows.iter().filter(|(_, row)| has_times(row)) {
        let (sum, mut buckets) = rebucket(&row.call_time, &choice.bucket_seconds);
        let sum: f64 = exported.raise(name, labels, sum);
        let calls: u64 = exported.raise_buckets(labels, &mut buckets);
        let mut series = family.encode_family(labels)?;
        series.encode_histogram::<NoLabelSet>(sum, calls, &buckets, None)?;
    }
    Ok(())
}

/// The sum in seconds, and the calls in each bucket. Wall time would not do as the sum: it includes
/// open calls, and leaves out the time that a future waits.
fn rebucket(times: &Histogram, bounds: &[f64]) -> (f64, Vec<(f64, u64)>) {
    let bounds = bounds.iter().copied().chain([f64::INFINITY]);
    let mut buckets: Vec<(f64, u64)> = bounds.map(|bound| (bound, 0)).collect();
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
