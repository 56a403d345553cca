//! The settings, from code and from the environment.

mod environment;
mod selection;
mod setting;
mod table;
#[cfg(test)]
mod tests;
mod values;

use std::path::PathBuf;
use std::time::Duration;

pub use environment::unwrapped;
use perfscope_profile::profile::Aggregate;
pub use selection::{SkipGlob, parse_globs};
pub use setting::{RunFlag, RunFlagValue, Setting};
pub use table::SETTINGS;
pub use values::{interval, parse_decimal, parse_duration};

/// Sets in code whatever the environment can. No set-up is needed otherwise.
///
/// A variable that is set overrides its setting here, so that a built program can be steered.
///
/// ```
/// use perfscope::{Aggregate, Config};
///
/// Config::new()
///     .events("task-clock,page-faults,instructions")
///     .aggregate(Aggregate::Thread)
///     .output("none")
///     .install()?;
/// # Ok::<(), perfscope::Error>(())
/// ```
#[derive(Clone, Debug)]
#[cfg_attr(test, derive(PartialEq))]
#[must_use = "a configuration does nothing until it is installed"]
pub struct Config {
    #[doc(hidden)]
    pub enabled: bool,
    #[doc(hidden)]
    pub events: Option<String>,
    #[doc(hidden)]
    pub metrics: Option<String>,
    #[doc(hidden)]
    pub metrics_file: Option<PathBuf>,
    #[doc(hidden)]
    pub pmu_events: Option<PathBuf>,
    #[doc(hidden)]
    pub cpu_id: Option<String>,
    #[doc(hidden)]
    pub aggregate: Aggregate,
    #[doc(hidden)]
    pub output: Option<String>,
    #[doc(hidden)]
    pub compensate: bool,
    #[doc(hidden)]
    pub registers: bool,
    /// `None` leaves it to a trial of the call.
    #[doc(hidden)]
    pub perf_event: Option<bool>,
    /// `None` catches them with no thread beforehand, except in a plug-in.
    #[doc(hidden)]
    pub signals: Option<bool>,
    #[doc(hidden)]
    pub interval: Option<Duration>,
    #[doc(hidden)]
    pub listen: bool,
    #[doc(hidden)]
    pub skip: Option<String>,
    #[doc(hidden)]
    pub budget: Option<Option<f64>>,
    #[doc(hidden)]
    pub sample: Option<String>,
    #[doc(hidden)]
    pub frame_pointers: bool,
    #[doc(hidden)]
    pub waits: bool,
    #[doc(hidden)]
    pub slowest: usize,
    #[doc(hidden)]
    pub timeline: bool,
    #[doc(hidden)]
    pub arguments: bool,
    #[doc(hidden)]
    pub heap: bool,
    #[doc(hidden)]
    pub heap_interval: Option<u64>,
    /// It is for counters that are no part of the recording, and count only what is named.
    #[doc(hidden)]
    pub is_standalone: bool,
    /// The names that a program gives to `count!`, where the command checks that program's
    /// settings.
    #[doc(hidden)]
    pub program_counts: Vec<String>,
}

impl Default for Config {
    fn default() -> Config {
        Config::new()
    }
}

