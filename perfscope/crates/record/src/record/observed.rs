//! Single calls: the slowest of each row, or the latest for a timeline.
//!
//! A call's counts are the thread's totals at its end, less those at its start. Nearly always only
//! time has been charged since the last call began at the same depth. The totals that were noted
//! for that call then still hold, and an entry copies nothing.

use perfscope_profile::profile::SliceKind;

use super::budget::Detail;
use super::history::{History, Label, MaybeHistory};
use super::names::Path;
use super::node::Node;
use super::recorder::Recorder;
use super::recording::Setup;
use super::stack::{Frame, FrameKind, Token};
use super::task::{PollOutcome, Task};
use super::timeline::{RecordedSlice, SliceWriter};
use crate::counters::Amounts;
use crate::sys::allocations;

/// Calls that are nested deeper are not kept. Closing one out of turn moves all that are above it.
pub(super) const MAX_OPEN: usize = 1024;

/// Unused histories that a thread holds on to, so that a future's call need not allocate one.
const MAX_SPARE: usize = 64;

/// In place of a count of changes, for totals that must be copied again.
const STALE: u64 = u64::MAX;

pub(super) struct Observer {
    /// The first `open` are of the frames that are being observed, the outermost first.
    starts: Vec<StretchStart>,
    open: usize,
    /// For each node, by its position, the ticks up to which a call is known not to be among the
    /// slowest.
    pub(super) thresholds: Vec<u64>,
    /// The threshold of a node that has none yet.
    first_threshold: u64,
    timeline: Option<SliceWriter>,
    #[expect(clippy::vec_box, reason = "each is handed to a task")]
    spare: Vec<Box<History>>,
    /// What the span that was left last had come to, for its layer to collect.
    #[cfg(feature = "tracing")]
    pub(super) of_last_span: MaybeHistory,
    /// As `worker-4711`, for the spans that are left here and closed elsewhere.
    #[cfg(feature = "tracing")]
    pub(super) thread: std::sync::Arc<str>,
    /// The counts of the stretch that has just ended.
    stretch: Amounts,
}

struct StretchStart {
    token: Token,
    /// The recorder's count of changes when `totals` were copied.
    changes: u64,
    /// In continuous ticks, and in the program's time.
    tick: u64,
    program_time: u64,
    /// The counters were not read then.
    lacks_counts: bool,
    history: MaybeHistory,
    totals: Amounts,
}

impl Observer {
    /// It keeps nothing until [`Recorder::start_observing`], but calibration sees what it costs.
    pub(super) fn new(setup: &Setup) -> Option<Box<Observer>> {
        setup.keeps_calls().then(|| {
            Box::new(Observer {
                starts: Vec::new(),
                open: 0,
                thresholds: Vec::new(),
                first_threshold: u64::MAX,
                timeline: setup.has_timeline.then(SliceWriter::new),
                spare: Vec::with_capacity(MAX_SPARE),
                #[cfg(feature = "tracing")]
                of_last_span: MaybeHistory::default(),
                #[cfg(feature = "tracing")]
                thread: super::slowest::this_thread().into(),
                stretch: Amounts::zero(setup.plan.slot_count),
            })
        })
    }

    #[inline(always)]
    fn position(&self, token: Token) -> Option<usize> {
        let open: &[StretchStart] = self.starts.get(..self.open)?;
        open.iter().rposition(|start| start.token == token)
    }

    /// Takes a start off the stack. Gives its new position, which holds until the next entry.
    #[inline(always)]
    fn close(&mut self, token: Token) -> Option<usize> {
        let position: usize = self.position(token)?;
        self.open -= 1;
        if position < self.open {
            self.move_to_top(position);
        }
        Some(self.open)
    }

    #[cold]
    #[inline(never)]
    fn move_to_top(&mut self, position: usize) {
        self.starts[position..=self.open].rotate_left(1);
    }

    #[inline(always)]
    fn keeps_slowest(&self) -> bool {
        self.first_threshold == 0
    }

    #[inline(always)]
    pub(super) fn may_be_slow(&self, node: &Node, ticks: u64) -> bool {
        let threshold: Option<&u64> = self.thresholds.get(node.position as usize);
        ticks > threshold.copied().unwrap_or(self.first_threshold)
    }
}

