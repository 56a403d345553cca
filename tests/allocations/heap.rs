//! `live-bytes` and `bytes-at-peak`, against programs whose memory is known.

use std::hint::black_box;
use std::sync::mpsc;

use perfscope::{Aggregate, Format, Profile, scope, snapshot};

use crate::support::{Child, child, row};

const LIVE: &str = "live-bytes";
const AT_PEAK: &str = "bytes-at-peak";

fn with_heap(setting: &str) -> Child {
    child().env("PERFSCOPE_HEAP", setting)
}

fn hold(bytes: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(bytes))
}

fn leak(bytes: usize) {
    std::mem::forget(hold(bytes));
}

/// A figure, and its error.
fn figure(profile: &Profile, path: &[&str], event: &str) -> (u64, u64) {
    let row = row(profile, path);
    (row.count(event).unwrap(), row.count_error(event).unwrap())
}

/// The error is two standard deviations, so this fails by chance once in a million.
#[track_caller]
fn assert_estimates((value, error): (u64, u64), truth: u64) {
    assert!(
        value.abs_diff(truth) <= error * 5 / 2 && error < truth / 5,
        "{value} ± {error} for {truth}"
    );
}

/// Uses up the samples that are exact.
fn churn() {
    let _guard = scope!("churn");
    (0..20_000).for_each(|_| drop(hold(512)));
}

#[test]
fn a_small_program_has_exact_figures_and_a_returned_value_is_no_leak() {
    with_heap("on").check_everywhere(|_| {
        for _ in 0..100 {
            let _request = scope!("request");
            let body = {
                let _guard = scope!("respond");
                hold(50_000)
            };
            let _guard = scope!("log");
            leak(13);
            drop(body);
        }
        let profile = snapshot().aggregate(Aggregate::Global).unwrap();
        let saved = Profile::from_json(&profile.render(Format::Json)).unwrap();
        for profile in [profile, saved] {
            for (path, live, at_peak) in [
                (&["request"][..], 1300, 51_300),
                (&["request", "respond"], 0, 50_000),
                (&["request", "log"], 1300, 1300),
            ] {
                assert_eq!(figure(&profile, path, LIVE), (live, 0));
                assert_eq!(figure(&profile, path, AT_PEAK), (at_peak, 0));
                assert_eq!(
                    row(&profile, path).metric("retained_bytes"),
                    Some(live as f64)
                );
            }
            assert_eq!(row(&profile, &["request"]).self_count(LIVE), Some(0));
        }
    });
}

#[test]
fn asking_for_retained_bytes_samples_the_heap() {
    child().env("PERFSCOPE_METRICS", "Memory").check(|_| {
        let guard = scope!("leak");
        let ((), counts) = perfscope::measure(|| leak(700));
        drop(guard);
        assert_eq!(
            row(&snapshot(), &["leak"]).metric("retained_bytes"),
            Some(700.0)
        );
        assert!(
            counts
                .unavailable("retained_bytes")
                .unwrap()
                .contains("only regions")
        );
    });
}

#[test]
fn estimates_have_no_bias_by_size_or_by_pattern() {
    with_heap("4096").check(|_| {
        churn();
        // A round has just the bytes of the interval.
        for _ in 0..20_000 {
            for (name, blocks, bytes) in [("small", 8, 16), ("medium", 1, 968), ("large", 1, 3000)]
            {
                let _guard = perfscope::scope_named(name);
                (0..blocks).for_each(|_| leak(bytes));
            }
        }
        let profile = snapshot();
        for (name, bytes) in [("small", 128), ("medium", 968), ("large", 3000)] {
            assert_estimates(figure(&profile, &[name], LIVE), 20_000 * bytes);
        }
        // What it holds is not known to be nothing, since most of it was not followed.
        let (live, error) = figure(&profile, &["churn"], LIVE);
        assert!(live == 0 && error > 0);
    });
}

#[test]
fn samples_are_thinned_out_with_no_bias_and_all_are_freed() {
    with_heap("1B").check(|_| {
        let mut blocks = Vec::with_capacity(100_000);
        {
            let _guard = scope!("many");
            blocks.extend((0..100_000).map(|_| hold(100)));
        }
        let full = snapshot();
        assert_estimates(figure(&full, &["many"], LIVE), 10_000_000);
        assert!(
            full.heap[0]
                .stacks
                .iter()
                .map(|it| it.amount.count)
                .sum::<u64>()
                <= 32_768
        );
        drop(blocks);
        assert_eq!(figure(&snapshot(), &["many"], LIVE).0, 0);
    });
}

#[test]
fn no_free_is_missed_on_any_thread_or_in_a_realloc() {
    for setting in ["1B", "2k"] {
        let child = with_heap(setting).env("PERFSCOPE_AGGREGATE", "thread");
        child.check(|_| {
            let (send, receive) = mpsc::sync_channel::<Vec<u8>>(64);
            std::thread::scope(|threads| {
                for seed in 0..3 {
                    let (send, mut random) = (send.clone(), fastrand::Rng::with_seed(seed));
                    threads.spawn(move || {
                        for _ in 0..4000 {
                            let guard = scope!("make");
                            let mut block = hold(random.usize(1..300));
                            block.reserve_exact(random.usize(1..3000));
                            drop(guard);
                            send.send(block).unwrap();
                        }
                        let _guard = scope!("keep");
                        leak(1 << 20);
                    });
                }
                drop(send);
                // This thread is never in a region.
                threads.spawn(|| receive.into_iter().for_each(|mut it| it.shrink_to(7)));
            });
            let profile = snapshot();
            let live = |name: &str| {
                let rows = profile.rows().filter(|row| row.name() == name);
                Vec::from_iter(rows.map(|row| row.count(LIVE).unwrap()))
            };
            assert_eq!((live("make"), live("keep")), (vec![0; 3], vec![1 << 20; 3]));
        });
    }
}

