//! A program samples all of its threads by itself, in regions or not, and with perf_event refused too.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::mpsc;
use std::time::Duration;

use perfscope::{Profile, scope};

use crate::require_sampling;
use crate::stacks::*;
use crate::support::*;

#[inline(never)]
fn on_the_pool(milliseconds: u64) {
    let end: Duration = cpu_time() + Duration::from_millis(milliseconds);
    while cpu_time() < end {
        run_instructions(1_000_000);
    }
}

/// Whether samples are taken. If the kernel is too old for timers, it says so.
fn refuse_perf_event_if(is_refused: bool) -> bool {
    if is_refused {
        refuse_call(libc::SYS_perf_event_open, libc::EPERM);
    }
    drop(scope!("start"));
    let warnings: String = totals().warnings().concat();
    let is_sampled: bool = !warnings.contains("was not sampled");
    if !is_sampled {
        let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
        assert!(release.starts_with(['3', '4', '5']), "{warnings}");
        skip(&warnings);
    }
    is_sampled
}

#[test]
fn the_faults_of_threads_with_no_marks_are_sampled_whenever_they_started() {
    require_sampling!();
    sampling(FAULTS).ordinary_user().check(|_| {
        let (go, wait) = mpsc::channel::<()>();
        let earlier = std::thread::spawn(move || (wait.recv(), touch_pages(300)));
        let region = scope!("main");
        go.send(()).unwrap();
        std::thread::spawn(|| touch_pages(500)).join().unwrap();
        let _ = earlier.join().unwrap();
        drop(region);
        let stacks = Stacks::all(&totals());
        assert_eq!(stacks.weight(&[OUTSIDE, "::touch"]), 800, "{stacks:?}");
    });
}

#[test]
fn time_is_sampled_on_every_thread_with_its_callers() {
    require_sampling!();
    for case in ["allowed", "refused"] {
        let child: Child = child().env("PERFSCOPE_SAMPLE", "task-clock");
        child.case(case).ordinary_user().check(|case| {
            if !refuse_perf_event_if(case == "refused") {
                return;
            }
            let region = scope!("main");
            let pool = std::thread::spawn(|| on_the_pool(600));
            on_the_pool(200);
            pool.join().unwrap();
            drop(region);
            let stacks = Stacks::all(&totals());
            let [inside, outside] =
                ["main", OUTSIDE].map(|it| stacks.weight(&[it, "::on_the_pool"]) / 1_000_000);
            measured(&format!(
                "{case}: {inside} ms of 200 and {outside} of 600 were sampled"
            ));
            assert!(
                (120..280).contains(&inside) && (400..750).contains(&outside),
                "{stacks:?}"
            );
        });
    }
}

#[test]
fn timers_interrupt_no_call_and_give_way_to_the_programs_own_handler() {
    require_sampling!();
    sampling("task-clock").check(|_| {
        static CALLS: AtomicU32 = AtomicU32::new(0);
        extern "C" fn count(_: i32) {
            CALLS.fetch_add(1, SeqCst);
        }
        if !refuse_perf_event_if(true) {
            return;
        }
        // SAFETY: no entry is passed.
        let wait = || assert_eq!(unsafe { libc::poll(std::ptr::null_mut(), 0, 1) }, 0);
        let idle = std::thread::spawn(move || (0..300).for_each(|_| wait()));
        for _ in 0..200 {
            on_the_pool(2);
            wait();
        }
        idle.join().unwrap();
        assert!(Stacks::all(&totals()).weight(&[]) > 200_000_000);

        // SAFETY: the handler only counts.
        unsafe { libc::signal(libc::SIGURG, count as extern "C" fn(_) as usize) };
        assert!(totals().warnings().concat().contains("took over SIGURG"));
        let before: u32 = CALLS.load(SeqCst);
        on_the_pool(100);
        // SAFETY: the call takes no pointer.
        unsafe { libc::raise(libc::SIGURG) };
        assert_eq!(CALLS.load(SeqCst), before + 1);
    });
}

