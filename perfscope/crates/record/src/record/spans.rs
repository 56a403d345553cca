//! Tracing's spans as calls, with the rows that `#[counted]` gives the same code.
//!
//! A span is closed only once its last child is, so its call runs from its first entry to its last
//! exit. A function enters its span once. A future enters it for each poll, and once more to be dropped.

use std::ptr;
use std::sync::atomic::{
    AtomicBool, AtomicI64, AtomicU8, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed,
};

use rustc_hash::FxHashMap;

use super::budget::Detail;
use super::general::General;
use super::history::{History, Label, MaybeHistory};
use super::listing::Listing;
use super::lock::Lock;
use super::names::Path;
use super::node::{Flags, Node};
use super::recorder::Recorder;
use super::recording::Recording;
use super::site::{Site, SpanSource};
use super::stack::{FrameKind, Token};
use super::task::{Route, Task};

/// The site for each callsite that this thread has seen, by the address of its metadata. It has
/// none if it is a counted function's.
pub(super) type SpanSites = FxHashMap<usize, Option<&'static Site>>;

/// What is kept of one span. It must not move while it is entered, since its address is its token.
///
/// Tracing orders the entries of a span that goes from thread to thread, and its close after them.
/// Where entries overlap, any of their times will do, so nothing here needs more than `Relaxed`.
pub struct RecordedSpan {
    /// Where its entries are charged.
    pub path: Option<&'static Path>,
    role: Role,
    open_entries: AtomicU32,
    is_reentered: AtomicBool,
    /// The [`Detail`] of its first entry.
    detail: AtomicU8,
    /// In continuous ticks: its first entry, or until then its creation.
    began: AtomicU64,
    /// Its latest exit, or 0 before the first.
    left_at: AtomicU64,
    /// Until its first exit, the program's time at its first entry. From then on, the length of
    /// that entry.
    program_ticks: AtomicU64,
    /// The address of the node that it was last in.
    last_node: AtomicUsize,
    /// As a [`Task`] has them.
    held_bytes: AtomicI64,
    history: Lock<MaybeHistory>,
    listing: Option<&'static Listing>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// An outermost call, or recursion.
    Call(FrameKind),
    /// It only carries the path at which it was made.
    Skipped,
    /// It too only carries its path, since `#[counted]` counts its function already.
    OfCountedFunction,
}

#[derive(Clone, Copy)]
pub enum Parent {
    /// Whatever region is open on this thread.
    Current,
    Given(Option<&'static Path>),
}

impl RecordedSpan {
    fn new(path: Option<&'static Path>, role: Role, now: u64) -> RecordedSpan {
        RecordedSpan {
            path,
            role,
            open_entries: AtomicU32::new(0),
            is_reentered: AtomicBool::new(false),
            detail: AtomicU8::new(Detail::Full as u8),
            began: AtomicU64::new(now),
            left_at: AtomicU64::new(0),
            program_ticks: AtomicU64::new(0),
            last_node: AtomicUsize::new(0),
            held_bytes: AtomicI64::new(0),
            history: Lock::default(),
            listing: None,
        }
    }

    #[inline(always)]
    pub fn is_call(&self) -> bool {
        matches!(self.role, Role::Call(_))
    }

    /// The token of each of its entries. The span's id would not do, since two registries give out
    /// the same ids.
    #[inline(always)]
    pub fn token(&self) -> Token {
        Token::of_span(
            ptr::from_ref(self).addr(),
            self.role == Role::OfCountedFunction,
        )
    }

    /// The task to poll for an entry, and whether that begins a call.
    #[inline(always)]
    pub fn begin_entry(&self) -> (Task, bool) {
        let (Some(path), Role::Call(kind)) = (self.path, self.role) else {
            return (Task::under(self.path), false);
        };
        // Only a span that is open already pays for a locked instruction. A race can leave the count
        // too low but never too high, so it is right again once all have left.
        let is_alone: bool = self.open_entries.load(Relaxed) == 0;
        match is_alone {
            true => self.open_entries.store(1, Relaxed),
            false => _ = self.open_entries.fetch_add(1, Relaxed),
        }
        let left_at: u64 = self.left_at.load(Relaxed);
        let is_first: bool = is_alone && left_at == 0;
        if !is_first {
            self.is_reentered.store(true, Relaxed);
        }
        let suspended_at: u64 = if is_alone { left_at } else { 0 };
        let mut task = Task::resuming(path, kind, suspended_at, self.listing);
        task.held_bytes = self.held_bytes.load(Relaxed);
        (task, is_first)
    }

