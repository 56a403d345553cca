//! Plans the events that need no kernel: those of the allocator, and the program's own.

use perfscope_events::event::{Class, Encoding, memory};
use perfscope_events::reason::Reason;
use perfscope_profile::profile::CountSource;

use super::fit::Fitter;
use super::planned::{Part, Plan, PlannedTotal, Source};
use super::refusal;
use crate::sys::program_counts;
use crate::sys::totals::field;

pub(super) fn needs_no_kernel(encoding: &Encoding) -> bool {
    matches!(encoding.class, Class::Allocation | Class::Program)
}

impl Fitter<'_> {
    /// For an encoding that [`needs_no_kernel`].
    pub(super) fn add_total(&mut self, event: usize, encoding: &Encoding) -> Result<(), Reason> {
        let (slot, source): (usize, Source) = match (encoding.class, encoding.config) {
            (Class::Program, position) => {
                let field = program_counts::field_of(position as usize).ok_or_else(too_many)?;
                (self.plan.slot_of_total(field), Source::Program)
            }
            _ if !self.probe.has_allocator() => return Err(refusal::no_allocator()),
            (_, memory::PEAK_CONFIG) => (self.plan.slot_of_peak(), Source::Peak),
            (_, config @ memory::PEAK_CONFIG..) => return self.add_heap_event(event, config),
            (_, field) => (self.plan.slot_of_total(field as usize), Source::Allocator),
        };
        self.add_part(event, Part { slot, source });
        Ok(())
    }

    fn add_heap_event(&mut self, event: usize, config: u64) -> Result<(), Reason> {
        if self.is_standalone {
            return Err(refusal::heap_of_regions_only());
        }
        if self.plan.is_simulated() {
            return Err(Reason::unsupported(
                "the heap is not sampled under the simulator",
            ));
        }
        self.plan.heap_events.push((event, config));
        self.plan.events[event].info.source = Some(CountSource::Allocator);
        Ok(())
    }

    pub(super) fn add_queue_time(&mut self, event: usize) -> Result<(), Reason> {
        if !self.probe.may_wrap_wakers() {
            return Err(Reason::unsupported(
                "the program has embassy's executor, which accepts only its own wakers",
            ));
        }
        let slot: usize = self.plan.slot_of_total(field::QUEUE_TIME);
        let nested_slot: usize = self.plan.slot_of_total(field::NESTED_QUEUE_TIME);
        let source = Source::Wakes { nested_slot };
        self.add_part(event, Part { slot, source });
        Ok(())
    }
}

fn too_many() -> Reason {
    let most: usize = field::PROGRAM.len();
    Reason::unsupported(format!("`count!` may be given only {most} names"))
}

impl Plan {
    fn slot_of_total(&mut self, field: usize) -> usize {
        if let Some(known) = self.totals.iter().find(|it| it.field == field) {
            return known.slot;
        }
        let slot: usize = self.new_slot();
        self.totals.push(PlannedTotal { field, slot });
        slot
    }

    fn slot_of_peak(&mut self) -> usize {
        let slot_count: &mut usize = &mut self.slot_count;
        *(self.peak_slots).get_or_insert_with(|| std::mem::replace(slot_count, *slot_count + 2))
    }
}
