//! The two edges of a future's poll.

use std::task::Poll;

use super::edges::{begin_poll, end_poll};
use crate::lifecycle;
use crate::record::{PollOutcome, Task, Token};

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
        Polling::ending_in(PollOutcome::Cancelled, task)
    }

    #[inline(always)]
    fn ending_in(outcome: PollOutcome, task: &mut Task) -> Polling<'_> {
        task.outcome = outcome;
        let token: Token = match lifecycle::is_off() || task.is_left_out() {
            true => Token::NONE,
            false => begin_poll(task, Token::NONE),
        };
        Polling { token, task }
    }

    /// Keeps what the poll returned.
    #[inline(always)]
    pub fn note<T>(&mut self, result: &Poll<T>) {
        self.task.outcome = match result {
            Poll::Ready(_) => PollOutcome::Ready,
            Poll::Pending => PollOutcome::Pending,
        };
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
