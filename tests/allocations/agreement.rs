//! Generated programs give the same rows with `#[instrument]` as with `#[counted]`.
//!
//! They run on an executor of the test's own, so that every poll comes in the same order both times.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use perfscope::{Format, Profile, counted, scope_future};
use serde_json::{Value, json};
use tracing::{Instrument, info_span, instrument};
use tracing_subscriber::prelude::*;

use crate::counts::allocate;
use crate::support::*;

const PROGRAMS: u64 = 60;

type Body = &'static [Step];
type Boxed = Pin<Box<dyn Future<Output = ()> + Send>>;

/// A `bool` chooses between two regions of a kind, so that some calls are recursive.
#[derive(Debug)]
enum Step {
    Allocate(u64),
    Call(bool, Body),
    /// A task under the current region, which may outlive it.
    Spawn(Body),
    /// A task under no region.
    Detach(Body),
    Sleep(Duration),
    // Only a future can take the rest.
    Yield,
    Await(bool, Body),
    /// Drops the future after so many polls, if it is not ready by then.
    Timeout(usize, bool, Body),
    Join(Body, Body),
}

fn generate(random: &mut fastrand::Rng, depth: u32, is_async: bool) -> Body {
    let step = |_| {
        let (choice, which) = (random.u8(..if is_async { 12 } else { 6 }), random.bool());
        let polls: usize = random.usize(1..4);
        let mut body = |is_async: bool| generate(random, depth - 1, is_async);
        match choice {
            6 | 7 => Step::Yield,
            _ if depth == 0 => Step::Allocate(polls as u64),
            0 | 1 => Step::Allocate(polls as u64),
            2 | 3 => Step::Call(which, body(false)),
            4 => Step::Spawn(body(true)),
            5 => Step::Detach(body(true)),
            8 | 9 => Step::Await(which, body(true)),
            10 => Step::Timeout(polls, which, body(true)),
            _ => Step::Join(body(true), body(true)),
        }
    };
    (0..3).map(step).collect::<Vec<Step>>().leak()
}

#[derive(Clone, Copy, PartialEq)]
enum Marks {
    Counted,
    Spans,
}

#[counted(name = "counted::f")]
fn counted_f(body: Body) {
    run_sync(Marks::Counted, body);
}

#[counted(name = "counted::g")]
fn counted_g(body: Body) {
    run_sync(Marks::Counted, body);
}

#[counted(name = "counted::a")]
async fn counted_a(body: Body) {
    run(Marks::Counted, body).await;
}

#[counted(name = "counted::b")]
async fn counted_b(body: Body) {
    run(Marks::Counted, body).await;
}

#[instrument(target = "spans", skip_all)]
fn f(body: Body) {
    run_sync(Marks::Spans, body);
}

#[instrument(target = "spans", skip_all)]
fn g(body: Body) {
    run_sync(Marks::Spans, body);
}

#[instrument(target = "spans", skip_all)]
async fn a(body: Body) {
    run(Marks::Spans, body).await;
}

#[instrument(target = "spans", skip_all)]
async fn b(body: Body) {
    run(Marks::Spans, body).await;
}

fn future(marks: Marks, which: bool, body: Body) -> Boxed {
    match (marks, which) {
        (Marks::Counted, true) => Box::pin(counted_a(body)),
        (Marks::Counted, false) => Box::pin(counted_b(body)),
        (Marks::Spans, true) => Box::pin(a(body)),
        (Marks::Spans, false) => Box::pin(b(body)),
    }
}

static TASKS: Mutex<VecDeque<Boxed>> = Mutex::new(VecDeque::new());

fn spawn(task: Boxed) {
    TASKS.lock().unwrap().push_back(task);
}

fn run_sync(marks: Marks, body: Body) {
    for step in body {
        match (step, marks) {
            (&Step::Allocate(blocks), _) => allocate(blocks),
            (&Step::Sleep(time), _) => std::thread::sleep(time),
            (Step::Call(true, body), Marks::Counted) => counted_f(body),
            (Step::Call(false, body), Marks::Counted) => counted_g(body),
            (Step::Call(true, body), Marks::Spans) => f(body),
            (Step::Call(false, body), Marks::Spans) => g(body),
            (Step::Spawn(body), Marks::Counted) => {
                let task = scope_future!("counted::task", run(marks, body));
                spawn(Box::pin(perfscope::context().wrap(task)));
            }
            (Step::Spawn(body), Marks::Spans) => {
                let span = info_span!(target: "spans", "task");
                spawn(Box::pin(run(marks, body).instrument(span)));
            }
            (Step::Detach(body), _) => spawn(future(marks, true, body)),
            _ => unreachable!("{step:?} takes a future"),
        }
    }
}

