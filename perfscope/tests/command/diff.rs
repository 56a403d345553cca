use super::*;

pub(super) fn diff(old: &Value, new: &Value, options: &[&str]) -> Outcome {
    perfscope(
        &saved(old, new),
        &[&["diff", "old.json", "new.json"], options].concat(),
    )
}

pub(super) const BUDGET: [&str; 2] = ["--fail-over", "page-faults=10%"];

#[test]
fn changes_are_per_call_with_new_and_vanished_regions() {
    let old = profile(&[
        ("main", 1, 500),
        ("main/parse", 2, 200),
        ("main/dropped", 1, 7),
    ]);
    let new = profile(&[
        ("main", 1, 400),
        ("main/parse", 8, 1000),
        ("main/added", 1, 9),
    ]);
    let table = diff(&old, &new, &["--width", "120"]).exits(0);
    assert_eq!(
        line(&table, "parse"),
        [
            "├─", "parse", "2", "8", "1.00", "µs", "1.00", "µs", "=", "100", "125", "+25.0%"
        ]
    );
    assert!(
        line(&table, "main").ends_with(&["500", "400", "-20.0%"]),
        "{table}"
    );
    assert!(
        line(&table, "added").contains(&"(new)") && line(&table, "added").ends_with(&["-", "9"]),
        "{table}"
    );
    assert!(
        line(&table, "dropped").contains(&"(vanished)")
            && line(&table, "dropped").ends_with(&["7", "-"]),
        "{table}"
    );
    assert!(!table.contains("warning"), "{table}");
}

#[test]
fn the_status_is_1_only_over_a_budget() {
    let old = profile(&[("work", 3, 3000)]);
    for (calls, faults, status) in [
        (3, 3300, 0),
        (3, 3301, 1),
        (30, 33_000, 0),
        (1, 1101, 1),
        (3, 0, 0),
    ] {
        let table = diff(&old, &profile(&[("work", calls, faults)]), &BUDGET).exits(status);
        assert!(
            table.contains(
                [
                    "within budget: page-faults +10%",
                    "over budget: work: page-faults 1000 →"
                ][status as usize]
            ),
            "{table}"
        );
    }
    let none = profile(&[("work", 3, 0)]);
    diff(
        &none,
        &none,
        &["--fail-over", " page-faults = 0 ", "--fail-over", "wall=0%"],
    )
    .exits(0);
    assert!(diff(&none, &old, &BUDGET).exits(1).contains("from 0"));
}

#[test]
fn a_filter_chooses_what_is_judged() {
    let old = profile(&[
        ("main", 1, 100),
        ("main/parse", 1, 10),
        ("main/parse/lex", 1, 5),
        ("main/sort", 1, 10),
    ]);
    let new = profile(&[
        ("main", 1, 200),
        ("main/parse", 1, 10),
        ("main/parse/lex", 1, 9),
        ("main/sort", 1, 10),
    ]);
    let filtered = |text| diff(&old, &new, &[&BUDGET[..], &["--filter", text]].concat());
    filtered("SORT").exits(0);
    assert!(
        filtered("parse")
            .exits(1)
            .contains("over budget: main > parse > lex:")
    );
    filtered("prase").is_refused("did you mean `parse`?");
}

