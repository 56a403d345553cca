//! Reading counters from user space, and falling back on `read()`.

use super::*;

const EVENTS: &str = "task-clock,page-faults,cycles,instructions";

fn calls() -> (u64, u64) {
    kernel(|kernel| (kernel.truth.reads, kernel.truth.register_reads))
}

/// Checks a region's counts, and says whether it took any `read()` and any register read.
#[track_caller]
fn ways_of_an_exact_region(thread: &mut Thread) -> (bool, bool) {
    thread.region(|_| {});
    let before: (u64, u64) = calls();
    let region: Region = thread.region(|kernel| {
        kernel.work(MS);
        kernel.fault(7);
    });
    region.assert_exact("instructions");
    region.assert_exact("cycles");
    assert_eq!(region.value("page-faults"), Some(7));
    assert!(region.value("task-clock").unwrap().abs_diff(MS) < 5_000);
    (calls().0 > before.0, calls().1 > before.1)
}

#[test]
fn an_undisturbed_region_makes_no_system_call() {
    for rig in Rig::both() {
        let mut thread: Thread = rig.count(EVENTS);
        assert_eq!(ways_of_an_exact_region(&mut thread), (false, true));
        assert!(thread.meter.read_path().ends_with("counter registers"));
        let tally: Tally = thread.region(|kernel| kernel.work(MS)).tally("cycles");
        assert_close(Some(tally.running), MS);
    }
}

#[test]
fn a_register_is_sign_extended_from_its_width() {
    for (rig, register) in Rig::both().into_iter().zip([0xFFFF_FFFF_FFF0, 0xFFFF_FFF0]) {
        let (_fake_kernel, plan) = rig.with(|setup| setup.period = 116).plan("instructions");
        // The group is to start at 0, so the thread must retire nothing while it is enabled.
        kernel(|kernel| kernel.setup.pmus[0].speed = 0);
        let members = &plan.groups[0].members;
        let group = crate::counters::group::OpenGroup::start(members, true, None, 0).unwrap();
        kernel(|kernel| kernel.setup.pmus[0].speed = 1);
        kernel(|kernel| kernel.work(100));
        // SAFETY: the view does not outlive the group.
        let reading = unsafe { group.pages[0].view() }.read_register();
        assert_eq!(kernel(|kernel| kernel.last_register), (register, 116));
        assert_eq!(reading.map(|reading| reading.count()), Some(100));
    }
}

#[test]
fn counts_survive_the_register_overflowing() {
    let mut thread: Thread = Rig::neoverse().count(EVENTS);
    let region: Region = thread.region(|kernel| kernel.work(3_000 * MS));
    assert!(region.truth("instructions") > 1 << 32);
    region.assert_exact("instructions");
    region.assert_exact("cycles");
}

#[test]
fn an_index_of_zero_or_a_clear_capability_bit_means_read() {
    let refusals: [fn(&mut FakeHardware); 2] = [
        |setup| setup.shows_index = false,
        |setup| setup.allows_registers = false,
    ];
    for rig in Rig::both() {
        for refuse in refusals {
            let mut thread: Thread = rig.clone().with(refuse).count(EVENTS);
            assert_eq!(ways_of_an_exact_region(&mut thread), (true, false));
            drop(thread);

            // The same when the page changes in the middle of a region.
            let mut thread: Thread = rig.count(EVENTS);
            let region: Region = thread.region(|kernel| {
                kernel.work(MS);
                refuse(&mut kernel.setup);
                kernel.sleep(MS);
                kernel.work(MS);
            });
            region.assert_exact("instructions");
            assert_eq!(ways_of_an_exact_region(&mut thread), (true, false));
        }
    }
}

#[test]
fn a_lock_that_moves_during_a_read_means_a_retry() {
    for rig in Rig::both() {
        let mut thread: Thread = rig.count(EVENTS);
        let mut region: Region = thread.new_region();
        thread.call(&mut region, || {
            kernel(|kernel| kernel.work(MS));
            // Every event moves to another register, which is loaded afresh.
            before_next(KernelCall::Register, |kernel| kernel.hold(1));
        });
        region.assert_exact("instructions");
        region.assert_exact("cycles");
    }
}

#[test]
fn a_lock_that_never_stands_still_means_read() {
    for rig in Rig::both() {
        let mut thread: Thread = rig.count(EVENTS);
        // As under a debugger that steps.
        kernel(|kernel| kernel.interrupt = Some(Box::new(|kernel, _| kernel.sleep(1_000))));
        let region: Region = thread.region(|kernel| kernel.work(MS));
        region.assert_exact("instructions");
    }
}

#[test]
fn registers_that_are_slower_than_read_are_not_used() {
    for rig in Rig::both() {
        // As under a hypervisor that traps the instruction.
        let mut thread: Thread = rig.with(|setup| setup.register_ns = 1_500).count(EVENTS);
        assert_eq!(ways_of_an_exact_region(&mut thread), (true, false));
        assert!(thread.meter.read_path().ends_with("read() for each group"));
    }
}

#[test]
fn a_thread_that_cannot_map_reads_the_same_totals() {
    // It maps the signal, and then one page for each of two counters.
    for (rig, mappings) in (Rig::both().iter()).flat_map(|rig| (0..3).map(move |n| (rig, n))) {
        let (fake_kernel, plan) = rig.plan("task-clock,page-faults,{cycles,instructions}");
        assert!(plan.groups[0].by_register);
        kernel(|kernel| kernel.setup.mappings_left = mappings);
        let counters = Arc::new(ThreadCounters::open(plan, &[], false));
        let mut thread = Thread {
            meter: Meter::new(plan, Clock::fake(), counters, false),
            plan,
            _fake_kernel: fake_kernel,
        };
        assert_eq!(ways_of_an_exact_region(&mut thread), (true, false));
    }
}

