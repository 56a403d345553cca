//! Rows that the budget of an earlier release stopped measuring, as its saved profiles have them.
//!
//! Such a row has only its calls, and its work is in its caller's self figures. Its sum with a
//! measured row has figures for only some calls, and a part must not pass for the whole. So the sum
//! is stopped too, and the measured work goes to the caller.

use super::{Estimated, Histogram, Profile, Row, Split, error_of_sum};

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
            row.estimated = Estimated::default();
            row.counts.fill(None);
        }
    }
}

fn add_own_work(caller: &mut Row, callee: &Row) {
    // Time on another thread is no part of the caller's total.
    let own_ns: u64 = caller.wall_ns.own.saturating_add(callee.wall_ns.own);
    caller.wall_ns.own = own_ns.min(caller.wall_ns.total);
    let error: &mut u64 = &mut caller.estimated.wall_error_ns.own;
    *error = error_of_sum(*error, callee.estimated.wall_error_ns.own);
    for (ours, theirs) in caller.counts.iter_mut().zip(&callee.counts) {
        if let (Some(ours), Some(theirs)) = (ours, theirs) {
            ours.own.add(&theirs.own);
        }
    }
}
