//! Folded stacks, as inferno, speedscope and flamegraph.pl read them: `a;b;c 42`, weighed by self.

use std::collections::BTreeMap;
use std::path::Path;

use perfscope_events::event::generic_code;
use perfscope_events::suggest::nearest;

use super::text::printable;
use super::{Options, estimates};
use crate::error::Error;
use crate::profile::samples::Samples;
use crate::profile::{Profile, Row};

const PART_COMMENT: &str = "# this is only a part of a run\n";

pub(super) fn render(profile: &Profile, options: &Options) -> String {
    let weight = |row: &Row| {
        options
            .weight
            .map_or(profile.weight(row).map(|it| it.own), |event| row.own(event))
    };
    // Viewers add up every line, and wider scopes cover the same work again, so one is written.
    let weighed = profile
        .rows
        .iter()
        .filter_map(|row| Some((row, weight(row)?)));
    let narrowest = weighed.clone().map(|(row, _)| row.scope).min();

    let mut stacks = String::new();
    // No comment ends in a number, so no viewer takes one for a stack.
    let mut comments = String::new();
    for (row, weight) in weighed.filter(|(row, _)| Some(row.scope) == narrowest) {
        let error: u64 = options
            .weight
            .map_or(profile.weight_error(row), |event| row.count_error(event))
            .own;
        if weight > 0 || error == 0 {
            stacks += &format!("{} {weight}\n", stack(row));
        }
        if error > 0 {
            let figure: String = match estimates::signed(weight as f64, error as f64) {
                ("<", bound) => format!("<{bound}"),
                _ => format!("~{weight} ±{error}"),
            };
            comments += &format!("# {} is {figure} (estimated)\n", stack(row));
        }
    }
    stacks += &comments;
    stacks.extend(profile.is_part.then_some(PART_COMMENT));
    for row in profile.rows.iter().filter(|row| row.is_stopped) {
        stacks += &format!(
            "# {} was stopped, and its caller has its weight\n",
            stack(row)
        );
    }
    stacks
}

/// The sampled call chains, each below its region's path, weighed by the sampled event.
pub fn render_samples(profile: &Profile, samples: &Samples) -> String {
    let mut text = String::new();
    for row in profile.rows.iter().chain(&samples.missing_rows(profile)) {
        let mut weights: BTreeMap<String, u64> = BTreeMap::new();
        for sampled in samples.stacks_of(profile, row) {
            let frames = sampled.frames.iter().map(|it| frame(&it.function));
            let sum: &mut u64 = weights.entry(Vec::from_iter(frames).join(";")).or_default();
            *sum = sum.saturating_add(sampled.amount.weight);
        }
        for (frames, weight) in weights {
            text += &format!("{};{frames} {weight}\n", stack(row));
        }
    }
    text.extend(profile.is_part.then_some(PART_COMMENT));
    text
}

/// Whether the name, such as `run.samples.folded`, asks for the sampled call chains.
pub fn is_named_for_samples(path: &Path) -> bool {
    let name: String = path.to_string_lossy().to_ascii_lowercase();
    name.ends_with(".samples.folded")
}

fn stack(row: &Row) -> String {
    let group: Option<String> = row.place.label();
    let names = (row.is_simulated.then_some("[simulated]").into_iter())
        .chain(group.as_deref())
        .chain(row.path.iter().map(|name| &**name));
    names.map(frame).collect::<Vec<String>>().join(";")
}

/// The event that a name such as `run.page-faults.folded` asks for.
pub fn weight_in_name(profile: &Profile, path: &Path) -> Option<usize> {
    let stem: &str = path.file_stem()?.to_str()?;
    // An event's name may itself hold dots, so the longest ending comes first.
    let mut endings = std::iter::successors(Some(stem), |rest| Some(rest.split_once('.')?.1));
    endings.find_map(|ending| profile.find_event(ending))
}

/// Stacks do not say what weighs them. So a file whose name promises an event is refused, rather
/// than left empty or filled with wall time, if `weight` is not that event, counted.
pub fn check_file_name(profile: &Profile, path: &Path, weight: Option<usize>) -> Result<(), Error> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let last_part = stem.rsplit('.').next().unwrap_or_default();
    let cause = match weight.and_then(|index| Some((index, profile.events().nth(index)?))) {
        _ if is_named_for_samples(path) => "only the command writes sampled stacks; use \
            `perfscope run --sample`, or save a JSON profile for `perfscope report --samples`"
            .to_owned(),
        Some((index, _)) if profile.is_counted(index) || profile.rows.is_empty() => return Ok(()),
        Some((_, event)) => {
            let reason = profile
                .unavailable(event)
                .unwrap_or("no region has a value for it");
            format!("{event} was not counted: {reason}")
        }
        None => match nearest(last_part, profile.events()).filter(|_| stem.contains('.')) {
            Some(event) => format!("`{last_part}` was not recorded; did you mean `{event}`?"),
            None if generic_code(last_part).is_some() => {
                format!("`{last_part}` was not recorded; add it to PERFSCOPE_EVENTS")
            }
            None => return Ok(()),
        },
    };
    Err(Error::new(format!(
        "cannot write {}: {cause}",
        path.display()
    )))
}

/// The format has no quoting, so whatever a viewer would take for syntax is spelled another way.
fn frame(name: &str) -> String {
    let mut frame = printable(name.trim_matches(' ')).replace(";", r"\u{3b}");
    // A line that starts with `#` is a comment.
    if let Some(rest) = frame.strip_prefix('#') {
        frame = format!(r"\u{{23}}{rest}");
    }
    // `batch 7 42` would be read as `batch` going from 7 to 42. A no-break space looks the same.
    if let Some((head, tail)) = frame.rsplit_once(' ')
        && tail.chars().all(|c| c.is_ascii_digit() || c == '.')
    {
        frame = format!("{head}\u{a0}{tail}");
    }
    if frame.trim().is_empty() {
        "(unnamed)".to_owned()
    } else {
        frame
    }
}
