//! How every format words the estimates that the budget and samples of the heap led to.

use super::units;
use crate::profile::{EventInfo, Profile, Row, Split, upper_bound};

/// The sign that stands before a figure with this error, and the figure to show: `~` and the
/// value, or `<` and a bound if the value is no larger than its error.
pub fn signed(value: f64, error: f64) -> (&'static str, f64) {
    match upper_bound(value, error) {
        Some(bound) => ("<", bound),
        None if error > 0.0 => ("~", value),
        None => ("", value),
    }
}

/// [`signed`] as text.
pub fn marked(value: f64, error: f64, format: impl Fn(f64) -> String) -> String {
    let (sign, shown) = signed(value, error);
    sign.to_owned() + &format(shown)
}

/// An error as a share of its value, such as `±2.50%`.
pub(super) fn margin(share: f64) -> String {
    format!("±{}%", units::number(share * 100.0))
}

/// What was estimated, how well, and how to do without. `None` if nothing was. Of the events, only
/// the `shown` ones are named.
pub fn note(profile: &Profile, shown: impl IntoIterator<Item = usize>) -> Option<String> {
    let rows: Vec<&Row> = profile
        .rows
        .iter()
        .filter(|row| row.is_estimated())
        .collect();
    if rows.is_empty() {
        return None;
    }
    let wall = widest_margin(&rows, |row| {
        let wall_ns: Option<Split<u64>> = row.wall();
        (
            [wall_ns.map(|it| it.total), wall_ns.map(|it| it.own)],
            row.estimated.wall_error_ns,
        )
    });
    let events = shown.into_iter().filter_map(|event| {
        let widest = widest_margin(&rows, |row| {
            ([row.total(event), row.own(event)], row.count_error(event))
        });
        Some(format!("{} {}", profile.events.get(event)?.key, widest?))
    });
    let margins: Vec<String> = (wall.map(|it| format!("wall time {it}")).into_iter())
        .chain(events)
        .collect();

    let is_by_budget: bool = rows.iter().any(|row| profile.is_estimated_by_budget(row));
    let cause: &str = match (is_by_budget, profile.events.iter().any(EventInfo::is_level)) {
        (true, false) => "to keep within the budget",
        (true, true) => "to keep within the budget, or from samples of the heap",
        (false, _) => "from samples of the heap",
    };
    let mut text = format!("estimated in {} row(s), {cause}", rows.len());
    if !margins.is_empty() {
        text += &format!(": {} at worst, 95 times in 100", margins.join(", "));
    }
    if !profile.is_simulated() && rows.iter().any(|row| row.has_estimated_durations()) {
        text += ". Call times are from a sample of the calls";
    }
    text += ". A figure within its error of 0 is known only to be below (<) a bound";
    if is_by_budget {
        text += ". Calls are exact, and PERFSCOPE_BUDGET=off measures every call";
    }
    Some(text)
}

/// Among the totals and self figures that `figures` gives with their errors, leaving out bounds.
fn widest_margin(
    rows: &[&Row],
    figures: impl Fn(&Row) -> ([Option<u64>; 2], Split<u64>),
) -> Option<String> {
    let shares = rows.iter().flat_map(|row| {
        let (values, errors) = figures(row);
        (values.into_iter().zip([errors.total, errors.own])).filter_map(|(value, error)| {
            (error > 0 && value? > error).then_some(error as f64 / value? as f64)
        })
    });
    shares.max_by(f64::total_cmp).map(margin)
}
