//! Tells a free, with one load and no lock, that its block was not sampled.
//!
//! An address hashes to a word, which holds the sum of the tags of the sampled blocks there. A
//! tag's lower half is 1, and its upper half is another hash of the address. So the lower half
//! counts the blocks. With one, only a free whose tag matches goes to the ledger, and with several,
//! every free does. A sampled block is never missed.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use once_cell::race::OnceBox;

const WORDS: usize = 1 << 18;

static FILTER: OnceBox<[AtomicU32; WORDS]> = OnceBox::new();

pub(super) fn prepare() {
    FILTER.get_or_init(|| {
        let words: Box<[AtomicU32]> = (0..WORDS).map(|_| AtomicU32::new(0)).collect();
        // So that the pages fault now, and not inside a region.
        (std::hint::black_box(&words).iter()).for_each(|word| word.store(0, Relaxed));
        words.try_into().expect("it has that length")
    });
}

#[inline(always)]
fn word_of(address: usize) -> Option<&'static AtomicU32> {
    // Neighbours keep together, so that freeing them touches few cache lines.
    let page: usize = (address >> 12).wrapping_mul(0x2545_f491);
    Some(&FILTER.get()?[(address >> 4).wrapping_add(page) % WORDS])
}

#[inline(always)]
fn tag_of(address: usize) -> u32 {
    ((address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48 << 16) as u32 | 1
}

/// Whoever frees a block has had it from the thread that sampled it, and so sees its tag.
#[inline(always)]
pub(crate) fn may_be_sampled(block: *mut u8) -> bool {
    let word: u32 = word_of(block.addr()).map_or(0, |word| word.load(Relaxed));
    word != 0 && (word as u16 > 1 || word == tag_of(block.addr()))
}

pub(super) fn insert(address: usize) {
    word_of(address).map(|word| word.fetch_add(tag_of(address), Relaxed));
}

pub(super) fn remove(address: usize) {
    word_of(address).map(|word| word.fetch_sub(tag_of(address), Relaxed));
}
