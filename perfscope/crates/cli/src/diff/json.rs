//! A comparison as JSON, for other programs. docs/profile-format.md lists the fields.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use perfscope_profile::profile::Scope;
use serde::Serialize;

use super::answer::Answer;
use super::causes;
use super::compare::{Comparison, RegionPair, change};
use super::functions::FunctionChanges;
use super::judge::{Finding, Judgement, Limit, Ruling};
use super::limit::Per;
use super::sheet::{Series, Sheet};

#[derive(Serialize)]
struct DiffDocument<'a> {
    old: String,
    new: String,
    per: Per,
    runs: Runs,
    simulated: bool,
    part: bool,
    /// `None` if there are no limits.
    verdict: Option<&'static str>,
    budgets: Vec<SavedLimit<'a>>,
    over_budget: Vec<SavedFinding<'a>>,
    too_noisy: Vec<SavedFinding<'a>>,
    under_floor: Vec<SavedFinding<'a>>,
    /// By event.
    grown_functions: BTreeMap<&'a str, Vec<GrownFunction<'a>>>,
    functions: &'a [FunctionChanges],
    answers: Vec<SavedAnswer<'a>>,
    /// The regions that only one run has.
    not_judged: usize,
    warnings: &'a [String],
    rows: Vec<DiffRow<'a>>,
}

#[derive(Serialize)]
struct Runs {
    old: usize,
    new: usize,
    took_turns: bool,
}

#[derive(Serialize)]
struct SavedLimit<'a> {
    event: &'a str,
    percent: f64,
    floor: Option<f64>,
    regions: usize,
}

#[derive(Serialize)]
struct SavedFinding<'a> {
    path: &'a [Arc<str>],
    scope: Scope,
    event: &'a str,
    #[serde(flatten)]
    figures: DiffFigures,
    noise_percent: Option<f64>,
    typical_change_percent: Option<f64>,
    typical_noise_percent: Option<f64>,
    budget_percent: f64,
    /// The path of the region that took this one past its budget, which may be its own.
    cause: &'a [Arc<str>],
}

#[derive(Serialize)]
struct GrownFunction<'a> {
    name: &'a str,
    #[serde(flatten)]
    figures: DiffFigures,
}

#[derive(Serialize)]
struct SavedAnswer<'a> {
    path: &'a [Arc<str>],
    scope: Scope,
    event: &'a str,
    answer: &'static str,
    old: f64,
    new: f64,
    change_percent: f64,
    noise_percent: f64,
}

#[derive(Serialize)]
struct DiffRow<'a> {
    path: &'a [Arc<str>],
    scope: Scope,
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    old_path: Option<&'a [Arc<str>]>,
    /// Calls, wall time and events.
    counts: BTreeMap<&'a str, DiffFigures>,
    metrics: BTreeMap<&'a str, DiffFigures>,
}

#[derive(Serialize)]
struct DiffFigures {
    old: Option<f64>,
    new: Option<f64>,
    /// JSON has no infinity, so growth from 0 is written as null.
    change_percent: Option<f64>,
    /// Of the change, in the unit of the figures, if either is an estimate.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<f64>,
}

impl DiffFigures {
    fn of([old, new]: [Option<f64>; 2], error: Option<f64>) -> DiffFigures {
        DiffFigures {
            error,
            old,
            new,
            change_percent: old.zip(new).map(|(old, new)| change(old, new)),
        }
    }
}

