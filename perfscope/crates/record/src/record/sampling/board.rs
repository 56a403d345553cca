//! The board: memory on which a process's threads say which region they are in, and were in. Its
//! reader is the collector, in the same process or in `perfscope run`.
//!
//! It has a header, a log of the call paths, and a slot for each thread. A slot has the path that is
//! current, and a ring of *notes*. A note says that a path was current up to some time. A thread
//! writes one only when a sample may have been taken since the last, so a sample belongs to the
//! first note after it, or if there is none to the current path.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rustc_hash::FxHashMap;

use crate::record::Path;
use crate::record::lock::Lock;
use crate::sys::sampling::record::now;
use crate::sys::sampling::shared::SharedWords;

/// The words of the header.
const SLOTS_USED: usize = 0;
const PATH_WORDS_USED: usize = 1;
/// The reader has no more use for what was on the board before this time.
const READ_UNTIL: usize = 2;
const LAST_RESET: usize = 3;
const THREADS_WITHOUT_SLOT: usize = 4;
const HEADER_WORDS: usize = 16;

const PATH_WORDS: usize = 1 << 20;
const MOST_SLOTS: usize = 4096;

/// The words of a slot, before its notes. There are enough to keep threads off each other's cache lines.
const THREAD_ID: usize = 0;
const BEGAN: usize = 1;
const ENDED: usize = 2;
const CURRENT: usize = 3;
const NOTES_WRITTEN: usize = 4;
const SLOT_HEADER_WORDS: usize = 16;

/// A note is one word: a path's number in these low bits, and the low bits of a time in the rest.
const PATH_BITS: u32 = 20;
const PATH_MASK: u64 = (1 << PATH_BITS) - 1;

/// In place of a path's number.
pub(super) const NO_REGION: u32 = 0;
pub(super) const OWN_WORK: u32 = PATH_MASK as u32;

struct Board {
    words: SharedWords,
    notes_per_slot: usize,
}

/// The size of a whole board.
pub(super) fn words_for(notes_per_slot: usize) -> usize {
    HEADER_WORDS + PATH_WORDS + MOST_SLOTS * (SLOT_HEADER_WORDS + notes_per_slot)
}

impl Board {
    /// With little address space to spare, it has fewer slots.
    fn map(file: Option<BorrowedFd>, notes_per_slot: usize) -> io::Result<Board> {
        let whole: usize = words_for(notes_per_slot);
        let words: SharedWords = SharedWords::map(file, whole)
            .or_else(|_| SharedWords::map(file, PATH_WORDS + (whole - PATH_WORDS) / 64))?;
        Ok(Board {
            words,
            notes_per_slot,
        })
    }

    fn paths(&self) -> &[AtomicU64] {
        &self.words[HEADER_WORDS..][..PATH_WORDS]
    }

    fn slots(&self) -> impl ExactSizeIterator<Item = Slot<'_>> {
        let all: &[AtomicU64] = &self.words[HEADER_WORDS + PATH_WORDS..];
        all.chunks_exact(SLOT_HEADER_WORDS + self.notes_per_slot)
            .map(Slot)
    }

    fn slot(&self, index: usize) -> Option<Slot<'_>> {
        let length: usize = SLOT_HEADER_WORDS + self.notes_per_slot;
        let start: usize = HEADER_WORDS + PATH_WORDS + index * length;
        self.words.get(start..start + length).map(Slot)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Slot<'a>(&'a [AtomicU64]);

