//! One renderer for each output format, all from a `Profile`. Nothing here touches the system.
//!
//! A renderer is a `fn render(&Profile, &Options) -> String`. It orders rows with `tree::trees`, takes
//! its columns from `columns`, and writes numbers for people with `units`. A new format is its own
//! file, and here a variant of [`Format`] with its entry in [`FORMATS`].

mod columns;
pub mod csv;
pub mod estimates;
pub mod folded;
mod format;
pub mod html;
pub mod json;
pub mod markdown;
#[cfg(test)]
mod matrix;
mod options;
mod perf_stat;
mod spread;
pub mod table;
pub mod text;
mod trace;
pub mod tree;
pub mod units;

pub use format::FormatEntry;
pub use options::{DEFAULT_WIDTH, Options, SortKey};

/// A way to write a [`Profile`](crate::profile::Profile).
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
    /// `json` or `.json`: the whole profile, which [`Profile::load`](crate::profile::Profile::load)
    /// reads back.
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

/// Names, extensions, the command's help and its messages all come from this list.
pub static FORMATS: &[FormatEntry] = &[
    FormatEntry::new(Format::Table, "table", &["txt", "log"], table::render),
    FormatEntry {
        stream: Some(json::write),
        ..FormatEntry::new(Format::Json, "json", &["json"], |profile, _| {
            json::render(profile)
        })
    },
    FormatEntry::new(Format::Csv, "csv", &["csv"], csv::render),
    FormatEntry::new(
        Format::Markdown,
        "markdown",
        &["md", "markdown"],
        markdown::render,
    ),
    FormatEntry {
        why_not_flat: Some("the page has a flat view of its own"),
        ..FormatEntry::new(Format::Html, "html", &["html", "htm"], html::render)
    },
    FormatEntry {
        check: |profile, options, file| {
            file.map_or(Ok(()), |file| {
                folded::check_file_name(profile, file, options.weight)
            })
        },
        why_no_callers: Some("folded stacks would count each name again for its callers"),
        ..FormatEntry::new(Format::Folded, "folded", &["folded"], folded::render)
    },
    FormatEntry::new(
        Format::PerfCsv,
        "perf-csv",
        &["perf.csv"],
        perf_stat::render_csv,
    ),
    FormatEntry::new(
        Format::PerfJson,
        "perf-json",
        &["perf.json", "jsonl"],
        perf_stat::render_json,
    ),
    FormatEntry {
        stream: Some(trace::write),
        check: |profile, _, _| trace::check(profile),
        why_not_flat: Some("timelines and samples need their call paths"),
        ..FormatEntry::new(Format::Trace, "trace", &["trace.json"], |profile, _| {
            text::collect_text(|out| trace::write(profile, out))
        })
    },
];
