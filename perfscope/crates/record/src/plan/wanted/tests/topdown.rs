//! `TopdownL1` on fake machines. Counts are given by config, so the encodings are tested too.

use super::*;

const FOUR: [&str; 4] = ["frontend_bound", "backend_bound", "bad_spec", "retiring"];
const FRACTIONS: [(u64, f64); 5] = [
    (0x400, 2000.0),
    (0x8000, 400.0),
    (0x8100, 100.0),
    (0x8200, 200.0),
    (0x8300, 300.0),
];

/// Checks the percentages, and that exactly the given events of the PMU are opened.
#[track_caller]
fn check(fake: &FakeMachine, pmu: &str, counts: &[(u64, f64)], expected: &[(String, f64)]) {
    let wanted = plan(fake, "cs", "TopdownL1", "");
    assert_eq!(wanted.problems, []);
    let config_of = |event: &WantedEvent| match event.event.as_ref().unwrap().encodings.as_slice() {
        [only] => (only.pmu.as_deref() == Some(pmu)).then_some(only.config),
        _ => panic!("{} is on several PMUs", event.key),
    };
    let counts = BTreeMap::from_iter(counts.iter().copied());
    let opened = std::collections::BTreeSet::from_iter(wanted.events.iter().filter_map(config_of));
    assert!(opened.iter().eq(counts.keys()), "{opened:x?}");

    let values = values(&wanted.metrics, &|key| {
        let event = wanted.events.iter().find(|it| it.key == key)?;
        Some(counts[&config_of(event)?])
    });
    assert_eq!(values.len(), expected.len(), "{values:?}");
    for (name, percent) in expected {
        assert!((values[name] - percent).abs() < 1e-9, "{name}: {values:?}");
    }
}

fn four(suffix: &str, percents: [f64; 4]) -> Vec<(String, f64)> {
    (FOUR
        .iter()
        .map(|name| format!("{name}{suffix}"))
        .zip(percents))
    .collect()
}

fn with_slots(model: u32) -> FakeMachine {
    fake::icelake().x86("GenuineIntel", 6, model)
}

#[test]
fn skylake() {
    let shared = [
        (0x3c, 400.0),
        (0x13c, 40.0),
        (0x23c, 10.0),
        (0x19c, 200.0),
        (0x10e, 500.0),
        (0x2c2, 400.0),
    ];
    let expected = four("", [20.0, 26.0, 14.0, 40.0]);
    let with_smt = [&shared[..], &[(0x20_010d, 20.0)]].concat();
    check(&fake::skylake(), "cpu", &with_smt, &expected);
    let without = [&shared[..], &[(0x10d, 10.0)]].concat();
    check(&fake::skylake().cpus(1, 2, 1), "cpu", &without, &expected);
}

#[test]
fn intel_big_cores() {
    let counts = [&FRACTIONS[..], &[(0x100d, 40.0), (0x104_010d, 20.0)]].concat();
    for model in [0x7e, 0x6a, 0x8c, 0xa7] {
        check(
            &with_slots(model),
            "cpu",
            &counts,
            &four("", [18.0, 35.0, 7.0, 40.0]),
        );
    }
    let counts = [&FRACTIONS[..], &[(0x10ad, 40.0)]].concat();
    for model in [0x8f, 0xad, 0x97, 0xaa] {
        check(
            &with_slots(model),
            "cpu",
            &counts,
            &four("", [18.0, 30.0, 12.0, 40.0]),
        );
    }
    let alder_lake = four("@core", [18.0, 30.0, 12.0, 40.0]);
    check(&fake::alder_lake(), "cpu_core", &counts, &alder_lake);
    let lunar_lake = fake::alder_lake().x86("GenuineIntel", 6, 0xbd);
    check(
        &lunar_lake,
        "cpu_core",
        &FRACTIONS,
        &four("@core", [20.0, 30.0, 10.0, 40.0]),
    );
}

#[test]
fn any_pmu_that_lists_the_four_events_has_a_method() {
    let percents = [20.0, 30.0, 10.0, 40.0];
    let (arrow_lake, unheard_of) = (0xc6, 0xfe);
    check(
        &with_slots(unheard_of),
        "cpu",
        &FRACTIONS,
        &four("", percents),
    );
    let small = [(0x71, 200.0), (0x74, 300.0), (0x73, 100.0), (0xc2, 400.0)];
    for model in [arrow_lake, unheard_of] {
        let hybrid = fake::alder_lake().x86("GenuineIntel", 6, model);
        check(&hybrid, "cpu_core", &FRACTIONS, &four("@core", percents));
        check(&hybrid, "cpu_atom", &small, &four("@atom", percents));
    }
}

