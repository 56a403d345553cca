//! Counters for a whole process or machine, opened for one scope and read with system calls.

mod scaling;
mod shortfall;
mod watch;

use std::collections::BTreeMap;
use std::io;

use perfscope_events::machine::Machine;
use perfscope_events::reason::Reason;
use perfscope_profile::profile::{Aggregate, Place, Tally};
use shortfall::ScopeShortfall;
use watch::{Watch, WatchReading, WideCounter, attach};

use crate::plan::{Part, Plan, Source, Uncore, UsageEvent, UsageField, refusal};
use crate::sys::callgrind::{self, Costs};
use crate::sys::perf::{Inherit, Target};
use crate::sys::sampling::own_thread;
use crate::sys::totals::ProcessWatch;
use crate::sys::usage::Usage;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Extent {
    Process,
    System,
}

#[derive(Debug)]
pub struct WideCounters {
    plan: &'static Plan,
    watches: Vec<Watch>,
    /// For events that come from the process's resource usage: where they go, and their start.
    usage_at_start: Option<(Place, Usage, u64)>,
    /// For children, their usage once they have ended.
    pub(crate) final_usage: Option<(Usage, u64)>,
    /// Where the process's allocations and own counts go, which are kept for no thread or CPU.
    totals: Option<(Place, ProcessWatch)>,
    /// Under the simulator, where its counts of all threads go, and their start.
    simulated: Option<(Place, Option<Costs>)>,
    /// What could not be done, for the report.
    pub problems: Vec<ScopeShortfall>,
}

impl WideCounters {
    /// Counts every thread of the process, and those that they start.
    pub fn of_process(plan: &'static Plan, machine: &Machine, mode: Aggregate) -> Self {
        let nowhere: Place = Place::nowhere_in(mode);
        let mut wide = WideCounters::empty(plan);
        let fields: usize = plan.totals.iter().map(|it| it.field + 1).max().unwrap_or(0);
        let wants_peak: bool = plan.peak_slots.is_some();
        wide.totals = (fields > 0 || wants_peak)
            .then(|| (nowhere.clone(), ProcessWatch::start(fields, wants_peak)));
        wide.simulated = plan.is_simulated().then(|| (nowhere.clone(), None));
        if plan.refusal.is_none() {
            // Only a clock for each CPU shows how long a hybrid's threads were on each kind of core.
            let on_each_cpu = (mode.is_by_cpu() || plan.needs_residency_clocks).then(|| {
                let cpus: Vec<Option<u32>> = machine.present_cpus().into_iter().map(Some).collect();
                attach(plan, &cpus, mode)
            });
            if let Some(Err(error)) = &on_each_cpu
                && !refusal::lacks_inherit_thread(error)
            {
                wide.problems
                    .push(ScopeShortfall::CpusNotToldApart(refusal::of_resources(
                        error,
                    )));
            }
            match on_each_cpu
                .filter(Result::is_ok)
                .unwrap_or_else(|| attach(plan, &[None], mode))
            {
                Ok(watches) => wide.watches = watches,
                Err(error) => wide
                    .problems
                    .push(ScopeShortfall::OnlyUsage(refusal::of_process(&error))),
            }
        }
        if plan.usage_events.iter().any(|it| wide.takes_from_usage(it)) {
            wide.usage_at_start = Some((nowhere, Usage::default(), 0));
        }
        wide.restart();
        wide
    }

    /// Counts the programs that the calling thread goes on to start, from their `exec`.
    pub(crate) fn of_children(plan: &'static Plan, machine: &Machine, mode: Aggregate) -> Self {
        let nowhere: Place = Place::nowhere_in(mode);
        let watch = |cpu: Option<u32>| {
            let place = cpu
                .filter(|_| mode.is_by_cpu())
                .map_or(nowhere.clone(), Place::Cpu);
            Watch::open(
                plan,
                Target::ThisThread { cpu },
                Inherit::ChildrenFromExec,
                place,
            )
        };
        let mut wide = WideCounters::empty(plan);
        if plan.refusal.is_none() {
            let on_each_cpu = (mode.is_by_cpu() || plan.needs_residency_clocks).then(|| {
                machine
                    .present_cpus()
                    .into_iter()
                    .map(Some)
                    .map(watch)
                    .collect::<io::Result<Vec<Watch>>>()
            });
            match on_each_cpu
                .filter(|it| it.as_ref().is_ok_and(|all| !all.is_empty()))
                .unwrap_or_else(|| Ok(vec![watch(None)?]))
            {
                Ok(watches) => wide.watches = watches,
                Err(error) => {
                    (wide.problems).push(ScopeShortfall::OnlyUsage(refusal::of_resources(&error)))
                }
            }
        }
        wide.restart();
        wide.usage_at_start = Some((nowhere, Usage::default(), 0));
        wide
    }