impl<'nodes> Recorder<'nodes> {
    /// Call once the thread is published.
    pub(super) fn start_observing(&mut self) {
        let (recording, calibration) = (self.recording, self.calibration());
        if let Some(observer) = &mut self.observer {
            if recording.setup.slowest > 0 {
                observer.first_threshold = 0;
            }
            if let Some(writer) = &mut observer.timeline {
                writer.publish(recording, &self.meter.counters().availability, calibration);
            }
        }
    }

    /// Has the open calls start again from the reset that begins `epoch`, which the meter is at.
    #[cold]
    pub(super) fn restart_observing(&mut self, epoch: u64) {
        self.with_observer(|recorder, observer| {
            observer.thresholds.fill(0);
            for start in &mut observer.starts[..observer.open] {
                recorder.note_start(start);
                // The interval that is being ended is yet to be charged, so a later call must not
                // reuse these totals.
                start.changes = STALE;
                (start.history.0.iter_mut()).for_each(|history| history.catch_up(epoch));
            }
        });
    }

    /// Call just after the edge that began the frame with this token.
    #[inline(always)]
    pub(super) fn observe_entry(&mut self, token: Token, history: MaybeHistory) {
        let times: (u64, u64) = (self.shared_time(), self.program_time());
        let Some(observer) = &mut self.observer else {
            return;
        };
        match observer.starts.get_mut(observer.open) {
            Some(start) if start.changes == self.changes => {
                (start.tick, start.program_time) = times;
                (start.token, start.lacks_counts) = (token, self.window.is_open());
                // A start that is not in use has no history, and a guard brings none.
                if history.0.is_some() {
                    start.history = history;
                }
                observer.open += 1;
            }
            _ => self.observe_entry_after_change(token, history),
        }
    }

    #[inline(never)]
    fn observe_entry_after_change(&mut self, token: Token, history: MaybeHistory) {
        let is_full = |observer: &Observer| observer.open == observer.starts.len();
        if self.observer.as_deref().is_some_and(is_full) {
            self.add_starts();
        }
        self.with_observer(
            |recorder, observer| match observer.starts.get_mut(observer.open) {
                Some(start) => {
                    recorder.note_start(start);
                    (start.token, start.history) = (token, history);
                    observer.open += 1;
                }
                None => recorder.recording.slowest.note_too_deep(),
            },
        );
    }

    #[cold]
    fn add_starts(&mut self) {
        let slot_count: usize = self.recording.setup.plan.slot_count;
        let blank = || StretchStart {
            token: Token::NONE,
            changes: STALE,
            tick: 0,
            program_time: 0,
            lacks_counts: false,
            history: MaybeHistory::default(),
            // Ones, so that the pages fault now and not inside a region.
            totals: Amounts {
                slots: vec![1; slot_count],
                ..Amounts::default()
            },
        };
        if self.observer.as_ref().is_some_and(|it| it.open < MAX_OPEN) {
            self.run_uncharged(|_, observer| {
                observer
                    .starts
                    .resize_with((2 * observer.open).max(8), blank)
            });
        }
    }

    fn note_start(&self, start: &mut StretchStart) {
        self.copy_totals_to(&mut start.totals);
        start.changes = self.changes;
        (start.tick, start.program_time) = (self.shared_time(), self.program_time());
        start.lacks_counts = self.window.is_open();
    }

    /// Observes a frame that began with no reading of the clock, from its rough start.
    #[cold]
    fn observe_late(&mut self, frame: &Frame<'nodes>, history: MaybeHistory) {
        let ticks: u64 = self.program_time().wrapping_sub(frame.start);
        self.observe_entry(frame.token, history);
        if let Some(observer) = &mut self.observer
            && let Some(position) = observer.position(frame.token)
        {
            let start: &mut StretchStart = &mut observer.starts[position];
            (start.tick, start.program_time) = (start.tick.saturating_sub(ticks), frame.start);
            start.lacks_counts = true;
        }
    }

