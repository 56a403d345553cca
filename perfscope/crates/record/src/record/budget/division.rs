//! Divides a thread's pools among its nodes, at a snapshot.
//!
//! Nodes between which the thread has moved with no reading are *joined*. Whatever a family of
//! joined nodes did in its windows is known as a whole, so the total of its top node stays exact.
//! Wall time is divided by where the coarse clock's steps fell, and counts by the drawn calls.

use perfscope_profile::profile::{Estimated, Split, Tally};

use super::pace::Detail;
use super::pool::{Column, Field, PoolFigures};
use crate::counters::{Amounts, Cost, Sums};
use crate::plan::{Driver, PlannedEvent};
use crate::record::collect::ThreadView;
use crate::record::node::Node;
use crate::record::recording::Setup;

/// An error is this many standard deviations.
const DEVIATIONS: f64 = 2.0;

/// Added to the variance of a number of hits, so that none at all means fewer than three.
const UNSEEN_VARIANCE: f64 = 2.25;

/// What a node adds to its exact figures.
#[derive(Default)]
pub(in crate::record) struct NodeEstimate {
    pub(in crate::record) wall_ns: u64,
    pub(in crate::record) estimated: Estimated,
    /// Parallel to the plan's events. The two tallies differ only in their errors.
    pub(in crate::record) counts: Vec<Split<Tally>>,
}

/// The families of a thread's nodes. Every list here is by the nodes' positions.
struct Families {
    /// The node above, for one that is joined to it.
    above: Vec<Option<usize>>,
    top: Vec<usize>,
}

/// A figure for each node, with its errors.
struct Estimates {
    values: Vec<f64>,
    errors: Vec<Split<f64>>,
}

struct Division<'a> {
    thread: &'a ThreadView<'a>,
    setup: &'a Setup,
    nodes: &'a [&'a Node],
    /// `None` for a node that has no part in any window.
    pools: &'a [Option<PoolFigures>],
}

impl Families {
    /// Joins the nodes between which the thread has crossed edges of `detail` or less.
    fn new(nodes: &[&Node], detail: Detail) -> Families {
        let mut reach: Vec<usize> = nodes.iter().map(|node| node.joined_up_to(detail)).collect();
        let mut above: Vec<Option<usize>> = vec![None; nodes.len()];
        let mut roots: Vec<&Node> = nodes
            .iter()
            .copied()
            .filter(|node| node.path.is_none())
            .collect();
        roots.sort_by_key(|root| root.location);
        for (at, node) in nodes.iter().enumerate().rev() {
            let root = || {
                let found = roots.binary_search_by_key(&node.location, |root| root.location);
                Some(roots[found.ok()?].position as usize).filter(|&root| root != at)
            };
            if let Some(parent) = (reach[at] < at)
                .then(|| node.parent().or_else(root))
                .flatten()
            {
                above[at] = Some(parent);
                reach[parent] = reach[parent].min(reach[at]);
            }
        }
        let mut top: Vec<usize> = Vec::with_capacity(nodes.len());
        (0..nodes.len()).for_each(|at| top.push(above[at].map_or(at, |parent| top[parent])));
        Families { above, top }
    }

    /// For each node, the sum over it and the nodes of its family that lie below it.
    fn totals(&self, figures: &[f64]) -> Vec<f64> {
        let mut totals: Vec<f64> = figures.to_vec();
        for (at, parent) in self.above.iter().enumerate().rev() {
            if let Some(parent) = *parent {
                totals[parent] += totals[at];
            }
        }
        totals
    }

    /// For each node, the sum over its whole family.
    fn wholes(&self, figures: &[f64]) -> Vec<f64> {
        let totals: Vec<f64> = self.totals(figures);
        self.top.iter().map(|&top| totals[top]).collect()
    }

    /// Divides each family's `pooled` amount in proportion to `weights`.
    fn share_out(&self, pooled: &[f64], weights: &[f64]) -> Vec<f64> {
        let (wholes, all_weights) = (self.wholes(pooled), self.wholes(weights));
        let share = |at: usize| match all_weights[at] > 0.0 {
            true => wholes[at] * weights[at] / all_weights[at],
            false => pooled[at],
        };
        (0..pooled.len()).map(share).collect()
    }

