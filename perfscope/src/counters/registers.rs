//! Follows hardware counters through their registers, for as long as the kernel leaves them be.

use super::ledger::Ledger;
use crate::sys::page::{Glimpse, PageView, RegisterReading};

#[derive(Debug)]
#[repr(C)]
pub(super) struct Register {
    pub(super) page: PageView,
    pub(super) last: RegisterReading,
    pub(super) slot: usize,
    /// The page's lock when the group's times were last read. Between edges it is also `last`'s,
    /// since a lap that finds it moved is followed by a refresh.
    lock: u32,
    /// Where its value lies among the thread's readings.
    pub(super) word: usize,
    pub(super) first_count: u64,
}

impl Register {
    pub(super) fn last_count(&self) -> u64 {
        self.last.count()
    }
}

/// The registers of every counter that can count where the thread now is.
///
/// While no page's lock moves, every counter is still running, so its enabled and running times
/// both advance with the clock. The clock's ticks go to one slot that stands for them all.
#[derive(Debug, Default)]
pub(super) struct Registers {
    pub(super) list: Vec<Register>,
    /// False if some counter can be had only by `read()`.
    pub(super) are_complete: bool,
    pub(super) ticks_slot: usize,
    pub(super) first_tick: u64,
    pub(super) last_tick: u64,
}

/// How far [`Registers::lap`] got.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Lapped {
    /// This many registers, from the first, had their counts charged.
    pub(super) counts: usize,
    /// All of them did, and so did their times.
    pub(super) is_whole: bool,
}

impl Registers {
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

    /// Charges what each counter has counted since the last lap: up to `glimpses` if there are
    /// some and they still hold, and otherwise up to now.
    ///
    /// Counts are charged even if the thread was switched out meanwhile, so that an interval
    /// always ends at the same instruction, and the library's share of it is always the same.
    #[inline(always)]
    pub(super) fn lap(&mut self, ledger: &Ledger, now: u64, glimpses: &[Glimpse]) -> Lapped {
        ledger.write(|| {
            let mut moved: u32 = u32::from(!self.are_complete);
            for (index, register) in self.list.iter_mut().enumerate() {
                let glimpsed = glimpses
                    .get(index)
                    .and_then(|glimpse| register.page.confirm(*glimpse));
                let Some(reading) = glimpsed.or_else(|| register.page.read_register()) else {
                    return Lapped {
                        counts: index,
                        is_whole: false,
                    };
                };
                ledger.add_to(
                    register.slot,
                    reading.count().wrapping_sub(register.last_count()),
                );
                moved |= reading.lock ^ register.lock;
                register.last = reading;
            }
            if moved == 0 {
                ledger.add_to(self.ticks_slot, now.wrapping_sub(self.last_tick));
                self.last_tick = now;
            }
            Lapped {
                counts: self.list.len(),
                is_whole: moved == 0,
            }
        })
    }

    /// The ticks that laps have charged since the registers were taken up.
    pub(super) fn ticks(&self) -> u64 {
        self.last_tick.wrapping_sub(self.first_tick)
    }
}
