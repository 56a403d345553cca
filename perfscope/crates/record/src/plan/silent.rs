//! Finds the hardware events that open, run, and never count.
//!
//! A hypervisor's filter leaves an event like that, and so does an Arm core that lacks it. The
//! kernel reports 0 at full coverage, exactly as for an event that did not happen.

use perfscope_events::event::{Encoding, kind};
use perfscope_events::reason::Reason;
use perfscope_profile::profile::Row;

use super::fit::Fitter;
use super::planned::Plan;
use super::refusal;
use crate::sys::perf::Attributes;
use crate::sys::workload::CAN_EVICT;

impl Fitter<'_> {
    /// Tries a core's event on mixed work. Gives whether a count of 0 can then be believed, and
    /// fails if the work must have raised the event and did not.
    pub(super) fn try_counting(
        &self,
        encoding: &Encoding,
        attributes: &Attributes,
    ) -> Result<bool, Reason> {
        let must_count: bool = is_raised_by_mixed_work(encoding);
        if !must_count && !self.machine.may_have_silent_events() {
            return Ok(true);
        }
        // The work is in user space, whichever levels the event is to count.
        let trial = Attributes {
            exclude_user: false,
            exclude_kernel: true,
            exclude_hv: true,
            exclude_host: false,
            pinned: false,
            exclusive: false,
            ..attributes.clone()
        };
        match self.probe.counts_mixed_work(trial) {
            Some(false) if must_count => Err(refusal::silent_event()),
            Some(has_counted) => Ok(has_counted),
            None => Ok(!self.machine.may_have_silent_events()),
        }
    }
}

/// Only generic events whose meaning is much the same on every processor are certain.
fn is_raised_by_mixed_work(encoding: &Encoding) -> bool {
    /// `perf_hw_id`, and `perf_hw_cache_id` with the operation and the result in the next two bytes.
    const CYCLES: u32 = 0;
    const INSTRUCTIONS: u32 = 1;
    const CACHE_REFERENCES: u32 = 2;
    const CACHE_MISSES: u32 = 3;
    const BRANCHES: u32 = 4;
    const BRANCH_MISSES: u32 = 5;
    const REF_CYCLES: u32 = 9;
    const L1_DATA_LOADS: u32 = 0;
    const L1_DATA_LOAD_MISSES: u32 = 0x1_0000;
    const LAST_LEVEL_LOADS: u32 = 2;
    const LAST_LEVEL_LOAD_MISSES: u32 = 0x1_0002;
    // On a hybrid, the upper half of `config` is the PMU.
    match (encoding.kind, encoding.config as u32) {
        (kind::HARDWARE, CYCLES | INSTRUCTIONS | BRANCHES | BRANCH_MISSES | REF_CYCLES)
        | (kind::HW_CACHE, L1_DATA_LOADS) => true,
        (kind::HARDWARE, CACHE_REFERENCES | CACHE_MISSES)
        | (kind::HW_CACHE, L1_DATA_LOAD_MISSES | LAST_LEVEL_LOADS | LAST_LEVEL_LOAD_MISSES) => {
            CAN_EVICT
        }
        _ => false,
    }
}

impl Plan {
    /// Names the events that have counted neither in their trial nor in any of `rows`, with the
    /// metrics that are made from them.
    pub fn warning_of_doubtful_zeros(&self, rows: &[Row]) -> Option<String> {
        let is_always_zero = |index: usize| {
            let mut counts = rows.iter().filter_map(|row| row.count(index));
            counts.clone().any(|count| count.total.value().is_some())
                && counts.all(|count| count.total.raw == 0)
        };
        let mut names: Vec<&str> = (self.events.iter().enumerate())
            .filter(|&(index, event)| event.may_be_silent && is_always_zero(index))
            .map(|(_, event)| event.info.key.as_str())
            .collect();
        let reads_one = |metric: usize| {
            (self.metrics.keys(metric).iter()).any(|key| names.contains(&key.as_str()))
        };
        let metrics: Vec<&str> = (self.metrics.shown().iter().enumerate())
            .filter(|&(index, metric)| metric.unavailable.is_none() && reads_one(index))
            .map(|(_, metric)| &*metric.name)
            .collect();
        names.extend(metrics);
        (!names.is_empty()).then(|| {
            format!(
                "{} may be wrong: {}",
                names.join(", "),
                refusal::doubtful_zero()
            )
        })
    }
}
