//! A process's own side of sampling. It keeps a board, and either `perfscope run` reads that, or a
//! thread of the library's, the collector, samples the process from within.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use perfscope_events::reason::Reason;
use perfscope_os::process;
use perfscope_profile::profile::Profile;

use super::board::{BoardReader, BoardWriter};
use super::collection::SampleCollection;
use super::handshake;
use super::plan::{SampleMethod, SamplePlan};
use super::rings::Rings;
use super::thread::{Heads, Sampler, number_of};
use super::timers::Timers;
use crate::record::lock::Lock;
use crate::record::{Path, Recording, this_thread};
use crate::sys::panics::contain;
use crate::sys::sampling::own_thread;
use crate::sys::{descriptors, threads};

/// How often the collector looks whether the program's own threads have all ended.
const LAST_THREAD_CHECK: Duration = Duration::from_millis(400);

#[derive(Default)]
pub(crate) struct Sampling {
    state: Lock<State>,
    board: OnceLock<BoardWriter>,
    /// The process that has the rings. A copy of it, in which a report is tried, has none.
    process: AtomicU32,
}

#[derive(Default)]
enum State {
    #[default]
    Off,
    /// With the warning that says why.
    Failed(String),
    ByCommand(Heads),
    ByCollector(Box<Collector>),
}

struct Collector {
    event: String,
    collection: SampleCollection,
    source: Source,
    /// The program's CPU time at the start or the last reset.
    earlier_cpu_ns: u64,
}

enum Source {
    Rings(Rings),
    Timers(Timers),
}

