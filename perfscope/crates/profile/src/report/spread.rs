//! The spread between repeated runs, as the table and Markdown show it.

use std::collections::HashSet;

use super::units;
use crate::profile::{EventInfo, Figure, Place, Profile, Row, Spread};

/// The mean of one figure in each region, and its deviation.
pub(super) struct SpreadColumn<'a> {
    pub(super) title: &'a str,
    pub(super) cells: Vec<Option<[String; 2]>>,
}

/// Each region of `rows` once, as a row with no group and no figures. None without repeated runs.
pub(super) fn regions(profile: &Profile, rows: &[&Row]) -> Vec<Row> {
    if profile.runs.len() < 2 {
        return Vec::new();
    }
    let mut seen = HashSet::new();
    rows.iter()
        .filter(|row| seen.insert((row.scope, &row.path)))
        .map(|row| Row::empty(row.path.clone(), row.scope, Place::Global, 0))
        .collect()
}

/// For calls, wall time and each of `events`.
pub(super) fn columns<'a>(
    profile: &Profile,
    regions: &[Row],
    events: &[(usize, &'a EventInfo)],
) -> Vec<SpreadColumn<'a>> {
    let mut columns: Vec<SpreadColumn> = vec![column(
        profile,
        regions,
        "calls",
        Figure::Calls,
        units::count,
    )];
    if !profile.is_simulated() {
        columns.push(column(
            profile,
            regions,
            "wall time",
            Figure::Wall,
            units::duration,
        ));
    }
    columns.extend(events.iter().map(|(_, event)| {
        let format = |mean: f64| units::quantity(event, mean);
        column(
            profile,
            regions,
            &event.key,
            Figure::Event(&event.key),
            format,
        )
    }));
    columns
}

fn column<'a>(
    profile: &Profile,
    regions: &[Row],
    title: &'a str,
    figure: Figure,
    format: impl Fn(f64) -> String,
) -> SpreadColumn<'a> {
    let cell = |spread: Spread| {
        [
            format(spread.mean),
            format!("±{}%", units::number(spread.percent())),
        ]
    };
    let cells = regions
        .iter()
        .map(|row| profile.spread(row, figure).map(cell));
    SpreadColumn {
        title,
        cells: cells.collect(),
    }
}
