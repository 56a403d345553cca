//! The plan: what each thread opens, and where each reading is summed.
//!
//! Every call path has one row of numbers, its *slots*. The plan gives each counter and each time
//! a slot, and says which slots make up each event of the report.

use std::collections::BTreeMap;

use perfscope_events::metric::MetricSet;
use perfscope_events::reason::Reason;
use perfscope_profile::profile::{CountSource, EventInfo};

use super::UnseenFaults;
use crate::sys::callgrind::COLUMNS;
use crate::sys::perf::Attributes;
use crate::sys::usage::Usage;

/// The slots that every plan has.
pub mod slot {
    /// Nanoseconds for which the thread was running.
    pub(crate) const CPU_TIME: usize = 0;
    /// How often a region was entered from this one, and how often this one was left. Together
    /// they say how many of the library's own instructions it was charged.
    pub(crate) const ENTRIES: usize = 1;
    pub(crate) const EXITS: usize = 2;
    /// Clock ticks that passed while the counters sat undisturbed in their registers: a slot for
    /// each kind of core, from here on.
    pub(crate) const REGISTER_TICKS: usize = 3;

    /// The slots that follow each group's members, for the hot path to reach with one index.
    pub mod hot {
        /// Ticks for which the thread and the group were both running.
        pub(crate) const TICKS: usize = 0;
        /// As [`super::ENTRIES`] and [`super::EXITS`], but these edges take fewer instructions.
        pub(crate) const ENTRIES: usize = 1;
        pub(crate) const EXITS: usize = 2;
        /// How often a poll or a context led here, and in the next slot how often one led away.
        pub(crate) const POLLS: usize = 3;
        pub(crate) const VISITS: usize = 5;
        pub(crate) const COUNT: usize = 7;
    }
}

#[derive(Debug, Default)]
pub struct Plan {
    /// Everything that was asked for, in the report's order.
    pub events: Vec<PlannedEvent>,
    pub software: Software,
    /// The events that can be had from `getrusage` and the thread's CPU clock.
    pub(crate) usage_events: Vec<UsageEvent>,
    /// Those of them that a thread with the software group takes from both.
    pub(crate) unseen_faults: Vec<UnseenFaults>,
    /// Whatever has no mapped page to show that it changed, and so is read at every edge.
    pub groups: Vec<Group>,
    /// What is wanted of the totals that the program adds to.
    pub(crate) totals: Vec<PlannedTotal>,
    /// The first of two slots for `peak-bytes`, if it is wanted.
    pub peak_slots: Option<usize>,
    /// The index and the `config` of each event that comes from samples of the heap. They have no slots.
    pub(crate) heap_events: Vec<(usize, u64)>,
    /// Under the simulator, the first of a slot for each of its columns. Nothing is opened then.
    pub(crate) simulator_slots: Option<usize>,
    /// Counters that only a system scope can open.
    pub(crate) uncore: Vec<Uncore>,
    /// On a hybrid, the CPUs of each kind of core. Otherwise empty.
    pub core_kinds: Vec<Vec<u32>>,
    /// Whether the groups' running times fail to tell how long a thread spent on each kind of core.
    pub(crate) needs_residency_clocks: bool,
    pub(crate) slot_count: usize,
    pub metrics: MetricSet,
    /// Why an event or a metric has no value.
    pub unavailable: BTreeMap<String, Reason>,
    pub warnings: Vec<String>,
    /// Why perf_event_open(2) cannot be used at all.
    pub refusal: Option<Reason>,
    /// Why the hardware counters' registers are wrong or slow. It is among the warnings too.
    pub register_trouble: Option<Reason>,
    /// The system's setting that alone keeps the groups from being read by register.
    pub(super) registers_off: Option<Reason>,
}

#[derive(Debug)]
pub struct PlannedEvent {
    pub info: EventInfo,
    /// Counts to add up: several on a hybrid, none if a thread cannot count the event.
    pub parts: Vec<Part>,
    /// Whether the library's own share is the same every time, so that it can be subtracted.
    pub is_repeatable: bool,
    /// Whether the kernel's share was asked for, and is left out for want of permission.
    pub is_denied_kernel: bool,
    /// Whether it might read 0 whatever happens: no trial has seen it count, on a machine that can
    /// open such events.
    pub may_be_silent: bool,
}

