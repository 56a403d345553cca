//! The shape of the call tree, however regions are entered and left.

use std::time::{Duration, Instant};

use perfscope::{counted, scope};
use rayon::prelude::*;

use crate::support::*;

#[test]
fn threads_that_never_end_are_in_the_report() {
    #[counted(name = "item")]
    fn item(number: u32) -> u32 {
        number
    }
    let ended = child().env("PERFSCOPE_OUTPUT", "out.json").check(|_| {
        assert_eq!((0..1000).into_par_iter().map(item).sum::<u32>(), 499_500);
    });
    assert_eq!(row(&ended.profile("out.json"), &["item"]).calls(), 1000);
}

#[test]
fn the_test_harness_ends_with_a_report() {
    let child = child().env("PERFSCOPE_OUTPUT", "out.json");
    if let Some(ended) = child.check_and_return(|_| drop(scope!("in a test"))) {
        assert_eq!(row(&ended.profile("out.json"), &["in a test"]).calls(), 1);
    }
}

#[test]
fn recursion_counts_every_call_and_no_event_twice() {
    #[counted(name = "descend")]
    fn descend(depth: u32) {
        if depth > 1 {
            descend(depth - 1)
        } else {
            touch_pages(1000)
        }
    }
    child().check_everywhere(|_| {
        descend(5);
        let profile = totals();
        assert_eq!(profile.rows().len(), 1);
        assert_calls_and_faults(&profile, &["descend"], (5, 1000));
        let row = row(&profile, &["descend"]);
        assert_eq!(
            row.call_time_ns(0.0),
            row.call_time_ns(1.0),
            "only the outermost call is timed"
        );
    });
}

#[test]
fn mutual_recursion_folds_into_the_open_row() {
    child().check_everywhere(|_| {
        {
            let _a = scope!("A");
            touch_pages(1);
            let _b = scope!("B");
            touch_pages(20);
            let _a = scope!("A");
            touch_pages(300);
            let _c = scope!("C");
            touch_pages(4000);
        }
        let profile = totals();
        assert_eq!(profile.rows().len(), 3);
        assert_calls_and_faults(&profile, &["A"], (2, 4321));
        assert_faults!(row(&profile, &["A"]).self_count(FAULTS), 301);
        assert_calls_and_faults(&profile, &["A", "B"], (1, 20));
        assert_calls_and_faults(&profile, &["A", "C"], (1, 4000));
    });
}

#[test]
fn errors_and_panics_survive_and_later_regions_are_right() {
    #[counted(name = "fails")]
    fn fails() -> Result<u8, std::num::ParseIntError> {
        let _inner = scope!("inner");
        Ok("x".parse::<u8>()? + 1)
    }
    #[counted(name = "panics")]
    fn panics() {
        let _inner = scope!("inner");
        std::panic::panic_any(17_i32);
    }
    child().check_everywhere(|_| {
        assert_eq!(fails(), "x".parse());
        assert_eq!(
            std::panic::catch_unwind(panics).unwrap_err().downcast_ref(),
            Some(&17)
        );
        let later = scope!("later");
        touch_pages(9);
        drop(later);
        let profile = totals();
        assert_eq!(profile.rows().len(), 5);
        assert!(
            profile
                .rows()
                .all(|row| (row.calls(), row.open()) == (1, 0))
        );
        assert_calls_and_faults(&profile, &["later"], (1, 9));
    });
}

#[test]
fn a_guard_dropped_out_of_order_closes_only_itself() {
    child().check_everywhere(|_| {
        let (outer, inner) = (scope!("outer"), scope!("inner"));
        touch_pages(5);
        drop(outer);
        let profile = totals();
        assert_eq!(
            (
                row(&profile, &["outer"]).open(),
                row(&profile, &["outer", "inner"]).open()
            ),
            (0, 1)
        );
        drop(inner);
        let later = scope!("later");
        touch_pages(9);
        drop(later);

        let profile = totals();
        assert!(
            profile
                .rows()
                .all(|row| (row.calls(), row.open()) == (1, 0))
        );
        assert_calls_and_faults(&profile, &["later"], (1, 9));
    });
}

