//! A thread's own counts, from the Callgrind that `perfscope run --simulate` runs it under.
//!
//! Callgrind has no request that returns counts. But the monitor command `status internal` writes
//! every thread's to Valgrind's log, from which the program reads them back. That takes tens of
//! microseconds and many instructions, so collection is paused meanwhile.

mod log;
mod request;
mod status;

use std::cell::Cell;
use std::marker::PhantomData;
use std::path::Path;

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

#[derive(Clone, Copy)]
enum CollectionState {
    On,
    /// With what has been read in this pause, which cannot have changed since.
    Paused(Option<Costs>),
    /// A reading is under way, which a signal handler must not wait for.
    Reading,
}

thread_local! {
    static COLLECTION: Cell<CollectionState> = const { Cell::new(CollectionState::On) };
}

/// Whether the process runs under the simulator. From then on it can be paused and read.
pub(crate) fn attach() -> bool {
    let directory = std::env::var_os(VARIABLE).filter(|_| request::is_under_valgrind());
    (directory.map(|path| LOG.get_or_init(|| Box::new(Log::find(Path::new(&path)))))).is_some()
}

/// The warning, if a reading has failed because the log could not be opened.
pub(crate) fn failure_to_open() -> Option<String> {
    Some(format!("{LOG_NOT_OPENED}{}", LOG.get()?.open_error()?))
}

/// While this lives, Callgrind counts nothing on the calling thread.
pub(crate) struct Pause(PhantomData<*const ()>);

impl Pause {
    /// `None` if there is no simulator, or it is paused already.
    #[inline(always)]
    pub fn begin() -> Option<Pause> {
        LOG.get().and_then(|_| Pause::begin_under_simulator())
    }

    #[cold]
    #[inline(never)]
    fn begin_under_simulator() -> Option<Pause> {
        matches!(COLLECTION.get(), CollectionState::On).then(|| {
            request::toggle_collection();
            COLLECTION.set(CollectionState::Paused(None));
            Pause(PhantomData)
        })
    }
}

impl Drop for Pause {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        COLLECTION.set(CollectionState::On);
        request::toggle_collection();
    }
}

/// Whether the thread has been read in this pause, and so has run no counted instruction since.
pub(crate) fn is_up_to_date() -> bool {
    matches!(COLLECTION.get(), CollectionState::Paused(Some(_)))
}

/// The calling thread's counts so far. `None` if the log cannot be read, or is not as expected.
pub fn of_this_thread() -> Option<Costs> {
    let _pause: Option<Pause> = Pause::begin();
    if let CollectionState::Paused(None) = COLLECTION.get() {
        COLLECTION.set(CollectionState::Paused(ask(StatusLayout::thread)));
    }
    match COLLECTION.get() {
        CollectionState::Paused(costs) => costs,
        CollectionState::On | CollectionState::Reading => None,
    }
}

/// The same for all threads together.
pub fn of_process() -> Option<Costs> {
    let _pause: Option<Pause> = Pause::begin();
    ask(StatusLayout::process)
}

fn ask(read: fn(&StatusLayout, &[u8]) -> Option<Costs>) -> Option<Costs> {
    let paused @ CollectionState::Paused(_) = COLLECTION.replace(CollectionState::Reading) else {
        return None;
    };
    let costs: Option<Costs> = allocations::uncounted(|| {
        let answer: Vec<u8> = LOG.get()?.status().ok()?;
        let layout = LAYOUT.get_or_try_init(|| StatusLayout::of(&answer).map(Box::new).ok_or(()));
        read(layout.ok()?, &answer)
    });
    COLLECTION.set(paused);
    costs
}

/// What is counted, if two loops of known length read as they should. The log's layout is not
/// documented, so it is not trusted without this.
pub fn check() -> Option<&'static StatusLayout> {
    const LENGTH: u64 = 20_000;
    #[inline(never)]
    fn count_loop(length: u64) -> Option<[u64; 2]> {
        let before: Option<Costs> = of_this_thread();
        workload::run_instructions(length);
        let (after, before): (Costs, Costs) = (of_this_thread()?, before?);
        Some(
            [column::INSTRUCTIONS, column::CONDITIONAL]
                .map(|at| after[at].wrapping_sub(before[at])),
        )
    }
    let (short, long) = (count_loop(LENGTH)?, count_loop(2 * LENGTH)?);
    let growth: [u64; 2] = [0, 1].map(|at| long[at].wrapping_sub(short[at]));
    LAYOUT.get().filter(|_| growth == [LENGTH, LENGTH / 2])
}
