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
fn an_empty_region_takes_at_most_300_instructions_and_no_system_call() {
    require_pmu!();
    require_optimised!();
    require!(
        may_read_registers(),
        "the kernel does not allow register reads"
    );
    child()
        .env("PERFSCOPE_EVENTS", EVENTS)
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
            assert!(region <= 300);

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

fn read_into_nothing(group: &perf_event::Group) {
    let mut words = [0_u64; 16];
    let fd = std::os::fd::AsRawFd::as_raw_fd(group.as_counter());
    // SAFETY: the buffer is writable for the length given.
    assert!(unsafe { libc::read(fd, words.as_mut_ptr().cast(), size_of_val(&words)) } > 0);
}
