//! The samples so far, added up by region and call chain, in bounded memory.

use std::collections::HashMap;

use perfscope_profile::profile::Place;
use perfscope_profile::profile::samples::{
    CodeLocation, FileAddress, LocationKind, SampleAmount, SampledStack, Samples,
};
use rustc_hash::FxHashMap;

use super::code::Code;
use crate::record::Path;
use crate::sys::sampling::RingSample;

/// Past this, a chain that has not been seen before is cut down to its first address.
const BYTES_FOR_CHAINS: usize = 16 << 20;
/// Past this, a sample at a new address is only counted.
const BYTES_FOR_ALL: usize = 32 << 20;

/// A region, on a thread or a CPU if the profile tells those apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Owner {
    pub(super) path: &'static Path,
    pub(super) group: Option<u32>,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    owner: Owner,
    kind: LocationKind,
    /// Empty if the sampled address lay in no file.
    chain: Box<[FileAddress]>,
    possible_callers: [Option<FileAddress>; 2],
}

impl Key {
    fn bytes(&self) -> usize {
        // Allows for the hash table being up to half empty.
        2 * size_of::<(Key, SampleAmount)>() + size_of_val(&*self.chain)
    }
}

#[derive(Default)]
pub(super) struct SampleTable {
    amounts: FxHashMap<Key, SampleAmount>,
    bytes: usize,
    /// Samples that are there without their callers, and those that are not there at all.
    pub(super) shortened: u64,
    pub(super) left_out: u64,
    /// Those that found a ring full.
    pub(super) lost: u64,
}

impl SampleTable {
    pub(super) fn add(&mut self, owner: Owner, sample: &RingSample, weight: u64, code: &Code) {
        // A return address may already be another line's or function's, so the call is looked up.
        let call_before = |&address: &u64| code.find(address.checked_sub(1)?);
        let first: Option<FileAddress> = sample.chain.first().and_then(|&it| code.find(it));
        let callers = sample.chain.iter().skip(1).map_while(call_before);
        let kind: LocationKind = match sample.is_in_kernel {
            true => LocationKind::Kernel,
            false => LocationKind::User,
        };
        let short = || Key {
            owner,
            kind,
            chain: first.into_iter().collect(),
            possible_callers: [None; 2],
        };
        let amount = SampleAmount::new(1, weight);
        let whole: Option<Key> = first.map(|first| Key {
            owner,
            kind,
            chain: [first].into_iter().chain(callers).collect(),
            possible_callers: sample.possible_callers.each_ref().map(call_before),
        });
        if self.try_add(whole.unwrap_or_else(short), amount, BYTES_FOR_CHAINS) {
            return;
        }
        match self.try_add(short(), amount, BYTES_FOR_ALL) {
            true => self.shortened += 1,
            false => self.left_out += 1,
        }
    }

    pub(super) fn add_lost(&mut self, owner: Option<Owner>, amount: SampleAmount) {
        self.lost += amount.count;
        if let Some(owner) = owner {
            let key = Key {
                owner,
                kind: LocationKind::Lost,
                chain: Box::default(),
                possible_callers: [None; 2],
            };
            self.try_add(key, amount, BYTES_FOR_ALL);
        }
    }

    fn try_add(&mut self, key: Key, amount: SampleAmount, limit: usize) -> bool {
        if let Some(sum) = self.amounts.get_mut(&key) {
            sum.add(amount);
        } else if self.bytes + key.bytes() <= limit {
            self.bytes += key.bytes();
            self.amounts.insert(key, amount);
        } else {
            return false;
        }
        true
    }

    /// Adds the stacks, and the locations in them, to `samples`, whose modules are [`Code`]'s.
    pub(super) fn copy_to(&self, samples: &mut Samples, place_of: impl Fn(Option<u32>) -> Place) {
        let mut indices: HashMap<FileAddress, u32> = HashMap::new();
        let mut index_of = |at: FileAddress| {
            *indices.entry(at).or_insert_with(|| {
                samples.locations.push(CodeLocation {
                    module: at.module,
                    address: at.address,
                    source: None,
                });
                samples.locations.len() as u32 - 1
            })
        };
        let stack = |(key, &amount): (&Key, &SampleAmount)| SampledStack {
            place: place_of(key.owner.group),
            path: key.owner.path.names(),
            kind: key.kind,
            locations: key.chain.iter().map(|&at| index_of(at)).collect(),
            unchecked: Some(key.possible_callers.map(|at| at.map(&mut index_of))),
            is_cut: false,
            amount,
        };
        samples.stacks = self.amounts.iter().map(stack).collect();
    }
}
