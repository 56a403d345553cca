//! A thread's sources together: the order in which they are read, and what is done with the result.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use super::amounts::{Amounts, SharedAmounts};
use super::availability::Availability;
use super::checkpoint::{Baseline, Checkpoint};
use super::meter::Edge;
use super::placement::{Charges, Location, Placement, Position};
use super::source::{
    GroupSource, Interval, Progress, SimulatorSource, SoftwareSource, ThreadChange, TotalsSource,
    UsageSource, WaitSource,
};
use super::thread::{RemoteReading, ThreadCounters};
use super::thread_time::ThreadTime;
use crate::plan::{Plan, slot};
use crate::sys::clock::Clock;

/// The fields that the hot path uses come first.
#[derive(Debug)]
#[repr(C)]
pub(super) struct Sources {
    pub(super) software: SoftwareSource,
    pub(super) usage: UsageSource,
    pub(super) groups: GroupSource,
    pub(super) totals: TotalsSource,
    waits: Option<WaitSource>,
    pub(super) simulator: Option<SimulatorSource>,
    pub(super) plan: &'static Plan,
    /// Owns the pages that the sources look at.
    pub(super) counters: Arc<ThreadCounters>,
    /// Takes the failures of readings. It is that of `counters`, except in a copy on another thread.
    availability: Arc<Availability>,
    position: Position,
    charges: Charges,
    /// Everything that readings have charged, and that registers have up to the last reading.
    charged: Amounts,
    needs_exact_clocks: bool,
}

/// An interval that cannot be ended from memory.
pub(super) struct ReadRequest<'a> {
    pub(super) edge: Edge,
    /// When that was found out.
    pub(super) tick: u64,
    /// How much of the registers was charged by then.
    pub(super) progress: Progress,
    /// False if the interval was the library's own work.
    pub(super) is_charged: bool,
    pub(super) remote: Option<&'a RemoteReading>,
}

/// The instants of one reading, in continuous ticks.
#[must_use]
pub(super) struct ReadingTimes {
    /// Just before the software events were read, and just after.
    before: u64,
    after: u64,
    /// Where the next interval begins, if that is not simply when the library's work is done.
    resume: Option<u64>,
    /// The program's time at the end of the interval.
    program_time: u64,
    change: ThreadChange,
    has_read_groups: bool,
    /// Whether the software events took a system call.
    pub(super) has_asked_kernel: bool,
}

impl Sources {
    pub(super) fn new(
        plan: &'static Plan,
        clock: Clock,
        counters: Arc<ThreadCounters>,
        per_cpu: bool,
    ) -> Sources {
        Sources {
            software: SoftwareSource::new(&counters),
            usage: UsageSource::new(plan, &counters, clock),
            groups: GroupSource::new(plan, &counters),
            totals: TotalsSource::new(plan),
            waits: WaitSource::new(&counters),
            simulator: plan.simulator_slots.and_then(SimulatorSource::new),
            plan,
            position: Position::new(plan, per_cpu),
            charges: Charges::new(plan, &counters),
            availability: Arc::clone(&counters.availability),
            counters,
            charged: Amounts::zero(plan.slot_count),
            needs_exact_clocks: plan.compares_clocks(),
        }
    }

    /// Whether an interval of this length, which ends now, may hold a fault or a context switch.
    #[inline(always)]
    pub(super) fn may_have_changed(&self, ticks: u64) -> bool {
        self.software.may_have_changed() || self.usage.may_have_changed(ticks)
    }

