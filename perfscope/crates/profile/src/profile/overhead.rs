//! What measuring cost, and how much of a profile it is.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Profile, Row, Scope};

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

/// A call that lasts over `after_ns` ends with a system call of `cost_ns`, which no row includes.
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
    #[serde(default, alias = "stopped_ns")]
    pub clockless_ns: f64,
    /// The step of the coarse clock, by which clockless calls are timed.
    #[serde(default)]
    pub jiffy_ns: f64,
}

/// Measuring took so much of the time that the reader has to be told first.
pub(crate) struct Distortion<'a> {
    /// Of the time in all regions, from 0 to 1.
    pub share: f64,
    /// The region that is called most.
    pub(crate) busiest: &'a str,
}

impl Profile {
    /// Whether the row's calls are so short that the library's own time, which is not subtracted,
    /// is more than a tenth of what was measured.
    pub(crate) fn is_too_short(&self, row: &Row) -> bool {
        let inside_ns: f64 = self.overhead.as_ref().map_or(0.0, |it| it.inside_ns);
        row.scope == Scope::Thread
            && row.open == 0
            && !row.is_stopped
            && (row.wall_ns.total as f64) < 10.0 * inside_ns * row.calls as f64
    }

    /// `None` under a budget, where the user has chosen the share.
    pub(crate) fn distortion(&self) -> Option<Distortion<'_>> {
        let overhead: &Overhead = self.overhead.as_ref().filter(|it| it.budget.is_none())?;
        let is_measured = |row: &&Row| row.scope == Scope::Thread && !row.is_stopped;
        let (mut measuring_ns, mut whole_ns): (f64, f64) = (0.0, 0.0);
        for row in self.rows.iter().filter(is_measured) {
            let (calls, own_ns): (f64, f64) = (row.calls as f64, row.wall_ns.own as f64);
            let system_call = overhead.system_call;
            let system_call_ns: f64 = (system_call.filter(|it| own_ns > calls * it.after_ns))
                .map_or(0.0, |it| it.cost_ns);
            // The rest of a nested region's cost is in its caller's self time.
            let outside_ns: f64 = match row.path.len() {
                1 => overhead.region_ns - overhead.inside_ns,
                _ => 0.0,
            };
            measuring_ns += calls * (overhead.region_ns + system_call_ns);
            whole_ns += own_ns + calls * (outside_ns + system_call_ns);
        }
        if measuring_ns < NEGLIGIBLE_NS || measuring_ns <= DISTORTING_SHARE * whole_ns {
            return None;
        }
        let mut calls: BTreeMap<&str, u64> = BTreeMap::new();
        for row in self.rows.iter().filter(is_measured) {
            let sum: &mut u64 = calls.entry(row.name()).or_default();
            *sum = sum.saturating_add(row.calls);
        }
        Some(Distortion {
            share: (measuring_ns / whole_ns).min(0.99),
            busiest: calls.into_iter().max_by_key(|&(_, calls)| calls)?.0,
        })
    }
}
