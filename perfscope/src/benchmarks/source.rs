//! Counts what happens between a start and an end, on one thread or on all.

use perfscope_profile::profile::{Aggregate, Place, Tally};
use perfscope_record::counters::{Amounts, Stopwatch, WideCounters};
use perfscope_record::plan::refusal;
use perfscope_record::record::Setup;
use perfscope_record::sys::callgrind::Pause;
use smallvec::SmallVec;

use super::choice::CounterChoice;

/// Enough for some twenty events. Past that, each batch allocates.
type Words = SmallVec<[u64; 32]>;

/// What a `Counter` counted over some iterations. Only that counter, and its
/// clones, can use it.
///
/// ```no_run
/// # use perfscope::criterion::Counter;
/// use criterion::measurement::Measurement;
///
/// let counter = Counter::new("task-clock");
/// let start = counter.start();
/// let sample: perfscope::criterion::Sample = counter.end(start);
/// ```
#[derive(Clone, Debug)]
pub struct Sample {
    /// The address of the set-up that gives the rest its meaning.
    owner: usize,
    /// How many pairs of a start and an end it adds up.
    intervals: u64,
    /// For one thread: running ticks, switched ticks, and then the slots. For all: the ticks alone.
    words: Words,
    /// Which of `words` is a peak, if any. Adding samples takes the larger of their peaks.
    peak_word: Option<usize>,
    /// For all threads: parallel to the plan's events.
    tallies: Vec<Option<Tally>>,
}

impl Sample {
    pub(super) fn zero(setup: &'static Setup) -> Sample {
        Sample {
            owner: std::ptr::from_ref(setup).addr(),
            intervals: 0,
            words: Words::new(),
            peak_word: setup.plan.peak_slots.map(|slot| 2 + slot),
            tallies: Vec::new(),
        }
    }

    pub(super) fn belongs_to(&self, setup: &'static Setup) -> bool {
        self.owner == std::ptr::from_ref(setup).addr()
    }

    pub(super) fn intervals(&self) -> u64 {
        self.intervals
    }

    pub(super) fn plus(&self, other: &Sample) -> Sample {
        if self.intervals == 0 {
            return other.clone();
        }
        let mut sum = Sample {
            // A sum of different counters' values has no owner, and is refused when it is read.
            owner: if self.owner == other.owner {
                self.owner
            } else {
                0
            },
            intervals: self.intervals + other.intervals,
            words: Words::from_slice(&self.words),
            peak_word: self.peak_word,
            tallies: self.tallies.clone(),
        };
        for (at, (ours, &theirs)) in sum.words.iter_mut().zip(&other.words).enumerate() {
            *ours = match self.peak_word == Some(at) {
                true => theirs.max(*ours),
                false => ours.wrapping_add(theirs),
            };
        }
        for (ours, theirs) in sum.tallies.iter_mut().zip(&other.tallies) {
            match (ours, theirs) {
                (Some(ours), Some(theirs)) => ours.add(theirs),
                (ours, _) => *ours = None,
            }
        }
        sum
    }

    pub(super) fn wall_ticks(&self) -> u64 {
        self.words.iter().take(2).sum()
    }
}

#[expect(clippy::large_enum_variant, reason = "there is one for a whole run")]
pub(super) enum CounterSource {
    Thread(Stopwatch),
    Process { counters: WideCounters, start: u64 },
}

impl CounterSource {
    /// Also returns what could not be opened, and why.
    pub(super) fn open(choice: &CounterChoice) -> (CounterSource, Vec<String>) {
        let Setup {
            plan,
            machine,
            clock,
            cpus,
            ..
        } = choice.setup;
        if choice.all_threads {
            let counters = WideCounters::of_process(plan, machine, Aggregate::Global);
            let problems = counters.problems.iter();
            let problems = problems
                .map(|it| it.describe("the counter of all threads"))
                .collect();
            return (CounterSource::Process { counters, start: 0 }, problems);
        }
        let stopwatch = Stopwatch::open(plan, *clock, cpus);
        let describe = |error: &std::io::Error| refusal::of_resources(error).to_string();
        let problems: Vec<String> = stopwatch.shortfall().map(describe).into_iter().collect();
        (CounterSource::Thread(stopwatch), problems)
    }

    /// Whether `getrusage` may stand in for events that the plan has perf_event count.
    pub(super) fn has_fallen_back(&self) -> bool {
        match self {
            CounterSource::Thread(thread) => thread.shortfall().is_some(),
            CounterSource::Process { counters, .. } => counters.has_fallen_back(),
        }
    }

    #[inline(always)]
    pub(super) fn start(&mut self, setup: &Setup) {
        match self {
            CounterSource::Thread(thread) => thread.start(),
            CounterSource::Process { counters, start } => {
                let _pause: Option<Pause> = Pause::begin();
                *start = setup.clock.continuous_now();
                counters.restart();
            }
        }
    }

    #[inline(always)]
    pub(super) fn end(&mut self, setup: &'static Setup) -> Sample {
        let (words, tallies) = match self {
            CounterSource::Thread(thread) => {
                let amounts: &Amounts = thread.end();
                let mut words = Words::from_slice(&[amounts.running_ticks, amounts.switched_ticks]);
                words.extend_from_slice(&amounts.slots);
                (words, Vec::new())
            }
            CounterSource::Process { counters, start } => {
                let _pause: Option<Pause> = Pause::begin();
                let count: usize = setup.plan.events.len();
                let tallies = counters.read(count).remove(&Place::Global);
                let ticks: u64 = setup.clock.continuous_now().saturating_sub(*start);
                (
                    Words::from_slice(&[ticks]),
                    tallies.unwrap_or_else(|| vec![None; count]),
                )
            }
        };
        Sample {
            intervals: 1,
            words,
            tallies,
            ..Sample::zero(setup)
        }
    }

    /// Asks the kernel, since events that were stopped look like a thread at rest.
    pub(super) fn check_still_counting(&mut self) {
        if let CounterSource::Thread(thread) = self {
            thread.check_still_counting();
        }
    }

    /// Each event's scaled count, with the library's own share still in it.
    pub(super) fn tallies(&self, sample: &Sample, setup: &Setup) -> Vec<Option<Tally>> {
        let plan = &setup.plan;
        if sample.intervals == 0 {
            return plan
                .events
                .iter()
                .map(|event| event.parts.first().map(|_| Tally::default()))
                .collect();
        }
        let (CounterSource::Thread(thread), [running_ticks, switched_ticks, slots @ ..]) =
            (self, &sample.words[..])
        else {
            // This thread ran, so an event with no time at all had been stopped.
            let if_running =
                |tally: &Option<Tally>| tally.filter(|tally| tally.enabled > 0 || tally.is_peak);
            return sample.tallies.iter().map(if_running).collect();
        };
        let amounts = Amounts {
            running_ticks: *running_ticks,
            switched_ticks: *switched_ticks,
            slots: slots.to_vec(),
            ..Amounts::default()
        };
        thread.tallies(&amounts)
    }
}
