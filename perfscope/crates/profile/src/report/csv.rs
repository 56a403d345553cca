//! CSV for spreadsheets and data frames: one record for each path and group, and every digit.

use ::csv::Writer;

use super::text::printable;
use super::{Options, tree};
use crate::profile::{EventInfo, Figure, Place, Profile, Row};

const FIXED_COLUMNS: [&str; 10] = [
    "path",
    "region",
    "scope",
    "group",
    "calls",
    "open",
    "items",
    "too_short",
    "wall_ns",
    "wall_ns.self",
];
const POLL_COLUMNS: [&str; 3] = ["polls", "longest_poll_ns", "suspended_ns"];
const QUANTILES: [(&str, f64); 5] = [
    ("min_ns", 0.0),
    ("p50_ns", 0.5),
    ("p90_ns", 0.9),
    ("p99_ns", 0.99),
    ("max_ns", 1.0),
];

pub(super) fn render(profile: &Profile, options: &Options) -> String {
    let events: Vec<(usize, &EventInfo)> = (options.events(profile).into_iter())
        .filter_map(|index| Some((index, profile.events.get(index)?)))
        .collect();
    let metrics = options.metrics(profile);
    let has_stopped_rows: bool = profile.rows.iter().any(|row| row.is_stopped);

    let mut header: Vec<String> = FIXED_COLUMNS.into_iter().map(str::to_owned).collect();
    header.extend(QUANTILES.map(|(name, _)| name.to_owned()));
    for (_, event) in &events {
        header.extend(["", ".self", ".coverage"].map(|part| inert(&event.key) + part));
    }
    header.extend(
        metrics
            .iter()
            .filter_map(|&index| profile.metrics().nth(index))
            .map(inert),
    );
    // The first release had only the columns so far, which stay in their places.
    header.push("p999_ns".to_owned());
    header.extend(has_stopped_rows.then(|| "stopped".to_owned()));
    header.extend(profile.is_simulated().then(|| "simulated".to_owned()));
    let is_repeated: bool = profile.runs.len() > 1;
    if is_repeated {
        header.extend(["runs", "calls.stddev", "wall_ns.stddev"].map(str::to_owned));
        header.extend(
            events
                .iter()
                .map(|(_, event)| inert(&event.key) + ".stddev"),
        );
    }

    let has_polls: bool = profile.rows.iter().any(|row| row.polls.is_some());
    header.extend(
        POLL_COLUMNS
            .into_iter()
            .filter(|_| has_polls)
            .map(str::to_owned),
    );

    let trees = tree::trees(profile, &options.sort);
    let rows = trees
        .iter()
        .flat_map(|tree| &tree.nodes)
        .map(|node| node.row);
    let records = rows.map(|row| {
        let mut cells = record(profile, row, &events, &metrics);
        cells.push(or_empty(row.call_time.quantile(0.999)));
        cells.extend(has_stopped_rows.then(|| row.is_stopped.to_string()));
        cells.extend(profile.is_simulated().then(|| true.to_string()));
        if is_repeated {
            cells.extend(deviations(profile, row, &events));
        }
        if has_polls {
            let longest_ns: Option<u64> = row.polls.and_then(|polls| polls.longest_ns);
            cells.extend(
                [
                    row.polls.map(|polls| polls.count),
                    longest_ns,
                    row.suspended_ns(),
                ]
                .map(or_empty),
            );
        }
        cells
    });

    // Records of one length, made of strings and written to memory, cannot fail.
    let mut writer = Writer::from_writer(Vec::new());
    for record in std::iter::once(header).chain(records) {
        let _ = writer.write_record(record);
    }
    String::from_utf8(writer.into_inner().unwrap_or_default()).unwrap_or_default()
}

fn record(
    profile: &Profile,
    row: &Row,
    events: &[(usize, &EventInfo)],
    metrics: &[usize],
) -> Vec<String> {
    let mut cells = Vec::from([
        inert(&row.path.join(" > ")),
        inert(row.name()),
        row.scope.name().to_owned(),
        inert(&row.place.to_string()),
        row.calls.to_string(),
        row.open.to_string(),
        or_empty(row.items),
        profile.is_too_short(row).to_string(),
        or_empty(row.wall().map(|wall| wall.total)),
        or_empty(row.wall().map(|wall| wall.own)),
    ]);
    cells.extend(QUANTILES.map(|(_, share)| or_empty(row.call_time.quantile(share))));
    for &(index, event) in events {
        cells.push(in_unit(event, row.total(index)));
        cells.push(in_unit(event, row.own(index)));
        cells.push(or_empty(
            row.count(index).map(|count| count.total.coverage()),
        ));
    }
    let values = profile.metric_values(row);
    cells.extend(metrics.iter().map(|&index| {
        or_empty(
            values
                .get(index)
                .and_then(|value| Some(value.as_ref()?.value)),
        )
    }));
    cells
}

/// The number of runs, and how much one run's totals vary. That is not known for a single group.
fn deviations(profile: &Profile, row: &Row, events: &[(usize, &EventInfo)]) -> Vec<String> {
    let cell = |figure: Figure, scale: Option<f64>| -> String {
        let spread = profile
            .spread(row, figure)
            .filter(|_| row.place == Place::Global);
        or_empty(
            spread
                .zip(scale)
                .map(|(spread, scale)| spread.deviation * scale),
        )
    };
    let mut cells: Vec<String> = Vec::from([profile.runs.len().to_string()]);
    cells.extend([Figure::Calls, Figure::Wall].map(|figure| cell(figure, Some(1.0))));
    for &(index, event) in events {
        cells.push(cell(
            Figure::Event(&event.key),
            row.total(index).and(Some(event.scale)),
        ));
    }
    cells
}

fn in_unit(event: &EventInfo, count: Option<u64>) -> String {
    // An `f64` would drop the last digits of a large count.
    if event.scale == 1.0 {
        or_empty(count)
    } else {
        or_empty(count.map(|count| count as f64 * event.scale))
    }
}

fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Users' text that neither a terminal nor a spreadsheet will act on. CSV can hold line breaks.
fn inert(text: &str) -> String {
    not_a_formula(
        text.split('\n')
            .map(printable)
            .collect::<Vec<_>>()
            .join("\n"),
    )
}

/// Spreadsheets run a cell that starts like a formula, even a quoted one, unless `'` comes first.
pub(super) fn not_a_formula(mut cell: String) -> String {
    if cell.trim_start().starts_with(['=', '+', '-', '@']) {
        cell.insert(0, '\'');
    }
    cell
}
