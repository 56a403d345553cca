//! How `diff` follows regions, judges call times and items, and names causes.

use super::diff::{BUDGET, diff};
use super::*;

/// The verdict's lines that begin with `lead`, each on one line.
fn verdict(old: &Value, new: &Value, options: &[&str], status: i32, lead: &str) -> Vec<String> {
    let table = diff(old, new, &[options, &["-w", "1000"]].concat()).exits(status);
    let lines = table.lines().filter_map(|line| line.strip_prefix(lead));
    lines.map(|it| it.trim().to_owned()).collect()
}

#[test]
fn a_cause_has_one_line_for_all_its_callers() {
    let run = |hot: u64, other: u64| {
        profile(&[
            ("main", 1, 100 + 2 * hot + other),
            ("main/a", 1, 10 + hot),
            ("main/a/hot", 50, hot),
            ("main/b", 1, 10 + hot + other),
            ("main/b/hot", 50, hot),
        ])
    };
    assert_eq!(
        verdict(&run(1000, 0), &run(1500, 0), &BUDGET, 1, "over budget:"),
        [
            "main > a > hot: page-faults 20 → 30 per call (+50.0%, budget 10%); \
          also in 1 other call path; it takes 3 callers with it"
        ]
    );
    // A caller that has grown by itself as well is a second cause.
    let lines = verdict(&run(1000, 0), &run(1500, 200), &BUDGET, 1, "over budget:");
    assert!(
        matches!(&lines[..], [first, _] if first.starts_with("main > b:")),
        "{lines:?}"
    );

    let json = diff(
        &run(1000, 0),
        &run(1500, 0),
        &[&BUDGET[..], &["-f", "json"]].concat(),
    )
    .exits(1);
    let over = &serde_json::from_str::<Value>(&json).unwrap()["over_budget"];
    assert_eq!(
        (&over[0]["path"], &over[0]["cause"][2]),
        (&over[0]["cause"], &json!("hot"))
    );
    assert_eq!(over[4]["cause"][2], "hot");
}

#[test]
fn more_calls_of_a_child_are_named() {
    let run = |calls: u64| profile(&[("main", 1, 100 + calls), ("main/get", calls, calls)]);
    let lines = verdict(&run(100), &run(300), &BUDGET, 1, "over budget:");
    assert!(
        lines[0].ends_with("mostly in get, which is called more often"),
        "{lines:?}"
    );
}

#[test]
fn moved_and_renamed_regions_are_judged() {
    let run = |module: &str, name: &str, faults: u64| {
        let [parse, inner] = ["parse", name].map(|it| format!("app::{module}::{it}"));
        profile(&[
            ("main", 1, 100_000),
            (&format!("main/{parse}"), 1, 50_000),
            (&format!("main/{parse}/{inner}"), 7, faults),
            (&format!("main/{parse}/{inner}/leaf"), 7, 70),
        ])
    };
    let old = run("text", "word", 700);
    for (module, name) in [
        ("input::text", "word"),
        ("text", "token"),
        ("lexer", "token"),
    ] {
        let same = run(module, name, 700);
        assert_eq!(verdict(&old, &same, &BUDGET, 0, "not judged:"), [""; 0]);
        assert!(verdict(&old, &same, &BUDGET, 0, "followed:")[0].contains("was app::text::word"));
        let lines = verdict(&old, &run(module, name, 1050), &BUDGET, 1, "over budget:");
        assert!(
            lines[0].contains(&format!("{name}: page-faults 100 → 150")),
            "{lines:?}"
        );
    }
}

#[test]
fn a_mark_in_between_does_not_hide_what_is_inside_it() {
    let old = profile(&[("main", 1, 9000), ("main/leaf", 5, 50)]);
    let new = profile(&[
        ("main", 1, 9000),
        ("main/new", 1, 90),
        ("main/new/leaf", 5, 90),
    ]);
    assert!(verdict(&old, &new, &BUDGET, 1, "over budget:")[0].starts_with("main > new > leaf"));
    assert_eq!(
        verdict(&old, &new, &BUDGET, 1, "not judged:"),
        ["1 region that only one run has: new (new)"]
    );
}

