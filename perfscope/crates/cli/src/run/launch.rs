//! Runs the program once, and adds up what every process beneath it recorded.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use perfscope_profile::error::Error;
use perfscope_profile::profile::Profile;
use perfscope_record::plan::simulated;
use perfscope_record::sys::callgrind::LOG_NOT_OPENED;

use super::inbox::{Inbox, NOT_HANDED_OVER, NOT_SIMULATED};
use super::progress;
use super::settings::Settings;
use super::turns::Streams;
use super::watch::{Watch, Watcher};
use crate::run::child::Supervisor;
use crate::surroundings;
use crate::valgrind::{self, Valgrind};

/// How long any process that outlives the program is waited for, since it may yet enter a region.
/// It may also be a compiler's cache or another daemon, which never ends.
const WAIT_FOR_ANY: Duration = Duration::from_secs(1);

/// The same for one that has entered a region.
const WAIT_FOR_COUNTED: Duration = Duration::from_secs(10);

const LOOK_EVERY: Duration = Duration::from_millis(2);

const LEFT_RUNNING: &str =
    "the program has left processes running, and what they go on to do is not counted";

/// How the program ended, and what it recorded.
pub(super) struct FinishedRun {
    /// A failure here is the simulator's, or that of a later run which could not be made.
    pub(super) status: Result<ExitStatus, LaunchFailure>,
    pub(super) profile: Profile,
}

pub(super) enum LaunchFailure {
    CannotStart(io::Error),
    Other(Error),
}

impl LaunchFailure {
    /// The message, and the status that a shell would give.
    pub(super) fn explain(&self, program: &OsStr) -> (String, u8) {
        match self {
            LaunchFailure::CannotStart(cause) => {
                let is_missing: bool = cause.kind() == ErrorKind::NotFound;
                let name = program.display();
                let hint: String = match is_missing && Path::new(program).is_file() {
                    true if !name.to_string().contains('/') => {
                        format!("; did you mean `./{name}`?")
                    }
                    _ => String::new(),
                };
                let status: u8 = if is_missing { 127 } else { 126 };
                (format!("cannot run `{name}`: {cause}{hint}"), status)
            }
            LaunchFailure::Other(error) => (error.to_string(), crate::BAD_INPUT),
        }
    }
}

pub(super) struct Launcher<'a> {
    /// The program, and then its arguments.
    pub(super) words: &'a [OsString],
    settings: &'a Settings,
    /// For programs that are being compared: what takes the place of their standard streams.
    pub(super) streams: Option<&'a Streams>,
    pub(super) supervisor: Supervisor,
    watcher: Option<Watcher>,
    /// What earlier runs have left behind, which is not waited for again.
    daemons: BTreeSet<u32>,
}

impl<'a> Launcher<'a> {
    pub(super) fn new(words: &'a [OsString], settings: &'a Settings) -> Self {
        Launcher {
            words,
            settings,
            streams: None,
            watcher: (settings.valgrind.is_none())
                .then(|| Watcher::new(&settings.config))
                .flatten(),
            supervisor: Supervisor::new(),
            daemons: BTreeSet::new(),
        }
    }

    /// Ends the supervision of signals.
    pub(super) fn into_watcher(self) -> Option<Watcher> {
        self.watcher
    }

