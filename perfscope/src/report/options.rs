//! The choices that a caller makes about a report, apart from its format.

use crate::profile::Profile;

/// The columns that the table fits unless a terminal says otherwise.
pub(crate) const DEFAULT_WIDTH: usize = 100;

/// Events and metrics are indices into those of the profile that is being rendered.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) sort: SortKey,
    /// The events and metrics to show, by their exact names. All, if `None`.
    pub(crate) columns: Option<Vec<String>>,
    /// The event that weighs folded stacks. Wall time, if `None`.
    pub(crate) weight: Option<usize>,
    /// The table's width, if not [`DEFAULT_WIDTH`].
    pub(crate) width: Option<usize>,
    pub(crate) colour: bool,
}

/// What orders the children of a region. Numbers descend, and names break ties.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum SortKey {
    #[default]
    Wall,
    SelfWall,
    Calls,
    Name,
    Event(usize),
    Metric(usize),
}

impl Options {
    /// The chosen events, including any that were not counted.
    pub(crate) fn events(&self, profile: &Profile) -> Vec<usize> {
        self.chosen(profile.events())
    }

    /// The chosen metrics, as indices into `profile.metrics.shown()`.
    pub(crate) fn metrics(&self, profile: &Profile) -> Vec<usize> {
        self.chosen(profile.metrics())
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
