//! One call path's figures on one thread.

use std::sync::atomic::{AtomicU8, AtomicU16, Ordering::Relaxed};

use once_cell::race::OnceBox;

use super::call_times::{BucketCounts, CallTimes};
use super::names::Path;
use super::polls::NodePolls;
use super::shortcuts::Shortcuts;
use crate::counters::{Amounts, Gaps, Location, SharedAmounts, Unmeasured, Word};

/// Only its thread writes a node. The fields that every call writes come first.
#[derive(Debug)]
#[repr(C)]
pub(super) struct Node {
    /// The self figures. Their sequence lock also guards the fields below.
    pub(super) amounts: SharedAmounts,
    calls: Word,
    closed: Word,
    /// The calls and polls that got a frame and no edge.
    unmeasured_frames: Word,
    /// Its calls that take a shortcut are counted there, and not above.
    pub(super) shortcuts: OnceBox<Shortcuts>,
    pub(super) call_times: CallTimes,
    /// Only the node of a future or a span has these.
    pub(super) polls: OnceBox<NodePolls>,
    /// Calls that were open at the last reset. It is signed, since a future that began on one
    /// thread can end on another.
    carried: Word,
    items: Word,
    /// Outermost calls that ended and are not in `call_times`.
    untimed: Word,
    /// Calls and polls that were measured under a budget. No reset clears it.
    pub(super) measured: Word,
    /// `None` for the root, which takes what is done outside every region.
    pub(super) path: Option<&'static Path>,
    pub(super) location: Location,
    /// Its position among the thread's nodes, which is after its parent's.
    pub(super) position: u32,
    parent: u32,
    flags: AtomicU8,
    gaps: AtomicU16,
}

const NO_PARENT: u32 = u32::MAX;

/// Facts about a node's calls, as a set of bits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Flags(u8);

impl Flags {
    const HAS_ITEMS: Flags = Flags(1);
    pub(super) const IS_ASYNC: Flags = Flags(2);
    /// A guard was dropped out of turn, or made on a coroutine's stack. Either is a sign that the
    /// thread does other work while the guard is open.
    pub(super) const MAY_BE_INTERLEAVED: Flags = Flags(4);
    /// There was no memory for the times of some calls.
    pub(super) const LACKS_CALL_TIMES: Flags = Flags(8);
    /// To keep within the budget, its calls are only counted.
    pub(super) const IS_STOPPED: Flags = Flags(16);

    pub(super) fn has(self, other: Flags) -> bool {
        self.0 & other.0 != 0
    }

    fn after_reset(self) -> Flags {
        Flags(self.0 & !(Flags::HAS_ITEMS.0 | Flags::LACKS_CALL_TIMES.0))
    }
}

/// A node's figures at one instant.
#[derive(Debug, Default)]
pub(super) struct NodeFigures {
    pub(super) calls: u64,
    pub(super) closed: u64,
    pub(super) unmeasured: Unmeasured,
    pub(super) untimed: u64,
    pub(super) carried: i64,
    pub(super) items: Option<u64>,
    pub(super) flags: Flags,
    pub(super) call_range: Option<(u64, u64)>,
    /// As [`NodePolls::words`].
    pub(super) polls: Option<[u64; 4]>,
}

impl NodeFigures {
    /// What a reset leaves: the calls that are still open, and later ones that took a shortcut.
    pub(super) fn after_reset(&self) -> NodeFigures {
        NodeFigures {
            carried: self
                .carried
                .wrapping_add(self.calls.wrapping_sub(self.closed) as i64),
            flags: self.flags.after_reset(),
            // The reset has dealt with these itself.
            calls: self.unmeasured.shortcuts,
            closed: self.unmeasured.shortcuts,
            ..NodeFigures::default()
        }
    }
}

impl Node {
    pub(super) fn new(
        path: Option<&'static Path>,
        location: Location,
        position: u32,
        parent: Option<u32>,
        slot_count: usize,
    ) -> Node {
        Node {
            amounts: SharedAmounts::new(slot_count),
            calls: Word::default(),
            closed: Word::default(),
            unmeasured_frames: Word::default(),
            shortcuts: OnceBox::new(),
            measured: Word::default(),
            call_times: CallTimes::new(),
            polls: OnceBox::new(),
            carried: Word::default(),
            items: Word::default(),
            untimed: Word::default(),
            path,
            location,
            position,
            parent: parent.unwrap_or(NO_PARENT),
            flags: AtomicU8::new(0),
            gaps: AtomicU16::new(0),
        }
    }

    /// The position of the node whose wall time includes this one's. A root has none, and nor has
    /// a *detached* node: one that stands for a path which is open on some other thread.
    #[inline(always)]
    pub(super) fn parent(&self) -> Option<usize> {
        (self.parent != NO_PARENT).then_some(self.parent as usize)
    }

