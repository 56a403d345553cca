//! The regions that are open on one thread.

use std::sync::atomic::{AtomicU64, Ordering};

use super::budget::Detail;
use super::listing::Listing;
use super::node::Node;

pub(super) const MAX_OPEN_CALLS: usize = 65_536;

/// How far down a frame is first looked for. Nearly every one is at the top.
const NEAR_THE_TOP: usize = 8;

/// Identifies an open region to the guard that will close it. It owns nothing, so it
/// does no harm whenever it is dropped: late, early, after a fork or never.
///
/// The top bits tell its kind: 100 for a guard or a poll, 101 for a span, and 11 for a process or
/// system scope. For a call that began with no frame, it is the address of its node's parent, with
/// the number of its site above that. So only calls of one node share a token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token(u64);

impl Token {
    /// For a region that is not being recorded.
    pub const NONE: Token = Token(0);
    const FRAME: u64 = 0b100 << 61;
    const SPAN: u64 = 0b101 << 61;
    /// A span's address leaves its low three bits free. They mark the span of a counted function,
    /// or a skipped region, which borrows this kind of token.
    const SPAN_KIND: u64 = 0b111 << 61 | 0b111;
    const OF_COUNTED_FUNCTION: u64 = 1;
    const SKIPPED: u64 = 2;
    const WIDE: u64 = 0b11 << 62;
    const ADDRESS_BITS: u32 = 48;
    /// No guard has it.
    const OF_HOLE: Token = Token(Token::FRAME);

    /// A token for a process or system scope, which is on no thread's stack.
    pub(super) fn new_wide() -> Token {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Token(Token::WIDE | NEXT.fetch_add(1, Ordering::Relaxed))
    }

    /// The token for each entry of the span that is kept at this address, which is a multiple of 8.
    #[cfg(feature = "tracing")]
    #[inline(always)]
    pub(super) fn of_span(address: usize, is_of_counted_function: bool) -> Token {
        let mark: u64 = u64::from(is_of_counted_function) * Token::OF_COUNTED_FUNCTION;
        Token(Token::SPAN | (address as u64) << 3 >> 3 | mark)
    }

    /// For the thread's `number`th skipped region, which has no frame.
    pub(super) fn of_skipped(number: u64) -> Token {
        Token(Token::SPAN | number << 6 >> 3 | Token::SKIPPED)
    }

    #[inline(always)]
    pub(crate) fn is_of_skipped(self) -> bool {
        self.0 & Token::SPAN_KIND == Token::SPAN | Token::SKIPPED
    }

    /// Whether it is that of the span in a function with both `#[counted]` and `#[instrument]`.
    pub(super) fn is_span_of_counted_function(self) -> bool {
        self.0 & Token::SPAN_KIND == Token::SPAN | Token::OF_COUNTED_FUNCTION
    }

    #[inline(always)]
    pub(super) fn of_step(parent: *const Node, site_number: usize) -> Token {
        Token(parent.expose_provenance() as u64 | (site_number as u64) << Token::ADDRESS_BITS)
    }

    /// The node that [`Token::of_step`] was given.
    #[inline(always)]
    pub(super) fn parent(self) -> *const Node {
        std::ptr::with_exposed_provenance((self.0 % (1 << Token::ADDRESS_BITS)) as usize)
    }

    pub(super) fn is_of_step(self) -> bool {
        self.0 < Token::FRAME
    }

    #[inline(always)]
    pub(super) fn from_bits(bits: u64) -> Token {
        Token(bits)
    }

    pub(super) fn to_bits(self) -> u64 {
        self.0
    }

