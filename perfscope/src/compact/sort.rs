//! Stable sorting.

use std::cmp::Ordering;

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
        let order: Vec<usize> = sorted_positions(self.len(), &|a, b| compare(&self[a], &self[b]));
        arrange(self, order);
    }
}

#[inline(never)]
fn sorted_positions(length: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut positions: Vec<usize> = (0..length).collect();
    positions.sort_by(|&a, &b| compare(a, b));
    positions
}

/// Puts at each position the item that was at `order[position]`.
pub(super) fn arrange<T>(items: &mut [T], order: Vec<usize>) {
    follow_cycles(order, &mut |a, b| items.swap(a, b));
}

#[inline(never)]
fn follow_cycles(mut order: Vec<usize>, swap: &mut dyn FnMut(usize, usize)) {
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
