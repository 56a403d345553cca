//! What intervals came to: as plain numbers, and as sums that one thread writes with no lock, and
//! that any thread can read whole.

#[cfg(not(all(test, loom)))]
use std::{
    sync::atomic::{AtomicU64, Ordering, fence},
    thread::yield_now,
};

#[cfg(all(test, loom))]
use loom::{
    sync::atomic::{AtomicU64, Ordering, fence},
    thread::yield_now,
};

use crate::plan::{Plan, UsageField, slot};
use crate::sys::totals::peak::PeakWatch;

/// A number with a single writer, which therefore needs no locked instruction.
#[derive(Debug, Default)]
pub(crate) struct Word(AtomicU64);

impl Word {
    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    #[inline(always)]
    pub fn set(&self, value: u64) {
        self.0.store(value, Ordering::Relaxed);
    }

    #[inline(always)]
    pub fn add(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }

    /// Writes to new words, so that no later write to them faults inside a region. The allocator
    /// may give zeroed memory without having touched it.
    pub(crate) fn touch(zeros: &[Word]) {
        (std::hint::black_box(zeros).iter()).for_each(|word| word.set(0));
    }
}

/// Counts that some amounts cannot vouch for, as a set of bits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Gaps(pub u16);

impl Gaps {
    pub(crate) const NONE: Gaps = Gaps(0);
    /// The amounts were read in the middle of a write.
    pub(crate) const TORN: Gaps = Gaps(1);
    /// The simulator did not show what was counted.
    pub const NOT_SIMULATED: Gaps = Gaps(2);

    /// A reset could not tell how much of this count came before it.
    pub(super) fn of_usage(field: UsageField) -> Gaps {
        Gaps(4 << field as u8)
    }

    pub fn add(&mut self, other: Gaps) {
        self.0 |= other.0;
    }

    pub fn has(self, other: Gaps) -> bool {
        self.0 & other.0 != 0
    }

    pub(crate) fn has_usage(self) -> bool {
        self.0 & !(Gaps::TORN.0 | Gaps::NOT_SIMULATED.0) != 0
    }
}

/// What some intervals came to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Amounts {
    /// Ticks of the intervals in which the thread was never switched out. They are wall time and
    /// also CPU time, and are not in the clocks' slots.
    pub running_ticks: u64,
    /// The wall time of the other intervals.
    pub switched_ticks: u64,
    pub slots: Vec<u64>,
    pub gaps: Gaps,
    pub edges: EdgeCounts,
}

/// A figure for each kind of edge that only a budget brings about. Their instructions are
/// subtracted as those of the usual edges are.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct EdgeCounts {
    /// The clockless ones with no frame, and those with one.
    pub(crate) frameless: u64,
    pub(crate) clockless: u64,
    pub(crate) clock_only: u64,
    /// Those at which the general code begins or ends a window or a drawn interval.
    pub(crate) general: u64,
}

impl EdgeCounts {
    pub(crate) fn combine(self, other: EdgeCounts, operation: impl Fn(u64, u64) -> u64) -> Self {
        EdgeCounts {
            frameless: operation(self.frameless, other.frameless),
            clockless: operation(self.clockless, other.clockless),
            clock_only: operation(self.clock_only, other.clock_only),
            general: operation(self.general, other.general),
        }
    }

    pub(crate) fn with_frames(self) -> u64 {
        self.clockless
            .saturating_add(self.clock_only)
            .saturating_add(self.general)
    }

    /// What these edges come to, at a `cost` for two of each kind.
    pub(crate) fn times(self, cost: EdgeCounts) -> u64 {
        let products: EdgeCounts = self.combine(cost, u64::saturating_mul);
        products.with_frames().saturating_add(products.frameless) / 2
    }
}

impl Amounts {
    pub fn zero(slot_count: usize) -> Amounts {
        Amounts {
            slots: vec![0; slot_count],
            ..Amounts::default()
        }
    }

    pub fn slot(&self, slot: usize) -> u64 {
        self.slots.get(slot).copied().unwrap_or(0)
    }

    pub(crate) fn add_to(&mut self, slot: usize, amount: u64) {
        if let Some(sum) = self.slots.get_mut(slot) {
            *sum = sum.wrapping_add(amount);
        }
    }

    /// A peak is not a sum of intervals, so it has to come from a watch. The slot holds its bytes
    /// plus one, so that 0 means that there is none.
    pub(crate) fn set_peak(&mut self, plan: &Plan, watch: Option<PeakWatch>) {
        if let Some((slot, watch)) = plan.peak_slots.zip(watch) {
            self.slots[slot] = watch.end() + 1;
        }
    }

    pub fn add(&mut self, other: &Amounts) {
        self.combine(other, u64::wrapping_add);
    }

    /// Takes an eighth off every figure, for a sum in which the past counts less and less.
    pub(crate) fn fade(&mut self) {
        let times = [&mut self.running_ticks, &mut self.switched_ticks];
        (self.slots.iter_mut().chain(times)).for_each(|sum| *sum -= sum.div_ceil(8));
    }

