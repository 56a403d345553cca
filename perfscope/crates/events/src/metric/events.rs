//! How metrics find their events: on a live machine, or among counts that already exist.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::spelling::{Meaning, add_modifiers, on_pmu, without_copy_number};
use crate::reason::Reason;

/// An event that a formula names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EventName {
    /// As the formula has it, with the selection's modifiers.
    pub(crate) spelled: String,
    /// The same in `-e` syntax.
    pub opened: String,
    /// The one core PMU of a hybrid that it is to be counted on.
    pub pmu: Option<String>,
}

/// The same for every spelling and every copy of one event.
pub type EventId = usize;

#[derive(Clone, Debug)]
pub enum FoundEvent {
    Usable {
        id: EventId,
        /// How many PMUs' counts are added: `source_count`.
        sources: u32,
    },
    /// A real event that this machine lacks, and the reason.
    Lacking(EventId, Reason),
    /// It is not among the counts on offer.
    Absent,
    /// There is no such event.
    Unknown {
        message: String,
        /// Whether the message offers another spelling.
        has_suggestion: bool,
    },
}

pub trait EventFinder {
    fn find(&mut self, name: &EventName) -> FoundEvent;
}

/// How one count of a profile's rows was asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CountRequest {
    pub key: String,
    /// Counters with the same number were asked to run together.
    pub group: usize,
    /// Whether it takes turns with other groups for the core's counters.
    pub hardware: bool,
    /// How many PMUs' counts are added; 0 if the machine lacks the event.
    pub sources: u32,
    /// The privilege levels that were asked for. A key does not show those of its group.
    pub modifiers: String,
}

/// Finds events by name among existing counts, and so opens nothing.
#[derive(Default)]
pub struct ExistingCounts {
    by_key: HashMap<String, FoundEvent>,
    by_meaning: HashMap<Meaning, FoundEvent>,
    /// Each set of modifiers that some count has, starting with none.
    filters: Vec<String>,
    is_hybrid: bool,
}

impl ExistingCounts {
    pub fn new(is_hybrid: bool) -> Self {
        Self {
            filters: vec![String::new()],
            is_hybrid,
            ..Self::default()
        }
    }

    /// `modifiers` are any that apply although the key does not show them.
    pub fn offer(&mut self, key: &str, modifiers: &str, found: FoundEvent) {
        let name = without_copy_number(key);
        let meaning = Meaning::of(&add_modifiers(name, modifiers));
        if meaning == Meaning::of(name) {
            self.by_key.insert(key.to_owned(), found.clone());
        }
        if !self.filters.contains(&meaning.filters) {
            self.filters.push(meaning.filters.clone());
        }
        self.by_meaning.entry(meaning).or_insert(found);
    }

    /// Offers the counts of a finished profile, and returns each with the event that it copies.
    pub(crate) fn offer_counters(
        &mut self,
        counters: Vec<CountRequest>,
    ) -> Vec<(EventId, CountRequest)> {
        let mut ids = HashMap::new();
        let offer = |counter: CountRequest| {
            let name = add_modifiers(without_copy_number(&counter.key), &counter.modifiers);
            let next = ids.len();
            let id = *ids.entry(name).or_insert(next);
            let found = match counter.sources {
                0 => FoundEvent::Lacking(id, Reason::unsupported("it was not counted")),
                sources => FoundEvent::Usable { id, sources },
            };
            self.offer(&counter.key, &counter.modifiers, found);
            (id, counter)
        };
        counters.into_iter().map(offer).collect()
    }

    pub(super) fn filters(&self) -> Vec<String> {
        self.filters.clone()
    }

    fn named(&self, name: &str) -> Option<&FoundEvent> {
        (self.by_key.get(name)).or_else(|| self.by_meaning.get(&Meaning::of(name)))
    }
}

impl EventFinder for ExistingCounts {
    fn find(&mut self, name: &EventName) -> FoundEvent {
        let anywhere = || (self.named(&name.spelled)).or_else(|| self.named(&name.opened));
        let found = match &name.pmu {
            None => anywhere(),
            // On a hybrid, the plain name of a core event is the sum over both kinds of core.
            Some(pmu) => self.named(&on_pmu(&name.spelled, pmu)).or_else(|| {
                anywhere().filter(|found| match found {
                    FoundEvent::Usable { sources, .. } => *sources == 1 || !self.is_hybrid,
                    _ => true,
                })
            }),
        };
        found.cloned().unwrap_or(FoundEvent::Absent)
    }
}
