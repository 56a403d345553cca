//! CSV for spreadsheets and data frames: one record for each path and group, and every digit.

use ::csv::Writer;

use super::columns::{Amount, CsvBatch, ReportColumn, ReportRow, Subjects};
use super::text::printable;
use super::{Options, tree};
use crate::profile::{EventInfo, FunctionTable, Profile};

pub(super) fn render(profile: &Profile, options: &Options) -> String {
    let events: Vec<(usize, &EventInfo)> = (options.events(profile).into_iter())
        .filter_map(|index| Some((index, profile.events.get(index)?)))
        .collect();
    let subjects = Subjects {
        profile,
        events: &events,
        metrics: &options.metrics(profile),
    };
    let trees = tree::trees(profile, &options.sort);
    let nodes = trees.iter().flat_map(|tree| &tree.nodes);
    let rows: Vec<ReportRow> = ReportRow::all(profile, nodes.map(|node| node.row));

    let mut columns: Vec<ReportColumn> = subjects.columns(|spec| spec.csv.is_some());
    columns.retain(|it| it.spec.csv == Some(CsvBatch::First) || it.applies(profile, &rows));
    columns.sort_by_key(|column| column.spec.csv);

    // Records of one length, made of strings and written to memory, cannot fail.
    let mut writer = Writer::from_writer(Vec::new());
    let _ = writer.write_record(columns.iter().map(|column| inert(&column.key())));
    for row in rows {
        let _ = writer.write_record(columns.iter().map(|column| field(column, &row)));
    }
    String::from_utf8(writer.into_inner().unwrap_or_default()).unwrap_or_default()
}

/// A record for each function, and one for each of its callers with the part of the total that came from there.
pub fn render_functions(table: &FunctionTable) -> String {
    let mut writer = Writer::from_writer(Vec::new());
    let headings = [
        "function",
        "caller",
        "inlined",
        "where",
        "event",
        "self",
        "total",
        "self_samples",
        "total_samples",
    ];
    let _ = writer.write_record(headings);
    for function in &table.functions {
        let callers = (function.callers.iter()).map(|(caller, total)| (&**caller, None, *total));
        for (caller, own, total) in [("", Some(function.own), function.total)]
            .into_iter()
            .chain(callers)
        {
            let inlined: &str = if function.is_inlined { "true" } else { "false" };
            let texts = [
                &function.name,
                caller,
                inlined,
                function.place.as_deref().unwrap_or(""),
                &table.subject,
            ];
            let amounts = [own, Some(total)];
            let counts = amounts.map(|it| it.filter(|_| !table.is_exact).map(|it| it.count));
            let figures = amounts
                .map(|it| it.map(|it| it.weight))
                .into_iter()
                .chain(counts);
            let figures = figures.map(|it| it.map(|it| it.to_string()).unwrap_or_default());
            let _ = writer.write_record(texts.into_iter().map(inert).chain(figures));
        }
    }
    String::from_utf8(writer.into_inner().unwrap_or_default()).unwrap_or_default()
}

fn field(column: &ReportColumn, row: &ReportRow) -> String {
    match column.amount(row) {
        None => String::new(),
        Some(Amount::Text(text)) => inert(&text),
        Some(Amount::Whole(number)) if column.scale() == 1.0 => number.to_string(),
        Some(Amount::Whole(number)) => (number as f64 * column.scale()).to_string(),
        Some(Amount::Real(number)) => (number * column.scale()).to_string(),
        Some(Amount::Parts(shares)) => shares.map(|share| share.to_string()).join(" "),
    }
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
