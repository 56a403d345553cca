//! One call path's figures on one thread.

use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, Ordering::Relaxed};

use once_cell::race::OnceBox;

use super::budget::{Detail, Field, Pace, Pool};
use super::call_times::CallTimes;
use super::frameless::Steps;
use super::names::Path;
use super::polls::{NodePolls, Suspensions};
use super::stack::FrameKind;
use crate::counters::{Amounts, Gaps, Location, SharedAmounts, Word};

/// Only its thread writes a node. The fields that every call writes come first.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Node {
    pub(super) steps: Steps,
    /// The calls that have had no frame. They are taken to have ended, and are in no other count.
    pub(super) frameless_calls: Word,
    /// The first is for outermost calls, polls and contexts, and the second for recursion.
    pub(super) paces: [Pace; 2],
    calls: Word,
    /// The outermost calls that ended with no time known. The others are in `closed`.
    closed_clockless: Word,
    closed: Word,
    /// The self figures. Their sequence lock also guards `closed`, and the fields below.
    pub(super) amounts: SharedAmounts,
    pub(super) call_times: CallTimes,
    /// Only the node of a future or a span has these.
    pub(super) polls: OnceBox<NodePolls>,
    /// Calls that were open at the last reset. It is signed, since a future that began on one
    /// thread can end on another.
    carried: Word,
    items: Word,
    /// Outermost calls that ended and are not in `call_times`.
    untimed: Word,
    /// For the budget: the guards' calls that were recursive, and the entries that began no call.
    recursions: Word,
    visits: Word,
    pub(super) pool: OnceBox<Pool>,
    /// For each of [`Detail::SAVING`], the position of the highest node that this one is joined to:
    /// one that the thread may reach from here by edges of that detail or less. 0 stands for the
    /// root.
    joined_up_to: [AtomicU32; 2],
    /// `None` for the root, which takes what is done outside every region.
    pub(super) path: Option<&'static Path>,
    pub(super) location: Location,
    /// Its position among the thread's nodes, which is after its parent's.
    pub(super) position: u32,
    parent: u32,
    /// The position of the root or the detached node that it lies under.
    base: u32,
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
    /// Whether its calls were cancelled is not known.
    pub(super) const IS_SPAN: Flags = Flags(16);
    /// Some of a call's work was done in another group than the call is counted in.
    pub(super) const IS_SPLIT: Flags = Flags(32);

    pub(super) fn has(self, other: Flags) -> bool {
        self.0 & other.0 != 0
    }

    fn after_reset(self) -> Flags {
        Flags(self.0 & !(Flags::HAS_ITEMS.0 | Flags::LACKS_CALL_TIMES.0))
    }
}

/// How a call ended.
#[derive(Clone, Copy)]
pub(super) enum Ending {
    /// After this many ticks.
    Timed(u64),
    /// As `Timed`, for a drawn call. In the percentiles it also stands for the clockless calls
    /// since the last drawn one, up to `most_calls`.
    Drawn {
        ticks: u64,
        most_calls: u64,
    },
    Clockless,
    /// Its time is a part of an outer call's.
    Recursive,
}

impl Ending {
    /// Its time, if that belongs in the percentiles.
    #[inline(always)]
    pub(super) fn ticks(self) -> Option<u64> {
        match self {
            Ending::Timed(ticks) | Ending::Drawn { ticks, .. } => Some(ticks),
            Ending::Clockless | Ending::Recursive => None,
        }
    }
}

/// A node's figures at one instant.
#[derive(Debug, Default)]
pub(super) struct NodeFigures {
    pub(super) calls: u64,
    pub(super) closed: u64,
    pub(super) untimed: u64,
    pub(super) carried: i64,
    pub(super) items: Option<u64>,
    pub(super) flags: Flags,
    pub(super) call_range: Option<(u64, u64)>,
    /// As [`NodePolls::words`].
    pub(super) polls: Option<[u64; 4]>,
    pub(super) suspensions: Suspensions,
}

