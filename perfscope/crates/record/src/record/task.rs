//! Work that carries its call path with it: contexts, and futures between their polls.

use std::task::Waker;

use perfscope_os::process::SavedErrno;

use super::budget::Detail;
use super::children::Child;
use super::edge::Opened;
use super::history::MaybeHistory;
use super::listing::Listing;
use super::names::Path;
use super::node::{Ending, Flags, Node};
use super::recorder::Recorder;
use super::recording::Recording;
use super::site::Site;
use super::stack::{Frame, FrameKind, Token};
use super::wakes::{Wakes, WatchedPoll};
use crate::counters::{Amounts, Edge};
use crate::sys::allocations::UncountedVec;

/// How many of the innermost frames are searched for an open node with a given path. With no limit,
/// a poll would cost more the more guards other tasks hold.
const FRAMES_SEARCHED: usize = 64;

/// What a future remembers between polls. It names paths, not nodes, so it can change threads.
#[derive(Debug, Default)]
pub struct Task {
    /// The region that the future is a call of. A wrapped future has none.
    site: Option<&'static Site>,
    /// Where its polls are charged. A call learns this at its first poll.
    path: Option<&'static Path>,
    call: Option<TaskCall>,
    listing: Option<&'static Listing>,
    /// The token of its first poll, which every later one has too.
    pub(crate) token: Token,
    wakes: Wakes,
    /// The guards that it holds across an await, the outermost first.
    suspended: UncountedVec<Suspended>,
    /// What its polls so far came to, if single calls are being kept.
    pub(crate) history: MaybeHistory,
    /// Whether the counters went unread at any of them.
    pub(super) lacks_counts: bool,
    /// What they allocated less what they freed, if peaks are being kept.
    pub(super) held_bytes: i64,
    /// How its latest poll ended.
    pub(crate) outcome: PollOutcome,
}

#[derive(Clone, Copy, Debug)]
struct TaskCall {
    first_poll_tick: u64,
    /// When its last poll ended, or 0 if that is not known.
    suspended_at: u64,
    /// Whether it is among the [`super::polls::Suspensions`], which has nothing to do with its
    /// listing. A span never is, since any of its exits may have been the last.
    is_listed: bool,
    kind: FrameKind,
    /// The detail of its first poll. If that read no clock, the call's times are those of the last
    /// edge that did.
    detail: Detail,
}

impl TaskCall {
    #[inline(always)]
    fn new(first_poll_tick: u64, kind: FrameKind, detail: Detail) -> TaskCall {
        TaskCall {
            first_poll_tick,
            suspended_at: 0,
            is_listed: false,
            kind,
            detail: if detail.reads_clock() {
                detail
            } else {
                Detail::Stamped
            },
        }
    }
}

#[derive(Debug)]
struct Suspended {
    token: Token,
    path: Option<&'static Path>,
    kind: FrameKind,
    detail: Detail,
    weight: u64,
    /// Its time, which counts only if there has been no reset since that `epoch` began.
    ticks_so_far: u64,
    epoch: u64,
    held_bytes: i64,
    history: MaybeHistory,
    listing: Option<&'static Listing>,
}

/// How a poll ended.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PollOutcome {
    #[default]
    Pending,
    Ready,
    /// The future was dropped before it was ready.
    Cancelled,
}

impl Task {
    #[inline(always)]
    pub fn call(site: &'static Site) -> Task {
        Task {
            site: Some(site),
            ..Task::under(None)
        }
    }

    #[inline(always)]
    pub fn under(path: Option<&'static Path>) -> Task {
        Task {
            site: None,
            path,
            call: None,
            listing: None,
            token: Token::NONE,
            wakes: Wakes::default(),
            suspended: UncountedVec::default(),
            history: MaybeHistory::default(),
            lacks_counts: false,
            held_bytes: 0,
            outcome: PollOutcome::Pending,
        }
    }

    #[inline(always)]
    pub(crate) fn route(&self) -> Route {
        match (self.call, self.site) {
            (None, Some(site)) => Route::Call(site),
            (call, _) => Route::back_to(self.path, call.map_or(FrameKind::Visit, |call| call.kind)),
        }
    }

    #[inline(always)]
    pub(crate) fn is_left_out(&self) -> bool {
        self.site.is_some_and(Site::is_left_out)
    }

