//! A comparison as one HTML file that works offline. `html/data.js` describes the same shapes.

use std::path::Path;

use perfscope_profile::profile::{Profile, Row, Scope, upper_bound};
use perfscope_profile::report::html::page;
use perfscope_profile::report::table::grid::Style;
use perfscope_profile::report::text::printable;
use serde::{Serialize, Serializer};

use super::compare::{Comparison, RegionPair};
use super::judge::{Judgement, Ruling};
use super::measure::MeasureKind;
use super::sheet::{Series, Sheet};
use super::verdict::{VerdictLine, remarks, verdict};

/// Each after those that it imports.
const SCRIPTS: [&str; 4] = [
    include_str!("html/data.js"),
    include_str!("html/table.js"),
    include_str!("html/flame.js"),
    include_str!("html/main.js"),
];

#[derive(Serialize)]
struct DiffPage {
    title: String,
    facts: Vec<(&'static str, String)>,
    warnings: Vec<String>,
    notes: Vec<String>,
    simulated: bool,
    verdict: Vec<Sentence>,
    series: Vec<PageSeries>,
    /// The series to open with.
    first: usize,
    lines: Vec<PageLine>,
}

#[derive(Serialize)]
struct Sentence {
    lead: &'static str,
    text: String,
    tone: &'static str,
    /// The line and the series that it is about.
    subject: Option<[usize; 2]>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PageSeries {
    name: String,
    unit: String,
    qualifier: &'static str,
    is_metric: bool,
    has_column: bool,
}

#[derive(Serialize)]
struct PageLine {
    name: String,
    parent: Option<usize>,
    scope: Scope,
    marks: Vec<&'static str>,
    /// By series: the old and the new value, and then the totals of one run if those differ from them.
    figures: Vec<Vec<ShortNumber>>,
    /// The rest are by series too, and most lines need none.
    #[serde(skip_serializing_if = "are_all_none")]
    signs: Vec<Option<[&'static str; 2]>>,
    #[serde(skip_serializing_if = "are_all_none")]
    outcomes: Vec<Option<&'static str>>,
    /// Of the old and of the new value, if either is an estimate.
    #[serde(skip_serializing_if = "are_all_none")]
    errors: Vec<Option<[f64; 2]>>,
}

/// Written without `.0` if it is whole, since a large page's loading time goes by its size.
struct ShortNumber(Option<f64>);

impl Serialize for ShortNumber {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Some(value) if value as i64 as f64 == value => serializer.serialize_i64(value as i64),
            other => other.serialize(serializer),
        }
    }
}

fn are_all_none<T>(values: &[Option<T>]) -> bool {
    values.iter().all(Option::is_none)
}

pub(super) fn render(
    [old, new]: [&Path; 2],
    comparison: &Comparison,
    judgement: &Judgement,
    sheet: &Sheet,
) -> String {
    let (changed, unchanged): (Vec<&Series>, Vec<&str>) = sheet.changed_and_unchanged();
    let (warnings, notes): (Vec<VerdictLine>, Vec<VerdictLine>) =
        remarks(comparison, &unchanged, text)
            .into_iter()
            .partition(|note| note.style == Style::Caution);
    let limits = judgement.limits.iter().map(|limit| {
        let event: &str = &comparison.measures[limit.measure].info.key;
        ("budget", format!("{} +{}%", text(event), limit.percent))
    });
    let verdict: Vec<Sentence> = sentences(comparison, judgement, sheet);
    let worst: Option<usize> = verdict.iter().find_map(|it| Some(it.subject?[1]));
    let first_limited: Option<usize> =
        (judgement.limits.first()).and_then(|limit| series_of_measure(sheet, limit.measure));
    let simulated: bool = comparison.profiles()[1].is_simulated();
    let weight: Option<usize> = (comparison.weight()).and_then(|it| series_of_measure(sheet, it));
    let document: DiffPage = DiffPage {
        title: text(&format!("{} → {}", old.display(), new.display())),
        facts: limits.collect(),
        warnings: warnings.into_iter().map(|note| note.text).collect(),
        notes: (notes.into_iter())
            .map(|note| match note.lead {
                "note:" => note.text,
                lead => format!("{lead} {}", note.text),
            })
            .collect(),
        simulated,
        verdict,
        series: (sheet.series.iter())
            .map(|series| {
                let has_column: bool = changed.iter().any(|it| std::ptr::eq(*it, series));
                describe_series(comparison, series, has_column)
            })
            .collect(),
        first: worst.or(first_limited).or(weight).unwrap_or(0),
        lines: lines(comparison, sheet),
    };
    page(include_str!("html/diff.css"), &SCRIPTS, &document)
}

fn text(raw: &str) -> String {
    printable(raw).into_owned()
}

fn series_of_measure(sheet: &Sheet, measure: usize) -> Option<usize> {
    (sheet.series.iter()).position(|it| it.measure.is_some_and(|(index, _)| index == measure))
}

/// The verdict, with each sentence about one finding tied to its place in the table.
fn sentences(comparison: &Comparison, judgement: &Judgement, sheet: &Sheet) -> Vec<Sentence> {
    let sentence = |note: VerdictLine| Sentence {
        lead: note.lead,
        text: note.text,
        tone: match note.style {
            Style::Alert => "over",
            Style::Caution => "noisy",
            _ => "",
        },
        subject: note.subject.and_then(|[region, measure]| {
            let line: usize = sheet.lines.iter().position(|it| it.0 == region)?;
            Some([line, series_of_measure(sheet, measure)?])
        }),
    };
    Vec::from_iter(
        verdict(comparison, judgement, text)
            .into_iter()
            .map(sentence),
    )
}

fn describe_series(comparison: &Comparison, series: &Series, has_column: bool) -> PageSeries {
    let metrics = comparison.profiles()[1].metrics.shown();
    let unit: &str = match series.measure {
        Some((_, measure)) => &measure.info.unit,
        None => (metrics.iter().find(|it| it.name == series.name)).map_or("", |it| &it.unit),
    };
    PageSeries {
        name: text(series.name),
        unit: text(unit),
        qualifier: series.qualifier(),
        is_metric: series.measure.is_none(),
        has_column,
    }
}

fn lines(comparison: &Comparison, sheet: &Sheet) -> Vec<PageLine> {
    let nodes = sheet.trees.iter().flat_map(|tree| &tree.nodes);
    let mut callers: Vec<usize> = Vec::new();
    let mut lines: Vec<PageLine> = Vec::with_capacity(sheet.lines.len());
    for (line, (node, &(_, region))) in nodes.zip(&sheet.lines).enumerate() {
        callers.truncate(node.depth);
        let any_side = |test: fn(&Row) -> bool| region.sides().into_iter().flatten().any(test);
        let marks = [
            (matches!(region, RegionPair::New(_)), "new"),
            (matches!(region, RegionPair::Vanished(_)), "vanished"),
            (any_side(|row| row.is_stopped), "stopped"),
            (any_side(|row| row.open > 0), "open"),
            (comparison.is_recursive(region), "recursive"),
        ];
        lines.push(PageLine {
            name: text(&node.label()),
            parent: callers.last().copied(),
            scope: node.row.scope,
            marks: (marks.into_iter())
                .filter_map(|(applies, mark)| applies.then_some(mark))
                .collect(),
            figures: (sheet.series.iter())
                .map(|it| figures(comparison, region, it, line))
                .collect(),
            signs: (sheet.series.iter())
                .map(|it| signs(comparison, region, it, line))
                .collect(),
            errors: (sheet.series.iter())
                .map(|it| {
                    it.error(line)
                        .map(|_| it.errors[line].map(|error| (error * scale(it)).min(f64::MAX)))
                })
                .collect(),
            outcomes: (sheet.series.iter())
                .map(|it| sheet.outcome(it, line).map(outcome_name))
                .collect(),
        });
        callers.push(line);
    }
    lines
}

fn figures(
    comparison: &Comparison,
    region: RegionPair,
    series: &Series,
    line: usize,
) -> Vec<ShortNumber> {
    let values: [Option<f64>; 2] = series.values[line];
    let totals =
        (series.measure.map(|(_, it)| comparison.totals(it, region))).filter(|it| *it != values);
    (values.into_iter().chain(totals.into_iter().flatten()))
        .map(|value| ShortNumber(value.map(|it| it * scale(series))))
        .collect()
}

fn scale(series: &Series) -> f64 {
    series.measure.map_or(1.0, |(_, it)| it.info.scale)
}

fn outcome_name(outcome: Ruling) -> &'static str {
    match outcome {
        Ruling::Over => "over",
        Ruling::TooNoisy => "noisy",
        Ruling::UnderFloor => "floor",
    }
}

