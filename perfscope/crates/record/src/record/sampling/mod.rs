//! Samples taken inside regions.
//!
//! The kernel writes each thread's samples to a ring, and the thread notes which region they belong
//! to. One thread of the library's, the collector, empties all the rings into one table. Only
//! addresses are kept: the command gives them names.

mod code;
mod collection;
mod plan;
mod table;
mod thread;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use collection::SampleCollection;
use perfscope_events::reason::Reason;
use perfscope_os::process;
use perfscope_profile::profile::Profile;
use plan::SampleMethod;
pub use plan::SamplePlan;
use thread::SampledThread;
pub(crate) use thread::Sampler;

use crate::plan::refusal;
use crate::record::lock::Lock;
use crate::record::{Setup, this_thread};
use crate::sys::panics::contain;
use crate::sys::sampling::{Ring, own_thread, wait_for_any};

/// A ring's size, and the longest that the collector sleeps. A ring that is half full wakes it, but
/// only once it has woken and learnt of that ring.
const STEADY: (u64, Duration) = (128 << 10, Duration::from_millis(100));
const BURSTY: (u64, Duration) = (512 << 10, Duration::from_millis(10));

/// How often the collector looks whether the program's own threads have all ended.
const LAST_THREAD_CHECK: Duration = Duration::from_millis(400);

/// The samples of one process.
#[derive(Default)]
pub(crate) struct Sampling {
    collection: Lock<Option<SampleCollection>>,
    /// The process that has the rings. A copy of it, in which a report is tried, has none.
    process: AtomicU32,
}

impl SampleMethod {
    fn ring_bytes_and_sleep(&self) -> (u64, Duration) {
        if self.may_burst { BURSTY } else { STEADY }
    }
}

impl Sampling {
    /// Begins to sample the calling thread.
    pub fn start(&'static self, setup: &'static Setup) -> Option<Box<Sampler>> {
        let method: &SampleMethod = setup.sample.as_ref()?.method.as_ref().ok()?;
        self.process.store(process::id(), Relaxed);
        let (thread, is_first) = self.collection.with(|collection| {
            let is_first: bool = collection.is_none();
            let collection: &mut SampleCollection =
                collection.get_or_insert_with(|| SampleCollection::new(method, setup.aggregate));
            (
                collection.add_thread(open_ring(method, collection.ring_bytes())),
                is_first,
            )
        })?;
        if is_first {
            self.start_collector(method);
        }
        Some(Box::new(Sampler::new(thread?, self)))
    }

    fn start_collector(&'static self, method: &'static SampleMethod) {
        let collect = || _ = contain(|| self.collect_for_ever(method));
        if let Err(error) = own_thread::start_collector(collect) {
            self.with_collection(|collection| collection.no_collector = Some(error.to_string()));
        }
    }

    /// Returns once the program has no thread of its own left.
    fn collect_for_ever(&self, method: &SampleMethod) {
        this_thread::install(|| None);
        let mut last_check = Instant::now();
        loop {
            let threads: Option<Vec<Arc<SampledThread>>> = self.with_collection(|collection| {
                collection.collect();
                collection.threads().cloned().collect()
            });
            let rings = threads.iter().flatten().map(|thread| &thread.ring);
            wait_for_any(rings, method.ring_bytes_and_sleep().1);
            if last_check.elapsed() >= LAST_THREAD_CHECK {
                if own_thread::is_program_gone() {
                    return;
                }
                last_check = Instant::now();
            }
        }
    }

    /// Adds the samples so far, and any warnings, to a profile that is yet to be regrouped.
    pub(crate) fn add_to(&self, profile: &mut Profile, setup: &Setup) {
        let Some(SamplePlan { name, method }) = &setup.sample else {
            return;
        };
        if let Err(reason) = method {
            return profile.warn(format!("{name} was not sampled: {reason}"));
        }
        let is_original: bool = self.process.load(Relaxed) == process::id();
        let mut add = |collection: &mut Option<SampleCollection>| {
            if let Some(collection) = collection {
                if is_original {
                    collection.collect();
                }
                collection.add_to(profile, name);
            }
        };
        // A copy of the process has no collector, so a lock that the collector held when it was
        // made is never released.
        let added: Option<()> = match is_original {
            true => self.collection.with(&mut add),
            false => self.collection.with_if_free(&mut add).or(Some(())),
        };
        if added.is_none() {
            profile.warn(
                "the samples are missing: a thread was stopped for good inside perfscope, as by a \
                 signal whose handler exits"
                    .to_owned(),
            );
        }
    }

    pub fn reset(&self) {
        self.with_collection(SampleCollection::reset);
    }

    /// Called by the thread itself, as it ends.
    fn retire(&self, thread: &Arc<SampledThread>) {
        self.with_collection(|collection| collection.remove_thread(thread));
    }

    fn with_collection<T>(&self, work: impl FnOnce(&mut SampleCollection) -> T) -> Option<T> {
        (self.process.load(Relaxed) == process::id())
            .then(|| self.collection.with(|it| it.as_mut().map(work))?)?
    }
}

/// A ring that samples the calling thread from now on.
fn open_ring(method: &SampleMethod, bytes_in_use: u64) -> Result<Ring, Reason> {
    let events = Ring::open_events(&method.events).map_err(|it| refusal::of_resources(&it))?;
    let (bytes, _) = method.ring_bytes_and_sleep();
    let ring: Ring = Ring::map(events, method.rate, bytes, bytes_in_use).map_err(|error| {
        Reason::unsupported(format!("no memory could be locked for samples: {error}"))
            .with_remedy("raise `ulimit -l` or kernel.perf_event_mlock_kb")
    })?;
    ring.start().map_err(|it| refusal::of_resources(&it))?;
    Ok(ring)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::sys::perf::Rate;

    pub(super) const METHOD: SampleMethod = SampleMethod {
        events: Vec::new(),
        rate: Rate::Period(1),
        is_clock: false,
        is_hardware: false,
        may_burst: false,
    };

    #[test]
    fn a_report_from_inside_the_collection_says_that_the_samples_are_missing() {
        let (mut setup, _) = Setup::from_config(&Config::new().perf_event(false));
        setup.sample = Some(SamplePlan {
            name: "cycles".into(),
            method: Ok(METHOD),
        });
        let sampling = Sampling::default();
        sampling.process.store(process::id(), Relaxed);
        let mut profile = Profile::default();
        sampling.add_to(&mut profile, &setup);
        assert_eq!(profile.warnings, [""; 0]);
        (sampling.collection).with(|_| sampling.add_to(&mut profile, &setup));
        assert!(profile.warnings[0].starts_with("the samples are missing"));
    }
}
