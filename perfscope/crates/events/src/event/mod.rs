//! perf's event syntax: from a name to what the kernel is asked to count.

mod breakpoint;
mod encode;
mod generic;
mod key;
mod list;
mod lookup;
mod modifiers;
mod own_type;
mod program;
mod syntax;
mod terms;
#[cfg(test)]
mod tests;
mod tracepoint;
mod unknown;
mod vendor;

use std::fmt;

pub use generic::all as generic_events;
pub use generic::{memory, wait};
pub use key::position_of_key;
pub(crate) use lookup::Lookup;
pub use own_type::by_own_type;
pub use syntax::{EventGlob, glob, is_glob};
pub use vendor::{Vendor, VendorEvent};

use crate::reason::{Cause, Reason};

/// The type and config of a software, hardware or cache event, under any of its names.
pub fn generic_code(name: &str) -> Option<(u32, u64)> {
    let event = generic::find(name).ok()??;
    Some((event.kind, event.config))
}

/// Whether this is `task-clock` or `cpu-clock`, with no modifiers.
pub fn is_clock(name: &str) -> bool {
    generic_code(name).is_some_and(|(kind, config)| generic::is_clock(kind, config))
}

/// Whether an event's key is `instructions`, in user space at least.
pub fn is_instructions(key: &str) -> bool {
    let name: &str = key.strip_suffix(":u").unwrap_or(key);
    name.eq_ignore_ascii_case("instructions")
}

/// What is counted unless events are chosen.
pub mod defaults {
    pub const SOFTWARE: [&str; 4] = [
        "task-clock",
        "page-faults",
        "context-switches",
        "cpu-migrations",
    ];
    pub const HARDWARE: [&str; 4] = ["cycles", "instructions", "branches", "branch-misses"];
    /// In a program that has the allocator.
    pub const ALLOCATION: [&str; 2] = ["allocations", "allocated-bytes"];
    /// Under the simulator, these replace the first two lists.
    pub const SIMULATED: [&str; 3] = ["instructions", "branches", "branch-misses"];
}

/// The fixed values of `perf_event_attr::type`. Other PMUs get theirs at boot.
pub mod kind {
    pub const HARDWARE: u32 = 0;
    pub const SOFTWARE: u32 = 1;
    pub(crate) const TRACEPOINT: u32 = 2;
    pub const HW_CACHE: u32 = 3;
    pub const RAW: u32 = 4;
    pub const BREAKPOINT: u32 = 5;
    /// Not the kernel's, whose types are below 2^31: the totals of `perfscope::Allocator`.
    pub const ALLOCATION: u32 = u32::MAX;
    /// Not a type of the kernel's either: the times that the scheduler keeps for every thread.
    pub const SCHEDULER: u32 = u32::MAX - 1;
    /// Not a type of the kernel's either: the events of `count!`, numbered in the order of their
    /// names.
    pub const PROGRAM: u32 = u32::MAX - 2;
}

/// What sort of counter an encoding needs, which decides how it can be grouped and read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Class {
    #[default]
    Software,
    /// A counter in the CPU core.
    Core,
    /// Intel's `slots` and the `topdown-*` events that it must lead. Their register holds packed
    /// fractions, so they are never read from user space.
    Topdown,
    Tracepoint,
    Breakpoint,
    /// Another PMU that can follow a task, such as `msr`.
    Other,
    /// A PMU that counts only CPU-wide, on the CPUs that it names.
    Uncore,
    /// A total that the allocator keeps, with no counter.
    Allocation,
    /// A figure that the scheduler keeps for every thread, with no counter.
    Scheduler,
    /// A total that the program adds to itself.
    Program,
}

/// The fields of `perf_event_attr` that say what to count, on one PMU.
///
/// Exclusion bits are set only on request, because PMUs such as `msr` and `power` refuse them all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Encoding {
    pub kind: u32,
    pub config: u64,
    /// For a breakpoint, its address.
    pub config1: u64,
    /// For a breakpoint, its length.
    pub config2: u64,
    pub config3: u64,
    pub breakpoint_type: u32,
    pub exclude_user: bool,
    pub exclude_kernel: bool,
    pub exclude_hv: bool,
    pub exclude_guest: bool,
    pub exclude_host: bool,
    pub exclude_idle: bool,
    pub pinned: bool,
    pub exclusive: bool,
    /// The user wrote `u`, `k` or `h`, so the library must not change which privilege levels
    /// count.
    pub levels_given: bool,
    pub class: Class,
    /// The PMU's name in sysfs. `None` for software events, tracepoints and breakpoints, and for
    /// hardware events where sysfs shows no core PMU.
    pub pmu: Option<String>,
    /// On a hybrid, the CPUs that have this core PMU. For an uncore PMU, the CPUs to open it on.
    pub cpus: Option<Vec<u32>>,
    /// The bit to add to `config1` to read the counter from user space on arm64; otherwise 0.
    pub user_read_config1: u64,
}

impl Encoding {
    /// Whether this is Intel's `slots`, which must lead any group with `topdown-*` events.
    pub fn is_slots(&self) -> bool {
        self.class == Class::Topdown && self.config & 0xffff == 0x400
    }
}

/// A resolved event.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// As it was spelled, or as its `name=` term says.
    pub name: String,
    /// One for each PMU that counts it, and never none. Their counts are added.
    pub encodings: Vec<Encoding>,
    /// The unit of a count times `scale`; empty for a plain count.
    pub unit: String,
    pub scale: f64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EventError {
    /// The user's mistake.
    Invalid(BadEvent),
    /// Well formed, but not to be had on this machine.
    Unsupported(Reason),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadEvent {
    /// It quotes the bad part.
    pub message: String,
    /// The name that the message quotes, if the mistake is in a name.
    name: Option<String>,
    /// Whether the message offers another spelling.
    pub(crate) has_suggestion: bool,
}

impl EventError {
    pub fn invalid(message: String) -> EventError {
        EventError::Invalid(BadEvent {
            message,
            name: None,
            has_suggestion: false,
        })
    }

    /// `message` quotes `name`. `suggestion` is from [`crate::suggest::did_you_mean`], or empty.
    fn in_name(name: &str, message: String, suggestion: &str) -> EventError {
        EventError::Invalid(BadEvent {
            message: message + suggestion,
            name: Some(name.to_owned()),
            has_suggestion: !suggestion.is_empty(),
        })
    }

    fn unsupported(message: String) -> EventError {
        EventError::Unsupported(Reason::unsupported(message))
    }
}

impl From<EventError> for Reason {
    fn from(error: EventError) -> Reason {
        match error {
            EventError::Invalid(bad) => Reason::new(Cause::Mistake, bad.message),
            EventError::Unsupported(reason) => reason,
        }
    }
}

impl fmt::Display for EventError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            EventError::Invalid(bad) => f.write_str(&bad.message),
            EventError::Unsupported(reason) => reason.fmt(f),
        }
    }
}

/// One item of an event list: a group in braces, or a single event.
#[derive(Clone, Debug, PartialEq)]
pub struct EventGroup {
    /// Each member's name, which is [`Event::name`] if it resolved. The first member leads.
    pub members: Vec<(String, Result<Event, EventError>)>,
    pub braced: bool,
    /// `:W`: the group may be split if it does not fit.
    pub weak: bool,
}
