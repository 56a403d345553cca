//! No measurement is compared with another's baseline, or replaces it.

use crate::project::Project;

/// With perf_event forbidden, only the last of these can be had.
const FALLING_BACK: &str = "forbidden new=instructions fallback=cpu-migrations fallback=task-clock";

pub fn each_event_has_its_own() {
    let project = Project::new();
    let counters = ["wall-time", "new=page-faults", "new=task-clock"];
    for counter in counters {
        project
            .bench(counter, "plain")
            .passes()
            .prints("change:", 0);
    }
    let wall_time = project.read("plain/base/sample.json");
    let again = project.bench("new=page-faults", "plain").passes();
    again
        .prints("0.0000%", 3)
        .prints("No change in performance detected.", 1);
    assert_eq!(project.read("plain/base/sample.json"), wall_time);
}

pub fn a_shared_directory_refuses_a_clash() {
    let project = Project::new();
    project.bench("wall-time", "plain").passes();
    let wall_time = project.read("plain/base/sample.json");
    let message = project.bench("shared", "plain").refusal();
    assert!(
        message.contains("holds wall time") && message.contains("into_criterion()"),
        "{message}"
    );
    assert_eq!(project.read("plain/base/sample.json"), wall_time);
    assert!(!project.path("plain/change").exists());

    std::fs::remove_dir_all(project.path("plain/base")).unwrap();
    project.bench("shared", "plain").passes();
    project
        .bench("shared", "plain")
        .passes()
        .prints("No change in performance detected.", 1);
    let message = project.bench("new=task-clock shared", "plain").refusal();
    assert!(message.contains("holds page-faults"), "{message}");

    // Plain criterion can still read the baseline, and takes the label away with the counts.
    project
        .bench("wall-time", "plain")
        .passes()
        .prints("change:", 1);
    assert!(
        project
            .bench("shared", "plain")
            .refusal()
            .contains("holds wall time")
    );
}

pub fn named_baselines_keep_a_shared_directory_apart() {
    let project = Project::new();
    let faults = || project.bench("shared", "plain");
    project
        .bench("wall-time", "plain")
        .option("--save-baseline", "time")
        .passes();
    faults().option("--save-baseline", "faults").passes();
    faults()
        .pages(17)
        .option("--baseline", "faults")
        .passes()
        .prints("+6.2500%", 3);
    assert!(
        faults()
            .option("--baseline", "time")
            .refusal()
            .contains("time holds wall time")
    );
}

pub fn a_fallback_has_its_own() {
    let project = Project::new();
    let ended = project.bench(FALLING_BACK, "plain").passes();
    let notice = ended.messages().next().unwrap();
    assert!(
        notice.starts_with("cannot count instructions: "),
        "{notice}"
    );
    assert!(notice.ends_with("measuring task-clock instead"), "{notice}");
    assert_eq!(
        project.profile("perfscope/task-clock/plain").warnings()[0],
        notice
    );
    assert_eq!(project.path("perfscope").read_dir().unwrap().count(), 1);

    // One program, first where its event can be counted and then where it cannot.
    let counter = "new=page-faults:u fallback=task-clock shared";
    let preferred = project.bench(counter, "plain").passes();
    assert!(
        preferred
            .messages()
            .all(|message| !message.contains("instead"))
    );
    let message = project
        .bench(&format!("forbidden {counter}"), "plain")
        .refusal();
    assert!(
        message.contains("holds page-faults.user, so task-clock cannot"),
        "{message}"
    );
}

pub fn a_discarded_run_says_that_it_has_no_profile() {
    let project = Project::new();
    let ended = project
        .bench("", "plain|throughput")
        .flag("--discard-baseline")
        .passes();
    ended.reports("16.000 page-faults", 2);
    let messages: Vec<&str> = ended.messages().collect();
    assert!(
        matches!(messages[..], [message] if message.contains("there is no profile")),
        "{messages:?}"
    );
}
