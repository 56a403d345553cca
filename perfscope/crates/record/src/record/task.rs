//! Work that carries its call path with it: contexts, and futures between their polls.

use perfscope_os::process::SavedErrno;

use super::children::Child;
use super::history::MaybeHistory;
use super::hot::end_software_interval;
use super::names::Path;
use super::node::{Flags, Node};
use super::recorder::Recorder;
use super::shortcuts::{self, Return};
use super::site::{Mark, Site};
use super::stack::{Frame, FrameKind, Token};
use crate::counters::{Amounts, Edge};
use crate::sys::allocations::UncountedVec;

/// How many of the innermost frames are searched for a path that is open but suspended. With no
/// limit, a poll would cost more the more guards other tasks hold.
const FRAMES_SEARCHED: usize = 64;

/// What a future remembers between polls. It names paths, not nodes, so it can change threads.
#[derive(Debug, Default)]
pub struct Task {
    /// The region that the future is a call of. A wrapped future has none.
    site: Option<&'static Site>,
    /// Where its polls are charged. A call learns this at its first poll.
    path: Option<&'static Path>,
    call: Option<TaskCall>,
    /// The guards that it holds across an await, the outermost first.
    suspended: UncountedVec<Suspended>,
    /// What its polls so far came to, if single calls are being kept.
    pub(crate) history: MaybeHistory,
}

#[derive(Clone, Copy, Debug)]
struct TaskCall {
    first_poll_tick: u64,
    /// When its last poll ended, or 0 if that is not known.
    suspended_at: u64,
    kind: FrameKind,
}

impl TaskCall {
    #[inline(always)]
    fn new(first_poll_tick: u64, kind: FrameKind) -> TaskCall {
        TaskCall {
            first_poll_tick,
            suspended_at: 0,
            kind,
        }
    }
}

#[derive(Debug)]
struct Suspended {
    token: Token,
    path: Option<&'static Path>,
    kind: FrameKind,
    /// Its time, which counts only if there has been no reset since that `epoch` began.
    ticks_so_far: u64,
    epoch: u64,
    history: MaybeHistory,
}

/// How a poll ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PollOutcome {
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
            suspended: UncountedVec::default(),
            history: MaybeHistory::default(),
        }
    }

    #[inline(always)]
    fn route(&self) -> Route {
        match (self.call, self.site) {
            (None, Some(site)) => Route::Call(site),
            (call, _) => Route::back_to(self.path, call.map_or(FrameKind::Visit, |call| call.kind)),
        }
    }

    /// Begins a poll with no call into the library, if the region is left out or stopped here.
    #[inline(always)]
    pub(crate) fn take_shortcut(&mut self) -> Option<(Token, Return)> {
        let mark: Mark = Some(self.site?.mark()).filter(|mark| *mark != Mark::NONE)?;
        match self.call {
            _ if mark.is_left_out() => Some((Token::NONE, Return::NONE)),
            _ if !self.suspended.is_empty() => None,
            Some(_) if self.took_shortcut() => shortcuts::resume(mark.number(), self.path),
            Some(_) => None,
            None => {
                let (token, way_back, path) = shortcuts::enter(mark.number())?;
                (self.path, self.call) = (path, Some(TaskCall::new(0, FrameKind::UnmeasuredVisit)));
                Some((token, way_back))
            }
        }
    }

    /// Whether its call began by a shortcut, which counted it as closed too.
    #[inline(always)]
    fn took_shortcut(&self) -> bool {
        (self.call).is_some_and(|call| call.kind == FrameKind::UnmeasuredVisit)
    }

    /// Call before the end of the last poll. It forgets a call that a shortcut has counted, so that
    /// it is not closed twice.
    #[inline(always)]
    pub(crate) fn finish_shortcut(&mut self) {
        if self.took_shortcut() {
            (self.site, self.call) = (None, None);
        }
    }

    /// The route, unless there are guards to bring back as well.
    #[inline(always)]
    pub(super) fn plain_route(&self) -> Option<Route> {
        self.suspended.is_empty().then(|| self.route())
    }

    #[inline(always)]
    pub(super) fn has_call(&self) -> bool {
        self.call.is_some()
    }

    /// A call that has begun elsewhere, to be polled but not ended.
    #[cfg(feature = "tracing")]
    #[inline(always)]
    pub(super) fn resuming(path: &'static Path) -> Task {
        let mut task = Task::under(Some(path));
        task.call = Some(TaskCall::new(0, FrameKind::Call));
        task
    }

    /// Whether dropping the future now would end a call or a guard.
    #[inline(always)]
    pub fn is_in_progress(&self) -> bool {
        self.call.is_some() || !self.suspended.is_empty()
    }
}

