//! Reads the `PERFSCOPE` variables, as people type them.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

use perfscope_events::suggest::{did_you_mean, nearest};
use perfscope_profile::error::Error;

use super::selection::parse_budget;
use super::{Config, check_interval, check_slowest};

type Setter = fn(&mut Config, &OsStr) -> Result<(), String>;

const VARIABLES: &[(&str, Setter)] = &[
    ("PERFSCOPE", |config, value| {
        set(&mut config.enabled, switch(value)?)
    }),
    ("PERFSCOPE_EVENTS", |config, value| {
        set(&mut config.events, Some(text(value)?.into()))
    }),
    ("PERFSCOPE_METRICS", |config, value| {
        set(&mut config.metrics, Some(text(value)?.into()))
    }),
    ("PERFSCOPE_METRICS_FILE", |config, value| {
        set(&mut config.metrics_file, path(value))
    }),
    ("PERFSCOPE_PMU_EVENTS", |config, value| {
        set(&mut config.pmu_events, path(value))
    }),
    ("PERF_CPUID", |config, value| {
        set(&mut config.cpu_id, Some(text(value)?.into()))
    }),
    ("PERFSCOPE_AGGREGATE", |config, value| {
        let mode = text(value)?
            .parse()
            .map_err(|error: Error| error.to_string())?;
        set(&mut config.aggregate, mode)
    }),
    ("PERFSCOPE_OUTPUT", |config, value| {
        set(&mut config.output, Some(text(value)?.into()))
    }),
    ("PERFSCOPE_COMPENSATE", |config, value| {
        set(&mut config.compensate, switch(value)?)
    }),
    ("PERFSCOPE_REGISTERS", |config, value| {
        set(&mut config.registers, switch(value)?)
    }),
    ("PERFSCOPE_PERF_EVENT", |config, value| {
        set(&mut config.perf_event, Some(switch(value)?))
    }),
    ("PERFSCOPE_SIGNALS", |config, value| {
        set(&mut config.signals, switch(value)?)
    }),
    ("PERFSCOPE_INTERVAL", |config, value| {
        set(&mut config.interval, interval(value)?)
    }),
    ("PERFSCOPE_SKIP", |config, value| {
        set(&mut config.skip, Some(text(value)?.into()))
    }),
    ("PERFSCOPE_BUDGET", |config, value| {
        set(&mut config.budget, budget(value)?)
    }),
    ("PERFSCOPE_WAITS", |config, value| {
        set(&mut config.waits, switch(value)?)
    }),
    ("PERFSCOPE_SLOWEST", |config, value| {
        set(&mut config.slowest, slowest(value)?)
    }),
    ("PERFSCOPE_TIMELINE", |config, value| {
        set(&mut config.timeline, switch(value)?)
    }),
    ("PERFSCOPE_SAMPLE", |config, value| {
        set(&mut config.sample, unless_off(value)?.map(str::to_owned))
    }),
];

impl Config {
    /// Applies every valid variable, and returns a message for each of the others.
    #[doc(hidden)]
    pub fn apply(
        &mut self,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Vec<String> {
        let mut problems: Vec<String> = Vec::new();
        for (name, value) in variables {
            let (Some(name), value) = (name.to_str(), unwrapped(&value)) else {
                continue;
            };
            match VARIABLES.iter().find(|(known, _)| *known == name) {
                _ if value.is_empty() => {}
                Some((_, setter)) => {
                    problems.extend(
                        setter(self, value)
                            .err()
                            .map(|cause| format!("{name}: {cause}")),
                    );
                }
                None => problems.extend(misspelling(name)),
            }
        }
        problems.sort();
        problems
    }
}

fn set<T>(setting: &mut T, value: T) -> Result<(), String> {
    *setting = value;
    Ok(())
}

/// Without the spaces and quotes that an environment file leaves in.
fn unwrapped(value: &OsStr) -> &OsStr {
    let Some(text) = value.to_str().map(str::trim) else {
        return value;
    };
    let inside = |quote: char| text.strip_prefix(quote)?.strip_suffix(quote);
    OsStr::new(inside('"').or_else(|| inside('\'')).unwrap_or(text).trim())
}

/// Other names with the prefix are left to the program, and to this project's tests.
fn misspelling(name: &str) -> Option<String> {
    let setting: String = name
        .to_ascii_uppercase()
        .strip_prefix("PERFSCOPE_")?
        .to_owned();
    let known = VARIABLES
        .iter()
        .filter_map(|(known, _)| known.strip_prefix("PERFSCOPE_"));
    let meant: &str = nearest(&setting, known).filter(|_| !setting.starts_with("TEST_"))?;
    Some(format!(
        "{name}: unknown variable; did you mean `PERFSCOPE_{meant}`?"
    ))
}

fn text(value: &OsStr) -> Result<&str, String> {
    value
        .to_str()
        .ok_or_else(|| format!("`{}` is not valid UTF-8", value.display()))
}

fn path(value: &OsStr) -> Option<PathBuf> {
    Some(value.into())
}

fn switch(value: &OsStr) -> Result<bool, String> {
    let word: String = text(value)?.to_ascii_lowercase();
    match word.as_str() {
        "on" | "1" | "true" | "yes" => Ok(true),
        "off" | "0" | "false" | "no" => Ok(false),
        _ => Err(format!(
            "expected `on` or `off`, not `{}`{}",
            value.display(),
            did_you_mean(&word, ["off", "on", "false", "true"])
        )),
    }
}

fn unless_off(value: &OsStr) -> Result<Option<&str>, String> {
    let is_off = |word: &&str| {
        ["off", "none"]
            .iter()
            .any(|it| word.eq_ignore_ascii_case(it))
    };
    Ok(Some(text(value)?).filter(|word| !is_off(word)))
}

fn budget(value: &OsStr) -> Result<Option<f64>, String> {
    unless_off(value)?.map(parse_budget).transpose()
}

fn slowest(value: &OsStr) -> Result<usize, String> {
    let typed: &str = unless_off(value)?.unwrap_or("0");
    let calls: usize = (typed.parse())
        .map_err(|_| format!("expected a number of calls, such as 5, not `{typed}`"))?;
    check_slowest(calls)
}

fn interval(value: &OsStr) -> Result<Option<Duration>, String> {
    if switch(value) == Ok(false) {
        return Ok(None);
    }
    let typed: String = text(value)?.to_ascii_lowercase();
    let number: &str = typed.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let seconds_per_unit: Option<f64> = match &typed[number.len()..] {
        "ms" => Some(0.001),
        "" | "s" | "sec" => Some(1.0),
        "m" | "min" => Some(60.0),
        "h" => Some(3600.0),
        _ => None,
    };
    let interval: Duration = (number.trim().parse::<f64>().ok().zip(seconds_per_unit))
        .and_then(|(number, unit)| Duration::try_from_secs_f64(number * unit).ok())
        .ok_or_else(|| {
            format!(
                "expected a time such as `500ms`, `10s` or `5m`, not `{}`",
                value.display()
            )
        })?;
    check_interval(interval).map(Some)
}
