//! The kinds of figure that can be compared, and how each is read from a row.

use perfscope_profile::profile::{EventInfo, Figure, PERCENTILES, Profile, Row, Run, RunRow};

use super::limit::Per;

/// The name by which wall time is compared and given a limit.
pub(super) const WALL: &str = "wall";

/// The same for the number of calls.
pub(super) const CALLS: &str = "calls";

/// The same for the mean time from a call's beginning to its end. A future's wall time has only its polls.
pub(super) const CALL_TIME: &str = "call-time";

/// A recorded call time is the middle of a bucket, and within this share of all that the bucket holds.
const BUCKET_ERROR: f64 = 0.059;

/// Something that both profiles have figures for.
pub(super) struct Measure {
    pub(super) info: EventInfo,
    pub(super) kind: MeasureKind,
    /// For the number of calls this is always the total, since calls per call would be 1.
    pub(super) per: Per,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum MeasureKind {
    Calls,
    Wall,
    CallTime,
    /// By its index in [`PERCENTILES`].
    Percentile(usize),
    Event {
        /// Among the events of the old and of the new profile.
        indices: [usize; 2],
        /// Only one run subtracted the library's overhead, so it is left in both.
        keeps_overhead: bool,
    },
}

impl Measure {
    /// The calls, and those times that the profiles have.
    pub(super) fn besides_events(profiles: [&Profile; 2], per: Per) -> Vec<Measure> {
        let time = |key: &str, kind: MeasureKind| Measure {
            info: EventInfo {
                unit: "ns".to_owned(),
                ..EventInfo::named(key)
            },
            kind,
            per,
        };
        let mut measures = vec![Measure {
            info: EventInfo::named(CALLS),
            kind: MeasureKind::Calls,
            per: Per::Total,
        }];
        measures.extend((!profiles[1].is_simulated()).then(|| time(WALL, MeasureKind::Wall)));
        let is_timed = |it: &&Profile| it.rows.iter().any(|row| row.call_time.max().is_some());
        if profiles.iter().all(is_timed) {
            measures.push(time(CALL_TIME, MeasureKind::CallTime));
            let percentiles = PERCENTILES.iter().enumerate();
            measures.extend(percentiles.map(|(at, it)| time(it.0, MeasureKind::Percentile(at))));
        }
        measures
    }

    pub(super) fn is_of_call_times(&self) -> bool {
        matches!(
            self.kind,
            MeasureKind::CallTime | MeasureKind::Percentile(_)
        )
    }

    /// Whether it is a sum, which can be divided among calls, items or runs.
    pub(super) fn is_sum(&self) -> bool {
        !matches!(self.kind, MeasureKind::Percentile(_)) && !self.info.is_peak()
    }

    /// `side` is 0 for the old profile and 1 for the new, and `runs` are those that the row adds up.
    pub(super) fn figure(&self, row: &Row, side: usize, per: Per, runs: &[Run]) -> Option<f64> {
        // The margin of noise is that of the runs' mean. So a peak or a percentile is the mean of
        // each run's, and not that of the merged row.
        if !self.is_sum() {
            let each = Vec::from_iter(runs.iter().filter_map(|it| self.in_run(it, row, side, per)));
            if !each.is_empty() {
                return Some(each.iter().sum::<f64>() / each.len() as f64);
            }
        }
        let whole: f64 = match self.kind {
            MeasureKind::Calls => row.calls as f64,
            MeasureKind::Wall => row.wall()?.total as f64,
            MeasureKind::CallTime => row.call_time.mean()? * row.outermost_calls() as f64,
            MeasureKind::Percentile(at) => row.call_time.quantile(PERCENTILES[at].1)? as f64,
            MeasureKind::Event {
                indices,
                keeps_overhead: true,
            } => row.count(indices[side])?.total.uncompensated()? as f64,
            MeasureKind::Event { indices, .. } => row.total(indices[side])? as f64,
        };
        Some(whole / self.shares(per, row.outermost_calls(), row.items, runs.len())?)
    }

    /// The error of [`Measure::figure`], which is 0 unless that is an estimate.
    pub(super) fn error(&self, row: &Row, side: usize, per: Per, runs: usize) -> Option<f64> {
        let error: u64 = match self.kind {
            MeasureKind::Wall => row.estimated.wall_error_ns.total,
            MeasureKind::Event { indices, .. } => row.count_error(indices[side]).total,
            _ => 0,
        };
        // The sum of runs takes their errors to be independent, but an earlier release's simulated
        // runs all measured the same calls, so repeating them made nothing surer.
        let alike: usize = if row.is_simulated { runs } else { 1 };
        let shares: f64 = self.shares(per, row.outermost_calls(), row.items, runs)?;
        Some(error as f64 * (alike as f64).sqrt() / shares)
    }

    /// By what share the buckets of call times may have moved the row's figure. The extremes are exact.
    pub(super) fn coarseness(&self, row: &Row) -> f64 {
        let times = &row.call_time;
        match (self.kind, times.min(), times.max()) {
            (MeasureKind::Percentile(at), ..) if PERCENTILES[at].1 == 1.0 => 0.0,
            (_, Some(min), Some(max)) if self.is_of_call_times() && times.calls() > 2 => {
                BUCKET_ERROR.min((max - min) as f64 / max.max(1) as f64)
            }
            _ => 0.0,
        }
    }

    /// The figure in one of the runs that `row` adds up.
    pub(super) fn in_run(&self, run: &Run, row: &Row, side: usize, per: Per) -> Option<f64> {
        let part: Option<&RunRow> = run.row(row);
        let calls: Option<u64> = part.map(|it| it.calls.saturating_sub(it.recursive_calls));
        let whole: f64 = match self.kind {
            MeasureKind::Calls => run.total(row, Figure::Calls)? as f64,
            MeasureKind::Wall => run.total(row, Figure::Wall)? as f64,
            MeasureKind::CallTime => *part?.call_ns.first()? as f64 * calls? as f64,
            MeasureKind::Percentile(at) => *part?.call_ns.get(at + 1)? as f64,
            MeasureKind::Event {
                indices,
                keeps_overhead,
            } => {
                // A run stores its count with the overhead subtracted. That is added back in
                // proportion to the run's calls.
                let overhead: u64 = row.count(indices[side])?.total.overhead;
                let share: f64 = part.map_or(0, |it| it.calls) as f64 / row.calls.max(1) as f64;
                let given_back: f64 = if keeps_overhead {
                    overhead as f64 * share
                } else {
                    0.0
                };
                run.total(row, Figure::Event(&self.info.key))? as f64 + given_back
            }
        };
        let calls: u64 = calls.or((per == Per::Total && self.is_sum()).then_some(0))?;
        Some(whole / self.shares(per, calls, part.and_then(|it| it.items), 1)?)
    }

    /// What a sum is divided by.
    fn shares(&self, per: Per, calls: u64, items: Option<u64>, runs: usize) -> Option<f64> {
        Some(match per {
            _ if !self.is_sum() => 1.0,
            // A call that began before a reset leaves a row with work and no calls.
            Per::Call => calls.max(1) as f64,
            Per::Item => items.filter(|&it| it > 0)? as f64,
            Per::Total => runs.max(1) as f64,
        })
    }
}
