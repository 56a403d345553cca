//! The skipped regions that are open on a thread, so that their labels do not go to their callers.
//!
//! Only where labels are kept is a skipped region noted at all. Even then it has no frame and
//! crosses no edge.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::lock::Lock;
use super::observed::MAX_OPEN;
use super::recorder::Recorder;
use super::site::Site;
use super::stack::Token;
use crate::counters::Edge;

#[derive(Default)]
pub(super) struct OpenSkipped {
    /// The innermost last.
    regions: Vec<SkippedRegion>,
    entered: u64,
}

struct SkippedRegion {
    token: Token,
    /// The frame that was innermost when it was entered.
    caller: Token,
}

/// The sites of the skipped regions.
///
/// Noting their entries matters only to `perfscope::label`, which labels the innermost call. A
/// process that listens keeps labels but may never call that, so its skipped regions are left out
/// altogether until it first does.
#[derive(Default)]
pub(super) struct SkippedSites {
    are_noted: AtomicBool,
    left_out: Lock<Vec<&'static Site>>,
}

impl SkippedSites {
    pub(super) fn new(are_noted: bool) -> SkippedSites {
        SkippedSites {
            are_noted: AtomicBool::new(are_noted),
            left_out: Lock::default(),
        }
    }

    pub(super) fn add(&self, site: &'static Site) {
        self.left_out.with(|left_out| {
            let are_noted: bool = self.are_noted.load(Relaxed);
            site.skip(are_noted);
            left_out.extend((!are_noted).then_some(site));
        });
    }

    /// Has their entries noted from now on. True if one that was not may be open.
    fn start_noting(&self) -> bool {
        let start = |left_out: &mut Vec<&'static Site>| {
            self.are_noted.store(true, Relaxed);
            left_out.drain(..).map(|site| site.skip(true)).count() > 0
        };
        !self.are_noted.load(Relaxed) && self.left_out.with(start) == Some(true)
    }
}

impl Recorder<'_> {
    /// Whether a skipped region may be open directly inside this frame. A future's frame has the same
    /// token at each of its polls.
    pub(super) fn may_be_in_skipped(&self, frame: Token) -> bool {
        self.recording.names.skipped_sites.start_noting()
            || (self.skipped.regions.iter()).any(|region| region.caller == frame)
    }

    /// The token for [`Recorder::exit_skipped`], or [`Token::NONE`] if there is no label to protect.
    pub(crate) fn enter_skipped(&mut self) -> Token {
        let caller: Option<Token> = self.innermost_frame().map(|frame| frame.token);
        let Some(caller) = caller.filter(|_| self.recording.setup.keeps_labels()) else {
            return Token::NONE;
        };
        let open: &mut OpenSkipped = &mut self.skipped;
        // Guards that are forgotten must not add up for ever.
        if open.regions.len() == MAX_OPEN {
            open.regions.drain(..MAX_OPEN / 2);
        }
        open.entered += 1;
        let token: Token = Token::of_skipped(open.entered);
        open.regions.push(SkippedRegion { token, caller });
        token
    }

    pub(crate) fn exit_skipped(&mut self, token: Token) {
        // The hot way with registers read them before it looked at the token. That reading is
        // pending, and must end the interval now.
        if self.way.reads_registers() {
            self.end_interval(Edge::Exit, Some(self.current));
        }
        let open: &mut Vec<SkippedRegion> = &mut self.skipped.regions;
        if let Some(position) = open.iter().rposition(|region| region.token == token) {
            open.remove(position);
        }
    }
}
