//! The two edges of a future's poll.

use std::task::Poll;

use super::edges::try_hot_paths;
use super::thread::{start_if_new, with_recorder};
use crate::lifecycle;
use crate::record::shortcuts::{self, Return};
use crate::record::this_thread::{self, Hot, OBSERVED, SAMPLED, SELECTIVE, SOFTWARE};
use crate::record::{PollOutcome, Recorder, Task, Token};
use crate::sys::callgrind::Pause;

/// One poll. It ends when this is dropped, so a panic ends it too.
pub struct Polling<'a> {
    token: Token,
    way_back: Return,
    task: &'a mut Task,
    outcome: PollOutcome,
}

impl Polling<'_> {
    #[inline(always)]
    pub fn begin(task: &mut Task) -> Polling<'_> {
        let (token, way_back) = match lifecycle::is_off() {
            true => (Token::NONE, Return::NONE),
            false => (task.take_shortcut()).unwrap_or_else(|| (begin(task), Return::NONE)),
        };
        Polling {
            token,
            way_back,
            task,
            outcome: PollOutcome::Cancelled,
        }
    }

    /// Keeps what the poll returned. Without that, it ends as if the future had been dropped.
    #[inline(always)]
    pub fn note<T>(&mut self, result: &Poll<T>) {
        self.outcome = match result {
            Poll::Ready(_) => PollOutcome::Ready,
            Poll::Pending => PollOutcome::Pending,
        };
    }
}

impl Drop for Polling<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.outcome != PollOutcome::Pending {
            self.task.finish_shortcut();
        }
        if shortcuts::exit_or_defer(self.token, self.way_back) {
            end(self.token, self.task, self.outcome);
        }
    }
}

#[inline(never)]
pub fn begin(task: &mut Task) -> Token {
    try_hot_paths!(task; begin_software, begin_selectively, begin_observed);
    begin_otherwise(task)
}

#[inline(never)]
fn end(token: Token, task: &mut Task, outcome: PollOutcome) {
    if let Some(hot) = Hot::claim() {
        return end_software(token, task, outcome, hot);
    }
    if let Some(hot) = Hot::claim() {
        return end_selectively(token, task, outcome, hot);
    }
    if let Some(hot) = Hot::claim() {
        return end_observed(token, task, outcome, hot);
    }
    end_otherwise(token, task, outcome);
}

#[inline(never)]
fn begin_otherwise(task: &mut Task) -> Token {
    try_hot_paths!(task; begin_sampled);
    match this_thread::charge_allocations() || start_if_new() {
        true => begin(task),
        false => begin_generally(task),
    }
}

#[inline(never)]
fn end_otherwise(token: Token, task: &mut Task, outcome: PollOutcome) {
    if let Some(hot) = Hot::claim() {
        return end_sampled(token, task, outcome, hot);
    }
    match this_thread::charge_allocations() {
        true => end(token, task, outcome),
        false => end_generally(token, task, outcome),
    }
}

#[inline(never)]
fn begin_software(task: &mut Task, hot: Hot<SOFTWARE>) -> Token {
    hot.lend(|recorder| recorder.begin_poll_quickly(task))
        .unwrap_or_else(|| begin_generally(task))
}

#[inline(never)]
fn end_software(token: Token, task: &mut Task, outcome: PollOutcome, hot: Hot<SOFTWARE>) {
    hot.lend(|recorder| recorder.end_poll_quickly::<false>(token, task, outcome))
        .unwrap_or_else(|| end_generally(token, task, outcome));
}

#[inline(never)]
fn begin_observed(task: &mut Task, hot: Hot<OBSERVED>) -> Token {
    hot.lend(|recorder| recorder.begin_poll_observed(task))
        .unwrap_or_else(|| begin_generally(task))
}

#[inline(never)]
fn end_observed(token: Token, task: &mut Task, outcome: PollOutcome, hot: Hot<OBSERVED>) {
    hot.lend(|recorder| recorder.end_poll_quickly::<true>(token, task, outcome))
        .unwrap_or_else(|| end_generally(token, task, outcome));
}

#[inline(never)]
fn begin_sampled(task: &mut Task, hot: Hot<SAMPLED>) -> Token {
    hot.lend(|recorder| recorder.cross_sampled(|it| it.begin_poll_quickly(task)))
        .unwrap_or_else(|| begin_generally(task))
}

#[inline(never)]
fn end_sampled(token: Token, task: &mut Task, outcome: PollOutcome, hot: Hot<SAMPLED>) {
    let end = |recorder: &mut Recorder| recorder.end_poll_quickly::<false>(token, task, outcome);
    hot.lend(|recorder| recorder.cross_sampled(end))
        .unwrap_or_else(|| end_generally(token, task, outcome));
}

#[inline(never)]
fn begin_selectively(task: &mut Task, hot: Hot<SELECTIVE>) -> Token {
    let _pause: Option<Pause> = Pause::begin();
    hot.lend(|recorder| recorder.begin_poll_selectively(task))
        .unwrap_or_else(|| begin_generally(task))
}

#[inline(never)]
fn end_selectively(token: Token, task: &mut Task, outcome: PollOutcome, hot: Hot<SELECTIVE>) {
    let _pause: Option<Pause> = Pause::begin();
    hot.lend(|recorder| recorder.end_poll_selectively(token, task, outcome))
        .unwrap_or_else(|| end_generally(token, task, outcome));
}

#[inline(never)]
fn begin_generally(task: &mut Task) -> Token {
    with_recorder(|recorder| recorder.begin_poll(task)).unwrap_or(Token::NONE)
}

#[inline(never)]
fn end_generally(token: Token, task: &mut Task, outcome: PollOutcome) {
    this_thread::with(|recorder| recorder.end_poll(token, task, outcome));
}
