//! What another thread's current interval has come to, at a snapshot.
//!
//! A thread charges an interval only as it ends, which one that spins or is stuck may never do. So
//! each thread shows which node it is in and since when, and a snapshot reads its counters for it.
//! The thread hides that time while it charges anything. If the time is the same before and after a
//! snapshot has read the thread, nothing that it read has changed, and nothing is counted twice.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering, compiler_fence, fence};

use super::lock::Lock;
use super::names::Path;
use super::node::Node;
use super::recording::Setup;
use super::store::NodeStore;
use crate::counters::{Amounts, Location, RemoteReading, ThreadCounters};
use crate::sys::totals::{self, ThreadTotals, Totals};
use crate::sys::usage;

/// Where a thread is. Only that thread writes it.
#[repr(C)]
pub(super) struct Whereabouts {
    pub(super) node: AtomicPtr<Node>,
    /// A continuous tick since which the node has been current, or 0 while the library works.
    since: AtomicU64,
}

/// A way into a thread's own storage, which the thread closes as it ends.
pub(super) struct ThreadLocals(Lock<Option<Addresses>>);

struct Addresses {
    whereabouts: NonNull<Whereabouts>,
    totals: NonNull<ThreadTotals>,
}

// SAFETY: both point to atomics.
unsafe impl Send for Addresses {}

/// One look at a thread that is inside a region.
#[derive(PartialEq)]
struct Sighting {
    node: *const Node,
    since: u64,
    charged_totals: Totals,
}

pub(super) struct Unfinished<'a> {
    locals: &'a ThreadLocals,
    counters: &'a ThreadCounters,
    sighting: Sighting,
    cost: UnfinishedCost,
}

#[derive(Clone)]
pub(super) struct UnfinishedCost {
    /// The position of its node.
    pub(super) position: usize,
    pub(super) charges: Vec<(Location, Amounts)>,
}

/// What the last snapshot showed of a thread's interval. A later one must show no less, even if it
/// finds the thread inside the library and cannot read it.
#[derive(Default)]
pub(super) struct LastShown(Lock<Option<Shown>>);

struct Shown {
    cost: UnfinishedCost,
    /// A sum of the times in the thread's nodes, which grows when the interval ends.
    charged_ns: u64,
}

impl LastShown {
    pub(super) fn forget(&self) {
        self.0.with(Option::take);
    }

    /// The thread's nodes, as `read_nodes` gives them, and the cost that is in none of them.
    /// `fresh` must have been read before this is called.
    pub(super) fn read_with<N>(
        &self,
        fresh: Option<&Unfinished>,
        read_nodes: impl Fn() -> N,
        charged_ns: impl Fn(&N) -> u64,
    ) -> (N, Option<UnfinishedCost>) {
        let mut nodes: N = read_nodes();
        let cost = self.0.with(|last| {
            let charged_ns: u64 = charged_ns(&nodes);
            match fresh {
                Some(fresh) if fresh.still_stands() => {
                    let cost: UnfinishedCost = fresh.cost.clone();
                    *last = Some(Shown { cost, charged_ns });
                }
                // The thread is inside the library, and has yet to charge what was last shown.
                _ if last.as_ref().is_some_and(|it| it.charged_ns == charged_ns) => {}
                // An interval has ended, perhaps just after its node was read.
                _ if last.take().is_some() || fresh.is_some() => nodes = read_nodes(),
                _ => {}
            }
            last.as_ref().map(|shown| shown.cost.clone())
        });
        (nodes, cost.flatten())
    }
}

impl Whereabouts {
    pub(super) const fn new() -> Whereabouts {
        Whereabouts {
            node: AtomicPtr::new(std::ptr::null_mut()),
            since: AtomicU64::new(0),
        }
    }

    /// Call before a hot edge. It has no hardware fence, which is dear on Arm. So the edge needs
    /// one of its own before it changes a checkpoint.
    #[inline(always)]
    pub(super) fn hide_briefly(&self) {
        self.since.store(0, Ordering::Relaxed);
        compiler_fence(Ordering::Release);
    }

    #[inline(always)]
    pub(super) fn hide(&self) {
        self.hide_briefly();
        fence(Ordering::Release);
    }

    #[inline(always)]
    pub(super) fn show(&self, since: u64) {
        self.since.store(since, Ordering::Release);
    }
}

