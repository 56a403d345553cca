//! The means by which the other tests run can fail when they should.

use std::panic::catch_unwind;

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

#[test]
fn only_a_wrong_number_of_faults_may_be_repeated() {
    for (case, may_be_repeated) in [
        ("more faults", true),
        ("far more faults", true),
        ("more calls", false),
        ("not counted", false),
        ("something else", false),
        ("crash", false),
    ] {
        let ended = child().case(case).run(|case| {
            let calls_and_faults = |calls: u64, faults: u64| (calls, faults);
            let (faults, no_faults, threads) = (900, None, 2);
            if case == "more faults" {
                assert_eq!(calls_and_faults(1, 11), (1, 10));
            } else if case == "far more faults" {
                assert_near(faults, 10, 1);
            } else if case == "more calls" {
                assert_eq!(calls_and_faults(2, 10), (1, 10));
            } else if case == "not counted" {
                assert_eq!(no_faults, Some(10));
            } else if case == "something else" {
                assert_eq!(threads, 1);
            }
            std::process::exit(1);
        });
        assert_eq!(
            is_about_a_fault_count(&ended.stderr),
            may_be_repeated,
            "{case}: {}",
            ended.stderr
        );
    }
}
