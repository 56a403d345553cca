//! Folded stacks, as inferno, speedscope and flamegraph.pl read them: `a;b;c 42`, weighed by self.

use super::Options;
use super::text::printable;
use crate::profile::{Profile, Row};

pub(super) fn render(profile: &Profile, options: &Options) -> String {
    let weight = |row: &Row| {
        options
            .weight
            .map_or(Some(row.wall_ns.own), |event| row.own(event))
    };
    // Viewers add up every line, and wider scopes cover the same work again, so one is written.
    let weighed = profile
        .rows
        .iter()
        .filter_map(|row| Some((row, weight(row)?)));
    let narrowest = weighed.clone().map(|(row, _)| row.scope).min();

    let mut stacks = String::new();
    for (row, weight) in weighed.filter(|(row, _)| Some(row.scope) == narrowest) {
        let group = row.place.label();
        let names = group
            .as_deref()
            .into_iter()
            .chain(row.path.iter().map(|name| &**name));
        let frames: Vec<String> = names.map(frame).collect();
        stacks += &format!("{} {weight}\n", frames.join(";"));
    }
    stacks
}

/// The format has no quoting, so whatever a viewer would take for syntax is spelled another way.
fn frame(name: &str) -> String {
    let mut frame = printable(name.trim_matches(' ')).replace(';', r"\u{3b}");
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
