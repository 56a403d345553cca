//! What `diff` judges, and the forms in which it says so.

use super::diff::{BUDGET, diff};
use super::*;

fn with_budget(old: &Value, new: &Value, options: &[&str]) -> Outcome {
    diff(old, new, &[&BUDGET, options].concat())
}

/// One function, of whose calls `outermost` were not made by itself.
fn recursive(calls: u64, outermost: u64, faults: u64) -> Value {
    let mut run = profile(&[("fib", calls, faults)]);
    run["rows"][0]["call_ns"] = json!({"min": 1024, "max": 1024, "histogram": [[1024, outermost]]});
    run
}

#[test]
fn a_recursive_function_is_judged_by_its_outermost_calls() {
    let small = recursive(1973, 1, 1973);
    let table = with_budget(&small, &recursive(35_421, 1, 35_421), &[]).exits(1);
    assert!(
        table.contains("over budget: fib: page-faults 1973 → 35.4k per call"),
        "{table}"
    );
    assert!(table.contains("is an outermost call"), "{table}");
    // A longer run of the same work, and the same work without the recursion.
    with_budget(&small, &recursive(19_730, 10, 19_730), &[]).exits(0);
    with_budget(&small, &recursive(1, 1, 1973), &[]).exits(0);
}

#[test]
fn every_filter_must_match() {
    let old = profile(&[("app::parse", 1, 10), ("app::index", 1, 10)]);
    let new = profile(&[("app::parse", 1, 10), ("app::index", 1, 90)]);
    let misspelt = ["--filter", "parse", "--filter", "indx"];
    let cause = "no region's name contains `indx`; did you mean `index`?";
    with_budget(&old, &new, &misspelt).is_refused(cause);
    diff(&old, &new, &misspelt).is_refused(cause);
    perfscope(
        &saved(&old, &new),
        &[&["report", "new.json"], &misspelt[..]].concat(),
    )
    .is_refused(cause);
    with_budget(&old, &new, &["--only", "parse", "--only", "indx"])
        .is_refused("no region is named `indx`; did you mean `index`?");
    with_budget(&old, &new, &["--filter", "parse", "--filter", "index"]).exits(1);
}

#[test]
fn a_chosen_region_that_cannot_be_judged_does_not_pass() {
    let old = profile(&[("parse", 1, 10), ("index", 1, 10)]);
    let renamed = profile(&[("parse", 1, 10), ("build", 1, 90)]);
    let moved = profile(&[("parse", 1, 10), ("parse/index", 2, 90)]);
    for option in ["--filter", "--only"] {
        let both = [option, "parse", option, "index"];
        with_budget(&old, &renamed, &both).is_refused("`index`: only the old run has it");
        with_budget(&renamed, &old, &both).is_refused("`index`: only the new run has it");
        with_budget(&old, &moved, &both).is_refused("`index`: its callers differ");
        assert!(diff(&old, &renamed, &both).exits(0).contains("(vanished)"));
    }
}

#[test]
fn calls_and_totals_can_be_judged() {
    let run = |calls, faults| profile(&[("main", 1, 9000), ("main/get", calls, faults)]);
    let (old, more_often, batched) = (run(100, 1000), run(1000, 10_000), run(10, 500));
    let calls = ["--filter", "get", "--fail-over", "calls=10%"];
    let total = ["--filter", "get", "--per", "total"];

    with_budget(&old, &more_often, &calls[..2]).exits(0);
    let table = diff(&old, &more_often, &calls).exits(1);
    assert!(
        table.contains("over budget: main > get: calls 100 → 1000 (+900%, budget 10%)"),
        "{table}"
    );
    let table = with_budget(&old, &more_often, &total).exits(1);
    assert!(table.contains("1000 → 10.0k in total"), "{table}");

    with_budget(&old, &batched, &["--per", "call"]).exits(1);
    with_budget(&old, &batched, &["--per", "Total"]).exits(0);
    diff(&old, &batched, &calls).exits(0);
    diff(&old, &run(110, 1000), &calls).exits(0);
    diff(&old, &run(111, 1000), &calls).exits(1);
}