    /// Call just after the edge that ended a frame. `call_ticks` is the time of a call that has
    /// ended with it.
    #[inline(always)]
    pub(super) fn observe_exit(
        &mut self,
        frame: &Frame<'nodes>,
        mut task: Option<&mut Task>,
        call_ticks: Option<u64>,
    ) {
        let Some(observer) = &self.observer else {
            return;
        };
        if frame.detail == Detail::Stamped && observer.position(frame.token).is_none() {
            let ticks: u64 = self.program_time().wrapping_sub(frame.start);
            if call_ticks
                .or(self.time_if_known(frame.detail, ticks))
                .is_some()
            {
                let history = (task.as_deref_mut())
                    .map_or_else(MaybeHistory::default, |it| it.history.take());
                self.observe_late(frame, history);
            }
        }
        let Some(observer) = &mut self.observer else {
            return;
        };
        let Some(position) = observer.close(frame.token) else {
            return;
        };
        let slow_ticks: Option<u64> =
            call_ticks.filter(|&ticks| observer.may_be_slow(frame.node, ticks));
        // A span's call goes on after each of its entries.
        let goes_on: bool = frame.kind == FrameKind::Poll
            && task
                .as_deref()
                .is_none_or(|task| task.outcome == PollOutcome::Pending)
            && observer.keeps_slowest();
        if goes_on
            || slow_ticks.is_some()
            || observer.timeline.is_some()
            || observer.starts[position].history.0.is_some()
        {
            self.observe_notable_exit(frame, task, goes_on, slow_ticks);
        }
    }

    #[inline(never)]
    fn observe_notable_exit(
        &mut self,
        frame: &Frame<'nodes>,
        task: Option<&mut Task>,
        goes_on: bool,
        slow_ticks: Option<u64>,
    ) {
        let mut history =
            self.end_observed_stretch(frame.node.path, frame.kind, goes_on || slow_ticks.is_some());
        if let Some((ticks, history)) = slow_ticks.zip(history.0.as_deref_mut()) {
            history.lacks_counts |= task.as_deref().is_some_and(|task| task.lacks_counts);
            let began: u64 = task
                .as_ref()
                .map_or(history.began, |_| self.shared_time().saturating_sub(ticks));
            self.keep_if_slow(frame.node, ticks, began, history);
        }
        match (task, &mut self.observer) {
            (Some(task), _) if task.outcome == PollOutcome::Pending => {
                std::mem::swap(&mut task.history, &mut history)
            }
            #[cfg(feature = "tracing")]
            (None, Some(observer)) if goes_on => {
                std::mem::swap(&mut observer.of_last_span, &mut history)
            }
            _ => {}
        }
        self.recycle(history);
    }

    /// Call just after the edge at which a guard was suspended with its future.
    pub(super) fn observe_suspension(
        &mut self,
        token: Token,
        path: Option<&'static Path>,
    ) -> MaybeHistory {
        match self.observer.as_mut().and_then(|it| it.close(token)) {
            Some(_) => {
                self.end_observed_stretch(path, FrameKind::Poll, self.recording.setup.slowest > 0)
            }
            None => MaybeHistory::default(),
        }
    }

    /// Ends the stretch of the start that was closed last, and puts it on the timeline. Gives its
    /// call's history, which has the stretch too if it `is_needed`.
    #[inline(never)]
    fn end_observed_stretch(
        &mut self,
        path: Option<&'static Path>,
        kind: FrameKind,
        is_needed: bool,
    ) -> MaybeHistory {
        let ended: u64 = self.shared_time();
        let outcome = self.with_observer(|recorder, observer| {
            let (start, stretch) = (&mut observer.starts[observer.open], &mut observer.stretch);
            let ticks: u64 = recorder.program_time().wrapping_sub(start.program_time);
            let lacks_counts: bool = start.lacks_counts || recorder.window.lag > 0;
            let has_counts: bool = !lacks_counts && start.changes != recorder.changes;
            if has_counts {
                recorder.copy_totals_to(stretch);
                stretch.subtract(&start.totals);
                stretch.running_ticks = ticks.saturating_sub(stretch.switched_ticks);
            }
            let history: MaybeHistory = start.history.take();
            let is_full: bool = (observer
                .timeline
                .as_ref()
                .zip(path)
                .filter(|_| !lacks_counts))
            .is_some_and(|(writer, path)| {
                let kind: SliceKind = match kind {
                    FrameKind::Poll => SliceKind::Poll,
                    FrameKind::Visit => SliceKind::Context,
                    _ => SliceKind::Call,
                };
                let label: &str = history.0.as_ref().map_or("", |it| it.label.as_str());
                let slice = RecordedSlice::new(path, kind, start.tick..ended, ticks);
                writer.push(slice, has_counts.then_some(stretch), label)
            });
            (
                history,
                start.tick,
                ticks,
                has_counts,
                lacks_counts,
                is_full,
            )
        });
        let Some((mut history, began, ticks, has_counts, lacks_counts, is_full)) = outcome else {
            return MaybeHistory::default();
        };
        if is_needed {
            let epoch: u64 = self.epoch;
            let history: &mut History = self.history_in(&mut history);
            history.catch_up(epoch);
            match self.observer.as_ref().filter(|_| has_counts) {
                Some(observer) => history.amounts.add(&observer.stretch),
                None => history.amounts.running_ticks += ticks,
            }
            if history.polls == 0 {
                history.began = began;
            }
            history.lacks_counts |= lacks_counts;
            history.polls += 1;
            history.inside_ticks += ended.saturating_sub(began);
        }
        if is_full {
            self.run_uncharged(|_, observer| {
                observer.timeline.as_ref().map(SliceWriter::hand_over)
            });
        }
        history
    }

