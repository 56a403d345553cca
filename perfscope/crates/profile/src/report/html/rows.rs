//! The figures of one path or one name, as the page's script reads them.

use serde::Serialize;

use super::columns::{Columns, FrameWeight, PageCells};
use super::samples::RowSamples;
use super::waits::{PageSplit, Waits};
use crate::profile::samples::OUTSIDE_REGIONS;
use crate::profile::{Figure, Histogram, Place, Polls, Profile, Row, Split, Spread};
use crate::report::columns::ReportRow;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PageRow {
    path: usize,
    group: Option<usize>,
    /// How many paths it adds up, if several.
    #[serde(skip_serializing_if = "Option::is_none")]
    paths: Option<usize>,
    /// `None` for work that has no row in the profile.
    calls: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cancelled: Option<u64>,
    /// The calls that its totals are shared between, unless that is all. 0 if they are not its own calls'.
    #[serde(skip_serializing_if = "Option::is_none")]
    outermost: Option<u64>,
    items: Option<u64>,
    marks: Vec<&'static str>,
    /// The share of its self time that is the cost of measuring, if that is most of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    overhead: Option<f64>,
    #[serde(flatten)]
    cells: PageCells,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    coverage: Vec<Option<[f64; 2]>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    spread: Vec<Option<[f64; 2]>>,
    times: Option<PageCallTimes>,
    #[serde(flatten)]
    waits: Waits,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    samples: Vec<Option<RowSamples>>,
    /// Absent where self and total are the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    of_self: Option<Box<OfSelf>>,
}

/// The metrics and the split of time that follow from a row's self figures.
#[derive(Serialize)]
struct OfSelf {
    #[serde(flatten)]
    cells: PageCells,
    #[serde(flatten)]
    split: PageSplit,
}

#[derive(Serialize)]
struct PageCallTimes {
    min: u64,
    p50: u64,
    p90: u64,
    p99: u64,
    p999: u64,
    max: u64,
    bins: Vec<(u64, u64)>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    estimated: bool,
}

impl PageRow {
    /// `nested_ns` is the suspended time of the regions that are nested in the row.
    pub(super) fn of_path(
        source: &ReportRow,
        nested_ns: u64,
        columns: &Columns,
        (path, group): (usize, Option<usize>),
    ) -> PageRow {
        let ReportRow { profile, row, .. } = *source;
        let outermost: Option<u64> = match row.is_split {
            true => Some(0),
            false => row.is_recursive().then(|| row.outermost_calls()),
        };
        let marks = [
            (row.is_stopped, "stopped"),
            (row.open > 0, "open"),
            (row.is_async && !row.is_simulated, "async"),
            (profile.is_estimated_by_budget(row), "estimated"),
            (row.is_mostly_overhead(), "overhead"),
            (profile.is_too_short(row), "short"),
            (row.is_recursive(), "recursive"),
            (row.is_split, "split"),
        ];
        PageRow {
            path,
            group,
            paths: None,
            calls: Some(row.calls),
            cancelled: row.cancelled_futures().filter(|&calls| calls > 0),
            outermost,
            items: row.items,
            marks: marks
                .into_iter()
                .filter_map(|(applies, mark)| applies.then_some(mark))
                .collect(),
            overhead: (row.is_mostly_overhead())
                .then(|| row.nested_edges_ns as f64 / row.wall_ns.own as f64),
            cells: columns.cells(source, nested_ns),
            coverage: coverage(row, columns),
            spread: spread(profile, &[row], columns),
            times: PageCallTimes::new(row),
            waits: Waits::new(source, columns),
            samples: Vec::new(),
            of_self: self_as_total(row, nested_ns).map(|own| {
                let mut own = ReportRow::new(profile, &own);
                own.is_partial = source.is_partial;
                Box::new(OfSelf {
                    cells: columns.metric_cells(&own),
                    split: PageSplit::new(&own),
                })
            }),
        }
    }

    /// For one of [`super::outside::made_up_rows`].
    pub(super) fn made_up(
        profile: &Profile,
        row: &Row,
        columns: &Columns,
        (path, group): (usize, Option<usize>),
    ) -> PageRow {
        let is_outside: bool = row.name() == OUTSIDE_REGIONS;
        PageRow {
            path,
            group,
            marks: vec![if is_outside {
                "outside"
            } else {
                "samples only"
            }],
            cells: super::outside::cells(profile, row, columns),
            ..PageRow::default()
        }
    }

    pub(super) fn with_samples(self, samples: Vec<Option<RowSamples>>) -> PageRow {
        PageRow { samples, ..self }
    }

