//! From events and metrics to the groups to open.
//!
//! [`wanted`] decides what to count without asking the kernel, and [`fit()`] turns that into a
//! [`Plan`] that the kernel will really carry out.

mod admit;
mod dummy;
mod fit;
mod forms;
mod layout;
mod planned;
mod probe;
mod reading;
pub mod refusal;
mod silent;
pub mod simulated;
mod software;
mod totals;
mod unseen_faults;
mod wanted;

pub use dummy::dummy;
pub use fit::attributes;
pub(crate) use fit::fit;
pub(crate) use forms::first_accepted_form;
pub use planned::{Group, Plan, Source, slot};
pub(crate) use planned::{
    Part, PlannedCounter, PlannedEvent, PlannedTotal, Uncore, UsageEvent, UsageField,
};
pub(crate) use probe::{Probe, ReadTrial};
pub(crate) use software::Driver;
pub(crate) use unseen_faults::UnseenFaults;
pub(crate) use wanted::each_alone;
pub(crate) use wanted::{Mistakes, Problem};
pub use wanted::{Request, Wanted, wanted};
