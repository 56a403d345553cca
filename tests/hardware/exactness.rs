//! Loops of known length.

use std::hint::black_box;

use perfscope::{counted, measure, scope};

use crate::support::*;
use crate::{INSTRUCTIONS, require, require_optimised, require_pmu, tolerance};

#[counted(name = "loop")]
#[inline(never)]
fn counted_loop(length: u64) {
    run_instructions(length);
}

/// By registers where the kernel allows, and by `read()`; with `cycles` too and alone; by CPU.
fn check_each_way(body: fn(&str)) {
    check_each_way_within("", body);
}

fn check_each_way_within(budget: &str, body: fn(&str)) {
    let with_others = "task-clock,page-faults,context-switches,cycles:u,instructions:u";
    for (events, registers, mode) in [
        (with_others, "on", "global"),
        (INSTRUCTIONS, "off", "global"),
        (INSTRUCTIONS, "on", "cpu"),
    ] {
        let child = child()
            .env("PERFSCOPE_EVENTS", events)
            .env("PERFSCOPE_BUDGET", budget)
            .env("PERFSCOPE_REGISTERS", registers);
        child.env("PERFSCOPE_AGGREGATE", mode).check(body);
    }
}

#[test]
fn a_loop_reads_its_length_to_within_ten() {
    require_pmu!();
    require_optimised!();
    check_each_way(|_| {
        for length in [1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000] {
            counted_loop(black_box(length));
            let (_, counts) = measure(|| run_instructions(length));
            assert_near(
                row(&totals(), &["loop"]).count(INSTRUCTIONS).unwrap(),
                length,
                tolerance(10, length),
            );
            assert_near(
                counts.get(INSTRUCTIONS).unwrap(),
                length,
                tolerance(10, length),
            );
            perfscope::reset();
        }
    });
}

#[test]
fn a_loop_is_exact_across_sleeps_and_faults() {
    require_pmu!();
    require_optimised!();
    check_each_way(|_| {
        for _ in 0..100 {
            let _outer = scope!("outer");
            touch_pages(3);
            counted_loop(black_box(1000));
            std::thread::sleep(std::time::Duration::from_millis(1));
            counted_loop(black_box(1000));
        }
        let count = row(&totals(), &["outer", "loop"])
            .count(INSTRUCTIONS)
            .unwrap();
        assert_near(count, 200_000, tolerance(200 * 10, 200_000));
    });
}

#[test]
fn counts_go_on_past_the_32_bit_wrap() {
    require_pmu!();
    require_optimised!();
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let is_chosen = release.starts_with("6.12") && is_root() && may_read_registers();
    require!(
        guest().is_none() || is_chosen,
        "it is slow, so it runs as root on 6.12 with register reads"
    );
    child().env("PERFSCOPE_EVENTS", INSTRUCTIONS).check(|_| {
        // One region that spans the wrap, and then edges all the way round the register.
        for (calls, length) in [(1, 4_400_000_000), (44, 100_000_000)] {
            (0..calls).for_each(|_| counted_loop(black_box(length)));
            let count = row(&totals(), &["loop"]).count(INSTRUCTIONS).unwrap();
            assert_near(count, calls * length, tolerance(calls * 10, calls * length));
            perfscope::reset();
        }
    });
}

#[inline(never)]
fn loop_of_children<const COUNTED: bool>() {
    let _parent = scope!("parent");
    for _ in 0..10_000 {
        let _child = COUNTED.then(|| scope!("child"));
        // SAFETY: it is empty, and only keeps the loop from being removed.
        unsafe { std::arch::asm!("") };
    }
}

#[test]
fn a_parent_of_empty_regions_reads_its_own_loop() {
    require_pmu!();
    require_optimised!();
    check_each_way_within("off", |_| {
        loop_of_children::<false>();
        let own_loop = row(&totals(), &["parent"]).count(INSTRUCTIONS).unwrap();
        perfscope::reset();
        loop_of_children::<true>();
        let profile = totals();
        assert_near(
            row(&profile, &["parent"]).count(INSTRUCTIONS).unwrap(),
            own_loop,
            tolerance(2 * 10_000, 3_000_000),
        );
        assert_near(
            row(&profile, &["parent", "child"])
                .count(INSTRUCTIONS)
                .unwrap(),
            0,
            tolerance(2 * 10_000, 0),
        );
        assert!(profile.to_string().contains("subtracted"), "{profile}");
    });
}

