//! Process and system scopes.

use std::time::Duration;

use perfscope::{Scope, process_scope, scope, system_scope};

use crate::require;
use crate::support::*;

#[test]
fn a_warm_pool_is_counted_with_no_annotation() {
    child().check_everywhere(|_| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(4)
            .build()
            .unwrap();
        pool.broadcast(|_| touch_pages(10));
        let all = process_scope("solve");
        pool.broadcast(|_| touch_pages(2500));
        drop(all);
        let profile = totals();
        let (calls, faults) = calls_and_faults(&profile, &["solve"]);
        assert_eq!(
            (calls, row(&profile, &["solve"]).scope()),
            (1, Scope::Process)
        );
        assert_faults!(faults, near(10_000, 100));
        assert_eq!(
            profile
                .warnings()
                .iter()
                .find(|warning| warning.contains("process_scope")),
            None
        );
    });
}

#[test]
fn threads_that_start_or_end_inside_count_and_child_processes_do_not() {
    child().check_everywhere(|_| {
        let (go, wait) = std::sync::mpsc::channel();
        let early = std::thread::spawn(move || wait.recv().map(|()| touch_pages(4000)));
        let all = process_scope("solve");
        go.send(()).unwrap();
        early.join().unwrap().unwrap();
        std::thread::spawn(|| touch_pages(6000)).join().unwrap();
        // SAFETY: the child only maps and touches memory before it exits.
        unsafe {
            if libc::fork() == 0 {
                touch_pages(5000);
                libc::_exit(0);
            }
            libc::wait(std::ptr::null_mut());
        }
        drop(all);
        assert_faults!(calls_and_faults(&totals(), &["solve"]).1, near(10_000, 100));
    });
}

#[test]
fn a_process_scope_is_a_root_of_its_own_and_leaves_no_descriptor() {
    child().check_everywhere(|_| {
        let outer = scope!("outer");
        let descriptors = open_events();
        let mut all = process_scope("solve");
        all.items(5);
        let inner = scope!("inner");
        touch_pages(2000);
        drop(inner);
        assert_eq!(row(&totals(), &["solve"]).open(), 1);
        drop((all, outer));
        assert_eq!(open_events(), descriptors);

        let profile = totals();
        assert_calls_and_faults(&profile, &["outer", "inner"], (1, 2000));
        assert_eq!(
            (
                row(&profile, &["solve"]).open(),
                row(&profile, &["solve"]).items()
            ),
            (0, Some(5))
        );
    });
}

#[test]
fn a_process_scope_works_without_perf_event() {
    child().check(|_| {
        refuse_call(libc::SYS_perf_event_open, libc::EPERM);
        let all = process_scope("solve");
        std::thread::spawn(|| touch_pages(10_000)).join().unwrap();
        drop(all);
        assert_faults!(calls_and_faults(&totals(), &["solve"]).1, near(10_000, 100));
    });
}

fn may_count_a_cpu() -> bool {
    let mut builder = perf_event::Builder::new(perf_event::events::Software::DUMMY);
    builder.any_pid().one_cpu(allowed_cpus()[0]).build().is_ok()
}

#[test]
fn a_system_scope_counts_every_cpu_for_its_whole_time() {
    require!(may_count_a_cpu(), "counting whole CPUs is not permitted");
    child()
        .env("PERFSCOPE_EVENTS", "cpu-clock,page-faults")
        .env("PERFSCOPE_AGGREGATE", "cpu")
        .check(|_| {
            let machine = system_scope("box");
            touch_pages(1000);
            std::thread::sleep(Duration::from_millis(300));
            drop(machine);
            let profile = perfscope::snapshot();
            // SAFETY: the call has no preconditions.
            assert_eq!(profile.rows().len() as i64, unsafe {
                libc::sysconf(libc::_SC_NPROCESSORS_ONLN)
            });
            for row in profile.rows() {
                assert_eq!((row.scope(), row.calls()), (Scope::System, 1));
                assert_near(
                    row.count("cpu-clock").unwrap(),
                    row.wall_ns(),
                    row.wall_ns() / 5,
                );
            }
            assert!(calls_and_faults(&totals(), &["box"]).1 >= 1000);
        });
}

#[test]
fn without_the_privilege_a_system_scope_says_what_is_needed() {
    child().ordinary_user().check(|_| {
        require!(
            has_perf_event() && !may_count_a_cpu(),
            "it needs perf_event_paranoid at 1 or 2"
        );
        drop(system_scope("box"));
        let profile = totals();
        assert_eq!(
            (
                row(&profile, &["box"]).calls(),
                row(&profile, &["box"]).count(FAULTS)
            ),
            (1, None)
        );
        assert!(profile.to_string().contains("CAP_PERFMON"), "{profile}");
    });
}

#[test]
fn overlapping_scopes_count_once_and_have_no_call_time() {
    child().check(|_| {
        let (first, second) = (process_scope("solve"), process_scope("solve"));
        touch_pages(5000);
        drop((first, second));
        let profile = totals();
        assert_faults!(calls_and_faults(&profile, &["solve"]).1, near(5000, 50));
        assert_eq!(
            (
                row(&profile, &["solve"]).calls(),
                row(&profile, &["solve"]).call_time_ns(0.5)
            ),
            (2, None)
        );
    });
}
