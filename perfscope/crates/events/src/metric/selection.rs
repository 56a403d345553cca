//! From the names that the user lists to the metrics that are shown, and the events they need.

use std::collections::{HashMap, HashSet};
use std::fmt;

use super::catalog::{Catalog, DefinitionId, DefinitionSource, Match};
use super::definition::Definition;
use super::events::{EventFinder, EventId, ExistingCounts};
use super::graph::{Graph, Variant};
use super::node::{Fault, FaultKind, ResolvedNode, extend_unique};
use super::spelling::MODIFIERS;

/// A selected metric.
pub(super) struct SelectedMetric<'a> {
    pub(super) metric: Match<'a>,
    pub(super) variant: Variant,
    pub(super) value: usize,
    pub(super) threshold: Option<usize>,
    pub(super) fault: Option<Fault>,
    pub(super) demand: Demand,
}

/// What one selected metric asks of the plan.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Demand {
    /// Its value's and its threshold's events. If it can have no value, only those that the
    /// machine lacks: counting the others would serve nothing.
    pub events: Vec<EventId>,
    /// Whether its hardware events should be in one group.
    pub grouped: bool,
    /// Whether events may be opened, or opened again, for it.
    pub may_open: bool,
}

/// One thing that is wrong with a selection.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Mistake {
    InList(String),
    InDefinition(String),
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::InList(message) | Self::InDefinition(message)) = self;
        f.write_str(message)
    }
}

pub struct MetricSelection<'a> {
    pub(super) catalog: &'a Catalog<'a>,
    pub(super) graph: Graph<'a>,
    pub(super) choices: Vec<SelectedMetric<'a>>,
    chosen: HashSet<(DefinitionId, Variant)>,
    mistakes: Vec<Mistake>,
    reported: HashSet<Mistake>,
}

impl<'a> MetricSelection<'a> {
    pub fn new(catalog: &'a Catalog<'a>) -> Self {
        Self {
            catalog,
            graph: Graph::new(catalog),
            choices: Vec::new(),
            chosen: HashSet::new(),
            mistakes: Vec::new(),
            reported: HashSet::new(),
        }
    }

    /// Adds the metrics and groups of a list in the syntax of perf's `-M`.
    pub fn add_list(&mut self, list: &str, events: &mut dyn EventFinder) {
        for (metric, modifiers, through) in self.read_list(list) {
            self.add(metric, modifiers, through, events);
        }
    }

    /// As [`Self::add_list`]. Where the counts all have modifiers, a plain name takes them on.
    pub(crate) fn add_list_over(&mut self, list: &str, counts: &mut ExistingCounts) {
        for (metric, modifiers, through) in self.read_list(list) {
            let mut allowed = self.allowed_modifiers(metric, counts);
            if !modifiers.is_empty() || allowed.first().is_none_or(String::is_empty) {
                allowed = vec![modifiers.to_owned()];
            }
            for modifiers in allowed {
                self.add(metric, &modifiers, through, counts);
            }
        }
    }

    /// Adds every metric of one source.
    pub fn add_all(&mut self, source: DefinitionSource, events: &mut dyn EventFinder) {
        for metric in self.catalog.all(source) {
            self.add(metric, "", "", events);
        }
    }

    /// Adds the built-in metrics that need nothing beyond these counts.
    pub fn add_allowed(&mut self, counts: &mut ExistingCounts) {
        let first = self.choices.len();
        for metric in self.catalog.all(DefinitionSource::BuiltIn) {
            for modifiers in self.allowed_modifiers(metric, counts) {
                self.add(metric, &modifiers, "", counts);
            }
        }
        for choice in self.choices.iter_mut().skip(first) {
            choice.demand.may_open = false;
        }
    }

    pub fn demands(&self) -> impl Iterator<Item = &Demand> {
        self.choices.iter().map(|choice| &choice.demand)
    }

    /// The selected metrics that can have a value, each with the events that the value needs.
    pub fn usable(&self) -> impl Iterator<Item = (DefinitionSource, &'a Definition, &[EventId])> {
        let choices = self.choices.iter().filter(|choice| choice.fault.is_none());
        choices.filter_map(|SelectedMetric { metric, value, .. }| {
            Some((
                metric.id.source,
                metric.definition,
                self.node(*value)?.needs.as_slice(),
            ))
        })
    }

    /// Each once, in the order found.
    pub fn mistakes(&self) -> &[Mistake] {
        &self.mistakes
    }

    fn report(&mut self, mistake: Mistake) {
        if self.reported.insert(mistake.clone()) {
            self.mistakes.push(mistake);
        }
    }

