use super::*;

fn global(events: &[&str], rows: &[(&str, &[Option<u64>])]) -> Profile {
    let rows = rows
        .iter()
        .map(|(path, counts)| row(path, Place::Global, MS, counts));
    recorded(events, rows.collect())
        .regroup(Aggregate::Global)
        .unwrap()
}

#[test]
fn events_are_matched_by_name_and_a_missing_one_is_never_zero() {
    let first = global(
        &["faults", "cycles"],
        &[
            ("both", &[Some(1), Some(500)]),
            ("first", &[Some(2), Some(9)]),
        ],
    );
    let second = global(&["branches", "faults"], &[("both", &[Some(70), Some(10)])]);
    let merged = Profile::merge([first, second]).unwrap();

    let counts = |path| {
        ["faults", "cycles", "branches"].map(|event| merged.row(&[path]).unwrap().count(event))
    };
    assert_eq!(counts("both"), [Some(11), None, None]);
    assert_eq!(counts("first"), [Some(2), Some(9), None]);
    assert_eq!(merged.row(&["both"]).unwrap().calls(), 2);
    assert_eq!(
        merged.unavailable("branches"),
        Some("only 1 of the 2 merged profiles counted it")
    );
    assert_eq!(merged.unavailable("cycles"), None);
    assert!(
        merged
            .warnings()
            .iter()
            .any(|warning| warning.starts_with("cycles has no value"))
    );
}

#[test]
fn user_space_counts_are_not_added_to_whole_ones() {
    let whole = global(&["cycles"], &[("work", &[Some(100)])]);
    let mut user = whole.clone();
    user.events[0].user_only = true;
    let merged = Profile::merge([whole, user]).unwrap();
    assert_eq!(merged.row(&["work"]).unwrap().count("cycles"), None);
    assert!(merged.unavailable("cycles").unwrap().contains("kernel"));
}

#[test]
fn every_profiles_metrics_are_computed_over_the_sums() {
    let mut first = global(
        &["cycles", "instructions"],
        &[("work", &[Some(100), Some(300)])],
    );
    let mut second = global(
        &["cycles", "instructions"],
        &[("work", &[Some(300), Some(500)])],
    );
    first.metrics = ipc();
    second.metrics = MetricSet::for_test(&[
        ("CPI", "cycles / instructions", "", 1.0, ""),
        ("twice", "CPI * 2", "", 1.0, ""),
    ]);
    let merged = Profile::merge([first, second]).unwrap();
    let work = merged.row(&["work"]).unwrap();
    assert_eq!(
        ["IPC", "CPI", "twice"].map(|name| work.metric(name)),
        [2.0, 0.5, 1.0].map(Some)
    );
}

#[test]
fn process_scopes_of_several_runs_add_their_elapsed_times() {
    let run = |ids: [u32; 2], ns| {
        let rows = ids.map(|id| Row {
            scope: Scope::Process,
            ..row("solve", thread("w", id), ns, &[Some(5)])
        });
        recorded(&["faults"], rows.to_vec())
            .regroup(Aggregate::Thread)
            .unwrap()
    };
    let merged = Profile::merge([run([1, 2], 3 * MS), run([8, 9], 4 * MS)]).unwrap();
    assert_eq!(merged.rows().len(), 4);
    let global = merged.aggregate(Aggregate::Global).unwrap();
    let solve = global.row(&["solve"]).unwrap();
    assert_eq!(
        (solve.calls(), solve.wall_ns(), solve.count("faults")),
        (2, 7 * MS, Some(20))
    );
}

#[test]
fn the_result_has_the_finest_grouping_that_all_allow() {
    let mut rng = fastrand::Rng::with_seed(2);
    let by_cpu = random(&mut rng, false).regroup(Aggregate::Cpu).unwrap();
    let by_thread = random(&mut rng, true).regroup(Aggregate::Thread).unwrap();
    let mode_with = |other: Profile| {
        Profile::merge([by_cpu.clone(), other])
            .unwrap()
            .aggregation()
    };
    assert_eq!(mode_with(by_cpu.clone()), Aggregate::Cpu);
    assert_eq!(
        mode_with(by_cpu.aggregate(Aggregate::Die).unwrap()),
        Aggregate::Die
    );
    assert_eq!(mode_with(by_thread), Aggregate::Global);
    assert!(Profile::merge([]).is_err());
}