    /// Labels the call with this token, or with none the innermost.
    pub fn label(&mut self, token: Option<Token>, label: &Label) {
        self.leave_hot_way();
        let frame: Option<&Frame> =
            token.map_or_else(|| self.innermost_frame(), |it| self.stack.find(it));
        let Some(&frame) = frame else {
            return;
        };
        if token.is_none() && self.may_be_in_skipped(frame.token) {
            return;
        }
        if let (FrameKind::Call | FrameKind::Poll, Some(listing)) = (frame.kind, frame.listing) {
            listing.set_label(label.as_str());
        }
        let position = |recorder: &Self| recorder.observer.as_ref()?.position(frame.token);
        if frame.detail == Detail::Stamped && position(self).is_none() {
            self.observe_late(&frame, MaybeHistory::default());
        }
        let Some(position) = position(self) else {
            return;
        };
        let take = |_: &mut Self, observer: &mut Observer| observer.starts[position].history.take();
        let mut history: MaybeHistory = self.with_observer(take).unwrap_or_default();
        self.history_in(&mut history).label.clone_from(label);
        self.with_observer(|_, observer| observer.starts[position].history = history);
    }

    /// It passes over the span that `#[instrument]` makes inside a counted function's own frame.
    pub(super) fn innermost_frame(&self) -> Option<&Frame<'nodes>> {
        let is_twin = |frame: &Frame| {
            frame.token.is_span_of_counted_function() && std::ptr::eq(frame.node, frame.resume)
        };
        let mut frames = self.stack.frames().iter().rev();
        frames.find(|frame| frame.kind != FrameKind::Hole && !is_twin(frame))
    }

    /// The history in `place`, which gets a blank one if it has none.
    pub(super) fn history_in<'a>(&mut self, place: &'a mut MaybeHistory) -> &'a mut History {
        place.0.get_or_insert_with(|| {
            let slot_count: usize = self.recording.setup.plan.slot_count;
            let new = || Box::new(History::new(slot_count));
            (self.observer.as_mut().and_then(|it| it.spare.pop()))
                .or_else(|| self.run_uncharged(|_, _| new()))
                .unwrap_or_else(new)
        })
    }

    pub(super) fn recycle(&mut self, mut history: MaybeHistory) {
        if let Some(observer) = self
            .observer
            .as_mut()
            .filter(|it| it.spare.len() < MAX_SPARE)
            && let Some(mut history) = history.0.take()
        {
            history.forget_polls();
            history.label.clear();
            allocations::uncounted(|| history.thread = None);
            observer.spare.push(history);
        }
    }

    /// `work` must cross no edge.
    #[inline(always)]
    fn with_observer<T>(&mut self, work: impl FnOnce(&mut Self, &mut Observer) -> T) -> Option<T> {
        let mut observer: Box<Observer> = self.observer.take()?;
        let result: T = work(self, &mut observer);
        self.observer = Some(observer);
        Some(result)
    }

    /// Runs work that may allocate or wait, and charges it to no region.
    pub(super) fn run_uncharged<T>(
        &mut self,
        work: impl FnOnce(&mut Self, &mut Observer) -> T,
    ) -> Option<T> {
        allocations::uncounted(|| self.while_paused(|recorder| recorder.with_observer(work)))
    }
}
