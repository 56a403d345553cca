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
use crate::counters::{Edge, Meter, Sample};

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
        self.enter_after(site, |meter, parent| {
            let sample: Sample<N> = meter.sample()?;
            meter.register_lap(&sample, &parent.ledger, Edge::Entry, |now| now)
        })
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
        self.exit_after(token, |meter, current, frame| {
            Meter::charge_steady(&current.ledger, meter.quick_lap()?);
            frame.close(meter.billed_time());
            Some(())
        })
    }

    /// [`Recorder::exit`] for a lone group of `N` registers. They are read before anything is
    /// checked, so that the region ends at the same instruction whatever has changed.
    #[inline(always)]
    pub(crate) fn exit_by_registers<const N: usize>(
        &mut self,
        token: Token,
    ) -> Result<(), Option<Sample<N>>> {
        let sample: Sample<N> = self.meter.sample().ok_or(None)?;
        let exit = self.exit_after(token, |meter, current, frame| {
            if !std::ptr::eq(frame.node, current) {
                return None;
            }
            meter.register_lap(&sample, &current.ledger, Edge::Exit, |now| {
                match frame.kind {
                    Kind::Call => current.close_call_in_write(Some(now.wrapping_sub(frame.start))),
                    Kind::Recursion => current.close_call_in_write(None),
                    Kind::Visit => {}
                }
            })
        });
        exit.ok_or(Some(sample))
    }

    /// `close` charges the current node, and ends the frame's call.
    #[inline(always)]
    fn exit_after(
        &mut self,
        token: Token,
        close: impl FnOnce(&mut Meter, &Node, &Frame) -> Option<()>,
    ) -> Option<()> {
        let depth: usize = self.stack.depth();
        let frame: &Frame = self.stack.top().filter(|frame| frame.token == token)?;
        if self.epoch != registry::epoch() {
            return None;
        }
        close(&mut self.meter, self.current, frame)?;
        self.current = frame.resume;
        self.stack.truncate(depth - 1);
        Some(())
    }
}