    #[inline(always)]
    pub(crate) fn is_wide(self) -> bool {
        self.0 >= Token::WIDE
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
pub(crate) enum FrameKind {
    /// A call whose time enters the percentiles.
    Call,
    /// A call of a region that was open already.
    Recursion,
    /// Work under a path, with no call: a context, or one poll of a wrapped future.
    Visit,
    /// One poll of a future that is a call, or one entry of a span.
    Poll,
    /// What a frame leaves behind when it is closed under others. Moving those down each time would
    /// cost more the more there are.
    Hole,
}

impl FrameKind {
    /// Which of a node's two paces such an entry goes by. Recursion has its own, so that a function's
    /// outermost calls can be measured in full however many lie inside them.
    #[inline(always)]
    pub(super) fn pace(self) -> usize {
        usize::from(self == FrameKind::Recursion)
    }

    /// The kind of call that leads from `parent` to `node`.
    #[inline(always)]
    pub(super) fn of_call(parent: &Node, node: &Node) -> FrameKind {
        if node.is_child_of(parent) {
            FrameKind::Call
        } else {
            FrameKind::Recursion
        }
    }
}

/// Aligned so that finding one takes a shift and no multiplication.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct Frame<'nodes> {
    pub(super) token: Token,
    /// Where the call was counted.
    pub(super) node: &'nodes Node,
    /// What becomes current again when this frame is closed.
    pub(super) resume: &'nodes Node,
    /// In the program's time. At either end of a run of holes, the position of the other end.
    pub(super) start: u64,
    pub(super) kind: FrameKind,
    pub(super) detail: Detail,
    /// How many entries it stands for, if it is [`Detail::Drawn`].
    pub(super) weight: u64,
    /// Valid only for a poll, and for a guard's outermost call that is not [`Detail::Clockless`].
    /// In any other frame it may be left over from an earlier one.
    pub(super) listing: Option<&'static Listing>,
}

#[repr(C)]
pub(super) struct Stack<'nodes> {
    /// Filled to its end, unlike a vector's spare room, so that a push never faults.
    frames: Box<[Frame<'nodes>]>,
    depth: usize,
    last_token: u64,
    holes: usize,
    first_token: u64,
}

impl<'nodes> Stack<'nodes> {
    pub(super) fn new(root: &'nodes Node) -> Self {
        // Far apart, so that a guard from before a fork matches nothing in the child's new stack.
        static THREADS: AtomicU64 = AtomicU64::new(0);
        let filler = Frame {
            token: Token::NONE,
            node: root,
            resume: root,
            start: 0,
            kind: FrameKind::Visit,
            detail: Detail::Full,
            weight: 0,
            listing: None,
        };
        let first_token: u64 =
            Token::FRAME | (THREADS.fetch_add(1, Ordering::Relaxed) % (1 << 15)) << 46;
        Stack {
            frames: vec![filler; 8].into(),
            depth: 0,
            last_token: first_token,
            first_token,
            holes: 0,
        }
    }

    /// The token for a frame that is about to be pushed: `name`, unless that is [`Token::NONE`].
    #[inline(always)]
    pub(super) fn new_token(&mut self, name: Token) -> Token {
        self.last_token = self.last_token.wrapping_add(1);
        if name == Token::NONE {
            Token(self.last_token)
        } else {
            name
        }
    }

    #[inline(always)]
    pub(super) fn has_room(&self) -> bool {
        self.depth < self.frames.len()
    }

    /// False at the limit. Frames may move.
    pub(super) fn make_room(&mut self) -> bool {
        if !self.has_room() {
            let may_grow: bool = self.depth < MAX_OPEN_CALLS;
            // Removing holes takes a pass over all frames. It is done only if it frees a fixed
            // share of them, so that its cost for each call stays constant.
            if self.holes >= self.depth / if may_grow { 2 } else { 64 } {
                self.remove_holes();
            } else if may_grow {
                self.frames = self.frames.repeat(2).into();
            }
        }
        self.has_room()
    }

    pub(super) fn remove_holes(&mut self) {
        let mut kept: usize = 0;
        for position in 0..self.depth {
            self.frames[kept] = self.frames[position];
            kept += usize::from(self.frames[kept].kind != FrameKind::Hole);
        }
        (self.depth, self.holes) = (kept, 0);
    }

    /// Pushes a frame, if there is room and `fill` then succeeds. That writes the frame in place, so
    /// that nothing has to be kept in registers while it reads the counters.
    #[inline(always)]
    pub(super) fn try_push(
        &mut self,
        name: Token,
        fill: impl FnOnce(&mut Frame<'nodes>) -> Option<()>,
    ) -> Option<Token> {
        let depth: usize = self.depth;
        fill(self.frames.get_mut(depth)?)?;
        let token: Token = self.new_token(name);
        self.frames.get_mut(depth)?.token = token;
        self.depth = depth + 1;
        Some(token)
    }

    /// Grows by one for each frame that is pushed.
    #[inline(always)]
    pub(super) fn pushes(&self) -> u64 {
        self.last_token
    }

    /// How many frames have been pushed, and how many popped.
    pub(super) fn edges(&self) -> u64 {
        let pushes: u64 = self.last_token.wrapping_sub(self.first_token);
        (2 * pushes + self.holes as u64).saturating_sub(self.depth as u64)
    }

    /// There must be room.
    #[inline(always)]
    pub(super) fn push(&mut self, frame: Frame<'nodes>) {
        if let Some(slot) = self.frames.get_mut(self.depth) {
            *slot = frame;
            self.depth += 1;
        }
    }

    #[inline(always)]
    pub(super) fn top(&mut self) -> Option<&mut Frame<'nodes>> {
        self.frames.get_mut(self.depth.wrapping_sub(1))
    }

