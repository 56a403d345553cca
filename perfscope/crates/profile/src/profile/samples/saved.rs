//! Samples in a saved profile, which may have been damaged.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Samples;

impl Serialize for Samples {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // This is the derived function, which `remote = "Self"` makes an inherent one.
        Samples::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Samples {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Samples, D::Error> {
        let mut samples: Samples = Samples::deserialize(deserializer)?;
        let mut modules = samples.locations.iter().map(|location| location.module);
        if let Some(index) = modules.find(|&index| index as usize >= samples.modules.len()) {
            return Err(Error::custom(format!("the samples have no module {index}")));
        }
        let mut locations = samples.stacks.iter().flat_map(|stack| {
            (stack.locations.iter()).chain(stack.unchecked.iter().flatten().flatten())
        });
        if let Some(index) = locations.find(|&&index| index as usize >= samples.locations.len()) {
            return Err(Error::custom(format!(
                "the samples have no location {index}"
            )));
        }
        samples.combine_stacks();
        Ok(samples)
    }
}

/// A place as a row's `group` has it.
pub(super) mod group {
    use super::{Deserialize, Deserializer, Error, Serialize, Serializer};
    use crate::profile::{Aggregate, Place};

    pub fn serialize<S: Serializer>(place: &Place, to: S) -> Result<S::Ok, S::Error> {
        place.label().serialize(to)
    }

    /// What a label stands for can be told without knowing the profile's mode.
    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Place, D::Error> {
        let label: Option<String> = Option::deserialize(from)?;
        let in_mode = |mode: Aggregate| Place::from_label(label.as_deref(), mode);
        (Aggregate::ALL.into_iter().find_map(in_mode))
            .ok_or_else(|| Error::custom(format!("`{}` is no group", label.unwrap_or_default())))
    }
}
