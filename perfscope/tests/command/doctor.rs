use super::restricted::*;
use super::*;

/// Each finding on one line, with its verdict, cause and remedy.
fn findings(text: &str) -> Vec<String> {
    let mut findings: Vec<String> = Vec::new();
    let (_machine, sections) = text.split_once("\n\n").unwrap();
    for line in sections.lines().filter(|line| line.starts_with("  ")) {
        let words = Vec::from_iter(line.split_whitespace()).join(" ");
        match findings.last_mut() {
            Some(last) if line.starts_with("   ") => *last += &format!(" {words}"),
            _ => findings.push(words),
        }
    }
    findings
}

#[track_caller]
fn finding(text: &str, start: &str) -> String {
    let found = findings(text).into_iter().find(|it| it.starts_with(start));
    found.unwrap_or_else(|| panic!("no `{start}` in\n{text}"))
}

#[test]
fn it_agrees_with_the_kernel_and_gives_a_cause_for_all_that_is_missing() {
    let text = run(with(&["doctor"], &[])).exits(0);
    assert!(finding(&text, "ok software events:").contains("task-clock"));
    let has = |start| findings(&text).iter().any(|it| it.starts_with(start));
    assert_eq!(has("missing perf_event"), !counts_software(), "{text}");
    assert_eq!(has("ok samples of task-clock"), counts_software(), "{text}");
    assert_eq!(has("ok hardware events: cycles"), counts_cycles(), "{text}");
    for finding in findings(&text).iter().filter(|it| !it.starts_with("ok")) {
        assert!(finding.contains(" cause: "), "{finding}");
    }
    let cost = line(&text, "costs");
    let [.., number, unit] = cost[..] else {
        panic!("{text}");
    };
    assert!(number.parse::<f64>().unwrap() > 0.0 && unit.ends_with('s'));
}

#[test]
fn each_refusal_has_its_own_remedy_and_leaves_the_stand_ins() {
    for (errno, remedy) in [
        (libc::EPERM, "--cap-add PERFMON"),
        (libc::EACCES, "sysctl kernel.perf_event_paranoid=2"),
        (libc::ENOSYS, "CONFIG_PERF_EVENTS"),
        (libc::ENODEV, "runc"),
    ] {
        let text = run(refused(with(&["doctor"], &[]), errno)).exits(0);
        let refusal = finding(&text, "missing perf_event");
        assert!(refusal.split_once("remedy:").unwrap().1.contains(remedy));
        assert_eq!(
            finding(&text, "ok software events:"),
            "ok software events: cpu-clock, task-clock, page-faults, context-switches, \
             minor-faults, major-faults"
        );
        finding(&text, "limited read path: getrusage()");
    }
}

#[test]
fn an_ordinary_user_is_told_which_level_allows_each_thing() {
    let Some(outcome) = as_ordinary_user(&["doctor"]) else {
        return;
    };
    let text = outcome.exits(0);
    for (start, level) in [
        ("missing software events: cpu-migrations", 1),
        ("missing the kernel's share", 1),
        ("missing system_scope", 0),
    ] {
        let remedy = format!("`sysctl kernel.perf_event_paranoid={level}`");
        assert!(finding(&text, start).contains(&remedy), "{text}");
    }
    finding(&text, "ok process_scope");
}

#[test]
fn a_chosen_metric_is_missing_with_its_event() {
    let variables = [
        ("PERFSCOPE_EVENTS", "cs"),
        ("PERFSCOPE_METRICS", "switch_rate,IPC"),
    ];
    let text = run(refused(with(&["doctor"], &variables), libc::EPERM)).exits(0);
    assert_eq!(
        finding(&text, "ok chosen"),
        "ok chosen: cs, task-clock, switch_rate"
    );
    finding(&text, "missing chosen: instructions, cycles, IPC cause:");
}

#[test]
fn mistakes_in_the_settings_are_named_and_set_the_status() {
    let variables = [
        ("PERFSCOPE", "off"),
        ("PERFSCOPE_EVENTS", "cs,cylces"),
        ("PERFSCOPE_AGGREGATE", "cups"),
        ("PERFSCOPE_OUTPUT", "run.jsno"),
        ("PERFSCOPE_SAMPLE", "page-fault"),
        ("PERFSCOPE_SKIP", "[a"),
    ];
    let text = run(with(&["doctor"], &variables)).exits(2);
    assert!(finding(&text, "wrong PERFSCOPE_EVENTS").contains("`cycles`"));
    assert!(finding(&text, "wrong PERFSCOPE_AGGREGATE").contains("`cpu`"));
    assert!(finding(&text, "wrong PERFSCOPE_OUTPUT").contains("`.json`"));
    assert!(finding(&text, "wrong PERFSCOPE_SAMPLE").contains("`page-faults`"));
    assert!(finding(&text, "wrong PERFSCOPE_SKIP").contains("not closed"));
    finding(&text, "missing all counting");
}

