//! Measures what the library itself adds to a region, by running empty ones as a program would.

use std::task::Poll;
use std::time::{Duration, Instant};

use perfscope_profile::profile::Tally;

use super::counts::Counts;
use super::guard::{CarriedPath, OpenRegion};
use super::measure::{counts_of, measure};
use super::polling::Polling;
use crate::counters::{Amounts, Calibration, Cost, EdgeCost, Unmeasured};
use crate::plan::PlannedEvent;
use crate::record::{Recorder, Setup, Site, Task, this_thread};

/// The clock may be coarser than a region is long, so a sample is this many.
const CALLS_PER_SAMPLE: u64 = 16;
/// The median of this many is safe from interrupts and from cold caches.
const SAMPLES: usize = 5;
/// A multiplexed event can be sampled only in its turn, and turns last up to 10 ms each.
const TURN_WAIT: Duration = Duration::from_millis(150);

const PARENT_NAME: &str = "(calibration)";
static PARENT: Site = Site::named(PARENT_NAME);
static EMPTY: Site = Site::named("(calibration: empty)");
static STOPPED: Site = Site::named("(calibration: stopped)");

/// The self counts of a parent and of its children, over one sample.
struct Trial {
    parent: Counts,
    children: Counts,
}

/// One sample of everything.
struct Round {
    bare: Trial,
    guards: Trial,
    /// Only where polls and contexts take another path than guards do.
    polls: Option<Trial>,
    visits: Option<Trial>,
    /// The two kinds of unmeasured call, only where there can be such. Recursion is of the first.
    frames: Option<Trial>,
    shortcuts: Option<Trial>,
    measurement: Counts,
}

/// The calling thread's recorder must not be published yet, so that these regions are thrown away.
pub(super) fn run(setup: &Setup) -> Calibration {
    rehearse();
    if setup.is_selective() {
        parent_of(|| drop(OpenRegion::at(&STOPPED)));
        this_thread::with(|recorder| recorder.stop(&[&PARENT, &STOPPED]));
        // These make the shortcut, and the way for recursion.
        parent_of(|| drop(OpenRegion::at(&STOPPED)));
        parent_of(|| drop(OpenRegion::at(&PARENT)));
    }
    if setup.plan.is_simulated() {
        parent_of(|| drop(OpenRegion::at(&EMPTY)));
    }
    let has_groups =
        this_thread::with(|recorder| recorder.meter().counters().availability.has_groups());
    let is_wanted = |event: &PlannedEvent| {
        setup.compensates
            && (has_groups == Some(true) || setup.plan.is_simulated())
            && event.is_repeatable
            && !event.parts.is_empty()
    };
    let mut events: Vec<Option<Vec<Cost>>> = setup
        .plan
        .events
        .iter()
        .map(|event| is_wanted(event).then(Vec::new))
        .collect();
    let mut wall_ns: Vec<EdgeCost> = Vec::new();
    let mut stopped_ns: Vec<u64> = Vec::new();
    let start = Instant::now();
    while let Some(round) = Round::run(setup) {
        stopped_ns.extend(round.stopped(&round.shortcuts, Counts::wall_ns));
        wall_ns.extend(round.share(&round.guards, Counts::wall_ns));
        for (event, samples) in events.iter_mut().enumerate() {
            samples
                .iter_mut()
                .for_each(|samples| samples.extend(round.cost(event)));
        }
        let has_all: bool = events
            .iter()
            .flatten()
            .all(|samples| samples.len() >= SAMPLES);
        // The simulator gives the same counts every time, and is slow to read.
        if setup.plan.is_simulated()
            || (wall_ns.len() >= SAMPLES && (has_all || start.elapsed() > TURN_WAIT))
        {
            break;
        }
    }
    Calibration {
        wall_ns: median_share(&wall_ns, |share| *share).unwrap_or_default(),
        stopped_ns: median(&stopped_ns, |ns| *ns).unwrap_or_default(),
        system_call: this_thread::with(|recorder| recorder.meter().time_system_call()).flatten(),
        events: events
            .iter()
            .map(|samples| median_cost(samples.as_ref()?))
            .collect(),
        read_path: this_thread::with(|recorder| recorder.meter().read_path()).unwrap_or_default(),
    }
}

/// Runs every other kind of edge once, so that paging in its code is charged to no region.
fn rehearse() {
    OpenRegion::named(PARENT_NAME).add_items(1);
    drop((
        OpenRegion::named(PARENT_NAME),
        OpenRegion::under(CarriedPath::current()),
    ));
    empty_poll();
    this_thread::uncharged(|| ());
}

#[inline(always)]
fn empty_poll() {
    Polling::begin(&mut Task::call(&EMPTY)).note(&Poll::Ready(()));
}

#[inline(never)]
fn empty_measurement() -> Counts {
    measure(|| ()).1
}

/// A call site is shortest in a loop, so no more than a program's own is ever subtracted.
#[inline(never)]
fn parent_of(child: impl Fn()) {
    let _parent = OpenRegion::at(&PARENT);
    for _ in 0..std::hint::black_box(CALLS_PER_SAMPLE) {
        child();
        // Keeps the loop when there is nothing in it.
        std::hint::black_box(());
    }
}

