//! Markdown, read by pulldown-cmark with GitHub's extensions.

use perfscope::{Format, Profile};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::samples::{self, AWKWARD_NAMES};

#[derive(Default)]
struct Document {
    headings: Vec<String>,
    /// Of all tables, with their heads.
    rows: Vec<Vec<String>>,
    notes: String,
}

/// Panics at any markup that a report has no use for, such as a link or HTML.
fn parse(profile: &Profile) -> Document {
    let markdown = profile.render(Format::Markdown);
    assert!(!markdown.contains(|c: char| c.is_control() && c != '\n'));
    let mut document = Document::default();
    let mut text = String::new();
    for event in Parser::new_ext(
        &markdown,
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH,
    ) {
        match event {
            Event::Text(part) | Event::Code(part) => text += &part,
            Event::Start(Tag::TableHead | Tag::TableRow) => document.rows.push(Vec::new()),
            Event::End(TagEnd::TableCell) => document
                .rows
                .last_mut()
                .unwrap()
                .push(std::mem::take(&mut text)),
            Event::End(TagEnd::Heading(_)) => document.headings.push(std::mem::take(&mut text)),
            Event::End(TagEnd::CodeBlock) => document.notes += &std::mem::take(&mut text),
            Event::Start(
                Tag::Heading { .. }
                | Tag::Table(_)
                | Tag::TableCell
                | Tag::CodeBlock(_)
                | Tag::Strong,
            )
            | Event::End(_) => {}
            other => panic!("{other:?} in\n{markdown}"),
        }
    }
    document
}

#[test]
fn the_table_marks_estimates_thresholds_and_what_was_not_counted() {
    let document = parse(&samples::app());
    let rows: Vec<String> = document
        .rows
        .iter()
        .map(|row| row.join("|").replace('\u{2003}', "."))
        .collect();
    assert_eq!(
        rows,
        [
            "Region|Calls|Wall|Self|p50|p99|task-clock|page-faults|instructions|per_fault|per_ns (insn)",
            "main|1|10.0 ms|1.00 ms|10.0 ms|10.0 ms|5.00 ms|10.0k|~30.0k|! ~3.00|~0.0060",
            ".parse|4|6.00 ms|2.00 ms|1.50 ms|1.50 ms|3.00 ms|6000|~18.0k|! ~3.00|~0.0060",
            "..lex|40|4.00 ms|4.00 ms|100 µs|100 µs|2.00 ms|4000|~12.0k|! ~3.00|~0.0060",
            ".load|2|3.00 ms|3.00 ms|1.50 ms|1.50 ms|1.50 ms|3000|-|-|-",
        ]
    );
    assert!(
        document
            .notes
            .contains(&format!("cycles, IPC not counted: {}", samples::NO_PMU))
    );
}

#[test]
fn each_group_and_scope_has_a_table() {
    for (profile, groups) in samples::app_in_every_mode() {
        let document = parse(&profile);
        assert_eq!(document.headings[1..], groups);
        assert_eq!(document.rows.len(), 5 * groups.len().max(1));
    }
    assert_eq!(
        parse(&samples::app_with_process_scope()).headings[1..],
        ["Whole process"]
    );
}

#[test]
fn helping_with_a_region_is_not_shown_as_no_time() {
    let rows = parse(&samples::app_with_helper()).rows;
    let helping = rows.iter().find(|row| row[1] == "0").unwrap();
    assert_eq!(helping[..4], ["main", "0", "-", "-"]);
}

#[test]
fn awkward_names_stay_text() {
    let document = parse(&samples::awkward());
    let names: Vec<&str> = document.rows[1..].iter().map(|row| &*row[0]).collect();
    assert_eq!(names, AWKWARD_NAMES.map(|(_, shown)| shown));
    assert!(
        document.rows[1..]
            .iter()
            .all(|row| row[1] == "1" && row.len() == 11)
    );
    assert!(document.notes.contains("</script>"));
}

#[test]
fn a_backslash_cannot_free_a_pipe() {
    let document = samples::app_document("global", &[None])
        .to_string()
        .replace("\"lex\"", r#""a\\|b""#);
    let lex = &parse(&Profile::from_json(&document).unwrap()).rows[3];
    assert_eq!((lex[0].trim(), &*lex[1]), (r"a\u{5c}|b", "40"));
}