#[test]
fn one_machines_topology_is_not_applied_to_anothers_cpus() {
    let on = |socket| {
        let mut profile = recorded(
            &["faults"],
            vec![row("work", Place::Cpu(1), MS, &[Some(1)])],
        );
        profile.topology = topology(&[[1, socket, 0, 0, 0]]);
        profile.regroup(Aggregate::Cpu).unwrap()
    };
    let merged = Profile::merge([on(0), on(1)]).unwrap();
    assert!(merged.warnings()[0].contains("lay out their CPUs differently"));
    assert!(merged.aggregate(Aggregate::Socket).is_err());
}

#[test]
fn runs_that_spell_an_event_differently_add_up() {
    let first = global(&["page-faults"], &[("work", &[Some(1)])]);
    let second = global(&["faults"], &[("work", &[Some(20)])]);
    let merged = Profile::merge([first.clone(), second]).unwrap();
    assert_eq!(Vec::from_iter(merged.events()), ["page-faults"]);
    assert_eq!(merged.row(&["work"]).unwrap().count("faults"), Some(21));
    assert_eq!(merged.warnings(), [""; 0]);

    let both = global(&["page-faults", "faults"], &[("work", &[Some(1), Some(2)])]);
    let merged = Profile::merge([both.clone(), both]).unwrap();
    let counts = ["page-faults", "faults"].map(|key| merged.row(&["work"]).unwrap().count(key));
    assert_eq!(counts, [Some(2), Some(4)]);
}

#[test]
fn counts_from_unlike_sources_are_added_with_a_warning() {
    use CountSource::{Getrusage, Mixed, PerfEvent};
    for (sources, of_sum) in [
        ([Some(PerfEvent), Some(PerfEvent)], Some(PerfEvent)),
        ([Some(PerfEvent), Some(Getrusage)], Some(Mixed)),
        ([None, Some(Mixed)], Some(Mixed)),
        ([Some(Getrusage), None], None),
    ] {
        let runs = sources.map(|source| {
            let mut run = global(&["page-faults"], &[("work", &[Some(1)])]);
            run.events[0].source = source;
            run
        });
        let merged = Profile::merge(runs).unwrap();
        assert_eq!(merged.events[0].source, of_sum);
        assert_eq!(merged.warnings().len(), usize::from(of_sum == Some(Mixed)));
    }
}

#[test]
fn a_long_merge_holds_few_profiles_and_counts_them_all() {
    let name: std::sync::Arc<str> = "work".into();
    let part = |number: usize| {
        // Each profile that is still held has a reference to the name.
        assert!(std::sync::Arc::strong_count(&name) < 40);
        let mut part = match number {
            500 => global(&["faults", "cycles"], &[("work", &[Some(1), Some(1)])]),
            _ => global(&["faults"], &[("work", &[Some(1)])]),
        };
        part.rows[0].path = vec![name.clone()];
        part
    };
    let merged = Profile::merge((0..1000).map(part)).unwrap();
    let row = merged.row(&["work"]).unwrap();
    assert_eq!((row.calls(), row.count("faults")), (1000, Some(1000)));
    assert_eq!(
        merged.warnings(),
        [
            "cycles has no value in regions that ran without it: only 1 of the 1000 merged profiles counted it"
        ]
    );
}

#[test]
fn many_warnings_are_kept_once_and_in_order() {
    let part = Profile {
        warnings: (0..100_000).map(|number| number.to_string()).collect(),
        ..Profile::default()
    };
    let merged = Profile::merge([part.clone(), part.clone()]).unwrap();
    assert!(merged.warnings == part.warnings);
}

#[test]
fn a_difference_in_what_was_kept_or_subtracted_has_a_warning() {
    let keep_slowest: fn(&mut Profile) = |profile| profile.slowest_limit = 3;
    let compensate: fn(&mut Profile) = |profile| {
        profile.events[0].compensation = Some(Compensation {
            per_call: 1,
            per_child: 2,
        });
    };
    for (change, words) in [
        (keep_slowest, "slowest calls are of only those"),
        (compensate, "different overheads from instructions"),
    ] {
        let plain: Profile = global(&["instructions"], &[("work", &[Some(9)])]);
        let mut changed: Profile = plain.clone();
        change(&mut changed);
        let warnings = |other: Profile| Profile::merge([changed.clone(), other]).unwrap().warnings;
        assert!(warnings(plain).concat().contains(words), "{words}");
        assert_eq!(warnings(changed.clone()), [""; 0]);
    }
}
