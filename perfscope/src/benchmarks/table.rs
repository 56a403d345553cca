//! The table that follows criterion's own output: every event for one iteration, and the metrics.

use std::path::Path;

use perfscope_profile::profile::{EventInfo, Profile, Row, Scope};
use perfscope_profile::report::table::grid::{Block, Cell, Column, LineLabel, Style, TextPage};
use perfscope_profile::report::text::printable;
use perfscope_profile::report::{Options, units};

use super::choice::ANALYSED;

/// `files` says where the profiles are, if any could be saved.
pub(super) fn render(profile: &Profile, files: Option<&Path>, options: &Options) -> String {
    let rows: &[Row] = &profile.rows;
    let mut page = TextPage::new(options);
    let mut title: String = "perfscope: mean of one iteration".to_owned();
    title.extend((rows.iter().any(|row| row.scope == Scope::Process)).then_some(", all threads"));
    title.extend(profile.is_simulated().then_some(", simulated"));
    page.title(&title);
    let label = |row: &Row| LineLabel {
        name: printable(row.name()).into_owned(),
        ..LineLabel::default()
    };
    let labels: Vec<LineLabel> = rows.iter().map(label).collect();
    page.grid("benchmark", &labels, &[counts(profile), metrics(profile)]);

    page.end_line();
    if rows.iter().any(|row| shows_a_scaled_figure(profile, row)) {
        page.note(
            "~",
            Style::Caution,
            "scaled: the event shared a counter with others",
        );
    }
    let mut note = |text: &str| page.note("note:", Style::Bold, text);
    for (cause, names) in profile.unavailable_by_cause() {
        note(&format!("no value for {}: {cause}", names.join(", ")));
    }
    let user_only = shown_events(profile).filter(|(_, event)| event.user_only);
    let user_only: Vec<&str> = user_only.map(|(_, event)| event.key.as_str()).collect();
    if !user_only.is_empty() {
        note(&format!(
            "counted in user space only: {}",
            user_only.join(", ")
        ));
    }
    if rows.iter().any(|row| row.total(ANALYSED) == Some(0)) {
        note(
            "criterion cannot take a count of 0, and is given a tiny offset; where the count is 0, \
              its outliers and its percentages of change describe only that offset",
        );
    }
    if let Some(files) = files {
        note(&format!("profiles are in {}", files.display()));
    }
    for warning in &profile.warnings {
        page.note("warning:", Style::Caution, warning);
    }
    page.end_line();
    page.finish()
}

/// Metrics may need further copies of an event. The profile keeps them as `name#2`.
fn is_repeat(event: &EventInfo) -> bool {
    event.key.contains('#')
}

/// The events that get a column, with their indices.
fn shown_events(profile: &Profile) -> impl Iterator<Item = (usize, &EventInfo)> {
    (profile.events.iter().enumerate())
        .filter(|&(index, event)| profile.is_counted(index) && !is_repeat(event))
}

fn shows_a_scaled_figure(profile: &Profile, row: &Row) -> bool {
    let mut counts = shown_events(profile).filter_map(|(index, _)| row.count(index));
    counts.any(|count| count.total.is_estimate() && count.total.value().is_some())
        || (profile.metric_values(row).iter().enumerate())
            .any(|(index, value)| value.is_some() && profile.is_estimated_metric(row, index))
}

pub(super) fn of_one_iteration(row: &Row, event: usize) -> Option<f64> {
    let tally = row.count(event)?.total;
    Some(tally.value()? as f64 / if tally.is_peak { 1.0 } else { row.calls as f64 })
}

fn counts(profile: &Profile) -> Vec<Block> {
    let of_event = |(index, event): (usize, &EventInfo)| {
        let cell = |row: &Row| {
            let tally = row.count(index)?.total;
            let mark: &str = if tally.is_estimate() { "~" } else { "" };
            let mean: String = units::quantity(event, of_one_iteration(row, index)?);
            Some(Cell::plain(format!("{mark}{mean}")))
        };
        block(&event.key, profile.rows.iter().map(cell))
    };
    let wall_time = |row: &Row| {
        Some(Cell::plain(units::duration(
            row.wall()?.total as f64 / row.calls as f64,
        )))
    };
    shown_events(profile)
        .map(of_event)
        .chain(
            (!profile.is_simulated())
                .then(|| block("wall time", profile.rows.iter().map(wall_time))),
        )
        .collect()
}

fn metrics(profile: &Profile) -> Vec<Block> {
    let values: Vec<_> = profile
        .rows
        .iter()
        .map(|row| profile.metric_values(row))
        .collect();
    let mut blocks: Vec<Block> = Vec::new();
    for (index, metric) in profile.metrics.shown().iter().enumerate() {
        let column = || {
            values
                .iter()
                .map(|row| Some(row.get(index)?.as_ref()?.value))
        };
        if column().any(|value| value.is_some()) {
            let heading: String = match metric.unit.as_str() {
                "" => metric.name.clone(),
                unit => format!("{} ({unit})", metric.name),
            };
            let cell = |(value, row): (Option<f64>, &Row)| {
                let is_scaled: bool = profile.is_estimated_metric(row, index);
                let mark: &str = if is_scaled { "~" } else { "" };
                Some(Cell::plain(format!("{mark}{}", units::number(value?))))
            };
            blocks.push(block(&heading, column().zip(&profile.rows).map(cell)));
        }
    }
    blocks
}

