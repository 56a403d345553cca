//! Takes the records of any source, and gives each sample its region and its call chain.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::sync::Arc;

use perfscope_profile::profile::samples::{LocationKind, OUTSIDE_REGIONS, SampleAmount, Samples};
use perfscope_profile::profile::{Aggregate, Place, Profile, Row, Scope};
use rustc_hash::FxHashMap;

use super::board::{Activity, BoardReader};
use super::chain::{Chain, Ending, chain_of};
use super::files::Files;
use super::gaps::Gaps;
use super::plan::SampleMethod;
use super::processes::Processes;
use super::table::{Group, Owner, SampleTable};
use crate::record::registry::{MAX_ENDED_THREADS, ended_threads};
use crate::sys::jiffies;
use crate::sys::sampling::own_thread;
use crate::sys::sampling::record::{Mapping, Record, Sample, Thread, now};

/// The index of [`OUTSIDE_REGIONS`] among the paths.
const OUTSIDE: u32 = 0;

/// The board of a process, or of one of the copies of the library in it.
struct AttachedBoard {
    reader: BoardReader,
    serial: u32,
    attached: u64,
    /// How that process groups its rows.
    mode: Aggregate,
    last_reset: u64,
    /// The collection's index for each of its paths.
    regions: FxHashMap<u32, Option<u32>>,
    /// Whether the reader has been readied for this batch of records.
    is_being_read: bool,
}

pub(super) struct SampleCollection {
    pub(super) method: SampleMethod,
    mode: Aggregate,
    pub(super) processes: Processes,
    boards: FxHashMap<u32, Vec<AttachedBoard>>,
    boards_attached: u32,
    files: Files,
    table: SampleTable,
    paths: Vec<Vec<Arc<str>>>,
    path_indices: HashMap<Vec<Arc<str>>, u32>,
    /// Of the threads that have groups of their own.
    thread_names: FxHashMap<u32, Arc<str>>,
    /// The owner and weight of each CPU's last sample. The kernel says how many it dropped only with
    /// the next that it keeps, which may be in another region, so they go to the one that filled the ring.
    latest: FxHashMap<u32, (Option<Owner>, u64)>,
    /// The threads that have been sampled since the last reset.
    pub(super) thread_count: u64,
    /// Of all the samples, those of the library's own work too.
    pub(super) whole_weight: u64,
    pub(super) gaps: Gaps,
}

impl SampleCollection {
    pub(super) fn new(method: SampleMethod, mode: Aggregate) -> SampleCollection {
        SampleCollection {
            files: Files::new(method.unwinds),
            method,
            mode,
            processes: Processes::default(),
            boards: FxHashMap::default(),
            boards_attached: 0,
            table: SampleTable::default(),
            paths: vec![vec![OUTSIDE_REGIONS.into()]],
            path_indices: HashMap::new(),
            thread_names: FxHashMap::default(),
            latest: FxHashMap::default(),
            thread_count: 0,
            whole_weight: 0,
            gaps: Gaps::default(),
        }
    }

    pub(super) fn hold_files(&mut self) {
        self.files.held = Some(Vec::new());
    }

    pub(super) fn take_held_files(&mut self) -> Vec<File> {
        self.files.held.take().unwrap_or_default()
    }

    pub(super) fn attach(&mut self, process: u32, reader: BoardReader, mode: Aggregate) {
        self.boards_attached += 1;
        self.boards.entry(process).or_default().push(AttachedBoard {
            last_reset: reader.last_reset(),
            reader,
            serial: self.boards_attached,
            attached: now(),
            mode,
            regions: FxHashMap::default(),
            is_being_read: false,
        });
    }

    pub(super) fn set_mappings(&mut self, process: u32, mappings: Vec<Mapping>) {
        self.processes.set_mappings(process, mappings);
    }

    /// Records must come in the order of their times, as far as one depends on another.
    pub(super) fn add(&mut self, time: u64, cpu: u32, record: Record) {
        match record {
            Record::Sample(sample) => self.add_sample(time, sample),
            Record::Mapped(process, mapping) => {
                // The file is read now, because samples would be lost while it was read in the
                // middle of a burst.
                if self.method.may_burst {
                    self.files.id_of(&mapping, process);
                }
                self.processes.map(process, mapping);
            }
            Record::Started { thread, parent } => {
                self.thread_count += 1;
                self.processes.start(thread, parent);
            }
            Record::Renamed {
                thread,
                name,
                by_exec,
            } => {
                if by_exec {
                    self.processes.exec(thread.process);
                    self.detach(thread.process, time);
                }
                self.processes.rename(thread, Some(name.into()));
            }
            Record::Ended(thread) => {
                if self.processes.end(thread) {
                    self.detach(thread.process, time);
                }
            }
            Record::Lost(count) => self.add_lost(cpu, count),
            Record::Throttled => self.gaps.was_throttled = true,
        }
    }

