//! The regions that are open on one thread.

use std::sync::atomic::{AtomicU64, Ordering};

use super::call_times::BucketCounts;
use super::node::Node;

pub(super) const MAX_OPEN_CALLS: usize = 65_536;

/// How far down a frame is first looked for. Nearly every one is at the top.
const NEAR_THE_TOP: usize = 8;

/// Identifies an open region to the guard that will close it. It owns nothing, so it
/// does no harm whenever it is dropped: late, early, after a fork or never.
///
/// The top bits tell its kind: 100 for a guard or a poll, 101 for a span, and 11 for a process or
/// system scope. For a call that took a shortcut it is an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token(u64);

impl Token {
    /// For a region that is not being recorded.
    pub(crate) const NONE: Token = Token(0);
    const FRAME: u64 = 0b100 << 61;
    const WIDE: u64 = 0b11 << 62;

    /// A token for a process or system scope, which is on no thread's stack.
    pub(super) fn new_wide() -> Token {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Token(Token::WIDE | NEXT.fetch_add(1, Ordering::Relaxed))
    }

    /// The token for each entry of the span with this id. Ids that differ only in their top bits
    /// are not alive together, since those count the reuses of a slot.
    #[cfg(feature = "tracing")]
    #[inline(always)]
    pub fn of_span(id: u64) -> Token {
        Token(0b101 << 61 | id << 3 >> 3)
    }

    /// The token of a call that took a shortcut to the cursor at this address.
    #[inline(always)]
    pub(super) fn of_cursor(address: usize) -> Token {
        Token(address as u64)
    }

    #[inline(always)]
    pub(crate) fn is_wide(self) -> bool {
        self.0 >= Token::WIDE
    }

    /// Whether the library was called to begin the region, and so must be to end it.
    #[inline(always)]
    pub(crate) fn is_the_librarys(self) -> bool {
        self.0 >= Token::FRAME
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u64)]
pub(super) enum FrameKind {
    /// A call whose time enters the percentiles.
    Call,
    /// A call of a region that was open already.
    Recursion,
    /// Work under a path, with no call: a context, or one poll of a wrapped future.
    Visit,
    /// One poll of a future that is a call, or one entry of a span.
    Poll,
    /// A call that is counted with no edge, so that its work goes to its caller.
    UnmeasuredCall,
    /// The same for a visit or a poll.
    UnmeasuredVisit,
    /// An `UnmeasuredCall` that has yet to be given a shortcut. It never has a frame.
    NewlyStopped,
    /// A region that is not recorded. It has no frame either.
    Skipped,
    /// What a frame leaves behind when it is closed under others. Moving those down each time would
    /// cost more the more there are.
    Hole,
}

impl FrameKind {
    pub(super) fn is_call(self) -> bool {
        matches!(
            self,
            FrameKind::Call | FrameKind::Recursion | FrameKind::UnmeasuredCall
        )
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
pub(super) struct Frame<'nodes> {
    pub(super) token: Token,
    /// Where the call was counted.
    pub(super) node: &'nodes Node,
    /// What becomes current again when this frame is closed.
    pub(super) resume: &'nodes Node,
    /// In the program's time. At either end of a run of holes, the position of the other end.
    pub(super) start: u64,
    pub(super) kind: FrameKind,
}

impl<'nodes> Frame<'nodes> {
    /// What [`Frame::close`] needs of its `node`. `None` if the hot path cannot close this frame.
    #[inline(always)]
    pub(super) fn table_for_hot_path(
        &self,
        node: &'nodes Node,
    ) -> Option<Option<&'nodes BucketCounts>> {
        match self.kind {
            FrameKind::Call => node.call_times.table().map(Some),
            _ => Some(None),
        }
    }

    /// Ends the call, if there is one. Call inside a write to the amounts of `node`, which is this
    /// frame's.
    #[inline(always)]
    pub(super) fn close(&self, node: &Node, now: u64, table: Option<&BucketCounts>) {
        match table {
            Some(_) => node.close_call(Some(now.wrapping_sub(self.start)), table),
            None if self.kind == FrameKind::Recursion => node.close_call(None, None),
            None if self.kind == FrameKind::Poll => node.note_poll(now.wrapping_sub(self.start)),
            None => {}
        }
    }
}

#[repr(C)]
pub(super) struct Stack<'nodes> {
    /// Filled to its end, unlike a vector's spare room, so that a push never faults.
    frames: Box<[Frame<'nodes>]>,
    depth: usize,
    last_token: u64,
    holes: usize,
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
        };
        Stack {
            frames: vec![filler; 8].into(),
            depth: 0,
            last_token: Token::FRAME | (THREADS.fetch_add(1, Ordering::Relaxed) % (1 << 15)) << 46,
            holes: 0,
        }
    }

    #[inline(always)]
    pub(super) fn new_token(&mut self) -> Token {
        self.last_token = self.last_token.wrapping_add(1);
        Token(self.last_token)
    }

    #[inline(always)]
    pub(super) fn has_room(&self) -> bool {
        self.depth < self.frames.len()
    }

    /// False at the limit. Frames may move.
    pub(super) fn make_room(&mut self) -> bool {
        if !self.has_room() {
            let may_grow: bool = self.depth < MAX_OPEN_CALLS;
            // Each pass over the frames has to free a fixed share of them, to cost little a call.
            if self.holes >= self.depth / if may_grow { 2 } else { 64 } {
                self.remove_holes();
            } else if may_grow {
                self.frames = self.frames.repeat(2).into();
            }
        }
        self.has_room()
    }

    /// Makes room for at least this many frames in all. Frames may move.
    pub(super) fn reserve(&mut self, frames: usize) {
        while self.frames.len() < frames.min(MAX_OPEN_CALLS) {
            self.frames = self.frames.repeat(2).into();
        }
    }

    pub(super) fn remove_holes(&mut self) {
        let mut kept: usize = 0;
        for position in 0..self.depth {
            self.frames[kept] = self.frames[position];
            kept += usize::from(self.frames[kept].kind != FrameKind::Hole);
        }
        (self.depth, self.holes) = (kept, 0);
    }

    /// Pushes a frame for `node`, if there is room and `finish` then completes it. The frame is
    /// written first, so that nothing has to be kept in registers meanwhile.
    #[inline(always)]
    pub(super) fn try_push(
        &mut self,
        node: &'nodes Node,
        resume: &'nodes Node,
        kind: FrameKind,
        finish: impl FnOnce(&mut Frame<'nodes>) -> Option<()>,
    ) -> Option<Token> {
        let depth: usize = self.depth;
        let frame: &mut Frame = self.frames.get_mut(depth)?;
        (frame.node, frame.resume, frame.kind) = (node, resume, kind);
        finish(frame)?;
        frame.token = Token(self.last_token.wrapping_add(1));
        (self.depth, self.last_token) = (depth + 1, frame.token.0);
        Some(frame.token)
    }

    /// Grows by one for each frame that is pushed.
    pub(super) fn pushes(&self) -> u64 {
        self.last_token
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

    /// The frame that [`Stack::pop_to`] has just popped.
    #[inline(always)]
    pub(super) fn last_popped(&self) -> Option<&Frame<'nodes>> {
        self.frames.get(self.depth)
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
        frames.get_mut(high + 1)?.resume = frame.resume;
        frames[position].kind = FrameKind::Hole;
        (frames[low].start, frames[high].start) = (high as u64, low as u64);
        self.holes += 1;
        Some(frame)
    }
}
