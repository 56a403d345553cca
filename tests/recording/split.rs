//! Calls whose work is spread over threads or CPUs.

use std::pin::Pin;

use perfscope::{Format, Profile, counted, scope};
use serde_json::Value;
use tracing_subscriber::prelude::*;

use crate::support::*;

#[counted(name = "task")]
async fn task() {
    drop(scope!("whole"));
    pause().await;
    drop(scope!("whole"));
}

fn begun(count: usize) -> Vec<Pin<Box<impl Future<Output = ()>>>> {
    let mut tasks = Vec::from_iter((0..count).map(|_| Box::pin(task())));
    for task in &mut tasks {
        assert!(poll_once(task.as_mut()).is_pending());
    }
    tasks
}

fn on_another_thread(work: impl FnOnce() + Send) {
    std::thread::scope(|threads| threads.spawn(work).join().unwrap());
}

/// For each group of a region, sorted: its calls, how many have times, and whether it is split.
fn groups(profile: &Profile, name: &str) -> Vec<(u64, u64, bool)> {
    let saved: Value = serde_json::from_str(&profile.render(Format::Json)).unwrap();
    let rows = saved["rows"].as_array().unwrap().iter();
    let rows = rows.filter(|row| row["path"].as_array().unwrap().last().unwrap() == name);
    let mut groups = Vec::from_iter(rows.map(|row| {
        let buckets = row["call_ns"]["histogram"].as_array().into_iter().flatten();
        let timed: u64 = buckets.map(|bucket| bucket[1].as_u64().unwrap()).sum();
        (row["calls"].as_u64().unwrap(), timed, row["split"] == true)
    }));
    groups.sort_unstable();
    groups
}

fn by(mode: &str) -> Child {
    let child = child().env("PERFSCOPE_BUDGET", "off");
    child.env("PERFSCOPE_AGGREGATE", mode)
}

#[test]
fn a_future_counts_in_the_group_that_has_its_time() {
    by("thread").check(|_| {
        let mut tasks = begun(10);
        block_on(tasks.pop().unwrap());
        on_another_thread(|| tasks.into_iter().for_each(block_on));

        let profile = Profile::from_json(&perfscope::snapshot().render(Format::Json)).unwrap();
        assert_eq!(groups(&profile, "task"), [(1, 1, true), (9, 9, true)]);
        assert_eq!(groups(&profile, "whole"), [(9, 9, false), (11, 11, false)]);
        assert_eq!(groups(&totals(), "task"), [(10, 10, false)]);
        for format in [Format::Table, Format::Markdown] {
            let text: String = profile.render(format);
            assert!(!text.contains("recursive"), "{text}");
        }
    });
}

#[test]
fn work_under_a_context_splits_the_regions_above_it_and_no_others() {
    by("thread").check(|_| {
        let request = |then: &dyn Fn()| {
            drop(scope!("alone"));
            let (_outer, _inner) = (scope!("outer"), scope!("inner"));
            then();
        };
        request(&|| {
            let context = perfscope::context();
            on_another_thread(|| {
                request(&|| ());
                let _in = context.enter();
                touch_pages(1);
            });
        });
        let profile = perfscope::snapshot();
        assert_eq!(groups(&profile, "inner"), [(1, 1, true); 2]);
        assert_eq!(groups(&profile, "outer"), [(1, 1, true); 2]);
        assert_eq!(groups(&profile, "alone"), [(1, 1, false); 2]);
    });
}

#[test]
fn a_span_that_is_closed_on_another_thread_is_split() {
    by("thread").check(|_| {
        let layer = perfscope::tracing::Layer::new();
        tracing_subscriber::registry().with(layer).init();
        let span = tracing::info_span!(target: "t", "sent");
        span.in_scope(|| touch_pages(1));
        on_another_thread(|| drop(span));
        let groups = groups(&perfscope::snapshot(), "t::sent");
        assert_eq!(groups, [(0, 0, true), (1, 1, true)]);
    });
}

#[test]
fn a_call_that_changes_its_cpu_is_split() {
    crate::require!(allowed_cpus().len() > 1, "there is only one CPU");
    by("cpu").check(|_| {
        let cpus: Vec<usize> = allowed_cpus();
        for (from, to) in [(cpus[0], cpus[1]), (cpus[1], cpus[0])] {
            pin_to(from);
            drop(scope!("stays"));
            let _guard = scope!("moves");
            pin_to(to);
        }
        let profile = perfscope::snapshot();
        assert_eq!(groups(&profile, "moves"), [(1, 1, true); 2]);
        assert_eq!(groups(&profile, "stays"), [(1, 1, false); 2]);
    });
}

#[test]
fn a_call_that_moves_between_two_snapshots_counts_once_and_no_counter_falls() {
    by("thread").check(|_| {
        let mut registry = prometheus_client::registry::Registry::default();
        registry.register_collector(Box::new(perfscope::prometheus::Collector::new()));
        let scrape = || -> Vec<f64> {
            let mut text = String::new();
            prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
            let calls = text
                .lines()
                .filter(|it| it.starts_with("perfscope_calls_total"));
            let of_task = calls.filter(|line| line.contains(r#"region="task""#));
            Vec::from_iter(of_task.map(|line| line.rsplit_once(' ').unwrap().1.parse().unwrap()))
        };
        let tasks = begun(3);
        let earlier = perfscope::snapshot();
        assert_eq!(scrape(), [0.0]);
        on_another_thread(|| {
            tasks.into_iter().for_each(block_on);
            block_on(task());
        });
        assert_eq!(scrape().iter().sum::<f64>(), 4.0);
        let period = perfscope::snapshot().since(&earlier).unwrap();
        assert_eq!(groups(&period, "task"), [(1, 4, false)]);
        assert!(earlier.since(&perfscope::snapshot()).is_err());
    });
}
