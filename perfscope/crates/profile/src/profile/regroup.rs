//! The one aggregation routine, for every mode.

use std::collections::HashMap;

use perfscope_events::machine::Topology;

use super::{Aggregate, Place, Profile, Row, Scope};
use crate::error::{Error, ErrorKind};

impl Profile {
    /// The same run with its rows in coarser groups.
    ///
    /// A profile recorded by CPU can be grouped by core, die, socket or node, on any machine, since
    /// it carries its topology. Any profile can be made global.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let global = profile.aggregate(perfscope::Aggregate::Global)?;
    /// assert_eq!(global.row(&["main"]).unwrap().group(), None);
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the profile lacks the detail, as when it is global and `mode` is not.
    pub fn aggregate(&self, mode: Aggregate) -> Result<Profile, Error> {
        self.clone().coarsen(mode)
    }

    /// [`Profile::aggregate`], without the copy.
    #[doc(hidden)]
    pub fn coarsen(self, mode: Aggregate) -> Result<Profile, Error> {
        if !may_coarsen(self.aggregate, mode) {
            return Err(lacks_detail(self.aggregate, mode));
        }
        if self.aggregate == Aggregate::Cpu
            && !matches!(mode, Aggregate::Cpu | Aggregate::Global)
            && self.topology.cpus.is_empty()
        {
            return Err(Error::of(
                ErrorKind::Incompatible,
                format!(
                    "this profile does not say which {mode} each CPU belongs to: it holds no topology"
                ),
            ));
        }
        if mode == self.aggregate {
            return Ok(self);
        }
        self.regroup(mode)
    }

    /// Moves every row to its group in `mode`, adds up those that meet, and sorts them.
    ///
    /// The rows may come in any order and with repeats.
    #[doc(hidden)]
    pub fn regroup(mut self, mode: Aggregate) -> Result<Profile, Error> {
        // Repeats within a group are further calls, whatever the scope, so they go first.
        combine(&mut self.rows, Row::add);

        let mut moves: HashMap<Place, Option<Place>> = HashMap::new();
        let mut has_moved = false;
        for row in &mut self.rows {
            let destination = moves
                .entry(row.place.clone())
                .or_insert_with(|| destination(&row.place, mode, &self.topology));
            let place = match (destination, row.place.mode()) {
                (Some(place), _) => place.clone(),
                // A system scope has no threads, but must not keep the others from being shown.
                (None, Some(from)) if row.scope == Scope::Thread || from == self.aggregate => {
                    return Err(lacks_detail(from, mode));
                }
                (None, _) => Place::Unplaced,
            };
            has_moved |= place != row.place;
            row.place = place;
        }
        if has_moved {
            combine(&mut self.rows, |row, other| match row.scope {
                Scope::Thread => row.add(other),
                Scope::Process | Scope::System => row.add_simultaneous(other),
            });
        }
        for samples in self.samples.iter_mut().chain(&mut self.heap) {
            samples.regroup(&|place| {
                destination(place, mode, &self.topology).unwrap_or(Place::Unplaced)
            });
        }
        self.aggregate = mode;
        self.reconcile_groups();
        self.withhold_simulated_times();
        self.hand_stopped_work_to_callers();
        self.note_nested_edges();
        self.trim_slowest();
        self.explain_missing_values();
        Ok(self)
    }
}

/// Sorts the rows, and folds those with one key into the first.
pub(super) fn combine(rows: &mut Vec<Row>, add: impl Fn(&mut Row, &Row)) {
    if rows.is_sorted_by(|a, b| a.key() < b.key()) {
        return;
    }
    rows.sort_by(|a, b| a.key().cmp(&b.key()));
    rows.dedup_by(|later, kept| {
        let is_repeat = later.key() == kept.key();
        if is_repeat {
            add(kept, later);
        }
        is_repeat
    });
}

/// Whether groups of `from` can lie within groups of `to`. For nodes it depends on the machine.
pub(super) fn may_coarsen(from: Aggregate, to: Aggregate) -> bool {
    use Aggregate::*;
    from == to
        || matches!(
            (from, to),
            (_, Global)
                | (Cpu, Core)
                | (Cpu | Core, Die)
                | (Cpu | Core | Die | Node, Socket)
                | (Cpu | Core | Die | Socket, Node)
        )
}

/// The group of `mode` that holds all of `place`, if there is one.
pub(super) fn destination(place: &Place, mode: Aggregate, topology: &Topology) -> Option<Place> {
    match (place, mode) {
        (_, Aggregate::Global) => Some(Place::Global),
        (Place::Unplaced, _) => Some(Place::Unplaced),
        _ if place.mode() == Some(mode) => Some(place.clone()),
        _ if !may_coarsen(place.mode()?, mode) => None,
        (&Place::Cpu(cpu), _) => Some(Place::of_cpu(cpu, mode, topology)),
        (&Place::Core { socket, die, .. }, Aggregate::Die) => Some(Place::Die { socket, die }),
        (&(Place::Core { socket, .. } | Place::Die { socket, .. }), Aggregate::Socket) => {
            Some(Place::Socket(socket))
        }
        _ => {
            let mut homes = place
                .cpus(topology)
                .map(|cpu| Place::of_cpu(cpu, mode, topology));
            let first = homes.next()?;
            homes.all(|home| home == first).then_some(first)
        }
    }
}

fn lacks_detail(from: Aggregate, to: Aggregate) -> Error {
    let needed = if to.is_by_cpu() { Aggregate::Cpu } else { to };
    Error::of(
        ErrorKind::Incompatible,
        format!(
            "this profile's aggregation is `{from}`, which lacks the detail for `{to}`; \
         record it with PERFSCOPE_AGGREGATE={needed}"
        ),
    )
}
