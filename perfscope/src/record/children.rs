//! The hash table that takes a thread from its current node to the next.
//!
//! Both halves of a key are addresses, so the hash is one multiplication and the usual lookup is
//! one cache line, however many siblings a region has. The standard map costs as much as the rest
//! of an empty region.

use super::node::Node;

#[derive(Clone, Copy)]
struct Entry {
    parent: usize,
    key: usize,
    node: Option<&'static Node>,
}

/// Not all zeros, so that a new table is written, and its pages are present.
const VACANT: Entry = Entry {
    parent: usize::MAX,
    key: 0,
    node: None,
};

pub(super) struct Children {
    /// A power of two in length, and at most half full.
    entries: Box<[Entry]>,
    len: usize,
}

impl Children {
    pub(super) fn new() -> Children {
        Children {
            entries: vec![VACANT; 16].into(),
            len: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(super) fn get<K>(&self, parent: &Node, key: &K) -> Option<&'static Node> {
        self.entries
            .get(self.position(address(parent), address(key)))?
            .node
    }

    pub(super) fn insert<K>(&mut self, parent: &Node, key: &'static K, node: &'static Node) {
        if (self.len + 1) * 2 > self.entries.len() {
            let larger: Box<[Entry]> = vec![VACANT; self.entries.len() * 2].into();
            self.len = 0;
            for entry in std::mem::replace(&mut self.entries, larger) {
                self.put(entry);
            }
        }
        self.put(Entry {
            parent: address(parent),
            key: address(key),
            node: Some(node),
        });
    }

    fn put(&mut self, entry: Entry) {
        let position: usize = self.position(entry.parent, entry.key);
        if let Some(slot) = self
            .entries
            .get_mut(position)
            .filter(|_| entry.node.is_some())
        {
            self.len += usize::from(slot.node.is_none());
            *slot = entry;
        }
    }

    /// Where the key is, or would go.
    #[inline(always)]
    fn position(&self, parent: usize, key: usize) -> usize {
        let mask: usize = self.entries.len().wrapping_sub(1);
        let hash: u64 = ((parent as u64) << 7 ^ key as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut position: usize = (hash >> 40) as usize & mask;
        while let Some(entry) = self.entries.get(position) {
            if (entry.parent == parent && entry.key == key) || entry.node.is_none() {
                break;
            }
            position = (position + 1) & mask;
        }
        position
    }
}

#[inline(always)]
fn address<T>(value: &T) -> usize {
    std::ptr::from_ref(value).addr()
}
