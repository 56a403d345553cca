//! Resets from another thread, and differences between snapshots.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use perfscope::{Profile, scope};

use crate::support::*;

fn thread_faults() -> u64 {
    // SAFETY: the structure holds only integers, and the pointer is valid for the call.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        (usage.ru_minflt + usage.ru_majflt) as u64
    }
}

#[test]
fn a_reset_moves_no_count_to_another_region() {
    static DONE: AtomicBool = AtomicBool::new(false);
    for case in ["refused", "allowed"] {
        child().case(case).check(|case| {
            if case == "refused" {
                refuse_call(libc::SYS_perf_event_open, libc::EPERM);
            }
            pin_to(allowed_cpus()[0]);
            let turn = || {
                let before = thread_faults();
                let ((), counts) = perfscope::measure(|| {
                    let toucher = scope!("toucher");
                    touch_pages(10);
                    drop(toucher);
                    let _sleeper = scope!("sleeper");
                    thread::sleep(Duration::from_micros(20));
                });
                assert!(
                    counts.get(FAULTS).unwrap() <= thread_faults() - before,
                    "{FAULTS}"
                );
            };
            turn();
            let worker = thread::spawn(move || {
                while !DONE.load(Relaxed) {
                    turn();
                }
            });
            let mut seen = 0;
            while seen < 500 && !worker.is_finished() {
                perfscope::reset();
                thread::sleep(Duration::from_micros(100));
                let profile = totals();
                if profile.row(&["sleeper"]).is_some() {
                    assert_faults!(row(&profile, &["sleeper"]).count(FAULTS), 0);
                    seen += 1;
                }
            }
            DONE.store(true, Relaxed);
            worker.join().unwrap();
        });
    }
}

#[test]
fn counting_goes_on_after_a_reset_that_had_no_descriptor() {
    let ordinary = || child().ordinary_user();
    for (child, case) in [
        (ordinary(), "refused"),
        (ordinary(), "allowed"),
        (child(), "allowed"),
    ] {
        let child = child.env(
            "PERFSCOPE_EVENTS",
            "task-clock,page-faults,context-switches",
        );
        child.case(case).check(|case| {
            if case == "refused" {
                refuse_call(libc::SYS_perf_event_open, libc::EPERM);
            }
            limit_descriptors(256);
            let barrier = Arc::new(Barrier::new(2));
            let theirs = Arc::clone(&barrier);
            let worker = thread::spawn(move || {
                let across = scope!("across");
                touch_pages(30);
                thread::sleep(Duration::from_millis(1));
                (0..2).for_each(|_| _ = theirs.wait());
                drop(across);
                let _after = scope!("after");
                touch_pages(100);
                thread::sleep(Duration::from_millis(1));
            });
            barrier.wait();
            let files: Vec<_> =
                std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect();
            perfscope::reset();
            drop(files);
            barrier.wait();
            worker.join().unwrap();

            let profile = totals();
            assert_calls_and_faults(&profile, &["after"], (1, 100));
            assert!(row(&profile, &["after"]).count("context-switches") >= Some(1));
            // Nothing tells which side of the reset these were on, where only procfs has them.
            let across = row(&profile, &["across"]);
            assert!(across.count("task-clock").is_some());
            let warnings = profile.warnings().join("\n");
            assert!(!warnings.contains("sandbox"), "{warnings}");
            if case == "allowed" && may_count_kernel() {
                assert_faults!(across.count(FAULTS), 0);
                assert!(!warnings.contains("reset()"), "{warnings}");
            } else {
                assert_eq!(across.count(FAULTS), None);
                assert_eq!(across.count("context-switches"), None);
                assert!(
                    warnings.contains("in across, some events are not counted: reset()"),
                    "{warnings}"
                );
            }
        });
    }
}

#[test]
fn differences_between_snapshots_add_up_to_the_whole() {
    for (mode, budget) in [
        ("global", "off"),
        ("thread", "off"),
        ("cpu", "off"),
        ("global", ""),
    ] {
        let child = child().env("PERFSCOPE_BUDGET", budget);
        child.env("PERFSCOPE_AGGREGATE", mode).check(|_| {
            let work = || {
                for _ in 0..3000 {
                    let mut outer = scope!("outer");
                    outer.items(2);
                    let _inner = scope!("inner");
                    touch_pages(1);
                }
            };
            let workers: Vec<_> = (0..3).map(|_| thread::spawn(work)).collect();
            let (mut last, mut periods) = (Profile::default(), Vec::new());
            let mut take_period = || {
                let now = perfscope::snapshot();
                periods.push(now.since(&last).unwrap());
                last = now;
            };
            while !workers.iter().all(thread::JoinHandle::is_finished) {
                take_period();
            }
            workers
                .into_iter()
                .for_each(|worker| worker.join().unwrap());
            (0..2).for_each(|_| take_period());
            assert_eq!(periods.last().unwrap().rows().len(), 0);

            let whole = totals();
            let sum = Profile::merge(periods)
                .unwrap()
                .aggregate(perfscope::Aggregate::Global)
                .unwrap();
            for path in [&["outer"][..], &["outer", "inner"]] {
                let figures = |profile| {
                    let row = row(profile, path);
                    (
                        row.calls(),
                        row.items(),
                        row.wall_ns(),
                        row.count(FAULTS),
                        row.self_count("task-clock"),
                    )
                };
                let (found, expected) = (figures(&sum), figures(&whole));
                if row(&whole, path).is_estimated() {
                    // A later snapshot may revise an estimate downward, which no period can show.
                    let error = row(&sum, path).wall_error_ns();
                    assert_near(found.2, expected.2, error);
                    assert_eq!((found.0, found.1), (expected.0, expected.1));
                } else {
                    assert_eq!(found, expected);
                }
                assert_eq!(row(&sum, path).calls(), 9000);
            }
        });
    }
}

#[test]
fn a_period_has_its_own_call_times_and_cannot_span_a_reset() {
    child().check(|_| {
        let call = |ms| {
            let _guard = scope!("call");
            thread::sleep(Duration::from_millis(ms));
        };
        (0..20).for_each(|_| call(0));
        let first = totals();
        (0..3).for_each(|_| call(50));
        let second = totals();
        let period = second.since(&first).unwrap();
        assert!(
            row(&period, &["call"]).call_time_ns(0.0).unwrap() > 46_000_000,
            "{period}"
        );
        let path = std::env::current_dir().unwrap().join("period.json");
        period.save(&path).unwrap();
        assert_eq!(row(&Profile::load(path).unwrap(), &["call"]).calls(), 3);

        perfscope::reset();
        for (later, earlier) in [(&first, &second), (&totals(), &second)] {
            let error = later.since(earlier).unwrap_err().to_string();
            assert!(error.contains("more calls of call"), "{error}");
        }
    });
}

#[test]
fn a_suspended_guard_starts_again_at_a_reset() {
    const BEFORE: std::time::Duration = std::time::Duration::from_millis(300);
    child().check(|_| {
        let mut future = std::pin::pin!(perfscope::scope_future!("future", async {
            let _held = perfscope::scope!("held");
            std::thread::sleep(BEFORE);
            pause().await;
        }));
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        assert!(future.as_mut().poll(&mut context).is_pending());
        perfscope::reset();
        assert!(future.as_mut().poll(&mut context).is_ready());
        let longest = row(&totals(), &["future", "held"]).call_time_ns(1.0);
        assert!(longest.unwrap() < BEFORE.as_nanos() as u64);
    });
}
