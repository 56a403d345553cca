//! Keeps what a thread spends on measuring within `PERFSCOPE_BUDGET`.
//!
//! The thread earns credit with its CPU time, and spends it on edges. When that is overdrawn, a
//! *review* has its busiest nodes give up readings. While any have, reviews go on, and give the
//! readings back once there is room. Now and then a call of such a node is *drawn* at random and
//! measured in full, to stand for the others.
//!
//! The first nodes get their pools and tables as they are made, so a review of those allocates nothing.

mod choice;
mod division;
mod pace;
mod pool;
mod window;

use choice::{CallCosts, Rates};
pub(super) use division::{NodeEstimate, divide};
pub(crate) use pace::Detail;
pub(super) use pace::Pace;
pub(super) use pool::{Field, Pool, PoolFigures};
pub(super) use window::{Watch, Window};

use super::node::Node;
use super::recorder::Recorder;
use super::recording::Setup;
use super::site::Site;
use crate::counters::{Calibration, EdgeCounts};

/// A thread with no more entries than this is always measured in full.
const FIRST_CHECK: u64 = 4096;
const ENTRIES_BETWEEN_CHECKS: u64 = 256;

/// A node with fewer entries than this is measured in full too, however close together they come.
const FEWEST_ENTRIES: u64 = 64;

/// Credit is kept for this much CPU time, and a thread begins with half. That lets a short burst of
/// small calls pass, but a long quiet spell cannot pay for distorting a long burst.
const CREDIT_HORIZON_NS: f64 = 100e6;

/// A thread that is nearly always asleep earns credit for this share of that time, or it could never
/// afford a reading.
const IDLE_SHARE: f64 = 0.001;

/// The time between reviews while the credit is not overdrawn. A node's remembered rate falls to an
/// eighth in each such period.
const REVIEW_PERIOD_NS: f64 = 10e6;

/// A review visits every node. So it waits for an overdraft of this many nanoseconds for each node,
/// or for a period ten times as long.
const PATIENCE_FOR_EACH_NODE_NS: f64 = 500.0;

/// Each context switch gets a reading as long as those take this share of the budget.
const SWITCHING_SHARE: f64 = 0.2;

/// What an edge costs in the general code, in reads of the clock.
const GENERAL_EDGE: f64 = 3.0;

pub(super) struct Budget {
    share: f64,
    credit_ns: f64,
    most_credit_ns: f64,
    /// What one edge costs on the hot path: with all its readings, and with the clock alone.
    full_edge_ns: f64,
    clock_edge_ns: f64,
    /// Recent means: what readings add to an edge that is measured in full, and one reading.
    readings_at_edge_ns: f64,
    reading_ns: f64,
    /// Multiplies those costs. It grows above 1 when the credit is overdrawn although, by those
    /// costs, no node needs to give up a reading.
    caution: f64,
    /// Whether any node has given up a reading.
    is_saving: bool,
    at_check: Account,
    at_review: Account,
    random: fastrand::Rng,
}

/// A thread's running totals.
#[derive(Clone, Copy, Default)]
struct Account {
    wall_ns: f64,
    /// The time that earns credit: CPU time, and a small share of wall time.
    work_ns: f64,
    /// How many edges were measured in full.
    full_edges: f64,
    readings: f64,
    readings_ns: f64,
    spent_ns: f64,
    switches: u32,
}

impl Budget {
    fn new(share: f64, calibration: &Calibration, reads_from_memory: bool) -> Budget {
        let clock_edge_ns: f64 = calibration.clock_only_ns / 2.0;
        let most_credit_ns: f64 = share * CREDIT_HORIZON_NS;
        Budget {
            share,
            credit_ns: most_credit_ns / 2.0,
            most_credit_ns,
            // If edges make system calls, calibration's figure includes those. They are accounted
            // for as they are made, and must not count twice.
            full_edge_ns: match reads_from_memory {
                true => calibration.wall_ns.whole() as f64 / 2.0,
                false => clock_edge_ns,
            },
            clock_edge_ns,
            readings_at_edge_ns: 0.0,
            reading_ns: 0.0,
            caution: 1.0,
            is_saving: false,
            at_check: Account::default(),
            at_review: Account::default(),
            random: fastrand::Rng::with_seed(1),
        }
    }

