//! The order of a map's entries, which knows nothing of their type.

use std::cmp::Ordering;

use super::List;

/// A longer block is split, so that an insertion moves little however large the map is.
const LONGEST_BLOCK: usize = 256;

/// The positions of the entries in the order of their keys, cut into blocks. None is empty.
#[derive(Clone, Default)]
pub(super) struct Index(List<List<usize>>);

/// Where a missing key belongs.
#[derive(Clone, Copy)]
pub(super) struct Gap {
    block: usize,
    offset: usize,
}

impl Index {
    /// For entries that are in order already.
    #[inline(never)]
    pub(super) fn in_order(length: usize) -> Index {
        let block = |start: usize| (start..length.min(start + LONGEST_BLOCK)).collect();
        Index((0..length).step_by(LONGEST_BLOCK).map(block).collect())
    }

    /// `compare` says how the key at a position stands to the one that is sought.
    #[inline(never)]
    pub(super) fn find(&self, compare: &dyn Fn(usize) -> Ordering) -> Result<usize, Gap> {
        let Some((_, later)) = self.0.split_first() else {
            return Err(Gap {
                block: 0,
                offset: 0,
            });
        };
        let block: usize = later.partition_point(|block| compare(block[0]).is_le());
        match self.0[block].binary_search_by(|&position| compare(position)) {
            Ok(offset) => Ok(self.0[block][offset]),
            Err(offset) => Err(Gap { block, offset }),
        }
    }

    #[inline(never)]
    pub(super) fn insert(&mut self, Gap { block, offset }: Gap, position: usize) {
        if self.0.is_empty() {
            self.0.push(List::new());
        }
        self.0[block].insert(offset, position);
        if self.0[block].len() > LONGEST_BLOCK {
            let upper: List<usize> = self.0[block].split_off(LONGEST_BLOCK / 2).into();
            self.0.insert(block + 1, upper);
        }
    }

    /// The entries after it move down by one.
    #[inline(never)]
    pub(super) fn remove(&mut self, position: usize) {
        for block in &mut self.0 {
            block.retain(|&it| it != position);
            (block.iter_mut()).for_each(|it| *it -= usize::from(*it > position));
        }
        self.0.retain(|block| !block.is_empty());
    }

    #[inline(never)]
    pub(super) fn to_list(&self) -> List<usize> {
        self.positions().collect()
    }

    pub(super) fn positions(&self) -> Positions<'_> {
        Positions {
            block: &[],
            later: &self.0,
        }
    }
}

/// `flatten` would do, but it puts three copies of a loop's body into each caller.
#[derive(Clone)]
pub(super) struct Positions<'a> {
    block: &'a [usize],
    later: &'a [List<usize>],
}

impl Iterator for Positions<'_> {
    type Item = usize;

    #[inline(never)]
    fn next(&mut self) -> Option<usize> {
        if self.block.is_empty() {
            self.block = self.later.split_off_first()?;
        }
        self.block.split_off_first().copied()
    }
}
