//! The recorded data as plain values: scaled, grouped and merged. Nothing here touches the system.

mod energy;
#[cfg(feature = "cli")]
mod flat;
mod histogram;
mod merge;
mod metrics;
mod overhead;
mod place;
mod regroup;
mod row;
mod runs;
pub(crate) mod samples;
mod simulated;
mod since;
mod slowest;
mod source;
mod stopped;
mod tally;
#[cfg(test)]
pub(crate) mod tests;
mod timeline;
mod view;
mod waits;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::event::{position_of_key, wait};
use crate::machine::Topology;
use crate::metric::MetricSet;
use crate::reason::Reason;

#[cfg(feature = "cli")]
pub(crate) use energy::still_energy_counter;
pub(crate) use histogram::Histogram;
pub(crate) use overhead::{Budget, Overhead, SystemCall};
pub use place::Aggregate;
pub(crate) use place::Place;
pub use row::Scope;
pub(crate) use row::{Row, Split};
#[cfg(feature = "cli")]
pub(crate) use runs::RunRow;
pub(crate) use runs::{Figure, Run, Spread};
pub(crate) use slowest::SlowCall;
pub(crate) use source::CountSource;
pub(crate) use tally::{MIN_RUNNING_NS, Tally};
pub(crate) use timeline::{Slice, SliceKind, Timeline, Track};
pub use view::RowView;
pub(crate) use waits::{CPU_TIME, Polls, ProcessCpu, TimeSplit};

/// What every region cost, up to some moment. `Display` prints the table.
///
/// ```
/// drop(perfscope::scope!("work"));
/// let profile: perfscope::Profile = perfscope::snapshot();
/// assert!(profile.to_string().contains("work"));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub(crate) aggregate: Aggregate,
    pub(crate) host: Host,
    pub(crate) topology: Topology,
    /// Every event that was asked for, including those in `unavailable`.
    pub(crate) events: Vec<EventInfo>,
    pub(crate) metrics: MetricSet,
    /// After `regroup`, sorted by [`Row::key`] and free of repeats.
    pub(crate) rows: Vec<Row>,
    /// Why an event or a metric has no value.
    pub(crate) unavailable: BTreeMap<String, Reason>,
    pub(crate) warnings: Vec<String>,
    pub(crate) overhead: Option<Overhead>,
    /// The runs that the rows are the sum of, if `perfscope run --repeat` made them.
    pub(crate) runs: Vec<Run>,
    /// Each root is a region over all its callers, and any rows below it divide it by caller.
    pub(crate) is_flat: bool,
    /// How many of its slowest calls a row keeps.
    pub(crate) slowest_limit: usize,
    /// One for each process that kept one.
    pub(crate) timelines: Vec<Timeline>,
    pub(crate) process_cpu: Option<ProcessCpu>,
    pub(crate) samples: Option<samples::Samples>,
}