impl Trial {
    fn run(child: impl Fn()) -> Option<Trial> {
        Trial::around(None, &|| parent_of(&child))
    }

    fn of_visits() -> Option<Trial> {
        let context: CarriedPath = {
            let _empty = OpenRegion::at(&EMPTY);
            CarriedPath::current()
        };
        Trial::around(Some(context), &|| {
            parent_of(|| drop(OpenRegion::under(context)))
        })
    }

    /// The children are the visits of a `context` if there is one, and otherwise the empty regions.
    fn around(context: Option<CarriedPath>, sample: &dyn Fn()) -> Option<Trial> {
        let amounts = |recorder: &mut Recorder| {
            let children: Amounts = match context {
                Some(context) => recorder.amounts_of_context(context.0),
                None => recorder.amounts_of(&[&PARENT, &EMPTY]),
            };
            [recorder.amounts_of(&[&PARENT]), children]
        };
        let before: [Amounts; 2] = this_thread::with(amounts)?;
        sample();
        this_thread::with(|recorder| {
            let [mut parent, mut children] = amounts(recorder);
            parent.subtract(&before[0]);
            children.subtract(&before[1]);
            Trial {
                parent: counts_of(&parent, recorder),
                children: counts_of(&children, recorder),
            }
        })
    }
}

impl Round {
    fn run(setup: &Setup) -> Option<Round> {
        let polls_differ: bool = this_thread::with(|recorder| recorder.has_hot_registers)?;
        Some(Round {
            // First, since a node made after the empty region's could displace that in the table of
            // children, and its longer lookup would then be subtracted from every call.
            visits: polls_differ.then(Trial::of_visits).flatten(),
            bare: Trial::run(|| ())?,
            guards: Trial::run(|| drop(OpenRegion::at(&EMPTY)))?,
            polls: polls_differ.then(|| Trial::run(empty_poll)).flatten(),
            frames: (setup
                .is_selective()
                .then(|| Trial::run(|| drop(OpenRegion::at(&PARENT)))))
            .flatten(),
            shortcuts: (setup
                .is_selective()
                .then(|| Trial::run(|| drop(OpenRegion::at(&STOPPED)))))
            .flatten(),
            measurement: empty_measurement(),
        })
    }

    fn share(&self, trial: &Trial, figure: impl Fn(&Counts) -> Option<u64>) -> Option<EdgeCost> {
        Some(EdgeCost {
            inside: per_call(figure(&trial.children)?),
            outside: self.added_to_parent(trial, figure)?,
        })
    }

    fn added_to_parent(
        &self,
        trial: &Trial,
        figure: impl Fn(&Counts) -> Option<u64>,
    ) -> Option<u64> {
        Some(per_call(
            figure(&trial.parent)?.saturating_sub(figure(&self.bare.parent)?),
        ))
    }

    fn stopped(
        &self,
        trial: &Option<Trial>,
        figure: impl Fn(&Counts) -> Option<u64>,
    ) -> Option<u64> {
        (trial.as_ref()).map_or(Some(0), |trial| self.added_to_parent(trial, figure))
    }

    /// `None` if the event was without a counter for part of the round.
    fn cost(&self, event: usize) -> Option<Cost> {
        let exact = |counts: &Counts| {
            let tally: Tally = (*counts.tallies().get(event)?)?;
            (!tally.is_estimate() && tally.raw > 0).then_some(tally.raw)
        };
        let guard: EdgeCost = self.share(&self.guards, exact)?;
        let visit: EdgeCost = self.share(self.visits.as_ref().unwrap_or(&self.guards), exact)?;
        Some(Cost {
            guard,
            visit: visit.inside.saturating_sub(guard.inside),
            general: self.share(self.polls.as_ref().unwrap_or(&self.guards), exact)?,
            measure: exact(&self.measurement)?,
            unmeasured: Unmeasured {
                frames: self.stopped(&self.frames, exact)?,
                shortcuts: self.stopped(&self.shortcuts, exact)?,
            },
        })
    }
}

fn per_call(sum: u64) -> u64 {
    sum.saturating_add(CALLS_PER_SAMPLE / 2) / CALLS_PER_SAMPLE
}

fn median<T>(samples: &[T], figure: impl Fn(&T) -> u64) -> Option<u64> {
    median_of(samples.iter().map(figure).collect())
}

fn median_of(mut figures: Vec<u64>) -> Option<u64> {
    figures.sort();
    figures.get(figures.len() / 2).copied()
}

fn median_share<T>(samples: &[T], share: fn(&T) -> EdgeCost) -> Option<EdgeCost> {
    Some(EdgeCost {
        inside: median(samples, |sample| share(sample).inside)?,
        outside: median(samples, |sample| share(sample).outside)?,
    })
}

fn median_cost(samples: &[Cost]) -> Option<Cost> {
    Some(Cost {
        guard: median_share(samples, |cost| cost.guard)?,
        general: median_share(samples, |cost| cost.general)?,
        visit: median(samples, |cost| cost.visit)?,
        measure: median(samples, |cost| cost.measure)?,
        unmeasured: Unmeasured {
            frames: median(samples, |cost| cost.unmeasured.frames)?,
            shortcuts: median(samples, |cost| cost.unmeasured.shortcuts)?,
        },
    })
}
