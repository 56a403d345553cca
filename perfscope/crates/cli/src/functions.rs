//! `perfscope report --functions`

use std::cmp::Reverse;

use perfscope_profile::error::Error;
use perfscope_profile::profile::{FunctionTable, Profile};
use perfscope_profile::report::{Format, Options, csv, table};

use super::{samples, select};

pub(super) struct FunctionChoice<'a> {
    pub(super) event: Option<&'a str>,
    pub(super) sort: Option<&'a str>,
    /// Only functions whose names contain one of these, if there are any.
    pub(super) filter: &'a [String],
    pub(super) with_callers: bool,
}

pub(super) fn render(
    profile: &Profile,
    choice: &FunctionChoice,
    format: Format,
    options: &Options,
) -> Result<String, Error> {
    let mut table: FunctionTable = chosen_table(profile, choice.event)?;
    if !choice.filter.is_empty() {
        let texts: Vec<String> = choice.filter.iter().map(|it| it.to_lowercase()).collect();
        (table.functions).retain(|it| {
            texts
                .iter()
                .any(|text| it.name.to_lowercase().contains(text))
        });
        if table.functions.is_empty() {
            return Err(Error::new(format!(
                "--filter: no function's name contains `{}`",
                choice.filter.join("` or `")
            )));
        }
    }
    match select::name(
        "--sort",
        choice.sort.unwrap_or("self"),
        &["self", "total", "name"],
    )? {
        "total" => table.functions.sort_by_key(|it| Reverse(it.total.weight)),
        "name" => table.functions.sort_by(|a, b| a.name.cmp(&b.name)),
        _ => {}
    }
    if !choice.with_callers && format != Format::Json {
        table.functions.iter_mut().for_each(|it| it.callers.clear());
    }
    match format {
        Format::Table => Ok(table::functions::render(profile, &table, options)),
        Format::Csv => Ok(csv::render_functions(&table)),
        Format::Json => (serde_json::to_string_pretty(&table).map(|text| text + "\n"))
            .map_err(|cause| Error::new(cause.to_string())),
        _ => Err(Error::new("--functions writes a table, CSV or JSON")),
    }
}

fn chosen_table(profile: &Profile, event: Option<&str>) -> Result<FunctionTable, Error> {
    let mut tables: Vec<FunctionTable> = profile.function_tables();
    let events: Vec<&str> = (tables
        .iter()
        .filter_map(|table| table.subject.split(' ').next()))
    .collect();
    let chosen: Option<&str> = match event {
        _ if events.is_empty() => return Err(samples::why_none(profile)),
        Some(typed) => Some(select::name("--event", typed, &events)?),
        None => None,
    };
    let position: Option<usize> = events.iter().position(|&it| Some(it) == chosen);
    Ok(tables.swap_remove(position.unwrap_or(0)))
}
