//! `perfscope diff`

use std::path::PathBuf;
use std::process::ExitCode;

use super::{diff_table, parallel, select};
use crate::error::Error;
use crate::output;
use crate::profile::compare::{Budget, Comparison, WALL};
use crate::profile::{Aggregate, Profile};
use crate::sys::files::Stream;

const OVER_BUDGET: u8 = 1;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The baseline, a profile saved as JSON
    old: PathBuf,
    /// The profile to judge against it
    new: PathBuf,
    /// Fail if one call of any region grew by more than this in an event, or in `wall`; may be repeated
    #[arg(long, value_name = "EVENT=PCT%")]
    fail_over: Vec<Budget>,
    /// Compare only regions whose name contains this, and those nested in them; may be repeated
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
    /// Show only these events and metrics, besides those with a budget
    #[arg(short, long, value_name = "LIST")]
    columns: Vec<String>,
    /// The table's width, from 60 [default: 100, or the terminal's if that is less]
    #[arg(short, long, value_name = "COLUMNS", value_parser = clap::value_parser!(u16).range(60..=10_000))]
    width: Option<u16>,
}

pub(super) fn run(arguments: &Arguments) -> Result<ExitCode, Error> {
    // Thread ids and the CPUs that work lands on differ from run to run, so only the sums compare.
    let load = |file: &&PathBuf| Profile::load(file)?.coarsen(Aggregate::Global);
    let mut loaded = parallel::map(&[&arguments.old, &arguments.new], load).into_iter();
    let mut next = || loaded.next().expect("each file has a result");
    let (mut old, mut new) = (next()?, next()?);
    if !arguments.filter.is_empty() {
        let matches = select::matcher(&arguments.filter);
        if !old.rows.iter().chain(&new.rows).any(&matches) {
            return Err(select::no_match(&new, &arguments.filter));
        }
        old.rows.retain(&matches);
        new.rows.retain(&matches);
    }

    let mut options = output::options_for(Stream::Out);
    options.width = arguments.width.map(usize::from).or(options.width);
    if !arguments.columns.is_empty() {
        let known: Vec<&str> = ["calls", WALL]
            .into_iter()
            .chain(new.events())
            .chain(new.metrics())
            .collect();
        let mut columns = select::names("--columns", &arguments.columns, &known)?;
        let budgeted = arguments.fail_over.iter();
        let budgeted = budgeted.filter_map(|it| new.events().nth(new.find_event(&it.event)?));
        columns.extend(budgeted.map(str::to_owned));
        columns.extend(
            arguments
                .fail_over
                .iter()
                .map(|budget| budget.event.clone()),
        );
        options.columns = Some(columns);
    }

    let comparison = Comparison::new(&old, &new);
    let excesses = comparison.check(&arguments.fail_over)?;
    let title = format!(
        "perfscope diff: {} → {}",
        arguments.old.display(),
        arguments.new.display()
    );
    super::print(&diff_table::render(
        &title,
        &comparison,
        &arguments.fail_over,
        &excesses,
        &options,
    ))?;
    super::leave_for_exit((old, new));
    Ok(if excesses.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::from(OVER_BUDGET)
    })
}
