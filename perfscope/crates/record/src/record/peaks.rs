//! `peak-bytes`: the most that one call held at once, above what was held when it began.
//!
//! Each open call has a *base*, the thread's level when it began. A future's is set anew at each poll,
//! lower by what its earlier polls left held, so it does not matter which thread polls it. A node
//! keeps the largest peak that any of its calls has reached.

use super::node::Node;
use super::recorder::Recorder;
use super::stack::Token;
use crate::plan::Plan;
use crate::sys::allocations;
use crate::sys::totals::{self, peak};

pub(super) struct Peaks<'nodes> {
    /// The slot of a node's peak. The next has the peak outside the regions nested in it.
    slot: usize,
    /// The outermost first. The root is always there, so that all edges take the same instructions.
    open: Vec<OpenCall<'nodes>>,
    /// What the call that was left last still held, for a span to collect.
    pub(super) last_held: i64,
}

#[derive(Clone, Copy)]
struct OpenCall<'nodes> {
    token: Token,
    node: &'nodes Node,
    base: i64,
    /// The highest level since it began. What calls nested in it have reached is added only as they
    /// end.
    high: i64,
}

impl<'nodes> Peaks<'nodes> {
    pub(super) fn new(plan: &Plan, root: &'nodes Node) -> Option<Box<Self>> {
        let slot: usize = plan.peak_slots?;
        totals::request_detail();
        let root = OpenCall {
            token: Token::NONE,
            node: root,
            base: 0,
            high: 0,
        };
        // Filled first, so that the pages fault now and not inside a region.
        let mut open: Vec<OpenCall> = vec![root; 64];
        open.truncate(1);
        Some(Box::new(Peaks {
            slot,
            open,
            last_held: 0,
        }))
    }

    /// Gives the highest level since the last edge to the innermost call. Returns the level now.
    #[inline(always)]
    fn end_interval(&mut self) -> i64 {
        let (high, level): (i64, i64) = peak::take_high_of_regions();
        if let Some(innermost) = self.open.last_mut() {
            innermost.high = innermost.high.max(high);
            innermost.raise(self.slot + 1, high);
        }
        level
    }

    /// Call just after the edge that began a frame. A call that is taken up again has `held` some bytes.
    #[inline(never)]
    pub(super) fn begin(&mut self, token: Token, node: &'nodes Node, held: i64) {
        let level: i64 = self.end_interval();
        if self.open.len() == self.open.capacity() {
            allocations::uncounted(|| self.open.reserve(1));
        }
        self.open.push(OpenCall {
            token,
            node,
            base: level.wrapping_sub(held),
            high: level,
        });
    }

    /// Call just after the edge that ended a frame, wherever it was. Gives what its call now holds.
    #[inline(never)]
    pub(super) fn end(&mut self, token: Token) -> i64 {
        let level: i64 = self.end_interval();
        let Some(position @ 1..) = self.open.iter().rposition(|call| call.token == token) else {
            return 0;
        };
        let ended: OpenCall = self.open.remove(position);
        let above = self.open[position..].iter().map(|call| call.high);
        ended.raise(self.slot, above.fold(ended.high, i64::max));
        let below: &mut OpenCall = &mut self.open[position - 1];
        below.high = below.high.max(ended.high);
        self.last_held = level.wrapping_sub(ended.base);
        self.last_held
    }

    /// Has the open calls start again from the last reset.
    pub(super) fn restart(&mut self) {
        let level: i64 = peak::level_at_last_reset();
        (self.open.iter_mut()).for_each(|call| (call.base, call.high) = (level, level));
    }
}

impl OpenCall<'_> {
    #[inline(always)]
    fn raise(&self, slot: usize, level: i64) {
        (self.node.amounts).raise(slot, peak::bytes_above(self.base, level));
    }
}

impl Recorder<'_> {
    /// Lets snapshots see what the open calls have reached so far.
    pub(super) fn show_open_peaks(&mut self) {
        if let Some(peaks) = &mut self.peaks {
            let mut high: i64 = peaks.end_interval();
            for call in peaks.open.iter().rev() {
                high = high.max(call.high);
                call.raise(peaks.slot, high);
            }
        }
    }
}
