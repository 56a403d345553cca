//! One counter's life: its samples, the benchmarks that they make up, and their profile.

use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};

use perfscope_os::files::Stream;
use perfscope_profile::output::options_for;
use perfscope_profile::profile::{
    Aggregate, Compensation, EventInfo, Place, Profile, Row, Scope, Split, Tally,
};
use perfscope_profile::report::Options;
use perfscope_record::plan::{Plan, Source};

use super::choice::{ANALYSED, CounterChoice, CounterRequest, Threads};
use super::formatter::Formatter;
use super::padding::{Padding, WarmUp};
use super::peak::{ALLOCATIONS, Iterations};
use super::saved::{self, Benchmark};
use super::source::{CounterSource, Sample};
use super::{notice, table};

/// The least of this many empty intervals is safe from interrupts and from cold paths.
const CALIBRATION_INTERVALS: usize = 32;

const PROFILE: &str = "perfscope.json";

pub(crate) struct BenchmarkRun {
    choice: CounterChoice,
    source: RefCell<CounterSource>,
    pub(crate) formatter: Formatter,
    /// For each event, what one start and one end add to it, if that is always the same.
    overheads: RefCell<Vec<Option<u64>>>,
    /// Criterion's output directory.
    directory: OnceCell<PathBuf>,
    current: RefCell<Current>,
    results: RefCell<Results>,
}

/// The benchmark that criterion is running.
#[derive(Default)]
struct Current {
    warm_up: WarmUp,
    padding: Padding,
    iterations: Iterations,
    samples: Vec<Sample>,
    /// The samples as criterion was given them.
    values: Vec<f64>,
}

#[derive(Default)]
struct Results {
    /// Has a row for each benchmark, in the order of their running.
    profile: Profile,
    /// The last benchmark, until criterion has saved its name.
    unnamed: Option<(Benchmark, Row)>,
    has_missed_samples: bool,
    has_saved_a_profile: bool,
}

impl BenchmarkRun {
    pub(crate) fn open(request: &CounterRequest) -> Result<BenchmarkRun, String> {
        let mut choice = CounterChoice::of(request)?;
        choice.substitution.iter().for_each(|text| notice(text));
        let (mut source, mut problems) = CounterSource::open(&choice);
        // `getrusage` has no hardware events, and before Linux 5.13 nothing else counts all threads.
        let mut parts = choice.setup.plan.events[ANALYSED].parts.iter();
        let needs_counters: bool = parts.any(|it| matches!(it.source, Source::Group(_)));
        if request.threads == Threads::AllIfPossible && source.has_fallen_back() && needs_counters {
            let cause: String = problems.join("; ");
            let warning = format!("only the benchmark's own thread is counted, since {cause}");
            notice(&warning);
            choice.all_threads = false;
            (source, problems) = CounterSource::open(&choice);
            problems.push(warning);
        }
        let plan = &choice.setup.plan;
        let warnings = (choice.substitution.iter())
            .chain(&plan.warnings)
            .chain(&problems);
        let mut profile = Profile {
            host: perfscope_record::lifecycle::describe_host(&choice.setup.machine),
            events: plan.events.iter().map(|event| event.info.clone()).collect(),
            metrics: plan.metrics.clone(),
            unavailable: plan.unavailable.clone(),
            warnings: warnings.cloned().collect(),
            ..Profile::default()
        };
        if source.has_fallen_back() {
            plan.note_usage_fallback(&mut profile.events);
        }
        Ok(BenchmarkRun {
            formatter: Formatter::new(choice.event()),
            choice,
            source: RefCell::new(source),
            overheads: RefCell::default(),
            directory: OnceCell::new(),
            current: RefCell::default(),
            results: RefCell::new(Results {
                profile,
                ..Results::default()
            }),
        })
    }

    /// Finds the instructions that a start and an end add, from intervals with nothing else in them.
    pub(crate) fn calibrate(&self, empty_interval: impl Fn() -> Sample) {
        let samples: Vec<Sample> = (0..CALIBRATION_INTERVALS)
            .map(|_| empty_interval())
            .collect();
        let intervals: Vec<Vec<Option<Tally>>> =
            samples.iter().map(|sample| self.tallies(sample)).collect();
        let overhead = |event: usize| {
            let tallies = intervals.iter().filter_map(|tallies| *tallies.get(event)?);
            let exact = tallies.filter(|tally| !tally.is_estimate() && tally.raw > 0);
            exact.map(|tally| tally.raw).min()
        };
        let overheads: Vec<Option<u64>> = (self.choice.setup.plan.events.iter().enumerate())
            .map(|(index, event)| overhead(index).filter(|_| event.is_repeatable))
            .collect();
        self.overheads.replace(overheads);
        self.current.take();
    }

    pub(crate) fn use_own_directory(&self) -> PathBuf {
        let own = || saved::own_directory(&saved::home(), &self.choice.label());
        self.directory.get_or_init(own).clone()
    }

