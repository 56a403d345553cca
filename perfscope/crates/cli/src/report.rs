//! `perfscope report`

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::SystemTime;

use perfscope_events::suggest::nearest;
use perfscope_events::tables::select_for_saved;
use perfscope_os::files::Stream;
use perfscope_profile::error::Error;
use perfscope_profile::output;
use perfscope_profile::profile::{Aggregate, Profile};
use perfscope_profile::report::{FORMATS, Format, Options, folded};

use super::functions::{self, FunctionChoice};
use super::history::History;
use super::samples::{self, Export};
use super::{BAD_INPUT, parallel, select};

#[derive(clap::Args)]
pub(super) struct SavedReport {
    /// Profiles saved as JSON
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    arguments: ReportArguments,
}

// What to show of a profile, wherever it is from, and where to write it.
#[derive(clap::Args)]
pub(super) struct ReportArguments {
    /// Group rows by global, thread, cpu, core, die, socket or node
    #[arg(short, long, value_name = "MODE")]
    pub(super) aggregate: Option<Aggregate>,
    /// Compute these metrics and groups, in place of those in the profile
    #[arg(short = 'M', long, value_name = "LIST")]
    metrics: Option<String>,
    /// Your own metrics, in perf's JSON form; all are shown unless --metrics chooses
    #[arg(long, value_name = "FILE")]
    metrics_file: Option<PathBuf>,
    #[arg(short, long, help = format_help(), value_parser = parse_format)]
    format: Option<Output>,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Order each region's children by elapsed, wall, self, calls, name, a percentile such as
    /// p99, an event or a metric [default: elapsed, or self with --flat]
    #[arg(short, long, value_name = "KEY")]
    sort: Option<String>,
    /// Print the full table, and not the brief one
    #[arg(long)]
    all: bool,
    /// One row for each name, over all its callers
    #[arg(long)]
    flat: bool,
    /// Each sampled or simulated function's self and total, as a table, CSV or JSON
    #[arg(long, conflicts_with_all = ["flat", "samples", "columns"])]
    functions: bool,
    /// The flat view or the functions, with what came from each caller below each name
    #[arg(long)]
    callers: bool,
    /// Show only regions whose name contains this, with their callers and callees; may be repeated
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
    /// Show only these events and metrics, in this order
    #[arg(short, long, value_name = "LIST")]
    columns: Vec<String>,
    /// The event that weighs folded stacks [default: wall time], or the sampled one to show
    #[arg(short, long)]
    event: Option<String>,
    /// Write the sampled call chains as folded stacks, each below its region
    #[arg(long)]
    samples: bool,
    /// Also look for symbols in this binary or debug file, if its build id fits; may be repeated
    #[arg(long, value_name = "FILE")]
    pub(super) symbols: Vec<PathBuf>,
    /// The table's width, from 60 [default: 100, or the terminal's if that is less]
    #[arg(short, long, value_name = "COLUMNS", value_parser = clap::value_parser!(u16).range(60..=10_000))]
    width: Option<u16>,
}

impl ReportArguments {
    fn file(&self) -> Option<&Path> {
        (self.output.as_deref()).filter(|path| *path != Path::new("-"))
    }

    /// Finds the mistakes that need no profile.
    pub(super) fn check(&self) -> Result<(), Error> {
        chosen_output(self, self.file()).map(drop)
    }

