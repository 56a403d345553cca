//! The slowest calls of each row.

use std::time::Duration;

use perfscope::{Format, Profile, counted, scope};
use serde_json::Value;
use tracing::Instrument;
use tracing_subscriber::prelude::*;

use crate::support::*;

/// Far longer than an empty call is ever held up.
const SLOW: Duration = Duration::from_millis(150);

fn keeping(calls: &str) -> Child {
    child()
        .env("PERFSCOPE_SLOWEST", calls)
        .env("PERFSCOPE_WAITS", "on")
}

fn slowest(profile: &Profile, name: &str) -> Vec<Value> {
    let saved: Value = serde_json::from_str(&profile.render(Format::Json)).unwrap();
    let mut rows = saved["rows"].as_array().unwrap().iter();
    let row = rows.find(|row| row["path"].as_array().unwrap().last().unwrap() == name);
    row.unwrap()["slowest"]
        .as_array()
        .cloned()
        .unwrap_or_default()
}

fn labels(calls: &[Value]) -> Vec<&str> {
    calls
        .iter()
        .map(|call| call["label"].as_str().unwrap_or(""))
        .collect()
}

fn count(call: &Value, event: &str) -> u64 {
    call["counts"][event].as_u64().unwrap()
}

fn request(id: u32, work: impl FnOnce()) {
    let mut guard = scope!("request");
    guard.label(format_args!("id={id}"));
    work();
}

#[test]
fn outliers_are_kept_with_their_own_counts() {
    keeping("2").check_everywhere(|_| {
        let _outer = scope!("outer");
        for id in 0..500 {
            request(id, || match id {
                7 => {
                    let _inner = scope!("inner");
                    touch_pages(800);
                    spin(SLOW);
                }
                300 => std::thread::sleep(6 * SLOW),
                _ => touch_pages(1),
            });
        }
        let mut calls = slowest(&totals(), "request");
        assert!(calls[0]["call_ns"].as_u64() >= calls[1]["call_ns"].as_u64());
        calls.sort_by_key(|call| call["start_ns"].as_u64());
        assert_eq!(labels(&calls), ["id=7", "id=300"]);
        assert_faults!(count(&calls[0], FAULTS), 800);
        assert_faults!(count(&calls[1], FAULTS), 0);
        assert!(count(&calls[0], "task-clock") >= 149_000_000);
        assert!(count(&calls[1], "blocked-time") >= 855_000_000);
        assert!(count(&calls[1], "task-clock") < 50_000_000);
        // SAFETY: the call takes no pointer.
        let id = unsafe { libc::gettid() };
        assert!(
            calls[0]["thread"]
                .as_str()
                .unwrap()
                .ends_with(&format!("-{id}"))
        );
    });
}

#[counted(name = "future")]
async fn in_two_polls(id: u32, pages: usize) {
    perfscope::label(id);
    let mut guard = scope!("held");
    guard.label("across");
    touch_pages(pages);
    pause().await;
    touch_pages(pages);
}

#[test]
fn a_future_has_the_counts_of_its_own_polls_on_any_thread() {
    keeping("1").check_everywhere(|_| {
        (0..100).for_each(|id| block_on(in_two_polls(id, 1)));
        let mut future = Box::pin(perfscope::scope_future!("sent", async {
            perfscope::label("moved");
            touch_pages(300);
            pause().await;
            touch_pages(400);
        }));
        let mut slow = Box::pin(in_two_polls(777, 5000));
        assert!(poll_once(slow.as_mut()).is_pending() && poll_once(future.as_mut()).is_pending());
        touch_pages(1000);
        std::thread::sleep(SLOW);
        block_on(slow);
        std::thread::spawn(|| block_on(future)).join().unwrap();

        let profile = totals();
        let [call, sent] = ["future", "sent"].map(|name| slowest(&profile, name).remove(0));
        assert_eq!(call["label"], "777");
        assert_faults!(count(&call, FAULTS), 10_000);
        assert!(
            call["call_ns"].as_u64().unwrap() - call["wall_ns"].as_u64().unwrap() >= 150_000_000
        );
        assert_eq!(sent["label"], "moved");
        assert_faults!(count(&sent, FAULTS), 700..800);
        let held = slowest(&profile, "held").remove(0);
        assert_eq!(held["label"], "across");
        let faults = count(&held, FAULTS);
        assert_faults!(faults, if faults < 10_000 { 2 } else { 10_000 });
    });
}

