//! The totals of all threads together, which are kept only while somebody watches.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};

use super::peak::bytes_above;
use super::{Apart, FIELDS, REQUESTS, Totals, load};

/// Spread out, so that threads seldom contend.
static PARTS: [Apart<[AtomicU64; FIELDS]>; 16] =
    [const { Apart([const { AtomicU64::new(0) }; FIELDS]) }; 16];

/// The bytes allocated less those freed, while any watch wants a peak. An exact peak needs every
/// thread to change the same word.
static LEVEL: Apart<AtomicI64> = Apart(AtomicI64::new(0));

/// The highest level for each such watch, and a bit for each of these that is in use.
static HIGHS: [AtomicI64; 32] = [const { AtomicI64::new(0) }; 32];
static HIGHS_IN_USE: Apart<AtomicU32> = Apart(AtomicU32::new(0));

/// `thread` is any number that differs between threads.
pub(super) fn add(thread: usize, field: usize, amount: u64) {
    let hash: u64 = (thread as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    if let Some(total) = PARTS[(hash >> 60) as usize].0.get(field) {
        total.fetch_add(amount, Relaxed);
    }
}

/// Call for each change to the bytes that the program holds. Only an allocation makes a peak.
pub(crate) fn note_level_of_process(change: i64, is_allocation: bool) {
    let mut watches: u32 = HIGHS_IN_USE.0.load(Relaxed);
    if watches == 0 {
        return;
    }
    let level: i64 = LEVEL.0.fetch_add(change, Relaxed).wrapping_add(change);
    while let Some(high) = HIGHS.get(watches.trailing_zeros() as usize) {
        if is_allocation && level > high.load(Relaxed) {
            high.fetch_max(level, Relaxed);
        }
        watches &= watches - 1;
    }
}

fn total(field: usize) -> u64 {
    let parts = PARTS.iter().map(|part| load(&part.0, field));
    parts.fold(0, u64::wrapping_add)
}

/// Keeps totals for the whole process, for as long as it lives.
#[derive(Debug)]
pub(crate) struct ProcessWatch {
    start: Totals,
    /// How many fields are wanted, from the first on.
    fields: usize,
    /// Its index in [`HIGHS`], if it wants a peak and one was free.
    high: Option<usize>,
    base: i64,
}

impl ProcessWatch {
    pub fn start(fields: usize, wants_peak: bool) -> ProcessWatch {
        let claim = |used: u32| (wants_peak && used != u32::MAX).then(|| used | (used + 1));
        let used: Option<u32> = HIGHS_IN_USE.0.fetch_update(SeqCst, SeqCst, claim).ok();
        REQUESTS.0.fetch_add(1, SeqCst);
        let mut watch = ProcessWatch {
            start: [0; FIELDS],
            fields,
            high: used.map(|used| used.trailing_ones() as usize),
            base: 0,
        };
        watch.restart();
        watch
    }

    pub fn restart(&mut self) {
        for (field, start) in self.start.iter_mut().enumerate().take(self.fields) {
            *start = total(field);
        }
        if let Some(high) = self.high {
            self.base = LEVEL.0.load(Relaxed);
            HIGHS[high].store(self.base, Relaxed);
        }
    }

    /// What each total has grown by, and the most bytes that were held at once above those at the start.
    pub(crate) fn since_start(&self) -> (Totals, Option<u64>) {
        let mut growth: Totals = [0; FIELDS];
        for (field, growth) in growth.iter_mut().enumerate().take(self.fields) {
            // A change that is taken back ahead of time makes a total dip for an instant.
            *growth = (total(field).wrapping_sub(self.start[field]) as i64).max(0) as u64;
        }
        let peak = |high: usize| bytes_above(self.base, HIGHS[high].load(Relaxed));
        (growth, self.high.map(peak))
    }
}

impl Drop for ProcessWatch {
    fn drop(&mut self) {
        REQUESTS.0.fetch_sub(1, Relaxed);
        if let Some(high) = self.high {
            HIGHS_IN_USE.0.fetch_and(!(1 << high), SeqCst);
        }
    }
}
