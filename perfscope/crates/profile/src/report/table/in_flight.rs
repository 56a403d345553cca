//! The oldest of the calls that were open.

use super::grid::{Block, Cell, Column, LineLabel, TextPage};
use crate::profile::{CallInFlight, Profile};
use crate::report::text::{printable, shorten};
use crate::report::units;

/// How many the full table has. The saved profile has all.
const MOST_CALLS: usize = 1000;

const LABEL_COLUMNS: usize = 32;
const THREAD_COLUMNS: usize = 24;

pub(super) fn write(page: &mut TextPage, profile: &Profile, most: Option<usize>) {
    let all: &[CallInFlight] = profile.in_flight().unwrap_or_default();
    let calls: &[CallInFlight] = &all[..all.len().min(most.unwrap_or(MOST_CALLS))];
    if calls.is_empty() {
        return;
    }
    let paths = Vec::from_iter(calls.iter().map(|call| LineLabel {
        name: printable(&call.path.join(" > ")).into_owned(),
        ..LineLabel::default()
    }));
    let ages = (calls.iter()).map(|call| Cell::plain(units::duration(call.age_ns as f64)));
    let states = calls.iter().map(|call| Cell::plain(call.state.name()));
    let text = |heading: &str, columns: usize, of: fn(&CallInFlight) -> Option<&str>| {
        let cell = |call| shorten(&printable(of(call).unwrap_or_default()), columns).into_owned();
        (calls.iter().any(|call| of(call).is_some()))
            .then(|| Column::new(heading, calls.iter().map(cell).map(Cell::plain)))
    };
    let columns = [
        Some(Column::new("age", ages)),
        Some(Column::new("state", states)),
        text("label", LABEL_COLUMNS, CallInFlight::label),
        text("thread", THREAD_COLUMNS, CallInFlight::thread),
    ];
    let blocks = (columns.into_iter().flatten()).map(|column| Block::new("", vec![column]));
    let heading: String = match calls.len() == all.len() {
        true => "in flight".to_owned(),
        false => format!("in flight: {} of {}", calls.len(), all.len()),
    };
    page.grid(&heading, &paths, &[blocks.collect()]);
}