    /// Brings the credit up to date. True if it is overdrawn by more than `patience_ns`.
    fn is_overdrawn(&mut self, now: Account, patience_ns: f64) -> bool {
        let before: Account = std::mem::replace(&mut self.at_check, now);
        let earned_ns: f64 = self.share * (now.work_ns - before.work_ns);
        let balance_ns: f64 = self.credit_ns + earned_ns - (now.spent_ns - before.spent_ns);
        self.credit_ns = balance_ns.min(self.most_credit_ns);
        self.credit_ns < -patience_ns
    }

    fn learn_cost_of_readings(&mut self, before: Account, now: Account) {
        let readings_ns: f64 = now.readings_ns - before.readings_ns;
        // A period with few edges says little.
        let learn = |mean: &mut f64, count: f64| {
            const MEMORY: f64 = 16.0;
            *mean = (*mean * MEMORY + readings_ns) / (MEMORY + count);
        };
        learn(
            &mut self.readings_at_edge_ns,
            now.full_edges - before.full_edges,
        );
        learn(&mut self.reading_ns, now.readings - before.readings);
        // While few edges are measured in full, most readings are for something else.
        self.readings_at_edge_ns = self.readings_at_edge_ns.min(2.0 * self.reading_ns);
    }

    fn call_costs(&self, setup: &Setup) -> CallCosts {
        let both_edges = |edge_ns: f64| 2.0 * edge_ns * self.caution;
        let full: f64 = both_edges(self.full_edge_ns + self.readings_at_edge_ns);
        let clock_only: f64 = both_edges(self.clock_edge_ns);
        CallCosts {
            full,
            clock_only: Some(clock_only).filter(|&cost| full > 2.0 * cost),
            can_be_clockless: setup.jiffies.is_some(),
            change: 2.0 * both_edges(GENERAL_EDGE * self.clock_edge_ns),
        }
    }

    /// Evenly spread, so that no period in the program's work can fall in step with the draws.
    fn entries_until_draw(&mut self, gap: u64) -> u32 {
        self.random.u64(..=2 * gap) as u32
    }
}

impl<'nodes> Recorder<'nodes> {
    /// Call while paused, once the thread has its calibration.
    pub(super) fn start_budget(&mut self) {
        let setup: &Setup = self.recording.setup;
        if let Some((share, calibration)) = setup.budget.zip(self.calibration()) {
            let mut budget = Box::new(Budget::new(
                share,
                calibration,
                self.meter.reads_from_memory(),
            ));
            budget.at_check = self.account(&budget);
            budget.at_review = budget.at_check;
            self.budget = Some(budget);
            self.check_at = self.stack.pushes() + FIRST_CHECK;
        }
    }

    /// The thread's totals now. All the time since the last reading is taken to be CPU time.
    fn account(&self, budget: &Budget) -> Account {
        let clock = self.recording.setup.clock;
        let EdgeCounts {
            clockless,
            clock_only,
            general,
            ..
        } = self.window.edges;
        let full_edges = self.stack.edges().saturating_sub(clockless + clock_only) as f64;
        let (paid, hot) = (self.paid_readings, self.meter.hot_readings());
        let (readings, reading_ticks): (u64, u64) = (paid.0 + hot.0, paid.1 + hot.1);
        let ticks: [u64; 3] = [
            self.program_time(),
            self.meter.cpu_ticks().wrapping_add(self.window.lag),
            reading_ticks,
        ];
        let [wall_ns, cpu_ns, readings_ns] = ticks.map(|ticks| clock.to_ns(ticks) as f64);
        let in_clock_reads: f64 =
            clock_only as f64 + GENERAL_EDGE * (general + self.unread_general_edges) as f64;
        Account {
            wall_ns,
            work_ns: cpu_ns + IDLE_SHARE * wall_ns,
            full_edges,
            readings: readings as f64,
            readings_ns,
            spent_ns: full_edges * budget.full_edge_ns
                + in_clock_reads * budget.clock_edge_ns
                + readings_ns,
            switches: self.window.switches(),
        }
    }

