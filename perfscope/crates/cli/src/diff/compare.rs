//! Matches the regions and events of two profiles, and gives the figures to compare.

use std::cmp::Ordering;
use std::sync::Arc;

use perfscope_events::event::{is_instructions, position_of_key};
use perfscope_events::suggest::did_you_mean;
use perfscope_profile::profile::{PERCENTILES, Profile, Row};

use super::input::{Inputs, RunSeries};
use super::limit::Per;
use super::measure::{CALL_TIME, CALLS, Measure, MeasureKind, WALL};
use super::noise::RunFigures;

/// Below this coverage, most of a count is extrapolated.
const LOW_COVERAGE: f64 = 0.5;

/// Two global profiles, with their rows and events matched by name.
pub(super) struct Comparison<'a> {
    old: &'a Profile,
    new: &'a Profile,
    pub(super) per: Per,
    pub(super) inputs: &'a Inputs,
    /// In the order of [`Row::key`].
    pub(super) regions: Vec<RegionPair<'a>>,
    /// Calls, times unless the runs were simulated, and the events that both runs counted in the same way.
    pub(super) measures: Vec<Measure>,
    pub(super) warnings: Vec<String>,
    /// No limit applies to functions, so this is empty until the result is about to be shown.
    pub(super) functions: Vec<super::functions::FunctionChanges>,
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
    pub(super) fn new(inputs: &'a Inputs, per: Per) -> Comparison<'a> {
        let [old, new] = &inputs.profiles;
        let mut comparison = Comparison {
            old,
            new,
            per,
            inputs,
            regions: pair_up(&old.rows, &new.rows),
            measures: Measure::besides_events([old, new], per),
            warnings: Vec::new(),
            functions: Vec::new(),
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
        let series: &RunSeries = self.series(region);
        [0, 1].map(|side| measure.figure(region.sides()[side]?, side, per, &series.runs[side]))
    }

    /// The errors of the old and of the new figure. Each is 0 unless that is an estimate.
    pub(super) fn errors(&self, measure: &Measure, region: RegionPair, per: Per) -> [f64; 2] {
        let series: &RunSeries = self.series(region);
        [0, 1].map(|side| {
            let error = |row: &Row| measure.error(row, side, per, series.count(side));
            region.sides()[side].and_then(error).unwrap_or(0.0)
        })
    }

    /// The region's figure in each run. A profile that was not repeated has no runs.
    pub(super) fn samples(&self, measure: &Measure, region: RegionPair, per: Per) -> RunFigures {
        [0, 1].map(|side| {
            let runs = self.series(region).runs[side].iter();
            Vec::from_iter(runs.map(|run| measure.in_run(run, region.sides()[side]?, side, per)))
        })
    }

    pub(super) fn series(&self, region: RegionPair) -> &'a RunSeries {
        self.inputs.series_of(region.latest())
    }

    /// The path that the region had in the old run, if it was moved or renamed.
    pub(super) fn former_path(&self, row: &Row) -> Option<&'a [Arc<str>]> {
        let paths = Some(&self.inputs.former_paths).filter(|it| !it.is_empty())?;
        Some(paths.get(&(row.scope, row.path.clone()))?)
    }

    /// The index of the region with this path, in the scope of `row`.
    pub(super) fn position(&self, row: &Row, path: &[Arc<str>]) -> Option<usize> {
        let key = (row.scope, &row.place, path);
        (self
            .regions
            .binary_search_by(|it| it.latest().key().cmp(&key)))
        .ok()
    }

    /// The regions that are nested in the `region`th, at any depth.
    pub(super) fn nested_in(&self, region: usize) -> impl Iterator<Item = RegionPair<'a>> {
        let outer: &Row = self.regions[region].latest();
        (self.regions[region + 1..].iter().copied()).take_while(|it| {
            it.latest().scope == outer.scope && it.latest().path.starts_with(&outer.path)
        })
    }

    /// The index of the measure by which regions are ranked: wall time, or simulated instructions.
    pub(super) fn weight(&self) -> Option<usize> {
        let is_weight = |it: &Measure| match self.new.is_simulated() {
            true => is_instructions(&it.info.key),
            false => it.kind == MeasureKind::Wall,
        };
        self.measures.iter().position(is_weight)
    }

    /// The index of the measure that the user means by `typed`, or why there is none.
    pub(super) fn find_measure(&self, typed: &str) -> Result<usize, String> {
        let key: &str = match typed {
            "wall_ns" | "wall-time" | "duration_time" => WALL,
            "median" => "p50",
            "p999" => "p99.9",
            "call_ns" | "latency" | "mean" => CALL_TIME,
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

    /// Whether both runs measured one of `row`'s callers, whose totals include `row`'s work.
    pub(super) fn has_measured_caller(&self, row: &Row) -> bool {
        (1..row.path.len()).any(|depth| {
            self.position(row, &row.path[..depth]).is_some_and(|at| {
                matches!(self.regions[at], RegionPair::Both { old, new } if !old.is_stopped && !new.is_stopped)
            })
        })
    }

    /// Whether a figure for one call of this region is for fewer calls than the table shows.
    pub(super) fn is_recursive(&self, region: RegionPair) -> bool {
        let mut rows = region.sides().into_iter().flatten();
        self.per == Per::Call && rows.any(Row::is_recursive)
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
        let is_call_time: bool = key == CALL_TIME || PERCENTILES.iter().any(|it| it.0 == key);
        if (key == WALL || is_call_time) && self.new.is_simulated() {
            return "simulated runs have no times; give a budget to `instructions`".to_owned();
        }
        if is_call_time {
            return "the runs have no call times".to_owned();
        }
        if (key.strip_prefix(['p', 'P'])).is_some_and(|it| it.parse::<f64>().is_ok()) {
            let known: String = PERCENTILES.map(|it| it.0).join(", ");
            return format!("the percentiles that can have budgets are {known}");
        }
        if self.new.metric_index(key).is_some() {
            return "it is a metric; give a budget to an event, `wall`, `calls` or a percentile"
                .to_owned();
        }
        format!(
            "neither run counted it{}",
            did_you_mean(key, self.new.events().chain([WALL, CALLS, CALL_TIME]))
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
            // A level, such as `live-bytes`, cannot be divided among calls: any of them may hold
            // it.
            per: if new.is_level() { Per::Total } else { self.per },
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
