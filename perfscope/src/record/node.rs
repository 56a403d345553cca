//! One call path's figures on one thread, and the list through which other threads read them.

use std::sync::OnceLock;

use super::call_times::CallTimes;
use super::names::Path;
use crate::counters::{Amounts, Ledger, Location, Word};

/// Only its thread writes a node. The alignment keeps other threads' data off its cache lines.
#[derive(Debug)]
#[repr(C, align(64))]
pub(super) struct Node {
    /// The self figures. Its sequence lock also guards the words below.
    pub(super) ledger: Ledger,
    calls: Word,
    closed: Word,
    pub(super) call_times: CallTimes,
    /// Calls that were open at the last reset. It is signed, since a future that began on one
    /// thread can end on another.
    carried: Word,
    items: Word,
    flags: Word,
    /// `None` for the root, which takes what is done outside every region.
    pub(super) path: Option<&'static Path>,
    pub(super) location: Location,
    /// Its position in the thread's list, which is after its parent's.
    pub(super) position: usize,
    /// The position of the node whose wall time includes this one's. A root has none, and nor has
    /// an *anchor*: a node that stands for a path which is open on some other thread.
    pub(super) parent: Option<usize>,
    next: NodeList,
}

const HAS_ITEMS: u64 = 1;
const IS_ASYNC: u64 = 2;

/// A node's figures at one instant.
#[derive(Debug, Default)]
pub(super) struct Figures {
    pub(super) calls: u64,
    pub(super) closed: u64,
    pub(super) carried: i64,
    pub(super) items: Option<u64>,
    pub(super) is_async: bool,
    pub(super) call_range: Option<(u64, u64)>,
}

impl Figures {
    /// What a reset leaves: only the calls that are still open.
    pub(super) fn after_reset(&self) -> Figures {
        Figures {
            carried: self
                .carried
                .wrapping_add(self.calls.wrapping_sub(self.closed) as i64),
            is_async: self.is_async,
            ..Figures::default()
        }
    }
}

impl Node {
    pub(super) fn new(
        path: Option<&'static Path>,
        location: Location,
        position: usize,
        parent: Option<usize>,
        slot_count: usize,
    ) -> Node {
        Node {
            ledger: Ledger::new(slot_count),
            calls: Word::default(),
            closed: Word::default(),
            call_times: CallTimes::new(parent.is_some()),
            carried: Word::default(),
            items: Word::default(),
            flags: Word::default(),
            path,
            location,
            position,
            parent,
            next: NodeList::default(),
        }
    }

    #[inline(always)]
    pub(super) fn open_call(&self) {
        self.calls.add(1);
    }

    /// `ticks` is the call's time, if it belongs in the percentiles.
    #[inline(always)]
    pub(super) fn close_call(&self, ticks: Option<u64>) {
        self.ledger.write(|| self.close_call_in_write(ticks));
    }

    /// [`Node::close_call`], for a caller that is inside [`Ledger::write`] already.
    #[inline(always)]
    pub(super) fn close_call_in_write(&self, ticks: Option<u64>) {
        self.closed.add(1);
        if let Some(ticks) = ticks {
            self.call_times.record(ticks);
        }
    }

    pub(super) fn add_items(&self, items: u64) {
        self.ledger.write(|| {
            self.items.set(self.items.get().saturating_add(items));
            self.flags.set(self.flags.get() | HAS_ITEMS);
        });
    }

    pub(super) fn note_async(&self) {
        self.flags.set(self.flags.get() | IS_ASYNC);
    }

    /// Reads the node whole, from any thread.
    pub(super) fn read(&self, amounts: &mut Amounts) -> Figures {
        self.ledger.read(|| {
            self.ledger.copy_to(amounts);
            self.figures()
        })
    }

    fn figures(&self) -> Figures {
        let flags: u64 = self.flags.get();
        Figures {
            calls: self.calls.get(),
            closed: self.closed.get(),
            carried: self.carried.get() as i64,
            items: (flags & HAS_ITEMS != 0).then(|| self.items.get()),
            is_async: flags & IS_ASYNC != 0,
            call_range: self.call_times.range(),
        }
    }

    pub(super) fn reset(&self) {
        let carried: i64 = self.figures().after_reset().carried;
        self.ledger.write(|| {
            self.ledger.clear();
            self.carried.set(carried as u64);
            [&self.calls, &self.closed, &self.items]
                .iter()
                .for_each(|word| word.set(0));
            self.flags.set(self.flags.get() & !HAS_ITEMS);
            self.call_times.clear();
        });
    }

    /// Where the node after this one goes.
    pub(super) fn next(&self) -> &NodeList {
        &self.next
    }
}

/// A list that its one writer can extend while others walk it, with neither ever waiting.
#[derive(Debug, Default)]
pub(super) struct NodeList(OnceLock<Box<Node>>);

impl NodeList {
    /// Fills this link, which must be the last.
    pub(super) fn append(&self, node: Node) -> &Node {
        self.0.get_or_init(|| Box::new(node))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Node> {
        std::iter::successors(self.0.get(), |node| node.next.0.get()).map(|node| &**node)
    }
}

impl Drop for NodeList {
    /// The derived drop would recurse once for each node.
    fn drop(&mut self) {
        let mut next: Option<Box<Node>> = self.0.take();
        while let Some(mut node) = next {
            next = node.next.0.take();
        }
    }
}