impl PlannedEvent {
    pub(crate) fn has_slot(&self, slot: usize) -> bool {
        self.parts.iter().any(|part| part.slot == slot)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part {
    pub slot: usize,
    pub source: Source,
}

/// Where a count comes from. `counters/source/` reads them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// A member of [`Plan::software`]. A thread that cannot open that group takes the count from
    /// its resource usage instead, if [`Plan::usage_events`] lists the slot.
    Software,
    /// The thread's resource usage and CPU clock, which need no permission.
    Usage,
    /// A member of the group with this index in [`Plan::groups`].
    Group(usize),
    /// `perfscope::Allocator`.
    Allocator,
    /// The same, for `peak-bytes`.
    Peak,
    /// `count!`.
    Program,
    /// The wakers of counted futures. The count is that of its slot, less that of this one.
    Wakes { nested_slot: usize },
    /// One of Callgrind's columns.
    Simulator,
}

impl From<Source> for CountSource {
    fn from(source: Source) -> CountSource {
        match source {
            Source::Software | Source::Group(_) => CountSource::PerfEvent,
            Source::Usage => CountSource::Getrusage,
            Source::Allocator | Source::Peak => CountSource::Allocator,
            Source::Program | Source::Wakes { .. } => CountSource::Program,
            Source::Simulator => CountSource::Simulator,
        }
    }
}

/// The events that stand still, or advance with the clock, until the thread faults or is switched
/// out. They form one group, which is never multiplexed.
#[derive(Debug, Default)]
pub struct Software {
    /// The leader's page shows when any has changed. Empty where perf_event_open(2) is refused.
    pub members: Vec<PlannedCounter>,
    /// Whether the leader is the only member that a fault can change.
    pub(crate) leader_counts_all_faults: bool,
    /// The slot of a count of migrations, if there is one.
    pub(crate) migrations: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct PlannedCounter {
    pub attributes: Attributes,
    pub slot: usize,
    pub is_clock: bool,
    /// Added to `config1` to ask for the right to read the register, where that must be asked.
    pub(crate) register_request: u64,
}

impl PlannedCounter {
    /// A counter that is opened only for its running time.
    pub fn uncounted() -> PlannedCounter {
        PlannedCounter {
            attributes: super::dummy(),
            slot: slot::CPU_TIME,
            is_clock: false,
            register_request: 0,
        }
    }
}

/// One of [`crate::sys::totals::field`], and where it is summed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PlannedTotal {
    pub field: usize,
    pub slot: usize,
}

/// A software event that can also be had without perf_event.
#[derive(Clone, Copy, Debug)]
pub(crate) struct UsageEvent {
    pub slot: usize,
    pub field: UsageField,
    /// The software group has no member for this slot, so even a thread with that group uses this.
    pub(crate) is_only_source: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum UsageField {
    CpuTime,
    Faults,
    MinorFaults,
    MajorFaults,
    ContextSwitches,
    VoluntarySwitches,
    InvoluntarySwitches,
    /// From the thread's `schedstat`.
    RunQueueTime,
    /// What is left of the wall time.
    BlockedTime,
}

impl UsageField {
    /// `None` if the resource usage has no such total.
    pub fn of(self, usage: Usage, cpu_ns: u64) -> Option<u64> {
        Some(match self {
            UsageField::CpuTime => cpu_ns,
            UsageField::Faults => usage.minor_faults.wrapping_add(usage.major_faults),
            UsageField::MinorFaults => usage.minor_faults,
            UsageField::MajorFaults => usage.major_faults,
            UsageField::ContextSwitches => {
                (usage.voluntary_switches).wrapping_add(usage.involuntary_switches)
            }
            UsageField::VoluntarySwitches => usage.voluntary_switches,
            UsageField::InvoluntarySwitches => usage.involuntary_switches,
            UsageField::RunQueueTime | UsageField::BlockedTime => return None,
        })
    }

