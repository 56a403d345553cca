//! What must be said under the table for its numbers to be read rightly.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use super::Shown;
use super::figures::MetricBlocks;
use super::grid::{Style, TextPage};
use crate::profile::{EventInfo, Place, ProcessCpu, Profile, Row, Scope};
use crate::report::{estimates, units};

/// A vendor's metric group can lack dozens of events for one cause.
const MOST_NAMES: usize = 12;

/// The brief table has this many notes, and this many warnings.
const BRIEF_NOTES: usize = 3;

/// CPU time outside every region is worth a remark from this share and this amount on. Start-up
/// alone takes some milliseconds.
const NOTABLE_OUTSIDE_SHARE: f64 = 0.2;
const NOTABLE_OUTSIDE_NS: u64 = 20_000_000;

pub(super) struct Note {
    lead: &'static str,
    style: Style,
    text: String,
}

pub(super) fn write_all(page: &mut TextPage, notes: &[Note]) {
    if !notes.is_empty() {
        page.end_line();
    }
    notes
        .iter()
        .for_each(|note| page.note(note.lead, note.style, &note.text));
}

/// `shades` is the legend of the bars of running and waiting time.
pub(super) fn full(
    profile: &Profile,
    shown: &Shown,
    metrics: &MetricBlocks,
    shades: Option<String>,
) -> Vec<Note> {
    let remarks: Vec<String> = remarks(profile, shown, metrics);
    in_order(
        shades,
        legend(profile, &shown.events, metrics),
        remarks,
        &profile.warnings,
    )
}

/// Only the first few remarks that give the reader something to do. Also gives how many such, and
/// how many warnings, are left out.
pub(super) fn brief(
    profile: &Profile,
    shown: &Shown,
    metrics: &MetricBlocks,
) -> (Vec<Note>, usize) {
    let mut advice: Vec<String> = advice(profile, shown, metrics);
    let warnings: &[String] = &profile.warnings[..profile.warnings.len().min(BRIEF_NOTES)];
    let left_out: usize =
        advice.len().saturating_sub(BRIEF_NOTES) + profile.warnings.len() - warnings.len();
    advice.truncate(BRIEF_NOTES);
    let legend: Vec<Note> = legend(profile, &shown.events, metrics);
    (
        in_order(super::waits::legend(profile), legend, advice, warnings),
        left_out,
    )
}

fn in_order(
    shades: Option<String>,
    legend: Vec<Note>,
    remarks: Vec<String>,
    warnings: &[String],
) -> Vec<Note> {
    let led_by = |lead: &'static str, style: Style| move |text: String| Note { lead, style, text };
    (shades.map(led_by("spent:", Style::Plain)).into_iter())
        .chain(legend)
        .chain(remarks.into_iter().map(led_by("note:", Style::Bold)))
        .chain(
            warnings
                .iter()
                .cloned()
                .map(led_by("warning:", Style::Caution)),
        )
        .collect()
}