#[test]
fn a_budget_that_cannot_be_checked_is_an_error() {
    let good = profile(&[("a", 1, 10), ("b", 1, 10)]);
    let budget = |text| diff(&good, &good, &["--fail-over", text]);
    budget("cycles=5%").is_refused("the old run did not count it: no PMU");
    budget("page-fault=5%").is_refused("did you mean `page-faults`?");
    for text in [
        "page-faults=NaN%",
        "page-faults=inf",
        "page-faults=-1%",
        "page-faults=1,000%",
        "page-faults=1,5,2%",
        "page-faults=",
    ] {
        budget(text).is_refused("is not a percentage");
    }
    budget("page-faults").is_refused("EVENT=PCT%");

    let mut gap = good.clone();
    gap["rows"][1]["counts"]["page-faults"] = Value::Null;
    diff(&good, &gap, &BUDGET).is_refused("the new run did not count it in `b`");
    diff(&gap, &gap, &BUDGET).is_refused("did not count it in `b`");
    diff(&good, &profile(&[("c", 1, 10)]), &BUDGET).is_refused("no region in common");
    diff(&good, &profile(&[]), &BUDGET).is_refused("the new run did not count it");
    diff(&good, &json!({"format": 2}), &BUDGET).is_refused("new.json: the profile is in format 2");

    let mut user_only = good.clone();
    user_only["events"] =
        json!([{"key": "page-faults", "unit": "", "scale": 1, "user_only": true}]);
    diff(&good, &user_only, &BUDGET).is_refused("whether the kernel was counted");
    assert!(
        diff(&good, &user_only, &[])
            .exits(0)
            .contains("page-faults is not compared")
    );
}

#[test]
fn other_hosts_and_low_coverage_are_warned_of() {
    let (mut old, mut new) = (profile(&[("a", 1, 10)]), profile(&[("a", 1, 10)]));
    old["host"] = json!({"cpu": "one"});
    new["host"] = json!({"cpu": "another"});
    new["rows"][0]["counts"]["page-faults"]["coverage"] = json!(0.25);
    let table = diff(&old, &new, &BUDGET).exits(0);
    assert!(
        table.contains("warning: the hosts differ: CPU `one` and `another`"),
        "{table}"
    );
    assert!(
        table.contains("warning: page-faults has low coverage, down to 25%"),
        "{table}"
    );
}

#[test]
fn cpu_counts_are_compared_with_or_without_a_topology() {
    let (mut old, mut new) = (profile(&[("work", 1, 1)]), profile(&[("work", 1, 1)]));
    old["topology"] = json!({"cpus": [{"cpu": 0}, {"cpu": 1}]});
    assert!(!diff(&old, &new, &[]).exits(0).contains("warning"));
    for (cpus, differs) in [(2, false), (8, true)] {
        new["metric_definitions"] = json!({"machine": {"literals": {"num_cpus_online": cpus}}});
        let table = diff(&old, &new, &[]).exits(0);
        assert_eq!(table.contains("CPU count"), differs, "{table}");
    }
}

#[test]
fn runs_are_compared_whatever_threads_they_used() {
    let on_threads = |threads: [&str; 2]| {
        let mut profile = profile(&[("work", 1, 30), ("work", 3, 10)]);
        profile["aggregate"] = json!("thread");
        (0..2).for_each(|row| profile["rows"][row]["group"] = json!(threads[row]));
        profile
    };
    let table = diff(
        &on_threads(["w-1", "w-2"]),
        &on_threads(["w-9", "w-8"]),
        &["--fail-over", "page-faults=0%"],
    )
    .exits(0);
    assert!(
        table.contains("unchanged: page-faults") && !table.contains("(new)"),
        "{table}"
    );
}

#[test]
fn a_closed_pipe_keeps_the_verdict() {
    let dir = saved(&profile(&[("a", 1, 10)]), &profile(&[("a", 1, 20)]));
    let mut command = command(
        dir.path(),
        &["diff", "old.json", "new.json", "--fail-over=page-faults=1%"],
    );
    command.stdout(std::io::pipe().unwrap().1);
    let outcome = run(command);
    assert_eq!((outcome.status, &*outcome.stderr), (1, ""));
}

/// One region's faults, under this key and from this source.
fn faults_from(key: &str, source: Option<&str>, faults: u64) -> Value {
    let mut run = profile(&[("main", 1, faults)]);
    let count: Value = run["rows"][0]["counts"]["page-faults"].take();
    run["rows"][0]["counts"] = json!({key: count});
    run["events"] =
        json!([{"key": key, "unit": "", "scale": 1, "user_only": false, "source": source}]);
    run
}

