mod saved;
mod topdown;
mod vendors;

use std::collections::BTreeMap;

use perfscope_events::machine::fake::{self, FakeMachine};
use perfscope_events::metric::{Count, Inputs};

use super::*;

const SOFTWARE: &str = "task-clock page-faults context-switches cpu-migrations";

/// Empty text stands for an unset variable.
fn plan(fake: &FakeMachine, events: &str, metrics: &str, file: &str) -> Wanted {
    let path = fake.root().join("metrics.json");
    std::fs::write(&path, file).unwrap();
    let request = Request {
        events: Some(events).filter(|it| !it.is_empty()),
        metrics: Some(metrics).filter(|it| !it.is_empty()),
        metrics_file: Some(path.as_path()).filter(|_| !file.is_empty()),
        ..Request::default()
    };
    let machine = fake.machine();
    let wanted = wanted(&request, &machine, &Resolver::new(&machine, None));
    let mut members: Vec<_> = (wanted.groups.iter().flat_map(|it| it.members.clone())).collect();
    members.sort_unstable();
    assert_eq!(members, Vec::from_iter(0..wanted.events.len()));
    wanted
}

fn file(metrics: &[(&str, &str)]) -> String {
    let object = |(name, formula): &(&str, &str)| serde_json::json!({"MetricName": name, "MetricExpr": formula});
    serde_json::Value::from_iter(metrics.iter().map(object)).to_string()
}

/// Strict groups are in braces, and others in brackets.
fn layout(wanted: &Wanted) -> String {
    let describe = |group: &WantedGroup| {
        let keys = group
            .members
            .iter()
            .map(|&at| wanted.events[at].key.as_str());
        let keys = keys.collect::<Vec<_>>().join(" ");
        match (group.strict, group.members.len()) {
            (true, _) => format!("{{{keys}}}"),
            (false, 1) => keys,
            (false, _) => format!("[{keys}]"),
        }
    };
    Vec::from_iter(wanted.groups.iter().map(describe)).join(" ")
}

fn names(set: &MetricSet) -> String {
    Vec::from_iter(set.shown().iter().map(|it| it.name.as_str())).join(" ")
}

struct Row<'a>(&'a dyn Fn(&str) -> Option<f64>);

impl Inputs for Row<'_> {
    fn count(&self, key: &str) -> Option<Count> {
        self.0(key).map(Count::plain)
    }

    fn duration_ns(&self) -> Option<f64> {
        Some(4e6)
    }

    fn aggregated(&self) -> u32 {
        1
    }
}

/// The metrics that have a value.
fn values(set: &MetricSet, count: &dyn Fn(&str) -> Option<f64>) -> BTreeMap<String, f64> {
    let values = set.shown().iter().zip(set.evaluate(&Row(count)));
    (values.filter_map(|(metric, value)| Some((metric.name.clone(), value?.value)))).collect()
}

fn from<'a>(counts: &'a [(&str, f64)]) -> impl Fn(&str) -> Option<f64> + 'a {
    |key| Some(counts.iter().find(|(it, _)| *it == key)?.1)
}

#[test]
fn the_default_events_bring_the_metrics_that_they_allow() {
    for fake in [fake::zen4(), fake::no_pmu(), fake::alder_lake()] {
        let wanted = plan(&fake, "", "", "");
        let hardware = "[cycles instructions branches branch-misses]";
        assert_eq!(layout(&wanted), format!("{SOFTWARE} {hardware}"));
        assert_eq!(wanted.problems, []);
        let counts = [
            ("task-clock", 2e6),
            ("page-faults", 10.0),
            ("context-switches", 4.0),
            ("cpu-migrations", 2.0),
            ("cycles", 6e6),
            ("instructions", 12e6),
            ("branches", 48e3),
            ("branch-misses", 12e3),
        ];
        let expected = [
            ("IPC", 2.0),
            ("CPI", 0.5),
            ("GHz", 3.0),
            ("cpu_util", 50.0),
            ("branch_miss", 25.0),
            ("branch_mpki", 1.0),
            ("fault_rate", 5000.0),
            ("switch_rate", 2000.0),
            ("migration_rate", 1000.0),
        ];
        assert_eq!(wanted.metrics.shown().len(), expected.len());
        let expected = expected.map(|(name, value)| (name.to_owned(), value));
        assert_eq!(values(&wanted.metrics, &from(&counts)), expected.into());
    }
}

