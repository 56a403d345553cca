//! Keeps a thread's sampler told of which region is current.

use perfscope_os::process::SavedErrno;

use super::recorder::Recorder;

impl Recorder<'_> {
    /// Tells the sampler which region is current. Call after anything that may have changed that.
    #[inline(always)]
    pub(super) fn follow_with_sampler(&mut self) {
        if let Some(sampler) = &mut self.sampler {
            sampler.move_to(self.current.path);
        }
    }

    pub(super) fn is_called_to_attention(&self) -> bool {
        self.notices - self.epoch != self.resets.calls_for_attention()
    }

    /// Starts or ends this thread's sampler, if sampling has been turned on or off. Call between
    /// two readings, so that no region is charged for it.
    #[inline(never)]
    pub(super) fn attend_to_sampling(&mut self) {
        if self.is_called_to_attention() {
            let _errno = SavedErrno::save();
            self.notices = self.epoch + self.resets.calls_for_attention();
            // The old one gives up its slot first.
            self.sampler = None;
            if self.record.is_some() {
                self.sampler = self.recording.sampling.sampler(self.recording);
            }
            if self.sampler.is_none() {
                self.recording.sampling.forget_this_thread();
            }
            self.choose_way();
        }
    }

    /// Keeps the library's own work, up to the next [`Recorder::follow_with_sampler`], out of every
    /// region's samples.
    pub(super) fn set_sampler_aside(&mut self) {
        if let Some(sampler) = &mut self.sampler {
            sampler.set_aside();
        }
    }
}