    /// Call when every record up to `time` has been added.
    pub(super) fn end_batch(&mut self, time: u64) {
        for board in self.boards.values_mut().flatten() {
            board.follow_reset(&mut self.table);
            board.reader.end_reading(time);
            board.is_being_read = false;
            self.gaps.has_lacked_slots |= board.reader.has_lacked_slots();
        }
    }

    /// Lets go of the boards of a program that ended at `time`. Later ones are another program's.
    fn detach(&mut self, process: u32, time: u64) {
        let mut boards: Vec<AttachedBoard> = self.boards.remove(&process).unwrap_or_default();
        for mut ended in boards.extract_if(.., |board| board.attached < time) {
            ended.follow_reset(&mut self.table);
            self.gaps.has_lacked_slots |= ended.reader.has_lacked_slots();
        }
        self.boards
            .extend((!boards.is_empty()).then_some((process, boards)));
    }

    fn add_sample(&mut self, time: u64, mut sample: Sample) {
        // A timer's sample weighs the CPU time since the one before. That misses the time after
        // each thread's last sample, and all of a thread that no tick fell on. To make up for
        // those, a thread's first sample weighs at least a whole tick.
        if self.method.is_by_timer() && self.processes.is_unsampled(sample.thread) {
            sample.weight = sample.weight.max(jiffies::step_ns());
        }
        if self.processes.is_duplicate(&sample) {
            return;
        }
        self.whole_weight = self.whole_weight.saturating_add(sample.weight);
        let owner: Option<Owner> = self.owner_of(sample.thread, time, sample.cpu);
        self.latest.insert(sample.cpu, (owner, sample.weight));
        let Some(owner) = owner else {
            return;
        };
        // A counter's interrupt comes a little late, and the kernel may be running by then.
        let kind: LocationKind = match sample.is_in_kernel && !self.method.is_user_only() {
            true => LocationKind::Kernel,
            false => LocationKind::User,
        };
        let chain: Chain = chain_of(
            &sample,
            self.processes.space(sample.thread),
            &mut self.files,
        );
        let weight: u64 = sample.weight;
        self.table
            .add(owner, kind, &chain, SampleAmount::new(1, weight));
    }

    fn add_lost(&mut self, cpu: u32, count: u64) {
        self.processes.doubt_mappings();
        self.gaps.lost += count;
        if let Some(&(Some(owner), weight)) = self.latest.get(&cpu) {
            let (locations, ending) = (Vec::new(), Ending::Whole);
            let weight: u64 = weight.saturating_mul(count);
            let amount = SampleAmount::new(count, weight);
            (self.table).add(
                owner,
                LocationKind::Lost,
                &Chain { locations, ending },
                amount,
            );
        }
    }

    /// `None` if the sample is to be left out.
    fn owner_of(&mut self, thread: Thread, time: u64, cpu: u32) -> Option<Owner> {
        let (mut serial, mut region, mut mode) = (None, OUTSIDE, self.mode);
        for board in self.boards.get_mut(&thread.process).into_iter().flatten() {
            if !std::mem::replace(&mut board.is_being_read, true) {
                board.reader.begin_reading();
                board.follow_reset(&mut self.table);
            }
            let is_own_thread: bool =
                thread.id != thread.process && **self.processes.name(thread) == *own_thread::NAME;
            (time >= board.last_reset && !is_own_thread).then_some(())?;
            (serial, mode) = (Some(board.serial), board.mode);
            let found: Option<u32> = match board.reader.activity(thread.id, time) {
                Activity::NoRegion => continue,
                Activity::OwnWork => return None,
                Activity::Unknown => None,
                Activity::Region(number) => *board.regions.entry(number).or_insert_with(|| {
                    let path: Vec<Arc<str>> = board.reader.names(number)?;
                    Some(*self.path_indices.entry(path).or_insert_with_key(|path| {
                        self.paths.push(path.clone());
                        self.paths.len() as u32 - 1
                    }))
                }),
            };
            self.gaps.unplaced += u64::from(found.is_none());
            region = found?;
            break;
        }
        let group: Group = match mode {
            Aggregate::Global => Group::All,
            Aggregate::Thread => Group::Thread(self.group_of(thread)),
            _ => Group::Cpu(cpu),
        };
        Some(Owner {
            board: serial,
            region,
            group,
        })
    }

