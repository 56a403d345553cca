//! How far a thread's sources have been charged, for other threads to see.
//!
//! With that and a reading of its own, a snapshot can tell what the thread's current interval has
//! come to, though the thread itself may never end it.

use super::amounts::{Amounts, Word};
use super::placement::Location;
use super::thread::RemoteReading;
use crate::plan::Plan;
use crate::sys::clock::Clock;
use crate::sys::totals::{FIELDS, Totals};
use crate::sys::usage::Usage;

/// Only its thread writes it. It has no lock: see [`crate::record::unfinished`].
#[derive(Debug)]
pub(crate) struct Checkpoint {
    /// Of all the groups, each at its offset.
    pub(super) words: Box<[Word]>,
    usage: [Word; 4],
    pub(super) cpu_ns: Word,
    pub(super) run_queue_ns: Word,
    /// One more than the CPU that the thread was on, or 0 if nothing depends on that.
    cpu: Word,
    /// In continuous ticks: when the kernel's clocks were read, the planned groups, and anything at all.
    pub(super) clocks_read_at: Word,
    pub(super) groups_read_at: Word,
    pub(super) read_at: Word,
    /// Parallel to the plan's totals.
    pub(super) totals: [Word; FIELDS],
}

/// Where the counts of an unfinished interval begin.
pub(crate) struct Baseline {
    pub(super) reading: RemoteReading,
    pub(super) cpu: Option<u32>,
    /// In continuous ticks: when the interval began, and when the clocks and the groups were last
    /// read. What they counted between those readings and `start` belongs to earlier intervals.
    pub(super) start: u64,
    pub(super) clocks_read_at: u64,
    pub(super) groups_read_at: u64,
}

impl Checkpoint {
    pub(super) fn new(word_count: usize) -> Checkpoint {
        let words: Box<[Word]> = (0..word_count).map(|_| Word::default()).collect();
        Word::touch(&words);
        Checkpoint {
            words,
            usage: Default::default(),
            cpu_ns: Word::default(),
            run_queue_ns: Word::default(),
            totals: std::array::from_fn(|_| Word::default()),
            cpu: Word::default(),
            clocks_read_at: Word::default(),
            groups_read_at: Word::default(),
            read_at: Word::default(),
        }
    }

    pub(super) fn set_usage(&self, usage: Usage) {
        let [minor, major, voluntary, involuntary] = &self.usage;
        minor.set(usage.minor_faults);
        major.set(usage.major_faults);
        voluntary.set(usage.voluntary_switches);
        involuntary.set(usage.involuntary_switches);
    }

    pub(super) fn set_cpu(&self, cpu: Option<u32>) {
        self.cpu.set(cpu.map_or(0, |cpu| u64::from(cpu) + 1));
    }

    pub(crate) fn totals(&self) -> Totals {
        self.totals.each_ref().map(Word::get)
    }

    /// For an interval that began at `start`. If the thread has yet to notice a reset, `at_reset` is
    /// the reading which that took.
    pub(crate) fn baseline(&self, start: u64, at_reset: Option<RemoteReading>) -> Baseline {
        let cpu: Option<u32> = self.cpu.get().checked_sub(1).map(|cpu| cpu as u32);
        if let Some(reading) = at_reset.filter(|it| it.began > self.read_at.get()) {
            return Baseline {
                cpu,
                start: start.max(reading.ended),
                clocks_read_at: reading.ended,
                groups_read_at: reading.ended,
                reading,
            };
        }
        let [minor_faults, major_faults, voluntary, involuntary] =
            self.usage.each_ref().map(Word::get);
        Baseline {
            reading: RemoteReading {
                began: start,
                ended: start,
                words: self.words.iter().map(Word::get).collect(),
                usage: Some(Usage {
                    minor_faults,
                    major_faults,
                    voluntary_switches: voluntary,
                    involuntary_switches: involuntary,
                }),
                cpu_ns: Some(self.cpu_ns.get()),
                run_queue_ns: Some(self.run_queue_ns.get()),
                may_be_waiting: false,
            },
            cpu,
            start,
            clocks_read_at: self.clocks_read_at.get(),
            groups_read_at: self.groups_read_at.get(),
        }
    }
}

impl Baseline {
    /// Takes from the groups' `amounts` the share of the intervals before `start`.
    ///
    /// Those were charged from the registers, which no other thread can read, so the share is
    /// estimated from time. The coverage is lowered by the same ratio, which marks the counts as
    /// estimates. Counts therefore take the ratio twice: scaling gives one back.
    pub(super) fn leave_out_earlier_counts(
        &self,
        amounts: &mut Amounts,
        plan: &Plan,
        clock: Clock,
    ) {
        let earlier_ns: u64 = clock.to_ns(self.start.saturating_sub(self.groups_read_at));
        for group in &plan.groups {
            let enabled: u64 = amounts.slot(group.enabled_slot);
            let own: u64 = enabled.saturating_sub(earlier_ns);
            let kept: f64 = (own as f64 / enabled.max(1) as f64).powi(2);
            let members = group.members.iter().map(|member| member.slot);
            for slot in members.chain([group.running_slot]) {
                amounts.slots[slot] = (amounts.slot(slot) as f64 * kept) as u64;
            }
            amounts.slots[group.enabled_slot] = own;
        }
    }

    pub(super) fn is_at(&self, location: Location) -> bool {
        location == Location::Anywhere || self.cpu.map(Location::Cpu) == Some(location)
    }
}
