//! The way across any edge that the hot path leaves: it makes nodes and room, asks the kernel, and
//! changes from one detail to another.

use perfscope_os::process::SavedErrno;

use super::budget::Detail;
use super::children::Child;
use super::edge::{Closed, Opened, Way};
use super::hot::WayCode;
use super::node::{Ending, Flags, Node};
use super::recorder::Recorder;
use super::site::Site;
use super::stack::{Frame, FrameKind, Token};
use super::task::{Route, Task};
use crate::counters::Edge;

/// It gives `None` only for what is not recorded at all.
pub(crate) struct General;

impl Way for General {
    const KEEPS: bool = true;

    /// Every way through ends in the same instructions, so that the library's share of a region is
    /// the same on its first entry as on any other.
    #[inline(always)]
    fn open<'nodes>(
        recorder: &mut Recorder<'nodes>,
        route: Route,
        task: Option<&mut Task>,
        name: Token,
    ) -> Option<Opened<'nodes>> {
        recorder.check_budget();
        recorder.restock_listings();
        let poll: Option<FrameKind> = task.as_ref().map(|_| route.kind_of_poll());
        let mut is_paused: bool = false;
        let Child {
            node,
            kind: kind_of_call,
        } = recorder.reach(route, poll, &mut is_paused)?;
        let kind: FrameKind = poll.unwrap_or(kind_of_call);
        let mut detail: Detail = recorder.choose_detail(node, kind.pace());
        // Clockless frames must be at the top of the stack, but the guards that the future holds
        // will go above this one.
        if detail == Detail::Clockless && task.as_deref().is_some_and(Task::holds_guards) {
            detail = Detail::Stamped;
        }
        if let (Route::Call(site), FrameKind::Call, Detail::Clockless) = (route, kind, detail) {
            recorder.add_step_if_due(site, node, &mut is_paused);
        }
        if !is_paused {
            recorder.leave_hot_way();
        }
        let (parent, base): (&Node, usize) = (recorder.current, recorder.stack.frames().len());
        let token: Token = recorder.stack.new_token(name);
        recorder.push(token, node, kind, (detail, 0));
        if let Some(task) = task.as_deref().filter(|task| task.holds_guards()) {
            recorder.bring_back_guards(task, parent, &mut is_paused);
        }
        let was_read: bool = recorder.end_lap(Edge::Entry, (!is_paused).then_some(parent), detail);
        let weight: u64 = match detail {
            Detail::Drawn => recorder.take_draw(node, kind.pace()),
            _ => 0,
        };
        // Making room for the guards may have removed holes.
        let base: usize = if is_paused {
            recorder.stack.position(token).unwrap_or(base)
        } else {
            base
        };
        // The thread may have turned out to be on another CPU, whose node is now current.
        let (now, current): (u64, &Node) = (recorder.program_time(), recorder.current);
        let (frame, guards) = recorder
            .stack
            .frames_mut()
            .get_mut(base..)?
            .split_first_mut()?;
        (frame.node, frame.start) = (guards.first().map_or(current, |guard| guard.resume), now);
        frame.weight = weight;
        let node: &Node = frame.node;
        if let Some(task) = task.as_deref() {
            task.restart_guards(guards, now, recorder.epoch);
        }
        recorder.begin_lap(parent, (detail, weight), was_read);
        // Calibration has measured a task's extra instructions on the thread's usual way. With a
        // hot path that is not this way, so the figure does not apply here.
        let is_counted: bool = detail == Detail::Full && recorder.counts_task(name);
        if task.is_some() && is_counted && !recorder.has_hot_registers() {
            (recorder.meter).count_task(kind == FrameKind::Poll, &node.amounts, &parent.amounts);
        }
        if detail == Detail::Drawn {
            recorder.window.note_draw(node.pool_or_new());
        }
        Some(Opened {
            token,
            node,
            kind_of_call,
            detail,
        })
    }

    /// The frame may be anywhere in the stack.
    #[inline(always)]
    fn close<'nodes>(
        recorder: &mut Recorder<'nodes>,
        token: Token,
        task: Option<&mut Task>,
    ) -> Option<Closed<'nodes>> {
        let (from, mut next): (&Node, Detail) = (recorder.current, Detail::Full);
        if recorder.window.is_open() {
            recorder.leave_hot_way();
            next = recorder
                .stack
                .find(token)
                .map_or(next, |frame| frame.detail);
        }
        let was_read: bool = recorder.end_lap(Edge::Exit, Some(from), next);
        let (frame, has_allocated): (Option<Frame>, bool) = match task {
            Some(task) => recorder.pop_with_guards(token, task),
            None => (recorder.pop(token), false),
        };
        let pace: (Detail, u64) =
            frame.map_or((Detail::Full, 0), |frame| (frame.detail, frame.weight));
        recorder.begin_lap(from, pace, was_read);
        recorder.reads_again |= has_allocated && was_read;
        frame.map(|frame| Closed {
            frame,
            ticks: recorder.program_time().wrapping_sub(frame.start),
        })
    }

    #[inline(always)]
    fn make_room_for_time<'nodes>(recorder: &mut Recorder<'nodes>, node: &'nodes Node) {
        if node.call_times.is_full() && recorder.recording.memory.tables.has_room() {
            recorder.add_table(node);
        }
    }

    #[inline(always)]
    fn finish_entry(recorder: &mut Recorder, task: Option<&mut Task>) {
        if let Some(task) = task.filter(|task| task.holds_guards()) {
            recorder.observe_guards(task);
        }
        recorder.read_again_if_due(Edge::Entry);
        if !recorder.window.is_open() {
            recorder.meter.restart_groups();
        }
    }

    #[inline(always)]
    fn finish_exit(recorder: &mut Recorder) {
        // Once clockless calls have grown long, only their exits see the coarse clock step and come
        // this way. So the budget has to be checked here too.
        if recorder.window.is_open() {
            recorder.check_budget();
        }
        recorder.read_again_if_due(Edge::Exit);
    }
}

