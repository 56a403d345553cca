//! Counts from the Callgrind that `perfscope run --simulate` runs the program under.
//!
//! Callgrind has no request that returns counts. But the monitor command `status internal` writes
//! every thread's to Valgrind's log, from which the program reads them back. That is slow, and is
//! done only for a whole process's counts, and once to find where a thread can read its own.
//!
//! Collection is paused while the library works, so its instructions are in no count.

mod live;
mod log;
mod request;
mod status;

use std::cell::Cell;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use live::LiveCounts;
pub(crate) use live::ThreadCounts;
use log::Log;
use once_cell::race::OnceBox;
pub(crate) use status::Costs;
pub use status::{COLUMNS, StatusLayout, column};

use super::{allocations, workload};

/// Names the directory of Valgrind's logs. The command and the program may be of different
/// versions, so this and the logs' names must stay.
pub const VARIABLE: &str = "PERFSCOPE_CALLGRIND_LOGS";

/// Each log is named after its process's id, and then this.
pub const LOG_ENDING: &str = ".log";

/// Begins a warning by which the command knows that counts are missing, so this must stay too.
pub const LOG_NOT_OPENED: &str = "simulated counts are missing: cannot open Valgrind's log: ";

/// Set once start-up has found the process to be under the simulator.
static LOG: OnceBox<Log> = OnceBox::new();

static LAYOUT: OnceBox<StatusLayout> = OnceBox::new();

static LIVE: OnceBox<LiveCounts> = OnceBox::new();

/// On arm64 Callgrind takes each turn of a loop for a call, and an answer lists all open calls. So
/// asking in a long loop would take quadratic time.
const LONGEST_ANSWER: usize = match cfg!(target_arch = "aarch64") {
    true => 1 << 20,
    false => usize::MAX,
};

static IS_LOG_TOO_LONG: AtomicBool = AtomicBool::new(false);

const TOO_LONG: &str = "on arm64 it grows with each turn of the loops around a process scope, and \
    has passed 1 MiB; use a region of one thread there";

struct Collection {
    is_paused: Cell<bool>,
    /// The log is being read, which a signal handler must not wait for.
    is_asking: Cell<bool>,
    /// Since the thread's recorder last read its counts.
    pauses: Cell<u64>,
}

thread_local! {
    static COLLECTION: Collection = const {
        Collection {
            is_paused: Cell::new(false),
            is_asking: Cell::new(false),
            pauses: Cell::new(0),
        }
    };
}

/// Whether the process runs under the simulator. From then on it can be paused and read.
pub(crate) fn attach() -> bool {
    if LOG.get().is_none() && request::is_under_valgrind() {
        while_paused(|| {
            let directory = std::env::var_os(VARIABLE)?;
            Some(LOG.get_or_init(|| Box::new(Log::find(Path::new(&directory)))))
        });
    }
    LOG.get().is_some()
}

/// The warning, if a reading has failed because the log could not be opened.
pub(crate) fn failure_to_open() -> Option<String> {
    match IS_LOG_TOO_LONG.load(Relaxed) {
        true => Some(format!("{LOG_NOT_OPENED}{TOO_LONG}")),
        false => Some(format!("{LOG_NOT_OPENED}{}", LOG.get()?.open_error()?)),
    }
}

/// While this lives, Callgrind counts nothing on the calling thread.
pub struct Pause(PhantomData<*const ()>);

impl Pause {
    /// `None` if there is no simulator, or it is paused already.
    #[inline(always)]
    pub fn begin() -> Option<Pause> {
        LOG.get().and_then(|_| Pause::begin_under_simulator())
    }

    #[cold]
    #[inline(never)]
    fn begin_under_simulator() -> Option<Pause> {
        pause().then(|| Pause(PhantomData))
    }
}

impl Drop for Pause {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        resume();
    }
}

