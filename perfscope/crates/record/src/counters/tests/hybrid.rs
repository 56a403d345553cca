//! Threads that move between two kinds of core.

use super::*;

fn hybrids() -> [Rig; 3] {
    [
        Rig::alder_lake(),
        Rig::alder_lake().reading(),
        Rig::big_little(),
    ]
}

/// Out to `other` and back, ending on the CPU where it began.
fn round_trip(kernel: &mut Kernel, other: u32) {
    let home: u32 = kernel.cpu();
    kernel.work(60 * MS);
    kernel.migrate(other);
    kernel.work(140 * MS);
    kernel.migrate(home);
    kernel.work(20 * MS);
}

#[test]
fn both_pmus_are_added_and_neither_is_extrapolated() {
    for rig in hybrids() {
        for per_cpu in [false, true] {
            let other: u32 = rig.other_kind();
            let mut thread: Thread = rig.start("task-clock,cycles,instructions", per_cpu);
            let regions: [Region; 4] = [
                thread.region(|kernel| kernel.work(3 * MS)),
                thread.region(|kernel| round_trip(kernel, other)),
                thread.region(|kernel| {
                    kernel.work(1_000);
                    kernel.migrate(other);
                    kernel.work(5 * MS);
                }),
                thread.region(|kernel| kernel.work(1_000)),
            ];
            for region in regions {
                region.assert_exact("instructions");
                region.assert_exact("cycles");
            }
        }
    }
}

#[test]
fn each_pmu_is_scaled_by_the_time_on_its_own_cores() {
    let events = format!("{0},{0}", HARDWARE.join(","));
    for rig in hybrids() {
        for per_cpu in [false, true] {
            let mut thread: Thread = rig.start(&events, per_cpu);
            let region: Region = thread.region(|kernel| round_trip(kernel, rig.other_kind()));
            HARDWARE.iter().for_each(|key| region.assert_estimated(key));
        }
    }
}

#[test]
fn a_group_is_split_for_the_watchdog_on_cores_that_it_was_not_tried_on() {
    let rig = Rig::new(
        with_watchdog(fake::alder_lake()),
        RegisterStyle::X86,
        &[(8, 3), (6, 1)],
    );
    let mut thread: Thread = rig.count(&format!("{{{}}}", HARDWARE[..6].join(",")));
    assert_eq!(thread.group_sizes(), [6, 5, 1]);
    let region: Region = thread.region(|kernel| round_trip(kernel, 4));
    (HARDWARE[..6].iter()).for_each(|key| region.assert_estimated(key));
}

#[test]
fn an_event_of_one_pmu_counts_only_there() {
    let key = "cpu_atom/instructions/";
    let mut thread: Thread = Rig::alder_lake().count(key);
    assert_eq!(thread.plan.warnings, [""; 0]);
    let region: Region = thread.region(|kernel| round_trip(kernel, 4));
    let config: u64 = thread.plan.groups[0].members[0].attributes.config[0];
    let truth: u64 = region.instructions[4] * fake_kernel::per_instruction(config);
    assert_eq!(
        (region.value(key), region.tally(key).coverage()),
        (Some(truth), 1.0)
    );
}

#[test]
fn a_thread_short_of_descriptors_does_not_extrapolate_over_the_other_cores() {
    let key = "cpu_atom/instructions/";
    // Two for the thread's own counters, and one for the clock of each of eight CPUs.
    for (limit, per_cpu) in [(9, false), (9, true), (10, false), (10, true)] {
        let rig: Rig = Rig::alder_lake().with(|setup| setup.descriptor_limit = limit);
        let mut thread: Thread = rig.start(key, per_cpu);
        let region: Region = thread.region(|kernel| round_trip(kernel, 4));
        let config: u64 = thread.plan.groups[0].members[0].attributes.config[0];
        let truth: u64 = region.instructions[4] * fake_kernel::per_instruction(config);
        assert_eq!(region.value(key), (limit == 10).then_some(truth));
    }
}

#[test]
fn an_event_that_one_kind_of_core_lacks_comes_with_a_warning() {
    let thread: Thread = Rig::alder_lake().count("topdown-heavy-ops");
    let [warning] = &thread.plan.warnings[..] else {
        panic!("{:?}", thread.plan.warnings);
    };
    assert!(warning.contains("topdown-heavy-ops") && warning.contains("cpu_core"));
}

