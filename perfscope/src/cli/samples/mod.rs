//! What the command makes of sampled addresses.

use crate::profile::Profile;

/// Turns the profile's sampled addresses into functions, files and lines.
pub(super) fn name(_profile: &mut Profile) {}
