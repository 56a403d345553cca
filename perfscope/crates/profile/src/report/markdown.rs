//! GitHub-flavoured Markdown, for pull requests: one table for each scope and group, then notes.

use super::columns::{Amount, CellValue, Per, ReportColumn, ReportRow, Subjects, ValueKind};
use super::text::printable;
use super::tree::{ReportNode, ReportTree, trees};
use super::{Options, estimates, spread, table};
use crate::profile::{EventInfo, Profile, Row, Scope};

/// The table's mark for a value that was not counted, which its notes explain.
const MISSING: &str = "-";

pub(super) fn render(profile: &Profile, options: &Options) -> String {
    let all_events = options.counted_events(profile);
    let mut events = all_events.clone();
    events.retain(|&(index, _)| Some(index) != profile.simulated_instructions());
    let metrics = options.metrics_with_values(profile);

    let subjects = Subjects {
        profile,
        events: &events,
        metrics: &metrics,
    };
    let rows: Vec<ReportRow> = ReportRow::all(profile, &profile.rows);
    let columns: Vec<ReportColumn> = subjects.shown(&rows, |spec| spec.markdown.is_some());

    let mut header: Vec<String> = vec!["Region".to_owned()];
    header.extend(columns.iter().map(column_heading));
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
            page += &table_line(&cells(profile, node, &columns));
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
    let mut header: Vec<String> = vec!["Region".to_owned()];
    header.extend(columns.iter().map(|column| cell_code(column.title)));
    let rule: String = "--:|".repeat(columns.len());
    let mut text: String = format!("\n#### One run\n\n{}|:--|{rule}\n", table_line(&header));
    for (line, region) in regions.iter().enumerate() {
        let mut cells: Vec<String> = vec![cell_code(&region.path.join(" > "))];
        if region.scope != Scope::Thread {
            cells[0] += &format!(" (whole {})", region.scope.name());
        }
        cells.extend(columns.iter().map(|column| match &column.cells[line] {
            Some([mean, deviation]) => {
                let (sign, mean) = mean.split_at(usize::from(mean.starts_with(['~', '<'])));
                format!("{}{} {deviation}", signs(sign), plain(mean))
            }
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

fn column_heading(column: &ReportColumn) -> String {
    let heading: &str = column.heading(column.spec.markdown.unwrap_or_default());
    match (column.spec.per, column.unit()) {
        (Per::Row, _) => heading.to_owned(),
        (Per::Event, _) | (Per::Metric, "") => cell_code(heading),
        (Per::Metric, unit) => cell_code(&format!("{heading} ({unit})")),
    }
}

fn cells(profile: &Profile, node: &ReportNode, columns: &[ReportColumn]) -> Vec<String> {
    let indent: String = "&emsp;".repeat(node.depth);
    let mut cells = vec![indent + &cell_code(&node.label()) + mark(profile, node.row)];
    let row = ReportRow::new(profile, node.row);
    cells.extend(columns.iter().map(|column| cell(column, &row)));
    cells
}

fn cell(column: &ReportColumn, row: &ReportRow) -> String {
    let cell: CellValue = column.cell(row);
    let value: Option<f64> = cell.amount.as_ref().and_then(Amount::number);
    let margin: String = match value.filter(|_| cell.error > 0.0 && !cell.certainty.is_upper_bound)
    {
        Some(value) => format!(" {}", estimates::margin(cell.error / value.abs())),
        None => String::new(),
    };
    let text: String = match cell.amount {
        None => return MISSING.to_owned(),
        Some(Amount::Whole(calls)) if column.spec.kind == ValueKind::Calls => calls.to_string(),
        Some(amount) => plain(&column.text(&amount)),
    };
    let text: String = signs(cell.certainty.signs()) + &text + &margin;
    match cell.is_past_threshold {
        true => format!("**! {text}**"),
        false => text,
    }
}

/// Two tildes in a line would strike out what lies between them, and `<` can open a tag.
pub fn signs(signs: &str) -> String {
    signs.replace('~', r"\~").replace('<', r"\<")
}

fn mark(profile: &Profile, row: &Row) -> &'static str {
    match (row.open, profile.is_too_short(row)) {
        _ if row.is_stopped => " (stopped)",
        (1.., _) => " (open)",
        _ if row.is_mostly_overhead() => table::labels::OVERHEAD,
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
    code(&text.replace(r"\|", r"\u{5c}|")).replace('|', r"\|")
}
