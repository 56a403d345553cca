//! The work that each tool counts: pulldown-cmark renders a page of the manual.

use std::hint::black_box;

use pulldown_cmark::{Parser, html};

const PAGE: &str = include_str!("page.md");

/// Kept out of line, so that Callgrind has a function to name.
#[inline(never)]
pub fn render_100_times() {
    for _ in 0..100 {
        let mut page: String = String::new();
        html::push_html(&mut page, Parser::new(black_box(PAGE)));
        black_box(page);
    }
}