#[test]
fn a_span_is_labelled_by_its_fields() {
    keeping("1").check(|_| {
        tracing_subscriber::registry().with(perfscope::tracing::Layer::new()).init();
        for id in 0..20 {
            let span = tracing::info_span!(target: "t", "serve", id, user = "ann", late = tracing::field::Empty);
            let work = async {
                if id == 9 {
                    touch_pages(300);
                    pause().await;
                    touch_pages(300);
                    std::thread::sleep(SLOW);
                    tracing::Span::current().record("late", true);
                }
            };
            block_on(work.instrument(span));
        }
        let profile = totals();
        let calls = slowest(&profile, "t::serve");
        assert_eq!(labels(&calls), [r#"id=9 user="ann" late=true"#]);
        assert_faults!(count(&calls[0], FAULTS), 600..700);
        assert!(row(&profile, &["t::serve"]).longest_poll_ns() >= Some(150_000_000));
    });
}

#[test]
fn a_span_has_its_own_thread_and_time_though_a_child_closes_it() {
    keeping("1").check(|_| {
        let layer = perfscope::tracing::Layer::new();
        tracing_subscriber::registry().with(layer).init();
        let child = tracing::info_span!(target: "t", "parent").in_scope(|| {
            drop(scope!("beside"));
            tracing::info_span!(target: "t", "child")
        });
        let later = move || child.in_scope(|| std::thread::sleep(2 * SLOW));
        std::thread::spawn(later).join().unwrap();
        let profile = totals();
        let [parent, beside] = ["t::parent", "beside"].map(|it| slowest(&profile, it).remove(0));
        assert_eq!(parent["thread"], beside["thread"]);
        assert!(parent["call_ns"].as_u64().unwrap() < SLOW.as_nanos() as u64);
    });
}

#[test]
fn a_function_with_both_attributes_can_label_its_call() {
    #[counted(name = "both")]
    #[tracing::instrument]
    fn both() {
        perfscope::label("mine");
    }
    keeping("1").check(|_| {
        let layer = perfscope::tracing::Layer::new();
        tracing_subscriber::registry().with(layer).init();
        both();
        assert_eq!(labels(&slowest(&totals(), "both")), ["mine"]);
    });
}

#[test]
fn they_survive_regrouping_saving_and_merging_but_not_a_reset() {
    keeping("2")
        .env("PERFSCOPE_AGGREGATE", "thread")
        .check(|_| {
            request(0, || std::thread::sleep(5 * SLOW));
            perfscope::reset();
            request(9, || ());
            assert_eq!(labels(&slowest(&totals(), "request")), ["id=9"]);
            let earlier = perfscope::snapshot();
            std::thread::scope(|threads| {
                for id in 1..=3 {
                    threads.spawn(move || request(id, || std::thread::sleep(id * SLOW)));
                }
            });
            let saved = Profile::from_json(&perfscope::snapshot().render(Format::Json)).unwrap();
            let global = saved.aggregate(perfscope::Aggregate::Global).unwrap();
            assert_eq!(labels(&slowest(&global, "request")), ["id=3", "id=2"]);
            let twice = Profile::merge([global.clone(), global]).unwrap();
            assert_eq!(labels(&slowest(&twice, "request")), ["id=3", "id=3"]);
            let period = perfscope::snapshot().since(&earlier).unwrap();
            assert!(!period.render(Format::Json).contains("id=9"));
        });
}

#[test]
fn guards_that_end_out_of_order_keep_their_own_labels() {
    keeping("1").check(|_| {
        let (mut first, mut second) = (scope!("first"), scope!("second"));
        first.label("one");
        second.label("two");
        touch_pages(10);
        drop(first);
        touch_pages(20);
        drop(second);
        let profile = totals();
        let [first, second] = ["first", "second"].map(|name| slowest(&profile, name).remove(0));
        assert_eq!(first["label"], "one");
        assert_faults!(count(&first, FAULTS), 10);
        assert_eq!(second["label"], "two");
        assert_faults!(count(&second, FAULTS), 30);
    });
}

#[test]
fn a_label_stays_text_and_within_its_length() {
    keeping("2").check(|_| {
        scope!("request").label("\x1b[2J<script>\n|`");
        scope!("request").label("é".repeat(1 << 20));
        let profile = totals();
        assert!(
            labels(&slowest(&profile, "request"))
                .iter()
                .all(|it| it.len() <= 120)
        );
        for format in [Format::Table, Format::Markdown] {
            let text = profile.render(format);
            let line = text.lines().find(|line| line.contains("<script>")).unwrap();
            assert!(!text.contains('\x1b') && line.ends_with("|`"), "{text}");
            assert!(format == Format::Table || line.starts_with("    "));
        }
        assert!(!profile.render(Format::Html).contains("[2J<script>"));
    });
}

#[test]
fn with_nothing_to_keep_a_label_is_not_formatted() {
    child().check(|_| {
        let label = std::fmt::from_fn(|_| panic!("it was formatted"));
        let mut guard = scope!("request");
        guard.label(&label);
        perfscope::label(&label);
        drop(guard);
        assert_eq!(slowest(&totals(), "request"), [Value::Null; 0]);
    });
}

#[test]
fn a_count_past_the_limit_is_refused() {
    let error = perfscope::Config::new().slowest(101).install().unwrap_err();
    assert!(error.to_string().contains("limit of 100"), "{error}");
}

#[test]
fn clockless_guards_that_are_held_across_awaits_use_up_nothing() {
    keeping("1").env("PERFSCOPE_BUDGET", "1%").check(|_| {
        for _ in 0..50_000 {
            block_on(perfscope::scope_future!("future", async {
                let _held = scope!("held");
                pause().await;
            }));
        }
        request(1, || std::thread::sleep(SLOW));
        let profile = perfscope::snapshot();
        assert!(row(&profile, &["future", "held"]).is_estimated());
        assert_eq!(labels(&slowest(&profile, "request")), ["id=1"]);
    });
}
