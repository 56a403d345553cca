//! Access to the calling thread's recorder, safe against being re-entered.
//!
//! A counted function can run in the middle of the library's own work: from the global allocator,
//! or from a signal handler. The thread is marked busy meanwhile, and such calls go unrecorded.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{Ordering, compiler_fence};

use perfscope_os::process::SavedErrno;

use super::frameless::Cursor;
use super::hot::WayCode;
use super::owned::OwnedRecorder;
use super::recorder::Recorder;
use super::reset::Resets;
use super::site::Site;
use super::stack::Token;
use super::unfinished::ThreadLocals;
use crate::sys::allocations;
use crate::sys::callgrind::Pause;

/// Added to any state by the allocator and `count!`, so that no hot path has to look at their totals.
pub(crate) const NEW_TOTALS: u8 = 0x20;
/// Added to any state while no region may begin.
const MUTED: u8 = 0x40;

/// While the thread is recording, its [`WayCode`].
#[derive(Clone, Copy, PartialEq)]
struct State(u8);

impl State {
    /// Zero, which Arm can store with one instruction.
    const BUSY: State = State(0);
    const NEW: State = State(WayCode::GENERAL + 1);
    /// The thread is ending, or could not start.
    const CLOSED: State = State(WayCode::GENERAL + 2);

    #[inline(always)]
    fn has(self, flag: u8) -> bool {
        self.0 & flag != 0
    }

    #[inline(always)]
    fn with(self, flag: u8) -> State {
        State(self.0 | flag)
    }

    #[inline(always)]
    fn without(self, flag: u8) -> State {
        State(self.0 & !flag)
    }

    #[inline(always)]
    fn plain(self) -> State {
        self.without(NEW_TOTALS | MUTED)
    }

    #[inline(always)]
    fn is_recording(self) -> bool {
        (1..=WayCode::GENERAL).contains(&self.plain().without(WayCode::KEEPS).0)
    }

    /// The same flags, with another way.
    #[inline(always)]
    fn with_way(self, WayCode(code): WayCode) -> State {
        State(self.0 & (NEW_TOTALS | MUTED) | code)
    }
}

struct ThisThread {
    state: Cell<State>,
    /// From `Box::into_raw`, whenever the thread is recording.
    recorder: Cell<*mut OwnedRecorder>,
    /// A copy of the recorder's pointer, for a fork that comes while the recorder is lent out.
    resets: Cell<Option<&'static Resets>>,
    /// The thread forked while it was busy, so the recorder is its parent's.
    is_orphaned: Cell<bool>,
    cursor: Cursor,
}

thread_local! {
    // With no destructor, this is still there in other destructors and in the exit hook.
    static THIS: ThisThread = const {
        ThisThread {
            state: Cell::new(State::NEW),
            recorder: Cell::new(ptr::null_mut()),
            resets: Cell::new(None),
            is_orphaned: Cell::new(false),
            cursor: Cursor::new(),
        }
    };
}

/// The sole right to the recorder of a thread whose state is `CODE`. The thread is busy until
/// [`Claim::lend`] returns, so there is never a second.
#[must_use]
pub(crate) struct Claim<const CODE: u8>(&'static ThisThread);

impl<const CODE: u8> Claim<CODE> {
    #[inline(always)]
    pub(crate) fn new() -> Option<Claim<CODE>> {
        const {
            let way: u8 = CODE & !WayCode::KEEPS;
            assert!(
                0 < way && way < WayCode::GENERAL,
                "only a thread that records has a recorder"
            );
        }
        if state() != CODE {
            return None;
        }
        this().become_busy();
        // SAFETY: the thread was recording, and has just been made busy.
        let way: WayCode = unsafe { (*this().recorder.get()).lend(|recorder| recorder.way) };
        // A signal handler may have changed the way just now, or in the middle of a frameless edge.
        if way.0 != CODE || (CODE != WayCode::CLOCKLESS && this().cursor.is_ahead()) {
            this().leave_busy(State(way.0));
            return None;
        }
        Some(Claim(this()))
    }

    /// `work` must leave the recorder's way as it is. After `None` the thread stays hidden from
    /// snapshots, since the general way may end the interval at an instant that is already past.
    #[inline(always)]
    pub(crate) fn lend<T>(self, work: impl FnOnce(&mut Recorder) -> Option<T>) -> Option<T> {
        let cursor: &Cursor = &self.0.cursor;
        let is_clockless: bool = CODE == WayCode::CLOCKLESS;
        let reads_clock: bool = CODE & !WayCode::KEEPS != WayCode::CLOCKLESS;
        // SAFETY: `new` found the thread recording, and made it busy.
        unsafe {
            self.0.lend(
                #[inline(always)]
                |owned| {
                    if is_clockless && cursor.is_ahead() {
                        owned.lend(|recorder| cursor.catch_up(recorder));
                    }
                    if reads_clock {
                        cursor.whereabouts.hide_briefly();
                    }
                    let result: Option<T> = owned.lend(work);
                    if result.is_some() {
                        owned.lend(|recorder| {
                            cursor.move_with(recorder);
                            if reads_clock {
                                cursor.whereabouts.show(recorder.shared_time());
                            }
                        });
                    }
                    (result, State(CODE))
                },
            )
        }
    }
}

/// The cursor, if the thread is on the plain clockless way, where calls need no frames.
#[inline(always)]
fn free_cursor() -> Option<&'static Cursor> {
    (state() == WayCode::CLOCKLESS).then_some(&this().cursor)
}

