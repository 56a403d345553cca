//! The events of one machine, numbered so that every spelling of one event gets the same number.

use std::collections::HashMap;

use super::Resolver;
use crate::event::{Class, Encoding, Event, EventError};
use crate::metric::{EventFinder, EventId, EventName, FoundEvent, Meaning, on_pmu};
use crate::reason::Reason;

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    /// With the bits of the scale.
    Encoded(Vec<Encoding>, u64),
    Unavailable(Meaning),
}

pub struct MachineEvents<'a> {
    resolver: &'a Resolver,
    /// By id: the first spelling, and the event or why there is none.
    events: Vec<(String, Result<Event, Reason>)>,
    ids: HashMap<Identity, EventId>,
    answers: HashMap<EventName, FoundEvent>,
}

impl<'a> MachineEvents<'a> {
    pub fn new(resolver: &'a Resolver) -> Self {
        Self {
            resolver,
            events: Vec::new(),
            ids: HashMap::new(),
            answers: HashMap::new(),
        }
    }

    pub fn identify(&mut self, name: &str, event: &Result<Event, Reason>) -> EventId {
        let mut event = event.clone();
        let identity = match &mut event {
            Ok(event) => {
                // These say how a group is scheduled, not what is counted.
                for encoding in &mut event.encodings {
                    (encoding.pinned, encoding.exclusive) = (false, false);
                }
                Identity::Encoded(event.encodings.clone(), event.scale.to_bits())
            }
            Err(_) => Identity::Unavailable(Meaning::of(name)),
        };
        *self.ids.entry(identity).or_insert_with(|| {
            self.events.push((name.to_owned(), event));
            self.events.len() - 1
        })
    }

    pub fn get(&self, id: EventId) -> Option<&(String, Result<Event, Reason>)> {
        self.events.get(id)
    }

    /// Whether it needs one of the core's counters, and so may have to wait its turn.
    pub fn is_hardware(&self, id: EventId) -> bool {
        matches!(self.get(id), Some((_, Ok(event))) if event.encodings.iter().any(is_on_core))
    }

    pub fn found(&self, id: EventId) -> FoundEvent {
        match self.events.get(id) {
            Some((_, Ok(event))) => FoundEvent::Usable {
                id,
                sources: u32::try_from(event.encodings.len()).unwrap_or(u32::MAX),
            },
            Some((_, Err(reason))) => FoundEvent::Lacking(id, reason.clone()),
            None => FoundEvent::Absent,
        }
    }

    fn resolve(&mut self, name: &EventName) -> FoundEvent {
        let mut event = match self.resolver.event(&name.opened) {
            Ok(event) => Ok(event),
            Err(EventError::Invalid(bad)) => {
                return FoundEvent::Unknown {
                    message: bad.message,
                    has_suggestion: bad.has_suggestion,
                };
            }
            Err(error) => Err(error.into()),
        };
        let mut key = match &event {
            Ok(event) if event.name != name.opened => event.name.clone(),
            _ => name.spelled.clone(),
        };
        if let (Some(pmu), Ok(whole)) = (&name.pmu, &event)
            && whole.encodings.iter().any(is_on_core)
            && !names_other_core_pmu(&name.opened, whole, pmu)
        {
            event = confine(whole.clone(), pmu);
            key = on_pmu(&key, pmu);
        }
        if let Ok(event) = &mut event {
            event.name.clone_from(&key);
        }
        let id = self.identify(&key, &event);
        self.found(id)
    }
}

impl EventFinder for MachineEvents<'_> {
    fn find(&mut self, name: &EventName) -> FoundEvent {
        if let Some(found) = self.answers.get(name) {
            return found.clone();
        }
        let found = self.resolve(name);
        self.answers.insert(name.clone(), found.clone());
        found
    }
}

fn is_on_core(encoding: &Encoding) -> bool {
    matches!(encoding.class, Class::Core | Class::Topdown)
}

/// Whether the spelling asks outright for a PMU that is not the metric's own.
fn names_other_core_pmu(spelling: &str, event: &Event, own: &str) -> bool {
    let prefix = spelling.split_once('/').map(|(prefix, _)| prefix);
    prefix.is_some_and(|prefix| prefix != own && prefix != "cpu")
        && (event.encodings.iter()).all(|encoding| encoding.pmu.as_deref() == prefix)
}

fn confine(mut event: Event, pmu: &str) -> Result<Event, Reason> {
    (event.encodings).retain(|encoding| encoding.pmu.as_deref() == Some(pmu));
    match event.encodings.is_empty() {
        true => Err(Reason::unsupported(format!(
            "no PMU `{pmu}` counts it on this machine"
        ))),
        false => Ok(event),
    }
}