#[test]
fn estimated_instructions_are_within_two_percent_of_known_work() {
    #[counted(name = "wrapper")]
    #[inline(never)]
    fn wrapper() {
        run_instructions(2_000);
        counted_loop(black_box(1_000));
    }
    require_pmu!();
    require_optimised!();
    check_each_way(|_| {
        // The dearer a draw is, the fewer there are. Beside registers, asking for faults makes it dear.
        let has_faults = std::env::var("PERFSCOPE_EVENTS").unwrap().contains(FAULTS);
        let asks = has_faults && may_read_registers() && !may_count_kernel();
        let turns: u64 = if asks { 1_200_000 } else { 400_000 };
        let outer = scope!("outer");
        (0..turns).for_each(|_| wrapper());
        drop(outer);
        let profile = totals();
        let paths: [&[&str]; 3] = [
            &["outer"],
            &["outer", "wrapper"],
            &["outer", "wrapper", "loop"],
        ];
        let [outer, wrapper, inner] = paths.map(|path| row(&profile, path));
        assert!(wrapper.is_estimated() && inner.is_estimated(), "{profile}");
        let found = [
            outer.count(INSTRUCTIONS),
            wrapper.self_count(INSTRUCTIONS),
            inner.count(INSTRUCTIONS),
        ];
        let each = found.map(|count| count.unwrap() as f64 / turns as f64);
        measured(&format!(
            "3,000, 2,000 and 1,000 instructions are estimated as {each:.1?}"
        ));
        for (found, length) in found.into_iter().zip([3_000, 2_000, 1_000]) {
            assert_near(found.unwrap(), turns * length, turns * length / 50);
        }
    });
}

#[test]
fn compensation_can_be_turned_off() {
    require_pmu!();
    child()
        .env("PERFSCOPE_EVENTS", INSTRUCTIONS)
        .env("PERFSCOPE_BUDGET", "off")
        .env("PERFSCOPE_COMPENSATE", "off")
        .check(|_| {
            loop_of_children::<true>();
            let profile = totals();
            assert!(
                row(&profile, &["parent", "child"])
                    .count(INSTRUCTIONS)
                    .unwrap()
                    > 10_000 * 30
            );
            assert!(!profile.to_string().contains("subtracted"), "{profile}");
        });
}

#[test]
fn futures_and_contexts_stay_close() {
    #[counted(name = "task")]
    async fn task() {
        run_instructions(10_000);
    }
    require_pmu!();
    require_optimised!();
    check_each_way(|_| {
        let parent = {
            let _parent = scope!("parent");
            perfscope::context()
        };
        for _ in 0..100 {
            block_on(task());
            let _in = parent.enter();
            run_instructions(10_000);
        }
        let profile = totals();
        // Where counters need `read()`, a guard's share is subtracted, and theirs differs a little.
        for path in ["task", "parent"] {
            assert_near(
                row(&profile, &[path]).count(INSTRUCTIONS).unwrap(),
                1_000_000,
                tolerance(100 * 30, 1_000_000),
            );
        }
    });
}

#[test]
fn a_measurement_around_regions_stays_close() {
    require_pmu!();
    require_optimised!();
    check_each_way(|_| {
        // A first entry makes a row, which is no part of the steady cost.
        counted_loop(black_box(2));
        let mut steady_runs = 0;
        for _ in 0..20 {
            let before = preemptions();
            let (_, counts) = measure(|| (0..100).for_each(|_| counted_loop(black_box(10_000))));
            let switched = preemptions() - before;
            steady_runs += u32::from(switched == 0);
            // The edge after a switch asks the kernel, which is not subtracted: see accuracy.md.
            assert_near(
                counts.get(INSTRUCTIONS).unwrap(),
                1_000_000,
                tolerance(100 * 20 + switched * 800, 1_000_000),
            );
        }
        assert!(steady_runs > 0, "every run was switched out");
    });
}

#[test]
fn a_whole_program_agrees_with_perf_stat() {
    require_pmu!();
    require!(has_perf(), "perf is not installed");
    let perf = [
        "perf",
        "stat",
        "-x,",
        "-o",
        "perf.csv",
        "-e",
        INSTRUCTIONS,
        "--",
    ];
    let child = child()
        .under(&perf)
        .env("PERFSCOPE_EVENTS", INSTRUCTIONS)
        .env("PERFSCOPE_OUTPUT", "out.json");
    let ended = child.check(|_| {
        let _main = scope!("main");
        let mut random = fastrand::Rng::with_seed(5);
        let mut numbers: Vec<u64> = (0..1_000_000).map(|_| random.u64(..)).collect();
        numbers.sort_unstable();
        black_box(numbers);
        run_instructions(400_000_000);
    });
    let csv = std::fs::read_to_string(ended.directory.path().join("perf.csv")).unwrap();
    let lines = csv.lines().filter(|line| line.contains("instructions"));
    let theirs: u64 = lines
        .filter_map(|line| line.split(',').next()?.parse::<u64>().ok())
        .sum();
    let ours = row(&ended.profile("out.json"), &["main"])
        .count(INSTRUCTIONS)
        .unwrap();
    measured(&format!(
        "a whole program is {ours} instructions, and {theirs} by perf stat"
    ));
    assert_near(ours, theirs, theirs / 100);
}

#[test]
fn a_process_scope_counts_other_threads_instructions() {
    require_pmu!();
    child().env("PERFSCOPE_EVENTS", INSTRUCTIONS).check(|_| {
        let all = perfscope::process_scope("all");
        let threads = [(); 2].map(|()| std::thread::spawn(|| run_instructions(25_000_000)));
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
        drop(all);
        assert_near(
            row(&totals(), &["all"]).count(INSTRUCTIONS).unwrap(),
            50_000_000,
            500_000,
        );
    });
}