    /// The sum of `rows`, which are those of one name in one group, and at least one.
    pub(super) fn of_name(
        profile: &Profile,
        rows: &[&Row],
        nested_ns: u64,
        columns: &Columns,
        key: (usize, Option<usize>),
    ) -> PageRow {
        let mut measured = rows.iter().filter(|row| !row.is_stopped);
        let mut sum: Row = (measured.next()).map_or_else(|| rows[0].clone(), |it| counted_once(it));
        measured.for_each(|row| sum.add(&counted_once(row)));

        let is_partial: bool = !sum.is_stopped && rows.iter().any(|row| row.is_stopped);
        let mut source = ReportRow::new(profile, &sum);
        source.is_partial = is_partial;
        let mut made: PageRow = PageRow::of_path(&source, nested_ns, columns, key);
        made.paths = Some(rows.len());
        made.spread = spread(profile, rows, columns);
        if is_partial {
            made.marks.push("partly stopped");
        }
        // Stopped rows add their calls, which are exact, but must not dilute the metrics.
        sum.calls = (rows.iter()).fold(0, |calls, row| calls.saturating_add(row.calls));
        if Some(sum.calls) != made.calls {
            made.calls = Some(sum.calls);
            made.cells.figures = columns.cells(&ReportRow::new(profile, &sum), 0).figures;
        }
        made
    }
}

/// A row whose totals are the self figures of `row`, unless they are the same.
fn self_as_total(row: &Row, nested_ns: u64) -> Option<Row> {
    fn own<T: Copy>(Split { own, .. }: Split<T>) -> Split<T> {
        Split { total: own, own }
    }
    let is_same: bool = row.wall_ns.total == row.wall_ns.own
        && (row.counts.iter().flatten()).all(|it| it.total == it.own);
    if is_same && nested_ns == 0 {
        return None;
    }
    let mut alone: Row = row.clone();
    alone.wall_ns = own(row.wall_ns);
    alone.estimated.wall_error_ns = own(row.estimated.wall_error_ns);
    for (event, count) in alone.counts.iter_mut().enumerate() {
        *count = row.own(event).and(count.map(own));
    }
    alone.polls = row.polls.zip(row.suspended_ns()).map(|(polls, ns)| Polls {
        suspended_ns: ns.saturating_sub(nested_ns),
        lifetime_ns: 0,
        ..polls
    });
    Some(alone)
}

/// What a row adds to the sum for its name.
fn counted_once(row: &Row) -> Row {
    let mut part: Row = row.clone();
    if row.is_nested_in_itself() {
        part.forget_totals();
        part.slowest.clear();
        (part.polls.iter_mut()).for_each(|polls| polls.lifetime_ns = 0);
    }
    part
}

/// Of the total and of self. Empty if every measure had a counter throughout, as most do.
fn coverage(row: &Row, columns: &Columns) -> Vec<Option<[f64; 2]>> {
    const WHOLE: Option<[f64; 2]> = Some([1.0; 2]);
    let shares = columns.measures.iter().map(|measure| match *measure {
        FrameWeight::Wall | FrameWeight::Suspended => WHOLE,
        FrameWeight::Event(event) => {
            (row.count(event)).map(|it| [it.total.coverage(), it.own.coverage()])
        }
    });
    match shares.clone().all(|share| share == WHOLE) {
        true => Vec::new(),
        false => shares.collect(),
    }
}

/// For the sum of `rows`: one run's mean, and its deviation in percent. Runs keep no groups.
fn spread(profile: &Profile, rows: &[&Row], columns: &Columns) -> Vec<Option<[f64; 2]>> {
    if profile.runs.len() < 2 || rows.iter().any(|row| row.place != Place::Global) {
        return Vec::new();
    }
    let of_measure = |measure: &FrameWeight| {
        let (figure, scale): (Figure, f64) = match *measure {
            FrameWeight::Wall => (Figure::Wall, 1.0),
            FrameWeight::Suspended => return None,
            FrameWeight::Event(event) => {
                let event = profile.events.get(event)?;
                (Figure::Event(&event.key), event.scale)
            }
        };
        let parts = (rows.iter()).filter(|row| rows.len() == 1 || !row.is_nested_in_itself());
        let totals = profile.runs.iter().map(|run| {
            (parts
                .clone()
                .map(|row| Some(run.total(row, figure)? as f64)))
            .sum::<Option<f64>>()
        });
        let spread: Spread = Spread::of(&totals.collect::<Option<Vec<f64>>>()?)?;
        Some([spread.mean * scale, spread.percent()])
    };
    columns.measures.iter().map(of_measure).collect()
}

impl PageCallTimes {
    fn new(row: &Row) -> Option<PageCallTimes> {
        let times: &Histogram = &row.call_time;
        let (min, max): (u64, u64) = (times.min()?, times.max()?);
        let bins = (times.buckets())
            .map(|(range, calls)| (range.start().midpoint(*range.end()).clamp(min, max), calls));
        Some(PageCallTimes {
            min,
            p50: times.quantile(0.5)?,
            p90: times.quantile(0.9)?,
            p99: times.quantile(0.99)?,
            p999: times.quantile(0.999)?,
            max,
            bins: bins.collect(),
            estimated: row.has_estimated_durations(),
        })
    }
}
