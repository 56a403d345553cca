//! The columns that the terminal's table, CSV, Markdown and the HTML page share.
//!
//! A new column is one entry in `list`. A format picks entries with [`Subjects`], and lays out what
//! each [`ReportColumn`] says of each row.

mod list;
mod spec;
#[cfg(test)]
mod tests;
mod value;

use list::{COLUMNS, EVENT_MEANINGS};
use spec::When;
pub(super) use spec::{ColumnSpec, CsvBatch, PageView, Per, Section, ValueKind};
use value::CellInputs;
pub(super) use value::{Amount, Basis, CellValue, Certainty, ReportRow};

use super::units;
use crate::profile::{EventInfo, Profile, upper_bound};

/// The events and metrics that get columns.
#[derive(Clone, Copy)]
pub(super) struct Subjects<'a> {
    pub profile: &'a Profile,
    pub events: &'a [(usize, &'a EventInfo)],
    pub metrics: &'a [usize],
}

impl<'a> Subjects<'a> {
    /// Only the columns of the row itself.
    pub(super) fn none(profile: &'a Profile) -> Subjects<'a> {
        Subjects {
            profile,
            events: &[],
            metrics: &[],
        }
    }

    /// The columns of the entries that are `wanted`, whether or not they have anything to show.
    /// Where entries for events are neighbours, each event's columns stay together.
    pub(super) fn columns(self, wanted: impl Fn(&ColumnSpec) -> bool) -> Vec<ReportColumn<'a>> {
        let mut columns: Vec<ReportColumn> = Vec::new();
        for specs in COLUMNS.chunk_by(|a, b| a.per == b.per) {
            for subject in self.each(specs[0].per) {
                let specs = specs.iter().filter(|spec| wanted(spec));
                columns.extend(specs.map(|spec| ReportColumn { spec, subject }));
            }
        }
        columns
    }

    /// Those of [`Subjects::columns`] that people are shown beside `rows`.
    pub(super) fn shown(
        self,
        rows: &[ReportRow],
        wanted: impl Fn(&ColumnSpec) -> bool,
    ) -> Vec<ReportColumn<'a>> {
        let has_times: bool = !self.profile.is_simulated();
        let is_time = |spec: &ColumnSpec| matches!(spec.basis, Basis::Wall | Basis::Durations);
        let mut columns = self.columns(|spec| wanted(spec) && (has_times || !is_time(spec)));
        columns.retain(|column| column.applies(self.profile, rows));
        columns
    }

    fn each(self, per: Per) -> Vec<ColumnSubject<'a>> {
        let of_event = |&(index, event): &(usize, &'a EventInfo)| ColumnSubject {
            index: Some(index),
            name: &event.key,
            unit: &event.unit,
            event: Some(event),
        };
        let of_metric = |&index: &usize| {
            let metric = self.profile.metrics.shown().get(index)?;
            Some(ColumnSubject {
                index: Some(index),
                name: &metric.name,
                unit: &metric.unit,
                event: None,
            })
        };
        match per {
            Per::Row => vec![ColumnSubject::default()],
            Per::Event => self.events.iter().map(of_event).collect(),
            Per::Metric => self.metrics.iter().filter_map(of_metric).collect(),
        }
    }
}

/// The event or metric that a column is about. Empty for a column of the row itself.
#[derive(Clone, Copy, Default)]
pub(super) struct ColumnSubject<'a> {
    pub index: Option<usize>,
    pub name: &'a str,
    pub unit: &'a str,
    event: Option<&'a EventInfo>,
}

/// An entry of the list, for one event or metric if it is of those.
#[derive(Clone, Copy)]
pub(super) struct ReportColumn<'a> {
    pub spec: &'static ColumnSpec,
    pub subject: ColumnSubject<'a>,
}

