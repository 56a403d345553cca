//! GitHub-flavoured Markdown, for pull requests: one table for each scope and group, then notes.

use super::text::printable;
use super::tree::{ReportNode, ReportTree, shown_weight, trees};
use super::{Options, spread, table, units};
use crate::profile::{EventInfo, Profile, Row, Scope, Split};

/// The table's mark for a value that was not counted, which its notes explain.
const MISSING: &str = "-";

pub(super) fn render(profile: &Profile, options: &Options) -> String {
    let all_events = options.counted_events(profile);
    let mut events = all_events.clone();
    events.retain(|&(index, _)| Some(index) != profile.simulated_instructions());
    let metrics = options.metrics_with_values(profile);

    let figures: &[&str] = match profile.is_simulated() {
        true => &["Instructions", "Self"],
        false => &["Wall", "Self", "p50", "p99"],
    };
    let mut header = Vec::from_iter(
        ["Region", "Calls"]
            .iter()
            .chain(figures)
            .map(|it| it.to_string()),
    );
    header.extend(events.iter().map(|(_, event)| cell_code(&event.key)));
    let described = metrics
        .iter()
        .filter_map(|&index| profile.metrics.shown().get(index));
    header.extend(described.map(|metric| match metric.unit.as_str() {
        "" => cell_code(&metric.name),
        unit => cell_code(&format!("{} ({unit})", metric.name)),
    }));
    let head = format!(
        "{}|:--|{}\n",
        table_line(&header),
        "--:|".repeat(header.len() - 1)
    );

    let mut page = format!("### {}\n", code(&table::title(profile)));
    page.extend(table::distortion(profile).map(|text| format!("\n    {}\n", printable(&text))));
    if profile.rows.is_empty() {
        page += "\nNo regions were recorded.\n";
    }
    let trees: Vec<ReportTree> = trees(profile, &options.sort);
    for tree in &trees {
        page.extend(heading(tree).map(|heading| format!("\n#### {heading}\n")));
        page.extend(["\n", &head]);
        for node in &tree.nodes {
            page += &table_line(&cells(profile, node, &events, &metrics));
        }
    }
    page += &spread_table(profile, &trees, &all_events);
    // These quote users' text, and nothing in an indented block is markup.
    let texts = [
        table::waits_and_slowest_alone(profile, options),
        table::notes_alone(profile, options),
    ];
    for text in texts.iter().filter(|text| !text.trim().is_empty()) {
        page.push('\n');
        page.extend(
            text.trim_matches('\n')
                .lines()
                .map(|line| format!("    {line}\n")),
        );
    }
    page
}

/// Empty without repeated runs.
fn spread_table(profile: &Profile, trees: &[ReportTree], events: &[(usize, &EventInfo)]) -> String {
    let rows = Vec::from_iter(
        trees
            .iter()
            .flat_map(|tree| &tree.nodes)
            .map(|node| node.row),
    );
    let regions: Vec<Row> = spread::regions(profile, &rows);
    if regions.is_empty() {
        return String::new();
    }
    let columns = spread::columns(profile, &regions, events);
    let mut header: Vec<String> = Vec::from(["Region".to_owned()]);
    header.extend(columns.iter().map(|column| cell_code(column.title)));
    let rule: String = "--:|".repeat(columns.len());
    let mut text: String = format!("\n#### One run\n\n{}|:--|{rule}\n", table_line(&header));
    for (line, region) in regions.iter().enumerate() {
        let mut cells: Vec<String> = Vec::from([cell_code(&region.path.join(" > "))]);
        if region.scope != Scope::Thread {
            cells[0] += &format!(" (whole {})", region.scope.name());
        }
        cells.extend(columns.iter().map(|column| match &column.cells[line] {
            Some([mean, deviation]) => format!("{} {deviation}", plain(mean)),
            None => MISSING.to_owned(),
        }));
        text += &table_line(&cells);
    }
    text
}

fn heading(tree: &ReportTree) -> Option<String> {
    let scope = (tree.scope != Scope::Thread).then(|| format!("Whole {}", tree.scope.name()));
    let parts: Vec<String> = scope
        .into_iter()
        .chain(tree.place.label().as_deref().map(code))
        .collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

pub fn table_line(cells: &[String]) -> String {
    format!("| {} |\n", cells.join(" | "))
}

fn cells(
    profile: &Profile,
    node: &ReportNode,
    events: &[(usize, &EventInfo)],
    metrics: &[usize],
) -> Vec<String> {
    let row = node.row;
    let bound = if row.open > 0 { "≥" } else { "" };
    let (_, format) = units::of_weight(profile);
    let weight = |pick: fn(Split<u64>) -> u64| match shown_weight(profile, row) {
        Some(weight) => format!("{bound}{}", format(pick(weight) as f64)),
        None => MISSING.to_owned(),
    };
    let call_time = |share| {
        row.call_time
            .quantile(share)
            .map(|ns| units::duration(ns as f64))
    };
    let count = |&(index, event): &(usize, &EventInfo)| {
        let estimate = if row.count(index)?.total.is_estimate() {
            r"\~"
        } else {
            ""
        };
        let quantity = units::quantity(event, row.total(index)? as f64);
        Some(format!("{bound}{estimate}{}", plain(&quantity)))
    };
    let values = profile.metric_values(row);
    let metric = |&index: &usize| {
        let value = values.get(index)?.as_ref()?;
        let estimate: &str = if profile.is_estimated_metric(row, index) {
            r"\~"
        } else {
            ""
        };
        let number = format!("{estimate}{}", units::number(value.value));
        Some(if value.past_threshold == Some(true) {
            format!("**! {number}**")
        } else {
            number
        })
    };

    let name = format!(
        "{}{}{}",
        "&emsp;".repeat(node.depth),
        cell_code(&node.label()),
        mark(profile, row)
    );
    let mut cells = Vec::from([
        name,
        row.calls.to_string(),
        weight(|it| it.total),
        weight(|it| it.own),
    ]);
    let optional = ([0.5, 0.99]
        .into_iter()
        .filter(|_| !row.is_simulated)
        .map(call_time))
    .chain(events.iter().map(count))
    .chain(metrics.iter().map(metric));
    cells.extend(optional.map(|cell| cell.unwrap_or_else(|| MISSING.to_owned())));
    cells
}

fn mark(profile: &Profile, row: &Row) -> &'static str {
    match (row.open, profile.is_too_short(row)) {
        _ if row.is_stopped => " (stopped)",
        (1.., _) => " (open)",
        (0, true) => r" \*",
        (0, false) if row.is_recursive() => " (recursive)",
        (0, false) => "",
    }
}

/// A quantity, whose unit can be any text in a loaded profile.
pub fn plain(quantity: &str) -> String {
    let is_inert = quantity
        .chars()
        .all(|c| c.is_alphanumeric() || " .-".contains(c));
    if is_inert {
        quantity.to_owned()
    } else {
        cell_code(quantity)
    }
}

/// A code span is the one place where GitHub makes nothing of `@name`, `#12`, `:smile:` or a URL.
pub fn code(text: &str) -> String {
    let text = printable(text);
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let needs_padding =
        text.is_empty() || text.starts_with(['`', ' ']) || text.ends_with(['`', ' ']);
    let padding = if needs_padding { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// A pipe ends a cell even within a code span, and parsers disagree about a backslash before one.
pub fn cell_code(text: &str) -> String {
    code(&text.replace(r"\|", r"\u{5c}|")).replace("|", r"\|")
}
