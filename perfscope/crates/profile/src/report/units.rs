//! Numbers for people: three significant digits and a scaled unit, whatever the locale.

use crate::profile::{EventInfo, Profile};

/// A time, as `812 ns`, `1.25 ms` or `3600 s`.
pub fn duration(ns: f64) -> String {
    in_units(ns, &["ns", "µs", "ms", "s"])
}

/// A size, as `64 B` or `1.05 MB`.
fn bytes(bytes: f64) -> String {
    in_units(bytes, &["B", "kB", "MB", "GB", "TB", "PB"])
}

/// A whole number of the first unit has no decimals.
fn in_units(value: f64, units: &[&'static str]) -> String {
    let (value, unit) = reduce(value, units);
    if units.first() == Some(&unit) && value.fract() == 0.0 {
        format!("{} {unit}", value as i64)
    } else {
        significant(value) + " " + unit
    }
}

/// A count, as `1234`, `12.3k` or `4.50G`. Whole numbers of up to four digits are exact.
pub fn count(value: f64) -> String {
    if value.fract() == 0.0 && value.abs() < 10_000.0 {
        (value as i64).to_string()
    } else {
        number(value)
    }
}

/// People check call counts against their loops, so these stay exact for longer.
pub fn calls(calls: u64) -> String {
    if calls < 10_000_000 {
        calls.to_string()
    } else {
        number(calls as f64)
    }
}

/// A ratio or a rate, as `0.46`, `31.0` or `12.3k`.
pub fn number(value: f64) -> String {
    let (reduced, prefix) = reduce(value, &["", "k", "M", "G", "T", "P", "E"]);
    if reduced.abs() >= 1000.0 {
        format!("{value:.2e}")
    } else {
        significant(reduced) + prefix
    }
}

/// A figure that is in percent already, as `4.50%` or `1470%`. A prefix before `%` is hard to read.
pub fn points(percent: f64) -> String {
    significant(percent) + "%"
}

/// A share from 0 to 1, as `42%`. Only none is `0%`, and only all is `100%`.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        percent if percent > 0.0 && percent < 1.0 => "<1%".to_owned(),
        percent if percent > 99.0 && percent < 100.0 => "99%".to_owned(),
        percent => fixed(percent, 0) + "%",
    }
}

/// A count of `event`, in the event's own unit.
pub fn quantity(event: &EventInfo, value: f64) -> String {
    let value = value * event.scale;
    match event.unit.as_str() {
        "ns" => duration(value),
        "bytes" => bytes(value),
        "" => count(value),
        "Joules" => format!("{} J", number(value)),
        unit => format!("{} {}", number(value), super::text::printable(unit)),
    }
}

/// The name of [`Profile::weight`], and how to write an amount of it.
pub(crate) fn of_weight(profile: &Profile) -> (&'static str, fn(f64) -> String) {
    match profile.is_simulated() {
        true => ("instructions", count),
        false => ("wall time", duration),
    }
}

/// Divides by 1000 for each step along `units`, until the value rounds to three digits.
fn reduce(mut value: f64, units: &[&'static str]) -> (f64, &'static str) {
    let mut units = units.iter();
    let mut unit = units.next().copied().unwrap_or_default();
    for &larger in units {
        if value.abs() < 999.5 {
            break;
        }
        (value, unit) = (value / 1000.0, larger);
    }
    (value, unit)
}

fn significant(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        // Something that happened must not round to nothing.
        ..0.000_95 => format!("{value:.1e}"),
        ..0.009_5 => fixed(value, 4),
        ..0.095 => fixed(value, 3),
        ..9.995 => fixed(value, 2),
        ..99.95 => fixed(value, 1),
        _ => fixed(value, 0),
    }
}

/// `format!("{value:.decimals$}")`, which is too slow for the millions of cells of a large table.
fn fixed(value: f64, decimals: usize) -> String {
    const ROOM_WITH_UNIT: usize = 16;
    let scaled = value.abs() * f64::from(10u32.pow(decimals as u32));
    let whole = scaled as u32;
    let excess = scaled - f64::from(whole);
    // Near a tie, the multiplication's own rounding could decide the last digit.
    let is_clear = scaled < 1e6 && (excess - 0.5).abs() > 1e-6;
    if !is_clear {
        return format!("{value:.decimals$}");
    }
    let mut rest = whole + u32::from(excess > 0.5);
    let mut digits = [0; 8];
    let mut length = 0;
    while rest > 0 || length <= decimals {
        (digits[length], rest) = ((rest % 10) as u8, rest / 10);
        length += 1;
    }
    let mut text = String::with_capacity(ROOM_WITH_UNIT);
    if value.is_sign_negative() {
        text.push('-');
    }
    for place in (0..length).rev() {
        if place + 1 == decimals {
            text.push('.');
        }
        text.push(char::from(b'0' + digits[place]));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fixed_agrees_with_the_standard_library() {
        let mut rng = fastrand::Rng::with_seed(3);
        let special = [0.0, -0.0, 0.5, 2.5, 1.005, 9.995, 1e300, f64::NAN];
        let random = (0..20_000).map(|_| f64::from(rng.i32(..) >> rng.u32(..32)) / 2000.0);
        for value in special.into_iter().chain(random) {
            for decimals in 0..=4 {
                assert_eq!(fixed(value, decimals), format!("{value:.decimals$}"));
            }
        }
    }

    #[test]
    fn rounding_carries_into_the_next_unit() {
        let times = [
            0.0, 2.5, 999.0, 999.6, 9_996.0, 999_499.0, 999_500.0, 3.6e12,
        ]
        .map(duration);
        assert_eq!(
            times,
            [
                "0 ns", "2.50 ns", "999 ns", "1.00 µs", "10.0 µs", "999 µs", "1.00 ms", "3600 s"
            ]
        );
        assert_eq!(
            [64.0, 999.6, 1_048_576.0].map(bytes),
            ["64 B", "1.00 kB", "1.05 MB"]
        );
        assert_eq!([4.5, 1470.2].map(points), ["4.50%", "1470%"]);
        let counts = [0.0, 9_999.0, 10_000.0, 999_500.0, u64::MAX as f64].map(count);
        assert_eq!(counts, ["0", "9999", "10.0k", "1.00M", "18.4E"]);
    }

    #[test]
    fn nothing_rounds_to_zero_or_to_all() {
        let numbers = [0.46, 0.012, 0.0012, 0.000_012, -2.0, 1e30].map(number);
        assert_eq!(
            numbers,
            ["0.46", "0.012", "0.0012", "1.2e-5", "-2.00", "1.00e30"]
        );
        assert_eq!(
            [0.0, 0.001, 0.999, 1.0].map(percent),
            ["0%", "<1%", "99%", "100%"]
        );
    }
}
