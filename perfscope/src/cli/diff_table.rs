//! A comparison as a table: the call tree of both runs, with old, new and change beside it.

use std::collections::HashSet;

use super::parallel;
use crate::profile::compare::{Budget, Comparison, Excess, Region, WALL, change};
use crate::profile::{EventInfo, Row};
use crate::report::table::grid::{Block, Cell, Column, Page, Style};
use crate::report::table::labels;
use crate::report::{Options, tree, units};

/// The table marks every excess. The verdict under it spells out the worst.
const MOST_EXCESSES: usize = 20;

/// A change of at least this many percent stands out.
const NOTABLE_CHANGE: f64 = 5.0;

/// The old and the new value on each line.
type Values = Vec<[Option<f64>; 2]>;

/// One event or metric.
struct Series<'a> {
    name: &'a str,
    /// Unless it is a metric: its index among the comparison's measures, and its description.
    measure: Option<(usize, &'a EventInfo)>,
    values: Values,
}

pub(super) fn render(
    title: &str,
    comparison: &Comparison,
    budgets: &[Budget],
    excesses: &[Excess],
    options: &Options,
) -> String {
    let mut page = Page::new(options);
    page.title(title);

    let rows: Vec<&Row> = comparison
        .regions
        .iter()
        .map(|region| region.latest())
        .collect();
    let trees = tree::of_sorted(&rows, |row| row.wall_ns.total as f64);
    let mut lines: Vec<(usize, Region)> = Vec::with_capacity(rows.len());
    for tree in &trees {
        let first = lines.len();
        let indices = tree.nodes.iter().map(|node| first + node.index);
        lines.extend(indices.map(|index| (index, comparison.regions[index])));
    }
    let mut labels = labels::of_trees(&trees, page.label_room());
    for (label, (_, region)) in labels.iter_mut().zip(&lines) {
        label.marks = match region {
            Region::Both { .. } => "",
            Region::New(_) => " (new)",
            Region::Vanished(_) => " (vanished)",
        };
    }

    let is_chosen = |name: &str| {
        options
            .columns
            .as_ref()
            .is_none_or(|columns| columns.iter().any(|column| column == name))
    };
    let over: HashSet<_> = excesses
        .iter()
        .map(|excess| (excess.region, excess.measure))
        .collect();
    let mut series = measures(comparison, &lines, is_chosen);
    series.extend(metrics(comparison, &lines, is_chosen));
    let (changed, unchanged): (Vec<Series>, Vec<Series>) =
        (series.into_iter()).partition(|it| it.name == WALL || !is_unchanged(&it.values));
    let has_values = |series: &&Series| series.values.iter().flatten().any(Option::is_some);
    let unchanged = Vec::from_iter(unchanged.iter().filter(has_values).map(|it| it.name));

    let mut blocks = vec![calls(&lines)];
    blocks.extend(parallel::map(&changed, |series| {
        let Some((index, event)) = series.measure else {
            return block(series.name, &series.values, units::number, |_| false);
        };
        let is_over = |line| {
            let region = lines.get(line).map(|&(region, _)| region);
            region.is_some_and(|region| over.contains(&(region, index)))
        };
        let title = format!("{} per call", series.name);
        let format = |value| units::quantity(event, value);
        block(&title, &series.values, format, is_over)
    }));
    page.grid("region", &labels, &[blocks]);

    page.end_line();
    if !unchanged.is_empty() {
        page.note("unchanged:", Style::Bold, &unchanged.join(", "));
    }
    for warning in &comparison.warnings {
        page.note("warning:", Style::Caution, warning);
    }
    verdict(&mut page, comparison, budgets, excesses);
    page.finish()
}

/// A region that only one run has counts as a change, unless its value is 0.
fn is_unchanged(values: &Values) -> bool {
    values
        .iter()
        .all(|[old, new]| old.unwrap_or(0.0) == new.unwrap_or(0.0))
}

fn calls(lines: &[(usize, Region)]) -> Block {
    let column = |heading, pick: fn([Option<&Row>; 2]) -> Option<&Row>| {
        let cell = |row: &Row| Cell::plain(units::calls(row.calls));
        Column::new(
            heading,
            lines
                .iter()
                .map(|(_, region)| pick(region.sides()).map_or_else(Cell::missing, cell)),
        )
    };
    Block::new(
        "calls",
        vec![column("old", |[old, _]| old), column("new", |[_, new]| new)],
    )
}

