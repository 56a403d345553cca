//! Rows by CPU, on the guest with 2 sockets and nodes, each of 2 cores of 2 threads.

#![cfg(target_os = "linux")]

mod support;

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use perfscope::{Aggregate, Config, Profile, Scope, scope};
use support::*;

macro_rules! require_guest {
    () => {
        require!(
            guest().as_deref() == Some("8cpus"),
            "it needs `tests/guest/run --shape 8cpus`"
        );
    };
}

/// Only the guest's CPUs are ever taken offline.
fn set_online(cpu: usize, online: bool) {
    assert!(guest().is_some());
    std::fs::write(
        format!("/sys/devices/system/cpu/cpu{cpu}/online"),
        if online { "1" } else { "0" },
    )
    .unwrap();
}

/// The label that `perf stat` gives to a CPU's group.
fn perf_label(mode: &str, cpu: usize) -> String {
    let option = if mode == "cpu" {
        "-A".to_owned()
    } else {
        format!("--per-{mode}")
    };
    let arguments = [
        "stat",
        "-x,",
        "-e",
        "cpu-clock",
        "-C",
        &cpu.to_string(),
        &option,
        "true",
    ];
    let stderr = String::from_utf8(
        Command::new("perf")
            .args(arguments)
            .output()
            .unwrap()
            .stderr,
    )
    .unwrap();
    let mut counted = stderr
        .lines()
        .filter(|line| line.contains("cpu-clock") && !line.contains("not counted"));
    counted
        .next()
        .expect(&stderr)
        .split(',')
        .next()
        .unwrap()
        .to_owned()
}

fn pages_on(cpu: usize) -> usize {
    10 << cpu
}

#[track_caller]
fn assert_faults_by_group(profile: &Profile, expected: &BTreeMap<String, u64>) {
    let rows = profile.rows().filter(|row| row.path() == ["tour"]);
    let groups: BTreeMap<String, u64> = rows
        .map(|row| (row.group().unwrap_or_default(), row.count(FAULTS).unwrap()))
        .collect();
    assert!(
        groups.keys().eq(expected.keys()),
        "expected {expected:?} in\n{profile}"
    );
    for (group, &faults) in expected {
        assert_faults!(groups[group], faults, "{group} in\n{profile}");
    }
}

#[test]
fn faults_add_up_in_every_mode_while_cpus_come_and_go() {
    require_guest!();
    let mut by_cpu = None;
    for mode in ["cpu", "core", "die", "socket", "node", "global"] {
        set_online(6, false);
        let ended = child()
            .env("PERFSCOPE_AGGREGATE", mode)
            .env("PERFSCOPE_OUTPUT", "out.json")
            .check(|_| {
                let hotplug = || (set_online(1, false), set_online(6, true));
                let (start, wait) = std::sync::mpsc::channel();
                let (finish, finished) = std::sync::mpsc::sync_channel(0);
                std::thread::spawn(move || (wait.recv(), hotplug(), finish.send(())));

                pin_to(0);
                let nowhere = perfscope::context();
                let _tour = scope!("tour");
                for cpu in 0..8 {
                    pin_to(cpu);
                    touch_pages(pages_on(cpu));
                    if cpu == 3 {
                        // Whatever waiting for the other thread allocates belongs to no known count.
                        let _elsewhere = nowhere.enter();
                        start.send(()).unwrap();
                        finished.recv().unwrap();
                    }
                }
            });
        set_online(1, true);

        let mut expected = BTreeMap::new();
        for cpu in 0..8 {
            let label = if mode == "global" {
                String::new()
            } else {
                perf_label(mode, cpu)
            };
            *expected.entry(label).or_default() += pages_on(cpu) as u64;
        }
        let profile = ended.profile("out.json");
        assert_faults_by_group(&profile, &expected);
        assert_eq!(profile.rows().map(|row| row.calls()).sum::<u64>(), 1);
        let coarsened = by_cpu
            .get_or_insert(profile)
            .aggregate(mode.parse().unwrap())
            .unwrap();
        assert_faults_by_group(&coarsened, &expected);
    }
}

#[test]
fn multiplexed_instructions_keep_their_split_between_cpus() {
    require_guest!();
    child().check(|_| {
        let events = ["{instructions:u}"; 10].join(",");
        Config::new()
            .events(events)
            .aggregate(Aggregate::Cpu)
            .install()
            .unwrap();
        pin_to(2);
        let guard = scope!("split");
        run_instructions(120_000_000);
        pin_to(5);
        run_instructions(280_000_000);
        drop(guard);

        let profile = perfscope::snapshot();
        let groups: Vec<_> = profile.rows().filter_map(|row| row.group()).collect();
        assert_eq!(groups, ["CPU2", "CPU5"]);
        for (row, expected) in profile.rows().zip([120_000_000, 280_000_000]) {
            for event in profile.events() {
                assert_near(row.count(event).unwrap(), expected, expected / 50);
                assert!((0.5..0.7).contains(&row.coverage(event).unwrap()));
            }
        }
    });
}

#[test]
fn a_system_scope_has_every_socket_and_says_which_cpu_it_missed() {
    require_guest!();
    set_online(6, false);
    child()
        .env("PERFSCOPE_AGGREGATE", "socket")
        .env("PERFSCOPE_EVENTS", FAULTS)
        .check(|_| {
            let machine = perfscope::system_scope("box");
            for cpu in [1, 5] {
                pin_to(cpu);
                touch_pages(5000);
            }
            set_online(1, false);
            set_online(6, true);
            drop(machine);
            set_online(1, true);

            let profile = perfscope::snapshot();
            let sockets: BTreeSet<_> = profile.rows().filter_map(|row| row.group()).collect();
            assert_eq!(sockets, [0, 4].map(|cpu| perf_label("socket", cpu)).into());
            for row in profile.rows() {
                assert_eq!(row.scope(), Scope::System);
                assert_faults!(row.count(FAULTS), near(5000, 50));
            }
            assert!(
                profile
                    .warnings()
                    .iter()
                    .any(|warning| warning.contains("CPU6")),
                "{profile}"
            );
        });
}

#[test]
fn smt_on_is_true_with_two_threads_a_core() {
    require_guest!();
    child().check(|_| assert_eq!(event_chosen_by_smt(), "cycles"));
}
