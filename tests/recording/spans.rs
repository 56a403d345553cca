//! Tracing's spans as regions.

use std::sync::Barrier;
use std::time::Duration;

use perfscope::tracing::Layer;
use perfscope::{counted, scope};
use tracing::{Instrument, Span, debug_span, info_span, instrument};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

use crate::support::*;

/// Tracing's own first use of memory would add faults to a test's.
fn subscribe(layer: impl tracing_subscriber::Layer<tracing_subscriber::Registry> + Send + Sync) {
    tracing_subscriber::registry().with(layer).init();
    warm_up_thread();
    perfscope::reset();
}

fn warm_up_thread() {
    std::hint::black_box([1_u8; 64 * 1024]);
    let spans = [(); 8].map(|()| info_span!(target: "t", "warm-up").entered());
    touch_pages(1);
    spans.into_iter().rev().for_each(drop);
}

fn paths() -> Vec<String> {
    let profile = totals();
    let paths = profile
        .rows()
        .map(|row| format!("{} {}", row.path().join("/"), row.calls()));
    let paths = paths.filter(|path| !path.contains("warm-up"));
    paths
        .map(|path| path.replace("recording::spans::", ""))
        .collect()
}

/// Only the test's own faults, which come in hundreds.
#[track_caller]
fn assert_hundreds(path: &[&str], hundreds: u64) {
    let faults = row(&totals(), path).count(FAULTS).unwrap();
    assert_faults!(faults, hundreds * 100..(hundreds + 1) * 100, "{path:?}");
}

#[test]
fn a_span_is_one_call_and_is_charged_only_while_it_is_entered() {
    child().check_everywhere(|_| {
        subscribe(Layer::new());
        let span = info_span!(target: "app", "load");
        for _ in 0..3 {
            span.in_scope(|| touch_pages(10));
            touch_pages(1000);
            std::thread::sleep(Duration::from_millis(15));
        }
        assert_eq!(row(&totals(), &["app::load"]).open(), 1);
        drop(span);

        let profile = totals();
        assert_calls_and_faults(&profile, &["app::load"], (1, 30));
        let load = row(&profile, &["app::load"]);
        assert!(load.open() == 0 && load.call_time_ns(0.5).unwrap() > load.wall_ns() + 29_000_000);
    });
}

#[test]
fn a_spans_parent_is_the_one_that_tracing_gives_it() {
    child().check(|_| {
        subscribe(Layer::new());
        let (first, second) = (info_span!(target: "t", "a"), info_span!(target: "t", "b"));
        let made_in_first = first.in_scope(|| info_span!(target: "t", "made"));
        second.in_scope(|| {
            made_in_first.in_scope(|| touch_pages(100));
            info_span!(target: "t", parent: &first, "given").in_scope(|| touch_pages(200));
            info_span!(target: "t", parent: None, "root").in_scope(|| touch_pages(400));
            let _guard = scope!("guard");
            info_span!(target: "t", "inner").in_scope(|| touch_pages(800));
        });
        let expected = [
            "t::a 1",
            "t::a/t::given 1",
            "t::a/t::made 1",
            "t::b 1",
            "t::b/guard 1",
            "t::b/guard/t::inner 1",
            "t::root 1",
        ];
        assert_eq!(paths(), expected);
        assert_hundreds(&["t::a"], 3);
        assert_hundreds(&["t::b"], 8);
        assert_hundreds(&["t::root"], 4);
    });
}

#[test]
fn tasks_take_their_spans_from_worker_to_worker() {
    #[instrument(target = "app")]
    async fn handle(request: u32) {
        for _ in 0..4 {
            touch_pages(250);
            tokio::task::yield_now().await;
        }
        query().await;
    }
    #[counted(name = "query")]
    async fn query() {
        tokio::task::yield_now().await;
        touch_pages(500);
    }
    child().check(|_| {
        subscribe(Layer::new());
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime
            .worker_threads(3)
            .on_thread_start(warm_up_thread)
            .build()
            .unwrap();
        let server = info_span!(target: "app", "server");
        let tasks = (0..8).map(|request| runtime.spawn(handle(request).instrument(server.clone())));
        runtime.block_on(futures_util::future::join_all(tasks.collect::<Vec<_>>()));
        drop((runtime, server));

        let handle = "app::server/app::handle";
        assert_eq!(
            paths(),
            [
                "app::server 1".to_owned(),
                format!("{handle} 8"),
                format!("{handle}/query 8")
            ]
        );
        assert_hundreds(&["app::server"], 120);
        assert_hundreds(&["app::server", "app::handle", "query"], 40);
        assert!(totals().rows().all(|row| row.open() == 0));
    });
}