#[test]
fn the_suggested_descriptor_limit_is_enough() {
    if !counts_software() {
        return skip("perf_event is refused here");
    }
    let under = |limit: &str| {
        let mut shell = Command::new("/bin/sh");
        let script = format!("ulimit -n {limit} && exec \"$0\" doctor");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_perfscope")]);
        shell.env_clear().env("PERFSCOPE_EVENTS", "page-faults");
        run(shell).exits(0)
    };
    assert!(finding(&under("64"), "limited 16 threads").ends_with("`ulimit -n 1024`"));
    finding(&under("1024"), "ok 256 threads");
}

#[test]
fn it_outlives_a_filter_that_kills_and_names_it() {
    let killing = |arguments| {
        filtered(
            with(arguments, &[]),
            libc::SYS_perf_event_open,
            None,
            libc::SECCOMP_RET_KILL_PROCESS,
        )
    };
    let text = run(killing(&["doctor"])).exits(0);
    assert!(finding(&text, "missing perf_event").contains("SystemCallFilter=perf_event_open"));
    assert!(
        run(killing(&["list", "software"]))
            .exits(0)
            .contains("page-faults")
    );
    let text = run(killing(&["doctor", "--verify"])).exits(0);
    assert_eq!(verdicts(&text, "page-faults"), ["skipped", "skipped", "ok"]);
}

/// The verdict on a workload of `doctor --verify`, for each read path in turn.
fn verdicts(text: &str, workload: &str) -> Vec<String> {
    let verdict = |finding: &String| {
        let (verdict, rest) = finding.split_once(' ')?;
        rest.starts_with(workload).then(|| verdict.to_owned())
    };
    findings(text).iter().filter_map(verdict).collect()
}

#[test]
fn verifying_counts_known_work_by_each_path_and_explains_each_skip() {
    let text = run(with(&["doctor", "--verify"], &[])).exits(0);
    let by_perf_event = if counts_software() { "ok" } else { "skipped" };
    for workload in ["page-faults", "task-clock"] {
        assert_eq!(
            verdicts(&text, workload),
            [by_perf_event, by_perf_event, "ok"],
            "{text}"
        );
    }
    assert!(finding(&text, "ok page-faults").ends_with("expected 1000, got 1000"));
    assert!(finding(&text, "ok context-switches").contains("expected 20"));
    match counts_cycles() {
        true => assert_eq!(verdicts(&text, "instructions")[0], "ok", "{text}"),
        false => assert!(finding(&text, "skipped instructions of a loop: ").contains("; ")),
    }
    if let Some(outcome) = as_ordinary_user(&["doctor", "--verify"]) {
        let text = outcome.exits(0);
        assert_eq!(verdicts(&text, "page-faults"), ["ok"; 3]);
        assert_eq!(
            verdicts(&text, "context-switches"),
            ["skipped", "skipped", "ok"]
        );
    }
}

#[test]
fn verifying_fails_where_the_counts_are_not_those_of_the_work() {
    // An errno of 0 makes a call seem to succeed, without its being made.
    let feigning = |call, argument| {
        let command = with(&["doctor", "--verify"], &[]);
        run(filtered(command, call, argument, libc::SECCOMP_RET_ERRNO)).exits(1)
    };
    let text = feigning(libc::SYS_clock_nanosleep, None);
    assert!(finding(&text, "wrong context-switches").contains("expected 20"));
    assert_eq!(verdicts(&text, "page-faults").last().unwrap(), "ok");

    if !counts_software() {
        return crate::skip("counters that never start: perf_event is refused here");
    }
    const PERF_EVENT_IOC_ENABLE: u32 = 0x2400;
    let text = feigning(libc::SYS_ioctl, Some(PERF_EVENT_IOC_ENABLE));
    assert_eq!(
        verdicts(&text, "page-faults"),
        ["wrong", "wrong", "ok"],
        "{text}"
    );
}
