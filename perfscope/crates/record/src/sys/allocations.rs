//! The running totals that `perfscope::Allocator` keeps for each thread, and for the process.
//!
//! An allocation usually costs two additions to thread-local words, and one comparison with
//! [`REQUESTS`]. Everything rarer makes that comparison fail: a reset, a process scope, or the library's
//! own work. Nothing here allocates, takes a lock or has a destructor, so it works at any point in a
//! thread's life.

use std::cell::Cell;
use std::hint::black_box;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

/// Allocations, frees, and then the bytes of each. An event's `config` is its index here.
///
/// A count is not next to its bytes, since the compiler would then add both with slower vector
/// instructions.
pub(crate) type Totals = [u64; FIELDS];
pub(crate) const FIELDS: usize = 4;

/// The index of a count in [`Totals`]. Its bytes are [`TO_BYTES`] further on.
#[derive(Clone, Copy)]
pub enum HeapChange {
    Allocation = 0,
    Free = 1,
}

const TO_BYTES: usize = 2;

/// On cache lines of its own.
#[repr(align(128))]
struct Apart<T>(T);

/// What other threads have asked of every allocating thread: the number of resets in the upper half,
/// and of live [`ProcessWatch`]es in the lower. They share a word so that one comparison checks both.
static REQUESTS: Apart<AtomicU64> = Apart(AtomicU64::new(0));
const ONE_RESET: u64 = 1 << 32;

/// What all threads did while the process was watched, spread out so that they seldom contend.
static PROCESS: [Apart<[AtomicU64; FIELDS]>; 16] =
    [const { Apart([const { AtomicU64::new(0) }; FIELDS]) }; 16];

/// Only their thread writes these, and a snapshot may read them.
pub(crate) struct ThreadTotals {
    now: [AtomicU64; FIELDS],
    /// How many resets the thread knows of, and its totals at the last.
    resets: AtomicU64,
    at_reset: [AtomicU64; FIELDS],
}

struct ThreadAllocations {
    totals: ThreadTotals,
    /// [`REQUESTS`] as this thread last found it with no watch open, or [`UNCOUNTED`]. While the two
    /// are equal, an allocation only has to be added to `totals`.
    seen_requests: Cell<u64>,
    has_left_one_out: Cell<bool>,
}

/// Marks a thread whose allocations are the library's own. [`REQUESTS`] never has this value, so they
/// all go through [`add`], which leaves them out.
const UNCOUNTED: u64 = u64::MAX;

thread_local! {
    static THIS: ThreadAllocations = const {
        ThreadAllocations {
            totals: ThreadTotals {
                now: [const { AtomicU64::new(0) }; FIELDS],
                resets: AtomicU64::new(0),
                at_reset: [const { AtomicU64::new(0) }; FIELDS],
            },
            seen_requests: Cell::new(0),
            has_left_one_out: Cell::new(false),
        }
    };
}

#[inline(always)]
fn load(totals: &[AtomicU64; FIELDS]) -> Totals {
    std::array::from_fn(|at| totals[at].load(Ordering::Relaxed))
}

impl ThreadTotals {
    #[inline(always)]
    fn now(&self) -> Totals {
        // The compiler assumes that an allocator changes no memory that other code can see, so without
        // `black_box` it may reuse totals that it read before an allocation.
        load(&black_box(self).now)
    }

    #[inline(always)]
    fn add(&self, at: usize, amount: u64) {
        let sum: u64 = self.now[at].load(Ordering::Relaxed).wrapping_add(amount);
        self.now[at].store(sum, Ordering::Relaxed);
    }

    fn catch_up(&self, requests: u64) {
        if self.resets.load(Ordering::Relaxed) != requests / ONE_RESET {
            for (kept, now) in self.at_reset.iter().zip(self.now()) {
                kept.store(now, Ordering::Relaxed);
            }
            self.resets.store(requests / ONE_RESET, Ordering::Release);
        }
    }

    /// For another thread: what has come after the `charged` totals, and after the last reset too if
    /// `is_after_reset`.
    pub(crate) fn beyond(&self, charged: Totals, is_after_reset: bool) -> Totals {
        let resets: u64 = REQUESTS.0.load(Ordering::Relaxed) / ONE_RESET;
        let earliest: Totals = match is_after_reset {
            true if self.resets.load(Ordering::Acquire) != resets => return [0; FIELDS],
            true => load(&self.at_reset),
            false => charged,
        };
        let now: Totals = self.now();
        std::array::from_fn(|at| now[at].saturating_sub(charged[at].max(earliest[at])))
    }
}

/// The calling thread's, which last as long as it does.
pub(crate) fn address_of_totals() -> NonNull<ThreadTotals> {
    THIS.with(|this| NonNull::from(&this.totals))
}

/// Whether a change needs [`add`], and not just [`add_to_thread`].
#[inline(always)]
pub(crate) fn has_unseen_requests() -> bool {
    REQUESTS.0.load(Ordering::Relaxed) != THIS.with(|this| this.seen_requests.get())
}

