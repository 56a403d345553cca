//! Names, paths and depth past their limits.

use perfscope::{Profile, scope, scope_named};

use crate::allocator::live_bytes;
use crate::support::*;

fn all_calls(profile: &Profile) -> u64 {
    assert_eq!(
        profile
            .warnings()
            .iter()
            .filter(|warning| warning.contains("(overflow)"))
            .count(),
        1
    );
    profile.rows().map(|row| row.calls()).sum()
}

#[test]
fn memory_stops_growing_under_names_made_from_request_ids() {
    for mode in ["global", "cpu"] {
        child().env("PERFSCOPE_AGGREGATE", mode).check(|_| {
            pin_to(allowed_cpus()[0]);
            let requests = |ids: std::ops::Range<u32>| {
                ids.for_each(|id| drop(scope_named(&format!("request {id}"))))
            };
            requests(0..50_000);
            let before = live_bytes();
            requests(50_000..500_000);
            assert_eq!(live_bytes(), before);
            let profile = totals();
            assert_eq!(
                (all_calls(&profile), row(&profile, &["(overflow)"]).calls()),
                (500_000, 475_000)
            );
        });
    }
}

#[test]
fn paths_past_the_limit_are_counted_in_overflow_rows() {
    child().check(|_| {
        let names: Vec<String> = (0..300).map(|number| number.to_string()).collect();
        for outer in &names {
            let _outer = scope_named(&format!("outer {outer}"));
            names.iter().for_each(|inner| drop(scope_named(inner)));
        }
        let profile = totals();
        assert_eq!(all_calls(&profile), 300 * 301);
        assert!(profile.rows().len() < 50_010);
    });
}

#[test]
fn depth_past_the_limit_is_counted_in_an_overflow_row() {
    child()
        .env("PERFSCOPE_OUTPUT", "stderr,out.json,out.html")
        .check(|_| {
            let mut guards = Vec::from_iter((0..1000).map(|depth| scope_named(&depth.to_string())));
            touch_pages(77);
            while guards.pop().is_some() {}
            let profile = totals();
            let deepest = profile.rows().max_by_key(|row| row.path().len()).unwrap();
            assert_eq!(
                (all_calls(&profile), deepest.path().len(), deepest.name()),
                (1000, 257, "(overflow)")
            );
            assert!(deepest.count(FAULTS).unwrap() >= 77);
        });
}

#[test]
fn forgotten_guards_take_limited_memory_and_lose_no_call() {
    child().check(|_| {
        pin_to(allowed_cpus()[0]);
        let forget = |count| (0..count).for_each(|_| std::mem::forget(scope!("leaked")));
        forget(70_000);
        let before = live_bytes();
        forget(100_000);
        assert_eq!(live_bytes(), before);
        assert_eq!(row(&totals(), &["leaked"]).calls(), 170_000);
    });
}

#[test]
fn a_huge_name_is_cut_short() {
    child().check(|_| {
        drop(scope_named(&"€".repeat(1_000_000)));
        assert_eq!(totals().rows().next().unwrap().name(), "€".repeat(341));
        assert!(
            totals()
                .warnings()
                .iter()
                .any(|warning| warning.contains("1024 bytes"))
        );
    });
}
