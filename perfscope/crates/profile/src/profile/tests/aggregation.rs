use std::collections::BTreeMap;

use super::*;

fn by_group(profile: &Profile, event: &str) -> Vec<(String, Option<u64>)> {
    profile
        .rows()
        .map(|row| (row.group().unwrap_or_default(), row.count(event)))
        .collect()
}

#[test]
fn each_cpus_ipc_comes_from_its_own_counts() {
    let cycles = [116_057_380, 86_084_722, 99_423_125, 98_272_994];
    let instructions = [53_369_217, 33_378_058, 58_150_086, 40_029_703];
    let rows = (0..4).map(|cpu| {
        row(
            "work",
            Place::Cpu(cpu as u32),
            MS,
            &[Some(cycles[cpu]), Some(instructions[cpu])],
        )
    });
    let mut profile = recorded(&["cycles", "instructions"], rows.rev().collect());
    profile.metrics = ipc();
    let profile = profile.regroup(Aggregate::Cpu).unwrap();

    let shown: Vec<String> = profile
        .rows()
        .map(|row| format!("{} {:.2}", row.group().unwrap(), row.metric("ipc").unwrap()))
        .collect();
    assert_eq!(shown, ["CPU0 0.46", "CPU1 0.39", "CPU2 0.58", "CPU3 0.41"]);
    let global = profile.aggregate(Aggregate::Global).unwrap();
    assert_eq!(
        global.row(&["work"]).unwrap().metric("IPC"),
        Some(184_927_064.0 / 399_838_221.0)
    );
}

#[test]
fn every_modes_rows_add_up_to_the_global_row() {
    let figures = |row: &Row| {
        let mut figures = vec![
            row.calls,
            row.open,
            row.items.unwrap_or(0),
            row.wall_ns.total,
            row.wall_ns.own,
            row.call_time.calls(),
        ];
        for tally in row
            .counts
            .iter()
            .flatten()
            .flat_map(|count| [count.total, count.own])
        {
            figures.extend([
                tally.raw,
                tally.enabled,
                tally.running,
                tally.scaled,
                tally.unseen,
                tally.overhead,
            ]);
        }
        figures
    };
    let sums = |profile: &Profile| {
        let mut sums: BTreeMap<_, Vec<u64>> = BTreeMap::new();
        for row in &profile.rows {
            let sum = sums.entry(row.path.clone()).or_insert_with(|| vec![0; 30]);
            sum.iter_mut()
                .zip(figures(row))
                .for_each(|(sum, figure)| *sum += figure);
        }
        sums
    };
    let mut rng = fastrand::Rng::with_seed(5);
    for _ in 0..100 {
        for mode in Aggregate::ALL {
            let recorded = random(&mut rng, mode == Aggregate::Thread);
            let global = recorded.clone().regroup(Aggregate::Global).unwrap();
            let grouped = recorded.clone().regroup(mode).unwrap();
            assert_eq!(sums(&global), sums(&recorded));
            assert_eq!(sums(&global).len(), global.rows.len());
            assert_eq!(sums(&grouped), sums(&global), "{mode}");
            assert_eq!(
                grouped.aggregate(Aggregate::Global).unwrap().rows,
                global.rows,
                "{mode}"
            );
        }
    }
}

#[test]
fn a_profile_without_the_detail_says_so() {
    let rows = vec![
        row("work", Place::Cpu(0), MS, &[Some(1)]),
        row("work", Place::Cpu(1), MS, &[Some(2)]),
    ];
    let mut profile = recorded(&["faults"], rows).regroup(Aggregate::Cpu).unwrap();
    assert!(
        profile
            .aggregate(Aggregate::Core)
            .unwrap_err()
            .to_string()
            .contains("no topology")
    );
    assert!(
        profile
            .aggregate(Aggregate::Thread)
            .unwrap_err()
            .to_string()
            .ends_with("PERFSCOPE_AGGREGATE=thread")
    );

    // One socket in two nodes.
    profile.topology = topology(&[[0, 0, 0, 0, 0], [1, 0, 0, 1, 1]]);
    let via = |first, second| profile.aggregate(first).unwrap().aggregate(second);
    assert_eq!(
        by_group(&via(Aggregate::Core, Aggregate::Node).unwrap(), "faults"),
        [("N0".into(), Some(1)), ("N1".into(), Some(2))]
    );
    assert_eq!(
        by_group(&via(Aggregate::Node, Aggregate::Socket).unwrap(), "faults"),
        [("S0".into(), Some(3))]
    );
    for (first, second) in [
        (Aggregate::Socket, Aggregate::Node),
        (Aggregate::Core, Aggregate::Cpu),
        (Aggregate::Global, Aggregate::Core),
    ] {
        let message = via(first, second).unwrap_err().to_string();
        assert!(
            message.contains(&format!("`{first}`, which lacks the detail for `{second}`")),
            "{message}"
        );
    }
}