#[test]
fn growth_under_the_floor_never_fails() {
    let run = |faults| profile(&[("main", 1, 5854), ("main/small", 2, faults)]);
    with_budget(&run(30), &run(34), &[]).exits(1);
    let table = with_budget(&run(30), &run(34), &["--floor", "faults=4"]).exits(0);
    assert!(
        table.contains("within budget: page-faults +10% (1 of 2 regions only by the floor of 4)"),
        "{table}"
    );
    // The floor is on the total, which grew by 5, and not on one call.
    with_budget(&run(30), &run(35), &["--floor", "page-faults=4"]).exits(1);
    with_budget(&run(0), &run(4), &["--floor", "page-faults=4"]).exits(0);
    for (floor, status) in [
        ("1k", 0),
        (" 1_000 ", 0),
        ("1 KiB", 0),
        ("1e3", 0),
        ("0.9k", 1),
    ] {
        let floor = format!("page-faults={floor}");
        with_budget(&run(30), &run(1030), &["--floor", &floor]).exits(status);
    }

    let (old, new) = (profile(&[("a", 1, 0)]), profile(&[("a", 3, 0)]));
    for (floor, status) in [
        ("2us", 0),
        ("2 µs", 0),
        ("0.002ms", 0),
        ("1999", 1),
        ("1999ns", 1),
    ] {
        let floor = format!("--floor=wall={floor}");
        diff(&old, &new, &["--per=total", "--fail-over=wall=5%", &floor]).exits(status);
    }
}

#[test]
fn a_floor_that_would_do_nothing_is_refused() {
    let run = profile(&[("a", 1, 10)]);
    let floor = |text| with_budget(&run, &run, &["--floor", text]);
    floor("wall=1ms").is_refused("--floor: wall: it has no budget");
    floor("page-fault=5").is_refused("did you mean `page-faults`?");
    floor("page-faults=5ms").is_refused("it is not a time");
    floor("50").is_refused("EVENT=N");
    for text in [
        "page-faults=5%",
        "page-faults=-1",
        "page-faults=5m",
        "page-faults=inf",
    ] {
        floor(text).is_refused("is not an amount");
    }
}

#[test]
fn only_judges_a_region_without_those_nested_in_it() {
    let run = |faults| {
        profile(&[
            ("app::parse", 1, 100),
            ("app::parse/app::parse_word", 1, faults),
            ("app::<[T] as Sort>::sort", 1, faults),
        ])
    };
    for (name, status) in [
        ("app::parse", 0),
        ("parse", 0),
        ("*::pars?", 0),
        ("parse*", 1),
        ("app::*", 1),
        ("app::<[T] as Sort>::sort", 1),
        ("<[T] as *", 1),
    ] {
        with_budget(&run(10), &run(20), &["--only", name]).exits(status);
    }
    with_budget(&run(10), &run(20), &["--only", "arse"]).is_refused("no region is named");
    with_budget(&run(10), &run(20), &["--only", "sort", "--filter", "parse"])
        .is_refused("no region that --filter keeps is named `sort`");
}

#[test]
fn a_budget_of_nothing_is_exact() {
    let run = |calls, faults| profile(&[("a", calls, faults)]);
    let exact = ["--fail-over", "page-faults=0%"];
    diff(&run(3, 1_000_000), &run(21, 7_000_000), &exact).exits(0);
    diff(&run(1, 1_000_001), &run(1, 1_000_000), &exact).exits(0);
    let table = diff(
        &run(1, 1_000_000_000_000),
        &run(1, 1_000_000_000_001),
        &exact,
    )
    .exits(1);
    assert!(table.contains("1000000000000 → 1000000000001"), "{table}");
}

#[test]
fn json_has_the_verdict_and_every_figure() {
    let old = profile(&[("main", 1, 0), ("main/a", 2, 20), ("main/gone", 1, 1)]);
    let new = profile(&[("main", 1, 50), ("main/a", 4, 50)]);
    let read = |text: String| serde_json::from_str::<Value>(&text).unwrap();
    let result = read(with_budget(&old, &new, &["-f", "json", "--floor=faults=30"]).exits(1));
    assert_eq!(result["verdict"], "over_budget");
    assert_eq!(
        result["budgets"],
        json!([{"event": "page-faults", "percent": 10.0, "floor": 30.0, "regions": 2}])
    );
    assert_eq!(result["over_budget"][0]["path"], json!(["main"]));
    assert_eq!(result["over_budget"][0]["change_percent"], Value::Null);
    assert_eq!(result["under_floor"][0]["path"], json!(["main", "a"]));
    assert_eq!(
        result["rows"][1]["counts"]["page-faults"],
        json!({"old": 10.0, "new": 12.5, "change_percent": 25.0})
    );
    assert_eq!(result["rows"][2]["status"], "vanished");
    assert_eq!(
        result["rows"][2]["counts"]["page-faults"]["new"],
        Value::Null
    );
    assert_eq!(result["rows"][0]["counts"].get("cycles"), None);

    let verdict = |outcome: Outcome| read(outcome.exits(0))["verdict"].take();
    assert_eq!(verdict(diff(&old, &new, &["-f", "json"])), Value::Null);
    assert_eq!(
        verdict(with_budget(&old, &old, &["-f", "json"])),
        "within_budget"
    );
}

