//! Everything that one process has recorded, and the profile that is made from it.

use std::sync::OnceLock;

use perfscope_events::machine::{Machine, Topology};
use perfscope_events::reason::{Cause, Reason};
use perfscope_profile::profile::{
    Aggregate, BudgetUse, Compensation, EventInfo, Overhead, Place, Profile, Row, Scope,
};

use super::heap;
use super::listing::Listings;
use super::lock::Lock;
use super::moment::Moment;
use super::names::Names;
use super::registry::Registry;
use super::slowest::Slowest;
use super::store::Memory;
use super::timeline::FlightRecorder;
use super::wide::WideScopes;
use crate::config::{Config, SkipGlob};
use crate::counters::{Calibration, Location, Word};
use crate::plan::Plan;
use crate::record::sampling::{SamplePlan, Sampling};
use crate::sys::clock::Clock;
use crate::sys::jiffies::Jiffies;
use crate::sys::launch;
use crate::sys::sampling::own_thread;

/// What start-up decided. It never changes, so a forked child goes on using it.
pub struct Setup {
    /// The settings from which it was made. Sampling that starts later follows them too.
    pub(crate) config: Config,
    pub plan: Plan,
    pub machine: Machine,
    pub clock: Clock,
    pub aggregate: Aggregate,
    /// The machine's CPUs, if counters are to be opened on each.
    pub cpus: Vec<u32>,
    /// Whether to subtract the library's own instructions.
    pub(crate) compensates: bool,
    /// The regions that are not recorded.
    pub skip: Vec<SkipGlob>,
    /// The share of a thread's time that measuring may take.
    pub budget: Option<f64>,
    /// The coarse clock, if there is a budget that can use it.
    pub(crate) jiffies: Option<Jiffies>,
    pub sample: Option<SamplePlan>,
    /// The directory of the `perfscope run` above this process, if there is one.
    pub(crate) command_directory: Option<std::path::PathBuf>,
    /// How many of each row's slowest calls to keep.
    pub slowest: usize,
    pub(crate) has_timeline: bool,
    /// Whether the process answers `attach` and `top`, and so lists its calls in flight.
    pub listens: bool,
}

impl Setup {
    /// Whether anything is kept beyond each path's sums.
    pub(crate) fn is_observed(&self) -> bool {
        self.follows_every_edge() || self.keeps_labels()
    }

    /// Whether even the edges that read no clock have more to do, as they have for samples and
    /// peaks.
    pub(crate) fn follows_every_edge(&self) -> bool {
        self.sample.is_some() || self.plan.peak_slots.is_some()
    }

    pub(crate) fn keeps_labels(&self) -> bool {
        self.keeps_calls() || self.listens
    }

    /// Whether anything is kept of single calls that have ended.
    pub(crate) fn keeps_calls(&self) -> bool {
        self.slowest > 0 || self.has_timeline
    }
}

pub struct Recording {
    pub setup: &'static Setup,
    pub(super) names: Names,
    pub(super) registry: Registry,
    pub(super) wide: WideScopes,
    pub(super) memory: Memory,
    pub(super) sampling: Sampling,
    pub(super) slowest: Slowest,
    pub(super) listings: Listings,
    pub(super) timeline: FlightRecorder,
    pub(super) started: Moment,
    /// The process's CPU time when the program was loaded, or at the last reset.
    earlier_cpu_ns: Word,
    /// Kept up as threads go, because sysfs forgets a CPU once it is offline.
    topology: Lock<Topology>,
    /// One for each way of reading, as `Meter::read_cost_rank` numbers them.
    pub(crate) calibrations: [OnceLock<Calibration>; 4],
}

impl Recording {
    pub fn new(setup: &'static Setup) -> Recording {
        let recording = Recording {
            setup,
            names: Names::new(setup),
            registry: Registry::default(),
            wide: WideScopes::default(),
            memory: Memory::default(),
            sampling: Sampling::default(),
            slowest: Slowest::default(),
            listings: Listings::default(),
            timeline: FlightRecorder::default(),
            started: Moment::now(setup.clock),
            earlier_cpu_ns: Word::default(),
            topology: Lock::default(),
            calibrations: Default::default(),
        };
        recording.earlier_cpu_ns.set(launch::inherited_cpu_ns());
        recording.note_topology();
        super::frameless::page_in();
        recording
    }