#[test]
fn chosen_events_allow_metrics_under_any_spelling() {
    let fake = fake::zen4();
    for (events, metrics, groups) in [
        ("page-faults", "", "page-faults"),
        (
            "faults,task-clock",
            "cpu_util fault_rate",
            "faults task-clock",
        ),
        (
            "cycles:u,instructions:u",
            "IPC CPI",
            "[cycles:u instructions:u]",
        ),
        (
            "CPU-Cycles,r1,instructions",
            "IPC CPI",
            "[CPU-Cycles instructions] r1",
        ),
        (
            "{cycles,instructions}:u",
            "IPC CPI",
            "{cycles instructions}",
        ),
        ("cycles:u,instructions:k", "", "cycles:u instructions:k"),
        ("{cycles}:u,{instructions}:k", "", "{cycles} {instructions}"),
        (
            "{cycles},{instructions}",
            "IPC CPI",
            "{cycles} {instructions}",
        ),
        ("cycles:D,instructions", "IPC CPI", "cycles:D instructions"),
        (
            "l1d-load-miss,L1-dcache-loads",
            "l1d_miss",
            "[l1d-load-miss L1-dcache-loads]",
        ),
        (
            "cycles:u,cycles:k,instructions:u,instructions:k",
            "IPC:u IPC:k CPI:u CPI:k",
            "[cycles:u instructions:u] [cycles:k instructions:k]",
        ),
    ] {
        let wanted = plan(&fake, events, "", "");
        assert_eq!(names(&wanted.metrics), metrics, "{events}");
        assert_eq!(layout(&wanted), groups, "{events}");
    }
}

#[test]
fn a_selection_adds_only_what_is_missing() {
    let fake = fake::skylake();
    for (events, metrics, groups) in [
        ("cs", "ipc", "cs [instructions cycles]"),
        ("cs", " none ", "cs"),
        ("cs", "GHz,switch_rate", "cs cycles task-clock"),
        ("cpu-cycles", "IPC , CPI,", "[cpu-cycles instructions]"),
        ("cycles", "IPC:u", "cycles [instructions:u cycles:u]"),
        (
            "cs",
            "IPC,Branch",
            "cs [instructions cycles branch-misses branches]",
        ),
        (
            "{cycles,instructions,r1}",
            "IPC",
            "{cycles instructions r1}",
        ),
        ("{cycles,r1}", "IPC", "{cycles r1} [instructions cycles#2]"),
        (
            "{cycles,r1}:W",
            "IPC",
            "[cycles r1] [instructions cycles#2]",
        ),
        ("{task-clock,r1}", "GHz", "{task-clock r1} cycles"),
    ] {
        let wanted = plan(&fake, events, metrics, "");
        assert_eq!(layout(&wanted), groups, "{events} with {metrics}");
        assert_eq!(wanted.problems, []);
    }
}

#[test]
fn an_event_is_repeated_only_when_its_group_is_full() {
    let wanted = plan(&fake::skylake(), "", "IPC,cache_mpki", "");
    let first = "cycles instructions branches branch-misses";
    let expected = format!("{SOFTWARE} [{first}] [cache-misses instructions#2]");
    assert_eq!(layout(&wanted), expected);
    assert_eq!(wanted.metrics.keys(0), ["instructions", "cycles"]);
    assert_eq!(wanted.metrics.keys(1), ["cache-misses", "instructions#2"]);

    let wanted = plan(&fake::zen4(), "", "IPC,cache_mpki", "");
    assert_eq!(
        layout(&wanted),
        format!("{SOFTWARE} [{first} cache-misses]")
    );
}

#[test]
fn a_referenced_metric_reads_the_copies_of_the_one_that_uses_it() {
    let file = file(&[
        ("left", "base / r2"),
        ("right", "base / r3"),
        ("base", "r1"),
    ]);
    let wanted = plan(&fake::zen4(), "{r1,r2},{r1,r3}", "left,right", &file);
    assert_eq!(layout(&wanted), "{r1 r2} {r1#2 r3}");
    let counts = [("r1", 10.0), ("r2", 2.0), ("r1#2", 30.0), ("r3", 3.0)];
    let values = values(&wanted.metrics, &from(&counts));
    assert_eq!((values["left"], values["right"]), (5.0, 10.0));
}

#[test]
fn a_small_metric_does_not_share_a_group_that_cannot_fit() {
    let file = file(&[("big", "r1+r2+r3+r4+r5"), ("small", "r1/r2")]);
    let wanted = plan(&fake::skylake(), "cs", "big,small", &file);
    assert_eq!(layout(&wanted), "cs [r1 r2 r3 r4 r5] [r1#2 r2#2]");
    assert_eq!(wanted.metrics.keys(1), ["r1#2", "r2#2"]);
}

