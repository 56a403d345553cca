//! Profiles of repeated runs: their spread in reports, and what `diff` makes of it.

use super::diff::{BUDGET, diff};
use super::*;

/// Runs of one call each, with these faults. The first starts at `start`, and the rest `step` apart.
pub(super) fn runs_from(start: u64, step: u64, faults: &[u64]) -> Value {
    let mut sum = profile(&[("work", faults.len() as u64, faults.iter().sum())]);
    let run = |(index, faults): (usize, &u64)| {
        json!({
            "started_us": start + step * index as u64,
            "events": ["page-faults", "cycles"],
            "rows": [{"path": ["work"], "calls": 1, "wall_ns": 1000, "counts": [faults, null]}],
        })
    };
    sum["runs"] = faults.iter().enumerate().map(run).collect();
    sum
}

pub(super) fn runs(faults: &[u64]) -> Value {
    runs_from(0, 0, faults)
}

/// The exit status and the verdict.
fn judged(old: &Value, new: &Value, options: &[&str]) -> (i32, String) {
    let outcome = diff(old, new, &[&BUDGET, options, &["-f", "json"]].concat());
    let result: Value = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
    (
        outcome.status,
        result["verdict"].as_str().unwrap().to_owned(),
    )
}

#[test]
fn a_budget_fails_only_for_growth_that_the_spread_cannot_explain() {
    let steady = runs(&[990, 1010, 1000, 1005, 995]);
    for (new, status, verdict) in [
        (&[1190, 1210, 1200, 1205, 1195], 1, "over_budget"),
        (&[1040, 1060, 1050, 1055, 1045], 0, "within_budget"),
        // The same means as above.
        (&[800, 1600, 1200, 1400, 1000], 3, "too_noisy"),
        (&[650, 1450, 1050, 1250, 850], 3, "too_noisy"),
        (&[8000, 9600, 9200, 8400, 9000], 1, "over_budget"),
    ] {
        for per in ["call", "total"] {
            assert_eq!(
                judged(&steady, &runs(new), &["--per", per]),
                (status, verdict.to_owned())
            );
        }
    }
}

#[test]
fn the_table_has_the_verdicts_margin_when_several_budgets_widen_it() {
    let budgets = [&BUDGET[..], &["--fail-over", "wall=10%"]].concat();
    let table = diff(&runs(&[1000; 3]), &runs(&[1100, 1300, 1200]), &budgets).exits(3);
    // At half of the 1%, t is 9.925.
    assert!(table.contains("(+20.0% ±57.3%, budget 10%)"), "{table}");
    assert!(
        line(&table, "work").ends_with(&["+20.0%", "±57.3%"]),
        "{table}"
    );
}

#[test]
fn noise_is_never_called_within_budget() {
    let table = diff(&runs(&[1000; 3]), &runs(&[1100, 1300, 1200]), &BUDGET).exits(3);
    // The standard error is 100 / √3, and t is 6.965 for two degrees of freedom.
    let verdict =
        "too noisy to judge: work: page-faults 1000 → 1200 per call (+20.0% ±40.2%, budget 10%)";
    assert!(
        table.contains(verdict) && !table.contains("within budget"),
        "{table}"
    );
    assert!(
        line(&table, "work").ends_with(&["?", "+20.0%", "±40.2%"]),
        "{table}"
    );
    assert!(
        table.contains("3 old and 3 new runs, which did not take turns"),
        "{table}"
    );
}

#[test]
fn counts_that_never_vary_are_judged_exactly() {
    let exact = [
        "--fail-over",
        "page-faults=0%",
        "--fail-over",
        "calls=0%",
        "--per",
        "total",
    ];
    let table = diff(&runs(&[1000; 2]), &runs(&[1000; 7]), &exact).exits(0);
    assert!(table.contains("within budget"), "{table}");
    diff(&runs(&[1000; 2]), &runs(&[1001; 2]), &exact).exits(1);
}

#[test]
fn a_single_run_is_taken_to_vary_as_the_other_side_does() {
    let single = profile(&[("work", 1, 1200)]);
    assert_eq!(
        judged(&runs(&[999, 1001, 1000]), &single, &[]).1,
        "over_budget"
    );
    assert_eq!(
        judged(&runs(&[900, 1100, 1000]), &single, &[]).1,
        "too_noisy"
    );
}

#[test]
fn turns_show_what_a_drift_hides() {
    let (old, new) = (
        [1000, 2000, 1500, 3000, 1200],
        [1210, 2390, 1800, 3590, 1450],
    );
    assert_eq!(
        judged(&runs_from(0, 2, &old), &runs_from(1, 2, &new), &[]).1,
        "over_budget"
    );
    assert_eq!(
        judged(&runs_from(0, 1, &old), &runs_from(9, 1, &new), &[]).1,
        "too_noisy"
    );
}