impl<'a> Slot<'a> {
    /// Has the number of the path that samples now belong to.
    pub(super) fn current(self) -> &'a AtomicU64 {
        &self.0[CURRENT]
    }

    fn note(self, index: u64) -> &'a AtomicU64 {
        let notes: &[AtomicU64] = &self.0[SLOT_HEADER_WORDS..];
        &notes[index as usize % notes.len()]
    }

    /// Notes that the samples up to now belong to the current path. Only the slot's own thread may
    /// call this.
    pub(super) fn write_note(self) {
        let (written, path) = (
            self.0[NOTES_WRITTEN].load(Relaxed),
            self.current().load(Relaxed),
        );
        let is_same_path: bool =
            written > 0 && self.note(written - 1).load(Relaxed) & PATH_MASK == path;
        let index: u64 = written - u64::from(is_same_path);
        self.note(index).store(now() << PATH_BITS | path, Release);
        self.0[NOTES_WRITTEN].store(index + 1, Release);
    }

    /// `None` if the note that had the answer has been overwritten.
    fn path_at(self, time: u64) -> Option<u32> {
        // In this order, a path that became current after the sample comes with its note.
        let current: u64 = self.current().load(Acquire);
        let written: u64 = self.0[NOTES_WRITTEN].load(Acquire);
        // A note's time wraps after some hours. So a note is taken to be after the sample if it
        // lies between the sample's time and a second from now.
        let since = |later: u64| later.wrapping_sub(time << PATH_BITS) >> PATH_BITS;
        let horizon: u64 = since((now() + 1_000_000_000) << PATH_BITS);
        let room: u64 = (self.0.len() - SLOT_HEADER_WORDS) as u64;
        let (mut first, mut end): (u64, u64) = (written.saturating_sub(room), written);
        while first < end {
            let middle: u64 = first.midpoint(end);
            match since(self.note(middle).load(Acquire)) <= horizon {
                true => end = middle,
                false => first = middle + 1,
            }
        }
        let note: u64 = if first < written {
            self.note(first).load(Acquire)
        } else {
            current
        };
        // The note before the one that was found must be intact too, or an overwritten one may have
        // been the first after the sample.
        let oldest_intact: u64 = (self.0[NOTES_WRITTEN].load(Acquire) + 1).saturating_sub(room);
        (oldest_intact == 0 || first > oldest_intact).then_some((note & PATH_MASK) as u32)
    }
}

/// The program's side. It lasts as long as the process.
pub(super) struct BoardWriter {
    board: Board,
    ledger: Lock<Ledger>,
}

#[derive(Default)]
struct Ledger {
    published: HashSet<u32>,
    slots_of_threads: FxHashMap<u32, usize>,
    /// The slots of threads that have ended, the earliest first.
    vacated: VecDeque<usize>,
}

impl BoardWriter {
    pub(super) fn map(file: Option<BorrowedFd>, notes_per_slot: usize) -> io::Result<BoardWriter> {
        Ok(BoardWriter {
            board: Board::map(file, notes_per_slot)?,
            ledger: Lock::default(),
        })
    }

    /// Adds a path to the log, with the paths above it. An entry is the two numbers of the path and
    /// its parent, the length of its name, and then the name.
    pub(super) fn publish(&self, path: &'static Path) {
        let append = |path: &Path| {
            let (used, name) = (
                &self.board.words[PATH_WORDS_USED],
                path.name.text.as_bytes(),
            );
            let parent: u32 = path.parent.map_or(NO_REGION, |parent| parent.number);
            let head: [u64; 3] = [path.number.into(), parent.into(), name.len() as u64];
            let text = name.chunks(8).map(|chunk| {
                u64::from_le_bytes(std::array::from_fn(|at| {
                    chunk.get(at).copied().unwrap_or(0)
                }))
            });
            let start: usize = used.load(Relaxed) as usize;
            let end: usize = start + head.len() + text.len();
            if let Some(room) = self.board.paths().get(start..end) {
                (room.iter().zip(head.into_iter().chain(text)))
                    .for_each(|(to, word)| to.store(word, Relaxed));
                used.store(end as u64, Release);
            }
        };
        self.ledger.with(|ledger| {
            (path
                .upwards()
                .take_while(|it| ledger.published.insert(it.number)))
            .for_each(append)
        });
    }