    /// Counts every CPU that is online. `uncore` are events beyond the plan's own.
    pub(crate) fn of_system(plan: &'static Plan, machine: &Machine, uncore: &[Uncore]) -> Self {
        let mut wide = WideCounters::empty(plan);
        let watch =
            |cpu: u32| Watch::open(plan, Target::Cpu(cpu), Inherit::Nothing, Place::Cpu(cpu));
        let explain = |error: io::Error| refusal::of_whole_cpu(&error);
        let watches: Result<Vec<Watch>, Reason> = match &plan.refusal {
            Some(refusal) => Err(refusal.clone()),
            None => machine
                .online_cpus()
                .into_iter()
                .map(watch)
                .collect::<Result<_, _>>()
                .map_err(explain),
        };
        match watches {
            Ok(watches) => wide.watches = watches,
            Err(reason) => {
                wide.problems.push(ScopeShortfall::Nothing(reason));
                return wide;
            }
        }
        let mut failed: Vec<usize> = Vec::new();
        for event in plan.uncore.iter().chain(uncore) {
            for &cpu in &event.cpus {
                let home = (wide.watches.iter_mut()).find(|watch| watch.place == Place::Cpu(cpu));
                let opened: Result<(), Reason> = match home {
                    Some(watch) => WideCounter::open(&event.attributes, Target::Cpu(cpu), None)
                        .map(|counter| watch.counters.push((event.event, counter)))
                        .map_err(explain),
                    None => Err(Reason::unsupported(format!(
                        "CPU{cpu}, which counted it, has gone offline"
                    ))),
                };
                if let Err(reason) = opened {
                    failed.push(event.event);
                    wide.problems
                        .push(ScopeShortfall::UncoreEventLeftOut(reason));
                }
            }
        }
        // An event that failed on any CPU is dropped on all, or a part of its count would pass for
        // the whole.
        for watch in &mut wide.watches {
            watch.counters.retain(|(event, _)| !failed.contains(event));
        }
        wide.restart();
        wide
    }

    /// Whether `getrusage` stands in for events that the plan has perf_event count.
    pub fn has_fallen_back(&self) -> bool {
        (self.problems.iter()).any(|problem| matches!(problem, ScopeShortfall::OnlyUsage(_)))
    }

    /// Whether the process's resource usage gives this count, or adds to it.
    fn takes_from_usage(&self, event: &UsageEvent) -> bool {
        event.is_only_source
            || self.watches.is_empty()
            || self.plan.has_unseen_faults_in(event.slot)
    }

    fn empty(plan: &'static Plan) -> WideCounters {
        WideCounters {
            plan,
            watches: Vec::new(),
            usage_at_start: None,
            final_usage: None,
            totals: None,
            simulated: None,
            problems: Vec::new(),
        }
    }

    /// Forgets what has been counted so far.
    pub fn restart(&mut self) {
        for watch in &mut self.watches {
            let counters = watch.counters.iter_mut().map(|(_, counter)| counter);
            for counter in counters.chain(&mut watch.clock) {
                counter.start = counter.read();
            }
        }
        if let Some((_, usage, cpu_ns)) = &mut self.usage_at_start {
            (*usage, *cpu_ns) = process_usage().unwrap_or_default();
        }
        if let Some((_, watch)) = &mut self.totals {
            watch.restart();
        }
        if let Some((_, start)) = &mut self.simulated {
            *start = callgrind::of_process();
        }
    }

