//! Opens and reads the counters of one thread or CPU, on behalf of a process or system scope.

use std::cell::Cell;
use std::io;

use perfscope_profile::profile::{Aggregate, Place};

use crate::plan::Plan;
use crate::sys::descriptors;
use crate::sys::perf::{Attributes, Descriptor, Inherit, Target};
use crate::sys::threads;

/// How often to try to attach to every thread before any of them starts another.
const ATTACH_ATTEMPTS: usize = 8;

/// One descriptor. Each is read by itself, since a CPU that goes offline breaks up its groups.
#[derive(Debug)]
pub(super) struct WideCounter {
    descriptor: Descriptor,
    /// Whether it belongs to the group of the counter before it.
    is_member: bool,
    pub(super) start: Option<WatchReading>,
    /// What it had counted since the start at the last [`Watch::take_readings`].
    taken: Cell<Option<WatchReading>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct WatchReading {
    pub(super) count: u64,
    pub(super) enabled: u64,
    pub(super) running: u64,
}

/// The counters of one thread, one CPU, or one thread on one CPU.
#[derive(Debug)]
pub(super) struct Watch {
    pub(super) place: Place,
    /// For a thread on one CPU, its time there.
    pub(super) clock: Option<WideCounter>,
    /// Each with the index of its event.
    pub(super) counters: Vec<(usize, WideCounter)>,
}

fn thread_ids() -> io::Result<Vec<u32>> {
    // A fake kernel runs only the thread that installed it.
    #[cfg(test)]
    if crate::sys::kernel::fake::with(|_| ()).is_some() {
        return Ok(Vec::from([threads::thread_id()]));
    }
    crate::sys::sampling::own_thread::ids_of_program()
}

/// Opens counters on every thread, on each of `cpus`.
///
/// A thread that starts meanwhile may or may not have inherited them, so that opening its own might
/// count it twice. The only safe course is to start again.
pub(super) fn attach(plan: &Plan, cpus: &[Option<u32>], mode: Aggregate) -> io::Result<Vec<Watch>> {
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
                    name: threads::thread_name(id).unwrap_or_default().into(),
                },
                _ => Place::Unplaced,
            };
            match Watch::open(plan, Target::Thread { id, cpu }, Inherit::Threads, place) {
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
    pub(super) fn open(
        plan: &Plan,
        target: Target,
        inherit: Inherit,
        place: Place,
    ) -> io::Result<Watch> {
        let cpu: Option<u32> = match target {
            Target::ThisThread { cpu } | Target::Thread { cpu, .. } => cpu,
            Target::Cpu(cpu) => Some(cpu),
        };
        let waits: bool = inherit == Inherit::ChildrenFromExec;
        let adapt = |attributes: &Attributes, disabled: bool| Attributes {
            inherit,
            sample_each: false,
            disabled,
            ..attributes.clone()
        };
        let event_of = |slot: usize| plan.events.iter().position(|event| event.has_slot(slot));
        let mut counters: Vec<(usize, WideCounter)> = Vec::new();
        for member in &plan.software.members {
            if let Some(event) = event_of(member.slot) {
                counters.push((
                    event,
                    WideCounter::open(&adapt(&member.attributes, waits), target, None)?,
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
                .filter(|_| !waits)
                .map_or(Ok(()), |(_, leader)| leader.descriptor.enable())?;
        }
        let clock = (inherit != Inherit::Nothing && cpu.is_some())
            .then(|| WideCounter::open(&adapt(&crate::plan::dummy(), waits), target, None))
            .transpose()?;
        Ok(Watch {
            place,
            clock,
            counters,
        })
    }

    /// Reads in the opposite order to the starts, so that a counter that ran all along has run for
    /// no less than the clock.
    pub(super) fn take_readings(&self) {
        let counters = self.counters.iter().map(|(_, counter)| counter);
        for counter in counters.chain(&self.clock).rev() {
            counter.taken.set(counter.since_start());
        }
    }

    /// The clock's reading and the counters', as they were last taken.
    pub(super) fn readings(&self) -> (Option<WatchReading>, Vec<Option<WatchReading>>) {
        let clock: Option<WatchReading> = self.clock.as_ref().and_then(|it| it.taken.get());
        let counters = self.counters.iter().map(|(_, counter)| counter);
        let mut readings: Vec<_> = counters.clone().map(|it| it.taken.get()).collect();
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
    pub(super) fn open(
        attributes: &Attributes,
        target: Target,
        leader: Option<&Descriptor>,
    ) -> io::Result<WideCounter> {
        Ok(WideCounter {
            descriptor: Descriptor::open(attributes, target, leader)?,
            is_member: leader.is_some(),
            start: None,
            taken: Cell::new(None),
        })
    }

    pub(super) fn read(&self) -> Option<WatchReading> {
        let mut words = [0u64; 3];
        self.descriptor.read(&mut words).then(|| {
            let [count, enabled, running] = words;
            WatchReading {
                count,
                enabled,
                running,
            }
        })
    }

    pub(super) fn since_start(&self) -> Option<WatchReading> {
        self.read()
            .zip(self.start)
            .map(|(now, start)| WatchReading {
                count: now.count.saturating_sub(start.count),
                enabled: now.enabled.saturating_sub(start.enabled),
                running: now.running.saturating_sub(start.running),
            })
    }
}
