//! Ends a thread's intervals, and charges each with what its sources counted.
//!
//! docs/architecture.md follows one edge through this file, tick by tick.

mod unseen_faults;

use std::sync::Arc;

use perfscope_os::process::SavedErrno;
use perfscope_profile::profile::SystemCall;

use super::amounts::{Amounts, SharedAmounts};
use super::placement::Location;
use super::source::{LateExit, Progress};
use super::sources::{ReadRequest, ReadingTimes, Sources};
use super::thread::{RemoteReading, ThreadCounters};
use super::thread_time::ThreadTime;
use crate::plan::{Plan, slot};
use crate::sys::callgrind;
use crate::sys::clock::{self, Clock};
use crate::sys::page::{BareRead, PageView};

/// Under a debugger every step is a context switch, so readings would otherwise never end.
const MOST_READINGS_AT_AN_EDGE: u32 = 3;

/// Which way a region's edge is crossed. Counters are read in opposite orders at the two.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Edge {
    Entry,
    Exit,
}

impl Edge {
    /// The slot that counts such edges.
    #[inline(always)]
    fn slot(self) -> usize {
        match self {
            Edge::Entry => slot::ENTRIES,
            Edge::Exit => slot::EXITS,
        }
    }
}

/// Under the simulator the library's share is the instructions around each pause. One that crossed
/// no edge, as to count items or to make a span, is taken to cost what an entry does.
#[inline(always)]
fn count_pauses(edge: Edge, amounts: &SharedAmounts) {
    let pauses: u64 = callgrind::pauses();
    amounts.add_to(edge.slot(), pauses.min(1));
    amounts.add_to(slot::ENTRIES, pauses.saturating_sub(1));
}

/// What a reading found, for [`Meter::end_interval`]'s caller to put in its place.
pub(crate) struct Delivery<'a> {
    /// Empty if the interval was the library's own work.
    pub(crate) charges: &'a [(Location, Amounts)],
    /// Where the thread now is.
    pub location: Location,
}

/// One thread's sources, and how far they have been charged. The fields that the hot path uses
/// come first.
#[derive(Debug)]
#[repr(C)]
pub struct Meter {
    thread_time: ThreadTime,
    sources: Sources,
    /// When the hot path found that the interval needs a reading. It ends at that tick.
    late_tick: Option<u64>,
    late_exit: Option<LateExit>,
    /// Nothing may be charged in place at the next edge, since a reset is about to clear it.
    is_split: bool,
    /// Whether [`Meter::restart_groups`] has any work.
    restarts_groups: bool,
    reading_ticks: u64,
    /// What the registers counted while a hot path asked the kernel, which is charged to nobody.
    while_asking: SharedAmounts,
    /// How often a hot path has asked the kernel, and the ticks that this took.
    hot_readings: (u64, u64),
}

impl Meter {
    /// Starts the first interval. `counters` must be the calling thread's.
    pub fn new(
        plan: &'static Plan,
        clock: Clock,
        counters: Arc<ThreadCounters>,
        per_cpu: bool,
    ) -> Meter {
        let mut meter = Meter {
            thread_time: ThreadTime::new(clock, plan.slot_count),
            sources: Sources::new(plan, clock, counters, per_cpu),
            late_tick: None,
            late_exit: None,
            is_split: false,
            restarts_groups: false,
            reading_ticks: 0,
            while_asking: SharedAmounts::new(plan.slot_count),
            hot_readings: (0, 0),
        };
        (meter.sources.totals).take(&meter.sources.counters.checkpoint, |_, _| {});
        meter.read_with_no_edge(None, false);
        meter
    }

