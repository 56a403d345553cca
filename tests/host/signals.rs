//! Reports from a service that is stopped by a signal, or never stops.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use perfscope::{Config, Profile, scope};

use crate::support::*;

fn send(signal: i32) {
    // SAFETY: the call takes only integers.
    unsafe { libc::kill(libc::getpid(), signal) };
}

/// A test runner in the background may have been started with SIGINT ignored.
fn restore_default(signal: i32) {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

fn signal_this_thread_soon(signal: i32) -> libc::timer_t {
    // SAFETY: all zeros are valid for these structures, and the pointers are valid for the calls.
    unsafe {
        let (mut event, mut timer, mut when): (libc::sigevent, libc::timer_t, libc::itimerspec) =
            std::mem::zeroed();
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_signo = signal;
        event.sigev_notify_thread_id = libc::gettid();
        when.it_value.tv_nsec = 5_000_000;
        libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer);
        libc::timer_settime(timer, 0, &when, std::ptr::null_mut());
        timer
    }
}

/// Works until the signal is sure to have been taken.
fn wait_until_expired(timer: libc::timer_t, work: fn()) {
    // SAFETY: all zeros are valid for the structure, and the pointer is valid for the call.
    let is_armed = || unsafe {
        let mut left: libc::itimerspec = std::mem::zeroed();
        libc::timer_gettime(timer, &mut left);
        left.it_value.tv_nsec > 0
    };
    while is_armed() {
        work();
    }
    spin(Duration::from_millis(20));
}

fn wait_for(condition: impl Fn() -> bool) {
    while !condition() {
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn a_signal_gives_the_report_and_still_ends_the_process() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let child = child()
            .env("PERFSCOPE_SIGNALS", "on")
            .env("PERFSCOPE_OUTPUT", "out.json");
        let ended = child.case(&signal.to_string()).run(|signal| {
            restore_default(signal.parse().unwrap());
            let _serving = scope!("serve");
            drop(scope!("request"));
            send(signal.parse().unwrap());
            wait_for(|| false);
        });
        assert_eq!(ended.status.signal(), Some(signal), "{}", ended.stderr);
        let profile = ended.profile("out.json");
        assert_eq!(
            (
                row(&profile, &["serve"]).open(),
                row(&profile, &["serve", "request"]).calls()
            ),
            (1, 1)
        );
    }
}

#[test]
fn the_thread_that_takes_the_signal_runs_no_further() {
    for setting in ["on", ""] {
        let child = child()
            .env("PERFSCOPE_SIGNALS", setting)
            .env("PERFSCOPE_OUTPUT", "out.json");
        let ended = child.run(|_| {
            drop(scope!("request"));
            // SAFETY: the calls take only integers.
            unsafe {
                libc::raise(libc::SIGTERM);
                libc::_exit(3);
            }
        });
        assert_eq!(ended.status.signal(), Some(libc::SIGTERM));
        assert_eq!(row(&ended.profile("out.json"), &["request"]).calls(), 1);
    }
}

#[test]
fn a_signal_in_the_allocator_or_at_an_edge_still_gives_the_report_and_decides_the_status() {
    for (case, setting) in [
        ("allocator", "on"),
        ("edge", "on"),
        ("allocator", ""),
        ("edge", ""),
    ] {
        let child = child()
            .env("PERFSCOPE_SIGNALS", setting)
            .env("PERFSCOPE_OUTPUT", "out.json");
        let ended = child.case(case).run(|case| {
            drop(scope!("request"));
            let run_until_taken = |work: fn()| {
                let timer = signal_this_thread_soon(libc::SIGTERM);
                wait_until_expired(timer, work);
            };
            match case {
                "allocator" => crate::allocator::with_allocator_locked(|| run_until_taken(|| ())),
                _ => run_until_taken(|| (0..1000).for_each(|_| drop(scope!("request")))),
            }
            std::process::exit(3);
        });
        assert_eq!(ended.status.signal(), Some(libc::SIGTERM), "{case}");
        assert!(row(&ended.profile("out.json"), &["request"]).calls() >= 1);
    }
}

#[test]
fn an_interval_keeps_the_file_up_to_date() {
    let ended = child().env("PERFSCOPE_OUTPUT", "out.json").check(|_| {
        Config::new()
            .interval(Duration::from_millis(100))
            .install()
            .unwrap();
        for calls in 1..=2 {
            drop(scope!("request"));
            wait_for(|| {
                Profile::load("out.json")
                    .is_ok_and(|saved| saved.rows().any(|row| row.calls() == calls))
            });
        }
        drop(scope!("request"));
    });
    assert_eq!(
        (
            row(&ended.profile("out.json"), &["request"]).calls(),
            ended.files().len()
        ),
        (3, 1)
    );
}

#[test]
fn the_reporting_threads_work_is_no_part_of_the_programs() {
    for case in ["allowed", "refused"] {
        let child = child().case(case).env("PERFSCOPE_INTERVAL", "100ms");
        child.env("PERFSCOPE_OUTPUT", "out.json").check(|case| {
            if case == "refused" {
                refuse_call(libc::SYS_perf_event_open, libc::EPERM);
            }
            (0..2000).for_each(|number| drop(perfscope::scope_named(&number.to_string())));
            let whole = perfscope::process_scope("idle");
            std::thread::sleep(Duration::from_secs(1));
            drop(whole);
            wait_for(|| std::fs::exists("out.json").unwrap());
            let cpu_ns = row(&totals(), &["idle"]).count("task-clock").unwrap();
            assert!(cpu_ns < 5_000_000, "{cpu_ns}");
        });
    }
}

#[test]
fn a_snapshot_covers_the_time_since_the_first_region_or_the_last_reset() {
    child().check(|_| {
        let (pause, now) = (Duration::from_millis(50), std::time::SystemTime::now);
        let launched = now();
        drop(scope!("work"));
        std::thread::sleep(pause);
        let first = perfscope::snapshot();
        assert!(first.started() >= Some(launched) && first.duration() >= Some(pause));
        assert!(!first.is_part());

        let second = perfscope::snapshot();
        let between = second.since(&first).unwrap();
        assert!(between.started() >= Some(launched + pause));
        let sum = first.duration().unwrap() + between.duration().unwrap();
        assert_eq!(second.duration(), Some(sum));

        let before_reset = now();
        perfscope::reset();
        let afresh = perfscope::snapshot();
        assert!(afresh.started() >= Some(launched + pause));
        assert!(afresh.duration() <= before_reset.elapsed().ok());
    });
}
