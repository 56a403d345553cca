//! Signal handlers that exit or fork in the middle of the library's slow paths.
//!
//! The signal is raised just before one of the library's allocations, and so at a known point, with
//! the library's locks held and the allocator's free.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use perfscope::{process_scope, scope, scope_named};

use crate::support::*;

thread_local! {
    /// How many more allocations this thread makes before it gets the signal.
    static COUNTDOWN: Cell<Option<u32>> = const { Cell::new(None) };
}

pub fn before_allocation() {
    let left = COUNTDOWN.get();
    COUNTDOWN.set(left.and_then(|left| left.checked_sub(1)));
    if left == Some(0) {
        // SAFETY: whoever set the countdown has installed a handler.
        unsafe { libc::raise(libc::SIGUSR1) };
    }
}

const CHORES: [&str; 8] = [
    "a new path",
    "opening a process scope",
    "closing a process scope",
    "a snapshot",
    "a reset",
    "a measurement",
    "a thread's start",
    "a thread's end",
];

/// Does the chore that `case` names, and has `handler` run before the allocation that it numbers.
/// `afterwards` runs on the same thread, unless the chore is that thread's end.
fn interrupt(case: &str, handler: extern "C" fn(i32), afterwards: fn()) {
    let (chore, allocation) = case.split_once('=').unwrap();
    let allocation: u32 = allocation.parse().unwrap();
    let arm = move || COUNTDOWN.set(Some(allocation));
    let during = move |work: &mut dyn FnMut()| {
        arm();
        work();
        COUNTDOWN.set(None);
        afterwards();
    };
    // SAFETY: the handler is a plain function, and the alarm turns a hang into a failure.
    unsafe {
        libc::alarm(25);
        libc::signal(libc::SIGUSR1, handler as usize);
    }
    let _regions = (scope!("thread"), process_scope("process"));
    match chore {
        "a new path" => during(&mut || drop(scope_named("new"))),
        "opening a process scope" => during(&mut || std::mem::forget(process_scope("new"))),
        "closing a process scope" => {
            let mut guard = Some(process_scope("new"));
            during(&mut || drop(guard.take()));
        }
        "a snapshot" => during(&mut || drop(perfscope::snapshot())),
        "a reset" => during(&mut perfscope::reset),
        "a measurement" => during(&mut || drop(perfscope::measure(|| ()))),
        "a thread's start" => std::thread::spawn(move || during(&mut || drop(scope!("new"))))
            .join()
            .unwrap(),
        _ => std::thread::spawn(move || (drop(scope!("new")), arm()).1)
            .join()
            .unwrap(),
    }
}

/// Runs `body` for each of a chore's first allocations, and then for ever fewer. `check` says
/// whether the signal came, and so whether the chore has any more.
fn at_many_points(chores: &[&str], body: fn(&str), mut check: impl FnMut(&str, Ended) -> bool) {
    for chore in chores {
        let points = std::iter::successors(Some(0), |point| Some(point + 1 + point / 3));
        let cases = points.map(|point| format!("{chore}={point}"));
        let child = || child().env("PERFSCOPE_OUTPUT", "out.json");
        let interrupted = cases.take_while(|case| check(case, child().case(case).run(body)));
        assert!(interrupted.count() > 0, "{chore} allocates nothing");
    }
}

