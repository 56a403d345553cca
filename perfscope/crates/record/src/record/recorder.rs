//! One thread's recorder: what happens at the edges of its regions.

use std::sync::Arc;

use perfscope_os::process::SavedErrno;

use super::history::MaybeHistory;
use super::names::Path;
use super::node::{Flags, Node};
use super::observed::Observer;
use super::recording::Recording;
use super::registry::ThreadRecord;
use super::reset::Resets;
use super::selective::Selection;
use super::site::Site;
use super::stack::{Frame, FrameKind, Stack, Token};
use super::store::NodeStore;
use super::task::Route;
use super::tree::Tree;
use crate::counters::{Amounts, Calibration, Delivery, Edge, Location, Meter, ThreadCounters};
use crate::plan::slot;
use crate::record::sampling::Sampler;
use crate::sys::descriptors;

/// The fields are in the order of their use on the hot path.
#[repr(C, align(64))]
pub struct Recorder<'nodes> {
    /// The innermost open region. The current interval will be charged to it, unless it is stopped.
    pub(super) current: &'nodes Node,
    /// How many resets this thread has carried out.
    pub(super) epoch: u64,
    pub(super) resets: &'static Resets,
    pub(super) stack: Stack<'nodes>,
    pub(super) tree: Tree<'nodes>,
    pub(super) meter: Meter,
    pub(super) selection: Selection,
    pub(super) observer: Option<Box<Observer>>,
    /// Grows whenever anything but time may have been charged.
    pub(super) changes: u64,
    pub(super) sampler: Option<Box<Sampler>>,
    #[cfg(feature = "tracing")]
    pub(super) span_sites: super::spans::SpanSites,
    pub(super) recording: &'static Recording,
    /// Set once snapshots can see this thread.
    pub(super) record: Option<Arc<ThreadRecord>>,
    /// Which process this is the recorder of. It differs in a forked child.
    generation: u32,
    /// Whether entries have a hot path with registers.
    pub(crate) has_hot_registers: bool,
    /// The stack's count of pushes when that path was last prepared, so that an entry retries once.
    prepared_at: u64,
}

impl<'nodes> Recorder<'nodes> {
    pub(super) fn new(recording: &'static Recording, store: &'nodes NodeStore) -> Self {
        let setup = recording.setup;
        let per_cpu: bool = setup.aggregate.is_by_cpu();
        let counters = Arc::new(ThreadCounters::open(&setup.plan, &setup.cpus, per_cpu));
        let mut meter = Meter::new(&setup.plan, setup.clock, counters, per_cpu);
        if setup.compensates {
            meter.keep_share_constant();
        }
        let mut tree = Tree::new(recording, store);
        let root: &Node = tree.detached(meter.location(), None);
        let resets: &'static Resets = &recording.registry.resets;
        Recorder {
            current: root,
            epoch: resets.epoch(),
            resets,
            stack: Stack::new(root),
            has_hot_registers: meter.lone_group_size().is_some()
                && !setup.is_selective()
                && !setup.is_observed(),
            observer: Observer::new(setup),
            changes: 0,
            sampler: None,
            selection: Selection::new(setup, &meter),
            #[cfg(feature = "tracing")]
            span_sites: Default::default(),
            prepared_at: u64::MAX,
            meter,
            tree,
            recording,
            record: None,
            generation: descriptors::generation(),
        }
    }

    pub(super) fn publish(
        &mut self,
        nodes: &Arc<NodeStore>,
        calibration: Option<&'static Calibration>,
    ) {
        nodes.iter().for_each(Node::forget_everything);
        let registry = &self.recording.registry;
        self.record = Some(registry.add(nodes, self.meter.counters(), calibration, self.epoch));
        self.start_budget();
        self.start_observing();
        self.sampler = self.recording.sampling.start(self.recording.setup);
        self.resume();
    }

