//! Access to the calling thread's recorder, safe against being re-entered.
//!
//! A counted function can run in the middle of the library's own work: from the global allocator,
//! or from a signal handler. The thread is marked busy meanwhile, and such calls go unrecorded.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{Ordering, compiler_fence};

use perfscope_os::process::SavedErrno;

use super::owned::OwnedRecorder;
use super::recorder::Recorder;
use super::recording::Setup;
use super::reset::Resets;
use super::shortcuts;
use crate::sys::allocations;
use crate::sys::callgrind::Pause;

// The states that have a hot path. From 1 to 6, it is that for a lone group of so many registers.

/// Software events alone.
pub const SOFTWARE: usize = 7;
/// Some regions are skipped, or may be stopped by a budget.
pub(crate) const SELECTIVE: usize = 8;
/// Software events alone, on a thread that keeps single calls. It may be sampled too.
pub(crate) const OBSERVED: usize = 9;
/// Software events alone, on a thread that is sampled and keeps no single calls.
pub(crate) const SAMPLED: usize = 10;
/// Added to any state by the allocator, so that no hot path has to look for allocations.
pub(crate) const ALLOCATED: usize = 0x10;
/// Added to any state while no region may begin.
const MUTED: usize = 0x20;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct State(u8);

impl State {
    /// Zero, which Arm can store with one instruction.
    const BUSY: State = State(0);
    const SOFTWARE: State = State(SOFTWARE as u8);
    const SELECTIVE: State = State(SELECTIVE as u8);
    const OBSERVED: State = State(OBSERVED as u8);
    const SAMPLED: State = State(SAMPLED as u8);
    /// Recording, with no hot path.
    const GENERAL: State = State(11);
    const NEW: State = State(12);
    /// The thread is ending, or could not start.
    const CLOSED: State = State(13);

    #[inline(always)]
    fn has(self, flag: usize) -> bool {
        self.0 & flag as u8 != 0
    }

    #[inline(always)]
    fn with(self, flag: usize) -> State {
        State(self.0 | flag as u8)
    }

    #[inline(always)]
    fn without(self, flag: usize) -> State {
        State(self.0 & !flag as u8)
    }

    #[inline(always)]
    fn plain(self) -> State {
        self.without(ALLOCATED | MUTED)
    }

    #[inline(always)]
    fn is_recording(self) -> bool {
        State::BUSY < self.plain() && self.plain() <= State::GENERAL
    }
}

struct ThisThread {
    state: Cell<State>,
    /// From `Box::into_raw`, whenever the thread is recording.
    recorder: Cell<*mut OwnedRecorder>,
    /// Those of the recorder, which cannot be asked while it is lent out.
    resets: Cell<Option<&'static Resets>>,
    /// The thread forked while it was busy, so the recorder is its parent's.
    is_orphaned: Cell<bool>,
}

thread_local! {
    // With no destructor, this is still there in other destructors and in the exit hook.
    static THIS: ThisThread = const {
        ThisThread {
            state: Cell::new(State::NEW),
            recorder: Cell::new(ptr::null_mut()),
            resets: Cell::new(None),
            is_orphaned: Cell::new(false),
        }
    };
}