/// Does what a [`Pause`] does, but inline, since a call takes Callgrind as long as some fifty
/// instructions. Only for a process that is known to be under Valgrind, and `work` must not unwind.
#[inline(always)]
pub(crate) fn while_paused<T>(work: impl FnOnce() -> T) -> T {
    let was_collecting: bool = pause();
    let result: T = work();
    if was_collecting {
        resume();
    }
    result
}

/// Lifts any pause for `work`, which is to find what the library's own instructions come to.
pub fn while_counting<T>(work: impl FnOnce() -> T) -> T {
    let is_paused: bool = COLLECTION.with(|it| it.is_paused.get());
    if is_paused {
        resume();
    }
    let result: T = work();
    if is_paused {
        pause();
    }
    result
}

/// False if it was paused already.
#[inline(always)]
fn pause() -> bool {
    if COLLECTION.with(|it| it.is_paused.replace(true)) {
        return false;
    }
    request::toggle_collection();
    COLLECTION.with(|it| it.pauses.update(|pauses| pauses + 1));
    true
}

#[inline(always)]
fn resume() {
    COLLECTION.with(|it| it.is_paused.set(false));
    request::toggle_collection();
}

/// The pauses that have begun since [`forget_pauses`]. Each has a few counted instructions around it.
#[inline(always)]
pub(crate) fn pauses() -> u64 {
    COLLECTION.with(|it| it.pauses.get())
}

#[inline(always)]
pub(crate) fn forget_pauses() {
    COLLECTION.with(|it| it.pauses.set(0));
}

/// Where the calling thread can read its counts, once [`check`] has found that.
pub(crate) fn of_this_thread() -> Option<ThreadCounts> {
    LIVE.get().map(LiveCounts::of_this_thread)
}

/// The counts of all threads together. `None` if the log cannot be read, or is not as expected.
pub fn of_process() -> Option<Costs> {
    let _pause: Option<Pause> = Pause::begin();
    (!IS_LOG_TOO_LONG.load(Relaxed)).then_some(())?;
    ask(|layout, answer| {
        IS_LOG_TOO_LONG.fetch_or(answer.get(LONGEST_ANSWER).is_some(), Relaxed);
        layout.process(answer)
    })
}

/// Call while paused.
fn ask(read: fn(&StatusLayout, &[u8]) -> Option<Costs>) -> Option<Costs> {
    if COLLECTION.with(|it| it.is_asking.replace(true)) {
        return None;
    }
    let costs: Option<Costs> = allocations::uncounted(|| {
        let answer: Vec<u8> = LOG.get()?.status().ok()?;
        let layout = LAYOUT.get_or_try_init(|| StatusLayout::of(&answer).map(Box::new).ok_or(()));
        read(layout.ok()?, &answer)
    });
    COLLECTION.with(|it| it.is_asking.set(false));
    costs
}

/// What is counted, if two loops of known length read as they should. Neither the log's layout nor
/// Callgrind's memory is documented, so they are not trusted without this.
pub fn check() -> Option<&'static StatusLayout> {
    const LENGTH: u64 = 2_000;
    #[inline(never)]
    fn count_loop(counts: &ThreadCounts, length: u64) -> [u64; 2] {
        let before: Costs = counts.read();
        while_counting(|| workload::run_instructions(length));
        let after: Costs = counts.read();
        [column::INSTRUCTIONS, column::CONDITIONAL].map(|at| after[at].wrapping_sub(before[at]))
    }
    LOG.get()?;
    let _pause: Option<Pause> = Pause::begin();
    let find = || {
        let shown: Costs = ask(StatusLayout::thread).filter(|it| it[column::INSTRUCTIONS] > 0)?;
        let live: LiveCounts = LiveCounts::find(LAYOUT.get()?, &shown)?;
        let [short, long] = [LENGTH, 2 * LENGTH].map(|it| count_loop(&live.of_this_thread(), it));
        let growth: [u64; 2] = [0, 1].map(|at| long[at].wrapping_sub(short[at]));
        (growth == [LENGTH, LENGTH / 2]).then(|| Box::new(live))
    };
    LIVE.get_or_try_init(|| find().ok_or(())).ok()?;
    LAYOUT.get()
}
