//! Measures what the library itself adds to a region, by running empty ones as a program would.

use std::pin::pin;
use std::task::{self, Waker};
use std::time::{Duration, Instant};

use super::context::context;
use super::counts::Counts;
use super::future::count_future;
use super::guard::{enter, scope_named};
use super::measure::{counts_of, measure};
use crate::counters::{Amounts, Calibration, Cost};
use crate::plan::PlannedEvent;
use crate::profile::Tally;
use crate::record::{Setup, Site, this_thread};

/// The clock may be coarser than a region is long, so a sample is this many.
const CALLS_PER_SAMPLE: u64 = 8;
/// The median of this many is safe from interrupts and from cold caches.
const SAMPLES: usize = 9;
/// A multiplexed event can be sampled only in its turn, and turns last up to 10 ms each.
const TURN_WAIT: Duration = Duration::from_millis(150);

const EMPTY_NAME: &str = "empty";
static EMPTY: Site = Site::named(EMPTY_NAME);
static PARENT: Site = Site::named("parent");

#[inline(never)]
fn empty_region() {
    let _guard = enter(&EMPTY);
}

/// Its self count is what an empty region measures, and what a child costs its parent besides.
#[inline(never)]
fn parent_of_empty_region() {
    let _parent = enter(&PARENT);
    let _child = enter(&EMPTY);
}

#[inline(never)]
fn empty_measurement() -> Counts {
    measure(|| ()).1
}

/// Runs every other kind of edge once, so that paging in its code is charged to no region.
fn rehearse() {
    scope_named(EMPTY_NAME).items(1);
    drop((
        scope_named(EMPTY_NAME),
        context().enter(),
        empty_measurement(),
    ));
    let future = pin!(count_future(&EMPTY, std::future::ready(())));
    _ = future.poll(&mut task::Context::from_waker(Waker::noop()));
}

/// The calling thread's recorder must not be published yet, so that these regions are thrown away.
pub(super) fn run(setup: &Setup) -> Calibration {
    rehearse();
    let is_wanted =
        |event: &PlannedEvent| setup.compensates && event.is_repeatable && !event.parts.is_empty();
    let wanted: Vec<bool> = setup.plan.events.iter().map(is_wanted).collect();
    let mut wall_ns: Vec<Cost> = Vec::new();
    let mut events: Vec<Vec<Cost>> = vec![Vec::new(); wanted.len()];
    let start = Instant::now();
    while let (Some(inside), Some(whole)) = (
        sample(&EMPTY, empty_region),
        sample(&PARENT, parent_of_empty_region),
    ) {
        let per_call = |counts: &Counts| per_call(counts.wall_ns().unwrap_or(0));
        if wall_ns.len() < SAMPLES {
            wall_ns.push(Cost {
                inside: per_call(&inside),
                whole: per_call(&whole),
                measure: 0,
            });
        }
        let measured: Option<Counts> = wanted.contains(&true).then(empty_measurement);
        let mut is_complete: bool = wall_ns.len() == SAMPLES;
        for (index, samples) in events
            .iter_mut()
            .enumerate()
            .filter(|(index, _)| wanted[*index])
        {
            if samples.len() < SAMPLES {
                samples.extend(
                    measured
                        .as_ref()
                        .and_then(|measured| cost(index, &inside, &whole, measured)),
                );
                is_complete = false;
            }
        }
        if is_complete
            || start.elapsed() > TURN_WAIT
            || !can_count_groups() && wall_ns.len() == SAMPLES
        {
            break;
        }
    }
    Calibration {
        wall_ns: median(&wall_ns).unwrap_or_default(),
        events: events.iter().map(|samples| median(samples)).collect(),
        read_path: this_thread::with(|recorder| recorder.meter().read_path()).unwrap_or_default(),
    }
}

fn can_count_groups() -> bool {
    this_thread::with(|recorder| recorder.meter().counters().coverage.has_groups()).unwrap_or(false)
}

/// The self counts that some calls of `region` add to the node of `site`.
fn sample(site: &Site, region: fn()) -> Option<Counts> {
    let before: Amounts = this_thread::with(|recorder| recorder.amounts_of(site))?;
    (0..CALLS_PER_SAMPLE).for_each(|_| region());
    this_thread::with(|recorder| {
        let mut amounts: Amounts = recorder.amounts_of(site);
        amounts.subtract(&before);
        counts_of(&amounts, recorder)
    })
}

/// `None` if the event was without a counter for part of a sample.
fn cost(event: usize, inside: &Counts, whole: &Counts, measured: &Counts) -> Option<Cost> {
    let exact = |counts: &Counts| {
        let tally: Tally = (*counts.tallies().get(event)?)?;
        (!tally.is_estimate() && tally.running > 0).then_some(tally.raw)
    };
    Some(Cost {
        inside: per_call(exact(inside)?),
        whole: per_call(exact(whole)?),
        measure: exact(measured)?,
    })
}

fn per_call(sum: u64) -> u64 {
    sum.saturating_add(CALLS_PER_SAMPLE / 2) / CALLS_PER_SAMPLE
}

fn median(samples: &[Cost]) -> Option<Cost> {
    let of = |field: fn(&Cost) -> u64| {
        let mut values: Vec<u64> = samples.iter().map(field).collect();
        values.sort_unstable();
        values.get(values.len() / 2).copied()
    };
    Some(Cost {
        inside: of(|cost| cost.inside)?,
        whole: of(|cost| cost.whole)?,
        measure: of(|cost| cost.measure)?,
    })
}
