//! Where each region's time went: as a bar beside the tree, and in figures below it.

use perfscope_events::event::wait;

use super::Shown;
use super::grid::{Block, Cell, Column, Style, TextPage};
use super::labels::ShortPaths;
use crate::profile::{Profile, Row, TimeSplit};
use crate::report::columns::Section;
use crate::report::{estimates, units};

/// For each of [`TimeSplit::NAMES`].
const SHADES: [&str; 4] = ["█", "▒", "░", "·"];
const BAR_WIDTH: f64 = 10.0;

/// A wait with this share of a region's time stands out.
const NOTABLE_SHARE: f64 = 0.25;

pub(super) fn bar(shares: [f64; 4]) -> String {
    let (mut text, mut drawn, mut sum): (String, usize, f64) = (String::new(), 0, 0.0);
    for (share, shade) in shares.into_iter().zip(SHADES) {
        sum += share;
        let end: usize = (sum * BAR_WIDTH).round() as usize;
        text += &shade.repeat(end - drawn);
        drawn = end;
    }
    text
}

/// What the bars' shades mean, if there are bars.
pub(super) fn legend(profile: &Profile) -> Option<String> {
    let with_bars =
        || (profile.rows.iter()).filter(|row| profile.time_split(row).shares().is_some());
    with_bars().next()?;
    let [running, ready, blocked, suspended] = SHADES;
    let mut text =
        format!("{running} running  {ready} ready, and waiting for a CPU  {blocked} blocked");
    if with_bars().any(|row| row.suspended_ns().is_some()) {
        text += &format!("  {suspended} suspended between polls");
    }
    Some(text)
}

/// A column for each part of the time that any of `splits` has. A large wait is marked.
pub(super) fn columns(splits: &[TimeSplit]) -> Vec<Column> {
    columns_with(splits, |_, _, ns| units::duration(ns))
}

/// `text` writes a time, given its line and its part.
fn columns_with(splits: &[TimeSplit], text: impl Fn(usize, usize, f64) -> String) -> Vec<Column> {
    let column = |(part, name): (usize, &str)| {
        let cell = |(line, split): (usize, &TimeSplit)| {
            let whole: f64 = split.0.iter().flatten().map(|&ns| ns as f64).sum();
            split.0[part].map_or_else(Cell::missing, |ns| {
                let is_running: bool = part == 0 && ns > 0;
                let style: Style = if is_running {
                    Style::Plain
                } else {
                    style_of_wait(ns, whole)
                };
                Cell::new(text(line, part, ns as f64), style)
            })
        };
        (splits.iter().any(|split| split.0[part].is_some()))
            .then(|| Column::new(name, splits.iter().enumerate().map(cell)))
    };
    TimeSplit::NAMES
        .into_iter()
        .enumerate()
        .filter_map(column)
        .collect()
}

/// The part of the suspended time in which futures had been woken, and waited for their executor.
fn queued(profile: &Profile, rows: &[&Row]) -> Option<Column> {
    let event: usize = profile.event_index(wait::EXECUTOR_QUEUE_TIME)?;
    let queued_ns = |row: &Row| row.total(event).filter(|_| row.is_async);
    let cell = |row: &&Row| {
        let Some(ns) = queued_ns(row) else {
            return Cell::missing();
        };
        let whole: u64 = row
            .wall_ns
            .total
            .saturating_add(row.suspended_ns().unwrap_or(0));
        Cell::new(units::duration(ns as f64), style_of_wait(ns, whole as f64))
    };
    (rows.iter().any(|row| queued_ns(row).is_some()))
        .then(|| Column::new("(queued)", rows.iter().map(cell)))
}

fn style_of_wait(ns: u64, whole: f64) -> Style {
    match ns {
        0 => Style::Dim,
        _ if ns as f64 >= NOTABLE_SHARE * whole => Style::Caution,
        _ => Style::Plain,
    }
}

/// Writes nothing unless waits were counted, or there are futures.
pub(super) fn write(
    page: &mut TextPage,
    profile: &Profile,
    short_paths: &ShortPaths,
    rows: &[&Row],
    shown: &Shown,
) {
    let has_waits = |row: &&Row| row.polls.is_some() || profile.time_split(row).shares().is_some();
    let rows: Vec<&Row> = rows.iter().copied().filter(has_waits).collect();
    if rows.is_empty() {
        return;
    }
    let splits: Vec<TimeSplit> = rows.iter().map(|row| profile.time_split(row)).collect();
    let mut times: Vec<Column> =
        columns_with(&splits, |line, part, ns| match TimeSplit::NAMES[part] {
            "suspended" if rows[line].has_estimated_durations() => {
                format!("~{}", units::duration(ns))
            }
            _ => estimates::marked(
                ns,
                profile.time_split_errors(rows[line])[part] as f64,
                units::duration,
            ),
        });
    times.extend(queued(profile, &rows));
    let mut blocks =
        Vec::from_iter((!times.is_empty()).then(|| Block::new("where the time went", times)));
    blocks.extend(shown.section(profile, Section::Waits, &rows));
    page.grid("region", &short_paths.labels(profile, &rows), &[blocks]);
}

#[cfg(test)]
mod tests {
    use super::bar;

    #[test]
    fn a_bar_is_always_of_one_width() {
        assert_eq!(bar([0.25, 0.25, 0.25, 0.25]), "███▒▒░░░··");
        assert_eq!(bar([0.01, 0.0, 0.0, 0.99]), "··········");
        assert_eq!(bar([0.34, 0.33, 0.33, 0.0]), "███▒▒▒▒░░░");
    }
}