impl ThreadLocals {
    /// # Safety
    /// `whereabouts` must be the calling thread's, which must call [`ThreadLocals::close`] as it ends.
    pub(super) unsafe fn of_this_thread(whereabouts: &Whereabouts) -> ThreadLocals {
        ThreadLocals(Lock::new(Some(Addresses {
            whereabouts: NonNull::from(whereabouts),
            totals: totals::address(),
        })))
    }

    pub(super) fn close(&self) {
        self.0.with(Option::take);
    }

    fn read<T>(&self, read: impl FnOnce(&Whereabouts, &ThreadTotals) -> Option<T>) -> Option<T> {
        self.0.with(|addresses| {
            let it: &Addresses = addresses.as_ref()?;
            // SAFETY: the thread's storage lasts until it has closed this, for which it needs the lock.
            unsafe { read(it.whereabouts.as_ref(), it.totals.as_ref()) }
        })?
    }

    /// The paths of the thread's node and of those above it, as far as they are guards' calls, and
    /// the continuous tick by which any clockless one had begun. `None` while the library works.
    pub(super) fn innermost_guards(&self, nodes: &NodeStore) -> Option<(u64, Vec<&'static Path>)> {
        let (since, current): (u64, *const Node) = self.read(|whereabouts, _| {
            let since: u64 = whereabouts.since.load(Ordering::Acquire);
            let node: *const Node = whereabouts.node.load(Ordering::Acquire);
            (since != 0 && whereabouts.since.load(Ordering::Relaxed) == since)
                .then_some((since, node))
        })?;
        let nodes: Vec<&Node> = nodes.iter().collect();
        let current: Option<&Node> = nodes.iter().copied().find(|&it| std::ptr::eq(it, current));
        let guards = std::iter::successors(current, |node| nodes.get(node.parent()?).copied())
            .take_while(|node| node.parent().is_some() && node.polls.get().is_none());
        Some((since, guards.filter_map(|node| node.path).collect()))
    }

    where_sampling_works! {
    /// `None` once the thread has ended.
    pub(super) fn current_node(&self) -> Option<*const Node> {
        self.read(|whereabouts, _| Some(whereabouts.node.load(Ordering::Relaxed).cast_const()))
    }
    }

    fn look(&self, counters: &ThreadCounters) -> Option<Sighting> {
        self.read(|whereabouts, _| {
            fence(Ordering::Acquire);
            let since: u64 = whereabouts.since.load(Ordering::Acquire);
            (since != 0).then(|| Sighting {
                node: whereabouts.node.load(Ordering::Relaxed),
                since,
                charged_totals: counters.checkpoint.totals(),
            })
        })
    }
}

impl<'a> Unfinished<'a> {
    /// `None` if the thread is in no region of these `nodes`, or is busy enough to end its own intervals.
    ///
    /// If it has yet to notice a reset, `at_reset` is the reading which that took.
    pub(super) fn read(
        locals: &'a ThreadLocals,
        counters: &'a Arc<ThreadCounters>,
        nodes: &NodeStore,
        at_reset: Option<RemoteReading>,
        setup: &'static Setup,
    ) -> Option<Unfinished<'a>> {
        // Only the thread itself can read the simulator's counts. And a thread that left by a bare
        // `exit` system call never closed its storage, which may be gone: that shows in its having
        // no CPU clock.
        if setup.plan.is_simulated() || usage::thread_cpu_ns(counters.thread_id).is_none() {
            return None;
        }
        let sighting: Sighting = locals.look(counters)?;
        let is_current = |node: &Node| std::ptr::eq(node, sighting.node) && node.path.is_some();
        let position: usize = nodes.iter().position(is_current)?;
        let is_after_reset: bool = at_reset.is_some();
        let baseline = counters.checkpoint.baseline(sighting.since, at_reset);
        let is_by_cpu: bool = setup.aggregate.is_by_cpu();
        let mut charges = baseline.charges_since(counters, &setup.plan, setup.clock, is_by_cpu)?;
        if let [(Location::Anywhere, amounts)] = &mut charges[..] {
            locals.read(|_, totals| {
                for (it, charged) in setup.plan.totals.iter().zip(sighting.charged_totals) {
                    amounts.add_to(it.slot, totals.beyond(it.field, charged, is_after_reset));
                }
                Some(())
            })?;
        }
        let unfinished = Unfinished {
            locals,
            counters,
            sighting,
            cost: UnfinishedCost { position, charges },
        };
        unfinished.still_stands().then_some(unfinished)
    }

    /// Whether the thread has charged nothing since it was read.
    fn still_stands(&self) -> bool {
        self.locals.look(self.counters).as_ref() == Some(&self.sighting)
    }
}
