//! Holds what two crates make of a text and a JSON file. `benches/holders` asks perfscope and Massif
//! who holds the peak.

use std::alloc::System;
use std::hint::black_box;

use pulldown_cmark::{Event, Options, Parser};

#[global_allocator]
static ALLOCATOR: perfscope::Allocator<System> = perfscope::Allocator::new(System);

#[perfscope::counted]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [text, json] = [1, 2].map(|at| std::fs::read_to_string(std::env::args().nth(at).unwrap()));
    let (text, json) = (text?, json?);
    // What comes before the peak makes the samples sparser.
    for _ in 0..3 {
        black_box(serde_json::from_str::<serde_json::Value>(&json)?);
    }
    let value: serde_json::Value = serde_json::from_str(&json)?;
    let mut parser = Parser::new_ext(&text, Options::all());
    let events: Vec<Event> = parser.by_ref().map(Event::into_static).collect();
    black_box((&value, &parser, &events));
    Ok(())
}