    /// The profile so far, but for the host's description.
    pub fn profile(&self) -> Profile {
        let Setup {
            plan, aggregate, ..
        } = self.setup;
        let cpu_ns: Option<u64> = own_thread::cpu_ns_of_program();
        let mut warnings: Vec<String> = plan.warnings.clone();
        let (wide_rows, energy_events, wide_warnings) = self.wide.collect(self.setup);
        let now: u64 = self.setup.clock.continuous_now();
        let collected = self
            .registry
            .collect(self.setup, &mut warnings)
            .unwrap_or_else(|| {
                warnings.push(
                    "the threads' rows are missing: a thread was stopped for good inside \
                    perfscope, as by a signal whose handler exits"
                        .to_owned(),
                );
                Default::default()
            });
        warnings.extend(collected.caveats.warnings());
        let cause_of_gaps: Option<String> = collected.caveats.cause_of_missing_counts();
        warnings.extend(wide_warnings);
        warnings.extend(self.names.warnings(self.memory.nodes.limit));
        if self.setup.clock.was_reset() {
            warnings.push(
                "the CPU's clock started again, as after a suspend; \
                times leave out the suspend, and are otherwise whole"
                    .to_owned(),
            );
        }

        // The first is the cheapest way in use, which is the way of all but a few threads.
        let calibration: Option<&Calibration> = self.calibrations.iter().find_map(OnceLock::get);
        let mut events: Vec<EventInfo> = self.events(calibration);
        if collected.has_fallen_back {
            plan.note_usage_fallback(&mut events);
        }
        events.extend(energy_events);
        let began: Moment = collected.last_reset.unwrap_or(self.started);
        let mut rows = collected.into_rows(events.len(), now, self.setup.clock);
        self.slowest.add_to(&mut rows, &mut warnings);
        withhold_queue_time_of_spans(plan, &mut rows);
        warnings.extend(plan.warning_of_dear_reads(&rows));
        rows.extend(wide_rows);
        warnings.extend(plan.warning_of_doubtful_zeros(&rows));
        let mut unavailable = plan.unavailable.clone();
        for row in &mut rows {
            row.counts.resize(events.len(), None);
            if row.scope == Scope::System {
                let counted = events
                    .iter()
                    .zip(&row.counts)
                    .filter(|(_, count)| count.is_some());
                counted.for_each(|(event, _)| drop(unavailable.remove(&event.key)));
            }
        }
        for (index, event) in events.iter().enumerate() {
            if let Some(cause) = &cause_of_gaps
                && rows.iter().all(|row| row.count(index).is_none())
            {
                let reason = || Reason::new(Cause::Incomplete, cause);
                unavailable.entry(event.key.clone()).or_insert_with(reason);
            }
        }
        if rows.iter().any(|row| matches!(row.place, Place::Cpu(_))) {
            self.note_topology();
        }
        let mut profile = Profile {
            aggregate: *aggregate,
            topology: (self.topology.with(|topology| topology.clone())).unwrap_or_default(),
            events,
            metrics: plan.metrics.clone(),
            rows,
            unavailable,
            warnings,
            overhead: calibration.map(|calibration| Overhead {
                region_ns: calibration.wall_ns.whole() as f64,
                inside_ns: calibration.wall_ns.inside as f64,
                read_path: calibration.read_path.clone(),
                system_call: calibration.system_call,
                budget: (self.setup.budget).map(|share| BudgetUse {
                    share,
                    clock_only_ns: calibration.clock_only_ns,
                    clockless_ns: calibration.clockless_ns,
                    jiffy_ns: self.setup.jiffies.map_or(0.0, |it| it.step_ns as f64),
                }),
            }),
            period: Some(began.period_until_now(self.setup.clock)),
            slowest_limit: self.setup.slowest,
            in_flight: self.setup.listens.then(|| self.calls_in_flight()),
            timelines: Vec::from_iter(
                (self.setup.has_timeline.then(|| self.timeline.collect(self))).flatten(),
            ),
            ..Profile::default()
        };
        if let Some(ns) = cpu_ns {
            profile.note_process_cpu_time(ns.saturating_sub(self.earlier_cpu_ns.get()));
        }
        self.wide.qualify(self.setup, &mut profile);
        self.sampling.add_to(&mut profile);
        heap::add_to(&mut profile, plan);
        profile.regroup(*aggregate).unwrap_or_else(|error| Profile {
            warnings: Vec::from([error.to_string()]),
            ..Profile::default()
        })
    }

    fn events(&self, calibration: Option<&Calibration>) -> Vec<EventInfo> {
        let describe = |(index, event): (usize, &crate::plan::PlannedEvent)| EventInfo {
            compensation: calibration
                .and_then(|costs| *costs.events.get(index)?)
                .map(|cost| Compensation {
                    per_call: cost.guard.inside,
                    per_child: cost.guard.whole(),
                }),
            ..event.info.clone()
        };
        self.setup
            .plan
            .events
            .iter()
            .enumerate()
            .map(describe)
            .collect()
    }

    pub(crate) fn skips(&self, name: &str) -> bool {
        self.names.intern(name).is_skipped
    }

    pub fn reset(&self) {
        self.wide.reset(self.setup);
        self.registry.reset(self.setup);
        self.sampling.reset();
        heap::reset();
        self.slowest.reset(self.registry.resets.epoch());
        self.timeline.reset();
        (self.earlier_cpu_ns).set(own_thread::cpu_ns_of_program().unwrap_or(0));
    }

    /// Learns where a CPU is while it is sure to be online.
    pub(super) fn note_location(&self, location: Location) {
        if let Location::Cpu(cpu) = location
            && self.topology.with(|topology| topology.place(cpu).is_none()) == Some(true)
        {
            self.note_topology();
        }
    }

    pub(super) fn note_topology(&self) {
        if self.setup.aggregate.is_by_cpu() {
            let topology = Topology::read();
            self.topology.with(|known| known.absorb(topology));
        }
    }
}

/// Tracing shows a layer no waker, so how long an instrumented future was queued is not known.
fn withhold_queue_time_of_spans(plan: &Plan, rows: &mut [Row]) {
    for event in plan.queue_time_events() {
        for row in (rows.iter_mut()).filter(|row| row.is_async && row.cancelled_calls.is_none()) {
            row.counts[event] = None;
            (row.slowest.iter_mut()).for_each(|call| call.counts[event] = None);
        }
    }
}
