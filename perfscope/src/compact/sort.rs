//! Stable sorting.

use std::cmp::Ordering;

use super::List;

/// As `sort`, `sort_by` and `sort_by_key`.
pub(crate) trait Order<T> {
    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering);

    fn order_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        self.order_by(|a, b| key(a).cmp(&key(b)));
    }

    fn order(&mut self)
    where
        T: Ord,
    {
        self.order_by(T::cmp);
    }
}

impl<T> Order<T> for [T] {
    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        let order: List<usize> = sorted_positions(self.len(), &|a: usize, b: usize| {
            compare(&self[a], &self[b])
        });
        arrange(self, order);
    }
}

/// A `dyn Fn` would do, but its table of methods has a second copy of the closure, for `FnOnce`.
trait Comparison {
    fn of(&self, a: usize, b: usize) -> Ordering;
}

impl<F: Fn(usize, usize) -> Ordering> Comparison for F {
    fn of(&self, a: usize, b: usize) -> Ordering {
        self(a, b)
    }
}

/// A plain merge sort, for the standard one is 8 kB.
#[inline(never)]
fn sorted_positions(length: usize, comparison: &dyn Comparison) -> List<usize> {
    let mut positions: List<usize> = (0..length).collect();
    merge_sort(
        &mut positions,
        &mut List::repeated(0, length / 2),
        comparison,
    );
    positions
}

/// `spare` has room for half of the positions.
fn merge_sort(positions: &mut [usize], spare: &mut [usize], comparison: &dyn Comparison) {
    let middle: usize = positions.len() / 2;
    if middle == 0 {
        return;
    }
    merge_sort(&mut positions[..middle], spare, comparison);
    merge_sort(&mut positions[middle..], spare, comparison);
    // Rows are often in order already.
    if comparison
        .of(positions[middle - 1], positions[middle])
        .is_le()
    {
        return;
    }
    spare[..middle].copy_from_slice(&positions[..middle]);
    let (mut filled, mut right): (usize, usize) = (0, middle);
    for &left in &spare[..middle] {
        while right < positions.len() && comparison.of(positions[right], left).is_lt() {
            positions[filled] = positions[right];
            (filled, right) = (filled + 1, right + 1);
        }
        positions[filled] = left;
        filled += 1;
    }
}

/// Puts at each position the item that was at `order[position]`.
#[inline(never)]
pub(super) fn arrange<T>(items: &mut [T], order: List<usize>) {
    follow_cycles(order, &mut |a, b| swap(items, a, b));
}

#[inline(never)]
pub(super) fn swap<T>(items: &mut [T], a: usize, b: usize) {
    items.swap(a, b);
}

#[inline(never)]
fn follow_cycles(mut order: List<usize>, swap: &mut dyn FnMut(usize, usize)) {
    for start in 0..order.len() {
        let mut position: usize = start;
        loop {
            let source: usize = std::mem::replace(&mut order[position], position);
            if source == start {
                break;
            }
            swap(position, source);
            position = source;
        }
    }
}
