//! Access to the calling thread's recorder, safe against being re-entered.
//!
//! A counted function can run in the middle of the library's own work: from the global allocator,
//! or from a signal handler. The thread is marked busy meanwhile, and such calls go unrecorded.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{Ordering, compiler_fence};

use super::recorder::Recorder;
use crate::sys::process::SavedErrno;

/// From 1 to 6, the thread is recording with the hot path for a lone group of that many registers.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct State(u8);

impl State {
    /// Zero, which Arm can store with one instruction.
    const BUSY: State = State(0);
    /// Recording, with the hot path for software events alone.
    const SOFTWARE: State = State(7);
    /// Recording, with no hot path.
    const GENERAL: State = State(8);
    const NEW: State = State(9);
    /// The thread is ending, or could not start.
    const CLOSED: State = State(10);

    #[inline(always)]
    fn is_recording(self) -> bool {
        State::BUSY < self && self <= State::GENERAL
    }
}

struct ThisThread {
    state: Cell<State>,
    /// From `Box::into_raw`, whenever the thread is recording.
    recorder: Cell<*mut Recorder>,
}

thread_local! {
    // With no destructor, this is still there in other destructors and in the exit hook.
    static THIS: ThisThread = const {
        ThisThread { state: Cell::new(State::NEW), recorder: Cell::new(ptr::null_mut()) }
    };
}

/// A thread that has just been seen to have the hot path for `N` registers, where 0 stands for
/// software events alone. Use it at once.
pub(crate) struct Hot<const N: usize>(&'static ThisThread);

impl<const N: usize> Hot<N> {
    const STATE: State = if N == 0 {
        State::SOFTWARE
    } else {
        State(N as u8)
    };

    #[inline(always)]
    pub(crate) fn get() -> Option<Hot<N>> {
        (this().state.get() == Self::STATE).then(|| Hot(this()))
    }

    #[inline(always)]
    pub(crate) fn lend<T>(self, work: impl FnOnce(&mut Recorder) -> T) -> T {
        self.0.lend(Self::STATE, work)
    }
}

impl ThisThread {
    /// `state` must be the current state, and one that records.
    #[inline(always)]
    fn lend<T>(&self, state: State, work: impl FnOnce(&mut Recorder) -> T) -> T {
        // SAFETY: in this state the pointer is valid, and no other reference exists. None is made
        // until this one ends, because the state is `BUSY` until then, or for good after a panic.
        self.while_busy(state, || work(unsafe { &mut *self.recorder.get() }))
    }

    #[inline(always)]
    fn while_busy<T>(&self, state_after: State, work: impl FnOnce() -> T) -> T {
        self.state.set(State::BUSY);
        // A signal handler must find the state set.
        compiler_fence(Ordering::SeqCst);
        let result: T = work();
        compiler_fence(Ordering::SeqCst);
        self.state.set(state_after);
        result
    }

    fn take(&self, state_after: State) -> Option<*mut Recorder> {
        let state: State = self.state.get();
        if state != State::BUSY {
            self.state.set(state_after);
        }
        // The pointer stays, for an edge that saw the old state just before a signal handler forked.
        state.is_recording().then(|| self.recorder.get())
    }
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
pub(crate) fn with<T>(work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    let state: State = this().state.get();
    state.is_recording().then(|| this().lend(state, work))
}

/// Whether the thread has yet to be given a recorder.
#[inline(always)]
pub(crate) fn is_new() -> bool {
    this().state.get() == State::NEW
}

/// Whether the caller has interrupted the library, as a signal handler or the allocator may.
pub(crate) fn is_busy() -> bool {
    this().state.get() == State::BUSY
}

/// Gives a new thread the recorder that `make` returns. With none, it never records.
pub(crate) fn install(make: impl FnOnce() -> Option<Box<Recorder>>) {
    if is_new()
        && let Some(recorder) = this().while_busy(State::CLOSED, make)
    {
        let state: State = match recorder.meter().lone_group_size() {
            _ if recorder.meter().is_quick() => State::SOFTWARE,
            Some(size @ 1..=6) => State(size as u8),
            _ => State::GENERAL,
        };
        this().recorder.set(Box::into_raw(recorder));
        compiler_fence(Ordering::SeqCst);
        this().state.set(state);
    }
}

/// Runs the library's own `work`, and charges it to no region.
///
/// Every caller shares the code that runs while the region still pays, so start-up can page it in.
#[inline(always)]
pub(crate) fn unbilled<T>(work: impl FnOnce() -> T) -> T {
    let errno: SavedErrno = stop_billing();
    let result: T = this().while_busy(this().state.get(), work);
    resume_billing(errno);
    result
}

#[inline(never)]
fn stop_billing() -> SavedErrno {
    let errno = SavedErrno::save();
    with(Recorder::settle);
    errno
}

#[inline(never)]
fn resume_billing(_restored: SavedErrno) {
    with(Recorder::resume);
}

/// Called as the thread ends.
pub(crate) fn retire() {
    if let Some(recorder) = this().take(State::CLOSED) {
        // SAFETY: the pointer came from `Box::into_raw`, and `take` has given up the only copy.
        unsafe { Box::from_raw(recorder) }.retire();
    }
}

/// Called in a forked child, where the recorder's pages are not mapped and its figures are the
/// parent's. Nothing may be freed this early, so it is left where it is.
pub(crate) fn abandon() {
    this().take(State::NEW);
}