    pub(super) fn run(&mut self) -> Result<FinishedRun, LaunchFailure> {
        let mut inbox: Inbox = Inbox::new().map_err(LaunchFailure::Other)?;
        let valgrind: Option<&Valgrind> = self.settings.valgrind.as_ref();
        let watch: Option<Watch> = self.watcher.as_ref().map(|it| it.begin(inbox.path()));
        let status: ExitStatus = match valgrind {
            None => self.supervise(None, &inbox, watch.as_ref())?,
            Some(valgrind) => {
                let command: Command = valgrind.command(inbox.path());
                progress::while_showing(|| self.supervise(Some(command), &inbox, None))?
            }
        };
        if !status.success() {
            valgrind::show_complaints(inbox.path());
        }
        let have_all_ended: bool = self.wait_for_the_rest(&inbox);

        let watch: Option<Watch> = watch.map(Watch::stopped);
        // The program has run, so its status must not be lost with its profiles.
        let mut profile: Profile =
            inbox
                .collect(valgrind.is_some())
                .unwrap_or_else(|error| Profile {
                    warnings: Vec::from([format!("{NOT_HANDED_OVER}{error}")]),
                    ..Profile::default()
                });
        if let Some((watcher, watch)) = self.watcher.as_mut().zip(watch) {
            profile = watcher.finish(watch, profile, &self.supervisor.spent());
        }
        if !have_all_ended {
            profile.warn(LEFT_RUNNING.to_owned());
        }
        (profile.host).set_command(self.words, self.settings.config.arguments);
        if let Some(valgrind) = valgrind {
            valgrind.complete(&mut profile, inbox.path(), &inbox.marked_processes());
        }
        let status: Result<ExitStatus, LaunchFailure> =
            match why_incomplete(&profile).or(valgrind.and(why_not_simulated(&profile))) {
                Some(cause) if status.success() => Err(LaunchFailure::Other(Error::new(cause))),
                _ => Ok(status),
            };
        Ok(FinishedRun { status, profile })
    }

    /// Runs the program, as the arguments of a `simulator` if there is one.
    fn supervise(
        &mut self,
        simulator: Option<Command>,
        inbox: &Inbox,
        watch: Option<&Watch>,
    ) -> Result<ExitStatus, LaunchFailure> {
        let mut words: Vec<OsString> = self.words.to_vec();
        let is_padded: bool = self.settings.valgrind.is_some() || self.streams.is_some();
        if is_padded && Path::new(&words[0]).is_file() {
            words[0] = surroundings::padded(&words[0]).into();
        }
        let first_argument: usize = simulator.is_none().into();
        let mut command: Command = simulator.unwrap_or_else(|| Command::new(&words[0]));
        command.args(&words[first_argument..]);
        command.envs(self.settings.variables.iter().cloned());
        command.env("PERFSCOPE_OUTPUT", inbox.address(is_padded));
        if let Some(streams) = self.streams {
            streams
                .connect(&mut command)
                .map_err(LaunchFailure::CannotStart)?;
        }
        if is_padded {
            surroundings::pad_environment(&mut command, &words);
        }
        let tracing = watch.and_then(|it| it.tracing(&mut self.supervisor.tracer));
        self.supervisor
            .run(command, tracing)
            .map_err(LaunchFailure::CannotStart)
    }

    /// Whether every process of this run ended in time.
    fn wait_for_the_rest(&mut self, inbox: &Inbox) -> bool {
        let start = Instant::now();
        loop {
            let orphans: Option<Vec<u32>> = self.supervisor.orphans();
            let has_new_orphans: bool = (orphans.as_ref())
                .is_none_or(|ids| ids.iter().any(|id| !self.daemons.contains(id)));
            let patience: Duration = match inbox.awaits_a_profile() {
                true => WAIT_FOR_COUNTED,
                false if has_new_orphans => WAIT_FOR_ANY,
                false => return true,
            };
            // After Ctrl-C the others are writing their profiles, which takes little time.
            let is_hurried: bool = self.supervisor.ending().is_some();
            if start.elapsed() >= if is_hurried { WAIT_FOR_ANY } else { patience } {
                self.daemons = orphans.into_iter().flatten().collect();
                return false;
            }
            std::thread::sleep(LOOK_EVERY);
        }
    }
}

/// Why some counts never reached the command, if so. That fails the run, or CI would pass on
/// partial counts.
fn why_incomplete(profile: &Profile) -> Option<String> {
    let is_loss = |warning: &String| {
        [NOT_HANDED_OVER, LOG_NOT_OPENED]
            .iter()
            .any(|it| warning.starts_with(it))
    };
    (profile.warnings.iter().find(|it| is_loss(it))).cloned()
}

/// A job that asked for simulated counts must not pass with none.
fn why_not_simulated(profile: &Profile) -> Option<String> {
    let failed_check = simulated::failed_check();
    match profile.unavailable.values().any(|it| *it == failed_check) {
        true => Some(failed_check.to_string()),
        false => (profile.warnings.iter().any(|it| it == NOT_SIMULATED) && profile.rows.is_empty())
            .then(|| "no process was simulated".to_owned()),
    }
}
