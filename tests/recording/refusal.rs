//! Machines that have little to offer.

use std::time::{Duration, Instant};

use perfscope::scope;

use crate::require;
use crate::support::*;

/// CPU time is taken from the wall clock for 80 µs at most, and an edge may add 20 µs.
const CPU_TOLERANCE_NS: u64 = 100_000;

/// Wall time, CPU time and context switches, as the kernel gives them.
fn readings(origin: Instant) -> [u64; 3] {
    let [wall, cpu] = [origin.elapsed(), cpu_time()].map(|time| time.as_nanos() as u64);
    [wall, cpu, switches()]
}

/// A region that spins and sleeps. Gives what the kernel counted just inside it, and just outside.
fn spin_and_sleep() -> [[u64; 3]; 2] {
    let origin = Instant::now();
    let (before, guard, start) = (readings(origin), scope!("wait"), readings(origin));
    spin(Duration::from_millis(30));
    let spun = switches();
    while switches() < spun + 20 {
        std::thread::sleep(Duration::from_millis(5));
    }
    let end = readings(origin);
    drop(guard);
    [(start, end), (before, readings(origin))]
        .map(|(first, last)| [0, 1, 2].map(|index| last[index] - first[index]))
}

#[test]
fn with_perf_event_refused_there_are_still_figures_and_one_notice() {
    for (errno, remedy) in [
        (libc::EPERM, "--cap-add PERFMON"),
        (libc::EACCES, "sysctl kernel.perf_event_paranoid=2"),
        (libc::ENOSYS, "CONFIG_PERF_EVENTS"),
    ] {
        let child = child()
            .env("PERFSCOPE_OUTPUT", "stderr,out.json")
            .case(&errno.to_string());
        let ended = child.check(|errno| {
            refuse_call(libc::SYS_perf_event_open, errno.parse().unwrap());
            let _outer = scope!("outer");
            let touch = scope!("touch");
            touch_pages(500);
            drop(touch);
            let bounds = serde_json::to_string(&spin_and_sleep()).unwrap();
            std::fs::write("bounds", bounds).unwrap();
        });
        assert_eq!(ended.prose().matches(remedy).count(), 1, "{}", ended.stderr);
        let profile = ended.profile("out.json");
        assert_calls_and_faults(&profile, &["outer", "touch"], (1, 500));
        let wait = row(&profile, &["outer", "wait"]);
        let bounds = std::fs::read(ended.directory.path().join("bounds")).unwrap();
        let [inside, outside]: [[u64; 3]; 2] = serde_json::from_slice(&bounds).unwrap();
        let figures = [
            // NTP may steer the kernel's clock by one part in 2,000.
            ("wall time", Some(wait.wall_ns()), outside[0] / 1000),
            ("CPU time", wait.count("task-clock"), CPU_TOLERANCE_NS),
            ("switches", wait.count("context-switches"), 0),
        ];
        for (index, (name, figure, tolerance)) in figures.into_iter().enumerate() {
            let range = inside[index] - tolerance..=outside[index] + tolerance;
            assert!(
                range.contains(&figure.unwrap()),
                "{name}: {figure:?}, not {range:?}"
            );
        }
        for event in ["cpu-migrations", "cycles"] {
            assert_eq!(wait.count(event), None);
            assert!(profile.unavailable(event).unwrap().contains(remedy));
        }
    }
}

#[test]
fn without_a_pmu_hardware_events_have_a_reason_and_no_column() {
    require!(
        has_perf_event() && !has_pmu(),
        "it needs perf_event and no PMU"
    );
    let ended = child()
        .env("PERFSCOPE_OUTPUT", "stderr,out.json")
        .check(|_| drop(scope!("work")));
    let profile = ended.profile("out.json");
    assert_eq!(
        (
            row(&profile, &["work"]).count("cycles"),
            row(&profile, &["work"]).metric("IPC")
        ),
        (None, None)
    );
    assert_eq!(
        ended
            .prose()
            .matches(profile.unavailable("cycles").unwrap())
            .count(),
        1
    );
    assert_eq!(
        ended.stderr.matches("cycles").count(),
        1,
        "{}",
        ended.stderr
    );
}

#[test]
fn the_report_says_when_the_kernel_is_left_out() {
    for (events, is_left_out) in [
        ("page-faults,context-switches", false),
        ("alignment-faults", true),
    ] {
        let child = child().env("PERFSCOPE_EVENTS", events);
        child
            .case(&is_left_out.to_string())
            .ordinary_user()
            .check(|is_left_out| {
                require!(
                    has_perf_event() && !may_count_kernel(),
                    "it needs perf_event_paranoid at 2"
                );
                let is_left_out: bool = is_left_out.parse().unwrap();
                let (_, counts) = perfscope::measure(|| drop(scope!("work")));
                for event in counts.events() {
                    assert_eq!(counts.reading(event).unwrap().user_only, is_left_out);
                }
                let report = totals().to_string();
                assert_eq!(report.contains("user space"), is_left_out, "{report}");
            });
    }
}
