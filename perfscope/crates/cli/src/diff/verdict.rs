//! The sentences that stand beside a comparison's figures.

use std::collections::{BTreeSet, HashMap};

use perfscope_profile::profile::{Row, Scope, WHOLE_PROGRAM};
use perfscope_profile::report::table::grid::Style;
use perfscope_profile::report::{estimates, units};

use super::answer::Answer;
use super::causes;
use super::compare::{Comparison, RegionPair, change};
use super::input::RunSeries;
use super::judge::{Finding, Judgement, Limit, Ruling};
use super::limit::Per;
use super::measure::Measure;
use super::sheet::{mark, percent, qualifier, quantity};
use crate::plural;

/// The table marks every finding. The verdict spells out the worst of each kind.
const MOST_FINDINGS: usize = 20;

/// The same for regions that were followed, or could not be.
const MOST_NAMES: usize = 5;

/// How a format keeps text that comes from a profile, such as a region's name, from being markup.
pub(super) type Quote = fn(&str) -> String;

pub(super) struct VerdictLine {
    pub(super) lead: &'static str,
    pub(super) style: Style,
    pub(super) text: String,
    /// The indices of the region and the measure, if it is about one.
    pub(super) subject: Option<[usize; 2]>,
}

impl VerdictLine {
    fn new(lead: &'static str, style: Style, text: String) -> VerdictLine {
        VerdictLine {
            lead,
            style,
            text,
            subject: None,
        }
    }

    fn note(text: &str) -> VerdictLine {
        VerdictLine::new("note:", Style::Bold, text.to_owned())
    }
}

/// What is needed to read the figures rightly.
pub(super) fn remarks(
    comparison: &Comparison,
    unchanged: &[&str],
    quote: Quote,
) -> Vec<VerdictLine> {
    let mut notes: Vec<VerdictLine> = Vec::new();
    if !unchanged.is_empty() {
        let names: Vec<String> = unchanged.iter().map(|name| quote(name)).collect();
        notes.push(VerdictLine::new(
            "unchanged:",
            Style::Bold,
            names.join(", "),
        ));
    }
    if (comparison.regions.iter()).any(|&region| comparison.is_recursive(region)) {
        let text: &str = "a recursive function's calls are outermost + nested, and one call is an outermost call, with all that it leads to";
        notes.push(VerdictLine::note(text));
    }
    if comparison.profiles()[1].is_simulated() {
        let text: &str = "both runs were simulated, so there are no times";
        notes.push(VerdictLine::note(text));
    }
    if let count @ 1.. = comparison.stopped().count() {
        let text: String = format!(
            "{count} region(s) were stopped by PERFSCOPE_BUDGET in an earlier release, so their work \
             can be judged only as part of their callers'"
        );
        notes.push(VerdictLine::new("note:", Style::Bold, text));
    }
    if (comparison.profiles().iter()).any(|it| it.rows.iter().any(Row::is_estimated)) {
        let text: &str = "some figures are estimates, or bounds where they are within their error of 0; \
                          ≈ marks a change that is within the error of the two, and so is no regression";
        notes.push(VerdictLine::note(text));
    }
    notes.extend(followed(comparison, quote));
    notes.extend(runs(comparison).map(|text| VerdictLine::new("note:", Style::Bold, text)));
    let warnings = comparison.warnings.iter();
    notes.extend(warnings.map(|text| VerdictLine::new("warning:", Style::Caution, quote(text))));
    notes
}

/// The first few of `names`, and how many more there are.
fn listed(names: impl ExactSizeIterator<Item = String>) -> String {
    let more: usize = names.len().saturating_sub(MOST_NAMES);
    let first: String = Vec::from_iter(names.take(MOST_NAMES)).join(", ");
    match more {
        0 => first,
        _ => format!("{first} and {more} more"),
    }
}

