//! A thread's first region, which opens its counters.

use perfscope_os::process::SavedErrno;

use super::calibration;
use crate::counters::Calibration;
use crate::lifecycle;
use crate::record::{OwnedRecorder, Recorder, this_thread};
use crate::sys::callgrind::{self, Pause};
use crate::sys::{allocations, panics};

/// Lends the calling thread's recorder, which is started if need be, for something to begin.
#[inline(always)]
pub fn with_recorder<T>(work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    if this_thread::is_muted() {
        return None;
    }
    if this_thread::is_new() {
        allocations::uncounted(start);
    }
    this_thread::with(work)
}

/// Whether the thread had no recorder, and now has.
#[inline(always)]
pub(super) fn start_if_new() -> bool {
    this_thread::is_new() && with_recorder(|_| ()).is_some()
}

#[cold]
#[inline(never)]
fn start() {
    let _errno = SavedErrno::save();
    panics::contain(|| {
        this_thread::install(|| {
            callgrind::attach();
            let _pause: Option<Pause> = Pause::begin();
            let session = lifecycle::begin()?;
            // Without the hook, each thread would leave its descriptors behind.
            session
                .startup
                .thread_end
                .arm()
                .then(|| OwnedRecorder::new(&session.recording))
        });
        let (recording, way) = this_thread::with(|recorder| {
            (recorder.recording(), recorder.meter().read_cost_rank())
        })?;
        let calibration: Option<&Calibration> = (recording.calibrations.get(way))
            .map(|cell| cell.get_or_init(|| calibration::run(recording.setup)));
        let _pause: Option<Pause> = Pause::begin();
        this_thread::with_owned(|recorder| recorder.publish(calibration))
    });
}
