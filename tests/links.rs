//! Every link between the Markdown files leads to a file, and to a heading if it names one.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

#[derive(Default)]
struct Page {
    anchors: BTreeSet<String>,
    links: Vec<String>,
}

fn read(file: &Path) -> Page {
    let text: String = fs::read_to_string(file).unwrap();
    let mut page = Page::default();
    let mut heading = String::new();
    for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(words) | Event::Code(words) => heading.push_str(&words),
            Event::End(TagEnd::Heading(_)) => _ = page.anchors.insert(anchor_of(&heading)),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                page.links.push(dest_url.into_string());
            }
            _ => {}
        }
    }
    page
}

/// The anchor that GitHub gives a heading.
fn anchor_of(heading: &str) -> String {
    let mut anchor: String = heading.to_lowercase().replace(' ', "-");
    anchor.retain(|it| it.is_alphanumeric() || it == '-' || it == '_');
    anchor
}

fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    [root, &root.join("docs")]
        .into_iter()
        .flat_map(|directory| fs::read_dir(directory).unwrap())
        .map(|entry| entry.unwrap().path())
        .filter(|file| file.extension().is_some_and(|it| it == "md"))
        .collect()
}

fn resolves(from: &Path, link: &str) -> bool {
    let (name, anchor) = link.split_once('#').unwrap_or((link, ""));
    let file: PathBuf = match name {
        "" => from.to_owned(),
        name => from.parent().unwrap().join(name),
    };
    file.exists() && (anchor.is_empty() || read(&file).anchors.contains(anchor))
}

#[test]
fn every_link_resolves() {
    let mut checked: usize = 0;
    let mut broken: Vec<String> = Vec::new();
    for file in pages() {
        for link in read(&file).links.iter().filter(|it| !it.contains("://")) {
            checked += 1;
            if !resolves(&file, link) {
                broken.push(format!("{}: {link}", file.display()));
            }
        }
    }
    assert!(checked > 0, "no links were found");
    assert!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
}
