//! Makes the rows of one call path agree across threads or CPUs on what one alone cannot know, such
//! as whether the region is a future.

use super::{Aggregate, Profile, Row, Scope};

impl Profile {
    pub(super) fn reconcile_groups(&mut self) {
        let mut rows: Vec<&mut Row> = (self.rows.iter_mut())
            .filter(|row| row.scope == Scope::Thread)
            .collect();
        // A global profile's rows are sorted by path already.
        if self.aggregate != Aggregate::Global {
            rows.sort_by(|a, b| a.path.cmp(&b.path));
        }
        rows.chunk_by_mut(|a, b| a.path == b.path)
            .for_each(reconcile);
    }
}

/// `rows` are all those of one path.
fn reconcile(rows: &mut [&mut Row]) {
    // A span is known to be a future's only where it was entered for the second time.
    let is_async: bool = rows.iter().any(|row| row.is_async);
    let knows_cancellations: bool = rows.iter().all(|row| row.cancelled_calls.is_some());
    let is_split: bool = rows.len() > 1 && (is_async || rows.iter().any(|row| row.is_split));
    if is_async && is_split {
        count_calls_where_they_ended(rows);
    }
    for row in rows.iter_mut() {
        (row.is_async, row.is_split) = (is_async, is_split);
        row.polls = row.polls.filter(|_| is_async);
        row.cancelled_calls = row.cancelled_calls.filter(|_| knows_cancellations);
    }
}

/// An earlier release counted a future's call where it began, and its time where it ended. Unless some
/// calls were recursive, the times tell how many ended in each group.
fn count_calls_where_they_ended(rows: &mut [&mut Row]) {
    let own_calls = |row: &Row| row.ended_outermost_calls().saturating_add(row.open);
    let sum = |part: fn(&Row) -> u64| rows.iter().map(|row| u128::from(part(row))).sum::<u128>();
    if sum(own_calls) == sum(|row| row.calls) {
        rows.iter_mut().for_each(|row| row.calls = own_calls(row));
    }
}
