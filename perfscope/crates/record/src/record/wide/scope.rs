//! One open process or system scope, and the rows that it comes to.

use std::collections::BTreeMap;
use std::sync::Arc;

use perfscope_profile::profile::{Place, Row, Scope, Split, Tally};

use crate::counters::{Extent, WideCounters};
use crate::record::{Setup, Token};

/// One name, for as long as any of its guards lives. Overlapping calls share the counters, as
/// recursion does, so that no event is counted twice.
pub(super) struct OpenScope {
    pub(super) extent: Extent,
    pub(super) name: Arc<str>,
    pub(super) counters: WideCounters,
    /// In continuous ticks, since a scope may well span hibernation.
    start_tick: u64,
    pub(super) guards: Vec<Token>,
    pub(super) calls: u64,
    pub(super) items: Option<u64>,
}

impl OpenScope {
    /// Starts the clock for `counters`, which are already running.
    pub(super) fn new(
        extent: Extent,
        name: Arc<str>,
        counters: WideCounters,
        guards: Vec<Token>,
        setup: &Setup,
    ) -> OpenScope {
        OpenScope {
            extent,
            name,
            counters,
            start_tick: setup.clock.continuous_now(),
            calls: guards.len() as u64,
            guards,
            items: None,
        }
    }

    /// Forgets all but the calls that are still open.
    pub(super) fn restart(&mut self, setup: &Setup) {
        self.counters.restart();
        self.start_tick = setup.clock.continuous_now();
        (self.calls, self.items) = (self.guards.len() as u64, None);
    }

    fn elapsed_ns(&self, setup: &Setup) -> u64 {
        let now: u64 = setup.clock.continuous_now();
        setup.clock.to_ns(now.saturating_sub(self.start_tick))
    }

    pub(super) fn rows(&self, setup: &Setup, event_count: usize) -> Vec<Row> {
        self.rows_after(self.elapsed_ns(setup), setup, event_count)
    }

    pub(super) fn rows_after(
        &self,
        elapsed_ns: u64,
        setup: &Setup,
        event_count: usize,
    ) -> Vec<Row> {
        let mut places: BTreeMap<Place, Vec<Option<Tally>>> = self.counters.read(event_count);
        let nowhere: Place = Place::nowhere_in(setup.aggregate);
        if places.is_empty() {
            places.insert(nowhere.clone(), vec![None; event_count]);
        }
        let (scope, is_counted): (Scope, Vec<bool>) = match self.extent {
            // An event that only other groups have counted is a true 0 in this one, and is not
            // missing.
            Extent::Process => {
                let anywhere = |event: usize| {
                    places
                        .values()
                        .any(|tallies| tallies.get(event) != Some(&None))
                };
                (Scope::Process, (0..event_count).map(anywhere).collect())
            }
            Extent::System => (Scope::System, vec![false; event_count]),
        };
        let row = |(place, tallies): (Place, Vec<Option<Tally>>)| {
            let mut row = Row::empty(Vec::from([Arc::clone(&self.name)]), scope, place, 0);
            (row.calls, row.open, row.items) = (self.calls, self.guards.len() as u64, self.items);
            row.wall_ns = Split {
                total: elapsed_ns,
                own: elapsed_ns,
            };
            // Calls that overlapped have no time of their own.
            if self.guards.is_empty() && self.calls == 1 {
                row.call_time.record(elapsed_ns, 1);
            }
            row.counts = (tallies.into_iter().zip(&is_counted))
                .map(|(tally, is_counted)| tally.or(is_counted.then(Tally::default)))
                .map(|tally| {
                    tally.map(|tally| Split {
                        total: tally,
                        own: tally,
                    })
                })
                .collect();
            row
        };
        places.into_iter().map(row).collect()
    }

    pub(super) fn hotplug_warning(&self, setup: &Setup) -> Option<String> {
        if self.extent != Extent::System || !self.counters.problems.is_empty() {
            return None;
        }
        let counted: Vec<u32> = self
            .counters
            .cpus_counted_throughout(self.elapsed_ns(setup));
        let online: Vec<u32> = setup.machine.online_cpus();
        let missed: Vec<String> = (online.iter().filter(|cpu| !counted.contains(cpu)))
            .map(|cpu| format!("CPU{cpu}"))
            .collect();
        (!missed.is_empty()).then(|| {
            format!(
                "{} came online during a system_scope, and went uncounted from then on",
                missed.join(", ")
            )
        })
    }
}
