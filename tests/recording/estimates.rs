//! How near the budget's estimates come to work whose shares are known.

use std::time::{Duration, Instant};

use perfscope::{Profile, counted, scope};

use crate::support::*;

const CPU: &str = "task-clock";

/// Short enough for measuring every call to be far over this budget, in any build.
const UNIT: u64 = if cfg!(debug_assertions) {
    40_000
} else {
    2_000
};
const RUN: Duration = Duration::from_millis(1200);

fn sparing() -> Child {
    child().env("PERFSCOPE_BUDGET", "1%")
}

/// As root, as an ordinary user, and where `perf_event_open` is refused.
fn check_with_any_permission(body: fn(&str)) {
    sparing().check(body);
    sparing().ordinary_user().check(body);
    sparing().case("refused").check(body);
}

fn repeat_in_outer(case: &str, mut turn: impl FnMut(u64)) -> Profile {
    if case == "refused" {
        refuse_call(libc::SYS_perf_event_open, libc::EPERM);
    }
    fastrand::seed(5);
    let (outer, end) = (scope!("outer"), cpu_time() + RUN);
    while cpu_time() < end {
        (0..1024).for_each(&mut turn);
    }
    drop(outer);
    totals()
}

/// The path's self CPU time must be this `share` of the whole. An error holds 19 times in 20, and
/// twice that all but once in 15,000.
#[track_caller]
fn assert_share(profile: &Profile, path: &[&str], share: f64) {
    let (whole, part) = (row(profile, &["outer"]), row(profile, path));
    assert!(part.is_estimated(), "{profile}");
    assert_eq!(whole.count_error(CPU), Some(0), "{profile}");
    let wall = whole.wall_ns();
    let [whole, found, error] = [
        whole.count(CPU),
        part.self_count(CPU),
        part.self_count_error(CPU),
    ]
    .map(Option::unwrap);
    // Time off the CPU has to be divided too. On a loaded machine that widens the error.
    assert!(error < whole / 4 || wall > whole + whole / 10, "{profile}");
    assert!(
        found.abs_diff((whole as f64 * share) as u64) <= (2 * error).max(whole / 20),
        "{path:?} has {found} ± {error} of {whole}, and not {share}\n{profile}"
    );
}

/// So many units on average. Work of one fixed length may keep time with the scheduler, which is
/// another test's subject.
fn run_about(units: u64) {
    run_instructions(2 * fastrand::u64(units * UNIT / 4..=units * UNIT * 3 / 4));
}

fn work(name: &str, units: u64) {
    let _guard = if name == "a" {
        scope!("a")
    } else {
        scope!("b")
    };
    run_about(units);
}

#[test]
fn work_with_a_period_in_calls_has_its_true_shares() {
    check_with_any_permission(|case| {
        let profile = repeat_in_outer(case, |turn| {
            work("a", 1);
            work("b", if turn % 64 == 0 { 129 } else { 1 });
        });
        assert_share(&profile, &["outer", "a"], 0.25);
        assert_share(&profile, &["outer", "b"], 0.75);
    });
}

#[test]
fn work_that_keeps_time_with_the_kernels_tick_has_its_true_shares() {
    sparing().check(|case| {
        // Every usual jiffy is a whole number of these periods.
        let start = Instant::now();
        let profile = repeat_in_outer(case, |_| {
            work(
                if start.elapsed().as_micros() % 1000 < 400 {
                    "a"
                } else {
                    "b"
                },
                1,
            )
        });
        let outer = row(&profile, &["outer"]);
        crate::require!(
            outer.wall_ns() < outer.count(CPU).unwrap() / 10 * 11,
            "the thread was preempted so often that this hides the period"
        );
        let [a, b] = ["a", "b"].map(|name| row(&profile, &["outer", name]));
        let share = a.calls() as f64 / (a.calls() + b.calls()) as f64;
        let (found, whole) = (
            a.count(CPU).unwrap(),
            row(&profile, &["outer"]).count(CPU).unwrap(),
        );
        assert_near(found, (whole as f64 * share) as u64, whole / 5);
    });
}

#[test]
fn recursion_has_its_true_shares() {
    fn descend(depth: u32) {
        let _even = scope!("even");
        run_about(1);
        let _odd = scope!("odd");
        run_about(3);
        (depth > 0).then(|| descend(depth - 1));
    }
    check_with_any_permission(|case| {
        let profile = repeat_in_outer(case, |_| descend(3));
        assert_share(&profile, &["outer", "even"], 0.25);
        assert_share(&profile, &["outer", "even", "odd"], 0.75);
    });
}