    /// The errors that follow from independent `variances`. A top node's variance is ignored, since
    /// its figure is what the others leave of an exact total. No error is above its family's
    /// `limits`.
    fn errors(&self, variances: &[f64], limits: &[f64]) -> Vec<Split<f64>> {
        let lower = |(&variance, above): (&f64, &Option<usize>)| above.map_or(0.0, |_| variance);
        let variances: Vec<f64> = variances.iter().zip(&self.above).map(lower).collect();
        let totals: Vec<f64> = self.totals(&variances);
        let errors = |at: usize| {
            let error = |variance: f64| (DEVIATIONS * variance.sqrt()).min(limits[at]);
            match self.above[at] {
                Some(_) => Split {
                    total: error(totals[at]),
                    own: error(variances[at]),
                },
                None => Split {
                    total: 0.0,
                    own: error(totals[at]),
                },
            }
        };
        (0..totals.len()).map(errors).collect()
    }
}

/// Each node's estimate, or nothing if the thread has measured everything.
pub(in crate::record) fn divide(
    thread: &ThreadView,
    setup: &Setup,
    nodes: &[&Node],
    pools: &[Option<PoolFigures>],
) -> Vec<NodeEstimate> {
    if pools.iter().flatten().all(PoolFigures::is_blank) {
        return Vec::new();
    }
    let division = Division {
        thread,
        setup,
        nodes,
        pools,
    };
    let families = Families::new(nodes, Detail::ClockOnly);
    let wall: Estimates = division.wall_times();
    let cpu: Estimates = division.cpu_times(&families, &wall);
    let mut estimates: Vec<NodeEstimate> = (pools.iter().enumerate())
        .map(|(at, pool)| NodeEstimate {
            wall_ns: wall.values[at].ceil() as u64,
            estimated: Estimated {
                clock_only: pool.as_ref().map_or(0, |it| it.entries(Detail::ClockOnly)),
                clockless: pool.as_ref().map_or(0, |it| it.entries(Detail::Clockless)),
                wall_error_ns: rounded_up(wall.errors[at]),
            },
            counts: Vec::new(),
        })
        .collect();
    for index in 0..setup.plan.events.len() {
        let tallies = division.tallies(&families, index, &cpu);
        (estimates.iter_mut().zip(tallies))
            .for_each(|(estimate, tally)| estimate.counts.push(tally));
    }
    estimates
}

fn rounded_up(errors: Split<f64>) -> Split<u64> {
    Split {
        total: errors.total.ceil() as u64,
        own: errors.own.ceil() as u64,
    }
}