impl<'nodes> Recorder<'nodes> {
    /// Deals with whatever kept a hot path with registers from an entry. True if the hot path
    /// should be tried again, so that the region begins with the same instructions as ever. Each entry
    /// gets one such try.
    #[inline(always)]
    pub(crate) fn prepare_hot_entry(&mut self, route: Route, task: Option<&Task>) -> bool {
        self.way.reads_registers() && self.prepare_hot_entry_once(route, task)
    }

    #[cold]
    fn prepare_hot_entry_once(&mut self, route: Route, task: Option<&Task>) -> bool {
        let pushes: u64 = self.stack.pushes();
        let is_saving = |child: Child| child.node.paces[child.kind.pace()].detail() != Detail::Full;
        if std::mem::replace(&mut self.prepared_at, pushes) == pushes
            || !self.meter.reads_from_memory()
            || task.is_some_and(Task::holds_guards)
            || self.find_step(route).is_some_and(is_saving)
        {
            return false;
        }
        self.check_budget();
        self.restock_listings();
        self.while_paused(|recorder| recorder.prepare(route, task.map(|_| route.kind_of_poll())));
        true
    }

    /// Where `route` leads, with room for a frame there. If that takes the library's own work, the
    /// recorder is left paused. `None` for a region that is skipped, or has no room.
    #[inline(always)]
    pub(super) fn reach(
        &mut self,
        route: Route,
        poll: Option<FrameKind>,
        is_paused: &mut bool,
    ) -> Option<Child<'nodes>> {
        let is_ready =
            |child: &Child| poll != Some(FrameKind::Poll) || child.node.polls.get().is_some();
        match self.find_step(route).filter(is_ready) {
            Some(child) if self.stack.has_room() => Some(child),
            _ => {
                *is_paused = true;
                self.pause_and_reach(route, poll)
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn pause_and_reach(&mut self, route: Route, poll: Option<FrameKind>) -> Option<Child<'nodes>> {
        let _errno = SavedErrno::save();
        self.pause();
        let node: Option<&Node> = self.prepare(route, poll);
        if let Some(node) = node.filter(|_| self.stack.has_room()) {
            return Some(Child {
                node,
                kind: FrameKind::of_call(self.current, node),
            });
        }
        // Past the limit on open calls, a guard's is only counted.
        if let Some(mut node) = node {
            // Direct recursion loses nothing without a frame: its work goes to the right node anyway.
            if !std::ptr::eq(node, self.current) || poll.is_some() {
                node = (self.tree).child(self.current, self.recording.names.note_overflow().site);
            }
            if poll.is_none() {
                node.open_call(FrameKind::Recursion);
                node.close_call(Ending::Recursive);
            }
        }
        self.resume();
        None
    }

    /// Makes the node that `route` leads to, and tries to make room. Call while paused.
    pub(super) fn prepare(
        &mut self,
        route: Route,
        poll: Option<FrameKind>,
    ) -> Option<&'nodes Node> {
        if let Route::Call(site) = route
            && self.tree.find_child(self.current, site).is_none()
            && self.recording.names.of_site(site).is_skipped
        {
            self.recording.names.skipped_sites.add(site);
            return None;
        }
        let node: &Node = self.make(route);
        if poll == Some(FrameKind::Poll) {
            node.polls.get_or_init(Box::default);
        }
        self.stack.make_room();
        Some(node)
    }

    /// Lets later calls do without frames, at the first clockless call of a child. It may leave the recorder paused.
    #[inline(never)]
    fn add_step_if_due(&mut self, site: &Site, node: &Node, is_paused: &mut bool) {
        let parent: &Node = self.current;
        if self.takes_frameless_calls && self.lacks_step(parent, site, node) {
            let _errno = SavedErrno::save();
            if !std::mem::replace(is_paused, true) {
                self.pause();
            }
            self.add_step(parent, site, node);
        }
    }

