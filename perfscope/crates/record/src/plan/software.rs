//! Plans the software events that can be followed without reading them.

use perfscope_events::event::{Class, Encoding, kind};

use super::dummy;
use super::planned::{Part, Plan, PlannedCounter, PlannedEvent, Source, UsageEvent, UsageField};
use crate::sys::perf::Attributes;

/// The values of `perf_sw_ids`.
mod id {
    pub(super) const CPU_CLOCK: u64 = 0;
    pub(super) const TASK_CLOCK: u64 = 1;
    pub(super) const PAGE_FAULTS: u64 = 2;
    pub(super) const CONTEXT_SWITCHES: u64 = 3;
    pub(super) const CPU_MIGRATIONS: u64 = 4;
    pub(super) const MINOR_FAULTS: u64 = 5;
    pub(super) const MAJOR_FAULTS: u64 = 6;
    pub(super) const CGROUP_SWITCHES: u64 = 11;
}

/// What makes a count change, for the events that are not read at every edge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Driver {
    Clock,
    Faults,
    /// These are raised inside the kernel, so with the kernel excluded they always read 0.
    Switches,
    /// The allocator, or `count!`.
    Program,
}

pub(super) fn driver(encoding: &Encoding) -> Option<Driver> {
    (encoding.class == Class::Software).then(|| driver_of_id(encoding.config))?
}

fn driver_of_id(id: u64) -> Option<Driver> {
    match id {
        id::CPU_CLOCK | id::TASK_CLOCK => Some(Driver::Clock),
        id::PAGE_FAULTS | id::MINOR_FAULTS | id::MAJOR_FAULTS => Some(Driver::Faults),
        id::CONTEXT_SWITCHES | id::CPU_MIGRATIONS | id::CGROUP_SWITCHES => Some(Driver::Switches),
        _ => None,
    }
}

impl Plan {
    /// The driver of each slot that has one.
    pub(crate) fn drivers(&self) -> Box<[Option<Driver>]> {
        let mut drivers: Box<[Option<Driver>]> = vec![None; self.slot_count].into();
        for event in &self.usage_events {
            drivers[event.slot] = Some(match event.field {
                UsageField::CpuTime => Driver::Clock,
                field if field.counts_faults() => Driver::Faults,
                _ => Driver::Switches,
            });
        }
        for member in &self.software.members {
            drivers[member.slot] = driver_of_id(member.attributes.config[0]);
        }
        for slot in self.totals.iter().map(|it| it.slot).chain(self.peak_slots) {
            drivers[slot] = Some(Driver::Program);
        }
        drivers
    }

    pub(crate) fn driver_of(&self, event: &PlannedEvent) -> Option<Driver> {
        self.drivers()[event.parts.first()?.slot]
    }

    /// Whether the event is `cycles`, `bus-cycles` or `ref-cycles`, which run with CPU time.
    pub(crate) fn counts_cycles(&self, event: &PlannedEvent) -> bool {
        let members = self.groups.iter().flat_map(|group| &group.members);
        let mut own = members.filter(|member| event.has_slot(member.slot));
        // On a hybrid, the upper half of `config` is the PMU.
        own.any(|it| {
            it.attributes.kind == kind::HARDWARE
                && matches!(it.attributes.config[0] as u32, 0 | 6 | 9)
        })
    }
}

/// The same figure as the kernel keeps it for every thread, if it does.
pub(super) fn usage_field(encoding: &Encoding) -> Option<UsageField> {
    let every_level: bool = !encoding.exclude_user && !encoding.exclude_kernel;
    match (encoding.class, encoding.config) {
        (Class::Software, id::CPU_CLOCK | id::TASK_CLOCK) => Some(UsageField::CpuTime),
        (Class::Software, id::PAGE_FAULTS) if every_level => Some(UsageField::Faults),
        (Class::Software, id::MINOR_FAULTS) if every_level => Some(UsageField::MinorFaults),
        (Class::Software, id::MAJOR_FAULTS) if every_level => Some(UsageField::MajorFaults),
        (Class::Software, id::CONTEXT_SWITCHES) if !encoding.exclude_kernel => {
            Some(UsageField::ContextSwitches)
        }
        (Class::Scheduler, 0) => Some(UsageField::RunQueueTime),
        (Class::Scheduler, 1) => Some(UsageField::BlockedTime),
        (Class::Scheduler, 2) => Some(UsageField::VoluntarySwitches),
        (Class::Scheduler, 3) => Some(UsageField::InvoluntarySwitches),
        _ => None,
    }
}

/// Adds an event, counted by `attributes` where there are some and by `field` otherwise.
pub(super) fn add(
    plan: &mut Plan,
    attributes: Option<Attributes>,
    field: Option<UsageField>,
    driver: Driver,
) -> Part {
    let slot: usize = plan.new_slot();
    let source: Source = match attributes {
        Some(_) => Source::Software,
        None => Source::Usage,
    };
    if let Some(field) = field {
        plan.usage_events.push(UsageEvent {
            slot,
            field,
            is_only_source: source == Source::Usage,
        });
    }
    if let Some(attributes) = attributes {
        if attributes.config[0] == id::CPU_MIGRATIONS {
            plan.software.migrations = Some(slot);
        }
        plan.software.members.push(PlannedCounter {
            attributes,
            slot,
            is_clock: driver == Driver::Clock,
            register_request: 0,
        });
    }
    Part { slot, source }
}

/// Puts first a member whose samples announce every fault that any member would count.
pub(super) fn choose_leader(plan: &mut Plan) {
    let counts_faults = |member: &&PlannedCounter| {
        matches!(
            member.attributes.config[0],
            id::PAGE_FAULTS | id::MINOR_FAULTS | id::MAJOR_FAULTS
        )
    };
    let faults: Vec<&PlannedCounter> = plan.software.members.iter().filter(counts_faults).collect();
    let every_fault = Attributes {
        kind: kind::SOFTWARE,
        config: [id::PAGE_FAULTS, 0, 0, 0],
        exclude_kernel: faults.iter().all(|member| member.attributes.exclude_kernel),
        exclude_hv: faults.iter().all(|member| member.attributes.exclude_hv),
        ..Attributes::default()
    };
    let fault_count: usize = faults.len();
    let leader: Option<usize> = faults
        .iter()
        .find(|member| fault_count == 1 || member.attributes == every_fault)
        .map(|member| member.slot);

    plan.software.leader_counts_all_faults = fault_count == 1;
    let leader_slot: usize = match leader {
        Some(slot) => slot,
        // With no faults to watch for, any page shows a context switch.
        None if fault_count == 0 && !plan.software.members.is_empty() => return,
        None => {
            let attributes = if fault_count == 0 {
                dummy()
            } else {
                every_fault
            };
            add(plan, Some(attributes), None, Driver::Faults).slot
        }
    };
    let members: &mut [PlannedCounter] = &mut plan.software.members;
    members.sort_by_key(|member| member.slot != leader_slot);
    if let Some(leader) = members.first_mut() {
        leader.attributes.sample_each = fault_count > 0;
    }
}
