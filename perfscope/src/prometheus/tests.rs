use std::sync::Arc;

use perfscope_profile::profile::{EventInfo, Place, Profile, Row, Scope, Split, Tally};
use prometheus_client::registry::Registry;

use super::*;

const MS: u64 = 1_000_000;

/// The collector, on rows that the test chooses.
#[derive(Debug, Default)]
struct Scripted(Mutex<(Profile, HighWater)>, Choice);

impl prometheus_client::collector::Collector for Scripted {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (profile, exported) = &mut *self.0.lock();
        series::encode(profile, &self.1, exported, &mut encoder)
    }
}

fn scraper() -> impl Fn(Vec<Row>) -> String {
    scraper_with(Collector::new())
}

fn scraper_with(chosen: Collector) -> impl Fn(Vec<Row>) -> String {
    let collector = Arc::new(Scripted(Mutex::default(), chosen.choice));
    let mut registry = Registry::default();
    registry.register_collector(Box::new(collector.clone()));
    move |rows| {
        collector.0.lock().0 = Profile {
            events: ["task-clock", "instructions", "cycles"]
                .map(EventInfo::named)
                .into(),
            unavailable: [(
                "cycles".into(),
                perfscope_events::reason::Reason::unsupported("no PMU"),
            )]
            .into_iter()
            .collect(),
            rows,
            ..Profile::default()
        };
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
        text
    }
}

fn row(path: &[&str], calls: u64, instructions: Tally) -> Row {
    let path = path.iter().map(|&name| name.into()).collect();
    let mut row = Row {
        calls,
        ..Row::empty(path, Scope::Thread, Place::Global, 3)
    };
    let both = |tally| {
        Some(Split {
            total: tally,
            own: tally,
        })
    };
    row.counts = vec![both(Tally::scale(250 * MS, 1, 1)), both(instructions), None];
    row
}

/// The values of the series whose lines hold every one of `parts`.
fn values(text: &str, parts: &[&str]) -> Vec<f64> {
    let lines = text
        .lines()
        .filter(|line| !line.starts_with('#') && parts.iter().all(|part| line.contains(part)));
    lines
        .map(|line| line.rsplit_once(' ').unwrap().1.parse().unwrap())
        .collect()
}

