use super::*;

fn read(base: Config, variables: &[(&str, &str)]) -> (Config, Vec<String>) {
    let mut config = base;
    let problems = config.apply(
        variables
            .iter()
            .map(|(name, value)| (name.into(), value.into())),
    );
    (config, problems)
}

#[test]
fn every_variable_has_its_method() {
    let in_code = (Config::new().enabled(false).events("cycles").metrics("IPC"))
        .metrics_file("m.json")
        .pmu_events("arch")
        .cpu_id("GenuineIntel-6-55-4")
        .aggregate(Aggregate::Core)
        .output("a.csv")
        .compensate(false)
        .registers(false)
        .signals(true)
        .interval(Duration::from_secs(90))
        .arguments(true)
        .waits(true)
        .slowest(3)
        .timeline(true)
        .sample("task-clock")
        .heap_interval(64 << 10)
        .skip("*::len")
        .budget(0.25)
        .perf_event(false);
    let variables = [
        ("PERFSCOPE", "off"),
        ("PERFSCOPE_EVENTS", "cycles"),
        ("PERFSCOPE_METRICS", "IPC"),
        ("PERFSCOPE_METRICS_FILE", "m.json"),
        ("PERFSCOPE_PMU_EVENTS", "arch"),
        ("PERF_CPUID", "GenuineIntel-6-55-4"),
        ("PERFSCOPE_AGGREGATE", "core"),
        ("PERFSCOPE_OUTPUT", "a.csv"),
        ("PERFSCOPE_COMPENSATE", "0"),
        ("PERFSCOPE_REGISTERS", "no"),
        ("PERFSCOPE_SIGNALS", "1"),
        ("PERFSCOPE_INTERVAL", "1.5m"),
        ("PERFSCOPE_ARGUMENTS", "on"),
        ("PERFSCOPE_WAITS", "on"),
        ("PERFSCOPE_SLOWEST", "3"),
        ("PERFSCOPE_TIMELINE", "on"),
        ("PERFSCOPE_SAMPLE", "task-clock"),
        ("PERFSCOPE_HEAP", "64 KiB"),
        ("PERFSCOPE_SKIP", "*::len"),
        ("PERFSCOPE_BUDGET", "25%"),
        ("PERFSCOPE_PERF_EVENT", "off"),
    ];
    assert_eq!(read(Config::new(), &variables), (in_code, vec![]));
}

#[test]
fn the_docs_list_every_setting_and_flag() {
    let page = |name: &str| {
        let docs = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs");
        std::fs::read_to_string(format!("{docs}/{name}")).unwrap()
    };
    let (settings, command) = (page("settings.md"), page("command.md"));
    for setting in SETTINGS {
        let row = format!("\n| `{}` | `{}` |", setting.variable, setting.method);
        assert!(settings.contains(&row), "settings.md lacks {row}");
        if let Some(RunFlag { long, help, .. }) = setting.flag {
            assert!(
                command.contains(&format!("`--{long}")),
                "command.md lacks --{long}"
            );
            assert!(!help.is_empty(), "--{long} has no help");
        }
    }
    assert_eq!(settings.matches("\n| `PERF").count(), SETTINGS.len());
}

#[test]
fn values_work_as_people_type_them() {
    for typed in ["CPU", " cpu ", "cpu\r", "\"cpu\"", "'Cpu'"] {
        let expected = (Config::new().aggregate(Aggregate::Cpu), vec![]);
        assert_eq!(
            read(Config::new(), &[("PERFSCOPE_AGGREGATE", typed)]),
            expected
        );
    }
    for typed in ["2", "2s", "2 S", "2000ms", "2.0sec"] {
        let expected = (Config::new().interval(Duration::from_secs(2)), vec![]);
        assert_eq!(
            read(Config::new(), &[("PERFSCOPE_INTERVAL", typed)]),
            expected
        );
    }
}

#[test]
fn the_environment_wins_unless_it_is_empty_or_wrong() {
    let base = || {
        Config::new()
            .events("cycles")
            .aggregate(Aggregate::Thread)
            .signals(true)
    };
    let (config, problems) = read(
        base(),
        &[
            ("PERFSCOPE_EVENTS", " "),
            ("PERFSCOPE_AGGREGATE", "sockte"),
            ("PERFSCOPE_SIGNALS", "off"),
        ],
    );
    assert_eq!(config, base().signals(false));
    assert_eq!(problems.len(), 1);
    for part in ["PERFSCOPE_AGGREGATE", "`sockte`", "`socket`"] {
        assert!(problems[0].contains(part), "{problems:?}");
    }
}

#[test]
fn a_bad_value_is_named_and_changes_nothing() {
    for (name, value, hint) in [
        ("PERFSCOPE", "of", "did you mean `off`"),
        ("PERFSCOPE_INTERVAL", "5ms", "100ms"),
        ("PERFSCOPE_INTERVAL", "-1", "`-1`"),
        ("PERFSCOPE_INTERVAL", "1e999", "`1e999`"),
        ("PERFSCOPE_INTERVAL", "soon", "`soon`"),
        ("PERFSCOPE_EVENT", "cycles", "`PERFSCOPE_EVENTS`"),
        ("perfscope_output", "none", "`PERFSCOPE_OUTPUT`"),
    ] {
        let (config, problems) = read(Config::new(), &[(name, value)]);
        assert_eq!(
            (config, problems.len()),
            (Config::new(), 1),
            "{name}={value}"
        );
        assert!(
            problems[0].starts_with(name) && problems[0].contains(hint),
            "{problems:?}"
        );
    }
}

#[test]
fn unrelated_variables_pass_in_silence() {
    let variables = [
        ("PERFSCOPE_TEST_PMU_EVENTS", "x"),
        ("PERFSCOPE_MY_FLAG", "1"),
        ("PATH", "/bin"),
    ];
    assert_eq!(read(Config::new(), &variables), (Config::new(), vec![]));
}

#[test]
fn quotes_may_stand_around_a_list_or_around_its_items() {
    for list in [
        r#""a.json","b.csv""#,
        r#" 'a.json' , "b.csv" "#,
        r#"a.json,"b.csv""#,
        r#""a.json,b.csv""#,
    ] {
        let (config, problems) = read(Config::new(), &[("PERFSCOPE_OUTPUT", list)]);
        assert_eq!(problems, [""; 0]);
        assert_eq!(config.output.as_deref(), Some("a.json,b.csv"), "{list}");
    }
    for (typed, meant) in [
        (
            r#""cycles","cpu/event=1,umask=2/""#,
            "cycles,cpu/event=1,umask=2/",
        ),
        ("cs/name='a,b'/, faults", "cs/name='a,b'/, faults"),
        ("'cs/name='a',period=1/'", "cs/name='a',period=1/"),
    ] {
        let (config, _) = read(Config::new(), &[("PERFSCOPE_EVENTS", typed)]);
        assert_eq!(config.events.as_deref(), Some(meant));
    }
}

#[test]
fn an_interval_may_have_a_decimal_comma() {
    let (config, _) = read(Config::new(), &[("PERFSCOPE_INTERVAL", "1,5s")]);
    assert_eq!(config.interval, Some(Duration::from_millis(1500)));
}