    /// The top frame if it is this token's, and the depth without it.
    #[inline(always)]
    pub(super) fn top_if(&self, token: Token) -> Option<(usize, &Frame<'nodes>)> {
        let depth: usize = self.depth.wrapping_sub(1);
        Some((
            depth,
            self.frames
                .get(depth)
                .filter(|frame| frame.token == token)?,
        ))
    }

    /// Pops the frame that [`Stack::top_if`] gave with this depth.
    #[inline(always)]
    pub(super) fn pop_to(&mut self, depth: usize) {
        self.depth = depth;
    }

    pub(super) fn find(&self, token: Token) -> Option<&Frame<'nodes>> {
        self.frames().get(self.position(token)?)
    }

    #[inline(always)]
    pub(super) fn find_mut(&mut self, token: Token) -> Option<&mut Frame<'nodes>> {
        let position: usize = match self.top_if(token) {
            Some((top, _)) => top,
            None => self.position(token)?,
        };
        self.frames.get_mut(position)
    }

    /// Pops the frame at `position` and all above it.
    pub(super) fn truncate(&mut self, position: usize) {
        if self.holes > 0 {
            let above: &[Frame] = self.frames().get(position..).unwrap_or_default();
            self.holes -= above
                .iter()
                .filter(|frame| frame.kind == FrameKind::Hole)
                .count();
        }
        self.depth = position;
    }

    /// The outermost first, with any holes.
    #[inline(always)]
    pub(super) fn frames(&self) -> &[Frame<'nodes>] {
        self.frames.get(..self.depth).unwrap_or_default()
    }

    pub(super) fn frames_mut(&mut self) -> &mut [Frame<'nodes>] {
        self.frames.get_mut(..self.depth).unwrap_or_default()
    }

    #[inline(always)]
    pub(super) fn position(&self, token: Token) -> Option<usize> {
        let frames = self.frames().iter().enumerate();
        let near = frames
            .rev()
            .take(NEAR_THE_TOP)
            .find(|(_, frame)| frame.token == token);
        near.map(|(position, _)| position)
            .or_else(|| self.position_far_down(token))
    }

    /// Tokens grow from the bottom up, except for the guards that a future brings back for a poll.
    #[cold]
    fn position_far_down(&self, token: Token) -> Option<usize> {
        let frames: &[Frame] = self.frames();
        (frames
            .binary_search_by_key(&token, |frame| frame.token)
            .ok())
        .or_else(|| frames.iter().rposition(|frame| frame.token == token))
    }

    /// Takes out a frame, wherever it is. Also gives whether it was the innermost that is open.
    #[inline(always)]
    pub(super) fn remove(&mut self, token: Token) -> Option<(Frame<'nodes>, bool)> {
        if let Some(&mut Frame {
            kind: FrameKind::Hole,
            start,
            ..
        }) = self.top()
        {
            self.holes -= self.depth - start as usize;
            self.depth = start as usize;
        }
        match self.top_if(token) {
            Some((depth, &frame)) => {
                self.depth = depth;
                Some((frame, true))
            }
            None => Some((self.make_hole(self.position(token)?)?, false)),
        }
    }

    /// There must be an open frame above `position`.
    #[cold]
    fn make_hole(&mut self, position: usize) -> Option<Frame<'nodes>> {
        let frames: &mut [Frame] = self.frames_mut();
        let frame: Frame = *frames.get(position)?;
        let end_of_run = |neighbour: usize| {
            let hole = frames
                .get(neighbour)
                .filter(|frame| frame.kind == FrameKind::Hole);
            hole.map_or(position, |hole| hole.start as usize)
        };
        let (low, high) = (
            end_of_run(position.wrapping_sub(1)),
            end_of_run(position + 1),
        );
        let above: &mut Frame = frames.get_mut(high + 1)?;
        above.resume = frame.resume;
        // A clock-only exit shares its counts with the node that it resumes. That is now another,
        // which may not be of its family, so the exit has to read the counters.
        if above.detail == Detail::ClockOnly {
            above.detail = Detail::Full;
        }
        (frames[position].kind, frames[position].detail) = (FrameKind::Hole, Detail::Full);
        // Another open call of the node may have the same one.
        if frame.token.is_of_step() {
            frames[position].token = Token::OF_HOLE;
        }
        (frames[low].start, frames[high].start) = (high as u64, low as u64);
        self.holes += 1;
        Some(frame)
    }
}
