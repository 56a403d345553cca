//! One thread's recorder: what happens at the edges of its regions.

use std::sync::Arc;

use super::names::{Path, Site};
use super::node::Node;
use super::recording::Recording;
use super::registry::{self, ThreadRecord};
use super::stack::{Frame, Kind, Stack, Token};
use super::tree::Tree;
use crate::counters::{Amounts, Calibration, Edge, Meter, Stale, ThreadCounters};
use crate::plan::slot;
use crate::sys::process::SavedErrno;

/// Who pays for the interval that is ending: a node, or nobody if it was the library's own work.
pub(super) type Payer = Option<&'static Node>;

/// The fields are in the order of their use on the hot path.
#[repr(C, align(64))]
pub(crate) struct Recorder {
    /// The node that the current interval will be charged to.
    pub(super) current: &'static Node,
    /// How many resets this thread has carried out.
    pub(super) epoch: u64,
    pub(super) stack: Stack,
    pub(super) meter: Meter,
    pub(super) tree: Tree,
    pub(super) recording: &'static Recording,
    /// Set once snapshots can see this thread.
    record: Option<Arc<ThreadRecord>>,
    /// Whether entries have a hot path with registers, and the stack's count of pushes when the
    /// way was last cleared for it.
    has_hot_registers: bool,
    cleared_at: u64,
}

impl Recorder {
    /// Opens the calling thread's counters. Nothing is reported until [`Recorder::publish`].
    pub(crate) fn new(recording: &'static Recording) -> Box<Recorder> {
        let setup = recording.setup;
        let per_cpu: bool = setup.aggregate.is_by_cpu();
        let counters = Arc::new(ThreadCounters::open(&setup.plan, &setup.cpus, per_cpu));
        let mut meter = Meter::new(&setup.plan, setup.clock, counters, per_cpu);
        if setup.compensates {
            meter.keep_share_constant();
        }
        let mut tree = Tree::new(recording);
        let root: &'static Node = tree.anchor(meter.location(), None);
        Box::new(Recorder {
            current: root,
            epoch: registry::epoch(),
            stack: Stack::new(root),
            has_hot_registers: meter.lone_group_size().is_some(),
            cleared_at: u64::MAX,
            meter,
            tree,
            recording,
            record: None,
        })
    }

    /// Throws away what calibration recorded, and shows the thread to snapshots.
    pub(crate) fn publish(&mut self, calibration: Option<&'static Calibration>) {
        let mut tree = Tree::new(self.recording);
        self.current = tree.anchor(self.meter.location(), None);
        self.stack = Stack::new(self.current);
        self.tree = tree;
        let (nodes, counters) = (self.tree.list(), self.meter.counters());
        self.record = Some(
            self.recording
                .registry
                .add(nodes, counters, calibration, self.epoch),
        );
        self.mark(None, Edge::Exit);
    }

    /// Hands the figures over for good, and closes the counters.
    pub(crate) fn retire(mut self: Box<Self>) {
        self.settle();
        let (recording, record) = (self.recording, self.record.take());
        drop(self);
        if let Some(record) = record {
            recording.registry.retire(record, recording.setup);
        }
    }

