//! Turns a sample into a call chain, by the unwind tables or by frame pointers.

use perfscope_profile::profile::samples::FileAddress;

use super::address_space::AddressSpace;
use super::files::Files;
use crate::sys::sampling::record::{Registers, Sample};

/// A longer chain is cut.
const MOST_FRAMES: usize = 512;

/// The sampled location and then its callers. It is empty if the address lay in no file.
pub(super) struct Chain {
    pub(super) locations: Vec<FileAddress>,
    pub(super) ending: Ending<Option<FileAddress>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Ending<Location> {
    /// It reaches the start of its thread.
    Whole,
    Cut,
    /// It comes from frame pointers, and is yet to be checked. If the sampled function had made no
    /// frame, its caller is missing from the chain, and is one of these two.
    Unchecked([Location; 2]),
}

pub(super) fn chain_of(sample: &Sample, space: &mut AddressSpace, files: &mut Files) -> Chain {
    let mut find = |address: u64, files: &mut Files| space.find(address, sample.thread.id, files);
    let first: Option<u64> =
        (sample.registers.map(|it| it.instruction)).or(sample.chain.first().copied());
    let Some(first) = first.and_then(|address| find(address, files)) else {
        return Chain {
            locations: Vec::new(),
            ending: Ending::Whole,
        };
    };
    let registers: Registers = sample.registers.unwrap_or_default();
    // A return address may already be another line's or function's, so the call is looked up.
    let mut call_before = |address: u64, files: &mut Files| find(address.checked_sub(1)?, files);
    #[cfg(all(
        feature = "unwind",
        any(target_arch = "x86_64", target_arch = "aarch64")
    ))]
    if files.unwinder.is_some() {
        return unwind(first, registers, sample.stack, files, call_before);
    }
    let followed: Vec<u64> = match sample.chain {
        [_, callers @ ..] => callers.to_vec(),
        [] => follow_frame_pointers(registers, sample.stack)
            .take(MOST_FRAMES)
            .collect(),
    };
    let possible_callers: [u64; 2] = match cfg!(target_arch = "aarch64") {
        true => [registers.link, 0],
        false => [0, 1].map(|at| sample.stack.get(at).copied().unwrap_or(0)),
    };
    let callers = followed.into_iter().map_while(|it| call_before(it, files));
    Chain {
        locations: [first].into_iter().chain(callers).collect(),
        ending: Ending::Unchecked(possible_callers.map(|it| call_before(it, files))),
    }
}

/// Each frame begins with its caller's frame pointer, and then has its return address.
fn follow_frame_pointers(registers: Registers, stack: &[u64]) -> impl Iterator<Item = u64> {
    let frame_at = move |pointer: u64| {
        let index: usize = usize::try_from(pointer.checked_sub(registers.stack)? / 8).ok()?;
        let &[outer, return_address] = stack.get(index..)?.first_chunk()?;
        Some((Some(outer).filter(|&outer| outer > pointer), return_address))
    };
    std::iter::successors(frame_at(registers.frame), move |&(outer, _)| {
        frame_at(outer?)
    })
    .map(|(_, return_address)| return_address)
}

#[cfg(all(
    feature = "unwind",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
fn unwind(
    first: FileAddress,
    registers: Registers,
    stack: &[u64],
    files: &mut Files,
    mut call_before: impl FnMut(u64, &mut Files) -> Option<FileAddress>,
) -> Chain {
    use perfscope_symbols::{Step, Walk};
    let Registers {
        instruction,
        frame,
        link,
        ..
    } = registers;
    let mut walk = Walk::new([instruction, registers.stack, frame, link], stack);
    let (mut locations, mut last): (Vec<FileAddress>, FileAddress) = (vec![first], first);
    let ending: Ending<_> = loop {
        let caller: Option<FileAddress> =
            match files.unwinder.as_mut().map(|it| it.step(&mut walk, last)) {
                Some(Step::ReturnsTo(address)) => call_before(address, files),
                Some(Step::Outermost) => break Ending::Whole,
                Some(Step::Unknown) | None => None,
            };
        match caller.filter(|_| locations.len() < MOST_FRAMES) {
            Some(caller) => last = caller,
            None => break Ending::Cut,
        }
        locations.push(last);
    };
    Chain { locations, ending }
}
