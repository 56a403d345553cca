//! Counts a stopped call in the program's own code, with no call into the library.
//!
//! The functions that a budget stops take a nanosecond or two, so even a call and a hash lookup
//! would multiply a program's time. Instead each stopped site gets a small number, and each node
//! with stopped children a table with that index. An entry follows the table from the thread's
//! *cursor* to the child, and an exit puts the old cursor back.
//!
//! The recorder knows nothing of this until it is next lent. It then gives frames to the calls
//! that are still open, which from there on end as any other unmeasured call does.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};

use once_cell::race::OnceBox;

use super::names::Path;
use super::node::Node;
use super::recorder::Recorder;
use super::site::Site;
use super::stack::{FrameKind, Token};
use crate::sys::allocations;

/// The stopped children of a node, by the numbers of their sites.
type ShortcutTable = [AtomicPtr<ShortcutNode>; 256];

/// A node, as the program's own code sees it.
#[derive(Debug)]
pub struct ShortcutNode {
    children: AtomicPtr<ShortcutTable>,
    calls: AtomicU64,
    /// The node's position, and its path.
    node: u32,
    path: Option<&'static Path>,
}

/// What a node has if it is stopped, or has stopped children. Only its thread writes to it, but for
/// `calls_at_reset`.
#[derive(Debug)]
pub(super) struct Shortcuts {
    /// The thread's cursor in a call of this node that has no frame.
    entered: ShortcutNode,
    /// Its cursor when the recorder has this node as its current one. No guard's token leads here,
    /// so no call that has a frame can end without the recorder.
    settled: ShortcutNode,
    table: OnceBox<ShortcutTable>,
    /// An entry cannot afford to look for a reset, so the reset notes the count instead.
    calls_at_reset: AtomicU64,
}

static NO_CHILDREN: ShortcutTable = [const { AtomicPtr::new(ptr::null_mut()) }; 256];
static NOWHERE: ShortcutNode = ShortcutNode::of(0, None);

thread_local! {
    /// Always [`NOWHERE`], or a cursor of a node that the thread's recorder owns.
    static CURSOR: Cell<*const ShortcutNode> = const { Cell::new(&raw const NOWHERE) };
}

/// What a guard keeps of the cursor at which it was made. Null unless it was made by [`enter`].
#[derive(Clone, Copy, Debug)]
pub struct Return(*const ShortcutNode);

impl Return {
    pub(crate) const NONE: Return = Return(ptr::null());
}

/// The thread's cursor, and the one to which the site with this number leads if it is stopped there.
#[inline(always)]
fn look_up<'a>(number: u8) -> Option<(Return, &'a ShortcutNode)> {
    let cursor: *const ShortcutNode = CURSOR.get();
    // SAFETY: cursors and their tables live as long as their nodes, and `leave` is called before the
    // recorder lets go of those. No caller keeps the reference.
    let child: &ShortcutNode = unsafe {
        let children: &ShortcutTable = &*(*cursor).children.load(Relaxed);
        children[usize::from(number)].load(Relaxed).as_ref()?
    };
    Some((Return(cursor), child))
}

#[inline(always)]
fn move_to(cursor: &ShortcutNode) -> Token {
    CURSOR.set(cursor);
    Token::of_cursor(ptr::from_ref(cursor).addr())
}

/// Counts a call, if the site with this number is stopped here. Also gives the call's path.
#[inline(always)]
pub fn enter(number: u8) -> Option<(Token, Return, Option<&'static Path>)> {
    let (way_back, child) = look_up(number)?;
    // It has one writer, and so needs no locked instruction.
    (child.calls).store(child.calls.load(Relaxed).wrapping_add(1), Relaxed);
    Some((move_to(child), way_back, child.path))
}

/// [`enter`] for a later poll of a call, if the site still leads to that call's `path`.
#[inline(always)]
pub(super) fn resume(number: u8, path: Option<&'static Path>) -> Option<(Token, Return)> {
    let (way_back, child) = look_up(number).filter(|(_, child)| child.path == path)?;
    Some((move_to(child), way_back))
}

/// Ends a call or a poll that took a shortcut, unless it has a frame by now or is not the innermost.
/// True if there is anything left to end.
///
/// A token from before a fork matches no cursor of this recorder's.
#[inline(always)]
pub(crate) fn exit_or_defer(token: Token, Return(cursor): Return) -> bool {
    if token.is_the_librarys() {
        return true;
    }
    if token == Token::NONE {
        return false;
    }
    let is_innermost: bool = token == Token::of_cursor(CURSOR.get().addr());
    if is_innermost {
        CURSOR.set(cursor);
    }
    !is_innermost
}

/// Sends every entry to the recorder from now on, and gives the cursor until now.
#[inline(always)]
pub(super) fn leave() -> *const ShortcutNode {
    CURSOR.replace(&raw const NOWHERE)
}

impl ShortcutNode {
    const fn of(node: u32, path: Option<&'static Path>) -> ShortcutNode {
        ShortcutNode {
            children: AtomicPtr::new((&raw const NO_CHILDREN).cast_mut()),
            calls: AtomicU64::new(0),
            node,
            path,
        }
    }
}

