//! The right-hand side of the table: one block of columns for each kind of figure.

use super::grid::{Block, Cell, Column, Style};
use crate::profile::{EventInfo, Profile, Row, Split, Tally};
use crate::report::spread::SpreadColumn;
use crate::report::tree::{ReportNode, ReportTree, shown_weight};
use crate::report::units;

pub(super) fn calls(rows: &[&Row]) -> Block {
    let cells = rows.iter().map(|row| Cell::plain(units::calls(row.calls)));
    Block::new("", Vec::from([Column::new("calls", cells)]))
}

pub(super) fn weight(
    profile: &Profile,
    rows: &[&Row],
    trees: &[ReportTree],
    self_sums: &[f64],
) -> Block {
    let (title, format) = units::of_weight(profile);
    let column = |heading, pick: fn(Split<u64>) -> u64| {
        let cells = rows.iter().map(|row| {
            shown_weight(profile, row).map_or_else(Cell::missing, |weight| {
                figure(row, pick(weight), false, format)
            })
        });
        Column::new(heading, cells)
    };
    Block::new(
        title,
        Vec::from([
            column("total", |weight| weight.total),
            column("self", |weight| weight.own),
            self_share(profile, trees, self_sums),
        ]),
    )
}

pub(super) fn self_sum(profile: &Profile, tree: &ReportTree) -> f64 {
    let is_part = |node: &&ReportNode| !profile.is_flat || node.depth == 0;
    let weights = tree
        .nodes
        .iter()
        .filter(is_part)
        .filter_map(|node| profile.weight(node.row));
    weights.map(|weight| weight.own as f64).sum()
}

/// Each row's part of its tree's self time, which includes that of rows that are not shown.
fn self_share(profile: &Profile, trees: &[ReportTree], self_sums: &[f64]) -> Column {
    let cells = trees.iter().zip(self_sums).flat_map(|(tree, &whole)| {
        tree.nodes
            .iter()
            .map(move |node| match shown_weight(profile, node.row) {
                Some(weight) if whole > 0.0 => share_cell(weight.own as f64 / whole),
                _ => Cell::plain(""),
            })
    });
    Column::new("self share", cells)
}

pub(super) fn share_cell(share: f64) -> Cell {
    let style = if share < 0.05 {
        Style::Dim
    } else {
        Style::Accent
    };
    Cell::new(
        format!("{:>4} {:<5}", units::percent(share), bar(share)),
        style,
    )
}

/// Up to five characters, in eighths.
fn bar(share: f64) -> String {
    const PARTS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (share * 40.0).round() as usize;
    "█".repeat(eighths / 8) + PARTS.get(eighths % 8).unwrap_or(&"")
}

/// One block for each event. Each row is visited once, since a large profile's rows do not stay in
/// the cache from one column to the next.
pub(super) fn events(rows: &[&Row], events: &[(usize, &EventInfo)], has_self: bool) -> Vec<Block> {
    let start = |_| (Column::empty("total"), Column::empty("self"), Vec::new());
    let mut parts = Vec::from_iter(events.iter().map(start));
    for row in rows {
        for (&(index, event), (totals, owns, coverages)) in events.iter().zip(&mut parts) {
            let cell = |value: Option<u64>, tally: Option<&Tally>| match value.zip(tally) {
                Some((value, tally)) => figure(row, value, tally.is_estimate(), |v| {
                    units::quantity(event, v)
                }),
                None => Cell::missing(),
            };
            let count = row.count(index);
            totals.push(cell(row.total(index), count.map(|count| &count.total)));
            owns.push(cell(row.own(index), count.map(|count| &count.own)));
            coverages.push(count.map(|count| count.total.coverage()));
        }
    }
    let blocks = events
        .iter()
        .zip(parts)
        .map(|((_, event), (totals, owns, coverages))| {
            let mut columns = Vec::from([totals]);
            columns.extend(has_self.then_some(owns));
            if coverages.iter().flatten().any(|&coverage| coverage < 1.0) {
                let cell = |coverage| Cell::new(units::percent(coverage), Style::Dim);
                let cells = (coverages.into_iter()).map(|it| it.map_or_else(Cell::missing, cell));
                columns.push(Column::new("ran", cells));
            }
            Block::new(title(event), columns)
        });
    blocks.collect()
}

fn title(event: &EventInfo) -> &str {
    if event.key == super::CPU_TIME {
        "CPU time"
    } else {
        &event.key
    }
}

fn figure(row: &Row, value: u64, is_estimate: bool, format: impl Fn(f64) -> String) -> Cell {
    let mut text = format(value as f64);
    if is_estimate {
        text.insert(0, '~');
    }
    if row.open > 0 {
        text.insert(0, '≥');
    }
    Cell::new(text, if value == 0 { Style::Dim } else { Style::Plain })
}

