//! Runs the program once, and adds up what every process beneath it recorded.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use super::inbox::Inbox;
use crate::error::Error;
use crate::output::notice;
use crate::profile::Profile;
use crate::sys::child::Supervisor;

/// How long any process that outlives the program is waited for, since it may yet enter a region.
/// It may also be a compiler's cache or another daemon, which never ends.
const WAIT_FOR_ANY: Duration = Duration::from_secs(1);

/// The same for one that has entered a region.
const WAIT_FOR_COUNTED: Duration = Duration::from_secs(10);

const LOOK_EVERY: Duration = Duration::from_millis(2);

/// How the program ended, and what it recorded.
pub(super) struct Ended {
    /// A failure here is that of a later run, which could not be made.
    pub(super) status: Result<ExitStatus, Failure>,
    pub(super) profile: Profile,
}

pub(super) enum Failure {
    CannotStart(io::Error),
    Other(Error),
}

impl Failure {
    /// The message, and the status that a shell would give.
    pub(super) fn explain(&self, program: &OsStr) -> (String, u8) {
        match self {
            Failure::CannotStart(cause) => {
                let is_missing: bool = cause.kind() == ErrorKind::NotFound;
                let name = program.display();
                let hint: String = match is_missing && std::path::Path::new(program).is_file() {
                    true if !name.to_string().contains('/') => {
                        format!("; did you mean `./{name}`?")
                    }
                    _ => String::new(),
                };
                let status: u8 = if is_missing { 127 } else { 126 };
                (format!("cannot run `{name}`: {cause}{hint}"), status)
            }
            Failure::Other(error) => (error.to_string(), crate::cli::BAD_INPUT),
        }
    }
}

pub(super) struct Launcher<'a> {
    /// The program, and then its arguments.
    words: &'a [OsString],
    variables: &'a [(OsString, OsString)],
    pub(super) supervisor: Supervisor,
    /// An earlier run has left a process behind, so to find one is no reason to wait.
    has_daemons: bool,
}

impl<'a> Launcher<'a> {
    pub(super) fn new(words: &'a [OsString], variables: &'a [(OsString, OsString)]) -> Self {
        Launcher {
            words,
            variables,
            supervisor: Supervisor::new(),
            has_daemons: false,
        }
    }

    pub(super) fn run(&mut self) -> Result<Ended, Failure> {
        let inbox: Inbox = Inbox::new().map_err(Failure::Other)?;
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]);
        command.envs(self.variables.iter().cloned());
        command.env("PERFSCOPE_OUTPUT", inbox.address());
        let status: ExitStatus = self.supervisor.run(command).map_err(Failure::CannotStart)?;
        self.wait_for_the_rest(&inbox);

        // The program has run, so its status must not be lost with its profiles.
        let mut profile: Profile = inbox.collect().unwrap_or_else(|error| Profile {
            warnings: vec![error.to_string()],
            ..Profile::default()
        });
        let words = self
            .words
            .iter()
            .map(|word| word.to_string_lossy().into_owned());
        profile.host.command = words.collect();
        Ok(Ended {
            status: Ok(status),
            profile,
        })
    }

    fn wait_for_the_rest(&mut self, inbox: &Inbox) {
        let start = Instant::now();
        loop {
            let has_orphans: bool = self.supervisor.has_orphans();
            let patience: Duration = match inbox.awaits_a_profile() {
                true => WAIT_FOR_COUNTED,
                false if has_orphans && !self.has_daemons => WAIT_FOR_ANY,
                false => return,
            };
            // After Ctrl-C the others are writing their profiles, which takes little time.
            let is_hurried: bool = self.supervisor.ending().is_some();
            if start.elapsed() >= if is_hurried { WAIT_FOR_ANY } else { patience } {
                break;
            }
            std::thread::sleep(LOOK_EVERY);
        }
        if !std::mem::replace(&mut self.has_daemons, true) {
            notice(
                "the program has left processes running, and what they go on to do is not counted",
            );
        }
    }
}
