//! What is sampled: pulldown-cmark parsing this project's manual, and two simpler loads.

use std::hint::black_box;
use std::time::Duration;

use perfscope::scope;
use pulldown_cmark::{Event, Options, Parser};

use crate::support;

const TEXT: &str = concat!(
    include_str!("../../README.md"),
    include_str!("../../docs/events.md"),
    include_str!("../../docs/metrics.md"),
    include_str!("../../docs/production.md"),
    include_str!("../../docs/regions.md"),
);

/// Those that are timed print the CPU time of one unit of work, in nanoseconds, for each batch.
pub fn run(name: &str) {
    let _whole = scope!("whole");
    match name {
        "time" => (0..4000).for_each(|_| parse()),
        "faults" => parse_and_keep(),
        "parser" => time_batches(30, parse),
        "arithmetic" => time_batches(30, arithmetic),
        "empty region" => time_batches(200_000, || drop(scope!("empty"))),
        _ => panic!("there is no workload named {name}"),
    }
}

fn parse() {
    black_box(Parser::new_ext(black_box(TEXT), Options::all()).count());
}

/// Memory that is kept is never used again, so every allocation in the parser faults.
fn parse_and_keep() {
    for _ in 0..400 {
        let mut parser = Parser::new_ext(black_box(TEXT), Options::all());
        let events: Vec<Event> = parser.by_ref().map(Event::into_static).collect();
        std::mem::forget(black_box((parser, events)));
    }
}

/// Each step waits for the last, so other programs on the same core hardly change its time.
fn arithmetic() {
    let step = |value: u64, _| (value ^ value >> 7).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    black_box((0..black_box(200_000)).fold(black_box(1), step));
}

/// Runs a batch for each line of input. It lasts about 10 ms, and so has its share of samples.
fn time_batches(units: u32, unit: impl Fn()) {
    support::pin_to(support::allowed_cpus()[0]);
    for _ in std::io::stdin().lines() {
        let start: Duration = support::cpu_time();
        (0..units).for_each(|_| unit());
        let time: Duration = support::cpu_time() - start;
        println!("{}", time.as_nanos() as f64 / f64::from(units));
    }
}
