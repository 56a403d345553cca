//! Forks, inside open regions and beside busy threads.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use perfscope::{Profile, scope};

use crate::support::*;

/// Runs `body` in a forked child, which then exits normally, and returns its id.
fn forked(body: impl FnOnce()) -> i32 {
    // SAFETY: glibc's allocator works in a forked child, and the rest is what is being tested.
    unsafe {
        let pid = libc::fork();
        if pid == 0 {
            let passed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).is_ok();
            libc::exit(i32::from(!passed));
        }
        let mut status = -1;
        libc::waitpid(pid, &mut status, 0);
        assert_eq!(status, 0);
        pid
    }
}

#[test]
fn a_child_neither_crashes_nor_touches_its_parents_figures() {
    for mode in ["global", "cpu"] {
        let child = child().env("PERFSCOPE_AGGREGATE", mode);
        let ended = child
            .env("PERFSCOPE_OUTPUT", "stderr,out.json,each.%p.json")
            .check(|_| {
                let mut guards = Some((scope!("open-at-fork"), perfscope::process_scope("all")));
                let parent = perfscope::context();
                let pid = forked(|| {
                    assert_eq!((open_events(), perfscope::snapshot().rows().len()), (0, 0));
                    let in_child = scope!("in-child");
                    drop(guards.take());
                    touch_pages(5000);
                    drop(in_child);
                    drop((
                        parent.enter(),
                        perfscope::measure(|| forked(|| drop(scope!("in-grandchild")))),
                    ));
                });
                assert!(!std::fs::exists("out.json").unwrap());
                let theirs = Profile::load(format!("each.{pid}.json")).unwrap();
                let rows = theirs.rows().filter(|row| row.path() == ["in-child"]);
                // Its first writes copy the pages that it shared.
                assert_faults!(
                    rows.map(|row| row.count(FAULTS).unwrap()).sum::<u64>(),
                    near(5000, 50)
                );

                let _after = scope!("after");
                touch_pages(2000);
            });
        let profile = ended
            .profile("out.json")
            .aggregate(perfscope::Aggregate::Global)
            .unwrap();
        assert_eq!(profile.rows().len(), 3, "{profile}");
        assert_calls_and_faults(&profile, &["open-at-fork", "after"], (1, 2000));
        assert_eq!(ended.files().len(), 6);
        // The grandchild ends first.
        assert!(
            ended
                .profile("out-2.json")
                .row(&["in-grandchild"])
                .is_some()
        );
        assert!(ended.profile("out-3.json").row(&["in-child"]).is_some());
        let introductions = ended.stderr.matches("the forked process").count();
        assert!(
            introductions == 2 && ended.stderr.contains("in-child"),
            "{}",
            ended.stderr
        );
    }
}

#[test]
fn a_child_from_before_the_first_region_reports_as_the_program_itself() {
    let ended = child().env("PERFSCOPE_OUTPUT", "out.json").check(|_| {
        forked(|| drop(scope!("daemon")));
    });
    assert_eq!(row(&ended.profile("out.json"), &["daemon"]).calls(), 1);
}

#[test]
fn recursion_folds_under_a_context_from_before_the_fork() {
    child().check(|_| {
        let _guard = scope!("a");
        let parent = perfscope::context();
        forked(|| {
            drop((parent.enter(), scope!("a")));
            assert!(totals().rows().all(|row| row.path() == ["a"]));
        });
    });
}

#[test]
fn a_fork_beside_threads_that_hold_the_librarys_locks_does_not_hang() {
    child().check_everywhere(|_| {
        let chores: [fn(); 4] = [
            || drop(perfscope::snapshot()),
            perfscope::reset,
            || std::thread::spawn(|| drop(scope!("short"))).join().unwrap(),
            || drop(perfscope::process_scope("all")),
        ];
        for chore in chores {
            std::thread::spawn(move || {
                loop {
                    chore();
                    std::thread::yield_now();
                }
            });
        }
        for _ in 0..25 {
            forked(|| {
                drop(perfscope::scope_named("in-child"));
                assert_eq!(row(&totals(), &["in-child"]).calls(), 1);
            });
        }
    });
}

