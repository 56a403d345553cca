//! Where a row's time went, and its slowest calls, as `waits.js` reads them.

use serde::Serialize;

use super::columns::{Columns, FrameWeight};
use crate::profile::{Profile, Row, SlowCall, TimeSplit};
use crate::report::columns::{ReportRow, certainty_of_waits};
use crate::report::text::printable;

/// Running, ready, blocked and suspended time.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PageSplit {
    #[serde(skip_serializing_if = "Option::is_none")]
    split: Option<[Option<u64>; 4]>,
    #[serde(skip_serializing_if = "str::is_empty")]
    split_signs: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    split_errors: Option<[u64; 4]>,
}

/// The parts of a page's row that only some profiles have.
#[derive(Default, Serialize)]
pub(super) struct Waits {
    #[serde(flatten)]
    split: PageSplit,
    /// How many, and the longest.
    #[serde(skip_serializing_if = "Option::is_none")]
    polls: Option<(u64, Option<u64>)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    slowest: Vec<PageCall>,
}

#[derive(Serialize)]
struct PageCall {
    ns: u64,
    start: u64,
    thread: String,
    label: Option<String>,
    split: Option<[Option<u64>; 4]>,
    counts: Vec<Option<f64>>,
}

impl Waits {
    pub(super) fn new(source: &ReportRow, columns: &Columns) -> Waits {
        let ReportRow { profile, row, .. } = *source;
        // The sum for a name has the slowest calls of all its rows.
        let mut slowest: Vec<&SlowCall> = row.slowest.iter().collect();
        slowest.sort_by_key(|call| std::cmp::Reverse(call.call_ns));
        slowest.truncate(if row.is_simulated {
            0
        } else {
            profile.slowest_limit
        });

        Waits {
            split: PageSplit::new(source),
            polls: row.polls.map(|polls| (polls.count, polls.longest_ns)),
            slowest: (slowest.iter())
                .map(|call| PageCall::new(profile, row, call, columns))
                .collect(),
        }
    }
}

impl PageSplit {
    pub(super) fn new(source: &ReportRow) -> PageSplit {
        let ReportRow { profile, row, .. } = *source;
        let split: Option<[Option<u64>; 4]> = if_telling(profile.time_split(row));
        PageSplit {
            split,
            split_signs: split.map_or("", |_| certainty_of_waits(source).signs()),
            split_errors: split
                .map(|_| profile.time_split_errors(row))
                .filter(|it| *it != [0; 4]),
        }
    }
}

/// For each of `rows`, which are of one group and sorted, the suspended time of the outermost futures
/// that are nested in it.
pub(super) fn nested_suspended_ns(rows: &[&Row]) -> Vec<u64> {
    let mut nested: Vec<u64> = vec![0; rows.len()];
    let mut futures_above: Vec<usize> = Vec::new();
    for (at, row) in rows.iter().enumerate() {
        let Some(ns) = row.suspended_ns() else {
            continue;
        };
        while (futures_above.pop_if(|it| !row.path.starts_with(&rows[*it].path))).is_some() {}
        if let Some(&above) = futures_above.last() {
            nested[above] = nested[above].saturating_add(ns);
        }
        futures_above.push(at);
    }
    nested
}

/// Running time alone is no split, and has its own column.
fn if_telling(TimeSplit(parts): TimeSplit) -> Option<[Option<u64>; 4]> {
    parts[1..].iter().any(Option::is_some).then_some(parts)
}

impl PageCall {
    fn new(profile: &Profile, row: &Row, call: &SlowCall, columns: &Columns) -> PageCall {
        let split: TimeSplit = profile.time_split_of_call(row, call);
        let count = |measure: &FrameWeight| match *measure {
            FrameWeight::Wall => Some(call.wall_ns as f64),
            FrameWeight::Suspended => Some(split.0[3]? as f64),
            FrameWeight::Event(event) => {
                Some(call.count(event)? as f64 * profile.events.get(event)?.scale)
            }
        };
        PageCall {
            ns: call.call_ns,
            start: call.start_ns,
            thread: printable(&call.thread).into_owned(),
            label: call.label.as_deref().map(|it| printable(it).into_owned()),
            split: if_telling(split),
            counts: columns.measures.iter().map(count).collect(),
        }
    }
}