    fn is_flat(&self) -> bool {
        self.flat || self.callers && !self.functions
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Output {
    Report(Format),
    Export(Export),
    History(History),
}

fn parse_format(typed: &str) -> Result<Output, Error> {
    let name: String = typed.trim().to_ascii_lowercase();
    if let Some(history) = History::named(typed) {
        return Ok(Output::History(history));
    }
    match typed.parse() {
        Ok(format) => Ok(Output::Report(format)),
        Err(_) if name == "pprof" => Ok(Output::Export(Export::Pprof)),
        Err(_) if nearest(&name, ["pprof"]).is_some() => Err(Error::new(format!(
            "unknown format `{name}`; did you mean `pprof`?"
        ))),
        Err(error) => Err(error),
    }
}

fn chosen_output(arguments: &ReportArguments, file: Option<&Path>) -> Result<Output, Error> {
    let output: Output = match (arguments.format, file, file.and_then(Export::for_path)) {
        (Some(Output::Report(Format::Folded)), _, Some(Export::Stacks)) => {
            Output::Export(Export::Stacks)
        }
        (Some(output), ..) => output,
        (None, _, Some(export)) => Output::Export(export),
        _ if arguments.samples && file.and_then(Path::extension).is_none() => {
            Output::Export(Export::Stacks)
        }
        (None, Some(file), None) => Output::Report(Format::for_path(file)?),
        (None, None, _) => Output::Report(Format::Table),
    };
    let (why_not_flat, why_no_callers): (Option<&str>, Option<&str>) = match output {
        Output::Report(Format::Folded) if arguments.samples => {
            (Some("samples need their call paths"), None)
        }
        Output::Report(format) => (format.entry().why_not_flat, format.entry().why_no_callers),
        Output::History(_) => (None, Some("a history has one figure for each region")),
        Output::Export(_) => (Some("timelines and samples need their call paths"), None),
    };
    if let Some(cause) = why_not_flat.filter(|_| arguments.is_flat()) {
        return Err(Error::new(format!("{cause}; leave out --flat")));
    }
    if let Some(cause) = why_no_callers.filter(|_| arguments.callers && !arguments.functions) {
        return Err(Error::new(format!("{cause}; leave out --callers")));
    }
    match output {
        Output::Report(Format::Folded) if arguments.samples => Ok(Output::Export(Export::Stacks)),
        Output::Report(_) if arguments.samples => Err(Error::new(
            "--samples writes folded stacks; give `-f folded`, or leave it out: the table, HTML, \
             JSON and pprof have the samples anyway",
        )),
        Output::Export(Export::Pprof) if file.is_none() && io::stdout().is_terminal() => Err(
            Error::new("pprof is not text; give a file, as in `-o run.pb.gz`"),
        ),
        _ => Ok(output),
    }
}

fn format_help() -> String {
    let names: Vec<&str> = FORMATS.iter().map(|entry| entry.name).collect();
    format!(
        "One of {}, pprof, bencher, github-action-benchmark [default: by the extension of OUT, or table]",
        names.join(", ")
    )
}

pub(super) fn run(SavedReport { files, arguments }: &SavedReport) -> Result<ExitCode, Error> {
    arguments.check()?;
    let mut failure: Option<Error> = None;
    let profiles = parallel::map_lazily(files, |file| load(file, arguments.aggregate));
    let sum =
        Profile::merge(profiles.map_while(|it| it.map_err(|error| failure = Some(error)).ok()));
    write(arguments, failure.map_or(sum, Err)?, last_saved(files))
}

/// `ended` is when the recording did, if that is known.
pub(super) fn write(
    arguments: &ReportArguments,
    mut profile: Profile,
    ended: Option<SystemTime>,
) -> Result<ExitCode, Error> {
    let file: Option<&Path> = arguments.file();
    let output: Output = chosen_output(arguments, file)?;
    let problems = choose_metrics(arguments, &mut profile);
    problems.iter().for_each(|problem| output::notice(problem));
    if !problems.is_empty() && profile.metrics().next().is_none() {
        return Ok(ExitCode::from(BAD_INPUT));
    }
    if arguments.functions {
        samples::name_with(&mut profile, &arguments.symbols)?;
        let text: String = render_functions(arguments, &profile, output, file)?;
        return deliver(text.as_bytes(), file, profile).map(|()| super::status(&problems));
    }
    if arguments.is_flat() || profile.is_flat {
        profile.flatten(arguments.callers);
    }
    if !arguments.filter.is_empty() && arguments.is_flat() {
        select::keep_matching_names(&mut profile, &arguments.filter)?;
    } else if !arguments.filter.is_empty() {
        select::keep_matches_in_context(&mut profile, &arguments.filter)?;
        samples::keep_those_of_rows(&mut profile);
    }
    samples::name_with(&mut profile, &arguments.symbols)?;

    let weighs_samples: bool = output == Output::Export(Export::Stacks);
    let mut options = options(arguments, &profile, file, weighs_samples)?;
    options.is_brief &= output == Output::Report(Format::Table);
    let bytes: Vec<u8> = match output {
        Output::Report(format) => {
            // `--event` overrides an event in the file's name, so the name is not checked then.
            format.check(
                &profile,
                &options,
                file.filter(|_| arguments.event.is_none()),
            )?;
            format.render(&profile, &options).into_bytes()
        }
        Output::History(history) => (history.render(
            &profile.aggregate(Aggregate::Global)?,
            options.columns.as_deref(),
        ))
        .into_bytes(),
        Output::Export(export) => {
            let bytes: Vec<u8> =
                export.render(&profile, &options, arguments.event.as_deref(), ended)?;
            // Viewers of pprof and folded stacks do not show the profile's warnings.
            profile.warnings.iter().for_each(|it| output::notice(it));
            bytes
        }
    };
    deliver(&bytes, file, profile).map(|()| super::status(&problems))
}

fn render_functions(
    arguments: &ReportArguments,
    profile: &Profile,
    output: Output,
    file: Option<&Path>,
) -> Result<String, Error> {
    let choice = FunctionChoice {
        event: arguments.event.as_deref(),
        sort: arguments.sort.as_deref(),
        filter: &arguments.filter,
        with_callers: arguments.callers,
    };
    let Output::Report(format) = output else {
        return Err(Error::new("--functions writes a table, CSV or JSON"));
    };
    if format != Format::Table {
        profile.warnings.iter().for_each(|it| output::notice(it));
    }
    functions::render(profile, &choice, format, &layout(arguments, file))
}

fn deliver(bytes: &[u8], file: Option<&Path>, profile: Profile) -> Result<(), Error> {
    match file {
        None => super::print(bytes)?,
        Some(file) => output::write_file(file, bytes)
            .inspect_err(|_| _ = Stream::Err.write(output::short_table(&profile).as_bytes()))?,
    }
    super::leave_for_exit(profile);
    Ok(())
}

/// When the files were last changed, for profiles of an earlier release, which hold no period.
fn last_saved(files: &[PathBuf]) -> Option<SystemTime> {
    let times = files.iter().map(|file| file.metadata()?.modified());
    times.flatten().max()
}

/// Returns the mistakes in the list and the file, which spoil only the metrics that they are in.
fn choose_metrics(arguments: &ReportArguments, profile: &mut Profile) -> Vec<String> {
    let list = arguments.metrics.as_deref();
    if list.is_none() && arguments.metrics_file.is_none() {
        return Vec::new();
    }
    // A metric that was asked for by name should say why its event was not counted.
    let keys: Vec<&str> = profile
        .events()
        .filter(|key| list.is_some() || profile.unavailable(key).is_none())
        .collect();
    // The other variables are about recording, so their mistakes do not matter here.
    let (config, _) = super::settings();
    let file = arguments.metrics_file.clone().or(config.metrics_file);
    let (metrics, problems) = select_for_saved(
        &profile.metrics,
        &keys,
        list,
        file.as_deref(),
        config.pmu_events.as_deref(),
    );
    profile.replace_metrics(metrics);
    problems
}

/// Each file is regrouped before merging, by the topology of its own machine.
fn load(file: &Path, mode: Option<Aggregate>) -> Result<Profile, Error> {
    let profile = Profile::load(file)?;
    match mode {
        Some(mode) => profile
            .coarsen(mode)
            .map_err(|cause| Error::new(format!("{}: {cause}", file.display()))),
        None => Ok(profile),
    }
}

fn layout(arguments: &ReportArguments, file: Option<&Path>) -> Options {
    let mut options = match file {
        Some(_) => Options::default(),
        None => Options {
            is_brief: !arguments.all,
            ..output::options_for(Stream::Out)
        },
    };
    options.width = arguments.width.map(usize::from).or(options.width);
    options
}

fn options(
    arguments: &ReportArguments,
    profile: &Profile,
    file: Option<&Path>,
    weighs_samples: bool,
) -> Result<Options, Error> {
    let mut options = Options {
        weight: file.and_then(|file| folded::weight_in_name(profile, file)),
        ..layout(arguments, file)
    };
    let usual_order: &str = if arguments.is_flat() {
        "self"
    } else {
        "elapsed"
    };
    options.sort = select::sort_key(arguments.sort.as_deref().unwrap_or(usual_order), profile)?;
    if !arguments.columns.is_empty() {
        // Calls and wall time are always shown, but it is no mistake to ask for them.
        let known: Vec<&str> = ["calls", "wall"]
            .into_iter()
            .chain(profile.events())
            .chain(profile.metrics())
            .collect();
        options.columns = Some(select::names("--columns", &arguments.columns, &known)?);
    }
    if let Some(typed) = arguments.event.as_ref().filter(|_| !weighs_samples) {
        let known: Vec<&str> = ["wall"].into_iter().chain(profile.events()).collect();
        options.weight =
            select::counted_event("--event", select::name("--event", typed, &known)?, profile)?;
    }
    Ok(options)
}
