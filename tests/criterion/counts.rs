//! What criterion and the profile report for work of known cost.

use std::ffi::OsString;
use std::process::ExitCode;

use crate::project::{Ended, Project};
use crate::support::assert_faults;

const SIXTEEN: &str = "16.000 page-faults";
const ZERO: &str = "0.0000 page-faults";
const NO_CHANGE: &str = "No change in performance detected.";

/// Expects the only row of the benchmark's profile to have exactly this many faults for each call.
#[track_caller]
fn assert_saved(project: &Project, directory: &str, name: &str, faults: u64) {
    let event = project
        .path("perfscope")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .file_name();
    let benchmark = format!("perfscope/{}/{directory}", event.display());
    let profile = project.profile(&benchmark);
    assert_eq!(profile.rows().len(), 1);
    let row = profile.row(&[name]).unwrap();
    assert!(row.calls() > 0);
    assert_faults!(row.count("page-faults"), faults * row.calls());
    assert!(
        project
            .read(&format!("{benchmark}/report/pdf.svg"))
            .contains("<svg")
    );
}

pub fn sixteen_faults_twice_and_then_seventeen() {
    let project = Project::new();
    project
        .bench("", "plain")
        .passes()
        .reports_faults(SIXTEEN, 1);
    let again = project.bench("", "plain").flag("--verbose").passes();
    again
        .reports_faults(SIXTEEN, 1)
        .prints(NO_CHANGE, 1)
        .prints("0.0000%", 3)
        .prints("outliers", 0);
    again.prints(&format!("std. dev.      [{ZERO} {ZERO}]"), 1);
    assert_saved(&project, "plain", "plain", 16);

    let worse = project.bench("", "plain").pages(17).passes();
    worse
        .reports_faults("17.000 page-faults", 1)
        .prints("[+6.2500% +6.2500% +6.2500%]", 1);
    worse.prints("Performance has regressed.", 1);
}

pub fn the_set_up_of_a_batch_is_not_counted() {
    let project = Project::new();
    project
        .bench("", "batched")
        .passes()
        .reports_faults(SIXTEEN, 2);
    project
        .bench("", "batched")
        .passes()
        .reports_faults(SIXTEEN, 2)
        .prints(NO_CHANGE, 2);
    assert_saved(&project, "batched/each", "batched/each", 16);
    assert_saved(&project, "batched/small", "batched/small", 16);
    project
        .bench("", "batched")
        .pages(17)
        .passes()
        .prints("[+6.2500% +6.2500% +6.2500%]", 2);
}

/// The middle figure of the first change, in percent.
fn change(ended: &Ended) -> f64 {
    let (_, figures) = ended.stdout.split_once("change: [").unwrap();
    let middle = figures.split_whitespace().nth(1).unwrap();
    middle
        .replace('−', "-")
        .trim_end_matches('%')
        .parse()
        .unwrap()
}

pub fn zero_is_reported_and_does_not_change() {
    let project = Project::new();
    let bench = |counter| {
        project
            .bench(counter, "plain|each")
            .pages(0)
            .option("--measurement-time", "0.8")
            .option("--warm-up-time", "0.6")
    };
    bench("").passes().reports_faults(ZERO, 2);
    // This has a quarter of the iterations, so a fixed offset would show as +300%.
    let slower = bench("slower").passes();
    slower.reports_faults(ZERO, 2).prints(NO_CHANGE, 2);
    assert_saved(&project, "plain", "plain", 0);
    assert_saved(&project, "batched/each", "batched/each", 0);
    // The offset moves as criterion rounds iterations up, and with any wait that it times and the
    // counter does not. The long warm-up keeps such waits small.
    assert!(change(&slower).abs() < 25.0, "{}", slower.stdout);

    let other_settings = bench("")
        .option("--measurement-time", "0.2")
        .option("--sample-size", "12");
    other_settings
        .passes()
        .reports_faults(ZERO, 2)
        .prints("Performance has", 0);
}

pub fn the_first_fault_is_a_regression() {
    let project = Project::new();
    let bench = |pages| project.bench("", "plain").pages(pages).passes();
    bench(0);
    for (pages, estimate) in [(1, "1.0000 page-faults"), (1024, "1.0240 k page-faults")] {
        bench(pages)
            .reports_faults(estimate, 1)
            .prints("Performance has regressed.", 1);
        let gone = bench(0);
        gone.reports_faults(ZERO, 1)
            .prints("−100.00%", 3)
            .prints("Performance has improved.", 1);
    }
}

