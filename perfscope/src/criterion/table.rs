//! The table that follows criterion's own output: every event for one iteration, and the metrics.

use std::path::Path;

use perfscope_profile::profile::{EventInfo, Profile, Row, Scope};
use perfscope_profile::report::table::grid::{Block, Cell, Column, LineLabel, Style, TextPage};
use perfscope_profile::report::text::printable;
use perfscope_profile::report::{Options, units};

use super::choice::ANALYSED;

pub(super) fn render(profile: &Profile, files: &Path, options: &Options) -> String {
    let rows: &[Row] = &profile.rows;
    let mut page = TextPage::new(options);
    let mut title: String = "perfscope: mean of one iteration".to_owned();
    title.extend((rows.iter().any(|row| row.scope == Scope::Process)).then_some(", all threads"));
    title.extend(profile.is_simulated().then_some(", simulated"));
    page.title(&title);
    let label = |row: &Row| LineLabel {
        name: printable(row.name()).into_owned(),
        ..LineLabel::default()
    };
    let labels: Vec<LineLabel> = rows.iter().map(label).collect();
    page.grid("benchmark", &labels, &[counts(profile), metrics(profile)]);

    page.end_line();
    let mut totals = rows.iter().flat_map(|row| row.counts.iter().flatten());
    if totals.any(|count| count.total.is_estimate() && count.total.value().is_some()) {
        page.note(
            "~",
            Style::Caution,
            "scaled: the event shared a counter with others",
        );
    }
    let mut note = |text: &str| page.note("note:", Style::Bold, text);
    for (cause, names) in profile.unavailable_by_cause() {
        note(&format!("no value for {}: {cause}", names.join(", ")));
    }
    let user_only = profile
        .events
        .iter()
        .filter(|event| event.user_only && !is_repeat(event));
    let user_only: Vec<&str> = user_only.map(|event| event.key.as_str()).collect();
    if !user_only.is_empty() {
        note(&format!(
            "counted in user space only: {}",
            user_only.join(", ")
        ));
    }
    if rows.iter().any(|row| row.total(ANALYSED) == Some(0)) {
        note(
            "criterion cannot take a count of 0, and is given a tiny offset; where the count is 0, \
              its outliers and its percentages of change describe only that offset",
        );
    }
    note(&format!("profiles are in {}", files.display()));
    for warning in &profile.warnings {
        page.note("warning:", Style::Caution, warning);
    }
    page.end_line();
    page.finish()
}

/// Metrics may need further copies of an event. The profile keeps them as `name#2`.
fn is_repeat(event: &EventInfo) -> bool {
    event.key.contains('#')
}

fn counts(profile: &Profile) -> Vec<Block> {
    let is_shown =
        |&(index, event): &(usize, &EventInfo)| profile.is_counted(index) && !is_repeat(event);
    let of_event = |(index, event): (usize, &EventInfo)| {
        let cell = |row: &Row| {
            let tally = row.count(index)?.total;
            let mark: &str = if tally.is_estimate() { "~" } else { "" };
            let mean: String = units::quantity(event, tally.value()? as f64 / row.calls as f64);
            Some(Cell::plain(format!("{mark}{mean}")))
        };
        block(&event.key, profile.rows.iter().map(cell))
    };
    let wall_time = |row: &Row| {
        Some(Cell::plain(units::duration(
            row.wall()?.total as f64 / row.calls as f64,
        )))
    };
    (profile.events.iter().enumerate())
        .filter(is_shown)
        .map(of_event)
        .chain(
            (!profile.is_simulated())
                .then(|| block("wall time", profile.rows.iter().map(wall_time))),
        )
        .collect()
}

fn metrics(profile: &Profile) -> Vec<Block> {
    let values: Vec<_> = profile
        .rows
        .iter()
        .map(|row| profile.metric_values(row))
        .collect();
    let mut blocks: Vec<Block> = Vec::new();
    for (index, metric) in profile.metrics.shown().iter().enumerate() {
        let column = || {
            values
                .iter()
                .map(|row| Some(row.get(index)?.as_ref()?.value))
        };
        if column().any(|value| value.is_some()) {
            let heading: String = match metric.unit.as_str() {
                "" => metric.name.clone(),
                unit => format!("{} ({unit})", metric.name),
            };
            blocks.push(block(
                &heading,
                column().map(|value| Some(Cell::plain(units::number(value?)))),
            ));
        }
    }
    blocks
}

fn block(heading: &str, cells: impl Iterator<Item = Option<Cell>>) -> Block {
    let cells = cells.map(|cell| cell.unwrap_or_else(Cell::missing));
    Block::new("", vec![Column::new(heading, cells)])
}