    /// The thread's slot. If it has none yet, it gets one in which `path` is current.
    pub(super) fn slot_of(&self, thread: u32, path: u32) -> Option<Slot<'_>> {
        let slot: Option<Slot> = self.ledger.with(|ledger| {
            if let Some(&index) = ledger.slots_of_threads.get(&thread) {
                return self.board.slot(index);
            }
            let index: usize = self.free_slot(ledger)?;
            let Slot(words) = self.board.slot(index)?;
            // Writing it all now keeps page faults away from edges.
            words.iter().for_each(|word| word.store(0, Relaxed));
            words[CURRENT].store(path.into(), Relaxed);
            words[BEGAN].store(now(), Relaxed);
            words[ENDED].store(u64::MAX, Relaxed);
            words[THREAD_ID].store(thread.into(), Release);
            ledger.slots_of_threads.insert(thread, index);
            Some(Slot(words))
        })?;
        self.board.words[THREADS_WITHOUT_SLOT].fetch_add(slot.is_none().into(), Relaxed);
        slot
    }

    fn free_slot(&self, ledger: &mut Ledger) -> Option<usize> {
        let read_until: u64 = self.board.words[READ_UNTIL].load(Acquire);
        let is_read = |slot: Slot| slot.0[ENDED].load(Relaxed) < read_until;
        if (ledger.vacated.front()).is_some_and(|&it| self.board.slot(it).is_some_and(is_read)) {
            return ledger.vacated.pop_front();
        }
        let used: &AtomicU64 = &self.board.words[SLOTS_USED];
        ((used.load(Relaxed) as usize) < self.board.slots().len())
            .then(|| used.fetch_add(1, Release) as usize)
    }

    pub(super) fn vacate(&self, thread: u32) {
        self.ledger.with(|ledger| {
            let index: usize = ledger.slots_of_threads.remove(&thread)?;
            self.board.slot(index)?.0[ENDED].store(now(), Release);
            ledger.vacated.push_back(index);
            Some(())
        });
    }

    pub(super) fn note_reset(&self) {
        self.board.words[LAST_RESET].store(now(), Release);
    }
}

/// What a thread was doing when it was sampled.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Activity {
    NoRegion,
    OwnWork,
    /// The number of its path.
    Region(u32),
    Unknown,
}

enum Mapped {
    Own(&'static BoardWriter),
    Foreign(Board),
}

/// The collector's side. A program can write anything on its board, so nothing there is trusted.
pub(super) struct BoardReader {
    mapped: Mapped,
    /// Each thread's slots, as of [`BoardReader::begin_reading`].
    slots: Vec<(u32, usize)>,
    /// The parent and the name of each path that has been read from the log.
    paths: FxHashMap<u32, (u32, Arc<str>)>,
    path_words_read: usize,
}

impl BoardReader {
    pub(super) fn of(writer: &'static BoardWriter) -> BoardReader {
        BoardReader::new(Mapped::Own(writer))
    }

    pub(super) fn map(file: BorrowedFd, notes_per_slot: usize) -> io::Result<BoardReader> {
        Board::map(Some(file), notes_per_slot).map(|board| BoardReader::new(Mapped::Foreign(board)))
    }

    fn new(mapped: Mapped) -> BoardReader {
        BoardReader {
            mapped,
            slots: Vec::new(),
            paths: FxHashMap::default(),
            path_words_read: 0,
        }
    }

    fn board(&self) -> &Board {
        match &self.mapped {
            Mapped::Own(writer) => &writer.board,
            Mapped::Foreign(board) => board,
        }
    }

    /// Call after a batch of samples was taken, and before asking about any of them.
    pub(super) fn begin_reading(&mut self) {
        let used: usize = self.board().words[SLOTS_USED].load(Acquire) as usize;
        let threads =
            (self.board().slots().take(used)).map(|it| it.0[THREAD_ID].load(Acquire) as u32);
        self.slots = threads.zip(0..).collect();
        self.slots.sort_unstable();
    }

