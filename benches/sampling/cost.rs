//! Times each workload with no sampling, with the library's own and with perf's.
//!
//! A shared machine's speed changes by more than the cost, from one second to the next. So the three
//! processes are alive together, and take turns at short batches on one CPU.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};

use crate::workload;

/// Each new process has its memory laid out in another way, which also changes its speed.
const PROCESSES: usize = 40;
const TURNS: usize = 10;

const SIDES: [&str; 3] = [
    "env",
    "env PERFSCOPE_SAMPLE=task-clock PERFSCOPE_FRAME_POINTERS=on",
    "perf record -q -B -N -g -e task-clock -F 999 -o cost.data",
];

struct Side(Child, BufReader<ChildStdout>);

impl Side {
    fn start(name: &str, wrapper: &str, directory: &Path) -> Side {
        let mut command = workload(name, &Vec::from_iter(wrapper.split(' ')), directory);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child: Child = command.spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        Side(child, answers)
    }

    /// The nanoseconds of one unit of work, over one batch.
    fn time(&mut self) -> f64 {
        writeln!(self.0.stdin.as_ref().unwrap()).unwrap();
        let mut answer = String::new();
        self.1.read_line(&mut answer).unwrap();
        answer.trim().parse().unwrap()
    }
}

pub fn run(directory: &Path) {
    println!(
        "\nMedians of {} turns: ns with no sampling, and ratios to that",
        PROCESSES * TURNS
    );
    println!(
        "{:<14}{:>12}{:>12}{:>16}",
        "", "ns", "perfscope", "perf record -g"
    );
    for name in ["parser", "arithmetic", "empty region"] {
        let mut turns: Vec<[f64; 3]> = Vec::new();
        for _ in 0..PROCESSES {
            let mut sides: [Side; 3] = SIDES.map(|it| Side::start(name, it, directory));
            for _ in 0..TURNS {
                let mut order: [usize; 3] = [0, 1, 2];
                fastrand::shuffle(&mut order);
                let mut turn: [f64; 3] = [0.0; 3];
                order
                    .into_iter()
                    .for_each(|side| turn[side] = sides[side].time());
                turns.push(turn);
            }
            (sides.iter_mut()).for_each(|side| assert!(side.0.wait().unwrap().success()));
        }
        let median = |figure: fn(&[f64; 3]) -> f64| {
            let mut figures: Vec<f64> = turns.iter().map(figure).collect();
            figures.sort_by(f64::total_cmp);
            figures[figures.len() / 2]
        };
        println!(
            "{name:<14}{:>12.1}{:>12.3}{:>16.3}",
            median(|turn| turn[0]),
            median(|turn| turn[1] / turn[0]),
            median(|turn| turn[2] / turn[0])
        );
    }
}
