//! The right-hand side of the table: the shared columns, drawn as blocks of cells.

use super::grid::{Block, Cell, Column, Style};
use super::waits;
use crate::profile::{CPU_TIME, Profile, Row};
use crate::report::columns::{
    Amount, CellValue, Per, ReportColumn, ReportRow, Section, Subjects, ValueKind,
};
use crate::report::spread::SpreadColumn;
use crate::report::tree::{ReportNode, ReportTree};
use crate::report::units;

/// All that `section` has beside `rows`.
pub(super) fn section(subjects: Subjects, section: Section, rows: &[ReportRow]) -> Vec<Block> {
    blocks(
        &subjects.shown(rows, |spec| spec.sections.contains(&section)),
        rows,
    )
}

/// Each row is visited once, since a large profile's rows do not stay in the cache from one column
/// to the next.
pub(super) fn blocks(columns: &[ReportColumn], rows: &[ReportRow]) -> Vec<Block> {
    let mut drawn: Vec<Column> = columns
        .iter()
        .map(|it| Column::empty(heading(it)))
        .collect();
    for row in rows {
        for (column, drawn) in columns.iter().zip(&mut drawn) {
            drawn.push(cell(column, row));
        }
    }
    let mut drawn = drawn.into_iter();
    let share_a_title = |a: &ReportColumn, b: &ReportColumn| {
        a.subject.index == b.subject.index && title(a) == title(b) && !title(a).is_empty()
    };
    (columns.chunk_by(share_a_title))
        .map(|alike| Block::new(title(&alike[0]), drawn.by_ref().take(alike.len()).collect()))
        .collect()
}

fn title<'a>(column: &'a ReportColumn) -> &'a str {
    match column.heading(column.spec.terminal_title) {
        CPU_TIME if column.spec.per == Per::Event => "CPU time",
        title => title,
    }
}

/// A metric's name is its title, which leaves the heading for its unit.
fn heading<'a>(column: &'a ReportColumn) -> &'a str {
    match column.spec.terminal_heading {
        "" => column.unit(),
        heading => heading,
    }
}

fn cell(column: &ReportColumn, row: &ReportRow) -> Cell {
    let CellValue {
        amount,
        certainty,
        is_past_threshold,
        ..
    } = column.cell(row);
    let kind: ValueKind = column.spec.kind;
    let amount: Amount = match (amount, kind) {
        (None, ValueKind::Share | ValueKind::Parts) => return Cell::plain(""),
        (None, _) => return Cell::missing(),
        (Some(Amount::Real(share)), ValueKind::Share) => {
            return share_cell(certainty.signs(), share);
        }
        (Some(Amount::Parts(shares)), _) => {
            let is_estimate: bool = certainty.is_estimate && row.row.is_estimated();
            return Cell::plain([if is_estimate { "~" } else { "" }, &waits::bar(shares)].concat());
        }
        (Some(amount), _) => amount,
    };
    let mut text: String = column.text(&amount);
    text.insert_str(0, certainty.signs());
    if is_past_threshold {
        return Cell::new(format!("! {text}"), Style::Alert);
    }
    let is_idle: bool =
        (column.spec.is_sum || kind == ValueKind::OfMetric) && amount.number() == Some(0.0);
    match is_idle || kind == ValueKind::Percent {
        true => Cell::new(text, Style::Dim),
        false => Cell::plain(text),
    }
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

/// `sign` is `~` for an estimate, and `<` if `share` is a bound.
pub(super) fn share_cell(sign: &str, share: f64) -> Cell {
    if sign == "<" {
        let percent: f64 = (share * 100.0).ceil().min(100.0);
        return Cell::new(
            format!("{:>4} {:5}", format!("<{percent}%"), ""),
            Style::Dim,
        );
    }
    let mut text: String = units::percent(share);
    if !text.starts_with('<') {
        text.insert_str(0, sign);
    }
    let style = if share < 0.05 {
        Style::Dim
    } else {
        Style::Accent
    };
    Cell::new(format!("{text:>4} {:<5}", bar(share)), style)
}

/// Up to five characters, in eighths.
fn bar(share: f64) -> String {
    const PARTS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (share * 40.0).round() as usize;
    "█".repeat(eighths / 8) + PARTS.get(eighths % 8).unwrap_or(&"")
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
    if rows.is_empty() {
        return result;
    }
    let rows: Vec<ReportRow> = ReportRow::all(profile, rows.iter().copied());
    let mut with_values: Vec<usize> = Vec::new();
    for &index in chosen {
        let Some(metric) = profile.metrics.shown().get(index) else {
            continue;
        };
        let values = || rows.iter().filter_map(|row| row.metric(index));
        match values().next() {
            Some(_) => with_values.push(index),
            None => result.without_values.push(&metric.name),
        }
        if values().any(|value| value.past_threshold == Some(true)) {
            result.past_threshold.push(&metric.name);
        }
    }
    let subjects = Subjects {
        metrics: &with_values,
        ..Subjects::none(profile)
    };
    let columns = subjects.shown(&rows, |spec| {
        spec.per == Per::Metric && spec.sections.contains(&Section::Tree)
    });
    result.blocks = blocks(&columns, &rows);
    result
}

/// A single call's time is its wall time, unless it is a future's.
pub(super) fn has_telling_call_times(row: &Row) -> bool {
    row.call_time.calls() > u64::from(!row.is_async)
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
    Block::new(column.title, vec![part("mean", 0), part("spread", 1)])
}
