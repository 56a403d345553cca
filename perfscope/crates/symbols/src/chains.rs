//! Cuts each call chain down to the callers that are real.
//!
//! The kernel makes a chain by following the frame pointer's register. Code that was built without
//! frame pointers keeps anything there, and even with them, a small function may make no frame. The
//! chain then has a false caller, or skips a real one. A file's unwind tables, which stripping
//! leaves, say for each address whether the register points at that function's own frame.

use addr2line::gimli::{
    AArch64, BaseAddresses, CfaRule, CieOrFde, EhFrame, EndianSlice, FrameDescriptionEntry,
    Register, RegisterRule, RunTimeEndian, UnwindContext, UnwindSection, UnwindTableRow, X86_64,
};
use object::{Architecture, Object, ObjectSection};

use super::binary::Binary;

/// Where the function at some address has its return address.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum ReturnAddress {
    /// In the frame that the frame pointer points at, so the chain's next entry is its caller.
    InFrame,
    /// In what a sample copies: the link register on Arm, or the top two words of the stack on x86.
    InSample {
        place: usize,
        /// Whether the frame pointer is still as the caller left it.
        has_callers_frame: bool,
    },
    #[default]
    Unknown,
}

/// The part of `chain` that is real. If the sampled function had no frame, the kernel skipped its
/// caller, which is put back from `possible_callers`.
pub(super) fn real_part(
    chain: &[u32],
    possible_callers: [Option<u32>; 2],
    return_of: impl Fn(u32) -> ReturnAddress,
) -> Vec<u32> {
    let Some((&first, mut rest)) = chain.split_first() else {
        return Vec::new();
    };
    let mut real: Vec<u32> = vec![first];
    if let ReturnAddress::InSample {
        place,
        has_callers_frame,
    } = return_of(first)
    {
        real.extend(possible_callers[place]);
        rest = if has_callers_frame { rest } else { &[] };
    }
    for &caller in rest {
        match real.last().map(|&callee| return_of(callee)) {
            Some(ReturnAddress::InFrame) => real.push(caller),
            _ => break,
        }
    }
    real
}

type Bytes<'a> = EndianSlice<'a, RunTimeEndian>;

/// A file's `.eh_frame`.
pub(super) struct UnwindTables<'a> {
    section: EhFrame<Bytes<'a>>,
    bases: BaseAddresses,
    /// One for each function, in the order of their addresses.
    entries: Vec<FrameDescriptionEntry<Bytes<'a>>>,
    architecture: Architecture,
}

impl<'a> UnwindTables<'a> {
    pub(super) fn read(binary: &'a Binary) -> Option<UnwindTables<'a>> {
        let file: object::File = binary.parse()?;
        let found = file.section_by_name(".eh_frame")?;
        let order: RunTimeEndian = match file.is_little_endian() {
            true => RunTimeEndian::Little,
            false => RunTimeEndian::Big,
        };
        let mut section: EhFrame<Bytes> = EhFrame::new(found.data().ok()?, order);
        if file.architecture() == Architecture::Aarch64 {
            section.set_vendor(addr2line::gimli::Vendor::AArch64);
        }
        let bases: BaseAddresses = BaseAddresses::default().set_eh_frame(found.address());
        let (mut entries, mut all) = (Vec::new(), section.entries(&bases));
        while let Ok(Some(entry)) = all.next() {
            if let CieOrFde::Fde(partial) = entry {
                entries.extend(partial.parse(EhFrame::cie_from_offset));
            }
        }
        entries.sort_by_key(FrameDescriptionEntry::initial_address);
        Some(UnwindTables {
            section,
            bases,
            entries,
            architecture: file.architecture(),
        })
    }

    fn entry_at(&self, address: u64) -> Option<&FrameDescriptionEntry<Bytes<'a>>> {
        let after: usize = (self.entries).partition_point(|it| it.initial_address() <= address);
        (self.entries.get(after.checked_sub(1)?)).filter(|entry| entry.contains(address))
    }

    pub(super) fn function_start(&self, address: u64) -> Option<u64> {
        Some(self.entry_at(address)?.initial_address())
    }

    pub(super) fn return_at(&self, address: u64) -> ReturnAddress {
        let mut context: UnwindContext<usize> = UnwindContext::new();
        let row = self.entry_at(address).and_then(|entry| {
            (entry.unwind_info_for_address(&self.section, &self.bases, &mut context, address)).ok()
        });
        row.and_then(|row| self.interpret(row)).unwrap_or_default()
    }

    fn interpret(&self, row: &UnwindTableRow<usize>) -> Option<ReturnAddress> {
        let (frame_pointer, return_address): (Register, Register) = match self.architecture {
            Architecture::X86_64 => (X86_64::RBP, X86_64::RA),
            Architecture::Aarch64 => (AArch64::X29, AArch64::X30),
            _ => return None,
        };
        // The canonical frame address is the stack pointer from before the call.
        let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else {
            return None;
        };
        let is_saved_at = |saved: Register, distance: i64| {
            row.register(saved) == Some(RegisterRule::Offset(distance.wrapping_sub(offset)))
        };
        let is_untouched =
            |it: Register| matches!(row.register(it), None | Some(RegisterRule::SameValue));
        if register == frame_pointer {
            let is_frame: bool = is_saved_at(frame_pointer, 0) && is_saved_at(return_address, 8);
            return is_frame.then_some(ReturnAddress::InFrame);
        }
        let (place, has_callers_frame): (usize, bool) = match self.architecture {
            Architecture::Aarch64 if is_untouched(return_address) => {
                (0, is_untouched(frame_pointer))
            }
            Architecture::X86_64 if register == X86_64::RSP => {
                let place = (0..2).find(|&word| is_saved_at(return_address, 8 * word as i64))?;
                // With the return address on top, the frame pointer has been popped, though the
                // tables still show it as saved.
                (place, place == 0 || is_untouched(frame_pointer))
            }
            _ => return None,
        };
        Some(ReturnAddress::InSample {
            place,
            has_callers_frame,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_ends_where_a_function_has_no_frame() {
        let frameless = |place: usize, has_callers_frame: bool| ReturnAddress::InSample {
            place,
            has_callers_frame,
        };
        let return_of = |location: u32| match location {
            1..=4 => ReturnAddress::InFrame,
            5 => frameless(0, true),
            6 => frameless(1, false),
            _ => ReturnAddress::Unknown,
        };
        for (chain, callers, real) in [
            (&[1, 2, 3][..], [Some(4), None], &[1, 2, 3][..]),
            (&[1, 9, 3], [None, None], &[1, 9]),
            (&[9, 2, 3], [Some(4), Some(4)], &[9]),
            (&[5, 2, 3], [Some(4), Some(1)], &[5, 4, 2, 3]),
            (&[5, 2, 3], [Some(9), None], &[5, 9]),
            (&[5, 2, 3], [None, Some(1)], &[5]),
            (&[6, 2, 3], [Some(4), Some(1)], &[6, 1]),
            (&[1, 5, 3], [Some(4), None], &[1, 5]),
        ] {
            assert_eq!(real_part(chain, callers, return_of), real, "{chain:?}");
        }
    }
}
