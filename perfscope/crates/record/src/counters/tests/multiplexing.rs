//! Scaling, and readings that are odd or missing.

use super::*;

/// Makes the next reads of a group of one give these counts, enabled times and running times.
fn script(readings: &[[u64; 3]]) {
    let mut readings = Vec::from(readings).into_iter();
    let tamper = move |words: &mut Vec<u64>| {
        let [count, enabled, running] = readings.next().unwrap();
        *words = vec![1, enabled, running, count];
    };
    kernel(|kernel| kernel.tamper = Some(Box::new(tamper)));
}

/// The tally of a region whose two edges give these readings.
fn tally_between(rig: Rig, entry: [u64; 3], exit: [u64; 3]) -> Tally {
    let (fake_kernel, plan) = rig.reading().plan("instructions");
    script(&[[0, 0, 0], entry, exit]);
    let counters = Arc::new(ThreadCounters::open(plan, &[], false));
    let mut thread = Thread {
        meter: Meter::new(plan, Clock::fake(), counters, false),
        plan,
        _fake_kernel: fake_kernel,
    };
    let region: Region = thread.region(|kernel| kernel.work(MS));
    region.tally("instructions")
}

fn fail_reads(fail: bool) {
    kernel(|kernel| kernel.tamper = fail.then(|| Box::new(Vec::clear) as _));
}

#[test]
fn readings_are_subtracted_before_they_are_scaled() {
    for rig in Rig::both() {
        let tally: Tally = tally_between(rig, [1000, 100, 10], [1100, 200, 110]);
        assert_eq!((tally.value(), tally.coverage()), (Some(100), 1.0));
    }
}

#[test]
fn running_ahead_of_enabled_is_unscaled() {
    for rig in Rig::both() {
        let tally: Tally = tally_between(rig, [1000, 100, 100], [1700, 200, 201]);
        assert_eq!((tally.value(), tally.coverage()), (Some(700), 1.0));
    }
}

#[test]
fn no_running_time_is_not_counted() {
    for rig in Rig::both() {
        let tally: Tally = tally_between(rig, [1000, 100, 10], [1000, 5 * MS, 10]);
        assert_eq!((tally.value(), tally.coverage()), (None, 0.0));
    }
}

#[test]
fn a_zero_length_read_is_not_counted() {
    for rig in Rig::both() {
        let mut thread: Thread = rig.reading().count("page-faults,cycles,instructions");
        fail_reads(true);
        let region: Region = thread.region(|kernel| {
            kernel.work(5 * MS);
            kernel.fault(3);
        });
        assert_eq!(region.value("instructions"), None);
        assert_eq!(region.value("page-faults"), Some(3));
    }
}

#[test]
fn what_a_failed_read_missed_is_not_charged_to_a_later_region() {
    for rig in Rig::both() {
        let mut thread: Thread = rig.reading().count("instructions");
        fail_reads(true);
        thread.region(|kernel| kernel.work(50 * MS));
        let mut region: Region = thread.new_region();
        thread.call(&mut region, || {
            kernel(|kernel| kernel.work(2 * MS));
            fail_reads(false);
        });
        assert_eq!(region.value("instructions"), None);
        let next: Region = thread.region(|kernel| kernel.work(2 * MS));
        next.assert_exact("instructions");
    }
}

#[test]
fn more_events_than_counters_are_scaled() {
    for rig in Rig::both() {
        let mut thread: Thread = rig.count(&format!("task-clock,{}", HARDWARE.join(",")));
        let region: Region = thread.region(|kernel| {
            kernel.work(150 * MS);
            kernel.sleep(500 * MS);
            kernel.work(150 * MS);
        });
        HARDWARE.iter().for_each(|key| region.assert_estimated(key));
        assert_close(region.value("task-clock"), 300 * MS);
        assert_eq!(region.tally("task-clock").coverage(), 1.0);
    }
}

#[test]
fn many_short_calls_are_scaled_once() {
    for rig in Rig::both() {
        let mut thread: Thread = rig
            .with(|setup| setup.read_ns = 20)
            .count(&HARDWARE.join(","));
        let mut region: Region = thread.new_region();
        for _ in 0..300 {
            thread.call(&mut region, || kernel(|kernel| kernel.work(MS / 3)));
            kernel(|kernel| kernel.work(MS / 7));
        }
        HARDWARE.iter().for_each(|key| region.assert_estimated(key));
    }
}

#[test]
fn a_group_that_had_no_turn_in_a_short_region_is_not_counted() {
    for rig in Rig::both() {
        let events = "{cycles,branches,branch-misses},{instructions,cache-misses}";
        let mut thread: Thread = rig.count(events);
        let region: Region = thread.region(|kernel| kernel.work(10_000));
        let (counted, uncounted) = match region.value("cycles") {
            Some(_) => ("cycles", "instructions"),
            None => ("instructions", "cycles"),
        };
        region.assert_exact(counted);
        assert_eq!(region.value(uncounted), None);
    }
}

#[test]
fn counters_that_another_user_takes_for_a_while_are_scaled() {
    for rig in Rig::both() {
        let mut thread: Thread = rig.count("{cycles,instructions}");
        // The registers can be read at both edges, and only the lock tells of the gap.
        let region: Region = thread.region(|kernel| {
            kernel.work(10 * MS);
            kernel.hold(3);
            kernel.work(30 * MS);
            kernel.hold(0);
        });
        region.assert_estimated("instructions");
        assert!((region.tally("instructions").coverage() - 0.25).abs() < 0.001);
        let next: Region = thread.region(|kernel| kernel.work(MS));
        next.assert_exact("instructions");
    }
}