    /// The thread's id, or 0 once there are too many groups.
    fn group_of(&mut self, thread: Thread) -> u32 {
        if self.thread_names.len() >= MAX_ENDED_THREADS
            && !self.thread_names.contains_key(&thread.id)
        {
            return 0;
        }
        (self.thread_names).insert(thread.id, Arc::clone(self.processes.name(thread)));
        thread.id
    }

    pub(super) fn reset(&mut self) {
        (self.table, self.latest, self.thread_names) = Default::default();
        self.whole_weight = 0;
        self.gaps = Gaps {
            unsampled: self.gaps.unsampled.take(),
            no_collector: self.gaps.no_collector.take(),
            stopped: self.gaps.stopped,
            ..Gaps::default()
        };
    }

    /// Drops the samples of processes that have no board. Gives whether any process has had one.
    pub(super) fn keep_only_those_with_boards(&mut self) -> bool {
        self.table.retain(|owner| owner.board.is_some());
        self.boards_attached > 0
    }

    /// The samples so far, for a profile that has the rows of the same work. It gets the warnings.
    pub(super) fn samples_for(&mut self, profile: &mut Profile, event: &str) -> Samples {
        self.gaps.left_out = self.table.left_out;
        let warnings: Vec<String> = self.gaps.warnings(event);
        let mut samples = Samples {
            event: event.to_owned(),
            is_clock: self.method.is_clock,
            user_only: self.method.is_user_only(),
            by_timer: self.method.is_by_timer(),
            threads: self.thread_count,
            // A known number of lost samples does not make the set partial, since the table has
            // them with their weight.
            is_partial: warnings.len()
                > usize::from(self.gaps.lost > 0 && !self.gaps.has_untold_loss),
            modules: self.files.modules.clone(),
            ..Samples::default()
        };
        // Threads are named as in the rows.
        let rows = profile.rows.iter().filter(|row| row.scope == Scope::Thread);
        let places: HashMap<u32, &Place> =
            HashMap::from_iter(rows.filter_map(|row| match row.place {
                Place::Thread { id, .. } => Some((id, &row.place)),
                _ => None,
            }));
        let place_of = |group: Group| match group {
            Group::All => Place::Global,
            Group::Cpu(cpu) => Place::Cpu(cpu),
            Group::Thread(id) => match (places.get(&id), self.thread_names.get(&id)) {
                (Some(&place), _) => place.clone(),
                (None, Some(name)) => Place::Thread {
                    id,
                    name: Arc::clone(name),
                },
                (None, None) => ended_threads(),
            },
        };
        self.table.copy_to(&mut samples, |owner| {
            (
                place_of(owner.group),
                self.paths[owner.region as usize].clone(),
            )
        });
        follow_unplaced_rows(&mut samples, profile);
        warnings
            .into_iter()
            .for_each(|warning| profile.warn(warning));
        if let count @ 1.. = self.table.shortened {
            profile.warn(format!(
                "{count} samples lack their callers: the memory for call chains was full"
            ));
        }
        samples.tidied()
    }
}

impl AttachedBoard {
    fn follow_reset(&mut self, table: &mut SampleTable) {
        let last_reset: u64 = self.reader.last_reset();
        if std::mem::replace(&mut self.last_reset, last_reset) != last_reset {
            table.retain(|owner| owner.board != Some(self.serial));
        }
    }
}

/// A thread that could not be counted on each CPU has only unplaced rows, so its samples move
/// there.
fn follow_unplaced_rows(samples: &mut Samples, profile: &Profile) {
    let rows: HashSet<_> = profile.rows.iter().map(Row::key).collect();
    for stack in &mut samples.stacks {
        let has_row = |place: &Place| rows.contains(&(Scope::Thread, place, &stack.path[..]));
        if !has_row(&stack.place) && has_row(&Place::Unplaced) {
            stack.place = Place::Unplaced;
        }
    }
}