/// Explains the marks that this table has, and no others.
fn legend(profile: &Profile, events: &[(usize, &EventInfo)], metrics: &MetricBlocks) -> Vec<Note> {
    let any_row = |test: &dyn Fn(&Row) -> bool| profile.rows.iter().any(test);
    let any_count = |test: fn(&Row, usize) -> bool| {
        any_row(&|row| events.iter().any(|&(index, _)| test(row, index)))
    };
    let mut notes = Vec::new();
    let mut explain = |lead, style, text: &str| {
        notes.push(Note {
            lead,
            style,
            text: text.to_owned(),
        })
    };
    if any_row(&|row| row.is_stopped) {
        explain("(stopped)", Style::Caution, &stopped(profile));
    }
    if any_row(&|row| row.open > 0 && !row.is_stopped) {
        explain(
            "≥",
            Style::Caution,
            "still open, so these figures are lower bounds",
        );
    }
    if any_count(|row, index| {
        row.total(index).is_some() && row.count(index).is_some_and(|it| it.total.is_estimate())
    }) {
        explain(
            "~",
            Style::Plain,
            "estimated: the event shared a counter, and `ran` for only that part of the time",
        );
    }
    if let Some(text) = estimates::note(profile, events.iter().map(|&(index, _)| index)) {
        explain("~", Style::Plain, &text);
    }
    if any_row(&Row::is_mostly_overhead) {
        explain(
            "(overhead)",
            Style::Caution,
            "most of its self time went on measuring the regions nested in it",
        );
    }
    if any_count(|row, index| row.own(index).is_none() && !row.is_stopped) {
        explain(
            "-",
            Style::Plain,
            "not counted here: the event was unreadable, had no counter, or shared one and ran for under 1 ms",
        );
    }
    if !metrics.past_threshold.is_empty() {
        explain(
            "!",
            Style::Alert,
            &format!(
                "past the metric's threshold: {}",
                list(&metrics.past_threshold)
            ),
        );
    }
    if let Some(overhead) = &profile.overhead
        && any_row(&|row| profile.is_too_short(row))
    {
        let text = format!(
            "too short to trust: measuring adds about {} to each call{}, and {} to its caller's total",
            units::duration(overhead.inside_ns.round()),
            if any_row(&Row::is_estimated) {
                " that is measured in full"
            } else {
                ""
            },
            units::duration(overhead.region_ns.round()),
        );
        explain("*", Style::Caution, &text);
    }
    notes
}

fn stopped(profile: &Profile) -> String {
    let rows = profile.rows.iter().filter(|row| row.is_stopped);
    let calls: u64 = rows
        .clone()
        .map(|row| row.calls)
        .fold(0, u64::saturating_add);
    let mut text: String = format!(
        "{} row(s) were too short to measure within PERFSCOPE_BUDGET. Their {} calls are exact, \
         and their work is in their callers' self figures",
        rows.clone().count(),
        units::calls(calls)
    );
    if rows.clone().any(|row| row.path.len() == 1) {
        text += " (or in no row, for those with no caller)";
    }
    if let Some(budget) = profile.overhead.as_ref().and_then(|it| it.budget)
        && !profile.is_simulated()
    {
        let cost: String = units::duration(budget.clockless_ns.ceil());
        text += &format!(", with {cost} or more for counting each call");
    }
    text
}

/// The remarks that give the reader something to do, the most pressing first.
fn advice(profile: &Profile, shown: &Shown, metrics: &MetricBlocks) -> Vec<String> {
    let events: &[(usize, &EventInfo)] = &shown.events;
    let first = [
        super::samples::note_on_names(profile),
        super::heap::note_on_names(profile),
        outside_regions(profile),
    ];
    let mut advice: Vec<String> = first.into_iter().flatten().collect();
    for (cause, mut names) in profile.unavailable_by_cause() {
        if shown.is_brief && profile.metrics.is_automatic {
            names.retain(|name| profile.event_index(name).is_some());
        }
        advice
            .extend((!names.is_empty()).then(|| format!("{} not counted: {cause}", list(&names))));
    }
    let mut unexplained = metrics.without_values.clone();
    unexplained.retain(|name| profile.unavailable(name).is_none());
    if !unexplained.is_empty() {
        advice.push(format!(
            "no value for {}: in every row, an input is missing or a divisor is 0; check its formula with `perfscope list`",
            list(&unexplained)
        ));
    }
    let user_only: Vec<&str> = events
        .iter()
        .filter(|(_, event)| {
            event.is_user_only_unasked() || event.user_only && !event.simulated && !shown.is_brief
        })
        .map(|(_, event)| &*event.key)
        .collect();
    if !user_only.is_empty() {
        advice.push(format!(
            "counted in user space only, without the kernel: {}; for its share too, set \
             kernel.perf_event_paranoid=1, and give no `:u`",
            list(&user_only)
        ));
    }
    advice
}

