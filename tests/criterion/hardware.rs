//! Criterion benchmarks of a loop whose instructions are known. They need a PMU: see
//! `tests/guest/run`.

#[path = "../support/mod.rs"]
mod support;

use std::io::Write;
use std::time::Duration;

use criterion::BatchSize;
use perfscope::Profile;
use perfscope::criterion::Counter;
use support::{Ended, child};

/// Short, so that a start and an end would be far more than 1% of it if they were left in.
const INSTRUCTIONS: u64 = 2000;

const BENCHMARKS: [&str; 3] = ["plain", "small", "each"];

/// Two instructions for each turn.
#[inline(always)]
fn known_loop() {
    // SAFETY: the loop changes only its own register, and the flags.
    unsafe {
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("2: subs {0}, {0}, 1", "b.ne 2b", inout(reg) INSTRUCTIONS / 2 => _);
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("2: dec {0}", "jnz 2b", inout(reg) INSTRUCTIONS / 2 => _);
    }
}

/// Why the tests cannot run, if they cannot.
fn obstacle() -> Option<&'static str> {
    let instructions = perf_event::Builder::new(perf_event::events::Hardware::INSTRUCTIONS).build();
    if std::env::var_os("PERFSCOPE_TEST_GUEST").is_some() {
        None
    } else if instructions.is_err() {
        Some("this machine cannot count instructions; tests/guest/run has a PMU")
    } else if cfg!(debug_assertions) {
        Some("unoptimised, criterion's own loop is over 1% of the work; use --release")
    } else {
        cfg!(not(any(target_arch = "aarch64", target_arch = "x86_64")))
            .then_some("no known loop for this CPU")
    }
}

fn run_benchmarks(counter: Counter) {
    let mut criterion = (criterion::Criterion::default().with_measurement(counter))
        .without_plots()
        .sample_size(10)
        .nresamples(1001)
        .warm_up_time(Duration::from_millis(5))
        .measurement_time(Duration::from_millis(100));
    criterion.bench_function("plain", |bencher| bencher.iter(known_loop));
    for (name, size) in [
        ("small", BatchSize::SmallInput),
        ("each", BatchSize::PerIteration),
    ] {
        // Criterion's own thread pool spins for a while after an analysis, and is counted with all
        // other threads. On one CPU it would not get to finish within so short a warm-up.
        std::thread::sleep(Duration::from_millis(50));
        criterion.bench_function(name, |bencher| {
            bencher.iter_batched(|| (), |()| known_loop(), size)
        });
    }
}

/// Expects criterion's own estimate and the profile's mean to be within 1%, and returns the profiles.
#[track_caller]
fn check(ended: &Ended, case: &str) -> [Profile; 3] {
    BENCHMARKS.map(|name| {
        let estimates = std::fs::read(
            ended
                .directory
                .path()
                .join(name)
                .join("base/estimates.json"),
        )
        .unwrap();
        let estimates: serde_json::Value = serde_json::from_slice(&estimates).unwrap();
        let estimate: f64 = estimates["mean"]["point_estimate"].as_f64().unwrap();
        let profile: Profile = ended.profile(&format!("{name}/perfscope.json"));
        let row = profile.row(&[name]).unwrap();
        let mean = row.count("instructions:u").unwrap() as f64 / row.calls() as f64;
        let figures = format!(
            "{case}, {name}: criterion {estimate:.1}, profile {mean:.1}, known {INSTRUCTIONS}"
        );
        // Past the harness's capture, so that it is seen though the test passes.
        let _ = writeln!(std::io::stderr(), "measured: {figures}");
        let is_near = |count: f64| (count / INSTRUCTIONS as f64 - 1.0).abs() <= 0.01;
        assert!(
            is_near(estimate) && is_near(mean),
            "{figures}\n{}",
            ended.stderr
        );
        assert_eq!(row.coverage("instructions:u"), Some(1.0));
        profile
    })
}

#[test]
fn a_known_loop_reports_its_instructions() {
    if let Some(why) = obstacle() {
        return support::skip(why);
    }
    for (case, registers) in [
        ("registers", "on"),
        ("read()", "off"),
        ("all threads", "on"),
    ] {
        let child = child()
            .env("CRITERION_HOME", ".")
            .env("PERFSCOPE_REGISTERS", registers);
        let ended = child.case(case).check(|case| {
            let counter = Counter::new("instructions:u")
                .fallback("task-clock")
                .events("cycles:u");
            run_benchmarks(if case == "all threads" {
                counter.all_threads()
            } else {
                counter.this_thread()
            });
        });
        let [plain, ..] = check(&ended, case);
        let row = plain.row(&["plain"]).unwrap();
        let count = |event| row.count(event).unwrap() as f64;
        let ratio: f64 = count("instructions:u") / count("cycles:u");
        assert!(
            (row.metric("IPC").unwrap() / ratio - 1.0).abs() < 0.01,
            "{plain}"
        );
        assert!(ended.stderr.contains("IPC"), "{}", ended.stderr);
    }
}

#[test]
fn more_events_than_counters_leave_the_analysed_one_exact() {
    if let Some(why) = obstacle() {
        return support::skip(why);
    }
    let ended = child().env("CRITERION_HOME", ".").check(|_| {
        // Split to fit all the counters, these groups could never run beside the pinned event.
        let group = format!("{{{}}}", ["instructions:u"; 7].join(","));
        run_benchmarks(Counter::new("instructions:u").events(&group).events(&group));
    });
    let [plain, ..] = check(&ended, "multiplexed");
    let row = plain.row(&["plain"]).unwrap();
    for copy in (2..=15).map(|number| format!("instructions:u#{number}")) {
        assert!(
            row.count(&copy).is_some(),
            "{copy} never had a counter:\n{plain}"
        );
    }
    assert!(
        row.coverage("instructions:u#2").unwrap() < 1.0,
        "nothing was multiplexed"
    );
}
