//! A comparison laid out for people, as both the table and Markdown show it.

use std::collections::HashMap;

use perfscope_profile::profile::{Profile, Row, upper_bound};
use perfscope_profile::report::table::grid::{Cell, Style};
use perfscope_profile::report::tree::{self, ReportTree};
use perfscope_profile::report::{estimates, units};

use super::compare::{Comparison, RegionPair, change, combined};
use super::judge::{Judgement, Ruling};
use super::limit::Per;
use super::measure::{Measure, MeasureKind};
use super::noise::Schedule;

/// A change of at least this many percent stands out.
const NOTABLE_CHANGE: f64 = 5.0;

const USUAL_PERCENTILES: [&str; 2] = ["p50", "p99"];

/// The old and the new value on each line.
type Values = Vec<[Option<f64>; 2]>;

/// A region, and its index among the comparison's.
pub(super) type SheetLine<'a> = (usize, RegionPair<'a>);

/// The calls, the wall time, one event or one metric.
pub(super) struct Series<'a> {
    pub(super) name: &'a str,
    /// Unless it is a metric: the measure, and its index among the comparison's.
    pub(super) measure: Option<(usize, &'a Measure)>,
    pub(super) values: Values,
    /// The error of each value, which is 0 unless that is an estimate.
    pub(super) errors: Vec<[f64; 2]>,
    /// What goes before each value: `≥` or `<` before a bound, and `~` before an estimate.
    pub(super) signs: Vec<[&'static str; 2]>,
    /// For each line, the margin of noise of its change, if the runs were repeated. Empty for a
    /// metric.
    margins: Vec<Option<f64>>,
    /// Only for the series of calls: the share of them that were outermost, and not recursive.
    outermost_shares: Vec<[f64; 2]>,
}

pub(super) struct Sheet<'a> {
    pub(super) trees: Vec<ReportTree<'a>>,
    /// One for each node of the trees, in their order.
    pub(super) lines: Vec<SheetLine<'a>>,
    /// Calls and any wall time come first.
    pub(super) series: Vec<Series<'a>>,
    /// By the indices of the region and the measure.
    outcomes: HashMap<(usize, usize), Ruling>,
    limited: Vec<usize>,
}

impl<'a> Sheet<'a> {
    /// `columns` are the events and metrics to show besides those with a limit, if not all.
    pub(super) fn new(
        comparison: &'a Comparison<'a>,
        judgement: &Judgement,
        columns: Option<&[String]>,
    ) -> Sheet<'a> {
        let rows: Vec<&Row> = comparison.regions.iter().map(|it| it.latest()).collect();
        let trees: Vec<ReportTree> = tree::of_sorted(&rows, |row| {
            (comparison.profiles()[1].weight(row)).map_or(0.0, |weight| weight.total as f64)
        });
        let mut lines: Vec<SheetLine> = Vec::with_capacity(rows.len());
        for tree in &trees {
            let first: usize = lines.len();
            let indices = tree.nodes.iter().map(|node| first + node.index);
            lines.extend(indices.map(|index| (index, comparison.regions[index])));
        }

        let limited: Vec<usize> = judgement.limits.iter().map(|it| it.measure).collect();
        let is_chosen = |name: &str| columns.is_none_or(|all| all.iter().any(|it| it == name));
        let runs: u64 = comparison.profiles()[1].runs.len().max(1) as u64;
        // Call times say more than wall time does only of futures, and of regions with many calls.
        let is_usual = |measure: &Measure| match measure.kind {
            MeasureKind::CallTime => rows.iter().any(|row| row.is_async),
            MeasureKind::Percentile(_) => {
                USUAL_PERCENTILES.contains(&&*measure.info.key)
                    && rows.iter().any(|row| row.call_time.calls() > runs)
            }
            _ => true,
        };
        let mut series: Vec<Series> = measures(
            comparison,
            &lines,
            &judgement.margins(),
            |index, measure| {
                matches!(measure.kind, MeasureKind::Calls | MeasureKind::Wall)
                    || limited.contains(&index)
                    || (is_chosen(&measure.info.key) && (columns.is_some() || is_usual(measure)))
            },
        );
        series.extend(metrics(comparison, &lines, is_chosen));
        for (line, (_, region)) in lines.iter().enumerate() {
            for series in &mut series {
                series.signs.push([0, 1].map(|side| {
                    let profile: &Profile = comparison.profiles()[side];
                    region.sides()[side].map_or("", |row| series.sign(profile, row, line, side))
                }));
            }
        }