    #[inline(always)]
    pub(super) fn holds_guards(&self) -> bool {
        !self.suspended.is_empty()
    }

    #[inline(always)]
    pub(super) fn is_being_dropped(&self) -> bool {
        self.outcome == PollOutcome::Cancelled
    }

    /// Whether the poll that is ending is the last of a call.
    #[inline(always)]
    pub(super) fn ends_call(&self) -> bool {
        self.outcome != PollOutcome::Pending && self.call.is_some()
    }

    /// Has the `frames` of its guards go on from the times that they had reached.
    pub(super) fn restart_guards(&self, frames: &mut [Frame], now: u64, epoch: u64) {
        for (frame, guard) in frames.iter_mut().zip(self.suspended.iter()) {
            frame.start = match guard.epoch == epoch {
                true => now.wrapping_sub(guard.ticks_so_far),
                false => now,
            };
        }
    }

    /// A call that has begun elsewhere, to be polled but not ended.
    #[cfg(feature = "tracing")]
    #[inline(always)]
    pub(super) fn resuming(
        path: &'static Path,
        kind: FrameKind,
        suspended_at: u64,
        listing: Option<&'static Listing>,
    ) -> Task {
        let mut task = Task::under(Some(path));
        task.listing = listing;
        task.call = Some(TaskCall {
            suspended_at,
            ..TaskCall::new(0, kind, Detail::Full)
        });
        task
    }

    /// Counts its call.
    #[inline(always)]
    fn open_call(&mut self, node: &Node, call: TaskCall) {
        node.open_call(FrameKind::Poll);
        node.note(Flags::IS_ASYNC);
        (self.path, self.call) = (node.path, Some(call));
    }

    /// Call before a poll begins. Gives the nanoseconds for which it was queued.
    #[inline(always)]
    pub(crate) fn end_wait(&self) -> u64 {
        self.wakes.end_wait(self.path)
    }

    /// Call once the poll has begun. `None` unless it is that of a call.
    #[inline(always)]
    pub(crate) fn watch<'a>(&'a self, waker: &'a Waker, queued_ns: u64) -> Option<WatchedPoll<'a>> {
        let begin = || WatchedPoll::begin(&self.wakes, waker, (self.path, self.listing), queued_ns);
        self.call.is_some().then(begin)
    }

    #[inline(always)]
    pub(crate) fn label_listing(&self, label: &str) {
        self.listing.inspect(|listing| listing.set_label(label));
    }

    /// Whether dropping the future now would end a call or a guard.
    #[inline(always)]
    pub fn is_in_progress(&self) -> bool {
        self.call.is_some() || !self.suspended.is_empty()
    }
}

impl Recording {
    /// Takes a future's calls off the list of those in flight, where no edge can end them.
    pub(crate) fn abandon_task(&self, task: &mut Task) {
        let of_guards = task.suspended.iter_mut().map(|guard| guard.listing.take());
        (self.listings).abandon(of_guards.chain([task.listing.take()]).flatten());
    }
}