#[test]
fn counts_from_unlike_sources_are_not_judged() {
    let run = |source, faults| faults_from("page-faults", source, faults);
    let (perf, usage, mixed) = (Some("perf_event"), Some("getrusage"), Some("mixed"));
    diff(&run(perf, 100), &run(usage, 500), &BUDGET)
        .is_refused("from perf_event and the new run's from getrusage");
    diff(&run(mixed, 100), &run(mixed, 100), &BUDGET).is_refused("several sources");
    diff(&run(perf, 100), &run(Some("future"), 100), &BUDGET).is_refused("does not know");
    assert!(
        diff(&run(perf, 100), &run(usage, 500), &[])
            .exits(0)
            .contains("page-faults is not compared")
    );
    for old in [usage, None] {
        diff(&run(old, 100), &run(usage, 100), &BUDGET).exits(0);
        diff(&run(old, 100), &run(usage, 500), &BUDGET).exits(1);
    }
}

#[test]
fn a_profile_without_sources_tells_them_by_its_read_path_where_that_is_certain() {
    let old = |read_path: &str, pid: u32, warnings: &[&str]| {
        let mut run = faults_from("page-faults", None, 100);
        run["overhead"] = json!({"region_ns": 30, "inside_ns": 10, "read_path": read_path});
        (run["host"], run["warnings"]) = (json!({"pid": pid}), json!(warnings));
        run
    };
    let new = |source| faults_from("page-faults", Some(source), 100);
    let fast = "mapped memory, and counter registers";
    diff(
        &old(fast, 7, &[]),
        &old("getrusage()", 7, &["refused"]),
        &BUDGET,
    )
    .is_refused("from getrusage");
    diff(&old(fast, 7, &[]), &new("perf_event"), &BUDGET).exits(0);
    // Merged runs have no process id, and threads that fell back leave a warning.
    diff(&old("getrusage()", 0, &[]), &new("perf_event"), &BUDGET).exits(0);
    diff(&old(fast, 7, &["fell back"]), &new("getrusage"), &BUDGET).exits(0);
}

#[test]
fn an_alias_finds_its_event_in_every_option() {
    let (old, new) = (
        faults_from("faults", None, 100),
        faults_from("page-faults", None, 500),
    );
    for budget in ["faults=10%", "page-faults=10%"] {
        let table = diff(&old, &new, &["--fail-over", budget, "--columns", "calls"]).exits(1);
        assert!(line(&table, "main").contains(&"+400%"), "{table}");
        assert!(!table.contains("not compared"), "{table}");
    }
    let dir = saved(&old, &new);
    let report =
        |options: &[&str]| perfscope(&dir, &[&["report", "new.json"], options].concat()).exits(0);
    assert!(report(&["--sort", "faults", "--columns", "faults"]).contains("page-faults"));
    assert_eq!(
        report(&["--format", "folded", "--event", "faults"]),
        "main 500\n"
    );
    report(&["--output", "run.faults.folded"]);
    let stacks = std::fs::read_to_string(dir.path().join("run.faults.folded"));
    assert_eq!(stacks.unwrap(), "main 500\n");
}

#[test]
fn a_multiplexed_count_and_an_open_row_have_their_signs() {
    let (old, mut new) = (profile(&[("a", 1, 10)]), profile(&[("a", 1, 12)]));
    new["rows"][0]["counts"]["page-faults"]["coverage"] = json!(0.9);
    let table = diff(&old, &new, &[]).exits(0);
    assert!(
        line(&table, "a").ends_with(&["10", "~12", "+20.0%"]),
        "{table}"
    );
    new["rows"][0]["open"] = json!(1);
    let markdown = diff(&old, &new, &["-f", "markdown"])
        .exits(0)
        .replace('\\', "");
    assert!(markdown.contains("10 → ≥~12"), "{markdown}");
}
