//! `peak-bytes`, against programs whose peaks are known.

use std::hint::black_box;
use std::pin::Pin;
use std::task::{Context, Waker};

use perfscope::{Profile, assert_budget, counted, measure, process_scope, scope, snapshot};
use tracing::Instrument;
use tracing_subscriber::layer::SubscriberExt;

use crate::support::{Child, child};

const PEAK: &str = "peak-bytes";
const KB: u64 = 1000;

fn with_peaks() -> Child {
    child().env("PERFSCOPE_EVENTS", "task-clock,peak-bytes")
}

fn hold(bytes: u64) -> Vec<u8> {
    black_box(Vec::with_capacity(bytes as usize))
}

fn peak(profile: &Profile, path: &[&str]) -> Option<u64> {
    profile.row(path)?.count(PEAK)
}

async fn pause() {
    let mut has_paused = false;
    std::future::poll_fn(|_| match std::mem::replace(&mut has_paused, true) {
        true => std::task::Poll::Ready(()),
        false => std::task::Poll::Pending,
    })
    .await;
}

/// Gives each poll a thread of its own, which holds some memory already.
fn poll_on_new_threads(mut future: Pin<Box<dyn Future<Output = ()> + Send>>) {
    let mut poll = |ballast: u64| {
        let _ballast = hold(ballast);
        (future
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop())))
        .is_ready()
    };
    let mut ballasts = [900 * KB, 0, 50 * KB].into_iter().cycle();
    while !std::thread::scope(|it| it.spawn(|| poll(ballasts.next().unwrap())).join().unwrap()) {}
}

#[test]
fn bytes_held_at_once_are_told_from_the_same_bytes_one_after_another() {
    with_peaks().check(|_| {
        let mut held = Vec::with_capacity(400);
        let outer = scope!("outer");
        {
            let _guard = scope!("at once");
            held.extend((0..400).map(|_| hold(KB)));
        }
        {
            let _guard = scope!("in turn");
            (0..400).for_each(|_| drop(hold(KB)));
        }
        held.clear();
        drop(outer);
        let profile = snapshot();
        assert_eq!(peak(&profile, &["outer", "at once"]), Some(400 * KB));
        assert_eq!(peak(&profile, &["outer", "in turn"]), Some(KB));
        assert_eq!(peak(&profile, &["outer"]), Some(401 * KB));
        assert_eq!(
            profile.row(&["outer"]).unwrap().self_count(PEAK),
            Some(400 * KB)
        );

        let saved = Profile::from_json(&profile.render(perfscope::Format::Json)).unwrap();
        let merged = Profile::merge([saved.clone(), saved]).unwrap();
        assert_eq!(peak(&merged, &["outer"]), Some(401 * KB));
    });
}

#[test]
fn recursion_and_realloc_count_what_is_held() {
    #[counted(name = "descend")]
    fn descend(depth: u64) {
        let _held = hold(KB);
        if depth > 1 {
            (0..2).for_each(|_| descend(depth - 1));
        }
    }
    with_peaks().check(|_| {
        descend(12);
        {
            let _guard = scope!("grow");
            let mut bytes = hold(10 * KB);
            bytes.reserve_exact(30 * KB as usize);
            black_box(&mut bytes).shrink_to(KB as usize);
        }
        let profile = snapshot();
        assert_eq!(peak(&profile, &["descend"]), Some(12 * KB));
        assert_eq!(peak(&profile, &["grow"]), Some(30 * KB));
    });
}

#[test]
fn the_largest_call_is_found_among_those_that_read_no_clock() {
    with_peaks().env("PERFSCOPE_BUDGET", "1%").check(|_| {
        std::thread::scope(|threads| {
            for most in [7 * KB, 5 * KB] {
                threads.spawn(move || {
                    for call in 0..300_000 {
                        let _guard = scope!("tiny");
                        hold(if call == 250_001 { most } else { 8 });
                    }
                });
            }
        });
        let profile = snapshot();
        assert!(profile.row(&["tiny"]).unwrap().is_estimated());
        assert_eq!(peak(&profile, &["tiny"]), Some(7 * KB));
    });
}

#[test]
fn a_future_or_a_span_takes_what_it_holds_from_thread_to_thread() {
    async fn work() {
        let first = hold(100 * KB);
        pause().await;
        let _second = hold(20 * KB);
        drop(first);
        pause().await;
        hold(110 * KB);
    }
    with_peaks().check(|_| {
        let layer = perfscope::tracing::Layer::new();
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer))
            .unwrap();
        poll_on_new_threads(Box::pin(perfscope::scope_future!("future", work())));
        poll_on_new_threads(Box::pin(work().instrument(tracing::info_span!("span"))));
        let profile = snapshot();
        assert_eq!(peak(&profile, &["future"]), Some(130 * KB));
        let span = profile.rows().find(|row| row.name().ends_with("span"));
        assert_eq!(span.unwrap().count(PEAK), Some(130 * KB));
    });
}

