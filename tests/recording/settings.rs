//! `Config` and the environment, from a whole program's side.

use perfscope::{Aggregate, Config, scope};

use crate::support::*;

#[test]
fn turned_off_nothing_is_opened_counted_or_printed() {
    for value in ["off", "0", " OFF "] {
        let ended = child()
            .env("PERFSCOPE", value)
            .env("PERFSCOPE_OUTPUT", "stderr,out.json")
            .check(|_| {
                let _guards = (
                    scope!("work"),
                    perfscope::process_scope("all"),
                    perfscope::context().enter(),
                );
                let (value, counts) =
                    perfscope::measure(|| block_on(perfscope::context().wrap(async { 7 })));
                assert_eq!(
                    (value, counts.get(FAULTS), counts.wall_ns()),
                    (7, None, None)
                );
                assert_eq!((perfscope::snapshot().rows().len(), open_events()), (0, 0));
            });
        assert_eq!((ended.stderr.as_str(), ended.files().len()), ("", 0));
    }
}

#[test]
fn the_environment_wins_over_the_code() {
    child()
        .env("PERFSCOPE_EVENTS", "page-faults")
        .env("PERFSCOPE_AGGREGATE", "")
        .check(|_| {
            Config::new()
                .events("task-clock")
                .aggregate(Aggregate::Thread)
                .install()
                .unwrap();
            drop(scope!("work"));
            let profile = perfscope::snapshot();
            assert_eq!(
                (profile.events().collect(), profile.aggregation()),
                (vec![FAULTS], Aggregate::Thread)
            );
        });
}

#[test]
fn install_returns_mistakes_and_fails_once_recording_has_begun() {
    child().check(|_| {
        for (config, cause) in [
            (Config::new().events("page-fault"), "`page-faults`"),
            (Config::new().metrics("IPCC"), "`IPC`"),
            (Config::new().metrics_file("absent.json"), "absent.json"),
            (Config::new().pmu_events("absent"), "absent"),
            (Config::new().output("out.xyz"), "xyz"),
            (Config::new().interval(std::time::Duration::ZERO), "100ms"),
        ] {
            let message = config.install().unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
        // None of these begins recording.
        drop((perfscope::snapshot(), perfscope::context()));
        perfscope::reset();
        Config::new()
            .events("cycles,page-faults")
            .install()
            .unwrap();
        drop(scope!("work"));
        assert!(
            Config::new()
                .install()
                .unwrap_err()
                .to_string()
                .contains("recording has begun")
        );
        assert_eq!(totals().events().collect::<Vec<_>>(), ["cycles", FAULTS]);
    });
}

#[test]
fn a_bad_setting_gets_one_message_and_the_rest_applies() {
    let ended = (child().env("PERFSCOPE_EVENTS", "task-clok , page-faults"))
        .env("PERFSCOPE_AGGREGATE", "thraed")
        .env("PERFSCOPE_OUTPUT", "stdrr, out.json")
        .env("PERF_CPUID", "skylake")
        .env("PERFSCOPE_PMU_EVENTS", "absent")
        .check(|_| {
            let _guard = scope!("work");
            touch_pages(3);
        });
    let profile = ended.profile("out.json");
    assert_calls_and_faults(&profile, &["work"], (1, 3));
    for words in [
        ["PERFSCOPE_EVENTS", "`task-clok`", "`task-clock`"],
        ["PERFSCOPE_AGGREGATE", "`thraed`", "`thread`"],
        ["PERFSCOPE_OUTPUT", "`stdrr`", "`stderr`"],
        ["PERF_CPUID", "`skylake`", "not a CPU id"],
        ["PERFSCOPE_PMU_EVENTS", "absent", "not a directory"],
    ] {
        let names_it = |line: &str| words.iter().all(|word| line.contains(word));
        assert_eq!(
            ended.stderr.lines().filter(|line| names_it(line)).count(),
            1,
            "{}",
            ended.stderr
        );
        assert!(profile.warnings().iter().any(|warning| names_it(warning)));
    }
}

#[test]
fn a_report_has_only_the_programs_name_unless_asked() {
    let program = std::env::current_exe().unwrap();
    for (value, is_kept) in [("", false), ("on", true)] {
        let ended = (child().env("PERFSCOPE_ARGUMENTS", value))
            .env("PERFSCOPE_OUTPUT", "stderr,out.json")
            .check(|_| drop(scope!("work")));
        let saved = std::fs::read_to_string(ended.directory.path().join("out.json")).unwrap();
        for text in [&saved, &ended.stderr] {
            // The table keeps only the two ends of a long title.
            assert!(text.contains("recording-"), "{text}");
            assert_eq!(text.contains("--include-ignored"), is_kept, "{text}");
        }
        assert_eq!(saved.contains(program.to_str().unwrap()), is_kept);
    }
}

#[test]
fn a_file_goes_where_the_program_was_when_recording_began() {
    let ended = child().env("PERFSCOPE_OUTPUT", "out.json").check(|_| {
        drop(scope!("work"));
        std::fs::create_dir("elsewhere").unwrap();
        std::env::set_current_dir("elsewhere").unwrap();
    });
    assert_eq!(row(&ended.profile("out.json"), &["work"]).calls(), 1);
}

#[test]
fn a_setuid_program_ignores_the_environment() {
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::process::CommandExt;

    const ROLE: &str = "PERFSCOPE_TEST_SETUID";
    if std::env::var_os(ROLE).is_some() {
        // SAFETY: the call has no preconditions.
        let is_secure = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
        crate::require!(is_secure, "setuid has no effect here");
        drop(scope!("work"));
        return assert_eq!(perfscope::snapshot().aggregation(), Aggregate::Global);
    }
    crate::require!(is_root(), "it needs root");
    let name = std::thread::current().name().unwrap().to_owned();
    let directory = tempfile::tempdir().unwrap();
    std::fs::set_permissions(&directory, PermissionsExt::from_mode(0o777)).unwrap();
    let program = directory.path().join("program");
    // Another test's fork could hold a descriptor of ours open for writing, and exec would fail.
    let mut install = std::process::Command::new("install");
    install
        .args(["-o", "65533", "-m", "4755"])
        .arg(std::env::current_exe().unwrap())
        .arg(&program);
    assert!(install.status().unwrap().success());
    let output = (std::process::Command::new(&program)
        .args(["--exact", &name])
        .uid(65534))
    .envs([
        (ROLE, "1"),
        ("PERFSCOPE_AGGREGATE", "thread"),
        ("PERFSCOPE_OUTPUT", "out.json"),
    ])
    .current_dir(&directory)
    .output()
    .unwrap();
    crate::require!(
        !String::from_utf8_lossy(&output.stderr).contains("skipped"),
        "setuid has no effect here"
    );
    assert!(output.status.success(), "{output:?}");
    assert!(!directory.path().join("out.json").exists());
}
