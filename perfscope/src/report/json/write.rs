//! Writes a profile with one row on each line, so that `grep` and `diff` work on it.

use std::borrow::Cow;

use serde::Serialize;

use super::FORMAT;
use super::saved::{SavedCallTime, SavedCount, SavedRow, SavedTallies, Text};
use crate::profile::{Profile, Row};

pub(crate) fn render(profile: &Profile) -> String {
    let mut out = format!("{{\n\"format\": {FORMAT},\n").into_bytes();
    field(&mut out, "aggregate", &profile.aggregate.name());
    field(&mut out, "host", &profile.host);
    field(&mut out, "topology", &profile.topology);
    field(&mut out, "events", &profile.events);
    field(&mut out, "metric_definitions", &profile.metrics);
    field(&mut out, "overhead", &profile.overhead);
    field(&mut out, "unavailable", &profile.unavailable);
    field(&mut out, "warnings", &profile.warnings);
    if !profile.runs.is_empty() {
        field(&mut out, "runs", &profile.runs);
    }
    if let Some(samples) = &profile.samples {
        field(&mut out, "samples", samples);
    }
    out.extend_from_slice(b"\"rows\": [");
    for (index, row) in profile.rows.iter().enumerate() {
        out.extend_from_slice(if index == 0 { b"\n" } else { b",\n" });
        value(&mut out, &saved_row(profile, row));
    }
    out.extend_from_slice(b"\n]\n}\n");
    String::from_utf8(out).unwrap_or_default()
}

fn field(out: &mut Vec<u8>, name: &str, content: &impl Serialize) {
    value(out, &name);
    out.extend_from_slice(b": ");
    value(out, content);
    out.extend_from_slice(b",\n");
}

fn value(out: &mut Vec<u8>, content: &impl Serialize) {
    // Writing to memory fails only for a map whose keys are not strings, and there is none.
    let _ = serde_json::to_writer(out, content);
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
        is_stopped: row.is_stopped,
    }
}
