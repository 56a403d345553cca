//! Everything that one process has recorded, and the profile that is made from it.

use std::sync::OnceLock;

use parking_lot::Mutex;

use super::names::Names;
use super::registry::Registry;
use super::wide::WideScopes;
use crate::counters::{Calibration, Location};
use crate::machine::{Machine, Topology};
use crate::plan::Plan;
use crate::profile::{Aggregate, Compensation, EventInfo, Overhead, Place, Profile, Scope};
use crate::sys::clock::Clock;

/// What start-up decided. It never changes, so a forked child goes on using it.
pub(crate) struct Setup {
    pub(crate) plan: Plan,
    pub(crate) machine: Machine,
    pub(crate) clock: Clock,
    pub(crate) aggregate: Aggregate,
    /// The machine's CPUs, if counters are to be opened on each.
    pub(crate) cpus: Vec<u32>,
    /// Whether to subtract the library's own instructions.
    pub(crate) compensates: bool,
}

pub(crate) struct Recording {
    pub(crate) setup: &'static Setup,
    pub(super) names: Names,
    pub(super) registry: Registry,
    pub(super) wide: WideScopes,
    /// Kept up as threads go, because sysfs forgets a CPU once it is offline.
    topology: Mutex<Topology>,
    /// One for each way of reading, as [`crate::counters::Meter::way`] numbers them.
    pub(crate) calibrations: [OnceLock<Calibration>; 4],
}

impl Recording {
    pub(crate) fn new(setup: &'static Setup) -> Recording {
        let recording = Recording {
            setup,
            names: Names::new(),
            registry: Registry::default(),
            wide: WideScopes::default(),
            topology: Mutex::default(),
            calibrations: Default::default(),
        };
        recording.note_topology();
        recording
    }

    /// The profile so far, but for the host's description.
    pub(crate) fn profile(&self) -> Profile {
        let Setup {
            plan, aggregate, ..
        } = self.setup;
        let mut warnings: Vec<String> = plan.warnings.clone();
        let (wide_rows, energy_events, wide_warnings) = self.wide.collect(self.setup);
        let collected = self
            .registry
            .collect(self.setup, &mut warnings)
            .unwrap_or_else(|| {
                warnings.push(
                    "the threads' rows are missing: another snapshot never finished".to_owned(),
                );
                Default::default()
            });
        if collected.has_broken_thread {
            warnings.push(
                "a thread's counters could no longer be read, so they are left out; \
                did the program close or disable perf events, or enter a sandbox?"
                    .to_owned(),
            );
        }
        warnings.extend(wide_warnings.into_iter().chain(self.names.warnings()));

        // The first is the cheapest way in use, which is the way of all but a few threads.
        let calibration: Option<&Calibration> = self.calibrations.iter().find_map(OnceLock::get);
        let mut events: Vec<EventInfo> = self.events(calibration);
        events.extend(energy_events);
        let mut rows = collected.into_rows(events.len());
        rows.extend(wide_rows);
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
        if rows.iter().any(|row| matches!(row.place, Place::Cpu(_))) {
            self.note_topology();
        }
        let mut profile = Profile {
            aggregate: *aggregate,
            topology: self.topology.lock().clone(),
            events,
            metrics: plan.metrics.clone(),
            rows,
            unavailable,
            warnings,
            overhead: calibration.map(|calibration| Overhead {
                region_ns: calibration.wall_ns.whole() as f64,
                inside_ns: calibration.wall_ns.inside as f64,
                read_path: calibration.read_path.clone(),
            }),
            ..Profile::default()
        };
        self.wide.qualify(self.setup, &mut profile);
        profile.regroup(*aggregate).unwrap_or_else(|error| Profile {
            warnings: vec![error.to_string()],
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

    pub(crate) fn reset(&self) {
        self.wide.reset(self.setup);
        self.registry.reset(self.setup);
    }

    /// Learns where a CPU is while it is sure to be online.
    pub(super) fn note_location(&self, location: Location) {
        if let Location::Cpu(cpu) = location
            && self.topology.lock().place(cpu).is_none()
        {
            self.note_topology();
        }
    }

    pub(super) fn note_topology(&self) {
        if self.setup.aggregate.is_by_cpu() {
            let topology = Topology::read();
            self.topology.lock().absorb(topology);
        }
    }
}
