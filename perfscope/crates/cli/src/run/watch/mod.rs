//! Watches a run from outside. It counts a program that has no marks, and samples any.

mod tracer;

use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use perfscope_events::reason::Reason;
use perfscope_profile::profile::{Aggregate, Profile, WHOLE_PROGRAM};
use perfscope_record::config::Config;
use perfscope_record::record::sampling::{OutsideSampler, Request, SamplePlan};
use perfscope_record::record::{Setup, WholeProgram};
use perfscope_record::sys::sampling::link::{self, Link};
pub(super) use tracer::Tracer;

use super::spent::Spent;

const NO_ALLOCATOR: &str = "the heap was not sampled: the program needs perfscope's allocator, as in \
    `#[global_allocator] static ALLOCATOR: perfscope::Allocator<System> = perfscope::Allocator::new(System);`";

/// The state that repeated runs share.
pub(super) struct Watcher {
    setup: &'static Setup,
    wants_heap: bool,
    /// Sampled files that have been deleted since. Only these descriptors still lead to them.
    deleted_files: Vec<std::fs::File>,
}

/// The counters, sampler and threads that watch one run.
pub(super) struct Watch {
    shared: Arc<Shared>,
    directory: PathBuf,
    collecting: Option<JoinHandle<()>>,
    answering: Option<JoinHandle<()>>,
}

struct Shared {
    /// Closed once a process has said that it counts itself. Left open, they would compete for its
    /// hardware counters and slow its context switches.
    counters: Mutex<Option<WholeProgram>>,
    sampler: Option<Arc<OutsideSampler>>,
    /// Why the command takes no samples, though it was asked to.
    obstacle: Mutex<Option<Reason>>,
    is_over: AtomicBool,
}

fn locked<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Watcher {
    pub(super) fn new(config: &Config) -> Option<Watcher> {
        config.enabled.then(|| {
            // Waits and the heap cannot be measured from outside.
            let wants_heap: bool = config.heap;
            let config: Config = config.clone().waits(false).heap(false);
            let (mut setup, _) = Setup::from_config(&config);
            setup.sample =
                SamplePlan::new(&config, &setup.machine, &setup.plan).unwrap_or_default();
            Watcher {
                setup: Box::leak(Box::new(setup)),
                wants_heap,
                deleted_files: Vec::new(),
            }
        })
    }

    /// Watches the program that the calling thread starts next. Its processes can reach the command
    /// through `directory`.
    pub(super) fn begin(&self, directory: &Path) -> Watch {
        let sampler = (self.setup.sample.as_ref())
            .map(|plan| OutsideSampler::open(plan, self.setup.aggregate));
        let shared = Arc::new(Shared {
            counters: Mutex::new(Some(WholeProgram::open(self.setup))),
            obstacle: Mutex::new(sampler.as_ref().and_then(|it| it.as_ref().err().cloned())),
            sampler: sampler.and_then(Result::ok).map(Arc::new),
            is_over: AtomicBool::new(false),
        });
        let spawn = |work: Box<dyn FnOnce(&Shared) + Send>| {
            let shared: Arc<Shared> = Arc::clone(&shared);
            thread::Builder::new().spawn(move || work(&shared))
        };
        let answering = link::listen(directory)
            .and_then(|it| spawn(Box::new(move |shared| shared.answer(&it))));
        let has_rings: bool =
            (shared.sampler.as_ref()).is_some_and(|it| it.timer_period().is_none());
        let collecting = has_rings.then(|| spawn(Box::new(Shared::collect)));
        Watch {
            collecting: collecting.and_then(Result::ok),
            answering: answering.ok(),
            directory: directory.to_owned(),
            shared,
        }
    }

    /// The run's profile, from what its processes `handed_over` and what was seen from outside.
    pub(super) fn finish(&mut self, watch: Watch, handed_over: Profile, spent: &Spent) -> Profile {
        let shared: &Shared = &watch.shared;
        // A marked process that left nothing has a warning, and must not pass for an unmarked one.
        let is_unmarked: bool = match &handed_over.rows[..] {
            [] => handed_over.warnings.is_empty(),
            // It has sampled its heap, and only figures for the whole can be joined to those.
            [row] => row.name() == WHOLE_PROGRAM && handed_over.aggregate == Aggregate::Global,
            _ => false,
        };
        let whole = locked(&shared.counters).take().filter(|_| is_unmarked);
        let mut profile: Profile =
            match whole.and_then(|it| it.finish(spent.elapsed, spent.usage).ok()) {
                None => handed_over,
                Some(mut profile) => {
                    profile.host = perfscope_record::lifecycle::describe_host(&self.setup.machine);
                    profile.host.pid = spent.program;
                    if self.wants_heap && handed_over.rows.is_empty() {
                        profile.warn(NO_ALLOCATOR.to_owned());
                    }
                    add_heap(&mut profile, handed_over);
                    profile
                }
            };
        match (
            locked(&shared.obstacle).take(),
            &shared.sampler,
            &self.setup.sample,
        ) {
            (Some(reason), _, Some(plan)) if profile.samples.is_none() => {
                profile.warn(format!("{} was not sampled: {reason}", plan.name));
            }
            (None, Some(sampler), _) => {
                let files = sampler.finish(&mut profile, spent.usage.1).into_iter();
                (self.deleted_files)
                    .extend(files.filter(|it| it.metadata().is_ok_and(|it| it.nlink() == 0)));
            }
            _ => {}
        }
        profile
    }

    pub(super) fn name_samples(&self, profile: &mut Profile) {
        let path = |file: &std::fs::File| format!("/proc/self/fd/{}", file.as_raw_fd()).into();
        perfscope_symbols::name_with_open_files(
            profile,
            &Vec::from_iter(self.deleted_files.iter().map(path)),
        );
    }
}

