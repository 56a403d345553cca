//! The machine's energy counters, which every system scope counts.

use perfscope_events::tables::Resolver;
use perfscope_profile::profile::{CountSource, EventInfo};

use crate::plan::Uncore;
use crate::record::Setup;

/// The energy counters that the user did not ask for, numbered after the plan's events.
#[derive(Default)]
pub(super) struct Energy {
    pub(super) events: Vec<EventInfo>,
    pub(super) counters: Vec<Uncore>,
}

impl Energy {
    pub(super) fn find(setup: &Setup) -> Energy {
        let mut energy = Energy::default();
        for event in Resolver::new(&setup.machine, None).energy_events() {
            if setup
                .plan
                .events
                .iter()
                .all(|planned| planned.info.key != event.name)
            {
                let index: usize = setup.plan.events.len() + energy.events.len();
                energy.counters.extend(
                    event
                        .encodings
                        .iter()
                        .map(|encoding| Uncore::new(index, encoding)),
                );
                energy.events.push(EventInfo {
                    unit: event.unit,
                    scale: event.scale,
                    source: Some(CountSource::PerfEvent),
                    ..EventInfo::named(&event.name)
                });
            }
        }
        energy
    }
}
