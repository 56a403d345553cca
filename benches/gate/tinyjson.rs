//! A fixed piece of work for tinyjson, whose objects are `HashMap`s. The argument sizes it.

use std::hint::black_box;

use tinyjson::JsonValue;

#[inline(never)]
fn first_phase(text: &str) -> JsonValue {
    text.parse().unwrap()
}

#[inline(never)]
fn second_phase(value: &JsonValue) -> String {
    value.stringify().unwrap()
}

fn main() {
    let rounds: u32 = std::env::args().nth(1).unwrap().parse().unwrap();
    let record = |id: usize| {
        let (name, score) = ("word ".repeat(id % 17), id as f64 * 1.37);
        format!(
            r#"{{"id": {id}, "name": "{name}\n", "score": {score}, "tags": ["a{id}", true, null]}}"#
        )
    };
    let text = format!("[{}]", Vec::from_iter((0..200).map(record)).join(",\n"));
    for _ in 0..rounds {
        black_box(second_phase(&first_phase(&text)));
    }
}
