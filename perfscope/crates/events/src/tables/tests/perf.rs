//! `perf list`: scripts that stand in for it, and the installed one.

use std::process::Command;
use std::time::Duration;

use super::*;
use crate::machine::fake::FakeMachine;
use crate::tables::perf_command::Perf;

const TEXT: &str = r#"
  task-clock                                         [Software event]
  msr/tsc/                                           [Kernel PMU event]

pipeline:
  widgets.any
       [Widgets [all of them], described at such length
        that the line wraps. Unit: cpu_core]
        cpu_core/event=0x12,period=0x1e8483,umask=0x34/
  widgets.any
       [Widgets. Unit: cpu_atom]
        cpu_atom/event=0x56,period=0x1e8483/
  mem:<addr>[/len][:access]                          [Hardware breakpoint]

Metric Groups:

Fast:
  rate
       [Widgets per cycle [1/Hz]. Unit: cpu_core ]
       [WIDGETS.ANY /
        cycles]
Summary:
  rate
       [Widgets per cycle [1/Hz]. Unit: cpu_core ]
       [WIDGETS.ANY / cycles]
"#;

const JSON: &str = r#"[
{"Unit": "cpu_core", "EventName": "widgets.any", "Encoding": "cpu_core/event=0x12,period=0x1e8483,umask=0x34/"},
{"Unit": "cpu_atom", "EventName": "widgets.any", "Encoding": "default_core/event=0x56,ldlat=None/"},
{"EventName": "rNNN", "EventType": "Raw event descriptor"},
{"MetricGroup": "Fast", "MetricName": "rate", "MetricExpr": "WIDGETS.ANY / cycles", "Unit": "cpu_core"},
{"MetricGroup": "Summary", "MetricName": "rate", "MetricExpr": "WIDGETS.ANY / cycles", "Unit": "cpu_core"}
]"#;

/// A resolver whose perf is a shell script.
fn with_script(fake: FakeMachine, script: &str, time_limit: Duration) -> Resolver {
    let fake = fake.file("script", &format!("#!/bin/sh\n{script}"));
    let program = fake.root().join("perf");
    // Written by another process: a file that a forking thread still has open cannot be run.
    let mut install = Command::new("install");
    assert!(
        install
            .arg(fake.root().join("script"))
            .arg(&program)
            .status()
            .unwrap()
            .success()
    );
    let mut resolver = Resolver::new(&fake.machine(), None);
    resolver.perf = Some(Perf {
        program,
        time_limit,
    });
    resolver
}

fn patient(fake: FakeMachine, script: &str) -> Resolver {
    with_script(fake, script, Duration::from_secs(120))
}

#[test]
fn old_and_new_listings_mean_the_same() {
    let old = format!("[ \"$2\" = --json ] && exit 129\ncat <<'END'\n{TEXT}\nEND");
    let new = format!("[ \"$2\" = --json ] || exit 1\ncat <<'END'\n{JSON}\nEND");
    for script in [old, new] {
        let resolver = patient(fake::alder_lake(), &script);
        assert_eq!(
            codes(&resolver, "WIDGETS.ANY"),
            [(4, 0x3412, 0), (10, 0x56, 0)]
        );
        assert_mentions(
            &error(&resolver, "widget.any"),
            "did you mean `widgets.any`",
        );
        let keys = ["MetricName", "MetricExpr", "MetricGroup", "Unit"];
        let metrics: Vec<_> = metrics(&resolver)
            .map(|it| keys.map(|key| it.text(key).unwrap()))
            .collect();
        assert_eq!(
            metrics,
            [["rate", "WIDGETS.ANY / cycles", "Fast;Summary", "cpu_core"]]
        );
    }
}