#[test]
fn a_handler_that_was_there_first_is_left_alone() {
    require_sampling!();
    sampling("task-clock").check(|_| {
        extern "C" fn never(_: i32) {
            std::process::abort();
        }
        let handler = never as extern "C" fn(_) as usize;
        refuse_call(libc::SYS_perf_event_open, libc::EPERM);
        // SAFETY: the handler may run at any time.
        unsafe { libc::signal(libc::SIGURG, handler) };
        let _region = scope!("work");
        on_the_pool(50);
        assert!(
            totals()
                .warnings()
                .concat()
                .contains("task-clock was not sampled")
        );
        // SAFETY: the default installs no code.
        let found: usize = unsafe { libc::signal(libc::SIGURG, libc::SIG_DFL) };
        assert_eq!(found, handler);
    });
}

#[test]
fn time_that_timers_cannot_see_is_owned_up_to() {
    require_sampling!();
    sampling("task-clock").check(|_| {
        if !refuse_perf_event_if(true) {
            return;
        }
        let blocking = std::thread::spawn(|| {
            // SAFETY: the set holds only integers, and the pointers are valid for the calls.
            unsafe {
                let mut all: libc::sigset_t = std::mem::zeroed();
                libc::sigfillset(&mut all);
                libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
            }
            on_the_pool(300);
        });
        blocking.join().unwrap();
        assert!(totals().warnings().concat().contains("the timers missed"));
    });
}

#[test]
fn a_window_samples_threads_that_are_stuck_or_busy_and_leaves_nothing_behind() {
    require_sampling!();
    for case in ["allowed", "refused"] {
        child()
            .env("PERFSCOPE_LISTEN", "on")
            .case(case)
            .check(|case| {
                static IS_OVER: AtomicBool = AtomicBool::new(false);
                if case == "refused" {
                    refuse_call(libc::SYS_perf_event_open, libc::EPERM);
                }
                let (entered, wait) = mpsc::channel::<()>();
                let work = |name: &'static str, turn: fn()| {
                    let entered = entered.clone();
                    std::thread::spawn(move || {
                        let _region = perfscope::scope_named(name);
                        turn();
                        entered.send(()).unwrap();
                        while !IS_OVER.load(SeqCst) {
                            turn();
                        }
                    })
                };
                let busy: fn() = || {
                    let _region = scope!("call");
                    run_instructions(20_000);
                };
                let threads = [
                    work("stuck", || run_instructions(20_000)),
                    work("busy", busy),
                ];
                wait.iter().take(2).for_each(drop);
                let recording = &perfscope_record::lifecycle::begin().unwrap().recording;
                let events: usize = open_events();
                for _ in 0..2 {
                    let window = match recording.sample_for_window("task-clock") {
                        Err(cause) if case == "refused" => return skip(&cause),
                        window => window.unwrap(),
                    };
                    let has_both = |stacks: &Stacks| {
                        [&["stuck"][..], &["busy", "call"]]
                            .iter()
                            .all(|it| stacks.weight(it) > 50_000_000)
                    };
                    let mut looks = (0..600).map(|_| {
                        std::thread::sleep(Duration::from_millis(100));
                        Stacks::all(&totals())
                    });
                    let stacks: Stacks = looks.find(has_both).unwrap();
                    assert_eq!(
                        stacks.weight(&[OUTSIDE, "::run_instructions"]),
                        0,
                        "{stacks:?}"
                    );
                    drop(window);
                    let after: Profile = totals();
                    assert!(!after.to_string().contains("top functions"));
                }
                for _ in (0..1000).take_while(|_| open_events() != events) {
                    std::thread::sleep(Duration::from_millis(10));
                }
                assert_eq!(open_events(), events);
                IS_OVER.store(true, SeqCst);
                threads.into_iter().for_each(|it| it.join().unwrap());
            });
    }
}
