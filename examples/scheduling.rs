//! Checks how this machine shares its hardware counters between groups.
//!
//! It asks for four more groups of {instructions, task-clock} than there are counters, and for one
//! task-clock alone. If software members stop with their group, the groups' clocks add up to as many
//! times the lone one as there are counters, and every scaled count finds the loop's length.
//!
//! ```sh
//! cargo run --release --example scheduling -- [--counters N] [--all]
//! ```

#[path = "../tests/support/instructions.rs"]
mod instructions;

use std::error::Error;
use std::process::ExitCode;

use perfscope::{Config, Counts, Reading};

const USAGE: &str = "usage: scheduling [--counters N] [--all]
  --counters N  how many counters can count instructions, from 1 to 60; found out if not given
  --all         print every counter";

/// With `--counters` left out, more groups than any processor has counters.
const PLENTY_OF_GROUPS: usize = 24;

struct Options {
    counters: Option<usize>,
    prints_all: bool,
}

fn options() -> Result<Options, &'static str> {
    let mut options = Options {
        counters: None,
        prints_all: false,
    };
    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--all" => options.prints_all = true,
            "--counters" | "-n" => {
                let count: Option<usize> = arguments.next().and_then(|count| count.parse().ok());
                options.counters = Some(
                    count
                        .filter(|count| (1..=60).contains(count))
                        .ok_or(USAGE)?,
                );
            }
            _ => return Err(USAGE),
        }
    }
    Ok(options)
}

fn readings(counts: &Counts, event: &str) -> Result<Vec<Reading>, String> {
    let copies = counts
        .events()
        .filter(|key| key.split('#').next() == Some(event));
    let reading = |key: &str| {
        counts
            .reading(key)
            .ok_or_else(|| format!("{key}: {}", counts.unavailable(key).unwrap_or_default()))
    };
    copies.map(reading).collect()
}

fn check() -> Result<bool, Box<dyn Error>> {
    let Options {
        counters,
        prints_all,
    } = options()?;
    let groups: usize = counters.map_or(PLENTY_OF_GROUPS, |counters| counters + 4);
    Config::new()
        .events("task-clock".to_owned() + &",{instructions,task-clock}".repeat(groups))
        .install()?;
    // Long enough for every group to have many turns.
    let length: u64 =
        40_000_000 * groups as u64 * if cfg!(target_arch = "x86_64") { 10 } else { 1 };
    let ((), counts) = perfscope::measure(|| instructions::run_instructions(length));

    let (scaled, clocks) = (
        readings(&counts, "instructions")?,
        readings(&counts, "task-clock")?,
    );
    let (lone, grouped) = clocks
        .split_first()
        .filter(|_| scaled.len() == groups)
        .ok_or("unset PERFSCOPE and PERFSCOPE_EVENTS")?;
    if prints_all {
        println!(
            "{:<18}{:>14}{:>14}{:>14}{:>14}",
            "event", "scaled", "raw", "enabled ns", "running ns"
        );
        for (key, reading) in counts
            .events()
            .filter_map(|key| Some((key, counts.reading(key)?)))
        {
            let value: String = reading
                .value
                .map_or("not counted".to_owned(), |value| value.to_string());
            println!(
                "{key:<18}{value:>14}{:>14}{:>14}{:>14}",
                reading.raw, reading.enabled, reading.running
            );
        }
    }
    let ratio: f64 = grouped.iter().map(|clock| clock.raw).sum::<u64>() as f64 / lone.raw as f64;
    let expected: f64 = counters.map_or(ratio.round(), |counters| counters as f64);
    let error = |reading: &Reading| {
        reading
            .value
            .map_or(1.0, |value| value.abs_diff(length) as f64 / length as f64)
    };
    let worst: f64 = scaled.iter().map(error).fold(0.0, f64::max);
    println!(
        "the clocks of {groups} groups add up to {ratio:.4} times the lone one, for {expected} counters"
    );
    println!(
        "the scaled counts are within {:.2}% of the loop's {length} instructions",
        worst * 100.0
    );
    Ok((0.98 * expected..=expected + 0.0001).contains(&ratio) && worst <= 0.01)
}

fn main() -> ExitCode {
    match check() {
        Ok(passed) => {
            println!("{}", if passed { "ok" } else { "FAILED" });
            ExitCode::from(u8::from(!passed))
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::from(2)
        }
    }
}
