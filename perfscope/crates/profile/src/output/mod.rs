//! Reads and writes profiles and reports.
//!
//! Reports are delivered from the exit hook, when thread-locals are gone and any lock may be held
//! by a thread that will never run again. So nothing here uses `eprintln!` or the current thread.

mod copies;
mod destination;
pub mod failures;
pub mod handover;
mod own_files;
pub mod pattern;
mod replace;
mod reservation;
#[cfg(all(test, unix))]
mod tests;

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::Path;

pub use copies::claim_file;
pub use destination::{Destination, has_none, parse_destinations};
pub use own_files::OwnFiles;
use perfscope_os::files::Stream;
use replace::Content;
pub use replace::is_written_in_place;

use crate::error::Error;
use crate::profile::Profile;
use crate::report::folded::weight_in_name;
use crate::report::text::printable;
use crate::report::{DEFAULT_WIDTH, Format, Options, json};

impl Profile {
    /// Reads a profile that was saved as JSON, by this version or an earlier one.
    ///
    /// ```no_run
    /// let profile = perfscope::Profile::load("run.json")?;
    /// println!("{profile}");
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or is cut short, damaged, not a profile, or from a newer version.
    pub fn load(path: impl AsRef<Path>) -> Result<Profile, Error> {
        let path = path.as_ref();
        let read = || -> Result<Profile, Error> {
            let mut reader = BufReader::new(File::open(path).map_err(Error::io)?);
            json::check_start(reader.fill_buf().map_err(Error::io)?)?;
            let mut bytes: Vec<u8> = Vec::new();
            reader.read_to_end(&mut bytes).map_err(Error::io)?;
            json::parse(&bytes)
        };
        read().map_err(|cause| cause.after(format_args!("cannot read {}", path.display())))
    }

    /// Writes the profile in the [`Format`] that the path's extension stands for.
    ///
    /// A file is replaced in one step, and keeps its permissions. Pipes and devices are written in
    /// place.
    ///
    /// ```no_run
    /// perfscope::snapshot().save("run.html")?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If no format has that extension, or writing fails. The old file is then unchanged.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let (format, options) = format_for(self, path.as_ref())?;
        write_content(path.as_ref(), &|out| format.write(self, &options, out))
    }
}

fn format_for(profile: &Profile, path: &Path) -> Result<(Format, Options), Error> {
    let options = Options {
        weight: weight_in_name(profile, path),
        ..Options::default()
    };
    let format = Format::for_path(path)?;
    format.check(profile, &options, Some(path))?;
    Ok((format, options))
}

pub fn write_file(path: &Path, bytes: impl AsRef<[u8]>) -> Result<(), Error> {
    write_content(path, &|out| out.write_all(bytes.as_ref()))
}

fn write_content(path: &Path, content: Content) -> Result<(), Error> {
    replace::write(path, content).map_err(|cause| {
        let cause: io::Error = match (cause.kind(), cause.raw_os_error()) {
            (kind @ io::ErrorKind::TimedOut, None) => {
                io::Error::new(kind, "its reader has stopped reading")
            }
            _ => cause,
        };
        Error::io(cause).after(format_args!("cannot write {}", path.display()))
    })
}

/// Writes the report everywhere. If a file fails, standard error gets the table, so that the run is
/// not lost.
pub fn deliver(profile: &Profile, destinations: &[Destination], own: &OwnFiles) {
    let table: String = if !save_files(
        profile,
        destinations.iter().filter_map(Destination::file),
        own,
    ) {
        // After a failure the table is the only record of the run.
        table(profile, false)
    } else if destinations.contains(&Destination::Stderr) {
        short_table(profile)
    } else {
        return;
    };
    let _ = Stream::Err.write(table.as_bytes());
}

/// Whether every file was written. Each failure gets a message.
pub fn save_files<'a>(
    profile: &Profile,
    names: impl Iterator<Item = &'a str>,
    own: &OwnFiles,
) -> bool {
    let save = |name: &str| own.write(name, |file| profile.save(file));
    let failures = names.filter_map(|name| save(name).err());
    failures.map(|error| notice(&error.to_string())).count() == 0
}

/// Saves a part that nobody has asked for, in case the process is killed. A failure gets no message,
/// since the final report will give it.
pub fn save_autosave<'a>(part: &Profile, names: impl Iterator<Item = &'a str>, own: &OwnFiles) {
    names.for_each(|name| _ = own.write_autosave(name, |file| part.save(file)));
}

/// Takes the memory that [`save_files`] would, and writes nothing.
pub fn render_files<'a>(profile: &Profile, names: impl Iterator<Item = &'a str>) {
    for (format, options) in names.flat_map(|name| format_for(profile, Path::new(name))) {
        let _ = replace::pour(&|out| format.write(profile, &options, out), &|_| Ok(()));
    }
}

/// The table as standard error usually gets it.
pub fn short_table(profile: &Profile) -> String {
    table(profile, true)
}

/// For standard error.
pub fn table(profile: &Profile, is_brief: bool) -> String {
    let options = Options {
        is_brief,
        ..options_for(Stream::Err)
    };
    // On a terminal the program's own output comes just before, and may not have ended its line.
    let gap = if io::stderr().is_terminal() { "\n" } else { "" };
    [gap, &Format::Table.render(profile, &options)].concat()
}

/// Tells the user something on standard error. If that is closed, there is nobody to tell.
pub fn notice(message: &str) {
    let _ = Stream::Err.write(format!("perfscope: {}\n", printable(message)).as_bytes());
}

/// Colour and width to suit where the stream leads.
pub fn options_for(stream: Stream) -> Options {
    let is_terminal = match stream {
        Stream::Out => io::stdout().is_terminal(),
        Stream::Err => io::stderr().is_terminal(),
    };
    let colour = is_terminal
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
    let width = stream.columns().map(|columns| columns.min(DEFAULT_WIDTH));
    Options {
        colour,
        width,
        ..Options::default()
    }
}
