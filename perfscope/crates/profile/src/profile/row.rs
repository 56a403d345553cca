//! What was recorded for one call path in one group.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Estimated, Histogram, Place, Polls, SlowCall, Tally};

/// The name of the one row, of a process scope, that `perfscope run` gives a program with no marks.
pub const WHOLE_PROGRAM: &str = "(whole program)";

/// Whose work a row counts.
///
/// ```
/// drop(perfscope::process_scope("solve"));
/// let profile = perfscope::snapshot();
/// assert_eq!(profile.row(&["solve"]).unwrap().scope(), perfscope::Scope::Process);
/// ```
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Scope {
    /// The threads that were inside the region.
    #[default]
    Thread,
    /// Every thread of the process, while the region was open.
    Process,
    /// Every CPU, while the region was open.
    System,
}

impl Scope {
    #[doc(hidden)]
    pub fn name(self) -> &'static str {
        match self {
            Scope::Thread => "thread",
            Scope::Process => "process",
            Scope::System => "system",
        }
    }
}

/// A figure with and without the regions nested in its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split<T> {
    pub total: T,
    #[serde(rename = "self")]
    pub own: T,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// Region names from the root down.
    pub path: Vec<Arc<str>>,
    pub scope: Scope,
    pub place: Place,
    pub calls: u64,
    /// Calls that had not ended, which make the row's figures lower bounds.
    pub open: u64,
    /// Futures that were dropped before they were ready. `None` if that is not known, as of spans.
    pub cancelled_calls: Option<u64>,
    pub items: Option<u64>,
    pub wall_ns: Split<u64>,
    pub call_time: Histogram,
    /// Outermost calls that ended and are not in `call_time`, such as those that read no clock.
    pub untimed_calls: u64,
    /// Parallel to the profile's events. `None` is "not counted", never zero.
    pub counts: Vec<Option<Split<Tally>>>,
    /// `call_time` runs from first poll to completion or drop, while `wall_ns` covers only the polls.
    pub is_async: bool,
    /// Calls of this path worked in several groups, so this row's figures are not just those of the
    /// calls that it counts.
    pub is_split: bool,
    pub polls: Option<Polls>,
    /// After `regroup`, the slowest first.
    pub slowest: Vec<SlowCall>,
    pub estimated: Estimated,
    /// The part of its self time that went on measuring the regions nested in it. `regroup` sets it.
    pub nested_edges_ns: u64,
    /// Only in profiles that an earlier release saved: its budget stopped measuring the row, which then
    /// has no times and no counts.
    pub is_stopped: bool,
    /// Its profile is simulated, so it has no times.
    pub is_simulated: bool,
}

impl Row {
    /// A row in which nothing has happened and no event is counted. Adding to it gives the other.
    pub fn empty(path: Vec<Arc<str>>, scope: Scope, place: Place, event_count: usize) -> Row {
        Row {
            path,
            scope,
            place,
            calls: 0,
            open: 0,
            cancelled_calls: Some(0),
            items: None,
            wall_ns: Split::default(),
            call_time: Histogram::default(),
            untimed_calls: 0,
            counts: vec![None; event_count],
            is_async: false,
            is_split: false,
            polls: None,
            slowest: Vec::new(),
            estimated: Estimated::default(),
            nested_edges_ns: 0,
            is_stopped: false,
            is_simulated: false,
        }
    }

    /// The innermost region's name.
    pub fn name(&self) -> &str {
        self.path.last().map_or("", |name| name)
    }

    /// Its wall time, unless that is the simulator's, or a budget stopped measuring it.
    pub fn wall(&self) -> Option<Split<u64>> {
        (!self.is_stopped && !self.is_simulated).then_some(self.wall_ns)
    }

    /// The calls that its totals are shared between.
    ///
    /// A recursive call is left out, since its work is part of the outermost call's. Overlapping
    /// calls of a process or system scope all count, since they may well be separate work.
    pub fn outermost_calls(&self) -> u64 {
        match self.ended_outermost_calls() {
            ended @ 1.. if self.scope == Scope::Thread && !self.is_stopped => {
                ended.saturating_add(self.open).min(self.calls)
            }
            _ => self.calls,
        }
    }

    pub(super) fn ended_outermost_calls(&self) -> u64 {
        self.call_time.calls().saturating_add(self.untimed_calls)
    }

    /// Whether some of its calls were made inside others, and so have no call time of their own.
    pub fn is_recursive(&self) -> bool {
        self.outermost_calls() < self.calls
    }

    /// Its `cancelled_calls`, if it is a future's.
    pub fn cancelled_futures(&self) -> Option<u64> {
        self.cancelled_calls.filter(|_| self.is_async)
    }

    pub fn count(&self, event: usize) -> Option<&Split<Tally>> {
        self.counts.get(event)?.as_ref()
    }

