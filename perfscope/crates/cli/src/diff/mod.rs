//! `perfscope diff`
//!
//! `input` loads two profiles, `follow` pairs regions that have moved, `choice` narrows them,
//! `compare` matches them, `judge` holds the result to the limits, and `causes` says why one was
//! exceeded. `sheet` and `verdict` arrange that for people, and each format has a file.

mod answer;
mod causes;
mod choice;
mod compare;
mod follow;
mod functions;
mod html;
mod input;
mod json;
mod judge;
mod limit;
mod markdown;
mod measure;
mod noise;
mod sheet;
mod table;
mod verdict;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use answer::Answer;
use compare::Comparison;
pub(crate) use input::Inputs;
use judge::{Judgement, Ruling};
use limit::{Floor, GrowthLimit, Per};
use noise::Schedule;
use perfscope_os::files::Stream;
use perfscope_profile::error::Error;
use perfscope_profile::output;
use perfscope_profile::profile::Profile;
use perfscope_profile::report::{Format, Options};
use sheet::Sheet;

use super::history::History;
use super::select;

const OVER_LIMIT: u8 = 1;
const TOO_NOISY: u8 = 3;

pub(super) const STATUSES: &str = "Exit status: 0 within every budget, 1 over one, 2 for bad input, \
    3 if a region is too noisy to judge.";

#[derive(clap::Args)]
pub(super) struct DiffArguments {
    /// The baseline: a profile saved as JSON, or a directory of them
    old: PathBuf,
    /// The profile or the directory to judge against it
    new: PathBuf,
    #[command(flatten)]
    options: DiffOptions,
}

/// Those that `compare` takes too.
#[derive(clap::Args)]
pub(super) struct DiffOptions {
    /// Fail if any region grew by more than this in an event, `wall`, `calls` or a percentile such
    /// as `p99`; may be repeated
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
    /// One of table, markdown, json, html, or for the new figures alone bencher or
    /// github-action-benchmark [default: by the extension of OUT, or table]
    #[arg(short, long, value_parser = parse_format)]
    format: Option<DiffFormat>,
    /// Write to this file instead of standard output, and the verdict to standard error
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// The table's width, from 60 [default: 100, or the terminal's if that is less]
    #[arg(short, long, value_name = "COLUMNS", value_parser = clap::value_parser!(u16).range(60..=10_000))]
    width: Option<u16>,
}

#[derive(Clone, Copy)]
enum DiffFormat {
    Comparison(Format),
    History(History),
}

fn parse_format(typed: &str) -> Result<DiffFormat, Error> {
    match History::named(typed) {
        Some(history) => Ok(DiffFormat::History(history)),
        None => typed.parse().map(DiffFormat::Comparison),
    }
}

pub(super) fn run(arguments: &DiffArguments) -> Result<ExitCode, Error> {
    let files: [&Path; 2] = [&arguments.old, &arguments.new];
    arguments.options.check(files)?;
    arguments
        .options
        .present(files, Inputs::load(files)?, false)
}

impl Inputs {
    /// For global profiles with a run for each turn, which are judged at most `looks` times.
    pub(super) fn of_turns(profiles: [Profile; 2], looks: usize) -> Inputs {
        let schedule = Schedule::of_turns(profiles[0].runs.len(), looks);
        Inputs::of(profiles, Some(schedule))
    }
}

impl DiffOptions {
    fn output(&self) -> Option<&Path> {
        self.output
            .as_deref()
            .filter(|path| path.as_os_str() != "-")
    }

    fn format(&self) -> Result<DiffFormat, Error> {
        match self.format {
            Some(history @ DiffFormat::History(_)) => Ok(history),
            Some(DiffFormat::Comparison(it)) => choose_format(Some(it), self.output()),
            None => choose_format(None, self.output()),
        }
    }

    /// Finds the mistakes that show before anything is loaded or run.
    pub(super) fn check(&self, files: [&Path; 2]) -> Result<(), Error> {
        self.format()?;
        (self.output()).map_or(Ok(()), |output| check_is_no_input(output, files))
    }

