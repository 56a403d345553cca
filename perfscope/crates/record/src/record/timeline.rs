//! A flight recorder of the latest calls and polls.
//!
//! Each thread fills a batch of its own, and then adds a copy to the process's queue, from which the
//! oldest are dropped. A batch has a lock, for which only a snapshot ever competes.

use std::collections::BTreeMap;
use std::collections::VecDeque;
use std::hint::black_box;
use std::ops::Range;
use std::sync::Arc;

use perfscope_os::process;
use perfscope_profile::profile::{self, SliceKind, Slices, Tally, Timeline, Track};
use rustc_hash::FxHashMap;

use super::history::MAX_LABEL_BYTES;
use super::lock::Lock;
use super::names::Path;
use super::recording::Recording;
use crate::counters::{Amounts, Availability, Calibration, EdgeCounts, Sums};
use crate::sys::{rehearsal, threads};

/// The most that the queue holds. Each running thread's batch comes on top.
const MAX_BYTES: usize = 8 << 20;

/// Under a limit on memory, the queue stops growing before it has more than one part in this many of
/// what is left beyond [`SPARED_BYTES`]. The rest is for the program, and for the report.
const SHARE_OF_ROOM: usize = 8;
const SPARED_BYTES: usize = 1 << 20;

/// A batch is full when any of these is. Together they are 36 KB.
const BATCH_SLICES: usize = 512;
const BATCH_WORDS: usize = 1536;
const BATCH_TEXT_BYTES: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct RecordedSlice {
    path: &'static Path,
    /// In continuous ticks.
    began: u64,
    ended: u64,
    /// Without the library's own work.
    ticks: u64,
    /// How many of the batch's words are its amounts. It has none if only time passed.
    words: u32,
    label_bytes: u8,
    kind: SliceKind,
}

impl RecordedSlice {
    #[inline(always)]
    pub(super) fn new(
        path: &'static Path,
        kind: SliceKind,
        span: Range<u64>,
        ticks: u64,
    ) -> RecordedSlice {
        RecordedSlice {
            path,
            began: span.start,
            ended: span.end,
            ticks,
            words: 0,
            label_bytes: 0,
            kind,
        }
    }
}

#[derive(Clone, Default)]
struct SliceBatch {
    /// `None` until the thread is published.
    thread: Option<Arc<Thread>>,
    slices: Vec<RecordedSlice>,
    words: Vec<u64>,
    text: String,
}

struct Thread {
    id: u32,
    name: String,
    availability: Arc<Availability>,
    calibration: Option<&'static Calibration>,
}

impl SliceBatch {
    fn bytes(&self) -> usize {
        size_of::<SliceBatch>()
            + size_of::<Thread>()
            + size_of_val(&*self.slices)
            + size_of_val(&*self.words)
            + self.text.len()
    }

    /// `None` if there is no memory for it.
    fn try_clone(&self) -> Option<SliceBatch> {
        let mut copy = SliceBatch::default();
        copy.slices.try_reserve_exact(self.slices.len()).ok()?;
        copy.words.try_reserve_exact(self.words.len()).ok()?;
        copy.text.try_reserve_exact(self.text.len()).ok()?;
        copy.thread.clone_from(&self.thread);
        copy.slices.extend_from_slice(&self.slices);
        copy.words.extend_from_slice(&self.words);
        copy.text.push_str(&self.text);
        Some(copy)
    }

    fn clear(&mut self) {
        self.slices.clear();
        self.words.clear();
        self.text.clear();
    }
}

#[derive(Default)]
pub(super) struct FlightRecorder(Lock<Batches>);

#[derive(Clone, Default)]
struct Batches {
    /// The oldest first.
    full: VecDeque<Arc<SliceBatch>>,
    bytes: usize,
    /// In place of [`MAX_BYTES`], once memory has been found short.
    lower_limit: Option<usize>,
    dropped: u64,
    /// By thread id.
    current: FxHashMap<u32, Arc<Lock<SliceBatch>>>,
}

