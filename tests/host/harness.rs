//! The means by which the other tests run can fail when they should.

use std::cell::Cell;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::support::*;

#[test]
fn a_child_that_runs_no_test_fails() {
    let misnamed = std::thread::Builder::new().name("no_such_test".into());
    let run = || drop(child().check(|_| ()));
    let panic = misnamed.spawn(run).unwrap().join().unwrap_err();
    let message = panic.downcast_ref::<String>().unwrap();
    assert!(message.contains("did not reach this body"), "{message}");
}

#[test]
fn a_child_that_runs_another_body_fails() {
    child().check(|_| eprintln!("first"));
    assert!(catch_unwind(|| child().check(|_| eprintln!("second"))).is_err());
}

/// A kernel that takes pages away all the time.
fn busy() -> u64 {
    static PAGES: AtomicU64 = AtomicU64::new(0);
    PAGES.fetch_add(1, Relaxed)
}

/// A kernel that takes none.
fn idle() -> u64 {
    0
}

/// A file that gains a byte with each run of [`fail`].
const RUNS: &str = "PERFSCOPE_TEST_RUNS";

fn fail(case: &str) {
    let path = std::env::var_os(RUNS).unwrap();
    let mut runs = std::fs::File::options().append(true).open(path).unwrap();
    runs.write_all(b".").unwrap();
    let faults = 11;
    match case {
        "wrong count" => assert_faults!(faults, 10),
        "out of range" => assert_faults!(faults, near(9, 1)),
        "wrong at first" => assert_faults!(runs.metadata().unwrap().len(), 2),
        "plain assertion" => assert_eq!(faults, 10, "page faults"),
        "not counted" => assert_faults!(None, 10),
        "wrong calls too" => {
            drop(perfscope::scope!("once"));
            assert_calls_and_faults(&totals(), &["once"], (2, 1000));
        }
        _ => std::process::exit(1),
    }
}

/// Whether the check passed in the end, and how often the child ran.
fn outcome(case: &str, paging: fn() -> u64) -> (bool, u64) {
    // The child comes this way too and exits without dropping it, so the file has no name.
    let runs = tempfile::tempfile().unwrap();
    let path = format!("/proc/{}/fd/{}", std::process::id(), runs.as_raw_fd());
    let child = child().case(case).env(RUNS, &path).paging(paging);
    let result = match std::env::var_os(RUNS) {
        // In the child, the body's panic must reach the test harness.
        Some(_) => Ok(child.check(fail)),
        None => catch_unwind(|| child.check(fail)),
    };
    (result.is_ok(), runs.metadata().unwrap().len())
}

#[test]
fn a_wrong_fault_count_is_repeated_at_most_twice() {
    assert_eq!(outcome("wrong count", busy), (false, 3));
    assert_eq!(outcome("out of range", busy), (false, 3));
    assert_eq!(outcome("wrong at first", busy), (true, 2));
}

#[test]
fn a_wrong_fault_count_stands_if_no_page_was_taken() {
    assert_eq!(outcome("wrong at first", idle), (false, 1));
}

#[test]
fn any_other_failure_stands_though_it_names_faults() {
    for case in ["plain assertion", "not counted", "wrong calls too", "exit"] {
        assert_eq!(outcome(case, busy), (false, 1), "{case}");
    }
}

#[test]
fn a_test_in_this_process_is_repeated_by_the_same_rule() {
    thread_local!(static FAULTS_SEEN: Cell<u64> = const { Cell::new(0) });
    /// Gives 1 in the first run, 2 in the second, and so on.
    fn faults() -> u64 {
        FAULTS_SEEN.set(FAULTS_SEEN.get() + 1);
        FAULTS_SEEN.get()
    }
    let outcome = |paging, test| (passes_undisturbed(paging, test), FAULTS_SEEN.take());
    let [second_run, fourth_run, plain]: [fn(); 3] = [
        || assert_faults!(faults(), 2),
        || assert_faults!(faults(), 4),
        || assert_eq!(faults(), 2, "page faults"),
    ];
    assert_eq!(outcome(busy as fn() -> u64, second_run), (true, 2));
    assert_eq!(outcome(busy, fourth_run), (false, 3));
    assert_eq!(outcome(busy, plain), (false, 1));
    assert_eq!(outcome(idle, second_run), (false, 1));
}
