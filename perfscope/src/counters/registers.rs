//! Follows hardware counters through their registers, for as long as the kernel leaves them be.

use super::ledger::Ledger;
use crate::sys::page::PageView;

#[derive(Debug)]
pub(super) struct Register {
    page: PageView,
    /// The page's lock when the group's times were last read.
    lock: u32,
    pub(super) slot: usize,
    /// Where its value lies among the thread's readings.
    pub(super) word: usize,
    pub(super) first_count: u64,
    pub(super) last_count: u64,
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
        let Some(reading) = page.read_register() else {
            return false;
        };
        self.list.push(Register {
            page,
            lock: reading.lock,
            slot,
            word,
            first_count: reading.count,
            last_count: reading.count,
        });
        true
    }

    /// Charges what each counter has counted since the last lap.
    ///
    /// Counts are charged even if the thread was switched out meanwhile, so that an interval
    /// always ends at the same instruction, and the library's share of it is always the same.
    #[inline(always)]
    pub(super) fn lap(&mut self, ledger: &Ledger, now: u64) -> Lapped {
        ledger.write(|| {
            let mut moved: u32 = u32::from(!self.are_complete);
            for (index, register) in self.list.iter_mut().enumerate() {
                let Some(reading) = register.page.read_register() else {
                    return Lapped {
                        counts: index,
                        is_whole: false,
                    };
                };
                ledger.add_to(
                    register.slot,
                    reading.count.wrapping_sub(register.last_count),
                );
                register.last_count = reading.count;
                moved |= reading.lock ^ register.lock;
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
