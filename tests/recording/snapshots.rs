//! Regions that are open at a snapshot or a reset.

use std::sync::{Arc, Barrier};

use perfscope::{reset, scope};

use crate::support::*;

#[test]
fn an_open_region_on_this_thread_shows_its_counts_so_far() {
    child().check_everywhere(|_| {
        let _guard = scope!("open");
        touch_pages(40);
        let profile = totals();
        assert_eq!(row(&profile, &["open"]).open(), 1);
        assert_calls_and_faults(&profile, &["open"], (1, 40));
    });
}

#[test]
fn an_open_region_on_another_thread_shows_its_counts_so_far() {
    child().check_everywhere(|_| {
        let barrier = Arc::new(Barrier::new(2));
        let theirs = Arc::clone(&barrier);
        std::thread::spawn(move || {
            let _outer = scope!("outer");
            let inner = scope!("inner");
            touch_pages(40);
            drop(inner);
            touch_pages(500);
            theirs.wait();
            theirs.wait();
        });
        barrier.wait();
        let profile = totals();
        let (calls, faults) = calls_and_faults(&profile, &["outer"]);
        assert_eq!((calls, row(&profile, &["outer"]).open()), (1, 1));
        assert_faults!(faults, 540..=545);
    });
}

#[test]
fn a_reset_restarts_open_regions_on_every_thread() {
    for case in ["", "no perf_event"] {
        child().case(case).check_everywhere(|case| {
            if !case.is_empty() {
                refuse_call(libc::SYS_perf_event_open, libc::EPERM);
            }
            let barrier = Arc::new(Barrier::new(2));
            let theirs = Arc::clone(&barrier);
            let other = std::thread::spawn(move || {
                drop(scope!("forgotten"));
                let _guard = scope!("there");
                touch_pages(1000);
                theirs.wait();
                theirs.wait();
                theirs.wait();
                touch_pages(70);
            });
            std::thread::spawn(|| drop(scope!("ended"))).join().unwrap();
            let here = scope!("here");
            touch_pages(1000);
            barrier.wait();
            reset();
            barrier.wait();
            reset();
            touch_pages(30);
            drop(here);
            barrier.wait();
            other.join().unwrap();

            let profile = totals();
            assert_eq!(profile.rows().len(), 2, "{profile}");
            assert_calls_and_faults(&profile, &["here"], (1, 30));
            assert_calls_and_faults(&profile, &["there"], (1, 70));
            assert!(profile.rows().all(|row| row.open() == 0));
        });
    }
}
