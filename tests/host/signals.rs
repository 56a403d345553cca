//! Reports from a service that is stopped by a signal, or never stops.

use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use perfscope::{Config, Profile, scope};

use crate::support::*;

fn threads_and_handlers() -> Vec<String> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let lines = status
        .lines()
        .filter(|line| line.starts_with("Threads") || line.starts_with("SigCgt"));
    lines.map(str::to_owned).collect()
}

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
fn by_default_there_is_no_thread_and_no_handler() {
    child().env("PERFSCOPE_OUTPUT", "out.json").check(|_| {
        let before = threads_and_handlers();
        drop(scope!("work"));
        assert_eq!(threads_and_handlers(), before);
    });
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
    let child = child()
        .env("PERFSCOPE_SIGNALS", "on")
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

#[test]
fn a_signal_in_the_allocator_or_at_an_edge_still_gives_the_report_and_decides_the_status() {
    for case in ["allocator", "edge"] {
        let child = child()
            .env("PERFSCOPE_SIGNALS", "on")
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
fn the_programs_own_handler_stays_in_charge() {
    static STOPPING: AtomicBool = AtomicBool::new(false);
    extern "C" fn stop(_: i32) {
        STOPPING.store(true, SeqCst);
    }
    for when in ["before", "after"] {
        let ended = child()
            .env("PERFSCOPE_SIGNALS", "on")
            .env("PERFSCOPE_OUTPUT", "out.json")
            .case(when)
            .check(|when| {
                if when == "after" {
                    drop(scope!("start"));
                }
                // SAFETY: the handler touches only an atomic.
                unsafe { libc::signal(libc::SIGTERM, stop as extern "C" fn(i32) as usize) };
                drop(scope!("start"));
                send(libc::SIGTERM);
                wait_for(|| STOPPING.load(SeqCst));
                drop(scope!("shut down"));
            });
        assert_eq!(row(&ended.profile("out.json"), &["shut down"]).calls(), 1);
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
