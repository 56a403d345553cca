//! Samples allocations by their bytes, and follows each sampled block until it is freed.
//!
//! This belongs to the process and to no recording, since it begins before the first region. A thread
//! counts down to its next sample in the allocator, and asks the [`filter`] at each free. Only a
//! sampled block takes the lock of the one [`Ledger`].

mod code;
mod filter;
mod ledger;
mod profile;
mod rate;

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub(crate) use filter::may_be_sampled;
use ledger::{Ledger, MOST_CALLERS, Origin, SampledBlock, SiteKey};
use perfscope_os::process::{self, SavedErrno};
use perfscope_profile::profile::Aggregate;
pub(super) use profile::add_to;
use rate::Rate;

use super::{Recorder, this_thread};
use crate::sys::panics::contain;
use crate::sys::totals::{self, field};
use crate::sys::{allocations, forks, threads, unwind};

/// The mean bytes between samples, or 0 while none are taken.
static INTERVAL: AtomicU64 = AtomicU64::new(0);
/// The interval that the settings ask for, or 0.
static CHOSEN: AtomicU64 = AtomicU64::new(0);

/// Null until it is needed, and again in a forked child, whose parent may have held its lock.
static SHARED: AtomicPtr<Shared> = AtomicPtr::new(ptr::null_mut());

/// A report waits no longer for the ledger, whose holder may have been stopped by a signal.
const PATIENCE: Duration = Duration::from_secs(5);

struct Shared {
    process: u32,
    /// The standard library's, since one that parks threads itself may allocate to do so.
    ledger: Mutex<Ledger>,
}

struct ThisThread {
    /// The interval with which its next sample was drawn.
    interval: Cell<u64>,
    /// Its random numbers' state, or 0 before the first.
    seed: Cell<u64>,
    /// The thread is inside this module and may hold the ledger's lock. Whatever it frees meanwhile
    /// is the library's own.
    is_inside: Cell<bool>,
}

thread_local! {
    static THIS: ThisThread = const {
        ThisThread {
            interval: Cell::new(0),
            seed: Cell::new(0),
            is_inside: Cell::new(false),
        }
    };
}

/// When sampling began, in microseconds since 1970. 0 after a reset or a fork.
static BEGAN_US: AtomicU64 = AtomicU64::new(0);

/// Begins to sample, unless that has begun. With no `chosen` interval, it follows the program's pace.
pub(crate) fn begin(chosen: Option<u64>) {
    extern "C" fn in_forked_child() {
        SHARED.store(ptr::null_mut(), Release);
        BEGAN_US.store(0, Relaxed);
        INTERVAL.fetch_min(rate::EXACT, Relaxed);
        totals::set_next_sample(totals::UNDRAWN);
    }
    if INTERVAL.load(Relaxed) == 0 {
        allocations::uncounted(filter::prepare);
        forks::in_each_child(in_forked_child);
        BEGAN_US.store(super::moment::unix_us(), Relaxed);
        CHOSEN.store(chosen.unwrap_or(0), Relaxed);
        INTERVAL.store(rate::EXACT, Release);
        totals::request_detail();
        // Every thread then draws afresh.
        totals::note_reset();
    }
}

/// For settings in code, which turn out to want no samples after all.
pub(crate) fn stop() {
    INTERVAL.store(0, Relaxed);
}

pub(super) fn reset() {
    BEGAN_US.store(0, Relaxed);
    with_ledger_if_free(Ledger::reset);
}

/// Call for an allocation that has brought the thread to its next sample. Gives `block`.
#[cold]
#[inline(never)]
pub(crate) fn sample(block: *mut u8, bytes: usize) -> *mut u8 {
    let _errno = SavedErrno::save();
    let marker: u8 = 0;
    // The counts of `assert_budget` must not depend on a setting.
    if let Some(interval) = draw(bytes as u64).filter(|_| !this_thread::is_muted()) {
        let take = |origin| record(origin, &marker, block.addr(), bytes as u64, interval);
        contain(|| {
            this_thread::with(|recorder| recorder.apart_from_regions(take))
                .unwrap_or_else(|| take(Origin::OUTSIDE_REGIONS))
        });
    }
    // If the compiler saw that the result is the argument, the caller would keep that in a register
    // across this call, and lose its tail call.
    std::hint::black_box(block)
}

/// Draws the point of the thread's next sample. If this allocation of `bytes` is to be sampled,
/// gives the interval with which it was drawn.
fn draw(bytes: u64) -> Option<u64> {
    let interval: u64 = INTERVAL.load(Acquire);
    if interval == 0 {
        totals::set_next_sample(u64::MAX);
        return None;
    }
    let allocated: u64 = totals::read(|totals| totals.get(field::ALLOCATED_BYTES));
    let mut drawn_with: Option<u64> = Some(THIS.with(|this| this.interval.replace(interval)));
    with_random(|random| {
        if totals::next_sample() == totals::UNDRAWN {
            drawn_with = (rate::draw_gap(interval, random) <= bytes).then_some(interval);
        }
        totals::set_next_sample(allocated.saturating_add(rate::draw_gap(interval, random)));
    });
    drawn_with
}

