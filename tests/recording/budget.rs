//! `PERFSCOPE_BUDGET`, and what the report says without one.

use std::time::Duration;

use perfscope::{Format, Profile, counted, scope};

use crate::support::*;

const CALLS: u64 = 100_000;

fn budgeted() -> Child {
    child().env("PERFSCOPE_BUDGET", "5%")
}

/// One call in 10,000 makes a fault itself, and two in a region of its own.
fn tiny(call: u64) {
    let _tiny = scope!("tiny");
    if call.is_multiple_of(10_000) {
        touch_pages(1);
        let _rare = scope!("rare");
        touch_pages(2);
        spin(Duration::from_micros(50));
    }
}

fn run_tiny_calls() {
    let _top = scope!("top");
    let _outer = scope!("outer");
    (0..CALLS).for_each(tiny);
}

#[track_caller]
fn assert_stopped(profile: &Profile, path: &[&str], calls: u64) {
    let row = row(profile, path);
    assert!(row.is_stopped(), "{profile}");
    assert_eq!((row.calls(), row.open()), (calls, 0));
    let figures = (
        row.count(FAULTS),
        row.self_count(FAULTS),
        row.call_time_ns(0.5),
    );
    assert_eq!(figures, (None, None, None));
}

#[track_caller]
fn assert_tiny_calls(profile: &Profile, runs: u64) {
    assert_stopped(profile, &["top", "outer", "tiny"], runs * CALLS);
    let rare = ["top", "outer", "tiny", "rare"];
    assert_calls_and_faults(profile, &rare, (runs * 10, runs * 20));
    assert_calls_and_faults(profile, &["top"], (runs, runs * 30));
    let outer = row(profile, &["top", "outer"]);
    assert_faults!(outer.self_count(FAULTS), runs * 10);
    let parts = outer.self_wall_ns() + row(profile, &rare).wall_ns();
    assert_eq!(outer.wall_ns(), parts);
}

#[test]
fn a_stopped_region_keeps_its_calls_and_its_children_and_gives_its_work_to_its_caller() {
    budgeted().check_everywhere(|_| {
        run_tiny_calls();
        assert_tiny_calls(&totals(), 1);
    });
}

#[test]
fn the_same_holds_where_perf_event_open_is_refused() {
    budgeted().check(|_| {
        refuse_call(libc::SYS_perf_event_open, libc::EPERM);
        run_tiny_calls();
        assert_tiny_calls(&totals(), 1);
    });
}

#[test]
fn a_region_that_is_first_entered_inside_a_stopped_one_has_its_path() {
    budgeted().check(|_| {
        let _outer = scope!("outer");
        (1..10_000).for_each(tiny);
        tiny(0);
        let profile = totals();
        assert_stopped(&profile, &["outer", "tiny"], 10_000);
        assert_calls_and_faults(&profile, &["outer", "tiny", "rare"], (1, 2));
    });
}

#[test]
fn regions_that_are_long_or_few_are_never_stopped() {
    budgeted().check(|_| {
        let _outer = scope!("outer");
        (0..1000).for_each(|_| drop(scope!("few")));
        for _ in 0..5000 {
            let _long = scope!("long");
            spin(Duration::from_micros(300));
        }
        assert!(!totals().rows().any(|row| row.is_stopped()), "{}", totals());
    });
}

#[test]
fn a_row_that_one_thread_or_run_stopped_is_stopped_in_the_sum() {
    for mode in ["global", "thread"] {
        budgeted().env("PERFSCOPE_AGGREGATE", mode).check(|_| {
            let few_calls = || {
                let (_top, _outer) = (scope!("top"), scope!("outer"));
                tiny(0);
            };
            few_calls();
            let earlier = totals();
            assert!(!row(&earlier, &["top", "outer", "tiny"]).is_stopped());
            let worker = std::thread::spawn(|| {
                touch_pages(1);
                std::hint::black_box([1_u8; 64 * 1024]);
                run_tiny_calls()
            });
            worker.join().unwrap();

            let later = totals();
            assert_stopped(&later, &["top", "outer", "tiny"], CALLS + 1);
            assert_faults!(row(&later, &["top", "outer"]).self_count(FAULTS), 11);
            assert_tiny_calls(&later.since(&earlier).unwrap(), 1);
            let merged = Profile::merge([earlier, later]).unwrap();
            assert_stopped(&merged, &["top", "outer", "tiny"], CALLS + 2);
            assert_faults!(row(&merged, &["top", "outer"]).self_count(FAULTS), 12);
        });
    }
}

#[test]
fn calls_are_exact_again_after_a_reset() {
    budgeted().check(|_| {
        run_tiny_calls();
        std::thread::spawn(perfscope::reset).join().unwrap();
        run_tiny_calls();
        assert_tiny_calls(&totals(), 1);
    });
}