/// The sole right to the recorder of a thread that is in the state `N`. The thread is busy until
/// [`Hot::lend`] returns, so there is never a second.
#[must_use]
pub struct Hot<const N: usize>(&'static ThisThread);

impl<const N: usize> Hot<N> {
    const STATE: State = {
        let plain: usize = N & !ALLOCATED;
        assert!(
            0 < plain && plain <= SAMPLED,
            "only a thread that records has a recorder"
        );
        State(N as u8)
    };

    #[inline(always)]
    pub fn claim() -> Option<Hot<N>> {
        (this().state.get() == Self::STATE).then(|| {
            this().become_busy();
            Hot(this())
        })
    }

    #[inline(always)]
    pub fn lend<T>(self, work: impl FnOnce(&mut Recorder) -> T) -> T {
        let is_selective: bool = N & !ALLOCATED == SELECTIVE;
        let may_sample: bool = is_selective || N & !ALLOCATED == OBSERVED;
        let lend = |owned: &mut OwnedRecorder| {
            owned.lend(|it| with_every_frame(it, is_selective, may_sample, work))
        };
        // SAFETY: `claim` found the thread recording, and made it busy.
        unsafe { self.0.lend(Self::STATE, lend) }
    }
}

impl Hot<{ SOFTWARE | ALLOCATED }> {
    /// Clears the way for the usual hot path, or else gives up the claim.
    #[inline(always)]
    pub(crate) fn charge_allocations(self) -> Option<Hot<SOFTWARE>> {
        #[inline(always)]
        fn charge(owned: &mut OwnedRecorder) -> bool {
            owned.lend(
                #[inline(always)]
                |recorder| recorder.charge_allocations_quickly(),
            )
        }
        // SAFETY: `claim` found the thread recording, and made it busy. So the pointer is valid,
        // and this is the only reference.
        if unsafe { charge(&mut *self.0.recorder.get()) } {
            return Some(Hot(self.0));
        }
        self.0.leave_busy(Self::STATE);
        None
    }
}

impl ThisThread {
    /// Lends the recorder, and then leaves the thread in `state_after`.
    ///
    /// # Safety
    /// The caller must have made the thread busy when it was recording, and lent nothing since.
    #[inline(always)]
    unsafe fn lend<T>(&self, state_after: State, work: impl FnOnce(&mut OwnedRecorder) -> T) -> T {
        // SAFETY: while the thread records the pointer is valid. No other reference is made until
        // this one ends, because the state is `BUSY` until then, or for good after a panic.
        let result: T = work(unsafe { &mut *self.recorder.get() });
        self.leave_busy(state_after);
        result
    }

    /// The fences keep a signal handler from finding the state and the recorder out of step.
    #[inline(always)]
    fn become_busy(&self) {
        self.state.set(State::BUSY);
        compiler_fence(Ordering::SeqCst);
    }

    #[inline(always)]
    fn leave_busy(&self, state: State) {
        compiler_fence(Ordering::SeqCst);
        self.state.set(state);
    }

    #[inline(always)]
    fn while_busy<T>(&self, state_after: State, work: impl FnOnce() -> T) -> T {
        self.become_busy();
        let result: T = allocations::uncounted(work);
        self.leave_busy(state_after);
        result
    }

    /// The state, once an orphaned recorder has been let go.
    #[inline(always)]
    fn checked_state(&self) -> State {
        if self.is_orphaned.get() {
            abandon();
        }
        self.state.get()
    }

    fn take(&self, state_after: State) -> Option<*mut OwnedRecorder> {
        shortcuts::leave();
        let state: State = self.state.get();
        if state.plain() != State::BUSY {
            self.state.set(state_after);
        }
        // The pointer stays, for an edge that saw the old state just before a signal handler forked.
        state.is_recording().then(|| self.recorder.get())
    }
}

/// Runs `work` with a frame for every call that is open, on a thread where some may have none.
#[inline(always)]
fn with_every_frame<T>(
    recorder: &mut Recorder,
    is_selective: bool,
    may_sample: bool,
    work: impl FnOnce(&mut Recorder) -> T,
) -> T {
    if is_selective {
        recorder.close_shortcuts();
    }
    let result: T = work(recorder);
    if may_sample && recorder.sampler.is_some() {
        recorder.follow_with_sampler();
    }
    if is_selective {
        recorder.open_shortcuts();
    }
    result
}

/// `LocalKey::with` is not reliably inlined around a large closure, so only the address is taken.
#[inline(always)]
fn this() -> &'static ThisThread {
    // SAFETY: a thread-local with no destructor lives as long as its thread, and the reference
    // cannot leave the thread, since `ThisThread` is not `Sync`.
    unsafe { &*THIS.with(ptr::from_ref) }
}

/// Lends the recorder, if the thread has one and is not busy.
#[inline(always)]
pub fn with<T>(work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    let result: Option<T> = with_owned(|owned| {
        // So the simulator sees the same few instructions of every edge, whatever it has to do.
        let _pause: Option<Pause> = Pause::begin();
        owned.lend(|it| with_every_frame(it, it.selection.is_on, true, work))
    });
    if is_muted() {
        shortcuts::leave();
    }
    result
}

#[inline(always)]
pub fn with_owned<T>(work: impl FnOnce(&mut OwnedRecorder) -> T) -> Option<T> {
    let state: State = this().checked_state();
    state.is_recording().then(|| {
        this().become_busy();
        // SAFETY: the thread was recording, and has just been made busy.
        unsafe { this().lend(state, |owned| allocations::uncounted(|| work(owned))) }
    })
}

/// [`with`] for a lookup, which allocates nothing and crosses no edge.
#[inline(always)]
pub fn peek<T>(work: impl FnOnce(&Recorder) -> T) -> Option<T> {
    let state: State = this().state.get();
    state.is_recording().then(|| {
        this().become_busy();
        // SAFETY: the thread was recording, and has just been made busy.
        unsafe { this().lend(state, |owned| owned.lend(|recorder| work(recorder))) }
    })
}