fn followed(comparison: &Comparison, quote: Quote) -> Option<VerdictLine> {
    let (mut renamed, mut moved) = (BTreeSet::new(), BTreeSet::new());
    for region in &comparison.regions {
        if let RegionPair::Both { new, .. } = region
            && let Some(former) = comparison.former_path(new)
        {
            match former.last() {
                Some(was) if **was != *new.name() => _ = renamed.insert((was, new.name())),
                // Otherwise only the name of a caller has changed.
                _ if former.len() != new.path.len() => _ = moved.insert(new.name()),
                _ => {}
            }
        }
    }
    let renamed = (renamed.iter()).map(|(was, is)| format!("{} was {}", quote(is), quote(was)));
    let moved = (moved.iter()).map(|name| format!("{} has other callers", quote(name)));
    let all: Vec<String> = renamed.chain(moved).collect();
    (!all.is_empty()).then(|| VerdictLine::new("followed:", Style::Bold, listed(all.into_iter())))
}

/// How the runs were made, if they were repeated.
fn runs(comparison: &Comparison) -> Option<String> {
    let series: &RunSeries = comparison.inputs.longest_series();
    let [old, new] = [0, 1].map(|side| series.count(side));
    let order: &str = match series.schedule.took_turns() {
        true => "which took turns",
        false => {
            "which did not take turns, so a drift in the machine's speed can pass for a change in time"
        }
    };
    (series.schedule.is_repeated())
        .then(|| format!("the figures are means of {old} old and {new} new runs, {order}"))
}

/// Which limits were kept, and what took regions over the others.
pub(super) fn verdict(
    comparison: &Comparison,
    judgement: &Judgement,
    quote: Quote,
) -> Vec<VerdictLine> {
    let answers = judgement.answers.iter().take(MOST_FINDINGS);
    let mut notes = Vec::from_iter(answers.map(|it| answer(comparison, it, quote)));
    notes.extend(findings(comparison, judgement, Ruling::Over, quote));
    let of_causes = judgement
        .with(Ruling::Over)
        .map(|it| judgement.limits[it.limit].measure);
    let of_answers =
        (judgement.answers.iter().filter(|it| it.word() == "slower")).map(|it| it.measure);
    for measure in BTreeSet::from_iter(of_causes.chain(of_answers)) {
        notes.extend(functions(comparison, &comparison.measures[measure], quote));
    }
    notes.extend(findings(comparison, judgement, Ruling::TooNoisy, quote));

    if judgement.has(Ruling::TooNoisy) {
        let causes = judgement.with(Ruling::TooNoisy).filter(|it| it.is_cause());
        notes.extend(
            BTreeSet::from_iter(causes.map(remedy))
                .into_iter()
                .map(VerdictLine::note),
        );
    } else if !judgement.has(Ruling::Over) && !judgement.limits.is_empty() {
        let kept = judgement.limits.iter().enumerate().map(|(index, limit)| {
            let measure: &Measure = &comparison.measures[limit.measure];
            let excused = judgement.with(Ruling::UnderFloor);
            let excuse: String = match (limit.floor, excused.filter(|it| it.limit == index).count())
            {
                (Some(floor), count @ 1..) => format!(
                    " ({count} of {} regions only by the floor of {})",
                    limit.regions,
                    amount(measure, floor, quote)
                ),
                _ => String::new(),
            };
            format!("{} +{}%{excuse}", quote(&measure.info.key), limit.percent)
        });
        let text: String = Vec::from_iter(kept).join(", ");
        notes.push(VerdictLine::new("within budget:", Style::Bold, text));
    }
    notes.extend(not_judged(comparison, judgement, quote));
    notes
}

