//! Sampling by perf_event: an event for each CPU, which every new thread inherits, and its ring.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use perfscope_events::reason::Reason;

use super::collection::SampleCollection;
use super::pace::Pace;
use super::plan::SampleMethod;
use super::thread::Heads;
use crate::plan::refusal;
use crate::sys::perf::{Attributes, Descriptor, Inherit, Rate, StackSampling, Target};
use crate::sys::sampling::record::{Record, Thread, now};
use crate::sys::sampling::ring::{Ring, wait_for_any};
use crate::sys::{kernel, threads};

/// The longest that the collector sleeps. A ring that is a quarter full wakes it sooner.
pub(super) const LONGEST_SLEEP: Duration = Duration::from_millis(10);

/// The most for all the rings together. Each may have `USUAL_ALLOWANCE` even so, which any user may
/// lock for each CPU.
const MOST_BYTES: u64 = 64 << 20;
const USUAL_ALLOWANCE: u64 = 512 << 10;

/// Room for the kernel's usual 127 frames and all else in a record, apart from a copy of the stack.
const LONGEST_RECORD: u64 = 1200;

/// An event with at least this coverage is taken not to have been multiplexed. The times of several
/// events are read one after another, and never add up exactly.
const FULL_COVERAGE: f64 = 0.95;

/// How often the threads are listed, in case one was started by another that had no event yet.
const LISTINGS: usize = 8;

pub(super) struct Rings {
    pub(super) rings: Arc<[Ring]>,
    /// The events of the threads that were there already, apart from the one whose events own the rings.
    others: Vec<Descriptor>,
    /// An event that is not inherited, for each thread that has events of its own: see `anchor`.
    anchors: Vec<Descriptor>,
    sampling: StackSampling,
    pace: Option<Pace>,
    /// For each ring, the head at which it was found full, until a later record has been read.
    full_at: Vec<Option<u64>>,
}

impl Rings {
    /// Samples what the calling thread goes on to start, from its `exec`.
    pub(super) fn for_children(method: &SampleMethod) -> Result<Rings, Reason> {
        Rings::open(
            method,
            threads::thread_id(),
            Inherit::ChildrenFromExec,
            u64::MAX,
        )
    }

    /// Samples every thread of this process from now on.
    pub(super) fn for_this_process(collection: &mut SampleCollection) -> Result<Rings, Reason> {
        let method: SampleMethod = collection.method.clone();
        // The pages of the threads' counters are locked memory too, so half of the limit is left.
        let most_bytes: u64 =
            lockable_per_cpu() + kernel::lock_limit() / 2 / method.events.len() as u64;
        let (process, this_thread): (u32, u32) = (std::process::id(), threads::thread_id());
        let mut rings: Rings = Rings::open(&method, this_thread, method.inherit, most_bytes)?;
        let mut known: HashSet<u32> = HashSet::from([this_thread]);
        (rings.rings.iter().try_for_each(|ring| ring.owner.enable()))
            .map_err(|it| refusal::of_resources(&it))?;
        for _ in 0..LISTINGS {
            let mut new: Vec<u32> = threads::thread_ids().unwrap_or_default();
            new.retain(|&id| known.insert(id));
            for &id in &new {
                match rings.add_thread(&method, id) {
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {
                        _ = known.remove(&id)
                    }
                    Err(error) => collection
                        .gaps
                        .note_unsampled(refusal::of_resources(&error)),
                    Ok(()) => {}
                }
            }
            if new.is_empty() {
                break;
            }
        }
        collection.thread_count = known.len() as u64;
        (known.into_iter())
            .for_each(|id| collection.processes.rename(Thread { process, id }, None));
        collection.processes.space(Thread {
            process,
            id: this_thread,
        });
        Ok(rings)
    }

