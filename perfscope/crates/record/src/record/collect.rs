//! Turns threads' nodes into rows: sums the totals, scales each once, and adds the threads up.

use perfscope_profile::profile::{Place, Polls, Row, Scope, Split, Tally, error_of_sum};
use rustc_hash::{FxHashMap as HashMap, FxHashSet as HashSet};

use super::budget::{NodeEstimate, PoolFigures, divide};
use super::caveats::Caveats;
use super::moment::Moment;
use super::names::Path;
use super::node::{Flags, Node, NodeFigures};
use super::polls::Suspensions;
use super::recording::Setup;
use super::store::NodeStore;
use super::unfinished::{LastShown, Unfinished};
use crate::counters::{Amounts, Availability, Calibration, Location, Sums};
use crate::plan::{Source, slot};
use crate::sys::clock::Clock;

/// One thread, as it is to be collected.
pub(super) struct ThreadView<'a> {
    pub(super) nodes: &'a NodeStore,
    pub(super) availability: &'a Availability,
    pub(super) calibration: Option<&'a Calibration>,
    /// The nodes still hold what a reset has since cleared.
    pub(super) awaits_reset: bool,
    /// Its group, unless groups are by CPU.
    pub(super) place: Place,
    pub(super) unfinished: Option<Unfinished<'a>>,
    /// What the last snapshot showed of its unfinished interval.
    pub(super) last_unfinished: &'a LastShown,
}

/// A row without its path, and with its calls still to be reconciled with other groups'.
#[derive(Clone)]
struct Draft {
    row: Row,
    closed: u64,
    carried: i64,
    suspensions: Suspensions,
}

/// A future can begin in one group and end in another, so only a path as a whole knows these.
#[derive(Default)]
struct OpenCalls {
    all: i64,
    /// How many of them have been given to groups.
    placed: i64,
    suspensions: Suspensions,
}

impl OpenCalls {
    /// Gives a group as many as it `wants` of those that are left.
    fn place(&mut self, wants: i64) -> u64 {
        let given: i64 = wants.min(self.all - self.placed).max(0);
        self.placed += given;
        given as u64
    }
}

/// A path's share of one thread at one location, before scaling.
struct PathShare {
    draft: Draft,
    sums: Split<Sums>,
    /// What the budget's estimates add to each event, if anything.
    estimates: Vec<EventEstimate>,
    peak: PathPeak,
    flags: Flags,
}

/// A call's peak covers those nested in it already, so it is no sum of theirs.
#[derive(Clone, Copy, Default)]
struct PathPeak {
    bytes: Split<u64>,
    /// The largest peak of work under a context. No open call of the paths above covered it, so it
    /// is passed up to them.
    passed_on: u64,
}

impl PathPeak {
    /// Takes in another node of the same path, or else a path just below.
    fn add(&mut self, other: PathPeak, is_below: bool) {
        self.passed_on = self.passed_on.max(other.passed_on);
        self.bytes.total = self.bytes.total.max(other.passed_on);
        if !is_below {
            self.bytes.total = self.bytes.total.max(other.bytes.total);
            self.bytes.own = self.bytes.own.max(other.bytes.own);
        }
    }
}

#[derive(Clone, Copy, Default)]
struct EventEstimate {
    tallies: Split<Tally>,
    /// The part of the total's error that the paths above have too. Within a family of nodes the
    /// errors cancel, but work under a context is in another family than the context's region.
    passed_on: u64,
}

#[derive(Clone, Default)]
pub(super) struct Collected {
    drafts: HashMap<(&'static Path, Place), Draft>,
    /// The paths with calls whose work is spread over groups.
    split_paths: HashSet<&'static Path>,
    pub(super) caveats: Caveats,
    pub(super) last_reset: Option<Moment>,
    /// Whether a thread with rows had to make do with `getrusage`.
    pub(super) has_fallen_back: bool,
}

impl Draft {
    fn blank() -> Draft {
        Draft {
            row: Row::empty(Vec::new(), Scope::Thread, Place::Global, 0),
            closed: 0,
            carried: 0,
            suspensions: Suspensions::default(),
        }
    }

    /// How many more calls began in its group than ended there.
    fn surplus(&self) -> i64 {
        self.carried + self.row.calls.wrapping_sub(self.closed) as i64
    }

    fn add(&mut self, other: &Draft) {
        self.row.add(&other.row);
        self.closed = self.closed.wrapping_add(other.closed);
        self.carried = self.carried.wrapping_add(other.carried);
        self.suspensions.add(other.suspensions);
    }
}

impl PathShare {
    fn blank() -> PathShare {
        PathShare {
            draft: Draft::blank(),
            sums: Split::default(),
            estimates: Vec::new(),
            peak: PathPeak::default(),
            flags: Flags::default(),
        }
    }

