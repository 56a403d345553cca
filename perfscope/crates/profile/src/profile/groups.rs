//! What only all the groups of a call path together can tell about it.

use super::{Aggregate, Profile, Row, Scope};

impl Profile {
    pub(super) fn reconcile_groups(&mut self) {
        let mut rows: Vec<&mut Row> = (self.rows.iter_mut())
            .filter(|row| row.scope == Scope::Thread)
            .collect();
        // Those of one group are in this order already.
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
    for row in rows.iter_mut() {
        row.is_async = is_async;
        row.polls = row.polls.filter(|_| is_async);
        row.cancelled_calls = row.cancelled_calls.filter(|_| knows_cancellations);
    }
}
