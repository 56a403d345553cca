//! What is done once, at the first region: reading the settings and making the plan.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use once_cell::race::OnceBox;
use perfscope_events::machine::Machine;
use perfscope_events::machine::sysfs::KernelDir;
use perfscope_os::files;
use perfscope_os::process;
use perfscope_os::seccomp;
use perfscope_profile::output::{
    Destination, claim_file, handover, notice, parse_destinations, pattern,
};
use perfscope_profile::profile::Host;

use super::watch::Signals;
use super::{ResolvedConfig, install, reporter};
use crate::config::{Config, SETTINGS, parse_globs};
use crate::counters::KernelProbe;
use crate::plan::{self, Mistakes, Plan, Problem};
use crate::record::sampling::{self, SamplePlan};
use crate::record::{Setup, heap, this_thread};
use crate::sys::callgrind;
use crate::sys::clock::Clock;
use crate::sys::jiffies::Jiffies;
use crate::sys::panics;
use crate::sys::plugin::Plugin;
use crate::sys::threads::ThreadEndHook;

/// What start-up decided. A forked child goes on using its parent's.
pub(crate) struct Startup {
    pub setup: Setup,
    pub(crate) thread_end: ThreadEndHook,
    pub(super) plugin: Option<Plugin>,
    pub(super) host: Host,
    pub(super) destinations: Vec<Destination>,
    pub(super) signals: Signals,
    pub(super) interval: Option<Duration>,
}

impl Config {
    /// Lets the environment override the settings, unless the program is privileged. Returns the
    /// mistakes in it, and what was left out.
    #[doc(hidden)]
    pub fn apply_environment(&mut self) -> Vec<String> {
        let mistakes: Vec<String> = match process::is_privileged() {
            true => self.leave_out_callers_paths(),
            // A copy of the whole environment would move the program's heap, and so change its
            // counts. The command has looked for misspelt names already.
            false if callgrind::attach() => self.apply(SETTINGS.iter().filter_map(|setting| {
                Some((setting.variable.into(), std::env::var_os(setting.variable)?))
            })),
            false => self.apply(std::env::vars_os()),
        };
        // With this setting no system call is tried in a child process. That has to hold from here,
        // since the first such trial comes before the plan is made.
        if self.perf_event.is_some() {
            seccomp::forbid_trials();
        }
        mistakes
    }
}

impl Startup {
    /// `None` if counting is turned off.
    pub(super) fn get() -> Option<&'static Startup> {
        static STARTUP: OnceBox<Startup> = OnceBox::new();
        STARTUP
            .get_or_try_init(|| Startup::run().map(Box::new).ok_or(()))
            .ok()
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &str> {
        self.destinations.iter().filter_map(Destination::file)
    }

    pub(super) fn is_under_run(&self) -> bool {
        self.files().any(handover::is_address)
    }

    fn run() -> Option<Startup> {
        let mut config: Config = install::take();
        let mut mistakes: Vec<String> = config.apply_environment();
        if !config.enabled {
            heap::stop();
            return None;
        }
        files::limit_stalls();
        let (destinations, _) = parse_destinations(config.output.as_deref().unwrap_or_default());
        let destinations: Vec<Destination> = (destinations.into_iter().map(anchored))
            .map(|destination| apart_from_other_copies(destination, &mut mistakes))
            .collect();
        config.timeline |= destinations.iter().any(Destination::is_timeline);
        if callgrind::attach() {
            mistakes.extend(config.drop_what_needs_a_real_machine());
        }
        let mut files = destinations.iter().filter_map(Destination::file);
        let command_directory: Option<&Path> = files.find_map(handover::directory_of);
        // The command's counters would be in the way of the plan's trials. It has none under the simulator.
        command_directory
            .filter(|_| !callgrind::attach() && !super::IS_UNMARKED.load(Relaxed))
            .inspect(|it| sampling::announce(it));
        let (mut setup, in_settings) = Setup::from_config(&config);
        setup.command_directory = command_directory.map(Path::to_owned);
        mistakes.extend(in_settings);
        let (skip, _) = parse_globs(config.skip.as_deref().unwrap_or_default());
        (setup.skip, setup.budget) = (skip, config.budget_in_force());
        (setup.slowest, setup.has_timeline) = (config.slowest, config.timeline);
        setup.listens = config.listen;
        if setup.plan.is_simulated() {
            (setup.clock, setup.budget) = (Clock::stopped(), None);
        } else if setup.budget.is_some() {
            setup.jiffies = Jiffies::find();
        }
        setup.sample = SamplePlan::new(&config, &setup.machine, &setup.plan).unwrap_or_default();
        match setup.plan.heap_events.is_empty() {
            true => heap::stop(),
            false => heap::begin(config.heap_interval),
        }
        mistakes.iter().for_each(|mistake| notice(mistake));
        mistakes.append(&mut setup.plan.warnings);
        setup.plan.warnings = mistakes;

        let mut host: Host = describe_host(&setup.machine);
        if config.arguments {
            host.set_command(std::env::args_os(), true);
        }

        let signals: Signals = match config.signals {
            Some(true) => Signals::Watched,
            // How a process ends is its program's business, and not a plug-in's.
            None if !Plugin::is_this_one() => Signals::OnDemand,
            _ => Signals::Untouched,
        };
        process::at_exit(reporter::at_exit);
        if signals != Signals::Untouched && !destinations.is_empty() {
            panics::before_abort(reporter::at_panic);
        }
        Some(Startup {
            plugin: Plugin::keep_loaded(),
            thread_end: ThreadEndHook::new(|| _ = panics::contain(this_thread::retire)),
            host,
            setup,
            destinations,
            signals,
            interval: config.interval,
        })
    }
}

