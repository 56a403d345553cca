//! Work that carries its call path with it: contexts, and futures between their polls.

use super::names::{Path, Site};
use super::node::Node;
use super::recorder::{Payer, Recorder, kind_of_call};
use super::registry;
use super::stack::{Kind, Token};
use crate::counters::Edge;
use crate::sys::process::SavedErrno;

/// What a future remembers between polls. It names paths, not nodes, so it can change threads.
#[derive(Debug)]
pub(crate) struct Task {
    /// The region that the future is a call of. A wrapped future has none.
    site: Option<&'static Site>,
    /// Where its polls are charged. A call learns this at its first poll.
    path: Option<&'static Path>,
    call: Option<Call>,
    /// The guards that it holds across an await, the outermost first.
    suspended: Vec<Suspended>,
}

#[derive(Clone, Copy, Debug)]
struct Call {
    first_poll_tick: u64,
    kind: Kind,
}

#[derive(Clone, Copy, Debug)]
struct Suspended {
    token: Token,
    path: Option<&'static Path>,
    kind: Kind,
    ticks_so_far: u64,
}

/// How a poll ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Pending,
    Ready,
    /// The future was dropped before it was ready.
    Cancelled,
}

impl Task {
    #[inline(always)]
    pub(crate) fn call(site: &'static Site) -> Task {
        Task {
            site: Some(site),
            ..Task::under(None)
        }
    }

    #[inline(always)]
    pub(crate) fn under(path: Option<&'static Path>) -> Task {
        Task {
            site: None,
            path,
            call: None,
            suspended: Vec::new(),
        }
    }

    /// Whether dropping the future now would end a call or a guard.
    #[inline(always)]
    pub(crate) fn is_in_progress(&self) -> bool {
        self.call.is_some() || !self.suspended.is_empty()
    }
}

/// The way to a node.
#[derive(Clone, Copy)]
enum Route {
    /// A region under the current one.
    Call(&'static Site),
    /// A call that is being taken up again, and that has wall time of its own wherever it runs.
    Resumption(&'static Path),
    /// A context, which has wall time only on a thread where it is open.
    Context(Option<&'static Path>),
}

impl Route {
    fn back_to(path: Option<&'static Path>, kind: Kind) -> Route {
        match path {
            Some(path) if kind != Kind::Visit => Route::Resumption(path),
            _ => Route::Context(path),
        }
    }
}

impl Recorder {
    /// Charges everything to `path` until [`Recorder::exit`], with no call.
    pub(crate) fn visit(&mut self, path: Option<&'static Path>) -> Token {
        let mut payer: Payer = Some(self.current);
        let token: Token = self.stack.new_token();
        self.follow(Route::Context(path), token, Kind::Visit, &mut payer);
        self.mark_entry(payer);
        token
    }

    pub(crate) fn begin_poll(&mut self, task: &mut Task) -> Token {
        let mut payer: Payer = Some(self.current);
        let route: Route = match (task.call, task.site) {
            (None, Some(site)) => Route::Call(site),
            (call, _) => Route::back_to(task.path, call.map_or(Kind::Visit, |call| call.kind)),
        };
        let (token, base): (Token, usize) = (self.stack.new_token(), self.stack.depth());
        self.follow(route, token, Kind::Visit, &mut payer);
        for guard in &task.suspended {
            self.follow(
                Route::back_to(guard.path, guard.kind),
                guard.token,
                guard.kind,
                &mut payer,
            );
        }
        self.mark_entry(payer);

        let now: u64 = self.meter.billed_time();
        let Some((poll, guards)) = self
            .stack
            .open_mut()
            .get_mut(base..)
            .and_then(<[_]>::split_first_mut)
        else {
            return Token::NONE;
        };
        for (frame, guard) in guards.iter_mut().zip(task.suspended.drain(..)) {
            frame.start = now.wrapping_sub(guard.ticks_so_far);
        }
        if let Route::Call(_) = route {
            let node: &'static Node = self.current;
            node.open_call();
            node.note_async();
            task.path = node.path;
            task.call = Some(Call {
                first_poll_tick: self.meter.last_tick(),
                kind: kind_of_call(poll.resume, node),
            });
        }
        token
    }

    pub(crate) fn end_poll(&mut self, token: Token, task: &mut Task, outcome: Outcome) {
        self.mark(Some(self.current), Edge::Exit);
        let now: u64 = self.meter.billed_time();
        let Some(base) = self.stack.position(token) else {
            return;
        };
        let Some((&poll, guards)) = self.stack.open().get(base..).and_then(<[_]>::split_first)
        else {
            return;
        };
        let allocates: bool = guards.len() > task.suspended.capacity();
        task.suspended.extend(guards.iter().map(|frame| Suspended {
            token: frame.token,
            path: frame.node.path,
            kind: frame.kind,
            ticks_so_far: now.wrapping_sub(frame.start),
        }));
        if outcome != Outcome::Pending
            && let Some(call) = task.call.take()
        {
            let start: u64 = call.first_poll_tick.max(registry::reset_tick());
            let is_timed: bool = outcome == Outcome::Ready && call.kind == Kind::Call;
            task.site = None;
            poll.node.note_async();
            poll.node
                .close_call(is_timed.then(|| self.meter.last_tick().saturating_sub(start)));
        }
        self.current = poll.resume;
        self.stack.truncate(base);
        if allocates {
            self.resume();
        }
    }

    /// Pushes a frame for the node at the end of `route`. If that takes the library's own work,
    /// `payer` pays up to here, and is cleared.
    fn follow(&mut self, route: Route, token: Token, kind: Kind, payer: &mut Payer) {
        if let Some(node) = self.find(route).filter(|_| self.stack.has_room()) {
            return self.push(token, node, kind);
        }
        let _errno = SavedErrno::save();
        if let Some(payer) = payer.take() {
            self.mark(Some(payer), Edge::Entry);
        }
        let node: &'static Node = self.make(route);
        if self.stack.make_room() {
            self.push(token, node, kind);
        } else {
            self.recording.names.note_overflow();
        }
    }

    fn find(&self, route: Route) -> Option<&'static Node> {
        match route {
            Route::Call(site) => self.tree.find_node(self.current, site),
            Route::Resumption(path) => self
                .tree
                .find_node(self.find(Route::Context(path.parent))?, &path.name.site),
            Route::Context(path) => self
                .open_node(path)
                .or_else(|| self.tree.find_anchor(self.current.location, path)),
        }
    }

    fn make(&mut self, route: Route) -> &'static Node {
        match route {
            Route::Call(site) => self.tree.child(self.current, site),
            Route::Resumption(path) => {
                let parent: &'static Node = self.make(Route::Context(path.parent));
                self.tree.child(parent, &path.name.site)
            }
            Route::Context(path) => self
                .open_node(path)
                .unwrap_or_else(|| self.tree.anchor(self.current.location, path)),
        }
    }

    /// The node for `path`, if that is open on this thread, even if it is suspended.
    fn open_node(&self, path: Option<&'static Path>) -> Option<&'static Node> {
        let below = self.stack.open().iter().rev().map(|frame| frame.resume);
        std::iter::once(self.current)
            .chain(below)
            .find(|node| node.path == path)
    }
}