/// The way to a node.
#[derive(Clone, Copy)]
pub(crate) enum Route {
    /// A region under the current one.
    Call(&'static Site),
    /// A call that is being taken up again, and that has wall time of its own wherever it runs.
    Resumption(&'static Path),
    /// A context, which has wall time only on a thread where it is open.
    Context(Option<&'static Path>),
}

impl Route {
    #[inline(always)]
    fn back_to(path: Option<&'static Path>, kind: FrameKind) -> Route {
        match path {
            Some(path) if kind != FrameKind::Visit => Route::Resumption(path),
            _ => Route::Context(path),
        }
    }

    /// Whether it is known to lead to a skipped region, as it is after the first try.
    #[inline(always)]
    pub(crate) fn is_skipped(self) -> bool {
        matches!(self, Route::Call(site) if site.is_skipped())
    }

    /// The kind of frame for a poll that goes this way.
    #[inline(always)]
    pub(super) fn kind_of_poll(self) -> FrameKind {
        match self {
            Route::Call(_) | Route::Resumption(_) => FrameKind::Poll,
            Route::Context(_) => FrameKind::Visit,
        }
    }
}

impl<'nodes> Recorder<'nodes> {
    /// Where `route` leads, if the thread has been there before.
    #[inline(always)]
    pub(super) fn find_step(&self, route: Route) -> Option<Child<'nodes>> {
        let site: &Site = match route {
            Route::Call(site) => site,
            Route::Resumption(path) if path.parent == self.current.path => path.name.site,
            _ => {
                let node: &Node = self.find(route)?;
                return Some(Child {
                    node,
                    kind: FrameKind::of_call(self.current, node),
                });
            }
        };
        self.tree.find_child(self.current, site)
    }

    /// Call just after the edge that began a poll.
    #[inline(always)]
    pub(super) fn begin_poll(&mut self, task: &mut Task, route: Route, opened: &Opened) {
        let node: &Node = opened.node;
        task.lacks_counts |= !opened.detail.reads_counters();
        task.token = opened.token;
        if self.listings.are_kept() {
            self.list_poll(task, route, node);
        }
        if let Route::Call(_) = route {
            let call = TaskCall::new(self.shared_time(), opened.kind_of_call, opened.detail);
            return task.open_call(node, call);
        }
        node.note_visit();
        if let Some(TaskCall {
            suspended_at: tick @ 1..,
            kind: FrameKind::Call,
            is_listed,
            ..
        }) = task.call
            && let Some(polls) = node.polls.get()
        {
            let reset: u64 = self.resets.tick();
            let since: u64 = tick.max(reset);
            node.amounts.write(|| {
                (polls.suspended_ticks).add(self.shared_time().saturating_sub(since));
                polls.note_suspension(-i64::from(is_listed), since - reset);
            });
        }
    }

    #[inline(always)]
    fn list_poll(&mut self, task: &mut Task, route: Route, node: &Node) {
        match route {
            Route::Call(_) => task.listing = self.listings.open(node.path, self.shared_time()),
            _ => self.listings.resume(task.listing),
        }
        if let Some(frame) = self.stack.find_mut(task.token) {
            frame.listing = task.listing;
        }
    }

    /// Whether the poll that is ending ends a call whose time is wanted.
    #[inline(always)]
    pub(super) fn needs_clock_to_end(&self, task: &Task) -> bool {
        let ticks = |call: TaskCall| self.shared_time().saturating_sub(call.first_poll_tick);
        task.outcome != PollOutcome::Pending
            && (task.call)
                .is_some_and(|call| self.time_if_known(call.detail, ticks(call)).is_some())
    }

    /// Call just after the edge that ended a poll. Gives how its call has ended, if it has.
    #[inline(always)]
    pub(super) fn end_poll(&mut self, task: &mut Task, node: &Node) -> Option<Ending> {
        if task.outcome != PollOutcome::Pending {
            return self.end_task(task, node);
        }
        let call: &mut TaskCall = task.call.as_mut()?;
        task.listing.inspect(|listing| listing.suspend());
        call.suspended_at = self.shared_time();
        let polls = node.polls.get().filter(|_| call.kind == FrameKind::Call);
        call.is_listed = polls.is_some();
        let (polls, at) = (polls?, call.suspended_at.saturating_sub(self.resets.tick()));
        node.amounts.write(|| polls.note_suspension(1, at));
        None
    }

    /// Takes the task's call, which ends at this edge.
    #[inline(always)]
    fn end_task(&mut self, task: &mut Task, node: &Node) -> Option<Ending> {
        let call: TaskCall = task.call.take()?;
        task.site = None;
        self.listings.close(task.listing.take());
        node.note(Flags::IS_ASYNC);
        if task.is_being_dropped() {
            node.note_cancellation();
        }
        let start: u64 = call.first_poll_tick.max(self.resets.tick());
        self.ending(
            call.kind,
            call.detail,
            self.shared_time().saturating_sub(start),
        )
    }

    /// Pushes frames for the guards that a future holds. If that takes the library's own work, the
    /// interval of `charged` ends first, and the recorder is left paused.
    #[cold]
    pub(super) fn bring_back_guards(
        &mut self,
        task: &Task,
        charged: &'nodes Node,
        is_paused: &mut bool,
    ) {
        let _errno = SavedErrno::save();
        for guard in task.suspended.iter() {
            let route = Route::back_to(guard.path, guard.kind);
            let node: Option<&Node> =
                self.find(route)
                    .filter(|_| self.stack.has_room())
                    .or_else(|| {
                        if !std::mem::replace(is_paused, true) {
                            self.end_interval(Edge::Entry, Some(charged));
                        }
                        self.prepare(route, Some(guard.kind))
                    });
            match node.filter(|_| self.stack.has_room()) {
                Some(node) => {
                    self.push(guard.token, node, guard.kind, (guard.detail, guard.weight));
                    self.listings.resume(guard.listing);
                    if let Some(frame) = self.stack.top() {
                        frame.listing = guard.listing;
                    }
                }
                None => {
                    self.listings.close(guard.listing);
                    self.recording.names.note_overflow();
                }
            }
        }
    }

    /// Call after the edge at which they were brought back.
    pub(super) fn observe_guards(&mut self, task: &mut Task) {
        for guard in task.suspended.drain(..) {
            if let Some(peaks) = &mut self.peaks
                && let Some(frame) = self.stack.find(guard.token)
            {
                peaks.begin(guard.token, frame.node, guard.held_bytes);
            }
            if guard.detail.reads_clock() || guard.history.0.is_some() {
                self.observe_entry(guard.token, guard.history);
            }
        }
    }

    /// Pops a poll's frame, and suspends the guards above it. Also gives whether that allocated.
    pub(super) fn pop_with_guards(
        &mut self,
        token: Token,
        task: &mut Task,
    ) -> (Option<Frame<'nodes>>, bool) {
        let (now, capacity): (u64, usize) = (self.program_time(), task.suspended.capacity());
        let Some(base) = self.stack.position(token) else {
            return (None, false);
        };
        let (poll, guards): (Frame, &[Frame]) =
            (self.stack.frames()[base], &self.stack.frames()[base + 1..]);
        let guards = guards.iter().filter(|frame| frame.kind != FrameKind::Hole);
        task.suspended.extend(guards.map(|frame| Suspended {
            token: frame.token,
            path: frame.node.path,
            kind: frame.kind,
            detail: frame.detail,
            weight: frame.weight,
            ticks_so_far: now.wrapping_sub(frame.start),
            epoch: self.epoch,
            held_bytes: 0,
            history: MaybeHistory::default(),
            listing: frame.listing.filter(|_| frame.kind == FrameKind::Call),
        }));
        self.current = poll.resume;
        self.stack.truncate(base);
        for guard in task.suspended.iter_mut().rev() {
            guard.held_bytes = self.peaks.as_mut().map_or(0, |it| it.end(guard.token));
            guard.listing.inspect(|listing| listing.suspend());
            // It has escaped from its future, and nothing will close it.
            if task.outcome == PollOutcome::Cancelled {
                self.listings.close(guard.listing.take());
            }
            guard.history = self.observe_suspension(guard.token, guard.path);
        }
        (Some(poll), task.suspended.capacity() != capacity)
    }

    pub(super) fn find(&self, route: Route) -> Option<&'nodes Node> {
        match route {
            Route::Call(site) => self.tree.find_node(self.current, site),
            Route::Resumption(path) => {
                (self.tree).find_node(self.find_context(path.parent)?, path.name.site)
            }
            Route::Context(path) => self.find_context(path),
        }
    }

    pub(super) fn make(&mut self, route: Route) -> &'nodes Node {
        match route {
            Route::Call(site) => self.tree.child(self.current, site),
            Route::Resumption(path) => {
                let parent: &Node = self.make(Route::Context(path.parent));
                self.tree.node_from(parent, path)
            }
            Route::Context(path) => (self.find_context(path))
                .unwrap_or_else(|| self.tree.detached(self.current.location, path)),
        }
    }

    /// [`Recorder::amounts_of`] the node to which a context with this `path` leads.
    pub(crate) fn amounts_of_context(&self, path: Option<&'static Path>) -> Amounts {
        self.amounts_of_node(self.find_context(path))
    }

    /// The node for `path` if that is open on this thread, even if it is suspended. Otherwise its
    /// detached node, if it has one.
    fn find_context(&self, path: Option<&'static Path>) -> Option<&'nodes Node> {
        let frames = self.stack.frames().iter().rev().take(FRAMES_SEARCHED);
        let below = frames
            .filter(|frame| frame.kind != FrameKind::Hole)
            .map(|frame| frame.resume);
        let is_deep: bool = self.stack.frames().len() > FRAMES_SEARCHED;
        let above = self.tree.upwards(self.current).take_while(|_| is_deep);
        let mut open = std::iter::once(self.current).chain(below).chain(above);
        (open.find(|node| node.path == path))
            .or_else(|| self.tree.find_detached(self.current.location, path))
    }
}
