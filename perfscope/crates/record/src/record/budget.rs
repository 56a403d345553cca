//! Decides which regions a thread stops measuring, to keep within `PERFSCOPE_BUDGET`.
//!
//! The thread earns credit with its CPU time, and spends it on edges. Every few thousand measured
//! calls it looks at the balance. If that is negative it stops its shortest and busiest regions,
//! for good.
//!
//! Under the simulator, instructions stand in for nanoseconds, so that every run stops the same
//! regions at the same calls.

use super::node::Node;
use super::recorder::Recorder;
use super::recording::Setup;
use crate::counters::{Amounts, Sums};
use crate::plan::{Plan, slot};
use crate::sys::callgrind::column;

/// Measured calls and polls between two reviews. A review visits every node, so a large tree has
/// [`CALLS_FOR_EACH_NODE`] instead.
const CALLS_BETWEEN_REVIEWS: u64 = 4096;
const CALLS_FOR_EACH_NODE: u64 = 4;

/// Credit is kept for this much CPU time. It lets a short burst of small calls pass, but a long
/// quiet spell cannot pay for a slow one of any length.
const CREDIT_HORIZON_NS: f64 = 1e9;

/// A review aims this far below the budget, since an edge costs real code more than an empty loop.
const TARGET_SHARE: f64 = 0.75;

/// When measuring takes nearly all the time, the estimate of the program's own is poor. So a review
/// leaves at least this share of the calls measured, and the next one corrects it.
const LEAST_SHARE_KEPT: f64 = 0.125;

/// The library's own time also holds snapshots. Only so much a call is put down to reading counters.
const LONGEST_READINGS_NS: f64 = 5000.0;

/// The instructions that the simulator runs in the time that it takes to read both edges of a call.
const SIMULATED_CALL_COST: f64 = 25_000.0;

/// [`CALLS_BETWEEN_REVIEWS`] there. A thread begins with credit for as many, so that a short
/// program is measured whole.
const SIMULATED_CALLS_BETWEEN_REVIEWS: u64 = 1024;

pub(super) struct Budget {
    share: f64,
    credit_ns: f64,
    /// The calls and polls that this period was given.
    period: u64,
    /// At the last review: the meter's totals, the library's own ticks, and each node's activity.
    totals: Amounts,
    library_ticks: u64,
    nodes: Vec<Activity>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Activity {
    measured: u64,
    /// With the regions nested in it.
    ticks: u64,
    /// Without those of them that are measured.
    self_ticks: u64,
}

impl Recorder<'_> {
    /// Call while paused, once the thread has its calibration.
    pub(super) fn start_budget(&mut self) {
        let setup: &Setup = self.recording.setup;
        let period: u64 = shortest_period(&setup.plan);
        self.selection.budget = setup.budget.map(|share| {
            self.selection.until_review = period;
            Box::new(Budget {
                share,
                credit_ns: match setup.plan.is_simulated() {
                    true => period as f64 * SIMULATED_CALL_COST,
                    false => 0.0,
                },
                period,
                totals: self.totals(),
                library_ticks: self.meter.own_ticks(),
                nodes: activities(self.tree.nodes(), &setup.plan),
            })
        });
    }

    /// Call while paused.
    #[cold]
    pub(super) fn review_budget(&mut self) {
        let Some(mut budget) = self.selection.budget.take() else {
            return;
        };
        let (setup, nodes) = (self.recording.setup, self.tree.nodes().to_vec());
        let (totals, library_ticks) = (self.totals(), self.meter.own_ticks());
        let mut period: Amounts = totals.clone();
        period.subtract(&budget.totals);
        let cpu_ns = Sums::new(&period, &setup.plan, setup.clock).slot(slot::CPU_TIME) as f64;
        let calls = budget.period as f64;
        let own_ns = setup
            .clock
            .to_ns(library_ticks.wrapping_sub(budget.library_ticks)) as f64;
        let readings_ns: f64 = own_ns.min(calls * LONGEST_READINGS_NS);
        let edges_ns: f64 = calls * self.calibration().map_or(0, |it| it.wall_ns.whole()) as f64;
        let (spent_ns, whole_ns): (f64, f64) = match setup.plan.simulator_slots {
            Some(first) => {
                let spent: f64 = calls * SIMULATED_CALL_COST;
                (
                    spent,
                    spent + period.slot(first + column::INSTRUCTIONS) as f64,
                )
            }
            None => (edges_ns + readings_ns, cpu_ns + readings_ns),
        };

        let now: Vec<Activity> = activities(&nodes, &setup.plan);
        if let Some(excess) = budget.excess_calls(spent_ns, whole_ns) {
            // Under the simulator these are instructions, and its clock has one tick to each.
            let long_ns: f64 = spent_ns / calls / budget.share;
            let long_ticks: u64 = setup.clock.to_ticks(long_ns as u64);
            let chosen: Vec<usize> = choose(&budget.nodes, &now, long_ticks, excess);
            self.tree
                .stop(chosen.into_iter().map(|position| nodes[position]));
        }
        budget.period = shortest_period(&setup.plan).max(CALLS_FOR_EACH_NODE * nodes.len() as u64);
        (budget.totals, budget.library_ticks, budget.nodes) = (totals, library_ticks, now);
        self.selection.until_review = budget.period;
        self.selection.budget = Some(budget);
    }
}

