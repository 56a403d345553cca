//! Asks the kernel which events it will count for this user, in the way that a program would.

use std::time::Duration;

use perfscope_events::event::Event;
use perfscope_events::machine::Machine;
use perfscope_events::reason::Reason;
use perfscope_events::tables::Resolver;
use perfscope_profile::profile::still_energy_counter;

use crate::config::Config;
use crate::counters::KernelProbe;
use crate::plan::{self, Plan, Request, refusal};
use crate::sys::perf::{Attributes, Descriptor, Target};

pub const TOP_DOWN: &str = "TopdownL1";

/// An energy counter moves about this often, and is given many such steps to do so.
const ENERGY_STEP: Duration = Duration::from_millis(1);
const ENERGY_LOOKS: usize = 50;

/// From the best to the worst.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Counted,
    /// It belongs to no thread, so only `system_scope` counts it.
    SystemOnly,
    Missing(Reason),
}

pub struct Survey {
    pub machine: Machine,
    pub resolver: Resolver,
    /// Without registers, which decide nothing about what is counted and take time to try.
    pub config: Config,
}

impl Survey {
    pub fn new(config: &Config) -> Survey {
        let machine = Machine::read_with_cpu_id(config.cpu_id.as_deref());
        let resolver = Resolver::new(&machine, config.pmu_events.as_deref());
        Survey {
            machine,
            resolver,
            config: config.clone().registers(false),
        }
    }

    /// The standing of each event, if it were the only one.
    pub fn try_events(&self, events: Vec<Result<Event, Reason>>) -> Vec<Standing> {
        let count = events.len();
        let wanted = plan::each_alone(events, &self.machine, &self.resolver);
        let plan = plan::fit(&wanted, &self.machine, &KernelProbe, &self.config);
        Vec::from_iter((0..count).map(|index| event_standing(&plan, index)))
    }

    pub fn try_names<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Vec<Standing> {
        let resolve = |name| self.resolver.event(name).map_err(Reason::from);
        self.try_events(names.into_iter().map(resolve).collect())
    }

    pub fn try_name(&self, name: &str) -> Standing {
        worst(self.try_names([name]))
    }

    /// What a program would count for the first level of top-down analysis.
    pub fn plan_top_down(&self) -> Plan {
        let request = Request {
            events: Some("task-clock"),
            metrics: Some(TOP_DOWN),
            ..Request::default()
        };
        let wanted = plan::wanted(&request, &self.machine, &self.resolver);
        plan::fit(&wanted, &self.machine, &KernelProbe, &self.config)
    }

    /// One tracepoint answers for all, because the kernel takes tens of milliseconds to close each.
    pub fn try_tracepoints(&self) -> Standing {
        let names = match self.machine.tracefs() {
            Ok(tracefs) => tracefs.names(|subsystem| subsystem == "sched"),
            Err(reason) => return Standing::Missing(reason),
        };
        match names.first() {
            Some(name) => self.try_name(name),
            None => Standing::Missing(
                Reason::unsupported("tracefs lists no tracepoints")
                    .with_remedy("use a kernel built with CONFIG_EVENT_TRACING"),
            ),
        }
    }
}

pub fn event_standing(plan: &Plan, index: usize) -> Standing {
    let event = plan.events.get(index);
    let reason = event.and_then(|event| plan.unavailable.get(&event.info.key));
    // The command's own allocator says nothing of a program's.
    let Some(reason) = reason.filter(|&reason| *reason != refusal::no_allocator()) else {
        return Standing::Counted;
    };
    // One unit answers for all that are like it.
    let Some(uncore) = plan.uncore.iter().find(|uncore| uncore.event == index) else {
        return Standing::Missing(reason.clone());
    };
    let cpu = uncore.cpus.first().copied().unwrap_or(0);
    match try_on_cpu(plan, &uncore.attributes, cpu) {
        Err(reason) => Standing::Missing(reason),
        Ok(counter) if event.is_some_and(|it| it.info.is_energy()) && stands_still(&counter) => {
            Standing::Missing(still_energy_counter())
        }
        Ok(_) => Standing::SystemOnly,
    }
}

/// Whether a counter that has just been opened goes on reading 0.
fn stands_still(counter: &Descriptor) -> bool {
    (0..ENERGY_LOOKS).all(|_| {
        std::thread::sleep(ENERGY_STEP);
        let mut count_and_times = [0u64; 3];
        !counter.read(&mut count_and_times) || count_and_times[0] == 0
    })
}

/// Each of the plan's metrics, by name.
pub fn metric_standings(plan: &Plan) -> impl Iterator<Item = (&str, Standing)> {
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
pub fn worst(standings: impl IntoIterator<Item = Standing>) -> Standing {
    standings.into_iter().max().unwrap_or(Standing::Counted)
}

/// Opens an event for a whole CPU, as `system_scope` does, or says why that fails.
pub fn try_on_cpu(plan: &Plan, attributes: &Attributes, cpu: u32) -> Result<Descriptor, Reason> {
    if let Some(refusal) = &plan.refusal {
        return Err(refusal.clone());
    }
    let opened = Descriptor::open(attributes, Target::Cpu(cpu), None);
    opened.map_err(|error| refusal::of_whole_cpu(&error))
}

#[cfg(test)]
mod tests {
    use perfscope_events::machine::fake;

    use super::*;
    use crate::sys::kernel::fake::{
        self as fake_kernel, FakeHardware, FakeKernelGuard, RegisterStyle,
    };

    #[test]
    fn an_energy_counter_must_move_to_count() {
        let machine: Machine = fake::skylake().machine();
        let survey = Survey {
            resolver: Resolver::new(&machine, None),
            machine,
            config: Config::new(),
        };
        let mut setup = FakeHardware::new(RegisterStyle::X86, 4, Vec::new());
        setup
            .uncore
            .extend(survey.machine.pmu("power").map(|pmu| pmu.kind));
        let _fake_kernel = FakeKernelGuard::install(setup);
        assert_eq!(survey.try_name("power/energy-pkg/"), Standing::SystemOnly);

        // The fake counter goes by the time that passes, which is only that in its calls.
        fake_kernel::with(|kernel| kernel.setup.read_ns = 0);
        let missing = Standing::Missing(still_energy_counter());
        assert_eq!(survey.try_name("power/energy-pkg/"), missing);
    }
}
