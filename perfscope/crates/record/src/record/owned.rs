//! A recorder together with the nodes that it points into.

use std::sync::Arc;

use super::recorder::Recorder;
use super::recording::Recording;
use super::store::NodeStore;
use crate::counters::{Calibration, Meter};

/// The recorder borrows from its neighbour here, which no lifetime can express. So it is stored
/// with `'static`, and lent out only to closures that must accept any lifetime, from which no
/// reference to a node can escape.
#[repr(C)]
pub struct OwnedRecorder {
    /// Declared first, so that it is dropped first.
    recorder: Recorder<'static>,
    nodes: Arc<NodeStore>,
}

impl OwnedRecorder {
    /// Opens the calling thread's counters. Nothing is reported until it is published.
    pub fn new(recording: &'static Recording) -> Box<OwnedRecorder> {
        let nodes = Arc::new(NodeStore::new(&recording.memory));
        // SAFETY: the store is on the heap, and `self.nodes` keeps it there for as long as the
        // recorder lives. `lend` is the only way to the recorder, and shortens the lifetime.
        let store: &'static NodeStore = unsafe { &*Arc::as_ptr(&nodes) };
        Box::new(OwnedRecorder {
            recorder: Recorder::new(recording, store),
            nodes,
        })
    }

    #[inline(always)]
    pub fn lend<T>(&mut self, work: impl for<'nodes> FnOnce(&mut Recorder<'nodes>) -> T) -> T {
        work(&mut self.recorder)
    }

    pub fn meter(&self) -> &Meter {
        self.recorder.meter()
    }

    /// Throws away what calibration recorded, and shows the thread to snapshots.
    pub fn publish(&mut self, calibration: Option<&'static Calibration>) {
        self.recorder.publish(&self.nodes, calibration);
    }

    /// Hands the figures over for good, and closes the counters.
    pub fn retire(mut self: Box<Self>) {
        self.recorder.pause_with_reading();
        self.recorder.give_back_listings();
        self.meter().counters().check_descriptors();
        let (recording, record) = (self.recorder.recording(), self.recorder.record.take());
        drop(self);
        recording.sampling.forget_this_thread();
        if let Some(record) = record {
            recording.registry.retire(record, recording.setup);
        }
    }
}
