//! The spread between repeated runs, as the table and Markdown show it.

use std::collections::{HashMap, HashSet};

use super::{estimates, units};
use crate::profile::{EventInfo, Figure, Place, Profile, Row, Spread, error_of_sum};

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
    let error_of = |row: &Row| match figure {
        Figure::Calls => 0,
        Figure::Wall => row.estimated.wall_error_ns.total,
        Figure::Event(key) => profile
            .event_index(key)
            .map_or(0, |it| row.count_error(it).total),
    };
    let mut errors_of_sums = HashMap::new();
    for row in profile.rows.iter().filter(|row| row.is_estimated()) {
        let sum: &mut u64 = errors_of_sums.entry((row.scope, &row.path)).or_default();
        *sum = error_of_sum(*sum, error_of(row));
    }
    let cell = |row: &Row, spread: Spread| {
        let of_sum: u64 = errors_of_sums
            .get(&(row.scope, &row.path))
            .map_or(0, |&it| it);
        let error: f64 = of_sum as f64 / profile.runs.len() as f64;
        [
            estimates::marked(spread.mean, error, &format),
            format!("±{}%", units::number(spread.percent())),
        ]
    };
    let cells = regions
        .iter()
        .map(|row| Some(cell(row, profile.spread(row, figure)?)));
    SpreadColumn {
        title,
        cells: cells.collect(),
    }
}
