//! The one entry and the one exit, which guards, polls, contexts and spans all use.
//!
//! Both are generic over a [`Way`] of reading the counts, and the compiler specialises them. After
//! changing either, run the `overhead` benchmark and the guest's `cost` test.

use super::budget::Detail;
use super::history::MaybeHistory;
use super::node::{Ending, Node};
use super::recorder::Recorder;
use super::stack::{Frame, FrameKind, Token};
use super::task::{Route, Task};

/// How an edge ends the current interval, and moves the thread from one node to the next.
pub(crate) trait Way {
    /// Whether single calls or peaks may be kept, calls listed, or samples taken.
    const KEEPS: bool;

    /// Pushes a frame, with the token `name` if one is given. `None` if it has done nothing.
    fn open<'nodes>(
        recorder: &mut Recorder<'nodes>,
        route: Route,
        task: Option<&mut Task>,
        name: Token,
    ) -> Option<Opened<'nodes>>;

    /// Pops the frame with this token. `None` if it has done nothing.
    fn close<'nodes>(
        recorder: &mut Recorder<'nodes>,
        token: Token,
        task: Option<&mut Task>,
    ) -> Option<Closed<'nodes>>;

    /// Makes room for the time of a call of `node`, unless the way has made sure of it before.
    #[inline(always)]
    fn make_room_for_time<'nodes>(_recorder: &mut Recorder<'nodes>, _node: &'nodes Node) {}

    /// The last step of an entry, and of an exit.
    #[inline(always)]
    fn finish_entry(_recorder: &mut Recorder, _task: Option<&mut Task>) {}
    #[inline(always)]
    fn finish_exit(_recorder: &mut Recorder) {}
}

pub(crate) struct Opened<'nodes> {
    pub(super) token: Token,
    pub(super) node: &'nodes Node,
    /// Whether a call that begins here is an outermost one, or recursion.
    pub(super) kind_of_call: FrameKind,
    pub(super) detail: Detail,
}

pub(crate) struct Closed<'nodes> {
    pub(super) frame: Frame<'nodes>,
    /// Since it was pushed. It means nothing if the frame is still [`Detail::Clockless`].
    pub(super) ticks: u64,
}

impl<'nodes> Recorder<'nodes> {
    /// Begins a guard's call, or with a `task` one of its polls.
    #[inline(always)]
    pub(crate) fn enter<W: Way>(
        &mut self,
        route: Route,
        mut task: Option<&mut Task>,
        name: Token,
    ) -> Option<Token> {
        let opened: Opened = W::open(self, route, task.as_deref_mut(), name)?;
        match task.as_deref_mut() {
            None => opened.node.open_call(opened.kind_of_call),
            Some(task) => self.begin_poll(task, route, &opened),
        }
        if W::KEEPS
            && let Some(peaks) = &mut self.peaks
        {
            let held: i64 = task.as_deref().map_or(0, |task| task.held_bytes);
            peaks.begin(opened.token, opened.node, held);
        }
        if W::KEEPS && opened.detail.reads_clock() {
            if task.is_none() && opened.kind_of_call == FrameKind::Call {
                self.list_guard();
            }
            let history =
                (task.as_deref_mut()).map_or_else(MaybeHistory::default, |it| it.history.take());
            self.observe_entry(opened.token, history);
        }
        if W::KEEPS {
            self.follow_with_sampler();
        }
        W::finish_entry(self, task);
        Some(opened.token)
    }

    /// Ends what [`Recorder::enter`] began. The poll of a future has its `task`, and may end its call.
    #[inline(always)]
    pub(crate) fn exit<W: Way>(&mut self, token: Token, mut task: Option<&mut Task>) -> Option<()> {
        let Closed { frame, ticks } = W::close(self, token, task.as_deref_mut())?;
        if frame.kind == FrameKind::Poll {
            // The drop of a future is not counted as a poll, though its time can be the longest. A
            // span counts its polls itself.
            let is_poll: bool = task.as_deref().is_some_and(|task| !task.is_being_dropped());
            (frame.node).note_poll(is_poll, self.time_if_known(frame.detail, ticks));
        }
        let ending: Option<Ending> = match task.as_deref_mut() {
            None => self.ending(frame.kind, frame.detail, ticks),
            Some(task) => self.end_poll(task, frame.node),
        };
        if let Some(ending) = ending {
            self.close_call::<W>(frame.node, ending);
        }
        if W::KEEPS
            && let Some(peaks) = &mut self.peaks
        {
            let held: i64 = peaks.end(token);
            task.iter_mut().for_each(|task| task.held_bytes = held);
        }
        if W::KEEPS && frame.detail != Detail::Clockless {
            self.unlist_guard(&frame);
            self.observe_exit(&frame, task, ending.and_then(Ending::ticks));
        }
        if W::KEEPS {
            self.follow_with_sampler();
        }
        W::finish_exit(self);
        Some(())
    }

    /// A call that began with no reading of the clock has only a rough start. Its time is used only
    /// if the call is long enough for that to matter little.
    #[inline(always)]
    pub(super) fn time_if_known(&self, detail: Detail, ticks: u64) -> Option<u64> {
        match detail {
            Detail::Clockless => None,
            Detail::Stamped => (ticks >= self.window.long_call).then_some(ticks),
            Detail::ClockOnly | Detail::Full | Detail::Drawn => Some(ticks),
        }
    }

    /// `None` unless `kind` is that of a call.
    #[inline(always)]
    pub(super) fn ending(&self, kind: FrameKind, detail: Detail, ticks: u64) -> Option<Ending> {
        match (kind, self.time_if_known(detail, ticks)) {
            // Every long call has its time, so a drawn one stands for no other.
            (FrameKind::Call, Some(ticks))
                if detail == Detail::Drawn && ticks < self.window.long_call =>
            {
                Some(self.drawn_ending(ticks))
            }
            (FrameKind::Call, Some(ticks)) => Some(Ending::Timed(ticks)),
            (FrameKind::Call, None) => Some(Ending::Clockless),
            (FrameKind::Recursion, _) => Some(Ending::Recursive),
            _ => None,
        }
    }

    /// A drawn call stands for no more calls than would fit in the time so far. Otherwise, among
    /// few draws, one that was preempted would decide the high percentiles.
    #[cold]
    fn drawn_ending(&self, ticks: u64) -> Ending {
        let began: u64 = self.recording.started.tick.max(self.resets.tick());
        Ending::Drawn {
            ticks,
            most_calls: self.shared_time().saturating_sub(began) / ticks.max(1),
        }
    }

    /// Every call ends here.
    #[inline(always)]
    pub(super) fn close_call<W: Way>(&mut self, node: &'nodes Node, ending: Ending) {
        if ending.ticks().is_some() {
            W::make_room_for_time(self, node);
        }
        node.close_call(ending);
    }
}