pub(super) fn render(
    [old, new]: [&Path; 2],
    comparison: &Comparison,
    judgement: &Judgement,
    sheet: &Sheet,
) -> String {
    let key = |limit: &Limit| -> &str { &comparison.measures[limit.measure].info.key };
    let limit = |limit: &Limit| SavedLimit {
        event: key(limit),
        percent: limit.percent,
        floor: limit.floor,
        regions: limit.regions,
    };
    let finding = |finding: &Finding| SavedFinding {
        path: &comparison.regions[finding.region].latest().path,
        scope: comparison.regions[finding.region].latest().scope,
        event: key(&judgement.limits[finding.limit]),
        figures: DiffFigures::of([Some(finding.old), Some(finding.new)], finding.error()),
        noise_percent: finding.noise.and_then(|it| finding.in_percent(it)),
        typical_change_percent: finding.typical.map(|it| change(finding.old, it.value)),
        typical_noise_percent: finding.typical.and_then(|it| finding.in_percent(it.margin)),
        budget_percent: judgement.limits[finding.limit].percent,
        cause: &comparison.regions[finding.cause].latest().path,
    };
    let answer = |answer: &Answer| SavedAnswer {
        path: &comparison.regions[answer.region].latest().path,
        scope: comparison.regions[answer.region].latest().scope,
        event: &comparison.measures[answer.measure].info.key,
        answer: answer.word(),
        old: answer.old,
        new: answer.new,
        change_percent: change(answer.old, answer.old + answer.difference.value),
        noise_percent: answer.difference.margin / answer.old * 100.0,
    };
    let grown_functions = |limit: &Limit| {
        let grown = causes::grown_functions(comparison, key(limit)).into_iter();
        let functions = grown.map(|(name, counts)| GrownFunction {
            name,
            figures: DiffFigures::of(counts.map(Some), None),
        });
        Some((key(limit), Vec::from_iter(functions))).filter(|it| !it.1.is_empty())
    };
    let findings = |outcome: Ruling| judgement.with(outcome).map(finding).collect();
    let series = comparison.inputs.longest_series();
    let document = DiffDocument {
        old: old.display().to_string(),
        new: new.display().to_string(),
        per: comparison.per,
        simulated: comparison.profiles()[1].is_simulated(),
        part: comparison.profiles().iter().any(|it| it.is_part),
        runs: Runs {
            old: series.count(0),
            new: series.count(1),
            took_turns: series.schedule.took_turns(),
        },
        verdict: match judgement.limits.as_slice() {
            [] => None,
            _ if judgement.has(Ruling::Over) => Some("over_budget"),
            _ if judgement.has(Ruling::TooNoisy) => Some("too_noisy"),
            _ => Some("within_budget"),
        },
        budgets: judgement.limits.iter().map(limit).collect(),
        over_budget: findings(Ruling::Over),
        too_noisy: findings(Ruling::TooNoisy),
        under_floor: findings(Ruling::UnderFloor),
        grown_functions: judgement
            .limits
            .iter()
            .filter_map(grown_functions)
            .collect(),
        functions: &comparison.functions,
        answers: judgement.answers.iter().map(answer).collect(),
        not_judged: (comparison.regions.iter())
            .filter(|it| !matches!(it, RegionPair::Both { .. }))
            .count(),
        warnings: &comparison.warnings,
        rows: (0..sheet.lines.len())
            .map(|line| row(comparison, sheet, line))
            .collect(),
    };
    serde_json::to_string(&document).expect("every map's keys are strings") + "\n"
}

fn row<'a>(comparison: &Comparison<'a>, sheet: &Sheet<'a>, line: usize) -> DiffRow<'a> {
    let (_, region) = sheet.lines[line];
    let figures = |are_metrics: bool| -> BTreeMap<&str, DiffFigures> {
        let is_wanted = |series: &&Series| series.measure.is_none() == are_metrics;
        (sheet.series.iter().filter(is_wanted))
            .map(|series| {
                (
                    series.name,
                    DiffFigures::of(series.values[line], series.error(line)),
                )
            })
            .collect()
    };
    DiffRow {
        path: &region.latest().path,
        scope: region.latest().scope,
        status: match region {
            RegionPair::Both { .. } => "both",
            RegionPair::New(_) => "new",
            RegionPair::Vanished(_) => "vanished",
        },
        old_path: comparison.former_path(region.latest()),
        counts: figures(false),
        metrics: figures(true),
    }
}
