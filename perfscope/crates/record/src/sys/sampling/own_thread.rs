//! The threads that the library starts for itself, whose work is no part of the program's.

use std::io;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use crate::sys::usage::{self, Usage};
use crate::sys::{allocations, signal, threads};

pub(crate) const NAME: &str = "perfscope";

/// Rust's default, which the environment could otherwise change.
const STACK_BYTES: usize = 2 << 20;

/// The threads that collect samples, that report and that listen.
static COLLECTOR: OwnThread = OwnThread::new();
static REPORTER: OwnThread = OwnThread::new();
static LISTENER: OwnThread = OwnThread::new();
static ALL: [&OwnThread; 3] = [&COLLECTOR, &REPORTER, &LISTENER];

const STARTING: u32 = u32::MAX;

/// CPU time, and then the fields of a [`Usage`].
type Figures = [AtomicU64; 5];

struct OwnThread {
    /// 0 if there is none, or [`STARTING`].
    id: AtomicU32,
    /// What earlier threads used for the same job: each window of sampling has its own collector.
    earlier: Figures,
    /// That, and what this thread had used at its last pause.
    noted: Figures,
}

impl OwnThread {
    const fn new() -> OwnThread {
        OwnThread {
            id: AtomicU32::new(0),
            earlier: [const { AtomicU64::new(0) }; 5],
            noted: [const { AtomicU64::new(0) }; 5],
        }
    }

    fn is_caller(&self) -> bool {
        self.id.load(SeqCst) == threads::thread_id()
    }

    fn cpu_ns(&self) -> u64 {
        let id: Option<u32> = Some(self.id.load(SeqCst)).filter(|id| ![0, STARTING].contains(id));
        match id.and_then(usage::thread_cpu_ns) {
            Some(ns) => self.earlier[0].load(SeqCst) + ns,
            None => self.noted[0].load(SeqCst),
        }
    }
}

where_sampling_works! {
    pub(crate) fn start_collector(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
        start(&COLLECTOR, work)
    }

    /// False in a collector that a later one has replaced.
    pub(crate) fn is_collector() -> bool {
        COLLECTOR.is_caller()
    }
}

pub(crate) fn start_reporter(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    start(&REPORTER, work)
}

#[cfg(target_os = "linux")]
pub(crate) fn start_listener(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    start(&LISTENER, work)
}

/// The thread takes none of the program's signals, and its allocations are not counted. It must
/// return once [`is_program_gone`], or it would keep the process alive.
fn start(own: &'static OwnThread, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    own.id.store(STARTING, SeqCst);
    for (earlier, noted) in own.earlier.iter().zip(&own.noted) {
        earlier.store(noted.load(SeqCst), SeqCst);
    }
    let thread = (std::thread::Builder::new().name(NAME.to_owned())).stack_size(STACK_BYTES);
    let started = signal::with_signals_blocked(|| thread.spawn(|| run(own, work)));
    started.map(drop).inspect_err(|_| own.id.store(0, SeqCst))
}

fn run(own: &OwnThread, work: impl FnOnce()) {
    let id: u32 = threads::thread_id();
    own.id.store(id, SeqCst);
    allocations::uncounted(work);
    note_own_usage();
    // One of the program's threads may get this id next.
    _ = own.id.compare_exchange(id, 0, SeqCst, SeqCst);
}

/// [`start_reporter`] without Rust's allocator, which the handler may have interrupted. The caller
/// goes on taking signals, in case this hangs. False if no thread could be started.
#[cfg(all(target_os = "linux", not(miri)))]
pub(crate) fn start_reporter_from_handler(work: fn()) -> bool {
    use std::ffi::c_void;

    extern "C" fn begin(work: *mut c_void) -> *mut c_void {
        // SAFETY: the argument is the function below, and the name is a C string.
        let work: fn() = unsafe {
            libc::prctl(libc::PR_SET_NAME, c"perfscope".as_ptr());
            std::mem::transmute(work)
        };
        signal::with_signals_blocked(|| crate::sys::panics::contain(|| run(&REPORTER, work)));
        std::ptr::null_mut()
    }
    // SAFETY: the attributes are initialised before they are used, and hold nothing to free.
    unsafe {
        let (mut thread, mut attributes): (libc::pthread_t, libc::pthread_attr_t) =
            std::mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, STACK_BYTES);
        libc::pthread_attr_setdetachstate(&mut attributes, libc::PTHREAD_CREATE_DETACHED);
        libc::pthread_create(&mut thread, &attributes, begin, work as *mut c_void) == 0
    }
}

pub(crate) fn forget_after_fork() {
    for own in ALL {
        own.id.store(0, SeqCst);
        (own.earlier.iter().chain(&own.noted)).for_each(|it| it.store(0, SeqCst));
    }
}

/// The ids of the program's own live threads.
pub(crate) fn ids_of_program() -> io::Result<Vec<u32>> {
    let own = || ALL.map(|it| it.id.load(SeqCst));
    // The wait is limited, since no thread can start while the caller is in a library's constructor.
    for _ in (0..1000).take_while(|_| own().contains(&STARTING)) {
        std::thread::sleep(Duration::from_millis(1));
    }
    let mut ids: Vec<u32> = threads::thread_ids()?;
    ids.retain(|id| !own().contains(id));
    Ok(ids)
}

/// Each of the library's threads calls this to publish its own usage. Another thread could get it
/// only from procfs, which is slow.
pub(crate) fn note_own_usage() {
    let Some(own) = ALL.into_iter().find(|it| it.is_caller()) else {
        return;
    };
    let used: Usage = usage::of_this_thread().unwrap_or_default();
    let figures: [u64; 5] = [
        usage::thread_cpu_ns(threads::thread_id()).unwrap_or(0),
        used.minor_faults,
        used.major_faults,
        used.voluntary_switches,
        used.involuntary_switches,
    ];
    for ((noted, earlier), figure) in own.noted.iter().zip(&own.earlier).zip(figures) {
        noted.store(earlier.load(SeqCst) + figure, SeqCst);
    }
}

/// The process's CPU time, less that of the library's threads.
pub(crate) fn cpu_ns_of_program() -> Option<u64> {
    let own: u64 = ALL.into_iter().map(OwnThread::cpu_ns).sum();
    Some(usage::process_cpu_ns()?.saturating_sub(own))
}

/// The process's totals, less those of the library's threads.
pub(crate) fn usage_of_program() -> Option<Usage> {
    let [_, minor, major, voluntary, involuntary]: [u64; 5] =
        std::array::from_fn(|field| ALL.iter().map(|it| it.noted[field].load(SeqCst)).sum());
    let all: Usage = usage::of_process()?;
    Some(Usage {
        minor_faults: all.minor_faults.saturating_sub(minor),
        major_faults: all.major_faults.saturating_sub(major),
        voluntary_switches: all.voluntary_switches.saturating_sub(voluntary),
        involuntary_switches: all.involuntary_switches.saturating_sub(involuntary),
    })
}

/// Whether all of the program's own threads have ended.
pub(crate) fn is_program_gone() -> bool {
    threads::has_only_threads_named(NAME)
}
