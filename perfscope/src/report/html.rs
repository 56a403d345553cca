//! One HTML file that works offline: the page, its style and its script, with the profile as JSON.

mod data;

use super::Options;
use crate::profile::Profile;

const PAGE: &str = include_str!("html/page.html");
const STYLES: [&str; 2] = [
    include_str!("html/page.css"),
    include_str!("html/views.css"),
];

/// Each after those that it imports. They are joined into one module, because a page that is opened
/// from a file cannot import, so their top-level names must all differ.
const SCRIPTS: [&str; 12] = [
    include_str!("html/data.js"),
    include_str!("html/dom.js"),
    include_str!("html/numbers.js"),
    include_str!("html/state.js"),
    include_str!("html/tips.js"),
    include_str!("html/distribution.js"),
    include_str!("html/columns.js"),
    include_str!("html/flame.js"),
    include_str!("html/tree.js"),
    include_str!("html/detail.js"),
    include_str!("html/heat.js"),
    include_str!("html/main.js"),
];

pub(super) fn render(profile: &Profile, options: &Options) -> String {
    let lines = SCRIPTS
        .iter()
        .flat_map(|source| source.split_inclusive('\n'));
    let script: String = lines.filter(|line| !line.starts_with("import ")).collect();

    // Only `<` can end a script element early, and in JSON it occurs only within strings.
    let report = data::Report::new(profile, options);
    let json = serde_json::to_string(&report)
        .unwrap_or_default()
        .replace('<', r"\u003c");

    let head_end = format!("<style>\n{}</style>\n</head>", STYLES.concat());
    let body_end = format!(
        "<script id=\"profile\" type=\"application/json\">{json}</script>\n\
         <script type=\"module\">\n{script}</script>\n</body>"
    );
    PAGE.replacen("</head>", &head_end, 1)
        .replacen("</body>", &body_end, 1)
}
