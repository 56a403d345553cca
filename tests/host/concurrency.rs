//! Snapshots and resets while threads record, start and end.

use std::thread::{self, JoinHandle};

use perfscope::{Profile, scope};

use crate::support::*;

const CALLS_PER_THREAD: u64 = 200;
const THREADS_PER_CHAIN: u64 = 100;
const CHAINS: u64 = 3;

/// Each chain runs short threads one after another.
fn start_chains() -> Vec<JoinHandle<()>> {
    let record = || {
        for _ in 0..CALLS_PER_THREAD {
            let mut outer = scope!("outer");
            outer.items(3);
            let _inner = scope!("inner");
            touch_pages(1);
        }
    };
    let chain = move || (0..THREADS_PER_CHAIN).for_each(|_| thread::spawn(record).join().unwrap());
    (0..CHAINS).map(|_| thread::spawn(chain)).collect()
}

/// Returns the outer region's calls.
fn check_rows(profile: &Profile) -> u64 {
    assert!(
        profile.rows().all(|row| row.open() <= row.calls()),
        "{profile}"
    );
    let Some(outer) = profile.row(&["outer"]) else {
        return 0;
    };
    // A thread may end and its chain's next one begin while a snapshot is being read.
    assert!(outer.open() <= 2 * CHAINS, "{profile}");
    let items = outer.items().unwrap_or(0);
    assert!(
        items % 3 == 0 && items / 3 <= outer.calls() && items / 3 + 2 * CHAINS >= outer.calls(),
        "{profile}"
    );
    if let Some(inner) = profile.row(&["outer", "inner"]) {
        let faults = inner.count(FAULTS).unwrap();
        assert_eq!(
            outer.count(FAULTS),
            outer.self_count(FAULTS).map(|own| own + faults)
        );
        assert_faults!(
            faults,
            near(inner.calls(), 2 * CHAINS + inner.calls() / 100)
        );
    }
    outer.calls()
}

#[test]
fn snapshots_see_whole_rows_and_every_call_once() {
    child().check_everywhere(|_| {
        let (chains, mut seen) = (start_chains(), 0);
        while !chains.iter().all(JoinHandle::is_finished) {
            let calls = check_rows(&totals());
            assert!(calls >= seen, "{calls} after {seen}");
            seen = calls;
        }
        let (profile, all) = (totals(), CHAINS * THREADS_PER_CHAIN * CALLS_PER_THREAD);
        assert_eq!(
            (
                check_rows(&profile),
                row(&profile, &["outer", "inner"]).calls()
            ),
            (all, all)
        );
    });
}

#[test]
fn resets_leave_whole_rows_and_bring_no_call_back() {
    child().check_everywhere(|_| {
        let (chains, mut seen, mut resets) = (start_chains(), 0, 0);
        while !chains.iter().all(JoinHandle::is_finished) {
            seen += check_rows(&totals());
            perfscope::reset();
            resets += 1;
        }
        // A call that is open at a reset is one on each side of it.
        assert!(seen <= CHAINS * (THREADS_PER_CHAIN * CALLS_PER_THREAD + 2 * resets));
        perfscope::reset();
        assert_eq!(totals().rows().len(), 0, "{}", totals());
    });
}
