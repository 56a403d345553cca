//! What the program has added to its thread's totals: allocations, and its own events.

use crate::counters::amounts::{Amounts, SharedAmounts};
use crate::counters::checkpoint::Checkpoint;
use crate::plan::{Plan, PlannedTotal};
use crate::sys::totals;

/// How far the totals have been charged is kept in the thread's [`Checkpoint`].
#[derive(Debug)]
pub(in crate::counters) struct TotalsSource {
    wanted: &'static [PlannedTotal],
}

impl TotalsSource {
    pub(in crate::counters) fn new(plan: &'static Plan) -> TotalsSource {
        TotalsSource {
            wanted: &plan.totals,
        }
    }

    /// Gives `charge` each slot, and what its total has grown by, which is then taken as charged.
    #[inline(always)]
    pub(in crate::counters) fn take(&self, saved: &Checkpoint, mut charge: impl FnMut(usize, u64)) {
        totals::read(
            #[inline(always)]
            |totals| {
                for (wanted, charged) in self.wanted.iter().zip(&saved.totals) {
                    let now: u64 = totals.get(wanted.field);
                    if now != charged.get() {
                        charge(wanted.slot, now.wrapping_sub(charged.get()));
                        charged.set(now);
                    }
                }
            },
        );
    }

    #[inline(always)]
    pub(in crate::counters) fn charge_in_place(&self, saved: &Checkpoint, amounts: &SharedAmounts) {
        if !self.wanted.is_empty() {
            amounts.write(
                #[inline(always)]
                || self.take(saved, |slot, growth| amounts.add_to(slot, growth)),
            );
        }
    }

    pub(in crate::counters) fn charge(&self, saved: &Checkpoint, amounts: &mut Amounts) {
        self.take(saved, |slot, growth| amounts.add_to(slot, growth));
    }

    /// Leaves pending only what came after the last reset.
    pub(in crate::counters) fn split_at_reset(&self, saved: &Checkpoint) {
        for (wanted, charged) in self.wanted.iter().zip(&saved.totals) {
            charged.set(totals::at_last_reset(wanted.field).max(charged.get()));
        }
    }

    /// Sets this source's slots to all that it has taken as charged.
    pub(in crate::counters) fn copy_totals_to(&self, saved: &Checkpoint, totals: &mut Amounts) {
        for (wanted, charged) in self.wanted.iter().zip(&saved.totals) {
            if let Some(total) = totals.slots.get_mut(wanted.slot) {
                *total = charged.get();
            }
        }
    }
}
