//! The edges of a guard's region while nothing has changed: the library's hot path.
//!
//! Each function here does the whole of its job, or changes nothing and leaves it to the general
//! code in [`super::recorder`]. After changing one, run the `overhead` benchmark and the guest's
//! `cost` test.

use super::call_times::BucketCounts;
use super::children::Child;
use super::node::Node;
use super::recorder::Recorder;
use super::site::Site;
use super::stack::{Frame, FrameKind, Stack, Token};
use crate::counters::Meter;

impl<'nodes> Recorder<'nodes> {
    /// [`Recorder::enter`] for software events alone.
    #[inline(always)]
    pub(crate) fn enter_quickly(&mut self, site: &'static Site) -> Option<Token> {
        self.enter_after(site, end_software_interval)
    }

    /// [`Recorder::charge_allocations`] where no region is stopped. False if it has done nothing.
    #[inline(always)]
    pub(crate) fn charge_allocations_quickly(&mut self) -> bool {
        !self.awaits_reset() && self.meter.try_charge_allocations(&self.current.amounts)
    }

    /// [`Recorder::enter`] for a lone group of `N` registers. They are read after the lookup, so
    /// that the library's share of the region is always the same.
    #[inline(always)]
    pub(crate) fn enter_by_registers<const N: usize>(
        &mut self,
        site: &'static Site,
    ) -> Option<Token> {
        self.enter_after(site, |meter, parent| {
            meter.enter_by_registers::<N>(&parent.amounts)
        })
    }

    #[inline(always)]
    fn enter_after(
        &mut self,
        site: &'static Site,
        end_interval: impl FnOnce(&mut Meter, &Node) -> Option<u64>,
    ) -> Option<Token> {
        let Child { node, kind } = self.tree.find_child(self.current, site)?;
        let token: Token = self.push_after(node, kind, end_interval)?;
        node.open_call();
        Some(token)
    }

    /// Makes `node` current, once `end_interval` has charged the node that was. That gives the
    /// program's time.
    #[inline(always)]
    pub(super) fn push_after(
        &mut self,
        node: &'nodes Node,
        kind: FrameKind,
        end_interval: impl FnOnce(&mut Meter, &Node) -> Option<u64>,
    ) -> Option<Token> {
        let resume: &Node = self.current;
        if self.awaits_reset() {
            return None;
        }
        let token: Token = self.stack.try_push(node, resume, kind, |frame| {
            frame.start = end_interval(&mut self.meter, resume)?;
            Some(())
        })?;
        self.current = node;
        Some(token)
    }

    /// [`Recorder::exit`] for software events alone.
    #[inline(always)]
    pub(crate) fn exit_quickly(&mut self, token: Token) -> Option<()> {
        let node: &Node = self.current;
        let (depth, frame, table) = usual_exit(&self.stack, node, token)?;
        if self.awaits_reset() {
            return None;
        }
        let now: u64 = end_software_interval(&mut self.meter, node)?;
        node.amounts.write(|| frame.close(node, now, table));
        self.current = frame.resume;
        self.stack.pop_to(depth);
        Some(())
    }

    /// [`Recorder::exit`] for a lone group of `N` registers. They are read before anything is
    /// checked, so that the region ends at the same instruction whatever has changed.
    #[inline(always)]
    pub(crate) fn exit_by_registers<const N: usize>(&mut self, token: Token) -> Option<()> {
        let node: &Node = self.current;
        let check = || {
            if self.epoch != self.resets.epoch() {
                return None;
            }
            Some((&node.amounts, usual_exit(&self.stack, node, token)?))
        };
        let (depth, resume) =
            (self.meter).exit_by_registers::<N, _, _>(check, |(depth, frame, table), now| {
                frame.close(node, now, table);
                (depth, frame.resume)
            })?;
        self.current = resume;
        self.stack.pop_to(depth);
        Some(())
    }
}

/// The depth without the token's frame, that frame, and what closing it needs. `None` unless it is
/// the innermost, and the thread is still on the CPU on which the call began.
#[inline(always)]
fn usual_exit<'a, 'nodes>(
    stack: &'a Stack<'nodes>,
    current: &'nodes Node,
    token: Token,
) -> Option<(usize, &'a Frame<'nodes>, Option<&'nodes BucketCounts>)> {
    let (depth, frame): (usize, &Frame) = stack.top_if(token)?;
    if !std::ptr::eq(frame.node, current) {
        return None;
    }
    Some((depth, frame, frame.table_for_hot_path(current)?))
}

/// Charges `node`, and gives the program's time.
#[inline(always)]
pub(super) fn end_software_interval(meter: &mut Meter, node: &Node) -> Option<u64> {
    meter.end_software_interval(&node.amounts)
}