    #[inline(always)]
    pub(crate) fn start(&self) {
        self.source.borrow_mut().start(self.choice.setup);
    }

    #[inline(always)]
    pub(crate) fn end(&self) -> Sample {
        let sample: Sample = self.source.borrow_mut().end(self.choice.setup);
        self.note_batch(&sample);
        sample
    }

    #[inline(never)]
    fn note_batch(&self, sample: &Sample) {
        let current: &mut Current = &mut self.current.borrow_mut();
        current.warm_up.note_end(sample.wall_ticks());
        if self.choice.event().is_peak() {
            let events = self
                .choice
                .setup
                .plan
                .events
                .iter()
                .zip(self.tallies(sample));
            let allocations = events.filter(|(event, _)| event.info.key == ALLOCATIONS);
            let count: u64 = allocations.filter_map(|(_, it)| it?.value()).sum();
            current.iterations.note_batch(current.warm_up.rounds, count);
        }
    }

    pub(crate) fn add(&self, first: &Sample, second: &Sample) -> Sample {
        let mut current = self.current.borrow_mut();
        if current.samples.is_empty() {
            current.warm_up.note_add(self.choice.setup.clock.now());
        }
        first.plus(second)
    }

    pub(crate) fn zero(&self) -> Sample {
        self.results.borrow_mut().save_last();
        self.current
            .borrow_mut()
            .warm_up
            .note_zero(self.choice.setup.clock.now());
        Sample::zero(self.choice.setup)
    }

    /// Keeps a sample, and returns it as criterion needs it. The warm-up never comes here.
    pub(crate) fn record(&self, sample: &Sample) -> Result<f64, String> {
        let setup = self.choice.setup;
        if !sample.belongs_to(setup) {
            return Err("`iter_custom` returned a sample of another Counter; \
                        measure with a clone of the one that criterion was given"
                .to_owned());
        }
        self.source.borrow_mut().check_still_counting();
        let count: u64 = self
            .analysed_count(sample)
            .ok_or_else(|| self.why_uncounted())?;
        let mut current = self.current.borrow_mut();
        if current.samples.is_empty() {
            current.padding = current.warm_up.padding(|ticks| setup.clock.to_ns(ticks));
        }
        let index: usize = current.samples.len();
        let count: u64 = match self.choice.event().is_peak() {
            true => count.saturating_mul(current.iterations.of_sample(index)),
            false => count,
        };
        let value: f64 = current.padding.apply(count, index);
        current.samples.push(sample.clone());
        current.values.push(value);
        Ok(value)
    }

    /// Ends the current benchmark, if it has any samples.
    pub(crate) fn conclude(&self) -> Result<(), String> {
        let Current {
            samples, values, ..
        } = self.current.take();
        if samples.is_empty() {
            return Ok(());
        }
        let mut results = self.results.borrow_mut();
        results.save_last();
        let directory: &PathBuf = self.directory.get_or_init(saved::home);
        let Some(benchmark) = Benchmark::find(directory, &values) else {
            let is_zero: bool = samples
                .iter()
                .all(|sample| self.analysed_count(sample) == Some(0));
            self.formatter.prepare_for(is_zero.then_some(0.0));
            if !std::mem::replace(&mut results.has_missed_samples, true) {
                notice(&format!(
                    "criterion saved no samples in {} (--discard-baseline, cargo-criterion or another \
                     output directory?), so there is no profile, and no check of what a baseline holds",
                    directory.display()
                ));
            }
            return Ok(());
        };
        let label: String = self.choice.label();
        let source = results
            .profile
            .events
            .get(ANALYSED)
            .and_then(|event| event.source);
        benchmark.check_baseline(&label, source)?;
        benchmark
            .label(&label, source)
            .map_err(|error| error.to_string())?;

        let kept = samples.iter().rev().take(benchmark.iterations.len());
        let sum: Sample = kept.fold(Sample::zero(self.choice.setup), |sum, sample| {
            sum.plus(sample)
        });
        let row: Row = self.row(&sum, benchmark.iterations.iter().sum());
        let mean: Option<f64> = table::of_one_iteration(&row, ANALYSED);
        self.formatter.prepare_for(mean);
        self.note_compensation(&mut results.profile.events, &sum, row.calls);
        results.unnamed = Some((benchmark, row));
        Ok(())
    }

    fn tallies(&self, sample: &Sample) -> Vec<Option<Tally>> {
        let mut tallies = self.source.borrow().tallies(sample, self.choice.setup);
        for (tally, overhead) in tallies.iter_mut().zip(self.overheads.borrow().iter()) {
            if let (Some(tally), Some(overhead)) = (tally, overhead) {
                tally.overhead = overhead.saturating_mul(sample.intervals());
            }
        }
        tallies
    }

    fn analysed_count(&self, sample: &Sample) -> Option<u64> {
        self.tallies(sample).get(ANALYSED)?.as_ref()?.value()
    }

