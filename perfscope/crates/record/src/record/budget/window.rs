//! A thread's account of the time between two readings, where edges without one lie between them.
//!
//! Such a *window* is made of *laps*, each of which ends at an edge that reads the clock. What
//! the window counted cannot be told apart by node. So it goes to the pool of the node that is
//! current at its end, and a snapshot divides it.

use std::sync::atomic::{Ordering, fence};

use super::pace::Detail;
use super::pool::{Column, Field, Pool};
use crate::counters::{Amounts, EdgeCounts, Meter, SharedAmounts, Word};
use crate::plan::{Driver, UnseenFaults, slot};
use crate::record::node::Node;
use crate::record::recording::Setup;
use crate::record::reset;
use crate::sys::clock::Clock;
use crate::sys::jiffies::{self, JiffyWord};
use crate::sys::page::PageView;

/// What a reading is taken to cost at worst. An interval is *long* if its share of the budget comes
/// to this much, and so pays for a reading of its own.
const DEAREST_READING_NS: f64 = 10_000.0;

/// The memory whose change sends an edge that reads no counter to the general code.
///
/// It is compared as one sum of the words' low halves, since each addition is then one instruction.
#[derive(Clone, Copy)]
#[repr(C)]
pub(in crate::record) struct Watch {
    jiffies: JiffyWord,
    page: PageView,
    /// The sums as the lap began: of all the watched words, and of all but the coarse clock's.
    sum: u32,
    counters_sum: u32,
    /// Whether context switches are rare enough for each to end the window.
    sees_lock: bool,
    has_word: bool,
}

impl Watch {
    pub(in crate::record) const BLANK: Watch = Watch {
        jiffies: JiffyWord::STILL,
        page: PageView::blank(),
        sum: 0,
        counters_sum: 0,
        sees_lock: true,
        has_word: false,
    };

    #[inline(always)]
    fn counters(&self, sees_lock: bool) -> u32 {
        let lock: u32 = if sees_lock { self.page.lock() } else { 0 };
        (self.page.low_head().wrapping_add(lock)).wrapping_add(reset::notices_given())
    }

    /// Whether there has been a reset, or a fault or a switch that the thread keeps exact.
    #[inline(always)]
    pub(in crate::record) fn needs_reading(&self) -> bool {
        self.counters(self.sees_lock) != self.counters_sum
    }

    /// Whether [`Watch::has_moved_at_all`] is all that a clockless edge needs to ask.
    pub(in crate::record) fn is_whole(&self) -> bool {
        self.has_word && self.sees_lock
    }

    /// Whether a reading is needed, or the coarse clock has stepped.
    #[inline(always)]
    pub(in crate::record) fn has_moved_at_all(&self) -> bool {
        self.counters(true).wrapping_add(self.jiffies.low_half()) != self.sum
    }
}

/// The fields that the hot path uses come first.
#[repr(C)]
pub(in crate::record) struct Window {
    pub(in crate::record) watch: Watch,
    /// The detail of the edge that began the lap. It is never `Stamped`.
    pub(in crate::record) detail: Detail,
    /// How far the lap began after the meter's last reading, in ticks.
    pub(in crate::record) lag: u64,
    /// An interval of this many ticks ends with a reading, and its node gets its own share of the
    /// window's counts.
    pub(in crate::record) long_interval: u64,
    /// A call of this many ticks holds a whole jiffy, so it is noticed even if it is clockless.
    pub(in crate::record) long_call: u64,
    /// The coarse clock as the lap began.
    coarse_ns: u64,
    /// The entries that a `Drawn` interval stands for.
    weight: u64,
    has_page: bool,
    /// The ticks in a jiffy, or 0 if there are none.
    jiffy: u64,
    clock: Clock,
    /// All the thread's edges that were not of the usual kind, and those in earlier windows.
    pub(in crate::record) edges: EdgeCounts,
    settled_edges: EdgeCounts,
    /// The stack's count of edges when `edges` was brought up to date.
    counted_edges: u64,
    /// The untimed ticks since the last draw, and those that the hits among them stand for.
    since_draw: (u64, u64),
    /// While a window is open or a call is drawn, the meter charges this in place of a node.
    pub(in crate::record) metered: SharedAmounts,
    amounts: Amounts,
    /// A fading sum of the recent windows that did not end in a long interval.
    usual: Amounts,
    /// What moves each slot, if it is a software event's.
    drivers: Box<[Option<Driver>]>,
    /// The counts of page faults that include some which the mapped page does not show.
    partly_seen: Box<[UnseenFaults]>,
}