    /// Call before an entry, or after an exit, that no hot path has taken.
    #[inline(always)]
    pub(super) fn check_budget(&mut self) {
        if self.stack.pushes() >= self.check_at || self.window.is_open() {
            self.check_credit();
        }
    }

    #[cold]
    fn check_credit(&mut self) {
        let Some(mut budget) = self.budget.take() else {
            return;
        };
        self.check_at = self.stack.pushes() + ENTRIES_BETWEEN_CHECKS;
        self.window.count_edges(self.stack.edges());
        let patience_ns: f64 = PATIENCE_FOR_EACH_NODE_NS * (self.tree.nodes().len() + 100) as f64;
        let now: Account = self.account(&budget);
        let is_overdrawn: bool = budget.is_overdrawn(now, patience_ns);
        let period_ns: f64 = REVIEW_PERIOD_NS.max(10.0 * patience_ns);
        if is_overdrawn || (budget.is_saving && now.wall_ns - budget.at_review.wall_ns > period_ns)
        {
            self.while_paused(|recorder| recorder.review(&mut budget, is_overdrawn));
        }
        self.budget = Some(budget);
    }

    /// Call while paused. Nodes give up readings only if the credit `is_overdrawn`.
    fn review(&mut self, budget: &mut Budget, is_overdrawn: bool) {
        let (setup, now): (&Setup, Account) = (self.recording.setup, self.account(budget));
        let before: Account = std::mem::replace(&mut budget.at_review, now);
        budget.learn_cost_of_readings(before, now);
        let work_ns: f64 = (now.work_ns - before.work_ns).max(1000.0);
        let decay: f64 = 0.125_f64.powf((now.wall_ns - before.wall_ns) / REVIEW_PERIOD_NS);

        let switches = f64::from(now.switches.wrapping_sub(before.switches) & (u32::MAX / 2));
        let are_rare: bool =
            switches * budget.reading_ns <= SWITCHING_SHARE * budget.share * work_ns;
        // Only a reading can find that the thread is on another CPU.
        (self.window).watch_switches(are_rare || setup.aggregate.is_by_cpu());
        if setup.jiffies.and_then(|it| it.word()).is_none() {
            self.window.give_up_word();
        }
        self.choose_way();

        let nodes: &[&Node] = self.tree.nodes();
        let paces = || nodes.iter().flat_map(|&node| [(node, 0), (node, 1)]);
        paces()
            .for_each(|(node, at)| node.paces[at].note_period(node.entries()[at], work_ns, decay));
        let costs: CallCosts = budget.call_costs(setup);
        let rates = Rates::new(paces().map(|(node, at)| node.paces[at].rate()));
        // A node gets a reading back only if half the budget would pay for it. Otherwise it would
        // lose and regain it at every other review.
        let [least, most] = [0.5, 1.0].map(|part| rates.choose(costs, part * budget.share));
        let choose = |node: &Node, at: usize| {
            let (pace, rank): (&Pace, fn(&Detail) -> u32) =
                (&node.paces[at], |detail| *detail as u32);
            let may_give_up: bool = is_overdrawn && node.entries()[at] >= FEWEST_ENTRIES;
            let ceiling: Detail = if may_give_up {
                most.detail_at(pace.rate())
            } else {
                Detail::Full
            };
            let kept: Detail = std::cmp::min_by_key(pace.detail(), ceiling, rank);
            std::cmp::max_by_key(kept, least.detail_at(pace.rate()), rank)
        };
        let saving = paces().filter(|&(node, at)| choose(node, at) != Detail::Full);
        let all_roots: f64 = saving.map(|(node, at)| node.paces[at].rate().sqrt()).sum();

        let mut has_given_up: bool = false;
        budget.is_saving = false;
        for (node, at) in paces() {
            let (pace, detail): (&Pace, Detail) = (&node.paces[at], choose(node, at));
            has_given_up |= (detail as u32) < pace.detail() as u32;
            budget.is_saving |= detail != Detail::Full;
            let gap: u64 = choice::gap_between_draws(pace.rate(), all_roots, costs, budget.share);
            if detail != pace.detail() || u64::from(pace.left(detail)) > 4 * gap {
                set_detail(node, at, detail, gap, budget.entries_until_draw(gap));
                self.prepare_to_save(node, at, detail);
            } else if let Some(pool) = node.pool.get() {
                pool.gap(at).set(gap);
            }
        }
        budget.caution = match is_overdrawn {
            true if has_given_up => budget.caution,
            true => (budget.caution * 1.25).min(16.0),
            false => (budget.caution * 0.9).max(1.0),
        };
        budget.credit_ns = budget.credit_ns.max(0.0);
    }

