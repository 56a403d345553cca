//! How evenly each region's work was spread over the threads that ran it.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::grid::{Block, Cell, Column, Style, TextPage};
use super::labels::ShortPaths;
use crate::profile::{Place, Profile, Row, Scope};
use crate::report::text::{printable, shorten};
use crate::report::{estimates, units};

/// From here on, a perfect split would take a third less time than the busiest thread does.
const NOTABLE_RATIO: f64 = 1.5;

struct Imbalance<'a> {
    threads: usize,
    least: u64,
    /// The largest among the threads' times.
    error: u64,
    mean: f64,
    most: u64,
    busiest: &'a Row,
}

impl<'a> Imbalance<'a> {
    fn of(times: &[(u64, &'a Row)], error_of: impl Fn(&Row) -> u64) -> Option<Imbalance<'a>> {
        let least = times.iter().map(|&(ns, _)| ns).min()?;
        let &(most, busiest) = times.iter().max_by_key(|&&(ns, _)| ns)?;
        let mean = times.iter().map(|&(ns, _)| ns as f64).sum::<f64>() / times.len() as f64;
        (times.len() > 1 && most > 0).then_some(Imbalance {
            threads: times.len(),
            least,
            error: times.iter().map(|&(_, row)| error_of(row)).max()?,
            mean,
            most,
            busiest,
        })
    }

    fn time(&self, ns: f64) -> Cell {
        Cell::plain(estimates::marked(ns, self.error as f64, units::duration))
    }
}

/// Writes nothing unless rows are by thread, and some region ran on several.
pub(super) fn write(
    page: &mut TextPage,
    profile: &Profile,
    short_paths: &ShortPaths,
    shown: &[&Row],
) {
    // The spread of only some threads would pass for that of all.
    let stopped = profile.rows.iter().filter(|row| row.is_stopped);
    let stopped: HashSet<&[Arc<str>]> = stopped.map(|row| row.path.as_slice()).collect();
    let shown = shown.iter().map(|row| row.path.as_slice());
    let shown: HashSet<&[Arc<str>]> = shown.filter(|path| !stopped.contains(path)).collect();
    let rows = || {
        profile.rows.iter().filter(|row| {
            matches!(row.place, Place::Thread { .. }) && shown.contains(row.path.as_slice())
        })
    };
    // Work that a thread does for another's region has CPU time there, but no wall time.
    let clock = profile
        .event_index(super::CPU_TIME)
        .filter(|&clock| rows().all(|row| row.total(clock).is_some()));
    let mut paths: BTreeMap<(Scope, &[Arc<str>]), Vec<_>> = BTreeMap::new();
    for row in rows().filter(|row| clock.is_some() || row.scope == Scope::Thread) {
        let ns = clock
            .and_then(|clock| row.total(clock))
            .unwrap_or(row.wall_ns.total);
        paths
            .entry((row.scope, &row.path))
            .or_default()
            .push((ns, row));
    }
    let error_of = |row: &Row| {
        clock
            .map_or(row.estimated.wall_error_ns, |it| row.count_error(it))
            .total
    };
    let mut spreads: Vec<Imbalance> = paths
        .values()
        .filter_map(|times| Imbalance::of(times, error_of))
        .collect();
    if spreads.is_empty() {
        return;
    }
    // The most time to be gained comes first.
    spreads.sort_by(|a, b| (b.most as f64 - b.mean).total_cmp(&(a.most as f64 - a.mean)));

    let column =
        |heading, cell: fn(&Imbalance) -> Cell| Column::new(heading, spreads.iter().map(cell));
    let times = vec![
        column("min", |spread| spread.time(spread.least as f64)),
        column("mean", |spread| spread.time(spread.mean)),
        column("max", |spread| spread.time(spread.most as f64)),
    ];
    let ratio = column("max/mean", |spread| {
        let ratio = spread.most as f64 / spread.mean;
        Cell::new(
            if spread.error > 0 { "~" } else { "" }.to_owned() + &units::number(ratio),
            if ratio < NOTABLE_RATIO {
                Style::Plain
            } else {
                Style::Alert
            },
        )
    });
    let busiest = column("busiest", |spread| {
        Cell::plain(shorten(&printable(&spread.busiest.place.to_string()), 24).into_owned())
    });
    let blocks = vec![
        Block::new(
            "",
            vec![column("threads", |spread| {
                Cell::plain(spread.threads.to_string())
            })],
        ),
        Block::new(
            if clock.is_some() {
                "CPU time of a thread"
            } else {
                "wall time of a thread"
            },
            times,
        ),
        Block::new("", vec![ratio, busiest]),
    ];
    let labels: Vec<_> = spreads
        .iter()
        .map(|spread| {
            let mut label = short_paths.label(spread.busiest);
            label.marks = if spread.busiest.scope == Scope::Process {
                " (process)"
            } else {
                ""
            };
            label
        })
        .collect();
    page.grid("thread imbalance", &labels, &[blocks]);
}
