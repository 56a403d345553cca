//! The regions that are open on one thread.

use std::sync::atomic::{AtomicU64, Ordering};

use super::node::Node;

pub(super) const MAX_OPEN_CALLS: usize = 65_536;

/// Identifies an open region to the guard that will close it. A guard holds nothing else, so it
/// does no harm whenever it is dropped: late, early, after a fork or never.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Token(u64);

impl Token {
    /// For a region that is not being recorded.
    pub(crate) const NONE: Token = Token(0);
    const WIDE: u64 = 1 << 63;

    /// A token for a process or system scope, which is on no thread's stack.
    pub(super) fn new_wide() -> Token {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Token(Token::WIDE | NEXT.fetch_add(1, Ordering::Relaxed))
    }

    #[inline(always)]
    pub(crate) fn is_wide(self) -> bool {
        self.0 & Token::WIDE != 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u64)]
pub(super) enum Kind {
    /// A call whose time enters the percentiles.
    Call,
    /// A call of a region that was open already.
    Recursion,
    /// Work under a path, with no call: a context, or one poll of a future.
    Visit,
}

/// Aligned so that finding one takes a shift and no multiplication.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct Frame {
    pub(super) token: Token,
    /// Where the call was counted.
    pub(super) node: &'static Node,
    /// What becomes current again when this frame is closed.
    pub(super) resume: &'static Node,
    /// In the meter's billed time.
    pub(super) start: u64,
    pub(super) kind: Kind,
}

impl Frame {
    /// Ends the call, if there is one.
    #[inline(always)]
    pub(super) fn close(&self, now: u64) {
        match self.kind {
            Kind::Call => self.node.close_call(Some(now.wrapping_sub(self.start))),
            Kind::Recursion => self.node.close_call(None),
            Kind::Visit => {}
        }
    }
}

#[repr(C)]
pub(super) struct Stack {
    /// Filled to its end, unlike a vector's spare room, so that a push never faults.
    frames: Box<[Frame]>,
    depth: usize,
    last_token: u64,
}

impl Stack {
    pub(super) fn new(root: &'static Node) -> Stack {
        // Far apart, so that a guard from before a fork matches nothing in the child's new stack.
        static THREADS: AtomicU64 = AtomicU64::new(0);
        let filler = Frame {
            token: Token::NONE,
            node: root,
            resume: root,
            start: 0,
            kind: Kind::Visit,
        };
        Stack {
            frames: vec![filler; 8].into(),
            depth: 0,
            last_token: (THREADS.fetch_add(1, Ordering::Relaxed) % (1 << 16)) << 46,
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

    /// False at the limit.
    pub(super) fn make_room(&mut self) -> bool {
        if !self.has_room() && self.depth < MAX_OPEN_CALLS {
            self.frames = self.frames.repeat(2).into();
        }
        self.has_room()
    }

    /// Pushes the frame that `make` gives for a new token. It is not called unless there is room.
    #[inline(always)]
    pub(super) fn try_push(&mut self, make: impl FnOnce(Token) -> Option<Frame>) -> Option<Token> {
        let (depth, token): (usize, Token) = (self.depth, Token(self.last_token.wrapping_add(1)));
        let slot: &mut Frame = self.frames.get_mut(depth)?;
        *slot = make(token)?;
        (self.depth, self.last_token) = (depth + 1, token.0);
        Some(token)
    }

    /// Grows by one for each frame that is pushed.
    pub(super) fn pushes(&self) -> u64 {
        self.last_token
    }

    /// There must be room.
    #[inline(always)]
    pub(super) fn push(&mut self, frame: Frame) {
        if let Some(slot) = self.frames.get_mut(self.depth) {
            *slot = frame;
            self.depth += 1;
        }
    }

    #[inline(always)]
    pub(super) fn top(&mut self) -> Option<&mut Frame> {
        self.frames.get_mut(self.depth.wrapping_sub(1))
    }

    /// The top frame if it is this token's, and the depth without it.
    #[inline(always)]
    pub(super) fn top_if(&self, token: Token) -> Option<(usize, &Frame)> {
        let depth: usize = self.depth.wrapping_sub(1);
        Some((
            depth,
            self.frames
                .get(depth)
                .filter(|frame| frame.token == token)?,
        ))
    }

    #[inline(always)]
    pub(super) fn truncate(&mut self, depth: usize) {
        self.depth = depth;
    }

    #[inline(always)]
    pub(super) fn depth(&self) -> usize {
        self.depth
    }

    /// The outermost first.
    #[inline(always)]
    pub(super) fn open(&self) -> &[Frame] {
        self.frames.get(..self.depth).unwrap_or_default()
    }

    pub(super) fn open_mut(&mut self) -> &mut [Frame] {
        self.frames.get_mut(..self.depth).unwrap_or_default()
    }

    #[inline(always)]
    pub(super) fn position(&self, token: Token) -> Option<usize> {
        self.open().iter().rposition(|frame| frame.token == token)
    }

    /// Takes out a frame from under others, which stay open.
    #[cold]
    pub(super) fn remove_buried(&mut self, token: Token) -> Option<Frame> {
        let position: usize = self.position(token)?;
        let above: &mut [Frame] = self.open_mut().get_mut(position..)?;
        let frame: Frame = *above.first()?;
        above.get_mut(1)?.resume = frame.resume;
        above.rotate_left(1);
        self.depth -= 1;
        Some(frame)
    }
}
