//! What stays exact when the budget has calls go unmeasured, and what the report then says.

use std::time::Duration;

use perfscope::{Format, Profile, counted, scope};

use crate::support::*;

const CALLS: u64 = 100_000;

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
fn assert_estimated(profile: &Profile, path: &[&str], calls: u64) {
    let row = row(profile, path);
    assert!(row.is_estimated(), "{profile}");
    assert_eq!((row.calls(), row.open()), (calls, 0));
    assert!(
        row.wall_ns() > 0 && row.call_time_ns(0.5).is_some(),
        "{profile}"
    );
}

#[track_caller]
fn assert_tiny_calls(profile: &Profile, runs: u64) {
    let (tiny, rare) = (["top", "outer", "tiny"], ["top", "outer", "tiny", "rare"]);
    assert_estimated(profile, &tiny, runs * CALLS);
    assert_calls_and_faults(profile, &rare, (runs * 10, runs * 20));
    assert_calls_and_faults(profile, &["top"], (runs, runs * 30));
    let (outer, tiny) = (row(profile, &["top", "outer"]), row(profile, &tiny));
    assert_eq!(outer.wall_ns(), outer.self_wall_ns() + tiny.wall_ns());
    assert_eq!(
        (outer.wall_error_ns(), outer.count_error(FAULTS)),
        (0, Some(0))
    );
    assert!(!row(profile, &rare).is_estimated());
}

#[test]
fn an_estimated_region_has_exact_calls_faults_and_children() {
    child().check_everywhere(|_| {
        run_tiny_calls();
        let profile = totals();
        assert_tiny_calls(&profile, 1);
        let tiny = row(&profile, &["top", "outer", "tiny"]);
        assert_faults!(tiny.self_count(FAULTS), 10);
        assert_eq!(tiny.self_count_error(FAULTS), Some(0));
        assert!(tiny.wall_error_ns() > 0);
    });
}

#[test]
fn the_totals_above_it_stay_exact_where_perf_event_open_is_refused() {
    child().check(|_| {
        refuse_call(libc::SYS_perf_event_open, libc::EPERM);
        run_tiny_calls();
        let profile = totals();
        assert_tiny_calls(&profile, 1);
        let tiny = row(&profile, &["top", "outer", "tiny"]);
        let error = tiny.self_count_error(FAULTS).unwrap();
        assert!(error > 0, "{profile}");
        assert_near(tiny.self_count(FAULTS).unwrap(), 10, 10);
    });
}

#[test]
fn a_region_that_is_first_entered_inside_an_estimated_one_has_its_path() {
    child().check(|_| {
        let _outer = scope!("outer");
        (0..CALLS).for_each(|_| tiny(1));
        tiny(0);
        let profile = totals();
        assert_estimated(&profile, &["outer", "tiny"], CALLS + 1);
        assert_calls_and_faults(&profile, &["outer", "tiny", "rare"], (1, 2));
    });
}

#[test]
fn regions_that_are_long_or_few_are_measured_in_full() {
    child().check(|_| {
        let _outer = scope!("outer");
        (0..1000).for_each(|_| drop(scope!("few")));
        for _ in 0..5000 {
            let _long = scope!("long");
            spin(Duration::from_micros(300));
        }
        assert!(
            !totals().rows().any(|row| row.is_estimated()),
            "{}",
            totals()
        );
    });
}

#[test]
fn nothing_is_estimated_with_the_budget_off_or_with_a_timeline() {
    for (variable, value) in [("PERFSCOPE_BUDGET", "off"), ("PERFSCOPE_TIMELINE", "on")] {
        child().env(variable, value).check(|_| {
            run_tiny_calls();
            assert!(
                !totals().rows().any(|row| row.is_estimated()),
                "{}",
                totals()
            );
        });
    }
}

#[test]
fn a_row_that_one_thread_or_run_estimated_is_estimated_in_the_sum() {
    for mode in ["global", "thread"] {
        child().env("PERFSCOPE_AGGREGATE", mode).check(|_| {
            let path = ["top", "outer", "tiny"];
            let few_calls = || {
                let (_top, _outer) = (scope!("top"), scope!("outer"));
                tiny(0);
            };
            few_calls();
            let earlier = totals();
            assert!(!row(&earlier, &path).is_estimated());
            let worker = std::thread::spawn(|| {
                touch_pages(1);
                std::hint::black_box([1_u8; 64 * 1024]);
                run_tiny_calls()
            });
            worker.join().unwrap();

            let later = totals();
            assert_estimated(&later, &path, CALLS + 1);
            assert_faults!(row(&later, &path).self_count(FAULTS), 11);
            assert_tiny_calls(&later.since(&earlier).unwrap(), 1);
            let merged = Profile::merge([earlier, later]).unwrap();
            assert_estimated(&merged, &path, CALLS + 2);
            assert_faults!(row(&merged, &path).self_count(FAULTS), 12);
        });
    }
}

