//! What changed between two runs, for each call of each region.

use std::cmp::Ordering;
use std::str::FromStr;

use super::{EventInfo, Profile, Row, Scope};
use crate::error::Error;
use crate::event::position_of_key;
use crate::suggest::did_you_mean;

/// The name by which wall time is compared and given a budget.
pub(crate) const WALL: &str = "wall";

/// Below this coverage, most of a count is extrapolated.
const LOW_COVERAGE: f64 = 0.5;

/// Two global profiles, with their rows and events matched by name.
pub(crate) struct Comparison<'a> {
    old: &'a Profile,
    new: &'a Profile,
    /// In the order of [`Row::key`].
    pub(crate) regions: Vec<Region<'a>>,
    /// Wall time, and the events that both runs counted in the same way.
    pub(crate) measures: Vec<Measure>,
    pub(crate) warnings: Vec<String>,
}

#[derive(Clone, Copy)]
pub(crate) enum Region<'a> {
    Both { old: &'a Row, new: &'a Row },
    Vanished(&'a Row),
    New(&'a Row),
}

impl<'a> Region<'a> {
    /// The old row and the new.
    pub(crate) fn sides(self) -> [Option<&'a Row>; 2] {
        match self {
            Region::Both { old, new } => [Some(old), Some(new)],
            Region::Vanished(old) => [Some(old), None],
            Region::New(new) => [None, Some(new)],
        }
    }

    pub(crate) fn latest(self) -> &'a Row {
        let (Region::Both { new: row, .. } | Region::Vanished(row) | Region::New(row)) = self;
        row
    }
}

