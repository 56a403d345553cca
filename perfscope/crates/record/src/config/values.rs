//! The forms that settings' values take, and their limits.

use std::ffi::OsStr;
use std::time::Duration;

use perfscope_events::suggest::did_you_mean;
use perfscope_profile::error::Error;
use perfscope_profile::profile::Aggregate;

/// A report takes some milliseconds, and a file is replaced for each.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

const MOST_SLOWEST: usize = 100;

pub(super) fn text(value: &OsStr) -> Result<&str, String> {
    value
        .to_str()
        .ok_or_else(|| format!("`{}` is not valid UTF-8", value.display()))
}

/// A number with a decimal point or comma. `None` for `1,000` too, which could be a thousand.
pub fn parse_decimal(typed: &str) -> Option<f64> {
    let typed: &str = typed.trim();
    match typed.split_once(',') {
        Some((whole, fraction)) if whole != "0" && fraction.len() == 3 => None,
        _ => typed.replace(',', ".").parse().ok(),
    }
}

pub(super) fn aggregate(value: &OsStr) -> Result<Aggregate, String> {
    (text(value)?.parse()).map_err(|error: Error| error.to_string())
}

pub(super) fn switch(value: &OsStr) -> Result<bool, String> {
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

pub(super) fn unless_off(value: &OsStr) -> Result<Option<&str>, String> {
    let is_off = |word: &&str| {
        ["off", "none"]
            .iter()
            .any(|it| word.eq_ignore_ascii_case(it))
    };
    Ok(Some(text(value)?).filter(|word| !is_off(word)))
}

pub(super) fn slowest(value: &OsStr) -> Result<usize, String> {
    let typed: &str = unless_off(value)?.unwrap_or("0");
    (typed.parse()).map_err(|_| format!("expected a number of calls, such as 5, not `{typed}`"))
}

pub fn interval(value: &OsStr) -> Result<Option<Duration>, String> {
    if switch(value) == Ok(false) {
        return Ok(None);
    }
    parse_duration(text(value)?).map(Some)
}

/// A time such as `500ms`. A bare number is of seconds.
pub fn parse_duration(value: &str) -> Result<Duration, String> {
    let typed: String = value.trim().to_ascii_lowercase();
    let number: &str = typed.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let seconds_per_unit: Option<f64> = match &typed[number.len()..] {
        "ms" => Some(0.001),
        "" | "s" | "sec" => Some(1.0),
        "m" | "min" => Some(60.0),
        "h" => Some(3600.0),
        _ => None,
    };
    (parse_decimal(number).zip(seconds_per_unit))
        .and_then(|(number, unit)| Duration::try_from_secs_f64(number * unit).ok())
        .ok_or_else(|| format!("expected a time such as `500ms`, `10s` or `5m`, not `{value}`"))
}

/// Whether to sample the heap, and the mean bytes between samples if those are given.
pub(super) fn heap(value: &OsStr) -> Result<(bool, Option<u64>), String> {
    if let Ok(is_on) = unless_off(value)?.map_or(Ok(false), |_| switch(value)) {
        return Ok((is_on, None));
    }
    let typed: String = text(value)?.to_ascii_lowercase().replace('_', "");
    let number: &str = typed.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let unit: Option<u64> = match &typed[number.len()..] {
        "" | "b" | "byte" | "bytes" => Some(1),
        "k" | "kib" => Some(1 << 10),
        "kb" => Some(1_000),
        "m" | "mib" => Some(1 << 20),
        "mb" => Some(1_000_000),
        "g" | "gib" => Some(1 << 30),
        "gb" => Some(1_000_000_000),
        _ => None,
    };
    match parse_decimal(number).zip(unit) {
        Some((number, unit)) => Ok((true, Some((number * unit as f64) as u64))),
        None => Err(format!(
            "expected `on`, `off`, or the bytes between samples, such as `64k`, not `{}`",
            value.display()
        )),
    }
}

pub(super) fn check_heap_interval(bytes: u64) -> Result<(), String> {
    ((1..=1 << 30).contains(&bytes).then_some(()))
        .ok_or_else(|| "the bytes between samples must be from 1 to 1 GiB".to_owned())
}

pub(super) fn check_slowest(calls: usize) -> Result<(), String> {
    (calls <= MOST_SLOWEST)
        .then_some(())
        .ok_or_else(|| format!("{calls} is over the limit of {MOST_SLOWEST} calls for each row"))
}

pub(super) fn check_interval(interval: Duration) -> Result<(), String> {
    if interval < SHORTEST_INTERVAL {
        return Err(format!(
            "{interval:?} is below the shortest interval, {SHORTEST_INTERVAL:?}"
        ));
    }
    Ok(())
}