    /// Each metric with its modifiers and the name that selected it.
    fn read_list<'l>(&mut self, list: &'l str) -> Vec<(Match<'a>, &'l str, &'l str)> {
        let mut selected = Vec::new();
        let mut seen = HashSet::new();
        for item in list.split(',').map(str::trim) {
            if item.is_empty() || item.eq_ignore_ascii_case("none") || !seen.insert(item) {
                continue;
            }
            let (name, modifiers) = item.rsplit_once(':').unwrap_or((item, ""));
            let (name, modifiers) = (name.trim(), modifiers.trim());
            if let Some(letter) = modifiers.chars().find(|&c| !MODIFIERS.contains(c)) {
                self.report(Mistake::InList(format!(
                    "unknown modifier `{letter}` in `{item}`; the usual ones are `u` and `k`"
                )));
                continue;
            }
            let metrics = self.catalog.select(name);
            if metrics.is_empty() && !name.eq_ignore_ascii_case("No_group") {
                let hint = self.catalog.suggest(name, true);
                self.report(Mistake::InList(format!(
                    "unknown metric or group `{name}`{hint}"
                )));
            }
            selected.extend(metrics.into_iter().map(|metric| (metric, modifiers, name)));
        }
        selected
    }

    /// The modifiers with which all of a metric's events are among the counts.
    fn allowed_modifiers(&mut self, metric: Match<'a>, counts: &mut ExistingCounts) -> Vec<String> {
        let mut event_sets = HashSet::new();
        let mut allowed = counts.filters();
        allowed.retain(|modifiers| {
            let variant = self.variant(metric, modifiers, 0);
            let node = self.graph.value(metric, &variant, counts);
            self.graph.nodes.get(node).is_some_and(|node| {
                // A metric of clocks alone comes out the same with any modifiers.
                node.fault
                    .as_ref()
                    .is_none_or(|f| f.kind == FaultKind::Lacking)
                    && event_sets.insert((node.needs.clone(), node.lacking.clone()))
            })
        });
        allowed
    }

    fn variant(&self, metric: Match<'a>, modifiers: &str, parameter: u32) -> Variant {
        Variant {
            modifiers: modifiers.to_owned(),
            pmu: self.graph.core_type(metric.definition),
            parameter,
        }
    }

    fn add(
        &mut self,
        metric: Match<'a>,
        modifiers: &str,
        through: &str,
        events: &mut dyn EventFinder,
    ) {
        let (definition, facts) = (metric.definition, &self.catalog.facts);
        let grouped = !definition.forbids_grouping(facts)
            && !(definition.ungrouped_through.iter()).any(|g| g.eq_ignore_ascii_case(through));
        for parameter in 0..definition.parameter_values(facts).unwrap_or(1) {
            let variant = self.variant(metric, modifiers, parameter);
            if self.chosen.insert((metric.id, variant.clone())) {
                let mut choice = self.choose(metric, variant, events);
                choice.demand.grouped = grouped;
                self.choices.push(choice);
            }
        }
    }

    fn choose(
        &mut self,
        metric: Match<'a>,
        variant: Variant,
        events: &mut dyn EventFinder,
    ) -> SelectedMetric<'a> {
        let value = self.graph.value(metric, &variant, events);
        let fault = match metric.definition.scale_and_unit() {
            Ok(_) => self.node(value).and_then(|node| node.fault.clone()),
            Err(mistake) => Some(Fault::bad_definition(mistake)),
        };
        let threshold = match fault {
            None => self.graph.threshold(metric, &variant, events),
            Some(_) => None,
        };
        let threshold_fault = threshold.and_then(|at| self.node(at)?.fault.clone());
        for fault in [&fault, &threshold_fault].into_iter().flatten() {
            if fault.kind >= FaultKind::UnknownName {
                let message = fault.reason.to_string();
                self.report(Mistake::InDefinition(message));
            }
        }
        let threshold =
            threshold.filter(|_| threshold_fault.is_none_or(|f| f.kind < FaultKind::UnknownName));

        let mut demand = Demand {
            may_open: true,
            ..Demand::default()
        };
        for node in [Some(value), threshold].into_iter().flatten() {
            match (self.node(node), &fault) {
                (Some(node), None) => extend_unique(&mut demand.events, &node.needs),
                (Some(node), Some(_)) => extend_unique(&mut demand.events, &node.lacking),
                (None, _) => {}
            }
        }
        SelectedMetric {
            metric,
            variant,
            value,
            threshold,
            fault,
            demand,
        }
    }

    pub(super) fn node(&self, position: usize) -> Option<&ResolvedNode> {
        self.graph.nodes.get(position)
    }

    /// The names to show, parallel to the choices. Modifiers appear only where they tell two apart.
    pub(super) fn names(&self) -> Vec<String> {
        let plain_name = |choice: &SelectedMetric| {
            let definition = choice.metric.definition;
            let mut name = definition.name.clone();
            if definition.parameter_values(&self.catalog.facts).is_some() {
                name += &format!("_{}", choice.variant.parameter);
            }
            match &choice.variant.pmu {
                Some(pmu) => format!("{name}@{}", pmu.strip_prefix("cpu_").unwrap_or(pmu)),
                None => name,
            }
        };
        let mut names: Vec<String> = self.choices.iter().map(plain_name).collect();
        let mut uses: HashMap<String, usize> = HashMap::new();
        for name in &names {
            *uses.entry(name.clone()).or_default() += 1;
        }
        let mut keys = UniqueKeys::default();
        for (name, choice) in names.iter_mut().zip(&self.choices) {
            if uses.get(name) > Some(&1) && !choice.variant.modifiers.is_empty() {
                *name += &format!(":{}", choice.variant.modifiers);
            }
            *name = keys.claim(name);
        }
        names
    }
}

/// Hands out `name`, then `name#2`, `name#3` and so on.
#[derive(Default)]
pub struct UniqueKeys {
    taken: HashSet<String>,
    copies: HashMap<String, usize>,
}

impl UniqueKeys {
    pub fn claim(&mut self, name: &str) -> String {
        let copies = self.copies.entry(name.to_owned()).or_default();
        loop {
            *copies += 1;
            let key = match *copies {
                1 => name.to_owned(),
                number => format!("{name}#{number}"),
            };
            if self.taken.insert(key.clone()) {
                return key;
            }
        }
    }
}