    /// Reads every source that needs it, and leaves the interval's cost in [`Sources::charges`].
    ///
    /// Software events are read first on entry and last on exit, so that they enclose the groups.
    pub(super) fn read(
        &mut self,
        request: ReadRequest,
        thread_time: &mut ThreadTime,
    ) -> ReadingTimes {
        let ReadRequest {
            edge,
            mut tick,
            progress,
            is_charged,
            remote,
        } = request;
        let start: u64 = thread_time.start();
        let start_time: u64 = thread_time.program_time_at(thread_time.last_tick());
        let mut interval = Interval {
            plan: self.plan,
            counters: &self.counters,
            clock: thread_time.clock,
            remote,
            origin: self.position.location(),
            origin_cpu: self.position.cpu(),
            wall_ticks: 0,
            earlier_ticks: thread_time.earlier_ticks(),
            earlier_are_certain: thread_time.has_run_since_reading(),
            register_ticks: self.groups.registers.ticks_since(thread_time.last_tick()),
            change: ThreadChange::MaybeSwitched,
            reads_every_cpu: false,
            needs_exact_clocks: self.needs_exact_clocks,
        };
        let has_groups: bool = self.counters.has_groups();
        let reads_groups_first: bool = has_groups && edge == Edge::Exit && !progress.is_whole;
        if reads_groups_first {
            self.groups.read(&interval, edge, |at_origin| at_origin);
            tick = thread_time.clock.now();
        }

        let before: u64 =
            remote.map_or_else(|| thread_time.continuous(tick), |remote| remote.ended);
        interval.wall_ticks = before.saturating_sub(start);
        let may_estimate: bool =
            thread_time.has_been_read() && !thread_time.needs_another_reading();
        read_software(
            &mut self.software,
            &mut self.usage,
            &mut interval,
            &self.availability,
            may_estimate,
        );
        let may_be_switched: bool = interval.may_be_switched();
        let mut after: u64 = before;
        if may_be_switched {
            if let Some(waits) = &mut self.waits {
                self.availability.note(waits.read(&interval, &self.usage));
            }
            self.position.update();
            after = remote.map_or_else(|| thread_time.now(), |remote| remote.ended);
        }
        let reads_groups: bool = has_groups && (!progress.is_whole || may_be_switched);
        if reads_groups {
            let wanted = |at_origin: bool| {
                if at_origin {
                    !reads_groups_first
                } else {
                    may_be_switched
                }
            };
            self.groups.read(&interval, edge, wanted);
        }

        // Groups that are read at every edge count the reading too, so the wall time keeps it.
        let keeps_reading_time: bool = !self.groups.registers.are_complete();
        // The next interval then begins at `after`, since the page shows no switch before that.
        let end: u64 = if keeps_reading_time { after } else { before };
        interval.wall_ticks = end.saturating_sub(start);
        self.charges.clear();
        let placement = Placement {
            interval: &interval,
            software: &mut self.software,
            usage: &self.usage,
            destination: self.position.location(),
            charges: &mut self.charges,
        };
        let location: Location = placement.charge();
        if let Some(waits) = self.waits.as_mut().filter(|_| may_be_switched) {
            let charges = self.charges.list().iter();
            let cpu_ns: u64 = charges
                .map(|(_, amounts)| amounts.slot(slot::CPU_TIME))
                .sum();
            // A wait belongs where the wall time of it does.
            let amounts: &mut Amounts = self.charges.at(self.position.location());
            waits.charge(&interval, &self.usage, cpu_ns, amounts);
        }
        if !self.plan.totals.is_empty() && remote.is_none() {
            (self.totals).charge(&self.counters.checkpoint, self.charges.at(location));
        }
        if let Some(simulator) = &mut self.simulator {
            let outcome = simulator.read_and_charge(self.charges.at(location));
            self.availability.note(outcome);
        }
        if reads_groups {
            self.groups.registers.add_totals_to(&mut self.charged);
            let (software, charges) = (&self.software, &mut self.charges);
            let outcome = (self.groups).charge(&interval, software, progress, location, charges);
            self.availability.note(outcome);
            self.groups.follow_registers(&interval, self.position.cpu());
        }
        if may_be_switched {
            self.software.clear_pending(&self.counters);
        }
        self.usage.clear_pending(remote);

        if !is_charged {
            self.charges.clear();
        }
        for (_, amounts) in self.charges.list() {
            self.charged.add(amounts);
        }
        ReadingTimes {
            before,
            after,
            resume: (keeps_reading_time || remote.is_some()).then_some(end),
            program_time: start_time.wrapping_add(interval.wall_ticks * u64::from(is_charged)),
            change: interval.change,
            has_read_groups: reads_groups,
            has_asked_kernel: self.counters.has_unseen_faults
                || !matches!(interval.change, ThreadChange::OnlyFaults(_)),
        }
    }

