//! Machines that have little to offer.

use std::time::Duration;

use perfscope::scope;

use crate::require;
use crate::support::*;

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
            let _wait = scope!("wait");
            spin(Duration::from_millis(30));
            (0..20).for_each(|_| std::thread::sleep(Duration::from_millis(5)));
        });
        assert_eq!(ended.prose().matches(remedy).count(), 1, "{}", ended.stderr);
        let profile = ended.profile("out.json");
        assert_eq!(calls_and_faults(&profile, &["outer", "touch"]), (1, 500));
        let wait = row(&profile, &["outer", "wait"]);
        assert!(wait.wall_ns() > 130_000_000 && wait.count("context-switches").unwrap() >= 15);
        assert_near(wait.count("task-clock").unwrap(), 35_000_000, 6_000_000);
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
    child().ordinary_user().check(|_| {
        require!(
            has_perf_event() && !may_count_kernel(),
            "it needs perf_event_paranoid at 2"
        );
        let (_, counts) = perfscope::measure(|| drop(scope!("work")));
        assert!(counts.reading(FAULTS).unwrap().user_only);
        assert!(!counts.reading("context-switches").unwrap().user_only);
        assert!(totals().to_string().contains("user space"), "{}", totals());
    });
}
