//! What the planner makes of groups, and what they then count.

use perfscope_events::metric::{Count, Inputs};

use super::*;

const FOUR: &str = "cycles,instructions,branches,branch-misses";

#[test]
fn a_group_that_fits_is_kept_and_exact() {
    for rig in Rig::both() {
        let mut thread: Thread = rig.count(&format!("{{{FOUR}}}"));
        assert_eq!(
            (thread.group_sizes(), thread.plan.warnings.len()),
            (vec![4], 0)
        );
        let region: Region = thread.region(|kernel| kernel.work(50 * MS));
        FOUR.split(',').for_each(|key| region.assert_exact(key));
    }
}

#[test]
fn a_group_that_opens_but_never_runs_is_split_and_scaled() {
    for rig in Rig::both_with_watchdog() {
        for (modifier, warnings) in [(":W", 0), ("", 1)] {
            let mut thread: Thread = rig.count(&format!("{{{FOUR}}}{modifier}"));
            assert_eq!(thread.group_sizes(), [3, 1]);
            assert_eq!(thread.plan.warnings.len(), warnings);
            let region: Region = thread.region(|kernel| kernel.work(100 * MS));
            FOUR.split(',').for_each(|key| region.assert_estimated(key));
        }
    }
}

#[test]
fn a_strict_group_that_does_not_open_is_split_with_a_warning() {
    for rig in Rig::both() {
        let group: String = format!("{{{}}}", HARDWARE.join(","));
        let mut thread: Thread = rig.count(&group);
        assert_eq!(thread.group_sizes(), [4, 3]);
        assert!(thread.plan.warnings[0].contains(&format!("{group} does not fit")));
        let region: Region = thread.region(|kernel| kernel.work(100 * MS));
        HARDWARE.iter().for_each(|key| region.assert_estimated(key));
    }
}

#[test]
fn software_members_stop_with_their_group() {
    for rig in Rig::both() {
        for group in ["{instructions,task-clock},", "{task-clock,instructions},"] {
            let mut thread: Thread = rig.count(&(group.repeat(8) + "task-clock"));
            let region: Region = thread.region(|kernel| kernel.work(200 * MS));
            let key = |name: &str, copy: u32| match copy {
                1 => name.to_owned(),
                _ => format!("{name}#{copy}"),
            };
            let raw_clock = |copy: u32| region.tally(&key("task-clock", copy)).raw;
            let ratio: f64 = (1..=8).map(raw_clock).sum::<u64>() as f64 / raw_clock(9) as f64;
            assert!((3.999..=4.0).contains(&ratio), "{ratio}");
            (1..=8).for_each(|copy| region.assert_estimated(&key("instructions", copy)));
        }
    }
}

#[test]
fn faults_in_a_hardware_group_are_counted_beside_ungrouped_ones() {
    for rig in Rig::both() {
        let mut thread: Thread = rig.count("{instructions,page-faults},page-faults");
        let region: Region = thread.region(|kernel| {
            kernel.work(MS);
            kernel.fault(12);
        });
        region.assert_exact("instructions");
        assert_eq!(region.value("page-faults"), Some(12));
        assert_eq!(region.value("page-faults#2"), Some(12));
    }
}

#[test]
fn top_down_events_stay_behind_slots_and_are_never_read_from_registers() {
    let icelake = || {
        Rig::new(
            with_watchdog(fake::icelake()),
            RegisterStyle::X86,
            &[(4, 2)],
        )
    };
    for rig in [
        icelake(),
        icelake().with(|setup| setup.is_privileged = false),
    ] {
        for (events, sizes) in [
            ("topdown-retiring,topdown-be-bound".to_owned(), &[3][..]),
            (
                format!("{{{FOUR},topdown-be-bound,topdown-retiring}}"),
                &[6, 1],
            ),
        ] {
            let mut thread: Thread = rig.count(&events);
            assert_eq!(thread.group_sizes(), sizes);
            let region: Region = thread.region(|kernel| kernel.work(100 * MS));
            for (key, config) in [("slots", 0x400), ("topdown-retiring", 0x8000)] {
                let truth: u64 =
                    region.truth("instructions") * fake_kernel::per_instruction(config);
                assert_close(region.value(key), truth);
            }
            assert_eq!(kernel(|kernel| kernel.truth.register_reads), 0);
        }
    }
}

