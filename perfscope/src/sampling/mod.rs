//! Samples taken inside regions.

use crate::config::Config;
use crate::machine::Machine;
use crate::plan::Plan;
use crate::profile::Profile;
use crate::record::{Path, Setup};

/// What start-up decided about `PERFSCOPE_SAMPLE`.
pub(crate) struct SamplePlan;

impl SamplePlan {
    /// `None` if nothing is to be sampled. An error is a mistake in the setting.
    pub(crate) fn new(_: &Config, _: &Machine, _: &Plan) -> Result<Option<SamplePlan>, String> {
        Ok(None)
    }

    /// Finds a mistake in the setting, with no call to the kernel.
    #[cfg(feature = "cli")]
    pub(crate) fn check(_: &Config) -> Result<(), String> {
        Ok(())
    }
}

/// The samples of one process.
#[derive(Default)]
pub(crate) struct Sampling;

impl Sampling {
    /// Begins to sample the calling thread.
    pub(crate) fn start(&'static self, _: &'static Setup) -> Option<Box<Sampler>> {
        None
    }

    /// Adds the samples so far, and any warnings, to a profile that is yet to be regrouped.
    pub(crate) fn add_to(&self, _: &mut Profile, _: &Setup) {}

    pub(crate) fn reset(&self) {}
}

/// One thread's sampling. It is dropped as the thread ends.
pub(crate) struct Sampler;

impl Sampler {
    /// Whether samples have been taken that [`Sampler::drain`] has yet to see.
    #[inline(always)]
    pub(crate) fn has_samples(&self) -> bool {
        false
    }

    /// Gives the pending samples to the region that was last moved to. No region is being charged.
    pub(crate) fn drain(&mut self) {}

    /// Samples from here on belong to `path`, or with none to no region.
    #[inline(always)]
    pub(crate) fn move_to(&mut self, _path: Option<&'static Path>) {}
}
