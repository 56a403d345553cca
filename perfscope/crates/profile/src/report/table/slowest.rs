//! The slowest calls of each row, with what tells one kind of slowness from another.

use super::grid::{Block, Cell, Column, LineLabel, Style, TextPage};
use super::labels::ShortPaths;
use super::{Shown, waits};
use crate::profile::{EventInfo, Profile, Row, SlowCall, TimeSplit};
use crate::report::text::{printable, shorten};
use crate::report::units;

/// How many of a row's the brief table has.
const BRIEF_CALLS: usize = 2;

const LABEL_COLUMNS: usize = 48;
const THREAD_COLUMNS: usize = 24;

pub(super) fn write(
    page: &mut TextPage,
    profile: &Profile,
    short_paths: &ShortPaths,
    rows: &[&Row],
    shown: &Shown,
) {
    let most: usize = if shown.is_brief {
        BRIEF_CALLS
    } else {
        usize::MAX
    };
    let calls: Vec<(&Row, &SlowCall)> = (rows.iter())
        .flat_map(|&row| row.slowest.iter().take(most).map(move |call| (row, call)))
        .collect();
    if calls.is_empty() {
        return;
    }
    let labels: Vec<LineLabel> =
        short_paths.labels(profile, &Vec::from_iter(calls.iter().map(|it| it.0)));
    let time = |ns: u64| Cell::plain(units::duration(ns as f64));
    let text =
        |text: &str, columns: usize| Cell::plain(shorten(&printable(text), columns).into_owned());

    let splits: Vec<TimeSplit> = (calls.iter())
        .map(|(row, call)| profile.time_split_of_call(row, call))
        .collect();
    let mut times: Vec<Column> = vec![column("time", &calls, |call| time(call.call_ns))];
    times.extend(waits::columns(&splits));
    let mut figures: Vec<Block> = vec![Block::new("", times)];
    // The brief table has room for one: the first in which a call is far from the usual.
    let is_telling = |&&(index, _): &&(usize, &EventInfo)| {
        let stands_out = |&(row, call): &(&Row, &SlowCall)| {
            call.count(index) > row.total(index).map(|total| total / row.calls.max(1) * 2)
        };
        !profile.time_events().contains(&Some(index))
            && (!shown.is_brief || calls.iter().any(stands_out))
    };
    let most_events: usize = if shown.is_brief { 1 } else { usize::MAX };
    for &(index, event) in shown.events.iter().filter(is_telling).take(most_events) {
        let cell = |call: &SlowCall| match call.count(index) {
            None => Cell::missing(),
            Some(0) => Cell::new(units::quantity(event, 0.0), Style::Dim),
            Some(count) => Cell::plain(units::quantity(event, count as f64)),
        };
        figures.push(Block::new("", vec![column(&event.key, &calls, cell)]));
    }

    let has_labels: bool = calls.iter().any(|(_, call)| call.label.is_some());
    let mut identity: Vec<Column> = Vec::new();
    if !(shown.is_brief && has_labels) {
        identity.push(column("began at", &calls, |call| time(call.start_ns)));
        identity.push(column("thread", &calls, |call| {
            text(&call.thread, THREAD_COLUMNS)
        }));
    }
    if has_labels {
        identity.push(column("label", &calls, |call| {
            text(call.label.as_deref().unwrap_or_default(), LABEL_COLUMNS)
        }));
    }
    figures.extend(
        identity
            .into_iter()
            .map(|column| Block::new("", vec![column])),
    );
    page.grid("slowest calls", &labels, &[figures]);
}

fn column(heading: &str, calls: &[(&Row, &SlowCall)], cell: impl Fn(&SlowCall) -> Cell) -> Column {
    Column::new(heading, calls.iter().map(|(_, call)| cell(call)))
}
