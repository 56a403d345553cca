//! Callgrind's counts for the thread. Nothing shows when they change, so every edge reads them.

use crate::counters::amounts::{Amounts, Gaps};
use crate::counters::availability::ReadFailure;
use crate::sys::callgrind::{self, Costs, column};

#[derive(Debug)]
pub(in crate::counters) struct SimulatorSource {
    first_slot: usize,
    charged: Costs,
}

impl SimulatorSource {
    pub(in crate::counters) fn new(first_slot: usize) -> SimulatorSource {
        SimulatorSource {
            first_slot,
            charged: Costs::default(),
        }
    }

    pub(in crate::counters) fn read_and_charge(
        &mut self,
        amounts: &mut Amounts,
    ) -> Result<(), ReadFailure> {
        let has_run: bool = !callgrind::is_up_to_date();
        let now: Costs = callgrind::of_this_thread().ok_or(ReadFailure::SimulatorLost)?;
        let before: Costs = std::mem::replace(&mut self.charged, now);
        // Callgrind keeps a signal handler's counts apart from its thread's, and does not show them.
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
}
