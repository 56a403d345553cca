//! What the page's script reads. `data.js` describes the same shapes.

use std::collections::HashMap;

use serde::Serialize;

use super::columns::{Columns, PageColumn};
use super::listing::Listing;
use super::rows::PageRow;
use super::samples::PageSampling;
use super::{lists, outside, waits};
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
    /// The same for a name and the name of its caller.
    caller_sums: Vec<PageRow>,
    listings: Vec<Listing>,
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
#[serde(rename_all = "camelCase")]
struct PagePath {
    name: String,
    parent: Option<usize>,
    scope: Scope,
    /// The first path that ends in this name, in this scope.
    first: usize,
    /// The first that also has the same name before that one.
    first_from_caller: usize,
}

impl Report {
    pub(super) fn new(profile: &Profile, options: &Options) -> Report {
        // The page adds nothing up, since metrics and percentiles cannot be had from sums.
        let has_groups: bool = profile.rows.iter().any(|row| row.place != Place::Global);
        let summed = (has_groups.then(|| profile.aggregate(Aggregate::Global).ok())).flatten();
        let sources = summed.iter().chain([profile]);
        let sources = Vec::from_iter(sources.map(|it| (it, outside::made_up_rows(it))));

        let all_rows =
            (sources.iter()).flat_map(|(source, made_up)| source.rows.iter().chain(made_up));
        let mut groups: Vec<&Place> = all_rows.map(|row| &row.place).collect();
        groups.retain(|place| **place != Place::Global);
        groups.sort();
        groups.dedup();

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
        for (source, made_up) in &sources {
            let group_of = |row: &Row| groups.binary_search(&&row.place).ok();
            // A profile's rows are in the order of their scopes and groups.
            for rows in (source.rows).chunk_by(|a, b| (a.scope, &a.place) == (b.scope, &b.place)) {
                body.add_group(source, rows, &columns, group_of(&rows[0]));
            }
            for row in made_up {
                if let Some(path) = body.paths.index_of(row) {
                    let made = PageRow::made_up(source, row, &columns, (path, group_of(row)));
                    let made: PageRow = body.with_samples(made, source, &[row]);
                    body.rows.push(made);
                }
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
            caller_sums: body.caller_sums,
            listings: lists::all(profile),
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
    caller_sums: Vec<PageRow>,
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
        let rows: Vec<&Row> = rows.iter().collect();
        let mut parts: Vec<Part> = Vec::new();
        for (&row, nested_ns) in rows.iter().zip(waits::nested_suspended_ns(&rows)) {
            let Some(path) = self.paths.index_of(row) else {
                continue;
            };
            let source = ReportRow::new(profile, row);
            let made = PageRow::of_path(&source, nested_ns, columns, (path, group));
            let made: PageRow = self.with_samples(made, profile, &[row]);
            self.rows.push(made);
            let PagePath {
                first,
                first_from_caller,
                ..
            } = self.paths.list[path];
            parts.push(Part {
                firsts: [first, first_from_caller],
                row,
                nested_ns,
            });
        }
        parts.sort_by_key(|part| part.firsts);
        let [sums, caller_sums] = [0, 1].map(|key| {
            let alike = parts.chunk_by(|a, b| a.firsts[key] == b.firsts[key]);
            Vec::from_iter(alike.filter(|it| it.len() > 1).map(|alike| {
                let rows: Vec<&Row> = alike.iter().map(|part| part.row).collect();
                let nested_ns: u64 =
                    (alike.iter().map(|part| part.nested_ns)).fold(0, u64::saturating_add);
                let place = (alike[0].firsts[key], group);
                let made = PageRow::of_name(profile, &rows, nested_ns, columns, place);
                self.with_samples(made, profile, &rows)
            }))
        });
        self.sums.extend(sums);
        self.caller_sums.extend(caller_sums);
    }

    fn with_samples(&mut self, made: PageRow, profile: &Profile, rows: &[&Row]) -> PageRow {
        let sets = self.samplings.iter_mut().zip(profile.sample_sets());
        made.with_samples(Vec::from_iter(
            sets.map(|(page, it)| page.of_rows(profile, it, rows)),
        ))
    }
}

/// A row, as a part of the flat view's sums.
struct Part<'a> {
    /// Its path's `first` and `first_from_caller`.
    firsts: [usize; 2],
    row: &'a Row,
    nested_ns: u64,
}

/// Numbers each call path once, parents first, whether or not they have rows.
#[derive(Default)]
struct Paths<'a> {
    list: Vec<PagePath>,
    indices: HashMap<(Scope, Option<usize>, &'a str), usize>,
    firsts: HashMap<(Scope, &'a str), usize>,
    /// By the `first` of the caller and of the path.
    firsts_from_callers: HashMap<(Option<usize>, usize), usize>,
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
                        let first: usize = *self.firsts.entry((row.scope, name)).or_insert(index);
                        let caller: Option<usize> = parent.map(|it: usize| self.list[it].first);
                        let from_caller = self.firsts_from_callers.entry((caller, first));
                        self.list.push(PagePath {
                            name: text(name),
                            parent,
                            scope: row.scope,
                            first,
                            first_from_caller: *from_caller.or_insert(index),
                        });
                        index
                    }),
            )
        })
    }
}
