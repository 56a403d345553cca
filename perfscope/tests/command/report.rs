use perfscope::{Aggregate, Format, Profile, Scope};

use super::*;

fn report(options: &[&str]) -> Outcome {
    perfscope(
        &TempDir::new().unwrap(),
        &[&["report", FIXTURE], options].concat(),
    )
}

/// The fixture is what the first release wrote. If this fails, fix the reader, never the file.
#[test]
fn format_1_opens_with_everything_that_it_holds() {
    let profile = Profile::load(FIXTURE).unwrap();
    let load = profile.row(&["app::main", "app::load"]).unwrap();
    assert_eq!(
        (load.group().as_deref(), load.calls(), load.items()),
        (Some("CPU0"), 3, Some(200_000))
    );
    assert_eq!(
        (load.wall_ns(), load.self_wall_ns()),
        (253_000_000, 41_000_000)
    );
    assert_eq!(
        (load.count("page-faults"), load.self_count("page-faults")),
        (Some(41_200), Some(9_800))
    );
    assert_eq!(
        (load.count("branches"), load.coverage("branches")),
        (Some(392_615_000), Some(0.5))
    );
    assert_eq!(load.metric("IPC"), Some(1_963_075_000.0 / 784_300_000.0));
    assert_eq!(load.call_time_ns(1.0), Some(101_199_999));
    assert_eq!(
        (load.count("LLC-loads"), profile.unavailable("LLC-loads")),
        (None, Some("this CPU has no such event"))
    );
    assert_eq!(profile.row(&["app::main"]).unwrap().open(), 1);
    assert_eq!(profile.row(&["solve"]).unwrap().scope(), Scope::Process);
    let by_core = profile.aggregate(Aggregate::Core).unwrap();
    assert_eq!(
        by_core.rows().next().unwrap().group().as_deref(),
        Some("S0-D0-C0")
    );
    assert_eq!(report(&["--all"]).exits(0), profile.render(Format::Table));
}

#[test]
fn several_files_are_added_up_and_regrouped() {
    let merged = Profile::from_json(
        &report(&[FIXTURE, "--aggregate", "Socket", "--format", "JSON"]).exits(0),
    )
    .unwrap();
    let load = merged.row(&["app::main", "app::load"]).unwrap();
    assert_eq!(
        (
            load.group().as_deref(),
            load.calls(),
            load.count("page-faults")
        ),
        (Some("S0"), 6, Some(82_400))
    );
    report(&["--aggregate", "thread"])
        .is_refused("format-1.json: this profile's aggregation is `cpu`");
}

#[test]
fn the_extension_chooses_the_format_unless_a_flag_does() {
    let dir = TempDir::new().unwrap();
    let written = |options: &[&str]| {
        assert_eq!(
            perfscope(&dir, &[&["report", FIXTURE, "-o"], options].concat()).exits(0),
            ""
        );
        std::fs::read_to_string(dir.path().join(options[0])).unwrap()
    };
    assert!(written(&["a.json"]).starts_with('{'));
    assert!(written(&["a.json", "--format", "table"]).starts_with("perfscope: app"));
    assert!(written(&["a.data", "--format", "json"]).starts_with('{'));
    assert!(report(&["-o", "-"]).exits(0).starts_with("perfscope: app"));
    report(&["-o", "a.jsno"]).is_refused("did you mean `.json`?");
    report(&["--format", "tabel"]).is_refused("did you mean `table`?");
}

#[test]
fn rows_and_columns_can_be_chosen_and_sorted() {
    let table = report(&["--filter", "hash", "--columns", "ipc, page-faults"]).exits(0);
    assert!(
        ["app::main", "extend", "app::hash", "IPC", "page-faults"]
            .iter()
            .all(|text| table.contains(text)),
        "{table}"
    );
    assert!(
        ["app::load", "solve", "GHz", "CPU time", "branches"]
            .iter()
            .all(|text| !table.contains(text)),
        "{table}"
    );

    let first_child = |key| {
        let table = report(&["--all", "--sort", key]).exits(0);
        line(&table, "├─")[1].to_owned()
    };
    assert_eq!(
        ["wall", "calls", "self", "branch_miss_rate", "page-faults"].map(first_child),
        [
            "app::load",
            "db::query",
            "app::<Index",
            "db::query",
            "app::load"
        ]
    );

    // The rows that one screen has room for are the first by that key.
    let brief = |key| report(&["--sort", key]).exits(0);
    assert!(brief("calls").contains("app::hash") && !brief("wall").contains("app::hash"));

    report(&["--columns", "cycles,instrutions"]).is_refused("did you mean `instructions`?");
    report(&["--sort", "LLC-loads"]).is_refused("this CPU has no such event");
    report(&["--filter", "nowhere"]).is_refused("no region's name contains `nowhere`");
}

#[test]
fn other_metrics_are_computed_from_the_saved_counts() {
    let dir = TempDir::new().unwrap();
    let mine = json!([{"MetricName": "faults_per_switch", "MetricExpr": "page\\-faults / context\\-switches"}]);
    std::fs::write(dir.path().join("mine.json"), mine.to_string()).unwrap();
    let with = |list| {
        perfscope(
            &dir,
            &[
                "report",
                FIXTURE,
                "-f",
                "json",
                "--metrics-file",
                "mine.json",
                "--metrics",
                list,
            ],
        )
    };

    let profile = Profile::from_json(&with("cpi, faults_per_switch,cache_miss").exits(0)).unwrap();
    let load = profile.row(&["app::main", "app::load"]).unwrap();
    assert_eq!(load.metric("CPI"), Some(784_300_000.0 / 1_963_075_000.0));
    assert_eq!(load.metric("faults_per_switch"), Some(41_200.0 / 63.0));
    assert_eq!(
        (load.metric("GHz"), load.metric("cache_miss")),
        (None, None)
    );
    assert!(
        profile
            .unavailable("cache_miss")
            .unwrap()
            .contains("cache-")
    );

    with("branch_mis").is_refused("did you mean `branch_miss`?");
    let partly = with("branch_mis,CPI").exits(2);
    assert!(Profile::from_json(&partly).unwrap().metrics().eq(["CPI"]));
}

