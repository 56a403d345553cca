//! One thread's recorder: its state, and the end of an interval by a reading.

use std::sync::Arc;

use perfscope_os::process::SavedErrno;

use super::budget::{Budget, Window};
use super::hot::WayCode;
use super::listing::SpareListings;
use super::names::Path;
use super::node::{Flags, Node};
use super::observed::Observer;
use super::peaks::Peaks;
use super::recording::Recording;
use super::registry::ThreadRecord;
use super::reset::Resets;
use super::sampling::Sampler;
use super::site::Site;
use super::skipped::OpenSkipped;
use super::stack::{FrameKind, Stack, Token};
use super::store::NodeStore;
use super::tree::Tree;
use crate::counters::{Amounts, Calibration, Delivery, Edge, Location, Meter, ThreadCounters};
use crate::plan::slot;
use crate::sys::descriptors;

/// The fields are in the order of their use on the hot path.
#[repr(C, align(64))]
pub struct Recorder<'nodes> {
    /// The innermost open region. The current interval will be charged to it.
    pub(super) current: &'nodes Node,
    /// How many of the [`Resets::notices`] this thread has acted on.
    pub(super) notices: u64,
    pub(super) resets: &'static Resets,
    pub(super) stack: Stack<'nodes>,
    pub(super) tree: Tree<'nodes>,
    pub(super) window: Window,
    pub(super) meter: Meter,
    /// The stack's count of pushes at which the budget is next looked at.
    pub(super) check_at: u64,
    pub(super) budget: Option<Box<Budget>>,
    /// For the budget: the number and the ticks of the readings that ended short intervals, and the
    /// edges at which the general code read only the clock.
    pub(super) paid_readings: (u64, u64),
    pub(super) unread_general_edges: u64,
    /// The way for the next edge, and for those that are measured in full.
    pub(super) way: WayCode,
    pub(super) usual_way: WayCode,
    /// Calibration turns this off for a while, to find what a clockless call with a frame costs.
    pub(crate) takes_frameless_calls: bool,
    /// The edge that is being crossed is to end with a second reading.
    pub(super) reads_again: bool,
    pub(super) listings: SpareListings,
    pub(super) observer: Option<Box<Observer>>,
    /// Grows whenever anything but time may have been charged.
    pub(super) changes: u64,
    pub(super) sampler: Option<Box<Sampler>>,
    /// How many resets this thread has carried out. Its other notices said that sampling was turned
    /// on or off.
    pub(super) epoch: u64,
    pub(super) peaks: Option<Box<Peaks<'nodes>>>,
    #[cfg(feature = "tracing")]
    pub(super) span_sites: super::spans::SpanSites,
    pub(super) skipped: OpenSkipped,
    pub(super) recording: &'static Recording,
    /// Set once snapshots can see this thread.
    pub(super) record: Option<Arc<ThreadRecord>>,
    /// Which process this is the recorder of. It differs in a forked child.
    generation: u32,
    /// The stack's count of pushes when a hot entry was last prepared, so that it is tried again once.
    pub(super) prepared_at: u64,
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
        let code: u8 = match meter.lone_group_size() {
            _ if setup.plan.is_simulated() => WayCode::SIMULATED,
            _ if meter.has_only_software() => WayCode::SOFTWARE,
            Some(size @ 1..=6) => size as u8,
            _ => WayCode::GENERAL,
        };
        // With registers, only the `KEEPS` way can ask `getrusage` for the faults that no page
        // shows.
        let asks: bool = meter.has_unseen_faults() && meter.uses_registers();
        let way = WayCode::new(code, setup.is_observed() || asks);
        let epoch: u64 = resets.epoch();
        Recorder {
            current: root,
            notices: epoch + resets.calls_for_attention(),
            epoch,
            resets,
            stack: Stack::new(root),
            window: Window::new(setup, &meter),
            check_at: u64::MAX,
            budget: None,
            paid_readings: (0, 0),
            unread_general_edges: 0,
            way,
            usual_way: way,
            takes_frameless_calls: setup.jiffies.is_some(),
            reads_again: false,
            listings: SpareListings::new(setup.listens.then_some(&recording.listings)),
            observer: Observer::new(setup),
            skipped: OpenSkipped::default(),
            changes: 0,
            sampler: None,
            peaks: Peaks::new(&setup.plan, root),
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
        self.sampler = self.recording.sampling.sampler(self.recording);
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

    #[inline(always)]
    pub(super) fn has_notices(&self) -> bool {
        self.notices != self.resets.notices()
    }

    /// When the last edge that read the clock was, on a clock that stops while the library works.
    #[inline(always)]
    pub(super) fn program_time(&self) -> u64 {
        self.meter.program_time().wrapping_add(self.window.lag)
    }

    /// The same, on the clock that all threads share.
    #[inline(always)]
    pub(super) fn shared_time(&self) -> u64 {
        self.meter.shared_time().wrapping_add(self.window.lag)
    }

    /// The continuous tick from which a snapshot may charge the current node. After a clockless
    /// edge that is a jiffy later, since further edges may come unseen until then.
    pub(super) fn current_since(&self) -> u64 {
        self.shared_time().wrapping_add(self.window.unseen_ticks())
    }

    /// Charges `node` with the allocations and the program's counts so far, which no hot path does. False if that takes a reading.
    #[inline(always)]
    pub(super) fn try_charge_totals(&mut self, node: &Node) -> bool {
        self.changes += 1;
        !self.awaits_reset() && self.meter.try_charge_totals(&node.amounts)
    }

    /// Whether a poll that is entered with this `name` adds instructions beyond a guard's. A span's
    /// adds none under the simulator, because the tracing layer pauses that first.
    #[inline(always)]
    pub(super) fn counts_task(&self, name: Token) -> bool {
        name == Token::NONE || self.usual_way.0 != WayCode::SIMULATED
    }

    /// Whether edges that are measured in full have a hot path with registers.
    pub(crate) fn has_hot_registers(&self) -> bool {
        self.usual_way.reads_registers()
    }

    /// Sets the way for edges that are measured in full, and returns the old one. Calibration uses
    /// it to find what the general way costs.
    pub(crate) fn replace_usual_way(&mut self, way: WayCode) -> WayCode {
        let usual: WayCode = std::mem::replace(&mut self.usual_way, way);
        self.choose_way();
        usual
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

    pub fn add_items(&mut self, token: Token, items: u64) {
        // The items would be wiped by a reset that came before them.
        if self.awaits_reset() {
            self.pause();
        }
        if let Some(frame) = self.stack.find(token) {
            frame.node.add_items(items);
        }
    }

    /// Ends the current interval. What follows is the library's own work, until the next edge
    /// that charges no node, such as [`Recorder::resume`].
    pub(crate) fn pause(&mut self) {
        self.leave_hot_way();
        self.end_interval(Edge::Entry, Some(self.current));
        self.set_sampler_aside();
    }

    /// [`Recorder::pause`] with a real reading, for figures that are about to be reported.
    pub(crate) fn pause_with_reading(&mut self) {
        self.meter.require_reading();
        self.pause();
        self.show_open_peaks();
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
        self.end_interval(Edge::Entry, None);
        self.meter.restart_groups();
    }

    /// Ends a measurement, and leaves the recorder paused.
    #[inline(always)]
    pub(crate) fn stop_measuring(&mut self) -> Amounts {
        self.leave_hot_way();
        self.end_interval(Edge::Exit, Some(self.current));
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
        totals.edges = self.window.edges;
        let usual_edges: u64 = self.stack.edges().wrapping_sub(totals.edges.with_frames());
        totals.add_to(slot::ENTRIES, usual_edges.div_ceil(2));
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

    /// Ends the current interval at this instant, and begins the next. The interval is charged to
    /// a node, or to none if it was the library's own work.
    #[inline(never)]
    pub(super) fn end_interval(&mut self, edge: Edge, charged: Option<&'nodes Node>) {
        self.changes += 1;
        let mut reset: Option<(u64, u64)> = match self.has_notices() {
            true => self.split_at_reset(charged.is_some()),
            false => None,
        };
        // The first edge after a reset ends a window, so all that the reset leaves of it is one interval.
        let settles: bool = !self.window.is_plain() && charged.is_some() && reset.is_none();
        let amounts = charged.map(|node| {
            if settles {
                &self.window.metered
            } else {
                &node.amounts
            }
        });
        let (began, lap_began): (u64, u64) = (self.meter.program_time(), self.program_time());
        let (metered, is_all_here) = (
            &self.window.metered,
            self.window.is_open() && !self.window.sees_switches(),
        );
        let reading_ticks: u64 = self.meter.reading_ticks();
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
                        self.notices += epoch - std::mem::replace(&mut self.epoch, epoch);
                    }
                    if let Some(node) = charged {
                        for (location, amounts) in charges {
                            if settles && (is_all_here || *location == node.location) {
                                metered.charge(amounts);
                                node.note_gaps(amounts.gaps);
                            } else {
                                if *location != node.location {
                                    node.note(Flags::IS_SPLIT);
                                }
                                self.tree.same_path_at(node, *location).charge(amounts);
                            }
                        }
                    }
                    if self.current.location != location {
                        migrate(location, &mut self.current, &mut self.tree, &mut self.stack);
                    }
                    was_reset || self.tree.nodes().len() != node_count
                })
            });
        let reading_ticks: u64 = self.meter.reading_ticks().wrapping_sub(reading_ticks);
        let ticks: u64 = self.meter.program_time().wrapping_sub(lap_began);
        // A long interval pays for its own reading, even if the thread slept through it.
        if reading_ticks > 0 && ticks < self.window.long_interval {
            // One that takes far longer than the others was preempted, which is no cost of measuring.
            let (count, sum): (u64, u64) = self.paid_readings;
            let most: u64 = (8 * sum).checked_div(count).unwrap_or(u64::MAX);
            self.paid_readings = (count + 1, sum + reading_ticks.min(most));
        }
        if !self.window.is_plain() {
            self.close_window(charged.filter(|_| settles), began);
        }
    }

    /// Call just after the reading that ends a window. `began` is the program's time at the
    /// window's start.
    #[inline(never)]
    fn close_window(&mut self, charged: Option<&Node>, began: u64) {
        if let Some(node) = charged {
            let ticks: u64 = self.meter.program_time().wrapping_sub(began);
            self.window.settle(node, ticks, self.recording.setup);
        }
        self.window
            .watch_from_reading(&self.meter, || self.notices != self.resets.notices());
    }

    /// Gives the new epoch, if there is one, and the program's time at its start.
    #[cold]
    #[inline(never)]
    fn split_at_reset(&mut self, is_charged: bool) -> Option<(u64, u64)> {
        // In a forked child the new epoch is there only to keep this recorder off the hot path.
        if self.generation != descriptors::generation() {
            return None;
        }
        self.reads_again |= self.is_called_to_attention();
        let epoch: u64 = Some(self.resets.acquire_epoch()).filter(|&it| it != self.epoch)?;
        let _errno = SavedErrno::save();
        let remote = self
            .record
            .as_ref()
            .and_then(|record| record.take_remote_reading());
        self.meter.split_at_reset(remote.as_ref(), is_charged);
        self.restart_observing(epoch);
        self.peaks.iter_mut().for_each(|peaks| peaks.restart());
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