pub(super) fn remarks(profile: &Profile, shown: &Shown, metrics: &MetricBlocks) -> Vec<String> {
    let events: &[(usize, &EventInfo)] = &shown.events;
    let mut remarks: Vec<String> = advice(profile, shown, metrics);
    if profile
        .samples
        .as_ref()
        .is_some_and(|it| it.is_looked_up && !it.stacks.is_empty())
    {
        remarks.push(super::samples::MERGED_FUNCTIONS.to_owned());
    }
    if profile.is_simulated() {
        remarks.push(
            "simulated: the counts are Callgrind's, of user space only, and there are no times"
                .to_owned(),
        );
    }
    if let runs @ 2.. = profile.runs.len() {
        remarks.push(format!(
            "totals are sums over {runs} runs; ± is the standard deviation of one run's total"
        ));
    }
    for (_, event) in events {
        if let Some(own) = event.compensation {
            remarks.push(format!(
                "perfscope's own {} were subtracted: {} for each call, and {} for each nested call",
                event.key, own.per_call, own.per_child
            ));
        }
    }
    if profile
        .rows
        .iter()
        .any(|row| row.is_async && !row.is_simulated)
    {
        remarks.push("a future's wall time covers its polls; the time of one call is from first poll to its end".to_owned());
    }
    if (profile.rows.iter()).any(|row| row.is_recursive() && row.call_time.calls() > 0) {
        remarks.push(
            "the time of one call of a recursive region is that of an outermost call".to_owned(),
        );
    }
    if has_parallel_regions(profile) && !profile.is_flat {
        remarks.push(
            "wall time adds up over threads and tasks, so a region can have more than its caller"
                .to_owned(),
        );
    }
    if has_work_for_other_groups(profile) {
        remarks.push(format!(
            "a row with 0 calls holds work for a call that began on another {}",
            super::group_kind(profile)
        ));
    }
    if profile.rows.iter().any(|row| row.place == Place::Unplaced) {
        remarks.push(format!(
            "[unplaced] holds the counts whose {} is not known",
            super::group_kind(profile)
        ));
    }
    remarks
}

fn outside_regions(profile: &Profile) -> Option<String> {
    let ProcessCpu {
        total_ns,
        outside_ns,
    } = profile.process_cpu?;
    let remedy: &str = match profile.samples {
        Some(_) => "`perfscope report --functions` shows where to add a mark",
        None => "`perfscope run --sample task-clock` shows its functions",
    };
    let share: f64 = outside_ns as f64 / total_ns as f64;
    let runs: u64 = profile.runs.len().max(1) as u64;
    (share >= NOTABLE_OUTSIDE_SHARE && outside_ns / runs >= NOTABLE_OUTSIDE_NS).then(|| {
        format!(
            "{} of the process's CPU time, {}, lay outside every region{}; {remedy}",
            units::percent(share),
            units::duration(outside_ns as f64),
            if profile.heap.is_empty() {
                ""
            } else {
                ", or went on samples of the heap"
            }
        )
    })
}

/// Whether the self times add up to visibly more than the roots' totals.
fn has_parallel_regions(profile: &Profile) -> bool {
    let rows = || profile.rows.iter().filter(|row| row.scope == Scope::Thread);
    let parts: f64 = rows().map(|row| row.wall_ns.own as f64).sum();
    let roots = rows().filter(|row| row.path.len() == 1);
    // A stopped root has no total to compare with.
    !roots.clone().any(|row| row.is_stopped)
        && parts > 1.01 * roots.map(|row| row.wall_ns.total as f64).sum::<f64>()
}

/// A row of a period between two snapshots can have no calls either, if they all began before it.
fn has_work_for_other_groups(profile: &Profile) -> bool {
    let rows = || profile.rows.iter().filter(|row| row.scope == Scope::Thread);
    let uncalled = BTreeSet::from_iter(rows().filter(|row| row.calls == 0).map(|row| &row.path));
    rows().any(|row| row.calls > 0 && uncalled.contains(&row.path))
}

pub(super) fn list(names: &[&str]) -> String {
    match names.split_at_checked(MOST_NAMES) {
        Some((shown, rest)) if !rest.is_empty() => {
            format!("{} and {} more", shown.join(", "), rest.len())
        }
        _ => names.join(", "),
    }
}
