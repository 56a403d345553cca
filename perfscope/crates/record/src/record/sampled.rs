//! Keeps a thread's sampler told of which region is current.

use super::recorder::Recorder;
use crate::record::sampling::Sampler;

impl Recorder<'_> {
    /// Crosses a hot `edge` and tells the sampler, on a thread where no region is stopped.
    ///
    /// The first edge after a sample is left to the general code. So this makes no call, and its
    /// caller has few registers to save.
    #[inline(always)]
    pub(crate) fn cross_sampled<T>(
        &mut self,
        edge: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<T> {
        if self.sampler.as_deref().is_some_and(Sampler::has_samples) {
            return None;
        }
        let result: T = edge(self)?;
        if let Some(sampler) = &mut self.sampler {
            sampler.move_to(self.current.path);
        }
        Some(result)
    }

    /// Tells the sampler which region is current. Call after anything that may have changed that.
    #[inline(always)]
    pub(super) fn follow_with_sampler(&mut self) {
        let path = self.charged().path;
        if let Some(sampler) = &mut self.sampler {
            if sampler.has_samples() {
                sampler.note_pending_samples();
            }
            sampler.move_to(path);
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