    /// Ends the current interval at this instant, and begins the next.
    ///
    /// The interval is charged to `amounts`, or with none to nobody. What can be had from memory
    /// is added there directly. If the kernel has to be asked, the rest may belong to several CPUs,
    /// and goes to `deliver`. That returns whether it did any work that might have faulted.
    #[inline(always)]
    pub(crate) fn end_interval(
        &mut self,
        edge: Edge,
        mut amounts: Option<&SharedAmounts>,
        mut deliver: impl FnMut(Delivery) -> bool,
    ) {
        let mut outcome: Result<(), (u64, Progress)> = self.begin_edge(edge, amounts);
        for readings_left in (0..MOST_READINGS_AT_AN_EDGE).rev() {
            let Err((tick, progress)) = outcome else {
                return;
            };
            let is_charged: bool = amounts.take().is_some();
            if !self.read_and_deliver(edge, tick, progress, is_charged, &mut deliver)
                || readings_left == 0
            {
                return;
            }
            // The reading was the library's own work, and makes an interval of its own. However
            // long that took, only a mapped page can give cause for another.
            let needs_reading = |sources: &Sources, _| sources.software.may_have_changed();
            outcome = self.end_unless(needs_reading, None, self.thread_time.clock.now(), &[]);
        }
    }

    /// Counts the edge, whose instructions are subtracted later, and tries to end the interval at
    /// the earliest instant that was noted for it.
    #[inline(always)]
    fn begin_edge(
        &mut self,
        edge: Edge,
        amounts: Option<&SharedAmounts>,
    ) -> Result<(), (u64, Progress)> {
        if self.late_tick.is_some() | self.late_exit.is_some() | self.is_split
            && let Some(outcome) = self.begin_late_edge(amounts)
        {
            return outcome;
        }
        match amounts {
            Some(amounts) if self.sources.plan.is_simulated() => count_pauses(edge, amounts),
            Some(amounts) if !self.sources.plan.groups.is_empty() => amounts.add_to(edge.slot(), 1),
            _ => {}
        }
        self.end_from_memory(amounts, self.thread_time.clock.now(), &[])
    }

    #[inline(never)]
    fn begin_late_edge(
        &mut self,
        amounts: Option<&SharedAmounts>,
    ) -> Option<Result<(), (u64, Progress)>> {
        let (late_tick, late_exit) = (self.late_tick.take(), self.late_exit.take());
        if std::mem::take(&mut self.is_split) {
            return Some(Err((self.thread_time.clock.now(), Progress::default())));
        }
        // A signal handler may have crossed edges of its own since.
        let is_current = |tick: &u64| *tick >= self.thread_time.last_tick();
        if let Some(tick) = late_tick.filter(is_current) {
            return Some(self.end_from_memory(amounts, tick, &[]));
        }
        let LateExit { tick, reads } = late_exit.filter(|late| is_current(&late.tick))?;
        amounts?.add_to(
            self.sources.groups.registers.hot_slot()? + slot::hot::EXITS,
            1,
        );
        Some(self.end_from_memory(amounts, tick, &reads))
    }

    /// Ends the interval at `tick` with no system call, or else gives that tick and how much of the
    /// registers it charged.
    ///
    /// The clock is read before the sources are checked, so a switch that they miss belongs to the
    /// next interval.
    #[inline(always)]
    fn end_from_memory(
        &mut self,
        amounts: Option<&SharedAmounts>,
        tick: u64,
        earlier_reads: &[BareRead],
    ) -> Result<(), (u64, Progress)> {
        self.end_unless(Sources::may_have_changed, amounts, tick, earlier_reads)
    }

    #[inline(always)]
    fn end_unless(
        &mut self,
        needs_reading: impl FnOnce(&Sources, u64) -> bool,
        amounts: Option<&SharedAmounts>,
        tick: u64,
        earlier_reads: &[BareRead],
    ) -> Result<(), (u64, Progress)> {
        let ticks: u64 = tick.wrapping_sub(self.thread_time.last_tick());
        let amounts: &SharedAmounts = amounts.unwrap_or(&self.thread_time.uncharged);
        let needs_reading: bool = needs_reading(&self.sources, ticks);
        let progress: Progress = self
            .sources
            .groups
            .registers
            .charge(amounts, tick, earlier_reads);
        if needs_reading || !progress.is_whole {
            return Err((tick, progress));
        }
        amounts.running_ticks.add(ticks);
        self.sources.charge_totals_in_place(amounts);
        self.thread_time.advance_to(tick);
        Ok(())
    }

