//! Follows hardware counters through their registers, for as long as the kernel leaves them be.

use crate::counters::amounts::{Amounts, SharedAmounts};
use crate::sys::page::{BareRead, PageView, RegisterReading};

#[derive(Debug)]
#[repr(C)]
pub(super) struct Register {
    pub(super) page: PageView,
    pub(super) last: RegisterReading,
    pub(super) slot: usize,
    /// The page's lock when the group's times were last read. Between edges it is also `last`'s,
    /// since an edge that finds it moved goes on to a reading.
    lock: u32,
    /// Where its value lies among the thread's readings.
    pub(super) word: usize,
    first_count: u64,
}

/// The registers of every counter that can count where the thread now is.
///
/// While no page's lock moves, every counter is still running, so its enabled and running times
/// both advance with the clock. The clock's ticks go to one slot that stands for them all.
#[derive(Debug, Default)]
pub(in crate::counters) struct Registers {
    pub(super) list: Vec<Register>,
    /// False if some counter can be had only by `read()`.
    pub(super) are_complete: bool,
    pub(super) ticks_slot: usize,
    /// When the registers were taken up.
    pub(super) first_tick: u64,
    /// How far their times have been charged.
    pub(super) last_tick: u64,
}

/// How far [`Registers::charge`] got.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::counters) struct Progress {
    /// This many registers, from the first, had their counts charged.
    pub(super) counts: usize,
    /// All of them did, and so did their times.
    pub(in crate::counters) is_whole: bool,
}

impl Registers {
    /// Whether every counter of the thread can be had with no system call, as it can if it has none.
    #[inline(always)]
    pub(in crate::counters) fn are_complete(&self) -> bool {
        self.are_complete
    }

    pub(in crate::counters) fn count(&self) -> usize {
        self.list.len()
    }

    /// Starts to follow a counter from this instant. False if its register cannot be read.
    pub(super) fn follow(&mut self, page: PageView, slot: usize, word: usize) -> bool {
        let Some(last) = page.read_register() else {
            return false;
        };
        self.list.push(Register {
            page,
            slot,
            lock: last.lock,
            word,
            first_count: last.count(),
            last,
        });
        true
    }

    /// Charges what each counter has counted since the last edge: up to the `earlier` reads if
    /// there are some and they still hold, and otherwise up to now.
    ///
    /// Counts are charged even if the thread was switched out meanwhile, so that an interval
    /// always ends at the same instruction, and the library's share of it is always the same.
    #[inline(always)]
    pub(in crate::counters) fn charge(
        &mut self,
        amounts: &SharedAmounts,
        now: u64,
        earlier: &[BareRead],
    ) -> Progress {
        amounts.write(|| {
            let mut moved: u32 = u32::from(!self.are_complete);
            for (index, register) in self.list.iter_mut().enumerate() {
                let confirmed = (earlier.get(index)).and_then(|raw| register.page.confirm(*raw));
                let Some(reading) = confirmed.or_else(|| register.page.read_register()) else {
                    return Progress {
                        counts: index,
                        is_whole: false,
                    };
                };
                let count: u64 = reading.count().wrapping_sub(register.last.count());
                amounts.add_to(register.slot, count);
                moved |= reading.lock ^ register.lock;
                register.last = reading;
            }
            if moved == 0 && !self.list.is_empty() {
                amounts.add_to(self.ticks_slot, now.wrapping_sub(self.last_tick));
                self.last_tick = now;
            }
            Progress {
                counts: self.list.len(),
                is_whole: moved == 0,
            }
        })
    }

    /// The ticks that have been charged since the registers were taken up.
    pub(super) fn ticks(&self) -> u64 {
        self.last_tick.wrapping_sub(self.first_tick)
    }

    /// Those of [`Registers::ticks`] that come after `start`. There are some when the thread has
    /// faulted and the registers were left alone.
    pub(in crate::counters) fn ticks_since(&self, start: u64) -> u64 {
        self.last_tick.saturating_sub(start.max(self.first_tick))
    }

    /// Adds everything that has been charged since the registers were taken up.
    pub(in crate::counters) fn add_totals_to(&self, totals: &mut Amounts) {
        totals.add_to(self.ticks_slot, self.ticks());
        for register in &self.list {
            let count: u64 = register.last.count().wrapping_sub(register.first_count);
            totals.add_to(register.slot, count);
        }
    }
}