#[test]
fn a_hybrids_metrics_are_not_taken_without_their_pmu() {
    let script = format!(
        "cat <<'END'\n{}\nEND",
        JSON.replace(r#", "Unit": "cpu_core""#, "")
    );
    assert_eq!(metrics(&patient(fake::skylake(), &script)).count(), 1);

    let hybrid = patient(fake::alder_lake(), &script);
    assert_eq!(codes(&hybrid, "widgets.any").len(), 2);
    assert!(hybrid.take_warnings().is_empty());
    assert_eq!(metrics(&hybrid).count(), 0);
    assert_mentions(&hybrid.take_warnings().concat(), "which kind of core");
}

#[test]
fn perf_runs_once_and_only_for_an_unknown_name() {
    let resolver = patient(fake::skylake(), "echo run >> \"$0.log\"; echo []");
    let log = resolver
        .perf
        .as_ref()
        .unwrap()
        .program
        .with_extension("log");
    resolver.list("cycles,cs,mem-loads");
    assert!(!log.exists());
    resolver.list("widgets.any,widgets.big");
    assert_eq!(fs::read_to_string(log).unwrap(), "run\n");
}

#[test]
fn a_perf_that_hangs_is_given_up() {
    // Silent, talking without end, and alive after closing its output.
    for script in [
        "exec sleep 600",
        "while echo x; do :; done",
        "exec sleep 600 >&-",
    ] {
        let resolver = with_script(fake::skylake(), script, Duration::from_millis(100));
        assert_mentions(&error(&resolver, "widgets.any"), "did not finish in time");
    }
}

#[test]
fn a_perf_that_fails_or_is_missing_is_named() {
    let mut resolver = patient(fake::skylake(), "echo 'no perf for this kernel'; exit 2");
    assert_mentions(&error(&resolver, "widgets.any"), "`perf list` failed");

    resolver.tables.take();
    fs::remove_file(&resolver.perf.as_ref().unwrap().program).unwrap();
    assert_mentions(&error(&resolver, "widgets.any"), "perf is not installed");
}

/// perf takes its PMUs from `SYSFS_PATH` and its CPU from `PERF_CPUID`, so any x86 build can
/// describe a Skylake.
/// A fork would run the host's fork handlers, and copy its page tables.
#[test]
#[cfg(target_os = "linux")]
fn the_host_is_not_forked_to_run_perf() {
    thread_local!(static HAS_FORKED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    extern "C" fn before_fork() {
        HAS_FORKED.set(true);
    }
    // SAFETY: the handler only stores to a thread-local variable.
    unsafe { libc::pthread_atfork(Some(before_fork), None, None) };
    let perf = Perf {
        program: "no-perf-of-this-name".into(),
        ..Perf::installed()
    };
    let error = perf
        .list(&crate::machine::fake::skylake().machine())
        .unwrap_err();
    assert_eq!(
        (&*error, HAS_FORKED.get()),
        ("perf is not installed", false)
    );
}

#[test]
fn the_installed_perf_describes_a_skylake() {
    let runs = Command::new("perf")
        .arg("--version")
        .output()
        .is_ok_and(|it| it.status.success());
    let required = std::env::var_os("PERFSCOPE_TEST_REQUIRE_TOOLS").is_some_and(|it| it == "1");
    assert!(runs || !required, "perf is not installed");
    if !runs || !cfg!(target_arch = "x86_64") {
        skip("needs perf on x86-64");
        return;
    }
    let fake = fake::skylake();
    let sys = fake.root().join("sys");
    std::os::unix::fs::symlink(
        sys.join("bus/event_source/devices/cpu"),
        sys.join("devices/cpu"),
    )
    .unwrap();
    let script = "SYSFS_PATH=\"${0%/*}/sys\" PERF_CPUID=GenuineIntel-6-5E-3 exec perf \"$@\"";
    let resolver = patient(fake, script);
    assert_eq!(codes(&resolver, "inst_retired.any"), [(4, 0xc0, 0)]);
    assert_eq!(
        codes(&resolver, "UOPS_ISSUED.STALL_CYCLES"),
        [(4, 0x0180_010e, 0)]
    );
    assert_eq!(
        codes(&resolver, "mem_trans_retired.load_latency_gt_4"),
        [(4, 0x1cd, 4)]
    );
    for event in resolver
        .known_events()
        .iter()
        .filter(|event| event.source == "vendor")
    {
        let result = resolver.event(&event.name);
        assert!(!matches!(result, Err(EventError::Invalid(_))), "{result:?}");
    }
    let retiring = metrics(&resolver).find(|it| it.text("MetricName") == Some("tma_retiring"));
    assert_mentions(
        retiring.unwrap().text("MetricExpr").unwrap(),
        "UOPS_RETIRED.RETIRE_SLOTS",
    );
    assert_mentions(retiring.unwrap().text("MetricGroup").unwrap(), "TopdownL1");
}