fn block(heading: &str, cells: impl Iterator<Item = Option<Cell>>) -> Block {
    let cells = cells.map(|cell| cell.unwrap_or_else(Cell::missing));
    Block::new("", vec![Column::new(heading, cells)])
}

#[cfg(test)]
mod tests {
    use perfscope_profile::profile::{Place, Split, Tally};

    use super::*;

    const MS: u64 = 1_000_000;

    type Change = fn(&mut Profile);

    /// Gives an event of the only benchmark a counter for this much of its 10 ms.
    fn count(profile: &mut Profile, event: usize, raw: u64, running_ns: u64) {
        let total = Tally::scale(raw, 10 * MS, running_ns);
        profile.rows[0].counts[event] = Some(Split { total, own: total });
    }

    /// The table of one benchmark, with its line breaks undone.
    fn text_after(change: Change, files: Option<&Path>) -> String {
        let mut profile = Profile {
            events: Vec::from(["instructions", "cycles"].map(EventInfo::named)),
            rows: vec![Row {
                calls: 1,
                counts: vec![None; 2],
                ..Row::empty(vec!["sort".into()], Scope::Thread, Place::Global, 0)
            }],
            ..Profile::default()
        };
        count(&mut profile, ANALYSED, 70, 10 * MS);
        count(&mut profile, 1, 30, 10 * MS);
        change(&mut profile);
        let table: String = render(&profile, files, &Options::default());
        Vec::from_iter(table.split_whitespace()).join(" ")
    }

    #[track_caller]
    fn assert_noted(note: &str, with: Change, without: &[Change]) {
        let text: String = text_after(with, None);
        assert!(text.contains(note), "no `{note}` in: {text}");
        for &change in without {
            let text: String = text_after(change, None);
            assert!(!text.contains(note), "`{note}` in: {text}");
        }
    }

    #[test]
    fn a_scaled_count_is_marked_and_explained() {
        for note in ["~60", "~ scaled: the event shared a counter"] {
            assert_noted(
                note,
                |it| count(it, 1, 30, 5 * MS),
                // The second ran too briefly to have a value.
                &[|it| count(it, 1, 60, 10 * MS), |it| count(it, 1, 30, 10)],
            );
        }
    }

    #[test]
    fn a_scaled_copy_of_an_event_shows_only_in_the_metric_that_reads_it() {
        fn count_copy(profile: &mut Profile, raw: u64, running_ns: u64) {
            profile.events[1].key = "cycles#2".to_owned();
            count(profile, 1, raw, running_ns);
        }
        fn show_ipc(profile: &mut Profile) {
            let saved = r#"{"format": 1, "aggregate": "global", "rows": [], "metric_definitions": {
                "shown": [{"name": "IPC", "formula": "instructions / cycles", "description": "",
                    "unit": "", "scale": 1.0, "keys": ["instructions", "cycles#2"], "value_step": 0}],
                "steps": [{"formula": "instructions / cycles", "inputs": {
                    "instructions": {"count": "instructions"}, "cycles": {"count": "cycles#2"}}}]}}"#;
            profile.metrics = Profile::from_json(saved).unwrap().metrics;
        }
        for note in ["~3.50", "~ scaled: the event shared a counter"] {
            assert_noted(
                note,
                |it| {
                    count_copy(it, 10, 5 * MS);
                    show_ipc(it);
                },
                &[
                    |it| {
                        count_copy(it, 20, 10 * MS);
                        show_ipc(it);
                    },
                    |it| count_copy(it, 10, 5 * MS),
                ],
            );
        }
    }

    #[test]
    fn only_an_event_with_a_column_is_said_to_be_counted_in_user_space() {
        assert_noted(
            "note: counted in user space only: cycles",
            |it| it.events[1].user_only = true,
            &[
                |it| it.events[ANALYSED].user_only = true,
                |it| (it.events[1].user_only, it.rows[0].counts[1]) = (true, None),
                |it| (it.events[1].user_only, it.events[1].key) = (true, "cycles#2".to_owned()),
            ],
        );
        assert!(!text_after(|_| {}, None).contains("user space"));
    }

    #[test]
    fn only_a_zero_of_the_analysed_event_has_an_offset() {
        assert_noted(
            "note: criterion cannot take a count of 0",
            |it| count(it, ANALYSED, 0, 10 * MS),
            &[|_| {}, |it| count(it, 1, 0, 10 * MS)],
        );
    }

    #[test]
    fn saved_profiles_are_pointed_to() {
        let text: String = text_after(|_| {}, Some(Path::new("results")));
        assert!(text.ends_with("note: profiles are in results"), "{text}");
        assert!(!text_after(|_| {}, None).contains("profiles are in"));
    }

    #[test]
    fn each_warning_has_a_line() {
        let warn: Change = |it| it.warnings = vec!["one".to_owned(), "two".to_owned()];
        let text: String = text_after(warn, None);
        assert!(text.ends_with("warning: one warning: two"), "{text}");
        assert!(!text_after(|_| {}, None).contains("warning:"));
    }
}
