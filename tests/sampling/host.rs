//! Sampling does no harm to the program, and says so where it cannot be done.

use std::sync::Barrier;
use std::time::Duration;

use perfscope::{Config, Profile, scope};

use crate::require_sampling;
use crate::stacks::*;
use crate::support::*;

fn work(faults: usize) {
    let _region = scope!("work");
    touch_pages(faults);
}

/// Runs `body` in a forked child, which must end with status 0, and returns its id.
fn forked(body: impl FnOnce()) -> i32 {
    // SAFETY: glibc's allocator works in a forked child, and the rest is what is being tested.
    unsafe {
        let pid: i32 = libc::fork();
        if pid == 0 {
            let passed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).is_ok();
            libc::exit(i32::from(!passed));
        }
        let mut status: i32 = -1;
        libc::waitpid(pid, &mut status, 0);
        assert_eq!(status, 0);
        pid
    }
}

fn set_limit(resource: u32, bytes: u64) {
    let limit = libc::rlimit {
        rlim_cur: bytes,
        rlim_max: bytes,
    };
    // SAFETY: the pointer is valid for the call.
    assert_eq!(unsafe { libc::setrlimit(resource as _, &limit) }, 0);
}

#[test]
fn a_forked_child_has_samples_of_its_own() {
    require_sampling!();
    let each: Child = sampling(FAULTS).env("PERFSCOPE_OUTPUT", "%p.json");
    each.check(|_| {
        work(100);
        let mut open = Some(scope!("open"));
        let pid: i32 = forked(|| {
            drop(open.take());
            let _region = scope!("in-child");
            touch_pages(1000);
        });
        drop(open);
        let theirs: Profile = Profile::load(format!("{pid}.json")).unwrap();
        let (_, faults) = calls_and_faults(&theirs, &["in-child"]);
        let (theirs, ours) = (Stacks::of(&theirs), Stacks::of(&totals()));
        assert_eq!(
            [theirs.weight(&["in-child"]), theirs.weight(&[])],
            [faults; 2]
        );
        assert_eq!(
            [ours.weight(&["work"]), ours.weight(&["in-child"])],
            [100, 0]
        );
    });
}

#[test]
fn the_collector_takes_no_signal_and_does_not_keep_the_process_alive() {
    require_sampling!();
    sampling("task-clock").check(|_| {
        forked(|| {
            work(1);
            // This waits for the collector to have started.
            drop(perfscope::process_scope("all"));
            let tasks = std::fs::read_dir("/proc/self/task").unwrap();
            let status =
                |task: std::fs::DirEntry| std::fs::read_to_string(task.path().join("status"));
            let collector: String = (tasks.flatten().flat_map(status))
                .find(|status| status.starts_with("Name:\tperfscope\n"))
                .unwrap();
            let (_, blocked) = collector.split_once("SigBlk:\t").unwrap();
            let blocked: u64 = u64::from_str_radix(&blocked[..16], 16).unwrap();
            for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGALRM, libc::SIGCHLD] {
                assert_eq!(blocked >> (signal - 1) & 1, 1);
            }
            // SAFETY: this ends the thread alone, and nothing refers to its stack.
            unsafe { libc::syscall(libc::SYS_exit, 0) };
        });
    });
}

#[test]
fn an_edge_with_samples_makes_no_call_but_to_read_the_counters() {
    require_sampling!();
    let ended: Ended = sampling("task-clock/period=100000/").run(|_| {
        let turn = || {
            let _region = scope!("work");
            run_instructions(20_000);
        };
        turn();
        let reading: [i64; 4] = [
            libc::SYS_read,
            libc::SYS_ioctl,
            libc::SYS_getrusage,
            libc::SYS_clock_gettime,
        ];
        allow_only(&reading);
        (0..20_000).for_each(|_| turn());
        // SAFETY: the process just ends.
        unsafe { libc::_exit(0) };
    });
    assert!(ended.status.success(), "{}", ended.stderr);
}

#[test]
fn sampling_goes_on_when_the_program_closes_every_descriptor() {
    require_sampling!();
    sampling(FAULTS).check(|_| {
        work(10);
        // SAFETY: the test holds no descriptor above the standard streams.
        let closed: i64 = unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
        crate::require!(closed == 0, "this kernel has no close_range");
        std::thread::sleep(Duration::from_millis(50));
        work(1000);
        assert_eq!(Stacks::of(&totals()).weight(&["work"]), 1010);
    });
}

