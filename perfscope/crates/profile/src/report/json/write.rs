//! Writes a profile with one row on each line, so that `grep` and `diff` work on it.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;

use super::FORMAT;
use super::saved::{
    SavedCallTime, SavedCount, SavedEstimates, SavedRow, SavedSlowCall, SavedTallies, Text,
};
use crate::profile::{Profile, Row, SlowCall};
use crate::report::text::{collect_text, to_json};

pub fn render(profile: &Profile) -> String {
    collect_text(|out| write(profile, out))
}

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(b"{\n")?;
    field(out, "format", &FORMAT)?;
    field(out, "aggregate", &profile.aggregate.name())?;
    field(out, "host", &profile.host)?;
    if let Some(period) = &profile.period {
        field(out, "period", period)?;
    }
    if profile.is_part {
        field(out, "part", &true)?;
    }
    field(out, "topology", &profile.topology)?;
    field(out, "events", &profile.events)?;
    field(out, "metric_definitions", &profile.metrics)?;
    field(out, "overhead", &profile.overhead)?;
    field(out, "unavailable", &profile.unavailable)?;
    field(out, "warnings", &profile.warnings)?;
    if profile.is_flat {
        field(out, "flat", &true)?;
    }
    if !profile.runs.is_empty() {
        field(out, "runs", &profile.runs)?;
    }
    if let Some(process_cpu) = &profile.process_cpu {
        field(out, "process_cpu", process_cpu)?;
    }
    if profile.slowest_limit > 0 {
        field(out, "slowest_limit", &profile.slowest_limit)?;
    }
    if let Some(calls) = &profile.in_flight {
        field(out, "in_flight", calls)?;
    }
    if !profile.timelines.is_empty() {
        field(out, "timelines", &profile.timelines)?;
    }
    if let Some(samples) = &profile.samples {
        field(out, "samples", samples)?;
    }
    if !profile.heap.is_empty() {
        field(out, "heap", &profile.heap)?;
    }
    if !profile.counted_functions.is_empty() {
        field(out, "functions", &profile.counted_functions)?;
    }
    out.write_all(b"\"rows\": [")?;
    for (index, row) in profile.rows.iter().enumerate() {
        out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
        out.write_all(to_json(&saved_row(profile, row)).as_bytes())?;
    }
    out.write_all(b"\n]\n}\n")
}

fn field(out: &mut dyn Write, name: &str, content: &impl Serialize) -> io::Result<()> {
    write!(out, "\"{name}\": ")?;
    serde_json::to_writer(&mut *out, content)?;
    out.write_all(b",\n")
}

fn saved_row<'a>(profile: &'a Profile, row: &'a Row) -> SavedRow<'a> {
    let counts = || {
        profile
            .events
            .iter()
            .enumerate()
            .map(|(index, event)| (event.key.as_str(), row.count(index)))
    };
    let metrics = profile
        .metric_values(row)
        .into_iter()
        .map(|metric| Some(metric?.value));
    SavedRow {
        path: row.path.iter().map(|name| Text::from(&**name)).collect(),
        group: row.place.label().map(|label| Text(Cow::Owned(label))),
        scope: row.scope,
        calls: row.calls,
        open: row.open,
        cancelled_calls: row.cancelled_futures(),
        items: row.items,
        wall_ns: row.wall(),
        counts: counts()
            .map(|(key, count)| (key, count.and_then(SavedCount::new)))
            .collect(),
        metrics: profile.metrics().zip(metrics).collect(),
        uncounted: counts()
            .filter_map(|(key, count)| {
                count
                    .filter(|count| count.total.value().is_none())
                    .map(|count| (key, SavedTallies::new(count)))
            })
            .collect(),
        call_ns: SavedCallTime::new(&row.call_time),
        untimed_calls: Some(row.untimed_calls).filter(|&calls| calls > 0 || row.is_async),
        is_async: row.is_async,
        is_split: row.is_split,
        polls: row.polls.map(|polls| polls.count),
        longest_poll_ns: row.polls.and_then(|polls| polls.longest_ns),
        suspended_ns: row.wall().and(row.polls).map(|polls| polls.suspended_ns),
        lifetime_ns: row.polls.map_or(0, |polls| polls.lifetime_ns),
        slowest: row
            .slowest
            .iter()
            .map(|call| saved_call(profile, call))
            .collect(),
        estimated: row.is_estimated().then(|| {
            let errors = profile
                .events()
                .enumerate()
                .map(|(event, key)| (key, row.count_error(event)));
            SavedEstimates::new(row.estimated, errors)
        }),
        nested_edges_ns: if profile.is_flat {
            row.nested_edges_ns
        } else {
            0
        },
        is_stopped: row.is_stopped,
    }
}

fn saved_call<'a>(profile: &'a Profile, call: &'a SlowCall) -> SavedSlowCall<'a> {
    SavedSlowCall {
        call_ns: call.call_ns,
        wall_ns: Some(call.wall_ns),
        start_ns: call.start_ns,
        started_us: call.started_us,
        thread: Text::from(&*call.thread),
        label: call.label.as_deref().map(Text::from),
        counts: (profile.events().enumerate())
            .map(|(event, key)| (key, call.count(event)))
            .collect(),
    }
}
