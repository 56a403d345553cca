//! Counts that are known exactly.

use std::time::Duration;

use perfscope::{Aggregate, measure, scope, scope_named};

use crate::require;
use crate::support::*;

#[test]
fn touching_n_pages_gives_n_faults_from_the_first_entry() {
    child().cold().check_everywhere(|_| {
        for pages in [1000, 0, 1, 17] {
            let name = pages.to_string();
            let guard = scope_named(&name);
            touch_pages(pages);
            drop(guard);
            assert_calls_and_faults(&totals(), &[&name], (1, pages as u64));
        }
    });
}

#[test]
fn more_faults_than_the_ring_holds_are_all_counted() {
    child().check_everywhere(|_| {
        let guard = scope!("many");
        (0..40).for_each(|_| touch_pages(1000));
        drop(guard);
        assert_calls_and_faults(&totals(), &["many"], (1, 40_000));
    });
}

#[test]
fn a_parent_is_not_charged_for_the_librarys_own_faults() {
    child().cold().check_everywhere(|_| {
        let names: Vec<String> = (0..1000).map(|number| format!("child {number}")).collect();
        let parent = scope!("parent");
        for name in &names {
            drop(scope_named(name));
        }
        // Reading or dropping it would be the program's own work.
        let midway = perfscope::snapshot();
        drop(parent);
        let profile = totals();
        assert_eq!(
            row(&midway.aggregate(Aggregate::Global).unwrap(), &["parent"]).open(),
            1
        );
        assert_eq!(profile.rows().len(), 1001);
        assert_calls_and_faults(&profile, &["parent"], (1, 0));
    });
}

#[test]
fn measure_counts_its_closure_and_adds_no_row() {
    child().check_everywhere(|_| {
        let outer = scope!("outer");
        let (value, counts) = measure(|| {
            touch_pages(30);
            let _inner = scope!("inner");
            touch_pages(12);
            7
        });
        drop(outer);
        assert_eq!(value, 7);
        assert_faults!(counts.get(FAULTS), 42);
        let reading = counts.reading(FAULTS).unwrap();
        assert_eq!((reading.raw, reading.unit), (42, ""));
        assert_eq!(reading.enabled, reading.running);
        assert_eq!(counts.reading("task-clock").unwrap().unit, "ns");
        assert!(counts.metric("fault_rate").unwrap() > 0.0);
        assert_eq!(
            (counts.unavailable(FAULTS), counts.get("faults?")),
            (None, None)
        );

        let profile = totals();
        assert_eq!(profile.rows().len(), 2);
        assert_calls_and_faults(&profile, &["outer"], (1, 42));
        assert_faults!(row(&profile, &["outer"]).self_count(FAULTS), 30);
    });
}

#[test]
fn each_sleep_is_a_context_switch_and_takes_no_cpu_time() {
    child().check_everywhere(|_| {
        let before = preemptions();
        let guard = scope!("sleep");
        (0..100).for_each(|_| std::thread::sleep(Duration::from_millis(2)));
        drop(guard);
        let preempted = preemptions() - before;

        let profile = totals();
        let row = row(&profile, &["sleep"]);
        let switches = row.count("context-switches").unwrap();
        // A sleep that is preempted before it begins may find that it is already over.
        assert_near(switches, 100, 2 + preempted);
        assert!(row.wall_ns() >= 200_000_000);
        assert!(row.count("task-clock").unwrap() < row.wall_ns() / 2);
    });
}

#[test]
fn migrations_are_right_or_unavailable_and_never_zero() {
    require!(allowed_cpus().len() > 1, "it needs two CPUs");
    child().check_everywhere(|_| {
        let cpus = allowed_cpus();
        pin_to(cpus[0]);
        let (_, counts) = measure(|| (1..=10).for_each(|turn| pin_to(cpus[turn % 2])));
        assert_eq!(
            counts.get("cpu-migrations"),
            may_count_kernel().then_some(10)
        );
        assert_eq!(
            counts.unavailable("cpu-migrations").is_none(),
            may_count_kernel()
        );
    });
}
