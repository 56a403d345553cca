//! What is sampled: pulldown-cmark parsing this project's manual, and two simpler loads.

use std::hint::black_box;
use std::time::{Duration, Instant};

use perfscope::scope;
use pulldown_cmark::{Event, Options, Parser};

const TEXT: &str = concat!(
    include_str!("../../README.md"),
    include_str!("../../docs/events.md"),
    include_str!("../../docs/metrics.md"),
    include_str!("../../docs/production.md"),
    include_str!("../../docs/regions.md"),
);

/// Those that are timed print the nanoseconds of one unit of work in their best batch.
pub fn run(name: &str) {
    let _whole = scope!("whole");
    match name {
        "time" => (0..4000).for_each(|_| parse()),
        "faults" => parse_and_keep(),
        "parser" => print_best(20, 30, parse),
        "arithmetic" => print_best(20, 30, arithmetic),
        "empty region" => print_best(30, 100_000, || drop(scope!("empty"))),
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

/// A batch lasts about 10 ms, so that even the best has its share of samples.
fn print_best(batches: u32, units: u32, unit: impl Fn()) {
    let time = |_| {
        let start = Instant::now();
        (0..units).for_each(|_| unit());
        start.elapsed()
    };
    let best: Duration = (0..batches).map(time).min().unwrap();
    println!("{}", best.as_nanos() as f64 / f64::from(units));
}