#[test]
fn a_software_member_is_counted_once() {
    for rig in hybrids() {
        for events in ["{instructions,task-clock}", "{task-clock,instructions}"] {
            let mut thread: Thread = rig.count(events);
            let region: Region = thread.region(|kernel| round_trip(kernel, rig.other_kind()));
            region.assert_exact("instructions");
            assert_close(region.value("task-clock"), 220 * MS);
            drop(thread);

            // Nor is it cut off from a group that had no counters while it was being tried.
            let busy = |setup: &mut FakeHardware| setup.pmus[0].held = setup.pmus[0].counters;
            let mut thread: Thread = rig.clone().with(busy).count(events);
            kernel(|kernel| kernel.hold(0));
            let region: Region = thread.region(|kernel| round_trip(kernel, rig.other_kind()));
            assert_close(region.value("task-clock"), 220 * MS);
        }
    }
}

#[test]
fn a_move_between_seeing_a_register_and_reading_it_does_not_fault() {
    // On the larger core these take registers that the smaller one lacks.
    let cases = [
        (Rig::alder_lake(), "{cycles,instructions}", 6, [0, 4]),
        (Rig::big_little(), "{cycles,instructions}", 4, [2, 0]),
        (
            Rig::big_little(),
            "armv8_cortex_a55/inst_retired/",
            0,
            [0, 2],
        ),
    ];
    for (rig, events, held, [larger, smaller]) in cases {
        let mut thread: Thread = rig.count(events);
        kernel(|kernel| {
            let pmu = kernel.setup.pmus.iter_mut().max_by_key(|pmu| pmu.counters);
            pmu.unwrap().held = held;
            kernel.migrate(larger);
        });
        let mut region: Region = thread.new_region();
        thread.call(&mut region, || {
            kernel(|kernel| kernel.work(MS));
            before_next(KernelCall::Register, move |kernel| kernel.migrate(smaller));
        });
        let tally: Tally = region.tally(&thread.plan.events[0].info.key);
        assert!(tally.raw > 0 && !tally.is_estimate(), "{tally:?}");
    }
}

#[test]
fn a_move_just_after_the_registers_were_read_does_not_count_their_time_again() {
    for per_cpu in [false, true] {
        let mut thread: Thread =
            Rig::alder_lake().start("minor-faults,major-faults,cycles", per_cpu);
        let mut region: Region = thread.new_region();
        thread.call(&mut region, || {
            kernel(|kernel| kernel.work(5 * MS));
            kernel(|kernel| kernel.fault(1));
            before_next(KernelCall::Read, |kernel| kernel.migrate(4));
        });
        region.assert_exact("cycles");
    }
}

#[test]
fn registers_that_both_intel_cores_have_are_used() {
    let mut thread: Thread = Rig::alder_lake().count("cycles,instructions");
    for cpu in [0, 4] {
        thread.region(|kernel| kernel.migrate(cpu));
        let reads: u64 = kernel(|kernel| kernel.truth.reads);
        let region: Region = thread.region(|kernel| kernel.work(MS));
        region.assert_exact("instructions");
        assert_eq!(kernel(|kernel| kernel.truth.reads), reads);
    }
}

/// A PMU's `cpus` file lists only the CPUs that are online.
fn alder_lake_with_atoms(online: &str) -> Rig {
    let fake: FakeMachine = fake::alder_lake().pmu_files("cpu_atom", &[("cpus", online)]);
    Rig::new(fake, RegisterStyle::X86, &[(8, 3), (6, 1)])
}

#[test]
fn a_pmu_whose_cores_are_all_offline_adds_nothing() {
    for per_cpu in [false, true] {
        let mut thread: Thread = alder_lake_with_atoms("").start("{cycles,instructions}", per_cpu);
        let region: Region = thread.region(|kernel| round_trip(kernel, 1));
        region.assert_exact("instructions");
        assert_eq!(thread.plan.warnings, [""; 0]);
    }
}

#[test]
fn a_cpu_that_comes_online_later_is_counted_rightly_or_not_at_all() {
    for (online, per_cpu) in [("4-6", false), ("4-6", true), ("", false), ("", true)] {
        let mut thread: Thread = alder_lake_with_atoms(online).start("instructions", per_cpu);
        kernel(|kernel| kernel.setup.pmus[1].cpus.push(7));
        kernel(|kernel| kernel.migrate(7));
        for region in [
            thread.region(|kernel| kernel.work(5 * MS)),
            thread.region(|kernel| kernel.work(2 * MS)),
        ] {
            match per_cpu || online.is_empty() {
                true => assert_eq!(region.value("instructions"), None),
                false => region.assert_exact("instructions"),
            }
        }
        let region: Region = thread.region(|kernel| {
            kernel.migrate(0);
            kernel.work(MS);
        });
        assert_eq!(
            region.tally("instructions").raw,
            region.truth("instructions")
        );
    }
}

/// What a generic or raw event truly counted on the CPU that stands for its kind of core.
fn truth_of_part(thread: &Thread, region: &Region, group: usize, cpu: u32) -> u64 {
    let config: u64 = thread.plan.groups[group].members[0].attributes.config[0];
    region.instructions[cpu as usize] * fake_kernel::per_instruction(config)
}

