//! The recorded data as plain values: scaled, grouped and merged. Nothing here touches the system.

mod accumulation;
mod energy;
mod estimate;
mod flat;
mod functions;
mod groups;
mod histogram;
mod host;
mod in_flight;
mod merge;
mod metrics;
mod overhead;
mod period;
mod place;
mod polls;
mod regroup;
mod row;
mod runs;
pub mod samples;
mod simulated;
mod since;
mod slices;
mod slowest;
mod source;
mod stopped;
mod summands;
mod tally;
#[cfg(any(test, feature = "test-support"))]
pub mod test_support;
#[cfg(test)]
pub mod tests;
mod timeline;
mod view;
mod waits;

use std::collections::BTreeMap;

pub use accumulation::Accumulation;
pub use energy::still_energy_counter;
pub use estimate::{Estimated, error_of_sum, upper_bound};
pub use functions::{Function, FunctionTable};
pub use histogram::Histogram;
pub use host::Host;
pub use in_flight::{CallInFlight, CallState};
pub use metrics::withhold_rates_without_kernel;
pub use overhead::{BudgetUse, Overhead, SystemCall};
use perfscope_events::event::{generic_code, position_of_key, wait};
use perfscope_events::machine::Topology;
use perfscope_events::metric::MetricSet;
use perfscope_events::reason::Reason;
pub use period::RecordedPeriod;
pub use place::Aggregate;
pub use place::Place;
pub use polls::Polls;
pub use row::Scope;
pub use row::{Row, Split, WHOLE_PROGRAM};
pub use runs::{Figure, Run, Spread};
pub use runs::{PERCENTILES, RunRow};
use serde::{Deserialize, Serialize};
pub use slices::{Slice, SliceKind, Slices};
pub use slowest::SlowCall;
pub use source::CountSource;
pub(crate) use tally::MIN_RUNNING_NS;
pub use tally::Tally;
pub use timeline::{Timeline, Track};
pub use view::RowView;
pub use waits::CPU_TIME;
pub(crate) use waits::{ProcessCpu, TimeSplit};

/// What every region cost, up to some moment. `Display` prints the table.
///
/// ```
/// drop(perfscope::scope!("work"));
/// let profile: perfscope::Profile = perfscope::snapshot();
/// assert!(profile.to_string().contains("work"));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Profile {
    #[doc(hidden)]
    pub aggregate: Aggregate,
    #[doc(hidden)]
    pub host: Host,
    #[doc(hidden)]
    pub period: Option<RecordedPeriod>,
    #[doc(hidden)]
    pub is_part: bool,
    #[doc(hidden)]
    pub topology: Topology,
    /// Every event that was asked for, including those in `unavailable`.
    #[doc(hidden)]
    pub events: Vec<EventInfo>,
    #[doc(hidden)]
    pub metrics: MetricSet,
    /// After `regroup`, sorted by [`Row::key`] and free of repeats.
    #[doc(hidden)]
    pub rows: Vec<Row>,
    /// Why an event or a metric has no value.
    #[doc(hidden)]
    pub unavailable: BTreeMap<String, Reason>,
    #[doc(hidden)]
    pub warnings: Vec<String>,
    #[doc(hidden)]
    pub overhead: Option<Overhead>,
    /// The runs that the rows are the sum of, if `perfscope run --repeat` made them.
    #[doc(hidden)]
    pub runs: Vec<Run>,
    /// Each root is a region over all its callers, and any rows below it divide it by caller.
    #[doc(hidden)]
    pub is_flat: bool,
    /// How many of its slowest calls a row keeps.
    #[doc(hidden)]
    pub slowest_limit: usize,
    /// The oldest first.
    #[doc(hidden)]
    pub in_flight: Option<Vec<CallInFlight>>,
    /// One for each process that kept one.
    #[doc(hidden)]
    pub timelines: Vec<Timeline>,
    #[doc(hidden)]
    pub process_cpu: Option<ProcessCpu>,
    #[doc(hidden)]
    pub samples: Option<samples::Samples>,
    /// Samples of the heap: a set for each event that they divide among functions.
    #[doc(hidden)]
    pub heap: Vec<samples::Samples>,
    /// The simulator's counts for each function.
    #[doc(hidden)]
    pub counted_functions: Vec<FunctionTable>,
}