/// The blocks of the chosen metrics, and what the notes must say about them.
#[derive(Default)]
pub(super) struct MetricBlocks<'a> {
    pub(super) blocks: Vec<Block>,
    pub(super) past_threshold: Vec<&'a str>,
    pub(super) without_values: Vec<&'a str>,
}

pub(super) fn metrics<'a>(
    profile: &'a Profile,
    rows: &[&Row],
    chosen: &[usize],
) -> MetricBlocks<'a> {
    let mut result = MetricBlocks::default();
    if chosen.is_empty() || rows.is_empty() {
        return result;
    }
    let values: Vec<_> = rows.iter().map(|row| profile.metric_values(row)).collect();
    for &index in chosen {
        let Some(metric) = profile.metrics.shown().get(index) else {
            continue;
        };
        let values = || values.iter().map(|row| row.get(index)?.as_ref());
        if values().all(|value| value.is_none()) {
            result.without_values.push(&metric.name);
            continue;
        }
        if values()
            .flatten()
            .any(|value| value.past_threshold == Some(true))
        {
            result.past_threshold.push(&metric.name);
        }
        let cells = values().zip(rows).map(|(value, row)| {
            let Some(value) = value else {
                return Cell::missing();
            };
            let mark: &str = if profile.is_estimated_metric(row, index) {
                "~"
            } else {
                ""
            };
            let text: String = format!("{mark}{}", units::number(value.value));
            match value.past_threshold {
                Some(true) => Cell::new(format!("! {text}"), Style::Alert),
                _ if value.value == 0.0 => Cell::new(text, Style::Dim),
                _ => Cell::plain(text),
            }
        });
        result.blocks.push(Block::new(
            &metric.name,
            Vec::from([Column::new(&metric.unit, cells)]),
        ));
    }
    result
}

/// A single call's time is its wall time, unless it is a future's.
pub(super) fn has_telling_call_times(row: &Row) -> bool {
    row.call_time.calls() > u64::from(!row.is_async)
}

pub(super) fn call_time(rows: &[&Row]) -> Block {
    let quantiles = |row: &&Row| [0.0, 0.5, 0.99, 0.999, 1.0].map(|it| row.call_time.quantile(it));
    let times: Vec<[Option<u64>; 5]> = rows.iter().map(quantiles).collect();
    let headings = ["min", "p50", "p99", "p99.9", "max"]
        .into_iter()
        .enumerate();
    let columns = headings.map(|(index, heading)| {
        let cell = |ns| Cell::plain(units::duration(ns as f64));
        let cells = times
            .iter()
            .map(|it| it[index].map_or_else(Cell::missing, cell));
        Column::new(heading, cells)
    });
    Block::new("time of one call", columns.collect())
}

pub(super) fn spread(column: SpreadColumn) -> Block {
    let part = |heading: &str, part: usize| -> Column {
        let cell = |texts: &[String; 2]| Cell::plain(texts[part].clone());
        let cells = column
            .cells
            .iter()
            .map(|it| it.as_ref().map_or_else(Cell::missing, cell));
        Column::new(heading, cells)
    };
    Block::new(
        column.title,
        Vec::from([part("mean", 0), part("spread", 1)]),
    )
}

/// For rows that have items.
pub(super) fn per_item(rows: &[&Row], events: &[(usize, &EventInfo)]) -> Vec<Block> {
    let block = |title, heading, cell: &dyn Fn(&Row, f64) -> Option<String>| {
        let cells = rows.iter().map(|row| {
            let items = row.items.filter(|&items| items > 0);
            items
                .and_then(|items| cell(row, items as f64))
                .map_or_else(Cell::missing, Cell::plain)
        });
        Block::new(title, Vec::from([Column::new(heading, cells)]))
    };
    let items = rows
        .iter()
        .map(|row| Cell::plain(units::count(row.items.unwrap_or(0) as f64)));
    let mut blocks = Vec::from([Block::new("", Vec::from([Column::new("items", items)]))]);
    if rows.iter().any(|row| !row.is_simulated) {
        blocks.push(block("wall time", "per item", &|row, items| {
            Some(units::duration(row.wall()?.total as f64 / items))
        }));
    }
    // An event that never happened in these rows would be a column of zeros.
    let happened = |index| {
        rows.iter()
            .any(|row| row.total(index).is_some_and(|count| count > 0))
    };
    blocks.extend(
        events
            .iter()
            .filter(|&&(index, _)| happened(index))
            .map(|&(index, event)| {
                block(title(event), "per item", &|row, items| {
                    let mark = if row.count(index)?.total.is_estimate() {
                        "~"
                    } else {
                        ""
                    };
                    Some(format!(
                        "{mark}{}",
                        units::quantity(event, row.total(index)? as f64 / items)
                    ))
                })
            }),
    );
    blocks
}