#[test]
fn no_child_keeps_a_descriptor_of_a_thread_that_was_starting_or_ending() {
    child().check(|_| {
        drop(scope!("start"));
        for _ in 0..3 {
            std::thread::spawn(|| {
                loop {
                    std::thread::spawn(|| drop(scope!("short"))).join().unwrap();
                }
            });
        }
        for _ in 0..200 {
            forked(|| assert_eq!(open_events(), 0));
        }
    });
}

#[test]
fn a_child_that_a_signal_handler_forks_finishes_the_interrupted_edge() {
    static IS_CHILD: AtomicBool = AtomicBool::new(false);
    static FORKS: AtomicU32 = AtomicU32::new(0);
    static FAILURES: AtomicU32 = AtomicU32::new(0);
    extern "C" fn fork(_: i32) {
        let mut status = -1;
        // SAFETY: the interrupted loop is not in the allocator, since its region is not new.
        match unsafe { libc::fork() } {
            0 => return IS_CHILD.store(true, SeqCst),
            // SAFETY: the pointer is valid for the call.
            pid => unsafe { libc::waitpid(pid, &mut status, 0) },
        };
        FAILURES.fetch_add(u32::from(status != 0), SeqCst);
        FORKS.fetch_add(1, SeqCst);
    }
    child().check(|_| {
        pin_to(allowed_cpus()[0]);
        let regions = || (0..100).for_each(|_| drop(scope!("edge")));
        regions();
        // SAFETY: the handler is a plain function.
        let this = unsafe {
            libc::signal(libc::SIGUSR1, fork as extern "C" fn(i32) as usize);
            libc::pthread_self()
        };
        std::thread::spawn(move || {
            for forks in 0..40 {
                std::thread::sleep(std::time::Duration::from_micros(300));
                // SAFETY: that thread runs until the process ends.
                unsafe { libc::pthread_kill(this, libc::SIGUSR1) };
                while FORKS.load(SeqCst) == forks {
                    std::thread::sleep(std::time::Duration::from_micros(300));
                }
            }
        });
        while FORKS.load(SeqCst) < 40 {
            regions();
            if IS_CHILD.load(SeqCst) {
                // SAFETY: the process just ends.
                unsafe { libc::_exit(0) };
            }
        }
        assert_eq!(FAILURES.load(SeqCst), 0);
    });
}

#[test]
fn the_process_cpu_time_has_nothing_from_before_an_exec_or_a_fork() {
    const MS: u64 = 1_000_000;
    // It becomes the program once it has used 30 clock ticks, which are 300 ms.
    const LAUNCHER: &str = r#"until read -r stat </proc/$$/stat; ticks() { t=$((${14} + ${15})); }
        ticks $stat; [ $t -ge 30 ]; do :; done; exec "$@""#;
    fn assert_only_own_time_is_outside() {
        spin(std::time::Duration::from_millis(50));
        drop(scope!("region"));
        perfscope::snapshot().save("cpu.json").unwrap();
        let saved: serde_json::Value =
            serde_json::from_slice(&std::fs::read("cpu.json").unwrap()).unwrap();
        let outside_ns: u64 = saved["process_cpu"]["outside_ns"].as_u64().unwrap();
        assert!((50 * MS..290 * MS).contains(&outside_ns), "{outside_ns}");
    }
    let child = child().cold().env("PERFSCOPE_EVENTS", "task-clock");
    child.under(&["sh", "-c", LAUNCHER, "sh"]).check(|_| {
        assert_only_own_time_is_outside();
        spin(std::time::Duration::from_millis(300));
        forked(assert_only_own_time_is_outside);
    });
}
