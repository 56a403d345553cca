//! Counts that are known exactly.

use std::time::Duration;

use perfscope::{Aggregate, measure, scope, scope_named};

use crate::require;
use crate::support::*;

/// Beside counters that are read by register, an ordinary user's faults are those of user space.
fn without_hardware() -> Child {
    child().env(
        "PERFSCOPE_EVENTS",
        "task-clock,page-faults,context-switches",
    )
}

/// In a debug build `drop` is a function of the test's own, whose page would fault inside the region.
fn page_in_drop() {
    let code = drop::<perfscope::Guard> as fn(perfscope::Guard) as *const u8;
    // SAFETY: a function's code is mapped and readable.
    unsafe { code.read_volatile() };
}

#[test]
fn touching_n_pages_gives_n_faults_from_the_first_entry() {
    child().cold().check_everywhere(|_| {
        page_in_drop();
        for pages in [1000, 0, 1, 17] {
            let name = pages.to_string();
            let guard = scope_named(&name);
            touch_pages(pages);
            drop(guard);
            assert_calls_and_faults(&totals(), &[&name], (1, pages as u64));
        }
    });
}

#[test]
fn faults_inside_system_calls_count_for_everyone_and_stay_in_their_region() {
    without_hardware().check_everywhere(|_| {
        // Such faults have no place if the thread has moved between two edges.
        pin_to(allowed_cpus()[0]);
        read_into_pages(1);
        let outer = scope!("outer");
        for _ in 0..20 {
            read_into_pages(2);
            let one = scope!("one");
            read_into_pages(1);
            drop(one);
            drop(scope!("empty"));
            let _both = scope!("both");
            touch_pages(3);
            read_into_pages(100);
        }
        drop(outer);
        let (_, counts) = measure(|| read_into_pages(2048));

        assert_faults!(counts.get(FAULTS), 2048);
        assert!(!counts.reading(FAULTS).unwrap().user_only);
        let profile = totals();
        assert_calls_and_faults(&profile, &["outer", "one"], (20, 20));
        assert_calls_and_faults(&profile, &["outer", "empty"], (20, 0));
        assert_calls_and_faults(&profile, &["outer", "both"], (20, 2060));
        assert_faults!(row(&profile, &["outer"]).self_count(FAULTS), 40);
    });
}

#[test]
fn each_kind_of_fault_has_the_kernels_share_unless_a_modifier_leaves_it_out() {
    require!(has_perf_event(), "perf_event_open is refused");
    let events = "page-faults,minor-faults,major-faults,page-faults:u";
    let child = child().env("PERFSCOPE_EVENTS", events);
    child.check_everywhere(|_| {
        read_into_pages(1);
        let (_, counts) = measure(|| (touch_pages(7), read_into_pages(50)));
        for (event, faults) in [
            ("page-faults", 57),
            ("minor-faults", 57),
            ("major-faults", 0),
            ("page-faults:u", 7),
        ] {
            assert_faults!(counts.get(event), faults, "{event}");
        }
    });
}

#[test]
fn a_process_scope_has_the_faults_inside_system_calls() {
    without_hardware().check_everywhere(|_| {
        drop(perfscope::process_scope("first"));
        let guard = perfscope::process_scope("all");
        touch_pages(500);
        read_into_pages(2000);
        drop(guard);
        // The scope's own reading takes a few.
        assert_faults!(row(&totals(), &["all"]).count(FAULTS), 2500..2520);
    });
}

#[test]
fn a_call_that_another_thread_is_still_in_has_them_too() {
    without_hardware().check_everywhere(|_| {
        let (sender, receiver) = std::sync::mpsc::sync_channel(1);
        std::thread::spawn(move || {
            pin_to(allowed_cpus()[0]);
            let _guard = scope!("open");
            touch_pages(500);
            read_into_pages(2000);
            sender.send(()).unwrap();
            loop {
                std::thread::park();
            }
        });
        receiver.recv().unwrap();
        // The thread's stack is new.
        assert_faults!(row(&totals(), &["open"]).count(FAULTS), 2500..2510);
    });
}