#[test]
fn a_recursive_function_keeps_its_figures() {
    fn descend(depth: u32) {
        let _guard = scope!("descend");
        match depth {
            0 => {}
            16 => (0..2).for_each(|_| (touch_pages(1), descend(depth - 1)).1),
            _ => (0..2).for_each(|_| descend(depth - 1)),
        }
    }
    budgeted().check(|_| {
        descend(16);
        assert_calls_and_faults(&totals(), &["descend"], ((1 << 17) - 1, 2));
    });
}

#[test]
fn work_around_a_stopped_call_of_an_ancestor_stays_with_the_region_that_did_it() {
    fn short(nested: u32) {
        let _short = scope!("short");
        if nested > 0 {
            let _long = scope!("long");
            touch_pages(5);
            short(nested - 1);
        }
    }
    budgeted().check(|_| {
        let _outer = scope!("outer");
        (0..CALLS).for_each(|_| short(0));
        short(3);
        let profile = totals();
        assert_stopped(&profile, &["outer", "short"], CALLS + 4);
        assert_calls_and_faults(&profile, &["outer", "short", "long"], (3, 15));
    });
}

#[test]
fn stopped_guards_may_end_in_any_order_and_be_held_across_an_await() {
    fn open(level: usize) -> perfscope::Guard {
        match level {
            0 => scope!("a"),
            1 => scope!("b"),
            _ => scope!("c"),
        }
    }
    #[counted(name = "task")]
    async fn task(rounds: u64) {
        (0..rounds).for_each(|_| drop(open(0)));
        let _held = open(0);
        pause().await;
        let _long = scope!("long");
        touch_pages(1);
    }
    budgeted().check(|_| {
        let outer = scope!("outer");
        (0..CALLS).for_each(|_| [0, 1, 2].map(open).into_iter().rev().for_each(drop));
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut guards = [0, 1, 2].map(open);
            random.bool().then(|| drop(scope!("inside")));
            random.shuffle(&mut guards);
            drop(guards);
            drop(scope!("after"));
        }
        let mut tasks = [CALLS, 0].map(|rounds| Box::pin(task(rounds)));
        for is_ready in [false, true] {
            for task in &mut tasks {
                assert_eq!(poll_once(task.as_mut()).is_ready(), is_ready);
                drop(scope!("after"));
            }
        }
        drop(outer);

        let profile = totals();
        assert_stopped(&profile, &["outer", "a", "b", "c"], CALLS + 200);
        assert_stopped(&profile, &["outer", "task", "a"], CALLS + 2);
        assert_calls_and_faults(&profile, &["outer", "task", "a", "long"], (2, 2));
        assert_eq!(row(&profile, &["outer", "after"]).calls(), 204);
        assert_eq!(profile.rows().len(), 9, "{profile}");
    });
}

#[test]
fn a_signal_handler_with_a_region_of_its_own_does_not_derail_stopped_calls() {
    extern "C" fn handler(_: i32) {
        drop(scope!("handler"));
    }
    fn nested() {
        let _first = scope!("first");
        let _second = scope!("second");
        drop(scope!("third"));
    }
    budgeted().check(|_| {
        let outer = scope!("outer");
        // Every path is made beforehand, since making one in a handler would allocate.
        handler(0);
        let guards = (
            scope!("first"),
            handler(0),
            scope!("second"),
            handler(0),
            scope!("third"),
            handler(0),
        );
        drop((guards.4, guards.2, guards.0));
        (0..CALLS).for_each(|_| nested());
        // SAFETY: the handler only enters a region, which the library allows.
        let target = unsafe {
            libc::signal(
                libc::SIGUSR1,
                handler as extern "C" fn(i32) as libc::sighandler_t,
            );
            libc::pthread_self()
        };
        let mut calls = CALLS + 1;
        // SAFETY: this thread outlives the sender.
        let send =
            move |_| unsafe { (libc::pthread_kill(target, libc::SIGUSR1), libc::usleep(20)).0 };
        let sender = std::thread::spawn(move || (0..3000).map(send).sum::<i32>());
        while !sender.is_finished() {
            nested();
            calls += 1;
        }
        drop((outer, scope!("after")));
        assert_stopped(&totals(), &["outer", "first", "second", "third"], calls);
        assert_eq!(row(&totals(), &["outer", "after"]).calls(), 1);
    });
}

#[test]
fn futures_are_stopped_too() {
    #[counted(name = "step")]
    async fn step(pages: usize) {
        pause().await;
        (pages > 0).then(|| touch_pages(pages));
    }
    budgeted().check(|_| {
        let outer = scope!("outer");
        (0..CALLS).for_each(|_| block_on(step(0)));
        block_on(step(6));
        assert!(poll_once(std::pin::pin!(step(0))).is_pending());
        drop(outer);
        let profile = totals();
        assert_stopped(&profile, &["outer", "step"], CALLS + 2);
        assert_faults!(row(&profile, &["outer"]).self_count(FAULTS), 6);
    });
}

