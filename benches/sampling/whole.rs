//! A program with no marks, from the command to the report: under `perfscope run --sample`, and under
//! `perf record --call-graph dwarf` and `perf report`.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use serde_json::Value;

use crate::{output_of, perfscope, workload};

const TURNS: usize = 5;

/// The self and total samples of each function, and under no name those of all.
type Counts = HashMap<String, [f64; 2]>;

/// Seconds in the program, seconds beyond those up to the report, and megabytes saved.
type Costs = [f64; 3];

pub fn run(directory: &Path) {
    for name in ["markdown", "pool"] {
        let (mut ours, mut perfs) = (Counts::new(), Counts::new());
        let mut turn = |_| {
            let alone: f64 = output_of(&mut workload(name, &[], directory))
                .trim()
                .parse()
                .unwrap();
            let costs: [Costs; 2] = [
                by_perfscope(name, directory, &mut ours),
                by_perf(name, directory, &mut perfs),
            ];
            costs.map(|[own, beyond, saved]| [own / alone, beyond, saved])
        };
        let turns: Vec<[Costs; 2]> = (0..TURNS).map(&mut turn).collect();
        println!(
            "\n{name}: medians of {TURNS} turns\n{:10}{:>16}{:>18}{:>10}",
            "", "× unsampled", "s to the report", "MB saved"
        );
        for (side, tool) in ["perfscope", "perf"].into_iter().enumerate() {
            let [slowdown, beyond, saved] = [0, 1, 2].map(|figure| {
                let mut figures = Vec::from_iter(turns.iter().map(|turn| turn[side][figure]));
                figures.sort_by(f64::total_cmp);
                figures[TURNS / 2]
            });
            println!("{tool:10}{slowdown:>16.3}{beyond:>18.3}{saved:>10.2}");
        }
        compare_shares(&ours, &perfs);
    }
}

fn compare_shares(ours: &Counts, perfs: &Counts) {
    let shares = |function: &str| {
        [ours, perfs].map(|counts| {
            counts
                .get(function)
                .unwrap_or(&[0.0; 2])
                .map(|it| 100.0 * it / counts[""][0])
        })
    };
    println!(
        "{} samples by perfscope, and {} by perf",
        ours[""][0], perfs[""][0]
    );
    println!("{:>14}{:>14}", "self", "total");
    for function in top_ten(perfs) {
        let [[a, b], [c, d]] = shares(function);
        println!("{a:>7.1}{c:>7.1}{b:>7.1}{d:>7.1}  {function}");
    }
    for (figure, name) in ["self", "total"].into_iter().enumerate() {
        let gaps = top_ten(ours)
            .chain(top_ten(perfs))
            .map(shares)
            .map(|[a, b]| (a[figure] - b[figure]).abs());
        println!(
            "The widest gap in {name}, over either's top ten: {:.2} points",
            gaps.fold(0.0, f64::max)
        );
    }
}

fn top_ten(counts: &Counts) -> impl Iterator<Item = &str> {
    let mut functions: Vec<&str> = counts.keys().map(String::as_str).collect();
    functions.retain(|it| !it.is_empty() && !it.starts_with('['));
    functions.sort_by(|a, b| counts[*b][0].total_cmp(&counts[*a][0]));
    functions.into_iter().take(10)
}

/// Runs the program under the `recorder`, and then the `reporter`.
fn costs(mut recorder: Command, mut reporter: Command, saved: &Path) -> Costs {
    let start = Instant::now();
    let own: f64 = output_of(&mut recorder).trim().parse().unwrap();
    output_of(&mut reporter);
    let beyond: f64 = start.elapsed().as_secs_f64() - own;
    [own, beyond, saved.metadata().unwrap().len() as f64 / 1e6]
}

fn by_perfscope(name: &str, directory: &Path, counts: &mut Counts) -> Costs {
    let recorder: Command =
        crate::under_perfscope(name, "--sample task-clock -o run.json", directory);
    let reporter: Command = perfscope("report run.json --functions --callers", directory);
    let costs: Costs = costs(recorder, reporter, &directory.join("run.json"));
    let table: String = output_of(&mut perfscope(
        "report run.json --functions -f json",
        directory,
    ));
    let table: Value = serde_json::from_str(&table).unwrap();
    let count = |amount: &Value| amount["count"].as_f64().unwrap();
    add(counts, "", [count(&table["whole"]); 2]);
    // Like perf, this counts inlined code as the function that holds it.
    for function in
        (table["functions"].as_array().unwrap().iter()).filter(|it| it["is_inlined"] != true)
    {
        add(
            counts,
            function["name"].as_str().unwrap(),
            ["self", "total"].map(|it| count(&function[it])),
        );
    }
    costs
}

fn by_perf(name: &str, directory: &Path, counts: &mut Counts) -> Costs {
    let perf = |words: &str| {
        let mut command = Command::new("perf");
        command.args(words.split(' ')).current_dir(directory);
        command
    };
    // Without `-N` it would also copy each sampled file to its cache.
    let record: Vec<&str> =
        "perf record -q -N -e task-clock -F 999 --call-graph dwarf -o perf.data"
            .split(' ')
            .collect();
    let reporter: Command = perf("report --stdio --no-inline");
    let costs: Costs = costs(
        workload(name, &record, directory),
        reporter,
        &directory.join("perf.data"),
    );
    for sample in output_of(&mut perf("script -F ip,sym --no-demangle --no-inline")).split("\n\n") {
        let symbols = sample
            .lines()
            .filter_map(|line| line.split_whitespace().nth(1));
        let chain = Vec::from_iter(symbols.map(|it| format!("{:#}", rustc_demangle::demangle(it))));
        let Some(sampled) = chain.first() else {
            continue;
        };
        let is_in_kernel: bool = sample.trim_start().starts_with("ffff");
        add(counts, "", [1.0; 2]);
        add(
            counts,
            if is_in_kernel { "[kernel]" } else { sampled },
            [1.0, 0.0],
        );
        (HashSet::<&String>::from_iter(&chain).into_iter())
            .for_each(|it| add(counts, it, [0.0, 1.0]));
    }
    costs
}

/// The C library has several names for some functions, and the tools need not pick the same.
fn add(counts: &mut Counts, function: &str, samples: [f64; 2]) {
    let function: &str = function
        .split(['@', '['])
        .next()
        .filter(|it| !it.is_empty())
        .unwrap_or(function);
    let bare: &str = function
        .trim()
        .trim_start_matches("__GI_")
        .trim_start_matches("__libc_");
    let usual: String = match bare {
        "cfree" => "free".to_owned(),
        _ => bare.replace("__memmove", "__memcpy"),
    };
    let sums: &mut [f64; 2] = counts.entry(usual).or_default();
    *sums = [sums[0] + samples[0], sums[1] + samples[1]];
}
