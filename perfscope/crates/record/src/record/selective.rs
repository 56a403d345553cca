//! Edges on a thread where some regions are skipped, or may be stopped by a budget.
//!
//! Such a thread has a state of its own in [`super::this_thread`], so that other threads' hot paths
//! know nothing of this. A skipped call is one lookup. A stopped call is counted and gets a frame,
//! so that the regions inside it keep their paths, but it reads no clock and no counter. Most
//! sites come here only once, and after that take [`super::shortcuts`].

use super::budget::Budget;
use super::children::Child;
use super::hot::end_software_interval;
use super::node::Node;
use super::recorder::Recorder;
use super::recording::Setup;
use super::site::Site;
use super::stack::{Frame, FrameKind, Token};
use super::task::{PollOutcome, Route, Task};
use crate::counters::Meter;

/// How many unmeasured frames are searched for their caller. Past that the innermost's node is
/// charged, whose work goes to the caller on its path: the same one, unless there is recursion.
const FRAMES_SEARCHED: usize = 64;

pub(super) struct Selection {
    pub(super) is_on: bool,
    /// And nothing is kept of single calls, so that a measured one has a hot path.
    has_only_software: bool,
    /// The frames that were pushed with no edge.
    pub(super) unmeasured_frames: u64,
    /// The calls and polls that may be measured before the budget is next looked at.
    pub(super) until_review: u64,
    pub(super) budget: Option<Box<Budget>>,
}

impl Selection {
    pub(super) fn new(setup: &Setup, meter: &Meter) -> Selection {
        Selection {
            is_on: setup.is_selective(),
            has_only_software: meter.has_only_software() && !setup.keeps_calls(),
            unmeasured_frames: 0,
            until_review: u64::MAX,
            budget: None,
        }
    }
}

