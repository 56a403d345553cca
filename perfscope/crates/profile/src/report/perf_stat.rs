//! The layouts of `perf stat -x,` and `perf stat -j`. perf's fields keep their positions and keys,
//! and the region's come after them.

use perfscope_events::metric::{Metric, MetricValue};

use super::csv::not_a_formula;
use super::text::{printable, to_json};
use super::{Options, tree};
use crate::profile::{Aggregate, EventInfo, Place, Profile, Row};

/// One line of either layout. A counter's further metrics have lines without a counter.
struct StatLine<'a> {
    row: &'a Row,
    /// How many CPUs the group adds up, in the modes in which perf says so.
    cpus: Option<u32>,
    counter: Option<CounterValue<'a>>,
    /// With its error.
    metric: Option<(&'a Metric, &'a MetricValue, f64)>,
}

struct CounterValue<'a> {
    event: String,
    amount: StatValue,
    /// In the unit of `amount`.
    error: f64,
    unit: &'a str,
    running_ns: u64,
    percent_running: u64,
}

enum StatValue {
    Whole(u64),
    Scaled(f64),
    Missing(&'static str),
}

pub(super) fn render_csv(profile: &Profile, options: &Options) -> String {
    render(profile, options, |line| {
        let mut fields: Vec<String> = csv_fields(line);
        fields.extend(profile.is_part.then(|| "part".to_owned()));
        fields.join(",")
    })
}

pub(super) fn render_json(profile: &Profile, options: &Options) -> String {
    render(profile, options, |line| {
        let members = json_members(line, profile.aggregate).into_iter();
        let members: Vec<_> = members
            .chain(profile.is_part.then(|| ("part", true.to_string())))
            .map(|(key, value)| format!("\"{key}\" : {value}"))
            .collect();
        format!("{{{}}}", members.join(", "))
    })
}

fn render(profile: &Profile, options: &Options, layout: impl Fn(StatLine) -> String) -> String {
    let events = options.events(profile);
    let metrics: Vec<_> = (options.metrics(profile).into_iter())
        .map(|metric| (metric, host_event(profile, metric, &events)))
        .collect();
    let shows_cpus = profile.aggregate.is_by_cpu() && profile.aggregate != Aggregate::Cpu;

    let mut output = String::new();
    for tree in tree::trees(profile, &options.sort) {
        let cpus = tree
            .nodes
            .first()
            .filter(|_| shows_cpus)
            .map(|node| profile.aggregated(node.row));
        for row in tree.nodes.iter().map(|node| node.row) {
            let (values, errors) = (profile.metric_values(row), profile.metric_errors(row));
            // `None` stands for wall time, which also carries the metrics that no event does.
            for event in events.iter().copied().map(Some).chain([None]) {
                let mut hosted = (metrics.iter().filter(|(_, host)| *host == event)).filter_map(
                    |&(index, _)| {
                        Some((
                            profile.metrics.shown().get(index)?,
                            values.get(index)?.as_ref()?,
                            *errors.get(index)?,
                        ))
                    },
                );
                let counter = event.map_or(Some(duration_time(row)), |event| {
                    counter(profile, row, event)
                });
                let first = StatLine {
                    row,
                    cpus,
                    counter,
                    metric: hosted.next(),
                };
                let further = hosted.map(|metric| StatLine {
                    row,
                    cpus,
                    counter: None,
                    metric: Some(metric),
                });
                for line in std::iter::once(first).chain(further) {
                    output += &layout(line);
                    output.push('\n');
                }
            }
        }
    }
    output
}

/// perf prints a metric beside the first event that it reads.
fn host_event(profile: &Profile, metric: usize, shown: &[usize]) -> Option<usize> {
    let keys = profile.metrics.keys(metric).iter();
    keys.filter_map(|key| profile.event_index(key.as_ref()))
        .find(|event| shown.contains(event))
}

fn duration_time(row: &Row) -> CounterValue<'static> {
    CounterValue {
        event: "duration_time".to_owned(),
        amount: (row.wall()).map_or(StatValue::Missing("<not counted>"), |wall| {
            StatValue::Whole(wall.total)
        }),
        error: row.estimated.wall_error_ns.total as f64,
        unit: "ns",
        running_ns: row.wall_ns.total,
        percent_running: 100,
    }
}

fn counter<'a>(profile: &'a Profile, row: &Row, index: usize) -> Option<CounterValue<'a>> {
    let event = profile.events.get(index)?;
    let tally = row.count(index).map(|count| count.total);
    let (unit, scale) = match event.unit.as_str() {
        "ns" => ("msec", event.scale / 1e6),
        unit => (unit, event.scale),
    };
    let amount = match row.total(index) {
        Some(count) if scale == 1.0 => StatValue::Whole(count),
        Some(count) => StatValue::Scaled(count as f64 * scale),
        None if tally.is_none() && profile.unavailable(&event.key).is_some() => {
            StatValue::Missing("<not supported>")
        }
        None => StatValue::Missing("<not counted>"),
    };
    let (running_ns, enabled_ns) = tally.map_or((0, 0), |tally| (tally.running, tally.enabled));
    let percent_running = (u128::from(running_ns) * 100)
        .checked_div(enabled_ns.into())
        .map_or(100, |percent| percent.try_into().unwrap_or(u64::MAX));
    Some(CounterValue {
        event: perf_name(event),
        amount,
        error: row.count_error(index).total as f64 * scale,
        unit,
        running_ns,
        percent_running,
    })
}

