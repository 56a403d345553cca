//! Measures what the library itself adds to a region, by running empty ones as a program would.

use std::time::{Duration, Instant};

use perfscope_profile::profile::Tally;

use super::counts::Counts;
use super::guard::{CarriedPath, OpenRegion};
use super::measure::{counts_of, measure};
use super::polling::Polling;
use crate::counters::{Amounts, Calibration, Cost, EdgeCost, EdgeCounts};
use crate::plan::PlannedEvent;
use crate::record::{Detail, Recorder, Setup, Site, Task, WayCode, this_thread};

/// The clock may be coarser than a region is long, so a sample is this many.
const CALLS_PER_SAMPLE: u64 = 16;
/// A clockless call takes a few nanoseconds, so its time needs this many.
const FURTHER_CALLS: u64 = 64;
/// The median of this many is safe from interrupts and from cold caches.
const SAMPLES: usize = 5;
/// Where each edge reads a group by system call, more than these would slow start-up.
const DEAR_CALLS_PER_SAMPLE: u64 = 12;
const DEAR_SAMPLES: usize = 3;
/// A multiplexed event can be sampled only in its turn, and turns last up to 10 ms each.
const TURN_WAIT: Duration = Duration::from_millis(150);

const PARENT_NAME: &str = "(calibration)";
static PARENT: Site = Site::named(PARENT_NAME);
/// Its calls are clockless with no frame, which those of the other never are.
static FRAMELESS: Site = Site::named("(calibration: frameless)");
static EMPTY: Site = Site::named("(calibration: empty)");

/// The self counts of a parent and of its children, over one sample.
struct Trial {
    parent: Counts,
    children: Counts,
}

/// One sample of everything.
struct Round {
    /// In each trial.
    calls: u64,
    bare: Trial,
    guards: Trial,
    /// Only where there is a hot path with registers. Elsewhere it is the guards' way.
    general: Option<Trial>,
    /// Only where there are groups or a simulator, whose counts are compensated.
    polls: Option<Trial>,
    visits: Option<Trial>,
    /// Only under a budget.
    savings: Option<Savings>,
    measurement: Counts,
}

/// The calls that a budget brings about.
struct Savings {
    drawn: Trial,
    /// For each of [`Detail::SAVING`] and then for frameless calls, the totals of a parent with some children, and of one with
    /// [`FURTHER_CALLS`] more. Both pay the same for beginning and ending a window.
    windows: [[Counts; 2]; 3],
    /// The same two loops, with nothing in them.
    bare: [Counts; 2],
}

type Figure = dyn Fn(&Counts) -> Option<u64>;

/// The typical value of one figure in each part of the rounds. Each part is taken by itself, since
/// a whole round may outlast a multiplexed event's turn.
struct Typical<'a> {
    rounds: &'a [Round],
    figure: Box<Figure>,
    /// With fewer samples than this, a part has no value.
    fewest: usize,
    /// Whether to take the least sample, and not the median. An event's count is only ever raised by chance.
    takes_least: bool,
}