    pub fn recording(&self) -> &'static Recording {
        self.recording
    }

    pub fn meter(&self) -> &Meter {
        &self.meter
    }

    pub(crate) fn calibration(&self) -> Option<&'static Calibration> {
        self.record.as_ref()?.calibration
    }

    pub(crate) fn current_path(&self) -> Option<&'static Path> {
        self.current.path
    }

    #[inline(always)]
    pub(super) fn awaits_reset(&self) -> bool {
        self.epoch != self.resets.epoch()
    }

    /// Charges the allocations so far, which no hot path does.
    #[inline(always)]
    pub(crate) fn charge_allocations(&mut self) {
        self.changes += 1;
        if self.awaits_reset() || !self.meter.try_charge_allocations(&self.charged().amounts) {
            self.pause();
        }
    }

    /// Deals with whatever kept [`Recorder::enter_by_registers`] from entering `site`. True if it
    /// is worth another try, which it is once for each entry.
    #[inline(always)]
    pub(crate) fn prepare_hot_entry(&mut self, site: &'static Site) -> bool {
        self.has_hot_registers && self.prepare_hot_entry_once(site)
    }

    #[cold]
    fn prepare_hot_entry_once(&mut self, site: &'static Site) -> bool {
        let pushes: u64 = self.stack.pushes();
        if std::mem::replace(&mut self.prepared_at, pushes) == pushes
            || !self.meter.reads_from_memory()
        {
            return false;
        }
        self.while_paused(|recorder| {
            recorder.tree.child(recorder.current, site);
            recorder.stack.make_room();
        });
        true
    }

    /// Opens a region. Every way through ends in the same instructions, so that the library's
    /// share of the region is the same on its first entry as on any other.
    #[inline(always)]
    pub fn enter(&mut self, site: &'static Site) -> Token {
        if self.selection.is_on && !self.admit(Route::Call(site)) {
            return Token::NONE;
        }
        let found = (self.tree.find_node(self.current, site)).filter(|_| self.stack.has_room());
        let (node, charged): (&Node, Option<&Node>) = match found {
            Some(node) => (node, Some(self.charged())),
            None => match self.prepare_call(site) {
                Some(node) => (node, None),
                None => return Token::NONE,
            },
        };
        let token: Token = self.stack.new_token();
        self.push(token, node, FrameKind::of_call(self.current, node));
        self.begin_program_work(charged);
        // The thread may have turned out to be on another CPU, whose node is now current.
        if let Some(frame) = self.stack.top() {
            (frame.node, frame.start) = (self.current, self.meter.program_time());
        }
        self.current.open_call();
        self.observe_entry(token, MaybeHistory::default());
        token
    }

    /// Makes the node and the room for a call, and leaves the recorder paused. Past the limit on
    /// open calls, only counts the call.
    #[cold]
    #[inline(never)]
    fn prepare_call(&mut self, site: &'static Site) -> Option<&'nodes Node> {
        let _errno = SavedErrno::save();
        self.pause();
        let mut node: &Node = self.tree.child(self.current, site);
        if self.stack.make_room() {
            return Some(node);
        }
        // Direct recursion loses nothing without a frame: its work goes to the right node anyway.
        if !std::ptr::eq(node, self.current) {
            node = (self.tree).child(self.current, self.recording.names.note_overflow().site);
        }
        node.open_call();
        self.close_call(node, None);
        self.resume();
        None
    }

    /// The site for a run-time name that this thread has used before.
    #[inline(always)]
    pub(crate) fn find_site(&self, name: &str) -> Option<&'static Site> {
        self.tree.find_site(name)
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn make_site(&mut self, name: &str) -> &'static Site {
        self.while_paused(|recorder| recorder.tree.site(name))
    }

    /// Closes a region or a visit, wherever it is in the stack.
    #[inline(always)]
    pub fn exit(&mut self, token: Token) {
        self.end_interval(Edge::Exit, Some(self.charged()));
        let Some((frame, was_innermost)) = self.stack.remove(token) else {
            return;
        };
        if was_innermost {
            self.current = frame.resume;
        } else {
            frame.node.note(Flags::MAY_BE_INTERLEAVED);
        }
        let ticks: u64 = self.meter.program_time().wrapping_sub(frame.start);
        if frame.kind.is_call() {
            self.close_call(frame.node, (frame.kind == FrameKind::Call).then_some(ticks));
        } else if frame.kind == FrameKind::Poll {
            frame.node.note_poll(ticks);
        }
        self.observe_exit(&frame);
    }

    /// Ends a call of `node`, just after an edge. `ticks` is its time, if that belongs in the
    /// percentiles.
    #[inline(always)]
    pub(super) fn close_call(&mut self, node: &'nodes Node, ticks: Option<u64>) {
        if node.call_times.is_full() && self.recording.memory.tables.has_room() {
            self.add_table(node);
        }
        (node.amounts).write(|| node.close_call(ticks, node.call_times.table()));
    }

    #[cold]
    #[inline(never)]
    fn add_table(&mut self, node: &'nodes Node) {
        let _errno = SavedErrno::save();
        self.set_sampler_aside();
        self.tree.add_table(node);
        self.resume();
    }

    pub fn add_items(&mut self, token: Token, items: u64) {
        // The items would be wiped by a reset that came before them.
        if self.awaits_reset() {
            self.pause();
        }
        if let Some(frame) = (self.stack.position(token)).and_then(|at| self.stack.frames().get(at))
        {
            frame.node.add_items(items);
        }
    }

    /// Ends the current interval. What follows is the library's own work, until the next edge
    /// that charges no node, such as [`Recorder::resume`].
    pub(crate) fn pause(&mut self) {
        self.end_interval(Edge::Entry, Some(self.charged()));
        self.set_sampler_aside();
    }

    /// [`Recorder::pause`] with a real reading, for figures that are about to be reported.
    pub(crate) fn pause_with_reading(&mut self) {
        self.meter.require_reading();
        self.pause();
    }

    pub(crate) fn resume(&mut self) {
        self.end_interval(Edge::Exit, None);
    }

    pub(super) fn while_paused<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let _errno = SavedErrno::save();
        self.pause();
        let result: T = work(self);
        self.resume();
        result
    }

    /// Starts a measurement, which has no node. `keep` gets the totals to subtract from its end.
    #[inline(always)]
    pub(crate) fn start_measuring(&mut self, keep: impl FnOnce(Amounts)) {
        self.pause();
        keep(self.totals());
        self.begin_program_work(None);
    }

    /// Ends a measurement, and leaves the recorder paused.
    #[inline(always)]
    pub(crate) fn stop_measuring(&mut self) -> Amounts {
        self.end_interval(Edge::Exit, Some(self.charged()));
        self.totals()
    }

    /// The meter's totals, with a count of the regions that were entered.
    pub(super) fn totals(&self) -> Amounts {
        let mut totals = Amounts::zero(self.recording.setup.plan.slot_count);
        self.copy_totals_to(&mut totals);
        totals
    }

    pub(super) fn copy_totals_to(&self, totals: &mut Amounts) {
        self.meter.copy_totals_to(totals);
        totals.unmeasured.frames = self.selection.unmeasured_frames;
        if self.selection.is_on && self.meter.subtracts_own_share() {
            totals.unmeasured.shortcuts = self.shortcut_calls();
        }
        totals.add_to(
            slot::ENTRIES,
            self.stack.pushes().wrapping_sub(totals.unmeasured.frames),
        );
    }

    /// The self figures of the region that `sites` lead to from here.
    pub(crate) fn amounts_of(&self, sites: &[&Site]) -> Amounts {
        self.amounts_of_node(self.node_below(sites))
    }

    pub(super) fn amounts_of_node(&self, node: Option<&Node>) -> Amounts {
        let mut amounts = Amounts::zero(self.recording.setup.plan.slot_count);
        if let Some(node) = node {
            node.read(&mut amounts);
        }
        amounts
    }

    pub(super) fn node_below(&self, sites: &[&Site]) -> Option<&'nodes Node> {
        (sites.iter()).try_fold(self.current, |node, site| self.tree.find_node(node, site))
    }

    /// Makes `node` current. There must be room on the stack.
    #[inline(always)]
    pub(super) fn push(&mut self, token: Token, node: &'nodes Node, kind: FrameKind) {
        let resume: &Node = std::mem::replace(&mut self.current, node);
        self.stack.push(Frame {
            token,
            node,
            resume,
            start: 0,
            kind,
        });
    }

    /// [`Recorder::end_interval`] at an entry after which the program's own work begins.
    #[inline(always)]
    pub(super) fn begin_program_work(&mut self, charged: Option<&'nodes Node>) {
        self.end_interval(Edge::Entry, charged);
        self.meter.restart_groups();
    }

    /// Ends the current interval at this instant, and begins the next. The interval is charged to
    /// a node, or to none if it was the library's own work.
    #[inline(never)]
    pub(super) fn end_interval(&mut self, edge: Edge, charged: Option<&'nodes Node>) {
        self.changes += 1;
        let mut reset: Option<(u64, u64)> = match self.awaits_reset() {
            true => self.split_at_reset(charged.is_some()),
            false => None,
        };
        let amounts = charged.map(|node| &node.amounts);
        self.meter
            .end_interval(edge, amounts, |Delivery { charges, location }| {
                // On a CPU that is new to the thread this makes nodes, which takes page faults.
                Sampler::apart_from_regions(self.sampler.as_deref_mut(), || {
                    let (node_count, was_reset): (usize, bool) =
                        (self.tree.nodes().len(), reset.is_some());
                    // After the reading, so that no region is charged for the clearing.
                    if let Some((epoch, time)) = reset.take() {
                        carry_out_reset(
                            epoch,
                            time,
                            &self.tree,
                            &mut self.stack,
                            self.record.as_deref(),
                        );
                        self.epoch = epoch;
                    }
                    if let Some(node) = charged {
                        for (location, amounts) in charges {
                            self.tree.same_path_at(node, *location).charge(amounts);
                        }
                    }
                    if self.current.location != location {
                        migrate(location, &mut self.current, &mut self.tree, &mut self.stack);
                    }
                    was_reset || self.tree.nodes().len() != node_count
                })
            });
    }

    /// Gives the new epoch, and the program's time at its start.
    #[cold]
    #[inline(never)]
    fn split_at_reset(&mut self, is_charged: bool) -> Option<(u64, u64)> {
        // In a forked child the new epoch is there only to keep this recorder off the hot path.
        if self.generation != descriptors::generation() {
            return None;
        }
        let _errno = SavedErrno::save();
        let epoch: u64 = self.resets.acquire_epoch();
        let remote = self
            .record
            .as_ref()
            .and_then(|record| record.take_remote_reading());
        self.meter.split_at_reset(remote.as_ref(), is_charged);
        self.restart_observing(epoch);
        Some((epoch, self.meter.program_time()))
    }
}

#[cold]
fn carry_out_reset(
    epoch: u64,
    time: u64,
    tree: &Tree,
    stack: &mut Stack,
    record: Option<&ThreadRecord>,
) {
    let open = stack
        .frames_mut()
        .iter_mut()
        .filter(|frame| frame.kind != FrameKind::Hole);
    open.for_each(|frame| frame.start = time);
    // Before it is published a thread is calibrating, and all that it has is thrown away anyway.
    if let Some(record) = record {
        (record.epoch).catch_up(epoch, || tree.nodes().iter().for_each(|node| node.reset()));
    }
}

/// Moves to the tree of the CPU that the thread is now on. Open calls stay where they began.
#[cold]
fn migrate<'nodes>(
    location: Location,
    current: &mut &'nodes Node,
    tree: &mut Tree<'nodes>,
    stack: &mut Stack<'nodes>,
) {
    *current = tree.same_path_at(current, location);
    for frame in stack.frames_mut() {
        frame.resume = tree.same_path_at(frame.resume, location);
    }
}
