//! The program that the gate is tried on: it renders the Markdown file that it is given as HTML,
//! a given number of times.

use std::hint::black_box;

use pulldown_cmark::{Options, Parser, html};

#[perfscope::counted]
fn render(text: &str) -> String {
    let mut page: String = String::new();
    html::push_html(&mut page, Parser::new_ext(text, Options::all()));
    page
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, file, times] = arguments.as_slice() else {
        return Err("usage: render FILE TIMES".into());
    };
    let text: String = std::fs::read_to_string(file)?;
    for _ in 0..times.parse::<u32>()? {
        black_box(render(&text));
    }
    Ok(())
}