#[counted]
#[instrument]
fn counted_first(depth: u8) {
    touch_pages(100);
    (depth > 0).then(|| counted_first(depth - 1));
}

#[instrument(name = "renamed", err)]
#[counted]
async fn counted_last() -> Result<Span, u8> {
    pause().await;
    Ok(Span::current())
}

struct Counted;
struct Uncounted;

#[counted]
impl Counted {
    #[instrument(level = "debug", skip_all)]
    fn run(&self) {
        Uncounted.run();
    }
}

impl Uncounted {
    #[instrument(skip_all)]
    fn run(&self) {}
}

#[async_trait::async_trait]
trait Service {
    async fn serve(&self);
}

#[counted]
#[async_trait::async_trait]
impl Service for Counted {
    #[instrument(skip_all)]
    async fn serve(&self) {
        pause().await;
    }
}

#[test]
fn a_function_with_both_attributes_is_counted_once() {
    for level in ["debug", "info"] {
        child().case(level).check(|level| {
            subscribe(Layer::new().with_filter(level.parse::<LevelFilter>().unwrap()));
            counted_first(2);
            Counted.run();
            block_on(Counted.serve());
            block_on(counted_last())
                .unwrap()
                .in_scope(|| touch_pages(200));
            let expected = [
                "<Counted as Service>::serve 1",
                "Counted::run 1",
                "Counted::run/run 1",
                "counted_first 3",
                "counted_last 1",
            ];
            let mut paths = paths();
            paths.sort();
            assert_eq!(paths, expected);
            assert_hundreds(&["recording::spans::counted_first"], 3);
            assert_hundreds(&["recording::spans::counted_last"], 2);
        });
    }
}

macro_rules! written_on_one_line {
    () => {
        #[counted(name = "written")]
        #[instrument]
        fn written() {
            info_span!(target: "t", "inner").in_scope(|| ());
        }
    };
}
written_on_one_line!();

#[test]
fn a_function_that_a_macro_wrote_keeps_its_other_spans() {
    child().check(|_| {
        subscribe(Layer::new());
        written();
        std::thread::spawn(written).join().unwrap();
        assert_eq!(paths(), ["written 2", "written/t::inner 2"]);
    });
}

#[test]
fn a_span_is_not_suspended_while_any_thread_is_in_it() {
    child().check(|_| {
        subscribe(Layer::new());
        let span = info_span!(target: "t", "shared");
        let visit = || std::thread::scope(|it| _ = it.spawn(|| span.in_scope(|| ())));
        span.in_scope(|| {
            visit();
            std::thread::sleep(Duration::from_millis(50));
            visit();
        });
        drop(span);
        assert_eq!(row(&totals(), &["t::shared"]).suspended_ns(), Some(0));
    });
}

#[test]
fn a_span_that_a_filter_or_a_glob_leaves_out_passes_its_children_up() {
    child().env("PERFSCOPE_SKIP", "t::skipped").check(|_| {
        let other_layer =
            tracing_subscriber::layer::Identity::new().with_filter(LevelFilter::TRACE);
        subscribe(
            Layer::new()
                .with_filter(LevelFilter::INFO)
                .and_then(other_layer),
        );
        let outer = info_span!(target: "t", "outer").entered();
        let left_out = [
            debug_span!(target: "t", "filtered"),
            info_span!(target: "t", "skipped"),
        ];
        for span in &left_out {
            assert!(!span.is_disabled());
            span.in_scope(|| info_span!(target: "t", "inner").in_scope(|| touch_pages(100)));
        }
        drop(outer);
        for span in &left_out {
            info_span!(target: "t", parent: span, "inner").in_scope(|| touch_pages(100));
        }
        assert_eq!(paths(), ["t::outer 1", "t::outer/t::inner 4"]);
        assert_hundreds(&["t::outer"], 4);
    });
}