    /// What each of `event_count` events has counted since the start, by place.
    pub fn read(&self, event_count: usize) -> BTreeMap<Place, Vec<Option<Tally>>> {
        let costs_now: Option<Costs> = self
            .simulated
            .as_ref()
            .and_then(|_| callgrind::of_process());
        let totals = (self.totals.as_ref()).map(|(place, it)| (place, it.since_start()));
        let usage: Option<(Usage, u64)> =
            (self.usage_at_start.as_ref()).and_then(|_| self.final_usage.or_else(process_usage));
        // Everything is read before anything is allocated. The allocator's instructions differ from
        // one call to the next, so they could not be subtracted from a count.
        self.watches.iter().for_each(Watch::take_readings);
        let readings: Vec<(Option<WatchReading>, Vec<Option<WatchReading>>)> =
            self.watches.iter().map(Watch::readings).collect();
        // No time passes for events that `prctl(PR_TASK_PERF_EVENTS_DISABLE)` has stopped.
        let was_enabled: bool = (readings.iter())
            .flat_map(|(_, counters)| counters.iter().flatten())
            .any(|reading| reading.enabled > 0);

        let mut places: BTreeMap<Place, Vec<Option<Tally>>> = BTreeMap::new();
        let mut add = |place: &Place, event: usize, tally: Tally| {
            let tallies = places
                .entry(place.clone())
                .or_insert_with(|| vec![None; event_count]);
            if let Some(sum) = tallies.get_mut(event) {
                sum.get_or_insert_default().add(&tally);
            }
        };
        let mut watched: Vec<Tally> = vec![Tally::default(); event_count];
        for (watch, (clock, readings)) in self.watches.iter().zip(readings) {
            let mut events: BTreeMap<usize, Vec<Option<WatchReading>>> = BTreeMap::new();
            for ((event, _), reading) in watch.counters.iter().zip(readings) {
                events
                    .entry(*event)
                    .or_default()
                    .push(reading.filter(|_| was_enabled));
            }
            for (event, parts) in events {
                let tally: Tally = scaling::tally(self.plan, watch, event, &parts, clock);
                add(&watch.place, event, tally);
                if let Some(sum) = watched.get_mut(event) {
                    sum.add(&tally);
                }
            }
        }
        if let (Some((place, first, first_ns)), Some((last, last_ns))) =
            (&self.usage_at_start, usage)
        {
            for (index, (event, watched)) in self.plan.events.iter().zip(watched).enumerate() {
                let usage_event = (self.plan.usage_events.iter())
                    .find(|usage| self.takes_from_usage(usage) && event.has_slot(usage.slot));
                let growth = |field: UsageField| {
                    Some(
                        field
                            .of(last, last_ns)?
                            .saturating_sub(field.of(*first, *first_ns)?),
                    )
                };
                let Some(count) = usage_event.and_then(|event| growth(event.field)) else {
                    continue;
                };
                if watched.enabled == 0 {
                    let cpu_ns: u64 = last_ns.saturating_sub(*first_ns);
                    add(place, index, Tally::scale(count, cpu_ns, cpu_ns));
                } else if let Some(seen) = watched.exact().filter(|&seen| seen < count) {
                    // These faults add no time, since the watches' tallies have it already.
                    add(place, index, Tally::scale(count - seen, 0, 0));
                }
            }
        }
        // These sources never stop counting, and keep no time.
        let simulated: Option<(&Place, Costs)> = match (&self.simulated, costs_now) {
            (Some((place, Some(start))), Some(now)) => {
                let growth = std::array::from_fn(|at| now[at].saturating_sub(start[at]));
                Some((place, growth))
            }
            _ => None,
        };
        let tally_of = |part: &Part| match part.source {
            Source::Allocator | Source::Program => {
                let (place, (growth, _)) = totals.as_ref()?;
                let total = self.plan.totals.iter().find(|it| it.slot == part.slot)?;
                Some((*place, Tally::scale(growth[total.field], 1, 1)))
            }
            Source::Peak => {
                let (place, (_, peak)) = totals.as_ref()?;
                Some((*place, Tally::peak((*peak)?)))
            }
            Source::Simulator => {
                let (place, growth) = simulated.as_ref()?;
                let count: u64 = growth[part.slot - self.plan.simulator_slots?];
                Some((*place, Tally::scale(count, 1, 1)))
            }
            Source::Software | Source::Usage | Source::Group(_) | Source::Wakes { .. } => None,
        };
        for (index, event) in self.plan.events.iter().enumerate() {
            for (place, tally) in event.parts.iter().filter_map(tally_of) {
                add(place, index, tally);
            }
        }
        places
    }

    /// The CPUs whose counters have been running for most of `elapsed_ns`. The kernel stops a
    /// CPU's counters for good when it goes offline.
    pub(crate) fn cpus_counted_throughout(&self, elapsed_ns: u64) -> Vec<u32> {
        let lasted = |watch: &&Watch| {
            let reading = watch
                .counters
                .first()
                .and_then(|(_, counter)| counter.since_start());
            reading.is_none_or(|reading| reading.enabled >= elapsed_ns - elapsed_ns / 100)
        };
        let cpu = |watch: &Watch| {
            if let Place::Cpu(cpu) = watch.place {
                Some(cpu)
            } else {
                None
            }
        };
        self.watches.iter().filter(lasted).filter_map(cpu).collect()
    }
}

fn process_usage() -> Option<(Usage, u64)> {
    own_thread::usage_of_program().zip(own_thread::cpu_ns_of_program())
}