fn run(marks: Marks, body: Body) -> Boxed {
    Box::pin(async move {
        for step in body {
            match *step {
                Step::Yield => pause().await,
                Step::Await(which, body) => future(marks, which, body).await,
                Step::Timeout(polls, which, body) => {
                    let mut future: Boxed = future(marks, which, body);
                    for _ in 0..polls {
                        if poll_once(future.as_mut()).is_ready() {
                            break;
                        }
                        pause().await;
                    }
                }
                Step::Join(first, second) => {
                    let [first, second] = [first, second].map(|it| future(marks, false, it));
                    futures_util::future::join(first, second).await;
                }
                _ => run_sync(marks, std::slice::from_ref(step)),
            }
        }
    })
}

/// Polls the tasks by turns until all are ready, with each turn on a new thread if they `move`.
fn execute(marks: Marks, body: Body, moves: bool) {
    spawn(future(marks, true, body));
    let turn = || {
        warm_up_tracing();
        let waiting: usize = TASKS.lock().unwrap().len();
        for _ in 0..waiting {
            let mut task: Boxed = TASKS.lock().unwrap().pop_front().unwrap();
            if poll_once(task.as_mut()).is_pending() {
                spawn(task);
            }
        }
    };
    while !TASKS.lock().unwrap().is_empty() {
        match moves {
            true => std::thread::spawn(turn).join().unwrap(),
            false => turn(),
        }
    }
}