    /// With `answers` and no limits, the judgement says whether the new program is faster.
    fn judge<'a>(
        &self,
        inputs: &'a mut Inputs,
        answers: bool,
    ) -> Result<(Comparison<'a>, Judgement), Error> {
        let has_limits: bool = !self.fail_over.is_empty();
        choice::narrow(&mut inputs.profiles, &self.filter, &self.only, has_limits)?;
        let comparison = Comparison::new(inputs, self.per);
        let mut judgement = Judgement::new(&comparison, &self.fail_over, &self.floor)?;
        if answers && !has_limits {
            judgement.answers = Answer::all(&comparison);
        }
        choose_columns(&self.columns, &comparison)?;
        Ok((comparison, judgement))
    }

    /// How many regions more runs could still decide. It is 0 once any is over its limit, since
    /// the comparison has then failed.
    pub(super) fn undecided(&self, mut inputs: Inputs) -> Result<usize, Error> {
        let (comparison, judgement) = self.judge(&mut inputs, true)?;
        let is_shared = |it: &compare::RegionPair| it.sides().iter().all(Option::is_some);
        if !comparison.regions.iter().any(is_shared) {
            return Err(Error::new("the programs have no region in common"));
        }
        let noisy = (judgement.with(Ruling::TooNoisy)).filter(|it| it.noise != Some(0.0));
        Ok(match judgement.has(Ruling::Over) {
            true => 0,
            false => {
                noisy.count()
                    + judgement
                        .answers
                        .iter()
                        .filter(|it| !it.is_precise())
                        .count()
            }
        })
    }

    /// Writes the comparison of what `files` name, and gives the status for it.
    pub(super) fn present(
        &self,
        files: [&Path; 2],
        mut inputs: Inputs,
        answers: bool,
    ) -> Result<ExitCode, Error> {
        inputs.profiles.iter_mut().for_each(super::samples::name);
        let (mut comparison, judgement) = self.judge(&mut inputs, answers)?;
        let runs: [f64; 2] =
            [0, 1].map(|side| comparison.inputs.longest_series().count(side) as f64);
        comparison.functions =
            functions::compare(comparison.profiles(), runs, &mut comparison.warnings);
        let columns: Option<Vec<String>> = choose_columns(&self.columns, &comparison)?;
        let sheet = Sheet::new(&comparison, &judgement, columns.as_deref());

        let title: String = format!(
            "perfscope diff: {} → {}",
            files[0].display(),
            files[1].display()
        );
        let mut options: Options = match self.output() {
            Some(_) => Options::default(),
            None => output::options_for(Stream::Out),
        };
        options.width = self.width.map(usize::from).or(options.width);
        let text: String = match self.format()? {
            DiffFormat::History(it) => it.render(comparison.profiles()[1], columns.as_deref()),
            DiffFormat::Comparison(format) => match format {
                Format::Json => json::render(files, &comparison, &judgement, &sheet),
                Format::Html => html::render(files, &comparison, &judgement, &sheet),
                Format::Markdown => markdown::render(&title, &comparison, &judgement, &sheet),
                _ => table::render(&title, &comparison, &judgement, &sheet, &options),
            },
        };
        if self.output().is_some() || matches!(self.format, Some(DiffFormat::History(_))) {
            // A job's log should say why the job failed, even if the file cannot be written.
            let verdict: String = table::verdict_alone(&comparison, &judgement);
            let _ = Stream::Err.write(verdict.as_bytes());
        }
        match self.output() {
            None => super::print(&text)?,
            Some(file) => output::write_file(file, &text)?,
        }
        let status: u8 = match [Ruling::Over, Ruling::TooNoisy].map(|it| judgement.has(it)) {
            [true, _] => OVER_LIMIT,
            [_, true] => TOO_NOISY,
            _ => 0,
        };
        super::leave_for_exit(sheet);
        super::leave_for_exit(inputs);
        Ok(ExitCode::from(status))
    }
}

const DIFF_FORMATS: [Format; 4] = [Format::Html, Format::Table, Format::Markdown, Format::Json];

fn choose_format(given: Option<Format>, output: Option<&Path>) -> Result<DiffFormat, Error> {
    let format: Option<Format> = match (given, output) {
        (None, Some(file)) => Format::for_path(file).ok(),
        _ => given.or(Some(Format::Table)),
    };
    format
        .filter(|format| DIFF_FORMATS.contains(format))
        .map(DiffFormat::Comparison)
        .ok_or_else(|| {
            let [others @ .., last] = DIFF_FORMATS
                .map(|format| format!("{} (.{})", format.entry().name, format.entry().endings[0]));
            Error::new(format!(
                "a comparison is written as {} or {last}",
                others.join(", ")
            ))
        })
}

/// Writing the comparison over one of its inputs would lose that profile.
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

fn choose_columns(lists: &[String], comparison: &Comparison) -> Result<Option<Vec<String>>, Error> {
    let new: &Profile = comparison.profiles()[1];
    let call_times = comparison
        .measures
        .iter()
        .filter(|it| it.is_of_call_times());
    let names = [measure::CALLS, measure::WALL]
        .into_iter()
        .chain(new.events());
    let known = Vec::from_iter(
        names
            .chain(new.metrics())
            .chain(call_times.map(|it| &*it.info.key)),
    );
    (!lists.is_empty())
        .then(|| select::names("--columns", lists, &known))
        .transpose()
}
