//! The output formats, and how one is chosen by name or by extension.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use perfscope_events::suggest::nearest;

use super::Options;
use crate::error::Error;
use crate::profile::Profile;

/// A way to write a [`Profile`].
///
/// It parses from its name, ignoring case:
///
/// ```
/// assert_eq!("json".parse(), Ok(perfscope::Format::Json));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// `table` or `.txt`: the call tree as text, 100 columns wide.
    Table,
    /// `json` or `.json`: the whole profile, which [`Profile::load`] reads back.
    Json,
    /// `csv` or `.csv`: one record for each path and group.
    Csv,
    /// `markdown` or `.md`: tables for a pull request.
    Markdown,
    /// `html` or `.html`: an interactive page in one file, which works offline.
    Html,
    /// `folded` or `.folded`: stacks for flame graph tools, weighed by wall time. Saving to a name
    /// such as `run.page-faults.folded` weighs them by that event.
    Folded,
    /// `perf-csv` or `.perf.csv`: the layout of `perf stat -x,`, with the region added.
    PerfCsv,
    /// `perf-json` or `.perf.json`: the layout of `perf stat -j`, with the region added.
    PerfJson,
    /// `trace` or `.trace.json`: the latest calls on each thread, for Perfetto. The profile must
    /// have been recorded with a timeline.
    Trace,
}

/// Each format's name, and the endings of the file names that choose it.
pub const FORMATS: &[(Format, &str, &[&str])] = &[
    (Format::Table, "table", &["txt", "log"]),
    (Format::Json, "json", &["json"]),
    (Format::Csv, "csv", &["csv"]),
    (Format::Markdown, "markdown", &["md", "markdown"]),
    (Format::Html, "html", &["html", "htm"]),
    (Format::Folded, "folded", &["folded"]),
    (Format::PerfCsv, "perf-csv", &["perf.csv"]),
    (Format::PerfJson, "perf-json", &["perf.json", "jsonl"]),
    (Format::Trace, "trace", &["trace.json"]),
];

impl Format {
    #[doc(hidden)]
    pub fn render(self, profile: &Profile, options: &Options) -> String {
        match self {
            Format::Table => super::table::render(profile, options),
            Format::Json => super::json::render(profile),
            Format::Csv => super::csv::render(profile, options),
            Format::Markdown => super::markdown::render(profile, options),
            Format::Html => super::html::render(profile, options),
            Format::Folded => super::folded::render(profile, options),
            Format::PerfCsv => super::perf_stat::render_csv(profile, options),
            Format::PerfJson => super::perf_stat::render_json(profile, options),
            Format::Trace => super::trace::render(profile),
        }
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
            FORMATS.iter().flat_map(|&(format, _, endings)| {
                endings.iter().map(move |&ending| (format, ending))
            })
        };
        endings()
            .filter(|(_, ending)| {
                name.strip_suffix(ending)
                    .is_some_and(|stem| stem.ends_with('.'))
            })
            .max_by_key(|(_, ending)| ending.len())
            .map(|(format, _)| format)
            .ok_or_else(|| {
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
            .find(|(_, name, endings)| *name == typed || endings.contains(&typed.as_str()))
            .map(|&(format, ..)| format)
            .ok_or_else(|| {
                let hint = hint(
                    &typed,
                    "",
                    FORMATS.iter().map(|&(_, name, _)| name).collect(),
                );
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