#[test]
fn calls_are_exact_again_after_a_reset() {
    child().check(|_| {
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
    child().check(|_| {
        descend(16);
        assert_calls_and_faults(&totals(), &["descend"], ((1 << 17) - 1, 2));
        let profile = totals();
        let descend = row(&profile, &["descend"]);
        assert_eq!(
            (descend.wall_error_ns(), descend.self_wall_error_ns()),
            (0, 0)
        );
    });
}

#[test]
fn work_around_a_clockless_call_of_an_ancestor_stays_with_the_region_that_did_it() {
    fn short(nested: u32) {
        let _short = scope!("short");
        if nested > 0 {
            let _long = scope!("long");
            touch_pages(5);
            short(nested - 1);
        }
    }
    child().check(|_| {
        let _outer = scope!("outer");
        (0..CALLS).for_each(|_| short(0));
        short(3);
        let profile = totals();
        assert_estimated(&profile, &["outer", "short"], CALLS + 4);
        assert_calls_and_faults(&profile, &["outer", "short", "long"], (3, 15));
    });
}

#[test]
fn clockless_guards_may_end_in_any_order_and_be_held_across_an_await() {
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
    child().check(|_| {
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
        assert_estimated(&profile, &["outer", "a", "b", "c"], CALLS + 200);
        assert_estimated(&profile, &["outer", "task", "a"], CALLS + 2);
        assert_calls_and_faults(&profile, &["outer", "task", "a", "long"], (2, 2));
        assert_eq!(row(&profile, &["outer", "after"]).calls(), 204);
        assert_eq!(profile.rows().len(), 9, "{profile}");
    });
}

#[test]
fn a_signal_handler_with_a_region_of_its_own_does_not_derail_clockless_calls() {
    extern "C" fn handler(_: i32) {
        drop(scope!("handler"));
    }
    fn nested() {
        let _first = scope!("first");
        let _second = scope!("second");
        drop(scope!("third"));
    }
    child().check(|_| {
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
        assert_estimated(&totals(), &["outer", "first", "second", "third"], calls);
        assert_eq!(row(&totals(), &["outer", "after"]).calls(), 1);
    });
}

#[test]
fn futures_are_estimated_too() {
    #[counted(name = "step")]
    async fn step(pages: usize) {
        pause().await;
        (pages > 0).then(|| touch_pages(pages));
    }
    child().check(|_| {
        let outer = scope!("outer");
        (0..CALLS).for_each(|_| block_on(step(0)));
        block_on(step(6));
        assert!(poll_once(std::pin::pin!(step(0))).is_pending());
        drop(outer);
        let profile = totals();
        assert_estimated(&profile, &["outer", "step"], CALLS + 2);
        let step = row(&profile, &["outer", "step"]);
        assert_faults!(step.self_count(FAULTS), 6);
        assert_eq!(step.polls(), Some(2 * CALLS + 3));
    });
}

#[test]
fn a_clockless_future_keeps_its_path_wherever_it_is_polled() {
    #[counted(name = "step")]
    async fn step(is_long: bool) {
        pause().await;
        let _long = is_long.then(|| scope!("long"));
        pause().await;
    }
    child().check(|_| {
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
        assert_estimated(&profile, &["first", "step"], CALLS + 1);
        assert_estimated(&profile, &["second", "step"], CALLS);
        assert_eq!(row(&profile, &["first", "step", "long"]).calls(), 1);
        assert_eq!(profile.rows().len(), 5, "{profile}");
    });
}

#[test]
fn items_are_exact() {
    child().check(|_| {
        let outer = scope!("outer");
        (0..CALLS).for_each(|_| scope!("tiny").items(3));
        drop(outer);
        assert_estimated(&totals(), &["outer", "tiny"], CALLS);
        assert_eq!(row(&totals(), &["outer", "tiny"]).items(), Some(3 * CALLS));
    });
}

#[test]
fn a_saved_profile_and_the_table_mark_what_was_estimated() {
    child().env("PERFSCOPE_EVENTS", FAULTS).check(|_| {
        run_tiny_calls();
        let profile = Profile::from_json(&totals().render(Format::Json)).unwrap();
        assert_tiny_calls(&profile, 1);
        let table = profile.render(Format::Table);
        let is_marked = |name: &str| {
            let line = table
                .lines()
                .find(|line| line.contains(&format!("─ {name}")))
                .unwrap();
            line.contains(['~', '<'])
        };
        assert!(
            is_marked("tiny") && table.contains("PERFSCOPE_BUDGET=off"),
            "{table}"
        );
    });
}

#[test]
fn the_report_opens_with_the_share_of_measuring_only_if_that_is_large() {
    for (case, budget, is_said) in [
        ("tiny", "off", true),
        ("short", "", false),
        ("long", "off", false),
    ] {
        let child = child().case(case).env("PERFSCOPE_BUDGET", budget);
        let ended = child
            .env("PERFSCOPE_OUTPUT", "stderr,out.md")
            .check(|case| {
                let _outer = scope!("outer");
                match case {
                    "tiny" => (0..CALLS).for_each(|_| drop(scope!("tiny"))),
                    "short" => (0..CALLS).for_each(|_| {
                        let _short = scope!("short");
                        run_instructions(40_000);
                    }),
                    _ => spin(Duration::from_millis(20)),
                }
            });
        let prose = ended.prose();
        assert_eq!(prose.starts_with("perfscope: about "), is_said, "{prose}");
        let advice = "went on measuring; use";
        let markdown = std::fs::read_to_string(ended.directory.path().join("out.md")).unwrap();
        assert_eq!(
            (prose.contains(advice), markdown.contains(advice)),
            (is_said, is_said)
        );
    }
}

#[test]
fn clockless_calls_are_not_recorded_while_a_budget_is_asserted() {
    child().check(|_| {
        let _outer = scope!("outer");
        (0..CALLS).for_each(tiny);
        perfscope::assert_budget(&[(FAULTS, 100)], || (1..100).for_each(tiny));
        tiny(1);
        assert_estimated(&totals(), &["outer", "tiny"], CALLS + 1);
    });
}
