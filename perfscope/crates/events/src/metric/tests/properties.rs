use fastrand::Rng;

use super::*;
use crate::metric::formula::Leaf;
use crate::metric::parser::parse;

const EVENTS: [&str; 4] = ["a", "b", "c", "d"];

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

fn random_formula(rng: &mut Rng, depth: u32) -> String {
    if depth == 0 || rng.u8(..8) == 0 {
        let constants = ["0", "0", "1", "2.5", "NaN", "#smt_on", "#core_wide"];
        let options: &[&str] = if rng.bool() { &EVENTS } else { &constants };
        return pick(rng, options).to_owned();
    }
    let [a, b, c] = [(); 3].map(|()| random_formula(rng, depth - 1));
    match rng.u8(..8) {
        0 | 1 => format!("({a} if {b} else {c})"),
        2 => format!("{}({a}, {b})", pick(rng, &["min", "max", "d_ratio"])),
        3 => format!("-{a}"),
        _ => {
            let operator = pick(
                rng,
                &["|", "|", "&", "&", "^", "<", ">", "+", "-", "*", "/", "%"],
            );
            format!("({a} {operator} {b})")
        }
    }
}

#[test]
fn pruning_never_changes_a_value() {
    let mut rng = Rng::with_seed(4);
    let (mut compared, mut pruned) = (0, 0);
    for _ in 0..3000 {
        let text = random_formula(&mut rng, 4);
        let set = compile_one(&text);
        if let Some(reason) = &set.shown()[0].unavailable {
            assert!(
                reason.as_str().contains("`%` divides by zero"),
                "{text}: {reason}"
            );
            continue;
        }
        let whole = parse(&text).unwrap();
        let is_pruned = |leaf: &Leaf| matches!(leaf, Leaf::Name(it) if !set.keys(0).contains(it));
        pruned += usize::from(whole.leaves.iter().any(is_pruned));

        for _ in 0..4 {
            let counts = EVENTS.map(|event| (event, pick(&mut rng, &[0.0, 1.0, 3.0, 1e9])));
            let leaf = |at: usize| match &whole.leaves[at] {
                Leaf::Literal(name) => facts().literal(name).unwrap(),
                leaf => Row::of(&counts).count(&leaf.to_string()).unwrap().value,
            };
            let expected =
                Some(whole.evaluate(leaf, &mut Default::default())).filter(|it| !it.is_nan());

            let mut row = Row::of(&counts);
            row.0.retain(|event, _| opened(&set).contains(event));
            assert_eq!(values(&set, &row), [expected], "{text} with {counts:?}");
            compared += usize::from(expected.is_some());

            if let Some(needed) = set.keys(0).first() {
                row.0.remove(needed.as_str());
                assert_eq!(values(&set, &row), [None], "{text} without {needed}");
            }
        }
    }
    assert!(compared > 3000 && pruned > 500, "{compared}, {pruned}");
}

#[test]
fn no_text_panics_the_parser() {
    #[rustfmt::skip]
    const PIECES: [&str; 40] = [
        "(", ")", ",", " if ", " else ", "min(", "d_ratio", "has_event(", "aggr_nr(", "-", "+", "%",
        "/", "|", "&", "<", "=", "!", "\\", "\\-", "@", "?", ":", "#", "#smt_on", ".", "e", "e-",
        "0", "7", "1e999", "NaN", "a", "m", "cpu-cycles", " ", "\0", "é", "\u{2003}", "💥",
    ];
    let mut rng = Rng::with_seed(9);
    let (mut accepted, mut refused) = (0, 0);
    for round in 0..30_000 {
        let mut text = match round % 2 {
            0 => String::new(),
            _ => random_formula(&mut rng, 2),
        };
        for _ in 0..rng.usize(1..if text.is_empty() { 10 } else { 3 }) {
            let mut starts = (0..=rng.usize(..=text.len())).rev();
            let at = starts.find(|&at| text.is_char_boundary(at)).unwrap();
            text.insert_str(at, pick(&mut rng, &PIECES));
        }
        match parse(&text) {
            Ok(_) => {
                accepted += 1;
                let value = values(&compile_one(&text), &Row::of(&[("a", 2.0)]))[0];
                assert!(value.is_none_or(f64::is_finite), "{text}");
            }
            Err(error) => {
                refused += 1;
                let columns = 1..=text.chars().count() + 1;
                assert!(columns.contains(&error.column), "{text}: {error}");
            }
        }
    }
    assert!(accepted > 1000 && refused > 1000, "{accepted}, {refused}");
}

#[test]
fn a_doubling_chain_makes_one_step_for_each_metric() {
    let mut definitions = vec![define("m0", "a")];
    let double = |n: usize| define(&format!("m{n}"), &format!("m{0} + m{0}", n - 1));
    definitions.extend((1..=1000).map(double));
    definitions.reverse();
    let set = compile(facts(), definitions);
    assert_eq!(set.steps.len(), 1001);
    assert_eq!(
        values(&set, &Row::of(&[("a", 1.0)]))[0],
        Some(2f64.powi(1000))
    );
}
