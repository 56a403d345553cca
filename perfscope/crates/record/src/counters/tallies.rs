//! From the slots of some amounts to each event's scaled count.

use perfscope_profile::profile::{SystemCall, Tally};

use super::amounts::{Amounts, EdgeCounts, Gaps};
use super::availability::Availability;
use super::placement::Location;
use crate::plan::{Part, Plan, PlannedEvent, Source, UsageField, slot};
use crate::sys::clock::Clock;

/// What the two edges of one call add to a count.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct EdgeCost {
    /// To the region itself.
    pub(crate) inside: u64,
    /// To its parent's self count.
    pub(crate) outside: u64,
}

impl EdgeCost {
    pub fn whole(self) -> u64 {
        self.inside.saturating_add(self.outside)
    }
}

/// What the library itself adds to one event.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// For a guard, on the hot path if there is one.
    pub guard: EdgeCost,
    /// For edges that are not on the hot path, and for those of a call that the budget has drawn.
    pub(crate) general: EdgeCost,
    pub(crate) drawn: EdgeCost,
    /// How much more than a guard's the edges of a poll and of a context add.
    pub(crate) poll: EdgeCost,
    pub(crate) visit: EdgeCost,
    /// For a `measure` of nothing.
    pub measure: u64,
    /// What one call costs, for each kind of edge that a budget brings about.
    pub(crate) edges: EdgeCounts,
}

/// The library's own cost, as measured in this process for one way of reading the counters.
#[derive(Debug, Default)]
pub struct Calibration {
    pub wall_ns: EdgeCost,
    /// For a call that the budget spares all but the clock, and one that it spares that too.
    pub(crate) clock_only_ns: f64,
    pub(crate) clockless_ns: f64,
    pub(crate) system_call: Option<SystemCall>,
    /// For each event, what is to be subtracted, if anything.
    pub events: Vec<Option<Cost>>,
    pub read_path: String,
}

/// Slots with every time in nanoseconds, so that they can be added up exactly.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sums {
    slots: Vec<u64>,
    gaps: Gaps,
    edges: EdgeCounts,
}

impl Sums {
    pub fn new(amounts: &Amounts, plan: &Plan, clock: Clock) -> Sums {
        let mut sums: Amounts = amounts.clone();
        let running_ns: u64 = clock.to_ns(amounts.all_running_ticks(plan));
        let members = plan
            .software
            .members
            .iter()
            .filter(|member| member.is_clock);
        let usage_events = (plan.usage_events.iter())
            .filter(|event| event.is_only_source && event.field == UsageField::CpuTime);
        let clocks = members
            .map(|member| member.slot)
            .chain(usage_events.map(|clock| clock.slot));
        clocks
            .chain([slot::CPU_TIME])
            .for_each(|slot| sums.add_to(slot, running_ns));
        for group in &plan.groups {
            let ticks: u64 = amounts
                .slot(slot::REGISTER_TICKS + group.core_kind.unwrap_or(0))
                .wrapping_add(amounts.slot(group.hot_slot + slot::hot::TICKS));
            let ns: u64 = if group.by_register {
                clock.to_ns(ticks)
            } else {
                0
            };
            sums.add_to(group.enabled_slot, ns);
            sums.add_to(group.running_slot, ns);
        }
        Sums {
            slots: sums.slots,
            gaps: sums.gaps,
            edges: sums.edges,
        }
    }

    pub fn add(&mut self, other: &Sums) {
        self.gaps.add(other.gaps);
        self.edges = self.edges.combine(other.edges, u64::saturating_add);
        self.slots
            .resize(self.slots.len().max(other.slots.len()), 0);
        for (ours, theirs) in self.slots.iter_mut().zip(&other.slots) {
            *ours = ours.saturating_add(*theirs);
        }
    }

    pub fn gaps(&self) -> Gaps {
        self.gaps
    }

    pub fn is_zero(&self) -> bool {
        self.slots.iter().all(|&sum| sum == 0)
    }

    pub fn slot(&self, slot: usize) -> u64 {
        self.slots.get(slot).copied().unwrap_or(0)
    }

