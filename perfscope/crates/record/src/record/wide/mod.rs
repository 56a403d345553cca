//! Process and system scopes. They are rare and slow, so one lock serves them all.

mod energy;
mod scope;
mod whole_program;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use energy::Energy;
use perfscope_profile::profile::{EventInfo, Place, Profile, Row, Scope};
use scope::OpenScope;
pub use whole_program::WholeProgram;

use super::lock::Lock;
use super::recording::{Recording, Setup};
use super::registry::{MAX_ENDED_THREADS, ended_threads};
use super::stack::Token;
use crate::counters::{Extent, WideCounters};

const ROWS_ARE_MISSING: &str = "the rows of process and system scopes are missing: a thread was \
    stopped for good inside perfscope, as by a signal whose handler exits";

/// Finished rows, by their kind, name and group.
type WideRows = BTreeMap<(Scope, Arc<str>, Place), Row>;

#[derive(Default)]
struct WideState {
    open: Vec<OpenScope>,
    closed: WideRows,
    warnings: Vec<String>,
}

#[derive(Default)]
pub(super) struct WideScopes {
    state: Lock<WideState>,
    energy: OnceLock<Energy>,
    /// Whether a process scope had to make do with `getrusage`.
    has_fallen_back: AtomicBool,
}

impl Recording {
    /// Gives [`Token::NONE`] if the caller has interrupted the work on another such scope.
    pub(crate) fn open_wide(&self, extent: Extent, name: &str) -> Token {
        let name: &Arc<str> = &self.names.intern(name).text;
        let token = Token::new_wide();
        let open = |state: &mut WideState| {
            let is_same = |scope: &&mut OpenScope| scope.extent == extent && scope.name == *name;
            if let Some(scope) = state.open.iter_mut().find(is_same) {
                scope.guards.push(token);
                scope.calls += 1;
                return token;
            }
            // All this comes before the counters start, so that they do not count it.
            self.note_topology();
            let (guards, name): (Vec<Token>, Arc<str>) = (Vec::from([token]), Arc::clone(name));
            state.open.reserve(1);
            let counters: WideCounters = self.wide.start_counters(extent, self.setup, state);
            (state.open).push(OpenScope::new(extent, name, counters, guards, self.setup));
            token
        };
        self.wide.state.with(open).unwrap_or(Token::NONE)
    }

    pub(crate) fn close_wide(&self, token: Token) {
        self.wide.state.with(|state| {
            let Some(scope) = state.remove_guard(token) else {
                return;
            };
            let rows: Vec<Row> = scope.rows(self.setup, self.wide.event_count(self.setup));
            if let Some(warning) = scope.hotplug_warning(self.setup) {
                state.warn(warning);
            }
            self.note_topology();
            for row in state.without_too_many_threads(rows, &scope.name) {
                add_row(&mut state.closed, &scope.name, row);
            }
        });
    }

    pub(crate) fn add_wide_items(&self, token: Token, items: u64) {
        self.wide.state.with(|state| {
            let mut open = state.open.iter_mut();
            if let Some(scope) = open.find(|scope| scope.guards.contains(&token)) {
                scope.items = Some(scope.items.unwrap_or(0).saturating_add(items));
            }
        });
    }
}

impl WideScopes {
    fn start_counters(
        &self,
        extent: Extent,
        setup: &'static Setup,
        state: &mut WideState,
    ) -> WideCounters {
        let Setup { plan, machine, .. } = setup;
        let (function, counters): (&str, WideCounters) = match extent {
            Extent::Process => (
                "process_scope",
                WideCounters::of_process(plan, machine, setup.aggregate),
            ),
            Extent::System => {
                let energy: &Energy = self.energy.get_or_init(|| Energy::find(setup));
                (
                    "system_scope",
                    WideCounters::of_system(plan, machine, &energy.counters),
                )
            }
        };
        for problem in &counters.problems {
            state.warn(problem.describe(function));
        }
        (self.has_fallen_back).fetch_or(counters.has_fallen_back(), Relaxed);
        counters
    }

    fn event_count(&self, setup: &Setup) -> usize {
        setup.plan.events.len() + self.energy.get().map_or(0, |energy| energy.events.len())
    }

    /// The rows so far, the events that follow the plan's, and the warnings.
    pub(super) fn collect(&self, setup: &Setup) -> (Vec<Row>, Vec<EventInfo>, Vec<String>) {
        let collect = |state: &mut WideState| {
            let mut rows: WideRows = state.closed.clone();
            for scope in &state.open {
                for row in scope.rows(setup, self.event_count(setup)) {
                    add_row(&mut rows, &scope.name, row);
                }
            }
            let events = self.energy.get().map(|energy| energy.events.clone());
            (
                rows.into_values().collect(),
                events.unwrap_or_default(),
                state.warnings.clone(),
            )
        };
        let missing = || {
            (
                Vec::new(),
                Vec::new(),
                Vec::from([ROWS_ARE_MISSING.to_owned()]),
            )
        };
        self.state.with(collect).unwrap_or_else(missing)
    }

    /// Notes in a profile that has these scopes' rows what they could not count as planned.
    pub(super) fn qualify(&self, setup: &Setup, profile: &mut Profile) {
        if self.has_fallen_back.load(Relaxed) {
            setup.plan.note_usage_fallback(&mut profile.events);
        }
        profile.discard_still_energy();
    }

    pub(super) fn reset(&self, setup: &Setup) {
        self.state.with(|state| {
            state.closed = WideRows::new();
            let has_fallen_back: bool = state.open.iter().any(|it| it.counters.has_fallen_back());
            self.has_fallen_back.store(has_fallen_back, Relaxed);
            state.open.iter_mut().for_each(|scope| scope.restart(setup));
        });
    }
}

fn add_row(rows: &mut WideRows, name: &Arc<str>, row: Row) {
    rows.entry((row.scope, Arc::clone(name), row.place.clone()))
        .and_modify(|sum| sum.add(&row))
        .or_insert(row);
}

impl WideState {
    /// Gives the guard's scope, if no other guard keeps it open.
    fn remove_guard(&mut self, token: Token) -> Option<OpenScope> {
        let index: usize = (self.open.iter()).position(|scope| scope.guards.contains(&token))?;
        self.open[index].guards.retain(|guard| *guard != token);
        (self.open[index].guards.is_empty()).then(|| self.open.swap_remove(index))
    }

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