/// Takes two profiles' rows, which are sorted by [`Row::key`].
fn pair_up<'a>(old: &'a [Row], new: &'a [Row]) -> Vec<Region<'a>> {
    let (mut old, mut new) = (old.iter().peekable(), new.iter().peekable());
    let next = || {
        let order = match (old.peek(), new.peek()) {
            (Some(old), Some(new)) => old.key().cmp(&new.key()),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        Some(match order {
            Ordering::Less => Region::Vanished(old.next()?),
            Ordering::Greater => Region::New(new.next()?),
            Ordering::Equal => Region::Both {
                old: old.next()?,
                new: new.next()?,
            },
        })
    };
    std::iter::from_fn(next).collect()
}

pub(crate) struct Measure {
    pub(crate) info: EventInfo,
    /// The event's index in the old and the new profile. Wall time has none.
    events: Option<[usize; 2]>,
    /// Only one run subtracted the library's overhead, so it is left in both.
    keeps_overhead: bool,
}

impl Measure {
    /// The old and the new total for one call.
    pub(crate) fn per_call(&self, region: Region) -> [Option<f64>; 2] {
        let per_call = |row: Option<&Row>, event: Option<usize>| {
            let row = row?;
            let total = match event {
                None => row.wall_ns.total,
                Some(event) if self.keeps_overhead => row.count(event)?.total.uncompensated()?,
                Some(event) => row.total(event)?,
            };
            // Work that outlasts a reset is charged to a row that has had no call since.
            Some(total as f64 / row.calls.max(1) as f64)
        };
        let [old, new] = region.sides();
        [
            per_call(old, self.events.map(|[old, _]| old)),
            per_call(new, self.events.map(|[_, new]| new)),
        ]
    }
}

/// In percent. Any growth from nothing is infinite.
pub(crate) fn change(old: f64, new: f64) -> f64 {
    if old == new {
        0.0
    } else {
        (new - old) / old.abs() * 100.0
    }
}

/// How far an event may grow, written as `instructions=2%`.
#[derive(Clone, Debug)]
pub(crate) struct Budget {
    pub(crate) event: String,
    pub(crate) percent: f64,
}

impl FromStr for Budget {
    type Err = Error;

    fn from_str(text: &str) -> Result<Budget, Error> {
        // An event's own terms, as in `cpu/event=0x3c/`, have equals signs too.
        let (event, limit) = text
            .rsplit_once('=')
            .filter(|(event, _)| !event.trim().is_empty())
            .ok_or_else(|| Error::new("write a budget as EVENT=PCT%, such as instructions=2%"))?;
        let number = limit.trim().strip_suffix('%').unwrap_or(limit).trim();
        match number.parse::<f64>() {
            Ok(percent) if percent.is_finite() && percent >= 0.0 => Ok(Budget {
                event: event.trim().to_owned(),
                percent,
            }),
            _ => Err(Error::new(format!(
                "`{limit}` is not a percentage of 0 or more, such as 2.5%"
            ))),
        }
    }
}

/// A region that is over a budget.
pub(crate) struct Excess {
    /// Indices into the comparison's regions and measures.
    pub(crate) region: usize,
    pub(crate) measure: usize,
    pub(crate) old: f64,
    pub(crate) new: f64,
    pub(crate) budget_percent: f64,
}

impl<'a> Comparison<'a> {
    pub(crate) fn new(old: &'a Profile, new: &'a Profile) -> Comparison<'a> {
        let wall = EventInfo {
            unit: "ns".to_owned(),
            ..EventInfo::named(WALL)
        };
        let mut comparison = Comparison {
            old,
            new,
            regions: pair_up(&old.rows, &new.rows),
            measures: vec![Measure {
                info: wall,
                events: None,
                keeps_overhead: false,
            }],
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
    pub(crate) fn profiles(&self) -> [&'a Profile; 2] {
        [self.old, self.new]
    }

    /// Every region that is over a budget, worst first.
    ///
    /// A budget that cannot be checked is an error, so that a broken measurement never passes.
    pub(crate) fn check(&self, budgets: &[Budget]) -> Result<Vec<Excess>, Error> {
        let mut excesses = Vec::new();
        for budget in budgets {
            self.check_one(budget, &mut excesses).map_err(|cause| {
                Error::new(format!(
                    "cannot check the budget for {}: {cause}",
                    budget.event
                ))
            })?;
        }
        excesses.sort_by(|a, b| change(b.old, b.new).total_cmp(&change(a.old, a.new)));
        Ok(excesses)
    }

    fn check_one(&self, budget: &Budget, excesses: &mut Vec<Excess>) -> Result<(), String> {
        let key = if matches!(&*budget.event, "wall_ns" | "wall-time" | "duration_time") {
            WALL
        } else {
            &budget.event
        };
        let keys = self
            .measures
            .iter()
            .map(|measure| measure.info.key.as_str());
        let found = position_of_key(keys, key).and_then(|at| Some((at, self.measures.get(at)?)));
        let Some((index, measure)) = found else {
            return Err(self.why_not_compared(key));
        };
        // Uncore events exist in system rows alone, and the other rows lack nothing.
        let has_value = |&region: &Region| measure.per_call(region) != [None, None];
        let is_uncore = (self.regions.iter().filter(|region| has_value(region)))
            .all(|region| region.latest().scope == Scope::System);
        let mut checked_any = false;
        for (region_index, &region) in self.regions.iter().enumerate() {
            let Region::Both { new: row, .. } = region else {
                continue;
            };
            match measure.per_call(region) {
                [Some(old), Some(new)] => {
                    checked_any = true;
                    // The margin keeps a change of exactly the budget from failing by rounding.
                    if change(old, new) > budget.percent * (1.0 + 1e-12) {
                        excesses.push(Excess {
                            region: region_index,
                            measure: index,
                            old,
                            new,
                            budget_percent: budget.percent,
                        });
                    }
                }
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
        if checked_any {
            Ok(())
        } else {
            Err("the runs have no region in common".to_owned())
        }
    }

    fn why_not_compared(&self, key: &str) -> String {
        if self
            .old
            .find_event(key)
            .or(self.new.find_event(key))
            .is_some()
        {
            return self.match_event(key).err().unwrap_or_default();
        }
        if self.new.metric_index(key).is_some() {
            return "it is a metric; give a budget to an event or to `wall`".to_owned();
        }
        format!(
            "neither run counted it{}",
            did_you_mean(key, self.new.events().chain([WALL]))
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
            events: Some([old_index, new_index]),
            keeps_overhead: old.compensation.is_some() != new.compensation.is_some(),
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
                    if let Some(count) = measure.events.and_then(|events| row.count(events[side])) {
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
            if measure.keeps_overhead {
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
