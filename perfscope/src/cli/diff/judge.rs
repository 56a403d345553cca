//! Holds each region that both profiles have to each budget.

use super::budget::{Budget, Floor};
use super::compare::{Comparison, Measure, Region, change};
use crate::error::Error;
use crate::profile::Scope;

/// A budget, tied to what it limits.
pub(super) struct Limit {
    /// An index into the comparison's measures.
    pub(super) measure: usize,
    pub(super) percent: f64,
    /// As a count of the event.
    pub(super) floor: Option<f64>,
    /// How many regions were held to it.
    pub(super) regions: usize,
}

/// A region that is not simply within a budget.
pub(super) struct Finding {
    /// Indices into the comparison's regions and the judgement's limits.
    pub(super) region: usize,
    pub(super) limit: usize,
    pub(super) old: f64,
    pub(super) new: f64,
    pub(super) outcome: Outcome,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Outcome {
    Over,
    /// It grew by more than the budget's share, but its total by no more than the floor.
    UnderFloor,
}

pub(super) struct Judgement {
    pub(super) limits: Vec<Limit>,
    /// The greatest growth comes first.
    pub(super) findings: Vec<Finding>,
}

impl Judgement {
    /// A budget that cannot be checked is an error, so that a broken measurement never passes.
    pub(super) fn new(
        comparison: &Comparison,
        budgets: &[Budget],
        floors: &[Floor],
    ) -> Result<Judgement, Error> {
        let mut limits: Vec<Limit> = Vec::new();
        for budget in budgets {
            limits.push(Limit {
                measure: (comparison.find_measure(&budget.event))
                    .map_err(|cause| cannot_check(budget, &cause))?,
                percent: budget.percent,
                floor: None,
                regions: 0,
            });
        }
        for floor in floors {
            set_floor(comparison, &mut limits, floor)
                .map_err(|cause| Error::new(format!("--floor: {}: {cause}", floor.event)))?;
        }
        let mut findings: Vec<Finding> = Vec::new();
        for (index, (limit, budget)) in limits.iter_mut().zip(budgets).enumerate() {
            let pairs: Vec<(usize, [f64; 2])> =
                pairs(comparison, limit).map_err(|cause| cannot_check(budget, &cause))?;
            limit.regions = pairs.len();
            findings.extend(pairs.into_iter().filter_map(|(region, [old, new])| {
                Some(Finding {
                    outcome: outcome(comparison, limit, region, [old, new])?,
                    region,
                    limit: index,
                    old,
                    new,
                })
            }));
        }
        findings.sort_by(|a, b| change(b.old, b.new).total_cmp(&change(a.old, a.new)));
        Ok(Judgement { limits, findings })
    }

    pub(super) fn with(&self, outcome: Outcome) -> impl Iterator<Item = &Finding> {
        (self.findings.iter()).filter(move |finding| finding.outcome == outcome)
    }

    pub(super) fn has(&self, outcome: Outcome) -> bool {
        self.with(outcome).next().is_some()
    }
}

fn cannot_check(budget: &Budget, cause: &str) -> Error {
    Error::new(format!(
        "cannot check the budget for {}: {cause}",
        budget.event
    ))
}

fn set_floor(comparison: &Comparison, limits: &mut [Limit], floor: &Floor) -> Result<(), String> {
    let measure: usize = comparison.find_measure(&floor.event)?;
    let count: f64 = floor.as_count(&comparison.measures[measure].info)?;
    if limits.iter().all(|limit| limit.measure != measure) {
        return Err("it has no budget; give it one with --fail-over".to_owned());
    }
    for limit in limits.iter_mut().filter(|limit| limit.measure == measure) {
        limit.floor = Some(count);
    }
    Ok(())
}

/// The index of each region that the limit applies to, with its old and its new figure.
fn pairs(comparison: &Comparison, limit: &Limit) -> Result<Vec<(usize, [f64; 2])>, String> {
    let measure: &Measure = &comparison.measures[limit.measure];
    // Uncore events exist in system rows alone, and the other rows lack nothing.
    let is_uncore: bool = comparison.regions.iter().all(|&region| {
        region.latest().scope == Scope::System || comparison.values(measure, region) == [None, None]
    });
    let mut pairs: Vec<(usize, [f64; 2])> = Vec::new();
    for (index, &region) in comparison.regions.iter().enumerate() {
        let Region::Both { new: row, .. } = region else {
            continue;
        };
        match comparison.values(measure, region) {
            [Some(old), Some(new)] => pairs.push((index, [old, new])),
            _ if is_uncore && row.scope != Scope::System => {}
            [old, _] => {
                return Err(format!(
                    "the {} run did not count it in `{}`; count fewer events, or choose regions with --filter",
                    if old.is_none() { "old" } else { "new" },
                    row.path.join(" > "),
                ));
            }
        }
    }
    match pairs.is_empty() {
        true => Err("the runs have no region in common".to_owned()),
        false => Ok(pairs),
    }
}

/// `None` if the region is within the limit.
fn outcome(
    comparison: &Comparison,
    limit: &Limit,
    region: usize,
    [old, new]: [f64; 2],
) -> Option<Outcome> {
    // The margin keeps a change of exactly the budget from failing by rounding.
    if change(old, new) <= limit.percent * (1.0 + 1e-12) {
        return None;
    }
    let measure: &Measure = &comparison.measures[limit.measure];
    match (
        limit.floor,
        comparison.totals(measure, comparison.regions[region]),
    ) {
        (Some(floor), [Some(old), Some(new)]) if new - old <= floor => Some(Outcome::UnderFloor),
        _ => Some(Outcome::Over),
    }
}