impl Division<'_> {
    /// A figure for each node, or 0 for one that has no part in any window.
    fn each(&self, figure: impl Fn(usize, &PoolFigures) -> f64) -> Vec<f64> {
        let pools = self.pools.iter().enumerate();
        pools
            .map(|(at, pool)| pool.as_ref().map_or(0.0, |pool| figure(at, pool)))
            .collect()
    }

    fn ns(&self, field: Field) -> Vec<f64> {
        let clock = self.setup.clock;
        self.each(|_, pool| {
            let ticks = pool.get(field) as i64;
            (clock.to_ns(ticks.unsigned_abs()) as f64).copysign(ticks as f64)
        })
    }

    /// An interval of a node begins at one of its own entries, or at an exit of a child. This is
    /// their number, from a figure for the `entries` of each node.
    fn intervals(&self, entries: impl Fn(&PoolFigures) -> u64) -> Vec<f64> {
        let entries: Vec<f64> = self.each(|_, pool| entries(pool) as f64);
        let mut intervals: Vec<f64> = entries.clone();
        for (node, entries) in self.nodes.iter().zip(entries) {
            node.parent()
                .into_iter()
                .for_each(|parent| intervals[parent] += entries);
        }
        intervals
    }

    /// How many drawn intervals of equal weight would tell as much as a node's do.
    fn draws(&self) -> Vec<f64> {
        self.each(|_, pool| {
            (pool.get(Field::Weights) as f64).powi(2)
                / pool.get(Field::SquaredWeights).max(1) as f64
        })
    }

    fn wall_times(&self) -> Estimates {
        let families = Families::new(self.nodes, Detail::Clockless);
        let jiffy_ns: f64 = self.setup.jiffies.map_or(0.0, |it| it.step_ns as f64);
        let (untimed, hit_time) = (self.ns(Field::Untimed), self.ns(Field::HitTime));
        let guides: Vec<Option<f64>> = self.guides_where_in_step(&families, jiffy_ns);
        // One jiffy more is divided by the number of intervals, so that no node that ran gets 0.
        let intervals: Vec<f64> = self.intervals(|pool| pool.entries(Detail::Clockless));
        let intervals: Vec<f64> = self.each(|at, _| intervals[at] + 1.0);
        let all_intervals: Vec<f64> = families.wholes(&intervals);
        let share_out_by = |guides: &[Option<f64>], edge_ns: f64| {
            let weight = |at: usize| {
                let seen: f64 = guides[at].unwrap_or(hit_time[at]).max(0.0);
                let own: f64 = (seen - edge_ns * intervals[at]).max(seen / 10.0);
                own + jiffy_ns.max(1.0) * intervals[at] / all_intervals[at]
            };
            families.share_out(&untimed, &self.each(|at, _| weight(at)))
        };
        // Each interval holds about one edge's worth of the library's code. That time is spread over
        // the family, or a parent that does nothing would be blamed for its children's edges.
        let edge_ns: f64 = self
            .thread
            .calibration
            .map_or(0.0, |it| it.clockless_ns / 2.0);
        let [shares, with_edges] = [edge_ns, 0.0].map(|edge_ns| share_out_by(&guides, edge_ns));
        // The test for work in step with the jiffies can be wrong. So the error also covers what
        // the hits alone would give.
        let by_hits: Vec<f64> = share_out_by(&vec![None; guides.len()], edge_ns);
        let total_by_hits: Vec<f64> = families.totals(&by_hits);
        let gains: Vec<f64> = self.each(|at, _| (shares[at] - with_edges[at]).max(0.0));
        let total_gains: Vec<f64> = families.totals(&gains);

        let hits: Vec<f64> = self.each(|_, pool| pool.get(Field::Hits) as f64);
        let (total_hits, total_shares) = (families.totals(&hits), families.totals(&shares));
        let wholes: Vec<f64> = families.wholes(&untimed);
        let errors = |at: usize| {
            let (all, whole): (f64, f64) = (total_hits[families.top[at]], wholes[at]);
            let error = |hits: f64, share: f64, by_hits: f64| match guides[at].is_some() {
                true => (whole / 10.0).max(share / 2.0).max((share - by_hits).abs()),
                false => {
                    let variance: f64 = hits * (all - hits) / all.max(1.0) + UNSEEN_VARIANCE;
                    (DEVIATIONS * variance.sqrt() * jiffy_ns.max(whole / all.max(1.0))).min(whole)
                }
            };
            let is_shared: bool = self.pools[at].is_some() && intervals[at] < all_intervals[at];
            Split {
                total: families.above[at].map_or(0.0, |_| {
                    error(total_hits[at], total_shares[at], total_by_hits[at])
                        .hypot(total_gains[at])
                }),
                own: if is_shared {
                    error(hits[at], shares[at], by_hits[at]).hypot(gains[at])
                } else {
                    0.0
                },
            }
        };
        Estimates {
            values: (self.ns(Field::Timed).iter().zip(&shares))
                .map(|(timed, share)| timed + share)
                .collect(),
            errors: (0..shares.len()).map(errors).collect(),
        }
    }

    /// If a family's work repeats in step with the kernel's tick, every hit falls in the same phase
    /// of it. Draws are random, and so reveal that. For each node of such a family this gives a
    /// rough time from the draws, to be used in place of its hits.
    fn guides_where_in_step(&self, families: &Families, jiffy_ns: f64) -> Vec<Option<f64>> {
        let lengths: Vec<f64> = self.ns(Field::UntimedBeforeDraws);
        let has_long_period = families.wholes(&self.have_odd_hits_before_draws(families, jiffy_ns));
        let has_short_period = families.wholes(&self.outlast_their_hits(families, jiffy_ns));
        let (drawn, timed) = (self.ns(Field::DrawnTime), self.ns(Field::Timed));
        let (drawn_away, own_away) = (self.ns(Field::DrawnAway), self.ns(Field::OwnAway));
        let guide = |at: usize| match (has_long_period[at] > 0.0, has_short_period[at] > 0.0) {
            (_, true) => Some(drawn[at] - drawn_away[at] - (timed[at] - own_away[at])),
            (true, false) => Some(lengths[at]),
            (false, false) => None,
        };
        (0..lengths.len()).map(guide).collect()
    }

    /// 1 for each node before whose draws there were far more or fewer hits than so much time should
    /// have. That shows a period that is longer than the time between draws.
    fn have_odd_hits_before_draws(&self, families: &Families, jiffy_ns: f64) -> Vec<f64> {
        const FAR: f64 = 5.0;
        let hit_time: Vec<f64> = self.ns(Field::HitTimeBeforeDraws);
        let expected = families.share_out(&hit_time, &self.ns(Field::UntimedBeforeDraws));
        self.each(|at, _| {
            let (expected, found): (f64, f64) =
                (expected[at].max(0.0) / jiffy_ns, hit_time[at] / jiffy_ns);
            let allowed: f64 = (FAR * (expected + 1.0).sqrt()).max(expected / FAR);
            f64::from((found - expected).abs() > allowed)
        })
    }

    /// 1 for each node whose drawn intervals stand for clearly more time than its hits do.
    fn outlast_their_hits(&self, families: &Families, jiffy_ns: f64) -> Vec<f64> {
        const FEWEST_DRAWS: f64 = 6.0;
        /// A drawn interval follows a reading, and may be slower than others by this much, and by
        /// so many times what measuring a call costs. That is far more in a debug build.
        const COLD_START_NS: f64 = 500.0;
        const COLD_CALLS: f64 = 4.0;
        const SLOWDOWN: f64 = 1.1;
        let call_ns: u64 = self.thread.calibration.map_or(0, |it| it.wall_ns.whole());
        let cold_ns: f64 = COLD_START_NS + COLD_CALLS * call_ns as f64;
        let (drawn, away) = (self.ns(Field::DrawnTime), self.ns(Field::DrawnAway));
        let (timed, draws) = (self.ns(Field::Timed), self.draws());
        let hit_time: Vec<f64> = self
            .ns(Field::HitTime)
            .iter()
            .map(|ns| ns.max(0.0))
            .collect();
        let by_hits: Vec<f64> = families.share_out(&self.ns(Field::Untimed), &hit_time);
        self.each(|at, pool| {
            let [weights, ticks] = [Field::Weights, Field::DrawnTime].map(|it| pool.get(it) as f64);
            let squares = f64::from_bits(pool.get(Field::DrawnTimeSquares));
            let spread: f64 = (squares * weights / ticks.powi(2) - 1.0).max(0.0);
            let doubt: f64 = 2.0 * DEVIATIONS * drawn[at] * (spread / draws[at]).sqrt();
            let least: f64 = drawn[at] - away[at] - doubt - weights * cold_ns;
            let hits: f64 = by_hits[at] / jiffy_ns;
            let most: f64 = timed[at] + (hits + DEVIATIONS * (hits + 1.0).sqrt()) * jiffy_ns;
            f64::from(draws[at] >= FEWEST_DRAWS && least > SLOWDOWN * most)
        })
    }

    /// Wall time, less the time off the CPU. A family's time off the CPU is divided by how much of
    /// their drawn intervals its nodes spent off the CPU.
    fn cpu_times(&self, families: &Families, wall: &Estimates) -> Estimates {
        let (own_away, pooled) = (self.ns(Field::OwnAway), self.ns(Field::PooledAway));
        let open: Vec<f64> = self.each(|at, _| (wall.values[at] - own_away[at]).max(0.0));
        let (all_away, all_open, draws) = (
            families.wholes(&pooled),
            families.wholes(&open),
            self.draws(),
        );
        let trust: Vec<f64> = self.trust_in_drawn_waits(families, &all_away);
        let mean = |at: usize| (all_away[at] / all_open[at].max(1.0)).min(1.0);
        let parts: Vec<f64> = self.each(|at, pool| {
            let drawn: f64 =
                pool.get(Field::DrawnAway) as f64 / pool.get(Field::DrawnTime).max(1) as f64;
            let by_draws: f64 = (drawn * draws[at] + mean(at)) / (draws[at] + 1.0);
            trust[at] * by_draws + (1.0 - trust[at]) * mean(at)
        });
        let away: Vec<f64> = families.share_out(&pooled, &self.each(|at, _| open[at] * parts[at]));
        let variances: Vec<f64> = self.each(|at, _| {
            let draws: f64 = draws[at] + 1.0;
            let of_draws: f64 = (parts[at] * (1.0 - parts[at]) + 1.0 / draws) / draws;
            open[at].powi(2) * (of_draws + ((1.0 - trust[at]) * mean(at) / 4.0).powi(2))
        });
        let combine = |(away, wall): (Split<f64>, &Split<f64>)| Split {
            total: away.total.hypot(wall.total),
            own: away.own.hypot(wall.own),
        };
        // A node cannot be off the CPU for longer than its wall time. Any excess goes to the rest
        // of its family.
        let cpu: Vec<f64> = self.each(|at, _| (open[at] - away[at]).max(open[at] / 1000.0));
        Estimates {
            values: families.share_out(&self.each(|at, _| open[at] - pooled[at]), &cpu),
            errors: (families
                .errors(&variances, &all_away)
                .into_iter()
                .zip(&wall.errors))
            .map(combine)
            .collect(),
        }
    }

    /// From 0 to 1: how far the draws of each node's family show where its time off the CPU belongs.
    /// Where they do not, that time is taken to be preemption, which falls evenly.
    fn trust_in_drawn_waits(&self, families: &Families, all_away: &[f64]) -> Vec<f64> {
        const TOO_FEW: f64 = 5.0;
        const ENOUGH: f64 = 30.0;
        let sums = families.wholes(&self.each(|_, pool| pool.get(Field::DrawnAway) as f64));
        let squares: Vec<f64> = self.each(|_, it| f64::from_bits(it.get(Field::DrawnAwaySquares)));
        let (squares, claimed) = (
            families.wholes(&squares),
            families.wholes(&self.ns(Field::DrawnAway)),
        );
        self.each(|at, _| {
            let waits: f64 = sums[at].powi(2) / squares[at].max(1.0);
            // A reading lets the scheduler see that a time slice is over, so draws attract preemption.
            match claimed[at] > 3.0 * all_away[at] {
                true => 0.0,
                false => ((waits - TOO_FEW) / (ENOUGH - TOO_FEW)).clamp(0.0, 1.0),
            }
        })
    }

    /// Each node's estimate of the plan's `index`th event.
    fn tallies(&self, families: &Families, index: usize, cpu: &Estimates) -> Vec<Split<Tally>> {
        let (plan, event): (_, &PlannedEvent) = (&self.setup.plan, &self.setup.plan.events[index]);
        let cost: Option<Cost> =
            (self.thread.calibration).and_then(|costs| *costs.events.get(index)?);
        let tally = |at: usize, amounts: &Amounts, cost: Option<Cost>| {
            let sums = Sums::new(amounts, plan, self.setup.clock);
            let tally = sums.tally(
                plan,
                event,
                self.thread.availability,
                self.nodes[at].location,
            );
            Tally {
                overhead: cost.map_or(0, |cost| sums.overhead(plan, cost)),
                ..tally.unwrap_or_default()
            }
        };
        let column = |column: Column, cost: Option<Cost>| -> Vec<Tally> {
            let of_pool = |(at, pool): (usize, &Option<PoolFigures>)| {
                let pool = pool.as_ref().filter(|pool| !pool.is_blank());
                pool.map_or_else(Tally::default, |pool| {
                    tally(at, &pool.amounts(column), cost)
                })
            };
            self.pools.iter().enumerate().map(of_pool).collect()
        };
        let pooled: Vec<Tally> = column(Column::Pooled, cost);
        let counted;
        let estimates: &Estimates = match plan.driver_of(event) {
            Some(Driver::Clock) => cpu,
            _ => {
                let drawn = column(
                    Column::Drawn,
                    cost.map(|cost| Cost {
                        general: cost.drawn,
                        ..cost
                    }),
                );
                let [pooled, guessed, drawn] = [&pooled, &column(Column::Guessed, cost), &drawn]
                    .map(|tallies| {
                        self.each(|at, _| tallies[at].scaled as f64 - tallies[at].overhead as f64)
                    });
                counted = match plan.counts_cycles(event) {
                    true => {
                        self.cycles(families, cpu, &self.each(|at, _| pooled[at] + guessed[at]))
                    }
                    false => self.counts(families, event, cpu, &pooled, &guessed, &drawn),
                };
                &counted
            }
        };
        // The family's share of time on the counters is taken to be each node's.
        let enabled: Vec<f64> = families.wholes(&self.each(|at, _| pooled[at].enabled as f64));
        let running: Vec<f64> = families.wholes(&self.each(|at, _| pooled[at].running as f64));
        let of_node = |at: usize| {
            let coverage: f64 = if enabled[at] > 0.0 {
                running[at] / enabled[at]
            } else {
                1.0
            };
            let (value, ns): (f64, f64) = (
                estimates.values[at].max(0.0),
                cpu.values[at].max(0.0).ceil(),
            );
            let tally = Tally::scale(
                (value * coverage).round() as u64,
                ns as u64,
                (ns * coverage) as u64,
            );
            let errors: Split<u64> = rounded_up(estimates.errors[at]);
            Split {
                total: Tally {
                    error: errors.total,
                    ..tally
                },
                own: Tally {
                    error: errors.own,
                    ..tally
                },
            }
        };
        (0..self.pools.len()).map(of_node).collect()
    }

    /// Cycles are divided by CPU time. The draws would overstate them, since a drawn call's edges
    /// wait for its instructions to finish.
    fn cycles(&self, families: &Families, cpu: &Estimates, pooled: &[f64]) -> Estimates {
        let (wholes, all_cpu) = (families.wholes(pooled), families.wholes(&cpu.values));
        let shares: Vec<f64> = families.share_out(pooled, &cpu.values);
        let members: Vec<f64> = families.wholes(&self.each(|_, _| 1.0));
        // The processor's frequency may differ from one node to another.
        let variances: Vec<f64> =
            self.each(|at, _| (shares[at] / 100.0 * (members[at] - 1.0).min(1.0)).powi(2));
        let combine = |(at, by_frequency): (usize, Split<f64>)| {
            let rate: f64 = wholes[at].max(0.0) / all_cpu[at].max(1.0);
            Split {
                total: by_frequency.total.hypot(rate * cpu.errors[at].total),
                own: by_frequency.own.hypot(rate * cpu.errors[at].own),
            }
        };
        Estimates {
            errors: (families.errors(&variances, &wholes).into_iter().enumerate())
                .map(combine)
                .collect(),
            values: shares,
        }
    }

    /// Each node below the top gets what its drawn intervals stand for, and the top what is left.
    fn counts(
        &self,
        families: &Families,
        event: &PlannedEvent,
        cpu: &Estimates,
        pooled: &[f64],
        guessed: &[f64],
        drawn: &[f64],
    ) -> Estimates {
        let (draws, undrawn) = (self.draws(), self.intervals(PoolFigures::undrawn_entries));
        let weights: Vec<f64> = self.each(|_, pool| pool.get(Field::Weights) as f64);
        let by_time: Vec<f64> = families.share_out(pooled, &cpu.values);
        let expected: Vec<f64> = self.each(|at, _| match weights[at] > 0.0 {
            true => drawn[at].max(0.0) * (weights[at] + undrawn[at]) / weights[at],
            false => by_time[at].max(0.0),
        });
        let lower: Vec<f64> = self.each(|at, _| families.above[at].map_or(0.0, |_| expected[at]));
        let wholes: Vec<f64> = families
            .wholes(pooled)
            .iter()
            .map(|whole| whole.max(0.0))
            .collect();
        let (all_lower, all_expected) = (families.wholes(&lower), families.wholes(&expected));
        let values = (0..lower.len()).map(|at| {
            let share: f64 = match families.above[at] {
                Some(_) if all_lower[at] > wholes[at] => lower[at] * wholes[at] / all_lower[at],
                Some(_) => lower[at],
                None => (wholes[at] - all_lower[at]).max(0.0),
            };
            share + guessed[at]
        });
        let variances: Vec<f64> = self.each(|at, pool| {
            let doubt: f64 =
                pool.get(Field::DoubtfulTime) as f64 / pool.get(Field::GuessedTime).max(1) as f64;
            let of_guess: f64 = (guessed[at] * doubt / DEVIATIONS).powi(2);
            if weights[at] == 0.0 {
                return of_guess + wholes[at].powi(2);
            }
            let (sums, squares) = (
                pool.amounts(Column::Drawn),
                pool.amounts(Column::DrawnSquares),
            );
            let spread = event.parts.iter().map(|part| {
                f64::from_bits(squares.slot(part.slot)) / weights[at]
                    - (sums.slot(part.slot) as f64 / weights[at]).powi(2)
            });
            let of_mean: f64 =
                spread.sum::<f64>().max(0.0) / draws[at] + UNSEEN_VARIANCE / draws[at].powi(2);
            // What the draws do not account for may be any node's.
            let unexplained: f64 =
                (wholes[at] - all_expected[at]) * by_time[at] / wholes[at].max(1.0);
            of_guess
                + (weights[at] + undrawn[at]).powi(2) * of_mean
                + (unexplained / DEVIATIONS).powi(2)
        });
        let limits: Vec<f64> =
            families.wholes(&self.each(|at, _| pooled[at].max(0.0) + guessed[at].max(0.0)));
        Estimates {
            values: values.collect(),
            errors: families.errors(&variances, &limits),
        }
    }
}
