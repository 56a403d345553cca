//! The latest calls and polls of one process, in the form in which they are saved.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timeline {
    pub pid: u32,
    /// The process's first region, since 1970. Slices count from there.
    pub started_us: u64,
    /// The keys that each slice's counts are parallel to.
    pub events: Vec<String>,
    /// Of regions.
    pub names: Vec<String>,
    /// How many earlier slices there was no room for.
    pub dropped: u64,
    pub tracks: Vec<Track>,
}

/// One thread's slices, in the order in which they ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Track {
    pub id: u32,
    pub name: String,
    pub slices: Vec<Slice>,
}

/// An index into the names, the kind, the start and the length in nanoseconds, the counts, and the
/// label. It is saved as an array, since there can be 200,000.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Slice(
    pub usize,
    pub SliceKind,
    pub u64,
    pub u64,
    pub Box<[Option<u64>]>,
    pub Box<str>,
);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SliceKind {
    Call,
    /// One poll of a future, or one entry of a span.
    Poll,
    /// Work for a region that is open on another thread.
    Context,
}
