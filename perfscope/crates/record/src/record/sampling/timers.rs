//! Sampling of this process by timers, where perf_event is refused. Each thread gets one at its first
//! region, or when the collector finds it.

use std::collections::HashMap;
use std::time::Instant;

use perfscope_events::reason::Reason;

use super::address_space::read_mappings;
use super::collection::SampleCollection;
use super::rings::LONGEST_SLEEP;
use crate::plan::refusal;
use crate::sys::sampling::loaded::{self, Changes};
use crate::sys::sampling::record::{Mapping, Record, Thread, now};
use crate::sys::sampling::timer::{Handler, SIGNAL, Timer};
use crate::sys::threads;

/// Looking for new threads takes at most one part in this many of the collector's time.
const LISTING_SHARE: u32 = 50;

/// Room for a sample at each tick of each CPU, while the collector is asleep or kept waiting.
const SLOTS_PER_CPU: usize = 24;
const MOST_SLOTS: usize = 512;

pub(super) struct Timers {
    period_ns: u64,
    /// `None` for a thread that could not be given one. They are deleted before the handler is.
    timers: HashMap<u32, Option<Timer>>,
    handler: Handler,
    next_listing: Instant,
    /// What was mapped when sampling began.
    first_mappings: Vec<Mapping>,
    /// The dynamic linker's counts of loads and unloads, as of the last batch.
    changes: Changes,
    is_in_doubt: bool,
    last_unload: Option<Instant>,
}

impl Timers {
    pub(super) fn start(collection: &mut SampleCollection) -> Result<Timers, Reason> {
        let cpus: usize = std::thread::available_parallelism().map_or(1, usize::from);
        let handler: Handler = Handler::install((SLOTS_PER_CPU * cpus).min(MOST_SLOTS))
            .ok_or_else(|| {
                Reason::unsupported(
                    "perf_event is refused, and the program has its own use for SIGURG",
                )
                .with_remedy("start it with `perfscope run`")
            })?;
        let mut timers = Timers {
            period_ns: collection.method.period_ns(),
            timers: HashMap::new(),
            handler,
            next_listing: Instant::now(),
            changes: loaded::changes(),
            first_mappings: read_mappings(threads::thread_id()).unwrap_or_default(),
            is_in_doubt: false,
            last_unload: None,
        };
        collection.set_mappings(std::process::id(), timers.first_mappings.clone());
        timers.follow_threads(collection);
        Ok(timers)
    }

    /// A thread that blocks the signal gets no timer, since a call that unblocks it would be interrupted.
    pub(super) fn add_thread(&mut self, id: u32, collection: &mut SampleCollection) {
        if self.timers.contains_key(&id)
            || collection.gaps.stopped.is_some()
            || may_block_signal(id)
        {
            return;
        }
        let timer = Timer::start(id, self.period_ns).inspect_err(|error| {
            // That is the answer for a thread that has just ended.
            if !matches!(error.raw_os_error(), Some(libc::EINVAL | libc::ESRCH)) {
                collection.gaps.note_unsampled(refusal::of_resources(error));
            }
        });
        collection.thread_count += u64::from(timer.is_ok());
        self.timers.insert(id, timer.ok());
    }

    fn follow_threads(&mut self, collection: &mut SampleCollection) {
        let (start, process) = (Instant::now(), std::process::id());
        let Ok(live) = threads::thread_ids() else {
            return;
        };
        for (id, _) in self
            .timers
            .extract_if(|id, _| live.binary_search(id).is_err())
        {
            collection.processes.end(Thread { process, id });
        }
        live.into_iter()
            .for_each(|id| self.add_thread(id, collection));
        self.next_listing = start + start.elapsed() * LISTING_SHARE;
    }

    pub(super) fn waiter(&self) -> impl Fn() + Send + use<> {
        // A batch in which libraries were both unloaded and loaded loses its addresses in them. So
        // batches are shorter while that goes on.
        let is_changing: bool = self
            .last_unload
            .is_some_and(|it| it.elapsed().as_secs() < 1);
        move || std::thread::sleep(LONGEST_SLEEP / if is_changing { 10 } else { 1 })
    }

    pub(super) fn collect(&mut self, collection: &mut SampleCollection) {
        if !self.handler.is_in_place() {
            self.timers.clear();
            collection.gaps.stopped = Some("the program took over SIGURG, which the timers need");
        }
        let until: u64 = now();
        self.follow_libraries(collection);
        let lost: u64 = self.handler.drain(until, self.period_ns, |time, sample| {
            collection.add(time, sample.cpu, Record::Sample(sample));
        });
        collection.gaps.lost += lost;
        collection.end_batch(until);
        if Instant::now() >= self.next_listing {
            self.follow_threads(collection);
        }
    }

    /// Gives the collection the mappings that were surely there for all of the next batch.
    fn follow_libraries(&mut self, collection: &mut SampleCollection) {
        let changes: Changes = loaded::changes();
        let before: Changes = std::mem::replace(&mut self.changes, changes);
        let (has_loaded, has_unloaded) = (
            changes.loads != before.loads,
            changes.unloads != before.unloads,
        );
        if has_unloaded {
            self.last_unload = Some(Instant::now());
        }
        // After an unload alone the old mappings still hold, and the next load replaces them.
        if has_loaded || self.is_in_doubt {
            let mut mappings: Vec<Mapping> =
                read_mappings(threads::thread_id()).unwrap_or_default();
            // A new library may have the addresses of one that was unloaded during this batch. So
            // only the first mappings are trusted, and the next batch reads them all again.
            self.is_in_doubt = has_unloaded;
            mappings.retain(|it| !has_unloaded || self.first_mappings.contains(it));
            collection.set_mappings(std::process::id(), mappings);
        }
    }
}

fn may_block_signal(thread: u32) -> bool {
    let status = threads::Status::of(thread);
    status
        .and_then(|it| it.has_signal("SigBlk", SIGNAL))
        .unwrap_or(false)
}
