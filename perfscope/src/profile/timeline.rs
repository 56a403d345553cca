//! The latest calls and polls of one process, in the form in which they are saved.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Timeline {
    pub(crate) pid: u32,
    /// The process's first region, since 1970. Slices count from there.
    pub(crate) started_us: u64,
    /// The keys that each slice's counts are parallel to.
    pub(crate) events: Vec<String>,
    /// Of regions.
    pub(crate) names: Vec<String>,
    /// How many earlier slices there was no room for.
    pub(crate) dropped: u64,
    pub(crate) tracks: Vec<Track>,
}

/// One thread's slices, in the order in which they ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Track {
    pub(crate) id: u32,
    pub(crate) name: String,
    pub(crate) slices: Vec<Slice>,
}

/// An index into the names, the kind, the start and the length in nanoseconds, the counts, and the
/// label. It is saved as an array, since there can be 200,000.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Slice(
    pub(crate) usize,
    pub(crate) SliceKind,
    pub(crate) u64,
    pub(crate) u64,
    pub(crate) Box<[Option<u64>]>,
    pub(crate) Box<str>,
);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SliceKind {
    Call,
    /// One poll of a future, or one entry of a span.
    Poll,
    /// Work for a region that is open on another thread.
    Context,
}
