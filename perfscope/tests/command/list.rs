use super::restricted::*;
use super::*;

fn names(text: &str) -> Vec<&str> {
    let entries = text.lines().filter_map(|line| line.strip_prefix("  "));
    let names = entries.filter_map(|entry| entry.split(' ').next());
    names.filter(|name| !name.is_empty()).collect()
}

/// With perf_event refused, every machine has the same events.
fn list_stand_ins(pattern: &str, variables: &[(&str, &str)]) -> Outcome {
    run(refused(with(&["list", pattern], variables), libc::EPERM))
}

#[test]
fn hardware_is_listed_only_if_the_kernel_counts_it() {
    let text = run(with(&["list"], &[])).exits(0);
    let names = names(&text);
    assert!(names.contains(&"task-clock") && names.contains(&"cpu_util"));
    assert_eq!(names.contains(&"alignment-faults"), counts_software());
    assert_eq!(names.contains(&"cycles"), counts_cycles());
    assert_eq!(names.contains(&"IPC"), counts_cycles());
}

#[test]
fn a_pattern_is_part_of_a_name_a_glob_a_group_or_a_kind() {
    for (pattern, expected) in [
        ("FAULT", "page-faults minor-faults major-faults fault_rate"),
        ("m??or-*", "minor-faults major-faults"),
        ("summary", "cpu_util"),
        ("allocated", "allocated-bytes"),
        (
            "built-in",
            "cpu_util fault_rate switch_rate allocation_size net_bytes retained_bytes",
        ),
    ] {
        let text = list_stand_ins(pattern, &[]).exits(0);
        assert_eq!(names(&text).join(" "), expected);
    }
    let outcome = list_stand_ins("software", &[]);
    assert!(outcome.stderr.contains("left out 4 "), "{}", outcome.stderr);
}

#[test]
fn when_nothing_is_listed_it_says_why() {
    list_stand_ins("ipc", &[]).is_refused("IPC cannot be counted here: perf_event_open is blocked");
    list_stand_ins("topdownl1", &[("PERF_CPUID", "CentaurHauls-6-15-2")])
        .is_refused("TopdownL1 cannot be counted here: no top-down method is built in");
    list_stand_ins("pagefaults", &[]).is_refused("did you mean `page-faults`?");
    list_stand_ins("[*", &[]).is_refused("not a valid pattern");
}

#[test]
fn an_ordinary_user_is_not_offered_what_needs_the_kernel() {
    let Some(outcome) = as_ordinary_user(&["list", "migration"]) else {
        return;
    };
    outcome.is_refused("sysctl kernel.perf_event_paranoid=1");
}

#[test]
fn the_users_metrics_are_listed_as_text_and_their_mistakes_reported() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("mine.json");
    let metrics = json!([
        {"MetricName": "good", "MetricExpr": "2 * faults", "MetricGroup": "Mine",
         "BriefDescription": "Twice\u{1b}[2J"},
        {"MetricName": "needs_pmu", "MetricExpr": "faults / cycles", "MetricGroup": "Mine"},
        {"MetricName": "broken", "MetricExpr": "1 +", "MetricGroup": "Mine"},
    ]);
    std::fs::write(&path, metrics.to_string()).unwrap();
    let outcome = list_stand_ins(
        "mine",
        &[("PERFSCOPE_METRICS_FILE", path.to_str().unwrap())],
    );
    assert!(outcome.stderr.contains("mine.json:1: metric `broken`"));
    let text = outcome.exits(2);
    assert_eq!(names(&text), ["good"]);
    assert_eq!(line(&text, "good"), ["good", r"Twice\u{1b}[2J"]);
    assert_eq!(line(&text, "="), ["=", "2", "*", "faults"]);
}

#[test]
fn the_vendors_metrics_come_from_its_tables() {
    let dir = TempDir::new().unwrap();
    let model = dir.path().join("x86/toy");
    std::fs::create_dir_all(&model).unwrap();
    let mapfile = "Family-model\nAuthenticAMD-25-11,v1,toy,core";
    std::fs::write(dir.path().join("x86/mapfile.csv"), mapfile).unwrap();
    let table = json!([{"MetricName": "toy_rate", "MetricExpr": "faults / duration_time"}]);
    std::fs::write(model.join("toy.json"), table.to_string()).unwrap();
    let variables = [
        ("PERFSCOPE_PMU_EVENTS", dir.path().to_str().unwrap()),
        ("PERF_CPUID", "AuthenticAMD-25-11-1"),
    ];
    let text = list_stand_ins("vendor", &variables).exits(0);
    assert_eq!(names(&text), ["toy_rate"]);
}

#[test]
fn an_alias_finds_its_event() {
    let text = run(with(&["list", "cs"], &[])).exits(0);
    assert!(text.contains("context-switches"), "{text}");
}
