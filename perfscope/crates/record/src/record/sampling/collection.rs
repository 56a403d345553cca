//! Empties the threads' rings into the table, and keeps account of what is missing from it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use perfscope_events::reason::Reason;
use perfscope_profile::profile::samples::{SampleAmount, Samples};
use perfscope_profile::profile::{Aggregate, Place, Profile, Row, Scope};

use super::code::Code;
use super::plan::SampleMethod;
use super::table::{Owner, SampleTable};
use super::thread::{RingReader, SampledThread};
use crate::record::Path;
use crate::sys::perf::Rate;
use crate::sys::sampling::{Record, Ring};
use crate::sys::threads;

/// The times of a hybrid's events are read one after another, and so never add up exactly.
const FULL_COVERAGE: f64 = 0.95;

pub(super) struct SampleCollection {
    method: &'static SampleMethod,
    mode: Aggregate,
    readers: Vec<RingReader>,
    code: Code,
    table: SampleTable,
    /// The threads that have been sampled since the last reset.
    thread_count: u64,
    /// How many threads could not be, and why the last could not.
    unsampled: Option<(u64, Reason)>,
    /// Why the collector's thread could not be started.
    pub(super) no_collector: Option<String>,
    was_throttled: bool,
    /// Whether a thread ended with its ring full, so that the kernel never said what it dropped.
    has_untold_loss: bool,
    /// Whether a thread that has ended had to take turns at a hardware counter.
    has_taken_turns: bool,
}

impl SampleCollection {
    pub(super) fn new(method: &'static SampleMethod, mode: Aggregate) -> SampleCollection {
        let mut code = Code::default();
        // This notes the files that are loaded now.
        code.surround(|| ());
        SampleCollection {
            method,
            mode,
            readers: Vec::new(),
            code,
            table: SampleTable::default(),
            thread_count: 0,
            unsampled: None,
            no_collector: None,
            was_throttled: false,
            has_untold_loss: false,
            has_taken_turns: false,
        }
    }

    pub(super) fn threads(&self) -> impl Iterator<Item = &Arc<SampledThread>> {
        self.readers.iter().map(|reader| &reader.thread)
    }

    pub(super) fn ring_bytes(&self) -> u64 {
        self.threads().map(|thread| thread.ring.bytes()).sum()
    }

    /// Adds the calling thread, if it has a ring.
    pub(super) fn add_thread(&mut self, ring: Result<Ring, Reason>) -> Option<Arc<SampledThread>> {
        match ring {
            Ok(ring) => {
                let thread = Arc::new(SampledThread::new(ring, threads::thread_id()));
                self.readers.push(RingReader::new(Arc::clone(&thread)));
                self.thread_count += 1;
                Some(thread)
            }
            Err(reason) => {
                let earlier: u64 = self.unsampled.as_ref().map_or(0, |(count, _)| *count);
                self.unsampled = Some((earlier + 1, reason));
                None
            }
        }
    }

    pub(super) fn remove_thread(&mut self, thread: &Arc<SampledThread>) {
        self.collect();
        let at: Option<usize> = self.threads().position(|it| Arc::ptr_eq(it, thread));
        if let Some(at) = at {
            self.has_untold_loss |= self.readers.swap_remove(at).may_have_lost();
        }
        self.has_taken_turns |= self.takes_turns(thread);
    }

    fn takes_turns(&self, thread: &SampledThread) -> bool {
        self.method.is_hardware && thread.ring.coverage().is_some_and(|it| it < FULL_COVERAGE)
    }

