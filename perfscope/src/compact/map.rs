//! An ordered map, with the methods of `BTreeMap` that the library needs.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::List;
use super::index::{Gap, Index};
use super::sort::arrange;

#[derive(Clone)]
pub(crate) struct Map<K, V> {
    /// In the order of their insertion. They are kept apart from the values, so that maps with the
    /// same type of key share the code that searches them.
    keys: List<K>,
    values: List<V>,
    index: Index,
}

/// A key's place in a map, filled or not.
pub(crate) struct Entry<'a, K, V> {
    map: &'a mut Map<K, V>,
    key: K,
    found: Result<usize, Gap>,
}

impl<K, V> Map<K, V> {
    pub(crate) fn new() -> Self {
        Map {
            keys: List::new(),
            values: List::new(),
            index: Index::default(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.keys.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&K, &V)> + Clone {
        (self.index.positions()).map(|at| (&self.keys[at], &self.values[at]))
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &K> + Clone {
        self.index.positions().map(|at| &self.keys[at])
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &V> + Clone {
        self.index.positions().map(|at| &self.values[at])
    }

    /// In no particular order.
    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.values.iter_mut()
    }

    pub(crate) fn into_values(mut self) -> impl Iterator<Item = V> {
        arrange(&mut self.values, self.index.to_list());
        self.values.into_iter()
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&K, &mut V) -> bool) {
        for (key, mut value) in std::mem::take(self) {
            if keep(&key, &mut value) {
                self.keys.push(key);
                self.values.push(value);
            }
        }
        self.index = Index::in_order(self.len());
    }
}

impl<K: Ord, V> Map<K, V> {
    fn find<Q: Ord + ?Sized>(&self, key: &Q) -> Result<usize, Gap>
    where
        K: Borrow<Q>,
    {
        find(&self.index, &self.keys, key)
    }

    #[inline(never)]
    pub(crate) fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        Some(self.get_key_value(key)?.1)
    }

    #[inline(never)]
    pub(super) fn get_key_value<Q: Ord + ?Sized>(&self, key: &Q) -> Option<(&K, &V)>
    where
        K: Borrow<Q>,
    {
        let at: usize = self.find(key).ok()?;
        self.keys.get(at).zip(self.values.get(at))
    }

    pub(crate) fn contains_key<Q: Ord + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.find(key).is_ok()
    }

    /// Takes time in proportion to the map's length.
    #[inline(never)]
    pub(crate) fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let at: usize = self.find(key).ok()?;
        self.index.remove(at);
        self.keys.remove(at);
        Some(self.values.remove(at))
    }

    #[inline(never)]
    pub(crate) fn entry(&mut self, key: K) -> Entry<'_, K, V> {
        Entry {
            found: self.find(&key),
            map: self,
            key,
        }
    }

    #[inline(never)]
    pub(crate) fn insert(&mut self, key: K, value: V) -> Option<V> {
        match self.find(&key) {
            Ok(at) => Some(std::mem::replace(&mut self.values[at], value)),
            Err(gap) => {
                self.fill(gap, key, value);
                None
            }
        }
    }

    #[inline(never)]
    fn fill(&mut self, gap: Gap, key: K, value: V) -> usize {
        let at: usize = self.len();
        self.keys.push(key);
        self.values.push(value);
        self.index.insert(gap, at);
        at
    }
}

#[inline(never)]
fn find<K: Borrow<Q>, Q: Ord + ?Sized>(index: &Index, keys: &[K], key: &Q) -> Result<usize, Gap> {
    index.find(&|at| compare(&keys[at], key))
}

/// Not in the closure, since a `dyn Fn` has a second copy of its body, for `FnOnce`.
#[inline(never)]
fn compare<K: Borrow<Q>, Q: Ord + ?Sized>(known: &K, sought: &Q) -> Ordering {
    known.borrow().cmp(sought)
}

impl<'a, K: Ord, V> Entry<'a, K, V> {
    pub(crate) fn or_insert_with(self, value: impl FnOnce() -> V) -> &'a mut V {
        let at: usize = (self.found).unwrap_or_else(|gap| self.map.fill(gap, self.key, value()));
        &mut self.map.values[at]
    }

    #[inline(never)]
    pub(crate) fn or_insert(self, value: V) -> &'a mut V {
        self.or_insert_with(|| value)
    }

    #[inline(never)]
    pub(crate) fn or_default(self) -> &'a mut V
    where
        V: Default,
    {
        self.or_insert_with(V::default)
    }

    pub(crate) fn and_modify(self, modify: impl FnOnce(&mut V)) -> Self {
        if let Ok(at) = self.found {
            modify(&mut self.map.values[at]);
        }
        self
    }
}

#[cfg(test)]
impl<K: Ord + Borrow<Q>, Q: Ord + ?Sized, V> std::ops::Index<&Q> for Map<K, V> {
    type Output = V;

    fn index(&self, key: &Q) -> &V {
        self.get(key).expect("no such key")
    }
}

impl<K, V> Default for Map<K, V> {
    fn default() -> Self {
        Map::new()
    }
}

impl<K, V> IntoIterator for Map<K, V> {
    type Item = (K, V);
    type IntoIter = std::iter::Zip<super::list::IntoIter<K>, super::list::IntoIter<V>>;

    #[inline(never)]
    fn into_iter(mut self) -> Self::IntoIter {
        arrange(&mut self.keys, self.index.to_list());
        arrange(&mut self.values, self.index.to_list());
        self.keys.into_iter().zip(self.values)
    }
}

impl<K: Ord, V> Extend<(K, V)> for Map<K, V> {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        for (key, value) in entries {
            self.insert(key, value);
        }
    }
}

impl<K: Ord, V> FromIterator<(K, V)> for Map<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut map: Map<K, V> = Map::new();
        map.extend(entries);
        map
    }
}

impl<K: PartialEq, V: PartialEq> PartialEq for Map<K, V> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl<K: fmt::Debug, V: fmt::Debug> fmt::Debug for Map<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl<K: Serialize, V: Serialize> Serialize for Map<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de, K: Deserialize<'de> + Ord, V: Deserialize<'de>> Deserialize<'de> for Map<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<K, V>(Map<K, V>);

        impl<'de, K: Deserialize<'de> + Ord, V: Deserialize<'de>> serde::de::Visitor<'de>
            for Visitor<K, V>
        {
            type Value = Map<K, V>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map")
            }

            fn visit_map<A: serde::de::MapAccess<'de>>(
                mut self,
                mut access: A,
            ) -> Result<Map<K, V>, A::Error> {
                while let Some((key, value)) = access.next_entry()? {
                    self.0.insert(key, value);
                }
                Ok(self.0)
            }
        }

        deserializer.deserialize_map(Visitor(Map::new()))
    }
}
