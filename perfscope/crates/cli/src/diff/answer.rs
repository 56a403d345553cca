//! Whether the new program is faster, and by how much, for a comparison with no limits.

use perfscope_profile::profile::Row;

use super::compare::{Comparison, RegionPair, combined};
use super::measure::{Measure, MeasureKind};
use super::noise::{Estimate, RunFigures, Schedule};

/// An outermost region gets an answer if it costs at least this share of the costliest one.
const WORTH_ANSWERING: f64 = 0.05;

/// An answer is precise enough once its margin is this share of the old figure, or of the change.
const SHARE_OF_FIGURE: f64 = 0.01;
const SHARE_OF_CHANGE: f64 = 0.2;

pub(super) struct Answer {
    /// Indices into the comparison's regions and measures.
    pub(super) region: usize,
    pub(super) measure: usize,
    pub(super) old: f64,
    pub(super) new: f64,
    pub(super) difference: Estimate,
    /// That of `new - old`, even if the difference is the typical one.
    pub(super) margin_of_mean: f64,
    /// The difference is the turns' trimmed mean, which had a narrower margin than their plain
    /// mean.
    pub(super) is_typical: bool,
}

impl Answer {
    /// The costliest region first.
    pub(super) fn all(comparison: &Comparison) -> Vec<Answer> {
        let is_root = |&(_, region): &(usize, &RegionPair)| {
            let row: &Row = region.latest();
            matches!(region, RegionPair::Both { .. })
                && (1..row.path.len()).all(|it| comparison.position(row, &row.path[..it]).is_none())
        };
        let cost = |(at, &region): (usize, &RegionPair)| {
            let measure: usize = measure_of(comparison, region)?;
            let [old, new] = comparison.totals(&comparison.measures[measure], region);
            Some((at, measure, old?.max(new?)))
        };
        let roots = comparison.regions.iter().enumerate().filter(is_root);
        let mut roots: Vec<(usize, usize, f64)> = roots.filter_map(cost).collect();
        roots.sort_by(|a, b| b.2.total_cmp(&a.2));
        let least: f64 = roots.first().map_or(0.0, |it| it.2 * WORTH_ANSWERING);
        roots.retain(|it| it.2 >= least);
        // Faster and slower are each a chance of a false alarm.
        let checks: usize = 2 * roots.len();
        Vec::from_iter((roots.iter()).filter_map(|it| Answer::of(comparison, it.0, it.1, checks)))
    }

    fn of(comparison: &Comparison, at: usize, index: usize, checks: usize) -> Option<Answer> {
        let (region, measure): (RegionPair, &Measure) =
            (comparison.regions[at], &comparison.measures[index]);
        let [Some(old), Some(new)] = comparison.values(measure, region) else {
            return None;
        };
        let schedule: &Schedule = &comparison.series(region).schedule;
        let samples: RunFigures = comparison.samples(measure, region, measure.per);
        let mean = Estimate {
            value: new - old,
            margin: schedule.margin(&samples, 1.0, checks)?,
        };
        // Trimming would hide a change that shows in few turns, so the two estimates must agree.
        let is_better =
            |it: &Estimate| it.margin < mean.margin && (it.value - mean.value).abs() <= mean.margin;
        let typical: Option<Estimate> = schedule.typical(&samples, 1.0, checks).filter(is_better);
        let mut difference: Estimate = typical.unwrap_or(mean);
        let error: f64 = combined(comparison.errors(measure, region, measure.per));
        difference.margin = difference.margin.max(error);
        Some(Answer {
            region: at,
            measure: index,
            old,
            new,
            difference,
            margin_of_mean: mean.margin.max(error),
            is_typical: typical.is_some(),
        })
    }

    pub(super) fn is_precise(&self) -> bool {
        let Estimate { value, margin } = self.difference;
        margin <= (SHARE_OF_FIGURE * self.old).max(SHARE_OF_CHANGE * value.abs())
    }

    pub(super) fn word(&self) -> &'static str {
        match self.difference {
            Estimate { value, margin } if value < -margin => "faster",
            Estimate { value, margin } if value > margin => "slower",
            _ => "same",
        }
    }
}

/// A future is judged by its call time, since its wall time leaves out its waits.
fn measure_of(comparison: &Comparison, region: RegionPair) -> Option<usize> {
    let call_time = (comparison.measures.iter()).position(|it| it.kind == MeasureKind::CallTime);
    (call_time.filter(|_| region.latest().is_async)).or_else(|| comparison.weight())
}