/// A line for each cause. A region with several callers is one cause.
fn findings(
    comparison: &Comparison,
    judgement: &Judgement,
    outcome: Ruling,
    quote: Quote,
) -> Vec<VerdictLine> {
    let (lead, style): (&str, Style) = match outcome {
        Ruling::Over => ("over budget:", Style::Alert),
        _ => ("too noisy to judge:", Style::Caution),
    };
    // For each cause: its worst finding, the number of other call paths in which it has one, and
    // the number of callers' findings that it explains.
    let mut causes: Vec<(&Finding, usize, usize)> = Vec::new();
    let mut positions: HashMap<(usize, Scope, &str, Option<&str>), usize> = HashMap::new();
    for finding in judgement.with(outcome) {
        let row: &Row = comparison.regions[finding.cause].latest();
        let file: Option<&str> = row
            .path
            .first()
            .filter(|_| comparison.inputs.is_suite)
            .map(|it| &**it);
        let at: usize = *(positions.entry((finding.limit, row.scope, row.name(), file)))
            .or_insert(causes.len());
        match causes.get_mut(at) {
            None => causes.push((finding, 0, 0)),
            Some((_, paths, _)) if finding.is_cause() => *paths += 1,
            Some((_, _, callers)) => *callers += 1,
        }
    }
    let line = |&(finding, paths, callers): &(&Finding, usize, usize)| {
        let limit: &Limit = &judgement.limits[finding.limit];
        let mut text: String = describe(comparison, limit, finding, quote);
        text += &explain(
            comparison,
            &comparison.measures[limit.measure],
            finding,
            quote,
        );
        if paths > 0 {
            text += &format!("; also in {}", plural(paths, "other call path"));
        }
        if callers > 0 {
            text += &format!("; it takes {} with it", plural(callers, "caller"));
        }
        VerdictLine {
            subject: Some([finding.region, limit.measure]),
            ..VerdictLine::new(lead, style, text)
        }
    };
    let mut lines: Vec<VerdictLine> = causes.iter().take(MOST_FINDINGS).map(line).collect();
    if let more @ 1.. = causes.len().saturating_sub(MOST_FINDINGS) {
        let text: String = format!("{more} more, which are marked in the table");
        lines.push(VerdictLine::new(lead, style, text));
    }
    lines
}

/// What the regions inside a cause have to do with its growth, if anything.
fn explain(comparison: &Comparison, measure: &Measure, finding: &Finding, quote: Quote) -> String {
    if let Some(marks) = &finding.new_marks {
        return format!(
            "; that is {} instructions for each call of a new mark such as {}",
            units::number(marks.each_call),
            quote(&marks.busiest)
        );
    }
    let child = causes::busier_child(comparison, measure, finding);
    match child.filter(|_| finding.outcome == Ruling::Over) {
        Some(RegionPair::New(row)) => format!("; mostly in {}, which is new", quote(row.name())),
        Some(region) => format!(
            "; mostly in {}, which is called more often",
            quote(region.latest().name())
        ),
        None => String::new(),
    }
}

fn functions(comparison: &Comparison, measure: &Measure, quote: Quote) -> Option<VerdictLine> {
    let describe = |(name, [old, new]): (&str, [f64; 2])| {
        let how: String = match old {
            0.0 => "new, or no longer inlined".to_owned(),
            _ => percent(change(old, new)),
        };
        format!(
            "{} +{} ({how})",
            quote(name),
            amount(measure, new - old, quote)
        )
    };
    let grown = causes::grown_functions(comparison, &measure.info.key).into_iter();
    let list: String = Vec::from_iter(grown.map(describe)).join(", ");
    let text: String = format!("{list}, in their own {}", quote(&measure.info.key));
    (!list.is_empty()).then(|| VerdictLine::new("functions that grew:", Style::Bold, text))
}

/// For a finding that is too noisy to judge.
fn remedy(finding: &Finding) -> &'static str {
    let noise: f64 = finding.noise.unwrap_or(0.0);
    match finding {
        _ if finding.new_marks.is_some() => {
            "a new mark can cost that much by changing the compiler's inlining, though perfscope's \
             own instructions are subtracted; add marks in a change of their own"
        }
        _ if finding.coarseness > noise => {
            "call times are kept to within 6%, so growth must pass its budget by up to 9% to be sure"
        }
        _ if finding.error() > finding.noise => {
            "the estimates are too rough; to judge those regions, record with PERFSCOPE_BUDGET=off, \
             or run for longer"
        }
        _ => {
            "to judge those regions, choose a steadier event, or take more runs in turns: `perfscope \
             compare` with a longer --max-time"
        }
    }
}

