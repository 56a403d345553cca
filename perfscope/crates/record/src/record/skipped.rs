//! The skipped regions that are open on a thread, so that their labels do not go to their callers.
//!
//! Only where labels are kept is a skipped region noted at all. Even then it has no frame and
//! crosses no edge.

use super::observed::MAX_OPEN;
use super::recorder::Recorder;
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

impl OpenSkipped {
    /// Whether a skipped region is open directly inside this frame.
    pub(super) fn lie_in(&self, frame: Token) -> bool {
        self.regions.iter().any(|region| region.caller == frame)
    }
}

impl Recorder<'_> {
    /// The token for [`Recorder::exit_skipped`], or [`Token::NONE`] if there is no label to protect.
    pub(crate) fn enter_skipped(&mut self) -> Token {
        let caller: Option<Token> = self.innermost_frame().map(|frame| frame.token);
        let Some((caller, observer)) = caller.zip(self.observer.as_mut()) else {
            return Token::NONE;
        };
        let open: &mut OpenSkipped = &mut observer.skipped;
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
        // That way has read the registers before it looked at the token, and the reading must be used.
        if self.way.reads_registers() {
            self.end_interval(Edge::Exit, Some(self.current));
        }
        if let Some(open) = self.observer.as_mut().map(|it| &mut it.skipped.regions)
            && let Some(position) = open.iter().rposition(|region| region.token == token)
        {
            open.remove(position);
        }
    }
}
