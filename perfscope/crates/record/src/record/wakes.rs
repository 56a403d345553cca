//! `executor-queue-time`: how long a future waited for its executor after it had been woken.
//!
//! A counted future gives the one inside it a waker of the library's own, which notes the time and
//! wakes the executor's. So it works on any executor. Nothing is allocated until that waker is
//! cloned or used, which a future that is ready at once does not do.
//!
//! Nested futures are woken together. Each is charged the whole of its own wait, and that much is
//! taken off the future that polls it. So a future's total is its own wait, however many others it
//! has joined.

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::task::{RawWaker, RawWakerVTable, Waker};

use once_cell::race::OnceRef;
use parking_lot::Mutex;

use super::listing::{Listing, WakeMark};
use super::names::Path;
use super::recording::Setup;
use super::this_thread;
use crate::sys::allocations::uncounted;
use crate::sys::clock::Clock;
use crate::sys::totals::{self, field};

/// Set at start-up, if the event is counted.
static CLOCK: OnceRef<'static, Clock> = OnceRef::new();

thread_local! {
    /// The path of the innermost future whose poll is being watched.
    static POLLED_PATH: Cell<Option<&'static Path>> = const { Cell::new(None) };
}

pub(crate) fn watch_if_counted(setup: &'static Setup) {
    if setup.plan.queue_time_events().next().is_some() {
        _ = CLOCK.set(&setup.clock);
    }
    // Every poll reads it, and the first would otherwise be charged a page fault.
    std::hint::black_box(are_watched());
}

#[inline(always)]
pub(crate) fn are_watched() -> bool {
    CLOCK.get().is_some()
}

/// Continuous ticks take several times as long to find. A wait across hibernation may be lost.
fn now() -> u64 {
    CLOCK.get().map_or(0, |clock| clock.now())
}

/// What a future has of its wakers, once it has given any out.
#[derive(Debug, Default)]
pub(super) struct Wakes(ManuallyDrop<OnceLock<Arc<WakeNote>>>);

// A counted future has the auto traits of the one inside it, and a panic leaves nothing here half done.
impl std::panic::UnwindSafe for Wakes {}
impl std::panic::RefUnwindSafe for Wakes {}

#[derive(Debug)]
struct WakeNote {
    /// The tick of the first waking since the last poll began, or 0.
    woken_at: AtomicU64,
    mark: Option<WakeMark>,
    /// It must not keep the executor's waker alive: some executors drop a task with its last waker.
    relay: Mutex<Weak<Relay>>,
}

/// What the wakers that are given out point to.
struct Relay {
    executors: Waker,
    note: Arc<WakeNote>,
}

impl Wakes {
    /// Call before a poll of the future at `path` begins. Gives the nanoseconds for which it was queued.
    #[inline(never)]
    pub(super) fn end_wait(&self, path: Option<&'static Path>) -> u64 {
        let Some((note, clock)) = self.0.get().zip(CLOCK.get()) else {
            return 0;
        };
        note.mark.inspect(|mark| mark.set(false));
        let woken_at @ 1.. = note.woken_at.swap(0, Relaxed) else {
            return 0;
        };
        let last_reset: u64 = this_thread::peek(|it| it.resets.tick()).unwrap_or(0);
        let now: u64 = now();
        let began: u64 = match (woken_at..now).contains(&last_reset) {
            true => last_reset,
            false => woken_at,
        };
        let ns: u64 = clock.to_ns(now.saturating_sub(began));
        let mut callers = path.into_iter().flat_map(Path::upwards);
        if callers.any(|caller| Some(caller) == POLLED_PATH.get()) {
            charge(field::NESTED_QUEUE_TIME, ns);
        }
        ns
    }
}

impl Drop for Wakes {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn free(wakes: &mut Wakes) {
            uncounted(|| drop(wakes.0.take()));
        }
        if self.0.get().is_some() {
            free(self);
        }
    }
}

fn charge(field: usize, ns: u64) {
    if ns > 0 && totals::add(field, ns) {
        this_thread::note_new_totals();
    }
}

impl WakeNote {
    fn wake(&self) {
        if self.woken_at.load(Relaxed) == 0 {
            self.woken_at.store(now(), Relaxed);
            self.mark.inspect(|mark| mark.set(true));
        }
    }

    /// The relay that earlier wakers point to, if one of them is still alive and it wakes the same
    /// task.
    fn relay_to(&self, executors: &Waker) -> Option<Arc<Relay>> {
        let relay: Arc<Relay> = self.relay.try_lock()?.upgrade()?;
        if !relay.executors.will_wake(executors) {
            release(relay);
            return None;
        }
        Some(relay)
    }
}

/// One poll of a call, while the event is counted.
pub(crate) struct WatchedPoll<'a> {
    wakes: &'a Wakes,
    executors: &'a Waker,
    listing: Option<&'static Listing>,
    outer_path: Option<&'static Path>,
}

