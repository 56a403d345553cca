//! Puts the ledger into a profile: figures for the rows, and a set of samples for each event.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use perfscope_events::event::memory;
use perfscope_events::reason::{Cause, Reason};
use perfscope_profile::profile::samples::{
    LocationKind, OUTSIDE_REGIONS, SampleAmount, SampledStack, Samples,
};
use perfscope_profile::profile::{Place, Profile, Row, Scope, Split, Tally, WHOLE_PROGRAM};

use super::code::Code;
use super::ledger::{CALLERS_BY_SITES, Estimate, ONE_BLOCK, Origin, SiteKey, SiteSums};
use super::rate::EXACT;
use crate::counters::Location;
use crate::plan::Plan;
use crate::record::registry::ended_threads;

/// Where no sample fell, fewer bytes than this many intervals are held, 95 times in 100.
const UNSEEN_INTERVALS: u64 = 3;

type Figure = fn(&SiteSums) -> Estimate;
const LIVE: Figure = |sums| sums.live;
const AT_PEAK: Figure = |sums| sums.at_peak;

struct PlacedSite {
    /// With no amount.
    stack: SampledStack,
    sums: SiteSums,
}

/// Call before the profile is regrouped.
pub(in crate::record) fn add_to(profile: &mut Profile, plan: &Plan) {
    if plan.heap_events.is_empty() {
        return;
    }
    let ledger = super::with_ledger_if_free(|ledger| (ledger.sites(), ledger.rate.longest));
    let Some((sites, longest_interval)) = ledger else {
        for &(event, _) in &plan.heap_events {
            let cause: &str = "a thread was stopped while it was taking a sample of the heap";
            let key: String = profile.events[event].key.clone();
            (profile.unavailable).insert(key, Reason::new(Cause::Incomplete, cause));
        }
        return;
    };
    let [(_, most_whole), (short, most_short)] = CALLERS_BY_SITES;
    if sites.len() > most_whole {
        profile.warn(format!(
            "memory was allocated from over {most_whole} call chains; later ones keep only their \
             {short} innermost frames, and after {most_short} only their region"
        ));
    }
    let mut code = Code::of_this_process();
    let threads: HashMap<u32, Place> = (profile.rows.iter())
        .filter_map(|row| match row.place {
            Place::Thread { id, .. } => Some((id, row.place.clone())),
            _ => None,
        })
        .collect();
    let place = |(key, sums): (SiteKey, SiteSums)| PlacedSite {
        stack: stack_of(&key, &threads, &mut code),
        sums,
    };
    let sites: Vec<PlacedSite> = sites.into_iter().map(place).collect();
    let most_unseen: u64 = match longest_interval {
        EXACT => 0,
        interval => interval.saturating_mul(UNSEEN_INTERVALS),
    };
    add_to_rows(profile, plan, &sites, most_unseen);

    let figures: [Figure; 3] = [LIVE, AT_PEAK, |sums| sums.allocated];
    for (event, figure) in memory::SAMPLED.into_iter().zip(figures) {
        let weighed = |site: &PlacedSite| {
            (figure(&site.sums).samples > 0).then(|| SampledStack {
                amount: amount_of(figure(&site.sums)),
                ..site.stack.clone()
            })
        };
        let samples = Samples {
            event: event.to_owned(),
            unseen: most_unseen,
            modules: code.modules.clone(),
            locations: code.locations.clone(),
            stacks: sites.iter().filter_map(weighed).collect(),
            ..Samples::default()
        };
        profile.heap.push(samples.tidied());
    }
}

fn stack_of(key: &SiteKey, threads: &HashMap<u32, Place>, code: &mut Code) -> SampledStack {
    let Origin {
        path,
        location,
        thread,
    } = key.origin;
    let locations: Vec<u32> = (key.callers.iter())
        .map_while(|&address| code.index_of(address as u64))
        .collect();
    SampledStack {
        place: match (location, thread) {
            (Location::Cpu(cpu), _) => Place::Cpu(cpu),
            (Location::Unknown, _) => Place::Unplaced,
            (Location::Anywhere, 0) => Place::Global,
            (Location::Anywhere, id) => threads.get(&id).cloned().unwrap_or_else(ended_threads),
        },
        path: path.map_or_else(|| vec![OUTSIDE_REGIONS.into()], |path| path.names()),
        kind: LocationKind::User,
        is_cut: key.is_cut || locations.len() < key.callers.len(),
        locations,
        unchecked: None,
        amount: SampleAmount::default(),
    }
}

