//! The shared columns as the page's script reads them: their definitions, and each row's values.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::profile::{EventInfo, Profile};
use crate::report::columns::{
    Amount, CellValue, PageView, ReportColumn, ReportRow, Subjects, ValueKind,
};
use crate::report::text::printable;

/// What the page can weigh regions by.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FrameWeight {
    Wall,
    Suspended,
    Event(usize),
}

/// What gets a column. The notes say why the other events and metrics have none.
pub(super) struct Columns<'a> {
    pub(super) measures: Vec<FrameWeight>,
    pub(super) metrics: &'a [usize],
    shown: Vec<ReportColumn<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PageColumn {
    name: String,
    view: PageView,
    /// Its place in the list of a row that holds the values of its view.
    index: usize,
    unit: String,
    width: Option<u16>,
    meaning: Option<&'static str>,
    if_missing: &'static str,
}

/// A row's values, in the lists that [`PageCells::list_of`] names.
#[derive(Default, Serialize)]
pub(super) struct PageCells {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    total: Vec<Option<f64>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    own: Vec<Option<f64>>,
    metrics: Vec<Option<f64>>,
    pub(super) figures: Vec<Option<f64>>,
    /// By list and index, for the few values that are bounds or estimates.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    signs: BTreeMap<&'static str, BTreeMap<usize, &'static str>>,
    /// In the same way, the errors of those that the budget had estimated. A bound includes its error.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    errors: BTreeMap<&'static str, BTreeMap<usize, f64>>,
    /// The metrics that are past their threshold.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    flagged: Vec<usize>,
}

impl PageCells {
    /// The list that holds the values of a view, and its name. `None` for the views that the script
    /// draws from other parts of the row.
    fn list_of(&mut self, view: PageView) -> Option<(&'static str, &mut Vec<Option<f64>>)> {
        match view {
            PageView::Total => Some(("total", &mut self.total)),
            PageView::Own => Some(("own", &mut self.own)),
            PageView::Metric => Some(("metrics", &mut self.metrics)),
            PageView::Figure | PageView::Sparkline => Some(("figures", &mut self.figures)),
            PageView::Spread | PageView::Split => None,
        }
    }

    /// Returns the list's name and the value's index in it.
    fn push(&mut self, view: PageView, value: Option<f64>) -> Option<(&'static str, usize)> {
        let (name, list) = self.list_of(view)?;
        list.push(value);
        Some((name, list.len() - 1))
    }

