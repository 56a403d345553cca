//! The list of calls in flight.

use std::future::pending;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc;

use perfscope::{Format, Profile, counted, label, scope, scope_future};
use tracing::{Instrument, info_span};
use tracing_subscriber::prelude::*;

use crate::support::*;
use crate::{MS, eventually, listening, sleep_ms};

/// Each call's path, label and state, the oldest first.
pub fn listed() -> Vec<String> {
    let profile: Profile = perfscope::snapshot();
    let calls = profile.in_flight().unwrap().iter();
    calls
        .map(|it| {
            format!(
                "{} [{}] {:?}",
                it.path().join(" > "),
                it.label().unwrap_or(""),
                it.state()
            )
        })
        .collect()
}

#[counted(name = "request")]
async fn request(id: u32) {
    label(format_args!("id={id}"));
    scope_future!("query", pending()).await
}

fn begun<F: Future>(future: F) -> Pin<Box<F>> {
    let mut future: Pin<Box<F>> = Box::pin(future);
    assert!(poll_once(future.as_mut()).is_pending());
    future
}

#[test]
fn nothing_is_listed_or_formatted_unless_the_process_listens() {
    struct Fatal;
    impl std::fmt::Display for Fatal {
        fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            panic!("the label was formatted")
        }
    }
    child().check(|_| {
        scope!("open").label(Fatal);
        assert_eq!(perfscope::snapshot().in_flight(), None);
    });
}