pub fn quick_mode() {
    for (pages, estimate) in [(16, SIXTEEN), (0, ZERO)] {
        let project = Project::new();
        let bench = || {
            project
                .bench("", "plain")
                .pages(pages)
                .flag("--quick")
                .passes()
        };
        bench().reports_faults(estimate, 1);
        bench()
            .reports_faults(estimate, 1)
            .prints("Performance has", 0);
        assert_saved(&project, "plain", "plain", pages as u64);
    }
}

pub fn throughput_is_per_byte_and_per_element() {
    let project = Project::new();
    let ended = project.bench("", "throughput").passes();
    ended
        .reports_faults(SIXTEEN, 1)
        .prints("4.0000 page-faults/element", 3)
        .prints("0.00025000 page-faults/byte", 3);
    assert_saved(
        &project,
        "throughput/a _name__ _é_",
        "throughput/a \"name\": <é>",
        16,
    );
}

pub fn other_events_and_ratios_come_beside() {
    let project = Project::new();
    let metrics = project.file("metrics.json");
    let formula =
        r#"[{"MetricName": "half", "MetricExpr": "minor\\-faults / (2 * page\\-faults)"}]"#;
    std::fs::write(&metrics, formula).unwrap();
    // Only a system scope can count energy, so no machine has a value for it here.
    let counter = "new=task-clock events=page-faults,power/energy-pkg/ metrics=half";
    let bench = || {
        project
            .bench(counter, "plain")
            .env("PERFSCOPE_METRICS_FILE", metrics.to_str().unwrap())
    };
    bench().passes();
    let ended = bench().passes();
    assert!(
        ended.stdout.contains("s]\n") && !ended.stdout.contains("faults"),
        "{}",
        ended.stdout
    );

    let headings = [
        "benchmark",
        "task-clock",
        "page-faults",
        "minor-faults",
        "wall time",
        "half",
    ];
    assert_eq!(ended.cells("benchmark"), headings);
    let cells = ended.cells("plain");
    for cell in [cells[2], cells[3]] {
        assert_faults!(cell.parse::<f64>().ok(), 16.0);
    }
    assert_eq!([cells[2], cells[3], cells[5]], ["16", "16", "0.50"]);
    assert!(
        ended.stderr.contains("no value for power/energy-pkg/"),
        "{}",
        ended.stderr
    );

    let profile = project.profile("perfscope/task-clock/plain");
    let row = profile.row(&["plain"]).unwrap();
    assert_faults!(row.count("minor-faults"), 16 * row.calls());
    assert_eq!(
        (row.metric("half"), row.count("power/energy-pkg/")),
        (Some(0.5), None)
    );
    assert!(profile.unavailable("power/energy-pkg/").is_some());
}

pub fn all_threads() {
    let project = Project::new();
    // This opens its counters at the first sample, when one of the workers is already there.
    let bench = || project.bench("all-threads shared", "pool").passes();
    bench().reports_faults("20.000 page-faults", 1);
    bench()
        .reports_faults("20.000 page-faults", 1)
        .prints(NO_CHANGE, 1);
    let profile = project.profile("pool");
    assert_eq!(
        profile.row(&["pool"]).unwrap().scope(),
        perfscope::Scope::Process
    );

    project
        .bench("", "pool")
        .passes()
        .reports_faults("4.0000 page-faults", 1);
    assert!(
        project
            .bench("shared", "pool")
            .refusal()
            .contains(".all-threads, so page-faults")
    );
}

pub fn regions_inside_keep_working() {
    let project = Project::new();
    let ended = project
        .bench("shared", "marked")
        .env("PERFSCOPE_OUTPUT", "stderr,regions.json")
        .passes();
    ended
        .reports_faults(SIXTEEN, 1)
        .prints("inner", 0)
        .prints("perfscope", 0);
    assert!(ended.stderr.contains("\ninner "), "{}", ended.stderr);

    let regions = perfscope::Profile::load(project.file("regions.json")).unwrap();
    let inner = regions.row(&["inner"]).unwrap();
    // The region also sees the warm-up, in whose first round its code is paged in.
    assert!(inner.calls() > project.profile("marked").row(&["marked"]).unwrap().calls());
    let least = 16 * inner.calls();
    assert_faults!(inner.count("page-faults"), least..least + 10);
}

