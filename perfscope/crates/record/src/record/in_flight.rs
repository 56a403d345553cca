//! The calls in flight: when a guard's call is listed, and what a snapshot makes of the list.
//!
//! An edge that reads no clock lists no guard, and so costs what it always does. Such a call is
//! listed at the next reading of the clock. If none comes, because its thread is stuck, a snapshot
//! finds it from the node that the thread is in.

use std::cmp::Reverse;
use std::sync::Arc;

use perfscope_profile::profile::{CallInFlight, CallState};
use rustc_hash::{FxHashMap, FxHashSet};

use super::budget::Detail;
use super::listing::ListedCall;
use super::names::Path;
use super::recorder::Recorder;
use super::recording::Recording;
use super::stack::{Frame, FrameKind};
use crate::sys::threads;

impl Recorder<'_> {
    /// Call just after the edge that began a guard's outermost call, if that read the clock.
    #[inline(always)]
    pub(super) fn list_guard(&mut self) {
        let now: u64 = self.shared_time();
        if self.listings.are_kept()
            && let Some(frame) = self.stack.top()
        {
            frame.listing = self.listings.open(frame.node.path, now);
        }
    }

    /// Call for a frame that has been closed.
    #[inline(always)]
    pub(super) fn unlist_guard(&mut self, frame: &Frame) {
        if frame.kind == FrameKind::Call && frame.detail != Detail::Clockless {
            self.listings.close(frame.listing);
        }
    }

    /// Gives the clockless frames, which are all at the top, a start: the last time that was read
    /// before they began.
    pub(super) fn stamp_frames(&mut self) {
        let (start, began): (u64, u64) = (self.program_time(), self.shared_time());
        let frames = self.stack.frames_mut().iter_mut().rev();
        for frame in frames.take_while(|frame| frame.detail == Detail::Clockless) {
            (frame.detail, frame.start) = (Detail::Stamped, start);
            if frame.kind == FrameKind::Call {
                frame.listing = self.listings.open(frame.node.path, began);
            }
        }
    }

    #[inline(always)]
    pub(super) fn restock_listings(&mut self) {
        if self.listings.needs_restock {
            self.while_paused(|recorder| recorder.listings.restock());
        }
    }

    /// Call as the thread ends. A guard that has been forgotten is no longer in flight.
    pub(super) fn give_back_listings(&mut self) {
        for position in 0..self.stack.frames().len() {
            self.unlist_guard(&{ self.stack.frames()[position] });
        }
        self.listings.restock_to(0);
    }
}

#[expect(clippy::mutable_key_type, reason = "a path is hashed by its address")]
impl Recording {
    /// The oldest first, and a caller before the calls that it began in the same instant.
    pub(super) fn calls_in_flight(&self) -> Vec<CallInFlight> {
        let mut names: FxHashMap<&Path, Arc<[Arc<str>]>> = FxHashMap::default();
        let mut threads: FxHashMap<u32, (CallState, Option<String>)> = FxHashMap::default();
        let now: u64 = self.setup.clock.continuous_now();
        let mut describe = |call: ListedCall| {
            let (state, thread) = match call.thread {
                Some(id) => threads.entry(id).or_insert_with(|| state_of(id)).clone(),
                None if call.is_woken => (CallState::Queued, None),
                None => (CallState::Suspended, None),
            };
            let path = names.entry(call.path);
            CallInFlight {
                path: Arc::clone(path.or_insert_with(|| call.path.names().into())),
                label: call.label.map(|label| label.as_str().to_owned()),
                age_ns: self.setup.clock.to_ns(now.saturating_sub(call.began)),
                state,
                thread,
            }
        };
        let mut on_threads: FxHashSet<(u32, &Path)> = FxHashSet::default();
        let listed = (self
            .listings
            .read()
            .filter(|it| !it.path.is_of_calibration()))
        .inspect(|call| on_threads.extend(call.thread.map(|id| (id, call.path))));
        let mut calls: Vec<CallInFlight> = listed.map(&mut describe).collect();
        for (id, since, paths) in self.registry.innermost_guards() {
            let is_unlisted = |path: &&'static Path| !on_threads.contains(&(id, *path));
            calls.extend(paths.into_iter().take_while(is_unlisted).map(|path| {
                describe(ListedCall {
                    path,
                    began: since,
                    thread: Some(id),
                    is_woken: false,
                    label: None,
                })
            }));
        }
        calls.sort_unstable_by_key(|call| (Reverse(call.age_ns), call.path.len()));
        calls
    }
}

/// Also gives the thread's name, as `worker-4711`.
fn state_of(thread: u32) -> (CallState, Option<String>) {
    let state: CallState = match threads::is_blocked(thread) {
        true => CallState::Blocked,
        false => CallState::Running,
    };
    let name: String = threads::thread_name(thread).unwrap_or_else(|| "thread".to_owned());
    (state, Some(format!("{name}-{thread}")))
}
