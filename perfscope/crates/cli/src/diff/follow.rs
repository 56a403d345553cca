//! Follows regions that were moved or renamed, by giving the old profile their new paths.
//!
//! A pair is made only where each side has just one candidate. What is left is new or has vanished.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use perfscope_profile::profile::{Profile, Row, Scope};

type Name = Arc<str>;
pub(super) type PathKey = (Scope, Vec<Name>);

/// The path that each followed region had in the old run, by the one that it has now.
pub(super) type FormerPaths = BTreeMap<PathKey, Vec<Name>>;

/// `old` and `new` must be global.
pub(super) fn follow(old: &mut Profile, new: &Profile) -> FormerPaths {
    let mut matching = Matching::new(&old.rows, &new.rows);
    if matching.unmatched().iter().any(Vec::is_empty) {
        return FormerPaths::new();
    }
    let [vanished, appeared] = matching.names_of_one_side();
    let pairs = moved(vanished.iter().cloned(), appeared.iter().cloned());
    matching.rename(pairs);
    // A region is matched by its caller, so each rename that is found can reveal more below it.
    while let pairs @ [_, ..] = &matching.renamed()[..] {
        matching.rename(pairs.to_vec());
    }
    matching.follow_to_other_callers();

    let changed = (old.rows.iter().zip(matching.paths)).filter(|(row, path)| row.path != *path);
    let paths: HashMap<PathKey, Vec<Name>> =
        HashMap::from_iter(changed.map(|(row, path)| ((row.scope, row.path.clone()), path)));
    let update = |scope: Scope, path: &mut Vec<Name>| {
        if let Some(latest) = paths.get(&(scope, path.clone())) {
            path.clone_from(latest);
        }
    };
    (old.rows.iter_mut()).for_each(|row| update(row.scope, &mut row.path));
    old.rows.sort_by(|a, b| a.key().cmp(&b.key()));
    for run in &mut old.runs {
        (run.rows.iter_mut()).for_each(|row| update(row.scope, &mut row.path));
        run.rows.sort_by(|a, b| a.key().cmp(&b.key()));
    }
    FormerPaths::from_iter((paths.into_iter()).map(|((scope, was), is)| ((scope, is), was)))
}

/// Pairs names that differ only in their modules, those with the longest common ending first.
pub(super) fn moved<N: AsRef<str> + Clone + Ord>(
    old: impl IntoIterator<Item = N>,
    new: impl IntoIterator<Item = N>,
) -> Vec<(N, N)> {
    /// A module, a type and a method.
    const LONGEST_ENDING: usize = 3;
    let mut sides: [BTreeSet<N>; 2] = [old.into_iter().collect(), new.into_iter().collect()];
    let mut pairs: Vec<(N, N)> = Vec::new();
    for segments in (1..=LONGEST_ENDING).rev() {
        let ending = |name: &N| {
            let ending: Vec<&str> = name.as_ref().rsplit("::").take(segments).collect();
            ending.join("::")
        };
        let keyed = (sides.each_ref()).map(|names| names.iter().map(|it| (ending(it), it.clone())));
        for (old, new) in unique_pairs(keyed) {
            sides[0].remove(&old);
            sides[1].remove(&new);
            pairs.push((old, new));
        }
    }
    pairs
}

/// The old and the new item of each key that both sides have just once.
pub(super) fn unique_pairs<K: Hash + Eq, T: Ord>(
    sides: [impl IntoIterator<Item = (K, T)>; 2],
) -> Vec<(T, T)> {
    let mut groups: HashMap<K, [Vec<T>; 2]> = HashMap::new();
    for (side, items) in sides.into_iter().enumerate() {
        for (key, item) in items {
            groups.entry(key).or_default()[side].push(item);
        }
    }
    let only = |items: Vec<T>| <[T; 1]>::try_from(items).ok().map(|[item]| item);
    let pair = |[old, new]: [Vec<T>; 2]| only(old).zip(only(new));
    let mut pairs: Vec<(T, T)> = groups.into_values().filter_map(pair).collect();
    pairs.sort();
    pairs
}

struct Matching<'a> {
    rows: [&'a [Row]; 2],
    /// Of each old row, as far as it has been followed.
    paths: Vec<Vec<Name>>,
}

