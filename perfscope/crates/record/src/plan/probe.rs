//! The questions that only a kernel, or the running program, can answer.

use std::io;

use super::planned::{PlannedCounter, UsageField};
use crate::sys::callgrind::StatusLayout;
use crate::sys::perf::{Attributes, Descriptor};

/// Each question is about the calling thread.
pub(crate) trait Probe {
    /// Whether a seccomp filter kills for perf_event_open(2). If so, nothing else may be opened.
    fn is_call_fatal(&self) -> io::Result<bool>;
    /// Whether the kernel accepts these as one group.
    fn opens(&self, members: &[Attributes]) -> io::Result<()>;
    /// Whether it also puts them on the counters. `None` if the thread is not on one of `cpus`.
    fn runs(&self, members: &[Attributes], cpus: Option<&[u32]>) -> Option<bool>;
    /// Opens a hardware event that takes no counter.
    fn hold_hardware(&self) -> Option<Descriptor>;
    /// False if the hardware counters open, but do not count a loop of known length.
    fn counts_a_known_loop(&self) -> bool;
    /// Whether the event counts anything in [`crate::sys::workload::mixed_work`]. `None` if it was
    /// not on a counter throughout.
    fn counts_mixed_work(&self, event: Attributes) -> Option<bool>;
    /// Reads a group in both ways. `None` if it was not running.
    fn try_reading(&self, members: &[PlannedCounter]) -> Option<ReadTrial>;
    /// Whether the thread's resource usage keeps this figure.
    fn has_usage(&self, field: UsageField) -> bool;
    /// Whether the program's allocations are counted.
    fn has_allocator(&self) -> bool;
    /// Whether a future may be given another waker than its executor's.
    fn may_wrap_wakers(&self) -> bool;
    /// What the simulator counts, if it counts a loop of known length.
    fn check_simulator(&self) -> Option<&'static StatusLayout>;
}

/// What it took to read all of one group.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ReadTrial {
    pub(crate) by_call_ns: u64,
    /// A `read()` that touches no hardware.
    pub(crate) bare_call_ns: u64,
    /// `None` if the registers may not be read.
    pub(crate) by_register_ns: Option<u64>,
    /// A register gave a count that did not lie between two from `read()`.
    pub(crate) disagrees: bool,
}
