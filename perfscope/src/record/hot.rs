//! The edges of a guard's region while nothing has changed: the library's hot path.
//!
//! Each function here does the whole of its job, or changes nothing and leaves it to the general
//! code in [`super::recorder`]. After changing one, run the `overhead` benchmark and the guest's
//! `cost` test.

use super::children::Child;
use super::names::Site;
use super::node::Node;
use super::recorder::Recorder;
use super::registry;
use super::stack::{Frame, Kind, Token};
use crate::counters::Meter;

impl Recorder {
    /// [`Recorder::enter`] for software events alone.
    #[inline(always)]
    pub(crate) fn enter_quickly(&mut self, site: &'static Site) -> Option<Token> {
        self.enter_after(site, |meter, parent| {
            Meter::charge_steady(&parent.ledger, meter.quick_lap()?);
            Some(meter.billed_time())
        })
    }

    /// [`Recorder::enter`] for a lone group of `N` registers. They are read after the lookup, so
    /// that the library's share of the region is always the same.
    #[inline(always)]
    pub(crate) fn enter_by_registers<const N: usize>(
        &mut self,
        site: &'static Site,
    ) -> Option<Token> {
        self.enter_after(site, |meter, parent| meter.enter_lap::<N>(&parent.ledger))
    }

    /// `lap` charges the parent, and gives the billed time.
    #[inline(always)]
    fn enter_after(
        &mut self,
        site: &'static Site,
        lap: impl FnOnce(&mut Meter, &Node) -> Option<u64>,
    ) -> Option<Token> {
        let resume: &'static Node = self.current;
        let Child { node, kind } = self.tree.find_child(resume, site)?;
        if self.epoch != registry::epoch() {
            return None;
        }
        let token: Token = self.stack.try_push(|token| {
            let start: u64 = lap(&mut self.meter, resume)?;
            Some(Frame {
                token,
                node,
                resume,
                start,
                kind,
            })
        })?;
        node.open_call();
        self.current = node;
        Some(token)
    }

    /// [`Recorder::exit`] for software events alone.
    #[inline(always)]
    pub(crate) fn exit_quickly(&mut self, token: Token) -> Option<()> {
        let (depth, frame): (usize, &Frame) = self.stack.top_if(token)?;
        if self.epoch != registry::epoch() {
            return None;
        }
        Meter::charge_steady(&self.current.ledger, self.meter.quick_lap()?);
        frame.close(self.meter.billed_time());
        self.current = frame.resume;
        self.stack.truncate(depth);
        Some(())
    }

    /// [`Recorder::exit`] for a lone group of `N` registers. They are read before anything is
    /// checked, so that the region ends at the same instruction whatever has changed. After
    /// `None`, the caller must go on to [`Recorder::exit_late`].
    #[inline(always)]
    pub(crate) fn exit_by_registers<const N: usize>(&mut self, token: Token) -> Option<()> {
        let check = || {
            let (depth, frame): (usize, &Frame) = self.stack.top_if(token)?;
            let is_usual: bool =
                self.epoch == registry::epoch() && std::ptr::eq(frame.node, self.current);
            is_usual.then_some((&frame.node.ledger, (depth, frame.node, frame)))
        };
        let (depth, resume) =
            self.meter
                .exit_lap::<N, _, _>(check, |(depth, node, frame), now| {
                    match frame.kind {
                        Kind::Call => node.close_call_in_write(Some(now.wrapping_sub(frame.start))),
                        Kind::Recursion => node.close_call_in_write(None),
                        Kind::Visit => {}
                    }
                    (depth, frame.resume)
                })?;
        self.current = resume;
        self.stack.truncate(depth);
        Some(())
    }
}