#[test]
fn every_metric_of_a_random_selection_reads_one_group() {
    let fake = fake::skylake();
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..60 {
        let mut some = |separator: &str| {
            let events = (0..rng.usize(1..6)).map(|_| format!("r{}", rng.u8(1..10)));
            events.collect::<Vec<_>>().join(separator)
        };
        let events = format!("{},{{{}}}", some(","), some(","));
        let formulas = [(); 5].map(|()| some("+") + "+faults");
        let metrics = ["m1", "m2", "m3", "m4", "m5"].into_iter();
        let metrics: Vec<_> = metrics.zip(formulas.iter().map(String::as_str)).collect();
        let wanted = plan(&fake, &events, "", &file(&metrics));

        let context = format!("{events} {formulas:?}: {}", layout(&wanted));
        assert!(
            wanted.events.iter().all(|it| it.key != "faults#2"),
            "{context}"
        );
        for metric in 0..5 {
            let group_of = |key: &String| {
                let at = wanted.events.iter().position(|it| it.key == *key).unwrap();
                wanted.groups.iter().position(|it| it.members.contains(&at))
            };
            let (faults, hardware) = wanted.metrics.keys(metric).split_last().unwrap();
            let home = group_of(&hardware[0]);
            assert!(
                hardware.iter().all(|key| group_of(key) == home),
                "{context}"
            );
            assert_eq!(wanted.groups[group_of(faults).unwrap()].members.len(), 1);
        }
    }
}

#[test]
fn constraints_keep_events_apart() {
    let plain = fake::zen4().cpus(1, 2, 1);
    let watched = fake::zen4().file("proc/sys/kernel/nmi_watchdog", "1");
    for (field, value, on_plain, on_watched) in [
        ("MetricConstraint", "NO_GROUP_EVENTS", "r1 r2", "r1 r2"),
        (
            "MetricConstraint",
            "NO_GROUP_EVENTS_NMI",
            "[r1 r2]",
            "r1 r2",
        ),
        (
            "MetricConstraint",
            "NO_GROUP_EVENTS_SMT",
            "[r1 r2]",
            "r1 r2",
        ),
        ("MetricgroupNoGroup", "Other;Mine", "r1 r2", "r1 r2"),
        ("MetricgroupNoGroup", "Other", "[r1 r2]", "[r1 r2]"),
    ] {
        let file = serde_json::json!([
            {"MetricName": "m", "MetricExpr": "r1/r2", "MetricGroup": "Mine;Other", field: value}
        ]);
        for (fake, expected) in [(&plain, on_plain), (&watched, on_watched)] {
            assert_eq!(
                layout(&plan(fake, "r1", "mine", &file.to_string())),
                expected
            );
        }
    }
}

#[test]
fn a_file_with_no_selection_adds_all_its_metrics() {
    let file = file(&[
        ("picked", r"minor\-faults if #smt_on else major\-faults"),
        ("CPU_UTIL", "1"),
    ]);
    let wanted = plan(&fake::zen4(), "faults,task-clock", "", &file);
    assert_eq!(names(&wanted.metrics), "picked CPU_UTIL fault_rate");
    assert_eq!(layout(&wanted), "faults task-clock minor-faults");

    let wanted = plan(&fake::no_pmu(), "faults", "picked", &file);
    assert_eq!(layout(&wanted), "faults major-faults");
}

#[test]
fn a_metric_that_the_machine_cannot_count_stays_with_a_reason() {
    let file = file(&[("m", r"cs / cstate_pkg@c6\-residency@"), ("t", "user_time")]);
    let wanted = plan(&fake::no_pmu(), "faults", "m,t", &file);
    assert_eq!(layout(&wanted), "faults cstate_pkg@c6-residency@ user_time");
    assert!(wanted.events[1].event.is_err());
    assert_eq!(wanted.problems, []);
    let reason = wanted.metrics.shown()[0]
        .unavailable
        .as_ref()
        .unwrap()
        .as_str();
    assert!(reason.contains("no PMU `cstate_pkg`"), "{reason}");
    assert!(values(&wanted.metrics, &|_| Some(1.0)).is_empty());
}

