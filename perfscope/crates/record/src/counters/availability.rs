//! Which of the planned events a thread really counts, and why it has stopped if it has.

use std::fmt;
use std::sync::atomic::{AtomicU8, Ordering};

use super::placement::Location;

/// What a thread managed to open. It outlives the descriptors.
#[derive(Debug, Default)]
pub struct Availability {
    pub(super) has_software: bool,
    pub(super) has_groups: bool,
    pub(super) has_schedstat: bool,
    /// The CPUs that have counters of their own, in per-CPU mode.
    pub(super) own_counters_on: Option<Vec<u32>>,
    /// The first [`ReadFailure`], or 0.
    failure: AtomicU8,
}

/// Why counters that were open can no longer be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReadFailure {
    Closed = 1,
    Disabled,
    ReadRefused,
    UsageRefused,
    SimulatorLost,
}

impl Availability {
    pub(super) fn has_groups_at(&self, location: Location) -> bool {
        match (&self.own_counters_on, location) {
            (None, _) | (_, Location::Anywhere) => self.has_groups,
            (Some(cpus), Location::Cpu(cpu)) => cpus.contains(&cpu),
            (Some(_), Location::Unknown) => false,
        }
    }

    pub(crate) fn has_software(&self) -> bool {
        self.has_software
    }

    pub(crate) fn has_groups(&self) -> bool {
        self.has_groups
    }

    /// Nothing tells when a failure began, so after one, none of the thread's counts can be trusted.
    pub fn failure(&self) -> Option<ReadFailure> {
        use ReadFailure::{Closed, Disabled, ReadRefused, SimulatorLost, UsageRefused};
        let code: u8 = self.failure.load(Ordering::Relaxed);
        let mut all = [Closed, Disabled, ReadRefused, UsageRefused, SimulatorLost].into_iter();
        all.find(|failure| *failure as u8 == code)
    }

    /// Keeps the first failure, which later ones only follow from.
    pub(super) fn note(&self, outcome: Result<(), ReadFailure>) {
        if let Err(failure) = outcome {
            let order = Ordering::Relaxed;
            _ = self
                .failure
                .compare_exchange(0, failure as u8, order, order);
        }
    }
}

impl fmt::Display for ReadFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            ReadFailure::Closed => {
                "the program closed perfscope's descriptors; \
                 close inherited descriptors before the first region"
            }
            ReadFailure::Disabled => {
                "the program disabled its perf events, with prctl(PR_TASK_PERF_EVENTS_DISABLE)"
            }
            ReadFailure::ReadRefused => {
                "read() on the counters began to fail, as in a sandbox that was entered \
                 after the first region; allow the call there"
            }
            ReadFailure::UsageRefused => {
                "getrusage() or the thread's CPU clock began to fail, as in a sandbox that was \
                 entered after the first region; allow the calls there"
            }
            ReadFailure::SimulatorLost => {
                "Valgrind's log could no longer be read, as when the program is out of descriptors, \
                 changes its root or its user, or has Callgrind clear its counts"
            }
        })
    }
}