impl Budget {
    /// Settles a period in which measuring took `spent_ns` of `whole_ns`. Gives how many of its
    /// calls must no longer be measured, if any.
    fn excess_calls(&mut self, spent_ns: f64, whole_ns: f64) -> Option<u64> {
        let balance_ns: f64 = self.credit_ns + self.share * whole_ns - spent_ns;
        self.credit_ns = balance_ns.clamp(0.0, self.share * CREDIT_HORIZON_NS);
        let affordable: f64 = TARGET_SHARE * self.share * (whole_ns - spent_ns) / spent_ns;
        let kept: f64 = affordable.clamp(LEAST_SHARE_KEPT, 1.0);
        (balance_ns < 0.0).then_some((self.period as f64 * (1.0 - kept)) as u64)
    }
}

fn shortest_period(plan: &Plan) -> u64 {
    match plan.is_simulated() {
        true => SIMULATED_CALLS_BETWEEN_REVIEWS,
        false => CALLS_BETWEEN_REVIEWS,
    }
}

fn activities(nodes: &[&Node], plan: &Plan) -> Vec<Activity> {
    let ticks = |node: &Node| match plan.simulator_slots {
        Some(first) => node.amounts.slot(first + column::INSTRUCTIONS),
        None => node.amounts.wall_ticks(),
    };
    let own = |node: &&Node| Activity {
        measured: node.measured.get(),
        ticks: ticks(node),
        self_ticks: ticks(node),
    };
    let mut activities: Vec<Activity> = nodes.iter().map(own).collect();
    for (position, node) in nodes.iter().enumerate().rev() {
        if let Some(parent) = node.parent() {
            let ticks: u64 = activities[position].ticks;
            activities[parent].ticks = activities[parent].ticks.wrapping_add(ticks);
        } else {
            // A context has no calls, and is never stopped.
            activities[position].measured = 0;
        }
    }
    activities
}

/// The positions of nodes that together had `excess` of the calls between two reviews. They are
/// ranked by time per call ÷ calls, the lowest first, so the short and busy go first.
///
/// A region whose own work takes `long_ticks` a call pays for its edges, and is never chosen.
fn choose(before: &[Activity], now: &[Activity], long_ticks: u64, mut excess: u64) -> Vec<usize> {
    let candidate = |(position, now): (usize, &Activity)| {
        let before: Activity = before.get(position).copied().unwrap_or_default();
        let calls: u64 = now.measured.saturating_sub(before.measured);
        // A reset may have cleared the ticks.
        let growth = |now: u64, before: u64| now.checked_sub(before).unwrap_or(now);
        let ticks: u64 = growth(now.ticks, before.ticks);
        let self_ticks: u64 = growth(now.self_ticks, before.self_ticks);
        // A single call may be a long one that has only just begun.
        // The shift keeps precision in the divisions.
        (calls > 1 && self_ticks / calls < long_ticks)
            .then(|| ((ticks << 8) / calls / calls, position, calls))
    };
    let mut candidates: Vec<(u64, usize, u64)> =
        now.iter().enumerate().filter_map(candidate).collect();
    candidates.sort();
    let is_needed = |&(_, _, calls): &(u64, usize, u64)| {
        let is_needed: bool = excess > 0;
        excess = excess.saturating_sub(calls);
        is_needed
    };
    (candidates.into_iter().take_while(is_needed))
        .map(|(_, position, _)| position)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn budget() -> Budget {
        Budget {
            share: 0.05,
            credit_ns: 0.0,
            period: 1000,
            totals: Amounts::default(),
            library_ticks: 0,
            nodes: Vec::new(),
        }
    }

    #[test]
    fn calls_are_given_up_only_once_the_credit_is_spent() {
        assert_eq!(budget().excess_calls(5e4, 1e6), None);
        assert_eq!(budget().excess_calls(1e5, 1.1e6), Some(625));
        assert_eq!(budget().excess_calls(1e5, 1e5), Some(875));

        let mut rested = budget();
        assert_eq!(rested.excess_calls(0.0, 1e12), None);
        assert_eq!(rested.excess_calls(5e7, 5e7), None);
        assert_eq!(rested.excess_calls(5e7, 5e7), Some(875));
    }

    #[test]
    fn the_short_and_busy_go_first() {
        let activity = |(measured, ticks, self_ticks)| Activity {
            measured,
            ticks,
            self_ticks,
        };
        let now = [
            (1, 0, 0),               // called once
            (400, 900_000, 100_000), // a wrapper of the next
            (400, 800_000, 800_000),
            (400, 8000, 8000),
            (2, 40, 40), // short but rare
        ]
        .map(activity);
        assert_eq!(choose(&[], &now, 5000, 400), [3]);
        assert_eq!(choose(&[], &now, 5000, 401), [3, 2]);
        assert_eq!(choose(&[], &now, 5000, 9999), [3, 2, 1, 4]);
        assert_eq!(choose(&[], &now, 2000, 9999), [3, 1, 4]);
        assert_eq!(choose(&now, &now, 5000, 9999), [0; 0]);
    }
}
