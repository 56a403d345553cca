//! Faults inside system calls, on a thread that may not count the kernel.

use super::*;
use crate::sys::usage::fake::{CALLS, Calls};

fn ordinary_thread(rig: Rig, events: &str, per_cpu: bool) -> Thread {
    // Planning tries `getrusage` with a real fault, and only then may the fake one answer.
    CALLS.set(None);
    let rig: Rig = rig.with(|setup| setup.is_privileged = false);
    let (fake_kernel, plan) = rig.plan(events);
    CALLS.set(Some(Calls::default()));
    rig.open(fake_kernel, plan, per_cpu)
}

fn usage_calls() -> u64 {
    CALLS.get().unwrap().usage
}

#[test]
fn they_are_counted_however_the_thread_reads_its_events() {
    let unmapped = || Rig::skylake().with(|setup| setup.mappings_left = 0);
    for per_cpu in [false, true] {
        for (rig, events) in [
            (Rig::skylake(), "page-faults"),
            (Rig::skylake(), "page-faults,minor-faults"),
            (unmapped(), "page-faults"),
            (Rig::skylake(), "page-faults,{cycles,instructions}"),
            (Rig::neoverse(), "page-faults,{cycles,instructions}"),
            (Rig::skylake(), "page-faults,{cycles},{instructions}"),
            (Rig::skylake().reading(), "page-faults,instructions"),
        ] {
            let mut thread: Thread = ordinary_thread(rig, events, per_cpu);
            assert!(!thread.plan.events[0].info.user_only);
            for (seen, unseen, sleeps) in
                [(0, 5, false), (3, 5, false), (3, 5, true), (3, 0, false)]
            {
                kernel(|kernel| kernel.fault_in_kernel(100));
                let region: Region = thread.region(|kernel| {
                    kernel.work(MS);
                    kernel.fault(seen);
                    kernel.fault_in_kernel(unseen);
                    if sleeps {
                        kernel.sleep(MS);
                    }
                });
                assert_eq!(region.value("page-faults"), Some(seen + unseen), "{events}");
                if events.contains("instructions") {
                    region.assert_exact("instructions");
                }
            }
        }
    }
}

#[test]
fn only_an_interval_that_could_hold_one_takes_a_system_call() {
    for events in ["page-faults", "page-faults,instructions"] {
        let mut thread: Thread = ordinary_thread(Rig::skylake(), events, false);
        thread.region(|_| ());
        for (ns, expected) in [(200, 0), (240, 1), (MS, 1)] {
            let before = (usage_calls(), kernel(|kernel| kernel.truth.reads));
            thread.region(|kernel| kernel.work(ns));
            assert_eq!(usage_calls() - before.0, expected, "{events}: {ns}");
            assert_eq!(kernel(|kernel| kernel.truth.reads), before.1);
        }
    }
}

#[test]
fn no_system_call_is_made_for_faults_in_user_space_alone() {
    let mut thread: Thread = ordinary_thread(Rig::skylake(), "page-faults:u,instructions", false);
    let before: u64 = usage_calls();
    let region: Region = thread.region(|kernel| {
        kernel.fault(2);
        kernel.fault_in_kernel(5);
    });
    assert_eq!(region.value("page-faults:u"), Some(2));
    assert_eq!(usage_calls(), before);
}

#[test]
fn the_hot_path_with_registers_leaves_its_system_call_out_of_every_figure() {
    let mut thread: Thread = ordinary_thread(Rig::skylake(), "page-faults,instructions", false);
    let totals = |thread: &Thread| {
        let mut totals = Amounts::zero(thread.plan.slot_count);
        thread.meter.copy_totals_to(&mut totals);
        totals
    };
    let amounts = SharedAmounts::new(thread.plan.slot_count);
    thread.region(|_| ());
    let before: Amounts = totals(&thread);
    kernel(|kernel| {
        kernel.work(MS);
        kernel.fault_in_kernel(5);
    });
    // The library's own instructions, between its two readings of the register.
    let mut registers_read = 0..;
    let interrupt = move |kernel: &mut Kernel, call: KernelCall| {
        if call == KernelCall::Register && registers_read.next() == Some(1) {
            kernel.work(50);
        }
    };
    kernel(|kernel| kernel.interrupt = Some(Box::new(interrupt)));
    assert!(thread.meter.enter_and_find_faults::<1>(&amounts).is_some());

    let (mut charged, mut measured) = (Amounts::zero(thread.plan.slot_count), totals(&thread));
    amounts.copy_to(&mut charged);
    measured.subtract(&before);
    for amounts in [&charged, &measured] {
        let counts = (thread.plan.events.iter()).map(|event| amounts.slot(event.parts[0].slot));
        assert_eq!(Vec::from_iter(counts), [5, 2 * MS]);
    }
    assert_eq!(
        measured.all_running_ticks(thread.plan),
        charged.all_running_ticks(thread.plan)
    );
    assert_eq!(thread.meter.hot_readings().0, 1);
}
