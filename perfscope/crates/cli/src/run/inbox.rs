//! The directory in which the processes of one run leave their profiles.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use perfscope_profile::error::Error;
use perfscope_profile::output::failures;
use perfscope_profile::output::handover::{self, ENDING};
use perfscope_profile::profile::Profile;
use tempfile::TempDir;

use crate::run::child;
use crate::run::listener::{FailureListener, WriteFailures};
use crate::{parallel, surroundings};

/// How many of the processes that left nothing are named.
const MOST_NAMED: usize = 5;

pub(super) const NOT_SIMULATED: &str = "left out: a process that was not simulated, as when it \
    was built with an older perfscope or its environment was cleared";

/// Begins each warning about counts that were made, but did not reach the command.
pub(super) const NOT_HANDED_OVER: &str = "a process is left out: ";

/// It is removed when dropped.
pub(super) struct Inbox {
    directory: TempDir,
    listener: Option<FailureListener>,
}

impl Inbox {
    pub(super) fn new() -> Result<Inbox, Error> {
        // The path goes into a comma list, in which `%` has a meaning too.
        let fits = |path: &PathBuf| (path.to_str()).is_some_and(|text| !text.contains([',', '%']));
        let parent: PathBuf = (std::path::absolute(std::env::temp_dir()).ok())
            .filter(fits)
            .unwrap_or_else(|| PathBuf::from("/tmp"));
        let mut builder = tempfile::Builder::new();
        // Profiles and Valgrind's logs may hold labels and paths that are not for other users.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let made = builder.prefix("perfscope-").tempdir_in(&parent);
        let directory: TempDir = made.map_err(|cause| {
            Error::new(format!(
                "cannot make a directory in {}: {}; set TMPDIR to one that can be written",
                parent.display(),
                cause.kind()
            ))
        })?;
        Ok(Inbox {
            listener: FailureListener::beside(directory.path()),
            directory,
        })
    }

    pub(super) fn path(&self) -> &Path {
        self.directory.path()
    }

    /// The value of `PERFSCOPE_OUTPUT` that leads here.
    pub(super) fn address(&self, is_padded: bool) -> PathBuf {
        let directory: PathBuf = match is_padded {
            true => surroundings::padded(self.path()),
            false => self.path().to_owned(),
        };
        match &self.listener {
            Some(listener) => failures::address(&directory, &listener.key),
            None => directory.join(format!("%p{ENDING}")),
        }
    }

    /// The ids of the processes that have entered a region.
    pub(super) fn marked_processes(&self) -> BTreeSet<u32> {
        let files: Vec<PathBuf> = self.files().unwrap_or_default();
        files.iter().filter_map(|file| process_id(file)).collect()
    }

    /// Whether a process that has entered a region is still running.
    pub(super) fn awaits_a_profile(&self) -> bool {
        let files: Vec<PathBuf> = self.files().unwrap_or_default();
        (files.iter()).any(|file| is_empty(file) && process_id(file).is_some_and(child::is_running))
    }

    /// The sum of the profiles, with a warning if some are missing from it.
    pub(super) fn collect(&mut self, is_simulated: bool) -> Result<Profile, Error> {
        let failed: WriteFailures = self
            .listener
            .as_mut()
            .map(FailureListener::finish)
            .unwrap_or_default();
        let files: Vec<PathBuf> = self.files().map_err(|cause| {
            Error::new(format!(
                "cannot read the profiles in {}: {cause}",
                self.directory.path().display()
            ))
        })?;
        let (mut due, mut written): (Vec<PathBuf>, Vec<PathBuf>) =
            files.into_iter().partition(|file| is_empty(file));
        // A process that reported a failed write has its own warning below, and is not also
        // lost.
        due.retain(|file| {
            (file.file_name()).is_none_or(|name| !failed.contains_key(&*name.to_string_lossy()))
        });
        let (cut_short, lost): (Vec<PathBuf>, Vec<PathBuf>) =
            (due.into_iter()).partition(|file| handover::part_beside(file).exists());
        written.extend(cut_short.iter().map(|file| handover::part_beside(file)));
        let (mut warnings, mut has_measured_part): (Vec<String>, bool) = (Vec::new(), false);
        let keep = |loaded: Result<Profile, Error>| {
            match loaded {
                // Its times would be Valgrind's.
                Ok(part) if is_simulated && !part.is_simulated() => has_measured_part = true,
                Ok(part) => return Some(part),
                Err(cause) => warnings.push(format!("{NOT_HANDED_OVER}{cause}")),
            }
            None
        };
        let mut sum: Profile = {
            let loaded = parallel::map_lazily(&written, |file| Profile::load(file));
            let mut parts = loaded.filter_map(keep).peekable();
            match parts.peek() {
                None => Profile::default(),
                Some(_) => Profile::merge(parts)?,
            }
        };
        warnings.extend(has_measured_part.then(|| NOT_SIMULATED.to_owned()));
        let has_left_one_out: bool = !warnings.is_empty();
        warnings.extend(BTreeSet::from_iter(failed.values()).into_iter().map(|cause| format!(
            "{NOT_HANDED_OVER}{cause}; TMPDIR needs room, and the program must keep its user"
        )));
        warnings.extend(unfinished(
            &cut_short,
            "counted only up to the last part written by",
        ));
        warnings.extend(unfinished(&lost, "left out:"));
        if has_left_one_out || !lost.is_empty() || !failed.is_empty() {
            sum.mark_as_part();
        }

        sum.warnings.extend(warnings);
        Ok(sum)
    }

