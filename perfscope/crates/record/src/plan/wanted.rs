//! What to count, before the kernel is asked: the chosen events, and those that metrics need.

use std::path::Path;

use perfscope_events::event::{Event, EventError, defaults, is_instructions, memory, wait};
use perfscope_events::machine::Machine;
use perfscope_events::metric::{
    CountRequest, DefinitionSource, ExistingCounts, MachineFacts, MetricSelection, MetricSet,
    Mistake, UniqueKeys,
};
use perfscope_events::reason::Reason;
use perfscope_events::tables::{MachineEvents, MetricFile, Resolver, catalog, summarize};

use super::layout::{Bond, DraftMember, GroupLayout};
use crate::config::Config;
use crate::sys::allocations;

#[derive(Clone, Copy, Debug, Default)]
pub struct Request<'a> {
    pub events: Option<&'a str>,
    pub metrics: Option<&'a str>,
    pub metrics_file: Option<&'a Path>,
    /// Decides `#target_cpu` and `#core_wide`.
    pub(crate) system_wide: bool,
    pub is_simulated: bool,
    /// Whether to count the events of waits beside the others.
    pub(crate) adds_waits: bool,
    /// The same for those of `count!`.
    pub(crate) adds_program_counts: bool,
    /// And for those of the heap.
    pub(crate) adds_heap: bool,
}