impl<'nodes> Recorder<'nodes> {
    /// The node that the current interval belongs to: the innermost that is being measured.
    #[inline(always)]
    pub(super) fn charged(&self) -> &'nodes Node {
        match self.current.is_stopped() {
            true => self.caller_of_unmeasured(),
            false => self.current,
        }
    }

    #[inline(never)]
    fn caller_of_unmeasured(&self) -> &'nodes Node {
        let frames = self.stack.frames().iter().rev().take(FRAMES_SEARCHED);
        (frames.filter(|frame| frame.kind != FrameKind::Hole))
            .take_while(|frame| {
                matches!(
                    frame.kind,
                    FrameKind::UnmeasuredCall | FrameKind::UnmeasuredVisit
                )
            })
            .last()
            .map_or(self.current, |frame| frame.resume)
    }

    /// The hot path of an entry, measured or not.
    #[inline(always)]
    pub(crate) fn enter_selectively(&mut self, site: &'static Site) -> Option<Token> {
        let child: Child = self.tree.find_child(self.current, site)?;
        if !matches!(child.kind, FrameKind::Call | FrameKind::Recursion) {
            return self.enter_unmeasured_child(child);
        }
        let token: Token = self.push_measured(child.node, child.kind)?;
        child.node.open_call();
        Some(token)
    }

    /// The hot path of an entry that is not measured.
    #[inline(always)]
    pub(crate) fn enter_unmeasured(&mut self, site: &'static Site) -> Option<Token> {
        self.enter_unmeasured_child(self.tree.find_child(self.current, site)?)
    }

    #[inline(always)]
    fn enter_unmeasured_child(&mut self, Child { node, kind }: Child<'nodes>) -> Option<Token> {
        match kind {
            FrameKind::UnmeasuredCall => self
                .push_unmeasured(node, kind)
                .inspect(|_| node.open_call()),
            FrameKind::Skipped => Some(Token::NONE),
            _ => None,
        }
    }

    #[inline(always)]
    fn push_unmeasured(&mut self, node: &'nodes Node, kind: FrameKind) -> Option<Token> {
        if self.awaits_reset() {
            return None;
        }
        let token: Token = (self.stack).try_push(node, self.current, kind, |_| Some(()))?;
        self.current = node;
        self.selection.unmeasured_frames += 1;
        node.note_unmeasured();
        Some(token)
    }

    #[inline(always)]
    fn push_measured(&mut self, node: &'nodes Node, kind: FrameKind) -> Option<Token> {
        if !self.selection.has_only_software
            || self.selection.until_review == 0
            || self.current.is_stopped()
        {
            return None;
        }
        let token: Token = self.push_after(node, kind, end_software_interval)?;
        self.note_measured(node);
        Some(token)
    }

    #[inline(always)]
    fn note_measured(&mut self, node: &Node) {
        self.selection.until_review = self.selection.until_review.saturating_sub(1);
        node.measured.add(1);
    }

    /// The hot path of an exit that is not measured.
    #[inline(always)]
    pub(crate) fn exit_unmeasured(&mut self, token: Token) -> Option<()> {
        let (depth, frame): (usize, &Frame) = self.stack.top_if(token)?;
        match frame.kind {
            _ if self.awaits_reset() => return None,
            FrameKind::UnmeasuredCall => frame.node.close_call(None, None),
            FrameKind::UnmeasuredVisit => {}
            _ => return None,
        }
        self.current = frame.resume;
        self.stack.pop_to(depth);
        Some(())
    }

    /// The hot path of an exit, measured or not.
    #[inline(always)]
    pub(crate) fn exit_selectively(&mut self, token: Token) -> Option<()> {
        if self.exit_unmeasured(token).is_some() {
            return Some(());
        }
        self.selection.has_only_software.then_some(())?;
        self.exit_quickly(token)
    }

    /// The hot path of a poll, measured or not.
    #[inline(always)]
    pub(crate) fn begin_poll_selectively(&mut self, task: &mut Task) -> Option<Token> {
        let (parent, route): (&Node, Route) = (self.current, task.plain_route()?);
        if matches!(route, Route::Context(path) if path == parent.path) {
            // The same region is charged either way, as under a span that is skipped.
            return self.push_unmeasured(parent, FrameKind::UnmeasuredVisit);
        }
        let Child { node, kind } = self.find_under_current(route)?;
        let token: Token = match kind {
            FrameKind::Skipped => return Some(Token::NONE),
            FrameKind::NewlyStopped if matches!(route, Route::Call(_)) => return None,
            _ if node.is_stopped() => self.push_unmeasured(node, FrameKind::UnmeasuredVisit)?,
            _ => node
                .polls
                .get()
                .and_then(|_| self.push_measured(node, FrameKind::Poll))?,
        };
        self.open_or_resume(task, route, parent, node);
        Some(token)
    }

    #[inline(always)]
    pub(crate) fn end_poll_selectively(
        &mut self,
        token: Token,
        task: &mut Task,
        outcome: PollOutcome,
    ) -> Option<()> {
        let node: &Node = self.stack.top_if(token)?.1.node;
        if self.exit_unmeasured(token).is_none() {
            self.selection.has_only_software.then_some(())?;
            return self.end_poll_quickly::<false>(token, task, outcome);
        }
        if outcome != PollOutcome::Pending && task.has_call() {
            self.close_task(task, node, outcome);
            node.close_call(None, None);
        }
        Some(())
    }

    /// Whether a call or a poll that no hot path has taken is recorded. If so it is measured, and
    /// counts against the budget.
    #[inline(never)]
    pub(super) fn admit(&mut self, route: Route) -> bool {
        if let Route::Call(site) = route {
            if self.skips(site) {
                return false;
            }
            self.add_shortcut_if_due(site);
        }
        if self.selection.until_review == 0 {
            self.while_paused(Recorder::review_budget);
        }
        // Stopping a context's region would not spare its edges.
        if let Some(node) = self
            .find(route)
            .filter(|_| !matches!(route, Route::Context(_)))
        {
            self.note_measured(node);
        }
        true
    }

    fn add_shortcut_if_due(&mut self, site: &'static Site) {
        let newly_stopped = |recorder: &Self| {
            let child: Child = recorder.tree.find_child(recorder.current, site)?;
            (child.kind == FrameKind::NewlyStopped).then_some(child.node)
        };
        if newly_stopped(self).is_some() {
            // Pausing may move the thread to another CPU's nodes.
            self.while_paused(|recorder| {
                if let Some(node) = newly_stopped(recorder) {
                    recorder.tree.leave_unmeasured(recorder.current, site);
                    recorder.add_shortcut(site, node);
                }
            });
        }
    }

    pub(super) fn skips(&mut self, site: &'static Site) -> bool {
        match self.tree.find_child(self.current, site) {
            Some(child) => child.kind == FrameKind::Skipped,
            None => self.while_paused(|it| it.tree.learn_if_skipped(it.current, site)),
        }
    }

    /// Stops the region that `sites` lead to from here, for calibration to find what that costs.
    pub fn stop(&mut self, sites: &[&Site]) {
        if let Some(node) = self.node_below(sites) {
            self.tree.stop([node]);
        }
    }
}
