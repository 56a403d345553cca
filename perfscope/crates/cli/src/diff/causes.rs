//! Why regions are over their limits. A region's total includes the regions nested in it, so one
//! that grows can push all its callers over their limits too.

use std::collections::{HashMap, HashSet};

use perfscope_events::event::is_instructions;
use perfscope_profile::profile::{FunctionTable, Row, Scope, WHOLE_PROGRAM};

use super::compare::{Comparison, RegionPair};
use super::follow::{moved, unique_pairs};
use super::judge::{Finding, Limit, Ruling};
use super::limit::Per;
use super::measure::Measure;

/// The most instructions that a mark is taken to add to a call, besides the library's own: a small
/// function may no longer be inlined, and registers are saved around the edges.
const MOST_FOR_A_MARK: f64 = 30.0;

/// A future is also wrapped in another, and moved.
const MOST_FOR_A_FUTURE: f64 = 150.0;

/// A function is named if it grew by this share of what the first one did.
const WORTH_NAMING: f64 = 0.1;
const MOST_FUNCTIONS: usize = 3;

/// Regions that only the new run has, and whose marks may be all that made their caller grow.
pub(super) struct NewMarks {
    /// The one that is called most.
    pub(super) busiest: String,
    /// The caller's growth, divided by their calls.
    pub(super) each_call: f64,
}

/// What turns a figure for one call or item into the total of one new run.
fn weight(comparison: &Comparison, measure: &Measure, region: RegionPair) -> f64 {
    let row: &Row = region.latest();
    let runs: f64 = comparison.series(region).count(1) as f64;
    match measure.per {
        Per::Total if measure.is_sum() => 1.0,
        Per::Item if measure.is_sum() => row.items.unwrap_or(1) as f64 / runs,
        // The peak of a caller is at least that of any one call inside it.
        _ if measure.info.is_peak() => 1.0,
        _ => row.outermost_calls().max(1) as f64 / runs,
    }
}

/// Sets [`Finding::new_marks`] and [`Finding::cause`].
pub(super) fn trace(comparison: &Comparison, limits: &[Limit], findings: &mut [Finding]) {
    let old_names: HashSet<&str> = comparison.profiles()[0]
        .rows
        .iter()
        .map(Row::name)
        .collect();
    let is_over = |finding: &Finding| finding.outcome == Ruling::Over;
    // The growth in one run, and how much of that the limit allows.
    let growth = |finding: &Finding| {
        let limit: &Limit = &limits[finding.limit];
        let region: RegionPair = comparison.regions[finding.region];
        let weight: f64 = weight(comparison, &comparison.measures[limit.measure], region);
        [
            finding.new - finding.old,
            finding.old * limit.percent / 100.0,
        ]
        .map(|it| it * weight)
    };
    let over = findings.iter().enumerate().filter(|it| is_over(it.1));
    let positions: HashMap<(usize, usize), usize> =
        HashMap::from_iter(over.map(|(at, it)| ((it.region, it.limit), at)));

    // For each finding: the summed growth of the nearest findings nested in it, and which of them
    // grew most.
    let mut inside: Vec<(f64, Option<usize>)> = vec![(0.0, None); findings.len()];
    for (at, finding) in findings.iter().enumerate().filter(|it| is_over(it.1)) {
        let row: &Row = comparison.regions[finding.region].latest();
        let caller: Option<&usize> = (1..row.path.len()).rev().find_map(|depth| {
            positions.get(&(comparison.position(row, &row.path[..depth])?, finding.limit))
        });
        if let Some((sum, greatest)) = caller.map(|&caller| &mut inside[caller]) {
            *sum += growth(finding)[0];
            if greatest.is_none_or(|it| growth(&findings[it])[0] < growth(finding)[0]) {
                *greatest = Some(at);
            }
        }
    }
    let mut nearer_cause: Vec<Option<usize>> = vec![None; findings.len()];
    for (at, finding) in findings.iter_mut().enumerate().filter(|it| is_over(it.1)) {
        let ([grown, allowed], (explained, greatest)) = (growth(finding), inside[at]);
        // The 1e-9 allows for rounding, where what is unexplained is exactly what the limit allows.
        nearer_cause[at] = greatest.filter(|_| grown <= (explained + allowed) * (1.0 + 1e-9));
        let measure: &Measure = &comparison.measures[limits[finding.limit].measure];
        if nearer_cause[at].is_none() && is_instructions(&measure.info.key) {
            let marks: Vec<&Row> = new_marks(comparison, finding.region, &old_names);
            let runs: f64 = comparison
                .series(comparison.regions[finding.region])
                .count(1) as f64;
            let calls: f64 = marks.iter().map(|it| it.calls as f64).sum::<f64>() / runs;
            let busiest = marks.iter().max_by_key(|it| it.calls);
            let each = |row: &Row| {
                if row.is_async {
                    MOST_FOR_A_FUTURE
                } else {
                    MOST_FOR_A_MARK
                }
            };
            let most: f64 = marks
                .iter()
                .map(|it| it.calls as f64 * each(it))
                .sum::<f64>()
                / runs;
            let could_be_marks: bool = grown - explained - allowed <= most;
            finding.new_marks = busiest.filter(|_| could_be_marks).map(|it| NewMarks {
                busiest: it.name().to_owned(),
                each_call: (grown - explained) / calls,
            });
        }
    }
    for at in 0..findings.len() {
        let last = std::iter::successors(Some(at), |&it| nearer_cause[it]).last();
        let cause: &Finding = &findings[last.unwrap_or(at)];
        let (region, is_of_marks): (usize, bool) = (cause.region, cause.new_marks.is_some());
        findings[at].cause = region;
        if is_of_marks {
            findings[at].outcome = Ruling::TooNoisy;
        }
    }
}

