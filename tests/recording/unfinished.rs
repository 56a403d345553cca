//! Calls that another thread is still in when a snapshot is taken.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use perfscope::{RowView, scope};

use crate::support::*;

const WORK: Duration = Duration::from_millis(200);
const MS: u64 = 1_000_000;

/// Runs `work` on a thread, and returns once that has called the function that it is given. The
/// function never returns: it blocks, or spins.
fn get_stuck(spins: bool, work: impl FnOnce(&dyn Fn()) + Send + 'static) {
    let (sender, receiver) = mpsc::sync_channel(1);
    std::thread::spawn(move || {
        work(&|| {
            sender.send(()).unwrap();
            loop {
                if !spins {
                    std::thread::park();
                }
            }
        })
    });
    receiver.recv().unwrap();
}

fn cpu_ns(row: RowView) -> u64 {
    row.count("task-clock").unwrap()
}

fn everywhere(body: fn(&str)) {
    for case in ["", "refused"] {
        child().case(case).check_everywhere(body);
    }
}

fn refuse_if(case: &str) {
    if case == "refused" {
        refuse_call(libc::SYS_perf_event_open, libc::EPERM);
    }
}

#[test]
fn a_spinning_call_has_its_time_and_faults_so_far() {
    everywhere(|case| {
        refuse_if(case);
        let start = Instant::now();
        get_stuck(true, |stay| {
            pin_to(allowed_cpus()[0]);
            let _outer = scope!("outer");
            spin(WORK / 2);
            let _inner = scope!("inner");
            touch_pages(500);
            spin(WORK);
            stay();
        });
        let profile = totals();
        let elapsed = start.elapsed().as_nanos() as u64;
        let (outer, inner) = (
            row(&profile, &["outer"]),
            row(&profile, &["outer", "inner"]),
        );
        assert_eq!((outer.open(), inner.open()), (1, 1));
        let expected = 199 * MS..elapsed - 99 * MS;
        assert!(expected.contains(&cpu_ns(inner)), "{profile}");
        // With no counters for each CPU, wall time belongs to the one on which the interval ends.
        if has_perf_event() || std::env::var("PERFSCOPE_AGGREGATE").unwrap() == "global" {
            assert!(expected.contains(&inner.wall_ns()), "{profile}");
            assert!((299 * MS..elapsed).contains(&outer.wall_ns()), "{profile}");
        }
        assert_faults!(inner.count(FAULTS), 500..520);
        let text = profile.to_string();
        assert!(!text.contains("outside every region"), "{text}");
    });
}

#[test]
fn a_blocked_call_has_its_wait_and_no_cpu_time_for_it() {
    child()
        .env("PERFSCOPE_EVENTS", "task-clock,blocked-time")
        .check(|_| {
            get_stuck(false, |stay| {
                let _outer = scope!("outer");
                spin(WORK / 4);
                let _inner = scope!("inner");
                stay();
            });
            std::thread::sleep(WORK);
            let profile = totals();
            let inner = row(&profile, &["outer", "inner"]);
            assert!(inner.wall_ns() >= 199 * MS, "{profile}");
            assert!(cpu_ns(inner) < 20 * MS, "{profile}");
            assert!(inner.count("blocked-time").unwrap() > 150 * MS, "{profile}");
        });
}

#[test]
fn a_call_with_no_clock_is_found_where_it_is_stuck() {
    for case in ["", "refused"] {
        child().case(case).check(|case| {
            refuse_if(case);
            get_stuck(true, |stay| {
                for turn in 0.. {
                    let _outer = scope!("outer");
                    drop(scope!("innocent"));
                    let _inner = scope!("inner");
                    if black_box(turn) == 200_000 {
                        spin(5 * WORK);
                        stay();
                    }
                }
            });
            let profile = totals();
            let inner = row(&profile, &["outer", "inner"]);
            assert!(inner.is_estimated(), "{profile}");
            assert!(inner.wall_ns().min(cpu_ns(inner)) > 980 * MS, "{profile}");
        });
    }
}

#[test]
fn a_reset_leaves_only_what_came_after_it() {
    for case in ["", "refused"] {
        child().case(case).check(|case| {
            refuse_if(case);
            get_stuck(true, |stay| {
                let _guard = scope!("spinning");
                touch_pages(500);
                spin(WORK);
                stay();
            });
            let start = Instant::now();
            perfscope::reset();
            std::thread::sleep(WORK / 2);
            let profile = totals();
            let (row, most) = (
                row(&profile, &["spinning"]),
                start.elapsed().as_nanos() as u64,
            );
            assert!((99 * MS..most).contains(&row.wall_ns()), "{profile}");
            assert!((1..most).contains(&cpu_ns(row)), "{profile}");
            assert_faults!(row.count(FAULTS), 0..10);
        });
    }
}

#[test]
fn nothing_is_counted_twice_as_calls_end_during_snapshots() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    child().check(|_| {
        let start = Instant::now();
        let worker = std::thread::spawn(|| {
            while !IS_DONE.load(Relaxed) {
                let _guard = scope!("work");
                spin(Duration::from_millis(5));
            }
        });
        let mut most = 0;
        while start.elapsed() < 3 * WORK {
            let ns = totals().row(&["work"]).map_or(0, |row| row.wall_ns());
            assert!(u128::from(ns) <= start.elapsed().as_nanos());
            most = most.max(ns);
        }
        IS_DONE.store(true, Relaxed);
        worker.join().unwrap();
        assert!((1..=row(&totals(), &["work"]).wall_ns()).contains(&most));
    });
}

#[test]
fn a_future_that_is_never_woken_has_its_suspended_time() {
    #[perfscope::counted(name = "stuck")]
    async fn stuck() {
        pause().await;
        pause().await;
    }
    child().check(|_| {
        let suspended_ns = || row(&totals(), &["stuck"]).suspended_ns().unwrap();
        let assert_two_since = |start: Instant| {
            std::thread::sleep(WORK / 2);
            let (found, most) = (suspended_ns(), 2 * start.elapsed().as_nanos() as u64);
            assert!((199 * MS..most + MS).contains(&found), "{found} of {most}");
        };
        let mut futures = [Box::pin(stuck()), Box::pin(stuck())];
        let mut poll_on_another_thread = || {
            let poll_all = || futures.iter_mut().for_each(|it| _ = poll_once(it.as_mut()));
            std::thread::scope(|threads| threads.spawn(poll_all).join().unwrap());
        };
        let start = Instant::now();
        poll_on_another_thread();
        assert_two_since(start);
        let start = Instant::now();
        perfscope::reset();
        assert_two_since(start);
        poll_on_another_thread();
        assert_two_since(start);
        poll_on_another_thread();
        let at_the_end = suspended_ns();
        assert!((398 * MS..2 * start.elapsed().as_nanos() as u64 + MS).contains(&at_the_end));
        std::thread::sleep(WORK / 10);
        assert_eq!(suspended_ns(), at_the_end);
    });
}
