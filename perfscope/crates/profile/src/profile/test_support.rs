//! Profiles with known counts, for tests here and in the crates that use this one.

use std::sync::Arc;

use super::{EventInfo, Place, Profile, Row, Scope, Split, Tally};

pub const MS: u64 = 1_000_000;

/// One call of a leaf, with exact counts. `path` has its names between slashes.
pub fn row(path: &str, place: Place, wall_ns: u64, counts: &[Option<u64>]) -> Row {
    let exact = |count| leaf(Tally::scale(count, wall_ns, wall_ns));
    Row {
        calls: 1,
        wall_ns: leaf(wall_ns),
        counts: counts.iter().map(|count| count.map(exact)).collect(),
        ..Row::empty(
            path.split('/').map(Arc::from).collect(),
            Scope::Thread,
            place,
            0,
        )
    }
}

pub(crate) fn leaf<T: Copy>(total: T) -> Split<T> {
    Split { total, own: total }
}

/// As the recorder hands it over: not yet regrouped.
pub fn recorded(events: &[&str], rows: Vec<Row>) -> Profile {
    Profile {
        events: events.iter().map(|key| EventInfo::named(key)).collect(),
        rows,
        ..Profile::default()
    }
}
