//! The measurement, which is compiled once for each version of criterion. The module around it has
//! that version as `api`.

use std::cell::OnceCell;
use std::fmt;
use std::rc::Rc;

use super::amount_of;
use super::api::measurement::{Measurement, ValueFormatter};
use super::api::{Criterion, Throughput};
use crate::benchmarks::{BenchmarkRun, CounterRequest, Formatter, Sample, Threads, fail};

/// A criterion [`Measurement`] of one event, with other events and metrics reported beside it.
///
/// It has counters of its own, which count whatever the `enabled` feature, `PERFSCOPE` and
/// `PERFSCOPE_EVENTS` say. Clones share them, so that `iter_custom` can call
/// [`start`](Measurement::start) and [`end`](Measurement::end).
///
/// Criterion's interface has no way to return an error. So if the event cannot be counted, a name
/// is wrong, or a baseline holds another measurement, **the process ends** with one message and
/// exit status 1.
///
/// Criterion rejects samples that are 0, and panics on samples that are all equal. Each count is
/// therefore raised by at most one part in 10⁹ (10⁶ in a debug build), and 0 becomes about 10⁻³⁰
/// for each iteration. Neither is printed as a count, or enters the saved profile.
///
/// ```
/// # use perfscope::criterion::Counter;
/// fn sum(criterion: &mut criterion::Criterion<Counter>) {
///     criterion.bench_function("sum", |bencher| bencher.iter(|| (0..100_u64).sum::<u64>()));
/// }
/// ```
#[derive(Clone)]
#[must_use = "a counter does nothing until criterion is given it"]
pub struct Counter {
    request: CounterRequest,
    run: Rc<OnceCell<BenchmarkRun>>,
}

impl Counter {
    /// Has criterion analyse `event`, in perf's `-e` syntax, on all threads of the process.
    ///
    /// ```
    /// # use perfscope::criterion::Counter;
    /// let counter = Counter::new("instructions");
    /// ```
    pub fn new(event: impl Into<String>) -> Counter {
        Counter::of(CounterRequest {
            candidates: vec![event.into()],
            ..CounterRequest::default()
        })
    }

    /// Names an event to analyse where none of the earlier ones can be counted.
    ///
    /// ```
    /// # use perfscope::criterion::Counter;
    /// let counter = Counter::new("instructions").fallback("task-clock");
    /// ```
    pub fn fallback(mut self, event: impl Into<String>) -> Counter {
        self.request.candidates.push(event.into());
        Counter::of(self.request)
    }

    /// Also counts these events, and reports them for each iteration. One that cannot be counted
    /// has no value, and the run goes on.
    ///
    /// ```
    /// # use perfscope::criterion::Counter;
    /// let counter = Counter::new("instructions").events("cycles,page-faults");
    /// ```
    pub fn events(mut self, list: impl Into<String>) -> Counter {
        self.request.events.push(list.into());
        Counter::of(self.request)
    }

    /// Reports these metrics and groups, as for perf's `-M`, and counts the events that they need.
    /// The default is the built-in metrics that the chosen events allow.
    ///
    /// ```
    /// # use perfscope::criterion::Counter;
    /// let counter = Counter::new("instructions").metrics("IPC");
    /// ```
    pub fn metrics(mut self, list: impl Into<String>) -> Counter {
        self.request.metrics.push(list.into());
        Counter::of(self.request)
    }

    /// Counts only the benchmark's own thread, which is cheaper to read at each start and end.
    ///
    /// ```
    /// # use perfscope::criterion::Counter;
    /// let counter = Counter::new("instructions").this_thread();
    /// ```
    pub fn this_thread(mut self) -> Counter {
        self.request.threads = Threads::This;
        Counter::of(self.request)
    }

    /// Counts every thread of the process, as is the default, and fails where that cannot be done.
    ///
    /// ```
    /// # use perfscope::criterion::Counter;
    /// let counter = Counter::new("instructions").all_threads();
    /// ```
    pub fn all_threads(mut self) -> Counter {
        self.request.threads = Threads::All;
        Counter::of(self.request)
    }

    /// A default [`Criterion`] with this measurement, which keeps the event's baselines and reports
    /// in a directory of their own: `target/criterion/perfscope/<event>`.
    ///
    /// `Criterion::default().with_measurement(counter)` also works, but shares `target/criterion`
    /// with wall time and other events, and so must refuse to run against their baselines.
    ///
    /// ```no_run
    /// # use perfscope::criterion::Counter;
    /// let criterion = Counter::new("task-clock").into_criterion().sample_size(20);
    /// ```
    pub fn into_criterion(self) -> Criterion<Counter> {
        let directory = self.run().use_own_directory();
        Criterion::default()
            .output_directory(&directory)
            .with_measurement(self)
    }

    /// Counters that a clone has already opened belong to the earlier request.
    fn of(request: CounterRequest) -> Counter {
        Counter {
            request,
            run: Rc::default(),
        }
    }

    #[inline(always)]
    fn run(&self) -> &BenchmarkRun {
        self.run.get().unwrap_or_else(|| self.open())
    }

    #[cold]
    #[inline(never)]
    fn open(&self) -> &BenchmarkRun {
        let open = || BenchmarkRun::open(&self.request).unwrap_or_else(|cause| fail(&cause));
        let run: &BenchmarkRun = self.run.get_or_init(open);
        // Through the very calls that criterion makes, so that the same instructions are counted.
        run.calibrate(|| {
            self.start();
            self.end(())
        });
        run
    }
}

impl Measurement for Counter {
    type Intermediate = ();
    type Value = Sample;

    #[inline(never)]
    fn start(&self) {
        self.run().start();
    }

    #[inline(never)]
    fn end(&self, (): ()) -> Sample {
        self.run().end()
    }

    fn add(&self, first: &Sample, second: &Sample) -> Sample {
        self.run().add(first, second)
    }

    fn zero(&self) -> Sample {
        self.run().zero()
    }

    fn to_f64(&self, sample: &Sample) -> f64 {
        (self.run().record(sample)).unwrap_or_else(|cause| fail(&cause))
    }

    /// Criterion asks for this after it has saved a benchmark's samples, and before it prints a
    /// comparison or replaces the baseline. It gives no other sign that a benchmark has ended.
    fn formatter(&self) -> &dyn ValueFormatter {
        let run: &BenchmarkRun = self.run();
        run.conclude().unwrap_or_else(|cause| fail(&cause));
        &run.formatter
    }
}

impl fmt::Debug for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Counter").field(&self.request).finish()
    }
}

impl ValueFormatter for Formatter {
    fn format_value(&self, value: f64) -> String {
        self.value(value)
    }

    fn format_throughput(&self, throughput: &Throughput, value: f64) -> String {
        self.throughput(amount_of(throughput), value)
    }

    fn scale_values(&self, typical: f64, values: &mut [f64]) -> &'static str {
        self.for_plots(typical, values)
    }

    fn scale_throughputs(
        &self,
        _: f64,
        throughput: &Throughput,
        values: &mut [f64],
    ) -> &'static str {
        self.throughputs_for_plots(amount_of(throughput), values)
    }

    fn scale_for_machines(&self, values: &mut [f64]) -> &'static str {
        self.for_machines(values)
    }
}
