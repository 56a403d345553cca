//! The life of a recording: its start at the first region, forks, and the reports.

#[cfg(all(feature = "enabled", target_os = "linux", not(miri)))]
mod heap_at_load;
mod install;
#[cfg(target_os = "linux")]
pub mod listener;
mod privileged;
mod reporter;
mod standby;
mod startup;
mod validation;
mod watch;

use std::sync::atomic::{AtomicBool, Ordering};

use once_cell::race::OnceBox;
use once_cell::sync::OnceCell;
use perfscope_os::process;
use perfscope_profile::output::OwnFiles;
use perfscope_profile::profile::{Host, Profile};
pub(crate) use startup::Startup;
pub use startup::describe_host;
pub use validation::ResolvedConfig;

use crate::record::{Recording, this_thread, wakes};
use crate::sys::plugin::Plugin;
use crate::sys::sampling::own_thread;
use crate::sys::{callgrind, descriptors, forks, launch, mappings, panics};

/// Every region reads this, so it shares its cache lines with nothing that is written.
#[repr(align(128))]
struct Switch(AtomicBool);

/// Set once start-up has found that counting is turned off.
static OFF: Switch = Switch(AtomicBool::new(false));

/// One process's recording, and where it is reported.
pub struct Session {
    pub recording: Recording,
    pub(crate) startup: &'static Startup,
    files: OwnFiles,
    turns: reporter::Turns,
    /// Whether an earlier report was tried in a copy of the process.
    has_been_copied: AtomicBool,
}

/// A forked child starts afresh in the next link of this chain. Its parent's locks may have been
/// held, and its parent's cell half filled, by threads that the child does not have.
struct Generation {
    session: OnceCell<Option<Session>>,
    next: OnceBox<Generation>,
}

static FIRST_GENERATION: Generation = Generation::new();

impl Generation {
    const fn new() -> Generation {
        Generation {
            session: OnceCell::new(),
            next: OnceBox::new(),
        }
    }

    fn current() -> &'static Generation {
        (0..descriptors::generation()).fold(&FIRST_GENERATION, |parent, _| {
            parent.next.get_or_init(|| Box::new(Generation::new()))
        })
    }
}

pub(crate) const CAN_RECORD: bool = cfg!(feature = "enabled") && process::HAS_SYSTEM;

/// Set if recording begins only at the exit, to report the heap of a program with no marks. The
/// command must then keep its own counters, which have seen the whole run.
static IS_UNMARKED: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn is_off() -> bool {
    !CAN_RECORD || OFF.0.load(Ordering::Relaxed)
}

/// This process's session, if recording has begun. It allocates nothing, since a forked child may
/// exit with the allocator locked.
pub fn session() -> Option<&'static Session> {
    let forks = &mut (0..descriptors::generation());
    let current: &Generation = forks.try_fold(&FIRST_GENERATION, |parent, _| parent.next.get())?;
    current.session.get()?.as_ref()
}

/// This process's session, which begins now if need be. `None` if counting is off.
pub fn begin() -> Option<&'static Session> {
    // Before anything that a fork could catch half done.
    forks::watch(in_forked_child);
    let start = || panics::contain(Session::start).flatten();
    let session: Option<&Session> = Generation::current().session.get_or_init(start).as_ref();
    if session.is_none() {
        OFF.0.store(true, Ordering::Relaxed);
    }
    session
}

/// Has the process say at its exit why it has no report, if a tracing layer was given no span.
#[cfg(feature = "tracing")]
pub fn expect_spans() {
    use perfscope_profile::output;

    static PROCESS: std::sync::OnceLock<u32> = std::sync::OnceLock::new();
    extern "C" fn explain() {
        if PROCESS.get() != Some(&process::id()) || FIRST_GENERATION.session.get().is_some() {
            return;
        }
        panics::contain(|| {
            let mut config: crate::config::Config = install::take();
            config.apply_environment();
            if config.enabled && !config.output.is_some_and(|list| output::has_none(&list)) {
                output::notice(
                    "there is no report, since the tracing layer was given no span; a filter on the \
                     whole subscriber, as from RUST_LOG, hides spans from every layer, so move it to \
                     the layer that prints, with `.with_filter(…)`",
                );
            }
        });
    }
    if !is_off() && PROCESS.set(process::id()).is_ok() {
        process::at_exit(explain);
    }
}

extern "C" fn in_forked_child() {
    let _errno = process::SavedErrno::save();
    descriptors::disown_after_fork();
    mappings::replace_after_fork();
    own_thread::forget_after_fork();
    this_thread::abandon();
}

/// Whether this process was forked from one that was recording.
fn is_forked() -> bool {
    descriptors::generation() > 0
}

impl Session {
    fn start() -> Option<Session> {
        let startup: &'static Startup = Startup::get()?;
        let files = OwnFiles::of_program(launch::time(), is_forked().then_some(startup.host.pid));
        startup.files().for_each(|name| _ = files.announce(name));
        standby::hold_events_open(&startup.setup.plan);
        wakes::watch_if_counted(&startup.setup);
        watch::begin(startup);
        #[cfg(target_os = "linux")]
        if startup.setup.listens {
            listener::begin();
        }
        Some(Session {
            recording: Recording::new(&startup.setup),
            startup,
            files,
            turns: reporter::Turns::default(),
            has_been_copied: AtomicBool::new(false),
        })
    }

    pub fn reset(&self) {
        self.recording.reset();
    }

    pub fn profile(&self) -> Profile {
        let mut profile = Profile {
            host: Host {
                pid: std::process::id(),
                ..self.startup.host.clone()
            },
            ..self.recording.profile()
        };
        if let Some(path) = self.startup.plugin.as_ref().and_then(Plugin::replaced) {
            profile.warnings.push(format!(
                "{} was replaced, but these figures are from its old code: a plug-in that has been \
                 counted is never unloaded; load the new one under another name",
                path.display()
            ));
        }
        profile.warnings.extend(callgrind::failure_to_open());
        if self.has_been_copied.load(Ordering::Relaxed) {
            profile.warnings.push(
                "page faults are overstated: memory was short, so each report was tried in a copy of \
                 the process, after which the first write to every page faults again; raise \
                 `ulimit -v` or `ulimit -d`, or unset PERFSCOPE_INTERVAL"
                    .to_owned(),
            );
        }
        profile
    }
}
