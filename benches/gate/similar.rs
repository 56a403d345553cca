//! A fixed piece of work for similar, which numbers its lines in a `HashMap`. The argument sizes it.

use std::hint::black_box;

use similar::{Algorithm, TextDiff};

fn changes(algorithm: Algorithm, old: &str, new: &str) -> usize {
    let mut config = TextDiff::configure();
    config.algorithm(algorithm).diff_lines(old, new).ops().len()
}

#[inline(never)]
fn first_phase(old: &str, new: &str) -> usize {
    changes(Algorithm::Myers, old, new)
}

#[inline(never)]
fn second_phase(old: &str, new: &str) -> usize {
    changes(Algorithm::Patience, old, new)
}

fn main() {
    let rounds: u32 = std::env::args().nth(1).unwrap().parse().unwrap();
    let line = |number: usize| match number % 5 {
        0 => "}\n".to_owned(),
        _ => format!("let value_{} = input[{number}];\n", number * 7 % 101),
    };
    let old = String::from_iter((0..600).map(line));
    let edited = (0..600).filter(|it| it % 23 != 4);
    let new = String::from_iter(edited.map(|it| line(if it % 19 == 7 { it + 999 } else { it })));
    for _ in 0..rounds {
        black_box((first_phase(&old, &new), second_phase(&old, &new)));
    }
}