#[test]
fn regions_that_could_be_either_are_not_guessed() {
    let run = |a: &str, b: &str| profile(&[("main", 1, 9000), (a, 5, 50), (b, 5, 500)]);
    let (old, new) = (run("main/a", "main/b"), run("main/d", "main/c"));
    assert!(verdict(&old, &new, &BUDGET, 0, "not judged:")[0].starts_with("4 regions"));
}

#[test]
fn what_a_new_mark_can_cost_is_said_to_be_that() {
    let instructions = |run: Value| {
        serde_json::from_str::<Value>(&run.to_string().replace("page-faults", "instructions"))
            .unwrap()
    };
    let old = instructions(profile(&[("main", 1, 100_000)]));
    let marked = |total| instructions(profile(&[("main", 1, total), ("main/hot", 200, 40_000)]));
    let budget = ["--fail-over", "instructions=0.5%"];
    let lines = verdict(&old, &marked(101_800), &budget, 3, "too noisy to judge:");
    assert!(
        lines[0].contains("instructions for each call of a new mark such as hot"),
        "{lines:?}"
    );
    assert!(verdict(&old, &marked(101_800), &budget, 3, "note:")[0].contains("inlining"));
    diff(&old, &marked(110_000), &budget).exits(1);
}

/// A future whose polls take little time, and whose calls take `usual_ms`, but two of them `slow_ms`.
fn future(usual_ms: u64, slow_ms: u64) -> Value {
    let [usual, slow] = [usual_ms, slow_ms].map(|it| it * 1_000_000);
    let mut run = profile(&[("fetch", 100, 0)]);
    run["rows"][0]["async"] = json!(true);
    run["rows"][0]["call_ns"] =
        json!({"min": usual, "max": slow, "histogram": [[usual, 98], [slow, 2]]});
    run
}

#[test]
fn call_times_have_budgets() {
    let status =
        |new: Value, budget: &str| diff(&future(5, 20), &new, &["--fail-over", budget]).status;
    for budget in [
        "wall=200%",
        "call-time=200%",
        "p50=10%",
        "median=10%",
        "P99=10%",
        "max=10%",
    ] {
        assert_eq!(status(future(5, 20), budget), 0, "{budget}");
        assert_eq!(status(future(50, 60), budget), 1, "{budget}");
    }
    assert_eq!(status(future(5, 40), "p99=10%"), 1);
    assert_eq!(status(future(5, 40), "p95=10%"), 0);
    // One bucket further may be next to no growth at all.
    assert_eq!(status(future(5, 22), "p99=5%"), 3);
    diff(&future(5, 20), &future(5, 20), &["--fail-over", "p97=1%"]).is_refused("p95, p99");
    let untimed = profile(&[("a", 1, 0)]);
    diff(&untimed, &untimed, &["--fail-over", "p99=1%"]).is_refused("no call times");
}

#[test]
fn items_can_be_judged() {
    let run = |items: u64, faults: u64| {
        let mut run = profile(&[("main", 1, faults), ("main/parse", 1, faults)]);
        run["rows"][1]["items"] = json!(items);
        run
    };
    let options = [&BUDGET[..], &["--per", "item"]].concat();
    assert_eq!(
        verdict(&run(10, 100), &run(30, 300), &options, 0, "not judged:"),
        ["1 region with no items, for page-faults"]
    );
    let lines = verdict(&run(10, 100), &run(5, 100), &options, 1, "over budget:");
    assert!(lines[0].contains("10 → 20 per item"), "{lines:?}");
    let plain = profile(&[("main", 1, 1)]);
    diff(&plain, &plain, &options).is_refused("no region counts items");
}
