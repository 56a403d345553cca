//! Holds each region that both profiles have to each limit.

use perfscope_profile::error::Error;
use perfscope_profile::profile::{Profile, Scope};

use super::compare::{CALLS, Comparison, Measure, RegionPair, change, combined};
use super::limit::{Floor, GrowthLimit, Per};
use super::noise::{Estimate, RunFigures, Schedule};

/// A limit that the user asked for, tied to the measure that it applies to.
pub(super) struct Limit {
    /// An index into the comparison's measures.
    pub(super) measure: usize,
    pub(super) percent: f64,
    /// As a count of the event.
    pub(super) floor: Option<f64>,
    /// How many regions were held to it.
    pub(super) regions: usize,
}

/// A region that is not simply within a limit.
pub(super) struct Finding {
    /// Indices into the comparison's regions and the judgement's limits.
    pub(super) region: usize,
    pub(super) limit: usize,
    pub(super) old: f64,
    pub(super) new: f64,
    /// How far chance alone could move `new` against the limit, if the runs were repeated.
    pub(super) noise: Option<f64>,
    /// The errors of `old` and `new`, which are 0 unless they are estimates.
    pub(super) errors: [f64; 2],
    /// What `new` would be if every pair of streaks were a typical one, if there were many.
    pub(super) typical: Option<Estimate>,
    pub(super) outcome: Ruling,
}

impl Finding {
    /// The error of the change, if either figure is an estimate.
    pub(super) fn error(&self) -> Option<f64> {
        Some(combined(self.errors)).filter(|&error| error > 0.0)
    }

    /// A margin as a percentage of the old figure, as the change is.
    pub(super) fn in_percent(&self, margin: f64) -> Option<f64> {
        Some(margin / self.old * 100.0).filter(|percent| percent.is_finite())
    }
}

/// From the worst to the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Ruling {
    Over,
    /// The runs vary so much, or the estimates are so rough, that it may be on either side of the limit.
    TooNoisy,
    /// It grew by more than the limit's share, but its total by no more than the floor.
    UnderFloor,
}

pub(super) struct Judgement {
    pub(super) limits: Vec<Limit>,
    /// The greatest growth comes first.
    pub(super) findings: Vec<Finding>,
}

impl Judgement {
    /// A limit that cannot be checked is an error, so that a broken measurement never passes.
    pub(super) fn new(
        comparison: &Comparison,
        requests: &[GrowthLimit],
        floors: &[Floor],
    ) -> Result<Judgement, Error> {
        Profile::check_same_kind(&comparison.profiles(), "compare")?;
        let mut limits: Vec<Limit> = Vec::new();
        for request in requests {
            limits.push(Limit {
                measure: (comparison.find_measure(&request.event))
                    .map_err(|cause| cannot_check(request, &cause))?,
                percent: request.percent,
                floor: None,
                regions: 0,
            });
        }
        for floor in floors {
            set_floor(comparison, &mut limits, floor)
                .map_err(|cause| Error::new(format!("--floor: {}: {cause}", floor.event)))?;
        }
        let mut checks: Vec<LimitCheck> = Vec::new();
        for (index, (limit, request)) in limits.iter_mut().zip(requests).enumerate() {
            let pairs: Vec<(usize, [f64; 2])> =
                pairs(comparison, limit).map_err(|cause| cannot_check(request, &cause))?;
            limit.regions = pairs.len();
            checks.extend(pairs.into_iter().map(|(region, figures)| LimitCheck {
                region,
                limit: index,
                figures,
            }));
        }
        let judge =
            |check: &LimitCheck| check.judge(comparison, &limits[check.limit], checks.len());
        let mut findings: Vec<Finding> = checks.iter().filter_map(judge).collect();
        findings.sort_by(|a, b| change(b.old, b.new).total_cmp(&change(a.old, a.new)));
        Ok(Judgement { limits, findings })
    }

    pub(super) fn with(&self, outcome: Ruling) -> impl Iterator<Item = &Finding> {
        (self.findings.iter()).filter(move |finding| finding.outcome == outcome)
    }

    pub(super) fn has(&self, outcome: Ruling) -> bool {
        self.with(outcome).next().is_some()
    }
}

