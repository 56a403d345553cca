//! A comparison as one HTML file that works offline. `html/data.js` describes the same shapes.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use perfscope_profile::profile::{Row, Scope};
use perfscope_profile::report::html::listing::Listing;
use perfscope_profile::report::html::page;
use perfscope_profile::report::table::grid::Style;
use perfscope_profile::report::text::printable;
use serde::{Serialize, Serializer};

use super::causes::busier_child;
use super::compare::{Comparison, RegionPair};
use super::judge::{Finding, Judgement, Ruling};
use super::measure::{Measure, MeasureKind};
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
    /// The lines that have findings, in the order of the verdict, each before those that led to it.
    worst: Vec<usize>,
    listings: [Listing; 1],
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
    /// The series whose totals are the widths of its flame graph. A percentile has no total.
    widths: usize,
    is_peak: bool,
}

#[derive(Serialize)]
struct PageLine {
    name: String,
    parent: Option<usize>,
    scope: Scope,
    marks: Vec<&'static str>,
    /// Its path in the old run, if that was another.
    #[serde(skip_serializing_if = "Option::is_none")]
    former: Option<String>,
    /// By series: the old and the new value, and then the totals of one run if those differ from them.
    figures: Vec<Vec<ShortNumber>>,
    /// This and the later fields are by series too. Most lines need none of them.
    #[serde(skip_serializing_if = "are_all_none")]
    signs: Vec<Option<[&'static str; 2]>>,
    #[serde(skip_serializing_if = "are_all_none")]
    outcomes: Vec<Option<&'static str>>,
    /// Of the old and of the new value, if either is an estimate.
    #[serde(skip_serializing_if = "are_all_none")]
    errors: Vec<Option<[f64; 2]>>,
    /// Of the change, in percent, if the runs were repeated.
    #[serde(skip_serializing_if = "are_all_none")]
    margins: Vec<Option<f64>>,
    /// In place of a recursive row's calls: outermost + nested, as the table has them.
    #[serde(skip_serializing_if = "are_all_none")]
    texts: Vec<Option<[String; 2]>>,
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
    let (ranked, causes): (Vec<usize>, HashSet<usize>) = rank(comparison, judgement, sheet);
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
        series: (sheet.series.iter().enumerate())
            .map(|(index, series)| {
                let has_column: bool = changed.iter().any(|it| std::ptr::eq(*it, series));
                describe_series(comparison, sheet, index, has_column)
            })
            .collect(),
        first: worst.or(first_limited).or(weight).unwrap_or(0),
        lines: lines(comparison, sheet, &causes),
        worst: ranked,
        listings: [Listing {
            title: "Functions",
            tables: comparison.functions.iter().map(|it| it.listing()).collect(),
        }],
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

/// [`DiffPage::worst`], and those of its lines that account for most of their caller's growth.
fn rank(
    comparison: &Comparison,
    judgement: &Judgement,
    sheet: &Sheet,
) -> (Vec<usize>, HashSet<usize>) {
    let lines = sheet.lines.iter().enumerate();
    let lines = HashMap::<usize, usize>::from_iter(lines.map(|(line, it)| (it.0, line)));
    let line_of = |region: RegionPair| {
        let row: &Row = region.latest();
        lines.get(&comparison.position(row, &row.path)?).copied()
    };
    let mut findings: Vec<&Finding> = judgement.findings.iter().collect();
    findings.sort_by_key(|finding| finding.outcome);
    let (mut ranked, mut causes): (Vec<usize>, HashSet<usize>) = Default::default();
    for finding in findings {
        ranked.extend(lines.get(&finding.region));
        if finding.outcome != Ruling::Over || !finding.is_cause() {
            continue;
        }
        let measure: &Measure = &comparison.measures[judgement.limits[finding.limit].measure];
        let cause: Option<usize> = busier_child(comparison, measure, finding).and_then(line_of);
        ranked.extend(cause);
        causes.extend(cause);
        let depth: usize = comparison.regions[finding.region].latest().path.len() + 1;
        let is_new =
            |it: &RegionPair| matches!(it, RegionPair::New(row) if row.path.len() == depth);
        let total = |it: RegionPair| comparison.totals(measure, it)[1].unwrap_or(0.0);
        let mut new: Vec<RegionPair> = comparison
            .nested_in(finding.region)
            .filter(is_new)
            .collect();
        new.sort_by(|&a, &b| total(b).total_cmp(&total(a)));
        ranked.extend(new.into_iter().filter_map(line_of));
    }
    let mut seen: HashSet<usize> = HashSet::new();
    ranked.retain(|&line| seen.insert(line));
    (ranked, causes)
}

fn describe_series(
    comparison: &Comparison,
    sheet: &Sheet,
    index: usize,
    has_column: bool,
) -> PageSeries {
    let series: &Series = &sheet.series[index];
    let kind_of = |series: &Series| series.measure.map(|(_, it)| it.kind);
    let with_kind = |kind| (sheet.series.iter()).position(|it| kind_of(it) == Some(kind));
    let widths: Option<usize> = match kind_of(series) {
        Some(MeasureKind::Percentile(_)) => {
            with_kind(MeasureKind::CallTime).or(with_kind(MeasureKind::Wall))
        }
        _ => None,
    };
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
        widths: widths.unwrap_or(index),
        is_peak: series.measure.is_some_and(|(_, it)| it.info.is_peak()),
    }
}

fn lines(comparison: &Comparison, sheet: &Sheet, causes: &HashSet<usize>) -> Vec<PageLine> {
    let nodes = sheet.trees.iter().flat_map(|tree| &tree.nodes);
    let mut callers: Vec<usize> = Vec::new();
    let mut lines: Vec<PageLine> = Vec::with_capacity(sheet.lines.len());
    for (line, (node, &(_, region))) in nodes.zip(&sheet.lines).enumerate() {
        callers.truncate(node.depth);
        let any_side = |test: fn(&Row) -> bool| region.sides().into_iter().flatten().any(test);
        let former = comparison.former_path(node.row);
        let is_renamed: bool = former.is_some_and(|it| it.last() != node.row.path.last());
        // With as many callers as before, it has only followed one that was renamed.
        let has_moved: bool = former.is_some_and(|it| it.len() != node.row.path.len());
        let marks = [
            (causes.contains(&line), "cause"),
            (is_renamed, "renamed"),
            (has_moved, "moved"),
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
            former: former.map(|path| text(&path.join(" › "))),
            figures: (sheet.series.iter())
                .map(|it| figures(comparison, region, it, line))
                .collect(),
            signs: (sheet.series.iter())
                .map(|it| Some(it.signs[line]).filter(|&signs| signs != ["", ""]))
                .collect(),
            errors: (sheet.series.iter())
                .map(|it| {
                    it.error(line)
                        .map(|_| it.errors[line].map(|error| (error * scale(it)).min(f64::MAX)))
                })
                .collect(),
            margins: (sheet.series.iter())
                .map(|it| Some(it.margin(line)? / it.values[line][0]? * 100.0))
                .collect(),
            texts: (sheet.series.iter())
                .map(|it| {
                    let text = |side| it.signed(line, side).map_or_else(String::new, |it| it.1);
                    (it.kind() == Some(MeasureKind::Calls) && comparison.is_recursive(region))
                        .then(|| [0, 1].map(text))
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
