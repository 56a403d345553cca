//! A program with embassy's executor keeps its wakers. It is told by a symbol, so this is a binary of
//! its own.

#![cfg(target_os = "linux")]

#[path = "support/mod.rs"]
mod support;

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use support::*;

#[unsafe(export_name = "__pender")]
fn pender(_context: *mut ()) {}

#[test]
fn futures_get_the_executors_own_waker_and_have_no_queue_time() {
    child().env("PERFSCOPE_WAITS", "on").check(|_| {
        let is_own = |context: &mut Context| Poll::Ready(context.waker().will_wake(Waker::noop()));
        for _ in 0..2 {
            let task = pin!(perfscope::scope_future!("task", poll_fn(is_own)));
            let answer = task.poll(&mut Context::from_waker(Waker::noop()));
            assert_eq!(answer, Poll::Ready(true));
        }
        let profile = totals();
        assert_eq!(row(&profile, &["task"]).count("executor-queue-time"), None);
        let reason = profile.unavailable("executor-queue-time").unwrap();
        assert!(reason.contains("embassy"), "{reason}");
    });
}
