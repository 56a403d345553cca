//! A thread's time: where the current interval began, and how much was the library's own work.
//!
//! The hot path uses the CPU counter's ticks as they are. A reading uses *continuous* ticks, which
//! are the same until hibernation resets the counter, and carry on after it.

use super::amounts::SharedAmounts;
use crate::sys::clock::Clock;

/// The most time that a reading may leave in doubt: whether the kernel's clocks have counted it.
const SLOW_READING_NS: u64 = 20_000;

/// An interval that is longer than this, or negative, may hold hibernation.
const SUSPICIOUS_NS: u64 = 10_000_000;

#[derive(Debug)]
#[repr(C)]
pub(super) struct ThreadTime {
    /// When the current interval began.
    last_tick: u64,
    /// Takes the intervals of the library's own work, with all their wall time as running ticks.
    pub(super) uncharged: SharedAmounts,
    pub(super) clock: Clock,
    /// What turns a tick into a continuous one.
    offset: u64,
    /// The latest continuous tick that this thread has seen.
    latest: u64,
    suspicious_ticks: u64,
    /// From this continuous tick until the current interval began, the thread ran without a break.
    /// So that much of the kernel's CPU time has been charged, or dropped, already.
    running_since: u64,
    /// When the last reading ended. Until an edge follows that needs none, the thread may have been
    /// switched out in it.
    resumed_at: Option<u64>,
    slow_readings_in_a_row: u8,
}

impl ThreadTime {
    pub(super) fn new(clock: Clock, slot_count: usize) -> ThreadTime {
        let offset: u64 = clock.offset();
        let last_tick: u64 = clock.now();
        ThreadTime {
            last_tick,
            uncharged: SharedAmounts::new(slot_count),
            clock,
            offset,
            latest: last_tick.wrapping_add(offset),
            suspicious_ticks: clock.to_ticks(SUSPICIOUS_NS),
            running_since: 0,
            resumed_at: None,
            slow_readings_in_a_row: 0,
        }
    }

    #[inline(always)]
    pub(super) fn last_tick(&self) -> u64 {
        self.last_tick
    }

    /// Ends the current interval, and returns its length.
    #[inline(always)]
    pub(super) fn advance_to(&mut self, tick: u64) -> u64 {
        tick.wrapping_sub(std::mem::replace(&mut self.last_tick, tick))
    }

    /// `tick`, on a clock that stops while the library works.
    #[inline(always)]
    pub(super) fn program_time_at(&self, tick: u64) -> u64 {
        tick.wrapping_sub(self.uncharged.running_ticks.get())
    }

    /// When the current interval began, in continuous ticks, which all threads share.
    #[inline(always)]
    pub(super) fn start(&self) -> u64 {
        self.last_tick.wrapping_add(self.offset)
    }

    /// How long the thread had been running when the current interval began.
    pub(super) fn earlier_ticks(&self) -> u64 {
        self.start().saturating_sub(self.running_since)
    }

    pub(super) fn running_since(&self) -> u64 {
        self.running_since
    }

    /// Whether the kernel's clocks have been read before.
    pub(super) fn has_been_read(&self) -> bool {
        self.resumed_at.is_some()
    }

    /// Whether the thread is known to have run for all of [`ThreadTime::earlier_ticks`].
    pub(super) fn has_run_since_reading(&self) -> bool {
        self.resumed_at.is_some_and(|tick| self.start() > tick)
    }

    /// The last edge, or the end of the last reading if that is later.
    pub(super) fn last_activity(&self) -> u64 {
        self.start().max(self.resumed_at.unwrap_or(0))
    }

    /// The continuous tick for one that has just been read. Take [`ThreadTime::start`] first.
    pub(super) fn continuous(&mut self, mut tick: u64) -> u64 {
        if tick.wrapping_add(self.offset).wrapping_sub(self.latest) > self.suspicious_ticks {
            let offset: u64 = self.clock.offset();
            if std::mem::replace(&mut self.offset, offset) != offset {
                // The tick may be from either side of the hibernation.
                tick = self.clock.now();
            }
        }
        self.latest = tick.wrapping_add(self.offset);
        self.latest
    }

    /// The continuous tick now, unless so long has passed that only a reading can tell.
    #[cfg(feature = "tracing")]
    #[inline(always)]
    pub(super) fn peek(&self) -> Option<u64> {
        let tick: u64 = self.clock.now();
        (tick.wrapping_sub(self.last_tick) <= self.suspicious_ticks)
            .then(|| tick.wrapping_add(self.offset))
    }

    pub(super) fn now(&mut self) -> u64 {
        self.continuous(self.clock.now())
    }

    /// Begins the next interval at the continuous tick `resume`, such that the program's time is
    /// then `program_time`. Whatever else has passed was the library's own work.
    pub(super) fn resume_at(&mut self, resume: u64, program_time: u64) {
        self.last_tick = resume.wrapping_sub(self.offset);
        self.set_program_time(program_time);
    }

    /// Sets the program's time at the start of the current interval.
    #[inline(always)]
    pub(super) fn set_program_time(&mut self, program_time: u64) {
        (self.uncharged.running_ticks).set(self.last_tick.wrapping_sub(program_time));
    }

    /// Notes the end of a reading, and since when the thread has run if the reading took the
    /// kernel's clocks.
    pub(super) fn note_reading(&mut self, ended: u64, running_since: Option<u64>) {
        self.resumed_at = Some(ended);
        self.running_since = running_since.unwrap_or(self.running_since);
    }

    /// Notes for how many ticks of a reading it is unknown whether the kernel's clocks count them.
    ///
    /// A hypervisor may pause the thread for milliseconds in that stretch. If it did so after the
    /// kernel read its clocks, their next reading will include the pause, and whatever region is
    /// then current would be charged for it. An immediate second reading, which is charged to
    /// nobody, takes the pause instead.
    pub(super) fn note_doubt(&mut self, ticks: u64) {
        self.slow_readings_in_a_row = match self.clock.to_ns(ticks) {
            ..=SLOW_READING_NS => 0,
            _ => self.slow_readings_in_a_row.saturating_add(1),
        };
    }

    /// One slow reading may only have found the caches cold, and a second may have met a pause.
    /// Three mean that all are slow, as in some sandboxes, and that another would not help.
    pub(super) fn needs_another_reading(&self) -> bool {
        (1..=2).contains(&self.slow_readings_in_a_row)
    }
}