/// The registry allocates for a thread's first spans, which would count in the region that is open.
fn warm_up_tracing() {
    thread_local!(static IS_WARM: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    if !IS_WARM.replace(true) {
        let spans = Vec::from_iter((0..200).map(|_| info_span!(target: "t", "warm-up").entered()));
        spans.into_iter().rev().for_each(drop);
    }
}

fn subscribe() {
    let layer = perfscope::tracing::Layer::new();
    tracing_subscriber::registry().with(layer).init();
    TASKS.lock().unwrap().reserve(1000);
}

/// The totals as JSON, with the same names either way. Recording under one name would mix the two.
fn saved_totals() -> String {
    let saved: String = totals().render(Format::Json);
    saved
        .replace("\"counted::", "\"")
        .replace("\"spans::", "\"")
}

fn without_targets() -> Profile {
    Profile::from_json(&saved_totals()).unwrap()
}

fn saved_rows() -> Vec<Value> {
    let mut saved: Value = serde_json::from_str(&saved_totals()).unwrap();
    let mut rows: Vec<Value> = std::mem::take(saved["rows"].as_array_mut().unwrap());
    rows.retain(|row| row["path"][0] != "t::warm-up");
    rows
}

fn record(marks: Marks, body: Body, moves: bool) -> Vec<Value> {
    perfscope::reset();
    execute(marks, body, moves);
    saved_rows()
}

/// All of a row that is the same in every run. The budget chooses which calls have times.
fn exact_part(row: &Value, is_all_timed: bool) -> Value {
    let histogram = row["call_ns"]["histogram"].as_array().into_iter().flatten();
    let timed: u64 = histogram.map(|bucket| bucket[1].as_u64().unwrap()).sum();
    let blocks: &Value = &row["counts"]["allocations"];
    json!({
        "path": row["path"],
        "calls": [row["calls"], row["open"]],
        "outermost": timed + row["untimed_calls"].as_u64().unwrap_or(0),
        "timed": is_all_timed.then_some(timed),
        "slowest": is_all_timed.then(|| row["slowest"].as_array().map(Vec::len)),
        "async": row["async"],
        "polls": [row["polls"], row["suspended_ns"].is_u64()],
        "allocations": [blocks["total"].as_u64().unwrap(), blocks["self"]],
    })
}

#[test]
fn generated_programs_have_the_same_rows_either_way() {
    for (budget, mode, case) in [
        ("off", "global", "stays"),
        ("5%", "global", "stays"),
        ("off", "thread", "moves"),
        ("5%", "cpu", "moves"),
    ] {
        let child = child().case(case).env("PERFSCOPE_BUDGET", budget);
        let child = child.env("PERFSCOPE_AGGREGATE", mode);
        let slowest: &str = if budget == "off" { "2" } else { "0" };
        child.env("PERFSCOPE_SLOWEST", slowest).check(|case| {
            subscribe();
            let is_all_timed: bool = std::env::var("PERFSCOPE_BUDGET").unwrap() == "off";
            let moves: bool = case == "moves";
            let mut cancelled: u64 = 0;
            for seed in 0..if moves { PROGRAMS / 5 } else { PROGRAMS } {
                let body: Body = generate(&mut fastrand::Rng::with_seed(seed), 3, true);
                let [counted, spans] = [Marks::Counted, Marks::Spans].map(|marks| {
                    let rows: Vec<Value> = record(marks, body, moves);
                    let known = rows.iter().filter_map(|it| it["cancelled_calls"].as_u64());
                    match marks {
                        Marks::Counted => cancelled += known.sum::<u64>(),
                        Marks::Spans => assert_eq!(known.count(), 0),
                    }
                    Vec::from_iter(rows.iter().map(|row| exact_part(row, is_all_timed)))
                });
                for (counted, spans) in counted.iter().zip(&spans) {
                    assert_eq!(counted, spans, "seed {seed}: {body:?}");
                }
                assert_eq!(counted.len(), spans.len(), "seed {seed}: {body:?}");
            }
            assert!(cancelled > 0);
        });
    }
}

const LONG: Duration = Duration::from_millis(300);
const SLOW_TASK: Body = &[Step::Yield, Step::Sleep(LONG), Step::Yield];

#[test]
fn a_call_ends_without_its_spawned_tasks_and_a_timeout_has_its_time() {
    const PROGRAM: Body = &[
        Step::Await(false, &[Step::Spawn(SLOW_TASK)]),
        Step::Call(true, &[Step::Spawn(&[Step::Yield, Step::Yield])]),
        Step::Call(false, &[Step::Detach(&[Step::Yield])]),
        Step::Yield,
        Step::Yield,
        Step::Yield,
    ];
    for budget in ["5%", "off"] {
        child().env("PERFSCOPE_BUDGET", budget).check(|_| {
            subscribe();
            warm_up_tracing();
            let long_ns = LONG.as_nanos() as u64;
            for marks in [Marks::Counted, Marks::Spans] {
                perfscope::reset();
                let mut cancelled: Boxed = future(marks, false, &[Step::Yield]);
                assert!(poll_once(cancelled.as_mut()).is_pending());
                let began = Instant::now();
                execute(marks, PROGRAM, false);
                let waited_ns = began.elapsed().as_nanos() as u64;
                drop(cancelled);

                let profile = without_targets();
                let time = |path: &[&str]| row(&profile, path).call_time_ns(1.0).unwrap();
                let suspended = |path: &[&str]| row(&profile, path).suspended_ns();
                let (handler, function) = (["a", "b"], ["a", "f"]);
                assert!(
                    time(&handler).max(time(&function)) < long_ns / 2,
                    "{profile}"
                );
                assert!(suspended(&handler).unwrap() < long_ns / 2, "{profile}");
                assert_eq!(suspended(&function), None);
                assert!(time(&["a", "b", "task"]) >= long_ns, "{profile}");
                assert!(time(&["b"]) >= waited_ns * 99 / 100, "{profile}");
                assert!(suspended(&["b"]) >= Some(waited_ns * 99 / 100), "{profile}");
            }
        });
    }
}

#[test]
fn hot_calls_have_the_same_counts_and_keep_their_slow_ones() {
    const QUICK: Body = &[
        Step::Call(true, &[Step::Allocate(1)]),
        Step::Timeout(1, false, &[Step::Yield, Step::Spawn(&[])]),
        Step::Await(false, &[Step::Spawn(&[Step::Yield])]),
    ];
    const SLOW: Body = &[
        Step::Call(true, &[Step::Sleep(LONG)]),
        Step::Await(false, &[Step::Spawn(SLOW_TASK)]),
    ];
    child().env("PERFSCOPE_BUDGET", "1%").check(|_| {
        subscribe();
        let [counted, spans] = [Marks::Counted, Marks::Spans].map(|marks| {
            perfscope::reset();
            (0..10_000).for_each(|_| execute(marks, QUICK, false));
            execute(marks, SLOW, false);
            let profile = without_targets();
            for path in [&["a", "f"][..], &["a", "b", "task"]] {
                let row = row(&profile, path);
                assert!(row.is_estimated(), "{profile}");
                assert!(row.call_time_ns(1.0) > Some(290_000_000), "{profile}");
                // A call that ended at an edge with no clock would seem to have taken no time.
                let median: u64 = row.call_time_ns(0.5).unwrap();
                assert!((1..1_000_000).contains(&median), "{profile}");
            }
            Vec::from_iter(saved_rows().iter().map(|row| exact_part(row, false)))
        });
        assert_eq!(counted, spans);
    });
}

#[test]
fn a_call_that_ended_before_a_reset_is_not_brought_back_by_its_task() {
    child().check(|_| {
        subscribe();
        let [counted, spans] = [Marks::Counted, Marks::Spans].map(|marks| {
            block_on(future(marks, false, &[Step::Spawn(&[Step::Yield])]));
            perfscope::reset();
            let task: Boxed = TASKS.lock().unwrap().pop_front().unwrap();
            block_on(task);
            let profile = without_targets();
            Vec::from_iter(
                profile
                    .rows()
                    .map(|row| (row.calls(), row.open(), row.call_time_ns(0.5).is_some())),
            )
        });
        assert_eq!(counted, [(0, 0, false), (1, 0, true)]);
        assert_eq!(spans, counted);
    });
}