impl<'a> Matching<'a> {
    fn new(old: &'a [Row], new: &'a [Row]) -> Matching<'a> {
        Matching {
            rows: [old, new],
            paths: old.iter().map(|row| row.path.clone()).collect(),
        }
    }

    fn path(&self, side: usize, row: usize) -> &[Name] {
        match side {
            0 => &self.paths[row],
            _ => &self.rows[1][row].path,
        }
    }

    fn keys(&self, side: usize) -> impl Iterator<Item = (Scope, &[Name])> {
        (self.rows[side].iter().enumerate()).map(move |(at, row)| (row.scope, self.path(side, at)))
    }

    /// The indices of each side's rows that the other lacks.
    fn unmatched(&self) -> [Vec<usize>; 2] {
        [0, 1].map(|side| {
            let others: HashSet<(Scope, &[Name])> = self.keys(1 - side).collect();
            let rows = self.keys(side).enumerate();
            Vec::from_iter(rows.filter(|(_, key)| !others.contains(key)).map(|it| it.0))
        })
    }

    /// The names that only the old run has, and those that only the new one has.
    fn names_of_one_side(&self) -> [HashSet<Name>; 2] {
        let [old, new]: [HashSet<Name>; 2] =
            [0, 1].map(|side| self.keys(side).flat_map(|it| it.1).cloned().collect());
        [&old - &new, &new - &old]
    }

    fn rename(&mut self, pairs: Vec<(Name, Name)>) {
        let names: HashMap<Name, Name> = pairs.into_iter().collect();
        for name in self.paths.iter_mut().flatten() {
            if let Some(latest) = names.get(name) {
                *name = latest.clone();
            }
        }
    }

    /// Pairs an old and a new name that have the same caller and the same number of calls. One call
    /// each is weak evidence, so those must also have the same children or the same module.
    fn renamed(&self) -> Vec<(Name, Name)> {
        let (names, unmatched) = (self.names_of_one_side(), self.unmatched());
        let mut children: [HashMap<&[Name], BTreeSet<&Name>>; 2] = Default::default();
        for side in [0, 1] {
            for &row in &unmatched[side] {
                if let [parent @ .., name] = self.path(side, row) {
                    children[side].entry(parent).or_default().insert(name);
                }
            }
        }
        #[derive(PartialEq, Eq, Hash)]
        enum Evidence<'a> {
            Children(&'a BTreeSet<&'a Name>),
            Module(&'a str),
            ManyCalls,
        }
        let evidence = |kind: usize, side: usize, row: usize| {
            let path: &[Name] = self.path(side, row);
            match kind {
                0 => children[side].get(path).map(Evidence::Children),
                1 => Some(Evidence::Module(path.last()?.rsplit_once("::")?.0)),
                _ => (self.rows[side][row].calls > 1).then_some(Evidence::ManyCalls),
            }
        };
        let pairs_by = |kind: usize| {
            let keyed = [0, 1].map(|side| {
                Vec::from_iter(unmatched[side].iter().filter_map(|&at| {
                    let (name, parent) = self.path(side, at).split_last()?;
                    let Row { scope, calls, .. } = &self.rows[side][at];
                    let key = (scope, parent, calls, evidence(kind, side, at)?);
                    names[side].contains(name).then(|| (key, name.clone()))
                }))
            });
            // A name with several callers must have one successor under all of them.
            let pairs = BTreeSet::from_iter(unique_pairs(keyed));
            let mut uses: HashMap<Name, usize> = HashMap::new();
            for name in pairs.iter().flat_map(|(old, new)| [old, new]) {
                *uses.entry(name.clone()).or_default() += 1;
            }
            Vec::from_iter((pairs.into_iter()).filter(|(old, new)| uses[old] + uses[new] == 2))
        };
        ((0..3).map(pairs_by).find(|pairs| !pairs.is_empty())).unwrap_or_default()
    }

    /// Pairs rows of one name whose paths differ: first those whose callers differ only by marks
    /// that were added or removed, and then any with the same number of calls. With other callers
    /// and another number of calls, a region may be doing other work.
    fn follow_to_other_callers(&mut self) {
        let names: [HashSet<Name>; 2] = self.names_of_one_side();
        for keeps_callers in [true, false] {
            let unmatched: [Vec<usize>; 2] = self.unmatched();
            let keyed = [0, 1].map(|side| {
                Vec::from_iter(unmatched[side].iter().filter_map(|&at| {
                    let (name, callers) = self.path(side, at).split_last()?;
                    let Row { scope, calls, .. } = &self.rows[side][at];
                    let shared = callers.iter().filter(|it| !names[side].contains(*it));
                    let likeness: Result<Vec<&Name>, u64> = match keeps_callers {
                        true => Ok(shared.collect()),
                        false => Err(*calls),
                    };
                    Some(((scope, name, likeness), at))
                }))
            });
            for (old, new) in unique_pairs(keyed) {
                self.paths[old] = self.rows[1][new].path.clone();
            }
        }
    }
}
