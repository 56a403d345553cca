//! Running totals that the program itself adds to: its allocations, and the events of `count!`.
//!
//! Each thread has its own. An addition usually costs one comparison with [`REQUESTS`] besides, and
//! everything rarer makes that comparison fail: a reset, a process scope, or the library's own work.
//! Nothing here allocates, takes a lock or has a destructor, so it works at any point in a thread's life.

pub(crate) mod peak;
mod process;

use std::cell::Cell;
use std::hint::black_box;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) use process::{ProcessWatch, note_level_of_process};

/// The index of each total. An allocator's event has it as its `config`.
///
/// A count is not next to its bytes, since the compiler would then add both with slower vector
/// instructions.
pub(crate) mod field {
    pub(crate) const ALLOCATIONS: usize = 0;
    pub(crate) const FREES: usize = 1;
    pub(crate) const ALLOCATED_BYTES: usize = 2;
    pub(crate) const FREED_BYTES: usize = 3;
    /// The nanoseconds from futures' waking to their polls, and the part of those that comes off
    /// the enclosing futures, which waited at the same time.
    pub(crate) const QUEUE_TIME: usize = 4;
    pub(crate) const NESTED_QUEUE_TIME: usize = 5;
    /// The events of `count!`, in the order of their names.
    pub(crate) const PROGRAM: std::ops::Range<usize> = 6..6 + 64;
}

pub(crate) const FIELDS: usize = field::PROGRAM.end;
pub(crate) type Totals = [u64; FIELDS];

/// On cache lines of its own.
#[repr(align(128))]
struct Apart<T>(T);

/// What other threads have asked of every thread: the number of resets in the upper half, and of live
/// [`ProcessWatch`]es in the lower, with [`DETAIL`]. They share a word so that one comparison checks all.
static REQUESTS: Apart<AtomicU64> = Apart(AtomicU64::new(0));
const ONE_RESET: u64 = 1 << 32;
/// Asks the allocator to follow peaks and samples too. No thread ever copies this bit to its
/// `seen_requests`, so from then on every allocation fails the comparison.
const DETAIL: u64 = 1 << 31;

/// Only their thread writes these, and a snapshot may read them.
pub(crate) struct ThreadTotals {
    now: [AtomicU64; FIELDS],
    /// How many resets the thread knows of, and its totals at the last.
    resets: AtomicU64,
    at_reset: [AtomicU64; FIELDS],
}

/// The fields that every allocation uses come first.
#[repr(C)]
struct ThisThread {
    /// [`REQUESTS`] as this thread last found it with no watch open, or [`UNCOUNTED`]. While the two
    /// are equal, an amount only has to be added to `totals`.
    seen_requests: Cell<u64>,
    /// The allocated bytes at which the heap is next sampled, or [`UNDRAWN`].
    next_sample: Cell<u64>,
    highs: peak::Highs,
    totals: ThreadTotals,
    has_left_one_out: Cell<bool>,
}

/// Marks a thread that is doing the library's own work. [`REQUESTS`] never has this value, so
/// everything goes through [`add`], which leaves it out.
const UNCOUNTED: u64 = u64::MAX;

/// As a thread's next sample, at its start and after a reset. Any allocation reaches it.
pub(crate) const UNDRAWN: u64 = 0;

thread_local! {
    static THIS: ThisThread = const {
        ThisThread {
            seen_requests: Cell::new(0),
            next_sample: Cell::new(UNDRAWN),
            highs: peak::Highs::new(),
            totals: ThreadTotals {
                now: [const { AtomicU64::new(0) }; FIELDS],
                resets: AtomicU64::new(0),
                at_reset: [const { AtomicU64::new(0) }; FIELDS],
            },
            has_left_one_out: Cell::new(false),
        }
    };
}

#[inline(always)]
fn load(totals: &[AtomicU64; FIELDS], field: usize) -> u64 {
    (totals.get(field)).map_or(0, |total| total.load(Ordering::Relaxed))
}

impl ThreadTotals {
    #[inline(always)]
    pub(crate) fn get(&self, field: usize) -> u64 {
        load(&self.now, field)
    }

    /// For another thread: what has come after the `charged` total, and after the last reset too if
    /// `is_after_reset`.
    pub(crate) fn beyond(&self, field: usize, charged: u64, is_after_reset: bool) -> u64 {
        let resets: u64 = REQUESTS.0.load(Ordering::Relaxed) / ONE_RESET;
        let earliest: u64 = match is_after_reset {
            true if self.resets.load(Ordering::Acquire) != resets => return 0,
            true => load(&self.at_reset, field),
            false => charged,
        };
        self.get(field).saturating_sub(charged.max(earliest))
    }
}

