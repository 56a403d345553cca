//! A thread with no perf_event, whose counts come from `getrusage` and its CPU clock.

use super::*;
use crate::sys::usage::fake::{CALL_NS, CALLS, Calls};

fn refused() -> (Process, Thread) {
    let process = Process::with(Config::new().perf_event(false), Memory::default());
    CALLS.set(Some(Calls::default()));
    let thread = process.thread();
    (process, thread)
}

/// How often `getrusage` and the CPU clock were called.
fn calls_during(work: impl FnOnce()) -> (u64, u64) {
    CALLS.set(Some(Calls::default()));
    work();
    CALLS.get().map(|calls| (calls.usage, calls.clock)).unwrap()
}

/// CPU time, faults and switches.
fn counts(profile: &Profile, name: &str) -> [u64; 3] {
    let row = profile.row(&[name]).unwrap();
    ["task-clock", "page-faults", "context-switches"].map(|event| row.count(event).unwrap())
}

/// A hypervisor takes the CPU, and the kernel leaves that out of the thread's CPU clock.
fn steal(kernel: &mut Kernel, ns: u64) {
    kernel.pause(ns);
    kernel.truth.cpu_ns -= ns;
}

#[test]
fn an_interval_too_short_to_fault_makes_no_system_call_and_a_longer_one_makes_one() {
    let (process, mut thread) = refused();
    thread.call("short", |_| ());
    thread.call("long", |_| ());
    let mut calls_for = |name, ns| {
        calls_during(|| (0..10).for_each(|_| thread.call(name, |kernel| kernel.work(ns))))
    };
    assert_eq!(calls_for("short", 119), (0, 0));
    assert_eq!(calls_for("long", 120), (10, 0));

    let profile = process.profile();
    assert_near(Some(counts(&profile, "short")[0]), 1190, 0);
    assert_near(Some(counts(&profile, "long")[0]), 1200, 0);
}

#[test]
fn work_is_cpu_time_and_sleep_is_not() {
    let (process, mut thread) = refused();
    for _ in 0..50 {
        thread.call("brief", |kernel| kernel.work(5 * US));
        thread.call("sleeps", |kernel| {
            kernel.work(2 * US);
            kernel.sleep(10 * US);
        });
        thread.call("faults", |kernel| {
            kernel.work(3 * US);
            kernel.fault(4);
        });
        thread.call("long", |kernel| kernel.work(MS));
    }

    // A reading of the CPU clock takes in the system calls that came before it at that edge.
    let tolerance = 50 * 3 * CALL_NS;
    let profile = process.profile();
    for (name, ns, faults, switches) in [
        ("brief", 5 * US, 0, 0),
        ("sleeps", 2 * US, 0, 50),
        ("faults", 3 * US, 200, 0),
        ("long", MS, 0, 0),
    ] {
        let [cpu_ns, others @ ..] = counts(&profile, name);
        assert_near(Some(cpu_ns), 50 * ns, tolerance);
        assert_eq!(others, [faults, switches], "{name}");
    }
    let wall_ns = profile.row(&["sleeps"]).map(|row| row.wall_ns());
    assert_near(wall_ns, 50 * 12 * US, tolerance);
}

#[test]
fn a_long_run_of_short_regions_is_not_charged_again_when_the_cpu_clock_is_read() {
    let (process, mut thread) = refused();
    (0..10_000).for_each(|_| thread.call("short", |kernel| kernel.work(100)));
    thread.call("sleeps", |kernel| kernel.sleep(10 * MS));

    let profile = process.profile();
    assert_near(Some(counts(&profile, "short")[0]), MS, 0);
    assert_near(Some(counts(&profile, "sleeps")[0]), 0, 3 * CALL_NS);
}

#[test]
fn time_that_a_hypervisor_takes_is_not_cpu_time() {
    let (process, mut thread) = refused();
    thread.call("robbed", |kernel| {
        kernel.work(10 * US);
        steal(kernel, 5 * MS);
    });
    thread.call("next", |kernel| kernel.work(MS));

    let profile = process.profile();
    assert_near(Some(counts(&profile, "robbed")[0]), 10 * US, 3 * CALL_NS);
    assert_near(Some(counts(&profile, "next")[0]), MS, 3 * CALL_NS);
    assert_eq!(counts(&profile, "robbed")[2], 0);
}

#[test]
fn many_small_thefts_do_not_add_up_to_cpu_time() {
    let (process, mut thread) = refused();
    for _ in 0..1000 {
        thread.call("robbed", |kernel| {
            kernel.work(20 * US);
            steal(kernel, 2 * US);
        });
    }

    // Of the 2 ms, only what was taken since the last reading of the CPU clock may remain. The
    // system calls at the edges can take its place.
    assert_near(
        Some(counts(&process.profile(), "robbed")[0]),
        20 * MS,
        80 * US + 1000 * CALL_NS,
    );
}
