//! What an entry in the list of formats says, and how one is chosen by name or by extension.

use std::fmt;
use std::io::{self, Write};
use std::path::Path;
use std::str::FromStr;

use perfscope_events::suggest::nearest;

use super::{FORMATS, Format, Options};
use crate::error::Error;
use crate::profile::Profile;

/// What the library and the command know of one format.
pub struct FormatEntry {
    pub format: Format,
    pub name: &'static str,
    /// The endings of the file names that choose it, the usual one first.
    pub endings: &'static [&'static str],
    pub(super) render: fn(&Profile, &Options) -> String,
    /// Writes the same text piece by piece, for a format that can be many times its profile's size.
    pub(super) stream: Option<Streamer>,
    pub(super) check: fn(&Profile, &Options, Option<&Path>) -> Result<(), Error>,
    /// Why it cannot show one row for each name, if it cannot.
    pub why_not_flat: Option<&'static str>,
    /// Why it cannot show each name's callers below it, if it cannot.
    pub why_no_callers: Option<&'static str>,
}

type Streamer = fn(&Profile, &mut dyn Write) -> io::Result<()>;

impl FormatEntry {
    /// A format that can show any profile.
    pub(super) const fn new(
        format: Format,
        name: &'static str,
        endings: &'static [&'static str],
        render: fn(&Profile, &Options) -> String,
    ) -> FormatEntry {
        FormatEntry {
            format,
            name,
            endings,
            render,
            stream: None,
            check: |_, _, _| Ok(()),
            why_not_flat: None,
            why_no_callers: None,
        }
    }
}

impl Format {
    #[doc(hidden)]
    pub fn entry(self) -> &'static FormatEntry {
        let found = FORMATS.iter().find(|entry| entry.format == self);
        found.expect("every format is listed")
    }

    #[doc(hidden)]
    pub fn render(self, profile: &Profile, options: &Options) -> String {
        (self.entry().render)(profile, options)
    }

    pub(crate) fn write(
        self,
        profile: &Profile,
        options: &Options,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        match self.entry().stream {
            Some(stream) => stream(profile, out),
            None => out.write_all(self.render(profile, options).as_bytes()),
        }
    }

    /// Refuses a profile that lacks what the format, or the name of its `file`, promises.
    #[doc(hidden)]
    pub fn check(
        self,
        profile: &Profile,
        options: &Options,
        file: Option<&Path>,
    ) -> Result<(), Error> {
        (self.entry().check)(profile, options, file)
    }

    /// The format that the longest known ending of the file's name stands for. A name with no
    /// extension, such as `/dev/stdout`, gets the table.
    #[doc(hidden)]
    pub fn for_path(path: &Path) -> Result<Format, Error> {
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_ascii_lowercase();
        let Some((_, extension)) = name.rsplit_once('.') else {
            return Ok(Format::Table);
        };
        let endings = || {
            FORMATS
                .iter()
                .flat_map(|entry| entry.endings.iter().map(|&ending| (entry.format, ending)))
        };
        endings()
            .filter(|(_, ending)| {
                name.strip_suffix(ending)
                    .is_some_and(|stem| stem.ends_with('.'))
            })
            .max_by_key(|(_, ending)| ending.len())
            .map(|(format, _)| format)
            .ok_or_else(|| {
                if name.ends_with(".pb.gz") || extension == "pprof" {
                    return Error::new(format!(
                        "`{}` would be pprof, which needs the names of samples; save a JSON profile for \
                         `perfscope report`, or call `perfscope::pprof::encode` of the feature `pprof`",
                        path.display()
                    ));
                }
                let hint = hint(
                    extension,
                    ".",
                    endings().map(|(_, ending)| ending).collect(),
                );
                Error::new(format!(
                    "no format has the extension of `{}`; {hint}",
                    path.display()
                ))
            })
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let typed = text.trim().trim_start_matches('.').to_ascii_lowercase();
        FORMATS
            .iter()
            .find(|entry| entry.name == typed || entry.endings.contains(&typed.as_str()))
            .map(|entry| entry.format)
            .ok_or_else(|| {
                let hint = hint(&typed, "", FORMATS.iter().map(|entry| entry.name).collect());
                Error::new(format!("unknown format `{}`; {hint}", text.trim()))
            })
    }
}

fn hint(typed: &str, prefix: &str, known: Vec<&str>) -> String {
    match nearest(typed, known.iter().copied()) {
        Some(name) => format!("did you mean `{prefix}{name}`?"),
        None => format!("choose from {prefix}{}", known.join(&format!(", {prefix}"))),
    }
}

impl Profile {
    /// The profile as text in `format`.
    ///
    /// ```
    /// drop(perfscope::scope!("work"));
    /// let csv = perfscope::snapshot().render(perfscope::Format::Csv);
    /// assert!(csv.starts_with("path,region,"));
    /// ```
    pub fn render(&self, format: Format) -> String {
        format.render(self, &Options::default())
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(Format::Table))
    }
}
