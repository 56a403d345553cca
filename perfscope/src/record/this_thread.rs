//! Access to the calling thread's recorder, safe against being re-entered.
//!
//! A counted function can run in the middle of the library's own work: from the global allocator,
//! or from a signal handler. The thread is marked busy meanwhile, and such calls go unrecorded.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{Ordering, compiler_fence};

use super::recorder::Recorder;
use crate::sys::process::SavedErrno;

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Recording, with the hot path for software events alone.
    Software,
    /// Recording, with the hot path for a lone group of registers.
    Registers,
    /// Recording, with no hot path.
    General,
    New,
    Busy,
    /// The thread is ending, or could not start.
    Closed,
}

impl State {
    #[inline(always)]
    fn is_recording(self) -> bool {
        matches!(self, State::Software | State::Registers | State::General)
    }
}

struct ThisThread {
    state: Cell<State>,
    /// How many registers there are, in that state.
    group_size: Cell<u8>,
    /// From `Box::into_raw`, whenever the thread is recording.
    recorder: Cell<*mut Recorder>,
}

thread_local! {
    // With no destructor, this is still there in other destructors and in the exit hook.
    static THIS: ThisThread = const {
        ThisThread { state: Cell::new(State::New), group_size: Cell::new(0), recorder: Cell::new(ptr::null_mut()) }
    };
}

/// A thread that has just been seen to be recording. Use it at once.
pub(crate) struct Ready {
    this: &'static ThisThread,
    state: State,
}

impl Ready {
    #[inline(always)]
    fn when(is_wanted: impl FnOnce(State) -> bool) -> Option<Ready> {
        let (this, state): (&ThisThread, State) = (this(), this().state.get());
        is_wanted(state).then_some(Ready { this, state })
    }

    #[inline(always)]
    pub(crate) fn group_size(&self) -> u8 {
        self.this.group_size.get()
    }

    #[inline(always)]
    pub(crate) fn lend<T>(self, work: impl FnOnce(&mut Recorder) -> T) -> T {
        // SAFETY: while the thread is recording the pointer is valid, and no other reference exists.
        // None is made until this one ends, because the state is `Busy` until then, or for good
        // after a panic.
        self.this.while_busy(self.state, || {
            work(unsafe { &mut *self.this.recorder.get() })
        })
    }
}

impl ThisThread {
    #[inline(always)]
    fn while_busy<T>(&self, state_after: State, work: impl FnOnce() -> T) -> T {
        self.state.set(State::Busy);
        // A signal handler must find the state set.
        compiler_fence(Ordering::SeqCst);
        let result: T = work();
        compiler_fence(Ordering::SeqCst);
        self.state.set(state_after);
        result
    }

    fn take(&self, state_after: State) -> Option<*mut Recorder> {
        let state: State = self.state.get();
        if state != State::Busy {
            self.state.set(state_after);
        }
        state
            .is_recording()
            .then(|| self.recorder.replace(ptr::null_mut()))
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
    Some(Ready::when(State::is_recording)?.lend(work))
}

#[inline(always)]
pub(crate) fn ready_for_software() -> Option<Ready> {
    Ready::when(|state| state == State::Software)
}

#[inline(always)]
pub(crate) fn ready_for_registers() -> Option<Ready> {
    Ready::when(|state| state == State::Registers)
}

/// Whether the thread has yet to be given a recorder.
#[inline(always)]
pub(crate) fn is_new() -> bool {
    this().state.get() == State::New
}

/// Gives a new thread the recorder that `make` returns. With none, it never records.
pub(crate) fn install(make: impl FnOnce() -> Option<Box<Recorder>>) {
    if is_new()
        && let Some(recorder) = this().while_busy(State::Closed, make)
    {
        let group_size: Option<usize> = recorder.meter().lone_group_size();
        let state: State = match group_size {
            _ if recorder.meter().is_quick() => State::Software,
            Some(_) => State::Registers,
            None => State::General,
        };
        this().group_size.set(group_size.unwrap_or(0) as u8);
        this().recorder.set(Box::into_raw(recorder));
        compiler_fence(Ordering::SeqCst);
        this().state.set(state);
    }
}

/// Runs the library's own `work`, and charges it to no region.
pub(crate) fn unbilled<T>(work: impl FnOnce() -> T) -> T {
    let _errno = SavedErrno::save();
    with(Recorder::settle);
    let result: T = this().while_busy(this().state.get(), work);
    with(Recorder::resume);
    result
}

/// Called as the thread ends.
pub(crate) fn retire() {
    if let Some(recorder) = this().take(State::Closed) {
        // SAFETY: the pointer came from `Box::into_raw`, and `take` has given up the only copy.
        unsafe { Box::from_raw(recorder) }.retire();
    }
}

/// Called in a forked child, where the recorder's pages are not mapped and its figures are the
/// parent's. Nothing may be freed this early, so it is left where it is.
pub(crate) fn abandon() {
    this().take(State::New);
}
