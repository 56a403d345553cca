//! Keeps the kernel ready for the next thread's counters.
//!
//! The kernel patches its hooks for context switches and for each software event into its own code
//! when the first such event opens, and out again after the last has closed. It does likewise with a
//! PMU's buffers. That takes milliseconds, which a thread would pay whenever no other was counted.

use perfscope_events::event::kind;

use crate::plan::Plan;
use crate::sys::perf::{Attributes, Descriptor, Target};

/// Opens one event of each kind, disabled, for as long as the process lives.
///
/// Each is held by a mapping alone, so it takes no descriptor and no child inherits it.
pub(super) fn hold_events_open(plan: &Plan) {
    if plan.refusal.is_some() {
        return;
    }
    let software =
        (plan.software.members.iter()).filter(|member| member.attributes.kind == kind::SOFTWARE);
    let hardware = (plan.groups.iter().filter(|group| group.takes_counters))
        .find_map(|group| group.members.first());
    for member in software.chain(hardware) {
        let attributes = Attributes {
            disabled: true,
            sample_each: false,
            ..member.attributes.clone()
        };
        let event = Descriptor::open(&attributes, Target::ThisThread { cpu: None }, None);
        std::mem::forget(event.and_then(|event| event.map(false)));
    }
}