    /// The rings are as large as is wanted and allowed.
    fn open(
        method: &SampleMethod,
        thread: u32,
        inherit: Inherit,
        most_bytes: u64,
    ) -> Result<Rings, Reason> {
        let wanted: u64 = match (method.unwinds, method.may_burst) {
            (true, true) => 32 << 20,
            (true, false) => 8 << 20,
            (false, true) => 2 << 20,
            (false, false) => 256 << 10,
        };
        let share: u64 = (MOST_BYTES / method.events.len() as u64).max(USUAL_ALLOWANCE);
        let page: u64 = kernel::page_size() as u64;
        let mut bytes: u64 = 1 << wanted.min(share).min(most_bytes).max(page).ilog2();
        loop {
            let sampling: StackSampling = method.sampling_into(bytes);
            let events = (method.events.iter())
                .map(|(cpu, event)| open_event(event, sampling, inherit, thread, *cpu));
            let events: Vec<Descriptor> = events
                .collect::<io::Result<_>>()
                .map_err(|it| refusal::of_resources(&it))?;
            let rings = (events.into_iter().zip(&method.events))
                .map(|(event, (cpu, _))| Ring::new(event, *cpu, sampling));
            match rings.collect::<io::Result<Arc<[Ring]>>>() {
                Ok(rings) => {
                    let capacity: u64 = bytes / (u64::from(sampling.stack_bytes) + LONGEST_RECORD);
                    return Ok(Rings {
                        full_at: vec![None; rings.len()],
                        rings,
                        others: Vec::new(),
                        anchors: Vec::from_iter(anchor(thread)),
                        sampling,
                        pace: Pace::new(method, capacity),
                    });
                }
                Err(_) if bytes > page => bytes /= 2,
                Err(error) => {
                    return Err(Reason::unsupported(format!(
                        "no memory could be locked for samples: {error}"
                    ))
                    .with_remedy("raise `ulimit -l` or kernel.perf_event_mlock_kb"));
                }
            }
        }
    }

    fn add_thread(&mut self, method: &SampleMethod, thread: u32) -> io::Result<()> {
        let open = |((cpu, event), ring): (&(u32, Attributes), &Ring)| {
            let event: Descriptor = open_event(event, self.sampling, method.inherit, thread, *cpu)?;
            ring.share_with(&event).map(|()| event)
        };
        let events = method.events.iter().zip(self.rings.iter()).map(open);
        let events: Vec<Descriptor> = events.collect::<io::Result<_>>()?;
        events.iter().try_for_each(Descriptor::enable)?;
        self.others.extend(events);
        self.anchors.extend(anchor(thread));
        Ok(())
    }

    pub(super) fn heads(&self) -> Heads {
        Heads::Rings(
            self.rings
                .iter()
                .map(|ring| (ring.cpu, Arc::clone(&ring.page)))
                .collect(),
        )
    }

    pub(super) fn waiter(&self) -> impl Fn() + Send + use<> {
        let rings: Arc<[Ring]> = Arc::clone(&self.rings);
        move || wait_for_any(&rings, LONGEST_SLEEP)
    }

    /// Gives `collection` every record so far, in the order of their times. `process` leaves out any other.
    pub(super) fn collect(&mut self, collection: &mut SampleCollection, process: Option<u32>) {
        // A record that another depends on, such as a mapping, was written before that one's time.
        // So all that the records up to now need is in the rings.
        let until: u64 = now();
        let next_of = |at: usize| {
            Some(Reverse((
                self.rings[at].next_time().filter(|&it| it <= until)?,
                at,
            )))
        };
        let mut next: BinaryHeap<Reverse<(u64, usize)>> =
            (0..self.rings.len()).filter_map(next_of).collect();
        let longest: u64 = u64::from(self.sampling.stack_bytes) + LONGEST_RECORD;
        while let Some(Reverse((time, at))) = next.pop() {
            let (ring, full_at): (&Ring, &mut Option<u64>) =
                (&self.rings[at], &mut self.full_at[at]);
            let (position, head): (u64, u64) = (ring.first_unread(), ring.head());
            full_at.take_if(|full_at| *full_at <= position);
            if head - position + longest > ring.bytes {
                *full_at = Some(head);
            }
            ring.read_next(|mut record| {
                if let (Record::Sample(sample), Rate::Period(period)) =
                    (&mut record, self.sampling.rate)
                {
                    // The samples of an original event still report its first period after that has
                    // been changed. Only those of an inherited one are right.
                    if !self.sampling.has_period || !sample.is_inherited {
                        sample.weight = period;
                    }
                }
                self.pace.iter_mut().for_each(|pace| pace.observe(&record));
                if process
                    .zip(record.process())
                    .is_none_or(|(ours, its)| ours == its)
                {
                    collection.add(time, ring.cpu, record);
                }
            });
            next.extend(next_of(at));
        }
        collection.end_batch(until);
        collection.gaps.has_untold_loss = self.full_at.iter().any(Option::is_some);
        if let Some(period) = self.pace.as_mut().and_then(|pace| pace.next_period(until)) {
            self.sampling.rate = Rate::Period(period);
            self.events().for_each(|event| event.set_period(period));
        }
    }