#[test]
fn a_generic_event_that_one_kind_of_core_refuses_is_counted_on_the_other() {
    let key = "L1-dcache-load-misses";
    let (kind, config) = perfscope_events::event::generic_code(key).unwrap();
    let on = |pmu: u64| (kind, config | pmu << 32);
    let rig: Rig = Rig::alder_lake().with(|setup| setup.lacks = vec![on(10)]);
    let mut thread: Thread = rig.count(&format!("{key},L1-dcache-loads,cycles,instructions"));
    let region: Region = thread.region(|kernel| round_trip(kernel, 4));
    assert_eq!(
        region.value(key),
        Some(truth_of_part(&thread, &region, 0, 0))
    );
    region.assert_exact("instructions");
    let warning = format!("{key} exists only on cpu_core, so it leaves out work on other cores");
    assert_eq!(thread.plan.warnings, [warning]);

    let metrics = &thread.plan.metrics;
    let (lopsided, sound): (Vec<usize>, Vec<usize>) = (0..metrics.shown().len())
        .partition(|&metric| metrics.keys(metric).iter().any(|it| it == key));
    let is_withheld = |metric: &usize| metrics.shown()[*metric].unavailable.is_some();
    assert!(!lopsided.is_empty() && lopsided.iter().all(is_withheld));
    assert!(!sound.is_empty() && !sound.iter().any(is_withheld));
    drop(thread);

    let thread: Thread = rig.with(|setup| setup.lacks.push(on(4))).count(key);
    let cause = thread.plan.unavailable[key].cause();
    assert_eq!(*cause, perfscope_events::reason::Cause::Errno(libc::ENOENT));
}

#[test]
fn a_kernel_without_extended_types_counts_generic_events_by_each_pmus_own() {
    for is_privileged in [true, false] {
        let rig = Rig::new(
            with_watchdog(fake::big_little()),
            RegisterStyle::Arm,
            &[(4, 1), (6, 3)],
        );
        let rig: Rig = rig.with(|setup| {
            (setup.has_extended_type, setup.is_privileged) = (false, is_privileged);
        });
        let mut thread: Thread = rig.count("{cycles,instructions},branch-misses");
        let members = thread.plan.groups.iter().flat_map(|group| &group.members);
        let codes = members.map(|member| (member.attributes.kind, member.attributes.config[0]));
        assert_eq!(
            Vec::from_iter(codes),
            [(8, 0x11), (8, 0x08), (9, 0x11), (9, 0x08)]
        );
        assert_eq!(thread.group_sizes(), [2, 2]);

        let region: Region = thread.region(|kernel| round_trip(kernel, 2));
        let truth = truth_of_part(&thread, &region, 0, 0) + truth_of_part(&thread, &region, 1, 2);
        assert_eq!(region.value("cycles"), Some(truth));
        // These PMUs do not list it.
        assert!(thread.plan.unavailable.contains_key("branch-misses"));
    }
}

#[test]
fn top_down_events_beside_others_need_no_clock_for_each_cpu() {
    let events = "{cycles,instructions},{cpu_core/slots/,cpu_core/topdown-retiring/}";
    let mut thread: Thread = Rig::alder_lake().count(events);
    assert!(!thread.plan.needs_residency_clocks);
    // Two events on each kind of core, the top-down pair, and the one that gives the signal.
    assert_eq!(kernel(|kernel| kernel.open_descriptors()), 7);
    let region: Region = thread.region(|kernel| round_trip(kernel, 4));
    region.assert_exact("instructions");
}

#[test]
fn the_default_events_with_top_down_take_the_documented_descriptors() {
    for (fake, descriptors) in [
        (fake::alder_lake(), 22),
        (with_watchdog(fake::alder_lake()), 22 + 8),
    ] {
        // Each kind's general counters, and the fixed ones for cycles and instructions.
        let Rig { machine, setup } = Rig::new(fake, RegisterStyle::X86, &[(8 + 2, 3), (6 + 2, 1)]);
        let request = Request {
            metrics: Some("TopdownL1"),
            ..Request::default()
        };
        let wanted = plan::wanted(&request, &machine, &Resolver::new(&machine, None));
        let _fake_kernel = FakeKernelGuard::install(setup);
        let plan: Plan = plan::fit(
            &wanted,
            &machine,
            &KernelProbe,
            &crate::config::Config::new(),
        );
        let _counters = ThreadCounters::open(&plan, &machine.present_cpus(), false);
        assert_eq!(kernel(|kernel| kernel.open_descriptors()), descriptors);
    }
}