        let mut outcomes: HashMap<(usize, usize), Ruling> = HashMap::new();
        for finding in &judgement.findings {
            // An event may have two limits, and the worse outcome is shown.
            let known: &mut Ruling = outcomes
                .entry((finding.region, limited[finding.limit]))
                .or_insert(finding.outcome);
            *known = finding.outcome.min(*known);
        }
        Sheet {
            trees,
            lines,
            series,
            outcomes,
            limited,
        }
    }

    /// The series that get columns, and the names of those in which nothing has changed.
    pub(super) fn changed_and_unchanged(&self) -> (Vec<&Series<'a>>, Vec<&'a str>) {
        let (changed, unchanged): (Vec<&Series>, Vec<&Series>) =
            self.series.iter().partition(|series| {
                matches!(series.kind(), Some(MeasureKind::Calls | MeasureKind::Wall))
                    || series.has_changed()
            });
        let counted = unchanged.into_iter().filter(|series| {
            let mut values = series.values.iter().flatten();
            values.any(Option::is_some)
        });
        (changed, counted.map(|series| series.name).collect())
    }

    /// The change in calls gets a column only if calls have a limit.
    pub(super) fn shows_change(&self, series: &Series) -> bool {
        (series.measure).is_none_or(|(index, it)| {
            it.kind != MeasureKind::Calls || self.limited.contains(&index)
        })
    }

    pub(super) fn outcome(&self, series: &Series, line: usize) -> Option<Ruling> {
        let (measure, _) = series.measure?;
        self.outcomes.get(&(self.lines[line].0, measure)).copied()
    }

    pub(super) fn change_cell(&self, series: &Series, line: usize) -> Cell {
        let [Some(old), Some(new)] = series.values[line] else {
            return Cell::plain("");
        };
        let change: f64 = change(old, new);
        let margin: Option<f64> = series.margin(line);
        let percent = |change: f64| match margin {
            Some(margin) => format!(
                "{} ±{}",
                percent(change),
                units::points(margin / old * 100.0)
            ),
            None => percent(change),
        };
        let is_noise: bool = margin.is_some_and(|margin| (new - old).abs() <= margin);
        match self.outcome(series, line) {
            Some(Ruling::Over) => Cell::new(format!("! {}", percent(change)), Style::Alert),
            Some(Ruling::TooNoisy) => Cell::new(format!("? {}", percent(change)), Style::Caution),
            _ if series.is_within_error(line) => Cell::new("≈", Style::Dim),
            _ if change == 0.0 => Cell::new("=", Style::Dim),
            _ if change.abs() < NOTABLE_CHANGE || is_noise => {
                Cell::new(percent(change), Style::Dim)
            }
            _ => Cell::new(percent(change), Style::Bold),
        }
    }
}