#[test]
fn a_block_stays_live_through_a_realloc_that_fails() {
    with_heap("on").check(|_| {
        let guard = scope!("grow");
        let mut block = hold(1000);
        assert!(block.try_reserve_exact(black_box(1 << 60)).is_err());
        drop(guard);
        assert_eq!(figure(&snapshot(), &["grow"], LIVE), (1000, 0));
        drop(block);
        assert_eq!(figure(&snapshot(), &["grow"], LIVE), (0, 0));
    });
}

#[test]
fn one_sample_of_a_brief_block_does_not_pass_for_the_peak() {
    with_heap("64k").check(|_| {
        // The test harness has held more than this.
        drop(scope!("start-up"));
        perfscope::reset();
        {
            let _guard = scope!("table");
            hold(20_000);
        }
        let _guard = scope!("brief");
        (0..200_000).for_each(|_| drop(hold(1000)));
        assert_eq!(figure(&snapshot(), &["table"], AT_PEAK), (20_000, 0));
    });
}

#[test]
fn a_period_has_what_grew_and_a_reset_forgets_what_was_held() {
    with_heap("on").check(|_| {
        let work = |name: &str, bytes| {
            let _guard = perfscope::scope_named(name);
            leak(bytes);
        };
        work("cache", 9000);
        work("leak", 100);
        let first = snapshot();
        work("leak", 250);
        let period = snapshot().since(&first).unwrap();
        assert_eq!(figure(&period, &["leak"], LIVE), (250, 0));
        assert!(
            period
                .row(&["cache"])
                .is_none_or(|it| it.count(LIVE) == Some(0))
        );
        let stacks = period.heap[0].stacks.iter();
        let grown = stacks.filter(|it| ["leak", "cache"].contains(&&*it.path[0]));
        assert_eq!(grown.map(|it| it.amount.weight).sum::<u64>(), 250);

        perfscope::reset();
        work("leak", 7);
        assert_eq!(figure(&snapshot(), &["leak"], LIVE), (7, 0));
    });
}

#[test]
fn a_child_that_is_forked_while_others_take_samples_starts_afresh() {
    with_heap("1B").check(|_| {
        let held = {
            let _guard = scope!("work");
            [hold(5000), hold(6000)]
        };
        std::thread::spawn(|| {
            loop {
                hold(64);
            }
        });
        for _ in 0..20 {
            // SAFETY: the child leaves by `_exit`, and the allocators allow it to allocate.
            if unsafe { libc::fork() } == 0 {
                drop(held);
                let guard = scope!("work");
                leak(42);
                drop(guard);
                let is_right = figure(&snapshot(), &["work"], LIVE) == (42, 0);
                // SAFETY: the call has no preconditions.
                unsafe { libc::_exit(i32::from(!is_right)) };
            }
            let mut status = -1;
            // SAFETY: the pointer is valid for the call.
            unsafe { libc::wait(&mut status) };
            assert_eq!(status, 0);
        }
    });
}

#[test]
fn a_leak_of_a_hundredth_comes_first_in_a_busy_service() {
    #[perfscope::counted(name = "render")]
    async fn render(size: usize) -> Vec<u8> {
        let parts = Vec::from_iter((0..8).map(|_| hold(size / 8)));
        tokio::task::yield_now().await;
        drop(parts);
        hold(size)
    }
    #[perfscope::counted(name = "audit")]
    async fn audit(size: usize) {
        leak(2 * size / 99);
    }
    with_heap("on").check(|_| {
        let runtime = tokio::runtime::Builder::new_multi_thread().build().unwrap();
        let client = |seed| {
            runtime.spawn(async move {
                let mut random = fastrand::Rng::with_seed(seed);
                loop {
                    let size = random.usize(100..20_000);
                    let _body = render(size).await;
                    audit(size).await;
                    tokio::task::yield_now().await;
                }
            })
        };
        let _clients = Vec::from_iter((0..32).map(client));
        let profile = std::iter::repeat_with(|| {
            std::thread::sleep(std::time::Duration::from_millis(100));
            snapshot()
        })
        .find(|it| it.row(&["audit"]).is_some_and(|row| row.calls() > 100_000))
        .unwrap();
        let first = profile.rows().max_by_key(|row| row.count(LIVE)).unwrap();
        assert_eq!(first.name(), "audit");
        let (live, error) = figure(&profile, &["audit"], LIVE);
        let leaked = first.count("allocated-bytes").unwrap();
        // The rows are read a little before the samples are.
        assert!(
            live + error * 5 / 2 >= leaked,
            "{live} ± {error} of {leaked}"
        );
    });
}
