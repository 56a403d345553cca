//! The sentences that stand beside a comparison's figures.

use perfscope_profile::profile::{Row, Scope};
use perfscope_profile::report::table::grid::Style;
use perfscope_profile::report::{estimates, units};

use super::compare::{Comparison, Measure, change};
use super::judge::{Finding, Judgement, Limit, Ruling};
use super::sheet::{percent, qualifier, quantity};

/// The table marks every finding. The verdict spells out the worst of each kind.
const MOST_FINDINGS: usize = 20;

/// How a format keeps text that comes from a profile, such as a region's name, from being markup.
pub(super) type Quote = fn(&str) -> String;

pub(super) struct VerdictLine {
    pub(super) lead: &'static str,
    pub(super) style: Style,
    pub(super) text: String,
}

impl VerdictLine {
    fn new(lead: &'static str, style: Style, text: String) -> VerdictLine {
        VerdictLine { lead, style, text }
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
        let text: &str =
            "one call of a recursive function is an outermost call, with all that it leads to";
        notes.push(VerdictLine::new("note:", Style::Bold, text.to_owned()));
    }
    if comparison.profiles()[1].is_simulated() {
        let text: &str = "both runs were simulated, so there are no times";
        notes.push(VerdictLine::new("note:", Style::Bold, text.to_owned()));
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
        notes.push(VerdictLine::new("note:", Style::Bold, text.to_owned()));
    }
    notes.extend(runs(comparison).map(|text| VerdictLine::new("note:", Style::Bold, text)));
    let warnings = comparison.warnings.iter();
    notes.extend(warnings.map(|text| VerdictLine::new("warning:", Style::Caution, quote(text))));
    notes
}

/// How the runs were made, if they were repeated.
fn runs(comparison: &Comparison) -> Option<String> {
    let [old, new] = comparison.profiles().map(|it| it.runs.len().max(1));
    let order: &str = match comparison.schedule.took_turns() {
        true => "which took turns",
        false => {
            "which did not take turns, so a drift in the machine's speed can pass for a change in time"
        }
    };
    (comparison.schedule.is_repeated())
        .then(|| format!("the figures are means of {old} old and {new} new runs, {order}"))
}

/// Which limits were kept, and by which regions the others were not.
pub(super) fn verdict(
    comparison: &Comparison,
    judgement: &Judgement,
    quote: Quote,
) -> Vec<VerdictLine> {
    let mut notes: Vec<VerdictLine> = Vec::new();
    let mut list = |outcome: Ruling, lead: &'static str, style: Style| {
        let mut findings = judgement.with(outcome);
        for finding in findings.by_ref().take(MOST_FINDINGS) {
            let limit: &Limit = &judgement.limits[finding.limit];
            let text: String = describe(comparison, limit, finding, quote);
            notes.push(VerdictLine::new(lead, style, text));
        }
        if let more @ 1.. = findings.count() {
            let text: String = format!("{more} more, which are marked in the table");
            notes.push(VerdictLine::new(lead, style, text));
        }
    };
    list(Ruling::Over, "over budget:", Style::Alert);
    list(Ruling::TooNoisy, "too noisy to judge:", Style::Caution);

    if judgement.has(Ruling::TooNoisy) {
        let is_rough = |finding: &Finding| finding.error() > finding.noise;
        if !judgement.with(Ruling::TooNoisy).all(is_rough) {
            let text: &str = "noise fails no budget; to judge those regions, repeat more often, let the \
                              two programs take turns, or choose a steadier event";
            notes.push(VerdictLine::new("note:", Style::Bold, text.to_owned()));
        }
        if judgement.with(Ruling::TooNoisy).any(is_rough) {
            let text: &str = "an estimate's error fails no budget; to judge those regions, record \
                              with PERFSCOPE_BUDGET=off, or run for longer";
            notes.push(VerdictLine::new("note:", Style::Bold, text.to_owned()));
        }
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
    notes
}

fn describe(comparison: &Comparison, limit: &Limit, finding: &Finding, quote: Quote) -> String {
    let measure: &Measure = &comparison.measures[limit.measure];
    let row: &Row = comparison.regions[finding.region].latest();
    let scope: String = match row.scope {
        Scope::Thread => String::new(),
        wider => format!(" (whole {})", wider.name()),
    };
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
        Some(percent) => format!(" ±{}%", units::number(percent)),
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
        "{}{scope}: {} {old} → {new}{} ({}{noise}, budget {}%)",
        quote(&row.path.join(" > ")),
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
