//! Matches the regions and events of two profiles, and gives the figures to compare.

use std::cmp::Ordering;

use perfscope_events::event::position_of_key;
use perfscope_events::suggest::did_you_mean;
use perfscope_profile::profile::{EventInfo, Figure, Profile, Row, Run, RunRow};

use super::limit::Per;
use super::noise::{RunFigures, Schedule};

/// The name by which wall time is compared and given a limit.
pub(super) const WALL: &str = "wall";

/// The same for the number of calls.
pub(super) const CALLS: &str = "calls";

/// Below this coverage, most of a count is extrapolated.
const LOW_COVERAGE: f64 = 0.5;

/// Two global profiles, with their rows and events matched by name.
pub(super) struct Comparison<'a> {
    old: &'a Profile,
    new: &'a Profile,
    pub(super) per: Per,
    pub(super) schedule: Schedule,
    /// In the order of [`Row::key`].
    pub(super) regions: Vec<RegionPair<'a>>,
    /// Calls, wall time unless the runs were simulated, and the events that both runs counted in the same way.
    pub(super) measures: Vec<Measure>,
    pub(super) warnings: Vec<String>,
}

#[derive(Clone, Copy)]
pub(super) enum RegionPair<'a> {
    Both { old: &'a Row, new: &'a Row },
    Vanished(&'a Row),
    New(&'a Row),
}

impl<'a> RegionPair<'a> {
    /// The old row and the new.
    pub(super) fn sides(self) -> [Option<&'a Row>; 2] {
        match self {
            RegionPair::Both { old, new } => [Some(old), Some(new)],
            RegionPair::Vanished(old) => [Some(old), None],
            RegionPair::New(new) => [None, Some(new)],
        }
    }

    pub(super) fn latest(self) -> &'a Row {
        let (RegionPair::Both { new: row, .. } | RegionPair::Vanished(row) | RegionPair::New(row)) =
            self;
        row
    }
}

