//! `perfscope diff`
//!
//! `choice` narrows two profiles, `compare` matches them, and `judge` holds the result to the
//! limits. `sheet` and `verdict` arrange that for people, and each format has a file.

mod choice;
mod compare;
mod html;
mod json;
mod judge;
mod limit;
mod markdown;
mod noise;
mod sheet;
mod table;
mod verdict;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use compare::{CALLS, Comparison, WALL};
use judge::{Judgement, Ruling};
use limit::{Floor, GrowthLimit, Per};
use perfscope_os::files::Stream;
use perfscope_profile::error::Error;
use perfscope_profile::output;
use perfscope_profile::profile::{Aggregate, Profile};
use perfscope_profile::report::{Format, Options};
use sheet::Sheet;

use super::{parallel, select};

const OVER_LIMIT: u8 = 1;

#[derive(clap::Args)]
pub(super) struct DiffArguments {
    /// The baseline, a profile saved as JSON
    old: PathBuf,
    /// The profile to judge against it
    new: PathBuf,
    /// Fail if any region grew by more than this in an event, `wall` or `calls`; may be repeated
    #[arg(long, value_name = "EVENT=PCT%")]
    fail_over: Vec<GrowthLimit>,
    /// Which of each region's figures to compare
    #[arg(long, value_name = "WHAT", default_value = "call", ignore_case = true)]
    per: Per,
    /// Never fail for growth of at most N in a region's total, such as 50 or 2ms; may be repeated
    #[arg(long, value_name = "EVENT=N")]
    floor: Vec<Floor>,
    /// Compare only regions whose name contains this, and those nested in them; may be repeated
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
    /// Compare only regions of this name or glob, and not those nested in them; may be repeated
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
    /// Show only these events and metrics, besides those with a budget
    #[arg(short, long, value_name = "LIST")]
    columns: Vec<String>,
    /// One of table, markdown, json, html [default: by the extension of OUT, or table]
    #[arg(short, long)]
    format: Option<Format>,
    /// Write to this file instead of standard output, and the verdict to standard error
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// The table's width, from 60 [default: 100, or the terminal's if that is less]
    #[arg(short, long, value_name = "COLUMNS", value_parser = clap::value_parser!(u16).range(60..=10_000))]
    width: Option<u16>,
}

pub(super) fn run(arguments: &DiffArguments) -> Result<ExitCode, Error> {
    let files: [&Path; 2] = [&arguments.old, &arguments.new];
    let output: Option<&Path> = arguments
        .output
        .as_deref()
        .filter(|path| path.as_os_str() != "-");
    let format: Format = choose_format(arguments.format, output)?;
    if let Some(output) = output {
        check_is_no_input(output, files)?;
    }

    // Thread ids and the CPUs that work lands on differ from run to run, so only the sums compare.
    let load = |file: &&Path| Profile::load(file)?.coarsen(Aggregate::Global);
    let mut loaded = parallel::map(&files, load).into_iter();
    let mut next = || loaded.next().expect("each file has a result");
    let mut profiles: [Profile; 2] = [next()?, next()?];
    let has_limits: bool = !arguments.fail_over.is_empty();
    choice::narrow(
        &mut profiles,
        &arguments.filter,
        &arguments.only,
        has_limits,
    )?;

    let [old, new] = &profiles;
    let columns: Option<Vec<String>> = choose_columns(&arguments.columns, new)?;
    let comparison = Comparison::new(old, new, arguments.per);
    let judgement = Judgement::new(&comparison, &arguments.fail_over, &arguments.floor)?;
    let sheet = Sheet::new(&comparison, &judgement, columns.as_deref());

    let title: String = format!(
        "perfscope diff: {} → {}",
        files[0].display(),
        files[1].display()
    );
    let mut options: Options = match output {
        Some(_) => Options::default(),
        None => output::options_for(Stream::Out),
    };
    options.width = arguments.width.map(usize::from).or(options.width);
    let text: String = match format {
        Format::Json => json::render(files, &comparison, &judgement, &sheet),
        Format::Html => html::render(files, &comparison, &judgement, &sheet),
        Format::Markdown => markdown::render(&title, &comparison, &judgement, &sheet),
        _ => table::render(&title, &comparison, &judgement, &sheet, &options),
    };
    match output {
        None => super::print(&text)?,
        Some(file) => {
            // A job's log should say why the job failed, even if the file cannot be written.
            let verdict: String = table::verdict_alone(&comparison, &judgement);
            let _ = Stream::Err.write(verdict.as_bytes());
            output::write_file(file, &text)?;
        }
    }
    let status: u8 = match judgement.has(Ruling::Over) {
        true => OVER_LIMIT,
        false => 0,
    };
    super::leave_for_exit(sheet);
    super::leave_for_exit(profiles);
    Ok(ExitCode::from(status))
}

const DIFF_FORMATS: [Format; 4] = [Format::Html, Format::Table, Format::Markdown, Format::Json];

fn choose_format(given: Option<Format>, output: Option<&Path>) -> Result<Format, Error> {
    let format: Option<Format> = match (given, output) {
        (None, Some(file)) => Format::for_path(file).ok(),
        _ => given.or(Some(Format::Table)),
    };
    format
        .filter(|format| DIFF_FORMATS.contains(format))
        .ok_or_else(|| {
            let [others @ .., last] = DIFF_FORMATS
                .map(|format| format!("{} (.{})", format.entry().name, format.entry().endings[0]));
            Error::new(format!(
                "a comparison is written as {} or {last}",
                others.join(", ")
            ))
        })
}

/// A comparison is no profile, so to write it over one would lose the run.
fn check_is_no_input(output: &Path, inputs: [&Path; 2]) -> Result<(), Error> {
    let file = |path: &Path| path.canonicalize().ok().filter(|path| path.is_file());
    match file(output).is_some() && inputs.map(file).contains(&file(output)) {
        true => Err(Error::new(format!(
            "--output: {} is one of the profiles that are being compared",
            output.display()
        ))),
        false => Ok(()),
    }
}

fn choose_columns(lists: &[String], new: &Profile) -> Result<Option<Vec<String>>, Error> {
    let names = [CALLS, WALL].into_iter().chain(new.events());
    let known: Vec<&str> = names.chain(new.metrics()).collect();
    (!lists.is_empty())
        .then(|| select::names("--columns", lists, &known))
        .transpose()
}
