//! From events and metrics to the groups to open.
//!
//! [`wanted`] decides what to count without asking the kernel, and [`fit`] turns that into a
//! [`Plan`] that the kernel will really carry out.

mod admit;
mod fit;
mod layout;
mod planned;
mod probe;
mod reading;
pub(crate) mod refusal;
pub(crate) mod simulated;
mod software;
mod wanted;

pub(crate) use fit::{attributes, fit};
pub(crate) use planned::{
    Group, Part, Plan, PlannedCounter, PlannedEvent, Source, Uncore, UsageEvent, UsageField, slot,
};
pub(crate) use probe::{Probe, ReadTrial};
pub(crate) use software::dummy;
#[cfg(feature = "cli")]
pub(crate) use wanted::each_alone;
pub(crate) use wanted::{METRICS_FILE, Mistakes, Problem, Request, Wanted, wanted};