    fn why_uncounted(&self) -> String {
        let warnings: String = self.results.borrow().profile.warnings.join("; ");
        let cause: &str = match warnings.as_str() {
            "" => "is another program holding the counters, or were they disabled or closed?",
            warnings => warnings,
        };
        format!(
            "{} was not counted during a sample: {cause}",
            self.choice.event().key
        )
    }

    /// A row whose calls are the iterations. It has no name yet.
    fn row(&self, sum: &Sample, iterations: u64) -> Row {
        fn unsplit<T: Copy>(total: T) -> Split<T> {
            Split { total, own: total }
        }
        let scope = if self.choice.all_threads {
            Scope::Process
        } else {
            Scope::Thread
        };
        // A counter that could not be opened must not pass for one that ran too briefly.
        let lacks_counters: bool = self.source.borrow().has_fallen_back();
        let was_opened = |tally: &Tally| !lacks_counters || tally.coverage() > 0.0;
        Row {
            calls: iterations,
            is_simulated: self.choice.setup.plan.is_simulated(),
            wall_ns: unsplit(self.choice.setup.clock.to_ns(sum.wall_ticks())),
            counts: self
                .tallies(sum)
                .into_iter()
                .map(|tally| tally.filter(was_opened).map(unsplit))
                .collect(),
            ..Row::empty(Vec::new(), scope, Place::Global, 0)
        }
    }

    /// The overhead falls on each batch, and a profile states it for each call.
    fn note_compensation(&self, events: &mut [EventInfo], sum: &Sample, iterations: u64) {
        for (event, overhead) in events.iter_mut().zip(self.overheads.borrow().iter()) {
            event.compensation = overhead.map(|overhead| Compensation {
                per_call: overhead.saturating_mul(sum.intervals()) / iterations.max(1),
                per_child: 0,
            });
        }
    }
}

impl Results {
    /// Saves the last benchmark's profile, so that an interrupted run keeps all but its last.
    fn save_last(&mut self) {
        let Some((benchmark, mut row)) = self.unnamed.take() else {
            return;
        };
        row.path = vec![benchmark.name().into()];
        let alone = Profile {
            rows: vec![row.clone()],
            ..self.profile.clone()
        };
        let saving = (alone.regroup(Aggregate::Global))
            .and_then(|profile| profile.save(benchmark.directory.join(PROFILE)));
        match saving {
            Ok(()) => self.has_saved_a_profile = true,
            Err(error) => notice(&error.to_string()),
        }
        self.profile.rows.push(row);
    }

    /// The table of all benchmarks, with the notes that only all of them together can settle.
    fn final_table(&mut self, plan: &Plan, directory: &Path, options: &Options) -> String {
        self.profile.explain_missing_values();
        let doubt: Option<String> = plan.warning_of_doubtful_zeros(&self.profile.rows);
        self.profile.warnings.extend(doubt);
        let files: PathBuf = directory.join("<benchmark>").join(PROFILE);
        let files: Option<&Path> = self.has_saved_a_profile.then_some(&files);
        table::render(&self.profile, files, options)
    }
}

impl Drop for BenchmarkRun {
    fn drop(&mut self) {
        let results: &mut Results = self.results.get_mut();
        // A forked child that unwinds must not report its parent's work.
        if results.profile.host.pid != std::process::id() {
            return;
        }
        results.save_last();
        if let Some(directory) = self
            .directory
            .get()
            .filter(|_| !results.profile.rows.is_empty())
        {
            let plan: &Plan = &self.choice.setup.plan;
            let table: String = results.final_table(plan, directory, &options_for(Stream::Err));
            let _ = Stream::Err.write(table.as_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use perfscope_record::record::Setup;

    use super::*;

    #[test]
    fn zeros_are_doubted_if_the_event_may_be_silent_and_no_benchmark_raised_it() {
        let row = |count: u64| {
            let total = Tally::scale(count, 1000, 1000);
            Row {
                calls: 1,
                counts: vec![Some(Split { total, own: total })],
                ..Row::empty(vec!["sort".into()], Scope::Thread, Place::Global, 0)
            }
        };
        let mut plan: Plan = Setup::standalone("page-faults", "").unwrap().plan;
        for (may_be_silent, counts, is_doubted) in [
            (true, [0, 0], true),
            (true, [0, 1], false),
            (false, [0, 0], false),
        ] {
            plan.events[ANALYSED].may_be_silent = may_be_silent;
            let mut results = Results::default();
            results.profile.events = vec![plan.events[ANALYSED].info.clone()];
            results.profile.rows = Vec::from(counts.map(row));
            let table: String = results.final_table(&plan, Path::new(""), &Options::default());
            let warning: Option<&str> = table.lines().find(|it| it.starts_with("warning:"));
            assert_eq!(
                warning.map(|it| it.contains("page-faults") && it.contains("may be wrong")),
                is_doubted.then_some(true),
                "{table}"
            );
        }
    }
}