#[test]
fn a_pinned_group_is_exact_among_multiplexed_ones() {
    for rig in Rig::both() {
        let events = "cycles,branches,branch-misses,cache-misses,instructions:D";
        let mut thread: Thread = rig.count(events);
        let region: Region = thread.region(|kernel| kernel.work(200 * MS));
        region.assert_exact("instructions:D");
        region.assert_estimated("cycles");
    }
}

#[test]
fn a_pinned_group_that_loses_its_counters_misses_only_cpu_time() {
    for rig in Rig::both().into_iter().chain([Rig::skylake().reading()]) {
        let mut thread: Thread = rig.count("{cycles,instructions}:D");
        let mut region: Region = thread.region(|kernel| kernel.work(10 * MS));
        kernel(|kernel| kernel.hold(3));
        let later: Region = thread.region(|kernel| kernel.work(10 * MS));
        assert_eq!(later.value("instructions"), None);
        thread.call(&mut region, || {
            kernel(|kernel| kernel.work(10 * MS));
            kernel(|kernel| kernel.sleep(900 * MS));
        });
        region.assert_estimated("instructions");
    }
}

#[test]
fn counters_that_the_program_disables_are_not_counted() {
    for rig in Rig::both().into_iter().chain([Rig::alder_lake()]) {
        for per_cpu in [false, true] {
            let mut thread: Thread = rig.start("page-faults,instructions", per_cpu);
            kernel(|kernel| kernel.disable_all());
            let region: Region = thread.region(|kernel| kernel.work(5 * MS));
            assert_eq!(region.value("instructions"), None);
            assert_eq!(region.value("page-faults"), None);
        }
    }
}

#[test]
fn software_events_that_the_program_disabled_for_a_while_are_not_counted() {
    let mut thread: Thread = Rig::skylake().count("task-clock,page-faults");
    kernel(Kernel::disable_all);
    // Stopping a software event leaves its page as it was, so nothing shows until it starts again.
    let region: Region = thread.region(|kernel| {
        kernel.work(5 * MS);
        kernel.fault(100);
    });
    thread.region(Kernel::enable_all);
    assert_eq!(region.value("page-faults"), None);
}

#[test]
fn a_switch_inside_an_edge_is_not_taken_for_disabled_events() {
    for clock_readings in 0..6 {
        let mut thread: Thread = Rig::skylake().count("task-clock,page-faults");
        let mut region: Region = thread.new_region();
        let mut calls_seen = 0..;
        let preempt = move |kernel: &mut Kernel, call: KernelCall| {
            if call == KernelCall::Clock && calls_seen.next() == Some(clock_readings) {
                kernel.sleep(20 * MS);
            }
        };
        thread.call(&mut region, || {
            kernel(|kernel| kernel.work(5 * MS));
            kernel(|kernel| kernel.fault(3));
            kernel(|kernel| kernel.interrupt = Some(Box::new(preempt)));
        });
        assert_eq!(region.value("page-faults"), Some(3));
        assert_close(region.value("task-clock"), 5 * MS);
    }
}

#[test]
fn time_on_another_cpu_is_not_scaled_away() {
    for rig in Rig::both() {
        let mut thread: Thread = rig.count_per_cpu("page-faults,instructions");
        let region: Region = thread.region(|kernel| {
            kernel.work(60 * MS);
            kernel.fault(300);
            kernel.migrate(1);
            kernel.work(140 * MS);
            kernel.fault(700);
        });
        let on = |key: &str| [0, 1, 2].map(|cpu| region.value_on(key, cpu).unwrap());
        assert_eq!(on("instructions"), [120_000_000, 280_000_000, 0]);
        assert_eq!(on("page-faults"), [300, 700, 0]);
        region.assert_exact("instructions");
    }
}

#[test]
fn each_cpu_is_scaled_by_the_time_spent_on_it() {
    for rig in Rig::both() {
        let mut thread: Thread = rig.count_per_cpu(&HARDWARE.join(","));
        let region: Region = thread.region(|kernel| {
            kernel.work(60 * MS);
            kernel.migrate(1);
            kernel.work(140 * MS);
        });
        assert_eq!(region.instructions[..2], [120_000_000, 280_000_000]);
        for key in HARDWARE {
            region.assert_estimated(key);
            assert_close(region.value_on(key, 0), 120_000_000 * per_instruction(key));
            assert_close(region.value_on(key, 1), 280_000_000 * per_instruction(key));
        }
    }
}

#[test]
fn a_move_while_the_cpus_are_read_is_not_charged_to_a_later_region() {
    for reads in 0..8 {
        let mut thread: Thread = Rig::skylake().count_per_cpu("context-switches");
        let mut calls_seen = 0..;
        let preempt = move |kernel: &mut Kernel, call: KernelCall| {
            if call == KernelCall::Read && calls_seen.next() == Some(reads) {
                kernel.migrate(3);
            }
        };
        thread.region(|kernel| {
            kernel.migrate(1);
            kernel.interrupt = Some(Box::new(preempt));
        });
        kernel(|kernel| kernel.interrupt = None);
        let later: Region = thread.region(|kernel| kernel.migrate(2));
        assert_eq!(later.value("context-switches"), Some(1));
    }
}