pub fn the_settings_of_regions_do_not_apply() {
    for (name, value) in [
        ("PERFSCOPE", "off"),
        ("PERFSCOPE_EVENTS", "task-clock,nonsense"),
    ] {
        let project = Project::new();
        let bench = project
            .bench("", "plain")
            .env(name, value)
            .env("PERFSCOPE_AGGREGATE", "cpu");
        let ended = bench.env("PERFSCOPE_OUTPUT", "regions.json").passes();
        ended.reports_faults(SIXTEEN, 1);
        assert_eq!(
            ended.messages().collect::<Vec<_>>(),
            ["mean of one iteration"]
        );
        assert!(
            !project.file("regions.json").exists(),
            "the counter began a recording"
        );
    }
}

pub fn custom_loops_use_a_clone() {
    Project::new()
        .bench("keep-a-clone", "custom")
        .passes()
        .reports_faults(SIXTEEN, 1);
}

pub fn the_bencher_format_has_whole_counts() {
    let project = Project::new();
    for pages in [16, 0] {
        let ended = project
            .bench("", "plain")
            .pages(pages)
            .option("--output-format", "bencher")
            .passes();
        let (before, after) = ended
            .stdout
            .split_once(" page-faults/iter (+/- ")
            .expect(&ended.stdout);
        let (mean, deviation) = (before.rsplit(' ').next(), after.split(')').next());
        assert_faults!(mean.unwrap().parse::<u64>().ok(), pages as u64);
        assert_faults!(deviation.unwrap().parse::<u64>().ok(), 0);
        ended.prints(&format!(" {pages} page-faults/iter (+/- 0)"), 1);
    }
}

pub fn allocations_are_exact() {
    for (words, report) in [
        ("new=allocations", "16.000 allocations"),
        ("new=allocations all-threads", "16.000 allocations"),
        ("new=allocated-bytes", "16.000 kB"),
    ] {
        let project = Project::new();
        project
            .bench(words, "allocating")
            .passes()
            .reports(report, 1);
    }
}

pub fn earlier_versions_count_all_threads_and_a_suite_is_one_comparison() {
    for version in ["0.5", "0.6", "0.7"] {
        let [old, new] = [Project::new(), Project::new()];
        let ended = old.bench(version, "earlier").passes();
        ended.reports_faults(SIXTEEN, 1);
        assert!(
            ended.stdout.contains("4.0000 page-faults/element"),
            "{}",
            ended.stdout
        );
        new.bench(version, "earlier").pages(18).passes();

        let status = |other: &Project| {
            let files = [old.path(""), other.path(""), old.file("diff.txt")].map(OsString::from);
            let [old, new, output] = files;
            let words =
                ["perfscope", "diff", "--fail-over", "page-faults=10%", "-o"].map(Into::into);
            perfscope_cli::run(words.into_iter().chain([output, old, new]))
        };
        assert_eq!(status(&old), ExitCode::SUCCESS);
        assert_eq!(status(&new), ExitCode::from(1));
        let table = std::fs::read_to_string(old.file("diff.txt")).unwrap();
        assert!(table.contains("over budget: earlier/worker"), "{table}");
    }
}

pub fn a_fallback_does_not_stop_a_simulated_run() {
    if crate::tools::find(&["valgrind"]).is_none() {
        return;
    }
    let project = Project::new();
    let bench = project.bench(
        "new=instructions fallback=task-clock all-threads",
        "allocating",
    );
    let ended = bench
        .flag("--noplot")
        .option("--nresamples", "10")
        .simulated()
        .passes();
    assert!(ended.stdout.contains(" instructions]"), "{}", ended.stdout);
    assert!(!ended.stderr.contains("no region"), "{}", ended.stderr);
    assert!(
        project
            .profile("perfscope/instructions.user.all-threads.simulated/allocating")
            .is_simulated()
    );
}

pub fn a_peak_is_that_of_one_iteration() {
    for (words, directory) in [
        ("", "peak-bytes"),
        ("all-threads", "peak-bytes.all-threads"),
    ] {
        let project = Project::new();
        let counter = format!("new=peak-bytes {words}");
        let ended = project.bench(&counter, "allocating").passes();
        ended.reports("1.0000 kB", 1);
        assert_eq!(ended.cells("allocating")[1], "1.00 kB");
        let quick = project.bench(&counter, "allocating").flag("--quick");
        quick.passes().reports("1.0000 kB", 1);
        let profile = project.profile(&format!("perfscope/{directory}/allocating"));
        assert_eq!(
            profile.rows().next().unwrap().count("peak-bytes"),
            Some(1000)
        );
    }
}