    /// One event's count in these sums of one thread at one location.
    #[inline]
    pub fn tally(
        &self,
        plan: &Plan,
        event: &PlannedEvent,
        availability: &Availability,
        location: Location,
    ) -> Option<Tally> {
        let (first, cpu_ns): (&Part, u64) = (event.parts.first()?, self.slot(slot::CPU_TIME));
        if self.has_gap(plan, event) {
            return None;
        }
        match first.source {
            Source::Allocator | Source::Program => {
                return Some(Tally::scale(self.slot(first.slot), cpu_ns, cpu_ns));
            }
            Source::Wakes { nested_slot } => {
                let ns: u64 = self.slot(first.slot).saturating_sub(self.slot(nested_slot));
                return Some(Tally::scale(ns, cpu_ns, cpu_ns));
            }
            // See `Amounts::set_peak`.
            Source::Peak => return self.slot(first.slot).checked_sub(1).map(Tally::peak),
            _ => {}
        }
        // An estimate from other threads would need this one's CPU time, which is unknown too.
        if availability.failure().is_some() {
            return None;
        }
        let mut usage_events = plan.usage_events.iter();
        if !availability.has_schedstat
            && usage_events.any(|it| it.slot == first.slot && it.field.needs_schedstat())
        {
            return None;
        }
        let is_counted = |part: &Part| match plan.group_of(part) {
            // A hybrid's CPU that was offline at start-up is of no known kind, and has no groups.
            Some(group) => {
                let is_new =
                    matches!(location, Location::Cpu(cpu) if plan.core_kind_of(cpu).is_none());
                availability.has_groups_at(location) && !(is_new && group.core_kind.is_some())
            }
            None => {
                let mut usage_events = plan.usage_events.iter();
                availability.has_software
                    || part.source == Source::Simulator
                    || usage_events.any(|event| event.slot == part.slot)
            }
        };
        if !is_counted(first) {
            // With counters on every CPU, all their counts have a place. So an unplaced row with no
            // CPU time has a true 0, and lacks nothing.
            let is_placed_elsewhere =
                location == Location::Unknown && availability.has_groups && cpu_ns == 0;
            return Some(Tally::scale(
                0,
                cpu_ns.max(u64::from(!is_placed_elsewhere)),
                0,
            ));
        }
        let of_part = |part: &Part| {
            let (enabled, running) = match plan.group_of(part) {
                Some(group) => (self.slot(group.enabled_slot), self.slot(group.running_slot)),
                None => (cpu_ns, cpu_ns),
            };
            Tally::scale(self.slot(part.slot), enabled, running)
        };
        let mut tally: Tally = of_part(first);
        (event.parts[1..].iter()).for_each(|part| tally.add(&of_part(part)));
        Some(tally)
    }

    /// Each event's count in one stretch of a thread, whose slot of entries counts the regions in
    /// it. `own_share` is what the stretch's own two edges add.
    pub(crate) fn tallies_of_stretch(
        &self,
        plan: &Plan,
        availability: &Availability,
        calibration: Option<&Calibration>,
        own_share: impl Fn(&Cost) -> u64,
    ) -> Vec<Option<Tally>> {
        let tally = |(index, event): (usize, &PlannedEvent)| {
            let tally: Tally = self.tally(plan, event, availability, Location::Anywhere)?;
            let cost: Option<Cost> = calibration.and_then(|costs| *costs.events.get(index)?);
            let overhead: u64 = cost.map_or(0, |cost| {
                own_share(&cost)
                    .saturating_add(cost.guard.whole().saturating_mul(self.slot(slot::ENTRIES)))
                    .saturating_add(self.edges.times(cost.edges))
            });
            Some(Tally { overhead, ..tally })
        };
        plan.events.iter().enumerate().map(tally).collect()
    }

    fn has_gap(&self, plan: &Plan, event: &PlannedEvent) -> bool {
        let is_missing = |part: &Part| {
            let mut usage_events = plan.usage_events.iter();
            (part.source == Source::Simulator && self.gaps.has(Gaps::NOT_SIMULATED))
                || usage_events.any(|usage| {
                    usage.slot == part.slot && self.gaps.has(Gaps::of_usage(usage.field))
                })
        };
        self.gaps != Gaps::NONE && (self.gaps.has(Gaps::TORN) || event.parts.iter().any(is_missing))
    }

    /// The library's share of these sums, for an event with this cost.
    pub fn overhead(&self, plan: &Plan, cost: Cost) -> u64 {
        let hot = |offset: usize| plan.hot_slots().map(|it| self.slot(it + offset)).sum();
        let edges: [(u64, u64); 8] = [
            (hot(slot::hot::EXITS), cost.guard.inside),
            (hot(slot::hot::ENTRIES), cost.guard.outside),
            (hot(slot::hot::POLLS), cost.poll.inside),
            (hot(slot::hot::POLLS + 1), cost.poll.outside),
            (hot(slot::hot::VISITS), cost.visit.inside),
            (hot(slot::hot::VISITS + 1), cost.visit.outside),
            (self.slot(slot::EXITS), cost.general.inside),
            (self.slot(slot::ENTRIES), cost.general.outside),
        ];
        let shares = edges.map(|(edges, each)| edges.saturating_mul(each));
        shares
            .into_iter()
            .fold(self.edges.times(cost.edges), u64::saturating_add)
    }
}
