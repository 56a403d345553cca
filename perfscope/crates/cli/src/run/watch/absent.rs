//! A system on which a program cannot be watched from outside.

use std::path::Path;

use perfscope_profile::profile::Profile;
use perfscope_record::config::Config;

use super::spent::Spent;

pub(super) enum Watcher {}
pub(super) enum Watch {}
pub(crate) enum Tracer {}

impl Watcher {
    pub(super) fn new(_config: &Config) -> Option<Watcher> {
        None
    }

    pub(super) fn begin(&self, _directory: &Path) -> Watch {
        match *self {}
    }

    pub(super) fn finish(
        &mut self,
        watch: Watch,
        _handed_over: Profile,
        _spent: &Spent,
    ) -> Profile {
        match watch {}
    }

    pub(super) fn name_samples(&self, _profile: &mut Profile) {}
}

impl Watch {
    pub(super) fn stopped(self) -> Watch {
        self
    }

    pub(super) fn tracing(&self, _tracer: &mut Option<Tracer>) -> Option<fn(u32)> {
        None
    }
}

#[cfg(unix)]
impl Tracer {
    pub(crate) fn handle(&mut self, _id: u32, _status: i32) -> Option<i32> {
        match *self {}
    }
}