fn signs(
    comparison: &Comparison,
    region: RegionPair,
    series: &Series,
    line: usize,
) -> Option<[&'static str; 2]> {
    let signs: [&str; 2] = [0, 1].map(|side| {
        let profile: &Profile = comparison.profiles()[side];
        region.sides()[side].map_or("", |row| sign(profile, row, series, line, side))
    });
    (signs != ["", ""]).then_some(signs)
}

/// What goes before a figure: `≥` if it is a lower bound, `<` for an upper one, and `~` if it is an estimate.
fn sign(profile: &Profile, row: &Row, series: &Series, line: usize, side: usize) -> &'static str {
    let is_estimate = |event: usize| row.count(event).is_some_and(|it| it.total.is_estimate());
    let (is_open, is_estimated): (bool, bool) = match series.measure.map(|(_, it)| it.kind) {
        Some(MeasureKind::Calls) => (false, false),
        Some(MeasureKind::CallTime | MeasureKind::Percentile(_)) => (false, row.is_estimated()),
        Some(MeasureKind::Wall) => (row.open > 0, false),
        Some(MeasureKind::Event { indices, .. }) => (row.open > 0, is_estimate(indices[side])),
        None => {
            let metric: Option<usize> = profile.metric_index(series.name);
            (
                false,
                metric.is_some_and(|it| profile.is_estimated_metric(row, it)),
            )
        }
    };
    let error: f64 = series.errors[line][side];
    match (is_open, is_estimated || error > 0.0) {
        _ if series.values[line][side].is_some_and(|it| upper_bound(it, error).is_some()) => "<",
        (true, true) => "≥~",
        (true, false) => "≥",
        (false, true) => "~",
        (false, false) => "",
    }
}
