//! Forks, inside open regions and beside busy threads.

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
                assert_near(rows.map(|row| row.count(FAULTS).unwrap()).sum(), 5000, 50);

                let _after = scope!("after");
                touch_pages(2000);
            });
        let profile = ended
            .profile("out.json")
            .aggregate(perfscope::Aggregate::Global)
            .unwrap();
        assert_eq!(profile.rows().len(), 3, "{profile}");
        assert_eq!(
            calls_and_faults(&profile, &["open-at-fork", "after"]),
            (1, 2000)
        );
        assert_eq!(ended.files().len(), 4);
        assert!(!ended.stderr.contains("in-child"), "{}", ended.stderr);
    }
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
