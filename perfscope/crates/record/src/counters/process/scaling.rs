//! Turns the readings of a process or system scope into counts, scaled for the time they missed.

use perfscope_profile::profile::{Place, Tally};

use super::watch::{Watch, WatchReading};
use crate::plan::{Part, Plan};

/// One event on one thread or CPU. `parts` has a reading for each PMU that counts it there, and
/// `clock` is the [`Watch::clock`]'s.
pub(super) fn tally(
    plan: &Plan,
    watch: &Watch,
    event: usize,
    parts: &[Option<WatchReading>],
    clock: Option<WatchReading>,
) -> Tally {
    let not_counted = |enabled: u64| Tally::scale(0, enabled.max(1), 0);
    let Some(parts) = parts.iter().copied().collect::<Option<Vec<WatchReading>>>() else {
        return not_counted(clock.map_or(0, |clock| clock.running));
    };
    let is_bound = |part: &Part| {
        let group = plan.group_of(part);
        group.is_some_and(|group| group.core_kind.is_some())
    };
    let planned: &[Part] = plan.events.get(event).map_or(&[], |event| &event.parts);
    let sum = |field: fn(&WatchReading) -> u64| parts.iter().map(field).sum::<u64>();
    let (count, running) = (sum(|part| part.count), sum(|part| part.running));
    let enabled: u64 = parts.iter().map(|part| part.enabled).min().unwrap_or(0);
    // Before Linux 6.2, each PMU's times start and stop a little apart at a context switch.
    let noise: u64 = running / 200 + (running / 20).min(200_000);
    let scale = |wanted: u64| match wanted < running + noise {
        true => Tally::scale(count, running, running),
        false => Tally::scale(count, wanted, running),
    };
    match clock {
        Some(_) if planned.iter().all(|part| plan.group_of(part).is_none()) => scale(running),
        Some(clock) => scale(clock.running),
        None if matches!(watch.place, Place::Cpu(_)) || !planned.iter().any(is_bound) => {
            parts.iter().fold(Tally::default(), |mut tally, part| {
                tally.add(&Tally::scale(part.count, part.enabled, part.running));
                tally
            })
        }
        // On a hybrid the parts take turns, and together should cover the thread's time.
        None if parts.len() == plan.core_kinds.len() || !scale(enabled).is_estimate() => {
            scale(enabled)
        }
        // Time on another kind of core cannot be told from time without a counter.
        None => not_counted(enabled),
    }
}
