//! Which regions `--filter` and `--only` choose.

use std::collections::HashSet;
use std::slice;

use glob::Pattern;
use perfscope_profile::error::Error;
use perfscope_profile::profile::{Profile, Row};

use crate::select;

type Test<'a> = Box<dyn Fn(&Row) -> bool + 'a>;

/// Keeps the regions that match any of `filters`, and of those the ones that any of `names` names.
///
/// Every pattern must choose something, or a misspelt or renamed region would pass unseen. If there
/// are limits, it must choose something that can be judged: a call path that both profiles have.
pub(super) fn narrow(
    profiles: &mut [Profile; 2],
    filters: &[String],
    names: &[String],
    has_limits: bool,
) -> Result<(), Error> {
    let mut by_filter: Vec<Test> = Vec::new();
    for filter in filters {
        let test = select::matcher(slice::from_ref(filter));
        if !rows(profiles).any(&test) {
            return Err(select::no_match(rows(profiles), filter));
        }
        by_filter.push(Box::new(test));
    }
    keep(profiles, &by_filter);

    let mut by_name: Vec<Test> = Vec::new();
    for name in names {
        let test: Test = name_test(profiles, name)?;
        if !rows(profiles).any(&test) {
            let among: &str = match filters {
                [] => "",
                _ => " that --filter keeps",
            };
            let hint: String = select::region_hint(rows(profiles), name);
            return Err(Error::new(format!(
                "--only: no region{among} is named `{name}`{hint}"
            )));
        }
        by_name.push(test);
    }
    keep(profiles, &by_name);

    if has_limits {
        check_shared(profiles, "--filter", filters, &by_filter)?;
        check_shared(profiles, "--only", names, &by_name)?;
    }
    Ok(())
}

fn rows(profiles: &[Profile; 2]) -> impl Iterator<Item = &Row> {
    profiles.iter().flat_map(|profile| &profile.rows)
}

fn keep(profiles: &mut [Profile; 2], tests: &[Test]) {
    for profile in profiles.iter_mut().filter(|_| !tests.is_empty()) {
        (profile.rows).retain(|row| tests.iter().any(|test| test(row)));
    }
}

/// A region's whole name means that region alone. Anything else is a glob, which may leave out the
/// modules. Brackets are not special, since they are common in the names of types.
fn name_test<'a>(profiles: &[Profile; 2], typed: &'a str) -> Result<Test<'a>, Error> {
    if rows(profiles).any(|row| row.name() == typed) {
        return Ok(Box::new(move |row| row.name() == typed));
    }
    // To the `glob` crate `**` means directories, so each run of stars becomes one.
    let mut letters: Vec<char> = typed.trim().chars().collect();
    letters.dedup_by(|next, last| (*last, *next) == ('*', '*'));
    let pattern: String = String::from_iter(letters).replace('[', "[[]");
    let compile = |pattern: &str| {
        Pattern::new(pattern)
            .map_err(|cause| Error::new(format!("--only: cannot use `{typed}`: {cause}")))
    };
    let globs: [Pattern; 2] = [compile(&pattern)?, compile(&format!("*::{pattern}"))?];
    Ok(Box::new(move |row| {
        globs.iter().any(|glob| glob.matches(row.name()))
    }))
}

fn check_shared(
    [old, new]: &[Profile; 2],
    option: &str,
    patterns: &[String],
    tests: &[Test],
) -> Result<(), Error> {
    for (pattern, test) in patterns.iter().zip(tests) {
        let in_old: HashSet<_> = old
            .rows
            .iter()
            .filter(|row| test(row))
            .map(Row::key)
            .collect();
        if new.rows.iter().any(|row| in_old.contains(&row.key())) {
            continue;
        }
        let cause: &str = match (!in_old.is_empty(), new.rows.iter().any(test)) {
            (true, true) => {
                "its callers differ between the runs, which have no region in common there"
            }
            (true, false) => "only the old run has it, so the runs have no region in common there",
            (false, true) => "only the new run has it, so the runs have no region in common there",
            (false, false) => "--only names none of the regions that it matches",
        };
        return Err(Error::new(format!(
            "{option}: cannot judge `{pattern}`: {cause}"
        )));
    }
    Ok(())
}
