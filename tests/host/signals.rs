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