impl Window {
    pub(in crate::record) fn new(setup: &Setup, meter: &Meter) -> Window {
        let (clock, slot_count): (Clock, usize) = (setup.clock, setup.plan.slot_count);
        let jiffy: u64 = setup.jiffies.map_or(0, |it| clock.to_ticks(it.step_ns));
        let word: Option<JiffyWord> = setup.jiffies.and_then(|it| it.word());
        let page: Option<PageView> = meter.watched_page();
        // Ones, so that the pages fault now and not inside a region.
        let mut amounts = Amounts {
            slots: vec![1; slot_count],
            ..Amounts::default()
        };
        let mut usual: Amounts = amounts.clone();
        std::hint::black_box([&mut amounts, &mut usual])
            .into_iter()
            .for_each(Amounts::clear);
        Window {
            watch: Watch {
                jiffies: word.unwrap_or(JiffyWord::STILL),
                has_word: word.is_some(),
                page: page.unwrap_or(PageView::blank()),
                ..Watch::BLANK
            },
            detail: Detail::Full,
            lag: 0,
            long_interval: (setup.budget).map_or(u64::MAX, |share| {
                clock.to_ticks((DEAREST_READING_NS / share) as u64)
            }),
            long_call: if jiffy > 0 { 2 * jiffy } else { u64::MAX },
            coarse_ns: 0,
            weight: 0,
            has_page: page.is_some(),
            jiffy,
            clock,
            edges: EdgeCounts::default(),
            settled_edges: EdgeCounts::default(),
            counted_edges: 0,
            since_draw: (0, 0),
            metered: SharedAmounts::new(slot_count),
            amounts,
            usual,
            drivers: setup.plan.drivers(),
            partly_seen: page.map_or_else(Box::default, |_| setup.plan.unseen_faults[..].into()),
        }
    }

    /// Whether the current interval is charged to its node and to nothing else.
    #[inline(always)]
    pub(in crate::record) fn is_plain(&self) -> bool {
        self.detail == Detail::Full
    }

    /// Whether edges may have been crossed since the last reading.
    #[inline(always)]
    pub(in crate::record) fn is_open(&self) -> bool {
        !self.detail.reads_counters()
    }

    /// For how long after the lap began the thread may cross edges that read no clock.
    pub(in crate::record) fn unseen_ticks(&self) -> u64 {
        self.jiffy * u64::from(self.detail == Detail::Clockless)
    }

    /// Whether every context switch ends a window, and so is charged to the node that made it.
    pub(in crate::record) fn sees_switches(&self) -> bool {
        self.has_page && self.watch.sees_lock
    }

    /// Call while paused.
    pub(super) fn watch_switches(&mut self, is_wanted: bool) {
        self.watch.sees_lock = is_wanted || !self.has_page;
    }

    /// How often the thread has been scheduled in, plus a constant. The page's lock moves by two.
    pub(super) fn switches(&self) -> u32 {
        self.watch.page.lock() / 2
    }

    /// Call while paused, if the vDSO's word no longer follows the coarse clock.
    pub(super) fn give_up_word(&mut self) {
        (self.watch.has_word, self.watch.jiffies) = (false, JiffyWord::STILL);
    }

    #[inline(always)]
    pub(in crate::record) fn has_coarse_clock_moved(&self) -> bool {
        self.jiffy > 0 && jiffies::now_ns() != self.coarse_ns
    }

    /// Puts the edges since the last call down to the current lap.
    pub(in crate::record) fn count_edges(&mut self, all_edges: u64) {
        let new: u64 =
            all_edges.saturating_sub(std::mem::replace(&mut self.counted_edges, all_edges));
        match self.detail {
            Detail::Clockless | Detail::Stamped => self.edges.clockless += new,
            Detail::ClockOnly => self.edges.clock_only += new,
            Detail::Full | Detail::Drawn => {}
        }
    }

    /// Begins a lap of `node`, at an edge that has been counted.
    pub(in crate::record) fn begin_lap(
        &mut self,
        detail: Detail,
        weight: u64,
        node: &Node,
        all_edges: u64,
    ) {
        self.detail = if detail == Detail::Stamped {
            Detail::Clockless
        } else {
            detail
        };
        (self.weight, self.counted_edges) = (weight, all_edges);
        if detail == Detail::Drawn && weight > 0 {
            let pool: &Pool = node.pool_or_new();
            pool.field(Field::Weights).add(weight);
            pool.field(Field::SquaredWeights)
                .add(weight.saturating_mul(weight));
        }
    }