    /// Zeroes it in place.
    pub fn clear(&mut self) {
        let mut slots: Vec<u64> = std::mem::take(&mut self.slots);
        slots.fill(0);
        *self = Amounts {
            slots,
            ..Amounts::default()
        };
    }

    /// The running ticks, with those that the hot path keeps in each group's own slot.
    pub(crate) fn all_running_ticks(&self, plan: &Plan) -> u64 {
        let hot = plan
            .groups
            .iter()
            .map(|group| self.slot(group.hot_slot + slot::hot::TICKS));
        hot.fold(self.running_ticks, u64::wrapping_add)
    }

    /// Leaves what has been added since `earlier`.
    pub(crate) fn subtract(&mut self, earlier: &Amounts) {
        self.combine(earlier, u64::wrapping_sub);
    }

    fn combine(&mut self, other: &Amounts, operation: impl Fn(u64, u64) -> u64) {
        self.running_ticks = operation(self.running_ticks, other.running_ticks);
        self.switched_ticks = operation(self.switched_ticks, other.switched_ticks);
        self.edges = self.edges.combine(other.edges, &operation);
        for (ours, &theirs) in self.slots.iter_mut().zip(&other.slots) {
            *ours = operation(*ours, theirs);
        }
    }
}

/// [`Amounts`] behind a sequence lock. The lock may guard further [`Word`]s of the same owner.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct SharedAmounts {
    /// Odd during a write.
    sequence: Word,
    pub(super) running_ticks: Word,
    switched_ticks: Word,
    slots: Box<[Word]>,
}

/// A writer can be stopped for good in mid-write: by a signal whose handler exits, for one.
const READ_PATIENCE: std::time::Duration = std::time::Duration::from_secs(2);

impl SharedAmounts {
    pub fn new(slot_count: usize) -> SharedAmounts {
        let slots: Box<[Word]> = (0..slot_count).map(|_| Word::default()).collect();
        Word::touch(&slots);
        SharedAmounts {
            sequence: Word::default(),
            running_ticks: Word::default(),
            switched_ticks: Word::default(),
            slots,
        }
    }

    /// Makes the changes in `write` appear to readers all at once. Only the owner may call this.
    ///
    /// A change to one word needs no such protection.
    #[inline(always)]
    pub fn write<T>(&self, write: impl FnOnce() -> T) -> T {
        let sequence: u64 = self.sequence.get();
        self.sequence.set(sequence.wrapping_add(1));
        fence(Ordering::Release);
        let result: T = write();
        self.sequence
            .0
            .store(sequence.wrapping_add(2), Ordering::Release);
        result
    }

    /// Runs `read` until no write has overlapped it. The writer never waits.
    ///
    /// If the writer is stuck, the error holds what was last read, which may be torn.
    pub fn read<T>(&self, mut read: impl FnMut() -> T) -> Result<T, T> {
        let mut first_failure: Option<std::time::Instant> = None;
        loop {
            let before: u64 = self.sequence.0.load(Ordering::Acquire);
            let result: T = read();
            fence(Ordering::Acquire);
            if before.is_multiple_of(2) && self.sequence.get() == before {
                return Ok(result);
            }
            if first_failure
                .get_or_insert_with(std::time::Instant::now)
                .elapsed()
                > READ_PATIENCE
            {
                return Err(result);
            }
            // If the sequence has not moved, the writer is off the CPU in mid-write, and may need
            // this one.
            if cfg!(loom) || self.sequence.get() == before {
                yield_now();
            }
        }
    }

    /// Call inside [`SharedAmounts::read`], unless this is the owner.
    pub(crate) fn copy_to(&self, amounts: &mut Amounts) {
        amounts.running_ticks = self.running_ticks.get();
        amounts.switched_ticks = self.switched_ticks.get();
        for (amount, word) in amounts.slots.iter_mut().zip(&self.slots) {
            *amount = word.get();
        }
    }

    #[inline(always)]
    pub(crate) fn add_to(&self, slot: usize, amount: u64) {
        if let Some(word) = self.slots.get(slot) {
            word.add(amount);
        }
    }

    #[inline(always)]
    pub(crate) fn raise(&self, slot: usize, least: u64) {
        if let Some(word) = self.slots.get(slot) {
            word.set(word.get().max(least));
        }
    }

    #[inline(always)]
    pub(super) fn slots_at(&self, first: u32, count: usize) -> Option<&[Word]> {
        self.slots.get(first as usize..first as usize + count)
    }

    pub(crate) fn slot_count(&self) -> usize {
        self.slots.len()
    }

    pub fn slot(&self, slot: usize) -> u64 {
        self.slots.get(slot).map_or(0, Word::get)
    }

    pub(crate) fn charge(&self, amounts: &Amounts) {
        self.write(|| {
            self.running_ticks.add(amounts.running_ticks);
            self.switched_ticks.add(amounts.switched_ticks);
            for (word, &amount) in self.slots.iter().zip(&amounts.slots) {
                word.add(amount);
            }
        });
    }

    /// Call inside [`SharedAmounts::write`].
    pub fn clear(&self) {
        self.running_ticks.set(0);
        self.switched_ticks.set(0);
        self.slots.iter().for_each(|word| word.set(0));
    }
}