#[test]
fn an_ordinary_user_counts_user_space_and_is_told() {
    for rig in Rig::both() {
        let rig: Rig = rig.with(|setup| setup.is_privileged = false);
        let mut thread: Thread = rig.count("instructions,cycles:k,cpu-migrations");
        let region: Region = thread.region(|kernel| kernel.work(MS));
        region.assert_exact("instructions");
        assert!(thread.plan.events[0].info.user_only);
        for key in ["cycles:k", "cpu-migrations"] {
            assert_eq!(region.value(key), None);
            assert!(thread.plan.unavailable[key].as_str().contains("paranoid=1"));
        }
    }
}

#[test]
fn a_pmu_that_opens_and_does_not_count_is_refused() {
    let rig: Rig = Rig::skylake().with(|setup| setup.pmus[0].speed = 0);
    let mut thread: Thread = rig.count("instructions,page-faults");
    let region: Region = thread.region(|kernel| kernel.fault(2));
    assert_eq!(region.value("instructions"), None);
    assert_eq!(region.value("page-faults"), Some(2));
    assert_eq!(
        *thread.plan.unavailable["instructions"].cause(),
        perfscope_events::reason::Cause::Untrustworthy
    );
}

#[test]
fn one_breakpoint_too_many_costs_only_itself() {
    let breakpoints: Vec<String> = (1..=5).map(|page| format!("mem:0x{page}000:w")).collect();
    let mut thread: Thread = Rig::skylake().count(&(breakpoints.join(",") + ",instructions"));
    let region: Region = thread.region(|kernel| kernel.work(MS));
    region.assert_exact("instructions");
    assert_eq!(region.value(&breakpoints[3]), Some(0));
    assert!(
        thread.plan.unavailable[&breakpoints[4]]
            .as_str()
            .contains("no more breakpoint registers")
    );
}

impl Inputs for Region {
    fn count(&self, key: &str) -> Option<Count> {
        self.value(key).map(|value| Count {
            value: value as f64,
            uncompensated: value as f64,
            compensated: false,
        })
    }

    fn duration_ns(&self) -> Option<f64> {
        None
    }

    fn aggregated(&self) -> u32 {
        1
    }
}

#[test]
fn a_metric_with_a_missing_input_or_a_zero_divisor_has_no_value() {
    let metrics = |region: &Region| -> Vec<(String, f64)> {
        let set = &region.plan.metrics;
        (set.shown().iter().zip(set.evaluate(region)))
            .filter_map(|(metric, value)| Some((metric.name.to_string(), value?.value)))
            .collect()
    };
    for rig in Rig::both() {
        let mut thread: Thread = rig.count("{cycles,instructions}:D,{branches,branch-misses}");
        assert_eq!(metrics(&thread.region(|_| {})), []);
        let whole: Vec<(String, f64)> = metrics(&thread.region(|kernel| kernel.work(MS)));
        kernel(|kernel| kernel.hold(1));
        let partial: Vec<(String, f64)> = metrics(&thread.region(|kernel| kernel.work(MS)));
        assert!(partial.contains(&("IPC".to_owned(), 0.5)), "{partial:?}");
        assert!(partial.len() < whole.len(), "{whole:?}");
    }
}

#[test]
fn cycles_in_user_space_are_not_divided_by_all_cpu_time() {
    for is_privileged in [true, false] {
        let rig: Rig = Rig::skylake().with(|setup| setup.is_privileged = is_privileged);
        let mut thread: Thread = rig.count("task-clock,page-faults,cycles,instructions");
        let region: Region = thread.region(|kernel| kernel.work(MS));
        let set = &region.plan.metrics;
        let values = Vec::from_iter(set.shown().iter().zip(set.evaluate(&region)));
        let has_value = |name: &str| values.iter().any(|it| it.0.name == name && it.1.is_some());
        assert_eq!(
            ["GHz", "IPC", "fault_rate"].map(has_value),
            [is_privileged, true, true]
        );
    }
}