impl Series<'_> {
    pub(super) fn kind(&self) -> Option<MeasureKind> {
        self.measure.map(|(_, measure)| measure.kind)
    }

    /// A region that only one run has counts as a change, unless its value is 0. So does any
    /// estimate, which is not known to be unchanged.
    fn has_changed(&self) -> bool {
        (self.values.iter()).any(|[old, new]| old.unwrap_or(0.0) != new.unwrap_or(0.0))
            || self.errors.iter().any(|&errors| errors != [0.0; 2])
    }

    /// The error of the change on this line, if either value is an estimate.
    pub(super) fn error(&self, line: usize) -> Option<f64> {
        Some(combined(self.errors[line])).filter(|&error| error > 0.0)
    }

    /// How far the spread of repeated runs may have moved the change, if that can be had in percent.
    pub(super) fn margin(&self, line: usize) -> Option<f64> {
        let old: f64 = self.values[line][0]?;
        (*self.margins.get(line)?).filter(|&margin| margin > 0.0 && old != 0.0)
    }

    fn is_within_error(&self, line: usize) -> bool {
        match (self.values[line], self.error(line)) {
            ([Some(old), Some(new)], Some(error)) => (new - old).abs() <= error,
            _ => false,
        }
    }

    fn sign(&self, profile: &Profile, row: &Row, line: usize, side: usize) -> &'static str {
        let is_estimate = |event: usize| row.count(event).is_some_and(|it| it.total.is_estimate());
        let (is_open, is_estimated): (bool, bool) = match self.kind() {
            Some(MeasureKind::Calls) => (false, false),
            Some(MeasureKind::CallTime | MeasureKind::Percentile(_)) => (false, row.is_estimated()),
            Some(MeasureKind::Wall) => (row.open > 0, false),
            Some(MeasureKind::Event { indices, .. }) => (row.open > 0, is_estimate(indices[side])),
            None => {
                let metric: Option<usize> = profile.metric_index(self.name);
                (
                    false,
                    metric.is_some_and(|it| profile.is_estimated_metric(row, it)),
                )
            }
        };
        let error: f64 = self.errors[line][side];
        match (is_open, is_estimated || error > 0.0) {
            _ if self.values[line][side].is_some_and(|it| upper_bound(it, error).is_some()) => "<",
            (true, true) => "≥~",
            (true, false) => "≥",
            (false, true) => "~",
            (false, false) => "",
        }
    }

    /// The old or the new value as text, after the sign of an estimate or a bound.
    pub(super) fn signed(&self, line: usize, side: usize) -> Option<(&'static str, String)> {
        let (_, shown) = estimates::signed(self.values[line][side]?, self.errors[line][side]);
        let sign: &str = self.signs[line][side];
        Some(
            match self.outermost_shares.get(line).map(|shares| shares[side]) {
                Some(share @ ..1.0) => {
                    let outermost: f64 = (shown * share * 1e6).round() / 1e6;
                    (
                        sign,
                        format!(
                            "{} + {}",
                            self.format(outermost),
                            self.format(shown - outermost)
                        ),
                    )
                }
                _ => (sign, self.format(shown)),
            },
        )
    }

    /// What follows the name in a heading.
    pub(super) fn qualifier(&self) -> &'static str {
        self.measure.map_or("", |(_, measure)| qualifier(measure))
    }

    fn format(&self, value: f64) -> String {
        match self.measure {
            Some((_, measure)) => quantity(measure, value),
            None => units::number(value),
        }
    }
}

pub(super) fn qualifier(measure: &Measure) -> &'static str {
    match (measure.kind, measure.per) {
        (MeasureKind::Calls, _) => "",
        _ if !measure.is_sum() => "",
        (_, Per::Call) => " per call",
        (_, Per::Item) => " per item",
        (_, Per::Total) => " in total",
    }
}

pub(super) fn quantity(measure: &Measure, value: f64) -> String {
    match measure.kind {
        MeasureKind::Calls if value.fract() == 0.0 => units::calls(value as u64),
        _ => units::quantity(&measure.info, value),
    }
}

pub(super) fn percent(change: f64) -> String {
    match change {
        f64::INFINITY => "from 0".to_owned(),
        _ if change > 0.0 => format!("+{}", units::points(change)),
        _ => units::points(change),
    }
}