    pub(crate) fn recording(&self) -> &'static Recording {
        self.recording
    }

    pub(crate) fn meter(&self) -> &Meter {
        &self.meter
    }

    pub(crate) fn calibration(&self) -> Option<&'static Calibration> {
        self.record.as_ref()?.calibration
    }

    pub(crate) fn current_path(&self) -> Option<&'static Path> {
        self.current.path
    }

    /// Deals with whatever kept [`Recorder::enter_by_registers`] from entering `site`. True if it
    /// is worth another try, which it is once for each entry.
    #[inline(always)]
    pub(crate) fn clear_the_way(&mut self, site: &'static Site) -> bool {
        self.has_hot_registers && self.clear_the_way_once(site)
    }

    #[cold]
    fn clear_the_way_once(&mut self, site: &'static Site) -> bool {
        let pushes: u64 = self.stack.pushes();
        if std::mem::replace(&mut self.cleared_at, pushes) == pushes || !self.meter.can_lap() {
            return false;
        }
        let _errno = SavedErrno::save();
        self.pause();
        self.tree.child(self.current, site);
        self.stack.make_room();
        self.resume();
        true
    }

    /// Opens a region. Every way through ends in the same instructions, so that the library's
    /// share of the region is the same on its first entry as on any other.
    #[inline(always)]
    pub(crate) fn enter(&mut self, site: &'static Site) -> Token {
        let found = self
            .tree
            .find_node(self.current, site)
            .filter(|_| self.stack.has_room());
        let (node, payer): (&'static Node, Payer) = match found {
            Some(node) => (node, Some(self.current)),
            None => match self.prepare_call(site) {
                Some(node) => (node, None),
                None => return Token::NONE,
            },
        };
        let token: Token = self.stack.new_token();
        self.push(token, node, kind_of_call(self.current, node));
        self.mark_entry(payer);
        // The thread may have turned out to be on another CPU, whose node is now current.
        if let Some(frame) = self.stack.top() {
            (frame.node, frame.start) = (self.current, self.meter.billed_time());
        }
        self.current.open_call();
        token
    }

    /// Makes the node and the room for a call. Past the limit on open calls, only counts it.
    #[cold]
    #[inline(never)]
    fn prepare_call(&mut self, site: &'static Site) -> Option<&'static Node> {
        let _errno = SavedErrno::save();
        self.pause();
        let mut node: &'static Node = self.tree.child(self.current, site);
        if self.stack.make_room() {
            return Some(node);
        }
        // Direct recursion loses nothing without a frame: its work goes to the right node anyway.
        if !std::ptr::eq(node, self.current) {
            node = self
                .tree
                .child(self.current, &self.recording.names.note_overflow().site);
        }
        node.open_call();
        node.close_call(None);
        self.resume();
        None
    }

    /// The site for a run-time name that this thread has used before.
    pub(crate) fn find_site(&self, name: &str) -> Option<&'static Site> {
        self.tree.find_site(name)
    }

    #[cold]
    pub(crate) fn make_site(&mut self, name: &str) -> &'static Site {
        let _errno = SavedErrno::save();
        self.pause();
        let site: &'static Site = self.tree.site(name);
        self.resume();
        site
    }

    /// Closes a region or a visit, wherever it is in the stack.
    #[inline(always)]
    pub(crate) fn exit(&mut self, token: Token) {
        self.mark(Some(self.current), Edge::Exit);
        self.close_frame(token);
    }

    /// [`Recorder::exit`] at the instant when the hot path read the registers, if it did.
    pub(crate) fn exit_late(&mut self, token: Token) {
        let payer: &'static Node = self.current;
        let is_usable: bool = self.epoch == registry::epoch();
        match self.meter.late_exit_lap(is_usable.then_some(&payer.ledger)) {
            None => self.mark(Some(payer), Edge::Exit),
            Some(Err(stale)) if self.refresh(Some(payer), Edge::Exit, stale) => self.resume(),
            Some(_) => {}
        }
        self.close_frame(token);
    }

    #[inline(always)]
    fn close_frame(&mut self, token: Token) {
        let (now, depth): (u64, usize) = (self.meter.billed_time(), self.stack.depth());
        if let Some(frame) = self.stack.top().filter(|frame| frame.token == token) {
            frame.close(now);
            self.current = frame.resume;
            self.stack.truncate(depth - 1);
        } else if let Some(frame) = self.stack.remove_buried(token) {
            frame.close(now);
        }
    }

    pub(crate) fn add_items(&mut self, token: Token, items: u64) {
        // The items would be wiped by a reset that came before them.
        if self.epoch != registry::epoch() {
            self.pause();
        }
        if let Some(frame) = self
            .stack
            .position(token)
            .and_then(|at| self.stack.open().get(at))
        {
            frame.node.add_items(items);
        }
    }

    /// Ends the current interval. What follows is the library's own work, until the next edge
    /// that has no payer, such as [`Recorder::resume`].
    pub(crate) fn pause(&mut self) {
        self.mark(Some(self.current), Edge::Entry);
    }

    /// [`Recorder::pause`] with a real reading, for figures that are about to be reported.
    pub(crate) fn settle(&mut self) {
        self.meter.distrust_signal();
        self.pause();
    }

    pub(crate) fn resume(&mut self) {
        self.mark(None, Edge::Exit);
    }

    /// Starts a measurement, which has no node. `keep` gets the totals to subtract from its end.
    #[inline(always)]
    pub(crate) fn start_measuring(&mut self, keep: impl FnOnce(Amounts)) {
        self.pause();
        keep(self.totals());
        self.mark_entry(None);
    }

    /// Ends a measurement, and leaves the recorder paused.
    #[inline(always)]
    pub(crate) fn stop_measuring(&mut self) -> Amounts {
        self.mark(Some(self.current), Edge::Exit);
        self.totals()
    }

    /// The meter's totals, with a count of the regions that were entered.
    fn totals(&self) -> Amounts {
        let mut totals: Amounts = self.meter.totals();
        totals.add_to(slot::ENTRIES, self.stack.pushes());
        totals
    }

    /// The self figures of the region that `sites` lead to from here.
    pub(crate) fn amounts_of(&self, sites: &[&Site]) -> Amounts {
        let mut amounts = Amounts::zero(self.recording.setup.plan.slot_count);
        if let Some(node) = sites
            .iter()
            .try_fold(self.current, |node, site| self.tree.find_node(node, site))
        {
            node.read(&mut amounts);
        }
        amounts
    }

    /// Makes `node` current. There must be room on the stack.
    #[inline(always)]
    pub(super) fn push(&mut self, token: Token, node: &'static Node, kind: Kind) {
        let resume: &'static Node = std::mem::replace(&mut self.current, node);
        self.stack.push(Frame {
            token,
            node,
            resume,
            start: 0,
            kind,
        });
    }

    /// [`Recorder::mark`] for an entry after which the program's own work begins.
    #[inline(always)]
    pub(super) fn mark_entry(&mut self, payer: Payer) {
        self.mark(payer, Edge::Entry);
        self.meter.restart_groups();
    }

    /// Ends the current interval at this instant, and begins the next.
    #[inline(never)]
    pub(super) fn mark(&mut self, mut payer: Payer, edge: Edge) {
        if let Some(node) = payer {
            Meter::note_edge(&node.ledger, edge);
        }
        // A refresh is itself work to be kept out of the next interval, so another lap follows it.
        // Under a debugger every lap is stale, hence the limit.
        let mut laps_left: u32 = 3;
        loop {
            let lap: Result<(), Stale> = match self.epoch == registry::epoch() {
                true => self.meter.lap(payer.map(|node| &node.ledger)),
                false => Err(Stale::default()),
            };
            let Err(stale) = lap else { return };
            laps_left -= 1;
            if !self.refresh(payer, edge, stale) || laps_left == 0 {
                return;
            }
            payer = None;
        }
    }

    /// Returns whether another lap would keep the work done here out of the next interval.
    #[cold]
    #[inline(never)]
    fn refresh(&mut self, payer: Payer, edge: Edge, mut stale: Stale) -> bool {
        let _errno = SavedErrno::save();
        let epoch: u64 = registry::epoch_synchronized();
        let was_reset: bool = epoch != self.epoch;
        if was_reset && let Some(mark) = self.record.as_ref().and_then(|record| record.take_mark())
        {
            self.meter.refresh_at(&mark, payer.is_some());
            stale = Stale::default();
        }
        let reset_time: u64 = self.meter.billed_time();
        self.meter.refresh(edge, stale, payer.is_some());
        if was_reset {
            self.carry_out_reset(epoch, reset_time);
        }

        let node_count: usize = self.tree.nodes().len();
        if let Some(payer) = payer {
            for (location, amounts) in self.meter.charges() {
                self.tree.twin(payer, *location).ledger.charge(amounts);
            }
        }
        if self.current.location != self.meter.location() {
            self.migrate();
        }
        self.meter.wants_lap() || was_reset || self.tree.nodes().len() != node_count
    }

    fn carry_out_reset(&mut self, epoch: u64, reset_time: u64) {
        self.tree.nodes().iter().for_each(|node| node.reset());
        self.stack
            .open_mut()
            .iter_mut()
            .for_each(|frame| frame.start = reset_time);
        self.epoch = epoch;
        if let Some(record) = &self.record {
            record.note_reset(epoch);
        }
    }

    /// Moves to the tree of the CPU that the thread is now on. Open calls stay where they began.
    fn migrate(&mut self) {
        let location = self.meter.location();
        self.current = self.tree.twin(self.current, location);
        for frame in self.stack.open_mut() {
            frame.resume = self.tree.twin(frame.resume, location);
        }
    }
}

#[inline(always)]
pub(super) fn kind_of_call(parent: &Node, node: &Node) -> Kind {
    if node.parent == Some(parent.position) {
        Kind::Call
    } else {
        Kind::Recursion
    }
}