impl Setup {
    /// Plans what `config` asks for, by trying it on the calling thread. Also returns the mistakes
    /// in the settings, which are left out.
    pub fn from_config(config: &Config) -> (Setup, Mistakes) {
        let clock = Clock::calibrate();
        let ResolvedConfig {
            machine,
            wanted,
            mistakes,
        } = ResolvedConfig::of(config, callgrind::attach());
        let plan: Plan = plan::fit(&wanted, &machine, &KernelProbe, config);
        let opens_on_each_cpu: bool = config.aggregate.is_by_cpu() || plan.needs_residency_clocks;
        let setup = Setup {
            config: config.clone(),
            cpus: if opens_on_each_cpu {
                machine.present_cpus()
            } else {
                Vec::new()
            },
            plan,
            machine,
            clock: clock.finish(),
            aggregate: config.aggregate,
            compensates: config.compensate,
            skip: Vec::new(),
            budget: None,
            jiffies: None,
            sample: None,
            command_directory: None,
            slowest: 0,
            has_timeline: false,
            listens: false,
        };
        (setup, mistakes)
    }

    /// Plans events and metrics that were named in code, for counters that are no part of the
    /// recording. Only the variables that describe the machine, or define names, apply to those.
    pub fn standalone(events: &str, metrics: &str) -> Result<Setup, String> {
        let mut environment = Config::new();
        environment.apply_environment();
        let config = Config {
            pmu_events: environment.pmu_events,
            cpu_id: environment.cpu_id,
            registers: environment.registers,
            perf_event: environment.perf_event,
            metrics_file: environment.metrics_file.filter(|_| !metrics.is_empty()),
            is_standalone: true,
            ..Config::new().events(events).metrics(metrics)
        };
        let (setup, mistakes) = Setup::from_config(&config);
        let describe = |problem: Problem| match problem.setting {
            "PERFSCOPE_EVENTS" | "PERFSCOPE_METRICS" => problem.message,
            variable => format!("{variable}: {}", problem.message),
        };
        let mut messages: Vec<String> = mistakes.in_tables;
        messages.extend(mistakes.in_settings.into_iter().map(describe));
        match messages.is_empty() {
            true => Ok(setup),
            false => Err(messages.join("; ")),
        }
    }
}

/// This machine and process, without the program's arguments.
pub fn describe_host(machine: &Machine) -> Host {
    let kernel = KernelDir::new("/proc/sys/kernel");
    let mut host = Host {
        hostname: kernel.read("hostname").unwrap_or_default(),
        kernel: kernel.read("osrelease").unwrap_or_default(),
        cpu: machine.cpu_model().unwrap_or_default(),
        pid: std::process::id(),
        ..Host::default()
    };
    // Under the simulator the command fills this in, and the program's name must not move its heap.
    if !callgrind::attach() {
        host.set_command(std::env::args_os(), false);
    }
    host
}

/// The program may change its directory before it exits.
fn anchored(destination: Destination) -> Destination {
    let Destination::File(name) = destination else {
        return destination;
    };
    if Path::new(&name).is_absolute() {
        return Destination::File(name);
    }
    let directory: Option<PathBuf> = std::env::current_dir().ok();
    // A `%` in the directory's own name is no part of the user's pattern.
    let directory: Option<String> = directory
        .as_deref()
        .and_then(Path::to_str)
        .map(pattern::escape);
    let path: PathBuf = Path::new(&directory.unwrap_or_default()).join(name);
    Destination::File(path.to_string_lossy().into_owned())
}

fn apart_from_other_copies(destination: Destination, warnings: &mut Vec<String>) -> Destination {
    let Some((name, other_name)) =
        (destination.file()).and_then(|name| Some((name, claim_file(name)?)))
    else {
        return destination;
    };
    // The warning is saved, and the directory is often the working one, which nobody typed.
    let [theirs, ours] =
        [name, &other_name].map(|path| Path::new(path).file_name().unwrap_or_default().display());
    warnings.push(format!(
        "another copy of perfscope in this process writes {theirs}, so this one writes {ours}"
    ));
    Destination::File(other_name)
}
