//! Tracing's spans as calls. A span's call lasts from its creation until it is closed, and each
//! entry is a poll, on whichever thread.

use rustc_hash::FxHashMap;

use super::budget::Detail;
use super::general::General;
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
        let Some(site) = site.filter(|site| !site.is_left_out()) else {
            return (
                SpanRegion {
                    path,
                    is_call: false,
                },
                task,
            );
        };
        let parent: &Node = self.find_or_make(Route::Context(path));
        let node: &Node = (self.tree.find_node(parent, site))
            .unwrap_or_else(|| self.while_paused(|it| it.tree.child(parent, site)));
        task.open_span(parent, node, self.time_of_span());
        (
            SpanRegion {
                path: node.path,
                is_call: true,
            },
            task,
        )
    }

    pub fn close_span(&mut self, path: &'static Path, task: &mut Task) {
        let node: &Node = self.find_or_make(Route::Resumption(path));
        if node.polls.get().is_none() {
            self.while_paused(|_| node.polls.get_or_init(Box::default));
        }
        let now: u64 = self.time_of_span();
        task.outcome = PollOutcome::Ready;
        let Some(ending) = self.end_task(task, node, now) else {
            return;
        };
        let ticks: Option<u64> = ending.ticks();
        if let Some((polls, ticks)) = node.polls.get().zip(ticks) {
            polls.lifetime_ticks.add(ticks);
        }
        self.close_call::<General>(node, ending);
        let is_slow = |&ticks: &u64| {
            self.observer
                .as_ref()
                .is_some_and(|it| it.may_be_slow(node, ticks))
        };
        if let Some(ticks) = ticks.filter(is_slow) {
            let (began, epoch) = (now.saturating_sub(ticks), self.epoch);
            let history: &mut History = self.history_in(&mut task.history);
            history.catch_up(epoch);
            history.lacks_counts |= node.paces[0].detail() != Detail::Full;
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
            history.lacks_counts |= entry.lacks_counts;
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
        let node: &Node = self.find_or_make(Route::Resumption(path));
        node.note(Flags::MAY_BE_INTERLEAVED);
    }

    fn find_or_make(&mut self, route: Route) -> &'nodes Node {
        (self.find(route)).unwrap_or_else(|| self.while_paused(|recorder| recorder.make(route)))
    }

    /// The continuous tick. No edge is crossed for it, unless a reset or hibernation calls for one.
    fn time_of_span(&mut self) -> u64 {
        (self
            .meter
            .peek_shared_time()
            .filter(|_| !self.awaits_reset()))
        .unwrap_or_else(|| {
            self.pause();
            self.shared_time()
        })
    }
}
