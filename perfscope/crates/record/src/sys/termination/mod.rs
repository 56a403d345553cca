//! Gives a reporting thread its turn before a signal ends the process.
//!
//! A handler can do almost nothing safely, so it only posts the signal to that thread, which it
//! starts if there is none, and keeps the interrupted thread still until the report is written.

#[cfg(all(target_os = "linux", not(miri)))]
mod handler;
#[cfg(all(target_os = "linux", not(miri)))]
mod interrupted;
#[cfg(all(target_os = "linux", not(miri)))]
mod mailbox;
#[cfg(all(target_os = "linux", not(miri)))]
mod relay;
#[cfg(all(target_os = "linux", not(miri)))]
mod reminder;

pub(crate) use platform::*;

/// A signal that asks the process to end, and what will come of it.
#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(all(target_os = "linux", not(miri))), expect(dead_code))]
pub(crate) enum Arrival {
    /// This signal ends the process once it is passed on.
    Fatal(i32),
    /// It is on its way to a handler of the program's.
    Handled,
    /// The kernel would have dropped it, as it does for the first process of a container.
    Dropped,
}

#[cfg_attr(not(all(target_os = "linux", not(miri))), expect(dead_code))]
pub(crate) struct Reporter {
    /// Whether the calling thread is in work that the report needs it to finish.
    pub(crate) needs_this_thread: fn() -> bool,
    /// What a new thread is to run at the first signal. `None` if one is in [`wait`] already.
    pub(crate) on_demand: Option<fn()>,
}

#[cfg(all(target_os = "linux", not(miri)))]
mod platform {
    pub(crate) use super::handler::{catch, end_if_caught, pass_on};
    pub(crate) use super::mailbox::wait;
    pub(crate) use super::relay::Relays;
}

#[cfg(not(all(target_os = "linux", not(miri))))]
mod platform {
    use super::{Arrival, Reporter};

    pub(crate) fn catch(_reporter: Reporter) {}

    pub(crate) fn wait(timeout: std::time::Duration) -> Option<Arrival> {
        std::thread::sleep(timeout);
        None
    }

    pub(crate) fn pass_on(_arrival: Arrival) {}

    pub(crate) fn end_if_caught() {}

    pub(crate) struct Relays;

    impl Relays {
        pub(crate) fn begin() -> Option<Relays> {
            None
        }

        pub(crate) fn cover_new_handlers(&mut self) {}
    }
}