#[test]
fn clocks_are_in_seconds_and_the_uncounted_has_no_series() {
    let never_ran = Tally::scale(0, 5 * MS, 0);
    let text = scraper_with(Collector::new().series(Series::ALL))(vec![Row {
        place: Place::Cpu(1),
        ..row(&["main", "load"], 3, never_ran)
    }]);
    let totals: Vec<&str> = text
        .lines()
        .filter(|line| line.starts_with("perfscope_events_total"))
        .collect();
    let labels = r#"region="load",path="main > load",scope="thread",group="CPU1",event="task-clock",unit="seconds",user_only="false""#;
    assert_eq!(totals, [format!("perfscope_events_total{{{labels}}} 0.25")]);
    assert_eq!(values(&text, &["coverage", "instructions"]), [0.0]);
    assert_eq!(values(&text, &["cycles"]), [1.0]);
    assert!(text.contains(r#"perfscope_event_unavailable{event="cycles",reason="no PMU"}"#));
}

#[test]
fn an_estimate_that_falls_is_held_but_a_reset_is_not() {
    let scrape = scraper();
    let instructions = |calls, raw, enabled, running| {
        let text = scrape(vec![row(
            &["work"],
            calls,
            Tally::scale(raw, enabled * MS, running * MS),
        )]);
        values(&text, &["perfscope_events_total", "instructions"])
    };
    assert_eq!(instructions(10, 1000, 100, 10), [10_000.0]);
    assert_eq!(
        instructions(20, 1100, 200, 110),
        [10_000.0],
        "the new estimate is 2,000"
    );
    assert_eq!(instructions(30, 9000, 300, 150), [18_000.0]);
    assert_eq!(instructions(1, 50, 10, 10), [50.0]);
}

#[test]
fn call_times_fill_cumulative_buckets() {
    let mut row = row(&["work"], 6, Tally::default());
    for (ns, calls) in [(100, 3), (2 * MS, 2), (60_000 * MS, 1)] {
        row.call_time.record(ns, calls);
    }
    let bounds = [10.0, 1e-6, f64::NAN, 0.001, 0.0025, 0.001, f64::INFINITY];
    let text = scraper_with(Collector::new().buckets(bounds))(vec![row]);
    assert_eq!(values(&text, &["le="]).len(), 5);
    let up_to = |bound| values(&text, &[&format!("le=\"{bound}\"")])[0];
    assert_eq!(
        ["0.000001", "0.001", "0.0025", "10.0", "+Inf"].map(up_to),
        [3.0, 3.0, 5.0, 5.0, 6.0]
    );
    assert!((values(&text, &["seconds_sum"])[0] / 60.004 - 1.0).abs() < 0.01);
}

#[test]
fn different_paths_never_share_labels() {
    let paths: [&[&str]; 6] = [
        &["a", "b"],
        &["a > b"],
        &["a >", "b"],
        &["a", "> b"],
        &["a\n"],
        &[r"a\n"],
    ];
    let labels = paths.map(|path| labels::of_row(&row(path, 1, Tally::default())).swap_remove(1));
    assert_eq!(std::collections::HashSet::from(labels).len(), paths.len());
}

#[test]
fn a_histogram_whose_weights_shrink_never_falls() {
    let scrape = scraper();
    let figures = |calls, short, long| {
        let mut row = row(&["work"], calls, Tally::default());
        row.estimated.clockless = calls;
        row.call_time.record(100, short);
        row.call_time.record(2 * MS, long);
        let text = scrape(vec![row]);
        assert_eq!(values(&text, &["perfscope_estimated"]), [1.0]);
        [
            "le=\"0.001\"",
            "le=\"+Inf\"",
            "seconds_count",
            "seconds_sum",
        ]
        .map(|it| values(&text, &[it])[0])
    };
    let first = figures(100, 60, 40);
    assert_eq!(figures(110, 50, 30), first);
    assert_eq!(figures(120, 55, 65)[..3], [60.0, 120.0, 120.0]);
    assert_eq!(figures(3, 1, 2)[..3], [1.0, 3.0, 3.0]);
}

/// A thousand routes, each a future that awaits three others.
fn many_routes() -> Vec<Row> {
    let future = |path: &[&str]| Row {
        is_async: true,
        polls: Some(Default::default()),
        ..row(path, 1, Tally::scale(7, MS, MS))
    };
    let with_callees = |route: String| {
        let callees = ["auth", "query", "render"].map(|name| future(&[&route, name]));
        callees.into_iter().chain([future(&[&route])])
    };
    let routes = (0..1000).map(|at| format!("tenant-{} GET /route/{}", at / 5, at % 5));
    routes.flat_map(with_callees).collect()
}

#[test]
fn a_route_has_few_series_by_default() {
    let text = scraper()(many_routes());
    let of_route = |parts: &[&str]| values(&text, &[parts, &["tenant-7 GET /route/3"]].concat());
    assert_eq!(of_route(&[r#"region="query""#]).len(), 6);
    assert_eq!(of_route(&[]).len(), 37);
    assert!(text.len() < 6_000_000, "{} bytes", text.len());
    assert_eq!(of_route(&["cancelled_calls_total"]).len(), 4);
    assert_eq!(of_route(&["suspended_seconds_total"]).len(), 4);
}

#[test]
fn series_are_chosen_for_all_regions_or_by_name() {
    let chosen = (Collector::new().series(&[Series::Calls])).series_of("query", &[Series::Polls]);
    let text = scraper_with(chosen)(many_routes());
    assert_eq!(values(&text, &["perfscope_calls_total"]).len(), 4000);
    assert_eq!(values(&text, &["perfscope_polls_total"]).len(), 1000);
    assert_eq!(values(&text, &["path="]).len(), 2 * 4000 + 1000);
}
