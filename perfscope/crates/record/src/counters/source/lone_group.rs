//! The hot path for the usual hardware set-up: one small group, read from its registers.
//!
//! Each edge is unrolled for the group's size `N`, and either ends the interval or changes nothing.

use super::registers::{Register, Registers};
use super::software::SoftwareSource;
use crate::counters::amounts::{SharedAmounts, Word};
use crate::counters::thread_time::ThreadTime;
use crate::plan::Plan;
use crate::plan::slot::hot;
use crate::sys::page::{BareRead, PageView, RegisterReading};
use crate::sys::{clock, register};

const LARGEST_GROUP: usize = 6;

/// Each counter's page, and its last reading.
type Before<const N: usize> = [(PageView, RegisterReading); N];

/// The clock and the registers at an exit that the hot path could not finish. The general code ends
/// the interval at this instant, so that a region's count is the same either way.
#[derive(Clone, Copy, Debug)]
pub(in crate::counters) struct LateExit {
    pub(in crate::counters) tick: u64,
    pub(in crate::counters) reads: [BareRead; LARGEST_GROUP],
}

impl Registers {
    /// If these registers are one group that is small enough for this file, how many they are.
    pub(in crate::counters) fn lone_group_size(&self, plan: &Plan) -> Option<usize> {
        let size: usize = self.list.len();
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
        (is_lone && size <= LARGEST_GROUP && self.are_complete).then_some(size)
    }

    /// Charges the interval before an entry to `amounts`.
    #[inline(always)]
    pub(in crate::counters) fn enter<const N: usize>(
        &mut self,
        thread_time: &mut ThreadTime,
        software: &SoftwareSource,
        amounts: &SharedAmounts,
    ) -> Option<u64> {
        let list: &mut [Register; N] = self.list.as_mut_slice().try_into().ok()?;
        let before: Before<N> = list
            .each_ref()
            .map(|register| (register.page, register.last));
        let mut values = [0; N];
        // The clock's own barrier keeps the register reads after the program's work too.
        let tick: u64 = clock::cpu_ticks();
        for (value, (page, last)) in values.iter_mut().zip(&before) {
            *value = page.read_bare_again(last)?;
        }
        register::order_work_after_reads();
        let slots: &[Word] = slots_if_undisturbed(list, before, amounts)?;
        if software.may_have_faulted() {
            return None;
        }
        self.last_tick = tick;
        let ticks: u64 = thread_time.advance_to(tick);
        amounts.write(
            #[inline(always)]
            || charge(list, slots, values, ticks, hot::ENTRIES),
        );
        Some(thread_time.program_time_at(tick))
    }

    /// Reads the registers at once, and charges the interval to `amounts` if `check` then gives
    /// anything. It returns that with the program's time.
    ///
    /// If it cannot finish, it leaves what it read in `late`. That is a field of the meter, so that
    /// the hot path needs no room on the stack for it.
    #[inline(always)]
    pub(in crate::counters) fn exit<const N: usize, T>(
        &mut self,
        thread_time: &mut ThreadTime,
        software: &SoftwareSource,
        late: &mut Option<LateExit>,
        amounts: &SharedAmounts,
        check: impl FnOnce() -> Option<T>,
    ) -> Option<(T, u64)> {
        let list: &mut [Register; N] = self.list.as_mut_slice().try_into().ok()?;
        let before: Before<N> = list
            .each_ref()
            .map(|register| (register.page, register.last));
        let mut reads = [BareRead::default(); N];
        let tick: u64 = clock::cpu_ticks();
        for (read, (page, _)) in reads.iter_mut().zip(&before) {
            *read = page.read_bare()?;
        }
        register::order_work_after_reads();
        if let Some(checked) = check()
            && let Some(slots) = slots_if_undisturbed(list, before, amounts)
            && !software.may_have_faulted()
        {
            self.last_tick = tick;
            let ticks: u64 = thread_time.advance_to(tick);
            let now: u64 = thread_time.program_time_at(tick);
            amounts.write(
                #[inline(always)]
                || charge(list, slots, reads.map(|read| read.value), ticks, hot::EXITS),
            );
            return Some((checked, now));
        }
        let reads = std::array::from_fn(|index| reads.get(index).copied().unwrap_or_default());
        *late = Some(LateExit { tick, reads });
        None
    }

    /// The first of the slots in [`hot`].
    pub(in crate::counters) fn hot_slot(&self) -> Option<usize> {
        Some(self.list.last()?.slot + 1)
    }
}

/// The members' slots and then the hot ones, unless the kernel has touched a counter. It touches
/// every one at a context switch, so the software group's lock need not be looked at too.
#[inline(always)]
fn slots_if_undisturbed<'a, const N: usize>(
    list: &[Register; N],
    before: Before<N>,
    amounts: &'a SharedAmounts,
) -> Option<&'a [Word]> {
    let is_undisturbed: bool = before
        .into_iter()
        .all(|(page, last)| page.lock() == last.lock);
    amounts.slots_at(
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
