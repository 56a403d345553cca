//! The warnings of limits and of failures that have no test beside their subject. Each must appear
//! just past its cause, and not before.

use std::thread;
use std::time::Duration;

use perfscope::{process_scope, scope, scope_named};

use crate::require;
use crate::support::*;

#[track_caller]
fn assert_warns_only_after(words: &str, cause: impl FnOnce()) {
    let warnings = || totals().warnings().join("\n");
    assert!(!warnings().contains(words), "{}", warnings());
    cause();
    assert!(warnings().contains(words), "{}", warnings());
}

fn sleep_in_a_region() {
    let _guard = scope!("sleeps");
    thread::sleep(Duration::from_millis(1));
}

#[test]
fn an_uneventful_run_has_no_warning() {
    require!(has_perf_event(), "perf_event_open is refused");
    let child = child().env(
        "PERFSCOPE_EVENTS",
        "task-clock,page-faults,context-switches",
    );
    child.env("PERFSCOPE_SLOWEST", "3").check_everywhere(|_| {
        let all = process_scope("all");
        sleep_in_a_region();
        thread::spawn(sleep_in_a_region).join().unwrap();
        perfscope::reset();
        (0..100_000).for_each(|_| drop(scope!("busy")));
        drop(all);
        assert_eq!(totals().warnings(), [""; 0]);
    });
}

#[test]
fn more_ended_threads_than_have_rows() {
    child().env("PERFSCOPE_AGGREGATE", "thread").check(|_| {
        let run_thread = || thread::spawn(|| drop(scope!("work"))).join().unwrap();
        (0..4096).for_each(|_| run_thread());
        assert_warns_only_after("share the group `ended-0`", run_thread);
    });
}

#[test]
fn calls_too_deep_to_be_among_the_slowest() {
    let child = child().env("PERFSCOPE_SLOWEST", "1");
    child.env("PERFSCOPE_BUDGET", "off").check(|_| {
        let mut guards = Vec::new();
        let mut go_deeper = |levels: usize| {
            // Direct recursion has no call time of its own.
            guards.extend((0..levels).map(|level| scope_named(["even", "odd"][level % 2])));
        };
        go_deeper(1024);
        assert_warns_only_after("nested over 1024 deep", || go_deeper(1));
        while guards.pop().is_some() {}
    });
}

#[test]
fn more_slowest_calls_than_are_kept() {
    let child = child().env("PERFSCOPE_SLOWEST", "100");
    child.env("PERFSCOPE_BUDGET", "off").check(|_| {
        let fill = |row: u32| (0..100).for_each(|_| drop(scope_named(&row.to_string())));
        (0..1000).for_each(fill);
        assert_warns_only_after("some rows lack slowest calls", || fill(1000));
    });
}

#[test]
fn a_name_that_is_too_long() {
    child().check(|_| {
        let enter = |bytes: usize| drop(scope_named(&"x".repeat(bytes)));
        enter(1024);
        assert_warns_only_after("region names were cut", || enter(1025));
    });
}

#[test]
fn counters_that_the_program_disables() {
    require!(has_perf_event(), "perf_event_open is refused");
    child().check(|_| {
        let _guard = scope!("work");
        assert_warns_only_after(
            "in work, events are not counted: the program disabled",
            || {
                // SAFETY: the call takes only integers.
                unsafe { libc::prctl(libc::PR_TASK_PERF_EVENTS_DISABLE) };
                let _guard = scope!("work");
                spin(Duration::from_millis(20));
            },
        );
    });
}

#[test]
fn a_sandbox_that_takes_getrusage_away() {
    child().ordinary_user().check(|_| {
        require!(
            !may_count_kernel(),
            "it needs perf_event_paranoid at 2 or more"
        );
        sleep_in_a_region();
        assert_warns_only_after(
            "getrusage() or the thread's CPU clock began to fail",
            || {
                refuse_call(libc::SYS_getrusage, libc::EPERM);
                sleep_in_a_region();
            },
        );
        assert_eq!(row(&totals(), &["sleeps"]).count(FAULTS), None);
    });
}

#[test]
fn a_process_scope_with_too_few_descriptors() {
    require!(has_perf_event(), "perf_event_open is refused");
    for words in [
        "could not tell the CPUs apart",
        "counted only what getrusage() gives",
    ] {
        let child = child().env("PERFSCOPE_AGGREGATE", "cpu");
        child.case(words).check(|words| {
            limit_descriptors(4096);
            drop(process_scope("ample"));
            assert_warns_only_after(&format!("process_scope {words}"), || {
                let files =
                    Vec::from_iter(std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()));
                drop((process_scope("scarce"), files));
            });
        });
    }
}