#[test]
fn many_turns_see_past_jumps_and_still_catch_a_rare_regression() {
    let verdict = |old: &[u64], new: &[u64], times| {
        let (old, new) = (
            runs_from(0, 2, &old.repeat(times)),
            runs_from(1, 2, &new.repeat(times)),
        );
        judged(&old, &new, &[]).1
    };
    // In two turns of five, the machine's speed changes between the old program and the new.
    let old = [1000, 1000, 1000, 2000, 1000];
    assert_eq!(
        verdict(&old, &[1140, 1150, 2300, 1150, 1160], 8),
        "over_budget"
    );
    assert_eq!(
        verdict(&old, &[1040, 1050, 2100, 1050, 1060], 8),
        "within_budget"
    );
    assert_eq!(
        verdict(&old, &[1140, 1150, 2300, 1150, 1160], 3),
        "too_noisy"
    );
    assert_eq!(
        verdict(&[1000; 5], &[1000, 1000, 1000, 1000, 9000], 4),
        "too_noisy"
    );
    assert_eq!(
        verdict(&[1000; 5], &[1000, 1000, 1000, 1000, 9000], 20),
        "over_budget"
    );
}

#[test]
fn a_floor_is_for_one_run_and_settles_small_regions() {
    let (old, new) = (runs(&[30, 28, 32]), runs(&[38, 30, 34]));
    assert_eq!(judged(&old, &new, &[]).1, "too_noisy");
    assert_eq!(judged(&old, &new, &["--floor=faults=4"]).1, "within_budget");
    // This is far over the budget, but perhaps not over the floor.
    let new = runs(&[138, 130, 134]);
    assert_eq!(judged(&old, &new, &["--floor=faults=100"]).1, "too_noisy");
    assert_eq!(judged(&old, &new, &["--floor=faults=50"]).1, "over_budget");
}

#[test]
fn reports_show_the_spread() {
    let dir = saved(&runs(&[90, 110]), &runs(&[100]));
    let report =
        |format| perfscope(&dir, &["report", "old.json", "new.json", "-f", format]).exits(0);
    let table = report("table");
    assert!(table.starts_with("perfscope, sum of 3 runs\n"), "{table}");
    let (_, spread) = table.split_once("one run").unwrap();
    assert_eq!(
        line(spread, "work"),
        ["work", "1", "±0%", "1.00", "µs", "±0%", "100", "±10.0%"]
    );
    let markdown = report("markdown");
    assert!(
        markdown.contains("| `work` | 1 ±0% | 1.00 µs ±0% | 100 ±10.0% |"),
        "{markdown}"
    );
    assert!(report("html").contains(r#""spread":[[1000.0,0.0],[100.0,10.0]]"#));

    let csv = report("csv");
    let mut records = csv.lines().map(|record| record.split(','));
    let cells = Vec::from_iter(records.next().unwrap().zip(records.next().unwrap()));
    for cell in [
        ("runs", "3"),
        ("page-faults.stddev", "10"),
        ("cycles.stddev", ""),
    ] {
        assert!(cells.contains(&cell), "{csv}");
    }
}

#[test]
fn unlike_profiles_are_added_up_without_a_spread() {
    let mut other = runs(&[5, 6]);
    other["host"] = json!({"command": ["other"]});
    for second in [other, profile(&[("work", 1, 11)])] {
        let dir = saved(&runs(&[90, 110]), &second);
        let table = perfscope(&dir, &["report", "old.json", "new.json"]).exits(0);
        assert!(
            table.contains("the spread between runs is not kept"),
            "{table}"
        );
        assert!(
            line(&table, "work").contains(&"211") && !table.contains('±'),
            "{table}"
        );
    }
}

#[test]
fn runs_are_compared_with_the_overhead_left_in_if_only_one_side_subtracted_it() {
    let old = runs_from(0, 2, &[1000; 20]);
    let mut new = runs_from(1, 2, &[500; 20]);
    new["events"] = json!([{
        "key": "page-faults", "unit": "", "scale": 1.0, "user_only": false,
        "compensation": {"per_call": 800, "per_child": 0},
    }]);
    let raw = [26_000, 1, 1, 26_000, 0, 16_000];
    new["rows"][0]["counts"]["page-faults"]["raw"] = json!([raw, raw]);
    let text = diff(&old, &new, &[&BUDGET[..], &["-f", "json"]].concat()).exits(1);
    let finding = &serde_json::from_str::<Value>(&text).unwrap()["over_budget"][0];
    assert_eq!(finding["change_percent"], 30.0);
    assert_eq!(finding["typical_change_percent"], 30.0);
}
