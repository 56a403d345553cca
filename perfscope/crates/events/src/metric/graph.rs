//! Follows a metric's references, and finds the events that it needs once constants are folded.
//!
//! Each metric is visited once and the walk keeps its own stack, so a chain of any length takes
//! linear time and constant stack.

use std::collections::HashMap;

use super::catalog::{Catalog, DefinitionId, DefinitionSource, Match};
use super::definition::Definition;
use super::events::{EventFinder, EventName, FoundEvent};
use super::facts::literal_named;
use super::formula::{Formula, Leaf};
use super::node::{Fault, FaultKind, Link, ResolvedNode, extend_unique};
use super::spelling::{add_modifiers, with_slashes};
use super::step::{CALLS, ITEMS, StepInput};
use crate::event::is_clock;
use crate::reason::{Cause, Reason};

/// As many as an event list may have.
const MAX_EVENTS: usize = 256;
/// How many members of a cycle its message names.
const CYCLE_NAMES: usize = 32;

/// What a selection adds to a definition, and hands down to the metrics that it refers to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Variant {
    pub(super) modifiers: String,
    pub(super) pmu: Option<String>,
    /// The value of `?`.
    pub(super) parameter: u32,
}

/// A formula whose leaves are being resolved.
struct OpenFormula<'a> {
    metric: Match<'a>,
    variant: Variant,
    /// Last first.
    unresolved: Vec<Leaf>,
    node: ResolvedNode,
}

#[derive(Clone, Copy)]
enum Resolution {
    /// On the stack, at this depth.
    Open(usize),
    Done(usize),
}

pub(super) struct Graph<'a> {
    catalog: &'a Catalog<'a>,
    /// Each after those that it links to.
    pub(super) nodes: Vec<ResolvedNode>,
    states: HashMap<(DefinitionId, Variant), Resolution>,
    pub(super) vendor_definitions: Vec<&'a Definition>,
}

impl<'a> Graph<'a> {
    pub(super) fn new(catalog: &'a Catalog<'a>) -> Self {
        Self {
            catalog,
            nodes: Vec::new(),
            states: HashMap::new(),
            vendor_definitions: Vec::new(),
        }
    }

    /// The node of a metric's value.
    pub(super) fn value(
        &mut self,
        metric: Match<'a>,
        variant: &Variant,
        events: &mut dyn EventFinder,
    ) -> usize {
        let key = (metric.id, variant.clone());
        if let Some(&Resolution::Done(node)) = self.states.get(&key) {
            return node;
        }
        self.states.insert(key.clone(), Resolution::Open(0));
        let frame = self.open_value(metric, variant.clone(), events);
        let node = self.walk(frame, events);
        self.states.insert(key, Resolution::Done(node));
        node
    }

    /// The node of a metric's threshold, once it has one for its value.
    pub(super) fn threshold(
        &mut self,
        metric: Match<'a>,
        variant: &Variant,
        events: &mut dyn EventFinder,
    ) -> Option<usize> {
        let definition = metric.definition;
        let parsed = definition.parse_threshold()?;
        let frame = self.open(
            metric,
            variant.clone(),
            &definition.threshold,
            parsed,
            events,
        );
        Some(self.walk(frame, events))
    }