#[test]
fn names_stay_text() {
    let name = "a|b`c\n\u{1b}[2J<img src=x> @all";
    let mut old = profile(&[(name, 2, 20)]);
    old["warnings"] = json!(["<b>\n# big"]);
    let new = profile(&[(name, 2, 30)]);
    assert_eq!(
        with_budget(&old, &new, &["-f", "md"]).exits(1),
        r"### `perfscope diff: old.json → new.json`

- **over budget:** ``a|b`c\n\u{1b}[2J<img src=x> @all``: `page-faults` 10 → 15 per call (+50.0%, budget 10%)

| Region | `calls` | `wall` per call | Change | `page-faults` per call | Change |
|:--|--:|--:|--:|--:|--:|
| ``a\|b`c\n\u{1b}[2J<img src=x> @all`` | 2 → 2 | 1.00 µs → 1.00 µs | = | 10 → 15 | **! +50.0%** |

- **warning:** `in the old run: <b>\n# big`
"
    );
    assert!(!with_budget(&old, &new, &[]).exits(1).contains('\u{1b}'));
    let refusal = with_budget(&old, &new, &["--only", "\u{1b}[2J"]);
    assert!(refusal.status == 2 && !refusal.stderr.contains('\u{1b}'));
}

#[test]
fn a_file_gets_the_comparison_and_the_log_the_verdict() {
    let dir = saved(&profile(&[("a", 1, 10)]), &profile(&[("a", 1, 20)]));
    let to = |options: &[&str]| {
        perfscope(
            &dir,
            &[&["diff", "old.json", "new.json"], &BUDGET[..], options].concat(),
        )
    };
    for (file, start) in [
        ("d.md", "### "),
        ("d.json", "{"),
        ("d.txt", "perfscope diff"),
    ] {
        let outcome = to(&["-o", file]);
        assert!(
            outcome.stderr.starts_with("over budget: a:"),
            "{}",
            outcome.stderr
        );
        assert_eq!(outcome.exits(1), "");
        assert!(
            std::fs::read_to_string(dir.path().join(file))
                .unwrap()
                .starts_with(start)
        );
    }
    assert!(
        to(&["-o", "-", "-f", "markdown"])
            .exits(1)
            .starts_with("### ")
    );
    to(&["-o", "d.csv"]).is_refused("table (.txt), markdown (.md)");
    to(&["-f", "csv"]).is_refused("table (.txt), markdown (.md)");
    to(&["-o", "./new.json"]).is_refused("is one of the profiles");
    to(&["-o", "absent/d.md"]).is_refused("cannot write absent/d.md");
}

#[test]
fn calls_that_have_no_time_for_other_reasons_are_not_taken_for_recursion() {
    let old = recursive(10, 10, 100);
    for (field, value) in [("untimed_calls", json!(9)), ("async", json!(true))] {
        let mut new = recursive(10, 1, 100);
        new["rows"][0][field] = value;
        with_budget(&old, &new, &[]).exits(0);
    }
    let [mut old, mut overlapping] = [old, recursive(10, 1, 100)];
    for run in [&mut old, &mut overlapping] {
        run["rows"][0]["scope"] = json!("process");
    }
    with_budget(&old, &overlapping, &[]).exits(0);
}

#[test]
fn a_region_that_was_no_longer_measured_is_not_taken_for_a_free_one() {
    let old = profile(&[("main", 1, 100), ("main/hot", 5, 10)]);
    let mut new = old.clone();
    let hot = &mut new["rows"][1];
    (hot["stopped"], hot["wall_ns"], hot["counts"]) = (json!(true), Value::Null, json!({}));
    for budget in ["--fail-over=wall=5%", "--fail-over=page-faults=5%"] {
        // Its caller has its work, and is judged for both.
        diff(&old, &new, &[budget]).exits(0);
        diff(&old, &new, &[budget, "--only", "hot"])
            .is_refused("PERFSCOPE_BUDGET stopped measuring");
    }
    let table = diff(&old, &new, &["--fail-over", "calls=0%"]).exits(0);
    assert_eq!(line(&table, "hot")[5..], ["1.00", "µs", "-", "2", "-"]);
}
