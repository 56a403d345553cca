//! Picks the event to analyse, and plans it together with those beside it.

use perfscope_events::event::is_instructions;
use perfscope_profile::profile::EventInfo;
use perfscope_record::counters::ThreadCounters;
use perfscope_record::plan::{Plan, Source};
use perfscope_record::record::Setup;

use super::peak::ALLOCATIONS;

/// The position of the analysed event in the plan.
pub(super) const ANALYSED: usize = 0;

#[derive(Clone, Debug, Default)]
pub(crate) struct CounterRequest {
    /// The event to analyse, and then its fallbacks.
    pub(crate) candidates: Vec<String>,
    pub(crate) events: Vec<String>,
    pub(crate) metrics: Vec<String>,
    pub(crate) threads: Threads,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Threads {
    #[default]
    AllIfPossible,
    All,
    This,
}

pub(super) struct CounterChoice {
    pub(super) setup: &'static Setup,
    pub(super) all_threads: bool,
    /// Says why a fallback is in use, if one is.
    pub(super) substitution: Option<String>,
}

impl CounterChoice {
    pub(super) fn of(request: &CounterRequest) -> Result<CounterChoice, String> {
        // Every candidate is planned, so that a mistyped fallback shows before it is needed.
        let candidates: Vec<(&String, Setup)> = (request.candidates.iter())
            .map(|event| Ok((event, plan_alone(event)?)))
            .collect::<Result<_, String>>()?;
        let mut refusals: Vec<String> = Vec::new();
        for (event, alone) in candidates {
            match alone.plan.unavailable.get(&analysed(&alone.plan).key) {
                Some(reason) => refusals.push(format!("cannot count {event}: {reason}")),
                None => {
                    let setup: Setup = plan_together(event, &alone, request)?;
                    return Ok(CounterChoice {
                        setup: Box::leak(Box::new(setup)),
                        all_threads: request.threads != Threads::This,
                        substitution: (!refusals.is_empty())
                            .then(|| format!("{}; measuring {event} instead", refusals.join("; "))),
                    });
                }
            }
        }
        Err(format!(
            "{}. To measure something else on such a machine, add `.fallback(\"task-clock\")` to the Counter",
            refusals.join("; ")
        ))
    }

    pub(super) fn event(&self) -> &'static EventInfo {
        analysed(&self.setup.plan)
    }

    /// Names what is measured. Runs may share a baseline only if their labels are equal.
    pub(super) fn label(&self) -> String {
        let event: &EventInfo = self.event();
        let user = if event.user_only { ".user" } else { "" };
        let threads = if self.all_threads { ".all-threads" } else { "" };
        // The label is the same whether the kernel is left out by `:u` or for lack of permission.
        let name: &str = event.key.strip_suffix(":u").unwrap_or(&event.key);
        let simulated = if event.simulated { ".simulated" } else { "" };
        format!("{name}{user}{threads}{simulated}")
    }
}

fn analysed(plan: &Plan) -> &EventInfo {
    &plan.events[ANALYSED].info
}

fn plan_alone(event: &str) -> Result<Setup, String> {
    // The simulator adds instructions to any list that lacks them.
    let is_one_event = |plan: &Plan| match &plan.events[..] {
        [_, added] => {
            plan.is_simulated() && is_instructions(&added.info.key) && !event.contains(',')
        }
        events => events.len() == 1,
    };
    match plan(event, "") {
        Ok(setup) if is_one_event(&setup.plan) => Ok(setup),
        Ok(_) => Err(format!(
            "criterion analyses exactly one event, which `{event}` is not; name others with `.events(…)`"
        )),
        Err(_) if plan("task-clock", event).is_ok() => Err(format!(
            "`{event}` is a metric, which criterion would divide by the iteration count; \
             analyse an event, and add `.metrics(\"{event}\")`"
        )),
        Err(mistake) => Err(mistake),
    }
}

fn plan_together(event: &str, alone: &Setup, request: &CounterRequest) -> Result<Setup, String> {
    let others = request.events.iter().filter(|list| !list.trim().is_empty());
    let mut others: String = others.map(|list| format!(",{list}")).collect();
    if analysed(&alone.plan).is_peak() && !others.split(',').any(|it| it.trim() == ALLOCATIONS) {
        others += &format!(",{ALLOCATIONS}");
    }
    let metrics: String = request.metrics.join(",");
    let together: Setup = plan(&format!("{event}{others}"), &metrics)?;
    let is_one_group: bool = together.plan.groups.len() <= together.plan.core_kinds.len().max(1);
    if is_one_group || alone.plan.groups.is_empty() || event.contains('{') {
        return Ok(together);
    }
    // A large pinned group would leave the others no counters. So the event is pinned by itself,
    // and holds its counter while the others are fitted to those that remain.
    let _held = ThreadCounters::open(&alone.plan, &alone.cpus, false);
    let mut apart: Setup = plan(&format!("{{{event}}}{others}"), &metrics)?;
    // Which registers can be read changes with each turn, and so would the cost of reading them.
    for group in &mut apart.plan.groups {
        group.by_register = false;
    }
    Ok(apart)
}

fn plan(events: &str, metrics: &str) -> Result<Setup, String> {
    let mut setup = Setup::standalone(events, metrics)?;
    pin_analysed(&mut setup.plan);
    Ok(setup)
}

/// A sample can be shorter than one turn of multiplexing, and criterion needs a count for each.
fn pin_analysed(plan: &mut Plan) {
    let parts = plan.events.iter().take(1).flat_map(|event| &event.parts);
    for part in parts {
        if let Source::Group(group) = part.source
            && let Some(leader) = plan.groups[group].members.first_mut()
        {
            leader.attributes.pinned = true;
        }
    }
}
