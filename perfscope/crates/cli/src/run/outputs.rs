//! Where the report of a run goes. All of it is checked first, so that a typo does not cost a run.

use std::fs::OpenOptions;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use perfscope_os::files::Stream;
use perfscope_profile::error::Error;
use perfscope_profile::output::handover;
use perfscope_profile::output::{self, Destination, OwnFiles, notice, parse_destinations, pattern};
use perfscope_profile::profile::Profile;
use perfscope_profile::report::{Format, Options, folded};

use crate::samples::Export;

pub(super) struct Outputs {
    /// Patterns, unless they are not Unicode.
    files: Vec<PathBuf>,
    own: OwnFiles,
    has_table: bool,
    /// Where another `perfscope run`, above this one, expects the profile.
    above: Vec<Destination>,
}

impl Outputs {
    /// From the values of `-o`, or if there are none, from that of `PERFSCOPE_OUTPUT`.
    pub(super) fn new(given: &[PathBuf], variable: Option<&str>) -> Result<Outputs, Error> {
        let is_handover = |name: &&str| handover::is_address(name);
        let above = variable.filter(is_handover).map(str::to_owned);
        let mut outputs = Outputs {
            files: Vec::new(),
            own: OwnFiles::starting_now(),
            has_table: above.is_none(),
            above: above.map(Destination::File).into_iter().collect(),
        };
        for value in given {
            let added: Result<(), String> = match value.to_str() {
                Some("-") => outputs.add_list("/dev/stdout"),
                Some(list) if is_list(list) => outputs.add_list(list),
                _ => outputs.add_file(value.clone()),
            };
            added.map_err(|cause| Error::new(format!("--output: {cause}")))?;
        }
        if let Some(list) = variable.filter(|list| given.is_empty() && !is_handover(list)) {
            (outputs.add_list(list))
                .map_err(|cause| Error::new(format!("PERFSCOPE_OUTPUT: {cause}")))?;
        }
        Ok(outputs)
    }

    fn add_list(&mut self, list: &str) -> Result<(), String> {
        // pprof and sampled stacks are taken out first, since the library's parser refuses them.
        let (exports, others): (Vec<&str>, Vec<&str>) = (list.split(',').map(str::trim))
            .partition(|name| Export::for_path(Path::new(name)).is_some());
        (exports.iter()).try_for_each(|name| self.add_file(name.into()))?;
        let (destinations, problems) = parse_destinations(&others.join(","));
        if !problems.is_empty() {
            return Err(problems.join("; "));
        }
        self.has_table &= !output::has_none(list);
        let mut names = destinations.iter().filter_map(Destination::file);
        names.try_for_each(|name| self.add_file(name.into()))
    }

    fn add_file(&mut self, name: PathBuf) -> Result<(), String> {
        let file: PathBuf = match name.to_str() {
            Some(text) => pattern::check(text).map(|()| self.own.expand(text))?.into(),
            None => name.clone(),
        };
        if Export::for_path(&file).is_none() {
            Format::for_path(&file).map_err(|error| error.to_string())?;
        }
        try_writing(&file).map_err(|cause| format!("cannot write {}: {cause}", file.display()))?;
        if !self.files.contains(&name) {
            self.files.push(name);
        }
        Ok(())
    }

    /// Refuses folded stacks that are named after an event which `planned` lacks.
    pub(super) fn check_weights(&self, planned: &Profile) -> Result<(), Error> {
        let is_folded = |file: &&PathBuf| {
            Format::for_path(file) == Ok(Format::Folded) && Export::for_path(file).is_none()
        };
        self.files.iter().filter(is_folded).try_for_each(|file| {
            folded::check_file_name(planned, file, folded::weight_in_name(planned, file))
        })
    }

    /// Whether the report is for a person at this command, rather than for one above it.
    pub(super) fn is_outermost(&self) -> bool {
        self.above.is_empty()
    }

    pub(super) fn has_table(&self) -> bool {
        self.has_table
    }

    /// Whether every file was written. If not, standard error gets the whole table in its place.
    ///
    /// A profile with no rows is saved too, or an earlier run's file would pass for this one's.
    pub(super) fn deliver(&self, profile: &Profile, wants_all: bool) -> bool {
        let write = |name: &PathBuf| match name.to_str() {
            Some(name) => self.own.write(name, |file| save(profile, file)),
            None => save(profile, name),
        };
        let failures = self.files.iter().filter_map(|name| write(name).err());
        let mut is_saved: bool = failures.map(|error| notice(&error.to_string())).count() == 0;
        is_saved &= output::save_files(
            profile,
            self.above.iter().filter_map(Destination::file),
            &self.own,
        );
        let has_figures: bool = !profile.rows.is_empty() || profile.samples.is_some();
        if has_figures && (!is_saved || self.has_table && wants_all) {
            let _ = Stream::Err.write(output::table(profile, false).as_bytes());
        } else if has_figures && self.has_table {
            let _ = Stream::Err.write(output::short_table(profile).as_bytes());
        } else if self.is_outermost() {
            profile.warnings.iter().for_each(|warning| notice(warning));
        }
        is_saved
    }
}

fn save(profile: &Profile, file: &Path) -> Result<(), Error> {
    let Some(export) = Export::for_path(file) else {
        return profile.save(file);
    };
    let bytes: Vec<u8> =
        (export.render(profile, &Options::default(), None, Some(SystemTime::now())))
            .map_err(|cause| Error::new(format!("cannot write {}: {cause}", file.display())))?;
    output::write_file(file, bytes)
}

/// Whether it is in the form of `PERFSCOPE_OUTPUT`, and not one name that has a comma in it.
fn is_list(value: &str) -> bool {
    let is_whole = |part: &str| {
        let part: String = part.trim().to_ascii_lowercase();
        Path::new(&part).extension().is_some() || matches!(&*part, "none" | "stderr")
    };
    !value.contains(',') || value.split(',').all(is_whole)
}

/// Changes nothing. Pipes and devices are not opened, since a pipe's reader would see it end.
fn try_writing(file: &Path) -> io::Result<()> {
    let target: PathBuf = match file.metadata() {
        Ok(found) if found.is_dir() => return Err(ErrorKind::IsADirectory.into()),
        Ok(found) if output::is_written_in_place(file, &found) => return Ok(()),
        Ok(_) => {
            OpenOptions::new().write(true).open(file)?;
            file.canonicalize()?
        }
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        Err(_) if file.to_string_lossy().ends_with('/') => {
            return Err(ErrorKind::IsADirectory.into());
        }
        Err(_) => std::path::absolute(file)?,
    };
    // A file is replaced by renaming a draft, which needs permission to write the directory.
    let directory: &Path = target.parent().unwrap_or(&target);
    match tempfile::tempfile_in(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => Err(io::Error::other(format!(
            "there is no directory {}",
            directory.display()
        ))),
        other => other.map(drop),
    }
}
