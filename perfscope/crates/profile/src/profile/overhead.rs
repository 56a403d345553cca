//! What measuring cost, and how much of a profile it is.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{CPU_TIME, Profile, Row, Scope};

/// Past this share, measuring changes the figures too much for them to be read without a warning.
const DISTORTING_SHARE: f64 = 0.1;

/// A handful of short calls can be nearly all overhead, and still slow nothing down.
const NEGLIGIBLE_NS: f64 = 100_000.0;

/// What measuring cost on the machine that recorded the profile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overhead {
    /// The whole cost of one empty region.
    pub region_ns: f64,
    /// The part of that which the region itself measures.
    pub inside_ns: f64,
    pub read_path: String,
    /// Where only a system call can tell what happened in an interval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system_call: Option<SystemCall>,
    /// If there was a budget.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<BudgetUse>,
}

/// A stretch of over `after_ns` between two edges ends with a system call of `cost_ns`, which no row includes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SystemCall {
    pub after_ns: f64,
    pub cost_ns: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BudgetUse {
    /// Of a thread's time, from 0 to 1.
    pub share: f64,
    /// What a call costs if only the clock is read at its edges, and if nothing is.
    #[serde(default)]
    pub clock_only_ns: f64,
    // Earlier releases refuse a budget without this name.
    #[serde(default, rename = "stopped_ns", alias = "clockless_ns")]
    pub clockless_ns: f64,
    /// The step of the coarse clock, by which clockless calls are timed.
    #[serde(default)]
    pub jiffy_ns: f64,
}

/// Measuring took so much of the time that the reader has to be told first.
pub(crate) struct Distortion<'a> {
    /// Of the CPU time, from 0 to 1.
    pub share: f64,
    /// The region that is called most.
    pub(crate) busiest: &'a str,
}

impl Row {
    /// How often a thread entered and left it: a future's polls, or else its calls.
    pub(super) fn visits(&self) -> u64 {
        self.polls.map_or(self.calls, |polls| polls.count)
    }

    /// The visits at whose edges nothing was read.
    fn clockless_visits(&self) -> u64 {
        match self.is_stopped {
            true => self.calls,
            false => self.estimated.clockless,
        }
    }

    /// The visits that were measured in full.
    fn full_visits(&self) -> u64 {
        (self.visits().saturating_sub(self.estimated.clock_only))
            .saturating_sub(self.clockless_visits())
    }

    /// Whether most of its self time went on measuring the regions nested in it.
    pub(crate) fn is_mostly_overhead(&self) -> bool {
        self.nested_edges_ns as f64 >= NEGLIGIBLE_NS && self.nested_edges_ns > self.wall_ns.own / 2
    }
}

impl Overhead {
    /// What the row's edges cost, each visit at its own price, without system calls.
    fn edges_ns(&self, row: &Row) -> f64 {
        let clock_only_ns: f64 = self.budget.map_or(0.0, |it| it.clock_only_ns);
        row.full_visits() as f64 * self.region_ns
            + row.estimated.clock_only as f64 * clock_only_ns
            + self.clockless_edges_ns(row)
    }

    fn clockless_edges_ns(&self, row: &Row) -> f64 {
        row.clockless_visits() as f64 * self.budget.map_or(0.0, |it| it.clockless_ns)
    }

    /// The part of [`Overhead::edges_ns`] that is in the row's own time. Cheaper visits are assumed
    /// to divide between the row and its caller as a full one does.
    fn inner_edges_ns(&self, row: &Row) -> f64 {
        match self.region_ns > 0.0 {
            true => self.edges_ns(row) * (self.inside_ns / self.region_ns).min(1.0),
            false => 0.0,
        }
    }

    /// The rest, which is in its caller's self time.
    fn outer_edges_ns(&self, row: &Row) -> f64 {
        self.edges_ns(row) - self.inner_edges_ns(row)
    }

    /// What the system calls cost that end the stretches of a row's self time. Each of its own
    /// visits ends one, and so does each visit of a nested region.
    fn system_calls_ns(&self, row: &Row, own_ns: f64, nested_visits: u64) -> f64 {
        let Some(SystemCall { after_ns, cost_ns }) = self.system_call else {
            return 0.0;
        };
        let is_long = |stretches: u64| own_ns > stretches as f64 * after_ns;
        let paying: u64 = match row.visits() {
            visits if is_long(visits.saturating_add(nested_visits)) => {
                row.full_visits().saturating_add(nested_visits)
            }
            visits if is_long(visits) => row.full_visits(),
            _ => 0,
        };
        paying as f64 * cost_ns
    }
}

