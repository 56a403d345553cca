//! What the page's script reads. `data.js` describes the same shapes.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use crate::profile::{Aggregate, Figure, Histogram, Place, Profile, Row, Scope};
use crate::report::text::printable;
use crate::report::{Options, table, units};

/// An octave is cut into equal parts, as `Histogram` cuts it. They are coarser than the recorder's
/// buckets of clock ticks, so that rounding leaves no bin empty.
const BINS_PER_OCTAVE: u32 = 4;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    title: String,
    facts: Vec<(&'static str, String)>,
    warnings: Vec<String>,
    notes: Vec<String>,
    group_kind: &'static str,
    groups: Vec<String>,
    bins_per_octave: u32,
    measures: Vec<Measure>,
    metrics: Vec<PageMetric>,
    paths: Vec<Path>,
    rows: Vec<PageRow>,
}

#[derive(Serialize)]
struct Measure {
    name: String,
    unit: String,
}

#[derive(Serialize)]
struct PageMetric {
    name: String,
    formula: String,
    description: String,
    unit: String,
}

#[derive(Serialize)]
struct Path {
    name: String,
    parent: Option<usize>,
    scope: Scope,
}

#[derive(Serialize)]
struct PageRow {
    path: usize,
    group: Option<usize>,
    calls: u64,
    items: Option<u64>,
    marks: Vec<&'static str>,
    total: Vec<Option<f64>>,
    own: Vec<Option<f64>>,
    coverage: Vec<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    spread: Vec<Option<[f64; 2]>>,
    metrics: Vec<Option<f64>>,
    flagged: Vec<usize>,
    times: Option<CallTimes>,
}

#[derive(Serialize)]
struct CallTimes {
    min: u64,
    p50: u64,
    p90: u64,
    p99: u64,
    max: u64,
    bins: Vec<(u32, u64)>,
}

/// The events and metrics that get a column. The notes say why the others have none.
struct Columns {
    events: Vec<usize>,
    metrics: Vec<usize>,
}

impl Report {
    pub(super) fn new(profile: &Profile, options: &Options) -> Report {
        let events = options
            .counted_events(profile)
            .iter()
            .map(|&(index, _)| index)
            .collect();
        let columns = Columns {
            events,
            metrics: options.metrics_with_values(profile),
        };

        let mut groups: Vec<&Place> = profile.rows.iter().map(|row| &row.place).collect();
        groups.retain(|place| **place != Place::Global);
        groups.sort_unstable();
        groups.dedup();

        // The page adds nothing up, since metrics and percentiles cannot be had from sums.
        let summed = (!groups.is_empty())
            .then(|| profile.aggregate(Aggregate::Global).ok())
            .flatten();
        let mut paths = Paths::default();
        let mut rows = Vec::new();
        for source in summed.iter().chain([profile]) {
            rows.extend(source.rows.iter().filter_map(|row| {
                let group = groups.binary_search(&&row.place).ok();
                Some(PageRow::new(
                    source,
                    row,
                    &columns,
                    paths.index_of(row)?,
                    group,
                ))
            }));
        }

        let command: Vec<&str> = profile.host.command.iter().map(String::as_str).collect();
        Report {
            title: match command.split_first() {
                Some((program, arguments)) => {
                    let name = program.rsplit('/').next().unwrap_or(program);
                    text(&[&[name], arguments].concat().join(" "))
                }
                None => "profile".to_owned(),
            },
            facts: facts(profile),
            warnings: (table::distortion(profile).iter())
                .chain(&profile.warnings)
                .map(|warning| text(warning))
                .collect(),
            notes: notes(profile, options),
            group_kind: table::group_kind(profile),
            groups: groups
                .iter()
                .map(|place| text(&place.to_string()))
                .collect(),
            bins_per_octave: BINS_PER_OCTAVE,
            measures: measures(profile, &columns),
            metrics: metrics(profile, &columns),
            paths: paths.list,
            rows,
        }
    }
}

fn text(raw: &str) -> String {
    printable(raw).into_owned()
}

fn facts(profile: &Profile) -> Vec<(&'static str, String)> {
    let host = &profile.host;
    let mut facts = vec![
        ("host", text(&host.hostname)),
        ("CPU", text(&host.cpu)),
        ("kernel", text(&host.kernel)),
    ];
    facts.extend(profile.overhead.as_ref().map(|overhead| {
        let cost = units::duration(overhead.region_ns.round());
        (
            "cost of a region",
            format!("{cost} ({})", printable(&overhead.read_path)),
        )
    }));
    facts.retain(|(_, value)| !value.is_empty());
    facts
}

/// The table's remarks, without its legend and its warnings: the page shows those in its own way.
fn notes(profile: &Profile, options: &Options) -> Vec<String> {
    let remarks = table::remarks(profile, options);
    remarks.iter().map(|remark| text(remark)).collect()
}