impl ReportColumn<'_> {
    pub(super) fn key(&self) -> String {
        [self.subject.name, self.spec.key].concat()
    }

    /// `heading`, which is the entry's for some format, unless that leaves it to the subject.
    pub(super) fn heading(&self, heading: &'static str) -> &str {
        match heading {
            spec::ITS_NAME => self.subject.name,
            heading => heading,
        }
    }

    pub(super) fn meaning(&self) -> Option<&'static str> {
        self.spec.meaning.or_else(|| {
            let key: &str = &self.subject.event?.key;
            let found = EVENT_MEANINGS.iter().find(|(event, _)| *event == key);
            found.map(|&(_, meaning)| meaning)
        })
    }

    /// The unit of a value times [`ReportColumn::scale`].
    pub(super) fn unit(&self) -> &str {
        match self.spec.kind {
            ValueKind::Time => "ns",
            ValueKind::OfEvent | ValueKind::OfMetric => self.subject.unit,
            _ => "",
        }
    }

    pub(super) fn scale(&self) -> f64 {
        match (self.spec.kind, self.subject.event) {
            (ValueKind::OfEvent, Some(event)) => event.scale,
            _ => 1.0,
        }
    }

    /// Whether the entry's condition for being shown holds.
    pub(super) fn applies(&self, profile: &Profile, rows: &[ReportRow]) -> bool {
        match self.spec.when {
            When::Always => true,
            When::ProfileHas(test) => test(profile),
            When::AnyRow(test) => rows.iter().any(|row| test(&self.inputs(row))),
        }
    }

    /// The value as it was recorded, for programs.
    pub(super) fn amount(&self, row: &ReportRow) -> Option<Amount> {
        (self.spec.value)(&self.inputs(row))
    }

    /// The value with what must be said beside it, for people.
    pub(super) fn cell(&self, row: &ReportRow) -> CellValue {
        let inputs: CellInputs = self.inputs(row);
        let error: f64 = ((self.spec.error)(&inputs).and_then(|it| it.number())).unwrap_or(0.0);
        let mut certainty = Certainty::of(&inputs, self.spec.basis, self.spec.is_sum, error);
        let amount: Option<Amount> = self.amount(row).filter(|_| !certainty.is_missing);
        let bound: Option<f64> = amount
            .as_ref()
            .and_then(|it| upper_bound(it.number()?, error));
        certainty.is_upper_bound = bound.is_some();
        CellValue {
            amount: bound.map(Amount::Real).or(amount),
            certainty,
            error,
            is_past_threshold: self.spec.per == Per::Metric
                && bound.is_none()
                && (inputs.metric()).is_some_and(|it| it.past_threshold == Some(true)),
        }
    }

    /// `amount` in a few digits, with its unit unless it is a metric's.
    pub(super) fn text(&self, amount: &Amount) -> String {
        let number: f64 = match *amount {
            Amount::Text(ref text) => return super::text::printable(text).into_owned(),
            Amount::Parts(shares) => return shares.map(units::percent).join(" "),
            Amount::Whole(calls) if self.spec.kind == ValueKind::Calls => {
                return units::calls(calls);
            }
            Amount::Whole(number) => number as f64,
            Amount::Real(number) => number,
        };
        match (self.spec.kind, self.subject.event) {
            (ValueKind::Time, _) => units::duration(number),
            (ValueKind::OfEvent, Some(event)) => units::quantity(event, number),
            (ValueKind::OfMetric, _) => units::number(number),
            (ValueKind::Percent | ValueKind::Share, _) => units::percent(number),
            _ => units::count(number),
        }
    }

    fn inputs<'b>(&'b self, row: &'b ReportRow<'b>) -> CellInputs<'b> {
        CellInputs {
            profile: row.profile,
            row: row.row,
            name: self.subject.name,
            index: self.subject.index,
            shared: row,
        }
    }
}

/// Of running, ready, blocked and suspended time, which the page also shows outside any column.
pub(super) fn certainty_of_waits(row: &ReportRow) -> Certainty {
    let inputs = CellInputs {
        profile: row.profile,
        row: row.row,
        name: "",
        index: None,
        shared: row,
    };
    Certainty::of(&inputs, Basis::Waits, true, 0.0)
}
