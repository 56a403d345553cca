//! Adds up alike profiles as they arrive, so that a merge needs memory for little more than its result.
//!
//! Unlike ones are kept until the end, since what is said of their differences depends on them all.

use super::Profile;
use crate::error::Error;

/// Fewer are not worth a sum of their own.
const BATCH: usize = 16;

/// A profile, or the sum of several that are alike.
pub(super) struct Summand {
    pub(super) profile: Profile,
    /// How many it stands for, in warnings.
    pub(super) count: usize,
}

type AddUp = fn(Vec<Summand>) -> Result<Profile, Error>;

pub(super) fn gather(
    profiles: impl Iterator<Item = Profile>,
    add_up: AddUp,
) -> Result<Vec<Summand>, Error> {
    let mut summands: Vec<Summand> = Vec::new();
    let (mut held, mut arrived): (usize, usize) = (0, 0);
    for profile in profiles {
        arrived += size(&profile);
        summands.push(Summand { profile, count: 1 });
        // Summing walks all that is held. Waiting until as much again has arrived keeps the time
        // linear.
        if summands.len() >= BATCH && arrived >= held {
            summands = add_neighbours(summands, add_up)?;
            (held, arrived) = (summands.iter().map(|it| size(&it.profile)).sum(), 0);
        }
    }
    Ok(summands)
}

/// Only neighbours are added, so that runs and warnings keep their order.
fn add_neighbours(summands: Vec<Summand>, add_up: AddUp) -> Result<Vec<Summand>, Error> {
    let mut groups: Vec<Vec<Summand>> = Vec::new();
    for summand in summands {
        match groups.last_mut() {
            Some(group) if are_alike(&group[0].profile, &summand.profile) => group.push(summand),
            _ => groups.push(vec![summand]),
        }
    }
    let add = |group: Vec<Summand>| {
        let count: usize = group.iter().map(|it| it.count).sum();
        add_up(group).map(|profile| Summand { profile, count })
    };
    groups.into_iter().map(add).collect()
}

/// Whether their sum drops nothing and needs no warning.
fn are_alike(a: &Profile, b: &Profile) -> bool {
    let kind = |it: &Profile| {
        let sampled: Vec<String> = it.sample_sets().map(|samples| samples.subject()).collect();
        (
            it.aggregate,
            it.is_flat,
            it.slowest_limit,
            it.rows.is_empty(),
            it.runs.is_empty(),
            sampled,
        )
    };
    kind(a) == kind(b)
        && a.events == b.events
        && a.topology == b.topology
        && (0..a.events.len()).all(|event| a.is_counted(event) == b.is_counted(event))
        && (a.runs.is_empty() || a.host.has_same_command(&b.host))
}

/// In proportion to the time that adding it takes.
fn size(profile: &Profile) -> usize {
    let stacks: usize = profile.sample_sets().map(|it| it.stacks.len()).sum();
    1 + profile.rows.len()
        + profile.warnings.len()
        + profile.runs.len()
        + (profile.timelines.iter().map(|it| 1 + it.slice_count())).sum::<usize>()
        + stacks
}

/// How many of the original profiles pass the test. `counts` has each part's [`Summand::count`].
pub(super) fn count_where(
    parts: &[Profile],
    counts: &[usize],
    test: impl Fn(&Profile) -> bool,
) -> usize {
    let passed = parts.iter().zip(counts).filter(|(part, _)| test(part));
    passed.map(|(_, count)| count).sum()
}