    pub(crate) fn counts_faults(self) -> bool {
        matches!(
            self,
            UsageField::Faults | UsageField::MinorFaults | UsageField::MajorFaults
        )
    }

    pub(crate) fn needs_schedstat(self) -> bool {
        matches!(self, UsageField::RunQueueTime | UsageField::BlockedTime)
    }
}

/// Counters that the kernel schedules together or not at all.
#[derive(Debug)]
pub struct Group {
    /// Their slots are in a row.
    pub members: Vec<PlannedCounter>,
    /// Its index in [`Plan::core_kinds`], if it counts on only one kind of core.
    pub(crate) core_kind: Option<usize>,
    /// The first of its [`slot::hot`] slots.
    pub(crate) hot_slot: usize,
    pub(crate) enabled_slot: usize,
    pub(crate) running_slot: usize,
    /// Whether to read its registers in place of calling `read()`, when the kernel allows.
    pub by_register: bool,
    /// False for breakpoints and tracepoints, which never wait for a turn.
    pub(crate) takes_counters: bool,
}

impl Group {
    pub(crate) fn counts_on(&self, core_kind: Option<usize>) -> bool {
        self.core_kind.is_none() || self.core_kind == core_kind
    }
}

#[derive(Debug)]
pub(crate) struct Uncore {
    /// Its index in [`Plan::events`].
    pub event: usize,
    pub attributes: Attributes,
    pub cpus: Vec<u32>,
}

impl Plan {
    /// The group that counts `part`, if a group does.
    pub(crate) fn group_of(&self, part: &Part) -> Option<&Group> {
        match part.source {
            Source::Group(index) => self.groups.get(index),
            _ => None,
        }
    }

    /// Notes in `events`, which begin with this plan's, that some thread or scope could not open
    /// the software group, and took what it could from `getrusage`.
    pub fn note_usage_fallback(&self, events: &mut [EventInfo]) {
        let has_fallback = |part: &Part| {
            part.source == Source::Software
                && self.usage_events.iter().any(|it| it.slot == part.slot)
                && !self.has_unseen_faults_in(part.slot)
        };
        for (planned, event) in self.events.iter().zip(events) {
            if planned.parts.iter().any(has_fallback) {
                event.source = Some(CountSource::Mixed);
            }
        }
    }

    /// The positions of the events that count `executor-queue-time`.
    pub(crate) fn queue_time_events(&self) -> impl Iterator<Item = usize> {
        let is_queue_time = |part: &Part| matches!(part.source, Source::Wakes { .. });
        (0..self.events.len()).filter(move |&at| self.events[at].parts.iter().any(is_queue_time))
    }

    pub fn is_simulated(&self) -> bool {
        self.simulator_slots.is_some()
    }

    /// The first of each set of [`slot::hot`] slots. The simulator's follow its columns.
    #[inline(always)]
    pub(crate) fn hot_slots(&self) -> impl Iterator<Item = usize> {
        let of_groups = self.groups.iter().map(|group| group.hot_slot);
        of_groups.chain(self.simulator_slots.map(|first| first + COLUMNS.len()))
    }

    /// Whether it has events whose counts change with every instruction.
    pub(crate) fn is_read_at_every_edge(&self) -> bool {
        !self.groups.is_empty() || self.is_simulated()
    }

    pub(crate) fn core_kind_of(&self, cpu: u32) -> Option<usize> {
        self.core_kinds.iter().position(|cpus| cpus.contains(&cpu))
    }

    /// Whether a group has a clock among its members. The user is then comparing clocks, so the
    /// ungrouped ones must come from the kernel too, and not from an estimate.
    pub(crate) fn compares_clocks(&self) -> bool {
        let mut members = self.groups.iter().flat_map(|group| &group.members);
        members.any(|member| member.is_clock)
    }

    pub(super) fn new_slot(&mut self) -> usize {
        self.slot_count += 1;
        self.slot_count - 1
    }
}