    /// The reported total of the profile's `event`th event.
    pub fn total(&self, event: usize) -> Option<u64> {
        self.count(event)?.total.value()
    }

    /// The reported self count of the profile's `event`th event.
    pub fn own(&self, event: usize) -> Option<u64> {
        self.total(event).and(self.count(event)?.own.value())
    }

    /// Adds further calls of the same path.
    ///
    /// An event that either side did not count is not counted in the sum, since a part would pass
    /// for the whole.
    pub fn add(&mut self, other: &Row) {
        if self.has_no_figures() {
            self.counts.clone_from(&other.counts);
        } else if !other.has_no_figures() {
            for (event, count) in self.counts.iter_mut().enumerate() {
                *count = count
                    .zip(other.count(event))
                    .map(|(ours, theirs)| sum(ours, theirs));
            }
        }
        // A future's row in a profile of the first release does not have its polls.
        let lacks_polls = |row: &Row| row.is_async && row.polls.is_none() && row.wall_ns.total > 0;
        match (lacks_polls(self) || lacks_polls(other), &other.polls) {
            (true, _) => self.polls = None,
            (false, Some(polls)) => self.polls.get_or_insert_default().add(polls),
            (false, None) => {}
        }
        self.calls = self.calls.saturating_add(other.calls);
        self.open = self.open.saturating_add(other.open);
        self.cancelled_calls = (self.cancelled_calls.zip(other.cancelled_calls))
            .map(|(ours, theirs)| ours.saturating_add(theirs));
        if let Some(items) = other.items {
            self.items = Some(self.items.unwrap_or(0).saturating_add(items));
        }
        self.wall_ns.total = self.wall_ns.total.saturating_add(other.wall_ns.total);
        self.wall_ns.own = self.wall_ns.own.saturating_add(other.wall_ns.own);
        self.call_time.merge(&other.call_time);
        self.untimed_calls = self.untimed_calls.saturating_add(other.untimed_calls);
        self.slowest.extend_from_slice(&other.slowest);
        self.estimated.add(&other.estimated);
        self.nested_edges_ns = self.nested_edges_ns.saturating_add(other.nested_edges_ns);
        self.is_async |= other.is_async;
        self.is_split |= other.is_split;
        self.is_stopped |= other.is_stopped;
    }

    /// Adds another group's view of the same process or system scope. Both saw the same calls go
    /// by, so only the counts add up.
    pub fn add_simultaneous(&mut self, other: &Row) {
        // An uncore event is opened on only one CPU of each socket, so the sum is whole although
        // the other CPUs have no count.
        let gaps_are_complete = self.scope == Scope::System;
        for (event, count) in self.counts.iter_mut().enumerate() {
            *count = match (*count, other.count(event)) {
                (Some(ours), Some(theirs)) => Some(sum(ours, theirs)),
                (ours, theirs) => ours.or(theirs.copied()).filter(|_| gaps_are_complete),
            };
        }
        // A CPU that came online late, or a thread that ended early, saw fewer of the calls.
        if (other.wall_ns.total, other.calls) > (self.wall_ns.total, self.calls) {
            self.copy_calls(other);
        }
    }

    /// Takes over everything that was recorded in `other` but its counts.
    pub(super) fn copy_calls(&mut self, other: &Row) {
        (self.calls, self.open, self.items) = (other.calls, other.open, other.items);
        (self.wall_ns, self.estimated) = (other.wall_ns, other.estimated);
        self.call_time.clone_from(&other.call_time);
    }

    /// The recorder folds recursion into one row, but a profile from elsewhere may nest a name in
    /// itself.
    pub(crate) fn is_nested_in_itself(&self) -> bool {
        (self.path.split_last()).is_some_and(|(name, callers)| callers.contains(name))
    }

    /// Leaves its self figures, for a sum in which a caller's totals include its own already.
    pub(crate) fn forget_totals(&mut self) {
        (self.wall_ns.total, self.estimated.wall_error_ns.total) = (0, 0);
        (self.call_time, self.untimed_calls) = Default::default();
        for count in self.counts.iter_mut().flatten() {
            count.total = Tally::default();
        }
    }

    /// What identifies a row within a profile, in the order in which rows are kept.
    pub fn key(&self) -> (Scope, &Place, &[Arc<str>]) {
        (self.scope, &self.place, &self.path)
    }

    /// Whether nothing has happened in it, or its work is counted in its caller's row.
    pub(super) fn has_no_figures(&self) -> bool {
        (self.is_stopped || (self.calls, self.open) == (0, 0))
            && self.wall_ns.total == 0
            && self.counts.iter().all(Option::is_none)
    }
}

fn sum(mut ours: Split<Tally>, theirs: &Split<Tally>) -> Split<Tally> {
    ours.total.add(&theirs.total);
    ours.own.add(&theirs.own);
    ours
}