/// perf adds `:u` to a plain event for which it had to leave the kernel out.
fn perf_name(event: &EventInfo) -> String {
    let (name, repeat) = event
        .key
        .split_at(event.key.find('#').unwrap_or(event.key.len()));
    let modifier = if event.user_only && !name.contains([':', '/']) {
        ":u"
    } else {
        ""
    };
    format!("{name}{modifier}{repeat}")
}

fn metric_unit(metric: &Metric) -> String {
    if metric.unit.is_empty() {
        metric.name.clone()
    } else {
        format!("{}  {}", metric.unit, metric.name)
    }
}

/// Of a line's count and of its metric, where it has those.
fn errors(
    counter: Option<&CounterValue>,
    metric: Option<(&Metric, &MetricValue, f64)>,
) -> [Option<String>; 2] {
    let counted = counter.filter(|it| !matches!(it.amount, StatValue::Missing(_)));
    [
        counted.map(|it| it.error),
        metric.map(|(_, _, error)| error),
    ]
    .map(|error| Some(format!("{:.6}", error?)))
}

fn csv_fields(
    StatLine {
        row,
        cpus,
        counter,
        metric,
    }: StatLine,
) -> Vec<String> {
    let errors = errors(counter.as_ref(), metric);
    let mut fields: Vec<String> = row
        .place
        .label()
        .as_deref()
        .map(unquoted)
        .into_iter()
        .collect();
    fields.extend(cpus.map(|cpus| cpus.to_string()));
    fields.extend(counter.map_or_else(Default::default, |counter| {
        let value = match counter.amount {
            StatValue::Whole(count) => count.to_string(),
            // perf's two decimals would round a region of a few microseconds to nothing.
            StatValue::Scaled(value) if value > 0.0 && value < 1.0 => format!("{value:.6}"),
            StatValue::Scaled(value) => format!("{value:.2}"),
            StatValue::Missing(why) => why.to_owned(),
        };
        let percent = format!("{}.00", counter.percent_running);
        [
            value,
            unquoted(counter.unit),
            unquoted(&counter.event),
            counter.running_ns.to_string(),
            percent,
        ]
    }));
    fields.extend(metric.map_or_else(Default::default, |(metric, value, _)| {
        [
            format!("{:.6}", value.value),
            unquoted(&metric_unit(metric)),
        ]
    }));
    fields.push(unquoted(&row.path.join(" > ")));
    fields.extend([
        row.scope.name().to_owned(),
        row.calls.to_string(),
        row.open.to_string(),
    ]);
    fields.extend(row.is_stopped.then(|| "stopped".to_owned()));
    fields.extend(row.is_simulated.then(|| "simulated".to_owned()));
    if row.is_estimated() {
        fields.push("estimated".to_owned());
        fields.extend(errors.map(Option::unwrap_or_default));
    }
    fields
}

/// Scripts split perf's lines at every comma, so text may hold neither commas nor quotes.
fn unquoted(text: &str) -> String {
    not_a_formula(
        printable(text)
            .replace(',', r"\u{2c}")
            .replace('"', r"\u{22}"),
    )
}

/// Keys, and values that are JSON already: perf's numbers have a fixed number of decimals.
fn json_members(
    StatLine {
        row,
        cpus,
        counter,
        metric,
    }: StatLine,
    mode: Aggregate,
) -> Vec<(&'static str, String)> {
    let errors = errors(counter.as_ref(), metric);
    let mut members = Vec::new();
    match &row.place {
        Place::Global => {}
        Place::Cpu(cpu) => members.push(("cpu", to_json(&cpu.to_string()))),
        place => members.push((mode.name(), to_json(&place.to_string()))),
    }
    members.extend(cpus.map(|cpus| ("counters", cpus.to_string())));
    if let Some(counter) = counter {
        let value = match counter.amount {
            StatValue::Whole(count) => format!("{count}.000000"),
            StatValue::Scaled(value) => format!("{value:.6}"),
            StatValue::Missing(why) => why.to_owned(),
        };
        members.extend([
            ("counter-value", to_json(&value)),
            ("unit", to_json(counter.unit)),
            ("event", to_json(&counter.event)),
            ("event-runtime", counter.running_ns.to_string()),
            ("pcnt-running", format!("{}.00", counter.percent_running)),
        ]);
    }
    if let Some((metric, value, _)) = metric {
        members.push(("metric-value", format!("\"{:.6}\"", value.value)));
        members.push(("metric-unit", to_json(&metric_unit(metric))));
        let verdict = value
            .past_threshold
            .map(|past| if past { "bad" } else { "good" });
        members.extend(verdict.map(|verdict| ("metric-threshold", to_json(verdict))));
    }
    members.extend([
        ("region", to_json(&row.path.join(" > "))),
        ("scope", to_json(row.scope.name())),
        ("calls", row.calls.to_string()),
        ("open", row.open.to_string()),
    ]);
    members.extend(row.is_stopped.then(|| ("stopped", true.to_string())));
    members.extend(row.is_simulated.then(|| ("simulated", true.to_string())));
    if row.is_estimated() {
        members.push(("estimated", true.to_string()));
        let errors = ["counter-error", "metric-error"].into_iter().zip(errors);
        members.extend(errors.filter_map(|(key, error)| Some((key, to_json(&error?)))));
    }
    members
}
