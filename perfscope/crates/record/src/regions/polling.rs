//! The two edges of a future's poll.

use std::ptr;
use std::task::{Context, Poll};

use super::edges::{begin_poll, end_poll};
use super::guard::set_label;
use super::thread::with_recorder;
use crate::lifecycle;
use crate::record::wakes::{self, LentWaker};
use crate::record::{PollOutcome, Site, Task, Token, this_thread};

/// A call of the region with this name, which has not begun.
pub fn call_named(name: &str) -> Task {
    static UNRECORDED: Site = Site::left_out();
    let find = || this_thread::peek(|recorder| recorder.find_site(name)).flatten();
    let make = || with_recorder(|recorder| recorder.make_site(name));
    let site: Option<&Site> = (!lifecycle::is_off())
        .then(|| find().or_else(make))
        .flatten();
    Task::call(site.unwrap_or(&UNRECORDED))
}

/// Runs `poll` as one poll of the task, after `prepare`. It also says whether its call is over.
#[inline]
pub fn poll_task<T>(
    task: &mut Task,
    context: &mut Context<'_>,
    prepare: impl FnOnce(&mut Polling),
    poll: impl FnOnce(&mut Context<'_>) -> (Poll<T>, bool),
) -> Poll<T> {
    let queued_ns: u64 = if wakes::are_watched() {
        task.end_wait()
    } else {
        0
    };
    let mut polling = Polling::begin(task);
    prepare(&mut polling);
    let (result, is_over): (Poll<T>, bool) = {
        let (watched, waker, mut watching): (_, LentWaker, Context);
        let mut context: *mut Context = context;
        // The first poll of the process is what finds out whether wakes are watched.
        if wakes::are_watched() {
            // SAFETY: the pointer is still the caller's reference.
            watched = polling.task.watch(unsafe { &*context }.waker(), queued_ns);
            if let Some(watched) = &watched {
                waker = watched.waker();
                watching = Context::from_waker(waker.get());
                context = ptr::from_mut(&mut watching).cast();
            }
        }
        // With one call of `poll` for both contexts, the compiler inlines it as it would unmarked.
        // SAFETY: either outlives the call, and `poll` cannot depend on its waker's lifetime.
        poll(unsafe { &mut *context })
    };
    polling.note(is_over);
    result
}

/// One poll. It ends when this is dropped, so a panic ends it too.
pub struct Polling<'a> {
    token: Token,
    task: &'a mut Task,
}

impl Polling<'_> {
    /// Unless [`Polling::note`] is reached, as it is not in a panic, this poll is the last.
    #[inline(always)]
    pub fn begin(task: &mut Task) -> Polling<'_> {
        Polling::ending_in(PollOutcome::Ready, task)
    }

    /// For the drop of a future that is not ready.
    #[inline(always)]
    pub fn cancel(task: &mut Task) -> Polling<'_> {
        let polling = Polling::ending_in(PollOutcome::Cancelled, task);
        if polling.token == Token::NONE {
            abandon(polling.task);
        }
        polling
    }

    #[inline(always)]
    fn ending_in(outcome: PollOutcome, task: &mut Task) -> Polling<'_> {
        task.outcome = outcome;
        let token: Token = match lifecycle::is_off() || task.is_left_out() {
            true => Token::NONE,
            false => begin_poll(task, task.token),
        };
        Polling { token, task }
    }

    /// Call once the poll has returned.
    #[inline(always)]
    pub fn note(&mut self, is_over: bool) {
        self.task.outcome = match is_over {
            true => PollOutcome::Ready,
            false => PollOutcome::Pending,
        };
    }

    #[inline]
    pub fn label(&mut self, label: &str) {
        // Every request of a service comes this way, and mostly needs no more than its listing.
        match this_thread::peek(|recorder| recorder.recording().setup.keeps_calls()) {
            Some(true) if self.task.is_in_progress() => set_label(Some(self.token), &label),
            _ => self.task.label_listing(label),
        }
    }
}

/// For a future that is dropped where nothing is recorded.
#[cold]
fn abandon(task: &mut Task) {
    if let Some(session) = lifecycle::session() {
        session.recording.abandon_task(task);
    }
}

impl Drop for Polling<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.token != Token::NONE {
            end_poll(self.token, self.task);
        }
    }
}
