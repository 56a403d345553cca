//! Which events share a group, and which must be opened more than once.
//!
//! Only the core's counters take turns, so only their events are ever grouped or repeated for a
//! metric's sake. Any other event counts all the time, and one copy serves every metric.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use perfscope_events::event::{Class, Encoding, Event};
use perfscope_events::machine::{CpuId, Machine};
use perfscope_events::metric::{Demand, EventId};
use perfscope_events::reason::Reason;
use perfscope_events::tables::MachineEvents;

/// No core has more counters, so a larger set gains nothing from a group of its own.
const MOST_COUNTERS: usize = 12;

/// One copy of an event.
pub(super) struct DraftMember {
    pub(super) id: EventId,
    pub(super) name: String,
    pub(super) event: Result<Event, Reason>,
    /// How many were added before it, which is its position among the wanted events.
    pub(super) order: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Bond {
    /// Not a group that the user wrote, so it may be extended and merged.
    Open,
    /// The user's, but it may be split.
    Weak,
    Strict,
}

pub(super) struct DraftGroup {
    pub(super) members: Vec<DraftMember>,
    pub(super) bond: Bond,
}

impl DraftGroup {
    fn ids(&self) -> impl Iterator<Item = EventId> {
        self.members.iter().map(|member| member.id)
    }

    fn holds(&self, id: EventId) -> bool {
        self.ids().any(|held| held == id)
    }
}

pub(super) struct GroupLayout<'a> {
    pub(super) events: MachineEvents<'a>,
    pub(super) groups: Vec<DraftGroup>,
    /// Every event that has a copy.
    placed: HashSet<EventId>,
    added: usize,
    /// How many general counters a group can be expected to get.
    capacity: usize,
}

impl<'a> GroupLayout<'a> {
    pub(super) fn new(events: MachineEvents<'a>, machine: &Machine) -> Self {
        let has_six = match machine.cpu_id() {
            Some(CpuId::X86 { vendor, .. }) => vendor == "AuthenticAMD",
            Some(CpuId::Arm { .. }) => true,
            None => false,
        };
        let capacity = match has_six {
            // No hardware event will open, so further copies would only repeat the refusal.
            _ if machine.core_pmus().is_empty() => usize::MAX,
            true => 6 - usize::from(machine.nmi_watchdog()),
            false => 4,
        };
        Self {
            events,
            groups: Vec::new(),
            placed: HashSet::new(),
            added: 0,
            capacity,
        }
    }

    pub(super) fn add_group(&mut self, members: Vec<(String, Result<Event, Reason>)>, bond: Bond) {
        let member = |(name, event)| self.member(name, event);
        let members: Vec<DraftMember> = members.into_iter().map(member).collect();
        if !members.is_empty() {
            self.groups.push(DraftGroup { members, bond });
        }
    }

    fn member(&mut self, name: String, event: Result<Event, Reason>) -> DraftMember {
        let id = self.events.identify(&name, &event);
        self.placed.insert(id);
        let order = self.added;
        self.added += 1;
        DraftMember {
            id,
            name,
            event,
            order,
        }
    }

    fn new_copy(&mut self, id: EventId) -> Option<DraftMember> {
        let (name, event) = self.events.get(id)?.clone();
        Some(self.member(name, event))
    }

