//! Folded stacks, drawn by inferno.

use perfscope::{Format, Profile};

use crate::samples::{self, AWKWARD_NAMES};

/// Each frame's name and total, from the titles in the flame graph. inferno calls the root `all`.
fn frames(folded: &str) -> Vec<(String, u64)> {
    let mut svg = Vec::new();
    inferno::flamegraph::from_lines(&mut Default::default(), folded.lines(), &mut svg).unwrap();
    let svg = String::from_utf8(svg).unwrap();
    let mut frames: Vec<_> = (svg.split("<title>").skip(1))
        .map(|rest| {
            let (name, figures) = rest
                .split_once("</title>")
                .unwrap()
                .0
                .rsplit_once(" (")
                .unwrap();
            let entities = [
                ("&lt;", "<"),
                ("&gt;", ">"),
                ("&quot;", "\""),
                ("&apos;", "'"),
                ("&amp;", "&"),
            ];
            let name = entities
                .iter()
                .fold(name.to_owned(), |name, (from, to)| name.replace(from, to));
            (
                name,
                figures
                    .split_once(' ')
                    .unwrap()
                    .0
                    .replace(',', "")
                    .parse()
                    .unwrap(),
            )
        })
        .collect();
    frames.sort_by_key(|&(_, total)| std::cmp::Reverse(total));
    frames
}

fn total(frames: &[(String, u64)], name: &str) -> Option<u64> {
    frames
        .iter()
        .find(|(found, _)| found == name)
        .map(|&(_, total)| total)
}

fn saved_as(profile: &Profile, name: &str) -> Result<String, perfscope::Error> {
    let folder = tempfile::tempdir().unwrap();
    profile.save(folder.path().join(name))?;
    Ok(std::fs::read_to_string(folder.path().join(name)).unwrap())
}

#[test]
fn frames_add_up_to_the_totals_in_every_mode() {
    for (profile, groups) in samples::app_in_every_mode() {
        let frames = frames(&profile.render(Format::Folded));
        assert_eq!(total(&frames, "all"), Some(40_000_000));
        assert!(
            groups.iter().all(|group| total(&frames, group).is_some()),
            "{frames:?}"
        );
    }
}

#[test]
fn the_file_name_chooses_the_event() {
    let folded = saved_as(&samples::app(), "run.page-faults.folded").unwrap();
    assert_eq!(
        folded,
        "main 1000\nmain;load 3000\nmain;parse 2000\nmain;parse;lex 4000\n"
    );
    assert_eq!(total(&frames(&folded), "parse"), Some(6000));
}

#[test]
fn a_region_that_was_not_counted_has_no_line() {
    let folded = saved_as(&samples::app(), "instructions.folded").unwrap();
    assert_eq!(folded, "main 3000\nmain;parse 6000\nmain;parse;lex 12000\n");
}

#[test]
fn a_name_that_promises_an_event_never_gets_wall_time_or_nothing() {
    for (name, cause) in [
        ("run.cycles.folded", samples::NO_PMU),
        ("run.page-fault.folded", "did you mean `page-faults`?"),
        ("cache-misses.folded", "add it to PERFSCOPE_EVENTS"),
    ] {
        let error = saved_as(&samples::app(), name).unwrap_err().to_string();
        assert!(error.ends_with(cause), "{error}");
    }
    for name in ["run.4711.folded", "run.wall.folded", "app.v2.folded"] {
        assert_eq!(
            saved_as(&samples::app(), name),
            Ok(samples::app().render(Format::Folded))
        );
    }
}

#[test]
fn a_process_scope_is_not_added_to_the_threads() {
    let frames = frames(&samples::app_with_process_scope().render(Format::Folded));
    assert_eq!(total(&frames, "all"), Some(10_000_000));
}

#[test]
fn awkward_names_stay_one_frame_each() {
    let by_thread = samples::awkward();
    let global = by_thread.aggregate(perfscope::Aggregate::Global).unwrap();
    for (profile, frames_above) in [(global, 1), (by_thread, 2)] {
        let frames = frames(&profile.render(Format::Folded));
        let readable = |name: &str| {
            name.replace('\u{a0}', " ")
                .replace(r"\u{3b}", ";")
                .replace(r"\u{23}", "#")
        };
        let names: Vec<String> = frames[frames_above..]
            .iter()
            .map(|(name, _)| readable(name))
            .collect();
        assert_eq!(names, AWKWARD_NAMES.map(|(_, shown)| shown));
        assert_eq!(frames[0].1, 210_000_000);
    }
}