/// The way to a node.
#[derive(Clone, Copy)]
pub(super) enum Route {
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
    /// Charges everything to `path` until [`Recorder::exit`], with no call.
    pub(crate) fn visit(&mut self, path: Option<&'static Path>) -> Token {
        let mut charged: Option<&Node> = Some(self.charged());
        let token: Token = self.stack.new_token();
        self.follow(Route::Context(path), token, FrameKind::Visit, &mut charged);
        self.begin_program_work(charged);
        if self.has_hot_registers {
            self.meter.count_visit(&self.current.amounts);
        }
        if let Some(frame) = self.stack.top().filter(|frame| frame.token == token) {
            frame.start = self.meter.program_time();
            self.observe_entry(token, MaybeHistory::default());
        }
        token
    }

    /// [`Recorder::begin_poll`] for software events alone, as the hot path does it: whole, or not
    /// at all.
    #[inline(always)]
    pub fn begin_poll_quickly(&mut self, task: &mut Task) -> Option<Token> {
        let (parent, route): (&Node, Route) = (self.current, task.plain_route()?);
        let node: &Node = match self.find_under_current(route) {
            Some(child) => child.node,
            None => self.find(route)?,
        };
        let kind: FrameKind = route.kind_of_poll();
        if kind == FrameKind::Poll {
            node.polls.get()?;
        }
        let token: Token = self.push_after(node, kind, end_software_interval)?;
        self.open_or_resume(task, route, parent, node);
        Some(token)
    }