/// The calling thread's recorder must not be published yet, so that these regions are thrown away.
pub(super) fn run(setup: &Setup) -> Calibration {
    rehearse();
    // The empty region's node is made last, so that none displaces it in the table of children. Its
    // longer lookup would then be subtracted from every call.
    if setup.budget.is_some() {
        parent_of(1, || drop(OpenRegion::at(&FRAMELESS)));
    }
    Trial::of_visits(1);
    parent_of(1, empty_guard);
    let has_groups =
        this_thread::with(|recorder| recorder.meter().counters().availability.has_groups());
    let counts_instructions: bool = has_groups == Some(true) || setup.plan.is_simulated();
    let is_wanted = |event: &PlannedEvent| {
        setup.compensates && counts_instructions && event.is_repeatable && !event.parts.is_empty()
    };
    let wanted: Vec<bool> = setup.plan.events.iter().map(is_wanted).collect();
    let has_registers = this_thread::with(|recorder| recorder.meter().uses_registers());
    let (calls, samples): (u64, usize) = match (has_groups, has_registers) {
        (Some(true), Some(false)) => (DEAR_CALLS_PER_SAMPLE, DEAR_SAMPLES),
        _ => (CALLS_PER_SAMPLE, SAMPLES),
    };
    let mut rounds: Vec<Round> = Vec::new();
    let start = Instant::now();
    while let Some(round) = Round::run(setup, counts_instructions, calls) {
        rounds.push(round);
        let has_all = || {
            let has_enough = |event: usize| Typical::of_event(&rounds, event, samples).cost();
            (0..wanted.len()).all(|event| !wanted[event] || has_enough(event).is_some())
        };
        // The simulator gives the same counts every time.
        if setup.plan.is_simulated()
            || (rounds.len() >= samples && (start.elapsed() > TURN_WAIT || has_all()))
        {
            break;
        }
    }
    let wall_ns = Typical {
        rounds: &rounds,
        figure: Box::new(Counts::wall_ns),
        fewest: 1,
        takes_least: false,
    };
    // The least, since the estimates of time have this taken off. It is taken for each loop by
    // itself: an interrupt in the shorter one would otherwise make the calls seem free.
    let least_ns = Typical {
        figure: Box::new(Counts::wall_ns),
        takes_least: true,
        ..wall_ns
    };
    let ns_with = |window: usize| {
        let [few, more] = [0, 1].map(|at| least_ns.in_window(window, at).unwrap_or(0));
        more.saturating_sub(few) as f64 / FURTHER_CALLS as f64
    };
    Calibration {
        wall_ns: wall_ns.share(|it| Some(&it.guards)).unwrap_or_default(),
        clock_only_ns: ns_with(1),
        clockless_ns: ns_with(2),
        system_call: this_thread::with(|recorder| recorder.meter().time_system_call()).flatten(),
        events: (wanted.iter().enumerate())
            .map(|(event, is_wanted)| {
                is_wanted
                    .then(|| Typical::of_event(&rounds, event, 1))?
                    .cost()
            })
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
fn empty_guard() {
    drop(OpenRegion::at(&EMPTY));
}

#[inline(always)]
fn empty_poll() {
    Polling::begin(&mut Task::call(&EMPTY)).note(true);
}

#[inline(never)]
fn empty_measurement() -> Counts {
    measure(|| ()).1
}

/// A mark takes the fewest instructions in a loop, so what is subtracted is never more than a mark
/// in the program takes.
#[inline(never)]
fn parent_of(calls: u64, child: impl Fn()) {
    let _parent = OpenRegion::at(&PARENT);
    for _ in 0..std::hint::black_box(calls) {
        child();
        // Keeps the loop when there is nothing in it.
        std::hint::black_box(());
    }
}

impl Trial {
    fn run(calls: u64, child: impl Fn()) -> Option<Trial> {
        Trial::around(None, &|| parent_of(calls, &child))
    }

    fn of_visits(calls: u64) -> Option<Trial> {
        let context: CarriedPath = {
            let _empty = OpenRegion::at(&EMPTY);
            CarriedPath::current()
        };
        Trial::around(Some(context), &|| {
            parent_of(calls, || drop(OpenRegion::under(context)))
        })
    }

    fn of_general_way(calls: u64) -> Option<Trial> {
        let usual: WayCode =
            this_thread::with(|it| it.replace_usual_way(WayCode(WayCode::GENERAL)))?;
        let trial: Option<Trial> = Trial::run(calls, empty_guard);
        this_thread::with(|recorder| recorder.replace_usual_way(usual));
        trial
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

impl Savings {
    fn run(calls: u64) -> Option<Savings> {
        let fix = |site: &Site, detail: Detail| {
            this_thread::with(|it| it.fix_detail(&[&PARENT, site], detail))
        };
        let take_frameless = |takes: bool| {
            this_thread::with(|it| std::mem::replace(&mut it.takes_frameless_calls, takes))
        };
        fn totals(child: impl Fn() + Copy) -> [Counts; 2] {
            // The first call may enter the node in its parent's table of frameless calls, which
            // must not be measured.
            parent_of(2, child);
            [2, 2 + FURTHER_CALLS].map(|calls| measure(|| parent_of(calls, child)).1)
        }
        let bare: [Counts; 2] = totals(|| ());
        let takes_frameless: bool = take_frameless(false)?;
        let [clockless, clock_only] = Detail::SAVING.map(|detail| {
            fix(&EMPTY, detail);
            totals(empty_guard)
        });
        take_frameless(takes_frameless);
        fix(&FRAMELESS, Detail::Clockless);
        let frameless: [Counts; 2] = totals(|| drop(OpenRegion::at(&FRAMELESS)));
        fix(&FRAMELESS, Detail::Full);
        fix(&EMPTY, Detail::Drawn);
        let drawn: Option<Trial> = Trial::run(calls, empty_guard);
        fix(&EMPTY, Detail::Full);
        Some(Savings {
            drawn: drawn?,
            windows: [clockless, clock_only, frameless],
            bare,
        })
    }
}

impl Round {
    fn run(setup: &Setup, counts_instructions: bool, calls: u64) -> Option<Round> {
        let is_hot: bool = this_thread::with(|recorder| recorder.has_hot_registers())?;
        Some(Round {
            calls,
            visits: counts_instructions
                .then(|| Trial::of_visits(calls))
                .flatten(),
            bare: Trial::run(calls, || ())?,
            guards: Trial::run(calls, empty_guard)?,
            polls: counts_instructions
                .then(|| Trial::run(calls, empty_poll))
                .flatten(),
            general: is_hot.then(|| Trial::of_general_way(calls)).flatten(),
            savings: setup.budget.and_then(|_| Savings::run(calls)),
            measurement: empty_measurement(),
        })
    }
}

impl Typical<'_> {
    /// Leaves out the samples in which the event was without a counter for some of the time.
    fn of_event(rounds: &[Round], event: usize, fewest: usize) -> Typical<'_> {
        let exact = move |counts: &Counts| {
            let tally: Tally = (*counts.tallies().get(event)?)?;
            (!tally.is_estimate() && tally.raw > 0).then_some(tally.raw)
        };
        Typical {
            rounds,
            figure: Box::new(exact),
            fewest,
            takes_least: true,
        }
    }

    fn of(&self, part: impl Fn(&Round) -> Option<&Counts>) -> Option<u64> {
        let parts = self.rounds.iter().filter_map(part);
        let mut figures: Vec<u64> = parts.filter_map(&self.figure).collect();
        figures.sort();
        let rank: usize = if self.takes_least {
            0
        } else {
            figures.len() / 2
        };
        (figures.len() >= self.fewest).then(|| figures[rank])
    }

    fn share(&self, trial: fn(&Round) -> Option<&Trial>) -> Option<EdgeCost> {
        let bare: u64 = self.of(|it| Some(&it.bare.parent))?;
        let parent: u64 = self.of(|it| Some(&trial(it)?.parent))?;
        let calls: u64 = self.rounds.first()?.calls;
        let per_call = |sum: u64| sum.saturating_add(calls / 2) / calls;
        Some(EdgeCost {
            inside: per_call(self.of(|it| Some(&trial(it)?.children))?),
            outside: per_call(parent.saturating_sub(bare)),
        })
    }

    /// The `at`th of the two totals in the `window`th of [`Savings::windows`].
    fn in_window(&self, window: usize, at: usize) -> Option<u64> {
        self.of(|it| Some(&it.savings.as_ref()?.windows[window][at]))
    }

    /// What one of the further calls came to, in the `window`th of [`Savings::windows`].
    fn further_call(&self, window: usize) -> Option<u64> {
        if self.rounds.first()?.savings.is_none() {
            return Some(0);
        }
        let total = |at: usize| self.in_window(window, at);
        let bare = |at: usize| self.of(|it| Some(&it.savings.as_ref()?.bare[at]));
        let in_loop: u64 = bare(1)?.saturating_sub(bare(0)?);
        let sum: u64 = total(1)?.saturating_sub(total(0)?).saturating_sub(in_loop);
        Some((sum + FURTHER_CALLS / 2) / FURTHER_CALLS)
    }

    fn cost(&self) -> Option<Cost> {
        let guard: EdgeCost = self.share(|it| Some(&it.guards))?;
        let or_guard = |trial: fn(&Round) -> Option<&Trial>| match trial(self.rounds.first()?) {
            Some(_) => self.share(trial),
            None => Some(guard),
        };
        let beyond_guard = |cost: EdgeCost| EdgeCost {
            inside: cost.inside.saturating_sub(guard.inside),
            outside: cost.outside.saturating_sub(guard.outside),
        };
        let drawn: EdgeCost = or_guard(|it| Some(&it.savings.as_ref()?.drawn))?;
        Some(Cost {
            guard,
            general: or_guard(|it| it.general.as_ref())?,
            drawn,
            poll: beyond_guard(or_guard(|it| it.polls.as_ref())?),
            visit: beyond_guard(or_guard(|it| it.visits.as_ref())?),
            measure: self.of(|it| Some(&it.measurement))?,
            edges: EdgeCounts {
                clockless: self.further_call(0)?,
                clock_only: self.further_call(1)?,
                frameless: self.further_call(2)?,
                general: drawn.whole(),
            },
        })
    }
}
