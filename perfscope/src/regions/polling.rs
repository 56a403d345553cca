//! The two edges of a future's poll.

use super::thread::with_recorder;
use crate::record::{Outcome, Task, Token, this_thread};

/// One poll. It ends when this is dropped, so a panic ends it too.
pub(super) struct Polling<'a> {
    token: Token,
    task: &'a mut Task,
    pub(super) outcome: Outcome,
}

impl Polling<'_> {
    #[inline(never)]
    pub(super) fn begin(task: &mut Task) -> Polling<'_> {
        let token: Token =
            with_recorder(|recorder| recorder.begin_poll(task)).unwrap_or(Token::NONE);
        Polling {
            token,
            task,
            outcome: Outcome::Cancelled,
        }
    }
}

impl Drop for Polling<'_> {
    #[inline(never)]
    fn drop(&mut self) {
        if self.token != Token::NONE {
            this_thread::with(|recorder| recorder.end_poll(self.token, self.task, self.outcome));
        }
    }
}