#[test]
fn a_stopped_future_keeps_its_path_wherever_it_is_polled() {
    #[counted(name = "step")]
    async fn step(is_long: bool) {
        pause().await;
        let _long = is_long.then(|| scope!("long"));
        pause().await;
    }
    budgeted().check(|_| {
        for name in ["first", "second"] {
            let _caller = perfscope::scope_named(name);
            (0..CALLS).for_each(|_| block_on(step(false)));
        }
        let first = scope!("first");
        let mut moved = Box::pin(step(true));
        assert!(poll_once(moved.as_mut()).is_pending());
        drop(first);
        let second = scope!("second");
        block_on(moved);
        drop(second);

        let profile = totals();
        assert_stopped(&profile, &["first", "step"], CALLS + 1);
        assert_stopped(&profile, &["second", "step"], CALLS);
        assert_eq!(row(&profile, &["first", "step", "long"]).calls(), 1);
        assert_eq!(profile.rows().len(), 5, "{profile}");
    });
}

#[test]
fn every_format_marks_a_stopped_row_and_gives_it_no_figure() {
    budgeted().env("PERFSCOPE_EVENTS", FAULTS).check(|_| {
        run_tiny_calls();
        let json = totals().render(Format::Json);
        let profile = Profile::from_json(&json).unwrap();
        assert_tiny_calls(&profile, 1);
        let line = |format, part: &str| {
            let text = profile.render(format);
            let line = text.lines().find(|line| line.contains(part));
            line.unwrap_or_else(|| panic!("{text}")).to_owned()
        };
        let words = |line: String| line.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(
            line(Format::Json, r#""tiny"]"#)
                .contains(r#""wall_ns":null,"counts":{"page-faults":null}"#)
        );
        assert!(words(line(Format::Table, "tiny")).contains("tiny (stopped) 100000 - -"));
        assert!(line(Format::Table, "too short to measure").starts_with("(stopped) 1 row"));
        assert!(
            line(Format::Markdown, "`tiny`").ends_with("(stopped) | 100000 | - | - | - | - | - |")
        );
        assert!(line(Format::Csv, "calls").ends_with(",stopped"));
        assert!(line(Format::Csv, "tiny,").ends_with(",100000,0,,false,,,,,,,,,,,,true"));
        for event in [FAULTS, "duration_time"] {
            let all = profile.render(Format::PerfCsv);
            let mut lines = all.lines().filter(|it| it.ends_with(",stopped"));
            assert!(
                lines.any(|it| it.starts_with("<not counted>") && it.contains(event)),
                "{all}"
            );
        }
        assert!(line(Format::PerfJson, r#""stopped" : true"#).contains("<not counted>"));
        assert!(line(Format::Folded, "tiny ").starts_with("# top;outer;tiny was stopped"));
        assert!(
            profile
                .render(Format::Html)
                .contains(r#""marks":["stopped"],"total":[null,null]"#)
        );

        let mut registry = prometheus_client::registry::Registry::default();
        registry.register_collector(Box::new(perfscope::prometheus::Collector::new()));
        let mut scrape = String::new();
        prometheus_client::encoding::text::encode(&mut scrape, &registry).unwrap();
        let series = scrape
            .lines()
            .filter(|line| line.contains(r#"region="tiny""#));
        assert_eq!(
            series
                .map(|line| line.split('{').next().unwrap())
                .collect::<Vec<_>>(),
            [
                "perfscope_calls_total",
                "perfscope_open_calls",
                "perfscope_stopped"
            ]
        );
    });
}

#[test]
fn the_report_opens_with_the_share_of_measuring_only_if_that_is_large_and_unbudgeted() {
    for (case, budget, is_said) in [
        ("tiny", "", true),
        ("tiny", "5%", false),
        ("long", "", false),
    ] {
        let child = child().case(case).env("PERFSCOPE_BUDGET", budget);
        let ended = child
            .env("PERFSCOPE_OUTPUT", "stderr,out.md")
            .check(|case| {
                let _outer = scope!("outer");
                match case {
                    "tiny" => (0..CALLS).for_each(|_| drop(scope!("tiny"))),
                    _ => spin(Duration::from_millis(20)),
                }
            });
        let prose = ended.prose();
        assert_eq!(prose.starts_with("perfscope: about "), is_said, "{prose}");
        let advice = "went on measuring; set PERFSCOPE_BUDGET=5%, or PERFSCOPE_SKIP to the regions that are called most, such as tiny";
        let markdown = std::fs::read_to_string(ended.directory.path().join("out.md")).unwrap();
        assert_eq!(
            (prose.contains(advice), markdown.contains(advice)),
            (is_said, is_said)
        );
    }
}

#[test]
fn stopped_calls_are_not_recorded_while_a_budget_is_asserted() {
    budgeted().check(|_| {
        let _outer = scope!("outer");
        (0..CALLS).for_each(tiny);
        perfscope::assert_budget(&[(FAULTS, 100)], || (1..100).for_each(tiny));
        tiny(1);
        assert_stopped(&totals(), &["outer", "tiny"], CALLS + 1);
    });
}
