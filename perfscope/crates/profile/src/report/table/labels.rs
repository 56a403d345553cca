//! The left-hand side of the table: group headings, tree lines, names and marks.

use std::collections::HashMap;
use std::sync::Arc;

use super::grid::LineLabel;
use crate::profile::{Place, Profile, Row, Scope, WHOLE_PROGRAM};
use crate::report::text::printable;
use crate::report::tree::ReportTree;

pub(crate) const OVERHEAD: &str = " (overhead)";
pub(super) const RECURSIVE: &str = " (outermost calls)";

/// One label for each node. `room` is the least width that labels will be given.
pub fn of_trees(trees: &[ReportTree], room: usize) -> Vec<LineLabel> {
    // Indentation may take half of the room. Deeper rows state their depth instead.
    let drawn_levels = room / 2 / 3;
    let mut labels = Vec::new();
    for tree in trees {
        // That row's name says what its scope is.
        let is_whole: bool =
            (tree.nodes.first()).is_some_and(|node| node.row.name() == WHOLE_PROGRAM);
        let mut heading = heading(
            if is_whole { Scope::Thread } else { tree.scope },
            tree.place,
        );
        // For each level below the root, whether a sibling is still to come.
        let mut continues: Vec<bool> = Vec::new();
        for node in &tree.nodes {
            continues.truncate(node.depth.saturating_sub(1));
            let rails = continues.iter().take(drawn_levels.saturating_sub(1));
            let mut indent: String = rails
                .map(|&more| if more { "│  " } else { "   " })
                .collect();
            if node.depth > drawn_levels {
                indent += &format!("[{}] ", node.depth);
            } else if node.depth > 0 {
                indent += if node.is_last_child {
                    "└─ "
                } else {
                    "├─ "
                };
            }
            if node.depth > 0 {
                continues.push(!node.is_last_child);
            }
            let name = printable(&node.label()).into_owned();
            labels.push(LineLabel {
                heading: heading.take(),
                indent,
                name,
                marks: "",
            });
        }
    }
    labels
}

/// Names rows that are shown without their ancestors, by as little of the path as tells them apart.
pub(super) struct ShortPaths<'a> {
    /// How many of its last names each path needs, if one is not enough.
    needed: HashMap<&'a [Arc<str>], usize>,
}

impl<'a> ShortPaths<'a> {
    pub(super) fn new(profile: &'a Profile) -> ShortPaths<'a> {
        let mut uses: HashMap<&str, usize> = HashMap::new();
        for row in &profile.rows {
            *uses.entry(row.name()).or_default() += 1;
        }
        uses.retain(|_, &mut rows| rows > 1);
        let namesakes = profile
            .rows
            .iter()
            .filter(|row| uses.contains_key(row.name()));
        let mut paths = Vec::from_iter(namesakes.map(|row| row.path.as_slice()));
        // In this order, the path that ends most like another is next to it.
        paths.sort_by(|a, b| a.iter().rev().cmp(b.iter().rev()));
        paths.dedup();
        let mut needed = HashMap::new();
        for (a, b) in paths.iter().zip(paths.iter().skip(1)) {
            let endings = a.iter().rev().zip(b.iter().rev());
            let shared = endings.take_while(|(a, b)| a == b).count();
            for &path in [a, b].into_iter().filter(|_| shared > 0) {
                let names = needed.entry(path).or_default();
                *names = (shared + 1).max(*names);
            }
        }
        ShortPaths { needed }
    }

    pub(super) fn label(&self, row: &Row) -> LineLabel {
        let names = self.needed.get(row.path.as_slice()).copied().unwrap_or(1);
        let hidden = row.path.len().saturating_sub(names);
        let shown = row.path.get(hidden..).unwrap_or_default();
        LineLabel {
            name: printable(&shown.join(" > ")).into_owned(),
            ..LineLabel::default()
        }
    }

    /// With their marks, and a heading wherever a new group starts.
    pub(super) fn labels(&self, profile: &Profile, rows: &[&Row]) -> Vec<LineLabel> {
        let mut previous = None;
        rows.iter()
            .map(|row| {
                let group = (row.scope, &row.place);
                let is_first = previous.replace(group) != Some(group);
                LineLabel {
                    heading: is_first.then(|| heading(row.scope, &row.place)).flatten(),
                    marks: marks(profile, row),
                    ..self.label(row)
                }
            })
            .collect()
    }
}

fn heading(scope: Scope, place: &Place) -> Option<String> {
    let scope = match scope {
        Scope::Thread => None,
        Scope::Process => Some("whole process"),
        Scope::System => Some("whole system"),
    };
    let heading = match (scope, place.label()) {
        (Some(scope), Some(group)) => format!("{scope}, {group}"),
        (Some(scope), None) => scope.to_owned(),
        (None, group) => group?,
    };
    Some(format!("[{}]", printable(&heading)))
}

pub(super) fn marks(profile: &Profile, row: &Row) -> &'static str {
    if row.is_stopped {
        " (stopped)"
    } else if row.open > 0 {
        " (open)"
    } else if row.is_mostly_overhead() {
        OVERHEAD
    } else if profile.is_too_short(row) {
        " *"
    } else {
        ""
    }
}