    /// Opens and groups what the selected metrics need.
    pub(super) fn satisfy<'d>(&mut self, demands: impl Iterator<Item = &'d Demand>) {
        let mut together = Vec::new();
        let mut seen = HashSet::new();
        for demand in demands.filter(|&demand| seen.insert(demand)) {
            for &id in &demand.events {
                if !self.placed.contains(&id) {
                    let members = Vec::from_iter(self.new_copy(id));
                    let bond = Bond::Open;
                    self.groups.push(DraftGroup { members, bond });
                }
            }
            let ids = demand.events.iter().copied();
            let ids: BTreeSet<EventId> = ids.filter(|&id| self.events.is_hardware(id)).collect();
            if demand.grouped && ids.len() > 1 && self.cost(&ids) <= MOST_COUNTERS {
                together.push((ids, demand.may_open));
            }
        }
        self.gather_topdown();
        // Larger sets first, since smaller ones may then fit inside them.
        together.sort_by_key(|(ids, _)| Reverse(ids.len()));
        for (ids, may_open) in together {
            self.bring_together(&ids, may_open);
        }
        self.put_slots_first();
    }

    fn encodings(&self, id: EventId) -> &[Encoding] {
        match self.events.get(id) {
            Some((_, Ok(event))) => &event.encodings,
            _ => &[],
        }
    }

    fn topdown_encoding(&self, id: EventId) -> Option<&Encoding> {
        (self.encodings(id).iter()).find(|encoding| encoding.class == Class::Topdown)
    }

    /// How many general counters these take. Intel's top-down events have a register of their own.
    fn cost(&self, ids: &BTreeSet<EventId>) -> usize {
        let takes_one = |&&id: &&EventId| self.encodings(id).iter().any(|e| e.class == Class::Core);
        ids.iter().filter(takes_one).count()
    }

    fn bring_together(&mut self, ids: &BTreeSet<EventId>, may_open: bool) {
        // A set that would fit alone must not depend on a group that will have to be split.
        let limit = match self.cost(ids) {
            cost if cost <= self.capacity => self.capacity,
            _ => MOST_COUNTERS,
        };
        let is_served = |group: &DraftGroup| {
            ids.iter().all(|&id| group.holds(id))
                && (group.bond != Bond::Open || self.cost(&group.ids().collect()) <= limit)
        };
        if self.groups.iter().any(is_served) {
            return;
        }

        let overlapping = (self.groups.iter().enumerate())
            .filter(|(_, group)| group.bond == Bond::Open && ids.iter().any(|&id| group.holds(id)));
        let mut candidates: Vec<(usize, &DraftGroup)> = overlapping.collect();
        // Single events cost nothing extra. Of the rest, prefer those that save the most copies.
        candidates.sort_by_key(|(_, group)| {
            let shared = group.ids().filter(|id| ids.contains(id)).count();
            (group.members.len() == 1, Reverse(shared))
        });
        let limit = self.capacity.max(self.cost(ids));
        let (mut merged, mut held) = (BTreeSet::new(), BTreeSet::new());
        for (index, group) in candidates {
            let all = (ids.iter().chain(&held).copied()).chain(group.ids());
            if group.ids().all(|id| !held.contains(&id)) && self.cost(&all.collect()) <= limit {
                merged.insert(index);
                held.extend(group.ids());
            }
        }
        let missing: Vec<EventId> = ids.difference(&held).copied().collect();
        if may_open || missing.is_empty() {
            let copies = missing.into_iter().filter_map(|id| self.new_copy(id));
            let copies = copies.collect();
            self.merge(&merged, copies);
        }
    }

    /// Makes one group of the given ones and these members, where the first of them was.
    fn merge(&mut self, indices: &BTreeSet<usize>, mut members: Vec<DraftMember>) {
        for &index in indices.iter().rev() {
            if index < self.groups.len() {
                members.append(&mut self.groups.remove(index).members);
            }
        }
        members.sort_by_key(|member| member.order);
        let first = indices.first().copied().unwrap_or(usize::MAX);
        let bond = Bond::Open;
        (self.groups).insert(first.min(self.groups.len()), DraftGroup { members, bond });
    }

    /// The `slots` event that must lead this one, if it is one of Intel's top-down events.
    fn slots_for(&self, id: EventId) -> Option<Encoding> {
        let encoding = self.topdown_encoding(id)?.clone();
        Some(Encoding {
            config: 0x400,
            ..encoding
        })
    }

    /// Ungrouped top-down events cannot open alone, so those with the same `slots` share it.
    fn gather_topdown(&mut self) {
        let mut index = 0;
        while let Some(group) = self.groups.get(index) {
            let slots_of = |group: &DraftGroup| match group.members.as_slice() {
                [only] if group.bond == Bond::Open => self.slots_for(only.id),
                _ => None,
            };
            if let Some(slots) = slots_of(group) {
                let mut held = HashSet::new();
                let alike = (self.groups.iter().enumerate().skip(index)).filter(|(_, other)| {
                    slots_of(other).as_ref() == Some(&slots)
                        && other.ids().all(|id| held.insert(id))
                });
                let alike: BTreeSet<usize> = alike.map(|(index, _)| index).collect();
                self.merge(&alike, Vec::new());
            }
            index += 1;
        }
    }

    fn put_slots_first(&mut self) {
        for mut group in std::mem::take(&mut self.groups) {
            let is_slots = |id| self.topdown_encoding(id).is_some_and(Encoding::is_slots);
            let position = group.ids().position(is_slots);
            let needed = group.ids().find_map(|id| self.slots_for(id));
            let leader = match (position, needed) {
                (Some(position), _) => Some(group.members.remove(position)),
                (None, Some(slots)) => Some(self.new_slots(slots)),
                (None, None) => None,
            };
            if let Some(mut leader) = leader {
                if let Some(former) = group.members.first_mut().filter(|_| position != Some(0)) {
                    hand_over_leadership(former, &mut leader);
                }
                group.members.insert(0, leader);
            }
            self.groups.push(group);
        }
    }

    fn new_slots(&mut self, encoding: Encoding) -> DraftMember {
        let name = match (&encoding.pmu, &encoding.cpus) {
            (Some(pmu), Some(_)) => format!("{pmu}/slots/"),
            _ => "slots".to_owned(),
        };
        let event = Event {
            name: name.clone(),
            encodings: vec![encoding],
            unit: String::new(),
            scale: 1.0,
        };
        self.member(name, Ok(event))
    }
}

/// The kernel takes `pinned` and `exclusive` only from a group's leader.
fn hand_over_leadership(former: &mut DraftMember, leader: &mut DraftMember) {
    let (Ok(former), Ok(leader)) = (&mut former.event, &mut leader.event) else {
        return;
    };
    for from in &mut former.encodings {
        for to in (leader.encodings.iter_mut()).filter(|to| to.pmu == from.pmu) {
            to.pinned |= std::mem::take(&mut from.pinned);
            to.exclusive |= std::mem::take(&mut from.exclusive);
        }
    }
}
