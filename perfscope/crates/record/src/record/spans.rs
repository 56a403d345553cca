//! Tracing's spans as calls. A span's call lasts from its creation until it is closed, and each
//! entry is a poll, on whichever thread.

use rustc_hash::FxHashMap;

use super::history::{History, Label, MaybeHistory};
use super::names::Path;
use super::node::{Flags, Node};
use super::recorder::Recorder;
use super::site::{Site, SpanSource};
use super::stack::Token;
use super::task::{PollOutcome, Route, Task};

/// The site for each callsite that this thread has seen, by the address of its metadata. It has
/// none if it is a counted function's.
pub(super) type SpanSites = FxHashMap<usize, Option<&'static Site>>;

/// Where a span's entries are charged.
#[derive(Clone, Copy, Debug)]
pub struct SpanRegion {
    pub path: Option<&'static Path>,
    /// Otherwise the span has no call, and only carries the path at which it was made.
    pub is_call: bool,
}

#[derive(Clone, Copy)]
pub enum Parent {
    /// Whatever region is open on this thread.
    Current,
    Given(Option<&'static Path>),
}

impl SpanRegion {
    #[inline(always)]
    pub fn task(self) -> Task {
        match self.path {
            Some(path) if self.is_call => Task::resuming(path),
            path => Task::under(path),
        }
    }
}

impl<'nodes> Recorder<'nodes> {
    /// `describe` gives the region's name and the span's source, if the callsite is new.
    #[inline(always)]
    pub fn site_of_span(
        &mut self,
        callsite: usize,
        describe: impl FnOnce() -> (String, Option<SpanSource>),
    ) -> Option<&'static Site> {
        if let Some(&site) = self.span_sites.get(&callsite) {
            return site;
        }
        self.while_paused(|recorder| {
            let ((name, source), names) = (describe(), &recorder.recording.names);
            let is_counted: bool = source.is_some_and(|it| names.is_span_of_function(&it));
            let site: Option<&Site> = (!is_counted).then(|| names.intern(&name).site);
            recorder.span_sites.insert(callsite, site);
            site
        })
    }

    /// Begins a span's call, if it has a site that is recorded. The task is for closing it.
    pub fn open_span(&mut self, site: Option<&'static Site>, parent: Parent) -> (SpanRegion, Task) {
        let path: Option<&Path> = match parent {
            Parent::Current => self.current.path,
            Parent::Given(path) => path,
        };
        let mut task = Task::under(path);
        let Some(site) = site.filter(|site| !(self.selection.is_on && self.skips(site))) else {
            return (
                SpanRegion {
                    path,
                    is_call: false,
                },
                task,
            );
        };
        let parent: &Node = self.reach(Route::Context(path));
        let node: &Node = (self.tree.find_node(parent, site))
            .unwrap_or_else(|| self.while_paused(|it| it.tree.child(parent, site)));
        self.note_time(node);
        self.open_task(&mut task, parent, node);
        (
            SpanRegion {
                path: node.path,
                is_call: true,
            },
            task,
        )
    }

    pub fn close_span(&mut self, path: &'static Path, task: &mut Task) {
        let node: &Node = self.reach(Route::Resumption(path));
        if node.polls.get().is_none() {
            self.while_paused(|_| node.polls.get_or_init(Box::default));
        }
        self.note_time(node);
        let ticks: Option<u64> = self.close_task(task, node, PollOutcome::Ready);
        if let Some((polls, ticks)) = node.polls.get().zip(ticks) {
            polls.lifetime_ticks.add(ticks);
        }
        match node.is_stopped() {
            true => node.close_call(None, None),
            false => self.close_call(node, ticks),
        }
        let is_slow = |&ticks: &u64| {
            self.observer
                .as_ref()
                .is_some_and(|it| it.may_be_slow(node, ticks))
        };
        if let Some(ticks) = ticks.filter(is_slow) {
            let (began, epoch) = (self.meter.shared_time().saturating_sub(ticks), self.epoch);
            let history: &mut History = self.history_in(&mut task.history);
            history.catch_up(epoch);
            self.keep_if_slow(node, ticks, began, history);
        }
        self.recycle(task.history.take());
    }

    /// The label of a span's call, for its fields to be written to.
    pub fn label_of_span<'a>(&mut self, task: &'a mut Task) -> &'a mut Label {
        &mut self.history_in(&mut task.history).label
    }

    /// Adds the entry that this thread has just left to its span's call.
    pub fn add_last_entry_to(&mut self, task: &mut Task) {
        let last: Option<MaybeHistory> = self.observer.as_mut().map(|it| it.of_last_span.take());
        let last: MaybeHistory = last.unwrap_or_default();
        if let Some(entry) = &last.0 {
            let history: &mut History = self.history_in(&mut task.history);
            history.catch_up(entry.epoch);
            history.amounts.add(&entry.amounts);
            history.polls += entry.polls;
            history.inside_ticks += entry.inside_ticks;
            if !entry.label.as_str().is_empty() {
                history.label.clone_from(&entry.label);
            }
        }
        self.recycle(last);
    }

    #[inline(always)]
    pub fn has_frame(&self, token: Token) -> bool {
        self.stack.position(token).is_some()
    }

    /// For a span that is left on a thread that did not enter it. The one that did goes on charging it.
    #[cold]
    pub fn note_stray_exit(&mut self, path: &'static Path) {
        let node: &Node = self.reach(Route::Resumption(path));
        node.note(Flags::MAY_BE_INTERLEAVED);
    }

    /// Lets the frame that `token` has just been given be closed by another.
    #[inline(always)]
    pub fn rename_frame(&mut self, token: Token, new: Token) {
        if let Some(frame) = self.stack.top().filter(|frame| frame.token == token) {
            frame.token = new;
        }
        if let Some(observer) = &mut self.observer {
            observer.rename(token, new);
        }
    }

    fn reach(&mut self, route: Route) -> &'nodes Node {
        (self.find(route)).unwrap_or_else(|| self.while_paused(|recorder| recorder.make(route)))
    }

    /// Crosses an edge, for the time of a call of `node`, and to carry out any reset.
    fn note_time(&mut self, node: &Node) {
        if !node.is_stopped() || self.awaits_reset() {
            self.pause();
        }
    }
}
