//! Every thread's figures, whether it is running or has ended, and the reset that clears them.
//!
//! Only its owner writes to a thread's nodes, so a reset does not clear them itself. It starts a
//! new *epoch*; each thread clears its own at its next edge, and until then snapshots take it to
//! have done so.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use super::collect::{Collected, ThreadView};
use super::node::NodeList;
use super::recording::Setup;
use crate::counters::{Calibration, Coverage, Mark, ThreadCounters};
use crate::plan::refusal;
use crate::profile::{Aggregate, Place};
use crate::sys::process;

/// In per-thread mode, threads that end after this many have share one group.
pub(super) const MAX_ENDED_THREADS: usize = 4096;

pub(super) fn ended_threads() -> Place {
    Place::Thread {
        id: 0,
        name: "ended".into(),
    }
}

/// How many of the threads that fell short are named in the report.
const NAMED_THREADS: usize = 8;

/// The exit hook may run on a thread that was interrupted while it held the lock.
const LOCK_PATIENCE: Duration = Duration::from_secs(30);

/// Every edge reads this, so it shares its cache lines with nothing that is written more often.
#[repr(align(128))]
struct Resets {
    epoch: AtomicU64,
    tick: AtomicU64,
}

static RESETS: Resets = Resets {
    epoch: AtomicU64::new(0),
    tick: AtomicU64::new(0),
};

#[inline(always)]
pub(super) fn epoch() -> u64 {
    RESETS.epoch.load(Ordering::Relaxed)
}

/// As [`epoch`], and makes the marks of that reset visible.
pub(super) fn epoch_synchronized() -> u64 {
    RESETS.epoch.load(Ordering::Acquire)
}

pub(super) fn reset_tick() -> u64 {
    RESETS.tick.load(Ordering::Relaxed)
}

/// What other threads see of one thread.
pub(super) struct ThreadRecord {
    id: u32,
    name: Mutex<Arc<str>>,
    nodes: Arc<NodeList>,
    coverage: Arc<Coverage>,
    pub(super) calibration: Option<&'static Calibration>,
    /// The epoch to which the nodes belong.
    epoch: AtomicU64,
    /// The thread's readings at the last reset, so that its open regions restart from just there.
    mark: Mutex<Option<Mark>>,
}

impl ThreadRecord {
    pub(super) fn take_mark(&self) -> Option<Mark> {
        self.mark.lock().take()
    }

    pub(super) fn note_reset(&self, epoch: u64) {
        self.epoch.store(epoch, Ordering::Release);
    }

    fn collect_into(&self, collected: &mut Collected, place: Place, setup: &Setup) {
        let view = ThreadView {
            nodes: &self.nodes,
            coverage: &self.coverage,
            calibration: self.calibration,
            awaits_reset: self.epoch.load(Ordering::Acquire) != epoch(),
            place,
        };
        collected.add_thread(&view, setup);
    }

    fn place(&self, setup: &Setup) -> Place {
        match setup.aggregate {
            Aggregate::Thread => Place::Thread {
                id: self.id,
                name: self.name.lock().clone(),
            },
            _ => Place::Global,
        }
    }
}

#[derive(Clone)]
struct Running {
    record: Arc<ThreadRecord>,
    counters: Arc<ThreadCounters>,
}

#[derive(Default)]
struct Threads {
    running: HashMap<u32, Running>,
    /// Threads that have ended, and are yet to be folded into [`Ended`].
    finished: Vec<Arc<ThreadRecord>>,
    /// How many threads could not open all their counters, the first of their labels, and why.
    fell_short: (usize, Vec<String>, String),
}

#[derive(Default)]
struct Ended {
    collected: Collected,
    threads: usize,
}

#[derive(Default)]
pub(super) struct Registry {
    /// Held only briefly, since a thread needs it to start and to end.
    threads: Mutex<Threads>,
    /// Held for the whole of a snapshot or a reset. No recorder ever waits for it.
    ended: Mutex<Ended>,
}

