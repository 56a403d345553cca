//! The hot path with registers, for a thread that may have to ask for faults that no page shows.
//!
//! After the system call the registers are read once more, by the same instructions as the first
//! time. So an edge begins and ends alike with the call and without, and the library's share of
//! each count stays constant.

use perfscope_os::process::SavedErrno;

use super::Meter;
use crate::counters::amounts::SharedAmounts;

impl Meter {
    /// [`Meter::enter_by_registers`], for any thread.
    #[inline(always)]
    pub(crate) fn enter_and_find_faults<const N: usize>(
        &mut self,
        amounts: &SharedAmounts,
    ) -> Option<u64> {
        let entry = self.read_and_find_faults(
            amounts,
            #[inline(always)]
            |meter, amounts| Some(((), meter.enter_by_registers::<N>(amounts)?)),
        );
        entry.map(|((), now)| now)
    }

    /// [`Meter::exit_by_registers`], for any thread.
    #[inline(always)]
    pub(crate) fn exit_and_find_faults<const N: usize, T>(
        &mut self,
        amounts: &SharedAmounts,
        check: impl Fn() -> Option<T>,
    ) -> Option<(T, u64)> {
        self.read_and_find_faults(
            amounts,
            #[inline(always)]
            |meter, amounts| meter.exit_by_registers::<N, T>(amounts, &check),
        )
    }

    /// If only the second `read` fails, the general code is left a brief interval of the same region.
    #[inline(always)]
    fn read_and_find_faults<T>(
        &mut self,
        amounts: &SharedAmounts,
        read: impl Fn(&mut Meter, Option<&SharedAmounts>) -> Option<(T, u64)>,
    ) -> Option<(T, u64)> {
        let (mut charged, mut ended) = (Some(amounts), None);
        loop {
            let began: u64 = self.thread_time.last_tick();
            let (checked, now): (T, u64) = read(self, charged)?;
            let now: u64 = *ended.get_or_insert(now);
            self.thread_time.set_program_time(now);
            let ticks: u64 = self.thread_time.last_tick().wrapping_sub(began);
            if !(self.sources.usage.may_have_changed(ticks) & charged.take().is_some()) {
                return Some((checked, now));
            }
            self.ask_for_faults(amounts);
        }
    }

    #[cold]
    #[inline(never)]
    fn ask_for_faults(&mut self, amounts: &SharedAmounts) {
        let _errno = SavedErrno::save();
        self.sources.charge_unseen_faults_in_place(amounts);
        let ticks: u64 = self.lag_at(self.thread_time.clock.now());
        // Time for which the thread was switched out is no cost of measuring.
        if !self.sources.software.may_have_changed() {
            self.hot_readings = (self.hot_readings.0 + 1, self.hot_readings.1 + ticks);
        }
    }

    /// How often a hot path has asked the kernel, and the ticks that this took.
    pub(crate) fn hot_readings(&self) -> (u64, u64) {
        self.hot_readings
    }

    /// Whether the hot path with registers must be one of this file's.
    pub(crate) fn has_unseen_faults(&self) -> bool {
        self.sources.counters.has_unseen_faults
    }
}
