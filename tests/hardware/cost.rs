//! What an empty region costs, in instructions.

use std::hint::black_box;

use perf_event::events::Hardware;
use perf_event::{Builder, Counter};
use perfscope::scope;

use crate::support::*;
use crate::{require, require_optimised, require_pmu};

const EVENTS: &str = "task-clock,page-faults,context-switches,cpu-migrations,cycles,instructions";
const CALLS: u64 = 1000;

/// With the kernel's share, where that is permitted.
fn instructions_counter() -> Counter {
    Builder::new(Hardware::INSTRUCTIONS)
        .exclude_kernel(!may_count_kernel())
        .enabled(true)
        .build()
        .unwrap()
}

/// The least of some batches, since a batch may be interrupted.
fn per_batch(counter: &mut Counter, mut call: impl FnMut()) -> u64 {
    let batch = |_| {
        let before = counter.read().unwrap();
        for _ in 0..black_box(CALLS) {
            call();
            black_box(());
        }
        counter.read().unwrap() - before
    };
    (0..5).map(batch).min().unwrap()
}

/// Without the loop's own instructions.
fn per_call(counter: &mut Counter, call: impl FnMut()) -> u64 {
    (per_batch(counter, call) - per_batch(counter, || ()) + CALLS / 2) / CALLS
}

#[test]
fn an_empty_region_takes_at_most_440_instructions_and_no_system_call() {
    require_pmu!();
    require_optimised!();
    require!(
        may_read_registers(),
        "the kernel does not allow register reads"
    );
    // An ordinary user has to ask for the faults inside system calls. The emulator is so slow that even
    // an empty region might hold one.
    let events = match may_count_kernel() {
        true => EVENTS.to_owned(),
        false => EVENTS.replace("page-faults", "page-faults:u"),
    };
    child()
        .env("PERFSCOPE_EVENTS", &events)
        .env("PERFSCOPE_BUDGET", "off")
        .check(|_| {
            pin_to(allowed_cpus()[0]);
            drop(scope!("start-up"));
            let is_trapped = !totals().to_string().contains("registers") && guest().is_none();
            require!(!is_trapped, "read() is faster than the registers here");

            let mut counter = instructions_counter();
            let region = per_call(&mut counter, || drop(scope!("empty")));
            let mut group = perf_event::Group::new().unwrap();
            let _members = [Hardware::CPU_CYCLES, Hardware::INSTRUCTIONS]
                .map(|event| group.add(&Builder::new(event)).unwrap());
            group.enable().unwrap();
            let reads = per_call(&mut counter, || {
                (0..2).for_each(|_| read_into_nothing(&group))
            });
            drop((group, counter));
            let share = if may_count_kernel() {
                "kernel included"
            } else {
                "user space only"
            };
            measured(&format!(
                "an empty region is {region} instructions, and two read() calls {reads} ({share})"
            ));
            assert!(region <= 440);

            // A switch does need the kernel, so look for a stretch that has none.
            let reads_so_far = || thread_figure("io", "syscr:");
            let reads_in = |calls| {
                let before = reads_so_far();
                (0..calls).for_each(|_| drop(scope!("empty")));
                reads_so_far() - before
            };
            let least = |calls| (0..20).map(|_| reads_in(calls)).min();
            assert_eq!(least(CALLS), least(0));
        });
}

#[test]
fn the_budget_makes_an_empty_region_cheaper_than_one_with_four_counters_read() {
    require_pmu!();
    require_optimised!();
    require!(
        may_read_registers(),
        "the kernel does not allow register reads"
    );
    // As many counters as the default has. The emulator counts no branches.
    let events = EVENTS.replace(
        "cycles,instructions",
        "{cycles,instructions,cycles:u,instructions:u}",
    );
    let instructions_with = |budget: &str| -> u64 {
        let child = child().env("PERFSCOPE_EVENTS", &events);
        let ended = child.env("PERFSCOPE_BUDGET", budget).check(|_| {
            pin_to(allowed_cpus()[0]);
            let mut empty = || drop(scope!("empty"));
            (0..100_000).for_each(|_| empty());
            let region = per_call(&mut instructions_counter(), &mut empty);
            std::fs::write("instructions", region.to_string()).unwrap();
        });
        let text = std::fs::read_to_string(ended.directory.path().join("instructions"));
        text.unwrap().parse().unwrap()
    };
    let (in_full, by_default) = (instructions_with("off"), instructions_with(""));
    measured(&format!(
        "with four counters an empty region is {in_full} instructions in full, and {by_default} by default"
    ));
    assert!(by_default < in_full / 4);
}

fn read_into_nothing(group: &perf_event::Group) {
    let mut words = [0_u64; 16];
    let fd = std::os::fd::AsRawFd::as_raw_fd(group.as_counter());
    // SAFETY: the buffer is writable for the length given.
    assert!(unsafe { libc::read(fd, words.as_mut_ptr().cast(), size_of_val(&words)) } > 0);
}