/// The regions that no limit was held to, so that a pass is not taken for more than it is.
fn not_judged(comparison: &Comparison, judgement: &Judgement, quote: Quote) -> Vec<VerdictLine> {
    let mut texts: Vec<String> = Vec::new();
    let alone = comparison
        .regions
        .iter()
        .filter(|it| !matches!(it, RegionPair::Both { .. }));
    let names = BTreeSet::from_iter(
        alone
            .clone()
            .map(|&it| (it.latest().name(), mark(comparison, it))),
    );
    if !names.is_empty() && !judgement.limits.is_empty() {
        texts.push(format!(
            "{} that only one run has: {}",
            plural(alone.count(), "region"),
            listed(names.into_iter().map(|(name, mark)| quote(name) + mark))
        ));
    }
    for limit in judgement.limits.iter().filter(|it| it.left_out > 0) {
        let measure: &Measure = &comparison.measures[limit.measure];
        let lacking: &str = match measure.per {
            Per::Item if measure.is_sum() => "no items",
            _ if measure.is_of_call_times() => "no call times",
            _ => "no such count",
        };
        let (regions, key) = (plural(limit.left_out, "region"), quote(&measure.info.key));
        texts.push(format!("{regions} with {lacking}, for {key}"));
    }
    Vec::from_iter((texts.into_iter()).map(|it| VerdictLine::new("not judged:", Style::Bold, it)))
}

fn answer(comparison: &Comparison, answer: &Answer, quote: Quote) -> VerdictLine {
    let measure: &Measure = &comparison.measures[answer.measure];
    let [old, new] = [answer.old, answer.new].map(|it| amount(measure, it, quote));
    let margin: String = match answer.difference.margin {
        0.0 => String::new(),
        margin => format!(" ±{}", units::points(margin / answer.old * 100.0)),
    };
    let text: String = format!(
        "{}: {} {old} → {new}{} ({}{margin}{})",
        name_of(comparison.regions[answer.region].latest(), quote),
        quote(&measure.info.key),
        qualifier(measure),
        percent(change(answer.old, answer.old + answer.difference.value)),
        if answer.is_typical {
            " in a typical turn"
        } else {
            ""
        },
    );
    let lead: &str = match answer.word() {
        "faster" => "faster:",
        "slower" => "slower:",
        _ => "no difference found:",
    };
    VerdictLine {
        subject: Some([answer.region, answer.measure]),
        ..VerdictLine::new(lead, Style::Bold, text)
    }
}

fn name_of(row: &Row, quote: Quote) -> String {
    let path: String = quote(&row.path.join(" > "));
    match row.scope {
        Scope::Thread => path,
        _ if row.name() == WHOLE_PROGRAM => path,
        wider => format!("{path} (whole {})", wider.name()),
    }
}

fn describe(comparison: &Comparison, limit: &Limit, finding: &Finding, quote: Quote) -> String {
    let measure: &Measure = &comparison.measures[limit.measure];
    let row: &Row = comparison.regions[finding.region].latest();
    let [mut old, mut new] = [finding.old, finding.new].map(|it| amount(measure, it, quote));
    // Three digits cannot show the one allocation in a million that breaks a limit of 0%.
    if old == new && measure.info.unit.is_empty() && finding.old != finding.new {
        [old, new] = [finding.old, finding.new].map(|it| (it * measure.info.scale).to_string());
    }
    for (text, value, error) in [
        (&mut old, finding.old, finding.errors[0]),
        (&mut new, finding.new, finding.errors[1]),
    ] {
        if error > 0.0 {
            *text = quote(&estimates::marked(value, error, |it| quantity(measure, it)));
        }
    }
    let plus_or_minus = |margin: f64| match finding.in_percent(margin) {
        _ if margin == 0.0 => String::new(),
        Some(percent) => format!(" ±{}", units::points(percent)),
        None => format!(" ±{}", amount(measure, margin, quote)),
    };
    let mut noise: String = plus_or_minus(
        finding
            .noise
            .unwrap_or(0.0)
            .max(finding.error().unwrap_or(0.0)),
    );
    if let Some(typical) = finding.typical.filter(|_| !noise.is_empty()) {
        let growth: String = percent(change(finding.old, typical.value));
        noise += &format!(
            ", in a typical turn {growth}{}",
            plus_or_minus(typical.margin)
        );
    }
    format!(
        "{}: {} {old} → {new}{} ({}{noise}, budget {}%)",
        name_of(row, quote),
        quote(&measure.info.key),
        qualifier(measure),
        percent(change(finding.old, finding.new)),
        limit.percent,
    )
}

/// A unit can be any text in a loaded profile.
fn amount(measure: &Measure, value: f64, quote: Quote) -> String {
    match measure.info.unit.as_str() {
        "" | "ns" => quantity(measure, value),
        _ => quote(&quantity(measure, value)),
    }
}
