//! How an event's figure comes from its calls: most add up, and those of memory held do not.

use perfscope_events::event::{kind, memory};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Accumulation {
    /// The largest of any call. Rows merge by their maximum, and it is never divided among calls.
    Peak,
    /// What is held at one moment. Rows add up, but it can fall as a run goes on.
    Level,
    #[default]
    #[serde(other)]
    Sum,
}

impl Accumulation {
    /// For the event with this type and config.
    pub fn of(kind: u32, config: u64) -> Accumulation {
        match (kind, config) {
            (kind::ALLOCATION, memory::PEAK_CONFIG) => Accumulation::Peak,
            (kind::ALLOCATION, memory::PEAK_CONFIG..) => Accumulation::Level,
            _ => Accumulation::Sum,
        }
    }

    pub fn is_sum(&self) -> bool {
        *self == Accumulation::Sum
    }
}
