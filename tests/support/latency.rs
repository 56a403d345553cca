//! Work that takes long in few instructions, so that a processor can run far past it.

use std::hint::black_box;

use super::work::Pages;

const TABLE_BYTES: usize = 256 << 20;
const WORDS: usize = TABLE_BYTES / size_of::<usize>();
/// One link on each 4 KiB, so that a step misses the TLB and the nearer caches.
const WORDS_PER_LINK: usize = 512;

pub struct Workload {
    table: Pages,
    link: usize,
    number: f64,
    random: u64,
}

impl Workload {
    pub fn new() -> Workload {
        let table = Pages::new(TABLE_BYTES / 4096);
        let mut random = fastrand::Rng::with_seed(5);
        let place = |link: usize| link * WORDS_PER_LINK + random.usize(..WORDS_PER_LINK) / 8 * 8;
        let mut links: Vec<usize> = (0..WORDS / WORDS_PER_LINK).map(place).collect();
        random.shuffle(&mut links);
        let words = table.start().cast::<usize>();
        for (at, link) in links.iter().enumerate() {
            // SAFETY: every link is an index into the table.
            unsafe {
                *words.add(*link) = words.add(links[(at + 1) % links.len()]).expose_provenance()
            };
        }
        Workload {
            link: words.wrapping_add(links[0]).expose_provenance(),
            table,
            number: 2.0,
            random: 1,
        }
    }

    /// Twelve loads, each of which needs the one before.
    #[inline(always)]
    pub fn dependent_loads(&mut self) {
        macro_rules! follow {
            ($link:expr) => {
                *(*(*(*($link as *const usize) as *const usize) as *const usize) as *const usize)
            };
        }
        // SAFETY: each link holds the address of another.
        self.link = black_box(unsafe { follow!(follow!(follow!(self.link))) });
    }

    /// Sixty-four divisions, each of which needs the one before.
    #[inline(always)]
    pub fn arithmetic_chain(&mut self) {
        macro_rules! eight_times {
            ($x:expr) => {
                3.7 / (1.3 / (2.9 / (1.7 / (3.1 / (2.3 / (1.1 / (1.9 / $x)))))))
            };
        }
        let x = eight_times!(eight_times!(eight_times!(eight_times!(black_box(
            self.number
        )))));
        self.number =
            1.0 + black_box(1.0 / eight_times!(eight_times!(eight_times!(eight_times!(x)))));
    }

    /// Stores all over the table, between the links.
    #[inline(always)]
    pub fn scattered_stores(&mut self, count: usize) {
        for _ in 0..count {
            self.random = self
                .random
                .wrapping_mul(0x5851_f42d_4c95_7f2d)
                .wrapping_add(1);
            let word = ((self.random >> 32) as usize % WORDS) | 1;
            // SAFETY: the index is inside the table, and odd, as no link's is.
            unsafe {
                self.table
                    .start()
                    .cast::<usize>()
                    .add(word)
                    .write_volatile(1)
            };
        }
    }
}