#[test]
fn a_guard_across_an_await_is_not_charged_for_other_tasks() {
    with_peaks().check(|_| {
        let mut task = Box::pin(perfscope::scope_future!("task", async {
            let _outside = hold(KB);
            let _guard = scope!("guard");
            let _first = hold(10 * KB);
            pause().await;
            hold(5 * KB);
        }));
        let mut poll = || task.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        assert!(poll().is_pending());
        let _other = hold(500 * KB);
        assert!(poll().is_ready());
        let profile = snapshot();
        assert_eq!(peak(&profile, &["task", "guard"]), Some(15 * KB));
        assert_eq!(peak(&profile, &["task"]), Some(16 * KB));
    });
}

#[test]
fn guards_in_any_order_agree_with_a_model() {
    with_peaks().check(|_| {
        let mut random = fastrand::Rng::with_seed(7);
        let names = Vec::from_iter((0..300).map(|call| format!("call {call}")));
        let (mut open, mut blocks) = (Vec::with_capacity(300), Vec::with_capacity(3000));
        let (mut level, mut calls, mut peaks) = (0_i64, 0..names.len(), vec![0; names.len()]);
        for _ in 0..1500 {
            match random.u8(..8) {
                0 if !calls.is_empty() => {
                    let call = calls.next().unwrap();
                    open.push((call, level, perfscope::scope_named(&names[call])));
                }
                1 if !open.is_empty() => drop(open.remove(random.usize(..open.len()))),
                2..5 if !blocks.is_empty() => {
                    let block: Vec<u8> = blocks.swap_remove(random.usize(..blocks.len()));
                    level -= block.capacity() as i64;
                }
                _ => {
                    let bytes = random.u64(1..KB);
                    blocks.push(hold(bytes));
                    level += bytes as i64;
                    for (call, base, _) in &open {
                        peaks[*call] = (level - base).max(peaks[*call]);
                    }
                }
            }
        }
        let profile = snapshot();
        for (name, expected) in names.iter().zip(peaks).take(calls.start) {
            let row = profile.rows().find(|row| row.name() == name).unwrap();
            assert_eq!(row.count(PEAK), Some(expected as u64), "{name}");
        }
    });
}

#[test]
fn measurements_budgets_and_regions_nest() {
    with_peaks().check(|_| {
        let guard = scope!("around");
        let (inner, outer) = measure(|| {
            hold(9 * KB);
            let _held = hold(KB);
            drop(scope!("edge"));
            measure(|| drop(hold(2 * KB))).1
        });
        assert_budget(&[(PEAK, 3 * KB)], || {
            (0..9).for_each(|_| drop(hold(3 * KB)))
        });
        drop(guard);
        assert_eq!(
            (outer.get(PEAK), inner.get(PEAK)),
            (Some(9 * KB), Some(2 * KB))
        );
        assert_eq!(peak(&snapshot(), &["around"]), Some(9 * KB));
    });
}

#[test]
#[should_panic(expected = "peak-bytes: 2001 bytes, over the limit of 2000")]
fn a_budget_fails_by_one_byte() {
    assert_budget(&[(PEAK, 2 * KB)], || (hold(KB), hold(KB + 1)));
}

#[test]
fn a_process_scope_has_the_peak_of_all_threads() {
    with_peaks().check(|_| {
        let barrier = std::sync::Barrier::new(2);
        let work = || {
            let _held = hold(1000 * KB);
            barrier.wait();
        };
        let scope = process_scope("both");
        std::thread::scope(|threads| _ = [threads.spawn(work), threads.spawn(work)]);
        drop(scope);
        // Starting a thread allocates a little.
        let bytes = peak(&snapshot(), &["both"]).unwrap();
        assert!((2000 * KB..2010 * KB).contains(&bytes), "{bytes}");
    });
}

#[test]
fn a_period_has_a_peak_only_if_it_set_one_and_a_reset_forgets_it() {
    with_peaks().check(|_| {
        let call = |bytes| {
            let _guard = scope!("call");
            hold(bytes);
        };
        let [first, second, third] = [5 * KB, KB, 8 * KB].map(|bytes| {
            call(bytes);
            snapshot()
        });
        let quiet = second.since(&first).unwrap();
        assert_eq!(peak(&quiet, &["call"]), None);
        assert!(quiet.unavailable(PEAK).unwrap().contains("new peak"));
        assert_eq!(
            peak(&third.since(&second).unwrap(), &["call"]),
            Some(8 * KB)
        );

        let _open = scope!("open");
        let _held = hold(70 * KB);
        hold(100 * KB);
        perfscope::reset();
        call(2 * KB);
        assert_eq!(peak(&snapshot(), &["open"]), Some(2 * KB));
    });
}