    /// Where `route` leads, if that is one step from the current node.
    #[inline(always)]
    pub(super) fn find_under_current(&self, route: Route) -> Option<Child<'nodes>> {
        let site: &Site = match route {
            Route::Call(site) => site,
            Route::Resumption(path) if path.parent == self.current.path => path.name.site,
            _ => return None,
        };
        self.tree.find_child(self.current, site)
    }

    pub(crate) fn begin_poll(&mut self, task: &mut Task) -> Token {
        if self.selection.is_on && !self.admit(task.route()) {
            return Token::NONE;
        }
        let (mut charged, route): (Option<&Node>, Route) = (Some(self.charged()), task.route());
        let token: Token = self.stack.new_token();
        self.follow(route, token, route.kind_of_poll(), &mut charged);
        for guard in task.suspended.iter() {
            let route = Route::back_to(guard.path, guard.kind);
            self.follow(route, guard.token, guard.kind, &mut charged);
        }
        self.end_interval(Edge::Entry, charged);

        let now: u64 = self.meter.program_time();
        let Some(base) = self.stack.position(token) else {
            return Token::NONE;
        };
        let Some((poll, guards)) = self.stack.frames_mut()[base..].split_first_mut() else {
            return Token::NONE;
        };
        poll.start = now;
        for (frame, guard) in guards.iter_mut().zip(task.suspended.iter()) {
            frame.start = match guard.epoch == self.epoch {
                true => now.wrapping_sub(guard.ticks_so_far),
                false => now,
            };
        }
        let (parent, mut node): (&Node, &Node) = (poll.resume, poll.node);
        if let Route::Call(_) = route {
            node = self.current;
        }
        self.open_or_resume(task, route, parent, node);
        self.observe_entry(token, task.history.take());
        for guard in task.suspended.drain(..) {
            // The exit of one that is not measured would never tell the observer.
            if !matches!(
                guard.kind,
                FrameKind::UnmeasuredCall | FrameKind::UnmeasuredVisit
            ) {
                self.observe_entry(guard.token, guard.history);
            }
        }
        // Last, since a poll has more to do after its edge than the guard whose share is subtracted.
        self.meter.restart_groups();
        token
    }

    /// Call just after the edge that began a poll of `node`.
    #[inline(always)]
    pub(super) fn open_or_resume(&self, task: &mut Task, route: Route, parent: &Node, node: &Node) {
        match (route, task.call, node.polls.get()) {
            (Route::Call(_), ..) => self.open_task(task, parent, node),
            (
                _,
                Some(TaskCall {
                    suspended_at: tick @ 1..,
                    kind: FrameKind::Call,
                    ..
                }),
                Some(polls),
            ) => {
                let since: u64 = tick.max(self.resets.tick());
                (polls.suspended_ticks).add(self.meter.shared_time().saturating_sub(since));
            }
            _ => {}
        }
    }

    /// Call just after the edge that ended the poll of this frame, at the program's time `now`.
    #[inline(always)]
    fn note_end_of_poll(&self, poll: &Frame, now: u64, task: &mut Task, outcome: PollOutcome) {
        // To drop a future is not to poll it.
        if poll.kind == FrameKind::Poll && outcome != PollOutcome::Cancelled {
            poll.node.note_poll(now.wrapping_sub(poll.start));
        }
        if let Some(call) = task
            .call
            .as_mut()
            .filter(|_| outcome == PollOutcome::Pending)
        {
            call.suspended_at = self.meter.shared_time();
        }
    }

    /// Counts a future's call, at its first poll.
    #[inline(always)]
    pub(super) fn open_task(&self, task: &mut Task, parent: &Node, node: &Node) {
        node.open_call();
        node.note(Flags::IS_ASYNC);
        task.path = node.path;
        task.call = Some(TaskCall::new(
            self.meter.shared_time(),
            FrameKind::of_call(parent, node),
        ));
    }

    /// [`Recorder::end_poll`] for software events alone, where the future holds no guard.
    #[inline(always)]
    pub(crate) fn end_poll_quickly<const IS_OBSERVED: bool>(
        &mut self,
        token: Token,
        task: &mut Task,
        outcome: PollOutcome,
    ) -> Option<()> {
        let (depth, &frame): (usize, &Frame) = self.stack.top_if(token)?;
        let node: &Node = frame.node;
        let table = node.call_times.table();
        let ends_call: bool = outcome != PollOutcome::Pending && task.call.is_some();
        if self.awaits_reset() || (ends_call && table.is_none()) {
            return None;
        }
        let now: u64 = end_software_interval(&mut self.meter, self.current)?;
        self.note_end_of_poll(&frame, now, task, outcome);
        let mut ticks: Option<u64> = None;
        if let (true, Some(table)) = (ends_call, table) {
            ticks = self.close_task(task, node, outcome);
            node.amounts.write(|| node.close_call(ticks, Some(table)));
        }
        self.current = frame.resume;
        self.stack.pop_to(depth);
        if IS_OBSERVED {
            self.observe_end_of_poll(&frame, task, outcome, ticks);
        }
        Some(())
    }

    pub(crate) fn end_poll(&mut self, token: Token, task: &mut Task, outcome: PollOutcome) {
        self.end_interval(Edge::Exit, Some(self.charged()));
        let now: u64 = self.meter.program_time();
        let Some(base) = self.stack.position(token) else {
            return;
        };
        let Some((&poll, guards)) = self.stack.frames()[base..].split_first() else {
            return;
        };
        let capacity: usize = task.suspended.capacity();
        let guards = guards.iter().filter(|frame| frame.kind != FrameKind::Hole);
        task.suspended.extend(guards.map(|frame| Suspended {
            token: frame.token,
            path: frame.node.path,
            kind: frame.kind,
            ticks_so_far: now.wrapping_sub(frame.start),
            epoch: self.epoch,
            history: MaybeHistory::default(),
        }));
        self.current = poll.resume;
        self.stack.truncate(base);
        for guard in task.suspended.iter_mut().rev() {
            guard.history = self.observe_suspension(guard.token, guard.path);
        }
        self.note_end_of_poll(&poll, now, task, outcome);
        let mut ticks: Option<u64> = None;
        if outcome != PollOutcome::Pending && task.call.is_some() {
            ticks = self.close_task(task, poll.node, outcome);
            self.close_call(poll.node, ticks);
        }
        self.observe_end_of_poll(&poll, task, outcome, ticks);
        // The vector grew, and that allocation's time belongs to no region.
        if task.suspended.capacity() != capacity {
            self.resume();
        }
    }

    /// Takes the task's call, and gives its time if that belongs in the percentiles.
    #[inline(always)]
    pub(super) fn close_task(
        &self,
        task: &mut Task,
        node: &Node,
        outcome: PollOutcome,
    ) -> Option<u64> {
        let call: TaskCall = task.call.take()?;
        task.site = None;
        node.note(Flags::IS_ASYNC);
        if outcome == PollOutcome::Cancelled && call.kind == FrameKind::Call {
            node.note_untimed();
        }
        let start: u64 = call.first_poll_tick.max(self.resets.tick());
        (outcome == PollOutcome::Ready && call.kind == FrameKind::Call)
            .then(|| self.meter.shared_time().saturating_sub(start))
    }

    /// Pushes a frame for the node at the end of `route`. If that takes the library's own work, the
    /// `charged` node is charged up to here, and cleared.
    fn follow(
        &mut self,
        route: Route,
        token: Token,
        kind: FrameKind,
        charged: &mut Option<&'nodes Node>,
    ) {
        let is_ready = |node: &&Node| kind != FrameKind::Poll || node.polls.get().is_some();
        if let Some(node) = (self.find(route).filter(is_ready)).filter(|_| self.stack.has_room()) {
            return self.push(token, node, kind);
        }
        let _errno = SavedErrno::save();
        if charged.is_some() {
            self.end_interval(Edge::Entry, charged.take());
        }
        let node: &Node = self.make(route);
        if kind == FrameKind::Poll {
            node.polls.get_or_init(Box::default);
        }
        if self.stack.make_room() {
            self.push(token, node, kind);
        } else {
            self.recording.names.note_overflow();
        }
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
