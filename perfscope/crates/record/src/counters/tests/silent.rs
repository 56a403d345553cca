//! Events that open and run, but never count.

use perfscope_events::reason::Cause;
use perfscope_profile::profile::Place;
use perfscope_profile::profile::test_support::row;

use super::*;

const BRANCH_MISSES: (u32, u64) = (0, 5);
const STALLS: (u32, u64) = (0, 8);

fn guest() -> Rig {
    let cpuinfo = "vendor_id : GenuineIntel\nflags : fpu hypervisor lahf_lm";
    let machine: FakeMachine = fake::skylake().file("proc/cpuinfo", cpuinfo);
    Rig::new(machine, RegisterStyle::X86, &[(4, 2)])
}

fn silencing(rig: Rig, event: (u32, u64)) -> Rig {
    rig.with(|setup| setup.silent.push(event))
}

#[test]
fn one_that_the_trial_must_raise_is_not_counted_and_neither_are_its_metrics() {
    for rig in [guest(), Rig::neoverse(), Rig::skylake()] {
        let rig: Rig = silencing(rig, BRANCH_MISSES);
        let mut thread: Thread = rig.count("{cycles,instructions,branches,branch-misses}");
        let region: Region = thread.region(|kernel| kernel.work(MS));
        region.assert_exact("branches");
        assert_eq!(region.value("branch-misses"), None);
        let reason = &thread.plan.unavailable["branch-misses"];
        assert_eq!(*reason.cause(), Cause::Untrustworthy);
        let set = &thread.plan.metrics;
        let with_values: Vec<&str> = (set.shown().iter().zip(set.evaluate(&region)))
            .filter_map(|(metric, value)| value.map(|_| &*metric.name))
            .collect();
        assert_eq!(with_values, ["IPC", "CPI"]);
    }
}

#[test]
fn an_event_of_the_kernel_alone_is_tried_in_user_space() {
    let (_fake_kernel, plan) = silencing(guest(), BRANCH_MISSES).plan("branches:k,branch-misses:k");
    assert_eq!(Vec::from_iter(plan.unavailable.keys()), ["branch-misses:k"]);
}

#[test]
fn an_event_that_gets_no_counter_for_its_trial_is_kept() {
    let rig: Rig = silencing(guest(), BRANCH_MISSES).with(|setup| setup.pmus[0].held = 4);
    let (_fake_kernel, plan) = rig.plan("branch-misses");
    assert!(plan.unavailable.is_empty() && plan.events[0].may_be_silent);
}

#[test]
fn any_other_is_doubted_for_as_long_as_it_has_counted_nothing() {
    let warning = |rig: Rig, counts: &[Option<u64>]| {
        let (_fake_kernel, plan) = rig.plan("stalled-cycles-backend");
        assert!(plan.unavailable.is_empty());
        let rows = (counts.iter()).map(|&count| row("work", Place::Global, MS, &[count]));
        plan.warning_of_doubtful_zeros(&Vec::from_iter(rows))
    };
    for rig in [guest(), Rig::neoverse()] {
        let silent = || silencing(rig.clone(), STALLS);
        let text: String = warning(silent(), &[Some(0), None]).unwrap();
        assert!(
            text.starts_with("stalled-cycles-backend may be wrong"),
            "{text}"
        );
        assert_eq!(warning(silent(), &[Some(0), Some(1)]), None);
        assert_eq!(warning(silent(), &[None]), None);
        assert_eq!(
            warning(rig.clone(), &[Some(0)]),
            None,
            "it counted in its trial"
        );
    }
    let bare_metal: Rig = silencing(Rig::skylake(), STALLS);
    assert_eq!(warning(bare_metal, &[Some(0)]), None);
}

#[test]
fn the_doubt_extends_to_the_metrics_that_read_the_event() {
    let rig: Rig = guest().with(|setup| setup.pmus[0].held = 4);
    let (_fake_kernel, plan) = rig.plan("cycles,instructions,branches,branch-misses");
    let rows = [row("work", Place::Global, MS, &[9, 9, 9, 0].map(Some))];
    let text: String = plan.warning_of_doubtful_zeros(&rows).unwrap();
    assert!(
        text.starts_with("branch-misses, branch_miss, branch_mpki may be"),
        "{text}"
    );
}
