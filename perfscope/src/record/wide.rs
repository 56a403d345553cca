//! Process and system scopes. They are rare and slow, so one lock serves them all.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::recording::{Recording, Setup};
use super::registry::{MAX_ENDED_THREADS, ended_threads};
use super::stack::Token;
use crate::counters::{Extent, WideCounters};
use crate::plan::Uncore;
use crate::profile::{Aggregate, CountSource, EventInfo, Place, Profile, Row, Scope, Split, Tally};
use crate::tables::Resolver;

/// One name, for as long as any of its guards lives. Overlapping calls share the counters, as
/// recursion does, so that no event is counted twice.
struct OpenScope {
    extent: Extent,
    name: Arc<str>,
    counters: WideCounters,
    start_tick: u64,
    guards: Vec<Token>,
    calls: u64,
    items: Option<u64>,
}

#[derive(Default)]
struct State {
    open: Vec<OpenScope>,
    closed: BTreeMap<(Scope, Arc<str>, Place), Row>,
    warnings: Vec<String>,
    /// Whether a process scope had to make do with `getrusage`.
    has_fallen_back: bool,
}

/// The energy counters that the user did not ask for, numbered after the plan's events.
#[derive(Default)]
struct Energy {
    events: Vec<EventInfo>,
    counters: Vec<Uncore>,
}

#[derive(Default)]
pub(super) struct WideScopes {
    state: Mutex<State>,
    energy: OnceLock<Energy>,
}

impl Recording {
    pub(crate) fn open_wide(&self, extent: Extent, name: &str) -> Token {
        let name: &Arc<str> = &self.names.intern(name).text;
        let (setup, token) = (self.setup, Token::new_wide());
        let mut state = self.wide.state.lock();
        if let Some(scope) = state
            .open
            .iter_mut()
            .find(|scope| scope.extent == extent && scope.name == *name)
        {
            scope.guards.push(token);
            scope.calls += 1;
            return token;
        }
        self.note_topology();
        let (guards, name) = (vec![token], Arc::clone(name));
        state.open.reserve(1);
        let counters: WideCounters = match extent {
            Extent::Process => {
                WideCounters::of_process(&setup.plan, &setup.machine, setup.aggregate)
            }
            Extent::System => {
                let energy: &Energy = self.wide.energy.get_or_init(|| Energy::find(setup));
                WideCounters::of_system(&setup.plan, &setup.machine, &energy.counters)
            }
        };
        let function: &str = match extent {
            Extent::Process => "process_scope",
            Extent::System => "system_scope",
        };
        for problem in &counters.problems {
            state.warn(problem.describe(function));
        }
        state.has_fallen_back |= counters.has_fallen_back();
        let start_tick: u64 = setup.clock.now();
        state.open.push(OpenScope {
            extent,
            name,
            counters,
            start_tick,
            guards,
            calls: 1,
            items: None,
        });
        token
    }

    pub(crate) fn close_wide(&self, token: Token) {
        let mut state = self.wide.state.lock();
        let Some(index) = state
            .open
            .iter()
            .position(|scope| scope.guards.contains(&token))
        else {
            return;
        };
        state.open[index].guards.retain(|guard| *guard != token);
        if !state.open[index].guards.is_empty() {
            return;
        }
        let scope: OpenScope = state.open.swap_remove(index);
        let rows: Vec<Row> = scope.rows(self.setup, self.wide.event_count(self.setup));
        scope
            .hotplug_warning(self.setup)
            .into_iter()
            .for_each(|warning| state.warn(warning));
        self.note_topology();
        for row in state.without_too_many_threads(rows, &scope.name) {
            let key = (row.scope, Arc::clone(&scope.name), row.place.clone());
            state
                .closed
                .entry(key)
                .and_modify(|sum| sum.add(&row))
                .or_insert(row);
        }
    }

