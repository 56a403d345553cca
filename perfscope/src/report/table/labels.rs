//! The left-hand side of the table: group headings, tree lines, names and marks.

use super::grid::Label;
use crate::profile::{Place, Profile, Row, Scope};
use crate::report::text::printable;
use crate::report::tree::Tree;

/// One label for each node. `room` is the least width that labels will be given.
pub(crate) fn of_trees(trees: &[Tree], room: usize) -> Vec<Label> {
    // Indentation may take half of the room. Deeper rows state their depth instead.
    let drawn_levels = room / 2 / 3;
    let mut labels = Vec::new();
    for tree in trees {
        let mut heading = heading(tree.scope, tree.place);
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
            labels.push(Label {
                heading: heading.take(),
                indent,
                name,
                marks: "",
            });
        }
    }
    labels
}

/// Labels for rows that are shown without their ancestors, each by its whole path.
pub(super) fn of_paths<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Vec<Label> {
    let mut previous = None;
    rows.into_iter()
        .map(|row| {
            let group = (row.scope, &row.place);
            let is_first = previous.replace(group) != Some(group);
            Label {
                heading: is_first.then(|| heading(row.scope, &row.place)).flatten(),
                ..of_path(row)
            }
        })
        .collect()
}

pub(super) fn of_path(row: &Row) -> Label {
    Label {
        name: printable(&row.path.join(" > ")).into_owned(),
        ..Label::default()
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
    if row.open > 0 {
        " (open)"
    } else if profile.is_too_short(row) {
        " *"
    } else {
        ""
    }
}
