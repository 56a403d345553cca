//! Callgrind's counts for the thread. Nothing shows when they change, so every edge reads them.

use crate::counters::amounts::{Amounts, Gaps, SharedAmounts};
use crate::counters::availability::ReadFailure;
use crate::sys::callgrind::{self, COLUMNS, Costs, ThreadCounts, column};

#[derive(Debug)]
pub(in crate::counters) struct SimulatorSource {
    first_slot: usize,
    counts: ThreadCounts,
    latest: Costs,
    /// The sum of what went straight to a region, and so is not among the sources' other totals.
    charged_in_place: Costs,
}

impl SimulatorSource {
    /// `None` if the simulator has failed its check.
    pub(in crate::counters) fn new(first_slot: usize) -> Option<SimulatorSource> {
        Some(SimulatorSource {
            first_slot,
            counts: callgrind::of_this_thread()?,
            latest: Costs::default(),
            charged_in_place: Costs::default(),
        })
    }

    pub(in crate::counters) fn read_and_charge(
        &mut self,
        amounts: &mut Amounts,
    ) -> Result<(), ReadFailure> {
        let has_run: bool = callgrind::pauses() > 0;
        callgrind::forget_pauses();
        let now: Costs = self.counts.read();
        let before: Costs = std::mem::replace(&mut self.latest, now);
        // Callgrind keeps a signal handler's counts apart from its thread's.
        if has_run && now[column::INSTRUCTIONS] == before[column::INSTRUCTIONS] {
            amounts.gaps.add(Gaps::NOT_SIMULATED);
        }
        for (slot, (now, before)) in (self.first_slot..).zip(now.into_iter().zip(before)) {
            amounts.add_to(
                slot,
                now.checked_sub(before).ok_or(ReadFailure::SimulatorLost)?,
            );
        }
        Ok(())
    }

    /// The same with hardly a branch, since those are what take Callgrind its time. `None`, with
    /// nothing done, for all that is unusual.
    #[inline(always)]
    pub(in crate::counters) fn charge_in_place(&mut self, amounts: &SharedAmounts) -> Option<()> {
        let slots = amounts.slots_at(self.first_slot as u32, COLUMNS.len())?;
        let now: Costs = self.counts.read();
        if now[column::INSTRUCTIONS] <= self.latest[column::INSTRUCTIONS] {
            return None;
        }
        amounts.write(|| {
            for (at, slot) in slots.iter().enumerate() {
                let growth: u64 = now[at].wrapping_sub(self.latest[at]);
                slot.add(growth);
                self.charged_in_place[at] = self.charged_in_place[at].wrapping_add(growth);
            }
        });
        self.latest = now;
        Some(())
    }

    pub(in crate::counters) fn add_totals_to(&self, totals: &mut Amounts) {
        for (slot, total) in (self.first_slot..).zip(self.charged_in_place) {
            totals.add_to(slot, total);
        }
    }
}