#[test]
fn intel_small_cores() {
    let counts = [(0x3c, 200.0), (0x71, 200.0), (0x74, 300.0), (0xc2, 400.0)];
    check(
        &fake::alder_lake(),
        "cpu_atom",
        &counts,
        &four("@atom", [20.0, 30.0, 10.0, 40.0]),
    );
    let counts = [
        (0x3c, 100.0),
        (0x71, 120.0),
        (0x74, 180.0),
        (0x72, 240.0),
        (0x73, 30.0),
    ];
    check(
        &fake::intel(0xaf),
        "cpu",
        &counts,
        &four("", [20.0, 30.0, 5.0, 40.0]),
    );
}

#[test]
fn zen() {
    for (fake, cycles) in [(fake::zen4(), 400.0), (fake::amd(26, 2), 300.0)] {
        let counts = [
            (0x76, cycles),
            (0x1_0000_01a0, 480.0),
            (0x1_0000_1ea0, 720.0),
            (0x1_0000_60a0, 120.0),
            (0xc1, 960.0),
            (0x7aa, 1080.0),
        ];
        let mut expected = four("", [20.0, 30.0, 5.0, 40.0]);
        expected.push(("smt_contention".into(), 5.0));
        check(&fake, "cpu", &counts, &expected);
    }
}

#[test]
fn neoverse() {
    for (midr, width, excess, percents) in [
        (0x411f_d401, 8.0, 0.0, [16.0, 30.0, 14.0, 40.0]),
        (0x410f_d4f0, 8.0, 0.0, [19.0, 27.0, 14.0, 40.0]),
        (0x410f_d493, 5.0, 0.0, [19.0, 27.0, 14.0, 40.0]),
        (0x410f_d492, 5.0, 100.0, [19.0, 27.0, 14.0, 40.0]),
    ] {
        let counts = [
            (0x11, 100.0),
            (0x10, 1.0),
            (0x3a, 80.0),
            (0x3b, 100.0),
            (0x3d, 30.0 * width),
            (0x3e, 20.0 * width + excess),
            (0x3f, 50.0 * width + excess),
        ];
        check(
            &fake::arm(midr, 0),
            "armv8_pmuv3_0",
            &counts,
            &four("", percents),
        );
    }
    let counts = [(0x11, 100.0), (0x23, 20.0), (0x24, 30.0)];
    let expected = [
        ("frontend_stall".into(), 20.0),
        ("backend_stall".into(), 30.0),
    ];
    check(&fake::neoverse_n1(), "armv8_pmuv3_0", &counts, &expected);
}

#[test]
fn where_it_cannot_be_counted_it_says_why() {
    for (fake, cause) in [
        (fake::zen3(), "AuthenticAMD-25-21"),
        (
            fake::no_pmu().x86("GenuineIntel", 6, 0x8f),
            "no hardware counters",
        ),
        (fake::intel(0x7e), "topdown-"),
    ] {
        let wanted = plan(&fake, "cs", "topdownl1", "");
        assert_eq!(wanted.problems, []);
        assert!(names(&wanted.metrics).starts_with(&FOUR.join(" ")));
        for metric in wanted.metrics.shown() {
            let reason = metric.unavailable.as_ref().unwrap().as_str();
            assert!(reason.contains(cause), "{}: {reason}", metric.name);
        }
        assert!(wanted.events[1..].iter().all(|it| it.event.is_err()));
    }
}

#[test]
fn slots_leads_every_top_down_event() {
    let fractions = "topdown-fe-bound topdown-be-bound topdown-bad-spec topdown-retiring";
    let all = format!("cs [slots {fractions} int_misc.uop_dropping int_misc.clears_count]");
    let fake = fake::icelake();
    for (events, metrics, groups) in [
        ("cs", "TopdownL1", &*all),
        (
            "cs",
            "retiring",
            "cs [slots topdown-retiring topdown-fe-bound topdown-be-bound topdown-bad-spec]",
        ),
        (
            "topdown-retiring,cs,topdown-fe-bound",
            "none",
            "[slots topdown-retiring topdown-fe-bound] cs",
        ),
        ("topdown-retiring,slots", "none", "[slots topdown-retiring]"),
        (
            "{r1,topdown-retiring,slots}",
            "none",
            "{slots r1 topdown-retiring}",
        ),
        (
            "slots,{r1,topdown-retiring}",
            "none",
            "slots {slots#2 r1 topdown-retiring}",
        ),
    ] {
        assert_eq!(layout(&plan(&fake, events, metrics, "")), groups);
    }

    let wanted = plan(&fake, "topdown-retiring:uD", "none", "");
    let encoding = |at: usize| wanted.events[at].event.as_ref().unwrap().encodings[0].clone();
    let (leader, member) = (encoding(wanted.groups[0].members[0]), encoding(0));
    assert!(leader.is_slots() && leader.exclude_kernel && leader.pinned && !member.pinned);
}
