//! The limits that `diff` is given, as people type them.

use std::str::FromStr;

use perfscope_profile::error::Error;
use perfscope_profile::profile::EventInfo;
use perfscope_record::config::parse_decimal;

/// Which of a region's figures is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Per {
    /// One call, which for a recursive function is an outermost call
    #[value(alias = "calls")]
    Call,
    /// One of the items that a region counts
    #[value(alias = "items")]
    Item,
    /// All of a run's calls together
    #[value(alias = "totals", alias = "run")]
    Total,
}

/// How far an event may grow, written as `instructions=2%`.
#[derive(Clone, Debug)]
pub(super) struct GrowthLimit {
    pub(super) event: String,
    pub(super) percent: f64,
}

impl FromStr for GrowthLimit {
    type Err = Error;

    fn from_str(text: &str) -> Result<GrowthLimit, Error> {
        let (event, limit) = split(text)
            .ok_or_else(|| Error::new("write a budget as EVENT=PCT%, such as instructions=2%"))?;
        let number: &str = limit.strip_suffix('%').unwrap_or(limit);
        let percent: f64 = amount(number).ok_or_else(|| {
            Error::new(format!(
                "`{limit}` is not a percentage of 0 or more, such as 2.5%"
            ))
        })?;
        Ok(GrowthLimit {
            event: event.to_owned(),
            percent,
        })
    }
}

/// Growth in a region's total that is too little to fail, written as `page-faults=50`.
#[derive(Clone, Debug)]
pub(super) struct Floor {
    pub(super) event: String,
    amount: f64,
    /// It was given with a unit of time, and `amount` is in nanoseconds.
    is_time: bool,
}

const TIME_UNITS: [(&str, f64); 6] = [
    ("ns", 1.0),
    ("us", 1e3),
    ("µs", 1e3),
    ("μs", 1e3),
    ("ms", 1e6),
    ("s", 1e9),
];

/// A lower-case `m` is left out, since it could be meant as milli, mega or minutes.
const MULTIPLES: [(&str, f64); 13] = [
    ("", 1.0),
    ("B", 1.0),
    ("k", 1e3),
    ("K", 1e3),
    ("kB", 1e3),
    ("KB", 1e3),
    ("KiB", 1024.0),
    ("M", 1e6),
    ("MB", 1e6),
    ("MiB", 1_048_576.0),
    ("G", 1e9),
    ("GB", 1e9),
    ("GiB", 1_073_741_824.0),
];

impl FromStr for Floor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Floor, Error> {
        let (event, limit) = split(text).ok_or_else(|| {
            Error::new("write a floor as EVENT=N, such as page-faults=50 or task-clock=2ms")
        })?;
        let number: &str = limit.trim_end_matches(char::is_alphabetic);
        let factor = |units: &[(&str, f64)]| -> Option<f64> {
            let found = units
                .iter()
                .find(|(unit, _)| *unit == &limit[number.len()..]);
            found.map(|&(_, factor)| factor)
        };
        let time: Option<f64> = factor(&TIME_UNITS);
        let (amount, factor) = amount(&number.replace('_', ""))
            .zip(time.or(factor(&MULTIPLES)))
            .ok_or_else(|| {
                Error::new(format!(
                    "`{limit}` is not an amount of 0 or more, such as 50, 10k, 4KiB or 2ms"
                ))
            })?;
        Ok(Floor {
            event: event.to_owned(),
            amount: amount * factor,
            is_time: time.is_some(),
        })
    }
}

impl Floor {
    /// The floor as a count of `event`, whose figures are shown times its scale.
    pub(super) fn as_count(&self, event: &EventInfo) -> Result<f64, String> {
        match self.is_time && event.unit != "ns" {
            true => Err("it is not a time, so give a plain number".to_owned()),
            false => Ok(self.amount / event.scale),
        }
    }
}

/// An event's own terms, as in `cpu/event=0x3c/`, have equals signs too, so the last one counts.
fn split(text: &str) -> Option<(&str, &str)> {
    let (event, limit) = text.rsplit_once('=')?;
    Some((event.trim(), limit.trim())).filter(|(event, _)| !event.is_empty())
}

fn amount(text: &str) -> Option<f64> {
    let number: f64 = parse_decimal(text)?;
    // `abs` turns -0 into 0.
    (number.is_finite() && number >= 0.0).then_some(number.abs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comma_is_a_decimal_point_unless_it_could_group_thousands() {
        let percent = |text: &str| text.parse::<GrowthLimit>().ok().map(|it| it.percent);
        assert_eq!(percent("x=0,5%"), Some(0.5));
        assert_eq!(percent("cpu/event=1,umask=2/=0,125%"), Some(0.125));
        let floor = |text: &str| text.parse::<Floor>().ok().map(|it| it.amount);
        assert_eq!(floor("wall=1,5ms"), Some(1.5e6));
        assert_eq!(floor("page-faults=1,000"), None);
    }
}