impl Profile {
    /// What measuring cost, if the profile has times to hold that against.
    fn timed_overhead(&self) -> Option<&Overhead> {
        self.overhead.as_ref().filter(|_| !self.is_simulated())
    }

    /// For each row, the sum of `figure` over the rows directly below it. They must be in order.
    fn sums_of_children(&self, figure: impl Fn(&Row) -> f64) -> Vec<f64> {
        let mut sums: Vec<f64> = vec![0.0; self.rows.len()];
        let is_child =
            |row: &&Row| row.scope == Scope::Thread && row.path.len() > 1 && !self.is_flat;
        for row in self.rows.iter().filter(is_child) {
            let key = (row.scope, &row.place, &row.path[..row.path.len() - 1]);
            if let Ok(parent) = self.rows.binary_search_by(|it| it.key().cmp(&key)) {
                sums[parent] += figure(row);
            }
        }
        sums
    }

    /// Sets each row's `nested_edges_ns`. A flat view has no children to sum, and keeps the values
    /// from its call tree.
    pub(super) fn note_nested_edges(&mut self) {
        let Some(overhead) = self.timed_overhead().filter(|_| !self.is_flat) else {
            return;
        };
        let sums: Vec<f64> = self.sums_of_children(|row| overhead.outer_edges_ns(row));
        for (row, edges_ns) in self.rows.iter_mut().zip(sums) {
            row.nested_edges_ns = (edges_ns as u64).min(row.wall_ns.own);
        }
    }

    /// What ranks a row by self: its self weight, less the cost of measuring if that is most of it.
    pub(crate) fn own_work(&self, row: &Row) -> Option<u64> {
        let overhead_ns: u64 = if row.is_mostly_overhead() {
            row.nested_edges_ns
        } else {
            0
        };
        Some(self.weight(row)?.own.saturating_sub(overhead_ns))
    }

    /// Whether the row's calls are so short that the library's own time, which is not subtracted,
    /// is more than a tenth of what was measured.
    pub(crate) fn is_too_short(&self, row: &Row) -> bool {
        let (Some(overhead), Some(wall_ns)) = (&self.overhead, row.wall()) else {
            return false;
        };
        let most_ns: u64 = wall_ns
            .total
            .saturating_add(row.estimated.wall_error_ns.total);
        row.scope == Scope::Thread
            && row.open == 0
            && overhead.inner_edges_ns(row) > DISTORTING_SHARE * most_ns as f64
    }

    /// A budget limits all but the cost of clockless calls, so under one only that can distort.
    pub(crate) fn distortion(&self) -> Option<Distortion<'_>> {
        let overhead: &Overhead = self.timed_overhead()?;
        let clock: Option<usize> = self.event_index(CPU_TIME);
        // The callers in a flat view repeat the calls of the row above them.
        let is_counted =
            |row: &Row| row.scope == Scope::Thread && (!self.is_flat || row.path.len() == 1);
        let nested_visits: Vec<f64> = self.sums_of_children(|row| row.full_visits() as f64);
        let (mut measuring_ns, mut clockless_ns, mut in_regions_ns) = (0.0, 0.0, 0.0);
        let mut visits: BTreeMap<&str, u64> = BTreeMap::new();
        for (row, nested_visits) in self
            .rows
            .iter()
            .zip(nested_visits)
            .filter(|it| is_counted(it.0))
        {
            let own_ns: f64 = (clock.and_then(|it| row.own(it))).unwrap_or(row.wall_ns.own) as f64;
            let system_calls_ns: f64 = overhead.system_calls_ns(row, own_ns, nested_visits as u64);
            measuring_ns += overhead.edges_ns(row) + system_calls_ns;
            clockless_ns += overhead.clockless_edges_ns(row);
            in_regions_ns += own_ns + system_calls_ns;
            if row.path.len() == 1 && !self.is_flat {
                // The outer cost of edges is in the caller's self time, and a root has no caller.
                in_regions_ns += overhead.outer_edges_ns(row);
            }
            let sum: &mut u64 = visits.entry(row.name()).or_default();
            *sum = sum.saturating_add(row.visits());
        }
        let cpu_ns: f64 = self
            .process_cpu
            .map_or(in_regions_ns, |it| it.total_ns as f64);
        let unlimited_ns: f64 = overhead.budget.map_or(measuring_ns, |_| clockless_ns);
        if unlimited_ns < NEGLIGIBLE_NS || unlimited_ns <= DISTORTING_SHARE * cpu_ns {
            return None;
        }
        Some(Distortion {
            share: (measuring_ns / cpu_ns).min(0.99),
            busiest: visits.into_iter().max_by_key(|&(_, visits)| visits)?.0,
        })
    }
}