    fn open_value(
        &mut self,
        metric: Match<'a>,
        variant: Variant,
        events: &mut dyn EventFinder,
    ) -> OpenFormula<'a> {
        let definition = metric.definition;
        if metric.id.source == DefinitionSource::Vendor {
            self.vendor_definitions.push(definition);
        }
        self.open(
            metric,
            variant,
            &definition.formula,
            definition.parse_formula(),
            events,
        )
    }

    /// Folds the formula, so that only the names which still matter are looked up.
    fn open(
        &self,
        metric: Match<'a>,
        variant: Variant,
        text: &str,
        parsed: Result<Formula, String>,
        events: &mut dyn EventFinder,
    ) -> OpenFormula<'a> {
        let mut frame = OpenFormula {
            metric,
            variant,
            unresolved: Vec::new(),
            node: ResolvedNode::default(),
        };
        text.clone_into(&mut frame.node.formula);
        let folded = parsed.map(|formula| {
            formula.fold(|leaf| {
                let value = self.constant(leaf, &frame, events)?;
                let link = Link::Fixed(StepInput::Constant(value));
                frame.node.links.insert(leaf.to_string(), link);
                Some(value)
            })
        });
        match (folded, metric.id.source) {
            (Ok(formula), _) => frame.unresolved.extend(formula.leaves.into_iter().rev()),
            (Err(explanation), DefinitionSource::Placeholder) => {
                let reason = Reason::unsupported(explanation)
                    .with_remedy("PERFSCOPE_PMU_EVENTS can supply the vendor's");
                frame.node.fail(Fault::lacking(reason));
            }
            (Err(mistake), _) => frame.node.fail(Fault::bad_definition(mistake)),
        }
        frame
    }

    fn constant(
        &self,
        leaf: &Leaf,
        frame: &OpenFormula,
        events: &mut dyn EventFinder,
    ) -> Option<f64> {
        let facts = &self.catalog.facts;
        match leaf {
            Leaf::Literal(name) => facts.literal(name),
            Leaf::Name(name) if self.local_metrics(name, frame).is_empty() => {
                facts.literal(literal_named(name)?)
            }
            Leaf::HasEvent(name) => Some(f64::from(
                name.eq_ignore_ascii_case("duration_time")
                    || matches!(events.find(&frame.event(name)), FoundEvent::Usable { .. }),
            )),
            Leaf::CpuMatches(pattern) => Some(f64::from(facts.cpu()?.matches(pattern))),
            Leaf::Name(_) | Leaf::SourceCount(_) | Leaf::Aggregated(_) => None,
        }
    }

    /// The metrics that hide an event of this name: those of the same source, and for the user's
    /// formulas the built-in ones.
    fn local_metrics(&self, name: &str, frame: &OpenFormula) -> Vec<Match<'a>> {
        let source = frame.metric.id.source;
        match self.catalog.referenced(source, name) {
            none if none.is_empty() && source == DefinitionSource::User => {
                self.catalog.referenced(DefinitionSource::BuiltIn, name)
            }
            found => found,
        }
    }

    fn walk(&mut self, root: OpenFormula<'a>, events: &mut dyn EventFinder) -> usize {
        let mut stack = Vec::new();
        let mut frame = root;
        loop {
            frame.enforce_event_limit();
            let is_hopeless = frame.node.failed_at_least(FaultKind::BadDefinition);
            let Some(leaf) = frame.unresolved.pop().filter(|_| !is_hopeless) else {
                let Some(parent) = stack.pop() else {
                    return self.close(frame.node);
                };
                let node = self.close(frame.node);
                (self.states).insert((frame.metric.id, frame.variant), Resolution::Done(node));
                frame = parent;
                continue;
            };
            let Some((metric, variant)) = self.resolve(&leaf, &mut frame, events) else {
                continue;
            };
            let key = (metric.id, variant);
            match self.states.get(&key).copied() {
                Some(Resolution::Done(node)) => {
                    frame.link_metric(&leaf, node, self.nodes.get(node))
                }
                Some(Resolution::Open(depth)) => {
                    let members = stack.iter().skip(depth).chain([&frame]);
                    let message = describe_cycle(metric.definition, members);
                    frame.node.fail(Fault::bad_definition(message));
                }
                None => {
                    // The leaf is linked when it comes up again, with that metric done.
                    frame.unresolved.push(leaf);
                    stack.push(frame);
                    frame = self.open_value(metric, key.1.clone(), events);
                    self.states.insert(key, Resolution::Open(stack.len()));
                }
            }
        }
    }

    fn close(&mut self, mut node: ResolvedNode) -> usize {
        if node.failed_at_least(FaultKind::BadDefinition) {
            (node.needs, node.lacking) = Default::default();
        }
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// Links a leaf, unless it means a metric, which is returned.
    fn resolve(
        &self,
        leaf: &Leaf,
        frame: &mut OpenFormula<'a>,
        events: &mut dyn EventFinder,
    ) -> Option<(Match<'a>, Variant)> {
        let (Leaf::Name(name) | Leaf::SourceCount(name) | Leaf::Aggregated(name)) = leaf else {
            frame.node.fail(not_known(leaf));
            return None;
        };
        if frame.node.links.contains_key(&leaf.to_string()) {
            return None;
        }
        let metrics = self.local_metrics(name, frame);
        if !metrics.is_empty() {
            return self.pick_for_pmu(&metrics, frame);
        }
        if name.eq_ignore_ascii_case("duration_time") {
            frame.link(leaf, Link::Fixed(StepInput::Duration), 1);
            return None;
        }
        if let Some(key) = [CALLS, ITEMS]
            .into_iter()
            .find(|it| it.eq_ignore_ascii_case(name))
        {
            frame.link(leaf, Link::Fixed(StepInput::Count(key.to_owned())), 1);
            return None;
        }
        // On Intel, `slots` is an event.
        if literal_named(name).is_some_and(|literal| literal != "slots") {
            frame.node.fail(not_known(leaf));
            return None;
        }
        // Suggestions are slow, and one is enough. Metrics are still followed, to find cycles.
        if frame.node.failed_at_least(FaultKind::UnknownName) {
            return None;
        }

        let event = frame.event(name);
        let found = events.find(&event);
        let is_users = frame.metric.id.source == DefinitionSource::User;
        if is_users && matches!(found, FoundEvent::Unknown { .. } | FoundEvent::Absent) {
            let metrics = self.catalog.referenced(DefinitionSource::Vendor, name);
            if !metrics.is_empty() {
                return self.pick_for_pmu(&metrics, frame);
            }
        }
        let needs = |reason: Reason| reason.passed_on_from(&event.spelled);
        match found {
            FoundEvent::Usable { id, sources } => {
                extend_unique(&mut frame.node.needs, &[id]);
                let link = match is_cpu_time(name) {
                    true => Link::Seconds(id),
                    false => Link::Count(id),
                };
                frame.link(leaf, link, sources);
            }
            FoundEvent::Lacking(id, reason) => {
                extend_unique(&mut frame.node.lacking, &[id]);
                frame.node.fail(Fault::lacking(needs(reason)));
            }
            FoundEvent::Absent => {
                let reason = Reason::new(Cause::Incomplete, "it was not recorded");
                frame.node.fail(Fault::absent(needs(reason)));
            }
            FoundEvent::Unknown {
                message,
                has_suggestion,
            } if is_users => {
                let message =
                    self.describe_unknown(name, &message, has_suggestion, frame.metric.definition);
                frame.node.fail(Fault::unknown_name(message));
            }
            // A vendor's formula is right for some machine, so a name that is unknown here is not
            // reported as a mistake.
            FoundEvent::Unknown { .. } => {
                let reason = Reason::unsupported("this machine has no such event");
                frame.node.fail(Fault::lacking(needs(reason)));
            }
        }
        None
    }

    fn describe_unknown(
        &self,
        name: &str,
        cause: &str,
        has_suggestion: bool,
        definition: &Definition,
    ) -> String {
        let metric_hint = self.catalog.suggest(name, false);
        let is_beside_dash = [format!("{name}-"), format!("-{name}")]
            .iter()
            .any(|text| definition.formula.contains(text));
        if is_beside_dash {
            definition.blame(format_args!(
                "`{name}` is neither an event nor a metric; write a dash in a name as `\\-`"
            ))
        } else if metric_hint.is_empty() || has_suggestion {
            definition.blame(cause)
        } else {
            definition.blame(format_args!(
                "`{name}` is neither an event nor a metric{metric_hint}"
            ))
        }
    }

    /// Chooses among the definitions that one name has for different PMUs.
    fn pick_for_pmu(
        &self,
        metrics: &[Match<'a>],
        frame: &mut OpenFormula<'a>,
    ) -> Option<(Match<'a>, Variant)> {
        let own_pmu = match &frame.variant.pmu {
            Some(pmu) => pmu,
            None => &frame.metric.definition.pmu,
        };
        let with_pmu = |pmu: &str| metrics.iter().find(|found| found.definition.pmu == pmu);
        let sole = metrics.first().filter(|_| metrics.len() == 1);
        let Some(&metric) = with_pmu(own_pmu).or_else(|| with_pmu("")).or(sole) else {
            let name = &metrics.first()?.definition.name;
            let message = frame.metric.definition.blame(format_args!(
                "`{name}` is defined for several PMUs; choose one with `Unit`"
            ));
            frame.node.fail(Fault::bad_definition(message));
            return None;
        };
        let variant = Variant {
            pmu: (self.core_type(metric.definition)).or_else(|| frame.variant.pmu.clone()),
            ..frame.variant.clone()
        };
        Some((metric, variant))
    }

    pub(super) fn core_type(&self, definition: &Definition) -> Option<String> {
        let is_confined = self.catalog.facts.is_one_core_type(&definition.pmu);
        is_confined.then(|| definition.pmu.clone())
    }
}

fn not_known(leaf: &Leaf) -> Fault {
    let explanation = format!("needs {leaf}, which is not known for this machine");
    Fault::lacking(Reason::unsupported(explanation))
}

/// perf's tool events that count nanoseconds, which formulas see as seconds.
fn is_cpu_time(name: &str) -> bool {
    name.eq_ignore_ascii_case("user_time") || name.eq_ignore_ascii_case("system_time")
}

impl OpenFormula<'_> {
    fn event(&self, name: &str) -> EventName {
        let name = name.replace('?', &self.variant.parameter.to_string());
        let mut encodings = self.metric.definition.encodings.iter();
        let opened = match encodings.find(|(known, _)| *known == name) {
            Some((_, encoding)) => encoding.clone(),
            None => with_slashes(&name),
        };
        // A clock counts at every privilege level, whatever its modifiers say.
        let modifiers = match is_cpu_time(&name) || is_clock(&name) {
            true => "",
            false => self.variant.modifiers.as_str(),
        };
        EventName {
            spelled: add_modifiers(&name, modifiers),
            opened: add_modifiers(&opened, modifiers),
            pmu: self.variant.pmu.clone(),
        }
    }

    /// Links a plain name to `value`. `source_count(name)` and `aggr_nr(name)` get their own
    /// values.
    fn link(&mut self, leaf: &Leaf, value: Link, sources: u32) {
        let link = match (leaf, value) {
            (Leaf::Aggregated(_), Link::Count(_)) => Link::Fixed(StepInput::Aggregated),
            (Leaf::Aggregated(_) | Leaf::SourceCount(_), _) => {
                Link::Fixed(StepInput::Constant(f64::from(sources)))
            }
            (_, value) => value,
        };
        self.node.links.insert(leaf.to_string(), link);
    }

    fn link_metric(&mut self, leaf: &Leaf, position: usize, node: Option<&ResolvedNode>) {
        self.link(leaf, Link::Node(position), 1);
        if let Some(node) = node {
            self.node.inherit(node);
        }
    }

    fn enforce_event_limit(&mut self) {
        if self.node.needs.len() + self.node.lacking.len() > MAX_EVENTS {
            let cause = format!("it needs more events than the limit of {MAX_EVENTS}");
            let message = self.metric.definition.blame(cause);
            self.node.fail(Fault::bad_definition(message));
        }
    }
}

fn describe_cycle<'a>(
    first: &Definition,
    members: impl Iterator<Item = &'a OpenFormula<'a>>,
) -> String {
    let mut names = members.map(|frame| frame.metric.definition.name.as_str());
    let mut path: Vec<&str> = names.by_ref().take(CYCLE_NAMES).collect();
    path.extend(names.next().map(|_| "..."));
    path.push(&first.name);
    first.blame(format_args!(
        "its references form a cycle: {}",
        path.join(" -> ")
    ))
}