    #[inline(always)]
    pub fn end_entry(&self) {
        match self.open_entries.load(Relaxed) {
            0 | 1 => {
                self.open_entries.store(0, Relaxed);
                self.listing.inspect(|listing| listing.suspend());
            }
            _ => _ = (self.open_entries).fetch_update(Relaxed, Relaxed, |open| open.checked_sub(1)),
        }
    }

    /// Its label so far, which may be empty. `None` unless it is a call.
    pub fn label(&self) -> Option<Label> {
        let kept = |history: &mut MaybeHistory| Some(history.0.as_ref()?.label.clone());
        let label = || match self.listing {
            Some(listing) => listing.label(),
            None => self.history.with(kept)?,
        };
        self.is_call().then(|| label().unwrap_or(Label::EMPTY))
    }

    /// The detail of its first entry, reduced to the cases that the call's time depends on.
    #[inline(always)]
    fn detail(&self) -> Detail {
        match self.detail.load(Relaxed) {
            code if code == Detail::Clockless as u8 => Detail::Stamped,
            code if code == Detail::Drawn as u8 => Detail::Drawn,
            _ => Detail::Full,
        }
    }
}

impl Recording {
    /// For a span that is closed where nothing is recorded.
    #[cold]
    pub fn abandon_span(&self, span: &RecordedSpan) {
        self.listings.abandon(span.listing.into_iter());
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
            let is_counted: bool = source.is_some_and(|it| names.is_span_of_function(it, callsite));
            let site: Option<&Site> = (!is_counted).then(|| names.intern(&name).site);
            recorder.span_sites.insert(callsite, site);
            site
        })
    }

    /// The site whose name is that of `site`, and then `suffix`.
    pub fn site_with_suffix(&mut self, site: &'static Site, suffix: &str) -> &'static Site {
        if site.is_skipped() {
            return site;
        }
        let name: String = [&site.name(), suffix].concat();
        (self.find_site(&name)).unwrap_or_else(|| self.make_site(&name))
    }

    /// Counts a span's call, if it has a site that is recorded.
    pub fn open_span(&mut self, site: Option<&'static Site>, parent: Parent) -> RecordedSpan {
        let path: Option<&Path> = match parent {
            Parent::Current => self.current.path,
            Parent::Given(path) => path,
        };
        let site: &Site = match site {
            None => return RecordedSpan::new(path, Role::OfCountedFunction, 0),
            Some(site) if site.is_skipped() => return RecordedSpan::new(path, Role::Skipped, 0),
            Some(site) => site,
        };
        let parent: &Node = self.find_or_make(Route::Context(path));
        let node: &Node = (self.tree.find_node(parent, site))
            .unwrap_or_else(|| self.while_paused(|it| it.tree.child(parent, site)));
        self.restock_listings();
        let now: u64 = self.time_of_span();
        node.open_call(FrameKind::Poll);
        node.note(Flags::IS_SPAN);
        let listing: Option<&Listing> = self.listings.open(node.path, now);
        RecordedSpan {
            listing: listing.inspect(|listing| listing.suspend()),
            ..RecordedSpan::new(node.path, Role::Call(FrameKind::of_call(parent, node)), now)
        }
    }

    /// Call just after the edge of its first entry.
    #[inline(always)]
    pub fn begin_span(&self, span: &RecordedSpan) {
        span.detail.store(self.window.detail as u8, Relaxed);
        span.began.store(self.shared_time(), Relaxed);
        span.program_ticks.store(self.program_time(), Relaxed);
    }

    /// Call just before the edge of an exit. False if this thread is not in the span.
    #[inline(always)]
    pub fn prepare_to_leave_span(&self, span: &RecordedSpan) -> bool {
        let Some(frame) = self.stack.find(span.token()) else {
            return false;
        };
        if span.is_call() {
            span.last_node
                .store(ptr::from_ref(frame.node).addr(), Relaxed);
            // Every entry but the future's drop is a poll. Which one that is shows only at the
            // close, so the first goes uncounted in its place.
            if span.left_at.load(Relaxed) != 0 {
                frame.node.note(Flags::IS_ASYNC);
                frame.node.note_poll(true, None);
            }
        }
        true
    }

    /// Call just after the edge of an exit.
    #[inline(always)]
    pub fn note_span_exit(&self, span: &RecordedSpan) {
        let mut now: u64 = self.shared_time();
        // This exit read no clock, but may be the span's last. A short call whose start was timed
        // needs its end timed too.
        if !self.window.detail.reads_clock()
            && span.detail().reads_clock()
            && now.saturating_sub(span.began.load(Relaxed)) < self.window.long_call
        {
            now = self.meter.peek_shared_time().unwrap_or(now);
        }
        let left_at: u64 = span.left_at.load(Relaxed);
        if left_at == 0 {
            let began: u64 = span.program_ticks.load(Relaxed);
            (span.program_ticks).store(self.program_time().wrapping_sub(began), Relaxed);
        }
        if let Some(peaks) = &self.peaks {
            span.held_bytes.store(peaks.last_held, Relaxed);
        }
        span.left_at.store(now.max(left_at).max(1), Relaxed);
    }

    pub fn close_span(&mut self, span: &RecordedSpan) {
        let (Some(path), Role::Call(kind)) = (span.path, span.role) else {
            return;
        };
        self.listings.close(span.listing);
        self.restock_listings();
        if self.awaits_reset() {
            self.pause();
        }
        let left_at: Option<u64> = Some(span.left_at.load(Relaxed)).filter(|&tick| tick != 0);
        let ended: u64 = left_at.unwrap_or_else(|| self.time_of_span());
        let node: &Node = self.find_or_make(Route::Resumption(path));
        node.note(Flags::IS_SPAN);
        if left_at.is_some() && span.last_node.load(Relaxed) != ptr::from_ref(node).addr() {
            node.note(Flags::IS_SPLIT);
        }
        if ended < self.resets.tick() {
            return node.forget_carried_call();
        }
        let began: u64 = span.began.load(Relaxed).max(self.resets.tick());
        let mut ticks: u64 = ended.saturating_sub(began);
        if left_at.is_some() && !span.is_reentered.load(Relaxed) {
            // As a guard's, its time leaves out the library's own work.
            ticks = ticks.min(span.program_ticks.load(Relaxed));
        }
        let Some(ending) = self.ending(kind, span.detail(), ticks) else {
            return;
        };
        self.close_call::<General>(node, ending);
        if self.observer.is_some() {
            span.history.with(|history| {
                if let Some(ticks) = ending.ticks() {
                    self.keep_span_if_slow(node, ticks, began, history);
                }
                self.recycle(history.take());
            });
        }
    }

    fn keep_span_if_slow(
        &mut self,
        node: &Node,
        ticks: u64,
        began: u64,
        history: &mut MaybeHistory,
    ) {
        if (self.observer.as_ref()).is_some_and(|it| it.may_be_slow(node, ticks)) {
            let epoch: u64 = self.epoch;
            let history: &mut History = self.history_in(history);
            history.catch_up(epoch);
            history.lacks_counts |= node.paces[0].detail() != Detail::Full;
            self.keep_if_slow(node, ticks, began, history);
        }
    }

    pub fn label_span(&mut self, span: &RecordedSpan, label: &Label) {
        span.listing
            .inspect(|listing| listing.set_label(label.as_str()));
        if self.recording.setup.slowest > 0 {
            (span.history).with(|history| self.history_in(history).label.clone_from(label));
        }
    }

    /// Adds the entry that this thread has just left to its span's call.
    pub fn add_last_entry_to(&mut self, span: &RecordedSpan) {
        let last: Option<MaybeHistory> = self.observer.as_mut().map(|it| it.of_last_span.take());
        let last: MaybeHistory = last.unwrap_or_default();
        if let Some(entry) = &last.0 {
            span.history.with(|history| {
                let history: &mut History = self.history_in(history);
                history.catch_up(entry.epoch);
                history.amounts.add(&entry.amounts);
                history.lacks_counts |= entry.lacks_counts;
                history.polls += entry.polls;
                history.inside_ticks += entry.inside_ticks;
                history.thread = self.observer.as_ref().map(|it| it.thread.clone());
                if !entry.label.as_str().is_empty() {
                    history.label.clone_from(&entry.label);
                }
            });
        }
        self.recycle(last);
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
