//! A formula whose names have been resolved, or the reason why they could not be.

use std::collections::BTreeMap;

use super::events::EventId;
use super::step::StepInput;
use crate::reason::{Cause, Reason};

/// Why a metric can have no value.
#[derive(Clone, Debug)]
pub(super) struct Fault {
    pub(super) kind: FaultKind,
    pub(super) reason: Reason,
}

impl Fault {
    pub(super) fn lacking(reason: Reason) -> Fault {
        Fault {
            kind: FaultKind::Lacking,
            reason,
        }
    }

    pub(super) fn absent(reason: Reason) -> Fault {
        Fault {
            kind: FaultKind::Absent,
            reason,
        }
    }

    pub(super) fn unknown_name(message: String) -> Fault {
        Fault {
            kind: FaultKind::UnknownName,
            reason: Reason::new(Cause::Mistake, message),
        }
    }

    pub(super) fn bad_definition(message: String) -> Fault {
        Fault {
            kind: FaultKind::BadDefinition,
            reason: Reason::new(Cause::Mistake, message),
        }
    }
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
    Fixed(StepInput),
    Count(EventId),
    Seconds(EventId),
    Node(usize),
}

#[derive(Default)]
pub(super) struct ResolvedNode {
    pub(super) formula: String,
    /// By the text of each leaf.
    pub(super) links: BTreeMap<String, Link>,
    /// The usable events that it reads, directly or not, in order of first use.
    pub(super) needs: Vec<EventId>,
    /// Likewise, those that the machine lacks.
    pub(super) lacking: Vec<EventId>,
    pub(super) fault: Option<Fault>,
}

impl ResolvedNode {
    /// Keeps the most serious fault, and of those the first.
    pub(super) fn fail(&mut self, fault: Fault) {
        if self
            .fault
            .as_ref()
            .is_none_or(|kept| kept.kind < fault.kind)
        {
            self.fault = Some(fault);
        }
    }

    pub(super) fn failed_at_least(&self, kind: FaultKind) -> bool {
        self.fault.as_ref().is_some_and(|fault| fault.kind >= kind)
    }

    pub(super) fn inherit(&mut self, other: &ResolvedNode) {
        extend_unique(&mut self.lacking, &other.lacking);
        match &other.fault {
            None => extend_unique(&mut self.needs, &other.needs),
            Some(fault) => self.fail(fault.clone()),
        }
    }
}

pub(super) fn extend_unique(ids: &mut Vec<EventId>, more: &[EventId]) {
    let mut known = ids.clone();
    known.sort_unstable();
    ids.extend(
        more.iter()
            .filter(|id| known.binary_search(id).is_err())
            .copied(),
    );
}