    /// For an interval that has just ended, and in which the ring showed no fault.
    pub(super) fn charge_unseen_faults_in_place(&mut self, amounts: &SharedAmounts) {
        self.availability.note(self.usage.read_faults());
        // The ring has shown a fault after all. A full reading follows, and tells the faults that
        // it shows from the others.
        if self.software.may_have_faulted() {
            return;
        }
        self.charges.clear();
        let found: &mut Amounts = self.charges.at(self.position.location());
        for faults in &self.plan.unseen_faults {
            self.usage.charge_unseen_faults(faults, 0, found);
        }
        self.usage.clear_pending(None);
        // This is a hot edge, which has hidden its thread from snapshots with no fence.
        fence(Ordering::Release);
        self.usage.save_to(&self.counters.checkpoint);
        amounts.charge(found);
        self.charged.add(found);
    }

    /// Begins the interval that follows a reading.
    pub(super) fn resume_after(&mut self, reading: ReadingTimes, thread_time: &mut ThreadTime) {
        let resume: u64 = reading.resume.unwrap_or_else(|| thread_time.now());
        thread_time.resume_at(resume, reading.program_time);
        let ended: u64 = resume.max(reading.after);
        let has_changed_again: bool = self.software.may_have_changed();
        let running_since: Option<u64> = match reading.change {
            // The page shows that the thread has run on since the kernel's clocks were read.
            ThreadChange::MaybeSwitched
                if self.counters.has_software_page() && !has_changed_again =>
            {
                Some(reading.after)
            }
            ThreadChange::MaybeSwitched => Some(ended),
            ThreadChange::OnlyFaults(_) | ThreadChange::NotSwitched => None,
        };
        thread_time.note_reading(ended, running_since);
        let in_doubt_until: u64 = match reading.change {
            ThreadChange::OnlyFaults(_) => reading.before,
            _ if self.needs_exact_clocks => reading.before,
            _ => running_since.unwrap_or(resume),
        };
        thread_time.note_doubt(in_doubt_until.saturating_sub(reading.before));
        // The hot path for a lone group relies on its registers to show a switch, and those may
        // have been taken up after one.
        let hides_a_switch: bool = has_changed_again && !self.software.may_have_faulted();
        if hides_a_switch || thread_time.needs_another_reading() {
            self.software.require_reading();
        }
        self.save(reading.has_read_groups, thread_time);
    }

    fn save(&self, has_read_groups: bool, thread_time: &ThreadTime) {
        let checkpoint: &Checkpoint = &self.counters.checkpoint;
        self.software.save(&self.counters);
        self.usage.save_to(checkpoint);
        self.waits.iter().for_each(|it| it.save_to(checkpoint));
        if has_read_groups {
            self.groups.save(&self.counters);
            checkpoint.groups_read_at.set(thread_time.start());
        }
        checkpoint.set_cpu(self.position.cpu());
        checkpoint.clocks_read_at.set(thread_time.running_since());
        checkpoint.read_at.set(thread_time.last_activity());
    }

    #[inline(always)]
    pub(super) fn charge_totals_in_place(&self, amounts: &SharedAmounts) {
        (self.totals).charge_in_place(&self.counters.checkpoint, amounts);
    }

    pub(super) fn charged(&self) -> &Amounts {
        &self.charged
    }

    /// What the last reading found.
    pub(super) fn charges(&self) -> &[(Location, Amounts)] {
        self.charges.list()
    }

