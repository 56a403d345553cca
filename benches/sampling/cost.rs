//! Times each workload with no sampling, with perfscope's and with perf's, in alternation.

use std::path::Path;
use std::process::Command;

use crate::{output_of, workload};

const TURNS: usize = 25;
const PERF: &str = "perf record -q -g -e task-clock -F 999 -o cost.data";

pub fn run(directory: &Path) {
    println!("\nThe best of {TURNS} turns in ns, and its ratio to no sampling (the median turn's)");
    println!(
        "{:<14}{:>12}{:>30}{:>30}",
        "", "not sampled", "perfscope", "perf record -g"
    );
    for name in ["parser", "arithmetic", "empty region"] {
        let mut sides: [Command; 3] = [
            workload(name, &[], directory),
            workload(name, &["env", "PERFSCOPE_SAMPLE=task-clock"], directory),
            workload(name, &Vec::from_iter(PERF.split(' ')), directory),
        ];
        let time = |side: &mut Command| -> f64 { output_of(side).trim().parse().unwrap() };
        let turns: Vec<[f64; 3]> = (0..TURNS).map(|_| sides.each_mut().map(time)).collect();
        let best = |side: usize| {
            turns
                .iter()
                .map(|it| it[side])
                .fold(f64::INFINITY, f64::min)
        };
        let [ours, perfs] = [1, 2].map(|side| {
            let mut ratios: Vec<f64> = turns.iter().map(|it| it[side] / it[0]).collect();
            ratios.sort_by(f64::total_cmp);
            format!(
                "{:.1}  {:.3} ({:.3})",
                best(side),
                best(side) / best(0),
                ratios[TURNS / 2]
            )
        });
        println!("{name:<14}{:>12.1}{ours:>30}{perfs:>30}", best(0));
    }
}