impl Batches {
    /// Adds a copy of the batch, for which the oldest make room first.
    fn add(&mut self, batch: &SliceBatch) {
        let wanted: usize = self.bytes + batch.bytes();
        if self.lower_limit.is_none()
            && wanted <= MAX_BYTES
            && rehearsal::lacks_room(|_| (SPARED_BYTES + wanted * SHARE_OF_ROOM) as u64)
        {
            self.lower_limit = Some(self.bytes);
        }
        let has_room = |held: usize| held + batch.bytes() <= self.lower_limit.unwrap_or(MAX_BYTES);
        while !has_room(self.bytes)
            && let Some(oldest) = self.full.pop_front()
        {
            self.bytes -= oldest.bytes();
            self.dropped += oldest.slices.len() as u64;
        }
        let may_add: bool = has_room(self.bytes) && self.full.try_reserve(1).is_ok();
        match may_add.then(|| batch.try_clone()).flatten() {
            Some(copy) => {
                self.bytes += copy.bytes();
                self.full.push_back(Arc::new(copy));
            }
            None => self.dropped += batch.slices.len() as u64,
        }
    }
}

/// One thread's end of the recorder.
pub(super) struct SliceWriter {
    batch: Arc<Lock<SliceBatch>>,
    recorder: Option<&'static FlightRecorder>,
}

impl SliceWriter {
    pub(super) fn new() -> SliceWriter {
        let mut batch = SliceBatch::default();
        // Written once, so that no page of it is first touched inside a region.
        batch.slices.reserve_exact(BATCH_SLICES);
        batch
            .slices
            .spare_capacity_mut()
            .fill(black_box(std::mem::MaybeUninit::zeroed()));
        batch.words = vec![1; BATCH_WORDS];
        batch.text = "1".repeat(BATCH_TEXT_BYTES);
        black_box(&mut batch).clear();
        SliceWriter {
            batch: Arc::new(Lock::new(batch)),
            recorder: None,
        }
    }

    /// Throws away what calibration wrote, and shows the thread to snapshots.
    pub(super) fn publish(
        &mut self,
        recording: &'static Recording,
        availability: &Arc<Availability>,
        calibration: Option<&'static Calibration>,
    ) {
        let thread = Thread {
            id: threads::thread_id(),
            name: threads::this_thread_name(),
            availability: Arc::clone(availability),
            calibration,
        };
        let id: u32 = thread.id;
        self.batch.with(|batch| {
            batch.clear();
            batch.thread = Some(Arc::new(thread));
        });
        (recording.timeline.0).with(|batches| batches.current.insert(id, Arc::clone(&self.batch)));
        self.recorder = Some(&recording.timeline);
    }

    /// Returns whether the batch has to be handed over before the next.
    #[inline(always)]
    pub(super) fn push(
        &self,
        mut slice: RecordedSlice,
        amounts: Option<&Amounts>,
        label: &str,
    ) -> bool {
        let push = |batch: &mut SliceBatch| {
            if let Some(amounts) = amounts {
                let EdgeCounts {
                    frameless,
                    clockless,
                    clock_only,
                    general,
                } = amounts.edges;
                batch.words.extend([
                    amounts.switched_ticks,
                    frameless,
                    clockless,
                    clock_only,
                    general,
                ]);
                batch.words.extend_from_slice(&amounts.slots);
                slice.words = 5 + amounts.slots.len() as u32;
            }
            batch.text.push_str(label);
            slice.label_bytes = label.len() as u8;
            batch.slices.push(slice);
            batch.slices.len() >= BATCH_SLICES
                || batch.words.len() + slice.words as usize > BATCH_WORDS
                || batch.text.len() + MAX_LABEL_BYTES > BATCH_TEXT_BYTES
        };
        self.batch.with(push).unwrap_or(false)
    }

    /// Moves the batch's slices to the queue.
    pub(super) fn hand_over(&self) {
        let Some(recorder) = self.recorder else {
            self.batch.with(SliceBatch::clear);
            return;
        };
        // Under the queue's lock, so that a snapshot finds each slice just once.
        recorder.0.with(|batches| {
            self.batch.with(|batch| {
                batches.add(batch);
                batch.clear();
            });
        });
    }
}

