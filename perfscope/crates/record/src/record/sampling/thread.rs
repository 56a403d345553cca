//! One thread's ring, and its notes of which region each sample belongs to.
//!
//! The thread never reads its ring, so an edge takes no lock and allocates nothing. It only says
//! which path is current, and at an edge that finds the ring's head moved, it first notes that head
//! with the path that is ending. Samples after the last such note belong to the current path.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use super::Sampling;
use crate::record::Path;
use crate::sys::sampling::{Record, Ring, SharedRef};

/// The least that a sample takes in the ring. There is at most one note for each sample, so this
/// bounds the notes.
const SHORTEST_RECORD: u64 = 32;

/// A sample with the kernel's usual 127 frames is shorter. With less room left, one may be dropped.
const LONGEST_RECORD: u64 = 1200;

/// The samples before `head`, and after the last note's, belong to `path`.
#[derive(Default)]
struct PathChange {
    head: AtomicU64,
    path: SharedRef<Path>,
}

/// What a thread shares with whoever collects its samples. It has its cache lines to itself.
#[repr(align(128))]
pub(super) struct SampledThread {
    current: SharedRef<Path>,
    pub(super) ring: Ring,
    notes_written: AtomicUsize,
    /// A circular buffer, with room for a note on every sample that the ring can hold.
    notes: Box<[PathChange]>,
    pub(super) id: u32,
}

impl SampledThread {
    pub(super) fn new(ring: Ring, id: u32) -> SampledThread {
        let room: u64 = ring.bytes() / SHORTEST_RECORD + 2;
        let notes: Box<[PathChange]> = (0..room).map(|_| PathChange::default()).collect();
        // Fresh zeros need not be in memory yet, and an edge must take no page fault.
        (notes.iter()).for_each(|note| note.head.store(u64::MAX, Ordering::Relaxed));
        SampledThread {
            current: SharedRef::default(),
            ring,
            notes_written: AtomicUsize::new(0),
            notes,
            id,
        }
    }

    fn note(&self, index: usize) -> &PathChange {
        &self.notes[index % self.notes.len()]
    }
}

/// One thread's sampling. It is dropped as the thread ends.
pub(crate) struct Sampler {
    thread: Arc<SampledThread>,
    /// The ring's head at the last note.
    noted_head: u64,
    sampling: &'static Sampling,
}

impl Sampler {
    pub(super) fn new(thread: Arc<SampledThread>, sampling: &'static Sampling) -> Sampler {
        Sampler {
            thread,
            noted_head: 0,
            sampling,
        }
    }

    /// Whether samples have been taken that [`Sampler::note_pending_samples`] has yet to see.
    #[inline(always)]
    pub(crate) fn has_samples(&self) -> bool {
        self.thread.ring.head() != self.noted_head
    }

    /// Gives the pending samples to the region that was last moved to.
    #[cold]
    #[inline(never)]
    pub(crate) fn note_pending_samples(&mut self) {
        let thread: &SampledThread = &self.thread;
        let head: u64 = thread.ring.head();
        if std::mem::replace(&mut self.noted_head, head) != head {
            let index: usize = thread.notes_written.load(Ordering::Relaxed);
            let note: &PathChange = thread.note(index);
            note.head.store(head, Ordering::Relaxed);
            note.path.set(thread.current.get());
            thread.notes_written.store(index + 1, Ordering::Release);
        }
    }

    /// Samples from here on belong to `path`, or with none to no region.
    #[inline(always)]
    pub(crate) fn move_to(&mut self, path: Option<&'static Path>) {
        self.thread.current.set(path);
    }

    /// Samples from here to the next [`Sampler::move_to`] are of the library's own work.
    pub(crate) fn set_aside(&mut self) {
        self.note_pending_samples();
        self.move_to(None);
    }

    /// Runs some of the library's own work, whose samples belong to no region.
    pub(crate) fn apart_from_regions<T>(
        sampler: Option<&mut Sampler>,
        work: impl FnOnce() -> T,
    ) -> T {
        let held = sampler.map(|sampler| {
            let path: Option<&'static Path> = sampler.thread.current.get();
            sampler.set_aside();
            (sampler, path)
        });
        let result: T = work();
        if let Some((sampler, path)) = held {
            sampler.note_pending_samples();
            sampler.move_to(path);
        }
        result
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.set_aside();
        self.sampling.retire(&self.thread);
    }
}

/// The collector's side of one thread.
pub(super) struct RingReader {
    pub(super) thread: Arc<SampledThread>,
    notes_read: usize,
    /// Where the next reading will end.
    head: u64,
    /// The region of the last record. The kernel says how many samples it dropped only with the
    /// next that it keeps, which may be in another, so they go to the one in which the ring filled up.
    last_path: Option<&'static Path>,
    /// The head at which the ring was found full, until a later record has been read.
    full_at: Option<u64>,
    /// The last sample's weight and CPU, which stand in for those of lost samples.
    pub(super) latest: (u64, u32),
}

impl RingReader {
    pub(super) fn new(thread: Arc<SampledThread>) -> RingReader {
        RingReader {
            thread,
            notes_read: 0,
            head: 0,
            last_path: None,
            full_at: None,
            latest: (0, 0),
        }
    }

    /// Whether samples may have been dropped that the kernel has yet to report.
    pub(super) fn may_have_lost(&self) -> bool {
        self.full_at.is_some()
    }

    /// Keeps what was dropped before a reset from being given to a region.
    pub(super) fn forget_losses(&mut self) {
        (self.last_path, self.full_at) = (None, None);
    }

    /// Fixes which samples the next [`RingReader::read`] takes.
    pub(super) fn look(&mut self) {
        self.head = self.thread.ring.head();
    }

    /// Gives each record with the region that it belongs to, and makes room in the ring.
    pub(super) fn read(&mut self, mut each: impl FnMut(Option<&'static Path>, Record)) {
        let thread: &SampledThread = &self.thread;
        // In this order, after the head: a path that is newer than a sample comes with its note.
        let current: Option<&'static Path> = thread.current.get();
        let written: usize = thread.notes_written.load(Ordering::Acquire);
        let mut path_at = |position: u64| {
            let head_of = |index: usize| thread.note(index).head.load(Ordering::Relaxed);
            while self.notes_read < written && head_of(self.notes_read) <= position {
                self.notes_read += 1;
            }
            match self.notes_read < written {
                true => thread.note(self.notes_read).path.get(),
                false => current,
            }
        };
        thread.ring.read_to(self.head, |position, record| {
            self.full_at.take_if(|full_at| *full_at <= position);
            if !matches!(record, Record::Lost(_)) {
                self.last_path = path_at(position);
            }
            each(self.last_path, record);
        });
        // The notes up to the head are used up before the ring is freed, so that they cannot overflow.
        path_at(self.head);
        let start: u64 = thread.ring.release_to(self.head);
        let head: u64 = thread.ring.head();
        if head - start + LONGEST_RECORD > thread.ring.bytes() {
            self.full_at = Some(head.min(start + thread.ring.bytes()));
        }
    }
}
