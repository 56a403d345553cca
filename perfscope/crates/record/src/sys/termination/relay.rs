//! Learns of the signals that the program handles itself, by standing in front of its handlers.
//!
//! The program may in turn keep a relay's address, and call it from a later handler or put it back.
//! So each relay stands for one handler for ever, and there are several.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};

use perfscope_os::process::SavedErrno;

use super::handler::{self, BRIEF_STOP, TERMINATIONS};
use super::{Arrival, mailbox};
use crate::sys::signal::{self, Handler};

const RELAYS: [Handler; 8] = [
    relay::<0>, relay::<1>, relay::<2>, relay::<3>, relay::<4>, relay::<5>, relay::<6>, relay::<7>,
];

/// The handler behind each relay, or the default while it is unused.
static TARGETS: [AtomicUsize; RELAYS.len()] =
    [const { AtomicUsize::new(libc::SIG_DFL) }; RELAYS.len()];

static IS_WANTED: AtomicBool = AtomicBool::new(false);

/// One signal may pass through a chain of relays. Until this time, it is taken for the same.
static QUIET_UNTIL_US: AtomicU64 = AtomicU64::new(0);
const QUIET_US: u64 = 20_000;

/// Keeps relays in front of the program's handlers, which may change at any time.
pub(crate) struct Relays {
    /// What each of [`TERMINATIONS`] did when it was last looked at.
    seen: [libc::sighandler_t; TERMINATIONS.len()],
}

impl Relays {
    /// `None` if another copy's handler could be taken for the program's. Behind a relay, it would
    /// leave the signal to the program, and nothing would end the process.
    pub(crate) fn begin() -> Option<Relays> {
        IS_WANTED.store(true, SeqCst);
        let mut relays: Relays = handler::can_recognise_copies().then_some(Relays {
            seen: [libc::SIG_DFL; TERMINATIONS.len()],
        })?;
        relays.cover_new_handlers();
        Some(relays)
    }

    pub(crate) fn cover_new_handlers(&mut self) {
        for (signal, seen) in TERMINATIONS.into_iter().zip(&mut self.seen) {
            let mut action: libc::sigaction = signal::action(signal);
            let target: libc::sighandler_t = action.sa_sigaction;
            if std::mem::replace(seen, target) == target
                || [libc::SIG_DFL, libc::SIG_IGN].contains(&target)
                || RELAYS.iter().any(|&relay| relay as usize == target)
                || handler::is_of_a_copy(target)
            {
                continue;
            }
            let claim = |slot: &AtomicUsize| {
                (slot.compare_exchange(libc::SIG_DFL, target, SeqCst, SeqCst))
                    .map_or_else(|taken| taken == target, |_| true)
            };
            if let Some(index) = TARGETS.iter().position(claim) {
                // The mask and the flags stay the program's.
                action.sa_sigaction = RELAYS[index] as usize;
                signal::replace_action(signal, target, &action);
                *seen = action.sa_sigaction;
            }
        }
    }
}

extern "C" fn relay<const INDEX: usize>(
    signal: i32,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    announce();
    // SAFETY: the program installed that handler for such a call.
    unsafe { signal::call(TARGETS[INDEX].load(SeqCst), signal, info, context) };
}

/// Has the files written before the program's handler runs, since that may end the process at once.
pub(super) fn announce() {
    let _errno = SavedErrno::save();
    if IS_WANTED.load(SeqCst)
        && mailbox::is_open()
        && handler::elapsed_us() > QUIET_UNTIL_US.load(SeqCst)
    {
        mailbox::post(Arrival::Handled);
        if !handler::is_needed() {
            mailbox::wait_until_cleared(Arrival::Handled, BRIEF_STOP);
        }
        QUIET_UNTIL_US.store(handler::elapsed_us() + QUIET_US, SeqCst);
    }
}