    pub(super) fn collect(&mut self) {
        (self.code).surround(|| self.readers.iter_mut().for_each(RingReader::look));
        let is_user_only: bool = self.method.is_user_only();
        for reader in &mut self.readers {
            let id: u32 = reader.thread.id;
            let owner = |path: Option<&'static Path>, cpu: u32| {
                let group: Option<u32> = match self.mode {
                    Aggregate::Global => None,
                    Aggregate::Thread => Some(id),
                    _ => Some(cpu),
                };
                path.map(|path| Owner { path, group })
            };
            let mut latest: (u64, u32) = reader.latest;
            reader.read(|path, record| match record {
                Record::Sample(mut sample) => {
                    // A counter's interrupt comes a little late, and the kernel may be running by then.
                    sample.is_in_kernel &= !is_user_only;
                    let weight: u64 = match self.method.rate {
                        Rate::Period(period) => period,
                        Rate::Frequency(_) => sample.period.unwrap_or_default(),
                    };
                    latest = (weight, sample.cpu);
                    if let Some(owner) = owner(path, sample.cpu) {
                        self.table.add(owner, &sample, weight, &self.code);
                    }
                }
                Record::Lost(count) => {
                    let (weight, cpu) = (latest.0.saturating_mul(count), latest.1);
                    (self.table).add_lost(owner(path, cpu), SampleAmount::new(count, weight));
                }
                Record::Throttled => self.was_throttled = true,
            });
            reader.latest = latest;
        }
    }

    pub(super) fn reset(&mut self) {
        self.collect();
        self.readers.iter_mut().for_each(RingReader::forget_losses);
        self.table = SampleTable::default();
        self.thread_count = self.readers.len() as u64;
        (
            self.was_throttled,
            self.has_untold_loss,
            self.has_taken_turns,
        ) = (false, false, false);
    }

    pub(super) fn add_to(&self, profile: &mut Profile, event: &str) {
        let gaps: Vec<String> = self.gaps(event);
        let mut samples = Samples {
            event: event.to_owned(),
            is_clock: self.method.is_clock,
            user_only: self.method.is_user_only(),
            threads: self.thread_count,
            is_partial: !gaps.is_empty(),
            modules: self.code.modules.clone(),
            ..Samples::default()
        };
        // Threads are named as in the rows. Those that ended after too many others share id 0.
        let rows = profile.rows.iter().filter(|row| row.scope == Scope::Thread);
        let threads: HashMap<u32, &Place> =
            HashMap::from_iter(rows.filter_map(|row| match row.place {
                Place::Thread { id, .. } => Some((id, &row.place)),
                _ => None,
            }));
        self.table.copy_to(&mut samples, |group| match group {
            None => Place::Global,
            Some(cpu) if self.mode.is_by_cpu() => Place::Cpu(cpu),
            Some(id) => (threads.get(&id).or(threads.get(&0)))
                .map_or(Place::Unplaced, |&place| place.clone()),
        });
        if self.mode.is_by_cpu() {
            follow_unplaced_rows(&mut samples, profile);
        }
        profile.samples = (self.thread_count > 0).then(|| samples.tidied());
        profile.warnings.extend(gaps);
        if let count @ 1.. = self.table.shortened {
            profile.warn(format!(
                "{count} samples lack their callers: the memory for call chains was full"
            ));
        }
    }

    /// A warning for each way in which samples are missing.
    fn gaps(&self, event: &str) -> Vec<String> {
        let less_often: String = match event.contains(['/', ':']) {
            true => "sample less often, with a `period=N` term".to_owned(),
            false => format!("sample less often, as with `{event}/period=N/`"),
        };
        let mut gaps: Vec<String> = Vec::new();
        if let Some((count, reason)) = &self.unsampled {
            let all: u64 = count + self.thread_count;
            gaps.push(format!(
                "{event} was not sampled on {count} of {all} threads: {reason}"
            ));
        }
        let is_untold: bool =
            self.has_untold_loss || self.readers.iter().any(RingReader::may_have_lost);
        let loss: Option<String> = match (self.table.lost, is_untold) {
            (0, false) => None,
            (0, true) => Some("samples may have been lost".to_owned()),
            (lost, false) => Some(format!("{lost} samples were lost")),
            (lost, true) => Some(format!("at least {lost} samples were lost")),
        };
        gaps.extend(loss.map(|loss| match &self.no_collector {
            Some(error) => format!("{loss}: no thread could be started to collect them: {error}"),
            None => format!("{loss}: they came faster than they were collected; {less_often}"),
        }));
        if self.has_taken_turns || self.threads().any(|it| self.takes_turns(it)) {
            gaps.push(format!(
                "{event} was sampled for only part of the time: it had to share the hardware \
                 counters; count fewer events"
            ));
        }
        if self.was_throttled {
            gaps.push(format!(
                "samples are missing: the kernel held them to kernel.perf_event_max_sample_rate; \
                 {less_often}"
            ));
        }
        if let count @ 1.. = self.table.left_out {
            gaps.push(format!(
                "{count} samples at new addresses are left out: the memory for samples was full"
            ));
        }
        gaps
    }
}

/// A thread that could not be counted on each CPU has no rows there to show its samples.
fn follow_unplaced_rows(samples: &mut Samples, profile: &Profile) {
    let rows: HashSet<_> = profile.rows.iter().map(Row::key).collect();
    for stack in &mut samples.stacks {
        let has_row = |place: &Place| rows.contains(&(Scope::Thread, place, &stack.path[..]));
        if !has_row(&stack.place) && has_row(&Place::Unplaced) {
            stack.place = Place::Unplaced;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Change = fn(&mut SampleCollection);

    #[test]
    fn each_way_of_missing_samples_has_its_own_warning_and_no_other() {
        static METHOD: SampleMethod = crate::record::sampling::tests::METHOD;
        let cases: [(Change, &str); 9] = [
            (
                |it| _ = it.add_thread(Err(Reason::unsupported("no"))),
                "cycles was not sampled on 1 of 1",
            ),
            (
                |it| it.has_untold_loss = true,
                "samples may have been lost: they came faster",
            ),
            (
                |it| it.table.lost = 3,
                "3 samples were lost: they came faster",
            ),
            (
                |it| (it.table.lost, it.has_untold_loss) = (3, true),
                "at least 3 samples were lost",
            ),
            (
                |it| (it.table.lost, it.no_collector) = (3, Some("no".into())),
                "3 samples were lost: no thread",
            ),
            (
                |it| it.has_taken_turns = true,
                "cycles was sampled for only part of the time",
            ),
            (
                |it| it.was_throttled = true,
                "samples are missing: the kernel held them",
            ),
            (
                |it| it.table.left_out = 3,
                "3 samples at new addresses are left out",
            ),
            (|it| it.table.shortened = 3, "3 samples lack their callers"),
        ];
        for (change, words) in cases {
            let mut collection = SampleCollection::new(&METHOD, Aggregate::Global);
            let mut profile = Profile::default();
            collection.add_to(&mut profile, "cycles");
            assert_eq!(profile.warnings, [""; 0]);
            change(&mut collection);
            collection.add_to(&mut profile, "cycles");
            let warnings: &[String] = &profile.warnings;
            assert!(
                matches!(warnings, [only] if only.starts_with(words)),
                "{warnings:?}"
            );
        }
    }
}
