//! What the thread has allocated and freed, from the totals that the allocator keeps.

use crate::counters::amounts::{Amounts, SharedAmounts};
use crate::plan::Plan;
use crate::sys::allocations::{self, FIELDS, Totals};

#[derive(Debug)]
pub(in crate::counters) struct AllocationSource {
    /// The first of a slot for each total. `None` if none of them is wanted.
    first_slot: Option<usize>,
    charged: Totals,
}

impl AllocationSource {
    pub(in crate::counters) fn new(plan: &Plan) -> AllocationSource {
        AllocationSource {
            first_slot: plan.allocation_slots,
            charged: allocations::of_this_thread(),
        }
    }

    /// The first slot, and what each total has grown by, which is then taken as charged.
    #[inline(always)]
    fn take(&mut self) -> Option<(usize, Totals)> {
        let first_slot: usize = self.first_slot?;
        let now: Totals = allocations::of_this_thread();
        let before: Totals = std::mem::replace(&mut self.charged, now);
        Some((
            first_slot,
            std::array::from_fn(|at| now[at].wrapping_sub(before[at])),
        ))
    }

    #[inline(always)]
    pub(in crate::counters) fn charge_in_place(&mut self, amounts: &SharedAmounts) {
        if let Some((first_slot, growth)) = self.take()
            && let Some(words) = amounts.slots_at(first_slot as u32, FIELDS)
        {
            amounts.write(
                #[inline(always)]
                || (0..FIELDS).for_each(|at| words[at].add(growth[at])),
            );
        }
    }

    pub(in crate::counters) fn charge(&mut self, amounts: &mut Amounts) {
        if let Some((first_slot, growth)) = self.take() {
            (first_slot..)
                .zip(growth)
                .for_each(|(slot, more)| amounts.add_to(slot, more));
        }
    }

    /// Leaves pending only what came after the last reset.
    pub(in crate::counters) fn split_at_reset(&mut self) {
        for (charged, at_reset) in self.charged.iter_mut().zip(allocations::at_last_reset()) {
            *charged = at_reset.max(*charged);
        }
    }

    /// Sets this source's slots to all that it has taken as charged.
    pub(in crate::counters) fn copy_totals_to(&self, totals: &mut Amounts) {
        let slots = self
            .first_slot
            .and_then(|first| totals.slots.get_mut(first..first + FIELDS));
        if let Some(slots) = slots {
            slots.copy_from_slice(&self.charged);
        }
    }
}