    fn files(&self) -> std::io::Result<Vec<PathBuf>> {
        let entries = fs::read_dir(self.directory.path())?.map(|entry| Ok(entry?.path()));
        let mut files: Vec<PathBuf> = entries.collect::<std::io::Result<_>>()?;
        // The rest are parts, and the drafts of processes that were killed as they wrote.
        files.retain(|file| file.to_string_lossy().ends_with(ENDING));
        files.sort();
        Ok(files)
    }
}

/// A process makes its file at its first region, and fills it at its end.
fn is_empty(file: &Path) -> bool {
    file.metadata().is_ok_and(|found| found.len() == 0)
}

fn process_id(file: &Path) -> Option<u32> {
    let name: &str = file.file_name()?.to_str()?;
    name.split(['.', '-']).next()?.parse().ok()
}

/// Names the processes whose profiles are still due in `files`, and says what became of them.
fn unfinished(files: &[PathBuf], lead: &str) -> impl Iterator<Item = String> {
    let (running, ended): (Vec<u32>, Vec<u32>) = (files.iter())
        .filter_map(|file| process_id(file))
        .partition(|&id| child::is_running(id));
    [
        (running, "had not ended when the report was made"),
        (
            ended,
            "ended with no final report, as after a crash, SIGKILL, `_exit` or `exec`",
        ),
    ]
    .into_iter()
    .filter_map(move |(ids, why)| {
        Some(format!(
            "{lead} {}, which entered regions but {why}",
            processes(&ids)?
        ))
    })
}

fn processes(ids: &[u32]) -> Option<String> {
    let named: Vec<String> = ids.iter().take(MOST_NAMED).map(u32::to_string).collect();
    Some(match ids.len() {
        0 => return None,
        1 => format!("process {}", ids[0]),
        2..=MOST_NAMED => format!("processes {}", named.join(", ")),
        count => format!(
            "processes {} and {} more",
            named.join(", "),
            count - MOST_NAMED
        ),
    })
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    /// Above the ids that any kernel gives out.
    const NO_PROCESS: u32 = 2_000_000_000;

    /// What is said of these processes, when they have entered regions and written nothing.
    fn warnings_for(ids: impl IntoIterator<Item = u32>) -> Vec<String> {
        let mut inbox: Inbox = Inbox::new().unwrap();
        for id in ids {
            fs::write(inbox.path().join(format!("{id}{ENDING}")), "").unwrap();
        }
        let sum: Profile = inbox.collect(false).unwrap();
        let (of_part, of_processes): (Vec<String>, Vec<String>) = (sum.warnings.into_iter())
            .partition(|it| it.starts_with("this is only a part of a run"));
        assert_eq!(of_part.is_empty(), of_processes.is_empty());
        of_processes
    }

    #[test]
    fn a_process_that_still_runs_is_not_said_to_have_crashed() {
        let own: u32 = std::process::id();
        let running: &str = &format!(
            "left out: process {own}, which entered regions but had not ended when the report was made"
        );
        let ended: &str = &format!(
            "left out: process {NO_PROCESS}, which entered regions but ended with no final report, \
             as after a crash, SIGKILL, `_exit` or `exec`"
        );
        assert_eq!(warnings_for([]), [""; 0]);
        assert_eq!(warnings_for([own]), [running]);
        assert_eq!(warnings_for([NO_PROCESS]), [ended]);
        assert_eq!(warnings_for([NO_PROCESS, own]), [running, ended]);
    }

    #[test]
    fn five_processes_are_named_and_the_rest_are_counted() {
        for (count, named) in [
            (0, None),
            (1, Some("process 1")),
            (2, Some("processes 1, 2")),
            (5, Some("processes 1, 2, 3, 4, 5")),
            (6, Some("processes 1, 2, 3, 4, 5 and 1 more")),
            (9, Some("processes 1, 2, 3, 4, 5 and 4 more")),
        ] {
            assert_eq!(processes(&Vec::from_iter(1..=count)).as_deref(), named);
        }
        let warnings: Vec<String> = warnings_for(NO_PROCESS..NO_PROCESS + 7);
        assert!(
            matches!(&warnings[..], [only] if only.contains(" and 2 more, which entered regions")),
            "{warnings:?}"
        );
    }
}