#[test]
fn spans_that_are_used_oddly_do_no_harm() {
    child().check(|_| {
        subscribe(Layer::new().and_then(Layer::new()));
        drop(info_span!(target: "t", "never"));

        let (shared, barrier) = (info_span!(target: "t", "shared"), Barrier::new(2));
        let enter_together = || {
            warm_up_thread();
            let _entered = (shared.enter(), shared.enter());
            barrier.wait();
            touch_pages(100);
            barrier.wait();
        };
        std::thread::scope(|threads| _ = [(); 2].map(|()| threads.spawn(enter_together)));
        std::thread::spawn(|| drop(shared)).join().unwrap();

        let first = info_span!(target: "t", "first").entered();
        let second = info_span!(target: "t", "second").entered();
        drop(first);
        touch_pages(100);
        drop(second);
        touch_pages(1000);

        // Enough others for this one to be no longer among the recent.
        let old = info_span!(target: "t", "old");
        drop(Vec::from_iter(
            (0..30_000).map(|_| info_span!(target: "t", "many")),
        ));
        old.in_scope(|| touch_pages(300));
        drop(old);

        let expected = [
            "t::first 1",
            "t::first/t::second 1",
            "t::many 30000",
            "t::never 1",
            "t::old 1",
            "t::shared 1",
        ];
        assert_eq!(paths(), expected);
        assert_hundreds(&["t::shared"], 2);
        assert_hundreds(&["t::first"], 1);
        assert_hundreds(&["t::old"], 3);
        assert!(totals().rows().all(|row| row.open() == 0), "{}", totals());
    });
}

#[test]
fn short_spans_are_estimated() {
    child().env("PERFSCOPE_BUDGET", "1%").check(|_| {
        subscribe(Layer::new());
        let outer = info_span!(target: "t", "outer").entered();
        (0..20_000).for_each(|_| info_span!(target: "t", "tiny").in_scope(|| ()));
        info_span!(target: "t", "tiny").in_scope(|| touch_pages(100));
        drop(outer);
        assert_eq!(paths(), ["t::outer 1", "t::outer/t::tiny 20001"]);
        let profile = totals();
        assert!(row(&profile, &["t::outer", "t::tiny"]).is_estimated());
        assert_faults!(
            row(&profile, &["t::outer", "t::tiny"]).count(FAULTS),
            100..200
        );
    });
}

#[test]
fn the_entries_of_a_skipped_span_leave_its_parents_faults_exact() {
    let child = child().env("PERFSCOPE_SKIP", "t::hot");
    child.env("PERFSCOPE_BUDGET", "1%").check(|_| {
        subscribe(Layer::new());
        let outer = info_span!(target: "t", "outer").entered();
        let hot = info_span!(target: "t", "hot");
        (0..20_000).for_each(|_| hot.in_scope(|| ()));
        hot.in_scope(|| touch_pages(100));
        drop(outer);
        assert_hundreds(&["t::outer"], 1);
    });
}

#[test]
fn a_span_that_is_left_on_another_thread_gets_a_warning() {
    child().check(|_| {
        subscribe(Layer::new());
        let span = info_span!(target: "t", "moved");
        let entered = span.enter();
        std::thread::scope(|threads| threads.spawn(|| drop(entered)).join().unwrap());
        let is_warning = |text: &String| text.starts_with("in t::moved, guards");
        assert!(totals().warnings().iter().any(is_warning), "{}", totals());
    });
}

#[test]
fn an_entry_while_a_budget_is_asserted_leaves_the_outer_one_open() {
    child().check(|_| {
        subscribe(Layer::new());
        let span = info_span!(target: "t", "outer");
        span.in_scope(|| {
            perfscope::assert_budget(&[(FAULTS, 100)], || span.in_scope(|| ()));
            touch_pages(1000);
        });
        assert_faults!(row(&totals(), &["t::outer"]).count(FAULTS), 1000..2000);
    });
}

#[test]
fn another_layers_panic_can_still_be_caught() {
    use tracing_subscriber::{Registry, layer::Context};
    struct Panicking;
    impl tracing_subscriber::Layer<Registry> for Panicking {
        fn on_record(
            &self,
            id: &tracing::Id,
            _: &tracing::span::Record,
            context: Context<Registry>,
        ) {
            let span = context.span(id).unwrap();
            let _locked = span.extensions_mut();
            panic!("with the extensions locked");
        }
    }
    child().check(|_| {
        subscribe(Panicking.and_then(Layer::new()));
        let work = || {
            _ = info_span!("poisoned", field = 0)
                .entered()
                .record("field", 1)
        };
        assert!(std::panic::catch_unwind(work).is_err());
    });
}

#[test]
fn a_filter_that_hides_every_span_is_named_at_the_exit() {
    let notices =
        [("off", "stderr"), ("info", "stderr"), ("off", "none")].map(|(level, output)| {
            let child = child().case(level).env("PERFSCOPE_OUTPUT", output);
            let ended = child.check(|level| {
                let filter: LevelFilter = level.parse().unwrap();
                let registry = tracing_subscriber::registry();
                registry.with(Layer::new()).with(filter).init();
                drop(info_span!("work").entered());
            });
            ended
                .prose()
                .contains("the tracing layer was given no span")
        });
    assert_eq!(notices, [true, false, false]);
}
