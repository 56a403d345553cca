//! The choices that a caller makes about a report, apart from its format.

use crate::profile::{EventInfo, Profile};

/// The columns that the table fits unless a terminal says otherwise.
pub const DEFAULT_WIDTH: usize = 100;

/// Events and metrics are indices into those of the profile that is being rendered.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub sort: SortKey,
    /// The events and metrics to show, by their exact names. All, if `None`.
    pub columns: Option<Vec<String>>,
    /// The event that weighs folded stacks. Wall time, if `None`.
    pub weight: Option<usize>,
    /// The table's width, if not [`DEFAULT_WIDTH`].
    pub width: Option<usize>,
    pub colour: bool,
    /// Whether the table is one screen, with only what a first look needs.
    pub is_brief: bool,
}

/// What orders the children of a region. Numbers descend, and names break ties.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum SortKey {
    /// Wall time, and the time for which a future was suspended.
    #[default]
    Elapsed,
    Wall,
    SelfWall,
    Calls,
    Name,
    /// Of the time of one call, from 0 to 1.
    Quantile(f64),
    Event(usize),
    Metric(usize),
}

impl Options {
    /// The chosen events, including any that were not counted.
    pub fn events(&self, profile: &Profile) -> Vec<usize> {
        self.chosen(profile.events())
    }

    /// The chosen metrics, as indices into `profile.metrics.shown()`.
    pub fn metrics(&self, profile: &Profile) -> Vec<usize> {
        self.chosen(profile.metrics())
    }

    /// The chosen events that some row counted.
    pub(super) fn counted_events<'a>(&self, profile: &'a Profile) -> Vec<(usize, &'a EventInfo)> {
        let counted = self
            .events(profile)
            .into_iter()
            .filter(|&index| profile.is_counted(index));
        counted
            .filter_map(|index| Some((index, profile.events.get(index)?)))
            .collect()
    }

    /// The chosen metrics that have a value in some row.
    pub(super) fn metrics_with_values(&self, profile: &Profile) -> Vec<usize> {
        let mut metrics = self.metrics(profile);
        let mut lacking = metrics.clone();
        for row in &profile.rows {
            if lacking.is_empty() {
                break;
            }
            let values = profile.metric_values(row);
            lacking.retain(|&index| values.get(index).is_none_or(Option::is_none));
        }
        metrics.retain(|index| !lacking.contains(index));
        metrics
    }

    fn chosen<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<usize> {
        let names: Vec<&str> = names.collect();
        match &self.columns {
            None => (0..names.len()).collect(),
            Some(columns) => columns
                .iter()
                .filter_map(|column| names.iter().position(|name| name == column))
                .collect(),
        }
    }
}
