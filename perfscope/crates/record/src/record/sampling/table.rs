//! The samples so far, added up by region and call chain, in bounded memory.

use std::collections::HashMap;
use std::sync::Arc;

use perfscope_profile::profile::Place;
use perfscope_profile::profile::samples::{
    CodeLocation, FileAddress, LocationKind, SampleAmount, SampledStack, Samples,
};
use rustc_hash::FxHashMap;

use super::chain::{Chain, Ending};

/// Past this, a chain that has not been seen before is cut down to its first address.
const BYTES_FOR_CHAINS: usize = 16 << 20;
/// Past this, a sample at a new address is only counted.
const BYTES_FOR_ALL: usize = 32 << 20;

/// Each allows for its hash table being up to half empty.
const BYTES_FOR_FRAME: usize = size_of::<Frame>() + 2 * size_of::<(Frame, FrameId)>();
const BYTES_FOR_KEY: usize = 2 * size_of::<(Key, SampleAmount)>();

/// The thread or the CPU, if the profile tells those apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Group {
    All,
    Thread(u32),
    Cpu(u32),
}

/// Whose samples these are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Owner {
    /// The serial number of the process's board, if it has one.
    pub(super) board: Option<u32>,
    /// An index into the collection's list of paths.
    pub(super) region: u32,
    pub(super) group: Group,
}

/// An index into [`SampleTable::frames`].
type FrameId = u32;

/// Chains share their callers, so a new address in a known function takes just one of these.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Frame {
    location: FileAddress,
    caller: Option<FrameId>,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    owner: Owner,
    kind: LocationKind,
    innermost: Option<FrameId>,
    ending: Ending<Option<FrameId>>,
}

#[derive(Default)]
pub(super) struct SampleTable {
    amounts: FxHashMap<Key, SampleAmount>,
    frames: Vec<Frame>,
    frame_ids: FxHashMap<Frame, FrameId>,
    /// Samples that are there without their callers, and those that are not there at all.
    pub(super) shortened: u64,
    pub(super) left_out: u64,
}

impl SampleTable {
    pub(super) fn add(
        &mut self,
        owner: Owner,
        kind: LocationKind,
        chain: &Chain,
        amount: SampleAmount,
    ) {
        if self
            .try_add(owner, kind, chain, amount, BYTES_FOR_CHAINS)
            .is_some()
        {
            return;
        }
        let short = Chain {
            locations: chain.locations.iter().copied().take(1).collect(),
            ending: Ending::Cut,
        };
        match self.try_add(owner, kind, &short, amount, BYTES_FOR_ALL) {
            Some(()) => self.shortened += amount.count,
            None => self.left_out += amount.count,
        }
    }

    fn try_add(
        &mut self,
        owner: Owner,
        kind: LocationKind,
        chain: &Chain,
        amount: SampleAmount,
        limit: usize,
    ) -> Option<()> {
        let has_room: bool =
            self.frames.len() * BYTES_FOR_FRAME + self.amounts.len() * BYTES_FOR_KEY < limit;
        // The outer `None` says that there is no room.
        let mut id_of = |locations: &[FileAddress]| {
            locations.iter().rev().try_fold(None, |caller, &location| {
                self.id_of(Frame { location, caller }, has_room).map(Some)
            })
        };
        let key = Key {
            owner,
            kind,
            innermost: id_of(&chain.locations)?,
            ending: match &chain.ending {
                Ending::Whole => Ending::Whole,
                Ending::Cut => Ending::Cut,
                Ending::Unchecked([first, second]) => {
                    Ending::Unchecked([id_of(first.as_slice())?, id_of(second.as_slice())?])
                }
            },
        };
        (has_room || self.amounts.contains_key(&key))
            .then(|| self.amounts.entry(key).or_default().add(amount))
    }

    fn id_of(&mut self, frame: Frame, has_room: bool) -> Option<FrameId> {
        if !has_room {
            return self.frame_ids.get(&frame).copied();
        }
        Some(*self.frame_ids.entry(frame).or_insert_with(|| {
            self.frames.push(frame);
            self.frames.len() as FrameId - 1
        }))
    }

    /// Drops the samples whose owners `is_kept` refuses.
    pub(super) fn retain(&mut self, is_kept: impl Fn(&Owner) -> bool) {
        self.amounts.retain(|key, _| is_kept(&key.owner));
    }

    /// Adds the stacks, and the locations in them, to `samples`.
    pub(super) fn copy_to(
        &self,
        samples: &mut Samples,
        place_and_path: impl Fn(Owner) -> (Place, Vec<Arc<str>>),
    ) {
        let mut indices: HashMap<FileAddress, u32> = HashMap::new();
        let mut index_of = |id: FrameId| {
            let at: FileAddress = self.frames[id as usize].location;
            *indices.entry(at).or_insert_with(|| {
                samples.locations.push(CodeLocation {
                    module: at.module,
                    address: at.address,
                    source: None,
                });
                samples.locations.len() as u32 - 1
            })
        };
        let stack = |(key, &amount): (&Key, &SampleAmount)| {
            let (place, path) = place_and_path(key.owner);
            let frames =
                std::iter::successors(key.innermost, |&id| self.frames[id as usize].caller);
            SampledStack {
                place,
                path,
                kind: key.kind,
                locations: frames.map(&mut index_of).collect(),
                unchecked: match key.ending {
                    Ending::Unchecked(callers) => Some(callers.map(|it| it.map(&mut index_of))),
                    Ending::Whole | Ending::Cut => None,
                },
                is_cut: key.ending == Ending::Cut && key.innermost.is_some(),
                amount,
            }
        };
        samples.stacks = self.amounts.iter().map(stack).collect();
    }
}