    fn events(&self) -> impl Iterator<Item = &Descriptor> {
        self.rings
            .iter()
            .map(|ring| &ring.owner)
            .chain(&self.others)
    }

    /// Keeps what was dropped before a reset out of later reports.
    pub(super) fn forget_losses(&mut self) {
        self.full_at.fill(None);
    }

    /// Notes the gaps that only the events themselves can tell of.
    pub(super) fn note_gaps(&self, collection: &mut SampleCollection) {
        if !self.others.iter().all(Descriptor::is_open) {
            collection.gaps.stopped =
                Some("the program closed the descriptors that sampled its first threads");
        }
        if collection.method.is_hardware {
            collection.gaps.has_taken_turns = self.coverage().is_some_and(|it| it < FULL_COVERAGE);
        }
    }

    /// The share of the threads' running time for which the event had a counter. Each CPU's is
    /// enabled for all of that time, and runs only while a thread is there.
    fn coverage(&self) -> Option<f64> {
        let events: Vec<&Descriptor> = self.events().collect();
        let (mut enabled, mut running): (u64, u64) = (0, 0);
        for of_thread in events.chunks(self.rings.len()) {
            let mut longest: u64 = 0;
            for event in of_thread {
                let mut words: [u64; 3] = [0; 3];
                event.read(&mut words).then_some(())?;
                (longest, running) = (longest.max(words[1]), running + words[2]);
            }
            enabled += longest;
        }
        (enabled > 0).then(|| running as f64 / enabled as f64)
    }
}

impl Drop for Rings {
    /// An idle thread may hold a ring's mapping for any length of time, and a mapping keeps its
    /// event sampling. So zeros are mapped in its place.
    fn drop(&mut self) {
        self.rings.iter().for_each(|ring| ring.page.blank_out());
    }
}

fn open_event(
    event: &Attributes,
    sampling: StackSampling,
    inherit: Inherit,
    id: u32,
    cpu: u32,
) -> io::Result<Descriptor> {
    let attributes = Attributes {
        disabled: true,
        inherit,
        sample_stacks: Some(sampling),
        ..event.clone()
    };
    Descriptor::open(&attributes, Target::Thread { id, cpu: Some(cpu) }, None)
}

/// An event that is not inherited. When one thread follows another on a CPU and has inherited all of
/// its events, the kernel swaps the two sets. An original could then end with a short-lived thread,
/// and take no new period.
fn anchor(id: u32) -> io::Result<Descriptor> {
    let attributes = Attributes {
        disabled: true,
        ..crate::plan::dummy()
    };
    Descriptor::open(&attributes, Target::Thread { id, cpu: None }, None)
}

/// What a user may lock for each CPU, beyond `ulimit -l`.
fn lockable_per_cpu() -> u64 {
    let text = std::fs::read_to_string("/proc/sys/kernel/perf_event_mlock_kb").unwrap_or_default();
    text.trim()
        .parse::<u64>()
        .map_or(USUAL_ALLOWANCE, |kilobytes| kilobytes << 10)
}
