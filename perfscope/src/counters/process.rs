//! Counters for a whole process or machine, opened for one scope and read with system calls.

use std::collections::BTreeMap;
use std::io;

use crate::machine::Machine;
use crate::plan::{Part, Plan, Uncore, refusal};
use crate::profile::{Aggregate, Place, Tally};
use crate::reason::Reason;
use crate::sys::perf::{Attributes, Descriptor, Target};
use crate::sys::usage::{self, Usage};
use crate::sys::{descriptors, process};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Extent {
    Process,
    System,
}

/// How often to try to attach to every thread before any of them starts another.
const ATTACH_ATTEMPTS: usize = 8;

/// One descriptor. Each is read by itself, since a CPU that goes offline breaks up its groups.
#[derive(Debug)]
struct WideCounter {
    descriptor: Descriptor,
    /// Whether it belongs to the group of the counter before it.
    is_member: bool,
    start: Option<Reading>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Reading {
    count: u64,
    enabled: u64,
    running: u64,
}

/// The counters of one thread, one CPU, or one thread on one CPU.
#[derive(Debug)]
struct Watch {
    place: Place,
    /// For a thread on one CPU, its time there.
    clock: Option<WideCounter>,
    /// Each with the index of its event.
    counters: Vec<(usize, WideCounter)>,
}

#[derive(Debug)]
pub(crate) struct WideCounters {
    plan: &'static Plan,
    watches: Vec<Watch>,
    /// For events that come from the process's resource usage: where they go, and their start.
    usage_at_start: Option<(Place, Usage, u64)>,
    /// What could not be done, for the report.
    pub(crate) problems: Vec<Shortfall>,
}

/// What a scope could not do, and why.
#[derive(Debug)]
pub(crate) enum Shortfall {
    CpusNotToldApart(Reason),
    OnlyUsage(Reason),
    Nothing(Reason),
    UncoreEventLeftOut(Reason),
}

impl Shortfall {
    /// `scope` is what the user called to get these counters, such as `process_scope`.
    pub(crate) fn describe(&self, scope: &str) -> String {
        let (what, reason) = match self {
            Shortfall::CpusNotToldApart(reason) => ("could not tell the CPUs apart", reason),
            Shortfall::OnlyUsage(reason) => ("counted only what getrusage() gives", reason),
            Shortfall::Nothing(reason) => ("counted nothing", reason),
            Shortfall::UncoreEventLeftOut(reason) => ("left out an uncore event", reason),
        };
        format!("{scope} {what}: {reason}")
    }
}

impl WideCounters {
    /// Counts every thread of the process, and those that they start.
    pub(crate) fn of_process(plan: &'static Plan, machine: &Machine, mode: Aggregate) -> Self {
        let nowhere: Place = if mode == Aggregate::Global {
            Place::Global
        } else {
            Place::Unplaced
        };
        let mut wide = WideCounters::empty(plan);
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
                    .push(Shortfall::CpusNotToldApart(refusal::of_resources(error)));
            }
            match on_each_cpu
                .filter(Result::is_ok)
                .unwrap_or_else(|| attach(plan, &[None], mode))
            {
                Ok(watches) => wide.watches = watches,
                Err(error) => wide
                    .problems
                    .push(Shortfall::OnlyUsage(refusal::of_process(&error))),
            }
        }
        if plan
            .usage_events
            .iter()
            .any(|event| event.is_only_source || wide.watches.is_empty())
        {
            wide.usage_at_start = Some((nowhere, Usage::default(), 0));
        }
        wide.restart();
        wide
    }

    /// Counts every CPU that is online. `uncore` are events beyond the plan's own.
    pub(crate) fn of_system(plan: &'static Plan, machine: &Machine, uncore: &[Uncore]) -> Self {
        let mut wide = WideCounters::empty(plan);
        let watch = |cpu: u32| Watch::open(plan, Target::Cpu(cpu), Some(cpu), Place::Cpu(cpu));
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
                wide.problems.push(Shortfall::Nothing(reason));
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
                    wide.problems.push(Shortfall::UncoreEventLeftOut(reason));
                }
            }
        }
        // Some of an event's units would pass for all of them.
        for watch in &mut wide.watches {
            watch.counters.retain(|(event, _)| !failed.contains(event));
        }
        wide.restart();
        wide
    }

    fn empty(plan: &'static Plan) -> WideCounters {
        WideCounters {
            plan,
            watches: Vec::new(),
            usage_at_start: None,
            problems: Vec::new(),
        }
    }

    /// Forgets what has been counted so far.
    pub(crate) fn restart(&mut self) {
        for watch in &mut self.watches {
            let counters = watch.counters.iter_mut().map(|(_, counter)| counter);
            for counter in counters.chain(&mut watch.clock) {
                counter.start = counter.read();
            }
        }
        if let Some((_, usage, cpu_ns)) = &mut self.usage_at_start {
            (*usage, *cpu_ns) = process_usage().unwrap_or_default();
        }
    }

    /// What each of `event_count` events has counted since the start, by place.
    pub(crate) fn read(&self, event_count: usize) -> BTreeMap<Place, Vec<Option<Tally>>> {
        let usage: Option<(Usage, u64)> =
            self.usage_at_start.as_ref().and_then(|_| process_usage());
        // Everything is read before anything is allocated, so the scope sees little of this work.
        let readings: Vec<(Option<Reading>, Vec<Option<Reading>>)> =
            self.watches.iter().map(Watch::since_start).collect();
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
        for (watch, (clock, readings)) in self.watches.iter().zip(readings) {
            let mut events: BTreeMap<usize, Vec<Option<Reading>>> = BTreeMap::new();
            for ((event, _), reading) in watch.counters.iter().zip(readings) {
                events
                    .entry(*event)
                    .or_default()
                    .push(reading.filter(|_| was_enabled));
            }
            for (event, parts) in events {
                add(&watch.place, event, self.tally(watch, event, &parts, clock));
            }
        }
        if let (Some((place, first, first_ns)), Some((last, last_ns))) =
            (&self.usage_at_start, usage)
        {
            for (index, event) in self.plan.events.iter().enumerate() {
                let usage_event = self.plan.usage_events.iter().find(|usage| {
                    (usage.is_only_source || self.watches.is_empty())
                        && event.parts.iter().any(|part| part.slot == usage.slot)
                });
                if let Some(field) = usage_event.map(|event| event.field) {
                    let count = field
                        .of(last, last_ns)
                        .saturating_sub(field.of(*first, *first_ns));
                    let cpu_ns: u64 = last_ns.saturating_sub(*first_ns);
                    add(place, index, Tally::scale(count, cpu_ns, cpu_ns));
                }
            }
        }
        places
    }

    fn tally(
        &self,
        watch: &Watch,
        event: usize,
        parts: &[Option<Reading>],
        clock: Option<Reading>,
    ) -> Tally {
        let not_counted = |enabled: u64| Tally::scale(0, enabled.max(1), 0);
        let Some(parts) = parts.iter().copied().collect::<Option<Vec<Reading>>>() else {
            return not_counted(clock.map_or(0, |clock| clock.running));
        };
        let is_bound = |part: &Part| {
            let group = self.plan.group_of(part);
            group.is_some_and(|group| group.core_kind.is_some())
        };
        let planned: &[Part] = self
            .plan
            .events
            .get(event)
            .map_or(&[], |event| &event.parts);
        let sum = |field: fn(&Reading) -> u64| parts.iter().map(field).sum::<u64>();
        let (count, running) = (sum(|part| part.count), sum(|part| part.running));
        let enabled: u64 = parts.iter().map(|part| part.enabled).min().unwrap_or(0);
        // Before Linux 6.2, each PMU's times start and stop a little apart at a context switch.
        let noise: u64 = running / 200 + (running / 20).min(200_000);
        let scale = |wanted: u64| match wanted < running + noise {
            true => Tally::scale(count, running, running),
            false => Tally::scale(count, wanted, running),
        };
        match clock {
            Some(_)
                if planned
                    .iter()
                    .all(|part| self.plan.group_of(part).is_none()) =>
            {
                scale(running)
            }
            Some(clock) => scale(clock.running),
            None if matches!(watch.place, Place::Cpu(_)) || !planned.iter().any(is_bound) => {
                parts.iter().fold(Tally::default(), |mut tally, part| {
                    tally.add(&Tally::scale(part.count, part.enabled, part.running));
                    tally
                })
            }
            // On a hybrid the parts take turns, and together should cover the thread's time.
            None if parts.len() == self.plan.core_kinds.len() || !scale(enabled).is_estimate() => {
                scale(enabled)
            }
            // Time on another kind of core cannot be told from time without a counter.
            None => not_counted(enabled),
        }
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
    usage::of_process().zip(usage::process_cpu_ns())
}

