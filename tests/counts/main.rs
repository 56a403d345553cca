//! `count!`. Its events are in every profile of the program, so these tests have a program of their own.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

use perfscope::{Metrics, assert_budget, count, measure, process_scope, scope, snapshot};
use support::child;

#[forbid(unsafe_code)]
fn look_up(key: u64) {
    let _guard = scope!("look up");
    count!("lookups");
    count!("cache-hits", !key.is_multiple_of(4));
    if key.is_multiple_of(4) {
        count!("cache-misses", 1);
    }
}

const FORMULAS: &str = r#"[
    {"MetricName": "per_lookup", "MetricExpr": "program@cache\\-misses@ / lookups"},
    {"MetricName": "per_call", "MetricExpr": "cache\\-hits / calls"},
    {"MetricName": "per_item", "MetricExpr": "lookups / items"}
]"#;

#[test]
fn counts_are_exact_on_every_thread_and_under_the_budget() {
    for aggregate in ["global", "cpu"] {
        let child = child().env("PERFSCOPE_AGGREGATE", aggregate);
        child.env("PERFSCOPE_BUDGET", "1%").check(|_| {
            let all = process_scope("all");
            let batch = || {
                let _guard = scope!("batch");
                count!("lookups", 5_usize);
                count!("lookups", -1);
                (0..200_000).for_each(look_up);
            };
            std::thread::scope(|threads| _ = [threads.spawn(batch), threads.spawn(batch)]);
            drop(all);
            let profile = snapshot().aggregate(perfscope::Aggregate::Global).unwrap();
            let [all, batch, leaf] = [&["all"][..], &["batch"], &["batch", "look up"]]
                .map(|path| profile.row(path).unwrap());
            assert!(leaf.is_estimated());
            assert_eq!(leaf.count("cache-hits"), Some(300_000));
            assert_eq!(leaf.count("program/cache-misses/"), Some(100_000));
            assert_eq!(batch.self_count("lookups"), Some(10));
            assert_eq!(batch.count("lookups"), Some(400_010));
            assert_eq!(all.count("lookups"), Some(400_010));
        });
    }
}

#[test]
fn a_reset_forgets_what_an_open_region_has_counted() {
    child().check(|_| {
        let _guard = scope!("open");
        count!("lookups", 3);
        perfscope::reset();
        count!("lookups", 4);
        assert_eq!(snapshot().row(&["open"]).unwrap().count("lookups"), Some(4));
    });
}

#[test]
fn formulas_take_them_with_calls_and_items() {
    child().env("PERFSCOPE_EVENTS", "task-clock").check(|_| {
        std::fs::write("metrics.json", FORMULAS).unwrap();
        let config = perfscope::Config::new().metrics_file("metrics.json");
        config.install().unwrap();
        let mut batch = scope!("batch");
        batch.items(2);
        let ((), counts) = measure(|| (0..8).for_each(look_up));
        drop(batch);
        assert_eq!(counts.get("lookups"), Some(8));
        assert_eq!(counts.metric("per_call"), Some(6.0));

        let recorded = snapshot();
        let later = recorded.evaluate(&Metrics::new(), "per_lookup,per_call,per_item");
        for profile in [recorded, later.unwrap()] {
            let metrics = |path: &[&str]| {
                let row = profile.row(path).unwrap();
                ["per_lookup", "per_call", "per_item"].map(|name| row.metric(name))
            };
            assert_eq!(metrics(&["batch"]), [Some(0.25), Some(6.0), Some(4.0)]);
            assert_eq!(
                metrics(&["batch", "look up"]),
                [Some(0.25), Some(0.75), None]
            );
        }
    });
}

#[test]
#[should_panic(expected = "lookups: 8, over the limit of 7\n  cache-hits: 6, within")]
fn a_budget_takes_them_before_anything_has_been_counted() {
    assert_budget(&[("lookups", 7), ("cache-hits", 6)], || {
        (0..8).for_each(look_up)
    });
}

#[test]
#[should_panic(expected = "did you mean `lookups`")]
fn a_mistyped_name_is_corrected() {
    assert_budget(&[("lookup", 7)], || ());
}
