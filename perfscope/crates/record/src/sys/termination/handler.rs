//! The handler that stands in for a signal's default action.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{
    AtomicBool, AtomicI32, AtomicU32, AtomicU64, AtomicUsize, Ordering::SeqCst,
};
use std::time::{Duration, Instant};

use once_cell::race::OnceBox;
use perfscope_os::files::Stream;
use perfscope_os::markers;
use perfscope_os::process::SavedErrno;

use super::interrupted::{self, Interrupted};
use super::{Arrival, Reporter, mailbox, relay, reminder};
use crate::sys::sampling::own_thread;
use crate::sys::signal::{self, Handler};

pub(super) const TERMINATIONS: [i32; 3] = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM];

/// How long a thread is stopped if it may hold a lock that the report needs.
pub(super) const BRIEF_STOP: Duration = Duration::from_secs(2);

/// After this long, the signal takes effect whether or not the report is finished.
const LONGEST_STOP: Duration = Duration::from_secs(60);

/// `timeout` signals its child and then the whole group. Within this time, that is one signal.
const SAME_SIGNAL: Duration = Duration::from_millis(250);

/// How long a signal is put off when it comes where no thread can be started.
const DELAY: Duration = Duration::from_micros(500);

const NO_THREAD: &str = "perfscope: there is no report: no thread could be started to write it\n";

/// With the moment from which [`elapsed_us`] counts.
static REPORTER: OnceBox<(Reporter, Instant)> = OnceBox::new();
static HAS_THREAD: AtomicBool = AtomicBool::new(false);

/// The signal that has been put off, or 0, and how many times.
static DELAYED: AtomicI32 = AtomicI32::new(0);
static DELAYS: AtomicU32 = AtomicU32::new(0);
/// When a signal was last put off, by [`elapsed_us`].
static DELAYED_AT_US: AtomicU64 = AtomicU64::new(0);

/// When the fatal signal was posted, by [`elapsed_us`], or 0.
static POSTED_AT_US: AtomicU64 = AtomicU64::new(0);

/// What each of [`TERMINATIONS`] did before: the default, or another copy of this handler.
static DISPLACED: [AtomicUsize; 3] = [const { AtomicUsize::new(libc::SIG_DFL) }; 3];

/// Whether other copies of the library can recognise this one's handler.
static IS_MARKED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_IN_HANDLER: Cell<bool> = const { Cell::new(false) };
}

/// Catches those of the signals that would otherwise end the process on the spot. A program that
/// handles or ignores one decides for itself when to exit.
pub(crate) fn catch(reporter: Reporter) {
    HAS_THREAD.store(reporter.on_demand.is_none(), SeqCst);
    if reporter.on_demand.is_some() {
        interrupted::find_c_library();
    }
    REPORTER.get_or_init(|| Box::new((reporter, Instant::now())));
    // A forked child comes here too.
    DELAYED.store(0, SeqCst);
    DELAYS.store(0, SeqCst);
    POSTED_AT_US.store(0, SeqCst);
    reminder::forget_after_fork();
    mailbox::open();
    if !IS_MARKED.load(SeqCst) {
        IS_MARKED.store(markers::add(&marker(address())), SeqCst);
    }
    for signal in TERMINATIONS {
        let present: libc::sighandler_t = signal::action(signal).sa_sigaction;
        let is_of_a_copy =
            || ![libc::SIG_IGN, address()].contains(&present) && is_of_a_copy(present);
        if present == libc::SIG_DFL || is_of_a_copy() {
            displaced(signal).store(present, SeqCst);
            signal::replace_action(signal, present, &signal::action_for(address()));
        }
    }
}

/// Lets a signal do what it would have done, now that the report is written.
pub(crate) fn pass_on(arrival: Arrival) {
    if let Arrival::Fatal(signal) = arrival {
        take_effect(signal);
        // A debugger can hold the signal back.
        reminder::cancel();
        DELAYED.store(0, SeqCst);
        POSTED_AT_US.store(0, SeqCst);
    }
    mailbox::clear(arrival);
}

/// Keeps an exit that began after a signal was caught from deciding the process's status.
pub(crate) fn end_if_caught() {
    // A signal that was put off this long ago is not coming back. The program was ignoring it when
    // the reminder came, as it does during `system`.
    let waited = Duration::from_micros(elapsed_us().saturating_sub(DELAYED_AT_US.load(SeqCst)));
    let delayed: i32 = if waited < BRIEF_STOP {
        DELAYED.load(SeqCst)
    } else {
        0
    };
    if let Some(arrival @ Arrival::Fatal(signal)) = mailbox::posted() {
        if !mailbox::wait_until_cleared(arrival, BRIEF_STOP) {
            signal::raise_with(signal, libc::SIG_DFL);
        }
    } else if delayed != 0
        && mailbox::is_open()
        && signal::action(delayed).sa_sigaction == address()
    {
        take_effect(delayed);
    }
}