impl Registry {
    pub(super) fn add(
        &self,
        nodes: &Arc<NodeList>,
        counters: &Arc<ThreadCounters>,
        calibration: Option<&'static Calibration>,
        epoch: u64,
    ) -> Arc<ThreadRecord> {
        let (id, name): (u32, String) = (process::thread_id(), process::this_thread_name());
        let record = Arc::new(ThreadRecord {
            id,
            name: Mutex::new(name.as_str().into()),
            nodes: Arc::clone(nodes),
            coverage: Arc::clone(&counters.coverage),
            calibration,
            epoch: AtomicU64::new(epoch),
            mark: Mutex::new(None),
        });
        let running = Running {
            record: Arc::clone(&record),
            counters: Arc::clone(counters),
        };
        let mut threads = self.threads.lock();
        // An id is still here only if its last thread ended without notice.
        if let Some(earlier) = threads.running.insert(id, running) {
            threads.finished.push(earlier.record);
        }
        if let Some(error) = &counters.shortfall {
            let (count, labels, reason) = &mut threads.fell_short;
            *count += 1;
            if labels.len() < NAMED_THREADS {
                labels.push(format!("{name}-{id}"));
                *reason = refusal::of_resources(error).to_string();
            }
        }
        record
    }

    /// Called by the thread itself, as it ends.
    pub(super) fn retire(&self, record: Arc<ThreadRecord>, setup: &Setup) {
        if setup.aggregate == Aggregate::Thread {
            *record.name.lock() = process::this_thread_name().into();
        }
        let mut threads = self.threads.lock();
        let running: Option<Running> = threads.running.remove(&record.id);
        threads.finished.push(record);
        drop(threads);
        // The descriptors are closed here, outside the lock.
        drop(running);
        // If another thread has the lock, it or the next to take it will do the folding.
        while let Some(mut ended) = self.ended.try_lock() {
            let finished = std::mem::take(&mut self.threads.lock().finished);
            if finished.is_empty() {
                break;
            }
            ended.fold(finished, setup);
        }
    }

    /// Every thread's figures. `None` if another snapshot never finished.
    pub(super) fn collect(&self, setup: &Setup, warnings: &mut Vec<String>) -> Option<Collected> {
        let mut ended = self.ended.try_lock_for(LOCK_PATIENCE)?;
        let records: Vec<Arc<ThreadRecord>> = self
            .settle(&mut ended, setup)
            .into_iter()
            .map(|running| running.record)
            .collect();
        let mut collected: Collected = ended.collected.clone();
        for record in records {
            if setup.aggregate == Aggregate::Thread
                && let Some(name) = process::thread_name(record.id)
            {
                *record.name.lock() = name.into();
            }
            record.collect_into(&mut collected, record.place(setup), setup);
        }
        if ended.threads > MAX_ENDED_THREADS {
            warnings.push(format!(
                "threads that ended after the first {MAX_ENDED_THREADS} share the group `ended-0`"
            ));
        }
        warnings.extend(self.shortfall_warning());
        Some(collected)
    }

    pub(super) fn reset(&self, setup: &Setup) {
        let Some(mut ended) = self.ended.try_lock_for(LOCK_PATIENCE) else {
            return;
        };
        let running: Vec<Running> = self.settle(&mut ended, setup);
        ended.collected.reset();
        ended.threads = 0;
        for Running { record, counters } in running {
            let mark: Mark = counters.mark(setup.clock);
            *record.mark.lock() = Some(mark);
        }
        RESETS.tick.store(setup.clock.now(), Ordering::Relaxed);
        RESETS.epoch.fetch_add(1, Ordering::Release);
    }

    /// Folds the threads that have ended, and lists the rest. Each is in just one of the two.
    fn settle(&self, ended: &mut Ended, setup: &Setup) -> Vec<Running> {
        let mut threads = self.threads.lock();
        let running: Vec<Running> = threads.running.values().cloned().collect();
        let finished: Vec<Arc<ThreadRecord>> = std::mem::take(&mut threads.finished);
        drop(threads);
        ended.fold(finished, setup);
        running
    }

    fn shortfall_warning(&self) -> Option<String> {
        let (count, labels, reason) = self.threads.lock().fell_short.clone();
        let others: String = match count - labels.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        (count > 0).then(|| {
            format!(
                "{count} thread(s) fell back on fewer counters, and what they lack is estimated, \
                 unplaced or not counted ({}{others}): {reason}",
                labels.join(", ")
            )
        })
    }
}

impl Ended {
    fn fold(&mut self, finished: Vec<Arc<ThreadRecord>>, setup: &Setup) {
        for record in finished {
            let mut place: Place = record.place(setup);
            if place != Place::Global {
                self.threads += 1;
                if self.threads > MAX_ENDED_THREADS {
                    place = ended_threads();
                }
            }
            record.collect_into(&mut self.collected, place, setup);
        }
    }
}