impl Drop for SliceWriter {
    fn drop(&mut self) {
        self.hand_over();
        if let Some(recorder) = self.recorder {
            recorder
                .0
                .with(|batches| batches.current.remove(&threads::thread_id()));
        }
    }
}

impl FlightRecorder {
    pub(super) fn reset(&self) {
        self.0.with(|batches| {
            batches.full.clear();
            (batches.bytes, batches.lower_limit, batches.dropped) = (0, None, 0);
            (batches.current.values()).for_each(|batch| _ = batch.with(SliceBatch::clear));
        });
    }

    pub(super) fn collect(&self, recording: &Recording) -> Option<Timeline> {
        let (batches, dropped): (Vec<Arc<SliceBatch>>, u64) = self.0.with(|batches| {
            let current =
                (batches.current.values()).filter_map(|it| it.with(|it| Arc::new(it.clone())));
            (
                batches.full.iter().cloned().chain(current).collect(),
                batches.dropped,
            )
        })?;
        let events = recording.setup.plan.events.iter();
        let mut timeline = Timeline {
            pid: process::id(),
            started_us: recording.started.unix_us,
            events: events.map(|event| event.info.key.clone()).collect(),
            dropped,
            ..Timeline::default()
        };
        let mut names: BTreeMap<&str, usize> = BTreeMap::new();
        let mut tracks: BTreeMap<u32, usize> = BTreeMap::new();
        for batch in batches.iter().filter(|batch| !batch.slices.is_empty()) {
            let thread: &Thread = batch.thread.as_deref()?;
            let track: usize = *tracks.entry(thread.id).or_insert_with(|| {
                let (id, name, slices) = (thread.id, thread.name.clone(), Slices::default());
                timeline.tracks.push(Track { id, name, slices });
                timeline.tracks.len() - 1
            });
            let (mut words, mut text): (&[u64], &str) = (&batch.words, &batch.text);
            for slice in &batch.slices {
                let name: usize = *names.entry(&slice.path.name.text).or_insert_with(|| {
                    timeline.names.push(slice.path.name.text.to_string());
                    timeline.names.len() - 1
                });
                let own_words: &[u64] = words.split_off(..slice.words as usize)?;
                let label: &str;
                (label, text) = text.split_at_checked(slice.label_bytes.into())?;
                let ns = |tick: u64| {
                    recording
                        .setup
                        .clock
                        .to_ns(tick.saturating_sub(recording.started.tick))
                };
                timeline.tracks[track].slices.push(&profile::Slice(
                    name,
                    slice.kind,
                    ns(slice.began),
                    ns(slice.ended).saturating_sub(ns(slice.began)),
                    counts(slice, own_words, thread, recording),
                    label.into(),
                ));
            }
        }
        Some(timeline)
    }
}

fn counts(
    slice: &RecordedSlice,
    words: &[u64],
    thread: &Thread,
    recording: &Recording,
) -> Box<[Option<u64>]> {
    let (plan, clock) = (&recording.setup.plan, recording.setup.clock);
    let mut amounts: Amounts = match *words {
        [
            switched_ticks,
            frameless,
            clockless,
            clock_only,
            general,
            ref slots @ ..,
        ] => Amounts {
            switched_ticks,
            edges: EdgeCounts {
                frameless,
                clockless,
                clock_only,
                general,
            },
            slots: slots.to_vec(),
            ..Amounts::default()
        },
        _ => Amounts::zero(plan.slot_count),
    };
    amounts.running_ticks = slice.ticks.saturating_sub(amounts.switched_ticks);
    let tallies: Vec<Option<Tally>> = Sums::new(&amounts, plan, clock).tallies_of_stretch(
        plan,
        &thread.availability,
        thread.calibration,
        |cost| cost.general.inside,
    );
    (tallies.iter().map(|tally| tally.as_ref()?.exact())).collect()
}