#[test]
fn missing_topology_files_lose_no_count() {
    let rows = [(0, 1), (1, 20), (9, 300)]
        .map(|(cpu, faults)| row("work", Place::Cpu(cpu), MS, &[Some(faults)]));
    let mut profile = recorded(&["faults"], rows.to_vec());
    let bare = CpuPosition {
        cpu: 1,
        ..CpuPosition::default()
    };
    profile.topology.cpus = vec![
        CpuPosition {
            cpu: 0,
            core: Some(4),
            socket: Some(1),
            ..bare
        },
        bare,
    ];
    let groups = |mode| by_group(&profile.clone().regroup(mode).unwrap(), "faults");
    assert_eq!(
        groups(Aggregate::Core),
        [("S1-D0-C4".into(), Some(1)), ("unplaced".into(), Some(320))]
    );
    assert_eq!(
        groups(Aggregate::Node),
        [("N0".into(), Some(21)), ("unplaced".into(), Some(300))]
    );
}

#[test]
fn a_system_scopes_time_is_not_multiplied_by_its_cpus() {
    let system = |cpu, faults, energy| Row {
        scope: Scope::System,
        ..row("solve", Place::Cpu(cpu), 5 * MS, &[Some(faults), energy])
    };
    // Two calls, with an uncore event on CPU0 alone, beside a thread's region of the same name.
    let mut rows = vec![
        system(0, 1, Some(70)),
        system(1, 2, None),
        system(0, 10, Some(7)),
        system(1, 20, None),
    ];
    rows.push(row("solve", Place::Cpu(0), MS, &[Some(1000), None]));
    let profile = recorded(&["faults", "energy"], rows)
        .regroup(Aggregate::Global)
        .unwrap();
    let found: Vec<_> = profile
        .rows()
        .map(|row| {
            (
                row.scope(),
                row.calls(),
                row.wall_ns(),
                row.count("faults"),
                row.count("energy"),
            )
        })
        .collect();
    assert_eq!(
        found,
        [
            (Scope::Thread, 1, MS, Some(1000), None),
            (Scope::System, 2, 10 * MS, Some(33), Some(77))
        ]
    );
}

#[test]
fn one_threads_count_does_not_pass_for_the_whole() {
    let rows = vec![
        row("work", thread("a", 1), MS, &[Some(5), Some(7)]),
        row("work", thread("b", 2), MS, &[Some(5), None]),
    ];
    let profile = recorded(&["faults", "cycles"], rows)
        .regroup(Aggregate::Global)
        .unwrap();
    let work = profile.row(&["work"]).unwrap();
    assert_eq!(
        (work.count("faults"), work.count("cycles")),
        (Some(10), None)
    );
    assert!(profile.unavailable("cycles").is_some());
}

#[test]
fn an_event_that_ran_too_briefly_has_a_reason_until_it_adds_up() {
    let brief = |cpu| {
        let mut row = row("work", Place::Cpu(cpu), MS, &[None, Some(600)]);
        row.counts[0] = Some(leaf(Tally::scale(100, 2 * MS, MS / 2)));
        row
    };
    let mut profile = recorded(&["cycles", "instructions"], vec![brief(0), brief(1)]);
    profile.metrics = ipc();
    let profile = profile.regroup(Aggregate::Cpu).unwrap();
    assert!(profile.unavailable("cycles").unwrap().contains("1 ms"));
    assert!(
        profile
            .unavailable("IPC")
            .unwrap()
            .starts_with("needs cycles")
    );

    // A file holds only the words, and the same must hold after a trip through one.
    let loaded = Profile::from_json(&crate::report::json::render(&profile)).unwrap();
    let brief = profile.unavailable("cycles").unwrap();
    for profile in [&profile, &loaded] {
        assert_eq!(
            profile.unavailable_by_cause(),
            [(brief, ["cycles", "IPC"].into())]
        );
        assert!(
            profile
                .aggregate(Aggregate::Global)
                .unwrap()
                .unavailable
                .is_empty()
        );
    }

    let global = profile.aggregate(Aggregate::Global).unwrap();
    let work = global.row(&["work"]).unwrap();
    assert_eq!(
        (
            work.count("cycles"),
            work.coverage("cycles"),
            work.metric("IPC")
        ),
        (Some(800), Some(0.25), Some(1.5))
    );
}

#[test]
fn modes_parse_as_people_type_them() {
    assert_eq!(" Socket ".parse(), Ok(Aggregate::Socket));
    for (typed, hint) in [
        ("threads", "`thread`?"),
        ("per-core", "`core`?"),
        ("", "choose from global"),
    ] {
        assert!(
            typed
                .parse::<Aggregate>()
                .unwrap_err()
                .to_string()
                .contains(hint),
            "{typed}"
        );
    }
}
