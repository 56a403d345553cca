//! A `Vec` whose growth, copy and drop are calls.

use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// `Vec` inlines its growth and drop at every use, and repeats the code that drops its items in
/// every codegen unit. Here each is compiled once for a type of item. It differs in three ways:
///
/// - `collect` and `extend` make a call for each item, so they do not belong on the hot path.
/// - A panic in an item's `drop` aborts (see [`free`]), so values of users' types belong in a `Vec`.
/// - A list of references keeps them borrowed until it is dropped, and so does a map. Only the
///   standard library may promise that `drop` does not use them. Hence an occasional `drop(list)`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct List<T>(ManuallyDrop<Vec<T>>);

impl<T> List<T> {
    pub(crate) const fn new() -> Self {
        List(ManuallyDrop::new(Vec::new()))
    }

    #[inline(never)]
    pub(crate) fn with_capacity(capacity: usize) -> Self {
        Vec::with_capacity(capacity).into()
    }

    /// Here so that serde's `skip_serializing_if` can name it.
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline(never)]
    pub(crate) fn repeated(item: T, length: usize) -> Self
    where
        T: Clone,
    {
        vec![item; length].into()
    }

    #[inline(never)]
    pub(crate) fn push(&mut self, item: T) {
        self.0.push(item);
    }

    #[inline(never)]
    pub(crate) fn insert(&mut self, position: usize, item: T) {
        self.0.insert(position, item);
    }

    #[inline(never)]
    pub(crate) fn truncate(&mut self, length: usize) {
        self.0.truncate(length);
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        let mut kept: usize = 0;
        for position in 0..self.len() {
            if keep(&self[position]) {
                super::sort::swap(self, kept, position);
                kept += 1;
            }
        }
        self.truncate(kept);
    }

    pub(crate) fn into_vec(mut self) -> Vec<T> {
        let items: Vec<T> = std::mem::take(&mut self.0);
        // What is left owns no memory, so this only saves a call.
        std::mem::forget(self);
        items
    }
}

impl<T> Drop for List<T> {
    #[inline(always)]
    fn drop(&mut self) {
        free(&mut *self.0);
    }
}

/// The compiler knows that an `extern "C"` function cannot unwind. So callers need no code to drop
/// their other values in case it does.
#[inline(never)]
extern "C" fn free<Items: Default>(items: &mut Items) {
    drop(std::mem::take(items));
}

impl<T: Clone> Clone for List<T> {
    #[inline(never)]
    fn clone(&self) -> Self {
        self.as_slice().into()
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        List::new()
    }
}

impl<T> Deref for List<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T> DerefMut for List<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}

impl<T> From<Vec<T>> for List<T> {
    fn from(items: Vec<T>) -> Self {
        List(ManuallyDrop::new(items))
    }
}

impl<T: Clone> From<&[T]> for List<T> {
    #[inline(never)]
    fn from(items: &[T]) -> Self {
        items.to_vec().into()
    }
}

impl<T, const N: usize> From<[T; N]> for List<T> {
    #[inline(never)]
    fn from(items: [T; N]) -> Self {
        Vec::from(items).into()
    }
}

impl<T> Extend<T> for List<T> {
    // Each use has its own type of iterator, so a call would share nothing. So too for `from_iter`.
    #[inline(always)]
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        for item in items {
            self.push(item);
        }
    }
}

impl<T> FromIterator<T> for List<T> {
    #[inline(always)]
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let items = items.into_iter();
        let mut list: List<T> = List::with_capacity(items.size_hint().0);
        list.extend(items);
        list
    }
}

impl<T> IntoIterator for List<T> {
    type Item = T;
    type IntoIter = IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        IntoIter(ManuallyDrop::new(self.into_vec().into_iter()))
    }
}

/// As `Vec`'s, but what is left of it is dropped by a call.
pub(crate) struct IntoIter<T>(ManuallyDrop<std::vec::IntoIter<T>>);

impl<T> Iterator for IntoIter<T> {
    type Item = T;
    fn next(&mut self) -> Option<T> {
        self.0.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<T> DoubleEndedIterator for IntoIter<T> {
    fn next_back(&mut self) -> Option<T> {
        self.0.next_back()
    }
}

impl<T> Drop for IntoIter<T> {
    #[inline(always)]
    fn drop(&mut self) {
        free(&mut *self.0);
    }
}

impl<'a, T> IntoIterator for &'a List<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T> IntoIterator for &'a mut List<T> {
    type Item = &'a mut T;
    type IntoIter = std::slice::IterMut<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

#[cfg(test)]
impl<T: PartialEq<U>, U> PartialEq<Vec<U>> for List<T> {
    fn eq(&self, other: &Vec<U>) -> bool {
        self[..] == other[..]
    }
}

#[cfg(test)]
impl<T: PartialEq<U>, U, const N: usize> PartialEq<[U; N]> for List<T> {
    fn eq(&self, other: &[U; N]) -> bool {
        self[..] == other[..]
    }
}

impl<T: fmt::Debug> fmt::Debug for List<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self[..].fmt(f)
    }
}

impl<T: Serialize> Serialize for List<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self[..].serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(List::from)
    }
}