#[test]
fn threads_and_tasks_are_listed_oldest_first_and_saved() {
    listening().check_everywhere(|_| {
        let first = begun(request(1));
        sleep_ms(50);
        let (release, stuck) = mpsc::channel::<()>();
        let worker = std::thread::spawn(move || {
            let mut outer = scope!("job");
            outer.label("n=7");
            let _inner = scope!("lock");
            stuck.recv().unwrap_err();
        });
        let expected = [
            "request [id=1] Suspended",
            "request > query [] Suspended",
            "job [n=7] Blocked",
            "job > lock [] Blocked",
        ];
        eventually(|| listed() == expected);
        perfscope::reset();
        let _here = scope!("here");
        assert_eq!(listed()[4], "here [] Running");

        let profile: Profile = perfscope::snapshot();
        let calls = profile.in_flight().unwrap();
        assert!(calls[0].age_ns() - calls[2].age_ns() >= 50 * MS);
        let json: String = profile.render(Format::Json);
        assert!(json.contains(r#""in_flight": [{"path":["request"],"label":"id=1","age_ns":"#));
        assert_eq!(Profile::from_json(&json).unwrap().in_flight(), Some(calls));
        assert!(profile.to_string().contains("id=1"));

        drop(release);
        worker.join().unwrap();
        std::thread::spawn(move || drop(first)).join().unwrap();
        assert_eq!(listed(), ["here [] Running"]);
    });
}

#[test]
fn a_thread_that_sticks_in_hot_regions_is_listed() {
    for perf_event in ["on", "off"] {
        listening()
            .env("PERFSCOPE_PERF_EVENT", perf_event)
            .check(|_| {
                let (release, stuck) = mpsc::channel::<()>();
                let (tell, has_stuck) = mpsc::channel::<()>();
                let worker = std::thread::spawn(move || {
                    let _loop = scope!("loop");
                    for turn in (0..1_000_000).rev() {
                        let (outer, inner) = (scope!("outer"), scope!("inner"));
                        if turn == 0 {
                            tell.send(()).unwrap();
                            stuck.recv().unwrap_err();
                        }
                        drop((inner, outer));
                    }
                });
                has_stuck.recv().unwrap();
                sleep_ms(100);
                let expected = [
                    "loop [] Blocked",
                    "loop > outer [] Blocked",
                    "loop > outer > inner [] Blocked",
                ];
                eventually(|| listed() == expected);
                let profile: Profile = perfscope::snapshot();
                assert!(row(&profile, &["loop", "outer", "inner"]).is_estimated());
                assert!(profile.in_flight().unwrap()[2].age_ns() >= 90 * MS);
                drop(release);
                worker.join().unwrap();
                assert_eq!(listed().len(), 0);
            });
    }
}

#[test]
fn a_guard_is_suspended_with_its_future() {
    listening().check(|_| {
        let mut future = begun(scope_future!("task", async {
            let _held = scope!("held");
            pause().await;
            label("again");
            assert_eq!(listed(), ["task [] Running", "task > held [again] Running"]);
        }));
        assert_eq!(listed(), ["task [] Suspended", "task > held [] Suspended"]);
        assert!(poll_once(future.as_mut()).is_ready());
        drop(block_on(scope_future!("task", async { scope!("escapes") })));
        assert_eq!(listed().len(), 0);
    });
}

#[test]
fn a_span_is_listed_with_its_fields() {
    listening().check(|_| {
        tracing_subscriber::registry()
            .with(perfscope::tracing::Layer::new())
            .init();
        let span = info_span!(target: "app", "serve", id = 7, user = tracing::field::Empty);
        let future = begun(pending::<()>().instrument(span.clone()));
        span.record("user", "ann");
        assert_eq!(listed(), [r#"app::serve [id=7 user="ann"] Suspended"#]);
        span.in_scope(|| assert!(listed()[0].ends_with("Running")));
        drop((future, span));
        assert_eq!(listed().len(), 0);
    });
}

#[test]
fn a_label_in_a_skipped_region_is_dropped_after_an_await_too() {
    for slowest in ["0", "1"] {
        let child = listening().env("PERFSCOPE_SKIP", "skipped");
        child.env("PERFSCOPE_SLOWEST", slowest).check(|_| {
            block_on(scope_future!("task", async {
                label("own");
                let skipped = scope!("skipped");
                label("before");
                pause().await;
                label("after");
                assert_eq!(listed(), ["task [own] Running"]);
                drop(skipped);
                label("last");
                assert_eq!(listed(), ["task [last] Running"]);
            }));
        });
    }
}

#[test]
fn a_future_that_is_dropped_where_nothing_is_recorded_leaves_the_list() {
    listening().check(|_| {
        let mut future = Some(begun(request(1)));
        perfscope::assert_budget(&[("allocations", 0)], || drop(future.take()));
        assert_eq!(listed().len(), 0);
    });
}

#[test]
fn many_tasks_move_between_threads_while_they_are_listed() {
    listening().check(|_| {
        const TASKS: u32 = 50_000;
        let stuck = Vec::from_iter((0..TASKS).map(|id| begun(request(id))));
        let (hand_over, handed) = mpsc::sync_channel(500);
        std::thread::scope(|threads| {
            threads.spawn(move || handed.into_iter().for_each(drop));
            let churn = threads.spawn(move || {
                for id in 0..TASKS {
                    let future = scope_future!("passing", async move {
                        label(format_args!("{id:0>8}{id:0>8}"));
                        pending::<()>().await
                    });
                    hand_over.send(begun(future)).unwrap();
                }
            });
            for is_last in (0..).map(|_| churn.is_finished()) {
                let profile: Profile = perfscope::snapshot();
                let (passing, old): (Vec<_>, Vec<_>) =
                    (profile.in_flight().unwrap().iter()).partition(|it| it.path() == ["passing"]);
                assert_eq!(old.len(), 2 * TASKS as usize);
                assert!(
                    passing
                        .iter()
                        .filter_map(|it| it.label())
                        .all(|it| it[..8] == it[8..])
                );
                if is_last {
                    break;
                }
            }
        });
        drop(stuck);
        assert!(poll_once(pin!(request(0))).is_pending());
        assert_eq!(listed().len(), 0);
    });
}

#[test]
fn listing_100_000_tasks_stops_no_worker() {
    listening().check(|_| {
        let _stuck =
            Vec::from_iter((0..100_000).map(|_| begun(scope_future!("stuck", pending::<()>()))));
        let (turns, is_done) = (AtomicU64::new(0), AtomicBool::new(false));
        let work = || {
            block_on(scope_future!("work", async {
                (label("busy"), pause().await)
            }))
        };
        let waits = std::thread::scope(|threads| {
            let worker = threads.spawn(|| {
                // The budget settles, and all that the worker needs is paged in.
                (0..100_000).for_each(|_| _ = work());
                let waits = || thread_figure("status", "\nvoluntary_ctxt_switches:");
                let before: u64 = (waits(), waits()).1;
                while !is_done.load(Relaxed) {
                    work();
                    turns.fetch_add(1, Relaxed);
                }
                waits() - before
            });
            eventually(|| turns.load(Relaxed) > 0);
            let listed = (0..5)
                .map(|_| perfscope::snapshot().in_flight().map_or(0, <[_]>::len))
                .min();
            is_done.store(true, Relaxed);
            assert!(listed >= Some(100_000));
            worker.join().unwrap()
        });
        assert_faults!(waits, 0, "the worker's waits");
    });
}
