//! Gives each wanted event the slots of the simulator's columns that add up to it.

use perfscope_events::event::Event;
use perfscope_events::reason::Reason;

use super::Fitter;
use crate::plan::planned::{Part, Plan, Source, slot};
use crate::plan::simulated::{REPEATABLE, columns_of, failed_check, not_simulated};
use crate::plan::totals::needs_no_kernel;
use crate::plan::wanted::Wanted;
use crate::sys::callgrind::{COLUMNS, StatusLayout};

impl Fitter<'_> {
    pub(super) fn finish_simulated(mut self, wanted: &Wanted) -> Plan {
        self.plan.simulator_slots = Some(self.plan.slot_count);
        self.plan.slot_count += COLUMNS.len() + slot::hot::COUNT;
        let layout: Option<&'static StatusLayout> = self.probe.check_simulator();
        for (index, wanted) in wanted.events.iter().enumerate() {
            if let Ok(event) = &wanted.event
                && let Err(reason) = self.add_simulated(index, event, layout)
            {
                self.refuse(index, reason);
            }
        }
        self.plan
    }

    /// `layout` is `None` if the simulator failed its check.
    fn add_simulated(
        &mut self,
        index: usize,
        event: &Event,
        layout: Option<&StatusLayout>,
    ) -> Result<(), Reason> {
        if let [encoding] = &event.encodings[..]
            && needs_no_kernel(encoding)
        {
            return self.add_total(index, encoding);
        }
        let names: &[&str] = columns_of(event).ok_or_else(not_simulated)?;
        let planned = &mut self.plan.events[index];
        (planned.info.simulated, planned.info.user_only) = (true, true);
        planned.is_repeatable = names.iter().all(|name| REPEATABLE.contains(name));

        let layout: &StatusLayout = layout.ok_or_else(failed_check)?;
        let columns = (0..COLUMNS.len()).filter(|&at| names.contains(&COLUMNS[at]));
        if !columns.clone().all(|at| layout.has(at)) {
            return Err(Reason::unsupported("the caches were not simulated")
                .with_remedy("name this event to `perfscope run --simulate`, with -e"));
        }
        let first: usize = self.plan.simulator_slots.unwrap_or_default();
        for slot in columns.map(|at| first + at) {
            let source = Source::Simulator;
            self.add_part(index, Part { slot, source });
        }
        Ok(())
    }
}