    /// The share that `amounts` make up. The caller fills in the calls.
    fn of(node: &Node, amounts: &Amounts, setup: &Setup) -> PathShare {
        let mut share = PathShare::blank();
        let sums = Sums::new(amounts, &setup.plan, setup.clock);
        share.sums = Split {
            total: sums.clone(),
            own: sums,
        };
        if let Some(slot) = setup.plan.peak_slots {
            let own: u64 = amounts.slot(slot + 1);
            // An open call may have raised its self peak, and not yet its total one.
            let total: u64 = amounts.slot(slot).max(own);
            share.peak = PathPeak {
                bytes: Split { total, own },
                passed_on: if node.parent().is_none() { total } else { 0 },
            };
        }
        // Work for a region on another thread leaves that region's wall time alone.
        if node.parent().is_some() {
            let own: u64 = setup.clock.to_ns(amounts.all_running_ticks(&setup.plan))
                + setup.clock.to_ns(amounts.switched_ticks);
            share.draft.row.wall_ns = Split { total: own, own };
        }
        share
    }

    fn is_blank(&self) -> bool {
        let Draft {
            row,
            closed,
            carried,
            suspensions,
        } = &self.draft;
        (row.calls, *closed, *carried, row.wall_ns.total, row.items) == (0, 0, 0, 0, None)
            && suspensions.calls == 0
            && self.sums.total.is_zero()
            && self
                .estimates
                .iter()
                .all(|it| it.tallies.total.enabled == 0)
    }