    /// Makes `node` current. There must be room on the stack.
    #[inline(always)]
    pub(super) fn push(
        &mut self,
        token: Token,
        node: &'nodes Node,
        kind: FrameKind,
        (detail, weight): (Detail, u64),
    ) {
        let resume: &Node = std::mem::replace(&mut self.current, node);
        self.stack.push(Frame {
            token,
            node,
            resume,
            start: 0,
            kind,
            detail,
            weight,
            listing: None,
        });
    }

    #[inline(always)]
    fn pop(&mut self, token: Token) -> Option<Frame<'nodes>> {
        let (frame, was_innermost): (Frame, bool) = self.stack.remove(token)?;
        match was_innermost {
            true => self.current = frame.resume,
            false => frame.node.note(Flags::MAY_BE_INTERLEAVED),
        }
        Some(frame)
    }

    #[cold]
    fn add_table(&mut self, node: &'nodes Node) {
        self.while_paused(|recorder| recorder.tree.add_table(node));
    }

    /// Takes note of what hot edges have done since the last general one.
    #[inline(always)]
    pub(super) fn leave_hot_way(&mut self) {
        if self.window.is_open() {
            self.window.count_edges(self.stack.edges());
            self.stamp_frames();
        }
    }

    /// Ends the lap at an edge of a call that has this `detail`, with a reading only if one is
    /// needed. Gives whether there was one. `charged` is as for [`Recorder::end_interval`].
    #[inline(always)]
    fn end_lap(&mut self, edge: Edge, charged: Option<&'nodes Node>, detail: Detail) -> bool {
        let is_spared: bool = self.window.is_open()
            && !detail.reads_counters()
            && charged.is_some_and(|node| self.end_lap_by_clock(node));
        if !is_spared {
            self.end_interval(edge, charged);
        }
        !is_spared
    }

    /// False, with nothing done, if the window has to end.
    fn end_lap_by_clock(&mut self, node: &Node) -> bool {
        // With registers, a reading is made anyway. It is cheap, and lets this edge's instructions
        // be subtracted.
        if self.meter.uses_registers() || self.window.watch.needs_reading() {
            return false;
        }
        let lag: u64 = self.meter.lag_at(self.recording.setup.clock.now());
        let is_short: bool = match self.window.detail {
            Detail::ClockOnly => lag.wrapping_sub(self.window.lag) < self.window.long_interval,
            // Across hibernation the clock may have gone back.
            _ => {
                !self.window.has_coarse_clock_moved()
                    && lag.wrapping_sub(self.window.lag) < self.window.long_call
            }
        };
        let Some(pool) = node.pool.get().filter(|_| is_short) else {
            return false;
        };
        self.window.end_lap(pool, lag, 0, 0);
        true
    }

    /// Call once the thread has moved on `from` a node, across an edge of a call that has this
    /// detail and weight.
    #[inline(always)]
    fn begin_lap(&mut self, from: &'nodes Node, (detail, weight): (Detail, u64), was_read: bool) {
        if detail != Detail::Full || !self.window.is_plain() {
            self.change_lap(from, detail, weight, was_read);
        }
    }

    #[inline(never)]
    fn change_lap(&mut self, from: &'nodes Node, detail: Detail, weight: u64, was_read: bool) {
        if was_read {
            self.window.edges.general += 1;
        } else {
            self.unread_general_edges += 1;
            self.window.count_edges(self.stack.edges());
        }
        self.window
            .begin_lap(detail, weight, self.current, self.stack.edges());
        match was_read {
            true => self
                .window
                .watch_from_reading(&self.meter, || self.notices != self.resets.notices()),
            false => self.window.watch_coarse_clock(),
        }
        self.choose_way();
        self.reads_again = was_read;
        if !detail.reads_counters() && !from.is_joined_to(self.current, detail) {
            self.while_paused(|recorder| {
                let from: &Node = recorder.tree.same_path_at(from, recorder.current.location);
                recorder.tree.join(from, recorder.current, detail);
            });
        }
    }

    /// Sets the way for the edges of the lap that has just begun.
    pub(super) fn choose_way(&mut self) {
        let setup = self.recording.setup;
        self.way = match self.window.detail {
            Detail::Full => self.usual_way,
            Detail::Clockless => {
                let needs_more: bool = setup.follows_every_edge()
                    || self.sampler.is_some()
                    || !self.window.watch.is_whole();
                WayCode::new(WayCode::CLOCKLESS, needs_more)
            }
            Detail::ClockOnly if setup.clock.is_cpu_counter() => {
                WayCode::new(WayCode::CLOCK_ONLY, setup.is_observed())
            }
            _ => WayCode(WayCode::GENERAL),
        };
    }

    /// Keeps what an edge did after its reading, which varies, out of the next interval.
    #[inline(always)]
    fn read_again_if_due(&mut self, edge: Edge) {
        if std::mem::take(&mut self.reads_again) {
            self.attend_to_sampling();
            self.end_interval(edge, None);
        }
    }
}
