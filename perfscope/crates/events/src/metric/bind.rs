//! Ties each selected metric to the copies of its events that run together.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::catalog::DefinitionSource;
use super::events::{CountRequest, EventId};
use super::node::{Link, ResolvedNode};
use super::selection::MetricSelection;
use super::set::{Metric, MetricSet};
use super::step::{Step, StepInput, StepText};

/// The group whose copies a metric reads, if any holds more than one of its events.
type Home = Option<usize>;

struct Binder<'a> {
    nodes: &'a [ResolvedNode],
    copies: HashMap<EventId, Vec<&'a CountRequest>>,
    group_sizes: HashMap<usize, usize>,
    steps: Vec<Step>,
    bound: HashMap<(usize, Home), usize>,
}

impl MetricSelection<'_> {
    /// `counters` are all that the rows will hold, each with the event that it is a copy of.
    pub fn bind(&self, counters: Vec<(EventId, CountRequest)>) -> MetricSet {
        let mut binder = Binder::new(&self.graph.nodes, &counters);
        let mut shown = Vec::new();
        for (choice, name) in self.choices.iter().zip(self.names()) {
            let definition = choice.metric.definition;
            let home = binder.home(&choice.demand.events);
            let (value, events) = match (self.node(choice.value), &choice.fault) {
                (Some(node), None) => (Some(choice.value), &node.needs),
                _ => (None, &choice.demand.events),
            };
            let (scale, unit) = definition.scale_and_unit().unwrap_or((1.0, ""));
            shown.push(Metric {
                name,
                formula: definition.formula.trim().to_owned(),
                description: definition.description.clone(),
                unit: unit.to_owned(),
                unavailable: choice.fault.as_ref().map(|fault| fault.reason.clone()),
                scale,
                keys: (events.iter().filter_map(|&id| binder.key(id, home))).collect(),
                value_step: value.and_then(|node| binder.step(node, home)),
                threshold_step: choice.threshold.and_then(|node| binder.step(node, home)),
            });
        }
        let steps: Vec<Step> = binder.steps;
        let users = self
            .catalog
            .all(DefinitionSource::User)
            .map(|found| found.definition);
        let definitions = users.chain(self.graph.vendor_definitions.iter().copied());
        MetricSet {
            is_automatic: false,
            shown,
            steps,
            machine: self.catalog.facts.clone(),
            definitions: (definitions
                .filter(|metric| metric.defect.is_none())
                .cloned())
            .collect(),
            counters: counters.into_iter().map(|(_, counter)| counter).collect(),
        }
    }
}

impl<'a> Binder<'a> {
    fn new(nodes: &'a [ResolvedNode], counters: &'a [(EventId, CountRequest)]) -> Self {
        let mut binder = Self {
            nodes,
            copies: HashMap::new(),
            group_sizes: HashMap::new(),
            steps: Vec::new(),
            bound: HashMap::new(),
        };
        for (id, counter) in counters {
            binder.copies.entry(*id).or_default().push(counter);
            *binder.group_sizes.entry(counter.group).or_default() += 1;
        }
        binder
    }

    fn copies_of(&self, id: EventId) -> impl Iterator<Item = &'a CountRequest> {
        self.copies.get(&id).into_iter().flatten().copied()
    }

    /// A smaller group is the better one, since it is less likely to be split or kept waiting.
    fn rank(&self, group: usize) -> impl Ord + use<> {
        Reverse((self.group_sizes.get(&group).copied(), group))
    }

    fn home(&self, events: &[EventId]) -> Home {
        // For each group, how many of the hardware events it holds, and how many in all.
        let mut held: BTreeMap<usize, (usize, usize)> = BTreeMap::new();
        for &id in events {
            let groups = self.copies_of(id).map(|copy| (copy.group, copy.hardware));
            for (group, is_hardware) in groups.collect::<BTreeSet<_>>() {
                let (hardware, all) = held.entry(group).or_default();
                *hardware += usize::from(is_hardware);
                *all += 1;
            }
        }
        let candidates = held.into_iter().filter(|&(_, (_, all))| all > 1);
        let best = candidates.max_by_key(|&(group, held)| (held, self.rank(group)));
        best.map(|(group, _)| group)
    }

    fn key(&self, id: EventId, home: Home) -> Option<String> {
        let merit =
            |copy: &&CountRequest| Reverse((Some(copy.group) == home, self.rank(copy.group)));
        Some(self.copies_of(id).min_by_key(merit)?.key.clone())
    }

    /// Makes the steps of a node and of all that it refers to, unless they exist.
    fn step(&mut self, root: usize, home: Home) -> Option<usize> {
        let mut unbound = BTreeSet::new();
        let mut pending = vec![root];
        while let Some(at) = pending.pop() {
            if !self.bound.contains_key(&(at, home)) && unbound.insert(at) {
                let links = self.nodes.get(at)?.links.values();
                pending.extend(links.filter_map(|link| match link {
                    Link::Node(other) => Some(*other),
                    _ => None,
                }));
            }
        }
        // In ascending order, nodes come after those that they link to.
        for at in unbound {
            let node = self.nodes.get(at)?;
            let source = |link| self.source(link, home).unwrap_or(StepInput::Missing);
            let text = StepText {
                formula: node.formula.clone(),
                inputs: (node.links.iter())
                    .map(|(leaf, link)| (leaf.clone(), source(link)))
                    .collect(),
            };
            // The graph has parsed this text already, so it cannot fail.
            if let Ok(step) = Step::try_from(text) {
                self.bound.insert((at, home), self.steps.len());
                self.steps.push(step);
            }
        }
        self.bound.get(&(root, home)).copied()
    }

    fn source(&self, link: &Link, home: Home) -> Option<StepInput> {
        Some(match *link {
            Link::Fixed(ref source) => source.clone(),
            Link::Count(id) => StepInput::Count(self.key(id, home)?),
            Link::Seconds(id) => StepInput::Seconds(self.key(id, home)?),
            Link::Node(at) => StepInput::Step(*self.bound.get(&(at, home))?),
        })
    }
}
