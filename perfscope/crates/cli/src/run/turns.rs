//! Runs two programs in turns and under like conditions, for `perfscope compare`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::process::{Command, ExitCode, Stdio};
use std::time::SystemTime;

use perfscope_profile::error::Error;
use perfscope_profile::profile::{Aggregate, Profile};

use super::launch::{FinishedRun, Launcher};
use super::settings::Settings;
use super::{RunArguments, SettingFlags, child, repeat};

/// Every run reads the same input, and what it writes is shown only if it fails.
pub(super) struct Streams {
    input: Option<(File, u64)>,
    errors: File,
}

impl Streams {
    pub(super) fn connect(&self, command: &mut Command) -> io::Result<()> {
        match &self.input {
            Some((file, start)) => _ = (&*file).seek(SeekFrom::Start(*start))?,
            None => _ = command.stdin(Stdio::null()),
        }
        self.errors.set_len(0)?;
        (&self.errors).rewind()?;
        command
            .stdout(Stdio::null())
            .stderr(self.errors.try_clone()?);
        Ok(())
    }

    fn show_errors(&self) -> io::Result<u64> {
        (&self.errors).rewind()?;
        io::copy(&mut &self.errors, &mut io::stderr())
    }
}

/// The command has been asked to end, by this signal.
pub(crate) struct Interruption(i32);

impl Interruption {
    pub(crate) fn end(self) -> ExitCode {
        child::end_as(child::killed_by(self.0))
    }
}

pub(crate) struct Turns<'a> {
    launcher: Launcher<'a>,
    /// The old and the new program, each with its arguments.
    programs: &'a [Vec<OsString>; 2],
    /// The sum of each one's runs.
    pub(crate) profiles: [Profile; 2],
}

impl Turns<'_> {
    /// Calls `work`, which takes the turns, and then returns both profiles with its result.
    /// Meanwhile signals go to the program that is running.
    pub(crate) fn with<T>(
        programs: &[Vec<OsString>; 2],
        flags: &SettingFlags,
        simulate: bool,
        work: impl FnOnce(&mut Turns) -> Result<T, Error>,
    ) -> Result<([Profile; 2], T), Error> {
        let settings = Settings::new(&RunArguments {
            settings: flags.clone(),
            simulate,
            program: programs[1].clone(),
            ..RunArguments::default()
        })?;
        let streams = Streams {
            input: repeat::rewindable_input(),
            errors: tempfile::tempfile().map_err(|cause| {
                Error::new(format!("cannot make a file in TMPDIR: {}", cause.kind()))
            })?,
        };
        let mut launcher = Launcher::new(&programs[0], &settings);
        launcher.streams = Some(&streams);
        let mut turns = Turns {
            launcher,
            programs,
            profiles: Default::default(),
        };
        let outcome: T = work(&mut turns)?;
        let (mut profiles, watcher) = (turns.profiles, turns.launcher.into_watcher());
        for profile in &mut profiles {
            super::name_samples(watcher.as_ref(), profile);
        }
        Ok((profiles, outcome))
    }

    pub(crate) fn count(&self) -> usize {
        self.profiles[0].runs.len()
    }

    /// Runs each program once. Chance decides which goes first, since the second may find the
    /// machine warmer. A turn that is interrupted is not kept.
    pub(crate) fn take(&mut self) -> Result<Option<Interruption>, Error> {
        let first: usize = fastrand::bool().into();
        let mut runs: [Profile; 2] = Default::default();
        for side in [first, 1 - first] {
            let outcome: Result<Profile, Error> = self.run(side);
            if let Some(signal) = self.launcher.supervisor.ending() {
                return Ok(Some(Interruption(signal)));
            }
            runs[side] = outcome?;
        }
        for (sum, run) in self.profiles.iter_mut().zip(runs) {
            let earlier = Some(std::mem::take(sum)).filter(|it| !it.runs.is_empty());
            *sum = Profile::merge(earlier.into_iter().chain([run]))?;
        }
        Ok(None)
    }

    fn run(&mut self, side: usize) -> Result<Profile, Error> {
        self.launcher.words = &self.programs[side];
        let (program, started) = (&self.programs[side][0], SystemTime::now());
        let explain = |failure: super::LaunchFailure| Error::new(failure.explain(program).0);
        let FinishedRun { status, profile } = self.launcher.run().map_err(explain)?;
        let status = status.map_err(explain)?;
        if !status.success() {
            let _ = self.launcher.streams.map(Streams::show_errors);
            return Err(Error::new(format!(
                "`{}` failed ({status})",
                program.display()
            )));
        }
        let mut profile: Profile = profile.coarsen(Aggregate::Global)?;
        profile.runs = vec![repeat::totals(&profile, started)];
        Ok(profile)
    }
}
