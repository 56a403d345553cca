//! What a program has cost by the kernel's own accounts, which need no counters.

#![cfg_attr(
    not(all(target_os = "linux", target_pointer_width = "64")),
    allow(dead_code)
)]

use std::time::Duration;

use perfscope_record::sys::usage::{self, Usage};

#[derive(Default)]
pub(crate) struct Spent {
    pub(super) program: u32,
    /// From its `exec` to its end.
    pub(super) elapsed: Duration,
    /// Faults and switches, and the CPU time in nanoseconds.
    pub(super) usage: (Usage, u64),
}

/// A usage and its CPU time, as numbers that can be added up and sent.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals(pub(super) [u64; 5]);

impl Totals {
    /// Of the calling process, or of all the children that it has waited for.
    pub(super) fn now(of_children: bool) -> Totals {
        let (it, cpu_ns) = usage::with_cpu_time(of_children).unwrap_or_default();
        Totals([
            it.minor_faults,
            it.major_faults,
            it.voluntary_switches,
            it.involuntary_switches,
            cpu_ns,
        ])
    }

    pub(super) fn plus(self, other: Totals) -> Totals {
        Totals(std::array::from_fn(|at| {
            self.0[at].saturating_add(other.0[at])
        }))
    }

    pub(super) fn minus(self, other: Totals) -> Totals {
        Totals(std::array::from_fn(|at| {
            self.0[at].saturating_sub(other.0[at])
        }))
    }

    pub(super) fn usage(self) -> (Usage, u64) {
        let [
            minor_faults,
            major_faults,
            voluntary_switches,
            involuntary_switches,
            cpu_ns,
        ] = self.0;
        let usage = Usage {
            minor_faults,
            major_faults,
            voluntary_switches,
            involuntary_switches,
        };
        (usage, cpu_ns)
    }
}