    /// Call after a reading.
    pub(in crate::record) fn watch_from_reading(
        &mut self,
        meter: &Meter,
        awaits_reset: impl FnOnce() -> bool,
    ) {
        (self.lag, self.settled_edges) = (0, self.edges);
        if self.is_open() {
            // A reset, fault or switch may have come since the reading. The sum is then set off by
            // one, so that the next edge asks for another.
            let counters: u32 = self.watch.counters(self.watch.sees_lock);
            fence(Ordering::Acquire);
            let is_behind: bool = awaits_reset() || (self.has_page && meter.may_have_changed());
            self.watch.counters_sum = counters.wrapping_sub(is_behind.into());
            self.watch_coarse_clock();
        }
    }

    pub(in crate::record) fn watch_coarse_clock(&mut self) {
        self.watch.sum = (self.watch.counters_sum).wrapping_add(self.watch.jiffies.low_half());
        if self.jiffy > 0 {
            self.coarse_ns = jiffies::now_ns();
        }
    }

    /// Charges the wall time of a lap that ends `lag` ticks after the last reading. The thread
    /// is known to have spent `away` of them off the CPU in `node`, and `elsewhere` more on other CPUs.
    ///
    /// Gives the ticks that are known to be the node's.
    pub(in crate::record) fn end_lap(
        &mut self,
        pool: &Pool,
        lag: u64,
        away: u64,
        elsewhere: u64,
    ) -> u64 {
        let ticks: u64 = lag.saturating_sub(std::mem::replace(&mut self.lag, lag));
        if self.detail == Detail::ClockOnly {
            pool.field(Field::Timed).add(ticks);
            return ticks;
        }
        let stepped: u64 = match self.jiffy {
            0 => 0,
            _ => (self.clock).to_ticks(jiffies::now_ns().saturating_sub(self.coarse_ns)),
        };
        // Any edge after the coarse clock's first step would have ended the lap. So the node has
        // been current ever since that step.
        let known: u64 = away
            .max(stepped.saturating_sub(self.jiffy + elsewhere))
            .min(ticks);
        // This is negative, and wraps, for a wait in which the coarse clock did not step. On
        // average that cancels the excess from waits in which it did.
        let hit_time: u64 = stepped.wrapping_sub(known + elsewhere);
        pool.field(Field::Timed).add(known);
        pool.field(Field::Untimed).add(ticks - known);
        pool.field(Field::Hits).add((stepped > 0).into());
        pool.field(Field::HitTime).add(hit_time);
        self.since_draw = (
            self.since_draw.0 + ticks - known,
            self.since_draw.1.wrapping_add(hit_time),
        );
        known
    }

    /// Call when one of this pool's calls has been drawn.
    pub(in crate::record) fn note_draw(&mut self, pool: &Pool) {
        let (untimed, hit_time): (u64, u64) = std::mem::take(&mut self.since_draw);
        pool.field(Field::UntimedBeforeDraws).add(untimed);
        pool.field(Field::HitTimeBeforeDraws).add(hit_time);
    }

    /// Moves what the meter has just charged to [`Window::metered`] to the node and its pool.
    /// `all_ticks` is the wall time, with any part on other CPUs.
    pub(in crate::record) fn settle(&mut self, node: &Node, all_ticks: u64, setup: &Setup) {
        let mut amounts: Amounts = std::mem::take(&mut self.amounts);
        self.metered.copy_to(&mut amounts);
        self.metered.clear();
        let wall: u64 = amounts.all_running_ticks(&setup.plan) + amounts.switched_ticks;
        let away: u64 = (amounts.switched_ticks)
            .saturating_sub(self.clock.to_ticks(amounts.slot(slot::CPU_TIME)));
        if self.is_open() {
            let elsewhere: u64 = all_ticks.saturating_sub(wall);
            node.amounts.write(|| {
                self.take_seen_faults(&mut amounts, |slot, seen| node.amounts.add_to(slot, seen));
                self.settle_window(node, &mut amounts, wall, away, elsewhere);
            });
        } else {
            node.charge(&amounts);
            self.take_seen_faults(&mut amounts, |_, _| ());
            self.settle_draw(node, &amounts, wall, away);
        }
        self.amounts = amounts;
    }

    /// A fault that the page shows ends a window, so only the others are left to be estimated.
    fn take_seen_faults(&self, amounts: &mut Amounts, take: impl Fn(usize, u64)) {
        for faults in &self.partly_seen {
            let seen: u64 =
                (amounts.slot(faults.slot)).saturating_sub(amounts.slot(faults.unseen_slot));
            amounts.add_to(faults.slot, seen.wrapping_neg());
            take(faults.slot, seen);
        }
    }

