//! What stands in for a tree that is too long to read: its costliest paths, and a flat list.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::figures::share_cell;
use super::grid::{Block, Cell, Column, LineLabel, TextPage};
use crate::profile::{Profile, Scope, error_of_sum};
use crate::report::text::printable;
use crate::report::tree::{ReportTree, cost};
use crate::report::{SortKey, estimates, units};

/// Keeps the `limit` rows that rank highest by `sort`, counting the rows that lead to them. The
/// flat view keeps its first.
pub(super) fn keep_costliest(
    profile: &Profile,
    trees: &mut [ReportTree],
    sort: &SortKey,
    limit: usize,
) {
    let mut ranked = Vec::new();
    for (tree_index, tree) in trees.iter().enumerate() {
        // A parallel region can have more time than its caller, which must then rank as high.
        let mut most_by_depth: Vec<f64> = Vec::new();
        for (index, node) in tree.nodes.iter().enumerate().rev() {
            most_by_depth.resize(node.depth + 2, f64::NEG_INFINITY);
            let below = most_by_depth.pop().unwrap_or(f64::NEG_INFINITY);
            let most = if profile.is_flat {
                0.0
            } else {
                cost(profile, node.row, sort).max(below)
            };
            if let Some(among_siblings) = most_by_depth.last_mut() {
                *among_siblings = most.max(*among_siblings);
            }
            ranked.push((most, tree_index, index));
        }
    }
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then((a.1, a.2).cmp(&(b.1, b.2))));
    let mut kept: Vec<(usize, usize)> = (ranked.iter().take(limit))
        .map(|&(_, tree_index, index)| (tree_index, index))
        .collect();
    kept.sort();

    for (tree_index, tree) in trees.iter_mut().enumerate() {
        let nodes = std::mem::take(&mut tree.nodes).into_iter().enumerate();
        tree.nodes = nodes
            .filter(|&(index, _)| kept.binary_search(&(tree_index, index)).is_ok())
            .map(|(_, node)| node)
            .collect();
        let mut has_later_sibling: Vec<bool> = Vec::new();
        for node in tree.nodes.iter_mut().rev() {
            has_later_sibling.resize(node.depth + 1, false);
            node.is_last_child = has_later_sibling.pop() != Some(true);
            has_later_sibling.push(true);
        }
    }
}

/// Lists regions by self time over all their callers and groups.
pub(super) fn write(page: &mut TextPage, profile: &Profile, most: usize) {
    #[derive(Default)]
    struct DigestSum {
        calls: u64,
        own_ns: u64,
        error_ns: u64,
        /// `own_ns`, less the cost of measuring nested regions where that is most of a row's.
        work_ns: u64,
        /// The part of `own_ns` from rows that are too short to trust.
        doubtful_ns: u64,
        is_open: bool,
        is_stopped: bool,
    }
    let mut by_name: BTreeMap<&str, DigestSum> = BTreeMap::new();
    for row in profile.rows.iter().filter(|row| row.scope == Scope::Thread) {
        let sum = by_name.entry(row.name()).or_default();
        sum.calls = sum.calls.saturating_add(row.calls);
        sum.own_ns = sum
            .own_ns
            .saturating_add(profile.weight(row).map_or(0, |it| it.own));
        sum.error_ns = error_of_sum(sum.error_ns, profile.weight_error(row).own);
        sum.work_ns = sum
            .work_ns
            .saturating_add(profile.own_work(row).unwrap_or(0));
        if profile.is_too_short(row) {
            sum.doubtful_ns = sum.doubtful_ns.saturating_add(row.wall_ns.own);
        }
        sum.is_open |= row.open > 0;
        sum.is_stopped |= row.is_stopped;
    }
    let whole: f64 = by_name.values().map(|sum| sum.own_ns as f64).sum();
    let mut sums: Vec<_> = (by_name.into_iter())
        .filter(|(_, sum)| sum.own_ns > 0 || sum.error_ns > 0)
        .collect();
    sums.sort_by_key(|(_, sum)| Reverse(sum.work_ns));
    sums.truncate(most);

    let labels: Vec<LineLabel> = (sums.iter())
        .map(|(name, sum)| LineLabel {
            name: printable(name).into_owned(),
            marks: match sum {
                _ if sum.is_stopped => " (partly stopped)",
                _ if sum.is_open => " (open)",
                _ if sum.work_ns < sum.own_ns / 2 => super::labels::OVERHEAD,
                _ if sum.doubtful_ns > sum.own_ns / 2 => " *",
                _ => "",
            },
            ..LineLabel::default()
        })
        .collect();
    let sums = || sums.iter().map(|(_, sum)| sum);
    let calls = sums().map(|sum| Cell::plain(units::calls(sum.calls)));
    let (title, format) = units::of_weight(profile);
    let own = sums().map(|sum| {
        Cell::plain(estimates::marked(
            sum.own_ns as f64,
            sum.error_ns as f64,
            format,
        ))
    });
    let shares = sums().map(|sum| {
        let (sign, own) = estimates::signed(sum.own_ns as f64, sum.error_ns as f64);
        share_cell(sign, own / whole)
    });
    let time = vec![Column::new("self", own), Column::new("self share", shares)];
    let blocks = vec![
        Block::new("", vec![Column::new("calls", calls)]),
        Block::new(title, time),
    ];
    if !labels.is_empty() {
        page.grid("hottest regions, over all callers", &labels, &[blocks]);
    }
}
