//! Time and peak memory of `perfscope report` and `perfscope diff`, at 10,000 and 100,000 rows.
//!
//! Each run is a new process, from reading the files to the last byte of output.

use std::env;
use std::fmt::Write;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use perfscope::Profile;

const AS_COMMAND: &str = "PERFSCOPE_BENCH_AS_COMMAND";
const SIZES: [usize; 2] = [10_000, 100_000];
const RUNS: usize = 3;

const EVENTS: [&str; 8] = [
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "cycles",
    "instructions",
    "branches",
    "branch-misses",
];

const CASES: [&str; 8] = [
    "report old.json",
    "report old.json --format json",
    "report old.json --format csv",
    "report old.json --format md",
    "report old.json --format folded",
    "report old.json --format html",
    "report old.json new.json",
    "diff old.json new.json --fail-over instructions=1000%",
];

fn main() -> ExitCode {
    if env::var_os(AS_COMMAND).is_some() {
        let status = perfscope_cli::run(env::args_os());
        eprint!("{}", peak_kib());
        return status;
    }
    let dirs = SIZES.map(|rows| {
        let dir = tempfile::tempdir().unwrap();
        for (seed, file) in [(1, "old.json"), (2, "new.json")] {
            profile(rows, seed).save(dir.path().join(file)).unwrap();
        }
        let bytes = dir.path().join("old.json").metadata().unwrap().len();
        println!("{rows} rows take {:.1} MB", bytes as f64 / 1e6);
        dir
    });
    println!(
        "\n{:<54}{:>20}{:>20}{:>14}",
        "fastest of 3", "10,000 rows", "100,000 rows", "growth"
    );
    for case in CASES {
        let [(small, small_mib), (large, large_mib)] =
            dirs.each_ref().map(|dir| measure(dir.path(), case));
        let (small, large) = (small.as_secs_f64(), large.as_secs_f64());
        println!(
            "{case:<54}{small:>9.3} s{small_mib:>5.0} MiB{large:>9.3} s{large_mib:>5.0} MiB{:>7.1}x{:>5.1}x",
            large / small,
            large_mib / small_mib,
        );
    }
    ExitCode::SUCCESS
}

/// A tree with eight children to a region, each with eight events, four metrics and a histogram.
fn profile(rows: usize, seed: u64) -> Profile {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut paths: Vec<String> = Vec::new();
    let mut json = String::from(r#"{"format": 1, "aggregate": "global", "rows": ["#);
    for row in 0..rows {
        let name = format!("\"app::module_{}::function_{row}\"", row % 50);
        paths.push(if row == 0 {
            name
        } else {
            format!("{},{name}", paths[(row - 1) / 8])
        });
        let mut split = |typical: u64| {
            let total = rng.u64(typical..2 * typical);
            format!(r#""total": {total}, "self": {}"#, total / 3)
        };
        let typical = [
            5_000_000, 900, 20, 2, 15_000_000, 30_000_000, 6_000_000, 40_000,
        ];
        let counts = EVENTS
            .iter()
            .zip(typical)
            .map(|(event, typical)| format!(r#""{event}": {{{}, "coverage": 1}}"#, split(typical)));
        let counts = counts.collect::<Vec<_>>().join(",");
        let buckets: Vec<[u64; 2]> = (1..=10).map(|bucket| [bucket * 9_000, 10]).collect();
        write!(
            json,
            r#"{}{{"path": [{}], "calls": 100, "wall_ns": {{{}}}, "counts": {{{counts}}},
                "metrics": {{"IPC": null, "GHz": null, "cpu_util": null, "branch_miss": null}},
                "call_ns": {{"min": 9000, "max": 90000, "histogram": {buckets:?}}}}}"#,
            if row == 0 { "" } else { "," },
            paths[row],
            split(5_000_000),
        )
        .unwrap();
    }
    let profile = Profile::from_json(&(json + "]}")).unwrap();
    assert_eq!(profile.metrics().count(), 4);
    profile
}

/// The shortest time, and that run's peak resident memory in MiB.
fn measure(dir: &Path, arguments: &str) -> (Duration, f64) {
    let run = |_| {
        let mut command = Command::new(env::current_exe().unwrap());
        command
            .args(arguments.split(' '))
            .current_dir(dir)
            .env(AS_COMMAND, "1")
            .stdout(Stdio::null());
        let start = Instant::now();
        let output = command.output().unwrap();
        let elapsed = start.elapsed();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{arguments}: {stderr}");
        (elapsed, stderr.parse::<f64>().unwrap() / 1024.0)
    };
    (0..RUNS)
        .map(run)
        .min_by_key(|&(elapsed, _)| elapsed)
        .unwrap()
}

fn peak_kib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kib = status.lines().find_map(|line| {
        line.strip_prefix("VmHWM:")?
            .trim()
            .strip_suffix(" kB")?
            .parse()
            .ok()
    });
    kib.unwrap_or(f64::NAN)
}
