//! Holds each region that both profiles have to each limit.

use std::collections::HashMap;

use perfscope_profile::error::Error;
use perfscope_profile::profile::{Profile, Row, Scope};

use super::answer::Answer;
use super::causes::{self, NewMarks};
use super::compare::{Comparison, RegionPair, change, combined};
use super::limit::{Floor, GrowthLimit, Per};
use super::measure::{Measure, MeasureKind};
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
    /// How many regions of both runs could not be judged, for lack of items, call times or the
    /// event.
    pub(super) left_out: usize,
    /// It is a limit on call time that was derived from one on wall time, and applies only to
    /// futures.
    is_for_futures: bool,
}

/// A region that is over a limit, too noisy to judge, or excused only by the floor.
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
    /// `new` as the trimmed mean of the paired runs gives it, if there were enough pairs.
    pub(super) typical: Option<Estimate>,
    /// How much of the change may be rounding by the histogram of call times.
    pub(super) coarseness: f64,
    pub(super) outcome: Ruling,
    /// The region that took this one past the limit: itself, or one that is nested in it.
    pub(super) cause: usize,
    pub(super) new_marks: Option<NewMarks>,
}

impl Finding {
    pub(super) fn is_cause(&self) -> bool {
        self.cause == self.region
    }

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
    /// Causes come first, and then the greatest growth.
    pub(super) findings: Vec<Finding>,
    /// Only `compare` asks for these, and only where there are no limits.
    pub(super) answers: Vec<Answer>,
}

impl Judgement {
    /// The margins that the verdict states, by the indices of the region and the measure.
    pub(super) fn margins(&self) -> HashMap<(usize, usize), f64> {
        let of_findings = self.findings.iter().filter_map(|it| {
            Some((
                (it.region, self.limits[it.limit].measure),
                it.noise?.max(combined(it.errors)),
            ))
        });
        let of_answers =
            (self.answers.iter()).map(|it| ((it.region, it.measure), it.margin_of_mean));
        of_findings.chain(of_answers).collect()
    }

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
                    .map_err(|cause| cannot_check(&request.event, &cause))?,
                percent: request.percent,
                floor: None,
                regions: 0,
                left_out: 0,
                is_for_futures: false,
            });
        }
        for floor in floors {
            set_floor(comparison, &mut limits, floor)
                .map_err(|cause| Error::new(format!("--floor: {}: {cause}", floor.event)))?;
        }
        limits.extend(limits_for_futures(comparison, &limits));
        let mut checks: Vec<LimitCheck> = Vec::new();
        for (index, limit) in limits.iter_mut().enumerate() {
            let pairs: Vec<(usize, [f64; 2])> = pairs(comparison, limit).map_err(|cause| {
                let key: &str = &comparison.measures[limit.measure].info.key;
                cannot_check(requests.get(index).map_or(key, |it| &it.event), &cause)
            })?;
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
        causes::trace(comparison, &limits, &mut findings);
        findings.sort_by(|a, b| {
            (b.is_cause().cmp(&a.is_cause()))
                .then(change(b.old, b.new).total_cmp(&change(a.old, a.new)))
        });
        Ok(Judgement {
            limits,
            findings,
            answers: Vec::new(),
        })
    }

    pub(super) fn with(&self, outcome: Ruling) -> impl Iterator<Item = &Finding> {
        (self.findings.iter()).filter(move |finding| finding.outcome == outcome)
    }

    pub(super) fn has(&self, outcome: Ruling) -> bool {
        self.with(outcome).next().is_some()
    }
}

fn cannot_check(event: &str, cause: &str) -> Error {
    Error::new(format!("cannot check the budget for {event}: {cause}"))
}

fn is_timed_future(row: &Row) -> bool {
    row.is_async && row.call_time.max().is_some()
}

/// A future's wall time leaves out its waits, so a limit on wall time also limits its call time,
/// unless that has a limit of its own.
fn limits_for_futures(comparison: &Comparison, limits: &[Limit]) -> Vec<Limit> {
    let kind = |limit: &Limit| comparison.measures[limit.measure].kind;
    let call_time = (comparison.measures.iter()).position(|it| it.kind == MeasureKind::CallTime);
    let has_futures = |&measure: &usize| {
        comparison.regions.iter().any(|&region| {
            region
                .sides()
                .iter()
                .all(|it| it.is_some_and(is_timed_future))
                && !comparison
                    .values(&comparison.measures[measure], region)
                    .contains(&None)
        })
    };
    let has_its_own: bool = limits.iter().any(|it| kind(it) == MeasureKind::CallTime);
    let Some(measure) = call_time.filter(|it| !has_its_own && has_futures(it)) else {
        return Vec::new();
    };
    let of_wall = limits.iter().filter(|it| kind(it) == MeasureKind::Wall);
    Vec::from_iter(of_wall.map(|limit| Limit {
        measure,
        is_for_futures: true,
        ..*limit
    }))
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
fn pairs(comparison: &Comparison, limit: &mut Limit) -> Result<Vec<(usize, [f64; 2])>, String> {
    let measure: &Measure = &comparison.measures[limit.measure];
    let is_a_total: bool = measure.per == Per::Total && measure.is_sum();
    let mut sides = ["old", "new"].into_iter().zip(comparison.profiles());
    if let Some((side, _)) = sides.find(|(_, profile)| is_a_total && profile.is_part) {
        return Err(format!(
            "the {side} profile is only a part of its run, so only figures per call can be compared"
        ));
    }
    // Uncore events exist only in system rows, so it is no error that other rows lack them.
    let is_uncore: bool = comparison.regions.iter().all(|&region| {
        region.latest().scope == Scope::System || comparison.values(measure, region) == [None, None]
    });
    let mut pairs: Vec<(usize, [f64; 2])> = Vec::new();
    for (index, &region) in comparison.regions.iter().enumerate() {
        let RegionPair::Both { old, new: row } = region else {
            continue;
        };
        let is_stopped: bool = old.is_stopped || row.is_stopped;
        let lacks_items = |it: &Row| {
            measure.per == Per::Item && measure.is_sum() && it.items.is_none_or(|it| it == 0)
        };
        match comparison.values(measure, region) {
            _ if limit.is_for_futures && !(is_timed_future(old) && is_timed_future(row)) => {}
            [Some(old), Some(new)] => pairs.push((index, [old, new])),
            _ if measure.is_of_call_times() || lacks_items(old) || lacks_items(row) => {
                limit.left_out += 1;
            }
            // The programs of a suite need not all count the same events.
            [None, None] if comparison.inputs.is_suite && !is_stopped => limit.left_out += 1,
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
        true if limit.left_out > 0 && measure.per == Per::Item && measure.is_sum() => {
            Err("no region counts items in both runs; count them with `Guard::items`".to_owned())
        }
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
        let schedule: &Schedule = &comparison.series(region).schedule;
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
        // The 1e-12 allows for rounding, so that a change of exactly the limit passes.
        let exceeds = |figure: f64| change(old, figure) > limit.percent * (1.0 + 1e-12);
        let coarseness = |side: usize| {
            region.sides()[side].map_or(0.0, |row| measure.coarseness(row) * self.figures[side])
        };
        let coarseness: f64 = combined([0, 1].map(coarseness));
        // The mean decides on which side of the limit the region is. That is sure if either the
        // mean or the trimmed mean is on that side by more than its margin.
        let is_sure: bool = [mean]
            .into_iter()
            .chain(typical)
            .any(|it| match exceeds(new) {
                true => exceeds(it.value - it.margin.max(coarseness)),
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
            coarseness,
            outcome,
            cause: self.region,
            new_marks: None,
        })
    }
}