    /// Says that no sample from before `time` is left to ask about.
    pub(super) fn end_reading(&self, time: u64) {
        self.board().words[READ_UNTIL].store(time, Release);
    }

    pub(super) fn last_reset(&self) -> u64 {
        self.board().words[LAST_RESET].load(Acquire)
    }

    pub(super) fn has_lacked_slots(&self) -> bool {
        self.board().words[THREADS_WITHOUT_SLOT].load(Relaxed) > 0
    }

    pub(super) fn activity(&self, thread: u32, time: u64) -> Activity {
        let first: usize = self.slots.partition_point(|&(id, _)| id < thread);
        let own = self.slots[first..]
            .iter()
            .take_while(|&&(id, _)| id == thread);
        let was_held = |Slot(words): &Slot| {
            (words[BEGAN].load(Acquire)..words[ENDED].load(Acquire)).contains(&time)
        };
        let slot = own
            .filter_map(|&(_, index)| self.board().slot(index))
            .find(was_held);
        match slot.map(|slot| slot.path_at(time)) {
            None | Some(Some(NO_REGION)) => Activity::NoRegion,
            Some(Some(OWN_WORK)) => Activity::OwnWork,
            Some(Some(path)) => Activity::Region(path),
            Some(None) => Activity::Unknown,
        }
    }

    /// The names of a path, from its root down. `None` if the log had no room for it.
    pub(super) fn names(&mut self, mut path: u32) -> Option<Vec<Arc<str>>> {
        while self.read_entry().is_some() {}
        let mut names: Vec<Arc<str>> = Vec::new();
        while path != NO_REGION {
            // A parent is made before its child, so this ends.
            let (parent, name) = self.paths.get(&path).filter(|(parent, _)| *parent < path)?;
            names.push(Arc::clone(name));
            path = *parent;
        }
        names.reverse();
        Some(names)
    }

    fn read_entry(&mut self) -> Option<()> {
        let used: usize = self.board().words[PATH_WORDS_USED].load(Acquire) as usize;
        let unread: &[AtomicU64] = self.board().paths().get(self.path_words_read..used)?;
        let (head, rest) = unread.split_first_chunk::<3>()?;
        let [number, parent, length] = head.each_ref().map(|word| word.load(Relaxed) as u32);
        let text: &[AtomicU64] = rest.get(..length.div_ceil(8) as usize)?;
        let bytes = text
            .iter()
            .flat_map(|word| word.load(Relaxed).to_le_bytes());
        let bytes: Vec<u8> = bytes.take(length as usize).collect();
        self.path_words_read += head.len() + text.len();
        (self.paths).insert(number, (parent, String::from_utf8_lossy(&bytes).into()));
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_has_the_path_of_its_time_until_the_notes_have_gone_round() {
        let writer: &BoardWriter = Box::leak(Box::new(BoardWriter::map(None, 8).unwrap()));
        let before: u64 = now() - 1;
        let slot: Slot = writer.slot_of(7, NO_REGION).unwrap();
        let mut reader = BoardReader::of(writer);
        reader.begin_reading();
        let sample_in = |path: u32| {
            slot.current().store(path.into(), Release);
            std::thread::sleep(std::time::Duration::from_micros(10));
            let time: u64 = now();
            slot.write_note();
            time
        };
        let times: [u64; 4] = [1, 1, OWN_WORK, 2].map(sample_in);
        slot.current().store(3, Release);
        let found = |time: u64| reader.activity(7, time);
        let [one, two, three] = [1, 2, 3].map(Activity::Region);
        assert!(times.map(found) == [one, one, Activity::OwnWork, two]);
        assert!(found(now() + 1) == three && found(before) == Activity::NoRegion);
        assert!(reader.activity(8, times[0]) == Activity::NoRegion);

        let later: [u64; 8] = [4, 5, 4, 5, 4, 5, 4, 2].map(sample_in);
        assert!(found(times[3]) == Activity::Unknown && found(later[7]) == two);
    }
}