#[test]
fn after_an_exit_from_inside_the_library_the_report_has_each_row_or_says_why_not() {
    extern "C" fn leave(_: i32) {
        // SAFETY: it is what many C programs do, and what is being tested.
        unsafe { libc::exit(3) };
    }
    let body: fn(&str) = |case| interrupt(case, leave, || ());
    let mut missing = [0, 0];
    at_many_points(&CHORES, body, |case, ended| {
        let context = format!("{case}: {}: {}", ended.status, ended.stderr);
        assert!(matches!(ended.status.code(), Some(0 | 3)), "{context}");
        assert_eq!(ended.files().len(), 1, "{context}");
        let profile = ended.profile("out.json");
        let kinds = [
            ("thread", "the threads' rows are missing"),
            ("process", "process and system scopes are missing"),
        ];
        for ((name, excuse), missing) in kinds.into_iter().zip(&mut missing) {
            let is_excused = profile.warnings().concat().contains(excuse);
            assert_eq!(
                profile.row(&[name]).is_none(),
                is_excused,
                "{context}{profile}"
            );
            *missing += u32::from(is_excused);
        }
        !ended.status.success()
    });
    assert!(!missing.contains(&0), "no signal met a lock: {missing:?}");
}

#[test]
fn after_a_fork_from_inside_the_library_both_processes_count_their_own_work() {
    static IS_CHILD: AtomicBool = AtomicBool::new(false);
    extern "C" fn fork(_: i32) {
        let mut status = -1;
        // SAFETY: the allocator's lock is free, and the pointer is valid for the call.
        unsafe {
            match libc::fork() {
                0 => {
                    libc::alarm(20);
                    return IS_CHILD.store(true, SeqCst);
                }
                pid => libc::waitpid(pid, &mut status, 0),
            }
        };
        std::fs::write("status", status.to_string()).unwrap();
    }
    fn count_known_work() {
        // The first time, writes to memory that the two processes share are faults too.
        for name in ["first", "second"] {
            let _guard = scope_named(name);
            touch_pages(100);
        }
        let profile = totals();
        let second = profile.rows().find(|row| row.name() == "second").unwrap();
        assert_eq!(second.calls(), 1);
        assert_faults!(second.count(FAULTS), 100);
        assert_eq!(profile.row(&["thread"]).is_none(), IS_CHILD.load(SeqCst));
        if IS_CHILD.load(SeqCst) {
            // SAFETY: the process just ends.
            unsafe { libc::_exit(0) };
        }
    }
    let body: fn(&str) = |case| interrupt(case, fork, count_known_work);
    at_many_points(&CHORES, body, |case, ended| {
        assert!(ended.status.success(), "{case}: {}", ended.stderr);
        let status = std::fs::read_to_string(ended.directory.path().join("status")).ok();
        let has_passed = status.as_ref().is_none_or(|status| status == "0");
        assert!(has_passed, "{case}: {status:?}: {}", ended.stderr);
        status.is_some()
    });
}

#[test]
fn a_child_can_count_though_its_fork_began_just_before_the_first_region() {
    static HAS_FORK_BEGUN: AtomicBool = AtomicBool::new(false);
    static IS_STARTING: AtomicBool = AtomicBool::new(false);
    fn wait_for(flag: &AtomicBool) {
        while !flag.load(SeqCst) {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }
    extern "C" fn before_fork() {
        HAS_FORK_BEGUN.store(true, SeqCst);
        wait_for(&IS_STARTING);
    }
    extern "C" fn stop_for_good(_: i32) {
        IS_STARTING.store(true, SeqCst);
        wait_for(&AtomicBool::new(false));
    }
    child().check(|_| {
        std::thread::spawn(|| {
            wait_for(&HAS_FORK_BEGUN);
            COUNTDOWN.set(Some(3));
            drop(scope!("first"));
        });
        let mut status = -1;
        // SAFETY: the handlers are plain functions, the alarms turn a hang into a failure, and the
        // other thread is stopped outside the allocator's lock.
        unsafe {
            libc::alarm(20);
            libc::signal(libc::SIGUSR1, stop_for_good as extern "C" fn(i32) as usize);
            libc::pthread_atfork(Some(before_fork), None, None);
            let pid = libc::fork();
            if pid == 0 {
                libc::alarm(10);
                drop(scope!("in-child"));
                libc::_exit(totals().row(&["in-child"]).is_none().into());
            }
            libc::waitpid(pid, &mut status, 0);
        }
        assert_eq!(status, 0);
    });
}
