//! Has a count of page faults include those that perf_event does not show.
//!
//! Whoever may not count the kernel is not shown the faults inside system calls, such as those of
//! a `read` into fresh memory. Nobody is shown those of pages that the kernel brings in by itself,
//! as for `MAP_POPULATE`. The thread's resource usage has both kinds, and needs no permission.

use perfscope_profile::profile::CountSource;

use super::planned::{Plan, UsageField};
use crate::sys::perf::Attributes;

/// A member of the software group, to whose count is added whatever the resource usage has beyond it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct UnseenFaults {
    /// The member's. It has the whole count.
    pub slot: usize,
    /// Has the added part again. No mapped page tells when that changes, so a budget estimates it.
    pub unseen_slot: usize,
    pub field: UsageField,
}

impl Plan {
    /// Counts faults as an ordinary user must, so that a count is the same whoever takes it.
    pub fn count_every_fault(&mut self) {
        self.add_unseen_faults(|_| true);
    }

    /// Makes up for a lack of permission. An event with `:u` has no [`UsageField`], and is left alone.
    pub(super) fn count_faults_in_kernel(&mut self) {
        self.add_unseen_faults(|attributes| attributes.exclude_kernel);
    }

    pub(crate) fn has_unseen_faults_in(&self, slot: usize) -> bool {
        self.unseen_faults.iter().any(|it| it.slot == slot)
    }

    fn add_unseen_faults(&mut self, is_wanted: impl Fn(&Attributes) -> bool) {
        for usage in self.usage_events.clone() {
            let mut members = self.software.members.iter();
            if !usage.field.counts_faults()
                || self.has_unseen_faults_in(usage.slot)
                || !members.any(|it| it.slot == usage.slot && is_wanted(&it.attributes))
            {
                continue;
            }
            let unseen_slot: usize = self.new_slot();
            self.unseen_faults.push(UnseenFaults {
                slot: usage.slot,
                unseen_slot,
                field: usage.field,
            });
            let mut events = self.events.iter_mut();
            if let Some(event) = events.find(|event| event.has_slot(usage.slot)) {
                (event.info.user_only, event.is_denied_kernel) = (false, false);
                event.info.source = Some(CountSource::Getrusage);
            }
        }
    }
}
