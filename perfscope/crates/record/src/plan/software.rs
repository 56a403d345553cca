//! Plans the software events that can be followed without reading them.

use perfscope_events::event::{Class, Encoding, kind};

use super::dummy;
use super::planned::{Part, Plan, PlannedCounter, Source, UsageEvent, UsageField};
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

/// What makes a software event's count change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Driver {
    Clock,
    Faults,
    /// These are raised inside the kernel, so with the kernel excluded they always read 0.
    Switches,
}

pub(super) fn driver(encoding: &Encoding) -> Option<Driver> {
    match (encoding.class, encoding.config) {
        (Class::Software, id::CPU_CLOCK | id::TASK_CLOCK) => Some(Driver::Clock),
        (Class::Software, id::PAGE_FAULTS | id::MINOR_FAULTS | id::MAJOR_FAULTS) => {
            Some(Driver::Faults)
        }
        (Class::Software, id::CONTEXT_SWITCHES | id::CPU_MIGRATIONS | id::CGROUP_SWITCHES) => {
            Some(Driver::Switches)
        }
        _ => None,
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