impl ThisThread {
    fn catch_up(&self, requests: u64) {
        let totals: &ThreadTotals = &black_box(self).totals;
        if totals.resets.load(Ordering::Relaxed) != requests / ONE_RESET {
            for (field, kept) in totals.at_reset.iter().enumerate() {
                kept.store(totals.get(field), Ordering::Relaxed);
            }
            self.restart_high_of_regions();
            self.next_sample.set(UNDRAWN);
            totals.resets.store(requests / ONE_RESET, Ordering::Release);
        }
    }
}

/// The calling thread's, which last as long as it does.
pub(crate) fn address() -> NonNull<ThreadTotals> {
    THIS.with(|this| NonNull::from(&this.totals))
}

/// Lends the calling thread's.
#[inline(always)]
pub(crate) fn read<T>(read: impl FnOnce(&ThreadTotals) -> T) -> T {
    // The compiler assumes that an allocator changes no memory that other code can see, so without
    // `black_box` it may reuse totals that it read before an allocation.
    let totals: NonNull<ThreadTotals> = black_box(address());
    // SAFETY: a thread-local with no destructor lives as long as its thread.
    read(unsafe { totals.as_ref() })
}

/// Whether [`add_to_thread`] is all that an allocation or a free needs.
#[inline(always)]
pub(crate) fn has_no_requests() -> bool {
    REQUESTS.0.load(Ordering::Relaxed) == THIS.with(|this| this.seen_requests.get())
}

/// Whether [`add_to_thread`] can take the place of [`add`].
#[inline(always)]
pub(crate) fn is_up_to_date() -> bool {
    REQUESTS.0.load(Ordering::Relaxed) & !DETAIL == THIS.with(|this| this.seen_requests.get())
}

/// Has [`has_no_requests`] fail from now on, on every thread.
pub(crate) fn request_detail() {
    REQUESTS.0.fetch_or(DETAIL, Ordering::SeqCst);
}

#[inline(always)]
pub(crate) fn add_to_thread(field: usize, amount: u64) {
    THIS.with(|this| {
        if let Some(total) = this.totals.now.get(field) {
            let sum: u64 = total.load(Ordering::Relaxed).wrapping_add(amount);
            total.store(sum, Ordering::Relaxed);
        }
    });
}

/// Adds to a total. It wraps around, so an amount can be taken back. False if the thread is doing
/// the library's own work.
pub(crate) fn add(field: usize, amount: u64) -> bool {
    THIS.with(|this| {
        if this.seen_requests.get() == UNCOUNTED {
            this.has_left_one_out.set(true);
            return false;
        }
        let requests: u64 = REQUESTS.0.load(Ordering::Relaxed) & !DETAIL;
        this.catch_up(requests);
        match requests.is_multiple_of(ONE_RESET) {
            true => this.seen_requests.set(requests),
            false => process::add(std::ptr::from_ref(this).addr(), field, amount),
        }
        add_to_thread(field, amount);
        true
    })
}

#[inline(always)]
pub(crate) fn is_sample_due() -> bool {
    THIS.with(|this| this.totals.get(field::ALLOCATED_BYTES) >= this.next_sample.get())
}

pub(crate) fn next_sample() -> u64 {
    THIS.with(|this| this.next_sample.get())
}

pub(crate) fn set_next_sample(allocated_bytes: u64) {
    THIS.with(|this| this.next_sample.set(allocated_bytes));
}

/// Has each thread keep its totals as they are now, before it next changes them.
pub(crate) fn note_reset() {
    REQUESTS.0.fetch_add(ONE_RESET, Ordering::Relaxed);
}

/// The calling thread's total at the last [`note_reset`], on whichever thread that was.
pub(crate) fn at_last_reset(field: usize) -> u64 {
    THIS.with(|this| {
        this.catch_up(REQUESTS.0.load(Ordering::Relaxed));
        load(&this.totals.at_reset, field)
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

/// Whether `work` tries to add to any total, which it is kept from.
pub(super) fn is_added_to_by(work: impl FnOnce()) -> bool {
    uncounted(|| {
        THIS.with(|this| black_box(this).has_left_one_out.set(false));
        work();
        THIS.with(|this| black_box(this).has_left_one_out.get())
    })
}
