//! Samples as plain values.

mod by_function;
mod combine;
mod heap;
mod named;
mod saved;
mod top;

use std::fmt::Write;
use std::fs::Metadata;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

pub(crate) use heap::Holder;
pub use heap::{STANDARD_CRATES, crate_of};
pub use named::{NamedFrame, NamedStack, short_file, spell_line};
use serde::{Deserialize, Serialize};
pub(crate) use top::{RegionSamples, TopFunction};

use super::{Place, Profile, error_of_sum};

/// The path of the samples that fell in no region.
pub const OUTSIDE_REGIONS: &str = "(outside regions)";

/// Every index in here is in range: a saved profile is checked as it is read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Samples {
    pub event: String,
    /// Whether weights are nanoseconds. Otherwise they are occurrences of the event.
    pub is_clock: bool,
    /// No sample was taken while the kernel ran.
    pub user_only: bool,
    /// A timer took them, so the kernel's time cannot be told from that of the code which entered it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_timer: bool,
    /// How many threads were sampled. Each ended within a period, whose work no sample stands for.
    pub threads: u64,
    /// Some of the work went unsampled, and a warning says why.
    pub is_partial: bool,
    /// The command has looked for the names, and a warning says which it could not find.
    pub is_looked_up: bool,
    /// For the heap, a 95% bound on the bytes that may have escaped all samples. It is 0 if every
    /// allocation was recorded.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unseen: u64,
    pub modules: Vec<Module>,
    pub locations: Vec<CodeLocation>,
    /// Sorted by [`SampledStack::key`], and free of repeats.
    pub stacks: Vec<SampledStack>,
}

/// A program or a shared library.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Module {
    pub path: String,
    pub build_id: Option<String>,
    /// For a file with no build id, its size and the time of its last change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<String>,
}

/// An address as its file has it, wherever the file was loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileAddress {
    /// An index into a list of modules.
    pub module: u32,
    pub address: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CodeLocation {
    pub module: u32,
    /// As the file has it. A caller's is that of the last byte of its call.
    pub address: u64,
    /// `None` until the command has looked in the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceInfo>,
}

/// What a file says about an address.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SourceInfo {
    /// The innermost first. All but the last were inlined. Empty if the file has no name for it.
    pub frames: Vec<SourceFrame>,
    /// Where a function with no name begins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub function_start: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceFrame {
    pub function: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
}

/// The samples that one region had with one call chain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SampledStack {
    #[serde(rename = "group", with = "saved::group")]
    pub place: Place,
    pub path: Vec<Arc<str>>,
    pub kind: LocationKind,
    /// The sampled location and then its callers. Empty if the address lay in no file.
    pub locations: Vec<u32>,
    /// `Some` until the command has checked a chain of frame pointers, of which only the first
    /// location is sure till then. It holds the candidates for the caller of a function with no
    /// frame: the top two words of the stack, or on Arm the link register.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unchecked: Option<[Option<u32>; 2]>,
    /// The chain ends before the start of its thread.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_cut: bool,
    #[serde(flatten)]
    pub amount: SampleAmount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LocationKind {
    User,
    /// The kernel was running. The locations are those from which it was entered.
    Kernel,
    /// They found the ring full, and have no locations.
    Lost,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SampleAmount {
    /// How many samples.
    pub count: u64,
    /// How much of the event they stand for.
    pub weight: u64,
    /// In samples of the heap, how many blocks they stand for.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub blocks: u64,
    /// In samples of the heap, the 95% margin of `weight`, or 0 if that is exact. Other samples all
    /// weigh about the same, so their margin follows from `count`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<u64>,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl Profile {
    /// The samples of each event that has any.
    #[doc(hidden)]
    pub fn sample_sets(&self) -> impl Iterator<Item = &Samples> {
        self.samples.iter().chain(&self.heap)
    }

    #[doc(hidden)]
    pub fn sample_sets_mut(&mut self) -> impl Iterator<Item = &mut Samples> {
        self.samples.iter_mut().chain(&mut self.heap)
    }
}

impl Samples {
    /// The unit of the weights, spelled as an event's is.
    pub fn unit(&self) -> &'static str {
        match self.is_clock {
            true => "ns",
            false if self.is_of_heap() => "bytes",
            false => "",
        }
    }
}

impl SampleAmount {
    pub const fn new(count: u64, weight: u64) -> SampleAmount {
        SampleAmount {
            count,
            weight,
            blocks: 0,
            error: None,
        }
    }

    pub fn add(&mut self, other: SampleAmount) {
        self.count = self.count.saturating_add(other.count);
        self.weight = self.weight.saturating_add(other.weight);
        self.blocks = self.blocks.saturating_add(other.blocks);
        self.add_error_of(other);
    }

    /// Leaves what it has grown by since `earlier`.
    fn subtract(&mut self, earlier: SampleAmount) {
        self.count = self.count.saturating_sub(earlier.count);
        self.weight = self.weight.saturating_sub(earlier.weight);
        self.blocks = self.blocks.saturating_sub(earlier.blocks);
        self.add_error_of(earlier);
    }

    fn add_error_of(&mut self, other: SampleAmount) {
        if let Some(error) = other.error {
            self.error = Some(error_of_sum(self.error.unwrap_or(0), error));
        }
    }
}

impl SampledStack {
    /// The locations that may be shown.
    pub fn real_locations(&self) -> &[u32] {
        match self.unchecked {
            Some(_) => self.locations.get(..1).unwrap_or_default(),
            None => &self.locations,
        }
    }

    fn key(&self) -> (&Place, &[Arc<str>], impl Ord) {
        let chain = (self.kind, &self.locations, self.unchecked, self.is_cut);
        (&self.place, &self.path, chain)
    }
}

impl Module {
    /// The path of the library that the kernel puts in every process.
    pub const VDSO: &str = "[vdso]";

    pub fn spell_build_id(id: &[u8]) -> String {
        id.iter().fold(String::new(), |mut text, byte| {
            let _ = write!(text, "{byte:02x}");
            text
        })
    }

    pub fn stamp_of(file: &Metadata) -> Option<String> {
        let changed = file.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
        Some(format!("{}@{}", file.len(), changed.as_nanos()))
    }

    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}