extern "C" fn handler(signal: i32, info: *mut libc::siginfo_t, context: *mut c_void) {
    let _errno = SavedErrno::save();
    let installed: libc::sigaction = signal::action(signal);
    // A handler installed later may chain to this one. The signal is then the program's.
    if installed.sa_sigaction != address() {
        return relay::announce();
    }
    if !mailbox::is_open() {
        return take_effect(signal);
    }
    let interrupted: Interrupted = if installed.sa_flags & libc::SA_SIGINFO != 0 {
        // SAFETY: with that flag, the kernel passes both structures.
        unsafe { Interrupted::of(&*info, &*context.cast()) }
    } else {
        // A program that puts this handler back with `signal` drops the flags.
        signal::replace_action(signal, address(), &signal::action_for(address()));
        match is_first_process() {
            true => Interrupted::Doubtfully,
            // The program's next step is often to raise the signal, and that call must not return.
            false => Interrupted::Noticeably,
        }
    };
    if !HAS_THREAD.load(SeqCst) && delay(signal, interrupted) {
        return;
    }
    if is_first_process() {
        // The process goes on, so nothing may be risked for the report.
        if HAS_THREAD.load(SeqCst) || interrupted.may_start_a_thread() {
            signal::with_signals_blocked(start_thread);
            mailbox::post(Arrival::Dropped);
        }
        // SAFETY: it is the default or a copy of this handler, and the arguments are the kernel's.
        return unsafe { signal::call(displaced(signal).load(SeqCst), signal, info, context) };
    }
    let is_nested: bool = IS_IN_HANDLER.replace(true);
    // A repeat may reach the reporting thread itself, before that has blocked it.
    if (post_fatal(signal) || interrupted == Interrupted::Noticeably) && !is_nested {
        stop_this_thread(interrupted);
    }
    IS_IN_HANDLER.set(is_nested);
}

/// Whether the signal has been put off, in the hope that it then finds the thread in a better place.
/// To the program that is the same as a signal that was sent a little later.
fn delay(signal: i32, interrupted: Interrupted) -> bool {
    let most_delays: u32 = match interrupted {
        _ if interrupted.may_start_a_thread() => 20 * u32::from(is_needed()),
        _ if is_first_process() => 10_000,
        // A thread that is still in the C library after so many tries is in a long `memcpy`, or the
        // program is static. Starting a thread is then most likely harmless.
        Interrupted::Doubtfully => 200,
        _ => 2000,
    };
    DELAYED.store(if is_first_process() { 0 } else { signal }, SeqCst);
    DELAYED_AT_US.store(elapsed_us(), SeqCst);
    let is_delayed: bool =
        DELAYS.fetch_add(1, SeqCst) < most_delays && reminder::set(signal, DELAY);
    if !is_delayed {
        DELAYS.store(0, SeqCst);
        reminder::cancel();
    }
    is_delayed
}

/// False if it only repeats a signal that has been posted.
fn post_fatal(signal: i32) -> bool {
    let now_us: u64 = elapsed_us();
    if let Err(first_us) = POSTED_AT_US.compare_exchange(0, now_us, SeqCst, SeqCst) {
        // A second signal is the way out of a report that is stuck, for the user and the reminders.
        if Duration::from_micros(now_us.saturating_sub(first_us)) > SAME_SIGNAL {
            signal::raise_with(signal, libc::SIG_DFL);
        }
        return false;
    }
    mailbox::post(Arrival::Fatal(signal));
    reminder::set(signal, BRIEF_STOP);
    match start_thread() {
        true => _ = reminder::set(signal, LONGEST_STOP),
        false => pass_on(Arrival::Fatal(signal)),
    }
    true
}

/// The interrupted code may hold a lock, such as the allocator's, and so cannot always be stopped for
/// good. To let it go on is to deliver the signal a little later.
fn stop_this_thread(interrupted: Interrupted) {
    let Some(arrival @ Arrival::Fatal(signal)) = mailbox::posted() else {
        return;
    };
    if is_needed() || mailbox::wait_until_cleared(arrival, BRIEF_STOP) {
        return;
    }
    if interrupted == Interrupted::Noticeably
        && mailbox::could_allocate()
        && !mailbox::wait_until_cleared(arrival, LONGEST_STOP)
    {
        signal::raise_with(signal, libc::SIG_DFL);
    }
}

/// Whether there is a reporting thread now.
fn start_thread() -> bool {
    let work: Option<fn()> = REPORTER.get().and_then(|(reporter, _)| reporter.on_demand);
    if !HAS_THREAD.swap(true, SeqCst) && !work.is_some_and(own_thread::start_reporter_from_handler)
    {
        HAS_THREAD.store(false, SeqCst);
        let _ = Stream::Err.write(NO_THREAD.as_bytes());
        return false;
    }
    true
}

fn take_effect(signal: i32) {
    signal::raise_with(signal, displaced(signal).swap(libc::SIG_DFL, SeqCst));
}

fn is_first_process() -> bool {
    std::process::id() == 1
}

pub(super) fn is_needed() -> bool {
    (REPORTER.get()).is_some_and(|(reporter, _)| (reporter.needs_this_thread)())
}

/// Never 0.
pub(super) fn elapsed_us() -> u64 {
    1 + (REPORTER.get()).map_or(0, |(_, since)| since.elapsed().as_micros() as u64)
}

fn displaced(signal: i32) -> &'static AtomicUsize {
    &DISPLACED[TERMINATIONS
        .iter()
        .position(|&it| it == signal)
        .unwrap_or(0)]
}

fn address() -> libc::sighandler_t {
    handler as Handler as libc::sighandler_t
}

fn marker(handler: libc::sighandler_t) -> String {
    format!("handler-{handler:x}")
}

/// Whether it is this handler in any copy of the library.
pub(super) fn is_of_a_copy(handler: libc::sighandler_t) -> bool {
    handler == address() || markers::count(&marker(handler)) > 0
}

/// Whether [`is_of_a_copy`] can be relied on, which takes `memfd_create` and procfs.
pub(super) fn can_recognise_copies() -> bool {
    markers::count(&marker(address())) > 0
}