fn measures(profile: &Profile, columns: &Columns) -> Vec<Measure> {
    let events = columns
        .events
        .iter()
        .filter_map(|&event| profile.events.get(event));
    let named = [("wall time", "ns")]
        .into_iter()
        .chain(events.map(|event| (&*event.key, &*event.unit)));
    named
        .map(|(name, unit)| Measure {
            name: text(name),
            unit: text(unit),
        })
        .collect()
}

fn metrics(profile: &Profile, columns: &Columns) -> Vec<PageMetric> {
    let shown = columns
        .metrics
        .iter()
        .filter_map(|&metric| profile.metrics.shown().get(metric));
    shown
        .map(|metric| PageMetric {
            name: text(&metric.name),
            formula: text(&metric.formula),
            description: text(&metric.description),
            unit: text(&metric.unit),
        })
        .collect()
}

/// Numbers each call path once, parents first, whether or not they have rows.
#[derive(Default)]
struct Paths<'a> {
    list: Vec<Path>,
    indices: HashMap<(Scope, Option<usize>, &'a str), usize>,
}

impl<'a> Paths<'a> {
    fn index_of(&mut self, row: &'a Row) -> Option<usize> {
        row.path.iter().fold(None, |parent, name| {
            Some(
                *self
                    .indices
                    .entry((row.scope, parent, name))
                    .or_insert_with(|| {
                        self.list.push(Path {
                            name: text(name),
                            parent,
                            scope: row.scope,
                        });
                        self.list.len() - 1
                    }),
            )
        })
    }
}

impl PageRow {
    fn new(
        profile: &Profile,
        row: &Row,
        columns: &Columns,
        path: usize,
        group: Option<usize>,
    ) -> PageRow {
        let by_measure = |wall_ns: Option<u64>, count: fn(&Row, usize) -> Option<u64>| {
            let in_unit =
                |&event: &usize| Some(count(row, event)? as f64 * profile.events.get(event)?.scale);
            [wall_ns.map(|ns| ns as f64)]
                .into_iter()
                .chain(columns.events.iter().map(in_unit))
                .collect()
        };
        let coverage =
            |&event: &usize| row.count(event).map_or(0.0, |count| count.total.coverage());
        let mut spread: Vec<Option<[f64; 2]>> = Vec::new();
        if profile.runs.len() > 1 && group.is_none() {
            let events = columns
                .events
                .iter()
                .filter_map(|&it| profile.events.get(it));
            let figures = events.map(|event| (Figure::Event(&event.key), event.scale));
            for (figure, scale) in [(Figure::Wall, 1.0)].into_iter().chain(figures) {
                spread
                    .push((profile.spread(row, figure)).map(|it| [it.mean * scale, it.percent()]));
            }
        }
        let values = profile.metric_values(row);
        let metrics = || columns.metrics.iter().map(|&metric| *values.get(metric)?);
        let marks = [
            (row.is_stopped, "stopped"),
            (row.open > 0, "open"),
            (row.is_async, "async"),
            (profile.is_too_short(row), "short"),
        ];
        PageRow {
            path,
            group,
            calls: row.calls,
            items: row.items,
            marks: marks
                .into_iter()
                .filter_map(|(applies, mark)| applies.then_some(mark))
                .collect(),
            total: by_measure(row.wall().map(|wall| wall.total), Row::total),
            own: by_measure(row.wall().map(|wall| wall.own), Row::own),
            coverage: [1.0]
                .into_iter()
                .chain(columns.events.iter().map(coverage))
                .collect(),
            spread,
            metrics: metrics().map(|metric| Some(metric?.value)).collect(),
            flagged: (metrics().enumerate())
                .filter_map(|(index, metric)| metric?.past_threshold?.then_some(index))
                .collect(),
            times: CallTimes::new(&row.call_time),
        }
    }
}

impl CallTimes {
    fn new(times: &Histogram) -> Option<CallTimes> {
        let mut bins: BTreeMap<u32, u64> = BTreeMap::new();
        for (range, calls) in times.buckets() {
            let ns = (*range.start()).max(1);
            let octave = ns.ilog2();
            let above = (ns - (1 << octave)) as f64 / f64::from(octave).exp2();
            let part = (above * f64::from(BINS_PER_OCTAVE)) as u32;
            let bin = bins.entry(octave * BINS_PER_OCTAVE + part).or_default();
            *bin = bin.saturating_add(calls);
        }
        Some(CallTimes {
            min: times.min()?,
            p50: times.quantile(0.5)?,
            p90: times.quantile(0.9)?,
            p99: times.quantile(0.99)?,
            max: times.max()?,
            bins: bins.into_iter().collect(),
        })
    }
}