#[test]
fn an_event_that_cannot_ask_for_its_register_is_still_counted() {
    let long = "armv8_pmuv3_0/event=0x1,long,name=long/";
    let mut thread: Thread = Rig::neoverse().count(&format!("instructions,{long}"));
    let region: Region = thread.region(|kernel| kernel.work(MS));
    region.assert_exact("instructions");
    assert_eq!(region.value("long"), Some(region.truth("instructions")));
}

#[test]
fn a_reading_from_another_thread_cuts_an_interval_in_two() {
    for rig in Rig::both() {
        let mut thread: Thread = rig.count(EVENTS);
        let mut region: Region = thread.new_region();
        thread.edge(None, Edge::Entry);
        kernel(|kernel| kernel.work(5 * MS));
        let remote = thread.meter.counters().read_remotely(Clock::fake());
        let before: u64 = kernel(|kernel| kernel.instructions_on(0));
        kernel(|kernel| kernel.work(2 * MS));
        region.instructions[0] = kernel(|kernel| kernel.instructions_on(0)) - before;
        thread.meter.split_at_reset(Some(&remote), false);
        thread.edge(Some(&mut region), Edge::Exit);
        region.assert_exact("instructions");
    }
}

#[test]
fn an_entry_that_is_switched_out_at_every_try_is_followed_by_a_real_reading() {
    for rig in Rig::both() {
        let mut thread: Thread = rig.count("task-clock,page-faults,cycles");
        let mut region: Region = thread.new_region();
        kernel(|kernel| kernel.sleep(MS));
        // Short enough that no reading is repeated for being slow.
        let preempt = |kernel: &mut Kernel, call: KernelCall| {
            if call == KernelCall::Read {
                kernel.sleep(MS / 1000);
            }
        };
        kernel(|kernel| kernel.interrupt = Some(Box::new(preempt)));
        thread.edge(None, Edge::Entry);
        kernel(|kernel| kernel.interrupt = None);
        kernel(|kernel| kernel.work(MS));
        let reads: u64 = kernel(|kernel| kernel.truth.reads);
        thread.edge(Some(&mut region), Edge::Exit);
        assert!(kernel(|kernel| kernel.truth.reads) > reads);
        assert_close(region.value("task-clock"), MS);
    }
}

#[test]
fn registers_that_disagree_with_read_are_not_used_and_a_warning_says_so() {
    for rig in Rig::both() {
        assert_eq!(rig.count(EVENTS).plan.warnings, [""; 0]);
        for error in [-1, 1, 1 << 20] {
            let mut thread: Thread =
                (rig.clone().with(|setup| setup.register_error = error)).count(EVENTS);
            assert_eq!(ways_of_an_exact_region(&mut thread), (true, false));
            let warnings: &[String] = &thread.plan.warnings;
            assert!(
                matches!(warnings, [only] if only.contains("disagreed with read()")),
                "{warnings:?}"
            );
        }
    }
}

#[test]
fn reads_that_trap_come_with_a_warning_though_neither_way_is_faster() {
    for rig in Rig::both() {
        for allows_registers in [true, false] {
            let trapping: Rig = rig.clone().with(|setup| {
                (setup.register_ns, setup.read_counter_ns) = (1_200, 1_200);
                setup.allows_registers = allows_registers;
            });
            let mut thread: Thread = trapping.count(EVENTS);
            thread
                .region(|kernel| kernel.work(MS))
                .assert_exact("cycles");
            let (explanation, remedy) = thread.plan.register_trouble.as_ref().unwrap().parts();
            assert!(explanation.contains("takes 1200 ns"), "{explanation}");
            assert!(remedy.unwrap().contains("PERFSCOPE_EVENTS"));
            assert_eq!(thread.plan.warnings.len(), 1);
        }
        // A system call that is slow by itself is no trap.
        let slow: Rig = rig.reading().with(|setup| setup.read_ns = 5_000);
        assert_eq!(slow.count(EVENTS).plan.warnings, [""; 0]);
    }
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn the_real_instruction_gives_exact_counts() {
    use std::io::Write;

    let Some(trap) = fake_kernel::trap::RdpmcTrap::install() else {
        let notice = b"skipped: the real instruction: `rdpmc` does not fault on this machine\n";
        return std::io::stderr().write_all(notice).unwrap();
    };
    let mut thread: Thread =
        (Rig::skylake().with(|setup| setup.runs_instruction = true)).count(EVENTS);
    assert_eq!(thread.plan.warnings, [""; 0]);
    assert_eq!(ways_of_an_exact_region(&mut thread), (false, true));
    // This is too much for the register's low half alone.
    let region: Region = thread.region(|kernel| kernel.work(3_000 * MS));
    assert!(region.truth("instructions") > 1 << 32);
    region.assert_exact("instructions");
    region.assert_exact("cycles");
    assert_eq!(trap.count(), calls().1);
}

#[test]
fn planning_reserves_the_hardware_once() {
    let (_fake_kernel, plan) = Rig::skylake().plan(&HARDWARE.join(","));
    assert!(plan.events.iter().all(|event| !event.parts.is_empty()));
    assert_eq!(kernel(|kernel| kernel.truth.hardware_reservations), 1);
}
