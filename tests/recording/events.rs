//! Events and metrics beyond the default ones.

use std::sync::atomic::{AtomicU64, Ordering};

use perfscope::{Config, measure, scope};

use crate::require;
use crate::support::*;

#[test]
fn a_breakpoint_counts_every_write() {
    static WATCHED: AtomicU64 = AtomicU64::new(0);
    child().check_everywhere(|_| {
        let breakpoint = perf_event::events::Breakpoint::write(WATCHED.as_ptr() as u64, 8);
        require!(
            perf_event::Builder::new(breakpoint).build().is_ok(),
            "no breakpoint can be set"
        );
        let event = format!("mem:{:p}/8:w", WATCHED.as_ptr());
        Config::new()
            .events(format!("{event},page-faults"))
            .install()
            .unwrap();
        let write = |times| (0..times).for_each(|value| WATCHED.store(value, Ordering::SeqCst));
        write(1);

        let outer = scope!("outer");
        write(100);
        let inner = scope!("inner");
        let (_, counts) = measure(|| write(1234));
        drop((inner, outer));
        assert_eq!(counts.get(&event), Some(1234));
        let profile = totals();
        assert_eq!(row(&profile, &["outer", "inner"]).count(&event), Some(1234));
        assert_eq!(row(&profile, &["outer"]).count(&event), Some(1334));
    });
}

#[test]
fn a_conditional_metric_opens_only_the_event_that_it_needs() {
    for case in ["#num_cpus > 0", "#num_cpus < 0"] {
        child().case(case).check(|condition| {
            require!(has_perf_event(), "perf_event_open is refused");
            let formula = format!("minor\\\\-faults if {condition} else major\\\\-faults");
            std::fs::write(
                "m.json",
                format!(r#"[{{"MetricName": "m", "MetricExpr": "{formula}"}}]"#),
            )
            .unwrap();
            Config::new()
                .events("task-clock")
                .metrics_file("m.json")
                .metrics("m")
                .install()
                .unwrap();

            let (_, counts) = measure(|| touch_pages(25));
            let (event, value) = if condition.contains('>') {
                ("minor-faults", 25.0)
            } else {
                ("major-faults", 0.0)
            };
            assert_eq!(counts.events().collect::<Vec<_>>(), ["task-clock", event]);
            assert_eq!(open_events(), 2);
            assert_faults!(counts.get(event), value as u64);
            assert_eq!(counts.metric("m"), Some(value));
        });
    }
}

#[test]
fn repeats_and_kinds_of_faults_are_counted_side_by_side() {
    let events = "minor-faults,major-faults,page-faults:u,minor-faults,cpu-clock";
    child()
        .env("PERFSCOPE_EVENTS", events)
        .check_everywhere(|_| {
            require!(has_perf_event(), "perf_event_open is refused");
            let (_, counts) = measure(|| touch_pages(25));
            for (event, faults) in [
                ("minor-faults", 25),
                ("major-faults", 0),
                ("page-faults:u", 25),
                ("minor-faults#2", 25),
            ] {
                assert_faults!(counts.get(event), faults, "{event}");
            }
        });
}

#[test]
fn faults_inside_a_system_call_count_where_the_kernel_does() {
    child()
        .env("PERFSCOPE_EVENTS", "page-faults,page-faults:u")
        .check(|_| {
            require!(
                may_count_kernel(),
                "counting in the kernel is not permitted"
            );
            let in_kernel = || {
                let pages = Pages::new(1);
                // SAFETY: the kernel writes one `timespec` to the page.
                unsafe {
                    libc::syscall(
                        libc::SYS_clock_gettime,
                        libc::CLOCK_MONOTONIC,
                        pages.start(),
                    )
                };
            };
            in_kernel();
            let (_, counts) = measure(|| (0..10).for_each(|_| in_kernel()));
            assert_faults!(counts.get(FAULTS), 10);
            assert_faults!(counts.get("page-faults:u"), 0);
        });
}

#[test]
fn a_clock_shows_no_split_that_the_kernel_does_not_make() {
    let events = "task-clock:u,task-clock:k,{page-faults,cpu-clock}:u";
    let child = child().env("PERFSCOPE_EVENTS", events);
    child.env("PERFSCOPE_METRICS", "fault_rate:u").check(|_| {
        require!(has_perf_event(), "perf_event_open is refused");
        let (_, counts) = measure(|| touch_pages(25));
        for key in ["task-clock:u", "task-clock:k"] {
            assert_eq!(counts.get(key), None);
            assert!(counts.unavailable(key).unwrap().contains("kernel ignores"));
        }
        assert!(counts.get("cpu-clock").unwrap() > 0);
        assert!(totals().warnings()[0].starts_with("cpu-clock counts user and kernel time alike"));
        let metric = totals().metrics().next().unwrap().to_owned();
        assert!(counts.metric(&metric).unwrap() > 0.0);
    });
}

#[test]
fn an_alias_finds_its_event() {
    child()
        .env("PERFSCOPE_EVENTS", "page-faults,cs,cycles:k")
        .check(|_| {
            refuse_call(libc::SYS_perf_event_open, libc::EPERM);
            let region = scope!("work");
            let (_, counts) = measure(|| touch_pages(25));
            drop(region);
            assert_faults!(counts.get("faults"), 25);
            assert_eq!(counts.reading("context-switches"), counts.reading("cs"));
            assert_eq!(counts.unavailable("faults"), None);
            assert!(
                counts
                    .unavailable("cpu-cycles:k")
                    .unwrap()
                    .contains("EPERM")
            );
            assert_eq!(counts.get("faults:u"), None);

            let profile = totals();
            let work = row(&profile, &["work"]);
            assert!(work.count("faults").unwrap() >= 25);
            assert_eq!(work.self_count("faults"), work.self_count(FAULTS));
            assert_eq!(work.coverage("faults"), Some(1.0));
            assert!(
                profile
                    .unavailable("cpu-cycles:k")
                    .unwrap()
                    .contains("EPERM")
            );
        });
}

#[test]
fn the_profile_says_where_each_count_came_from() {
    for case in ["perf_event", "getrusage", "mixed"] {
        child().case(case).check(|case| {
            require!(has_perf_event(), "perf_event_open is refused");
            if case == "getrusage" {
                refuse_call(libc::SYS_perf_event_open, libc::EPERM);
            }
            drop(scope!("work"));
            if case == "mixed" {
                refuse_call(libc::SYS_perf_event_open, libc::EMFILE);
            }
            drop(perfscope::process_scope("all"));
            totals().save("run.json").unwrap();
            let saved: serde_json::Value =
                serde_json::from_slice(&std::fs::read("run.json").unwrap()).unwrap();
            let faults = &saved["events"][1];
            assert_eq!(
                (&faults["key"], &faults["source"]),
                (&FAULTS.into(), &case.into())
            );
        });
    }
}

#[test]
fn allocations_are_not_counted_without_the_allocator() {
    let events = "allocations,page-faults";
    child().env("PERFSCOPE_EVENTS", events).check(|_| {
        let (_, counts) = perfscope::measure(|| vec![1_u8; 100]);
        assert_eq!(counts.get("allocations"), None);
        let remedy = counts.unavailable("allocations").unwrap();
        assert!(remedy.contains("#[global_allocator]") && remedy.contains("Allocator::new("));
        let check = || perfscope::assert_budget(&[("allocations", u64::MAX)], || ());
        assert!(std::panic::catch_unwind(check).is_err());
    });
}
