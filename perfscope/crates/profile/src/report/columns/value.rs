//! A cell's value, and how far it can be trusted.

use std::cell::OnceCell;

use perfscope_events::metric::MetricValue;

use crate::profile::{Profile, Row, Split, Tally};
use crate::report::tree::lacks_wall_time;

pub(crate) enum Amount {
    Text(String),
    /// Apart from `Real`, since an `f64` would drop the last digits of a large count.
    Whole(u64),
    Real(f64),
    Parts([f64; 4]),
}

impl Amount {
    pub(crate) fn number(&self) -> Option<f64> {
        match *self {
            Amount::Whole(number) => Some(number as f64),
            Amount::Real(number) => Some(number),
            Amount::Text(_) | Amount::Parts(_) => None,
        }
    }
}

/// What a figure is made from, which decides whether it is an estimate.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Basis {
    /// Nothing that is ever estimated.
    Exact,
    Wall,
    /// The times of single calls and polls, or between them.
    Durations,
    /// Running, ready and blocked time.
    Waits,
    EventTotal,
    EventSelf,
    Metric,
}

/// A row, with what its cells share.
pub(crate) struct ReportRow<'a> {
    pub profile: &'a Profile,
    pub row: &'a Row,
    /// The self weight of the row's whole tree, including rows that are not shown.
    pub self_of_tree: Option<f64>,
    /// It is a sum that leaves out rows which were not measured.
    pub is_partial: bool,
    metrics: OnceCell<Vec<Option<MetricValue>>>,
    metric_errors: OnceCell<Vec<f64>>,
}

impl<'a> ReportRow<'a> {
    pub(crate) fn new(profile: &'a Profile, row: &'a Row) -> ReportRow<'a> {
        ReportRow {
            profile,
            row,
            self_of_tree: None,
            is_partial: false,
            metrics: OnceCell::new(),
            metric_errors: OnceCell::new(),
        }
    }

    pub(crate) fn all(
        profile: &'a Profile,
        rows: impl IntoIterator<Item = &'a Row>,
    ) -> Vec<ReportRow<'a>> {
        let rows = rows.into_iter();
        rows.map(|row| ReportRow::new(profile, row)).collect()
    }

    pub(crate) fn metric(&self, index: usize) -> Option<MetricValue> {
        let evaluate = || self.profile.metric_values(self.row);
        *self.metrics.get_or_init(evaluate).get(index)?
    }
}

/// What an entry in the list of columns makes a cell from.
pub(crate) struct CellInputs<'a> {
    pub profile: &'a Profile,
    pub row: &'a Row,
    /// Of the column's event or metric.
    pub name: &'a str,
    /// Of the same, in the profile. `None` for a column of the row itself.
    pub(super) index: Option<usize>,
    pub(super) shared: &'a ReportRow<'a>,
}

impl CellInputs<'_> {
    pub(super) fn count(&self) -> Option<&Split<Tally>> {
        self.row.count(self.index?)
    }

    pub(super) fn is_peak(&self) -> bool {
        self.count().is_some_and(|count| count.total.is_peak)
    }

    pub(super) fn total(&self) -> Option<u64> {
        self.row.total(self.index?)
    }

    pub(super) fn own(&self) -> Option<u64> {
        self.row.own(self.index?)
    }

    pub(super) fn metric(&self) -> Option<MetricValue> {
        self.shared.metric(self.index?)
    }

    pub(super) fn count_error(&self) -> Option<Split<u64>> {
        Some(self.row.count_error(self.index?))
    }

    pub(super) fn metric_error(&self) -> Option<f64> {
        let evaluate = || self.profile.metric_errors(self.row);
        self.metric()?;
        self.shared
            .metric_errors
            .get_or_init(evaluate)
            .get(self.index?)
            .copied()
    }

    pub(super) fn self_of_tree(&self) -> Option<f64> {
        self.shared.self_of_tree
    }
}

/// What must be said beside a figure.
#[derive(Clone, Copy)]
pub(crate) struct Certainty {
    /// Whatever the row holds, people must not be shown it as a measurement.
    pub is_missing: bool,
    pub is_bound: bool,
    pub is_estimate: bool,
    /// The value was no larger than its error, and their sum stands in its place.
    pub is_upper_bound: bool,
}

impl Certainty {
    /// The one place that decides this, for the cells of every format.
    pub(super) fn of(inputs: &CellInputs, basis: Basis, is_sum: bool, error: f64) -> Certainty {
        let CellInputs { profile, row, .. } = *inputs;
        let is_scaled = |event: usize| row.count(event).is_some_and(|it| it.total.is_inexact());
        // What an open call holds may yet fall as well as rise.
        let is_level: bool = matches!(basis, Basis::EventTotal | Basis::EventSelf)
            && (inputs.index.and_then(|event| profile.events.get(event)))
                .is_some_and(|event| event.is_level());
        Certainty {
            is_missing: (basis == Basis::Wall && lacks_wall_time(row)) || error.is_infinite(),
            is_upper_bound: false,
            is_bound: is_sum && ((row.open > 0 && !is_level) || inputs.shared.is_partial),
            is_estimate: error > 0.0
                || match basis {
                    Basis::Exact | Basis::Wall => false,
                    Basis::Durations => row.has_estimated_durations(),
                    Basis::Waits => {
                        profile.time_events().into_iter().flatten().any(is_scaled)
                            || (row.polls.is_some() && row.has_estimated_durations())
                    }
                    Basis::EventTotal => inputs.index.is_some_and(is_scaled),
                    Basis::EventSelf => inputs.count().is_some_and(|it| it.own.is_inexact()),
                    Basis::Metric => inputs
                        .index
                        .is_some_and(|metric| profile.is_estimated_metric(row, metric)),
                },
        }
    }

    /// What stands before the figure.
    pub(crate) fn signs(self) -> &'static str {
        match (self.is_bound, self.is_estimate) {
            _ if self.is_upper_bound => "<",
            (true, true) => "≥~",
            (true, false) => "≥",
            (false, true) => "~",
            (false, false) => "",
        }
    }
}

/// A cell for people.
pub(crate) struct CellValue {
    /// `None` is "not known", never zero.
    pub amount: Option<Amount>,
    pub certainty: Certainty,
    /// In the unit of `amount`. It is 0 for an exact value.
    pub error: f64,
    pub is_past_threshold: bool,
}