#[test]
fn a_global_system_row_aggregates_every_cpu_without_a_topology() {
    let mut run = profile(&[("thread", 1, 1), ("system", 1, 1)]);
    run["rows"][1]["scope"] = json!("system");
    run["metric_definitions"] = json!({"machine": {"literals": {"num_cpus_online": 8}}});
    let metrics = json!([{"MetricName": "n", "MetricExpr": "aggr_nr(faults)"}]);
    let arguments = ["report", "old.json", "--metrics-file", "new.json", "-fjson"];
    let shown = perfscope(&saved(&run, &metrics), &arguments).exits(0);
    let shown: Value = serde_json::from_str(&shown).unwrap();
    assert_eq!(
        [0, 1].map(|row| &shown["rows"][row]["metrics"]["n"]),
        [1.0, 8.0]
    );
}

#[test]
fn folded_stacks_are_weighed_by_the_chosen_event() {
    assert!(
        report(&["-f", "folded", "--event", "page-faults"])
            .exits(0)
            .contains("CPU0;app::main;app::load 9800\n")
    );
    report(&["-f", "folded", "--event", "LLC-loads"]).is_refused("was not counted");
}

#[test]
fn folded_stacks_named_after_an_event_without_counts_are_refused() {
    let recorded = profile(&[("main", 1, 7)]);
    let dir = saved(&recorded, &recorded);
    for (file, cause) in [
        ("x.cycles.folded", "cycles was not counted: no PMU"),
        ("x.page-fault.folded", "did you mean `page-faults`?"),
        ("x.instructions.folded", "`instructions` was not recorded"),
    ] {
        perfscope(&dir, &["report", "old.json", "-o", file]).is_refused(cause);
        assert!(!dir.path().join(file).exists());
    }
    for (file, more, stacks) in [
        ("x.page-faults.folded", &[][..], "main 7\n"),
        ("x.cycles.folded", &["--event", "wall"], "main 1000\n"),
    ] {
        perfscope(&dir, &[&["report", "old.json", "-o", file], more].concat()).exits(0);
        let written = std::fs::read_to_string(dir.path().join(file)).unwrap();
        assert_eq!(written, stacks);
    }
}

#[test]
fn unreadable_files_are_refused_by_name() {
    let dir = TempDir::new().unwrap();
    let whole = std::fs::read(FIXTURE).unwrap();
    std::fs::write(dir.path().join("cut.json"), &whole[..whole.len() / 2]).unwrap();
    std::fs::write(dir.path().join("perf.data"), b"PERFILE2\xff\x00").unwrap();
    for (file, cause) in [
        ("cut.json", "the profile is truncated"),
        ("perf.data", "not a perfscope profile"),
        ("absent.json", ""),
    ] {
        perfscope(&dir, &["report", FIXTURE, file])
            .is_refused(&format!("cannot read {file}: {cause}"));
    }
}

#[test]
fn an_unwritable_path_gives_a_message_and_the_table() {
    let outcome = report(&["-o", "missing/a.json"]);
    outcome.is_refused("cannot write missing/a.json");
    assert!(outcome.stderr.contains("app::load"));
}

#[test]
fn output_is_the_same_in_every_locale_and_has_no_colour_in_a_pipe() {
    let mut command = command(Path::new("."), &["report", FIXTURE, "--all"]);
    command
        .env("LC_ALL", "de_DE.UTF-8")
        .env("TERM", "xterm")
        .env_remove("NO_COLOR");
    let table = run(command).exits(0);
    assert_eq!(table, Profile::load(FIXTURE).unwrap().to_string());
    assert!(!table.contains('\x1b'));
}

#[cfg(target_os = "linux")]
#[test]
fn a_terminal_gets_its_width_and_colour_unless_no_color_is_set() {
    use std::io::Read;
    use std::os::fd::FromRawFd;

    let on_terminal = |no_color: &str| {
        let (mut screen, mut program) = (0, 0);
        let size = libc::winsize {
            ws_row: 24,
            ws_col: 72,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        // SAFETY: the pointers are live or null, and the new descriptors are owned by nothing else.
        let (mut screen, program) = unsafe {
            let status = libc::openpty(
                &mut screen,
                &mut program,
                std::ptr::null_mut(),
                std::ptr::null(),
                &size,
            );
            assert_eq!(status, 0);
            (
                std::fs::File::from_raw_fd(screen),
                std::fs::File::from_raw_fd(program),
            )
        };
        let mut child = (command(Path::new("."), &["report", FIXTURE, "--all"]).stdout(program))
            .envs([("TERM", "xterm"), ("NO_COLOR", no_color)])
            .spawn()
            .unwrap();
        let mut shown = Vec::new();
        // A terminal's end of file is an error.
        let _ = screen.read_to_end(&mut shown);
        assert!(child.wait().unwrap().success());
        String::from_utf8(shown).unwrap().replace("\r\n", "\n")
    };
    assert!(on_terminal("").contains("\x1b[1;31m! 0.80\x1b[0m"));
    assert_eq!(
        on_terminal("1"),
        report(&["--all", "--width", "72"]).exits(0)
    );
}
