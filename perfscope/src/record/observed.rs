//! Edges on a thread that keeps more than each path's sums.
//!
//! Such a thread has a state of its own in [`super::this_thread`], so that other threads' hot paths
//! know nothing of this.

use super::recorder::Recorder;
use crate::sys::allocations;

impl Recorder<'_> {
    /// Tells the sampler which region is current. Call after anything that may have changed that.
    #[inline(always)]
    pub(super) fn follow_with_sampler(&mut self) {
        if self.sampler.as_ref().is_some_and(|it| it.has_samples()) {
            self.drain_samples();
        }
        let path = self.charged().path;
        if let Some(sampler) = &mut self.sampler {
            sampler.move_to(path);
        }
    }

    #[cold]
    #[inline(never)]
    fn drain_samples(&mut self) {
        allocations::uncounted(|| {
            self.while_paused(|recorder| recorder.sampler.as_mut().map(|it| it.drain()))
        });
    }
}
