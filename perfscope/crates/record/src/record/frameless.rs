//! The commonest clockless call, a guard's from a node to its child, with no frame at all.
//!
//! The way from a node down to a descendant is in the tree already. So such an entry only moves a
//! cursor to the child and counts the call, and its exit moves the cursor back up. That takes a third
//! of the instructions that a frame does. Before anything else uses the recorder, the calls that
//! are still open get their frames, and from then on end as any other does.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use super::budget::{Detail, Watch};
use super::node::{Ending, Node};
use super::recorder::Recorder;
use super::site::{SITE_NUMBERS, Site};
use super::stack::{FrameKind, Token};
use super::unfinished::Whereabouts;
use crate::counters::Word;
use crate::sys::allocations;

/// A node's children, by the numbers of their sites.
type ChildTable = [AtomicPtr<Node>; SITE_NUMBERS];

static NO_CHILDREN: ChildTable = [const { AtomicPtr::new(ptr::null_mut()) }; SITE_NUMBERS];

/// Reads [`NO_CHILDREN`] at start-up, or a region would be charged the page fault of its first use.
pub(super) fn page_in() {
    for child in &NO_CHILDREN {
        std::hint::black_box(child.load(Relaxed));
    }
}

/// How a cursor gets from a node to its neighbours. All of them are in the same store.
#[derive(Debug)]
pub(super) struct Steps {
    /// [`NO_CHILDREN`], or a table of its own.
    down: AtomicPtr<ChildTable>,
    /// The token of its calls, once its parent has it in its table.
    token: Word,
}

impl Default for Steps {
    fn default() -> Steps {
        Steps {
            down: AtomicPtr::new((&raw const NO_CHILDREN).cast_mut()),
            token: Word::default(),
        }
    }
}

impl Steps {
    #[inline(always)]
    fn table(&self) -> &ChildTable {
        // SAFETY: it is a static, or a box that lasts until this is dropped.
        unsafe { &*self.down.load(Relaxed) }
    }

    pub(super) fn has_table(&self) -> bool {
        !ptr::eq(self.table(), &NO_CHILDREN)
    }

    /// There must be none yet.
    pub(super) fn add_table(&self) {
        let table: Box<ChildTable> =
            Box::new([const { AtomicPtr::new(ptr::null_mut()) }; SITE_NUMBERS]);
        // The allocator may give zeroed memory without having touched it.
        for child in [table.first(), table.last()].into_iter().flatten() {
            std::hint::black_box(child).store(ptr::null_mut(), Relaxed);
        }
        self.down.store(Box::into_raw(table), Relaxed);
    }

    #[inline(always)]
    fn token(&self) -> Token {
        Token::from_bits(self.token.get())
    }
}

impl Drop for Steps {
    fn drop(&mut self) {
        if self.has_table() {
            // SAFETY: a table of its own comes from `Box::into_raw`.
            drop(unsafe { Box::from_raw(self.down.load(Relaxed)) });
        }
    }
}

/// The node that a thread is in. During frameless calls the recorder lags behind, and only this is
/// up to date.
#[repr(C)]
pub(super) struct Cursor {
    pub(super) whereabouts: Whereabouts,
    /// The recorder's current node. The calls from there down to that of `whereabouts` have no frames.
    framed: Cell<*const Node>,
    /// The entries since the recorder last caught up.
    entries: Cell<u64>,
    watch: Cell<Watch>,
}

impl Cursor {
    pub(super) const fn new() -> Cursor {
        Cursor {
            whereabouts: Whereabouts::new(),
            framed: Cell::new(ptr::null()),
            entries: Cell::new(0),
            watch: Cell::new(Watch::BLANK),
        }
    }

    #[inline(always)]
    fn at(&self) -> *const Node {
        self.whereabouts.node.load(Relaxed)
    }

    #[inline(always)]
    fn move_to(&self, node: *const Node) {
        self.whereabouts.node.store(node.cast_mut(), Relaxed);
    }

    /// # Safety
    /// The thread's recorder must be on the clockless way, which [`Cursor::follow`] has been told of.
    #[inline(always)]
    pub(super) unsafe fn enter(&self, site: &Site) -> Option<Token> {
        let (parent, number): (*const Node, usize) = (self.at(), site.number());
        // SAFETY: by the caller's contract, the cursor is at a node of a live recorder.
        let node: &Node = unsafe { (*parent).steps.table()[number].load(Relaxed).as_ref()? };
        if self.watch.get().has_moved_at_all() || !node.paces[0].try_take(Detail::Clockless) {
            return None;
        }
        node.frameless_calls.add(1);
        self.entries.update(|entries| entries.wrapping_add(1));
        self.move_to(node);
        Some(Token::of_step(parent, number))
    }

    /// # Safety
    /// As for [`Cursor::enter`].
    #[inline(always)]
    pub(super) unsafe fn exit(&self, token: Token) -> Option<()> {
        // SAFETY: the caller's contract is the same.
        unsafe { self.innermost(token)? };
        // The parent comes from the token. Loading it from the node would make each call wait for
        // the loads of the one before.
        (!self.watch.get().has_moved_at_all()).then(|| self.move_to(token.parent()))
    }

