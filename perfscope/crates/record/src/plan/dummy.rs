//! The event that stands in where only a descriptor, a page or a running time is needed.

use perfscope_events::event::kind;

use crate::sys::perf::Attributes;

/// An event that counts nothing, and that anybody who may use perf_event at all may open.
pub fn dummy() -> Attributes {
    const PERF_COUNT_SW_DUMMY: u64 = 9;
    Attributes {
        kind: kind::SOFTWARE,
        config: [PERF_COUNT_SW_DUMMY, 0, 0, 0],
        exclude_kernel: true,
        exclude_hv: true,
        ..Attributes::default()
    }
}