    fn settle_draw(&self, node: &Node, amounts: &Amounts, wall: u64, away: u64) {
        // Long intervals are measured whether or not they are drawn, so a drawn one must not stand
        // for others.
        let is_long: bool = match node.is_ever_clockless() {
            true => wall >= self.long_call,
            false => wall >= self.long_interval,
        };
        if is_long {
            return;
        }
        let pool: &Pool = node.pool_or_new();
        pool.field(Field::DrawnTime)
            .add(wall.saturating_mul(self.weight));
        pool.field(Field::DrawnAway)
            .add(away.saturating_mul(self.weight));
        let add_square =
            |sum: &Word, square: f64| sum.set((f64::from_bits(sum.get()) + square).to_bits());
        let weight = self.weight as f64;
        add_square(
            pool.field(Field::DrawnAwaySquares),
            (away as f64 * weight).powi(2),
        );
        add_square(
            pool.field(Field::DrawnTimeSquares),
            (wall as f64).powi(2) * weight,
        );
        let sums = pool
            .column(Column::Drawn)
            .iter()
            .zip(pool.column(Column::DrawnSquares));
        for ((slot, &amount), (sum, squares)) in amounts.slots.iter().enumerate().zip(sums) {
            if !self.is_exact(slot) {
                sum.add(amount.saturating_mul(self.weight));
                add_square(squares, (amount as f64).powi(2) * weight);
            }
        }
    }

    /// Whether any change in this slot ends a window, so that it is the last interval's.
    fn is_exact(&self, slot: usize) -> bool {
        match self.drivers[slot] {
            Some(Driver::Program) => true,
            Some(Driver::Faults) => {
                self.has_page && self.partly_seen.iter().all(|it| it.slot != slot)
            }
            Some(Driver::Switches) => self.sees_switches(),
            Some(Driver::Clock) | None => false,
        }
    }

    fn settle_window(
        &mut self,
        node: &Node,
        amounts: &mut Amounts,
        wall: u64,
        away: u64,
        elsewhere: u64,
    ) {
        let pool: &Pool = node.pool_or_new();
        let seen_away: u64 = if self.sees_switches() { away } else { 0 };
        let last: u64 = self.end_lap(pool, wall, seen_away, elsewhere);
        let is_long: bool = last >= self.long_interval;
        // The rest of the window is taken to have been like the usual ones.
        let (rest, usual_wall): (u64, u64) = (wall - last.min(wall), self.usual.running_ticks);
        let beyond_usual = |amount: u64, usual: u64| {
            amount.saturating_sub((usual as f64 * rest as f64 / usual_wall.max(1) as f64) as u64)
        };
        let own_away: u64 = match is_long && !self.sees_switches() {
            true => beyond_usual(away, self.usual.switched_ticks)
                .max(away.saturating_sub(rest))
                .min(last),
            false => seen_away,
        };
        pool.field(Field::OwnAway).add(own_away);
        pool.field(Field::PooledAway).add(away - own_away);
        let cpu_share: f64 =
            (last.saturating_sub(own_away) as f64 / (wall - away).max(1) as f64).min(1.0);
        let columns = pool
            .column(Column::Pooled)
            .iter()
            .zip(pool.column(Column::Guessed));
        for ((slot, &amount), (pooled, guessed)) in amounts.slots.iter().enumerate().zip(columns) {
            let own: u64 = match self.drivers[slot] {
                _ if self.is_exact(slot) => {
                    node.amounts.add_to(slot, amount);
                    continue;
                }
                _ if !is_long => 0,
                Some(Driver::Faults | Driver::Switches) => {
                    beyond_usual(amount, self.usual.slot(slot))
                }
                _ => (amount as f64 * cpu_share) as u64,
            };
            guessed.add(own);
            pooled.add(amount - own.min(amount));
        }
        let edges: EdgeCounts = self.edges.combine(self.settled_edges, u64::wrapping_sub);
        pool.field(Field::FramelessEdges).add(edges.frameless);
        pool.field(Field::ClocklessEdges).add(edges.clockless);
        pool.field(Field::ClockOnlyEdges).add(edges.clock_only);
        if is_long {
            pool.field(Field::GuessedTime).add(wall);
            pool.field(Field::DoubtfulTime).add(rest);
        } else {
            (amounts.running_ticks, amounts.switched_ticks) = (wall, away);
            self.usual.fade();
            self.usual.add(amounts);
        }
    }
}
