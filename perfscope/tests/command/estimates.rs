//! Profiles with estimates, and those with the stopped rows of an earlier release.

use super::diff::{BUDGET, diff};
use super::*;

pub(super) fn estimate(faults: u64, error: u64) -> Value {
    let mut run = profile(&[("hot", 1, faults)]);
    run["rows"][0]["estimated"] =
        json!({"count_errors": {"page-faults": {"total": error, "self": error}}});
    run
}

#[test]
fn a_limit_fails_only_if_the_growth_less_the_error_exceeds_it() {
    let old = estimate(1000, 30);
    for (faults, status, verdict, cells) in [
        (1040, 0, "within budget", &["~1000", "~1040", "≈"][..]),
        (1060, 3, "too noisy to judge: hot", &["?", "+6.00%"]),
        (1140, 3, "(+14.0% ±5.00%, budget 10%)", &["?", "+14.0%"]),
        (
            1160,
            1,
            "over budget: hot: page-faults ~1000 → ~1160",
            &["!", "+16.0%"],
        ),
    ] {
        let table = diff(&old, &estimate(faults, 40), &BUDGET).exits(status);
        assert!(
            table.contains(verdict) && line(&table, "hot").ends_with(cells),
            "{table}"
        );
    }
}

#[test]
fn growth_from_a_bound_is_not_growth_from_zero() {
    let table = diff(&estimate(0, 30), &estimate(20, 40), &BUDGET).exits(3);
    assert!(table.contains("page-faults <30 → <60"), "{table}");
}

#[test]
fn simulated_estimates_are_allowed_for_too() {
    let runs = [(1000, 30), (1140, 40)].map(|(faults, error)| {
        let mut run = estimate(faults, error);
        run["events"] = json!([{"key": "page-faults", "unit": "", "scale": 1.0, "user_only": true, "simulated": true}]);
        run
    });
    assert!(
        diff(&runs[0], &runs[1], &BUDGET)
            .exits(3)
            .contains("too noisy to judge")
    );
}

#[test]
fn a_profile_with_stopped_rows_still_renders_merges_and_compares() {
    let stopped: Value = serde_json::from_str(include_str!("stopped.json")).unwrap();
    let mut recent = profile(&[("main", 1, 100), ("main/hot", 5, 10)]);
    recent["rows"][0]["counts"]["page-faults"]["self"] = json!(90);
    let files = saved(&stopped, &recent);
    for format in [
        "table",
        "markdown",
        "csv",
        "perf-csv",
        "perf-json",
        "folded",
        "json",
    ] {
        let text = perfscope(&files, &["report", "old.json", "-f", format]).exits(0);
        assert!(text.contains("stopped"), "{text}");
    }
    let sum = perfscope(&files, &["report", "old.json", "new.json", "-f", "json"]).exits(0);
    let rows = &serde_json::from_str::<Value>(&sum).unwrap()["rows"];
    assert_eq!(rows[0]["counts"]["page-faults"]["self"], 200);
    assert_eq!(
        (&rows[1]["stopped"], &rows[1]["calls"]),
        (&json!(true), &json!(100_005))
    );
    diff(&stopped, &recent, &BUDGET).exits(0);
}
