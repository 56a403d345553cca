//! The spread between repeated runs, as the table and Markdown show it.

use std::collections::BTreeSet;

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
    let mut seen = BTreeSet::new();
    let mut regions: Vec<Row> = Vec::new();
    for row in rows
        .iter()
        .filter(|row| seen.insert((row.scope, &row.path)))
    {
        regions.push(Row::empty(row.path.clone(), row.scope, Place::Global, 0));
    }
    regions
}

/// For calls, wall time and each of `events`.
pub(super) fn columns<'a>(
    profile: &Profile,
    regions: &[Row],
    events: &[(usize, &'a EventInfo)],
) -> Vec<SpreadColumn<'a>> {
    let column = |title: &'a str, figure: Figure, format: &dyn Fn(f64) -> String| {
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
    };
    let mut columns: Vec<SpreadColumn> = Vec::from([column("calls", Figure::Calls, &units::count)]);
    if !profile.is_simulated() {
        columns.push(column("wall time", Figure::Wall, &units::duration));
    }
    for (_, event) in events {
        let format = |mean: f64| units::quantity(event, mean);
        columns.push(column(&event.key, Figure::Event(&event.key), &format));
    }
    columns
}
