//! Every thread's figures, whether it is running or has ended.

use std::collections::HashMap;
use std::sync::Arc;

use perfscope_events::reason::Reason;
use perfscope_profile::profile::{Aggregate, Place};

use super::collect::{Collected, ThreadView};
use super::lock::Lock;
use super::moment::Moment;
use super::names::Path;
use super::recording::Setup;
use super::reset::{NodesEpoch, Resets};
use super::store::NodeStore;
use super::this_thread;
use super::unfinished::{LastShown, ThreadLocals, Unfinished};
use crate::counters::{Availability, Calibration, RemoteReading, ThreadCounters};
use crate::plan::refusal;
use crate::sys::{threads, totals, usage};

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

/// What other threads see of one thread.
pub(super) struct ThreadRecord {
    id: u32,
    name: Lock<Arc<str>>,
    nodes: Arc<NodeStore>,
    availability: Arc<Availability>,
    pub(super) calibration: Option<&'static Calibration>,
    pub(super) epoch: NodesEpoch,
    /// The thread's readings at the last reset, so that its open regions restart from just there.
    remote_reading: Lock<Option<RemoteReading>>,
    locals: ThreadLocals,
    last_unfinished: LastShown,
}

impl ThreadRecord {
    pub(super) fn take_remote_reading(&self) -> Option<RemoteReading> {
        self.remote_reading.with(Option::take)?
    }

    fn rename(&self, name: String) {
        self.name.with(|old| *old = name.into());
    }

