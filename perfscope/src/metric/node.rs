//! A formula whose names have been resolved, or the reason why they could not be.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::events::EventId;
use super::step::Source;

/// Why a metric can have no value.
#[derive(Clone, Debug)]
pub(super) struct Fault {
    pub(super) kind: FaultKind,
    pub(super) message: Rc<str>,
}

/// From the least to the most serious.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum FaultKind {
    /// The machine lacks something.
    Lacking,
    /// An event is not among the counts on offer.
    Absent,
    UnknownName,
    BadDefinition,
}

#[derive(Clone, Debug)]
pub(super) enum Link {
    Fixed(Source),
    Count(EventId),
    Seconds(EventId),
    Node(usize),
}

#[derive(Default)]
pub(super) struct Node {
    pub(super) formula: String,
    /// By the text of each leaf.
    pub(super) links: BTreeMap<String, Link>,
    /// The usable events that it reads, directly or not, in order of first use.
    pub(super) needs: Vec<EventId>,
    /// Likewise, those that the machine lacks.
    pub(super) lacking: Vec<EventId>,
    pub(super) fault: Option<Fault>,
}

impl Node {
    pub(super) fn fail(&mut self, kind: FaultKind, message: impl Into<Rc<str>>) {
        if self.fault.as_ref().is_none_or(|fault| fault.kind < kind) {
            let message = message.into();
            self.fault = Some(Fault { kind, message });
        }
    }

    pub(super) fn failed_at_least(&self, kind: FaultKind) -> bool {
        self.fault.as_ref().is_some_and(|fault| fault.kind >= kind)
    }

    pub(super) fn inherit(&mut self, other: &Node) {
        extend_unique(&mut self.lacking, &other.lacking);
        match &other.fault {
            None => extend_unique(&mut self.needs, &other.needs),
            Some(fault) => self.fail(fault.kind, Rc::clone(&fault.message)),
        }
    }
}

pub(super) fn extend_unique(ids: &mut Vec<EventId>, more: &[EventId]) {
    let mut known = ids.clone();
    known.sort_unstable();
    ids.extend(more.iter().filter(|id| known.binary_search(id).is_err()));
}
