//! Gathers metrics from the user's file and the vendor's tables, and selects among them.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::{MachineEvents, MetricFile, Resolver};
use crate::event::Event;
use crate::machine::Machine;
use crate::metric::{
    Catalog, CountRequest, Definition, DefinitionSource, ExistingCounts, MachineFacts,
    MetricSelection, MetricSet, Mistake,
};

/// One mistake can spoil every metric of a file.
const MOST_MESSAGES: usize = 20;

/// The user's metrics, the built-in ones and, once a name needs them, the resolver's.
pub fn catalog(
    facts: MachineFacts,
    user: Vec<Definition>,
    resolver: Option<&Resolver>,
) -> Catalog<'_> {
    Catalog::new(facts, user, move || {
        resolver.map(vendor_definitions).unwrap_or_default()
    })
}

fn vendor_definitions(resolver: &Resolver) -> Vec<Definition> {
    let mut definitions = Vec::new();
    for file in resolver.vendor_files() {
        for entry in &file.entries {
            if entry.text("MetricName").is_none() || entry.text("MetricExpr").is_none() {
                continue;
            }
            let field = |key: &str| match key {
                "Unit" => entry.text(key).or(file.pmu.as_deref()),
                _ => entry.text(key),
            };
            definitions.push(Definition::from_fields(file.locate(entry), field));
        }
    }
    definitions
}

/// Each message once, and no more of them than anyone would read.
pub fn summarize(mut messages: Vec<String>) -> Vec<String> {
    let mut seen = HashSet::new();
    messages.retain(|message| seen.insert(message.clone()));
    if messages.len() > MOST_MESSAGES {
        let left_out = messages.split_off(MOST_MESSAGES).len();
        messages.push(format!("and {left_out} more problems"));
    }
    messages
}

/// Selects metrics for counts that already exist. With no list, it takes all of `file`'s metrics
/// and the built-in ones that the counts allow.
///
/// `earlier` is the set that the counts were recorded with. Its machine, not this one, gives the
/// `#literals` and picks the vendor's tables, and its definitions can be selected again.
/// Returns the set, and what was wrong with the list or the definitions.
pub fn select_for_saved(
    earlier: &MetricSet,
    keys: &[&str],
    list: Option<&str>,
    file: Option<&Path>,
    pmu_events: Option<&Path>,
) -> (MetricSet, Vec<String>) {
    let cpu_id = earlier.machine.cpu_id.as_deref();
    let resolver = pmu_events.zip(cpu_id).map(|(tables, cpu_id)| {
        let mut resolver = Resolver::new(&Machine::read_with_cpu_id(Some(cpu_id)), Some(tables));
        // The installed perf knows only this machine.
        resolver.perf = None;
        resolver
    });
    let file = file
        .map(|path| MetricFile::read(path, resolver.as_ref()))
        .unwrap_or_default();
    let mut definitions = file.definitions;
    if list.is_some() {
        definitions.extend(earlier.definitions.iter().cloned());
    }
    let catalog = catalog(earlier.machine.clone(), definitions, resolver.as_ref());
    let (set, mistakes) = select_for_keys(&catalog, &earlier.counters, keys, list);

    let mut problems = file.problems;
    problems.extend(mistakes.iter().map(Mistake::to_string));
    problems.extend(resolver.iter().flat_map(Resolver::take_warnings));
    (set, summarize(problems))
}

/// `known` says how some or all of the keys were counted. Any other is taken to have been in a
/// group of its own.
pub fn select_for_keys(
    catalog: &Catalog,
    known: &[CountRequest],
    keys: &[&str],
    list: Option<&str>,
) -> (MetricSet, Vec<Mistake>) {
    let known: HashMap<&str, &CountRequest> = (known.iter())
        .map(|counter| (counter.key.as_str(), counter))
        .collect();
    let describe = |(index, key): (usize, &&str)| match known.get(key) {
        Some(&counter) => counter.clone(),
        None => CountRequest {
            key: (*key).to_owned(),
            group: known.len() + index,
            sources: 1,
            ..CountRequest::default()
        },
    };
    let mut counts = ExistingCounts::new(catalog.facts.is_hybrid());
    let counters = counts.offer_counters(keys.iter().enumerate().map(describe).collect());

    let mut selection = MetricSelection::new(catalog);
    match list {
        Some(list) => selection.add_list_over(list, &mut counts),
        None => {
            selection.add_all(DefinitionSource::User, &mut counts);
            selection.add_allowed(&mut counts);
        }
    }
    (selection.bind(counters), Vec::from(selection.mistakes()))
}

/// A metric to show in a listing.
#[derive(Clone, Debug, PartialEq)]
pub struct KnownMetric {
    pub name: String,
    /// `file`, `built-in` or `vendor`.
    pub source: &'static str,
    pub groups: Vec<String>,
    pub formula: String,
    /// May be empty.
    pub description: String,
    /// Those that its value needs. The kernel may still refuse them.
    pub events: Vec<Event>,
}

/// The metrics whose events all have names on this machine, and the problems of `file`.
pub fn known_metrics(
    machine: &Machine,
    resolver: &Resolver,
    file: Option<&Path>,
) -> (Vec<KnownMetric>, Vec<String>) {
    let file = file
        .map(|path| MetricFile::read(path, Some(resolver)))
        .unwrap_or_default();
    let facts = MachineFacts::of(machine, false);
    let catalog = catalog(facts, file.definitions, Some(resolver));
    let mut events = MachineEvents::new(resolver);
    let mut selection = MetricSelection::new(&catalog);
    for source in [
        DefinitionSource::User,
        DefinitionSource::BuiltIn,
        DefinitionSource::Vendor,
    ] {
        selection.add_all(source, &mut events);
    }

    let event = |&id: &usize| events.get(id)?.1.clone().ok();
    let mut first_sources = HashMap::new();
    let mut listed = HashSet::new();
    let mut metrics = Vec::new();
    for (source, definition, needs) in selection.usable() {
        let name = definition.name.to_lowercase();
        let is_hidden = *first_sources.entry(name).or_insert(source) != source;
        if is_hidden || !listed.insert(&definition.name) {
            continue;
        }
        metrics.push(KnownMetric {
            name: definition.name.clone(),
            source: match source {
                DefinitionSource::User => "file",
                DefinitionSource::Vendor => "vendor",
                DefinitionSource::BuiltIn | DefinitionSource::Placeholder => "built-in",
            },
            groups: definition.groups.clone(),
            formula: definition.formula.trim().to_owned(),
            description: definition.description.clone(),
            events: needs.iter().filter_map(event).collect(),
        });
    }
    let mut problems = file.problems;
    problems.extend(selection.mistakes().iter().map(Mistake::to_string));
    (metrics, summarize(problems))
}
