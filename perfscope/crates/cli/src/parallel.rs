//! Spreads the command's larger jobs over the CPUs. The library itself starts no such threads.

use std::num::NonZero;
use std::panic::resume_unwind;
use std::thread;

/// `work` of each item, in the items' order.
pub(super) fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let cpus = thread::available_parallelism().map_or(1, NonZero::get);
    let run = |share: &[T]| Vec::from_iter(share.iter().map(&work));
    let mut shares = items.chunks(items.len().div_ceil(cpus).max(1));
    let first = shares.next().unwrap_or_default();
    thread::scope(|scope| {
        let start = |share| {
            let thread = thread::Builder::new().spawn_scoped(scope, move || run(share));
            thread.map_err(|_| share)
        };
        let others = Vec::from_iter(shares.map(start));
        let mut results = run(first);
        for other in others {
            results.extend(match other {
                Ok(thread) => thread.join().unwrap_or_else(|panic| resume_unwind(panic)),
                // A container may allow no more threads.
                Err(share) => run(share),
            });
        }
        results
    })
}

/// The same, with only a few results in memory at a time.
pub(super) fn map_lazily<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
) -> impl Iterator<Item = R> {
    const AT_A_TIME: usize = 32;
    items
        .chunks(AT_A_TIME)
        .flat_map(move |batch| map(batch, &work))
}

#[cfg(test)]
mod tests {
    #[test]
    fn results_keep_the_order_of_the_items() {
        for length in [0, 1, 2, 3, 1001] {
            let items = Vec::from_iter(0..length);
            assert_eq!(super::map(&items, |&item| item), items);
        }
    }
}