#[test]
fn futures_have_their_true_shares() {
    #[counted(name = "task")]
    async fn task() {
        run_about(1);
        pause().await;
        work("a", 3);
    }
    check_with_any_permission(|case| {
        let profile = repeat_in_outer(case, |_| block_on(task()));
        assert_share(&profile, &["outer", "task", "a"], 0.75);
    });
}

#[test]
fn work_in_the_kernel_is_seen() {
    check_with_any_permission(|case| {
        let mut zeros = std::fs::File::open("/dev/zero").unwrap();
        let mut buffer = vec![1; 32 * UNIT as usize];
        let profile = repeat_in_outer(case, |_| {
            drop(scope!("nothing"));
            let _read = scope!("read");
            std::io::Read::read_exact(&mut zeros, &mut buffer).unwrap();
        });
        let cpu = |path: &[&str]| row(&profile, path).count(CPU).unwrap();
        assert!(row(&profile, &["outer", "nothing"]).is_estimated());
        assert!(
            cpu(&["outer", "read"]) > cpu(&["outer"]) / 10 * 7,
            "{profile}"
        );
        assert!(cpu(&["outer", "nothing"]) > 0);
    });
}

#[test]
fn a_region_that_blocks_is_not_taken_to_be_running() {
    check_with_any_permission(|case| {
        let (mut requests, mut to_requests) = std::io::pipe().unwrap();
        let (mut replies, mut to_replies) = std::io::pipe().unwrap();
        std::thread::spawn(move || {
            while std::io::Read::read_exact(&mut requests, &mut [0]).is_ok() {
                spin(Duration::from_micros(60));
                std::io::Write::write_all(&mut to_replies, &[0]).unwrap();
            }
        });
        if case == "refused" {
            refuse_call(libc::SYS_perf_event_open, libc::EPERM);
        }
        let outer = scope!("outer");
        for _ in 0..20_000 {
            let _ask = scope!("ask");
            std::io::Write::write_all(&mut to_requests, &[0]).unwrap();
            std::io::Read::read_exact(&mut replies, &mut [0]).unwrap();
        }
        drop(outer);
        let profile = totals();
        let (outer, ask) = (row(&profile, &["outer"]), row(&profile, &["outer", "ask"]));
        assert!(ask.is_estimated(), "{profile}");
        assert!(ask.wall_ns() > outer.wall_ns() / 10 * 8, "{profile}");
        assert!(ask.count(CPU) <= outer.count(CPU), "{profile}");
        let switches = [ask, outer].map(|row| row.count("context-switches").unwrap());
        assert_near(switches[0], switches[1], switches[1] / 4);
    });
}

#[test]
fn one_slow_call_among_millions_is_the_maximum_and_among_the_slowest() {
    // Longer than a loaded machine keeps a thread waiting, so that no other call outlasts it.
    const SLOW: Duration = Duration::from_millis(400);
    const CALLS: u64 = if cfg!(debug_assertions) {
        1_000_000
    } else {
        10_000_000
    };
    for case in ["sleeps", "spins"] {
        let child = child().env("PERFSCOPE_SLOWEST", "1");
        child.case(case).check(|case| {
            let outer = scope!("outer");
            for call in 0..CALLS {
                let mut guard = scope!("tiny");
                if call == CALLS / 3 {
                    guard.label("the slow one");
                    (if case == "sleeps" {
                        std::thread::sleep
                    } else {
                        spin
                    })(SLOW);
                }
            }
            drop(outer);
            let profile = totals();
            let tiny = row(&profile, &["outer", "tiny"]);
            assert!(
                tiny.call_time_ns(1.0).unwrap() >= SLOW.as_nanos() as u64,
                "{profile}"
            );
            assert!(tiny.call_time_ns(0.99).unwrap() < 1_000_000, "{profile}");
            assert!(
                tiny.wall_ns() > SLOW.as_nanos() as u64 / 10 * 9,
                "{profile}"
            );
            assert!(profile.to_string().contains("the slow one"), "{profile}");
        });
    }
}

#[test]
fn a_region_is_measured_in_full_again_once_its_calls_are_long() {
    child().check(|_| {
        let call = |time: Duration| {
            let _guard = scope!("changing");
            (!time.is_zero()).then(|| spin(time));
        };
        (0..200_000).for_each(|_| call(Duration::ZERO));
        (0..300).for_each(|_| call(Duration::from_millis(1)));
        assert!(row(&totals(), &["changing"]).is_estimated());
        perfscope::reset();
        (0..20).for_each(|_| call(Duration::from_millis(1)));
        assert!(
            !row(&totals(), &["changing"]).is_estimated(),
            "{}",
            totals()
        );
    });
}
