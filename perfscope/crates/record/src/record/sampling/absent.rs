//! A system on which nothing can be sampled.

use std::convert::Infallible;

use perfscope_profile::profile::Profile;

use super::SamplePlan;
use crate::record::{Path, Recording};

#[derive(Default)]
pub(crate) struct Sampling(std::sync::OnceLock<String>);

pub struct SamplingWindow(Infallible);

pub(crate) struct Sampler(Infallible);

pub(crate) fn announce(_directory: &std::path::Path) {}

fn refusal(plan: &SamplePlan) -> String {
    let cause: String = plan.obstacle().map(ToString::to_string).unwrap_or_default();
    format!("{} was not sampled: {cause}", plan.name)
}

impl Recording {
    pub fn sample_for_window(&'static self, event: &str) -> Result<SamplingWindow, String> {
        Err(refusal(&SamplePlan::for_window(event, self.setup)?))
    }
}

impl Sampling {
    pub(crate) fn sampler(&self, recording: &Recording) -> Option<Box<Sampler>> {
        let plan: &SamplePlan = recording.setup.sample.as_ref()?;
        self.0.get_or_init(|| refusal(plan));
        None
    }

    pub(crate) fn add_to(&self, profile: &mut Profile) {
        profile.warnings.extend(self.0.get().cloned());
    }

    pub(crate) fn publish(&self, _path: &Path) {}

    pub(crate) fn forget_this_thread(&self) {}

    pub(crate) fn reset(&self) {}
}

impl Sampler {
    pub(crate) fn move_to(&mut self, _path: Option<&Path>) {
        match self.0 {}
    }

    pub(crate) fn set_aside(&mut self) {
        match self.0 {}
    }

    pub(crate) fn apart_from_regions<T>(_: Option<&mut Sampler>, work: impl FnOnce() -> T) -> T {
        work()
    }
}
