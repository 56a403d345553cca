//! What a run says when it goes on with less than it was asked for.

use crate::project::{Ended, Project};

#[track_caller]
fn assert_says(ended: &Ended, note: &str, is_expected: bool) {
    let text = Vec::from_iter(ended.stderr.split_whitespace()).join(" ");
    assert_eq!(text.contains(note), is_expected, "`{note}` in: {text}");
}

pub fn a_profile_that_cannot_be_saved_is_not_pointed_to() {
    for is_blocked in [false, true] {
        let project = Project::new();
        let file = project.path("plain/perfscope.json");
        if is_blocked {
            std::fs::create_dir_all(&file).unwrap();
        }
        let ended = project.bench("shared", "plain").passes();
        let failure = format!("perfscope: cannot write {}: ", file.display());
        assert_says(&ended, &failure, is_blocked);
        assert_says(&ended, "note: profiles are in", !is_blocked);
        assert_says(&ended, "mean of one iteration", true);
        assert_eq!(file.is_file(), !is_blocked);
    }
}

pub fn counters_that_cannot_be_opened_are_explained() {
    // Only perf_event has the last two.
    let events = "events=minor-faults,major-faults,context-switches,cpu-migrations,task-clock,\
                  alignment-faults,emulation-faults";
    for (threads, lead) in [
        ("", "warning:"),
        (
            "all-threads",
            "warning: the counter of all threads counted only what getrusage() gives:",
        ),
    ] {
        for (limit, is_short) in [("", false), ("few-descriptors", true)] {
            let counter = format!("{events} {threads} {limit}");
            let ended = Project::new().bench(&counter, "plain").passes();
            let warning = format!("{lead} perfscope keeps to 1/4 of the descriptor limit");
            assert_says(&ended, &warning, is_short);
            assert_says(&ended, "without a counter for it", is_short);
            assert_says(&ended, "run for longer", false);
        }
    }
}