impl Shortcuts {
    fn of(node: &Node) -> &Shortcuts {
        node.shortcuts.get_or_init(|| {
            Box::new(Shortcuts {
                entered: ShortcutNode::of(node.position, node.path),
                settled: ShortcutNode::of(node.position, node.path),
                table: OnceBox::new(),
                calls_at_reset: AtomicU64::new(0),
            })
        })
    }

    pub(super) fn has_table(&self) -> bool {
        self.table.get().is_some()
    }

    pub(super) fn calls_since_reset(&self) -> u64 {
        (self.entered.calls.load(Relaxed)).saturating_sub(self.calls_at_reset.load(Relaxed))
    }

    /// For any thread, one at a time.
    pub(super) fn reset(&self) {
        self.calls_at_reset
            .store(self.entered.calls.load(Relaxed), Relaxed);
    }
}

impl<'nodes> Recorder<'nodes> {
    /// Lets entries of `site` from the current node, which lead to the stopped `node`, be counted
    /// without the recorder. Call while paused.
    pub(super) fn add_shortcut(&mut self, site: &'static Site, node: &Node) {
        let (parent, tables) = (self.current, &self.recording.memory.tables);
        // Frames are made from the nodes between two cursors, which recursion would skip.
        let Some(number) = (node.is_child_of(parent) && tables.has_room())
            .then(|| site.take_number())
            .flatten()
        else {
            return;
        };
        let shortcuts: &Shortcuts = Shortcuts::of(parent);
        let table: &ShortcutTable = shortcuts.table.get_or_init(|| {
            self.tree.count_table();
            let table: Box<ShortcutTable> =
                Box::new([const { AtomicPtr::new(ptr::null_mut()) }; 256]);
            // Written out, so that no page of it is first touched inside a region.
            (std::hint::black_box(&table).iter()).for_each(|it| it.store(ptr::null_mut(), Relaxed));
            table
        });
        let child: *const ShortcutNode = &Shortcuts::of(node).entered;
        table[usize::from(number)].store(child.cast_mut(), Relaxed);
        for cursor in [&shortcuts.entered, &shortcuts.settled] {
            cursor
                .children
                .store(ptr::from_ref(table).cast_mut(), Relaxed);
        }
        // Making frames cannot pause the recorder, so their memory is touched now.
        self.stack
            .reserve(self.stack.frames().len() + node.path.map_or(0, |path| path.depth));
    }

    /// All the calls that this thread has counted with no frame, plus a constant.
    pub(super) fn shortcut_calls(&self) -> u64 {
        let shortcuts = (self.tree.nodes().iter()).filter_map(|node| node.shortcuts.get());
        shortcuts.fold(0, |sum, it| {
            sum.wrapping_add(it.entered.calls.load(Relaxed))
        })
    }

    /// Gives every open call a frame, and sends all entries to the recorder. Call before using it.
    #[inline(always)]
    pub(super) fn close_shortcuts(&mut self) {
        let cursor: *const ShortcutNode = leave();
        if cursor != self.settled_cursor() {
            // SAFETY: as in `enter`.
            self.catch_up(unsafe { &*cursor });
        }
    }

    /// Call after using the recorder.
    #[inline(always)]
    pub(super) fn open_shortcuts(&self) {
        CURSOR.set(self.settled_cursor());
    }

    #[inline(always)]
    fn settled_cursor(&self) -> *const ShortcutNode {
        (self.current.shortcuts.get()).map_or(&raw const NOWHERE, |it| &it.settled)
    }

    #[inline(never)]
    fn catch_up(&mut self, cursor: &ShortcutNode) {
        let node = self.tree.nodes().get(cursor.node as usize);
        let Some(&node) = node.filter(|_| !ptr::eq(cursor, &NOWHERE)) else {
            return;
        };
        // If a signal handler made frames in the middle of an entry, their calls have since ended
        // without them.
        while !self.push_frames_down_to(node)
            && let Some(&mut top) = self.stack.top().filter(|top| !top.token.is_the_librarys())
        {
            self.current = top.resume;
            self.stack.truncate(self.stack.frames().len() - 1);
        }
    }

    /// False, with nothing done, unless `node` is the current one or lies below it.
    fn push_frames_down_to(&mut self, node: &'nodes Node) -> bool {
        if node.position <= self.current.position {
            return ptr::eq(node, self.current);
        }
        let parent: Option<&Node> = self.tree.upwards(node).nth(1);
        let Some(shortcuts) = node.shortcuts.get() else {
            return false;
        };
        let is_below: bool = parent.is_some_and(|parent| self.push_frames_down_to(parent));
        if is_below && allocations::uncounted(|| self.stack.make_room()) {
            let token = Token::of_cursor(ptr::from_ref(&shortcuts.entered).addr());
            self.push(token, node, FrameKind::UnmeasuredVisit);
        }
        is_below
    }
}