fn cannot_check(request: &GrowthLimit, cause: &str) -> Error {
    Error::new(format!(
        "cannot check the budget for {}: {cause}",
        request.event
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
    let is_a_total: bool = comparison.per == Per::Total || measure.info.key == CALLS;
    let mut sides = ["old", "new"].into_iter().zip(comparison.profiles());
    if let Some((side, _)) = sides.find(|(_, profile)| is_a_total && profile.is_part) {
        return Err(format!(
            "the {side} profile is only a part of its run, so only figures per call can be compared"
        ));
    }
    // Uncore events exist in system rows alone, and the other rows lack nothing.
    let is_uncore: bool = comparison.regions.iter().all(|&region| {
        region.latest().scope == Scope::System || comparison.values(measure, region) == [None, None]
    });
    let mut pairs: Vec<(usize, [f64; 2])> = Vec::new();
    for (index, &region) in comparison.regions.iter().enumerate() {
        let RegionPair::Both { old, new: row } = region else {
            continue;
        };
        let is_stopped: bool = old.is_stopped || row.is_stopped;
        match comparison.values(measure, region) {
            [Some(old), Some(new)] => pairs.push((index, [old, new])),
            _ if is_uncore && row.scope != Scope::System => {}
            _ if is_stopped && comparison.has_measured_caller(row) => {}
            _ if is_stopped => {
                return Err(format!(
                    "PERFSCOPE_BUDGET stopped measuring `{}`, and no caller that is compared has its work; \
                     record it again, or choose other regions with --only",
                    row.path.join(" > "),
                ));
            }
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

/// One region against one limit.
struct LimitCheck {
    region: usize,
    limit: usize,
    /// The old and the new.
    figures: [f64; 2],
}

impl LimitCheck {
    /// `None` if the region is within the limit. `checks` is the number of all checks, since each
    /// is one more chance of a false alarm.
    fn judge(&self, comparison: &Comparison, limit: &Limit, checks: usize) -> Option<Finding> {
        let measure: &Measure = &comparison.measures[limit.measure];
        let region: RegionPair = comparison.regions[self.region];
        let schedule: &Schedule = &comparison.schedule;
        let samples: RunFigures = comparison.samples(measure, region, measure.per);
        let ([old, new], factor) = (self.figures, 1.0 + limit.percent / 100.0);
        let noise: Option<f64> = schedule.margin(&samples, factor, checks);
        let errors: [f64; 2] = comparison.errors(measure, region, measure.per);
        // Estimates scatter from run to run, so noise includes their error and the two do not add.
        let error: f64 = combined(errors);
        let typical: Option<Estimate> =
            schedule
                .typical(&samples, factor, checks)
                .map(|it| Estimate {
                    value: factor * old + it.value,
                    margin: it.margin.max(error),
                });
        let mean = Estimate {
            value: new,
            margin: noise.unwrap_or(0.0).max(error),
        };
        // The last factor keeps a change of exactly the limit from failing by rounding.
        let exceeds = |figure: f64| change(old, figure) > limit.percent * (1.0 + 1e-12);
        // The mean says on which side of the limit the region is. Either test can make that sure.
        let is_sure: bool = [mean]
            .into_iter()
            .chain(typical)
            .any(|it| match exceeds(new) {
                true => exceeds(it.value - it.margin),
                false => !exceeds(it.value + it.margin),
            });
        if is_sure && !exceeds(new) {
            return None;
        }

        let noise_in_total = || -> f64 {
            let totals: RunFigures = comparison.samples(measure, region, Per::Total);
            let error: f64 = combined(comparison.errors(measure, region, Per::Total));
            schedule
                .margin(&totals, 1.0, checks)
                .unwrap_or(0.0)
                .max(error)
        };
        let above_floor: Option<f64> = match (limit.floor, comparison.totals(measure, region)) {
            (Some(floor), [Some(old), Some(new)]) => Some(new - old - floor),
            _ => None,
        };
        let outcome: Ruling = match above_floor {
            Some(..=0.0) => exceeds(new).then_some(Ruling::UnderFloor)?,
            Some(excess) if excess <= noise_in_total() => Ruling::TooNoisy,
            _ if is_sure => Ruling::Over,
            _ => Ruling::TooNoisy,
        };
        Some(Finding {
            region: self.region,
            limit: self.limit,
            old,
            new,
            noise,
            errors,
            typical,
            outcome,
        })
    }
}
