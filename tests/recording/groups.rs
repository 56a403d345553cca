//! Rows by CPU and by thread.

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

/// Expects these labels and calls, and then these faults.
#[track_caller]
fn assert_groups(groups: &[(String, u64, u64)], expected: &[(String, u64, u64)]) {
    let calls = |group: &(String, u64, u64)| (group.0.clone(), group.1);
    assert!(
        groups.iter().map(calls).eq(expected.iter().map(calls)),
        "{groups:?}, not {expected:?}"
    );
    for (group, expected) in groups.iter().zip(expected) {
        assert_faults!(group.2, expected.2, "{} in {groups:?}", group.0);
    }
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
        let schedulings = Schedulings::watch();
        let ((profile, [first, second]), was_rescheduled) = schedulings.during(migrate_midway);
        let mut groups = by_group(&profile, "moves");
        // Only switches may then be left without a CPU, which `switches.rs` is about.
        if was_rescheduled {
            groups.retain(|group| *group != ("unplaced".to_owned(), 0, 0));
        }
        assert_groups(&groups, &[(first, 1, 300), (second, 0, 700)]);
    };
    let child = child().env("PERFSCOPE_AGGREGATE", "cpu");
    child.clone().ordinary_user().check(body);
    require!(is_root(), "the half that needs root");
    child.check(body);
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
                for (group, calls, faults) in [
                    (on(&first), 1, 0),
                    (on("unplaced"), 0, 1000),
                    (on(&second).or(Some((0, 0))), 0, 0),
                ] {
                    assert_eq!(group.map(|group| group.0), Some(calls), "{profile}");
                    assert_faults!(group.map(|group| group.1), faults, "{profile}");
                }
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
            assert_groups(&groups, &expected);
        });
    assert!(ended.stderr.contains("imbalance"), "{}", ended.stderr);
}
