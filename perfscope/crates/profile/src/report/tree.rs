//! The order in which every report shows rows: one tree for each scope and group, costliest first.

use super::SortKey;
use crate::profile::{Place, Profile, Row, Scope};

/// The rows of one scope in one group.
#[derive(Clone)]
pub struct ReportTree<'a> {
    pub scope: Scope,
    pub place: &'a Place,
    /// Depth first, so a node's descendants follow it.
    pub nodes: Vec<ReportNode<'a>>,
}

#[derive(Clone)]
pub struct ReportNode<'a> {
    pub row: &'a Row,
    /// Its place among its tree's rows in the order of [`Row::key`].
    pub index: usize,
    /// How many of its ancestors have a row in this group.
    pub depth: usize,
    pub(crate) is_last_child: bool,
    /// How many names of the row's path those ancestors stand for.
    inherited: usize,
}

impl ReportNode<'_> {
    /// The region's name, after those of any ancestors that have no row in this group.
    pub fn label(&self) -> String {
        self.row
            .path
            .get(self.inherited..)
            .unwrap_or_default()
            .join(" > ")
    }
}

/// Thread rows first, then process and system rows, each in the order of their groups.
pub fn trees<'a>(profile: &'a Profile, sort: &SortKey) -> Vec<ReportTree<'a>> {
    let mut rows: Vec<&Row> = profile.rows.iter().collect();
    rows.sort_by_key(|row| row.key());
    of_sorted(&rows, |row| cost(profile, row, sort))
}

/// As [`trees`], for rows in the order of [`Row::key`].
pub fn of_sorted<'a>(rows: &[&'a Row], cost: impl Fn(&Row) -> f64) -> Vec<ReportTree<'a>> {
    rows.chunk_by(|a, b| (a.scope, &a.place) == (b.scope, &b.place))
        .filter_map(|rows| {
            let first = rows.first()?;
            let nodes = arrange(rows, &cost);
            Some(ReportTree {
                scope: first.scope,
                place: &first.place,
                nodes,
            })
        })
        .collect()
}

/// True of a stopped or simulated row, and of work under `context().enter()`, which is counted on
/// its own thread while its region's wall time runs on another.
pub(super) fn lacks_wall_time(row: &Row) -> bool {
    row.wall().is_none()
        || (
            row.calls,
            row.open,
            row.wall_ns.total,
            row.estimated.wall_error_ns.total,
        ) == (0, 0, 0, 0)
}

/// Rows with no value go last.
pub(super) fn cost(profile: &Profile, row: &Row, sort: &SortKey) -> f64 {
    let cost = match *sort {
        SortKey::Elapsed => profile
            .weight(row)
            .map(|it| it.total as f64 + row.suspended_ns().unwrap_or(0) as f64),
        SortKey::Quantile(share) => row.call_time.quantile(share).map(|ns| ns as f64),
        SortKey::Wall => profile.weight(row).map(|it| it.total as f64),
        SortKey::SelfWall => profile.own_work(row).map(|own| own as f64),
        SortKey::Calls => Some(row.calls as f64),
        SortKey::Name => None,
        SortKey::Event(event) => row.total(event).map(|count| count as f64),
        SortKey::Metric(metric) => {
            let values = profile.metric_values(row);
            values
                .get(metric)
                .and_then(|value| Some(value.as_ref()?.value))
        }
    };
    cost.unwrap_or(f64::NEG_INFINITY)
}

/// Takes rows sorted by path. Nothing recurses, since a loaded profile can be of any depth.
fn arrange<'a>(rows: &[&'a Row], cost: impl Fn(&Row) -> f64) -> Vec<ReportNode<'a>> {
    struct Branch<'a> {
        row: &'a Row,
        index: usize,
        cost: f64,
    }
    let mut roots = Vec::new();
    let mut children: Vec<Vec<Branch>> = rows.iter().map(|_| Vec::new()).collect();
    let mut ancestors: Vec<(usize, &Row)> = Vec::new();
    for (index, &row) in rows.iter().enumerate() {
        while ancestors
            .pop_if(|(_, ancestor)| !row.path.starts_with(&ancestor.path))
            .is_some()
        {}
        let siblings = ancestors
            .last()
            .and_then(|&(parent, _)| children.get_mut(parent));
        siblings.unwrap_or(&mut roots).push(Branch {
            row,
            index,
            cost: cost(row),
        });
        ancestors.push((index, row));
    }

    let mut nodes: Vec<ReportNode> = Vec::with_capacity(rows.len());
    let mut pending: Vec<ReportNode> = Vec::new();
    let mut siblings = roots;
    loop {
        let (depth, inherited) = nodes
            .last()
            .map_or((0, 0), |p| (p.depth + 1, p.row.path.len()));
        siblings.sort_by(|a, b| b.cost.total_cmp(&a.cost));
        pending.extend(
            siblings
                .iter()
                .rev()
                .enumerate()
                .map(|(from_end, branch)| ReportNode {
                    row: branch.row,
                    index: branch.index,
                    depth,
                    is_last_child: from_end == 0,
                    inherited,
                }),
        );
        let Some(node) = pending.pop() else {
            return nodes;
        };
        siblings = children
            .get_mut(node.index)
            .map(std::mem::take)
            .unwrap_or_default();
        nodes.push(node);
    }
}