/// Takes two profiles' rows, which are sorted by [`Row::key`].
fn pair_up<'a>(old: &'a [Row], new: &'a [Row]) -> Vec<RegionPair<'a>> {
    let (mut old, mut new) = (old.iter().peekable(), new.iter().peekable());
    let next = || {
        let order = match (old.peek(), new.peek()) {
            (Some(old), Some(new)) => old.key().cmp(&new.key()),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        Some(match order {
            Ordering::Less => RegionPair::Vanished(old.next()?),
            Ordering::Greater => RegionPair::New(new.next()?),
            Ordering::Equal => RegionPair::Both {
                old: old.next()?,
                new: new.next()?,
            },
        })
    };
    std::iter::from_fn(next).collect()
}

/// Something that both profiles have figures for.
pub(super) struct Measure {
    pub(super) info: EventInfo,
    pub(super) kind: MeasureKind,
    /// Always the total for calls, of which every call has just one.
    pub(super) per: Per,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum MeasureKind {
    Calls,
    Wall,
    Event {
        /// Among the events of the old and of the new profile.
        indices: [usize; 2],
        /// Only one run subtracted the library's overhead, so it is left in both.
        keeps_overhead: bool,
    },
}

impl Measure {
    /// The sum over the row's calls. `side` is 0 for the old profile and 1 for the new.
    fn sum(&self, row: &Row, side: usize) -> Option<u64> {
        match self.kind {
            MeasureKind::Calls => Some(row.calls),
            MeasureKind::Wall => Some(row.wall()?.total),
            MeasureKind::Event {
                indices,
                keeps_overhead: true,
            } => row.count(indices[side])?.total.uncompensated(),
            MeasureKind::Event { indices, .. } => row.total(indices[side]),
        }
    }

    /// The error of [`Measure::sum`].
    fn error(&self, row: &Row, side: usize) -> u64 {
        match self.kind {
            MeasureKind::Calls => 0,
            MeasureKind::Wall => row.estimated.wall_error_ns.total,
            MeasureKind::Event { indices, .. } => row.count_error(indices[side]).total,
        }
    }
}

/// The error of the difference between an old and a new estimate.
pub(super) fn combined([old, new]: [f64; 2]) -> f64 {
    old.hypot(new)
}

/// In percent. Any growth from nothing is infinite.
pub(super) fn change(old: f64, new: f64) -> f64 {
    if old == new {
        0.0
    } else {
        (new - old) / old.abs() * 100.0
    }
}

impl<'a> Comparison<'a> {
    pub(super) fn new(old: &'a Profile, new: &'a Profile, per: Per) -> Comparison<'a> {
        let calls = Measure {
            info: EventInfo::named(CALLS),
            kind: MeasureKind::Calls,
            per: Per::Total,
        };
        let wall = Measure {
            info: EventInfo {
                unit: "ns".to_owned(),
                ..EventInfo::named(WALL)
            },
            kind: MeasureKind::Wall,
            per,
        };
        let mut comparison = Comparison {
            old,
            new,
            per,
            schedule: Schedule::of([old, new]),
            regions: pair_up(&old.rows, &new.rows),
            measures: [calls]
                .into_iter()
                .chain((!new.is_simulated()).then_some(wall))
                .collect(),
            warnings: Vec::new(),
        };
        comparison.compare_hosts();
        let only_old = old.events().filter(|key| new.find_event(key).is_none());
        for key in new.events().chain(only_old) {
            match comparison.match_event(key) {
                Ok(measure) => comparison.measures.push(measure),
                Err(cause) if old.counted_event(key).or(new.counted_event(key)).is_some() => {
                    comparison
                        .warnings
                        .push(format!("{key} is not compared: {cause}"));
                }
                Err(_) => {}
            }
        }
        comparison.check_quality();
        comparison
    }

    /// The old and the new profile.
    pub(super) fn profiles(&self) -> [&'a Profile; 2] {
        [self.old, self.new]
    }

    /// The old and the new figure: for one call, or the total of one run.
    pub(super) fn values(&self, measure: &Measure, region: RegionPair) -> [Option<f64>; 2] {
        self.figures(measure, region, measure.per)
    }

    /// The old and the new total, whichever figure is being compared.
    pub(super) fn totals(&self, measure: &Measure, region: RegionPair) -> [Option<f64>; 2] {
        self.figures(measure, region, Per::Total)
    }

    fn figures(&self, measure: &Measure, region: RegionPair, per: Per) -> [Option<f64>; 2] {
        [0, 1].map(|side| {
            let row: &Row = region.sides()[side]?;
            Some(measure.sum(row, side)? as f64 / self.shares(row, side, per))
        })
    }

    /// The errors of the old and of the new figure, which are 0 unless the budget had it estimated.
    pub(super) fn errors(&self, measure: &Measure, region: RegionPair, per: Per) -> [f64; 2] {
        [0, 1].map(|side| {
            let profile: &Profile = self.profiles()[side];
            region.sides()[side].map_or(0.0, |row| {
                // The sum of runs takes their errors to be independent, but simulated runs all
                // measure the same calls, so repeating them makes nothing surer.
                let alike: usize = if row.is_simulated {
                    profile.runs.len().max(1)
                } else {
                    1
                };
                measure.error(row, side) as f64 * (alike as f64).sqrt()
                    / self.shares(row, side, per)
            })
        })
    }

    /// What a row's sum is divided by.
    fn shares(&self, row: &Row, side: usize, per: Per) -> f64 {
        match per {
            // Work that outlasts a reset is charged to a row that has had no call since.
            Per::Call => row.outermost_calls().max(1) as f64,
            Per::Total => self.profiles()[side].runs.len().max(1) as f64,
        }
    }

    /// The region's figure in each run. A profile that was not repeated has no runs.
    pub(super) fn samples(&self, measure: &Measure, region: RegionPair, per: Per) -> RunFigures {
        let figure: Figure = match measure.kind {
            MeasureKind::Calls => Figure::Calls,
            MeasureKind::Wall => Figure::Wall,
            MeasureKind::Event { .. } => Figure::Event(&measure.info.key),
        };
        let row: &Row = region.latest();
        let sample = |run: &Run| -> Option<f64> {
            let outermost = |it: &RunRow| it.calls.saturating_sub(it.recursive_calls).max(1);
            let shares: u64 = match per {
                Per::Call => outermost(run.row(row)?),
                Per::Total => 1,
            };
            Some(run.total(row, figure)? as f64 / shares as f64)
        };
        self.profiles()
            .map(|profile| profile.runs.iter().map(sample).collect())
    }

    /// The index of the measure that the user means by `typed`, or why there is none.
    pub(super) fn find_measure(&self, typed: &str) -> Result<usize, String> {
        let key: &str = match typed {
            "wall_ns" | "wall-time" | "duration_time" => WALL,
            other => other,
        };
        let keys = || self.measures.iter().map(|it| it.info.key.as_str());
        position_of_key(keys(), key)
            .or_else(|| keys().position(|known| known.eq_ignore_ascii_case(key)))
            .ok_or_else(|| self.why_not_compared(key))
    }

    /// The regions that both runs have, and that a budget stopped measuring in either.
    pub(super) fn stopped(&self) -> impl Iterator<Item = RegionPair<'a>> {
        let is_stopped = |region: &RegionPair| matches!(region, RegionPair::Both { old, new } if old.is_stopped || new.is_stopped);
        self.regions.iter().copied().filter(is_stopped)
    }

    /// Whether both runs measured a region that `row` is nested in, whose totals have its work.
    pub(super) fn has_measured_caller(&self, row: &Row) -> bool {
        (1..row.path.len()).any(|depth| {
            let key = (row.scope, &row.place, &row.path[..depth]);
            (self.regions.binary_search_by(|it| it.latest().key().cmp(&key))).is_ok_and(|at| {
                matches!(self.regions[at], RegionPair::Both { old, new } if !old.is_stopped && !new.is_stopped)
            })
        })
    }

    /// Whether a figure for one call of this region is for fewer calls than the table shows.
    pub(super) fn is_recursive(&self, region: RegionPair) -> bool {
        let mut rows = region.sides().into_iter().flatten();
        self.per == Per::Call && rows.any(|row| row.outermost_calls() < row.calls)
    }

    fn why_not_compared(&self, key: &str) -> String {
        if !self.regions.is_empty() && self.stopped().count() == self.regions.len() {
            return "PERFSCOPE_BUDGET stopped measuring every region that is compared; \
                    record it again, or compare their callers"
                .to_owned();
        }
        if self
            .old
            .find_event(key)
            .or(self.new.find_event(key))
            .is_some()
        {
            return self.match_event(key).err().unwrap_or_default();
        }
        if key == WALL {
            return "simulated runs have no times; give a budget to `instructions`".to_owned();
        }
        if self.new.metric_index(key).is_some() {
            return "it is a metric; give a budget to an event, `wall` or `calls`".to_owned();
        }
        format!(
            "neither run counted it{}",
            did_you_mean(key, self.new.events().chain([WALL, CALLS]))
        )
    }

    fn match_event(&self, key: &str) -> Result<Measure, String> {
        let find = |side: &str, profile: &'a Profile| {
            profile
                .find_event(key)
                .zip(profile.counted_event(key))
                .ok_or_else(|| match profile.unavailable(key) {
                    Some(reason) => format!("the {side} run did not count it: {reason}"),
                    None => format!("the {side} run did not count it"),
                })
        };
        let ((old_index, old), (new_index, new)) = (find("old", self.old)?, find("new", self.new)?);
        if let Some(clash) = old.clash_with(new) {
            return Err(format!("the runs differ in {clash}"));
        }
        if let Some((old, new)) = old.source.zip(new.source).filter(|(a, b)| a.is_unlike(*b)) {
            return Err(format!(
                "the old run's counts came from {old} and the new run's from {new}, \
                 which do not see the same things; record both with the same permissions and limits"
            ));
        }
        Ok(Measure {
            info: new.clone(),
            kind: MeasureKind::Event {
                indices: [old_index, new_index],
                keeps_overhead: old.compensation.is_some() != new.compensation.is_some(),
            },
            per: self.per,
        })
    }

    fn compare_hosts(&mut self) {
        let (old, new) = (&self.old.host, &self.new.host);
        let counts = self.old.cpu_count().zip(self.new.cpu_count());
        let (old_cpus, new_cpus) = counts.map_or_else(Default::default, |(old, new)| {
            (old.to_string(), new.to_string())
        });
        let differences: Vec<String> = [
            ("name", &old.hostname, &new.hostname),
            ("CPU", &old.cpu, &new.cpu),
            ("CPU count", &old_cpus, &new_cpus),
            ("kernel", &old.kernel, &new.kernel),
            ("simulator", &old.simulator, &new.simulator),
        ]
        .into_iter()
        .filter(|(_, old, new)| old != new)
        .map(|(what, old, new)| format!("{what} `{old}` and `{new}`"))
        .collect();
        if !differences.is_empty() {
            self.warnings
                .push(format!("the hosts differ: {}", differences.join("; ")));
        }
    }

    fn check_quality(&mut self) {
        let mut lowest = vec![1.0; self.measures.len()];
        for (side, profile) in self.profiles().into_iter().enumerate() {
            for row in &profile.rows {
                for (measure, lowest) in self.measures.iter().zip(&mut lowest) {
                    if let MeasureKind::Event { indices, .. } = measure.kind
                        && let Some(count) = row.count(indices[side])
                    {
                        *lowest = count.total.coverage().min(*lowest);
                    }
                }
            }
        }
        for (measure, lowest) in self.measures.iter().zip(lowest) {
            let key = &measure.info.key;
            if lowest < LOW_COVERAGE {
                let percent = (lowest * 100.0).floor();
                self.warnings.push(format!("{key} has low coverage, down to {percent}%, so its changes may be noise; count fewer events"));
            }
            if let MeasureKind::Event {
                keeps_overhead: true,
                ..
            } = measure.kind
            {
                self.warnings.push(format!("only one run subtracted perfscope's own {key}, so both are compared with them left in"));
            }
        }
        for (side, profile) in [("old", self.old), ("new", self.new)] {
            if profile.rows.iter().any(|row| row.open > 0) {
                self.warnings.push(format!("the {side} run has regions that were still open, whose figures are lower bounds"));
            }
            self.warnings.extend(
                profile
                    .warnings
                    .iter()
                    .map(|warning| format!("in the {side} run: {warning}")),
            );
        }
    }
}
