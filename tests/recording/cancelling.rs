//! A future that is dropped before it is ready has taken time too.

use std::time::Duration;

use perfscope::{Format, Profile, counted};
use serde_json::{Value, json};

use crate::support::*;

const TIMEOUT: Duration = Duration::from_millis(200);
const NEARLY_TIMEOUT_NS: u64 = 185_000_000;

#[counted(name = "fetch")]
async fn fetch(hangs: bool) {
    if hangs {
        std::future::pending::<()>().await;
    }
}

/// A hundred calls at once, of which ten time out.
fn outage() {
    // The library's start-up would come out of the first timeouts.
    perfscope::measure(|| ());
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().build().unwrap().block_on(async {
        let call =
            |id: u32| async move { tokio::time::timeout(TIMEOUT, fetch(id % 10 == 3)).await };
        futures_util::future::join_all((0..100).map(call)).await;
    });
}

fn saved_row(profile: &Profile) -> Value {
    serde_json::from_str::<Value>(&profile.render(Format::Json)).unwrap()["rows"][0].take()
}

#[test]
fn timeouts_are_in_the_call_times_of_every_format() {
    for budget in ["5%", "off"] {
        let child = child().env("PERFSCOPE_BUDGET", budget);
        child.env("PERFSCOPE_SLOWEST", "10").check(|_| {
            outage();
            let profile = Profile::from_json(&totals().render(Format::Json)).unwrap();
            let fetch = row(&profile, &["fetch"]);
            assert_eq!(
                (fetch.calls(), fetch.cancelled_calls(), fetch.open()),
                (100, Some(10), 0)
            );
            assert!(
                fetch.call_time_ns(0.91) > Some(NEARLY_TIMEOUT_NS),
                "{profile}"
            );
            assert!(fetch.call_time_ns(0.5) < Some(1_000_000), "{profile}");

            let saved: Value = saved_row(&profile);
            assert_eq!(saved["cancelled_calls"], 10);
            assert!(saved["slowest"][9]["call_ns"].as_u64() > Some(NEARLY_TIMEOUT_NS));
            for format in [Format::Table, Format::Markdown, Format::Csv] {
                let text: String = profile.render(format).to_lowercase();
                assert!(text.contains("cancelled"), "{text}");
            }

            let mut registry = prometheus_client::registry::Registry::default();
            registry.register_collector(Box::new(perfscope::prometheus::Collector::new()));
            let mut text = String::new();
            prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
            let value = |name: &str| -> f64 {
                let line: &str = text.lines().find(|it| it.starts_with(name)).unwrap();
                line.rsplit_once(' ').unwrap().1.parse().unwrap()
            };
            assert_eq!(value("perfscope_cancelled_calls_total"), 10.0);
            assert_eq!(value("perfscope_call_duration_seconds_count"), 100.0);
            assert!(value("perfscope_call_duration_seconds_sum") > 1.85);
        });
    }
}

#[test]
fn timeouts_are_seen_among_calls_that_read_no_clock() {
    child().env("PERFSCOPE_BUDGET", "1%").check(|_| {
        for turn in 0..100_000 {
            _ = poll_once(std::pin::pin!(fetch(turn % 2 == 0)));
        }
        outage();
        let profile = totals();
        let fetch = row(&profile, &["fetch"]);
        assert!(fetch.is_estimated());
        assert_eq!(
            (fetch.calls(), fetch.cancelled_calls()),
            (100_100, Some(50_010))
        );
        let saved: Value = saved_row(&profile);
        let buckets: Vec<(u64, u64)> =
            serde_json::from_value(saved["call_ns"]["histogram"].clone()).unwrap();
        let long = buckets.iter().filter(|&&(ns, _)| ns > NEARLY_TIMEOUT_NS);
        assert_eq!(long.map(|&(_, calls)| calls).sum::<u64>(), 10, "{saved}");
    });
}

#[test]
fn cancellations_add_up_and_are_unknown_in_older_files() {
    child().check(|_| {
        let cancel = || _ = poll_once(std::pin::pin!(fetch(true)));
        let cancelled = |profile: &Profile| row(profile, &["fetch"]).cancelled_calls();
        block_on(fetch(false));
        assert_eq!(cancelled(&totals()), Some(0));
        assert!(!totals().to_string().contains("cancelled"));
        cancel();
        let earlier = totals();
        cancel();
        cancel();
        let now = totals();
        assert_eq!(cancelled(&now.since(&earlier).unwrap()), Some(2));
        assert_eq!(
            cancelled(&Profile::merge([now.clone(), earlier]).unwrap()),
            Some(4)
        );

        let mut older: Value = serde_json::from_str(&now.render(Format::Json)).unwrap();
        let fields = older["rows"][0].as_object_mut().unwrap();
        assert_eq!(fields.remove("cancelled_calls"), Some(json!(3)));
        let older = Profile::from_json(&older.to_string()).unwrap();
        assert_eq!(cancelled(&Profile::merge([now, older]).unwrap()), None);

        perfscope::reset();
        cancel();
        assert_eq!(cancelled(&totals()), Some(1));
    });
}
