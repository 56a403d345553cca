//! Rows by CPU and by thread.

use perf_event::Builder;
use perf_event::events::Software;
use perfscope::{Profile, scope};

use crate::require;
use crate::support::*;

/// Each group's label, calls and faults.
fn by_group(profile: &Profile, name: &str) -> Vec<(String, u64, u64)> {
    let rows = profile.rows().filter(|row| row.name() == name);
    rows.map(|row| {
        (
            row.group().unwrap(),
            row.calls(),
            row.count(FAULTS).unwrap(),
        )
    })
    .collect()
}

fn migrate_midway() -> (Profile, [String; 2]) {
    let cpus = allowed_cpus();
    pin_to(cpus[0]);
    let guard = scope!("moves");
    touch_pages(300);
    pin_to(cpus[1]);
    touch_pages(700);
    drop(guard);
    (
        perfscope::snapshot(),
        [0, 1].map(|index| format!("CPU{}", cpus[index])),
    )
}

#[test]
fn a_region_that_migrates_is_split_exactly() {
    require!(allowed_cpus().len() > 1, "it needs two CPUs");
    let body: fn(&str) = |_| {
        require!(has_perf_event(), "perf_event_open is refused");
        let (profile, [first, second]) = migrate_midway();
        assert_eq!(
            by_group(&profile, "moves"),
            [(first, 1, 300), (second, 0, 700)]
        );
    };
    let child = child().env("PERFSCOPE_AGGREGATE", "cpu");
    child.clone().ordinary_user().check(body);
    require!(is_root(), "the half that needs root");
    child.check(body);
}

#[test]
fn each_switch_is_counted_on_the_cpu_that_was_left() {
    require!(allowed_cpus().len() > 1, "it needs two CPUs");
    child()
        .env("PERFSCOPE_AGGREGATE", "cpu")
        .ordinary_user()
        .check(|_| {
            require!(has_perf_event(), "perf_event_open is refused");
            let cpus = allowed_cpus();
            pin_to(cpus[0]);
            let guard = scope!("sleeps");
            for (cpu, sleeps) in [(cpus[0], 20), (cpus[1], 60)] {
                pin_to(cpu);
                (0..sleeps).for_each(|_| std::thread::sleep(std::time::Duration::from_millis(2)));
            }
            drop(guard);
            let profile = perfscope::snapshot();
            let switches: Vec<u64> = profile
                .rows()
                .map(|row| row.count("context-switches").unwrap())
                .collect();
            assert!(matches!(switches[..], [19..40, 58..80]), "{profile}");
        });
}

#[test]
fn a_pinned_thread_has_nothing_unplaced_however_often_its_events_are_rescheduled() {
    require!(allowed_cpus().len() > 1, "it needs two CPUs");
    child()
        .env("PERFSCOPE_AGGREGATE", "cpu")
        .ordinary_user()
        .check(|_| {
            require!(has_perf_event(), "perf_event_open is refused");
            let cpus = allowed_cpus();
            // SAFETY: the call has no preconditions.
            let this = unsafe { libc::gettid() };
            pin_to(cpus[0]);
            let other = cpus[1];
            // Each start reschedules the thread's events, some of them while they are being read.
            std::thread::spawn(move || {
                pin_to(other);
                let mut event = Builder::new(Software::DUMMY);
                let mut event = event.observe_pid(this).build().unwrap();
                loop {
                    event.enable().and_then(|()| event.disable()).unwrap();
                }
            });
            for _ in 0..1000 {
                let _guard = scope!("sleeps");
                (0..2).for_each(|_| std::thread::sleep(std::time::Duration::from_micros(50)));
            }
            let profile = perfscope::snapshot();
            let groups: Vec<String> = profile.rows().filter_map(|row| row.group()).collect();
            assert_eq!(groups, [format!("CPU{}", cpus[0])], "{profile}");
        });
}

#[test]
fn counts_that_cannot_be_placed_get_a_group_of_their_own() {
    require!(allowed_cpus().len() > 1, "it needs two CPUs");
    for case in ["few descriptors", "no perf_event"] {
        child()
            .env("PERFSCOPE_AGGREGATE", "cpu")
            .case(case)
            .check(|case| {
                match case {
                    "no perf_event" => refuse_call(libc::SYS_perf_event_open, libc::EPERM),
                    _ => limit_descriptors(20),
                }
                let (profile, [first, second]) = migrate_midway();
                let groups = by_group(&profile, "moves");
                let on = |label: &str| {
                    groups
                        .iter()
                        .find(|group| group.0 == label)
                        .map(|group| (group.1, group.2))
                };
                assert_eq!(
                    (on(&first), on("unplaced")),
                    (Some((1, 0)), Some((0, 1000))),
                    "{profile}"
                );
                assert_eq!(on(&second).unwrap_or_default(), (0, 0));
            });
    }
}

#[test]
fn rows_by_thread_carry_the_threads_names() {
    let ended = child()
        .env("PERFSCOPE_AGGREGATE", "thread")
        .env("PERFSCOPE_OUTPUT", "stderr")
        .check(|_| {
            let mut expected = Vec::new();
            for (name, pages) in [("light", 100), ("heavy", 9000)] {
                let work = move || {
                    let guard = scope!("work");
                    touch_pages(pages);
                    drop(guard);
                    // SAFETY: the call has no preconditions.
                    unsafe { libc::gettid() }
                };
                let id = std::thread::Builder::new()
                    .name(name.into())
                    .spawn(work)
                    .unwrap()
                    .join()
                    .unwrap();
                expected.push((format!("{name}-{id}"), 1, pages as u64));
            }
            let mut groups = by_group(&perfscope::snapshot(), "work");
            groups.sort_by_key(|group| group.2);
            assert_eq!(groups, expected);
        });
    assert!(ended.stderr.contains("imbalance"), "{}", ended.stderr);
}