    fn qualify(&mut self, (list, index): (&'static str, usize), signs: &'static str, error: f64) {
        if !signs.is_empty() {
            self.signs.entry(list).or_default().insert(index, signs);
        } else if let Some(known) = self.signs.get_mut(list) {
            known.remove(&index);
        }
        if error > 0.0 {
            self.errors.entry(list).or_default().insert(index, error);
        } else if let Some(known) = self.errors.get_mut(list) {
            known.remove(&index);
        }
    }

    /// As both its total and its self.
    pub(super) fn set_measure(
        &mut self,
        measure: usize,
        (signs, value): (&'static str, f64),
        error: f64,
    ) {
        (self.total[measure], self.own[measure]) = (Some(value), Some(value));
        for list in ["total", "own"] {
            self.qualify((list, measure), signs, error);
        }
    }
}

impl<'a> Columns<'a> {
    /// The events of `subjects` leave out the simulated instructions that stand in for wall time.
    pub(super) fn new(subjects: Subjects<'a>, rows: &[ReportRow]) -> Columns<'a> {
        let mut shown: Vec<ReportColumn> = subjects.shown(rows, |spec| spec.page.is_some());
        // A histogram's column is wide, and not worth its room while empty.
        shown.retain(|column| {
            column.spec.page_view != PageView::Sparkline
                || rows.iter().any(|row| column.amount(row).is_some())
        });
        let stand_in: Option<usize> = subjects.profile.simulated_instructions();
        let mut measures = vec![stand_in.map_or(FrameWeight::Wall, FrameWeight::Event)];
        measures.extend(
            shown
                .iter()
                .any(is_suspended)
                .then_some(FrameWeight::Suspended),
        );
        measures.extend(subjects.events.iter().map(|it| FrameWeight::Event(it.0)));
        Columns {
            measures,
            metrics: subjects.metrics,
            shown,
        }
    }

    pub(super) fn definitions(&self, profile: &Profile) -> Vec<PageColumn> {
        let mut places = PageCells::default();
        let with_heading = self
            .shown
            .iter()
            .filter(|it| it.spec.page_view != PageView::Own);
        let define = |column: &ReportColumn| {
            let view: PageView = column.spec.page_view;
            let index: usize = places.push(view, None).map_or(0, |(_, index)| index);
            let (name, unit): (&str, &str) = match view {
                PageView::Total => self.measures[index].name_and_unit(profile),
                _ if is_percentage(column) => (heading(column), "%"),
                _ => (heading(column), column.unit()),
            };
            PageColumn {
                name: printable(name).into_owned(),
                view,
                index,
                unit: printable(unit).into_owned(),
                width: column.spec.page_width,
                meaning: column.meaning(),
                if_missing: column.spec.if_missing,
            }
        };
        with_heading.map(define).collect()
    }

    pub(super) fn position(&self, weight: FrameWeight) -> Option<usize> {
        self.measures.iter().position(|it| *it == weight)
    }

    /// `nested_ns` is the suspended time of the regions that are nested in the row.
    pub(super) fn cells(&self, row: &ReportRow, nested_ns: u64) -> PageCells {
        let mut cells = PageCells::default();
        for column in &self.shown {
            let mut cell: CellValue = column.cell(row);
            add_cell(&mut cells, column, column.spec.page_view, &cell);
            if is_suspended(column) {
                // Nested futures may have been suspended at the same time as each other.
                cell.certainty.is_bound |= nested_ns > 0;
                cell.amount = (cell.amount.and(row.row.suspended_ns()))
                    .map(|ns| Amount::Whole(ns.saturating_sub(nested_ns)));
                add_cell(&mut cells, column, PageView::Own, &cell);
            }
        }
        cells
    }

    pub(super) fn metric_cells(&self, row: &ReportRow) -> PageCells {
        let mut cells = PageCells::default();
        for column in (self.shown.iter()).filter(|it| it.spec.page_view == PageView::Metric) {
            add_cell(&mut cells, column, PageView::Metric, &column.cell(row));
        }
        cells
    }

    pub(super) fn empty_cells(&self) -> PageCells {
        let mut cells = PageCells::default();
        for column in &self.shown {
            cells.push(column.spec.page_view, None);
        }
        cells.own.resize(cells.total.len(), None);
        cells
    }
}

fn add_cell(cells: &mut PageCells, column: &ReportColumn, view: PageView, cell: &CellValue) {
    let scale: f64 = if is_percentage(column) {
        100.0
    } else {
        column.scale()
    };
    let value: Option<f64> = (cell.amount.as_ref()).and_then(|it| Some(it.number()? * scale));
    if let Some(place @ (_, index)) = cells.push(view, value) {
        let error: f64 = value.map_or(0.0, |_| cell.error * scale);
        cells.qualify(place, cell.certainty.signs(), error);
        cells
            .flagged
            .extend(cell.is_past_threshold.then_some(index));
    }
}

/// It is the one measure whose self is not recorded, and so has no column.
fn is_suspended(column: &ReportColumn) -> bool {
    column.spec.key == "suspended_ns"
}

fn heading<'a>(column: &'a ReportColumn) -> &'a str {
    column.heading(column.spec.page.unwrap_or_default())
}

fn is_percentage(column: &ReportColumn) -> bool {
    matches!(column.spec.kind, ValueKind::Percent | ValueKind::Share)
}

impl FrameWeight {
    pub(super) fn name_and_unit(self, profile: &Profile) -> (&str, &str) {
        match self {
            FrameWeight::Wall => ("wall time", "ns"),
            FrameWeight::Suspended => ("suspended", "ns"),
            FrameWeight::Event(event) => {
                let EventInfo { key, unit, .. } = &profile.events[event];
                (key, unit)
            }
        }
    }
}