/// What follows the name of a region that only one run has, or that has been followed.
pub(super) fn mark(comparison: &Comparison, region: RegionPair) -> &'static str {
    match region {
        RegionPair::Both { new, .. } => match comparison.former_path(new) {
            Some(former) if former.last() != new.path.last() => " (renamed)",
            _ => "",
        },
        RegionPair::New(_) => " (new)",
        RegionPair::Vanished(_) => " (vanished)",
    }
}

fn measures<'a>(
    comparison: &'a Comparison,
    lines: &[SheetLine],
    judged_margins: &HashMap<(usize, usize), f64>,
    is_chosen: impl Fn(usize, &Measure) -> bool,
) -> Vec<Series<'a>> {
    let mut chosen: Vec<(usize, &Measure)> = comparison.measures.iter().enumerate().collect();
    chosen.retain(|&(index, measure)| is_chosen(index, measure));
    let mut series = Vec::from_iter(chosen.iter().map(|&(index, measure)| Series {
        name: &measure.info.key,
        measure: Some((index, measure)),
        values: Vec::with_capacity(lines.len()),
        errors: Vec::with_capacity(lines.len()),
        signs: Vec::new(),
        margins: Vec::new(),
        outermost_shares: Vec::new(),
    }));
    // Line by line, since a large profile's rows do not stay in the cache between measures.
    for &(at, region) in lines {
        for (series, &(index, measure)) in series.iter_mut().zip(&chosen) {
            series.values.push(comparison.values(measure, region));
            series
                .errors
                .push(comparison.errors(measure, region, measure.per));
            let schedule = Some(&comparison.series(region).schedule).filter(|it| it.is_repeated());
            let margin = |it: &Schedule| {
                it.margin(&comparison.samples(measure, region, measure.per), 1.0, 1)
            };
            let judged: Option<f64> = judged_margins.get(&(at, index)).copied();
            series
                .margins
                .push(schedule.and_then(|it| judged.or_else(|| margin(it))));
            if measure.kind == MeasureKind::Calls {
                let share = |row: &Row| row.outermost_calls() as f64 / row.calls as f64;
                let sides = region
                    .sides()
                    .map(|row| row.filter(|_| comparison.is_recursive(region)));
                series
                    .outermost_shares
                    .push(sides.map(|row| row.map_or(1.0, share)));
            }
        }
    }
    series
}

/// The chosen metrics that both runs define alike, and whose events were counted alike.
fn metrics<'a>(
    comparison: &Comparison<'a>,
    lines: &[SheetLine],
    is_chosen: impl Fn(&str) -> bool,
) -> Vec<Series<'a>> {
    let [old, new] = comparison.profiles();
    let is_compared = |key: &String| {
        comparison
            .measures
            .iter()
            .any(|measure| measure.info.key == *key)
    };
    let mut shared: Vec<([usize; 2], Series)> = Vec::new();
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
                [old_index, new_index],
                Series {
                    name: &metric.name,
                    measure: None,
                    values: Vec::with_capacity(lines.len()),
                    errors: Vec::with_capacity(lines.len()),
                    signs: Vec::new(),
                    margins: Vec::new(),
                    outermost_shares: Vec::new(),
                },
            ));
        }
    }
    if shared.is_empty() {
        return Vec::new();
    }
    for (_, region) in lines {
        let sides = [0, 1].map(|side| {
            let (profile, row) = (comparison.profiles()[side], region.sides()[side]?);
            Some((profile.metric_values(row), profile.metric_errors(row)))
        });
        for (indices, series) in &mut shared {
            let figures = [0, 1].map(|side| {
                let (values, errors) = sides[side].as_ref()?;
                Some((
                    values.get(indices[side])?.as_ref()?.value,
                    errors[indices[side]],
                ))
            });
            series.values.push(figures.map(|it| Some(it?.0)));
            series
                .errors
                .push(figures.map(|it| it.map_or(0.0, |(_, error)| error)));
        }
    }
    shared.into_iter().map(|(_, series)| series).collect()
}
