//! Parses JSON records, then indexes and sorts them on rayon. The report comes at exit.
//!
//! ```sh
//! cargo run --release -p pipeline            # generated input
//! cargo run --release -p pipeline FILE.json  # an array of records, or one on each line
//! ```

use std::collections::HashMap;
use std::error::Error;
use std::process::ExitCode;

use perfscope::counted;
use rayon::prelude::*;
use serde_json::{Value, json};

const GENERATED_RECORDS: usize = 100_000;
const RECORDS_PER_CHUNK: usize = 2_000;

/// For each word, the positions of the records that have it.
struct Index<'a>(HashMap<&'a str, Vec<usize>>);

#[counted]
impl<'a> Index<'a> {
    fn build(records: &'a [Value]) -> Index<'a> {
        // The workers' counts then belong to this region, and their regions nest under it.
        let parent = perfscope::context();
        let parts: Vec<Index> = (records.par_chunks(RECORDS_PER_CHUNK).enumerate())
            .map(|(number, chunk)| {
                let _in = parent.enter();
                Index::of_chunk(number * RECORDS_PER_CHUNK, chunk)
            })
            .collect();
        Index::merge(parts)
    }

    fn of_chunk(first: usize, records: &'a [Value]) -> Index<'a> {
        let mut index = Index(HashMap::new());
        for (offset, record) in records.iter().enumerate() {
            index.add(first + offset, record);
        }
        index
    }

    #[counted(skip)]
    fn add(&mut self, position: usize, value: &'a Value) {
        match value {
            Value::String(text) => {
                for word in text.split_whitespace() {
                    self.0.entry(word).or_default().push(position);
                }
            }
            Value::Array(values) => values.iter().for_each(|value| self.add(position, value)),
            Value::Object(fields) => fields.values().for_each(|value| self.add(position, value)),
            _ => {}
        }
    }

    fn merge(parts: Vec<Index<'a>>) -> Index<'a> {
        let mut whole = Index(HashMap::new());
        for (word, positions) in parts.into_iter().flat_map(|part| part.0) {
            whole.0.entry(word).or_default().extend(positions);
        }
        whole
    }
}

#[counted]
fn generate() -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let mut record = |id: usize| {
        // The product makes small numbers, and so a few words, much the most common.
        let mut word = |_| format!("w{}", random.u32(0..300) * random.u32(0..300));
        let title: Vec<String> = (0..8).map(&mut word).collect();
        json!({ "id": id, "title": title.join(" "), "tags": [word(0), word(1)] }).to_string() + "\n"
    };
    (0..GENERATED_RECORDS).map(&mut record).collect()
}

fn parse(text: &str) -> serde_json::Result<Vec<Value>> {
    let mut guard = perfscope::scope!("parse");
    let mut records: Vec<Value> = Vec::new();
    for value in serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter()
    {
        match value? {
            Value::Array(values) => records.extend(values),
            value => records.push(value),
        }
    }
    guard.items(records.len() as u64);
    Ok(records)
}

/// The words with their counts, the most common first.
#[counted]
fn sort<'a>(index: &Index<'a>) -> Vec<(&'a str, usize)> {
    let order = |a: &(&str, usize), b: &(&str, usize)| b.1.cmp(&a.1).then(a.0.cmp(b.0));
    let mut words: Vec<(&str, usize)> =
        index.0.iter().map(|(word, at)| (*word, at.len())).collect();
    let parent = perfscope::context();
    words.par_chunks_mut(RECORDS_PER_CHUNK).for_each(|chunk| {
        let _in = parent.enter();
        chunk.sort_unstable_by(order);
    });
    // The stable sort finds the sorted runs, and only merges them.
    words.sort_by(order);
    words
}

#[counted]
fn run() -> Result<(), Box<dyn Error>> {
    let text: String = match std::env::args_os().nth(1) {
        Some(path) => {
            let _guard = perfscope::scope!("read");
            std::fs::read_to_string(&path)
                .map_err(|cause| format!("{}: {cause}", path.display()))?
        }
        None => generate(),
    };
    let records: Vec<Value> = parse(&text)?;
    let words: Vec<(&str, usize)> = sort(&Index::build(&records));
    println!("{} records, {} distinct words", records.len(), words.len());
    for (word, count) in words.iter().take(3) {
        println!("{count:>8} {word:?}");
    }
    Ok(())
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
