//! What the page's script reads. `data.js` describes the same shapes.

use std::collections::HashMap;

use serde::Serialize;

use super::columns::{Columns, PageColumn};
use super::rows::PageRow;
use super::samples::PageSampling;
use crate::profile::{Aggregate, Place, Profile, Row, Scope};
use crate::report::columns::{ReportRow, Subjects};
use crate::report::text::printable;
use crate::report::{Options, estimates, table, units};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    title: String,
    facts: Vec<(&'static str, String)>,
    warnings: Vec<String>,
    notes: Vec<String>,
    group_kind: &'static str,
    groups: Vec<String>,
    runs: usize,
    simulated: bool,
    samplings: Vec<PageSampling>,
    columns: Vec<PageColumn>,
    measures: Vec<PageMeasure>,
    metrics: Vec<PageMetric>,
    paths: Vec<PagePath>,
    rows: Vec<PageRow>,
    /// For the flat view. A name with one row in a group needs none.
    sums: Vec<PageRow>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PageMeasure {
    name: String,
    unit: String,
    is_peak: bool,
}

#[derive(Serialize)]
struct PageMetric {
    name: String,
    formula: String,
    description: String,
    unit: String,
}

#[derive(Serialize)]
struct PagePath {
    name: String,
    parent: Option<usize>,
    scope: Scope,
    /// The first path that ends in this name, in this scope.
    first: usize,
}

impl Report {
    pub(super) fn new(profile: &Profile, options: &Options) -> Report {
        let mut groups: Vec<&Place> = profile.rows.iter().map(|row| &row.place).collect();
        groups.retain(|place| **place != Place::Global);
        groups.sort();
        groups.dedup();

        // The page adds nothing up, since metrics and percentiles cannot be had from sums.
        let summed = (!groups.is_empty())
            .then(|| profile.aggregate(Aggregate::Global).ok())
            .flatten();

        let mut events = options.counted_events(profile);
        events.retain(|&(index, _)| Some(index) != profile.simulated_instructions());
        let subjects = Subjects {
            profile,
            events: &events,
            metrics: &options.metrics_with_values(profile),
        };
        let rows: Vec<ReportRow> = (summed.iter().chain([profile]))
            .flat_map(|source| ReportRow::all(source, &source.rows))
            .collect();
        let columns = Columns::new(subjects, &rows);

        let mut body: PageBody = PageBody {
            samplings: (profile
                .sample_sets()
                .map(|it| PageSampling::new(profile, it, &columns)))
            .collect(),
            ..PageBody::default()
        };
        for source in summed.iter().chain([profile]) {
            // A profile's rows are in the order of their scopes and groups.
            for rows in (source.rows).chunk_by(|a, b| (a.scope, &a.place) == (b.scope, &b.place)) {
                let group: Option<usize> = groups.binary_search(&&rows[0].place).ok();
                body.add_group(source, rows, &columns, group);
            }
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
            runs: profile.runs.len().max(1),
            simulated: profile.is_simulated(),
            samplings: body.samplings,
            columns: columns.definitions(profile),
            measures: measures(profile, &columns),
            metrics: metrics(profile, &columns),
            paths: body.paths.list,
            rows: body.rows,
            sums: body.sums,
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
        ("simulator", text(&host.simulator)),
    ];
    let overhead = profile
        .overhead
        .as_ref()
        .filter(|_| !profile.is_simulated());
    facts.extend(overhead.map(|overhead| {
        let cost = units::duration(overhead.region_ns.round());
        (
            "cost of a region",
            format!("{cost} ({})", printable(&overhead.read_path)),
        )
    }));
    let period = profile.period.filter(|_| !profile.is_simulated());
    facts.extend(period.map(|it| ("covers", units::duration(it.duration_ns as f64))));
    facts.retain(|(_, value)| !value.is_empty());
    facts
}

/// The table's remarks, without its legend and its warnings: the page shows those in its own way.
fn notes(profile: &Profile, options: &Options) -> Vec<String> {
    let mut remarks: Vec<String> = table::remarks(profile, options);
    remarks.extend(estimates::note(profile, options.events(profile)));
    remarks.iter().map(|remark| text(remark)).collect()
}

fn measures(profile: &Profile, columns: &Columns) -> Vec<PageMeasure> {
    let named = columns.measures.iter().map(|it| it.name_and_unit(profile));
    named
        .map(|(name, unit)| PageMeasure {
            name: text(name),
            unit: text(unit),
            is_peak: (profile.counted_event(name)).is_some_and(|event| event.is_peak()),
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
            // A backslash only keeps the parser from reading `task-clock` as a subtraction.
            formula: text(&metric.formula.replace('\\', "")),
            description: text(&metric.description),
            unit: text(&metric.unit),
        })
        .collect()
}

/// What grows with the profile's rows.
#[derive(Default)]
struct PageBody<'a> {
    paths: Paths<'a>,
    rows: Vec<PageRow>,
    sums: Vec<PageRow>,
    samplings: Vec<PageSampling>,
}

impl<'a> PageBody<'a> {
    /// `rows` are those of one scope in one group.
    fn add_group(
        &mut self,
        profile: &Profile,
        rows: &'a [Row],
        columns: &Columns,
        group: Option<usize>,
    ) {
        let mut samples_of = |rows: &[&Row]| {
            let sets = self.samplings.iter_mut().zip(profile.sample_sets());
            Vec::from_iter(sets.map(|(page, samples)| page.of_rows(profile, samples, rows)))
        };
        let mut by_name: Vec<(usize, &Row)> = Vec::new();
        for row in rows {
            let Some(path) = self.paths.index_of(row) else {
                continue;
            };
            let first: usize = self.paths.list[path].first;
            let made: PageRow =
                PageRow::of_path(&ReportRow::new(profile, row), columns, (path, group));
            self.rows.push(made.with_samples(samples_of(&[row])));
            by_name.push((first, row));
        }
        by_name.sort_by_key(|&(first, _)| first);
        for named in (by_name.chunk_by(|a, b| a.0 == b.0)).filter(|it| it.len() > 1) {
            let first: usize = named[0].0;
            let parts: Vec<&Row> = named.iter().map(|&(_, row)| row).collect();
            let made: PageRow = PageRow::of_name(profile, &parts, columns, (first, group));
            self.sums.push(made.with_samples(samples_of(&parts)));
        }
    }
}

/// Numbers each call path once, parents first, whether or not they have rows.
#[derive(Default)]
struct Paths<'a> {
    list: Vec<PagePath>,
    indices: HashMap<(Scope, Option<usize>, &'a str), usize>,
    firsts: HashMap<(Scope, &'a str), usize>,
}

impl<'a> Paths<'a> {
    fn index_of(&mut self, row: &'a Row) -> Option<usize> {
        row.path.iter().fold(None, |parent, name| {
            Some(
                *self
                    .indices
                    .entry((row.scope, parent, name))
                    .or_insert_with(|| {
                        let index: usize = self.list.len();
                        self.list.push(PagePath {
                            name: text(name),
                            parent,
                            scope: row.scope,
                            first: *self.firsts.entry((row.scope, name)).or_insert(index),
                        });
                        index
                    }),
            )
        })
    }
}