    /// Charges what the program has added to its totals in the current interval. False if that may have been on
    /// another CPU, which only ending the interval can tell.
    #[inline(always)]
    pub(crate) fn try_charge_totals(&mut self, amounts: &SharedAmounts) -> bool {
        let may_have_moved: bool = self.sources.tells_cpus_apart()
            && (!self.has_page() || self.sources.software.may_have_changed());
        if !may_have_moved {
            self.sources.charge_totals_in_place(amounts);
        }
        !may_have_moved
    }

    /// Returns whether the edge should be crossed once more, to keep this work out of the next
    /// interval.
    #[cold]
    #[inline(never)]
    fn read_and_deliver(
        &mut self,
        edge: Edge,
        tick: u64,
        progress: Progress,
        is_charged: bool,
        deliver: &mut impl FnMut(Delivery) -> bool,
    ) -> bool {
        let _errno = SavedErrno::save();
        let request = ReadRequest {
            edge,
            tick,
            progress,
            is_charged,
            remote: None,
        };
        let reading: ReadingTimes = self.sources.read(request, &mut self.thread_time);
        let may_have_faulted: bool = deliver(Delivery {
            charges: self.sources.charges(),
            location: self.location(),
        });
        if reading.has_asked_kernel || !self.sources.groups.registers.are_complete() {
            // Restarting the groups costs another reading at each entry, which is half a reading
            // for each edge.
            let ticks: u64 = self.thread_time.clock.now().saturating_sub(tick);
            self.reading_ticks += ticks + ticks / 2 * u64::from(self.restarts_groups);
        }
        self.sources.resume_after(reading, &mut self.thread_time);
        if may_have_faulted && !self.has_page() {
            self.require_reading();
        }
        let shows_own_work: bool = self.reads_from_memory()
            && (self.uses_registers() || self.sources.software.may_have_changed());
        may_have_faulted || shows_own_work || self.thread_time.needs_another_reading()
    }

    /// Splits the current interval at a reset on another thread. What came before it is charged to
    /// no region, though [`Meter::copy_totals_to`] has it if `is_charged`. The rest comes as a
    /// [`Delivery`] at the next edge.
    pub(crate) fn split_at_reset(&mut self, remote: Option<&RemoteReading>, is_charged: bool) {
        // A reading that overlapped this thread's last edge may be older than its own.
        if remote.is_some_and(|remote| remote.began > self.thread_time.last_activity()) {
            let _errno = SavedErrno::save();
            self.read_with_no_edge(remote, is_charged);
        }
        (self.sources.totals).split_at_reset(&self.sources.counters.checkpoint);
        self.is_split = true;
    }

    fn read_with_no_edge(&mut self, remote: Option<&RemoteReading>, is_charged: bool) {
        let request = ReadRequest {
            edge: Edge::Entry,
            tick: self.thread_time.clock.now(),
            progress: Progress::default(),
            is_charged,
            remote,
        };
        let reading: ReadingTimes = self.sources.read(request, &mut self.thread_time);
        self.sources.resume_after(reading, &mut self.thread_time);
    }

    /// The hot path of [`Meter::end_interval`] for a thread that [`Meter::has_only_software`].
    /// Gives the program's time. After `None`, the caller must go on to that function.
    #[inline(always)]
    pub(crate) fn end_software_interval(&mut self, amounts: &SharedAmounts) -> Option<u64> {
        let tick: u64 = clock::cpu_ticks();
        let ticks: u64 = tick.wrapping_sub(self.thread_time.last_tick());
        if self.sources.may_have_changed(ticks) {
            self.late_tick = Some(tick);
            return None;
        }
        self.thread_time.advance_to(tick);
        amounts.running_ticks.add(ticks);
        Some(self.thread_time.program_time_at(tick))
    }

    /// The same under the simulator. Call while that is paused.
    #[inline(always)]
    pub(crate) fn end_simulated_interval(
        &mut self,
        edge: Edge,
        amounts: &SharedAmounts,
    ) -> Option<u64> {
        self.sources.simulator.as_mut()?.charge_in_place(amounts)?;
        count_pauses(edge, amounts);
        callgrind::forget_pauses();
        Some(self.program_time())
    }