/// Adds what a program with no marks knows of its own heap to what was seen of it from `outside`.
fn add_heap(outside: &mut Profile, mut inside: Profile) {
    let ([row], [own_row]) = (&mut outside.rows[..], &inside.rows[..]) else {
        return;
    };
    for (event, &count) in inside.events.iter().zip(&own_row.counts) {
        let known: Option<usize> = outside.events.iter().position(|it| it.key == event.key);
        match known {
            Some(_) if count.is_none() => continue,
            Some(at) => (outside.events[at], row.counts[at]) = (event.clone(), count),
            None => {
                outside.events.push(event.clone());
                row.counts.push(count);
            }
        }
        outside.unavailable.remove(&event.key);
        (outside.unavailable).extend(inside.unavailable.remove_entry(&event.key));
    }
    outside.heap = inside.heap;
    inside.warnings.into_iter().for_each(|it| outside.warn(it));
}

impl Watch {
    /// If timers take the samples, sets up `tracer` and returns a function that seizes the program,
    /// given its id.
    pub(super) fn tracing<'a>(
        &'a self,
        tracer: &mut Option<Tracer>,
    ) -> Option<impl FnOnce(u32) + use<'a>> {
        let sampler: &Arc<OutsideSampler> = self.shared.sampler.as_ref()?;
        let period_ns: u64 = sampler.timer_period()?;
        tracer
            .get_or_insert_default()
            .sample_for(Arc::clone(sampler), period_ns);
        Some(|process: u32| {
            *locked(&self.shared.obstacle) = tracer::seize(process).err().map(|cause| {
                Reason::unsupported(format!("perf_event is refused, and so is ptrace: {cause}"))
                    .with_remedy("allow either, or mark `main` with #[perfscope::counted]")
            });
        })
    }

    /// Call before the directory is removed: the socket in it is needed to wake a thread.
    pub(super) fn stopped(mut self) -> Watch {
        self.stop();
        self
    }

    fn stop(&mut self) {
        self.shared.is_over.store(true, Relaxed);
        // A connection wakes the thread from `accept`. Without one it would never end.
        let woken = (self.answering.take()).filter(|_| Link::connect(&self.directory).is_ok());
        for thread in [self.collecting.take(), woken].into_iter().flatten() {
            drop(thread.join());
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Shared {
    fn collect(&self) {
        while let Some(sampler) = self
            .sampler
            .as_ref()
            .filter(|_| !self.is_over.load(Relaxed))
        {
            sampler.collect_and_wait();
        }
    }

    fn answer(&self, listener: &UnixListener) {
        let links = listener
            .incoming()
            .take_while(|_| !self.is_over.load(Relaxed));
        for link in links.map_while(|stream| stream.and_then(Link::new).ok()) {
            match (Request::read(&link), &self.sampler) {
                (Some(Request::CountsItself), _) => *locked(&self.counters) = None,
                (Some(Request::WantsBoard(request)), Some(sampler))
                    if locked(&self.obstacle).is_none() =>
                {
                    sampler.give_board(&link, request);
                }
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn whole_program(wall_ns: u64, counts: Value) -> Profile {
        let row = json!({
            "path": [WHOLE_PROGRAM], "group": null, "calls": 1,
            "wall_ns": {"total": wall_ns, "self": wall_ns}, "counts": counts,
        });
        let saved = json!({"format": 1, "aggregate": "global", "rows": [row]});
        Profile::from_json(&saved.to_string()).unwrap()
    }

    #[test]
    fn a_program_that_samples_its_heap_keeps_what_was_counted_from_outside() {
        let count = |it: u64| json!({"total": it, "self": it, "coverage": 1.0});
        let mut profile = whole_program(900, json!({"page-faults": count(7)}));
        let counts = json!({"page-faults": null, "live-bytes": count(50)});
        add_heap(&mut profile, whole_program(800, counts));
        let row = profile.row(&[WHOLE_PROGRAM]).unwrap();
        assert_eq!(
            (
                row.wall_ns(),
                row.count("page-faults"),
                row.count("live-bytes")
            ),
            (900, Some(7), Some(50))
        );
    }
}
