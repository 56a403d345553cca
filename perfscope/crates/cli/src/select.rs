//! Choosing rows and columns by what the user typed.

use std::collections::HashSet;
use std::slice;

use perfscope_events::event::position_of_key;
use perfscope_events::suggest::did_you_mean;
use perfscope_profile::error::Error;
use perfscope_profile::profile::{Profile, Row};
use perfscope_profile::report::SortKey;

/// Whether a name in the row's path contains one of the patterns, ignoring case.
pub(super) fn matcher(patterns: &[String]) -> impl Fn(&Row) -> bool {
    let patterns: Vec<String> = patterns
        .iter()
        .map(|pattern| pattern.to_lowercase())
        .collect();
    move |row| {
        let mut names = row.path.iter().map(|name| name.to_lowercase());
        names.any(|name| patterns.iter().any(|pattern| name.contains(pattern)))
    }
}

/// Keeps the regions that match, what is nested in them, and the paths that lead to them.
pub(super) fn keep_matches_in_context(
    profile: &mut Profile,
    patterns: &[String],
) -> Result<(), Error> {
    for pattern in patterns {
        if !profile.rows.iter().any(matcher(slice::from_ref(pattern))) {
            return Err(no_match(profile.rows.iter(), pattern));
        }
    }
    let matches = matcher(patterns);
    let mut wanted = HashSet::new();
    for row in profile.rows.iter().filter(|row| matches(row)) {
        let mut path = row.path.as_slice();
        while wanted.insert((row.scope, &row.place, path))
            && let [parent @ .., _] = path
        {
            path = parent;
        }
    }
    let keep: Vec<bool> = profile
        .rows
        .iter()
        .map(|row| wanted.contains(&row.key()))
        .collect();
    let paths: HashSet<_> = wanted
        .iter()
        .map(|&(scope, _, path)| (scope, path))
        .collect();
    for run in &mut profile.runs {
        run.rows.retain(|row| paths.contains(&row.key()));
    }
    let mut keep = keep.into_iter();
    profile.rows.retain(|_| keep.next().unwrap_or(false));
    Ok(())
}

/// Keeps the names of a flat profile that match, each with its callers.
pub(super) fn keep_matching_names(profile: &mut Profile, patterns: &[String]) -> Result<(), Error> {
    let is_named = |row: &Row, pattern: &String| {
        let name: &str = row.path.first().map_or("", |name| name);
        name.to_lowercase().contains(&pattern.to_lowercase())
    };
    for pattern in patterns {
        if !profile.rows.iter().any(|row| is_named(row, pattern)) {
            return Err(no_match(profile.rows.iter(), pattern));
        }
    }
    (profile.rows).retain(|row| patterns.iter().any(|pattern| is_named(row, pattern)));
    Ok(())
}

pub(super) fn no_match<'a>(rows: impl Iterator<Item = &'a Row>, pattern: &str) -> Error {
    Error::new(format!(
        "--filter: no region's name contains `{pattern}`{}",
        region_hint(rows, pattern)
    ))
}

/// Suggests a region's name. People type a function's without its modules, so that is tried too.
pub(super) fn region_hint<'a>(rows: impl Iterator<Item = &'a Row>, typed: &str) -> String {
    let spellings = |name: &'a str| [name, name.rsplit("::").next().unwrap_or(name)];
    did_you_mean(typed, rows.map(Row::name).flat_map(spellings))
}

/// The name among `known` that `typed` stands for, perhaps as an alias. Case matters only where two differ by it alone.
pub(super) fn name<'a>(option: &str, typed: &str, known: &[&'a str]) -> Result<&'a str, Error> {
    let typed = typed.trim();
    position_of_key(known.iter().copied(), typed)
        .and_then(|index| known.get(index))
        .or_else(|| known.iter().find(|name| name.eq_ignore_ascii_case(typed)))
        .copied()
        .ok_or_else(|| {
            let mut hint = did_you_mean(typed, known.iter().copied());
            if hint.is_empty() {
                hint = format!("; choose from {}", known.join(", "));
            }
            Error::new(format!("{option}: the profile has no `{typed}`{hint}"))
        })
}

/// The names in comma lists. A name may itself hold commas, as `cpu/event=0x3c,umask=1/` does.
pub(super) fn names(option: &str, lists: &[String], known: &[&str]) -> Result<Vec<String>, Error> {
    let mut chosen = Vec::new();
    for list in lists {
        let parts: Vec<&str> = list
            .split(',')
            .filter(|part| !part.trim().is_empty())
            .collect();
        let mut rest = parts.as_slice();
        while let [first, ..] = rest {
            let longest = (1..=rest.len()).rev().find_map(|taken| {
                let (head, tail) = rest.split_at(taken);
                let joined = head.join(",");
                known
                    .iter()
                    .find(|name| **name == joined.trim())
                    .map(|name| (*name, tail))
            });
            let found;
            (found, rest) = match longest {
                Some(longest) => longest,
                None => (name(option, first, known)?, rest.split_at(1).1),
            };
            if !chosen.iter().any(|name| name == found) {
                chosen.push(found.to_owned());
            }
        }
    }
    Ok(chosen)
}

pub(super) fn sort_key(typed: &str, profile: &Profile) -> Result<SortKey, Error> {
    if let Some(share) = quantile(typed).filter(|_| profile.metric_index(typed.trim()).is_none()) {
        return match (0.0..=1.0).contains(&share) {
            true => Ok(SortKey::Quantile(share)),
            false => Err(Error::new(format!(
                "--sort: `{typed}` is not a percentile from p0 to p100, such as p99.9"
            ))),
        };
    }
    let words = ["elapsed", "wall", "self", "calls", "name"].into_iter();
    let known: Vec<&str> = words
        .chain(profile.events())
        .chain(profile.metrics())
        .collect();
    Ok(match name("--sort", typed, &known)? {
        "elapsed" => SortKey::Elapsed,
        "wall" => SortKey::Wall,
        "self" => SortKey::SelfWall,
        "calls" => SortKey::Calls,
        "name" => SortKey::Name,
        name => match counted_event("--sort", name, profile)? {
            Some(event) => SortKey::Event(event),
            None => profile
                .metric_index(name)
                .map_or(SortKey::Wall, SortKey::Metric),
        },
    })
}

/// The share of calls that `p99.9`, `min`, `median` or `max` stands for.
fn quantile(typed: &str) -> Option<f64> {
    match &*typed.trim().to_ascii_lowercase() {
        "min" => Some(0.0),
        "median" => Some(0.5),
        "max" => Some(1.0),
        // As the CSV and the JSON spell p99.9.
        "p999" => Some(0.999),
        other => Some(other.strip_prefix('p')?.parse::<f64>().ok()? / 100.0),
    }
}

/// The index of `name` if it is an event, unless nothing can be done with it.
pub(super) fn counted_event(
    option: &str,
    name: &str,
    profile: &Profile,
) -> Result<Option<usize>, Error> {
    match profile.unavailable(name) {
        Some(reason) => Err(Error::new(format!(
            "{option}: {name} was not counted: {reason}"
        ))),
        None => Ok(profile.event_index(name)),
    }
}