    /// The same at an entry, for a [`Meter::lone_group_size`] of `N`, unless the thread
    /// [`Meter::has_unseen_faults`]. With no `amounts`, the interval is charged to nobody.
    #[inline(always)]
    pub(crate) fn enter_by_registers<const N: usize>(
        &mut self,
        amounts: Option<&SharedAmounts>,
    ) -> Option<u64> {
        let amounts: &SharedAmounts = amounts.unwrap_or(&self.while_asking);
        let Sources {
            groups, software, ..
        } = &mut self.sources;
        (groups.registers).enter::<N>(&mut self.thread_time, software, amounts)
    }

    /// The same at an exit. The registers are read first, and `check` then says whether to go on.
    #[inline(always)]
    pub(crate) fn exit_by_registers<const N: usize, T>(
        &mut self,
        amounts: Option<&SharedAmounts>,
        check: impl FnOnce() -> Option<T>,
    ) -> Option<(T, u64)> {
        let amounts: &SharedAmounts = amounts.unwrap_or(&self.while_asking);
        let (thread_time, late) = (&mut self.thread_time, &mut self.late_exit);
        let Sources {
            groups, software, ..
        } = &mut self.sources;
        (groups.registers).exit::<N, T>(thread_time, software, late, amounts, check)
    }

    /// Counts a poll or else a context that is measured in full. Its edges take more
    /// instructions than a guard's, both `inside` and `outside` it.
    #[inline(always)]
    pub(crate) fn count_task(
        &self,
        is_poll: bool,
        inside: &SharedAmounts,
        outside: &SharedAmounts,
    ) {
        if let Some(hot_slot) = self.sources.plan.hot_slots().next() {
            let slot: usize = hot_slot
                + if is_poll {
                    slot::hot::POLLS
                } else {
                    slot::hot::VISITS
                };
            inside.add_to(slot, 1);
            outside.add_to(slot + 1, 1);
        }
    }

    /// Makes the next edge ask the kernel, which is the only way to learn that the events stopped.
    pub(crate) fn require_reading(&mut self) {
        self.sources.software.require_reading();
    }

    /// Has [`Meter::restart_groups`] keep the library's share of each region constant.
    pub(crate) fn keep_share_constant(&mut self) {
        self.restarts_groups = (self.sources.plan.events.iter())
            .any(|event| event.is_repeatable && !event.parts.is_empty());
    }

    /// Starts the groups that need `read()` afresh, as the last step of an entry.
    ///
    /// What an edge does after its own reading varies, and so could not be subtracted.
    #[inline(always)]
    pub(crate) fn restart_groups(&mut self) {
        if self.restarts_groups && !self.sources.groups.registers.are_complete() {
            let _errno = SavedErrno::save();
            self.sources.restart_groups();
        }
    }

    /// When the current interval began, on a clock that stops while the library works.
    #[inline(always)]
    pub(crate) fn program_time(&self) -> u64 {
        self.thread_time
            .program_time_at(self.thread_time.last_tick())
    }

    /// When the current interval began, on the clock that all threads share.
    #[inline(always)]
    pub(crate) fn shared_time(&self) -> u64 {
        self.thread_time.start()
    }

    /// The continuous tick now, unless hibernation may have reset the clock.
    #[cfg(feature = "tracing")]
    #[inline(always)]
    pub(crate) fn peek_shared_time(&self) -> Option<u64> {
        self.thread_time.peek()
    }

    /// How far `tick` is into the current interval.
    #[inline(always)]
    pub(crate) fn lag_at(&self, tick: u64) -> u64 {
        tick.wrapping_sub(self.thread_time.last_tick())
    }

    /// How long the readings have taken that asked the kernel.
    #[inline(always)]
    pub(crate) fn reading_ticks(&self) -> u64 {
        self.reading_ticks
    }

