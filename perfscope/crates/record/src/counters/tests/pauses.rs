//! Edges in which a hypervisor or an interrupt takes the CPU. No switch shows it.

use super::*;

const PAUSE_NS: u64 = 3 * MS;

/// Enough for two readings of every CPU.
const EDGE_NS: u64 = 20_000;

/// Runs `check` with an interruption before each call that an edge makes, in turn.
fn at_each_call(action: fn(&mut Kernel), check: impl Fn(&dyn Fn(&mut Kernel))) {
    for position in 0..40 {
        println!("before call {position}");
        check(&|kernel| {
            let mut calls_seen = 0..;
            kernel.interrupt = Some(Box::new(move |kernel, _| {
                if calls_seen.next() == Some(position) {
                    action(kernel);
                }
            }));
        });
    }
}

fn pause(kernel: &mut Kernel) {
    kernel.pause(PAUSE_NS);
}

#[test]
fn a_pause_in_an_edge_is_not_charged_to_a_later_region() {
    let unmapped: Rig = Rig::skylake().with(|setup| setup.mappings_left = 0);
    let unprivileged: Rig = Rig::skylake().with(|setup| setup.is_privileged = false);
    let fault_and_pause: fn(&mut Kernel) = |kernel| {
        kernel.fault(1);
        pause(kernel);
    };
    for (rig, per_cpu, action) in [
        (Rig::skylake(), false, pause as fn(&mut Kernel)),
        (Rig::skylake(), false, fault_and_pause),
        (Rig::skylake(), true, pause),
        (unprivileged, true, pause),
        (unmapped, false, pause),
    ] {
        at_each_call(action, |interrupt| {
            let mut thread: Thread = rig.start("task-clock,page-faults", per_cpu);
            thread.region(|kernel| {
                kernel.sleep(MS);
                interrupt(kernel);
            });
            kernel(|kernel| kernel.interrupt = None);
            let later: Region = thread.region(|kernel| {
                kernel.work(MS);
                kernel.sleep(10 * MS);
            });
            let cpu_ns: u64 = later.value("task-clock").unwrap();
            assert!(cpu_ns.abs_diff(MS) < EDGE_NS, "{cpu_ns}");
        });
    }
}

#[test]
fn a_switch_takes_one_reading_and_a_paused_reading_one_more() {
    for (pause_ns, expected) in [(0, 1), (10_000, 1), (PAUSE_NS, 2)] {
        let mut thread: Thread = Rig::skylake().count("task-clock,page-faults");
        let before: u64 = kernel(|kernel| kernel.truth.reads);
        before_next(KernelCall::Read, move |kernel| kernel.pause(pause_ns));
        thread.region(|kernel| kernel.sleep(MS));
        thread.region(|kernel| kernel.work(MS));
        assert_eq!(kernel(|kernel| kernel.truth.reads) - before, expected);
    }
}

#[test]
fn readings_that_are_always_slow_stop_being_repeated() {
    let mut thread: Thread = Rig::skylake().count("task-clock,page-faults");
    kernel(|kernel| kernel.setup.read_ns = MS);
    let before: u64 = kernel(|kernel| kernel.truth.reads);
    (0..10).for_each(|_| drop(thread.region(|kernel| kernel.sleep(MS))));
    assert_eq!(kernel(|kernel| kernel.truth.reads) - before, 10 + 2);
}

#[test]
fn a_pause_between_two_readings_is_not_taken_for_multiplexing() {
    for (rig, last_cpu) in [
        (Rig::skylake().reading(), 0),
        (Rig::skylake().reading(), 1),
        (Rig::skylake(), 0),
    ] {
        for is_in_entry in [false, true] {
            at_each_call(pause, |interrupt| {
                let mut thread: Thread = rig.count_per_cpu("page-faults,instructions");
                let mut region: Region = thread.new_region();
                kernel(|kernel| kernel.sleep(MS));
                if is_in_entry {
                    kernel(interrupt);
                }
                thread.call(&mut region, || {
                    kernel(|kernel| {
                        kernel.interrupt = None;
                        kernel.work(5 * MS);
                        kernel.migrate(1);
                        kernel.work(5 * MS);
                        kernel.migrate(last_cpu);
                        if !is_in_entry {
                            interrupt(kernel);
                        }
                    });
                });
                region.assert_exact("instructions");
            });
        }
    }
}

#[test]
fn an_event_that_takes_no_counter_is_never_scaled() {
    const BREAKPOINT: &str = "mem:0x1000:w";
    at_each_call(
        |kernel| kernel.migrate(1),
        |interrupt| {
            let mut thread: Thread = Rig::skylake().count_per_cpu(BREAKPOINT);
            let mut parent: Region = thread.new_region();
            kernel(|kernel| kernel.work(MS / 10));
            kernel(interrupt);
            thread.edge(Some(&mut parent), Edge::Entry);
            assert_eq!(parent.tally(BREAKPOINT).coverage(), 1.0);
        },
    );
}