fn record(origin: Origin, marker: &u8, address: usize, bytes: u64, interval: u64) {
    let began = Instant::now();
    let mut callers: [usize; MOST_CALLERS + 1] = [0; MOST_CALLERS + 1];
    let count: usize = unwind::callers(marker, &mut callers);
    with_ledger(|ledger| {
        let key = SiteKey {
            origin,
            callers: callers[..count].into(),
            is_cut: false,
        };
        let block: SampledBlock = ledger.count(key, bytes, interval);
        with_random(|random| ledger.follow(address, block, random));
        ledger.rate.note_sample(began, Instant::now());
        let (interval, before): (u64, u64) = (ledger.rate.interval, INTERVAL.load(Relaxed));
        if before != 0 && before != interval {
            _ = INTERVAL.compare_exchange(before, interval, Relaxed, Relaxed);
        }
    });
}

/// Call before a block that [`may_be_sampled`] is given back, since any thread may then get its address.
#[cold]
#[inline(never)]
pub(crate) fn note_free(block: *mut u8) -> Option<SampledBlock> {
    let _errno = SavedErrno::save();
    with_ledger(|ledger| ledger.free(block.addr()))?
}

/// Takes back [`note_free`], for a `realloc` that has failed.
pub(crate) fn restore(block: *mut u8, sampled: SampledBlock) {
    let _errno = SavedErrno::save();
    with_ledger(|ledger| with_random(|random| ledger.follow(block.addr(), sampled, random)));
}

impl Recorder<'_> {
    /// Runs `take`, whose time and counts go to no region.
    fn apart_from_regions(&mut self, take: impl FnOnce(Origin)) {
        self.while_paused(|recorder| {
            recorder.show_open_peaks();
            let is_by_thread: bool = recorder.recording.setup.aggregate == Aggregate::Thread;
            take(match recorder.current.path {
                None => Origin::OUTSIDE_REGIONS,
                path => Origin {
                    path,
                    location: recorder.current.location,
                    thread: if is_by_thread {
                        threads::thread_id()
                    } else {
                        0
                    },
                },
            });
        });
    }
}

fn with_random<T>(work: impl FnOnce(&mut fastrand::Rng) -> T) -> T {
    static THREADS: AtomicU64 = AtomicU64::new(1);
    THIS.with(|this| {
        // The address differs from run to run. The counter is there because a new thread may get
        // the address of one that has ended.
        let first = || ptr::from_ref(this).addr() as u64 ^ THREADS.fetch_add(1, Relaxed) << 48;
        let seed: Option<u64> = Some(this.seed.get()).filter(|&seed| seed != 0);
        let mut random = fastrand::Rng::with_seed(seed.unwrap_or_else(first));
        let result: T = work(&mut random);
        this.seed.set(random.get_seed());
        result
    })
}

fn with_ledger<T>(work: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
    inside(|shared| {
        Some(work(
            &mut shared.ledger.lock().unwrap_or_else(PoisonError::into_inner),
        ))
    })
}

/// [`with_ledger`] for a thread that must not hang. `None` too if no samples are being taken.
fn with_ledger_if_free<T>(work: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
    (INTERVAL.load(Relaxed) != 0).then_some(())?;
    inside(|shared| {
        // A copy of the process, in which a report is tried, has no thread to release the lock.
        let (began, may_wait) = (Instant::now(), shared.process == process::id());
        let mut ledger: MutexGuard<Ledger> = loop {
            match shared.ledger.try_lock() {
                Ok(ledger) => break ledger,
                Err(_) if may_wait && began.elapsed() < PATIENCE => std::thread::yield_now(),
                Err(_) => return None,
            }
        };
        Some(work(&mut ledger))
    })
}

/// `None` if the thread is in this function already, as when the ledger's own work frees a block.
fn inside<T>(work: impl FnOnce(&Shared) -> Option<T>) -> Option<T> {
    if THIS.with(|this| this.is_inside.replace(true)) {
        return None;
    }
    let result: Option<T> = allocations::uncounted(|| contain(|| work(shared()))).flatten();
    THIS.with(|this| this.is_inside.set(false));
    result
}

fn shared() -> &'static Shared {
    loop {
        // SAFETY: the pointer is null, or to a box that is never freed.
        if let Some(shared) = unsafe { SHARED.load(Acquire).as_ref() } {
            return shared;
        }
        let rate = Rate::new(Some(CHOSEN.load(Relaxed)).filter(|&bytes| bytes > 0));
        let new: &mut Shared = Box::leak(Box::new(Shared {
            process: process::id(),
            ledger: Mutex::new(Ledger::new(rate)),
        }));
        _ = SHARED.compare_exchange(ptr::null_mut(), new, AcqRel, Acquire);
    }
}
