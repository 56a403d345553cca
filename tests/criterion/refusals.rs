//! What cannot be measured ends the run with one message, and saves nothing.

use crate::project::Project;

#[track_caller]
fn assert_refused(counter: &str, benchmark: &str, expected: &[&str]) {
    let project = Project::new();
    let message = project.bench(counter, benchmark).refusal();
    for text in expected {
        assert!(message.contains(text), "no `{text}` in: {message}");
    }
    assert!(!project.path("").exists());
}

pub fn an_event_that_cannot_be_counted() {
    for adoption in ["", "shared", "all-threads"] {
        let counter = format!("forbidden new=instructions {adoption}");
        assert_refused(
            &counter,
            "plain",
            &["cannot count instructions: ", ".fallback("],
        );
    }
    let expected = ["cannot count instructions: ", "cannot count cycles: "];
    assert_refused(
        "forbidden new=instructions fallback=cycles",
        "plain",
        &expected,
    );
}

pub fn mistakes_are_named_and_never_fall_back() {
    for (counter, expected) in [
        (
            "new=page-fualts fallback=task-clock",
            &["page-fualts", "`page-faults`"][..],
        ),
        ("fallback=task-clok", &["task-clok", "`task-clock`"]),
        ("events=minor-fualts", &["minor-fualts"]),
        ("metrics=IPCC", &["IPCC"]),
        ("new=IPC", &["is a metric", ".metrics(\"IPC\")"]),
        ("new=page-faults,task-clock", &["exactly one event"]),
        ("new=", &["exactly one event"]),
    ] {
        assert_refused(counter, "plain", expected);
    }
}

pub fn a_sample_of_another_counter() {
    assert_refused("", "custom", &["sample of another Counter"]);
}

pub fn counters_that_were_stopped_do_not_report_zero() {
    for counter in ["", "all-threads"] {
        assert_refused(counter, "disabling", &["page-faults was not counted"]);
    }
}