impl Profile {
    /// A [`RowView`] of every row, by scope, group and path, so that parents come before their
    /// children.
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

    #[doc(hidden)]
    pub fn event_index(&self, key: &str) -> Option<usize> {
        self.events.iter().position(|event| event.key == key)
    }

    /// The event that a name from outside this profile stands for, which may be an alias.
    #[doc(hidden)]
    pub fn find_event(&self, name: &str) -> Option<usize> {
        position_of_key(self.events.iter().map(|event| event.key.as_str()), name)
    }

    #[doc(hidden)]
    pub fn metric_index(&self, name: &str) -> Option<usize> {
        self.metrics()
            .position(|shown| shown.eq_ignore_ascii_case(name))
    }

    /// Whether any row has a value for the `event`th event.
    #[doc(hidden)]
    pub fn is_counted(&self, event: usize) -> bool {
        self.rows.iter().any(|row| row.total(event).is_some())
    }

    /// The event with this name, if any row has a value for it.
    #[doc(hidden)]
    pub fn counted_event(&self, key: &str) -> Option<&EventInfo> {
        self.events.get(
            self.find_event(key)
                .filter(|&event| self.is_counted(event))?,
        )
    }

    /// How many CPUs the machine had online. Only a profile that is by CPU has a topology.
    #[doc(hidden)]
    pub fn cpu_count(&self) -> Option<usize> {
        match self.topology.cpus.len() {
            0 => Some(self.metrics.machine.literal("num_cpus_online")? as usize),
            count => Some(count),
        }
    }

    /// Adds a warning, unless it has been given already.
    #[doc(hidden)]
    pub fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventInfo {
    pub key: String,
    /// The unit of a count times `scale`: "ns" for clocks, and empty for plain counts.
    pub unit: String,
    pub scale: f64,
    /// The kernel's share is left out.
    pub user_only: bool,
    pub compensation: Option<Compensation>,
    /// `None` if the event was not counted, or its profile does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<CountSource>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub simulated: bool,
    #[serde(default, skip_serializing_if = "Accumulation::is_sum")]
    pub accumulation: Accumulation,
}

impl EventInfo {
    /// An event with no scale, counted in the kernel too, of which only the name is known.
    pub fn named(key: &str) -> EventInfo {
        let name: &str = key.split([':', '#']).next().unwrap_or_default();
        let is_clock = matches!(
            name,
            "task-clock"
                | "cpu-clock"
                | wait::RUN_QUEUE_TIME
                | wait::BLOCKED_TIME
                | wait::EXECUTOR_QUEUE_TIME
        );
        EventInfo {
            key: key.to_owned(),
            unit: if is_clock { "ns" } else { "" }.to_owned(),
            scale: 1.0,
            user_only: false,
            compensation: None,
            source: None,
            simulated: false,
            accumulation: generic_code(name).map_or(Accumulation::Sum, |(kind, config)| {
                Accumulation::of(kind, config)
            }),
        }
    }

    pub fn is_peak(&self) -> bool {
        self.accumulation == Accumulation::Peak
    }

    pub fn is_level(&self) -> bool {
        self.accumulation == Accumulation::Level
    }

    /// Whether the library's own work is never in its counts.
    pub fn has_no_overhead(&self) -> bool {
        matches!(
            self.source,
            Some(CountSource::Allocator | CountSource::Program)
        )
    }

    /// Whether the kernel's share is left out though the key, a plain name, does not say so.
    pub(crate) fn is_user_only_unasked(&self) -> bool {
        self.user_only && !self.simulated && !self.key.contains([':', '/'])
    }

    /// What keeps two runs' counts of one event from being added or compared, if anything.
    pub fn clash_with(&self, other: &EventInfo) -> Option<&'static str> {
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
pub struct Compensation {
    /// For each call of the region itself.
    pub per_call: u64,
    /// For each call of a region nested in it.
    pub per_child: u64,
}
