//! Holds every format to the list of columns.

use std::collections::HashSet;

use serde_json::Value;

use super::{COLUMNS, ColumnSpec, PageView, Per, ReportRow, Subjects};
use crate::profile::tests::{MS, ipc, leaf, recorded, row};
use crate::profile::{Aggregate, Place, Polls, Profile, Tally};
use crate::report::{Format, Options};

/// One row that is in every section of the terminal's table, is open, and has an estimate.
fn profile() -> Profile {
    let mut row = row("work", Place::Global, 9 * MS, &[]);
    let tallies = [Tally::scale(100, 8 * MS, 4 * MS), Tally::scale(600, MS, MS)];
    row.counts = tallies.map(|tally| Some(leaf(tally))).into();
    (row.calls, row.open, row.items, row.is_async) = (4, 1, Some(2), true);
    row.call_time.record(3 * MS, 3);
    row.polls = Some(Polls {
        count: 7,
        longest_ns: Some(2 * MS),
        suspended_ns: 5 * MS,
        lifetime_ns: 0,
    });
    let mut profile: Profile = recorded(&["cycles", "instructions"], vec![row]);
    profile.metrics = ipc();
    profile.regroup(Aggregate::Global).unwrap()
}

/// The heading and the text of each column that `heading` names.
fn expected(heading: fn(&ColumnSpec) -> Option<&'static str>) -> Vec<(String, String)> {
    let profile: Profile = profile();
    let rows: Vec<ReportRow> = ReportRow::all(&profile, &profile.rows);
    let subjects = Subjects {
        profile: &profile,
        events: &Options::default().counted_events(&profile),
        metrics: &[0],
    };
    let columns = subjects.shown(&rows, |spec| heading(spec).is_some());
    let described = columns.iter().map(|column| {
        let cell = column.cell(&rows[0]);
        let text = (cell.amount).map(|it| [cell.certainty.signs(), &column.text(&it)].concat());
        let heading: &str = column.heading(heading(column.spec).unwrap());
        (heading.to_owned(), text.unwrap_or_default())
    });
    described.collect()
}

#[test]
fn each_entry_has_a_key_of_its_own_and_is_in_some_format() {
    let mut keys = HashSet::new();
    for spec in COLUMNS {
        assert!(keys.insert((spec.per as u8, spec.key)), "{}", spec.key);
        let is_for_people = spec.markdown.or(spec.page).is_some() || !spec.sections.is_empty();
        assert!(is_for_people || spec.csv.is_some(), "{}", spec.key);
    }
}

#[test]
fn csv_keeps_the_names_and_places_that_were_released() {
    let csv: String = profile().render(Format::Csv);
    let released = "path,region,scope,group,calls,open,items,too_short,wall_ns,wall_ns.self,\
        min_ns,p50_ns,p90_ns,p99_ns,max_ns,cycles,cycles.self,cycles.coverage,instructions,\
        instructions.self,instructions.coverage,IPC,p999_ns,polls,longest_poll_ns,suspended_ns";
    assert!(csv.starts_with(released), "{csv}");
    let header: Vec<&str> = csv.lines().next().unwrap().split(',').collect();
    for (key, _) in expected(|spec| {
        spec.csv
            .filter(|_| spec.per == Per::Row)
            .and(Some(spec.key))
    }) {
        assert!(header.contains(&key.as_str()), "no {key} in {csv}");
    }
}

#[test]
fn the_terminal_has_each_of_its_columns() {
    let table: String = profile().render(Format::Table);
    let heading = |spec: &ColumnSpec| spec.sections.first().and(Some(spec.terminal_heading));
    for (heading, text) in expected(heading) {
        let has_both: bool = table.contains(&heading) && table.contains(&text);
        assert!(has_both, "no {heading} of {text} in\n{table}");
    }
}

#[test]
fn markdown_has_its_columns_and_no_others() {
    let markdown: String = profile().render(Format::Markdown);
    let mut lines = markdown.lines().filter(|line| line.starts_with("| "));
    let mut cells = || -> Vec<String> {
        let cells = lines.next().unwrap().trim_end_matches(" |").split(" | ");
        cells
            .skip(1)
            .map(|it| it.replace(['`', '\\'], ""))
            .collect()
    };
    let found: Vec<(String, String)> = cells().into_iter().zip(cells()).collect();
    assert_eq!(found, expected(|spec| spec.markdown));
    assert!(found.contains(&("cycles".to_owned(), "≥~200".to_owned())));
}

#[test]
fn the_page_is_given_its_columns_and_their_signs() {
    let html: String = profile().render(Format::Html);
    let (_, data) = html.split_once("type=\"application/json\">").unwrap();
    let data: Value = serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap();
    let listed = expected(|spec| spec.page.filter(|_| spec.page_view != PageView::Own));
    let columns: &[Value] = data["columns"].as_array().unwrap();
    assert_eq!(columns.len(), listed.len());
    for (column, (heading, text)) in columns.iter().zip(listed) {
        assert!(heading.is_empty() || column["name"] == heading, "{column}");
        let list: &str = match column["view"].as_str().unwrap() {
            "total" => "total",
            "metric" => "metrics",
            _ => "figures",
        };
        let signs = data["rows"][0]["signs"][list][column["index"].to_string()].as_str();
        let (listed_signs, _) = text.split_once(|c: char| c.is_ascii_digit()).unwrap();
        assert_eq!(signs.unwrap_or(""), listed_signs, "{column}");
    }
}