impl NodeFigures {
    /// What a reset leaves: the calls that are still open.
    pub(super) fn after_reset(&self) -> NodeFigures {
        NodeFigures {
            carried: self
                .carried
                .wrapping_add(self.calls.wrapping_sub(self.closed) as i64),
            flags: self.flags.after_reset(),
            suspensions: self.suspensions.after_reset(),
            ..NodeFigures::default()
        }
    }
}

impl Node {
    pub(super) fn new(
        path: Option<&'static Path>,
        location: Location,
        position: u32,
        parent: Option<&Node>,
        slot_count: usize,
    ) -> Node {
        Node {
            amounts: SharedAmounts::new(slot_count),
            calls: Word::default(),
            closed: Word::default(),
            closed_clockless: Word::default(),
            steps: Steps::default(),
            frameless_calls: Word::default(),
            paces: Default::default(),
            recursions: Word::default(),
            visits: Word::default(),
            pool: OnceBox::new(),
            joined_up_to: [position; 2].map(AtomicU32::new),
            call_times: CallTimes::new(),
            polls: OnceBox::new(),
            carried: Word::default(),
            items: Word::default(),
            untimed: Word::default(),
            path,
            location,
            position,
            parent: parent.map_or(NO_PARENT, |parent| parent.position),
            base: parent.map_or(position, |parent| parent.base),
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

    /// Counts a call. `kind` matters only if it is a guard's recursion, which the budget counts
    /// apart.
    #[inline(always)]
    pub(super) fn open_call(&self, kind: FrameKind) {
        self.calls.add(1);
        if kind == FrameKind::Recursion {
            self.recursions.add(1);
        }
    }

    /// For a frameless call that is still open, and is being given a frame.
    pub(super) fn reopen_frameless_call(&self) {
        self.amounts.write(|| {
            self.frameless_calls
                .set(self.frameless_calls.get().saturating_sub(1));
            self.calls.add(1);
        });
    }

    /// How many tables it has, of call times and of children.
    pub(super) fn tables(&self) -> usize {
        usize::from(self.call_times.table().is_some()) + usize::from(self.steps.has_table())
    }

    #[inline(always)]
    pub(super) fn note_visit(&self) {
        self.visits.add(1);
    }

    /// How often it has been entered at each of its paces.
    pub(super) fn entries(&self) -> [u64; 2] {
        let recursions: u64 = self.recursions.get();
        [
            self.calls.get().saturating_sub(recursions)
                + self.visits.get()
                + self.frameless_calls.get(),
            recursions,
        ]
    }

    #[inline(always)]
    pub(super) fn close_call(&self, ending: Ending) {
        match ending {
            Ending::Clockless => self.closed_clockless.add(1),
            Ending::Recursive => self.closed.add(1),
            Ending::Timed(ticks) => self.close_timed(ticks, 1),
            Ending::Drawn { ticks, most_calls } => {
                self.close_timed(ticks, 1 + self.take_unrepresented_calls(most_calls))
            }
        }
    }

    /// The time counts for this many `calls` in the percentiles.
    #[inline(always)]
    fn close_timed(&self, ticks: u64, calls: u64) {
        let table = self.call_times.table();
        self.amounts.write(|| {
            self.closed.add(1);
            if !self.call_times.record(ticks, calls, table) {
                self.note(Flags::LACKS_CALL_TIMES);
                self.untimed.add(calls);
            }
        });
    }

    #[cold]
    fn take_unrepresented_calls(&self, most: u64) -> u64 {
        let Some(represented) = self
            .pool
            .get()
            .map(|pool| pool.field(Field::RepresentedCalls))
        else {
            return 0;
        };
        let calls: u64 = (self.closed_clockless.get() + self.frameless_calls.get())
            .saturating_sub(represented.get())
            .min(most);
        represented.add(calls);
        calls
    }

    /// `ticks` is its length, if that is known.
    #[inline(always)]
    pub(super) fn note_poll(&self, is_counted: bool, ticks: Option<u64>) {
        if let Some(polls) = self.polls.get() {
            polls.note(is_counted, ticks);
        }
    }

    #[inline(always)]
    pub(super) fn note_cancellation(&self) {
        if let Some(polls) = self.polls.get() {
            polls.cancellations.add(1);
        }
    }

    /// For a call that was taken to be open at the last reset, and turns out to have ended before it.
    #[cfg(feature = "tracing")]
    pub(super) fn forget_carried_call(&self) {
        (self.amounts).write(|| self.carried.set(self.carried.get().wrapping_sub(1)));
    }

    /// It may allocate.
    pub(super) fn pool_or_new(&self) -> &Pool {
        self.pool
            .get_or_init(|| Pool::new(self.amounts.slot_count()))
    }

    #[inline(always)]
    pub(super) fn joined_up_to(&self, detail: Detail) -> usize {
        self.joined_up_to[detail.index()].load(Relaxed) as usize
    }

    /// An edge that reads no clock reads no counters either, so a clockless join is also a
    /// clock-only one.
    pub(super) fn join_up_to(&self, position: u32, detail: Detail) {
        for highest in &self.joined_up_to[detail.index()..] {
            highest.store(highest.load(Relaxed).min(position), Relaxed);
        }
    }

    /// Whether [`super::tree::Tree::join`] has been told of such an edge between the two.
    #[inline(always)]
    pub(super) fn is_joined_to(&self, other: &Node, detail: Detail) -> bool {
        let (upper, lower) = if self.position <= other.position {
            (self, other)
        } else {
            (other, self)
        };
        match upper.base == lower.base {
            true => lower.joined_up_to(detail) <= upper.position as usize,
            false => lower.joined_up_to(detail) + upper.joined_up_to(detail) == 0,
        }
    }

    /// Whether its own calls are or have been clockless.
    pub(super) fn is_ever_clockless(&self) -> bool {
        self.joined_up_to(Detail::Clockless) < self.position as usize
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

    pub(super) fn note_gaps(&self, gaps: Gaps) {
        self.gaps.store(self.gaps.load(Relaxed) | gaps.0, Relaxed);
    }

    pub(super) fn charge(&self, amounts: &Amounts) {
        self.note_gaps(amounts.gaps);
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
        // The ended calls are read before `calls`. Some change outside the sequence lock, and this
        // order never shows more ended than begun.
        let frameless: u64 = self.frameless_calls.get();
        let (closed, clockless): (u64, u64) =
            (self.closed.get(), self.closed_clockless.get() + frameless);
        let represented: u64 = self
            .pool
            .get()
            .map_or(0, |pool| pool.field(Field::RepresentedCalls).get());
        NodeFigures {
            calls: self.calls.get().wrapping_add(frameless),
            closed: closed.wrapping_add(clockless),
            untimed: self.untimed.get() + clockless.saturating_sub(represented),
            carried: self.carried.get() as i64,
            items: flags.has(Flags::HAS_ITEMS).then(|| self.items.get()),
            flags,
            call_range: self.call_times.range(),
            polls: self.polls.get().map(|polls| polls.words().map(Word::get)),
            suspensions: self
                .polls
                .get()
                .map(NodePolls::suspensions)
                .unwrap_or_default(),
        }
    }

    pub(super) fn reset(&self) {
        self.restart_from(self.figures().after_reset());
    }

    /// Leaves the node as if it had never been entered.
    pub(super) fn forget_everything(&self) {
        self.restart_from(NodeFigures::default());
        (self.joined_up_to.iter()).for_each(|highest| highest.store(self.position, Relaxed));
    }

    fn restart_from(&self, figures: NodeFigures) {
        let NodeFigures {
            carried,
            flags,
            suspensions,
            ..
        } = figures;
        self.amounts.write(|| {
            self.amounts.clear();
            self.carried.set(carried as u64);
            [
                &self.calls,
                &self.closed,
                &self.closed_clockless,
                &self.frameless_calls,
                &self.recursions,
                &self.visits,
                &self.untimed,
                &self.items,
            ]
            .iter()
            .for_each(|word| word.set(0));
            (self.polls.get().into_iter()).for_each(|polls| polls.restart_from(suspensions));
            self.flags.store(flags.0, Relaxed);
            self.gaps.store(0, Relaxed);
            self.call_times.clear();
            self.paces.iter().for_each(Pace::forget_entries);
            self.pool
                .get()
                .into_iter()
                .for_each(|pool| pool.clear(&self.paces));
        });
    }
}
