//! The totals of each run of a repeated program, which show how much its figures vary.

use std::sync::Arc;

use perfscope_events::event::position_of_key;
use serde::{Deserialize, Serialize};

use super::{Profile, Row, Scope};

/// One run, with its threads and CPUs added up, since those differ from run to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(expecting = "a run")]
pub struct Run {
    /// Since 1970. It shows whether the runs of two profiles took turns.
    pub started_us: u64,
    /// The keys of each row's counts.
    pub events: Vec<String>,
    /// Sorted by [`RunRow::key`].
    pub rows: Vec<RunRow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunRow {
    pub path: Vec<Arc<str>>,
    #[serde(default)]
    pub scope: Scope,
    pub calls: u64,
    #[serde(default)]
    pub recursive_calls: u64,
    pub wall_ns: Option<u64>,
    pub counts: Vec<Option<u64>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub items: Option<u64>,
    /// The mean call time, and then each of [`PERCENTILES`]. Empty if no call was timed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub call_ns: Vec<u64>,
}

/// The call times that a run keeps, and that can have budgets. More may be added at the end.
pub const PERCENTILES: [(&str, f64); 7] = [
    ("p50", 0.5),
    ("p75", 0.75),
    ("p90", 0.9),
    ("p95", 0.95),
    ("p99", 0.99),
    ("p99.9", 0.999),
    ("max", 1.0),
];

impl RunRow {
    pub fn key(&self) -> (Scope, &[Arc<str>]) {
        (self.scope, &self.path)
    }
}

/// One of the totals that a run keeps.
#[derive(Clone, Copy)]
pub enum Figure<'a> {
    Calls,
    Wall,
    Event(&'a str),
}

impl Run {
    /// This run's part of the region that `row` is of, if it entered that.
    pub fn row(&self, row: &Row) -> Option<&RunRow> {
        let found = (self.rows).binary_search_by(|it| it.key().cmp(&(row.scope, &row.path)));
        self.rows.get(found.ok()?)
    }

    /// 0 if this run did not enter the region, and `None` if it did not count the figure.
    pub fn total(&self, row: &Row, figure: Figure) -> Option<u64> {
        let Some(row) = self.row(row) else {
            return Some(0);
        };
        match figure {
            Figure::Calls => Some(row.calls),
            Figure::Wall => row.wall_ns,
            Figure::Event(key) => {
                let event: usize = position_of_key(self.events.iter().map(String::as_str), key)?;
                *row.counts.get(event)?
            }
        }
    }
}

/// How a region's total varies from run to run.
#[derive(Clone, Copy)]
pub struct Spread {
    pub mean: f64,
    /// The standard deviation of one run.
    pub deviation: f64,
}

impl Spread {
    /// `None` for fewer than two values.
    pub fn of(values: &[f64]) -> Option<Spread> {
        let [first, _, ..] = values else {
            return None;
        };
        // Summing from the first value gives equal values a deviation of exactly 0.
        let count: f64 = values.len() as f64;
        let mean: f64 = first + values.iter().map(|value| value - first).sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Some(Spread {
            mean,
            deviation: (squares / (count - 1.0)).sqrt(),
        })
    }

    /// The deviation as a percentage of the mean.
    pub fn percent(self) -> f64 {
        match self.deviation {
            0.0 => 0.0,
            deviation => deviation / self.mean * 100.0,
        }
    }
}

impl Profile {
    /// Of the row's region over all groups. `None` unless several runs all counted the figure.
    #[doc(hidden)]
    pub fn spread(&self, row: &Row, figure: Figure) -> Option<Spread> {
        let totals = (self.runs.iter()).map(|run| Some(run.total(row, figure)? as f64));
        Spread::of(&totals.collect::<Option<Vec<f64>>>()?)
    }

    /// Takes over the parts' runs, if they are further runs of one command and so vary by chance alone.
    pub(super) fn join_runs(&mut self, parts: &mut [Profile]) {
        if (parts.iter())
            .all(|part| !part.runs.is_empty() && part.host.has_same_command(&self.host))
        {
            (parts.iter_mut()).for_each(|part| self.runs.append(&mut part.runs));
        } else if parts.iter().any(|part| !part.runs.is_empty()) {
            self.warn(
                "the spread between runs is not kept: the merged profiles are not all from \
                 `perfscope run --repeat` of one command"
                    .to_owned(),
            );
        }
    }
}
