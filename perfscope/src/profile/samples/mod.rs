//! Samples as plain values.

mod combine;
mod named;
mod saved;

use std::fmt::Write;
use std::fs::Metadata;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use super::Place;

pub(crate) use named::{NamedFrame, NamedStack};

/// Every index in here is in range: a saved profile is checked as it is read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub(crate) struct Samples {
    pub(crate) event: String,
    /// Whether weights are nanoseconds. Otherwise they are occurrences of the event.
    pub(crate) is_clock: bool,
    /// No sample was taken while the kernel ran.
    pub(crate) user_only: bool,
    /// How many threads were sampled. Each ended part of the way to its next sample.
    pub(crate) threads: u64,
    /// Some of the work went unsampled, and a warning says why.
    pub(crate) is_partial: bool,
    /// The command has looked for the names, and a warning says which it could not find.
    pub(crate) is_looked_up: bool,
    pub(crate) modules: Vec<Module>,
    pub(crate) locations: Vec<Location>,
    /// Sorted by [`Stack::key`], and free of repeats.
    pub(crate) stacks: Vec<Stack>,
}

/// A program or a shared library.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Module {
    pub(crate) path: String,
    pub(crate) build_id: Option<String>,
    /// For a file with no build id, its size and the time of its last change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stamp: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Location {
    pub(crate) module: u32,
    /// As the file has it. A caller's is that of the last byte of its call.
    pub(crate) address: u64,
    /// `None` until the command has looked in the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) source: Option<Source>,
}

/// What a file says about an address.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Source {
    /// The innermost first. All but the last were inlined. Empty if the file has no name for it.
    pub(crate) frames: Vec<Frame>,
    /// Where a function with no name begins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) function_start: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Frame {
    pub(crate) function: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) file: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) line: Option<u32>,
}

/// The samples that one region had with one call chain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stack {
    #[serde(rename = "group", with = "saved::group")]
    pub(crate) place: Place,
    pub(crate) path: Vec<Arc<str>>,
    pub(crate) kind: Kind,
    /// The sampled location and then its callers. Empty if the address lay in no file.
    pub(crate) locations: Vec<u32>,
    /// Until the command has checked the chain, only its first location is sure to be real. These
    /// are then the places in which a function with no frame would have had its return address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unchecked: Option<[Option<u32>; 2]>,
    #[serde(flatten)]
    pub(crate) amount: Amount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    User,
    /// The kernel was running. The locations are those from which it was entered.
    Kernel,
    /// They found the ring full, and have no locations.
    Lost,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Amount {
    /// How many samples.
    pub(crate) count: u64,
    /// How much of the event they stand for.
    pub(crate) weight: u64,
}

impl Amount {
    pub(crate) fn add(&mut self, other: Amount) {
        self.count = self.count.saturating_add(other.count);
        self.weight = self.weight.saturating_add(other.weight);
    }
}

impl Stack {
    /// The locations that may be shown.
    pub(crate) fn real_locations(&self) -> &[u32] {
        match self.unchecked {
            Some(_) => self.locations.get(..1).unwrap_or_default(),
            None => &self.locations,
        }
    }

    fn key(&self) -> (&Place, &[Arc<str>], impl Ord) {
        let chain = (self.kind, &self.locations, self.unchecked);
        (&self.place, &self.path, chain)
    }
}

impl Module {
    /// The path of the library that the kernel puts in every process.
    pub(crate) const VDSO: &str = "[vdso]";

    pub(crate) fn spell_build_id(id: &[u8]) -> String {
        id.iter().fold(String::new(), |mut text, byte| {
            let _ = write!(text, "{byte:02x}");
            text
        })
    }

    pub(crate) fn stamp_of(file: &Metadata) -> Option<String> {
        let changed = file.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
        Some(format!("{}@{}", file.len(), changed.as_nanos()))
    }

    pub(crate) fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}