fn thread_ids() -> io::Result<Vec<u32>> {
    // A simulated kernel runs only the thread that installed it.
    #[cfg(test)]
    if crate::sys::kernel::simulated::with(|_| ()).is_some() {
        return Ok(vec![process::thread_id()]);
    }
    process::thread_ids()
}

/// Opens counters on every thread, on each of `cpus`.
///
/// A thread that starts meanwhile may or may not have inherited them, so that opening its own might
/// count it twice. The only safe course is to start again.
fn attach(plan: &Plan, cpus: &[Option<u32>], mode: Aggregate) -> io::Result<Vec<Watch>> {
    for _ in 0..ATTACH_ATTEMPTS {
        let threads: Vec<u32> = thread_ids()?;
        let events: usize = plan
            .events
            .iter()
            .filter(|event| !event.parts.is_empty())
            .count();
        if cpus.is_empty()
            || (threads.len() * cpus.len() * events) as u64 > descriptors::remaining()
        {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        let mut watches: Vec<Watch> = Vec::new();
        for (&id, &cpu) in threads
            .iter()
            .flat_map(|id| cpus.iter().map(move |cpu| (id, cpu)))
        {
            let place: Place = match (cpu, mode) {
                (Some(cpu), _) if mode.is_by_cpu() => Place::Cpu(cpu),
                (_, Aggregate::Global) => Place::Global,
                (_, Aggregate::Thread) => Place::Thread {
                    id,
                    name: process::thread_name(id).unwrap_or_default().into(),
                },
                _ => Place::Unplaced,
            };
            match Watch::open(plan, Target::Thread { id, cpu }, cpu, place) {
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                watch => watches.push(watch?),
            }
        }
        if thread_ids()?
            .iter()
            .all(|id| threads.binary_search(id).is_ok())
        {
            return Ok(watches);
        }
    }
    Err(io::Error::other(
        "threads were starting too fast to attach to them all",
    ))
}

impl Watch {
    fn open(plan: &Plan, target: Target, cpu: Option<u32>, place: Place) -> io::Result<Watch> {
        let is_thread: bool = matches!(target, Target::Thread { .. });
        let adapt = |attributes: &Attributes, disabled: bool| Attributes {
            inherit_threads: is_thread,
            sample_each: false,
            disabled,
            ..attributes.clone()
        };
        let event_of = |slot: usize| {
            let has_slot = |event: &crate::plan::PlannedEvent| {
                event.parts.iter().any(|part| part.slot == slot)
            };
            plan.events.iter().position(has_slot)
        };
        let mut counters: Vec<(usize, WideCounter)> = Vec::new();
        for member in &plan.software.members {
            if let Some(event) = event_of(member.slot) {
                counters.push((
                    event,
                    WideCounter::open(&adapt(&member.attributes, false), target, None)?,
                ));
            }
        }
        let counts_here = |group: &&crate::plan::Group| {
            cpu.is_none_or(|cpu| group.counts_on(plan.core_kind_of(cpu)))
        };
        for group in plan.groups.iter().filter(counts_here) {
            let first: usize = counters.len();
            for member in &group.members {
                let leader: Option<&Descriptor> =
                    counters.get(first).map(|(_, leader)| &leader.descriptor);
                let counter = WideCounter::open(
                    &adapt(&member.attributes, leader.is_none()),
                    target,
                    leader,
                )?;
                counters.push((event_of(member.slot).unwrap_or(usize::MAX), counter));
            }
            counters
                .get(first)
                .map_or(Ok(()), |(_, leader)| leader.descriptor.enable())?;
        }
        let clock = (is_thread && cpu.is_some())
            .then(|| WideCounter::open(&adapt(&crate::plan::dummy(), false), target, None))
            .transpose()?;
        Ok(Watch {
            place,
            clock,
            counters,
        })
    }

    /// The clock's reading and the counters'. They are taken in the opposite order to their starts,
    /// so that a counter that ran all along has run for no less than the clock.
    fn since_start(&self) -> (Option<Reading>, Vec<Option<Reading>>) {
        let clock: Option<Reading> = self.clock.as_ref().and_then(WideCounter::since_start);
        let counters = self.counters.iter().map(|(_, counter)| counter);
        let mut readings: Vec<_> = counters
            .clone()
            .rev()
            .map(WideCounter::since_start)
            .collect();
        readings.reverse();
        // When a pinned group loses its counters only the leader fails. The rest just stand still.
        let mut leader_was_read: bool = true;
        for (counter, reading) in counters.zip(&mut readings) {
            if !counter.is_member {
                leader_was_read = reading.is_some();
            }
            reading.take_if(|_| !leader_was_read);
        }
        (clock, readings)
    }
}

impl WideCounter {
    fn open(
        attributes: &Attributes,
        target: Target,
        leader: Option<&Descriptor>,
    ) -> io::Result<WideCounter> {
        Ok(WideCounter {
            descriptor: Descriptor::open(attributes, target, leader)?,
            is_member: leader.is_some(),
            start: None,
        })
    }

    fn read(&self) -> Option<Reading> {
        let mut words = [0u64; 3];
        self.descriptor.read(&mut words).then(|| {
            let [count, enabled, running] = words;
            Reading {
                count,
                enabled,
                running,
            }
        })
    }

    fn since_start(&self) -> Option<Reading> {
        self.read().zip(self.start).map(|(now, start)| Reading {
            count: now.count.saturating_sub(start.count),
            enabled: now.enabled.saturating_sub(start.enabled),
            running: now.running.saturating_sub(start.running),
        })
    }
}
