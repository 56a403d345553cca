//! The hash table that takes a thread from its current node to the next.
//!
//! Both halves of a key are addresses, so the hash is one multiplication and the usual lookup is
//! one cache line, however many siblings a region has. The standard map costs as much as the rest
//! of an empty region.

use super::node::Node;
use super::stack::FrameKind;

/// Where a key leads, and what kind of call going there is.
#[derive(Clone, Copy)]
pub(super) struct Child<'nodes> {
    pub(super) node: &'nodes Node,
    pub(super) kind: FrameKind,
}

#[derive(Clone, Copy)]
#[repr(C, align(32))]
struct ChildSlot<'nodes> {
    parent: usize,
    key: usize,
    child: Child<'nodes>,
}

/// The parent of an entry that is not in use. No node is at this address.
const VACANT: usize = usize::MAX;

#[repr(C)]
pub(super) struct Children<'nodes> {
    /// A power of two in length, and at most half full.
    entries: Box<[ChildSlot<'nodes>]>,
    /// A field, because Arm takes four instructions to make such a constant and one to load it.
    multiplier: u64,
    len: usize,
}

impl<'nodes> Children<'nodes> {
    pub(super) fn new() -> Self {
        Children {
            entries: Box::default(),
            multiplier: 0x9e37_79b9_7f4a_7c15,
            len: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(super) fn get<K>(&self, parent: &Node, key: &K) -> Option<Child<'nodes>> {
        let (parent, key): (usize, usize) = (address(parent), address(key));
        let mut position: usize = self.home(parent, key);
        let mut entry: &ChildSlot = self.entries.get(position & self.mask())?;
        while (entry.parent, entry.key) != (parent, key) {
            position += 1;
            entry = self
                .entries
                .get(position & self.mask())
                .filter(|_| entry.parent != VACANT)?;
        }
        Some(entry.child)
    }

    /// The key must not be in the table.
    pub(super) fn insert<K>(&mut self, parent: &Node, key: &'static K, child: Child<'nodes>) {
        let entry = ChildSlot {
            parent: address(parent),
            key: address(key),
            child,
        };
        self.len += 1;
        if self.len * 2 > self.entries.len() {
            let larger = vec![
                ChildSlot {
                    parent: VACANT,
                    ..entry
                };
                (self.entries.len() * 2).max(16)
            ];
            let old: Box<[ChildSlot]> = std::mem::replace(&mut self.entries, larger.into());
            old.iter().for_each(|entry| self.put(*entry));
        }
        self.put(entry);
    }

    /// The newest entry takes the first slot of its probe sequence, and moves the others along. It
    /// is the likeliest to be an inner loop's, whose lookup then takes exactly the instructions
    /// that calibration subtracts.
    fn put(&mut self, mut entry: ChildSlot<'nodes>) {
        let (mut position, mask): (usize, usize) =
            (self.home(entry.parent, entry.key), self.mask());
        while entry.parent != VACANT
            && let Some(slot) = self.entries.get_mut(position & mask)
        {
            std::mem::swap(slot, &mut entry);
            position += 1;
        }
    }

    #[inline(always)]
    fn home(&self, parent: usize, key: usize) -> usize {
        (((parent as u64) << 7 ^ key as u64).wrapping_mul(self.multiplier) >> 40) as usize
    }

    #[inline(always)]
    fn mask(&self) -> usize {
        self.entries.len().wrapping_sub(1)
    }
}

#[inline(always)]
fn address<T>(value: &T) -> usize {
    std::ptr::from_ref(value).addr()
}
