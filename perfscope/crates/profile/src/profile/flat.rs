//! The flat view: each region over all its callers.

use std::sync::Arc;

use super::regroup::combine;
use super::{Profile, Row, Split, Tally};

/// Begins the name of a row that stands for one caller.
const CALLER_MARK: &str = "from ";

impl Profile {
    /// One row for each name in each group. `with_callers` puts below it a row for each caller,
    /// with the calls that came from there.
    #[doc(hidden)]
    pub fn flatten(&mut self, with_callers: bool) {
        if self.is_flat {
            return self.rows.retain(|row| with_callers || row.path.len() == 1);
        }
        let flat_paths = |path: &[Arc<str>]| -> Vec<Vec<Arc<str>>> {
            match path {
                [.., caller, name] if with_callers => vec![
                    vec![name.clone()],
                    vec![name.clone(), [CALLER_MARK, caller].concat().into()],
                ],
                [.., name] => vec![vec![name.clone()]],
                [] => Vec::new(),
            }
        };
        for row in std::mem::take(&mut self.rows) {
            let row: Row = without_recursion(row);
            for path in flat_paths(&row.path) {
                self.rows.push(Row {
                    path,
                    ..row.clone()
                });
            }
        }
        // The figures of some of a region's calls must not pass for those of all.
        combine(&mut self.rows, Row::add);
        self.hand_stopped_work_to_callers();
        self.trim_slowest();
        self.is_flat = true;
        // These are kept by path.
        (self.runs, self.samples) = (Vec::new(), None);
    }
}

/// The recorder folds recursion into one row, but a profile from elsewhere may not have. A row below
/// one of its own name is part of that one's totals already.
fn without_recursion(mut row: Row) -> Row {
    if (row.path.split_last()).is_some_and(|(name, callers)| callers.contains(name)) {
        row.wall_ns.total = 0;
        (row.call_time, row.untimed_calls) = Default::default();
        for Split { total, .. } in row.counts.iter_mut().flatten() {
            *total = Tally::default();
        }
    }
    row
}
