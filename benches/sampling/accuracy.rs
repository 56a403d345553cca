//! Each function's share of the samples in user space, from separate runs under the two tools.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};

use serde_json::Value;

use crate::{output_of, workload};

const TURNS: usize = 5;

/// Samples by function.
type Counts = HashMap<String, f64>;

pub fn run(directory: &Path) {
    for (name, event, period) in [
        ("time", "task-clock", "1001001"),
        ("faults", "page-faults", "1"),
    ] {
        let (mut ours, mut perfs) = (Counts::new(), Counts::new());
        for _ in 0..TURNS {
            add_ours(name, event, directory, &mut ours);
            add_perfs(name, event, period, directory, &mut perfs);
        }
        let (our_sum, perf_sum): (f64, f64) = (ours.values().sum(), perfs.values().sum());
        let shares = |function: &str| {
            [(&ours, our_sum), (&perfs, perf_sum)]
                .map(|(counts, sum)| 100.0 * counts.get(function).unwrap_or(&0.0) / sum)
        };
        println!("\n{event}: {our_sum} samples by perfscope, and {perf_sum} by perf");
        println!("perfscope   perf");
        for function in top_ten(&perfs) {
            let [ours, perfs] = shares(function);
            println!("{ours:>8.1}% {perfs:>5.1}%  {function}");
        }
        let both = top_ten(&ours).chain(top_ten(&perfs)).map(shares);
        let widest: f64 = both.map(|[a, b]| (a - b).abs()).fold(0.0, f64::max);
        println!("The widest gap in either's top ten: {widest:.2} points");
    }
}

fn top_ten(counts: &Counts) -> impl Iterator<Item = &str> {
    let mut functions: Vec<&str> = counts.keys().map(String::as_str).collect();
    functions.sort_by(|a, b| counts[*b].total_cmp(&counts[*a]));
    functions.into_iter().take(10)
}

fn add_ours(name: &str, event: &str, directory: &Path, counts: &mut Counts) {
    let saved = directory.join("run.json");
    let mut command: Command = workload(name, &[], directory);
    output_of(
        command
            .env("PERFSCOPE_SAMPLE", event)
            .env("PERFSCOPE_OUTPUT", &saved),
    );
    let file: &str = saved.to_str().unwrap();
    let words = ["perfscope", "report", file, "-o", file].map(OsString::from);
    assert_eq!(perfscope_cli::run(words), ExitCode::SUCCESS);

    let profile: Value = serde_json::from_slice(&std::fs::read(saved).unwrap()).unwrap();
    let samples: &Value = &profile["samples"];
    for stack in samples["stacks"].as_array().unwrap() {
        // Like perf, this counts inlined code as the function that holds it.
        let function = stack["locations"][0].as_u64().and_then(|index| {
            let frames = samples["locations"][index as usize]["source"]["frames"].as_array()?;
            frames.last()?["function"].as_str()
        });
        match stack["kind"].as_str().unwrap() {
            "user" => add(
                counts,
                function.unwrap_or("[unknown]"),
                stack["count"].as_f64().unwrap(),
            ),
            "lost" => add(counts, "[lost]", stack["count"].as_f64().unwrap()),
            _ => {}
        }
    }
}

fn add_perfs(name: &str, event: &str, period: &str, directory: &Path, counts: &mut Counts) {
    let record: String = format!("perf record -q -e {event}:u -c {period} -o perf.data");
    let record: Vec<&str> = record.split(' ').collect();
    output_of(workload(name, &record, directory).env("PERFSCOPE", "off"));
    let mut script = Command::new("perf");
    script.args(["script", "-i", "perf.data", "-F", "ip,sym", "--no-demangle"]);
    for line in output_of(script.current_dir(directory)).lines() {
        let symbol: &str = line.split_whitespace().nth(1).unwrap();
        add(
            counts,
            &format!("{:#}", rustc_demangle::demangle(symbol)),
            1.0,
        );
    }
}

/// The C library has several names for some functions, and the tools need not pick the same.
fn add(counts: &mut Counts, function: &str, count: f64) {
    let function: &str = function.split('@').next().unwrap();
    let usual: String = match function {
        "cfree" => "free".to_owned(),
        _ => function.replace("__memmove", "__memcpy"),
    };
    *counts.entry(usual).or_default() += count;
}