#[test]
fn a_forgotten_guard_leaves_later_regions_right() {
    child().check_everywhere(|_| {
        let outer = scope!("outer");
        std::mem::forget(scope!("forgotten"));
        drop(outer);
        let later = scope!("later");
        touch_pages(9);
        drop(later);

        let profile = totals();
        let later = profile.rows().find(|row| row.name() == "later").unwrap();
        assert_eq!(later.calls(), 1);
        assert_faults!(later.count(FAULTS), 9);
        assert_eq!(
            (
                row(&profile, &["outer"]).open(),
                row(&profile, &["outer", "forgotten"]).open()
            ),
            (0, 1)
        );
    });
}

#[test]
fn self_values_add_up_to_the_roots_total() {
    fn wander(random: &mut fastrand::Rng, depth: u32) -> u64 {
        let _guard = perfscope::scope_named(["a", "b", "c", "d"][random.usize(0..4)]);
        let pages = random.usize(0..3);
        touch_pages(pages);
        pages as u64
            + (0..depth.min(random.u32(0..4)))
                .map(|_| wander(random, depth - 1))
                .sum::<u64>()
    }
    child().check_everywhere(|_| {
        let work = || {
            let _root = scope!("root");
            let mut random = fastrand::Rng::with_seed(3);
            (0..50).map(|_| wander(&mut random, 6)).sum::<u64>()
        };
        // The first run grows the stack.
        work();
        perfscope::reset();
        let pages = work();
        let profile = totals();
        let root = row(&profile, &["root"]);
        assert_faults!(root.count(FAULTS), pages);
        assert_eq!(
            profile.rows().map(|row| row.self_wall_ns()).sum::<u64>(),
            root.wall_ns()
        );
        for event in [FAULTS, "task-clock", "context-switches"] {
            assert_eq!(
                profile
                    .rows()
                    .map(|row| row.self_count(event))
                    .sum::<Option<u64>>(),
                root.count(event)
            );
        }
    });
}

#[test]
fn call_times_lie_between_clock_readings_inside_and_outside() {
    child().check(|_| {
        drop(scope!("start-up"));
        let (mut inside, mut outside) = (Vec::new(), Vec::new());
        for call in 0..101 {
            let before = Instant::now();
            let guard = scope!("call");
            let start = Instant::now();
            spin(Duration::from_micros(50 + call * call / 5));
            inside.push(start.elapsed().as_nanos() as f64);
            drop(guard);
            outside.push(before.elapsed().as_nanos() as f64);
        }
        inside.sort_by(f64::total_cmp);
        outside.sort_by(f64::total_cmp);
        let profile = totals();
        let row = row(&profile, &["call"]);
        for (quantile, rank) in [(0.0, 0), (0.5, 50), (0.99, 99), (1.0, 100)] {
            let time = row.call_time_ns(quantile).unwrap() as f64;
            assert!(
                (0.93 * inside[rank]..1.07 * outside[rank]).contains(&time),
                "{quantile}: {time}"
            );
        }
        let bounds = 0.999 * inside.iter().sum::<f64>()..1.001 * outside.iter().sum::<f64>();
        assert!(bounds.contains(&(row.wall_ns() as f64)));
    });
}

#[test]
fn items_add_up_past_32_bits() {
    child().check(|_| {
        for _ in 0..3 {
            let mut guard = scope!("load");
            let _inner = scope!("inner");
            guard.items(u32::MAX.into());
            guard.items(1);
        }
        let profile = totals();
        assert_eq!(row(&profile, &["load"]).items(), Some(3 << 32));
        assert_eq!(row(&profile, &["load", "inner"]).items(), None);
    });
}
