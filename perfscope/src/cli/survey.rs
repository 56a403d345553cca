//! Asks the kernel which events it will count for this user, in the way that a program would.

use crate::config::Config;
use crate::counters::KernelProbe;
use crate::event::Event;
use crate::machine::Machine;
use crate::plan::{self, Plan, refusal};
use crate::sys::perf::{Attributes, Descriptor, Target};
use crate::tables::Resolver;

/// From the best to the worst.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    Counted,
    /// It belongs to no thread, so only `system_scope` counts it.
    SystemOnly,
    /// With the cause and then, after a semicolon, any remedy.
    Missing(String),
}

pub(super) struct Survey {
    pub(super) machine: Machine,
    pub(super) resolver: Resolver,
}

impl Survey {
    pub(super) fn new(config: &Config) -> Survey {
        let machine = Machine::read_with_cpu_id(config.cpu_id.as_deref());
        let resolver = Resolver::new(&machine, config.pmu_events.as_deref());
        Survey { machine, resolver }
    }

    /// The standing of each event, if it were the only one.
    pub(super) fn try_events(&self, events: Vec<Result<Event, String>>) -> Vec<Standing> {
        let count = events.len();
        let wanted = plan::each_alone(events, &self.machine, &self.resolver);
        let plan = plan::fit(&wanted, &self.machine, &KernelProbe, false);
        Vec::from_iter((0..count).map(|index| event_standing(&plan, index)))
    }

    pub(super) fn try_names<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Vec<Standing> {
        let resolve = |name| self.resolver.event(name).map_err(|error| error.to_string());
        self.try_events(names.into_iter().map(resolve).collect())
    }

    pub(super) fn try_name(&self, name: &str) -> Standing {
        worst(self.try_names([name]))
    }

    /// One tracepoint answers for all, because the kernel takes tens of milliseconds to close each.
    pub(super) fn try_tracepoints(&self) -> Standing {
        let names = match self.machine.tracefs() {
            Ok(tracefs) => tracefs.names(|subsystem| subsystem == "sched"),
            Err(reason) => return Standing::Missing(reason),
        };
        match names.first() {
            Some(name) => self.try_name(name),
            None => Standing::Missing(
                "tracefs lists no tracepoints; use a kernel built with CONFIG_EVENT_TRACING".into(),
            ),
        }
    }
}

pub(super) fn event_standing(plan: &Plan, index: usize) -> Standing {
    let event = plan.events.get(index);
    let Some(reason) = event.and_then(|event| plan.unavailable.get(&event.info.key)) else {
        return Standing::Counted;
    };
    // One unit answers for all that are like it.
    let Some(uncore) = plan.uncore.iter().find(|uncore| uncore.event == index) else {
        return Standing::Missing(reason.clone());
    };
    let cpu = uncore.cpus.first().copied().unwrap_or(0);
    try_on_cpu(plan, &uncore.attributes, cpu)
        .map_or_else(Standing::Missing, |()| Standing::SystemOnly)
}

/// Each of the plan's metrics, by name.
pub(super) fn metric_standings(plan: &Plan) -> impl Iterator<Item = (&str, Standing)> {
    let metrics = plan.metrics.shown().iter().enumerate();
    metrics.map(|(index, metric)| {
        let position = |key: &String| plan.events.iter().position(|it| it.info.key == *key);
        let events = plan.metrics.keys(index).iter().filter_map(position);
        let standing = match &metric.unavailable {
            Some(reason) => Standing::Missing(reason.clone()),
            None => worst(events.map(|event| event_standing(plan, event))),
        };
        (metric.name.as_str(), standing)
    })
}

/// The standing of something that needs all of these.
pub(super) fn worst(standings: impl IntoIterator<Item = Standing>) -> Standing {
    standings.into_iter().max().unwrap_or(Standing::Counted)
}

/// Opens an event for a whole CPU, as `system_scope` does, or says why that fails.
pub(super) fn try_on_cpu(plan: &Plan, attributes: &Attributes, cpu: u32) -> Result<(), String> {
    if let Some(refusal) = &plan.refusal {
        return Err(refusal.clone());
    }
    match Descriptor::open(attributes, Target::Cpu(cpu), None) {
        Ok(_) => Ok(()),
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            Err(refusal::of_cpu_wide())
        }
        Err(error) => Err(refusal::of_resources(&error)),
    }
}
