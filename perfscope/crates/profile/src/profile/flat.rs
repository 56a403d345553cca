//! The flat view: each region over all its callers.

use std::sync::Arc;

use super::regroup::combine;
use super::{Profile, Row};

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
        for mut row in std::mem::take(&mut self.rows) {
            if row.is_nested_in_itself() {
                row.forget_totals();
            }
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
        self.heap.clear();
    }
}
