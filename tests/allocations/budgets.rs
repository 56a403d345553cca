//! `assert_budget`, as users' tests call it: in parallel, with no set-up and no child process.

use std::panic::{UnwindSafe, catch_unwind};

use perfscope::{assert_budget, scope};

use crate::counts::allocate;
use crate::support::*;

fn failure(limits: &[(&str, u64)], work: impl FnOnce() + UnwindSafe) -> String {
    let panic = catch_unwind(|| assert_budget(limits, work)).unwrap_err();
    *panic.downcast().unwrap()
}

#[test]
fn a_budget_that_is_met_gives_the_value_whatever_other_threads_do() {
    let check = |blocks: u64| {
        for _ in 0..200 {
            let limits = [("allocations", blocks), ("freed-bytes", 100 * blocks)];
            assert_eq!(assert_budget(&limits, || (allocate(blocks), 7).1), 7);
        }
    };
    std::thread::scope(|threads| _ = [0, 1, 50].map(|blocks| threads.spawn(move || check(blocks))));
}

#[test]
fn one_over_the_limit_fails_with_all_the_counts() {
    assert_eq!(
        failure(&[("allocations", 2), (" Allocated-Bytes", 300)], || {
            allocate(3)
        }),
        "the budget is not met:\n  allocations: 3, over the limit of 2\n  Allocated-Bytes: 300 bytes, within the limit of 300"
    );
}

#[test]
fn the_kernels_events_have_budgets_too() {
    assert_budget(&[("faults", 1100)], || touch_pages(1000));
    assert!(failure(&[("faults", 999)], || touch_pages(1000)).contains("over the limit of 999"));
    let work = || spin(std::time::Duration::from_millis(5));
    assert!(failure(&[("task-clock", 4_000_000)], work).contains(" ns, over"));
}

#[test]
fn faults_in_the_kernel_fail_a_budget_for_everyone() {
    child().check_everywhere(|_| {
        for (work, pages) in [(read_into_pages as fn(usize), 2048), (populate_pages, 15)] {
            work(1);
            let message = failure(&[("page-faults", 10)], || work(pages));
            assert_faults!(
                number_after(&message.replace(',', ""), "faults:"),
                pages as u64
            );
            assert!(message.ends_with("over the limit of 10"), "{message}");
        }
        if has_perf_event() {
            assert_budget(&[("page-faults:u", 10)], || read_into_pages(2048));
        }
    });
}

#[test]
fn a_count_without_the_kernels_share_passes_only_if_that_was_asked_for() {
    child().ordinary_user().check(|_| {
        crate::require!(
            has_perf_event() && !may_count_kernel(),
            "it needs perf_event_paranoid at 2"
        );
        let message = failure(&[("alignment-faults", u64::MAX)], || unreachable!());
        assert!(message.contains("write `:u` after the event"), "{message}");
        assert_budget(&[("alignment-faults:u", 0)], || ());
    });
}

#[test]
fn what_cannot_be_counted_never_passes() {
    let mut cases = vec![
        ("alocations", "did you mean `allocations`?"),
        ("task-clock:u", "is not counted: the kernel ignores"),
        ("allocations:k", "takes no modifiers"),
        ("allocations,frees", "is not one event"),
        ("", "is not one event"),
        ("retained_bytes", "is a metric"),
    ];
    cases.extend((!has_pmu()).then_some(("instructions", "instructions is not counted")));
    for (event, cause) in cases {
        let message = failure(&[(event, u64::MAX)], || unreachable!());
        assert!(message.contains(cause), "{event}: {message}");
    }
    assert!(failure(&[], || ()).contains("no limits"));
}

#[test]
fn counters_that_stop_meanwhile_fail_it() {
    crate::require!(has_perf_event(), "perf_event_open is refused");
    child().check(|_| {
        let message = failure(&[("page-faults", u64::MAX)], || {
            refuse_call(libc::SYS_read, libc::EPERM)
        });
        assert!(
            message.contains("not counted: read() on the counters"),
            "{message}"
        );
    });
}

#[test]
fn marked_code_under_a_budget_costs_nothing_and_prints_no_report() {
    for switch in ["on", "off"] {
        let child = child()
            .env("PERFSCOPE", switch)
            .env("PERFSCOPE_EVENTS", "cs");
        let ended = child.env("PERFSCOPE_OUTPUT", "stderr").check(|_| {
            assert_budget(&[("allocations", 1), ("page-faults", 0)], || {
                let _guard = scope!("marked");
                allocate(1);
            });
        });
        assert_eq!(ended.stderr, "");
    }
}

#[test]
fn budgets_nest_and_leave_the_recording_as_it_was() {
    child().check(|_| {
        let (outer, dropped_inside) = (scope!("outer"), scope!("dropped inside"));
        assert_budget(&[("allocations", 3)], || {
            drop(dropped_inside);
            assert_budget(&[("frees", 2)], || (scope!("muted"), allocate(2)).1);
            drop(scope!("muted"));
            allocate(1);
        });
        drop(scope!("after"));
        drop(outer);
        failure(&[("frees", 0)], || std::panic::panic_any(String::new()));
        drop(scope!("after a panic"));

        let profile = totals();
        let names: Vec<_> = profile.rows().map(|row| (row.name(), row.open())).collect();
        assert_eq!(
            names,
            ["after a panic", "outer", "after", "dropped inside"].map(|it| (it, 0))
        );
        assert_eq!(row(&profile, &["outer"]).count("allocations"), Some(3));
    });
}