/// Sampling is on for as long as this lives.
pub struct SamplingWindow(Option<&'static Recording>);

impl Recording {
    /// Samples `event` until the window is dropped, and meanwhile profiles have the samples. If the
    /// process samples already, this changes nothing.
    pub fn sample_for_window(&'static self, event: &str) -> Result<SamplingWindow, String> {
        // Only then do the hot ways tell a sampler of their edges.
        self.setup
            .is_observed()
            .then_some(())
            .ok_or("the process was not started to be looked into")?;
        let plan: SamplePlan = SamplePlan::for_window(event, self.setup)?;
        let refusal = |reason: &Reason| format!("{} cannot be sampled: {reason}", plan.name);
        let method: &SampleMethod = plan.method.as_ref().map_err(refusal)?;
        let start = |state: &mut State| match state {
            State::Off if self.setup.sample.is_none() => {
                *state = self
                    .sampling
                    .start_collector(self, &plan.name, method)
                    .map_err(|it| refusal(&it))?;
                Ok(true)
            }
            State::ByCommand(_) => {
                Err("`perfscope run` is sampling the process already".to_owned())
            }
            State::Failed(warning) => Err(warning.clone()),
            _ => Ok(false),
        };
        if !self
            .sampling
            .state
            .with(start)
            .ok_or("the process is stuck inside perfscope")??
        {
            return Ok(SamplingWindow(None));
        }
        self.registry.resets.call_attention();
        // A thread that is stuck, or spins, crosses no edge at which it could take a slot itself.
        if let Some(board) = self.sampling.board.get() {
            self.registry.visit_paths(|path| board.publish(path));
            (self.registry).visit_threads(|id, path| _ = board.slot_of(id, number_of(path)));
        }
        Ok(SamplingWindow(Some(self)))
    }
}

impl Drop for SamplingWindow {
    fn drop(&mut self) {
        if let Some(recording) = self.0 {
            drop(recording.sampling.state.with(std::mem::take));
            recording.registry.resets.call_attention();
        }
    }
}

impl Sampling {
    /// The calling thread's sampler, if the process is sampled. The first call starts what the settings ask for.
    pub(crate) fn sampler(&'static self, recording: &'static Recording) -> Option<Box<Sampler>> {
        if recording.setup.sample.is_none() && self.board.get().is_none() {
            return None;
        }
        let heads: Heads = self.state.with(|state| {
            if let (State::Off, Some(plan)) = (&state, &recording.setup.sample) {
                *state = self.start(recording, plan);
            }
            match state {
                State::Off | State::Failed(_) => None,
                State::ByCommand(heads) => Some(heads.clone()),
                State::ByCollector(collector) => Some(collector.add_this_thread()),
            }
        })??;
        Sampler::new(self.board.get()?, heads).map(Box::new)
    }

    fn start(&'static self, recording: &'static Recording, plan: &SamplePlan) -> State {
        let directory = recording.setup.command_directory.as_deref();
        let started: Result<State, Reason> =
            match directory.and_then(|it| handshake::join(it, recording.setup.aggregate)) {
                Some(joined) => joined.map(|(board, heads)| {
                    self.board.get_or_init(|| board);
                    State::ByCommand(heads)
                }),
                None => (plan.method.clone())
                    .and_then(|it| self.start_collector(recording, &plan.name, &it)),
            };
        recording.registry.visit_paths(|path| self.publish(path));
        started.unwrap_or_else(|reason| {
            State::Failed(format!("{} was not sampled: {reason}", plan.name))
        })
    }

    fn start_collector(
        &'static self,
        recording: &Recording,
        event: &str,
        method: &SampleMethod,
    ) -> Result<State, Reason> {
        self.process.store(process::id(), Relaxed);
        let board: &BoardWriter = match self.board.get() {
            Some(board) => board,
            None => {
                let board =
                    BoardWriter::map(None, method.notes_per_slot()).map_err(handshake::no_room)?;
                self.board.get_or_init(|| board)
            }
        };
        // Each existing thread needs a descriptor for each CPU. If those would be too many, timers
        // take the samples.
        let needed: usize = threads::thread_ids().map_or(1, |ids| ids.len()) * method.events.len();
        let method: SampleMethod = match needed as u64 > descriptors::remaining() / 2 {
            true => method.by_timer().unwrap_or_else(|| method.clone()),
            false => method.clone(),
        };
        let mut collection = SampleCollection::new(method, recording.setup.aggregate);
        collection.attach(
            process::id(),
            BoardReader::of(board),
            recording.setup.aggregate,
        );
        let source: Source = match collection.method.is_by_timer() {
            true => Source::Timers(Timers::start(&mut collection)?),
            false => Source::Rings(Rings::for_this_process(&mut collection)?),
        };
        let collect = || _ = contain(|| self.collect_until_stopped());
        collection.gaps.no_collector = own_thread::start_collector(collect)
            .err()
            .map(|it| it.to_string());
        Ok(State::ByCollector(Box::new(Collector {
            event: event.to_owned(),
            collection,
            source,
            earlier_cpu_ns: program_cpu_ns(),
        })))
    }

    /// Also returns once the program has no thread of its own left.
    fn collect_until_stopped(&self) {
        this_thread::install(|| None);
        let mut last_check = Instant::now();
        // A later window's collector has a thread of its own.
        let collect = |collector: &mut Collector| {
            own_thread::is_collector().then(|| {
                collector.collect();
                collector.waiter()
            })
        };
        while let Some(wait) = self.with_collector(collect).flatten() {
            wait();
            own_thread::note_own_usage();
            if last_check.elapsed() >= LAST_THREAD_CHECK {
                if own_thread::is_program_gone() {
                    return;
                }
                last_check = Instant::now();
            }
        }
    }

    /// Call when a thread first has a node for this path.
    pub(crate) fn publish(&self, path: &'static Path) {
        if let Some(board) = self.board.get() {
            board.publish(path);
        }
    }

    /// For a thread that has no sampler, since it may have been given a slot all the same.
    pub(crate) fn forget_this_thread(&self) {
        if let Some(board) = self.board.get() {
            board.vacate(threads::thread_id());
        }
    }

    /// Adds the samples so far, and any warnings, to a profile that is yet to be regrouped.
    pub(crate) fn add_to(&self, profile: &mut Profile) {
        let is_original: bool = self.process.load(Relaxed) == process::id();
        let mut add = |state: &mut State| match state {
            State::Off | State::ByCommand(_) => {}
            State::Failed(warning) => profile.warn(warning.clone()),
            State::ByCollector(collector) => {
                if is_original {
                    collector.collect();
                    collector.note_gaps();
                }
                profile.samples = Some(collector.collection.samples_for(profile, &collector.event));
            }
        };
        // A copy of the process has no collector, so a lock that the collector held when it was
        // made is never released.
        let added: Option<()> = match is_original {
            true => self.state.with(&mut add),
            false => self.state.with_if_free(&mut add).or(Some(())),
        };
        if added.is_none() {
            profile.warn(
                "the samples are missing: a thread was stopped for good inside perfscope, as by a \
                 signal whose handler exits"
                    .to_owned(),
            );
        }
    }

    pub(crate) fn reset(&self) {
        self.with_collector(Collector::reset);
        if let Some(board) = self.board.get() {
            board.note_reset();
        }
    }

    fn with_collector<T>(&self, work: impl FnOnce(&mut Collector) -> T) -> Option<T> {
        (self.process.load(Relaxed) == process::id()).then_some(())?;
        self.state.with(|state| match state {
            State::ByCollector(collector) => Some(work(collector)),
            _ => None,
        })?
    }
}

impl Collector {
    fn add_this_thread(&mut self) -> Heads {
        match &mut self.source {
            Source::Rings(rings) => rings.heads(),
            Source::Timers(timers) => {
                timers.add_thread(threads::thread_id(), &mut self.collection);
                Heads::Timers
            }
        }
    }

    fn collect(&mut self) {
        match &mut self.source {
            Source::Rings(rings) => rings.collect(&mut self.collection, Some(process::id())),
            Source::Timers(timers) => timers.collect(&mut self.collection),
        }
    }

    fn waiter(&self) -> Box<dyn Fn()> {
        match &self.source {
            Source::Rings(rings) => Box::new(rings.waiter()),
            Source::Timers(timers) => Box::new(timers.waiter()),
        }
    }

    fn note_gaps(&mut self) {
        match &self.source {
            Source::Rings(rings) => rings.note_gaps(&mut self.collection),
            Source::Timers(_) => {
                let used: u64 = program_cpu_ns().saturating_sub(self.earlier_cpu_ns);
                self.collection.gaps.time_ns = Some((self.collection.whole_weight, used));
            }
        }
    }

    fn reset(&mut self) {
        self.collect();
        if let Source::Rings(rings) = &mut self.source {
            rings.forget_losses();
        }
        self.collection.reset();
        self.collection.thread_count = threads::thread_ids().map_or(1, |ids| ids.len() as u64);
        self.earlier_cpu_ns = program_cpu_ns();
    }
}

fn program_cpu_ns() -> u64 {
    own_thread::cpu_ns_of_program().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_from_inside_the_collection_says_that_the_samples_are_missing() {
        let sampling = Sampling::default();
        sampling.process.store(process::id(), Relaxed);
        let mut profile = Profile::default();
        sampling.add_to(&mut profile);
        assert_eq!(profile.warnings, [""; 0]);
        (sampling.state).with(|_| sampling.add_to(&mut profile));
        assert!(profile.warnings[0].starts_with("the samples are missing"));
    }
}