#[inline(always)]
pub(crate) fn add_to_thread(change: HeapChange, count: u64, bytes: u64) {
    THIS.with(|this| {
        this.totals.add(change as usize, count);
        this.totals.add(change as usize + TO_BYTES, bytes);
    });
}

/// Counts `count` changes of `bytes` in all. Both wrap around, so they can be taken back. False if
/// they were the library's own.
pub fn add(change: HeapChange, count: u64, bytes: u64) -> bool {
    THIS.with(|this| {
        if this.seen_requests.get() == UNCOUNTED {
            this.has_left_one_out.set(true);
            return false;
        }
        let requests: u64 = REQUESTS.0.load(Ordering::Relaxed);
        this.totals.catch_up(requests);
        if requests.is_multiple_of(ONE_RESET) {
            this.seen_requests.set(requests);
        } else {
            let hash: u64 =
                (std::ptr::from_ref(this).addr() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let Apart(totals) = &PROCESS[(hash >> 60) as usize];
            totals[change as usize].fetch_add(count, Ordering::Relaxed);
            totals[change as usize + TO_BYTES].fetch_add(bytes, Ordering::Relaxed);
        }
        add_to_thread(change, count, bytes);
        true
    })
}

#[inline(always)]
pub fn of_this_thread() -> Totals {
    THIS.with(|this| this.totals.now())
}

/// Has each thread keep its totals as they are now, before it next changes them.
pub(crate) fn note_reset() {
    REQUESTS.0.fetch_add(ONE_RESET, Ordering::Relaxed);
}

/// The calling thread's totals at the last [`note_reset`], on whichever thread that was.
pub(crate) fn at_last_reset() -> Totals {
    THIS.with(|this| {
        this.totals.catch_up(REQUESTS.0.load(Ordering::Relaxed));
        load(&this.totals.at_reset)
    })
}

/// Runs the library's own `work`, and leaves its allocations out of every total.
#[inline(always)]
pub fn uncounted<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(u64);
    impl Drop for Restore {
        #[inline(always)]
        fn drop(&mut self) {
            THIS.with(|this| this.seen_requests.set(self.0));
        }
    }
    // The fences keep the compiler from moving an allocation across either store.
    let _restore = Restore(THIS.with(|this| this.seen_requests.replace(UNCOUNTED)));
    std::sync::atomic::compiler_fence(Ordering::SeqCst);
    let result: T = work();
    std::sync::atomic::compiler_fence(Ordering::SeqCst);
    result
}

/// Whether the global allocator is, or goes through, a `perfscope::Allocator`.
pub(crate) fn are_counted() -> bool {
    uncounted(|| {
        THIS.with(|this| black_box(this).has_left_one_out.set(false));
        drop(black_box(Box::new(0_u8)));
        THIS.with(|this| black_box(this).has_left_one_out.get())
    })
}

/// Keeps totals for the whole process, for as long as it lives.
#[derive(Debug)]
pub(crate) struct ProcessWatch {
    start: Totals,
}

impl ProcessWatch {
    pub fn start() -> ProcessWatch {
        REQUESTS.0.fetch_add(1, Ordering::SeqCst);
        ProcessWatch {
            start: of_process(),
        }
    }

    pub fn restart(&mut self) {
        self.start = of_process();
    }

    pub(crate) fn since_start(&self) -> Totals {
        let now: Totals = of_process();
        // A change that is taken back ahead of time makes a total dip for an instant.
        std::array::from_fn(|at| (now[at].wrapping_sub(self.start[at]) as i64).max(0) as u64)
    }
}

impl Drop for ProcessWatch {
    fn drop(&mut self) {
        REQUESTS.0.fetch_sub(1, Ordering::Relaxed);
    }
}

fn of_process() -> Totals {
    std::array::from_fn(|at| {
        let parts = PROCESS
            .iter()
            .map(|part| part.0[at].load(Ordering::Relaxed));
        parts.fold(0, u64::wrapping_add)
    })
}

/// A vector that the library fills and the program may clone or drop, none of which is counted.
#[derive(Debug)]
pub(crate) struct UncountedVec<T>(pub Vec<T>);

impl<T> Default for UncountedVec<T> {
    #[inline(always)]
    fn default() -> Self {
        UncountedVec(Vec::new())
    }
}

impl<T: Clone> Clone for UncountedVec<T> {
    fn clone(&self) -> Self {
        UncountedVec(uncounted(|| self.0.clone()))
    }
}

impl<T> Drop for UncountedVec<T> {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn free<T>(items: &mut Vec<T>) {
            uncounted(|| *items = Vec::new());
        }
        if self.0.capacity() > 0 {
            free(&mut self.0);
        }
    }
}

impl<T> Deref for UncountedVec<T> {
    type Target = Vec<T>;

    #[inline(always)]
    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T> DerefMut for UncountedVec<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}