fn new_marks<'a>(comparison: &Comparison<'a>, region: usize, old: &HashSet<&str>) -> Vec<&'a Row> {
    let nested: Vec<RegionPair> = match comparison.regions[region].latest().name() {
        WHOLE_PROGRAM => comparison.regions.clone(),
        _ => comparison.nested_in(region).collect(),
    };
    let is_new = |row: &&Row| row.scope == Scope::Thread && !old.contains(row.name());
    nested
        .into_iter()
        .map(RegionPair::latest)
        .filter(is_new)
        .collect()
}

/// The child of the finding's region that accounts for over half of its growth, and is new or
/// called more often.
pub(super) fn busier_child<'a>(
    comparison: &Comparison<'a>,
    measure: &Measure,
    finding: &Finding,
) -> Option<RegionPair<'a>> {
    let region: RegionPair = comparison.regions[finding.region];
    let [Some(old), Some(new)] = comparison.totals(measure, region) else {
        return None;
    };
    // Scales the old totals to the new run's number of calls or items.
    let scale: f64 = (new / finding.new) / (old / finding.old);
    let calls: &Measure = &comparison.measures[0];
    let growth = |measure: &Measure, child: RegionPair| {
        let [old, new] = comparison
            .totals(measure, child)
            .map(|it| it.unwrap_or(0.0));
        new - scale * old
    };
    let is_child = |it: &RegionPair| it.latest().path.len() == region.latest().path.len() + 1;
    (comparison.nested_in(finding.region).filter(is_child))
        .filter(|&child| measure.is_sum() && growth(calls, child) > 0.5)
        .find(|&child| growth(measure, child) > (new - scale * old) / 2.0)
}

/// The functions whose own counts of `event` grew most, each with its old and new count in one run.
pub(super) fn grown_functions<'a>(
    comparison: &Comparison<'a>,
    event: &str,
) -> Vec<(&'a str, [f64; 2])> {
    let table = |side: usize| -> Option<&FunctionTable> {
        (comparison.profiles()[side].counted_functions.iter()).find(|it| it.subject == event)
    };
    let (Some(old), Some(new)) = (table(0), table(1)) else {
        return Vec::new();
    };
    let [mut old, new]: [HashMap<&str, u64>; 2] = [old, new]
        .map(|it| HashMap::from_iter(it.functions.iter().map(|it| (&*it.name, it.own.weight))));
    let alone = |ours: &HashMap<&'a str, u64>, theirs: &HashMap<&'a str, u64>| -> Vec<&'a str> {
        Vec::from_iter(ours.keys().copied().filter(|it| !theirs.contains_key(it)))
    };
    // A function that was renamed, and is otherwise as it was, has the very same count.
    for is_by_count in [true, false] {
        let names: [Vec<&str>; 2] = [alone(&old, &new), alone(&new, &old)];
        let counted = [(&names[0], &old), (&names[1], &new)]
            .map(|(names, counts)| Vec::from_iter(names.iter().map(|&it| (counts[it], it))));
        let pairs: Vec<(&str, &str)> = match is_by_count {
            true => unique_pairs(counted),
            false => moved(names[0].iter().copied(), names[1].iter().copied()),
        };
        for (was, is) in pairs {
            old.insert(is, old[was]);
            old.remove(was);
        }
    }
    let runs: [f64; 2] = [0, 1].map(|side| comparison.inputs.longest_series().count(side) as f64);
    let counts = |(&name, &count): (&&'a str, &u64)| {
        let before: u64 = old.get(name).copied().unwrap_or(0);
        (name, [before as f64 / runs[0], count as f64 / runs[1]])
    };
    let growth = |(_, [old, new]): &(&str, [f64; 2])| new - old;
    let mut grown: Vec<(&str, [f64; 2])> = new.iter().map(counts).collect();
    grown.sort_by(|a, b| growth(b).total_cmp(&growth(a)).then(a.0.cmp(b.0)));
    let least: f64 = grown.first().map_or(0.0, growth) * WORTH_NAMING;
    grown.truncate(MOST_FUNCTIONS);
    grown.retain(|it| growth(it) > least.max(0.0));
    grown
}