#[test]
fn under_the_budget_only_faults_that_no_page_shows_are_estimated() {
    require!(has_perf_event(), "perf_event_open is refused");
    const CALLS: u64 = 100_000;
    let child = without_hardware()
        .env("PERFSCOPE_BUDGET", "0.5%")
        .ordinary_user();
    child.check(|_| {
        read_into_pages(1);
        let run = |in_kernel: bool| {
            for call in 0..CALLS {
                let _busy = scope!("busy");
                match call % 100 {
                    0 => touch_pages(1),
                    50 if in_kernel => read_into_pages(1),
                    _ => (0..20).for_each(|turn| _ = std::hint::black_box(turn)),
                }
            }
        };
        for (name, in_kernel) in [("seen", false), ("unseen", true)] {
            let _guard = scope_named(name);
            run(in_kernel);
        }

        let profile = totals();
        let (seen, unseen) = (
            row(&profile, &["seen", "busy"]),
            row(&profile, &["unseen", "busy"]),
        );
        assert!(seen.is_estimated() && unseen.is_estimated(), "{profile}");
        assert_faults!(seen.count(FAULTS), CALLS / 100);
        assert_eq!(seen.count_error(FAULTS), Some(0));
        // The whole is exact, and rounding may add or take one.
        assert_faults!(
            row(&profile, &["unseen"]).count(FAULTS),
            near(CALLS / 50, 1)
        );
        assert!(unseen.count(FAULTS) >= Some(CALLS / 100), "{profile}");
    });
}

#[test]
fn more_faults_than_the_ring_holds_are_all_counted() {
    child().check_everywhere(|_| {
        let guard = scope!("many");
        (0..40).for_each(|_| touch_pages(1000));
        drop(guard);
        assert_calls_and_faults(&totals(), &["many"], (1, 40_000));
    });
}

#[test]
fn a_parent_is_not_charged_for_the_librarys_own_faults() {
    child().cold().check_everywhere(|_| {
        page_in_drop();
        let names: Vec<String> = (0..1000).map(|number| format!("child {number}")).collect();
        let parent = scope!("parent");
        for name in &names {
            drop(scope_named(name));
        }
        // Reading or dropping it would be the program's own work.
        let midway = perfscope::snapshot();
        drop(parent);
        let profile = totals();
        assert_eq!(
            row(&midway.aggregate(Aggregate::Global).unwrap(), &["parent"]).open(),
            1
        );
        assert_eq!(profile.rows().len(), 1001);
        assert_calls_and_faults(&profile, &["parent"], (1, 0));
    });
}

#[test]
fn measure_counts_its_closure_and_adds_no_row() {
    child().check_everywhere(|_| {
        let outer = scope!("outer");
        let (value, counts) = measure(|| {
            touch_pages(30);
            let _inner = scope!("inner");
            touch_pages(12);
            7
        });
        drop(outer);
        assert_eq!(value, 7);
        assert_faults!(counts.get(FAULTS), 42);
        let reading = counts.reading(FAULTS).unwrap();
        assert_eq!((reading.raw, reading.unit), (42, ""));
        assert_eq!(reading.enabled, reading.running);
        assert_eq!(counts.reading("task-clock").unwrap().unit, "ns");
        assert!(counts.metric("fault_rate").unwrap() > 0.0);
        assert_eq!(
            (counts.unavailable(FAULTS), counts.get("faults?")),
            (None, None)
        );

        let profile = totals();
        assert_eq!(profile.rows().len(), 2);
        assert_calls_and_faults(&profile, &["outer"], (1, 42));
        assert_faults!(row(&profile, &["outer"]).self_count(FAULTS), 30);
    });
}

#[test]
fn each_sleep_is_a_context_switch_and_takes_no_cpu_time() {
    child().check_everywhere(|_| {
        let before = preemptions();
        let guard = scope!("sleep");
        (0..100).for_each(|_| std::thread::sleep(Duration::from_millis(2)));
        drop(guard);
        let preempted = preemptions() - before;

        let profile = totals();
        let row = row(&profile, &["sleep"]);
        let switches = row.count("context-switches").unwrap();
        // A sleep that is preempted before it begins may find that it is already over.
        assert_near(switches, 100, 2 + preempted);
        assert!(row.wall_ns() >= 200_000_000);
        assert!(row.count("task-clock").unwrap() < row.wall_ns() / 2);
    });
}

#[test]
fn migrations_are_right_or_unavailable_and_never_zero() {
    require!(allowed_cpus().len() > 1, "it needs two CPUs");
    child().check_everywhere(|_| {
        let cpus = allowed_cpus();
        pin_to(cpus[0]);
        let (_, counts) = measure(|| (1..=10).for_each(|turn| pin_to(cpus[turn % 2])));
        assert_eq!(
            counts.get("cpu-migrations"),
            may_count_kernel().then_some(10)
        );
        assert_eq!(
            counts.unavailable("cpu-migrations").is_none(),
            may_count_kernel()
        );
    });
}