    /// Adds the estimates of another node of the same path, or else of a path just below.
    fn add_estimates(&mut self, others: &[EventEstimate], is_below: bool) {
        (self.estimates).resize(
            self.estimates.len().max(others.len()),
            EventEstimate::default(),
        );
        for (ours, theirs) in self.estimates.iter_mut().zip(others) {
            let Split { mut total, own } = theirs.tallies;
            match is_below {
                true => total.error = theirs.passed_on,
                false => ours.tallies.own.add(&own),
            }
            ours.tallies.total.add(&total);
            ours.passed_on = error_of_sum(ours.passed_on, theirs.passed_on);
        }
    }
}

#[expect(clippy::mutable_key_type, reason = "a path is hashed by its address")]
impl Collected {
    pub(super) fn add_thread(&mut self, thread: &ThreadView, setup: &Setup) {
        // By depth, so that each level can be added to the one above it in a single pass.
        let mut levels: Vec<HashMap<(&'static Path, Location), PathShare>> = Vec::new();
        for (node, location, share) in read_thread(thread, setup) {
            // A detached node has work for calls that are open elsewhere.
            if share.flags.has(Flags::IS_SPLIT) || node.parent().is_none() {
                (self.split_paths).extend(node.path.into_iter().flat_map(Path::upwards));
            }
            let has_strayed: bool = share.flags.has(Flags::MAY_BE_INTERLEAVED);
            let Some(path) = node.path.filter(|_| has_strayed || !share.is_blank()) else {
                continue;
            };
            self.has_fallen_back |= !thread.availability.has_software();
            let (gaps, failure) = (share.sums.own.gaps(), thread.availability.failure());
            self.caveats.note(path, share.flags, gaps, failure);
            if levels.len() < path.depth {
                levels.resize_with(path.depth, HashMap::default);
            }
            let sum = levels[path.depth - 1]
                .entry((path, location))
                .or_insert_with(PathShare::blank);
            sum.draft.add(&share.draft);
            sum.sums.own.add(&share.sums.own);
            sum.sums.total.add(&share.sums.total);
            sum.add_estimates(&share.estimates, false);
            sum.peak.add(share.peak, false);
        }
        while let Some(level) = levels.pop() {
            for ((path, location), share) in level {
                if let (Some(parent), Some(above)) = (path.parent, levels.last_mut()) {
                    let parent = above
                        .entry((parent, location))
                        .or_insert_with(PathShare::blank);
                    parent.sums.total.add(&share.sums.total);
                    parent.add_estimates(&share.estimates, true);
                    parent.peak.add(share.peak, true);
                }
                self.add_share(path, location, share, thread, setup);
            }
        }
    }

    fn add_share(
        &mut self,
        path: &'static Path,
        location: Location,
        share: PathShare,
        thread: &ThreadView,
        setup: &Setup,
    ) {
        let PathShare {
            mut draft,
            sums,
            estimates,
            peak,
            ..
        } = share;
        let plan = &setup.plan;
        draft.row.counts = (plan.events.iter().enumerate())
            .map(|(index, event)| {
                if event.parts.iter().any(|part| part.source == Source::Peak) {
                    return Some(Split {
                        total: Tally::peak(peak.bytes.total),
                        own: Tally::peak(peak.bytes.own),
                    });
                }
                let cost = thread
                    .calibration
                    .and_then(|costs| *costs.events.get(index)?);
                let tally = |sums: &Sums, estimate: Tally| {
                    let mut tally: Tally =
                        sums.tally(plan, event, thread.availability, location)?;
                    tally.overhead = cost.map_or(0, |cost| sums.overhead(plan, cost));
                    tally.add(&estimate);
                    Some(tally)
                };
                let estimate: Split<Tally> =
                    estimates.get(index).copied().unwrap_or_default().tallies;
                Some(Split {
                    total: tally(&sums.total, estimate.total)?,
                    own: tally(&sums.own, estimate.own)?,
                })
            })
            .collect();
        let place: Place = match location {
            Location::Anywhere => thread.place.clone(),
            Location::Cpu(cpu) => Place::Cpu(cpu),
            Location::Unknown => Place::Unplaced,
        };
        self.drafts
            .entry((path, place))
            .and_modify(|sum| sum.add(&draft))
            .or_insert(draft);
    }

    /// Leaves only what is needed to tell which futures are still open.
    pub(super) fn reset(&mut self) {
        (self.caveats, self.has_fallen_back) = (Caveats::default(), false);
        self.split_paths.clear();
        // One group keeps each path's balance, so that ended threads leave no entries behind.
        let mut balances: HashMap<&'static Path, (Place, Draft)> = HashMap::default();
        for ((path, place), draft) in self.drafts.drain() {
            let figures = NodeFigures {
                calls: draft.row.calls,
                closed: draft.closed,
                carried: draft.carried,
                suspensions: draft.suspensions,
                ..NodeFigures::default()
            };
            let left: NodeFigures = figures.after_reset();
            let (_, balance) = balances.entry(path).or_insert((place, Draft::blank()));
            balance.carried += left.carried;
            balance.suspensions.add(left.suspensions);
        }
        self.drafts = (balances.into_iter())
            .filter(|(_, (_, balance))| (balance.carried, balance.suspensions.calls) != (0, 0))
            .map(|(path, (place, balance))| ((path, place), balance))
            .collect();
    }

    /// The snapshot began at the continuous tick `now`.
    pub(super) fn into_rows(self, event_count: usize, now: u64, clock: Clock) -> Vec<Row> {
        let since_reset: u64 = now.saturating_sub(self.last_reset.map_or(0, |it| it.tick));
        let mut open_calls: HashMap<&'static Path, OpenCalls> = HashMap::default();
        for ((path, _), draft) in &self.drafts {
            let open: &mut OpenCalls = open_calls.entry(path).or_default();
            open.all += draft.surplus();
            open.suspensions.add(draft.suspensions);
        }
        let mut drafts: Vec<((&'static Path, Place), Draft)> = self.drafts.into_iter().collect();
        drafts.sort_by(|((_, first), _), ((_, second), _)| first.cmp(second));
        let finish = |((path, place), draft): ((&'static Path, Place), Draft)| {
            let open: &mut OpenCalls = open_calls.get_mut(path)?;
            let placed: u64 = open.place(draft.surplus());
            let Draft {
                mut row, closed, ..
            } = draft;
            row.open = placed;
            let suspended_ns: u64 = clock.to_ns(open.suspensions.ticks_at(since_reset));
            if suspended_ns > 0 && row.open > 0 {
                let share: f64 = row.open as f64 / open.all as f64;
                row.polls.get_or_insert_default().suspended_ns +=
                    (suspended_ns as f64 * share) as u64;
                row.is_async = true;
            }
            // A call that has ended counts where it did, beside its time.
            row.calls = closed.saturating_add(row.open);
            row.is_split = self.split_paths.contains(path);
            let has_counts = row
                .counts
                .iter()
                .flatten()
                .any(|count| count.total.enabled > 0 || count.total.raw > 0);
            (row.path, row.place) = (path.names(), place);
            row.counts.resize(event_count, None);
            (row.calls > 0 || row.wall_ns.total > 0 || has_counts).then_some(row)
        };
        drafts.into_iter().filter_map(finish).collect()
    }
}

/// The shares of the thread's nodes, and those of its unfinished interval.
fn read_thread<'a>(thread: &ThreadView<'a>, setup: &Setup) -> Vec<(&'a Node, Location, PathShare)> {
    let times = |it: &PathShare| it.draft.row.wall_ns.own + it.sums.own.slot(slot::CPU_TIME);
    let (nodes, cost) = thread.last_unfinished.read_with(
        thread.unfinished.as_ref(),
        || read_nodes(thread, setup),
        |nodes| nodes.iter().map(|(_, share)| times(share)).sum(),
    );
    let mut shares: Vec<(&Node, Location, PathShare)> = Vec::new();
    if let Some(cost) = cost
        && let Some(&(node, _)) = nodes.get(cost.position)
    {
        for (location, amounts) in &cost.charges {
            let share = PathShare::of(node, amounts, setup);
            let upwards = std::iter::successors(Some(node), |it| Some(nodes.get(it.parent()?)?.0));
            for above in upwards.skip(1).filter(|it| it.parent().is_some()) {
                let mut outer = PathShare::blank();
                outer.draft.row.wall_ns.total = share.draft.row.wall_ns.total;
                shares.push((above, *location, outer));
            }
            shares.push((node, *location, share));
        }
    }
    shares.extend((nodes.into_iter()).map(|(node, share)| (node, node.location, share)));
    shares
}

/// Each node's own figures, and its total wall time.
fn read_nodes<'a>(thread: &ThreadView<'a>, setup: &Setup) -> Vec<(&'a Node, PathShare)> {
    let mut amounts = Amounts::zero(setup.plan.slot_count);
    let read = |node: &'a Node| {
        let mut share = PathShare::blank();
        let mut figures: NodeFigures = node.read(&mut amounts);
        if thread.awaits_reset {
            figures = figures.after_reset();
        } else {
            share = PathShare::of(node, &amounts, setup);
        }
        let Draft {
            row,
            closed,
            carried,
            suspensions,
        } = &mut share.draft;
        *suspensions = figures.suspensions;
        (row.calls, *closed, *carried) = (figures.calls, figures.closed, figures.carried);
        (row.items, row.is_async) = (figures.items, figures.flags.has(Flags::IS_ASYNC));
        row.untimed_calls = figures.untimed;
        let [count, longest_ticks, suspended_ticks, cancellations] =
            figures.polls.unwrap_or_default();
        row.polls = figures.polls.map(|_| Polls {
            count,
            longest_ns: (count > 0 || longest_ticks > 0).then(|| setup.clock.to_ns(longest_ticks)),
            suspended_ns: setup.clock.to_ns(suspended_ticks),
            lifetime_ns: 0,
        });
        row.cancelled_calls = (!figures.flags.has(Flags::IS_SPAN)).then_some(cancellations);
        share.flags = figures.flags;
        if let Some(range) = figures.call_range {
            row.call_time = node.call_times.read(range, setup.clock);
        }
        (node, share)
    };
    let mut nodes: Vec<(&Node, PathShare)> = thread.nodes.iter().map(read).collect();
    if !thread.awaits_reset {
        add_estimates(&mut nodes, thread, setup);
    }
    for position in (0..nodes.len()).rev() {
        let (node, share) = &nodes[position];
        let total_ns: u64 = share.draft.row.wall_ns.total;
        if let Some((parent, share)) = node.parent().and_then(|parent| nodes.get_mut(parent))
            && parent.parent().is_some()
        {
            share.draft.row.wall_ns.total += total_ns;
        }
    }
    nodes
}

/// Adds what the budget left to be estimated to each node's own figures.
fn add_estimates(nodes: &mut [(&Node, PathShare)], thread: &ThreadView, setup: &Setup) {
    let read_pool = |(node, share): &(&Node, PathShare)| {
        let pool: PoolFigures = node.pool.get()?.read(&node.paces);
        (!pool.is_blank() || !share.is_blank()).then_some(pool)
    };
    let pools: Vec<Option<PoolFigures>> = nodes.iter().map(read_pool).collect();
    let bare: Vec<&Node> = nodes.iter().map(|&(node, _)| node).collect();
    for ((node, share), estimate) in nodes.iter_mut().zip(divide(thread, setup, &bare, &pools)) {
        let NodeEstimate {
            wall_ns,
            mut estimated,
            counts,
        } = estimate;
        let (row, is_detached): (&mut Row, bool) = (&mut share.draft.row, node.parent().is_none());
        if is_detached {
            estimated.wall_error_ns = Split::default();
        } else {
            row.wall_ns.own += wall_ns;
            row.wall_ns.total += wall_ns;
        }
        row.estimated = estimated;
        let of_event = |tallies: Split<Tally>| EventEstimate {
            tallies,
            passed_on: if is_detached { tallies.total.error } else { 0 },
        };
        share.estimates = counts.into_iter().map(of_event).collect();
    }
}
