//! Each stand-in against the standard one, on seeded input.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::*;

#[test]
fn the_sort_is_the_standard_stable_one() {
    let mut random = fastrand::Rng::with_seed(1);
    for length in (0..40).chain([1000]) {
        let mut ours = Vec::from_iter((0..length).map(|at| (random.u8(..20), at)));
        let mut standard = ours.clone();
        ours.order_by_key(|it| it.0);
        standard.sort_by_key(|it| it.0);
        assert_eq!(ours, standard);
    }
}

#[test]
fn the_list_keeps_what_the_standard_one_keeps() {
    let mut random = fastrand::Rng::with_seed(3);
    for length in 0..40 {
        let mut standard = Vec::from_iter((0..length).map(|_| random.u8(..)));
        let mut ours = List::from_iter(standard.iter().copied());
        ours.retain(|it| it % 3 > 0);
        standard.retain(|it| it % 3 > 0);
        assert_eq!(ours, standard);
    }
}

#[test]
fn a_list_drops_each_item_once_however_it_ends() {
    let item = Rc::new(());
    let list = List::repeated(Rc::clone(&item), 4);
    let mut partly_taken = list.clone().into_iter();
    partly_taken.next();
    let unwrapped = list.clone().into_vec();
    assert_eq!(Rc::strong_count(&item), 1 + 4 + 3 + 4);
    drop((list, partly_taken, unwrapped));
    assert_eq!(Rc::strong_count(&item), 1);
}

#[test]
fn the_map_does_as_the_standard_one() {
    let mut random = fastrand::Rng::with_seed(2);
    let (mut ours, mut standard) = (Map::new(), BTreeMap::new());
    for step in 0..20_000 {
        let key = random.u16(..3000);
        assert_eq!(ours.get(&key), standard.get(&key));
        match step % 5000 {
            0 => {
                ours.retain(|key, _| key % 3 > 0);
                standard.retain(|key, _| key % 3 > 0);
            }
            1..1500 if step > 10_000 => assert_eq!(ours.remove(&key), standard.remove(&key)),
            _ if random.bool() => assert_eq!(ours.insert(key, step), standard.insert(key, step)),
            _ => assert_eq!(
                ours.entry(key).or_insert(step),
                standard.entry(key).or_insert(step)
            ),
        }
    }
    assert!(ours.iter().eq(&standard));
    assert!(ours.into_iter().eq(standard));
}