fn amount_of(estimate: Estimate) -> SampleAmount {
    SampleAmount {
        count: estimate.samples,
        weight: estimate.bytes,
        blocks: (estimate.blocks + ONE_BLOCK / 2) / ONE_BLOCK,
        error: Some(estimate.error().ceil() as u64),
    }
}

fn add_whole_program(profile: &mut Profile) {
    // With no region to start it, the recording began only just before this report.
    if let (Some(period), began_us @ 1..) = (&mut profile.period, super::BEGAN_US.load(Relaxed)) {
        let earlier_us: u64 = period.started_us.saturating_sub(began_us);
        period.started_us -= earlier_us;
        period.duration_ns += earlier_us * 1000;
    }
    let ns: u64 = profile.period.map_or(0, |period| period.duration_ns);
    let path: Vec<Arc<str>> = vec![WHOLE_PROGRAM.into()];
    profile.rows.push(Row {
        calls: 1,
        wall_ns: Split { total: ns, own: ns },
        ..Row::empty(path, Scope::Process, Place::Unplaced, profile.events.len())
    });
    let reason = Reason::new(Cause::Incomplete, "the program has entered no region")
        .with_remedy("mark `main` with #[perfscope::counted]");
    for event in &profile.events {
        (profile.unavailable.entry(event.key.clone())).or_insert_with(|| reason.clone());
    }
}

fn add_to_rows(profile: &mut Profile, plan: &Plan, sites: &[PlacedSite], most_unseen: u64) {
    let mut sums: HashMap<(&Place, &[Arc<str>]), Split<SiteSums>> = HashMap::new();
    let mut whole = SiteSums::default();
    for PlacedSite { stack, sums: site } in sites {
        for depth in 1..=stack.path.len() {
            let row = sums.entry((&stack.place, &stack.path[..depth]));
            row.or_default().total.add(site);
        }
        (sums.entry((&stack.place, &stack.path)).or_default().own).add(site);
        whole.add(site);
    }
    // A program with the allocator and no marks has its figures even so.
    let is_unmarked: bool = profile.rows.is_empty() && !sites.is_empty();
    if is_unmarked {
        add_whole_program(profile);
    }
    let allocated: Option<usize> = profile.find_event(memory::ALLOCATED);
    for row in &mut profile.rows {
        let sums: Split<SiteSums> = match row.scope {
            Scope::Thread => (sums.get(&(&row.place, &row.path)).copied()).unwrap_or_default(),
            _ if is_unmarked => Split {
                total: whole,
                own: whole,
            },
            _ => continue,
        };
        let allocated: Option<Split<Tally>> = allocated.and_then(|it| row.count(it).copied());
        for &(event, config) in &plan.heap_events {
            let figure: Figure = if config == memory::LIVE_CONFIG {
                LIVE
            } else {
                AT_PEAK
            };
            let tally = |sums: &SiteSums, allocated: Option<Tally>| {
                // A row may hold bytes on which no sample fell. They are no more than it allocated
                // in blocks that could be missed.
                let unsure = allocated.map(|exact| exact.raw.saturating_sub(sums.certain_bytes));
                let least_error: u64 = unsure.unwrap_or(u64::MAX).min(most_unseen);
                Tally {
                    error: least_error.max(figure(sums).error() as u64),
                    ..Tally::scale(figure(sums).bytes, 0, 0)
                }
            };
            row.counts[event] = Some(Split {
                total: tally(&sums.total, allocated.map(|it| it.total)),
                own: tally(&sums.own, allocated.map(|it| it.own)),
            });
        }
    }
    for &(event, _) in &plan.heap_events {
        profile.unavailable.remove(&profile.events[event].key);
    }
}