#[inline(always)]
pub(crate) fn enter_frameless(site: &Site) -> Option<Token> {
    // SAFETY: a thread comes into that state only after `with_owned` has had the cursor follow.
    unsafe { free_cursor()?.enter(site) }
}

#[inline(always)]
pub(crate) fn exit_frameless(token: Token) -> Option<()> {
    // SAFETY: as above.
    unsafe { free_cursor()?.exit(token) }
}

#[inline(always)]
pub(crate) fn add_items_frameless(token: Token, items: u64) -> Option<()> {
    // SAFETY: as above.
    unsafe { free_cursor()?.add_items(token, items) }
}

/// The thread's [`WayCode`], if it is recording and nothing else has to be done first.
#[inline(always)]
pub(crate) fn state() -> u8 {
    this().state.get().0
}

impl ThisThread {
    /// Lends the recorder, and then leaves the thread in the state that `work` gives.
    ///
    /// # Safety
    /// The caller must have made the thread busy when it was recording, and lent nothing since.
    #[inline(always)]
    unsafe fn lend<T>(&self, work: impl FnOnce(&mut OwnedRecorder) -> (T, State)) -> T {
        // SAFETY: while the thread records the pointer is valid. No other reference is made until
        // this one ends, because the state is `BUSY` until then, or for good after a panic.
        let (result, state_after): (T, State) = work(unsafe { &mut *self.recorder.get() });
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
        self.cursor.whereabouts.hide();
        self.cursor.forget();
        let state: State = self.state.get();
        if state.plain() != State::BUSY {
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
pub fn with<T>(work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    // So the simulator sees the same few instructions, whatever there is to do.
    let _pause: Option<Pause> = Pause::begin();
    with_owned(|owned| {
        owned.lend(|recorder| {
            let result: T = work(recorder);
            recorder.follow_with_sampler();
            result
        })
    })
}

#[inline(always)]
pub fn with_owned<T>(work: impl FnOnce(&mut OwnedRecorder) -> T) -> Option<T> {
    let state: State = this().checked_state();
    state.is_recording().then(|| {
        this().become_busy();
        let work = |owned: &mut OwnedRecorder| {
            this().cursor.whereabouts.hide();
            owned.lend(|recorder| this().cursor.catch_up(recorder));
            let result: T = allocations::uncounted(|| work(owned));
            owned.lend(|recorder| this().cursor.follow(recorder));
            (result, state.with_way(owned.lend(|recorder| recorder.way)))
        };
        // SAFETY: the thread was recording, and has just been made busy.
        unsafe { this().lend(work) }
    })
}

/// [`with`] for a lookup, which allocates nothing and crosses no edge.
#[inline(always)]
pub fn peek<T>(work: impl FnOnce(&Recorder) -> T) -> Option<T> {
    let state: State = this().state.get();
    state.is_recording().then(|| {
        this().become_busy();
        // SAFETY: the thread was recording, and has just been made busy.
        unsafe { this().lend(|owned| owned.lend(|it| (work(it), state.with_way(it.way)))) }
    })
}

/// For the thread's record, which closes them when the thread retires.
pub(super) fn locals() -> ThreadLocals {
    // SAFETY: a thread gets a recorder only once its end is sure to call `retire`.
    unsafe { ThreadLocals::of_this_thread(&this().cursor.whereabouts) }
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

/// Has the next edge charge the thread's totals.
#[inline(always)]
pub(crate) fn note_new_totals() {
    this().state.update(|state| state.with(NEW_TOTALS));
}

/// Charges what has been allocated or counted since the last edge. True if a hot path is worth another try.
#[inline(always)]
pub(crate) fn charge_totals() -> bool {
    let state: State = this().state.get();
    let after: State = state.without(NEW_TOTALS);
    if state == after {
        return false;
    }
    let mut is_done: bool = false;
    if after.is_recording() && after.plain().0 != WayCode::GENERAL {
        this().become_busy();
        // SAFETY: the thread was recording, and has just been made busy.
        is_done = unsafe {
            this().lend(
                #[inline(always)]
                |owned| {
                    owned.lend(
                        #[inline(always)]
                        |it| {
                            let node = this().cursor.innermost_node(it);
                            (it.try_charge_totals(node), after.with_way(it.way))
                        },
                    )
                },
            )
        };
    }
    if !is_done {
        charge_totals_generally();
    }
    true
}

#[inline(never)]
fn charge_totals_generally() {
    this().state.update(|state| state.without(NEW_TOTALS));
    with(|recorder| {
        if !recorder.try_charge_totals(recorder.current) {
            recorder.pause();
        }
    });
}

/// While this lives, no region begins on the thread. Those that are open can still end.
pub struct Muted {
    was_muted: bool,
}

impl Muted {
    pub fn begin() -> Muted {
        let was_muted: bool = is_muted();
        this().state.update(|state| state.with(MUTED));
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
        let state = State(recorder.lend(|recorder| recorder.way).0);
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
    let _pause: Option<Pause> = Pause::begin();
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
    this().cursor.whereabouts.hide();
    errno
}

#[inline(never)]
fn resume_charging(_restored: SavedErrno) {
    with(|recorder| recorder.resume());
}

/// Called as the thread ends.
pub fn retire() {
    let _pause: Option<Pause> = Pause::begin();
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