/// A waker that may point to a [`WatchedPoll`]. Its clones do not.
pub(crate) struct LentWaker<'a>(Waker, PhantomData<&'a ()>);

impl LentWaker<'_> {
    #[inline(always)]
    pub(crate) fn get(&self) -> &Waker {
        &self.0
    }
}

impl<'a> WatchedPoll<'a> {
    /// Call just after the edge that began it, with what [`Wakes::end_wait`] gave.
    #[inline(never)]
    pub(super) fn begin(
        wakes: &'a Wakes,
        executors: &'a Waker,
        (path, listing): (Option<&'static Path>, Option<&'static Listing>),
        queued_ns: u64,
    ) -> WatchedPoll<'a> {
        charge(field::QUEUE_TIME, queued_ns);
        WatchedPoll {
            wakes,
            executors,
            listing,
            outer_path: POLLED_PATH.replace(path),
        }
    }

    /// If an earlier waker is still alive, this one has the same relay, so that `will_wake` finds
    /// the two alike.
    #[inline(never)]
    pub(crate) fn waker(&self) -> LentWaker<'_> {
        let raw: RawWaker = match (self.wakes.0.get()).and_then(|it| it.relay_to(self.executors)) {
            Some(relay) => raw_waker(relay),
            None => RawWaker::new(ptr::from_ref(self).cast(), &OF_POLL),
        };
        // SAFETY: each table is given the data that it expects, all of which is `Sync`. The poll
        // outlives the waker, which is only lent out.
        LentWaker(unsafe { Waker::from_raw(raw) }, PhantomData)
    }

    fn note(&self) -> &Arc<WakeNote> {
        self.wakes.0.get_or_init(|| {
            uncounted(|| {
                Arc::new(WakeNote {
                    woken_at: AtomicU64::new(0),
                    mark: self.listing.map(Listing::wake_mark),
                    relay: Mutex::default(),
                })
            })
        })
    }

    fn relay(&self) -> Arc<Relay> {
        let note: &Arc<WakeNote> = self.note();
        note.relay_to(self.executors).unwrap_or_else(|| {
            let (executors, note) = (self.executors.clone(), Arc::clone(note));
            uncounted(|| {
                let relay = Arc::new(Relay { executors, note });
                if let Some(mut latest) = relay.note.relay.try_lock() {
                    *latest = Arc::downgrade(&relay);
                }
                relay
            })
        })
    }
}

impl Drop for WatchedPoll<'_> {
    /// A future that is woken during its own poll waits only from the end of that.
    #[inline(never)]
    fn drop(&mut self) {
        POLLED_PATH.set(self.outer_path);
        if let Some(note) = self.wakes.0.get()
            && note.woken_at.load(Relaxed) != 0
        {
            note.woken_at.store(now(), Relaxed);
        }
    }
}

/// Frees the library's memory uncounted. What the executor's waker frees is the program's.
fn release(relay: Arc<Relay>) {
    drop(uncounted(|| Some(Arc::into_inner(relay)?.executors)));
}

fn raw_waker(relay: Arc<Relay>) -> RawWaker {
    RawWaker::new(Arc::into_raw(relay).cast(), &OF_RELAY)
}

/// For a pointer to a [`WatchedPoll`]. A waker that is only lent is never woken by value.
static OF_POLL: RawWakerVTable = {
    unsafe fn clone(poll: *const ()) -> RawWaker {
        // SAFETY: the poll is alive while its waker is lent out.
        raw_waker(unsafe { &*poll.cast::<WatchedPoll>() }.relay())
    }
    unsafe fn wake(poll: *const ()) {
        // SAFETY: as above.
        let poll: &WatchedPoll = unsafe { &*poll.cast() };
        poll.note().wake();
        poll.executors.wake_by_ref();
    }
    RawWakerVTable::new(clone, wake, wake, |_| ())
};

/// For a pointer from `Arc::<Relay>::into_raw`, of which each waker owns one count.
static OF_RELAY: RawWakerVTable = {
    unsafe fn clone(relay: *const ()) -> RawWaker {
        // SAFETY: the waker that is being cloned keeps it alive.
        unsafe { Arc::increment_strong_count(relay.cast::<Relay>()) };
        RawWaker::new(relay, &OF_RELAY)
    }
    unsafe fn wake(relay: *const ()) {
        // SAFETY: the waker is used up, and hands over its count.
        let relay: Arc<Relay> = unsafe { Arc::from_raw(relay.cast()) };
        relay.note.wake();
        relay.executors.wake_by_ref();
        release(relay);
    }
    unsafe fn wake_by_ref(relay: *const ()) {
        // SAFETY: the waker keeps it alive.
        let relay: &Relay = unsafe { &*relay.cast() };
        relay.note.wake();
        relay.executors.wake_by_ref();
    }
    unsafe fn drop(relay: *const ()) {
        // SAFETY: as in `wake`.
        release(unsafe { Arc::from_raw(relay.cast()) });
    }
    RawWakerVTable::new(clone, wake, wake_by_ref, drop)
};
