//! Sandboxes that kill for a call, or that answer it with nothing.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use libc::{SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_KILL_THREAD, SECCOMP_RET_TRAP};
use perfscope::{Config, measure, process_scope, scope, system_scope};

use crate::require;
use crate::support::*;

/// How often any handler that the program installed has run.
static DISTURBANCES: AtomicU32 = AtomicU32::new(0);

fn watch_for_disturbances() {
    extern "C" fn on_fork() {
        DISTURBANCES.fetch_add(1, Relaxed);
    }
    extern "C" fn on_signal(_: i32) {
        on_fork();
    }
    // SAFETY: the handlers only add to an atomic, and the limits are valid for the calls.
    unsafe {
        libc::pthread_atfork(Some(on_fork), Some(on_fork), Some(on_fork));
        for signal in [libc::SIGCHLD, libc::SIGSYS] {
            libc::signal(signal, on_signal as extern "C" fn(i32) as usize);
        }
        let mut core: libc::rlimit = std::mem::zeroed();
        libc::getrlimit(libc::RLIMIT_CORE, &mut core);
        core.rlim_cur = core.rlim_max;
        libc::setrlimit(libc::RLIMIT_CORE, &core);
    }
}

fn assert_undisturbed() {
    // SAFETY: the calls take integers, and pointers that are valid or null.
    unsafe {
        assert_eq!(
            libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG | libc::__WALL),
            -1
        );
        assert_eq!(libc::prctl(libc::PR_GET_DUMPABLE), 1);
        let mut blocked: libc::sigset_t = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut blocked);
        assert_eq!(libc::sigismember(&blocked, libc::SIGTERM), 0);
    }
    assert_eq!(DISTURBANCES.load(Relaxed), 0);
}

/// Uses everything that would open an event, and gives the reason why migrations are not counted.
fn count_on_the_fallback() -> String {
    let (_, counts) = measure(|| touch_pages(100));
    assert_faults!(counts.get(FAULTS), 100);
    drop((process_scope("process"), system_scope("system")));
    std::thread::spawn(|| drop(scope!("thread")))
        .join()
        .unwrap();
    counts.unavailable("cpu-migrations").unwrap().to_owned()
}

#[test]
fn a_filter_that_kills_leaves_the_program_on_the_fallback_and_undisturbed() {
    for action in [
        SECCOMP_RET_KILL_PROCESS,
        SECCOMP_RET_KILL_THREAD,
        SECCOMP_RET_TRAP,
    ] {
        for child in [child(), child().ordinary_user()] {
            let ended = child.case(&action.to_string()).check(|action| {
                watch_for_disturbances();
                filter_call(libc::SYS_perf_event_open, action.parse().unwrap());
                assert!(count_on_the_fallback().contains("SystemCallFilter=perf_event_open"));
                assert_undisturbed();
            });
            assert!(ended.files().is_empty(), "a core was dumped");
        }
    }
}

#[test]
fn a_filter_that_allows_the_call_changes_nothing() {
    child().check(|_| {
        require!(has_perf_event(), "perf_event_open is refused");
        watch_for_disturbances();
        filter_call(libc::SYS_reboot, SECCOMP_RET_KILL_PROCESS);
        let pages = Pages::new(100);
        let touch = || (0..100).for_each(|page| pages.touch(page));
        touch();
        // After a fork, each of these pages would fault again.
        assert_faults!(measure(touch).1.get(FAULTS), 0);
        assert!(open_events() > 0);
        assert_undisturbed();
    });
}

#[test]
fn where_the_call_cannot_be_tried_it_is_not_made() {
    child().check(|_| {
        filter_call(libc::SYS_perf_event_open, SECCOMP_RET_KILL_PROCESS);
        refuse_call(libc::SYS_clone, libc::EAGAIN);
        let (_, counts) = measure(|| touch_pages(100));
        assert_faults!(counts.get(FAULTS), 100);
        let reason = counts.unavailable("cpu-migrations").unwrap();
        assert!(reason.contains("PERFSCOPE_PERF_EVENT=on"), "{reason}");
    });
}

#[test]
fn with_a_setting_no_child_is_started() {
    let by_variable = |value| child().case(value).env("PERFSCOPE_PERF_EVENT", value);
    for child in [
        by_variable("off"),
        by_variable("on"),
        child().case("method"),
    ] {
        child.check(|case| {
            require!(
                case != "on" || has_perf_event(),
                "perf_event_open is refused"
            );
            if case == "method" {
                Config::new().perf_event(false).install().unwrap();
            }
            if case != "on" {
                filter_call(libc::SYS_perf_event_open, SECCOMP_RET_KILL_PROCESS);
            }
            filter_call(libc::SYS_clone, SECCOMP_RET_KILL_PROCESS);
            let (_, counts) = measure(|| touch_pages(100));
            drop((process_scope("process"), system_scope("system")));
            assert_faults!(counts.get(FAULTS), 100);
            assert_eq!(open_events() > 0, case == "on");
        });
    }
}

#[test]
fn a_figure_that_getrusage_leaves_empty_is_not_counted() {
    child().check(|_| {
        // As gVisor does. An errno of 0 makes a call seem to succeed.
        refuse_call(libc::SYS_perf_event_open, libc::ENODEV);
        refuse_call(libc::SYS_getrusage, 0);
        let (_, counts) = measure(|| touch_pages(100));
        for event in [FAULTS, "context-switches"] {
            assert_eq!(counts.get(event), None);
            assert!(counts.unavailable(event).unwrap().contains("gVisor"));
        }
        assert!(counts.get("task-clock").unwrap() > 0);
    });
}
