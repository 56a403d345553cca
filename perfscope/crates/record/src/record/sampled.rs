//! Keeps a thread's sampler told of which region is current.

use super::recorder::Recorder;

impl Recorder<'_> {
    /// Tells the sampler which region is current. Call after anything that may have changed that.
    #[inline(always)]
    pub(super) fn follow_with_sampler(&mut self) {
        if let Some(sampler) = &mut self.sampler {
            if sampler.has_samples() {
                sampler.note_pending_samples();
            }
            sampler.move_to(self.current.path);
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
