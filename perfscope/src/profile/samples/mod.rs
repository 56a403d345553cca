//! Samples as plain values.

use serde::{Deserialize, Serialize};

use super::{Place, Profile};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Samples {}

impl Samples {
    /// Takes the samples out of `parts`, and adds them up in `merged`.
    pub(super) fn merge(_parts: &mut [Profile], _merged: &mut Profile) {}

    /// Moves each group's samples to its `destination`.
    pub(super) fn regroup(&mut self, _destination: &dyn Fn(&Place) -> Place) {}

    /// Leaves what was sampled since `earlier`, which is of the same process.
    pub(super) fn subtract(&mut self, _earlier: &Samples) {}
}
