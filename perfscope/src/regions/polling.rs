//! The two edges of a future's poll.

use super::thread::with_recorder;
use crate::record::this_thread::{self, Hot, SELECTIVE};
use crate::record::{Outcome, Task, Token};

/// One poll. It ends when this is dropped, so a panic ends it too.
pub(super) struct Polling<'a> {
    token: Token,
    task: &'a mut Task,
    pub(super) outcome: Outcome,
}

impl Polling<'_> {
    #[inline(always)]
    pub(super) fn begin(task: &mut Task) -> Polling<'_> {
        Polling {
            token: begin(task),
            task,
            outcome: Outcome::Cancelled,
        }
    }
}

impl Drop for Polling<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        end(self.token, self.task, self.outcome);
    }
}

#[inline(never)]
pub(crate) fn begin(task: &mut Task) -> Token {
    let quickly = |hot: Hot<0>| hot.lend(|recorder| recorder.begin_poll_quickly(task));
    (Hot::claim().and_then(quickly)).unwrap_or_else(|| begin_otherwise(task))
}

#[inline(never)]
fn end(token: Token, task: &mut Task, outcome: Outcome) {
    let quickly =
        |hot: Hot<0>| hot.lend(|recorder| recorder.end_poll_quickly(token, task, outcome));
    (Hot::claim().and_then(quickly)).unwrap_or_else(|| end_otherwise(token, task, outcome));
}

#[inline(never)]
fn begin_otherwise(task: &mut Task) -> Token {
    if this_thread::charge_allocations() {
        return begin(task);
    }
    let selectively = |hot: Hot<SELECTIVE>| hot.lend(|it| it.begin_poll_selectively(task));
    (Hot::claim().and_then(selectively)).unwrap_or_else(|| begin_generally(task))
}

#[inline(never)]
fn end_otherwise(token: Token, task: &mut Task, outcome: Outcome) {
    if token == Token::NONE {
        return;
    }
    if this_thread::charge_allocations() {
        return end(token, task, outcome);
    }
    let selectively =
        |hot: Hot<SELECTIVE>| hot.lend(|it| it.end_poll_selectively(token, task, outcome));
    (Hot::claim().and_then(selectively)).unwrap_or_else(|| end_generally(token, task, outcome));
}

#[inline(never)]
fn begin_generally(task: &mut Task) -> Token {
    with_recorder(|recorder| recorder.begin_poll(task)).unwrap_or(Token::NONE)
}

#[inline(never)]
fn end_generally(token: Token, task: &mut Task, outcome: Outcome) {
    this_thread::with(|recorder| recorder.end_poll(token, task, outcome));
}
