//! What is sampled: pulldown-cmark parsing this project's manual, serde_json on a pool, and simpler loads.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use perfscope::scope;
use pulldown_cmark::{Options, Parser};
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::support;

const TEXT: &str = concat!(
    include_str!("../../README.md"),
    include_str!("../../docs/events.md"),
    include_str!("../../docs/metrics.md"),
    include_str!("../../docs/production.md"),
    include_str!("../../docs/regions.md"),
);

/// Each prints a figure. Those with batches print the CPU time of one unit of work, in nanoseconds.
pub fn run(name: &str) {
    let start = Instant::now();
    match name.split_once(':').unwrap_or((name, "")) {
        ("markdown", _) => (0..6000).for_each(|_| parse()),
        ("pool", _) => json_on_a_pool(),
        ("threads", rounds) => return many_threads(rounds.parse().unwrap()),
        ("parser", _) => return time_batches(30, parse),
        ("arithmetic", _) => return time_batches(30, arithmetic),
        ("empty region", _) => return time_batches(200_000, || drop(scope!("empty"))),
        _ => panic!("there is no workload named {name}"),
    }
    println!("{}", start.elapsed().as_secs_f64());
}

fn parse() {
    black_box(Parser::new_ext(black_box(TEXT), Options::all()).count());
}

/// serde_json reads and writes a tree of values, on rayon's threads.
fn json_on_a_pool() {
    let record = |(number, line): (usize, &str)| json!({"line": number, "words": Vec::from_iter(line.split(' ')), "share": 1.0 / (number + 3) as f64});
    let text: String = Value::from_iter(TEXT.lines().enumerate().map(record)).to_string();
    (0..3000).into_par_iter().for_each(|_| {
        black_box(
            serde_json::from_str::<Value>(black_box(&text))
                .unwrap()
                .to_string(),
        );
    });
}

/// Prints the most memory that its parent, the command, has had, in kB.
fn many_threads(rounds: usize) {
    // They take turns, or the command would get a thousandth of the CPUs and lose most samples.
    let (all, turn) = (Barrier::new(1000), std::sync::Mutex::new(()));
    std::thread::scope(|threads| {
        for _ in 0..1000 {
            threads.spawn(|| {
                all.wait();
                let turn = turn.lock().unwrap();
                let _region = scope!("parse");
                let end: Duration = support::cpu_time() + Duration::from_millis(12 * rounds as u64);
                while support::cpu_time() < end {
                    parse();
                }
                drop(turn);
                all.wait();
            });
        }
    });
    let status = std::fs::read_to_string(format!(
        "/proc/{}/status",
        std::os::unix::process::parent_id()
    ))
    .unwrap();
    println!(
        "{}",
        status
            .split_once("VmHWM:")
            .unwrap()
            .1
            .split_whitespace()
            .next()
            .unwrap()
    );
}

/// Each step waits for the last, so other programs on the same core hardly change its time.
fn arithmetic() {
    let step = |value: u64, _| (value ^ value >> 7).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    black_box((0..black_box(200_000)).fold(black_box(1), step));
}

/// Runs a batch for each line of input. It lasts about 10 ms, and so has its share of samples.
fn time_batches(units: u32, unit: impl Fn()) {
    let _whole = scope!("whole");
    support::pin_to(support::allowed_cpus()[0]);
    for _ in std::io::stdin().lines() {
        let start: Duration = support::cpu_time();
        (0..units).for_each(|_| unit());
        let time: Duration = support::cpu_time() - start;
        println!("{}", time.as_nanos() as f64 / f64::from(units));
    }
}