    /// Joins a node to its parent and gives it a table of call times, which no hot path can do.
    /// Call when its `at`th pace has just been given `detail`.
    fn prepare_to_save(&self, node: &'nodes Node, at: usize, detail: Detail) {
        let parent: Option<&Node> = self.tree.upwards(node).nth(1);
        if let Some(parent) = parent.filter(|_| at == 0 && detail != Detail::Full) {
            self.tree.join(parent, node, detail);
            if self.recording.memory.tables.has_room() {
                self.tree.add_table(node);
            }
        }
    }

    /// Decides the detail of an entry to `node` at its `at`th pace. If it is drawn, call
    /// [`Recorder::take_draw`] next.
    pub(super) fn choose_detail(&self, node: &Node, at: usize) -> Detail {
        let pace: &Pace = &node.paces[at];
        let detail: Detail = pace.detail();
        if !pace.allows(detail) {
            return Detail::Drawn;
        }
        pace.take(detail);
        detail
    }

    /// Gives how many entries a drawn one stands for, and chooses the next. Call after the entry's
    /// reading: the caller is then charged the same instructions whether or not its child is drawn.
    pub(super) fn take_draw(&mut self, node: &Node, at: usize) -> u64 {
        let pool: &Pool = node.pool_or_new();
        // Calibration has no budget, and draws every call.
        let next = self
            .budget
            .as_mut()
            .map(|it| it.entries_until_draw(pool.gap(at).get()));
        let weight: u64 = pool.take_weight(at);
        pool.allow(&node.paces, at, next.unwrap_or(0));
        weight
    }

    /// Gives every call of the region that `sites` lead to from here this detail, for calibration to
    /// find what that costs.
    pub(crate) fn fix_detail(&mut self, sites: &[&Site], detail: Detail) {
        if let Some(node) = self.node_below(sites) {
            let (detail, entries): (Detail, u32) = match detail {
                Detail::Drawn => (Detail::Clockless, 0),
                detail => (detail, u32::MAX),
            };
            set_detail(node, 0, detail, 0, entries);
            self.prepare_to_save(node, 0, detail);
        }
    }
}

/// Sets the `at`th pace of a node, with this many `entries` until its next draw.
fn set_detail(node: &Node, at: usize, detail: Detail, gap: u64, entries: u32) {
    if detail != Detail::Full || node.paces[at].detail() != Detail::Full {
        let pool: &Pool = node.pool_or_new();
        pool.gap(at).set(gap);
        node.paces[at].set_detail(detail);
        pool.allow(&node.paces, at, entries);
    }
}