    #[inline(always)]
    pub(super) fn is_child_of(&self, parent: &Node) -> bool {
        self.parent == parent.position
    }

    #[inline(always)]
    pub(super) fn open_call(&self) {
        self.calls.add(1);
    }

    #[inline(always)]
    pub(super) fn is_stopped(&self) -> bool {
        Flags(self.flags.load(Relaxed)).has(Flags::IS_STOPPED)
    }

    #[inline(always)]
    pub(super) fn note_unmeasured(&self) {
        self.unmeasured_frames.add(1);
    }

    /// Ends a call. If it has a time, call this inside [`SharedAmounts::write`].
    ///
    /// `ticks` is its time, if that belongs in the percentiles. `table` is this node's, which the
    /// hot path has looked up already.
    #[inline(always)]
    pub(super) fn close_call(&self, ticks: Option<u64>, table: Option<&BucketCounts>) {
        self.closed.add(1);
        if let Some(ticks) = ticks
            && !self.call_times.record(ticks, table)
        {
            self.note(Flags::LACKS_CALL_TIMES);
            self.note_untimed();
        }
    }

    #[inline(always)]
    pub(super) fn note_untimed(&self) {
        self.untimed.add(1);
    }

    #[inline(always)]
    pub(super) fn note_poll(&self, ticks: u64) {
        if let Some(polls) = self.polls.get() {
            polls.note(ticks);
        }
    }

    /// How many tables it has, of call times and of shortcuts.
    pub(super) fn tables(&self) -> usize {
        let has_shortcuts: bool = self.shortcuts.get().is_some_and(Shortcuts::has_table);
        usize::from(self.call_times.table().is_some()) + usize::from(has_shortcuts)
    }

    pub(super) fn add_items(&self, items: u64) {
        self.amounts.write(|| {
            self.items.set(self.items.get().saturating_add(items));
            self.note(Flags::HAS_ITEMS);
        });
    }

    #[inline(always)]
    pub(super) fn note(&self, flags: Flags) {
        self.flags
            .store(self.flags.load(Relaxed) | flags.0, Relaxed);
    }

    pub(super) fn charge(&self, amounts: &Amounts) {
        self.gaps
            .store(self.gaps.load(Relaxed) | amounts.gaps.0, Relaxed);
        self.amounts.charge(amounts);
    }

    /// Reads the node whole, from any thread.
    pub(super) fn read(&self, amounts: &mut Amounts) -> NodeFigures {
        let outcome: Result<NodeFigures, NodeFigures> = self.amounts.read(|| {
            self.amounts.copy_to(amounts);
            amounts.gaps = Gaps(self.gaps.load(Relaxed));
            self.figures()
        });
        outcome.unwrap_or_else(|torn| {
            amounts.gaps.add(Gaps::TORN);
            torn
        })
    }

    fn figures(&self) -> NodeFigures {
        let flags = Flags(self.flags.load(Relaxed));
        let (frames, shortcuts): (u64, u64) = (
            self.unmeasured_frames.get(),
            self.shortcuts.get().map_or(0, Shortcuts::calls_since_reset),
        );
        NodeFigures {
            calls: self.calls.get().wrapping_add(shortcuts),
            closed: self.closed.get().wrapping_add(shortcuts),
            unmeasured: Unmeasured { frames, shortcuts },
            untimed: self.untimed.get(),
            carried: self.carried.get() as i64,
            items: flags.has(Flags::HAS_ITEMS).then(|| self.items.get()),
            flags,
            call_range: self.call_times.range(),
            polls: self.polls.get().map(|polls| polls.words().map(Word::get)),
        }
    }

    pub(super) fn reset(&self) {
        self.restart_from(self.figures().after_reset());
    }

    /// Leaves the node as if it had never been entered.
    pub(super) fn forget_everything(&self) {
        self.restart_from(NodeFigures::default());
        self.reset_shortcuts();
    }

    /// The part of a reset that is carried out by the thread that calls for it.
    pub(super) fn reset_shortcuts(&self) {
        self.shortcuts.get().into_iter().for_each(Shortcuts::reset);
    }

    fn restart_from(&self, NodeFigures { carried, flags, .. }: NodeFigures) {
        self.amounts.write(|| {
            self.amounts.clear();
            self.carried.set(carried as u64);
            [
                &self.calls,
                &self.closed,
                &self.unmeasured_frames,
                &self.untimed,
                &self.items,
            ]
            .iter()
            .for_each(|word| word.set(0));
            (self.polls.get().into_iter().flat_map(NodePolls::words)).for_each(|word| word.set(0));
            self.flags.store(flags.0, Relaxed);
            self.gaps.store(0, Relaxed);
            self.call_times.clear();
        });
    }
}