#[test]
fn threads_give_their_rings_back() {
    require_sampling!();
    sampling(FAULTS).check(|_| {
        work(1);
        let held = || (open_events(), mapped_events());
        let before: (usize, usize) = held();
        (0..200).for_each(|_| std::thread::spawn(|| work(5)).join().unwrap());
        // The collector lets go of the last ring when it next wakes.
        for _ in (0..1000).take_while(|_| held() != before) {
            std::thread::sleep(Duration::from_millis(10));
        }
        assert_eq!(held(), before);
        let profile: Profile = totals();
        let (_, faults) = calls_and_faults(&profile, &["work"]);
        assert_eq!(Stacks::of(&profile).weight(&["work"]), faults);
    });
}

#[test]
fn a_hundred_threads_are_sampled_within_the_usual_lock_limit() {
    require_sampling!();
    sampling(FAULTS).ordinary_user().check(|_| {
        let limits: String = std::fs::read_to_string("/proc/self/limits").unwrap();
        let is_usual: bool = limits.contains("Max locked memory         8388608");
        crate::require!(is_usual, "`ulimit -l` is not 8192");
        let barrier = Barrier::new(100);
        std::thread::scope(|threads| {
            for _ in 0..100 {
                threads.spawn(|| (work(10), barrier.wait()));
            }
        });
        let profile: Profile = totals();
        let (_, faults) = calls_and_faults(&profile, &["work"]);
        assert_eq!(profile.warnings(), [""; 0]);
        assert_eq!(Stacks::of(&profile).weight(&["work"]), faults);
    });
}

#[test]
fn where_sampling_is_impossible_the_report_says_why_and_counting_goes_on() {
    require_sampling!();
    for (case, event, words) in [
        ("blocked", FAULTS, "--cap-add PERFMON"),
        ("no memory", FAULTS, "raise `ulimit -l`"),
        ("ordinary", "context-switches", "perf_event_paranoid=1"),
        ("no PMU", "instructions", "no hardware counters"),
    ] {
        let paranoid = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
        if (case == "no PMU" && has_pmu()) || (case == "ordinary" && paranoid.trim() != "2") {
            skip(&format!("the case `{case}` does not arise here"));
            continue;
        }
        let child: Child = sampling(event).env("PERFSCOPE_OUTPUT", "stderr");
        let ended: Ended = child.case(case).ordinary_user().check(|case| {
            match case {
                "blocked" => refuse_call(libc::SYS_perf_event_open, libc::EPERM),
                "no memory" => refuse_shared_mappings(),
                _ => {}
            }
            work(100);
            assert_calls_and_faults(&totals(), &["work"], (1, 100));
        });
        let prose: String = ended.prose();
        let (_, cause) = prose
            .split_once(&format!("{event} was not sampled"))
            .unwrap();
        assert!(cause.contains(words), "{prose}");
        assert!(!prose.contains("top functions"), "{prose}");
    }
}

#[test]
fn a_mistake_in_the_setting_is_named() {
    child().check(|_| {
        for (setting, words) in [
            ("task-clok", "did you mean `task-clock`"),
            ("task-clock,page-faults", "give one event"),
            ("allocations", "can be counted, but not sampled"),
            ("page-faults/period=0/", "above 0"),
            ("task-clock/period=5/", "nanoseconds"),
        ] {
            let error: String = Config::new()
                .sample(setting)
                .install()
                .unwrap_err()
                .to_string();
            assert!(
                error.starts_with("sample: ") && error.contains(words),
                "{error}"
            );
        }
    });
}

#[test]
fn the_report_at_exit_has_the_samples_when_it_is_first_tried_in_a_copy() {
    require_sampling!();
    let to_stderr: Child = sampling(FAULTS).env("PERFSCOPE_OUTPUT", "stderr");
    let ended: Ended = to_stderr.check(|_| {
        work(1234);
        let size: u64 = thread_figure("status", "VmSize:") << 10;
        set_limit(libc::RLIMIT_AS as _, size + (512 << 20));
    });
    let prose: String = ended.prose();
    let (_, samples) = prose.split_once("its top functions").expect(&prose);
    assert!(samples.contains(" work 1234 "), "{prose}");
    assert!(samples.contains("start the program with `perfscope run`"));
}
