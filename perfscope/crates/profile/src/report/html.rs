//! One HTML file that works offline: the page, its style and its script, with the profile as JSON.
//!
//! What is in `html/common/` knows nothing of profiles, and also serves the page of a comparison.

mod columns;
mod data;
pub mod listing;
mod lists;
mod outside;
mod rows;
mod samples;
mod waits;

use serde::Serialize;

use super::Options;
use crate::profile::Profile;

const PAGE: &str = include_str!("html/common/page.html");
const COMMON_STYLES: [&str; 2] = [
    include_str!("html/common/page.css"),
    include_str!("html/common/views.css"),
];

/// Each after those that it imports. They are joined into one module, because a page that is opened
/// from a file cannot import, so their top-level names must all differ.
const COMMON_SCRIPTS: [&str; 10] = [
    include_str!("html/common/dom.js"),
    include_str!("html/common/numbers.js"),
    include_str!("html/common/state.js"),
    include_str!("html/common/address.js"),
    include_str!("html/common/controls.js"),
    include_str!("html/common/outline.js"),
    include_str!("html/common/headings.js"),
    include_str!("html/common/grid.js"),
    include_str!("html/common/frames.js"),
    include_str!("html/common/listings.js"),
];
const SCRIPTS: [&str; 12] = [
    include_str!("html/data.js"),
    include_str!("html/selection.js"),
    include_str!("html/samples.js"),
    include_str!("html/waits.js"),
    include_str!("html/legend.js"),
    include_str!("html/tips.js"),
    include_str!("html/distribution.js"),
    include_str!("html/table.js"),
    include_str!("html/flame.js"),
    include_str!("html/detail.js"),
    include_str!("html/heat.js"),
    include_str!("html/main.js"),
];

pub(super) fn render(profile: &Profile, options: &Options) -> String {
    let report: data::Report = data::Report::new(profile, options);
    page(include_str!("html/views.css"), &SCRIPTS, &report)
}

/// The common page, with a further style sheet and scripts, and the `data` that they read.
pub fn page(style: &str, scripts: &[&str], data: &impl Serialize) -> String {
    let sources = COMMON_SCRIPTS.iter().chain(scripts);
    let script: String = sources.map(|source| after_imports(source)).collect();

    // Only `<` can end a script element early, and in JSON it occurs only within strings.
    let json: String = super::text::to_json(data).replace('<', r"\u003c");

    let head_end: String = format!(
        "<style>\n{}{style}</style>\n</head>",
        COMMON_STYLES.concat()
    );
    let body_end: String = format!(
        "<script id=\"profile\" type=\"application/json\">{json}</script>\n\
             <script type=\"module\">\n{script}</script>\n</body>"
    );
    PAGE.replacen("</head>", &head_end, 1)
        .replacen("</body>", &body_end, 1)
}

/// A script's imports come first, and one may take several lines.
fn after_imports(source: &str) -> &str {
    (source.rsplit_once("\nimport "))
        .and_then(|(_, last)| last.split_once(';'))
        .map_or(source, |(_, rest)| rest)
}
