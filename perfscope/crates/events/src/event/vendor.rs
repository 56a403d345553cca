//! What resolving a name needs of the vendor's tables, which lie in a higher layer.

use super::EventError;
use crate::machine::Alias;

/// The vendor's event names. The first call may be slow, so they are asked last.
pub trait Vendor {
    fn definitions(&self, name: &str) -> Vec<VendorEvent>;
    fn names(&self) -> Vec<&str>;
    /// Why there are no names, if there are none.
    fn absence(&self) -> Option<&str>;
}

/// What a vendor's name means on one family of PMUs.
pub struct VendorEvent {
    /// A name for [`Pmu::answers_to`](crate::machine::Pmu::answers_to).
    pub pmu: String,
    pub alias: Result<Alias, EventError>,
}
