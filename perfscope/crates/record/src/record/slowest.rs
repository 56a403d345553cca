//! The slowest calls of each row, for all threads together.
//!
//! Each thread remembers the time that a call of a node had to beat when it last came here, so few
//! calls do: about N ln(calls) of a row's, unless they keep getting slower.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use perfscope_profile::profile::{Aggregate, Place, Row, Scope, SlowCall};
use rustc_hash::FxHashMap;

use super::history::History;
use super::lock::Lock;
use super::names::Path;
use super::node::Node;
use super::observed::MAX_OPEN;
use super::recorder::Recorder;
use super::registry::ended_threads;
use crate::counters::{Amounts, Location, Sums};
use crate::sys::threads;

/// Of all rows together. With the default events, that is about 30 MB.
const MAX_KEPT: usize = 100_000;

#[derive(Default)]
pub(super) struct Slowest {
    kept: Lock<Kept>,
    was_too_deep: AtomicBool,
}

#[derive(Default)]
struct Kept {
    /// The reset since which the calls were made.
    epoch: u64,
    /// Each list has the slowest first.
    rows: FxHashMap<(&'static Path, Place), Vec<SlowCall>>,
    calls: usize,
    was_full: bool,
}

/// As `worker-4711`.
pub(super) fn this_thread() -> String {
    format!("{}-{}", threads::this_thread_name(), threads::thread_id())
}

/// A thread is known by its id, since it may be renamed.
fn without_name(place: &Place) -> Place {
    match *place {
        Place::Thread { id, .. } => Place::Thread {
            id,
            name: "".into(),
        },
        ref other => other.clone(),
    }
}

impl Kept {
    /// A thread may learn of a reset, and offer a call, before the one that resets has come here.
    fn catch_up(&mut self, epoch: u64) {
        if epoch > self.epoch {
            *self = Kept {
                epoch,
                ..Kept::default()
            };
        }
    }

    /// Gives the nanoseconds that a further call has to beat.
    fn offer(
        &mut self,
        row: (&'static Path, Place),
        most: usize,
        call_ns: u64,
        call: impl FnOnce() -> SlowCall,
    ) -> u64 {
        let has_room: bool = self.calls < MAX_KEPT;
        self.was_full |= !has_room;
        if !has_room && !self.rows.contains_key(&row) {
            return u64::MAX;
        }
        let list: &mut Vec<SlowCall> = self.rows.entry(row).or_default();
        let (length, most) = (list.len(), if has_room { most } else { list.len() });
        let rank: usize = list.partition_point(|kept| kept.call_ns >= call_ns);
        if rank < most {
            list.truncate(most - 1);
            list.insert(rank, call());
            self.calls += list.len() - length;
        }
        list.get(most - 1).map_or(0, |last| last.call_ns)
    }
}

impl Slowest {
    pub(super) fn note_too_deep(&self) {
        self.was_too_deep.store(true, Relaxed);
    }

    pub(super) fn reset(&self, epoch: u64) {
        self.kept.with(|kept| kept.catch_up(epoch));
        self.was_too_deep.store(false, Relaxed);
    }

    pub(super) fn add_to(&self, rows: &mut [Row], warnings: &mut Vec<String>) {
        if self.was_too_deep.load(Relaxed) {
            warnings.push(format!(
                "calls that were nested over {MAX_OPEN} deep are not among the slowest, or on the timeline"
            ));
        }
        let copy = |kept: &mut Kept| (Vec::from_iter(kept.rows.clone()), kept.was_full);
        let (lists, was_full) = self.kept.with(copy).unwrap_or_default();
        if was_full {
            warnings.push(format!(
                "some rows lack slowest calls: no more than {MAX_KEPT} are kept in all"
            ));
        }
        if lists.is_empty() {
            return;
        }
        let of_threads = rows
            .iter()
            .enumerate()
            .filter(|(_, row)| row.scope == Scope::Thread);
        let positions: BTreeMap<(Vec<Arc<str>>, Place), usize> = of_threads
            .map(|(at, row)| ((row.path.clone(), without_name(&row.place)), at))
            .collect();
        for ((path, place), calls) in lists {
            let position = |place: Place| positions.get(&(path.names(), place));
            if let Some(&at) = position(place).or_else(|| position(without_name(&ended_threads())))
            {
                rows[at].slowest.extend(calls);
            }
        }
    }
}

impl Recorder<'_> {
    /// Offers a call of `node` that took `ticks` from the continuous tick `began`.
    #[cold]
    #[inline(never)]
    pub(super) fn keep_if_slow(&mut self, node: &Node, ticks: u64, began: u64, history: &History) {
        self.run_uncharged(|recorder, observer| {
            let (recording, setup) = (recorder.recording, recorder.recording.setup);
            let place: Place = match (node.location, setup.aggregate) {
                (Location::Cpu(cpu), _) => Place::Cpu(cpu),
                (Location::Unknown, _) => Place::Unplaced,
                (Location::Anywhere, Aggregate::Thread) => Place::Thread {
                    id: threads::thread_id(),
                    name: "".into(),
                },
                (Location::Anywhere, _) => Place::Global,
            };
            let (row, call_ns) = ((node.path?, place), setup.clock.to_ns(ticks));
            let describe = || recorder.describe(call_ns, began, history);
            // A call that ended before a reset must not be kept after it.
            let offer = |kept: &mut Kept| {
                (history.epoch == recorder.resets.epoch()).then(|| {
                    kept.catch_up(history.epoch);
                    kept.offer(row, setup.slowest, call_ns, describe)
                })
            };
            let threshold_ns: u64 = recording.slowest.kept.with(offer)??;
            observer.thresholds.resize(recorder.tree.nodes().len(), 0);
            *observer.thresholds.get_mut(node.position as usize)? =
                setup.clock.to_ticks(threshold_ns);
            Some(())
        });
    }

    fn describe(&self, call_ns: u64, began: u64, history: &History) -> SlowCall {
        let (setup, started) = (self.recording.setup, &self.recording.started);
        let amounts: &Amounts = &history.amounts;
        let tallies = Sums::new(amounts, &setup.plan, setup.clock).tallies_of_stretch(
            &setup.plan,
            &self.meter.counters().availability,
            self.calibration(),
            |cost| cost.guard.inside.saturating_mul(history.polls),
        );
        let start_ns: u64 = setup.clock.to_ns(began.saturating_sub(started.tick));
        SlowCall {
            call_ns,
            wall_ns: setup.clock.to_ns(history.inside_ticks).min(call_ns),
            start_ns,
            started_us: started.unix_us + start_ns / 1000,
            thread: history
                .thread
                .as_deref()
                .map_or_else(this_thread, str::to_owned),
            label: Some(history.label.as_str())
                .filter(|it| !it.is_empty())
                .map(str::to_owned),
            counts: Vec::from_iter(
                tallies
                    .iter()
                    .map(|tally| tally.filter(|_| !history.lacks_counts)?.exact()),
            ),
        }
    }
}
