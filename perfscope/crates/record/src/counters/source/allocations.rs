//! What the thread has allocated and freed, from the totals that the allocator keeps.

use crate::counters::amounts::{Amounts, SharedAmounts};
use crate::counters::checkpoint::Checkpoint;
use crate::plan::Plan;
use crate::sys::allocations::{self, FIELDS, Totals};

/// How far the totals have been charged is kept in the thread's [`Checkpoint`].
#[derive(Debug)]
pub(in crate::counters) struct AllocationSource {
    /// The first of a slot for each total. `None` if none of them is wanted.
    first_slot: Option<usize>,
}

impl AllocationSource {
    pub(in crate::counters) fn new(plan: &Plan) -> AllocationSource {
        AllocationSource {
            first_slot: plan.allocation_slots,
        }
    }

    /// The first slot, and what each total has grown by, which is then taken as charged.
    #[inline(always)]
    pub(in crate::counters) fn take(&self, charged: &Checkpoint) -> Option<(usize, Totals)> {
        let first_slot: usize = self.first_slot?;
        let (now, before): (Totals, Totals) =
            (allocations::of_this_thread(), charged.allocations());
        (0..FIELDS).for_each(|at| charged.allocations[at].set(now[at]));
        Some((
            first_slot,
            std::array::from_fn(|at| now[at].wrapping_sub(before[at])),
        ))
    }

    #[inline(always)]
    pub(in crate::counters) fn charge_in_place(
        &self,
        charged: &Checkpoint,
        amounts: &SharedAmounts,
    ) {
        if let Some((first_slot, growth)) = self.take(charged)
            && let Some(words) = amounts.slots_at(first_slot as u32, FIELDS)
        {
            amounts.write(
                #[inline(always)]
                || (0..FIELDS).for_each(|at| words[at].add(growth[at])),
            );
        }
    }

    pub(in crate::counters) fn charge(&self, charged: &Checkpoint, amounts: &mut Amounts) {
        if let Some((first_slot, growth)) = self.take(charged) {
            (first_slot..)
                .zip(growth)
                .for_each(|(slot, more)| amounts.add_to(slot, more));
        }
    }

    /// Leaves pending only what came after the last reset.
    pub(in crate::counters) fn split_at_reset(&self, charged: &Checkpoint) {
        for (charged, at_reset) in charged.allocations.iter().zip(allocations::at_last_reset()) {
            charged.set(at_reset.max(charged.get()));
        }
    }

    /// Sets this source's slots to all that it has taken as charged.
    pub(in crate::counters) fn copy_totals_to(&self, charged: &Checkpoint, totals: &mut Amounts) {
        let slots = self
            .first_slot
            .and_then(|first| totals.slots.get_mut(first..first + FIELDS));
        if let Some(slots) = slots {
            slots.copy_from_slice(&charged.allocations());
        }
    }
}