    /// Counts items, as long as no reset may be about to wipe them.
    ///
    /// # Safety
    /// As for [`Cursor::enter`].
    #[inline(always)]
    pub(super) unsafe fn add_items(&self, token: Token, items: u64) -> Option<()> {
        // SAFETY: the caller's contract is the same.
        let node: &Node = unsafe { self.innermost(token)? };
        (!self.watch.get().has_moved_at_all()).then(|| node.add_items(items))
    }

    /// The node of the innermost call, if that has this token and no frame.
    ///
    /// # Safety
    /// As for [`Cursor::enter`].
    #[inline(always)]
    unsafe fn innermost(&self, token: Token) -> Option<&Node> {
        // SAFETY: as in `enter`.
        let node: &Node = unsafe { &*self.at() };
        (token == node.steps.token() && !ptr::eq(node, self.framed.get())).then_some(node)
    }

    /// Whether the recorder has to catch up before it is used.
    #[inline(always)]
    pub(super) fn is_ahead(&self) -> bool {
        self.at() != self.framed.get()
    }

    /// The node that the thread is in, whether or not the recorder knows.
    #[inline(always)]
    pub(super) fn innermost_node<'nodes>(&self, recorder: &Recorder<'nodes>) -> &'nodes Node {
        match self.is_ahead() {
            // SAFETY: a cursor that is ahead is at a node of the thread's recorder.
            true => unsafe { &*self.at() },
            false => recorder.current,
        }
    }

    /// Call after the recorder has moved on a hot way.
    #[inline(always)]
    pub(super) fn move_with(&self, recorder: &Recorder) {
        self.move_to(recorder.current);
        self.framed.set(recorder.current);
    }

    /// Call after the general code has used the recorder.
    #[inline(always)]
    pub(super) fn follow(&self, recorder: &Recorder) {
        self.move_with(recorder);
        self.watch.set(recorder.window.watch);
        self.whereabouts.show(recorder.current_since());
    }

    /// For a thread that has lost its recorder.
    pub(super) fn forget(&self) {
        self.move_to(self.framed.get());
        self.entries.set(0);
    }

    /// Gives frames to the calls that have none, and counts the edges that the recorder has missed.
    #[inline(always)]
    pub(super) fn catch_up(&self, recorder: &mut Recorder) {
        let mut edges: u64 = 2 * self.entries.take();
        if self.is_ahead() {
            // The stack counts both edges of a call that has a frame.
            edges = edges.wrapping_sub(2 * recorder.make_frames(self.innermost_node(recorder)));
            self.move_with(recorder);
        }
        (recorder.window.edges).frameless = recorder.window.edges.frameless.wrapping_add(edges);
    }
}

impl<'nodes> Recorder<'nodes> {
    /// Lets calls of `site` from `parent`, which lead to its child `node`, do without frames.
    #[cold]
    pub(super) fn add_step(&mut self, parent: &Node, site: &Site, node: &Node) {
        let Some(number) = site.take_number() else {
            return;
        };
        self.tree.add_child_table(parent);
        let token: Token = Token::of_step(parent, number);
        if parent.steps.has_table() {
            node.steps.token.set(token.to_bits());
            // An address with a tag in its top bits leaves no room for the number.
            if ptr::eq(token.parent(), parent) {
                parent.steps.table()[number].store(ptr::from_ref(node).cast_mut(), Relaxed);
            }
        }
    }

    /// Whether [`Recorder::add_step`] has yet to be called for these, and may be of use. Of several
    /// sites with one name, only the first has a step.
    pub(super) fn lacks_step(&self, parent: &Node, site: &Site, node: &Node) -> bool {
        node.steps.token() == Token::NONE
            && site.can_have_number()
            && (parent.steps.has_table() || self.recording.memory.tables.has_room())
    }

    /// Moves to `node`, and gives how many frames that took.
    #[inline(never)]
    fn make_frames(&mut self, node: &'nodes Node) -> u64 {
        loop {
            if let Some(frames) = self.push_frames_down_to(node) {
                return frames;
            }
            // A signal handler made frames in the middle of an exit, so their calls ended without them.
            let Some(&mut top) = self.stack.top().filter(|top| top.token.is_of_step()) else {
                return 0;
            };
            top.node.close_call(Ending::Clockless);
            self.unlist_guard(&top);
            self.current = top.resume;
            self.stack.truncate(self.stack.frames().len() - 1);
        }
    }

    /// `None`, with nothing done, unless `node` is the current one or lies below it.
    fn push_frames_down_to(&mut self, node: &'nodes Node) -> Option<u64> {
        if node.position <= self.current.position {
            return ptr::eq(node, self.current).then_some(0);
        }
        let parent: &Node = self.tree.upwards(node).nth(1)?;
        let frames: u64 = self.push_frames_down_to(parent)?;
        if allocations::uncounted(|| self.stack.make_room()) {
            node.reopen_frameless_call();
            let token: Token = self.stack.new_token(node.steps.token());
            self.push(token, node, FrameKind::Call, (Detail::Clockless, 0));
        }
        Some(frames + 1)
    }
}