#[test]
fn each_mistake_is_reported_once_and_the_rest_applies() {
    let file = file(&[
        ("good", "faults"),
        ("typo", "cs / cylces"),
        ("lower", "2 * ipc"),
        ("dashed", "my-event"),
        ("broken", "1 +"),
        ("user", "broken + typo"),
    ]);
    let wanted = plan(
        &fake::zen4(),
        "r1,instrs",
        "all_of,god,IPC:z,No_group",
        &file,
    );
    assert_eq!(layout(&wanted), "r1 faults");
    assert_eq!(names(&wanted.metrics), "good typo lower dashed broken user");
    assert_eq!(
        Vec::from_iter(values(&wanted.metrics, &|_| Some(1.0)).keys()),
        ["good"]
    );
    let expected = [
        ("PERFSCOPE_EVENTS", "`instrs`"),
        (
            "PERFSCOPE_METRICS_FILE",
            "metrics.json:1: metric `broken`: MetricExpr, column 4",
        ),
        ("PERFSCOPE_METRICS_FILE", "did you mean `cycles`?"),
        ("PERFSCOPE_METRICS_FILE", "did you mean `IPC`?"),
        ("PERFSCOPE_METRICS_FILE", r"`\-`"),
        ("PERFSCOPE_METRICS", "`all_of`"),
        ("PERFSCOPE_METRICS", "did you mean `good`?"),
        ("PERFSCOPE_METRICS", "modifier `z`"),
    ];
    assert_eq!(
        wanted.problems.len(),
        expected.len(),
        "{:#?}",
        wanted.problems
    );
    for (problem, (setting, part)) in wanted.problems.iter().zip(expected) {
        assert!(
            problem.setting == setting && problem.message.contains(part),
            "{problem:?}"
        );
    }
}

#[test]
fn a_hybrids_metrics_are_keyed_by_unit() {
    let file = r#"[
        {"MetricName": "m", "MetricExpr": "inner / faults", "Unit": "cpu_core"},
        {"MetricName": "m", "MetricExpr": "2 * inner", "Unit": "cpu_atom"},
        {"MetricName": "inner", "MetricExpr": "cycles:u"}]"#;
    let wanted = plan(&fake::alder_lake(), "faults", "m", file);
    assert_eq!(names(&wanted.metrics), "m@core m@atom");
    assert_eq!(
        layout(&wanted),
        "faults cpu_core/cycles/u cpu_atom/cycles/u"
    );
    for (event, pmu) in wanted.events[1..].iter().zip(["cpu_core", "cpu_atom"]) {
        let encodings = &event.event.as_ref().unwrap().encodings;
        assert_eq!(
            Vec::from_iter(encodings.iter().map(|it| it.pmu.as_deref())),
            [Some(pmu)]
        );
    }
}

#[test]
fn source_count_is_the_number_of_units() {
    let file = file(&[("units", r"source_count(uncore_imc@cas_count_read@)")]);
    let wanted = plan(&fake::sapphire_rapids(), "cs", "units", &file);
    assert_eq!(values(&wanted.metrics, &|_| Some(7.0))["units"], 2.0);
}

#[test]
fn vendor_tables_are_read_only_for_a_name_that_needs_them() {
    let table = r#"[{"EventName": "WIDGETS", "EventCode": "0x12"},
        {"MetricName": "widget_rate", "MetricExpr": "WIDGETS / cycles", "MetricGroup": "Toys"}]"#;
    let fake = fake::zen4()
        .file(
            "t/x86/mapfile.csv",
            "Family-model\nAuthenticAMD-25-11,v1,toy,core",
        )
        .file("t/x86/toy/good.json", table)
        .file("t/x86/toy/broken.json", "[")
        .file(
            "mine.json",
            &file(&[("twice", "2 * widget_rate"), ("own", "faults")]),
        );
    let machine = fake.machine();
    for (metrics, shown, is_read) in [
        ("own,IPC,Branch", "own IPC branch_miss branch_mpki", false),
        ("toys", "widget_rate", true),
        ("twice", "twice", true),
    ] {
        let resolver = Resolver::new(&machine, Some(&fake.root().join("t")));
        let path = fake.root().join("mine.json");
        let request = Request {
            metrics: Some(metrics),
            metrics_file: Some(&path),
            ..Request::default()
        };
        let wanted = wanted(&request, &machine, &resolver);
        assert_eq!(names(&wanted.metrics), shown);
        assert!(
            wanted
                .metrics
                .shown()
                .iter()
                .all(|it| it.unavailable.is_none())
        );
        assert_eq!(layout(&wanted).contains("WIDGETS"), is_read);
        // The broken file betrays any reading of the directory.
        assert_eq!(!resolver.take_warnings().is_empty(), is_read, "{metrics}");
    }
}

#[test]
fn perfs_names_for_times_are_no_mistakes() {
    let events = "duration_time,user_time,system_time,task-clock,duration_time:u";
    let wanted = plan(&fake::no_pmu(), events, "", "");
    assert_eq!(wanted.problems, []);
    let counted = (wanted.events.iter()).map(|it| (it.key.as_str(), it.event.is_ok()));
    assert_eq!(
        Vec::from_iter(counted),
        [
            ("user_time", false),
            ("system_time", false),
            ("task-clock", true)
        ]
    );
}
