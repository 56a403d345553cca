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

#[inline(never)]
fn sorted_positions(length: usize, comparison: &dyn Comparison) -> List<usize> {
    let mut positions: List<usize> = (0..length).collect();
    positions.sort_by(|&a, &b| comparison.of(a, b));
    positions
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