impl Profile {
    /// Every row, by scope, group and path, so that parents come before their children.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let names: Vec<&str> = profile.rows().map(|row| row.name()).collect();
    /// assert_eq!(names, ["main", "parse"]);
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn rows(&self) -> impl ExactSizeIterator<Item = RowView<'_>> + Clone {
        self.rows.iter().map(|row| RowView { profile: self, row })
    }

    /// The first row with this path. Unless the profile is global, each group may have one.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// assert!(profile.row(&["main", "parse"]).is_some());
    /// assert!(profile.row(&["parse"]).is_none());
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn row(&self, path: &[&str]) -> Option<RowView<'_>> {
        self.rows().find(|view| {
            view.row
                .path
                .iter()
                .map(|name| &**name)
                .eq(path.iter().copied())
        })
    }

    /// How the rows are grouped.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// assert_eq!(profile.aggregation(), perfscope::Aggregate::Thread);
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn aggregation(&self) -> Aggregate {
        self.aggregate
    }

    /// The events that were asked for, as they were spelled, with repeats as `name#2`.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// assert!(profile.events().eq(["cycles", "instructions", "branches"]));
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn events(&self) -> impl Iterator<Item = &str> {
        self.events.iter().map(|event| event.key.as_str())
    }

    /// The names of the selected metrics.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// assert!(profile.metrics().eq(["IPC"]));
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn metrics(&self) -> impl Iterator<Item = &str> {
        self.metrics
            .shown()
            .iter()
            .map(|metric| metric.name.as_str())
    }

    /// Why an event or a metric has no value, if it is unavailable.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// assert_eq!(profile.unavailable("branches"), Some("no PMU"));
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn unavailable(&self, name: &str) -> Option<&str> {
        let metric: Option<&str> = (self.metric_index(name)).and_then(|at| self.metrics().nth(at));
        let event: Option<&str> = (self.find_event(name)).and_then(|at| self.events().nth(at));
        let key: &str = match event == Some(name) || self.unavailable.contains_key(name) {
            true => name,
            false => metric.or(event)?,
        };
        self.unavailable.get(key).map(Reason::as_str)
    }

    /// Bad settings, limits that were reached, and whatever else affects how to read the numbers.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// for warning in profile.warnings() {
    ///     eprintln!("{warning}");
    /// }
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub(crate) fn event_index(&self, key: &str) -> Option<usize> {
        self.events.iter().position(|event| event.key == key)
    }

    /// The event that a name from outside this profile stands for, which may be an alias.
    pub(crate) fn find_event(&self, name: &str) -> Option<usize> {
        position_of_key(self.events.iter().map(|event| event.key.as_str()), name)
    }

    pub(crate) fn metric_index(&self, name: &str) -> Option<usize> {
        self.metrics()
            .position(|shown| shown.eq_ignore_ascii_case(name))
    }

    /// Whether any row has a value for the `event`th event.
    pub(crate) fn is_counted(&self, event: usize) -> bool {
        self.rows.iter().any(|row| row.total(event).is_some())
    }

    /// The event with this name, if any row has a value for it.
    pub(crate) fn counted_event(&self, key: &str) -> Option<&EventInfo> {
        self.events.get(
            self.find_event(key)
                .filter(|&event| self.is_counted(event))?,
        )
    }

    /// How many CPUs the machine had online. Only a profile that is by CPU has a topology.
    pub(crate) fn cpu_count(&self) -> Option<usize> {
        match self.topology.cpus.len() {
            0 => Some(self.metrics.machine.literal("num_cpus_online")? as usize),
            count => Some(count),
        }
    }

    /// Adds a warning, unless it has been given already.
    pub(crate) fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct EventInfo {
    pub(crate) key: String,
    /// The unit of a count times `scale`: "ns" for clocks, and empty for plain counts.
    pub(crate) unit: String,
    pub(crate) scale: f64,
    /// The kernel's share is left out.
    pub(crate) user_only: bool,
    pub(crate) compensation: Option<Compensation>,
    /// `None` if the event was not counted, or its profile does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) source: Option<CountSource>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) simulated: bool,
}

impl EventInfo {
    /// An event with no scale, counted in the kernel too, of which only the name is known.
    pub(crate) fn named(key: &str) -> EventInfo {
        let is_clock = matches!(
            key.split([':', '#']).next(),
            Some("task-clock" | "cpu-clock" | wait::RUN_QUEUE_TIME | wait::BLOCKED_TIME)
        );
        EventInfo {
            key: key.to_owned(),
            unit: if is_clock { "ns" } else { "" }.to_owned(),
            scale: 1.0,
            user_only: false,
            compensation: None,
            source: None,
            simulated: false,
        }
    }

    /// What keeps two runs' counts of one event from being added or compared, if anything.
    pub(crate) fn clash_with(&self, other: &EventInfo) -> Option<&'static str> {
        if self.simulated != other.simulated {
            Some("whether it was simulated or measured")
        } else if self.user_only != other.user_only {
            Some("whether the kernel was counted or user space only")
        } else if (&self.unit, self.scale) != (&other.unit, other.scale) {
            Some("its unit or scale")
        } else {
            None
        }
    }
}

/// The library's own share of an event, which is subtracted from the counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Compensation {
    /// For each call of the region itself.
    pub(crate) per_call: u64,
    /// For each call of a region nested in it.
    pub(crate) per_child: u64,
}

/// Where a profile was recorded. What is not known is empty or 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Host {
    pub(crate) hostname: String,
    pub(crate) kernel: String,
    pub(crate) cpu: String,
    pub(crate) command: Vec<String>,
    pub(crate) pid: u32,
    /// Its name and version, such as `valgrind-3.19.0`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) simulator: String,
}