    fn read_unfinished<'a>(
        &'a self,
        counters: &'a Arc<ThreadCounters>,
        resets: &Resets,
        setup: &'static Setup,
    ) -> Option<Unfinished<'a>> {
        let at_reset: Option<RemoteReading> = match self.epoch.is_behind(resets) {
            true => Some(self.remote_reading.with(|reading| reading.clone())??),
            false => None,
        };
        Unfinished::read(&self.locals, counters, &self.nodes, at_reset, setup)
    }

    fn collect_into(
        &self,
        collected: &mut Collected,
        place: Place,
        unfinished: Option<Unfinished>,
        resets: &Resets,
        setup: &Setup,
    ) {
        let view = ThreadView {
            nodes: &self.nodes,
            availability: &self.availability,
            calibration: self.calibration,
            awaits_reset: self.epoch.is_behind(resets),
            place,
            unfinished,
            last_unfinished: &self.last_unfinished,
        };
        collected.add_thread(&view, setup);
    }

    fn place(&self, setup: &Setup) -> Place {
        match setup.aggregate {
            Aggregate::Thread => Place::Thread {
                id: self.id,
                name: self.name.with(|name| name.clone()).unwrap_or_default(),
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
    /// Threads that have ended, and are yet to be folded into [`EndedThreads`].
    finished: Vec<Arc<ThreadRecord>>,
    shortfall: ThreadShortfall,
}

/// The threads that could not open all their counters.
#[derive(Default)]
struct ThreadShortfall {
    count: usize,
    first_labels: Vec<String>,
    reason: Option<Reason>,
}

#[derive(Default)]
struct EndedThreads {
    collected: Collected,
    threads: usize,
}

#[derive(Default)]
pub(super) struct Registry {
    pub(super) resets: Resets,
    /// Held only briefly, since a thread needs it to start and to end.
    threads: Lock<Threads>,
    /// Held for the whole of a snapshot or a reset. No recorder ever waits for it.
    ended: Lock<EndedThreads>,
}

impl Registry {
    pub(super) fn add(
        &self,
        nodes: &Arc<NodeStore>,
        counters: &Arc<ThreadCounters>,
        calibration: Option<&'static Calibration>,
        epoch: u64,
    ) -> Arc<ThreadRecord> {
        let (id, name): (u32, String) = (threads::thread_id(), threads::this_thread_name());
        let record = Arc::new(ThreadRecord {
            id,
            name: Lock::new(name.as_str().into()),
            nodes: Arc::clone(nodes),
            availability: Arc::clone(&counters.availability),
            calibration,
            epoch: NodesEpoch::new(epoch),
            remote_reading: Lock::new(None),
            locals: this_thread::locals(),
            last_unfinished: LastShown::default(),
        });
        let running = Running {
            record: Arc::clone(&record),
            counters: Arc::clone(counters),
        };
        self.threads.with(|threads| {
            // An id is still here only if its last thread ended without notice.
            if let Some(earlier) = threads.running.insert(id, running) {
                threads.finished.push(earlier.record);
            }
            if let Some(error) = &counters.shortfall {
                let shortfall: &mut ThreadShortfall = &mut threads.shortfall;
                shortfall.count += 1;
                if shortfall.first_labels.len() < NAMED_THREADS {
                    shortfall.first_labels.push(format!("{name}-{id}"));
                    shortfall.reason = Some(refusal::of_resources(error));
                }
            }
        });
        record
    }

    /// Called by the thread itself, as it ends.
    pub(super) fn retire(&self, record: Arc<ThreadRecord>, setup: &Setup) {
        record.locals.close();
        if setup.aggregate == Aggregate::Thread {
            record.rename(threads::this_thread_name());
        }
        let running = self.threads.with(|threads| {
            let running: Option<Running> = threads.running.remove(&record.id);
            threads.finished.push(record);
            running
        });
        // The descriptors are closed here, outside the lock.
        drop(running);
        let fold = |ended: &mut EndedThreads| {
            let finished = self
                .threads
                .with(|threads| std::mem::take(&mut threads.finished));
            let finished = finished.filter(|finished| !finished.is_empty());
            finished.map(|finished| ended.fold(finished, &self.resets, setup))
        };
        // If another thread has the lock, it or the next to take it will do the folding.
        while self.ended.with_if_free(fold).flatten().is_some() {}
    }

    /// Every thread's figures. `None` if a lock that this needs is held for good.
    pub(super) fn collect(
        &self,
        setup: &'static Setup,
        warnings: &mut Vec<String>,
    ) -> Option<Collected> {
        self.ended.with(|ended| {
            let running: Vec<Running> = self.fold_finished(ended, setup)?;
            // A thread that ends meanwhile has to be able to close its counters.
            let weaken = |it: Running| (it.record, Arc::downgrade(&it.counters));
            let running: Vec<_> = running.into_iter().map(weaken).collect();
            let mut collected: Collected = ended.collected.clone();
            for (record, counters) in running {
                if setup.aggregate == Aggregate::Thread
                    && let Some(name) = threads::thread_name(record.id)
                {
                    record.rename(name);
                }
                let counters: Option<Arc<ThreadCounters>> = counters.upgrade();
                let unfinished: Option<Unfinished> = counters.as_ref().and_then(|counters| {
                    counters.check_descriptors();
                    record.read_unfinished(counters, &self.resets, setup)
                });
                let place: Place = record.place(setup);
                record.collect_into(&mut collected, place, unfinished, &self.resets, setup);
            }
            if ended.threads > MAX_ENDED_THREADS {
                warnings.push(format!(
                    "threads that ended after the first {MAX_ENDED_THREADS} share the group `ended-0`"
                ));
            }
            warnings.extend(self.threads.with(|threads| threads.shortfall.warning())?);
            Some(collected)
        })?
    }

    /// For each thread, its id and what [`ThreadLocals::innermost_guards`] gives.
    pub(super) fn innermost_guards(&self) -> impl Iterator<Item = (u32, u64, Vec<&'static Path>)> {
        // A thread that left by a bare `exit` system call never closed its storage, which may be
        // gone. That shows in its having no CPU clock.
        let is_alive = |record: &Arc<ThreadRecord>| usage::thread_cpu_ns(record.id).is_some();
        (self.running_records().into_iter().filter(is_alive)).filter_map(|record| {
            let (since, paths) = record.locals.innermost_guards(&record.nodes)?;
            Some((record.id, since, paths))
        })
    }

    pub(super) fn reset(&self, setup: &Setup) {
        self.ended.with(|ended| {
            let running: Vec<Running> = self.fold_finished(ended, setup)?;
            ended.collected.reset();
            ended.threads = 0;
            for Running { record, counters } in running {
                let reading: RemoteReading = counters.read_remotely(setup.clock);
                record.last_unfinished.forget();
                // The older one is freed outside the lock, which the thread takes at an edge.
                drop(record.remote_reading.with(|older| older.replace(reading)));
            }
            totals::note_reset();
            let now: Moment = *ended.collected.last_reset.insert(Moment::now(setup.clock));
            self.resets.begin_epoch(now.tick);
            Some(())
        });
    }

    fn running_records(&self) -> Vec<Arc<ThreadRecord>> {
        let list = |threads: &mut Threads| {
            threads
                .running
                .values()
                .map(|it| Arc::clone(&it.record))
                .collect()
        };
        self.threads.with(list).unwrap_or_default()
    }

    where_sampling_works! {
    /// Gives each path that a running thread has a node for.
    pub(super) fn visit_paths(&self, mut visit: impl FnMut(&'static super::Path)) {
        for record in self.running_records() {
            record.nodes.iter().filter_map(|node| node.path).for_each(&mut visit);
        }
    }

    /// Gives each running thread's id, and the path that it is in.
    pub(super) fn visit_threads(&self, mut visit: impl FnMut(u32, Option<&'static super::Path>)) {
        for record in self.running_records() {
            if let Some(current) = record.locals.current_node() {
                let node = record.nodes.iter().find(|&node| std::ptr::eq(node, current));
                visit(record.id, node.and_then(|node| node.path));
            }
        }
    }
    }

    /// Folds the threads that have ended, and lists the rest. Each is in just one of the two.
    fn fold_finished(&self, ended: &mut EndedThreads, setup: &Setup) -> Option<Vec<Running>> {
        let (running, finished) = self.threads.with(|threads| {
            let running: Vec<Running> = threads.running.values().cloned().collect();
            (running, std::mem::take(&mut threads.finished))
        })?;
        ended.fold(finished, &self.resets, setup);
        Some(running)
    }
}

impl ThreadShortfall {
    fn warning(&self) -> Option<String> {
        let (count, reason): (usize, &Reason) = (self.count, self.reason.as_ref()?);
        let others: String = match count - self.first_labels.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        Some(format!(
            "{count} thread(s) fell back on fewer counters, and what they lack is estimated, \
             unplaced or not counted ({}{others}): {reason}",
            self.first_labels.join(", ")
        ))
    }
}

impl EndedThreads {
    fn fold(&mut self, finished: Vec<Arc<ThreadRecord>>, resets: &Resets, setup: &Setup) {
        for record in finished {
            let mut place: Place = record.place(setup);
            if place != Place::Global {
                self.threads += 1;
                if self.threads > MAX_ENDED_THREADS {
                    place = ended_threads();
                }
            }
            record.collect_into(&mut self.collected, place, None, resets, setup);
        }
    }
}