    /// The CPU time of the intervals so far, plus a constant.
    pub(crate) fn cpu_ticks(&self) -> u64 {
        let charged: &Amounts = self.sources.charged();
        let in_switched: u64 = self
            .thread_time
            .clock
            .to_ticks(charged.slot(slot::CPU_TIME));
        (self.program_time().wrapping_sub(charged.switched_ticks)).wrapping_add(in_switched)
    }

    /// The page that shows the thread's faults and switches, if edges may rely on one.
    pub(crate) fn watched_page(&self) -> Option<PageView> {
        let group = self.sources.counters.anywhere.software.as_ref()?;
        let page = group
            .pages
            .first()
            .filter(|_| !self.sources.plan.compares_clocks())?;
        // SAFETY: the view is kept beside this meter, which holds the page's group, never leaves its
        // thread, and is abandoned in a forked child.
        Some(unsafe { page.view() })
    }

    /// Whether that page has moved since the last reading.
    pub(crate) fn may_have_changed(&self) -> bool {
        self.sources.software.may_have_changed()
    }

    /// What a longer interval costs, where only `getrusage` can tell what happened in it.
    pub(crate) fn time_system_call(&self) -> Option<SystemCall> {
        self.sources.usage.time_system_call(self.thread_time.clock)
    }

    /// Where the current interval began.
    pub fn location(&self) -> Location {
        self.sources.location()
    }

    pub fn counters(&self) -> &Arc<ThreadCounters> {
        &self.sources.counters
    }

    /// Everything charged up to the current interval, plus a constant: only differences mean much.
    pub(crate) fn copy_totals_to(&self, totals: &mut Amounts) {
        self.sources.copy_totals_to(totals);
        totals.running_ticks = self.program_time().wrapping_sub(totals.switched_ticks);
        for (slot, total) in totals.slots.iter_mut().enumerate() {
            *total = total.wrapping_sub(self.thread_time.uncharged.slot(slot));
        }
        for member in (self.sources.plan.groups.iter()).flat_map(|group| &group.members) {
            let own: u64 = self.while_asking.slot(member.slot);
            totals.add_to(member.slot, own.wrapping_neg());
        }
    }

    /// Whether [`Meter::end_software_interval`] may be used.
    pub(crate) fn has_only_software(&self) -> bool {
        self.thread_time.clock.is_cpu_counter() && !self.sources.plan.is_read_at_every_edge()
    }

    /// If [`Meter::enter_by_registers`] may be used now, with what `N`.
    pub(crate) fn lone_group_size(&self) -> Option<usize> {
        let size: Option<usize> = self
            .sources
            .groups
            .registers
            .lone_group_size(self.sources.plan);
        size.filter(|_| self.has_page() && self.thread_time.clock.is_cpu_counter())
    }

    /// Whether an edge at which nothing has changed needs no system call.
    pub(crate) fn reads_from_memory(&self) -> bool {
        self.has_page() && self.sources.groups.registers.are_complete()
    }

    fn has_page(&self) -> bool {
        self.sources.counters.has_software_page()
    }

    pub(crate) fn uses_registers(&self) -> bool {
        self.sources.groups.registers.are_complete() && self.sources.groups.registers.count() > 0
    }

    /// Numbers the ways of reading that cost differently, the cheapest first.
    pub fn read_cost_rank(&self) -> usize {
        let reads_groups: bool = !self.sources.plan.groups.is_empty() && !self.uses_registers();
        2 * usize::from(!self.has_page()) + usize::from(reads_groups)
    }

    /// How the counters are being read, in words for the report.
    pub fn read_path(&self) -> String {
        let software: &str = match self.sources.counters.availability.has_software {
            _ if self.sources.plan.is_simulated() => "Callgrind's memory",
            true if !self.has_page() || self.sources.plan.compares_clocks() => "read()",
            true if self.has_unseen_faults() => "mapped memory and getrusage()",
            true => "mapped memory",
            false if self.sources.plan.usage_events.is_empty() => "the clock alone",
            false => "getrusage()",
        };
        match self.sources.plan.groups.is_empty() {
            true => software.to_owned(),
            false if self.uses_registers() => format!("{software}, and counter registers"),
            false => format!("{software}, and read() for each group"),
        }
    }
}
