//! The metrics that a name can mean, and which of them wins.

use std::cell::{Cell, OnceCell};
use std::collections::{HashMap, HashSet};

use super::definition::Definition;
use super::facts::MachineFacts;
use super::{builtin, topdown};
use crate::suggest::did_you_mean;

/// Where a definition comes from. An earlier source hides a later one's metric of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum DefinitionSource {
    User,
    BuiltIn,
    Vendor,
    /// Names that are well known but have no formula for this CPU.
    Placeholder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct DefinitionId {
    pub(super) source: DefinitionSource,
    index: usize,
}

/// A definition that a selection names.
#[derive(Clone, Copy)]
pub(super) struct Match<'a> {
    pub(super) id: DefinitionId,
    pub(super) definition: &'a Definition,
}

struct DefinitionTable {
    source: DefinitionSource,
    definitions: Vec<Definition>,
    /// By lower-case name. A name has several positions if it is defined for several PMUs.
    positions: HashMap<String, Vec<usize>>,
}

impl DefinitionTable {
    /// Of duplicates on one PMU, the first wins.
    fn new(source: DefinitionSource, mut definitions: Vec<Definition>) -> Self {
        let mut seen = HashSet::new();
        definitions.retain(|metric| seen.insert((metric.name.clone(), metric.pmu.clone())));
        let mut positions: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, definition) in definitions.iter().enumerate() {
            let name = definition.name.to_lowercase();
            positions.entry(name).or_default().push(index);
        }
        Self {
            source,
            definitions,
            positions,
        }
    }

    fn at(&self, index: usize) -> Option<Match<'_>> {
        let source = self.source;
        Some(Match {
            id: DefinitionId { source, index },
            definition: self.definitions.get(index)?,
        })
    }

    fn all(&self) -> impl Iterator<Item = Match<'_>> {
        (0..self.definitions.len()).filter_map(|index| self.at(index))
    }

    fn named_in_any_case(&self, name: &str) -> Vec<Match<'_>> {
        let positions = self.positions.get(&name.to_lowercase());
        let positions = positions.into_iter().flatten();
        positions.filter_map(|&index| self.at(index)).collect()
    }

    fn named(&self, name: &str) -> Vec<Match<'_>> {
        let mut matches = self.named_in_any_case(name);
        matches.retain(|found| found.definition.name == name);
        matches
    }
}

pub struct Catalog<'a> {
    pub facts: MachineFacts,
    user: DefinitionTable,
    built_in: DefinitionTable,
    vendor: OnceCell<DefinitionTable>,
    load_vendor: Box<dyn Fn() -> Vec<Definition> + 'a>,
    placeholders: OnceCell<DefinitionTable>,
    /// Suggestions are limited because each searches every name, so a file full of mistakes would
    /// take quadratic time.
    suggestions_left: Cell<u32>,
}

impl<'a> Catalog<'a> {
    /// `load_vendor` is slow, and is called only for a name that nothing else knows.
    pub fn new(
        facts: MachineFacts,
        user: Vec<Definition>,
        load_vendor: impl Fn() -> Vec<Definition> + 'a,
    ) -> Self {
        let built_in = builtin::definitions().chain(topdown::definitions(&facts));
        Self {
            user: DefinitionTable::new(DefinitionSource::User, user),
            built_in: DefinitionTable::new(DefinitionSource::BuiltIn, built_in.collect()),
            vendor: OnceCell::new(),
            load_vendor: Box::new(load_vendor),
            placeholders: OnceCell::new(),
            suggestions_left: Cell::new(20),
            facts,
        }
    }

    fn table(&self, source: DefinitionSource) -> &DefinitionTable {
        match source {
            DefinitionSource::User => &self.user,
            DefinitionSource::BuiltIn => &self.built_in,
            DefinitionSource::Vendor => {
                (self.vendor).get_or_init(|| DefinitionTable::new(source, (self.load_vendor)()))
            }
            DefinitionSource::Placeholder => (self.placeholders)
                .get_or_init(|| DefinitionTable::new(source, topdown::placeholders(&self.facts))),
        }
    }

    /// One source's metrics, without the built-in ones that the user has redefined.
    pub(super) fn all(&self, source: DefinitionSource) -> impl Iterator<Item = Match<'_>> {
        self.table(source).all().filter(move |found| {
            source != DefinitionSource::BuiltIn
                || (self.user.named_in_any_case(&found.definition.name)).is_empty()
        })
    }

    /// What a metric or group name selects; empty if it is unknown.
    pub(super) fn select(&self, name: &str) -> Vec<Match<'_>> {
        let local = self
            .all(DefinitionSource::User)
            .chain(self.all(DefinitionSource::BuiltIn));
        if name.eq_ignore_ascii_case("all") {
            return local.collect();
        }
        if name.eq_ignore_ascii_case("No_group") {
            return (local.filter(|found| found.definition.groups.is_empty())).collect();
        }
        let tiers: [&[DefinitionSource]; 3] = [
            &[DefinitionSource::User, DefinitionSource::BuiltIn],
            &[DefinitionSource::Vendor],
            &[DefinitionSource::Placeholder],
        ];
        let mut matches = tiers.into_iter().map(|tier| self.select_from(tier, name));
        matches.find(|found| !found.is_empty()).unwrap_or_default()
    }

    fn select_from(&self, sources: &[DefinitionSource], name: &str) -> Vec<Match<'_>> {
        let by_name = |name: &str| {
            let mut matches =
                (sources.iter().map(|&source| self.table(source))).flat_map(|table| {
                    // Case decides only between two names that differ in nothing else.
                    [table.named(name), table.named_in_any_case(name)]
                });
            matches.find(|found| !found.is_empty()).unwrap_or_default()
        };
        let mut matches = by_name(name);
        for member in sources.iter().flat_map(|&source| self.table(source).all()) {
            let mut groups = member.definition.groups.iter();
            if !groups.any(|group| group.eq_ignore_ascii_case(name)) {
                continue;
            }
            match member.id.source {
                // The user's metric of that name takes the built-in one's place in its groups.
                DefinitionSource::BuiltIn => matches.extend(by_name(&member.definition.name)),
                _ => matches.push(member),
            }
        }
        matches
    }

    /// The metrics of one source that a name in a formula can mean: one for each PMU.
    pub(super) fn referenced(&self, source: DefinitionSource, name: &str) -> Vec<Match<'_>> {
        self.table(source).named(name)
    }

    /// The end of a message about an unknown name. It never loads the vendor's metrics.
    pub(super) fn suggest(&self, name: &str, with_groups: bool) -> String {
        let Some(left) = self.suggestions_left.get().checked_sub(1) else {
            return String::new();
        };
        self.suggestions_left.set(left);
        let vendor = self.vendor.get().into_iter();
        let tables = [&self.user, &self.built_in].into_iter().chain(vendor);
        let names = tables
            .flat_map(|table| &table.definitions)
            .flat_map(|metric| {
                let groups = metric.groups.iter().filter(|_| with_groups);
                std::iter::once(&metric.name).chain(groups)
            });
        let keywords = ["TopdownL1", "all", "none"].into_iter();
        let keywords = keywords.filter(|_| with_groups);
        did_you_mean(name, names.map(String::as_str).chain(keywords))
    }
}
