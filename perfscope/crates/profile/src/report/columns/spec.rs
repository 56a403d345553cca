//! What an entry in the list of columns can say.

use serde::Serialize;

use super::value::{Amount, Basis, CellInputs};
use crate::profile::Profile;

/// In place of a heading: the format makes one from the name and unit of the event or metric.
pub(super) const ITS_NAME: &str = "";

pub(crate) struct ColumnSpec {
    /// Its name in CSV. For an event or a metric, what follows that one's name.
    pub key: &'static str,
    pub kind: ValueKind,
    pub per: Per,
    pub basis: Basis,
    /// It grows while a call runs, so an open call makes it a lower bound.
    pub is_sum: bool,
    pub(super) value: fn(&CellInputs) -> Option<Amount>,
    /// The value's error, in the same unit, if it can be an estimate.
    pub(super) error: fn(&CellInputs) -> Option<Amount>,
    pub(super) when: When,
    pub(super) meaning: Option<&'static str>,
    /// Why a row may have no value.
    pub if_missing: &'static str,
    pub csv: Option<CsvBatch>,
    /// The terminal's sections that have it.
    pub sections: &'static [Section],
    /// Neighbours with the same title share it, above their own headings.
    pub terminal_title: &'static str,
    pub terminal_heading: &'static str,
    pub markdown: Option<&'static str>,
    pub page: Option<&'static str>,
    pub page_view: PageView,
    /// In pixels, if not the page's usual width.
    pub page_width: Option<u16>,
}

/// A value's unit, and so how it is written for people.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ValueKind {
    /// Written as it is.
    Plain,
    /// A count that people check against their loops, and which so keeps more digits.
    Calls,
    Count,
    /// Nanoseconds.
    Time,
    /// A raw count of the column's event, which is scaled to the event's unit.
    OfEvent,
    OfMetric,
    /// From 0 to 1.
    Percent,
    /// From 0 to 1, with a bar.
    Share,
    /// The shares of running, ready, blocked and suspended time, as one bar.
    Parts,
}

/// Whether an entry is one column, or one for each chosen event or metric.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Per {
    Row,
    Event,
    Metric,
}

/// When a column is shown.
#[derive(Clone, Copy)]
pub(super) enum When {
    Always,
    ProfileHas(fn(&Profile) -> bool),
    /// Of the rows that it would stand beside.
    AnyRow(fn(&CellInputs) -> bool),
}

/// Users' scripts rely on the places of CSV columns, so each batch follows all earlier ones. A
/// column that is added after a release needs a new batch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CsvBatch {
    /// Written for every profile, whatever the entry's [`When`].
    First,
    Second,
    Third,
}

/// A part of the terminal's table.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Section {
    /// Beside the call tree.
    Tree,
    /// Beside the call tree too, after CPU time.
    Bars,
    /// For futures, and rows whose waits were counted.
    Waits,
    /// For rows with several timed calls.
    CallTimes,
    /// For rows that declared items.
    Items,
}

/// How the page's script draws a column.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PageView {
    /// The value with its signs and unit.
    Figure,
    /// The same, after a small histogram of the call times.
    Sparkline,
    /// A measure, which the reader can switch between total, self, per call and per item.
    Total,
    /// The self figure of the measure before it, in whose column it is drawn.
    Own,
    Metric,
    Spread,
    Split,
}

/// An exact figure of a row, which is in no format until it is given a heading there.
pub(super) const fn column(
    key: &'static str,
    kind: ValueKind,
    value: fn(&CellInputs) -> Option<Amount>,
) -> ColumnSpec {
    ColumnSpec {
        key,
        kind,
        per: Per::Row,
        basis: Basis::Exact,
        is_sum: false,
        value,
        error: |_| None,
        when: When::Always,
        meaning: None,
        if_missing: "Not known here.",
        csv: None,
        sections: &[],
        terminal_title: "",
        terminal_heading: "",
        markdown: None,
        page: None,
        page_view: PageView::Figure,
        page_width: None,
    }
}

impl ColumnSpec {
    pub(super) const fn per(mut self, per: Per) -> Self {
        self.per = per;
        self
    }

    pub(super) const fn made_from(mut self, basis: Basis) -> Self {
        self.basis = basis;
        self
    }

    pub(super) const fn sum_of(mut self, basis: Basis) -> Self {
        self.is_sum = true;
        self.made_from(basis)
    }

    pub(super) const fn error(mut self, error: fn(&CellInputs) -> Option<Amount>) -> Self {
        self.error = error;
        self
    }

    pub(super) const fn when(mut self, when: When) -> Self {
        self.when = when;
        self
    }

    pub(super) const fn meaning(mut self, meaning: &'static str) -> Self {
        self.meaning = Some(meaning);
        self
    }

    pub(super) const fn if_missing(mut self, reason: &'static str) -> Self {
        self.if_missing = reason;
        self
    }

    pub(super) const fn csv(mut self, batch: CsvBatch) -> Self {
        self.csv = Some(batch);
        self
    }

    pub(super) const fn terminal(
        mut self,
        sections: &'static [Section],
        title: &'static str,
        heading: &'static str,
    ) -> Self {
        self.sections = sections;
        self.terminal_title = title;
        self.terminal_heading = heading;
        self
    }

    pub(super) const fn markdown(mut self, heading: &'static str) -> Self {
        self.markdown = Some(heading);
        self
    }

    pub(super) const fn page(mut self, heading: &'static str) -> Self {
        self.page = Some(heading);
        self
    }

    pub(super) const fn drawn_as(mut self, view: PageView) -> Self {
        self.page_view = view;
        self
    }

    pub(super) const fn page_width(mut self, pixels: u16) -> Self {
        self.page_width = Some(pixels);
        self
    }
}