/// Wall time and the chosen events.
fn measures<'a>(
    comparison: &'a Comparison,
    lines: &[(usize, Region)],
    is_chosen: impl Fn(&str) -> bool,
) -> Vec<Series<'a>> {
    let mut chosen = Vec::from_iter(comparison.measures.iter().enumerate());
    chosen.retain(|(_, measure)| measure.info.key == WALL || is_chosen(&measure.info.key));
    let mut series = Vec::from_iter(chosen.iter().map(|&(index, measure)| Series {
        name: &measure.info.key,
        measure: Some((index, &measure.info)),
        values: Vec::with_capacity(lines.len()),
    }));
    // Line by line, since a large profile's rows do not stay in the cache between measures.
    for &(_, region) in lines {
        for (series, (_, measure)) in series.iter_mut().zip(&chosen) {
            series.values.push(measure.per_call(region));
        }
    }
    series
}

/// The chosen metrics that both runs define alike, and whose events were counted alike.
fn metrics<'a>(
    comparison: &Comparison<'a>,
    lines: &[(usize, Region)],
    is_chosen: impl Fn(&str) -> bool,
) -> Vec<Series<'a>> {
    let [old, new] = comparison.profiles();
    let is_compared = |key: &String| {
        comparison
            .measures
            .iter()
            .any(|measure| measure.info.key == *key)
    };
    let mut shared: Vec<(&str, [usize; 2], Values)> = Vec::new();
    for (new_index, metric) in new.metrics.shown().iter().enumerate() {
        let twin = old.metrics.shown().iter().position(|other| {
            (&other.name, &other.formula, &other.unit)
                == (&metric.name, &metric.formula, &metric.unit)
        });
        if let Some(old_index) = twin
            && is_chosen(&metric.name)
            && new.metrics.keys(new_index).iter().all(is_compared)
        {
            shared.push((
                &metric.name,
                [old_index, new_index],
                Vec::with_capacity(lines.len()),
            ));
        }
    }
    if shared.is_empty() {
        return Vec::new();
    }
    let evaluate = |(_, region): &(usize, Region)| {
        let [old_row, new_row] = region.sides();
        (
            old_row.map(|row| old.metric_values(row)),
            new_row.map(|row| new.metric_values(row)),
        )
    };
    for (old_values, new_values) in lines.iter().map(evaluate) {
        for (_, [old_index, new_index], values) in &mut shared {
            let sides = [(&old_values, *old_index), (&new_values, *new_index)];
            values.push(sides.map(|(all, index)| Some(all.as_ref()?.get(index)?.as_ref()?.value)));
        }
    }
    shared
        .into_iter()
        .map(|(name, _, values)| Series {
            name,
            measure: None,
            values,
        })
        .collect()
}

fn block(
    title: &str,
    values: &Values,
    format: impl Fn(f64) -> String,
    is_over: impl Fn(usize) -> bool,
) -> Block {
    let cell =
        |value: Option<f64>| value.map_or_else(Cell::missing, |value| Cell::plain(format(value)));
    let changes = values.iter().enumerate().map(|(line, &[old, new])| {
        match old.zip(new).map(|(old, new)| change(old, new)) {
            None => Cell::plain(""),
            Some(0.0) => Cell::new("=", Style::Dim),
            Some(change) if is_over(line) => {
                Cell::new(format!("! {}", percent(change)), Style::Alert)
            }
            Some(change) => Cell::new(
                percent(change),
                if change.abs() < NOTABLE_CHANGE {
                    Style::Dim
                } else {
                    Style::Bold
                },
            ),
        }
    });
    let columns = vec![
        Column::new("old", values.iter().map(|&[old, _]| cell(old))),
        Column::new("new", values.iter().map(|&[_, new]| cell(new))),
        Column::new("change", changes),
    ];
    Block::new(title, columns)
}

fn percent(change: f64) -> String {
    if change.is_infinite() {
        return "from 0".to_owned();
    }
    let mut text = units::number(change) + "%";
    if change > 0.0 {
        text.insert(0, '+');
    }
    text
}

fn verdict(page: &mut Page, comparison: &Comparison, budgets: &[Budget], excesses: &[Excess]) {
    for excess in excesses.iter().take(MOST_EXCESSES) {
        let Some((region, measure)) = comparison
            .regions
            .get(excess.region)
            .zip(comparison.measures.get(excess.measure))
        else {
            continue;
        };
        let text = format!(
            "{}: {} {} → {} per call ({}, budget {}%)",
            region.latest().path.join(" > "),
            measure.info.key,
            units::quantity(&measure.info, excess.old),
            units::quantity(&measure.info, excess.new),
            percent(change(excess.old, excess.new)),
            excess.budget_percent,
        );
        page.note("over budget:", Style::Alert, &text);
    }
    if excesses.len() > MOST_EXCESSES {
        page.note(
            "over budget:",
            Style::Alert,
            &format!("{} more, marked ! above", excesses.len() - MOST_EXCESSES),
        );
    }
    if excesses.is_empty() && !budgets.is_empty() {
        let limits: Vec<String> = budgets
            .iter()
            .map(|budget| format!("{} +{}%", budget.event, budget.percent))
            .collect();
        page.note("within budget:", Style::Bold, &limits.join(", "));
    }
}