impl Request<'_> {
    pub fn of(config: &Config, is_simulated: bool) -> Request<'_> {
        Request {
            events: config.events.as_deref(),
            metrics: config.metrics.as_deref(),
            metrics_file: config.metrics_file.as_deref(),
            system_wide: false,
            is_simulated,
            adds_waits: config.waits && !is_simulated,
            adds_heap: config.heap,
            adds_program_counts: !config.is_standalone,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// The chosen events in their order, then those added for metrics.
    pub events: Vec<WantedEvent>,
    /// Every event is in exactly one.
    pub groups: Vec<WantedGroup>,
    pub metrics: MetricSet,
    pub problems: Vec<Problem>,
    pub is_simulated: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WantedEvent {
    /// `name`, or `name#2` for a repeat.
    pub key: String,
    /// Or why it is unavailable.
    pub event: Result<Event, Reason>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WantedGroup {
    /// Positions in [`Wanted::events`], leader first.
    pub members: Vec<usize>,
    /// The user asked for exactly this group. Any other may be split if it does not fit.
    pub(crate) strict: bool,
}

/// A mistake in a setting. The rest of the setting still applies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub setting: &'static str,
    pub message: String,
}

/// All that is wrong with a configuration. It iterates over the messages.
#[derive(Debug)]
pub struct Mistakes {
    /// What could not be read of the vendor's tables.
    pub(crate) in_tables: Vec<String>,
    pub(crate) in_settings: Vec<Problem>,
}

impl IntoIterator for Mistakes {
    type Item = String;
    type IntoIter = <Vec<String> as IntoIterator>::IntoIter;

    fn into_iter(mut self) -> Self::IntoIter {
        let describe = |Problem { setting, message }: &Problem| format!("{setting}: {message}");
        self.in_tables.extend(self.in_settings.iter().map(describe));
        self.in_tables.into_iter()
    }
}

pub fn wanted(request: &Request, machine: &Machine, resolver: &Resolver) -> Wanted {
    let mut layout = GroupLayout::new(MachineEvents::new(resolver), machine);
    let in_events = add_chosen_events(&mut layout, request, resolver);

    let file = (request
        .metrics_file
        .map(|path| MetricFile::read(path, Some(resolver))))
    .unwrap_or_default();
    let facts = MachineFacts::of(machine, request.system_wide);
    let catalog = catalog(facts, file.definitions, Some(resolver));
    let mut selection = MetricSelection::new(&catalog);
    match request.metrics {
        Some(list) => selection.add_list(list, &mut layout.events),
        None => {
            selection.add_all(DefinitionSource::User, &mut layout.events);
            selection.add_allowed(&mut chosen_counts(&layout, machine));
        }
    }
    layout.satisfy(selection.demands());

    let mut wanted = number(layout, &selection);
    wanted.metrics.is_automatic = request.metrics.is_none() && request.metrics_file.is_none();
    wanted.is_simulated = request.is_simulated;
    let (mut in_list, mut in_file) = (Vec::new(), file.problems);
    for mistake in selection.mistakes() {
        match (mistake, request.metrics_file) {
            (Mistake::InDefinition(_), Some(_)) => in_file.push(mistake.to_string()),
            _ => in_list.push(mistake.to_string()),
        }
    }
    for (setting, messages) in [
        ("PERFSCOPE_EVENTS", in_events),
        ("PERFSCOPE_METRICS_FILE", in_file),
        ("PERFSCOPE_METRICS", in_list),
    ] {
        let problem = |message| Problem { setting, message };
        (wanted.problems).extend(summarize(messages).into_iter().map(problem));
    }
    wanted
}

/// Each event in a group of its own and at its own position, to find out which of them open.
pub(crate) fn each_alone(
    events: Vec<Result<Event, Reason>>,
    machine: &Machine,
    resolver: &Resolver,
) -> Wanted {
    let mut layout = GroupLayout::new(MachineEvents::new(resolver), machine);
    for (position, event) in events.into_iter().enumerate() {
        layout.add_group(vec![(position.to_string(), event)], Bond::Weak);
    }
    // This gives top-down events the `slots` that they cannot open without.
    layout.satisfy(std::iter::empty());
    let no_metrics = catalog(MachineFacts::default(), Vec::new(), None);
    number(layout, &MetricSelection::new(&no_metrics))
}

/// Returns the mistakes in the list, whose events are left out.
fn add_chosen_events(
    layout: &mut GroupLayout,
    request: &Request,
    resolver: &Resolver,
) -> Vec<String> {
    let default: String = match request.is_simulated {
        true => defaults::SIMULATED.join(","),
        false => defaults::SOFTWARE.join(","),
    };
    let mut mistakes = Vec::new();
    let mut member = |(name, event): (String, Result<Event, EventError>)| match event {
        Err(_) if is_wall_time(&name) => None,
        Err(EventError::Invalid(mistake)) => {
            mistakes.push(mistake.message);
            None
        }
        event => Some((name, event.map_err(Reason::from))),
    };
    for group in resolver.list(request.events.unwrap_or(&default)) {
        let events = (group.members.iter()).filter_map(|(_, event)| event.as_ref().ok());
        let must_lead =
            (events.flat_map(|event| &event.encodings)).any(|e| e.pinned || e.exclusive);
        let bond = match (group.braced, group.weak) {
            (true, false) => Bond::Strict,
            (false, _) if !must_lead => Bond::Open,
            _ => Bond::Weak,
        };
        layout.add_group(
            group.members.into_iter().filter_map(&mut member).collect(),
            bond,
        );
    }
    let mut add = |layout: &mut GroupLayout, names: &[&str]| {
        let events = names
            .iter()
            .map(|&name| (name.to_owned(), resolver.event(name)));
        layout.add_group(events.filter_map(&mut member).collect(), Bond::Open);
    };
    if request.events.is_none() && !request.is_simulated {
        add(layout, &defaults::HARDWARE);
    }
    if request.events.is_none() && allocations::are_counted() {
        (defaults::ALLOCATION.iter()).for_each(|name| add(layout, &[name]));
    }
    let of_heap = [
        memory::ALLOCATED,
        memory::PEAK,
        memory::AT_PEAK,
        memory::LIVE,
    ];
    let waits = wait::ALL.into_iter().filter(|_| request.adds_waits);
    for name in (of_heap.into_iter().filter(|_| request.adds_heap)).chain(waits) {
        let mut chosen = layout.groups.iter().flat_map(|group| &group.members);
        if !chosen.any(|it| it.name.eq_ignore_ascii_case(name)) {
            add(layout, &[name]);
        }
    }
    for event in (resolver.program_events()).filter(|_| request.adds_program_counts) {
        let mut chosen = layout.groups.iter().flat_map(|group| &group.members);
        if !chosen.any(|it| {
            it.event
                .as_ref()
                .is_ok_and(|it| it.encodings == event.encodings)
        }) {
            layout.add_group(vec![(event.name.clone(), Ok(event))], Bond::Open);
        }
    }
    // The simulator has no times, so instructions are always counted: rows are ordered by them, and
    // the budget is kept in them.
    let mut chosen = layout.groups.iter().flat_map(|group| &group.members);
    if request.is_simulated && !chosen.any(|it| is_instructions(&it.name) && it.event.is_ok()) {
        add(layout, &["instructions"]);
    }
    mistakes
}

/// Whether this is perf's event for the wall time, which every row has without a counter.
fn is_wall_time(name: &str) -> bool {
    let (event, _modifiers) = name.split_once(':').unwrap_or((name, ""));
    event.eq_ignore_ascii_case("duration_time")
}

fn chosen_counts(layout: &GroupLayout, machine: &Machine) -> ExistingCounts {
    let mut counts = ExistingCounts::new(machine.is_hybrid());
    for member in layout.groups.iter().flat_map(|group| &group.members) {
        let found = layout.events.found(member.id);
        counts.offer(&member.name, &modifiers_of(member), found);
    }
    counts
}

/// The letters that limit what a member counts, those of its group included.
fn modifiers_of(member: &DraftMember) -> String {
    let events = member.event.iter();
    let Some(encoding) = events.flat_map(|event| &event.encodings).next() else {
        return String::new();
    };
    let letters = [
        ('u', encoding.levels_given && !encoding.exclude_user),
        ('k', encoding.levels_given && !encoding.exclude_kernel),
        ('h', encoding.levels_given && !encoding.exclude_hv),
        ('G', encoding.exclude_host),
        ('I', encoding.exclude_idle),
    ];
    let written = letters.into_iter().filter(|&(_, is_written)| is_written);
    written.map(|(letter, _)| letter).collect()
}

/// Gives each copy its key and position, and binds the metrics to them.
fn number(layout: GroupLayout, selection: &MetricSelection) -> Wanted {
    let mut wanted = Wanted::default();
    let mut members = Vec::new();
    for (index, group) in layout.groups.into_iter().enumerate() {
        wanted.groups.push(WantedGroup {
            members: group.members.iter().map(|member| member.order).collect(),
            strict: group.bond == Bond::Strict,
        });
        members.extend(group.members.into_iter().map(|member| (index, member)));
    }
    members.sort_by_key(|(_, member)| member.order);

    let mut keys = UniqueKeys::default();
    let mut counters = Vec::new();
    for (group, member) in members {
        let key = keys.claim(&member.name);
        let sources = member
            .event
            .as_ref()
            .map_or(0, |event| event.encodings.len());
        let counter = CountRequest {
            key: key.clone(),
            group,
            hardware: layout.events.is_hardware(member.id),
            sources: u32::try_from(sources).unwrap_or(u32::MAX),
            modifiers: modifiers_of(&member),
        };
        counters.push((member.id, counter));
        let event = member.event;
        wanted.events.push(WantedEvent { key, event });
    }
    wanted.metrics = selection.bind(counters);
    wanted
}

#[cfg(test)]
mod tests;