/// Whether the thread has yet to be given a recorder.
#[inline(always)]
pub(crate) fn is_new() -> bool {
    this().checked_state().plain() == State::NEW
}

/// Whether the caller has interrupted the library, as a signal handler or the allocator may.
pub(crate) fn is_busy() -> bool {
    this().state.get().plain() == State::BUSY
}

/// Has the next edge charge the thread's allocations.
#[inline(always)]
pub(crate) fn note_allocation() {
    this().state.update(|state| state.with(ALLOCATED));
}

/// Charges what has been allocated since the last edge. True if a hot path is worth another try.
#[inline(always)]
pub(crate) fn charge_allocations() -> bool {
    #[inline(never)]
    fn charge() {
        this().state.update(|state| state.without(ALLOCATED));
        with(|recorder| recorder.charge_allocations());
    }
    this().state.get().has(ALLOCATED).then(charge).is_some()
}

/// While this lives, no region begins on the thread. Those that are open can still end.
pub struct Muted {
    was_muted: bool,
}

impl Muted {
    pub fn begin() -> Muted {
        let was_muted: bool = is_muted();
        this().state.update(|state| state.with(MUTED));
        // This closes the shortcuts, which would go on counting calls.
        with(|_| ());
        Muted { was_muted }
    }
}

impl Drop for Muted {
    fn drop(&mut self) {
        if !self.was_muted {
            this().state.update(|state| state.without(MUTED));
        }
    }
}

#[inline(always)]
pub fn is_muted() -> bool {
    this().state.get().has(MUTED)
}

/// Gives a new thread the recorder that `make` returns. With none, it never records.
pub fn install(make: impl FnOnce() -> Option<Box<OwnedRecorder>>) {
    if is_new()
        && let Some(mut recorder) = this().while_busy(State::CLOSED, make)
    {
        let setup: &Setup = recorder.lend(|recorder| recorder.recording.setup);
        let has_only_software: bool = recorder.meter().has_only_software();
        let state: State = match recorder.meter().lone_group_size() {
            _ if setup.is_selective() => State::SELECTIVE,
            _ if has_only_software && setup.keeps_calls() => State::OBSERVED,
            _ if has_only_software && setup.sample.is_some() => State::SAMPLED,
            _ if has_only_software => State::SOFTWARE,
            Some(size @ 1..=6) if !setup.is_observed() => State(size as u8),
            _ => State::GENERAL,
        };
        this()
            .resets
            .set(Some(recorder.lend(|recorder| recorder.resets)));
        this().recorder.set(Box::into_raw(recorder));
        this().leave_busy(state);
    }
}

/// Runs the library's own `work`, and charges it to no region.
///
/// Every caller shares the code that runs while the region is still charged, so start-up can page it in.
#[inline(always)]
pub fn uncharged<T>(work: impl FnOnce() -> T) -> T {
    let errno: SavedErrno = stop_charging();
    let result: T = this().while_busy(this().state.get(), work);
    resume_charging(errno);
    result
}

#[inline(never)]
fn stop_charging() -> SavedErrno {
    let errno = SavedErrno::save();
    with(|recorder| recorder.pause_with_reading());
    with_owned(|owned| owned.lend(|recorder| recorder.set_sampler_aside()));
    errno
}

#[inline(never)]
fn resume_charging(_restored: SavedErrno) {
    with(|recorder| recorder.resume());
}

/// Called as the thread ends.
pub fn retire() {
    this().checked_state();
    if let Some(recorder) = this().take(State::CLOSED) {
        // SAFETY: the pointer came from `Box::into_raw`, and `take` has given up the only copy.
        allocations::uncounted(|| unsafe { Box::from_raw(recorder) }.retire());
    }
}

/// Called in a forked child, where the recorder's pages are not mapped and its figures are the
/// parent's. Nothing may be freed this early, so it is left where it is.
#[cold]
pub(crate) fn abandon() {
    let is_busy: bool = is_busy();
    // A signal handler or the allocator forked, and the work that it interrupted will put the old
    // state back. A new epoch sends the next edge to the general code, which calls this again.
    if let Some(resets) = this().resets.take().filter(|_| is_busy) {
        resets.begin_epoch(0);
    }
    this().is_orphaned.set(is_busy);
    this().take(State::NEW);
}
