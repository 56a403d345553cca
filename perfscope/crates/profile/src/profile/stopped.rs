//! Rows that a budget stopped measuring.
//!
//! Such a row has times and counts for only some of its calls, and a part must not pass for the
//! whole. So it keeps its calls alone, and all its own work goes to its caller, as if the region had
//! never been marked.

use super::{Histogram, Profile, Row, Split};

impl Profile {
    /// The rows must be in order.
    pub(super) fn hand_stopped_work_to_callers(&mut self) {
        for position in 0..self.rows.len() {
            let (earlier, later) = self.rows.split_at_mut(position);
            let row: &mut Row = &mut later[0];
            if !row.is_stopped {
                continue;
            }
            (row.items, row.polls, row.slowest) = (None, None, Vec::new());
            let measured_caller = |depth: usize| {
                let key = (row.scope, &row.place, &row.path[..depth]);
                let at: usize = earlier.binary_search_by(|it| it.key().cmp(&key)).ok()?;
                (!earlier[at].is_stopped).then_some(at)
            };
            if let Some(at) = (1..row.path.len()).rev().find_map(measured_caller) {
                add_own_work(&mut earlier[at], row);
            }
            (row.wall_ns, row.call_time) = (Split::default(), Histogram::default());
            row.counts.fill(None);
        }
    }

    /// Stops the rows that are stopped in a `later` snapshot, so that the two can be subtracted.
    pub(super) fn stopped_as_in(&self, later: &Profile) -> Profile {
        let mut profile: Profile = self.clone();
        for stopped in later.rows.iter().filter(|row| row.is_stopped) {
            if let Some(at) = super::since::position_of(stopped, &profile.rows) {
                profile.rows[at].is_stopped = true;
            }
        }
        profile.hand_stopped_work_to_callers();
        profile
    }
}

fn add_own_work(caller: &mut Row, callee: &Row) {
    // Time on another thread is no part of the caller's total.
    let own_ns: u64 = caller.wall_ns.own.saturating_add(callee.wall_ns.own);
    caller.wall_ns.own = own_ns.min(caller.wall_ns.total);
    for (ours, theirs) in caller.counts.iter_mut().zip(&callee.counts) {
        if let (Some(ours), Some(theirs)) = (ours, theirs) {
            ours.own.add(&theirs.own);
        }
    }
}