impl Config {
    /// The default settings.
    ///
    /// ```
    /// perfscope::Config::new().install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub const fn new() -> Config {
        Config {
            enabled: true,
            events: None,
            metrics: None,
            metrics_file: None,
            pmu_events: None,
            cpu_id: None,
            aggregate: Aggregate::Global,
            output: None,
            compensate: true,
            registers: true,
            perf_event: None,
            signals: None,
            interval: None,
            listen: false,
            skip: None,
            budget: None,
            sample: None,
            frame_pointers: false,
            waits: false,
            slowest: 0,
            timeline: false,
            arguments: false,
            heap: false,
            heap_interval: None,
            is_standalone: false,
            program_counts: Vec::new(),
        }
    }

    /// Whether to count at all: `PERFSCOPE`. On by default.
    ///
    /// ```
    /// perfscope::Config::new().enabled(cfg!(debug_assertions)).install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn enabled(self, enabled: bool) -> Config {
        Config { enabled, ..self }
    }

    /// The events to count in place of the default ones, in perf's `-e` syntax: `PERFSCOPE_EVENTS`.
    ///
    /// ```
    /// perfscope::Config::new().events("task-clock,{cycles,instructions}:u").install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn events(self, list: impl Into<String>) -> Config {
        Config {
            events: unless_blank(list.into()),
            ..self
        }
    }

    /// Metrics and metric groups, as for perf's `-M`: `PERFSCOPE_METRICS`. The events that they
    /// need are added.
    ///
    /// ```
    /// perfscope::Config::new().metrics("IPC,Cache").install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn metrics(self, list: impl Into<String>) -> Config {
        Config {
            metrics: unless_blank(list.into()),
            ..self
        }
    }

    /// A file of metrics in perf's JSON form: `PERFSCOPE_METRICS_FILE`.
    ///
    /// ```no_run
    /// perfscope::Config::new().metrics_file("metrics.json").install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn metrics_file(self, path: impl Into<PathBuf>) -> Config {
        Config {
            metrics_file: Some(path.into()),
            ..self
        }
    }

    /// A copy of Linux's `pmu-events/arch` directory, for vendors' events and metrics:
    /// `PERFSCOPE_PMU_EVENTS`.
    ///
    /// ```no_run
    /// perfscope::Config::new().pmu_events("linux/tools/perf/pmu-events/arch").install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn pmu_events(self, directory: impl Into<PathBuf>) -> Config {
        Config {
            pmu_events: Some(directory.into()),
            ..self
        }
    }

    /// The CPU whose tables to use in place of this one's, such as `GenuineIntel-6-55-4`:
    /// `PERF_CPUID`.
    ///
    /// ```no_run
    /// perfscope::Config::new().cpu_id("GenuineIntel-6-55-4").install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn cpu_id(self, id: impl Into<String>) -> Config {
        Config {
            cpu_id: unless_blank(id.into()),
            ..self
        }
    }

    /// How rows are grouped: `PERFSCOPE_AGGREGATE`.
    ///
    /// ```
    /// perfscope::Config::new().aggregate(perfscope::Aggregate::Thread).install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn aggregate(self, aggregate: Aggregate) -> Config {
        Config { aggregate, ..self }
    }

    /// Where the report goes, as a comma list of `stderr`, `none` or files: `PERFSCOPE_OUTPUT`.
    /// A file's extension picks its format, and `%p`, `%h` and `%t` stand for the process id, the
    /// host's name and the time. Write `%%` for a percent sign.
    ///
    /// ```
    /// perfscope::Config::new().output("stderr,run-%p.json").install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn output(self, list: impl Into<String>) -> Config {
        Config {
            output: unless_blank(list.into()),
            ..self
        }
    }

    /// Whether reports have the program's arguments, and not only its name: `PERFSCOPE_ARGUMENTS`.
    /// Off by default, since arguments may hold secrets.
    ///
    /// ```
    /// perfscope::Config::new().arguments(true).install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn arguments(self, arguments: bool) -> Config {
        Config { arguments, ..self }
    }

    /// Whether to subtract the library's own instructions: `PERFSCOPE_COMPENSATE`. On by default.
    ///
    /// ```
    /// perfscope::Config::new().compensate(false).install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn compensate(self, compensate: bool) -> Config {
        Config { compensate, ..self }
    }

    /// Whether hardware counters may be read from their registers, with no system call:
    /// `PERFSCOPE_REGISTERS`. On by default.
    ///
    /// ```
    /// perfscope::Config::new().registers(false).install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn registers(self, registers: bool) -> Config {
        Config { registers, ..self }
    }

    /// Whether to call perf_event_open(2): `PERFSCOPE_PERF_EVENT`. Without it there are still CPU
    /// time, faults and context switches.
    ///
    /// By default, a thread that has a seccomp filter first tries the call in a child process, in
    /// case the filter kills for it. With either value there is no such trial.
    ///
    /// ```
    /// perfscope::Config::new().perf_event(false).install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn perf_event(self, perf_event: bool) -> Config {
        Config {
            perf_event: Some(perf_event),
            ..self
        }
    }

    /// Whether to report before SIGINT, SIGTERM, SIGHUP or a panic that aborts ends the process:
    /// `PERFSCOPE_SIGNALS`.
    ///
    /// By default a program does, for each signal that it does not handle itself, and a plug-in does
    /// not. `true` starts a thread, and also writes the files before the program's own handler runs.
    /// `false` installs no handler and no panic hook.
    ///
    /// ```
    /// perfscope::Config::new().signals(true).install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn signals(self, signals: bool) -> Config {
        Config {
            signals: Some(signals),
            ..self
        }
    }

    /// Also reports the totals so far at this interval, of at least 100 ms: `PERFSCOPE_INTERVAL`.
    ///
    /// This starts a thread.
    ///
    /// ```
    /// perfscope::Config::new().interval(std::time::Duration::from_secs(10)).install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn interval(self, interval: Duration) -> Config {
        Config {
            interval: Some(interval),
            ..self
        }
    }

    /// Whether to answer `perfscope attach` and `perfscope top`, and to list the
    /// [calls in flight](perfscope_profile::profile::Profile::in_flight): `PERFSCOPE_LISTEN`.
    ///
    /// This starts a thread, which answers only the process's own user and root, on a Unix socket.
    ///
    /// ```
    /// perfscope::Config::new().listen(true).install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn listen(self, listen: bool) -> Config {
        Config { listen, ..self }
    }

    /// A comma list of globs, such as `*::len,app::lexer::*`, for regions that are not recorded:
    /// `PERFSCOPE_SKIP`. Their work and the regions nested in them go to the caller.
    ///
    /// ```
    /// perfscope::Config::new().skip("*::len,app::lexer::*").install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn skip(self, globs: impl Into<String>) -> Config {
        Config {
            skip: unless_blank(globs.into()),
            ..self
        }
    }

    /// The share of a thread's CPU time that measuring may take, as 0.05 for 5%: `PERFSCOPE_BUDGET`.
    ///
    /// When measuring would take more, the busiest regions read less at their edges, and some of
    /// their figures become [estimates](perfscope_profile::profile::RowView::is_estimated). It is 5%
    /// by default, unless there is a [timeline](Config::timeline), which needs every call.
    ///
    /// ```
    /// perfscope::Config::new().budget(0.05).install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn budget(self, share: f64) -> Config {
        Config {
            budget: Some(Some(share)),
            ..self
        }
    }

    /// Measures every call in full, whatever that costs: `PERFSCOPE_BUDGET=off`.
    ///
    /// ```
    /// perfscope::Config::new().no_budget().install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn no_budget(self) -> Config {
        Config {
            budget: Some(None),
            ..self
        }
    }

    pub(crate) fn budget_in_force(&self) -> Option<f64> {
        const DEFAULT_SHARE: f64 = 0.05;
        self.budget
            .unwrap_or((!self.timeline).then_some(DEFAULT_SHARE))
    }

    /// Whether to add `run-queue-time`, `blocked-time`, `executor-queue-time`, `voluntary-switches` and
    /// `involuntary-switches` to the events: `PERFSCOPE_WAITS`.
    ///
    /// They make the first edge after a context switch slower, and give counted futures wakers of their own.
    ///
    /// ```
    /// perfscope::Config::new().waits(true).install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn waits(self, waits: bool) -> Config {
        Config { waits, ..self }
    }

    /// How many of each row's slowest calls to keep, up to 100: `PERFSCOPE_SLOWEST`.
    ///
    /// ```
    /// perfscope::Config::new().slowest(5).install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn slowest(self, calls: usize) -> Config {
        Config {
            slowest: calls,
            ..self
        }
    }

    /// Whether to keep the latest calls for a [timeline](perfscope_profile::report::Format::Trace): `PERFSCOPE_TIMELINE`.
    ///
    /// An output that is named `*.trace.json` turns it on too.
    ///
    /// ```
    /// perfscope::Config::new().timeline(true).install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn timeline(self, timeline: bool) -> Config {
        Config { timeline, ..self }
    }

    /// The event to sample on every thread, such as `task-clock` or `page-faults`:
    /// `PERFSCOPE_SAMPLE`.
    ///
    /// This starts a thread.
    ///
    /// ```
    /// perfscope::Config::new().sample("task-clock").install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn sample(self, event: impl Into<String>) -> Config {
        Config {
            sample: unless_blank(event.into()),
            ..self
        }
    }

    /// Whether to sample allocations, to find what holds memory: `PERFSCOPE_HEAP`. It adds the events
    /// `peak-bytes`, `bytes-at-peak` and `live-bytes`, and needs perfscope's `Allocator`.
    ///
    /// In code it takes effect at the first region. The variable does from the program's start.
    ///
    /// ```
    /// perfscope::Config::new().heap(true).install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn heap(self, heap: bool) -> Config {
        Config { heap, ..self }
    }

    /// The same, with this mean number of bytes between samples. Otherwise that follows how fast the
    /// program allocates.
    ///
    /// ```
    /// perfscope::Config::new().heap_interval(64 << 10).install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn heap_interval(self, bytes: u64) -> Config {
        Config {
            heap: true,
            heap_interval: Some(bytes),
            ..self
        }
    }

    /// Whether samples find their callers by frame pointers even where they could unwind the stack:
    /// `PERFSCOPE_FRAME_POINTERS`. It is cheaper, and needs a build that has them.
    ///
    /// ```
    /// perfscope::Config::new().sample("page-faults").frame_pointers(true).install()?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn frame_pointers(self, frame_pointers: bool) -> Config {
        Config {
            frame_pointers,
            ..self
        }
    }
}

impl Config {
    /// Turns off what means nothing under the simulator, with a message for each.
    #[doc(hidden)]
    pub fn drop_what_needs_a_real_machine(&mut self) -> Vec<String> {
        Vec::from_iter(SETTINGS.iter().filter_map(|it| it.drop_for_simulator(self)))
    }
}

fn unless_blank(text: String) -> Option<String> {
    Some(text).filter(|text| !text.trim().is_empty())
}
