//! The command's memory, as the samples of 1,000 threads grow to millions.

use std::path::Path;

use serde_json::Value;

use crate::{output_of, under_perfscope};

pub fn run(directory: &Path) {
    println!(
        "\n{:>10}{:>24}{:>12}",
        "samples", "MB while it samples", "MB saved"
    );
    for rounds in [1, 8] {
        // At this period, a second of CPU time gives up to 40 seconds' worth of samples.
        let options: &str = "--sample task-clock/period=25000/ -o run.json";
        let mut command = under_perfscope(&format!("threads:{rounds}"), options, directory);
        let kilobytes: f64 = output_of(&mut command).trim().parse().unwrap();
        let saved: Vec<u8> = std::fs::read(directory.join("run.json")).unwrap();
        let profile: Value = serde_json::from_slice(&saved).unwrap();
        let stacks = profile["samples"]["stacks"].as_array().unwrap().iter();
        let samples: u64 = (stacks.filter(|it| it["kind"] != "lost"))
            .map(|it| it["count"].as_u64().unwrap())
            .sum();
        println!(
            "{samples:>10}{:>24.1}{:>12.1}  {}",
            kilobytes / 1e3,
            saved.len() as f64 / 1e6,
            profile["warnings"]
        );
    }
}