    pub(crate) fn add_wide_items(&self, token: Token, items: u64) {
        let mut state = self.wide.state.lock();
        if let Some(scope) = state
            .open
            .iter_mut()
            .find(|scope| scope.guards.contains(&token))
        {
            scope.items = Some(scope.items.unwrap_or(0).saturating_add(items));
        }
    }
}

impl WideScopes {
    fn event_count(&self, setup: &Setup) -> usize {
        setup.plan.events.len() + self.energy.get().map_or(0, |energy| energy.events.len())
    }

    /// The rows so far, the events that follow the plan's, and the warnings.
    pub(super) fn collect(&self, setup: &Setup) -> (Vec<Row>, Vec<EventInfo>, Vec<String>) {
        let state = self.state.lock();
        let mut rows = state.closed.clone();
        for row in state
            .open
            .iter()
            .flat_map(|scope| scope.rows(setup, self.event_count(setup)))
        {
            let key = (row.scope, Arc::from(row.name()), row.place.clone());
            rows.entry(key)
                .and_modify(|sum| sum.add(&row))
                .or_insert(row);
        }
        let events = self.energy.get().map(|energy| energy.events.clone());
        (
            rows.into_values().collect(),
            events.unwrap_or_default(),
            state.warnings.clone(),
        )
    }

    /// Notes in a profile that has these scopes' rows what they could not count as planned.
    pub(super) fn qualify(&self, setup: &Setup, profile: &mut Profile) {
        if self.state.lock().has_fallen_back {
            setup.plan.note_usage_fallback(&mut profile.events);
        }
        profile.discard_still_energy();
    }

    pub(super) fn reset(&self, setup: &Setup) {
        let mut state = self.state.lock();
        state.closed.clear();
        state.has_fallen_back = state.open.iter().any(|it| it.counters.has_fallen_back());
        for scope in &mut state.open {
            scope.counters.restart();
            (scope.start_tick, scope.calls, scope.items) =
                (setup.clock.now(), scope.guards.len() as u64, None);
        }
    }
}

impl State {
    /// Past the limit, one scope's threads that have no row yet share one.
    fn without_too_many_threads(&self, rows: Vec<Row>, name: &Arc<str>) -> Vec<Row> {
        let has_room = |row: &Row| {
            self.closed.len() < MAX_ENDED_THREADS
                || !matches!(row.place, Place::Thread { .. })
                || (self.closed).contains_key(&(row.scope, Arc::clone(name), row.place.clone()))
        };
        let (mut kept, others): (Vec<Row>, Vec<Row>) = rows.into_iter().partition(has_room);
        let shared: Option<Row> = others.into_iter().reduce(|mut sum, row| {
            sum.add_simultaneous(&row);
            sum
        });
        kept.extend(shared.map(|row| Row {
            place: ended_threads(),
            ..row
        }));
        kept
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

impl OpenScope {
    fn elapsed_ns(&self, setup: &Setup) -> u64 {
        setup
            .clock
            .to_ns(setup.clock.now().saturating_sub(self.start_tick))
    }

    fn rows(&self, setup: &Setup, event_count: usize) -> Vec<Row> {
        let elapsed_ns: u64 = self.elapsed_ns(setup);
        let mut places: BTreeMap<Place, Vec<Option<Tally>>> = self.counters.read(event_count);
        let nowhere: Place = if setup.aggregate == Aggregate::Global {
            Place::Global
        } else {
            Place::Unplaced
        };
        if places.is_empty() {
            places.insert(nowhere.clone(), vec![None; event_count]);
        }
        let (scope, is_counted): (Scope, Vec<bool>) = match self.extent {
            // What one group lacks and another has was counted in that other.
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
            let mut row = Row::empty(vec![Arc::clone(&self.name)], scope, place, 0);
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

    fn hotplug_warning(&self, setup: &Setup) -> Option<String> {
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

impl Energy {
    fn find(setup: &Setup) -> Energy {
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
