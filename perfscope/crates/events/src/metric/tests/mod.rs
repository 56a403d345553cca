mod language;
mod properties;

use std::collections::HashMap;

use super::*;
use crate::machine::fake;

/// Every name is an event, but for those that start with `missing`.
#[derive(Default)]
struct AnyEvent(Vec<String>);

impl EventFinder for AnyEvent {
    fn find(&mut self, name: &EventName) -> FoundEvent {
        if name.spelled.starts_with("missing") {
            return FoundEvent::Unknown {
                message: format!("unknown event `{}`", name.spelled),
                has_suggestion: false,
            };
        }
        if !self.0.contains(&name.spelled) {
            self.0.push(name.spelled.clone());
        }
        let id = self.0.iter().position(|it| *it == name.spelled).unwrap();
        FoundEvent::Usable { id, sources: 3 }
    }
}

struct Row(HashMap<&'static str, Count>);

impl Row {
    fn of(counts: &[(&'static str, f64)]) -> Self {
        let plain = |&(key, value)| (key, Count::plain(value));
        Self(counts.iter().map(plain).collect())
    }
}

impl Inputs for Row {
    fn count(&self, key: &str) -> Option<Count> {
        self.0.get(key).copied()
    }

    fn duration_ns(&self) -> Option<f64> {
        Some(2e9)
    }

    fn aggregated(&self) -> u32 {
        4
    }
}

/// Zen 4, with two cores of two threads.
fn facts() -> MachineFacts {
    static FACTS: std::sync::OnceLock<MachineFacts> = std::sync::OnceLock::new();
    (FACTS.get_or_init(|| MachineFacts::of(&fake::zen4().machine(), false))).clone()
}

fn define(name: &str, formula: &str) -> Definition {
    Definition {
        name: name.into(),
        formula: formula.into(),
        ..Definition::default()
    }
}

/// Selects every definition. The set's counters are the events that would be opened.
fn compile(facts: MachineFacts, definitions: Vec<Definition>) -> MetricSet {
    let catalog = Catalog::new(facts, definitions, Vec::new);
    let mut events = AnyEvent::default();
    let mut selection = MetricSelection::new(&catalog);
    selection.add_all(DefinitionSource::User, &mut events);
    let demands = selection.demands();
    let ids: std::collections::BTreeSet<_> = demands.flat_map(|it| it.events.clone()).collect();
    let counter = |id: usize| CountRequest {
        key: events.0[id].clone(),
        ..CountRequest::default()
    };
    selection.bind(ids.into_iter().map(|id| (id, counter(id))).collect())
}

fn compile_one(formula: &str) -> MetricSet {
    compile(facts(), vec![define("m", formula)])
}

fn values(set: &MetricSet, row: &Row) -> Vec<Option<f64>> {
    let values = set.evaluate(row).into_iter();
    values.map(|value| Some(value?.value)).collect()
}

fn opened(set: &MetricSet) -> Vec<&str> {
    let mut keys: Vec<&str> = set.counters.iter().map(|it| it.key.as_str()).collect();
    keys.sort_unstable();
    keys
}
