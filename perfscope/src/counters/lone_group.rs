//! Laps for the usual hardware set-up: one small group, read from its registers.
//!
//! Each is unrolled for the group's size `N`, and either ends the interval or changes nothing.

use super::ledger::{Ledger, Word};
use super::meter::{Meter, Stale};
use super::registers::Register;
use crate::plan::slot::hot;
use crate::sys::page::{Glimpse, PageView, RegisterReading};
use crate::sys::{clock, register};

const LARGEST_GROUP: usize = 6;

/// Each counter's page, and its last reading.
type Before<const N: usize> = [(PageView, RegisterReading); N];

/// The clock and the registers at an exit that could not be charged at once. It waits in the meter,
/// so that the hot path needs no room on the stack for it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    tick: u64,
    glimpses: [Glimpse; LARGEST_GROUP],
}

impl Meter {
    /// If the laps in this file may be used, with what `N`.
    pub(crate) fn lone_group_size(&self) -> Option<usize> {
        let (plan, size) = (self.plan, self.registers.list.len());
        // On a hybrid, each kind of core has its own copy.
        let has_one = |kind: Option<usize>| {
            let mut groups = plan.groups.iter().filter(|group| group.counts_on(kind));
            groups
                .next()
                .is_some_and(|group| group.members.len() == size)
                && groups.next().is_none()
        };
        let is_lone: bool = match plan.core_kinds.len() {
            0 => has_one(None),
            kinds => (0..kinds).map(Some).all(has_one),
        };
        (is_lone && size <= LARGEST_GROUP && self.can_lap() && self.clock.is_cpu_counter())
            .then_some(size)
    }

    /// Charges the interval before an entry to `ledger`, and gives the billed time.
    #[inline(always)]
    pub(crate) fn enter_lap<const N: usize>(&mut self, ledger: &Ledger) -> Option<u64> {
        let list: &mut [Register; N] = self.registers.list.as_mut_slice().try_into().ok()?;
        let before: Before<N> = list
            .each_ref()
            .map(|register| (register.page, register.last));
        let mut values = [0; N];
        let tick: u64 = clock::cpu_ticks();
        register::order_reads_after_clock();
        for (value, (page, last)) in values.iter_mut().zip(&before) {
            *value = page.glimpse_again(last)?;
        }
        register::order_work_after_reads();
        let slots: &[Word] = slots_if_undisturbed(list, before, ledger)?;
        if self.signal.has_faulted() {
            return None;
        }
        self.registers.last_tick = tick;
        let ticks: u64 = tick.wrapping_sub(std::mem::replace(&mut self.last_tick, tick));
        ledger.write(|| charge(list, slots, values, ticks, hot::ENTRIES));
        Some(tick.wrapping_sub(self.unbilled.steady_ticks.get()))
    }

    /// Reads the registers at once, and charges the interval to the ledger that `check` then gives.
    /// `close` runs within the same write, and is given the billed time.
    ///
    /// After `None`, the caller must go on to [`Meter::late_exit_lap`].
    #[inline(always)]
    pub(crate) fn exit_lap<'a, const N: usize, C, T>(
        &mut self,
        check: impl FnOnce() -> Option<(&'a Ledger, C)>,
        close: impl FnOnce(C, u64) -> T,
    ) -> Option<T> {
        let list: &mut [Register; N] = self.registers.list.as_mut_slice().try_into().ok()?;
        let before: Before<N> = list
            .each_ref()
            .map(|register| (register.page, register.last));
        let mut glimpses = [Glimpse::default(); N];
        let tick: u64 = clock::cpu_ticks();
        register::order_reads_after_clock();
        for (glimpse, (page, _)) in glimpses.iter_mut().zip(&before) {
            *glimpse = page.glimpse()?;
        }
        register::order_work_after_reads();
        if let Some((ledger, checked)) = check()
            && let Some(slots) = slots_if_undisturbed(list, before, ledger)
            && !self.signal.has_faulted()
        {
            self.registers.last_tick = tick;
            let ticks: u64 = tick.wrapping_sub(std::mem::replace(&mut self.last_tick, tick));
            let now: u64 = tick.wrapping_sub(self.unbilled.steady_ticks.get());
            return Some(ledger.write(|| {
                charge(
                    list,
                    slots,
                    glimpses.map(|glimpse| glimpse.value),
                    ticks,
                    hot::EXITS,
                );
                close(checked, now)
            }));
        }
        let glimpses =
            std::array::from_fn(|index| glimpses.get(index).copied().unwrap_or_default());
        self.late_sample = Some(Sample { tick, glimpses });
        None
    }

    /// [`Meter::lap`] at the instant that [`Meter::exit_lap`] read the registers. `None` if it did
    /// not, or if there is no `ledger`.
    pub(crate) fn late_exit_lap(&mut self, ledger: Option<&Ledger>) -> Option<Result<(), Stale>> {
        let (Sample { tick, glimpses }, ledger) = self.late_sample.take().zip(ledger)?;
        ledger.add_to(self.registers.list.last()?.slot + 1 + hot::EXITS, 1);
        Some(self.lap_at(Some(ledger), tick, &glimpses))
    }
}

/// The members' slots and then the hot ones, unless the kernel has touched a counter. It touches
/// every one at a context switch, so the software group's lock need not be looked at too.
#[inline(always)]
fn slots_if_undisturbed<'a, const N: usize>(
    list: &[Register; N],
    before: Before<N>,
    ledger: &'a Ledger,
) -> Option<&'a [Word]> {
    let is_undisturbed: bool = before
        .into_iter()
        .all(|(page, last)| page.lock() == last.lock);
    ledger.slots_at(
        list.first().filter(|_| is_undisturbed)?.slot as u32,
        N + hot::COUNT,
    )
}

/// While a page's lock stands still its offset does too, and so cancels.
#[inline(always)]
fn charge<const N: usize>(
    list: &mut [Register; N],
    slots: &[Word],
    values: [u64; N],
    ticks: u64,
    edge: usize,
) {
    for ((register, slot), value) in list.iter_mut().zip(slots).zip(values) {
        slot.add(register.last.advance_to(value));
    }
    for (slot, amount) in [(N + hot::TICKS, ticks), (N + edge, 1)] {
        slots
            .get(slot)
            .into_iter()
            .for_each(|slot| slot.add(amount));
    }
}