    /// Where the thread was just after it.
    pub(super) fn location(&self) -> Location {
        self.position.location()
    }

    #[inline(always)]
    pub(super) fn tells_cpus_apart(&self) -> bool {
        self.position.tells_cpus_apart
    }

    pub(super) fn restart_groups(&mut self) {
        self.groups.restart(&self.counters, self.position.cpu());
    }

    /// Everything that the sources have charged, to a region or to the library.
    pub(super) fn copy_totals_to(&self, totals: &mut Amounts) {
        totals.switched_ticks = self.charged.switched_ticks;
        for (total, charged) in totals.slots.iter_mut().zip(&self.charged.slots) {
            *total = *charged;
        }
        self.groups.registers.add_totals_to(totals);
        self.simulator
            .iter()
            .for_each(|it| it.add_totals_to(totals));
        (self.totals).copy_totals_to(&self.counters.checkpoint, totals);
    }
}

impl Baseline {
    /// What another thread's `counters` have counted since, found by a copy of its sources. Where CPUs
    /// are told apart, it is only what is sure to stay on its CPU when the thread ends the interval.
    pub(crate) fn charges_since(
        &self,
        counters: &Arc<ThreadCounters>,
        plan: &'static Plan,
        clock: Clock,
        per_cpu: bool,
    ) -> Option<Vec<(Location, Amounts)>> {
        let now: RemoteReading =
            Some(counters.read_remotely(clock)).filter(|it| it.began > self.start)?;
        let mut copy = Sources {
            availability: Arc::default(),
            position: Position::fixed(self.cpu, per_cpu),
            ..Sources::new(plan, clock, Arc::clone(counters), per_cpu)
        };
        let mut thread_time = ThreadTime::new(clock, plan.slot_count);
        thread_time.resume_at(self.start, 0);
        thread_time.note_reading(self.start, Some(self.clocks_read_at));
        for remote in [&self.reading, &now] {
            let request = ReadRequest {
                edge: Edge::Entry,
                tick: clock.now(),
                progress: Progress::default(),
                is_charged: true,
                remote: Some(remote),
            };
            _ = copy.read(request, &mut thread_time);
        }
        let mut charges: Vec<(Location, Amounts)> = copy.charges().to_vec();
        // Counts with no known CPU are left out. The thread itself may yet place them, from the
        // CPUs' pages.
        charges.retain(|(location, _)| *location != Location::Unknown || !counters.is_per_cpu());
        for (_, amounts) in (charges.iter_mut()).filter(|(location, _)| self.is_at(*location)) {
            self.leave_out_earlier_counts(amounts, plan, clock);
            // A wait belongs to the CPU on which it ends.
            if per_cpu {
                let cpu_ticks: u64 = clock.to_ticks(amounts.slot(slot::CPU_TIME));
                amounts.switched_ticks = amounts.switched_ticks.min(cpu_ticks);
                (plan
                    .usage_events
                    .iter()
                    .filter(|it| it.field.needs_schedstat()))
                .for_each(|event| amounts.slots[event.slot] = 0);
            }
        }
        copy.availability.failure().is_none().then_some(charges)
    }
}

/// Reads CPU time, faults and switches from whichever source has them, and so learns the interval's
/// `change`.
fn read_software(
    software: &mut SoftwareSource,
    usage: &mut UsageSource,
    interval: &mut Interval,
    availability: &Availability,
    may_estimate: bool,
) {
    let counters: &ThreadCounters = interval.counters;
    if let Some(group) = &counters.anywhere.software {
        availability.note(software.read(group, interval));
        if interval.may_be_switched() && counters.needs_usage {
            availability.note(usage.read(interval));
            software.read_arrivals(interval);
        } else if counters.has_unseen_faults {
            availability.note(usage.read_faults());
        }
        return;
    }
    software.stand_aside();
    if !interval.plan.usage_events.is_empty() {
        availability.note(usage.read(interval));
        availability.note(usage.read_cpu_clock(interval, may_estimate));
    }
}
